"""Everything that follows from a scenario, worked out once for whichever engine runs it."""

import math
from collections.abc import Collection
from dataclasses import replace
from functools import cached_property

from spraylab.base import bundle
from spraylab.base.plugins import Modules, Plugin
from spraylab.base.run_files import traffic_key
from spraylab.control.app import ControllerApp, Fabric
from spraylab.control.queues import CONFIGURE_IN_FULL, MEASURE
from spraylab.experiment import defaults, plugins
from spraylab.experiment.jobs import TrafficPlan, plan_traffic
from spraylab.experiment.outages import LinkRates, all_outages
from spraylab.fabric.addresses import draw_evs, split_ev
from spraylab.fabric.names import find_link
from spraylab.fabric.region import Denial
from spraylab.fabric.topology import Link, Role, hops, lower_first
from spraylab.fabric.wiring import Wiring
from spraylab.nic.config import Policies
from spraylab.nic.congestion import WindowController
from spraylab.scenario.faults.outage import Outage
from spraylab.scenario.fields import under
from spraylab.scenario.schema import Scenario
from spraylab.scenario.traffic.live import App
from spraylab.switch.build import Build, contents, find_build
from spraylab.workload.layout import Layout
from spraylab.workload.program import RankProgram

_EVERY_PATH = 2**62


class Experiment:
    """A scenario resolved for one run. Each part is worked out when it is first asked for.

    `given` is the scenario as the user wrote it, and `scenario` has its defaults filled in.
    """

    def __init__(self, scenario: Scenario, *, whole_fabric: bool = False) -> None:
        """Unless `whole_fabric`, only the links that the job's paths cross are wired."""
        self._whole_fabric = whole_fabric
        self.given = scenario
        self.plugin_modules = Modules()
        self._plugins: dict[str, Plugin | None] = {}
        self.scenario = defaults.name_plugins(scenario)
        selector = self.plugin("selector")
        assert selector
        scenario = plugins.with_demands(scenario, selector, self.plugin("congestion"))
        self.settings = defaults.derive(scenario)
        self.scenario = defaults.fill(scenario, self.settings)
        self.topology = self.settings.topology

    @cached_property
    def job(self) -> TrafficPlan:
        """Reads the captures, so analysis never asks for it."""
        return plan_traffic(self.scenario, self.topology, applications=self.applications)

    @cached_property
    def applications(self) -> dict[int, Plugin]:
        """The plug-in of each `app`, by its place in `traffic`. Asking runs the user's files."""
        found = {}
        for index, item in enumerate(self.scenario.traffic):
            if isinstance(item, App):
                with under("traffic", index, "app"):
                    found[index] = plugins.find_application(item, self.plugin_modules)
        return found

    @cached_property
    def layout(self) -> Layout:
        """Every phase and message of the traffic, on the hosts that run it."""
        job = self.job
        return Layout(job.workloads, job.hosts, self.topology, self.scenario.rail_forwarding)

    @property
    def programs(self) -> dict[int, RankProgram]:
        """What the rank on each host does."""
        return self.layout.programs

    @property
    def offered_bytes(self) -> int:
        """All that the phases give the NICs to carry."""
        return sum(phase.bytes + phase.flag_bytes for phase in self.layout.phases)

    @cached_property
    def _known_bytes(self) -> float:
        return math.inf if self.layout.live_rounds else max(1, self.offered_bytes)

    def share_done(self, delivered: int) -> float:
        """How far a run has got. With live traffic nobody knows, and it stays 0."""
        return delivered / self._known_bytes

    @cached_property
    def outages(self) -> list[Outage]:
        """Those of every fault, in the scenario's order."""
        return all_outages(self.scenario.faults, self.topology)

    @cached_property
    def wiring(self) -> Wiring:
        """The switches and links that an engine builds, with their port numbers."""
        return Wiring(self.topology, None if self._whole_fabric else self._links_in_use())

    def peers_of(self, host: int) -> Collection[int]:
        """The hosts that it may ever send to. At the prompt, that is any other."""
        if self._whole_fabric:
            return [other for other in self.wiring.hosts if other != host]
        return self.programs[host].peers if host in self.programs else ()

    @property
    def path_count(self) -> int:
        """A connection's most paths."""
        return max(self.scenario.nic.paths, self.settings.transport.least_paths(self.settings.nic))

    def _links_in_use(self) -> list[Link]:
        topology, scenario = self.topology, self.scenario
        used: set[Link] = set()
        if not topology.is_clos and self.settings.forwarding != "srv6":
            # After a failure, any link may be on a route.
            used.update(link for link in topology.links() if link[0].role is not Role.HOST)
        # Switches that choose for themselves may take any path between two leaves.
        most = self.path_count if self.settings.forwarding == "srv6" else _EVERY_PATH
        # The pairs of leaves that have all their paths already.
        joined: set[tuple[object, object]] = set()
        planes = range(topology.planes)
        # All the planes of a Clos group their hosts alike.
        distinct = planes[:1] if topology.is_clos else planes
        leaves = {h: tuple(topology.leaf_of(h, p).number for p in distinct) for h in self.programs}
        for host, program in self.programs.items():
            used.update(topology.host_link(host, plane) for plane in planes)
            for peer in program.peers:
                if (leaves[host], leaves[peer]) in joined:
                    continue
                evs = draw_evs(topology, host, peer, most, scenario.seed)
                if len(evs) == sum(len(topology.choices(host, peer, p)) for p in planes):
                    joined.add((leaves[host], leaves[peer]))
                for ev in evs:
                    used.update(hops(topology.switches_on(host, peer, *split_ev(ev))))
        return sorted({lower_first(hop) for hop in used})

    @cached_property
    def link_rates(self) -> LinkRates:
        """The rates that the links run at, with those that faults slow them to."""
        return LinkRates(self.settings, self.outages)

    @property
    def has_payload(self) -> bool:
        """Whether simulated frames leave with their payload. If not, whatever looks adds it."""
        scenario = self.scenario
        captures = scenario.pcap or bool(scenario.pcap_links)
        return captures if scenario.payload is None else scenario.payload

    @cached_property
    def captured_links(self) -> list[Link]:
        """Each with its lower end first."""
        return sorted({lower_first(find_link(self.topology, n)) for n in self.scenario.pcap_links})

    @property
    def tapped_hops(self) -> list[Link]:
        """Both directions of those between switches. A NIC captures its own links."""
        links = [
            k for k in self.captured_links if k[0].role is not Role.HOST and self.wiring.has(k)
        ]
        return links + [link[::-1] for link in links]

    @cached_property
    def denials(self) -> list[Denial]:
        """The regions that every NIC is told to avoid, and when."""
        return [spec.build(self.topology) for spec in self.scenario.deny]

    def plugin(self, key: str) -> Plugin | None:
        """The one that this key names, or None if it is built in. Asking runs the user's file."""
        if key not in self._plugins:
            with under(key):
                self._plugins[key] = plugins.find_plugin(self.scenario, key, self.plugin_modules)
        return self._plugins[key]

    @property
    def may_stop_senders(self) -> bool:
        """Whether the congestion plug-in has a receiver half or a timer, with which to wait."""
        plugin = self.plugin("congestion")
        if plugin is None or not plugin.defines(WindowController):
            return False
        return bool(plugin.receiver) or plugins.overrides(plugin, WindowController, "expire")

    @property
    def plugins(self) -> dict[str, Plugin]:
        """By the key that names each."""
        named = {key: plugin for key in bundle.PLUGINS if (plugin := self.plugin(key))}
        return named | {traffic_key(n, own.path): own for n, own in self.applications.items()}

    @cached_property
    def policies(self) -> Policies:
        """The plug-ins that a NIC is given."""
        congestion, own = self.plugin("congestion"), self.plugins
        receiver = congestion.receiver if congestion else None
        return Policies(own["selector"], congestion, own["loss_detector"], receiver)

    @property
    def plugin_files(self) -> list[str]:
        """With the user's modules that they import."""
        plugins = self.plugins.values()
        return [str(file) for own in plugins for file in (own.path, *own.imports().values())]

    def _deaf_hooks(self) -> list[str]:
        own = self.plugins
        return plugins.deaf_hooks(self.scenario, own["selector"], own.get("congestion"))

    @property
    def warnings(self) -> list[str]:
        """What is known before the run, and might make it other than was meant."""
        own = (warning for plugin in self.plugins.values() for warning in plugin.warnings)
        machine = (warning for item in self.scenario.traffic for warning in item.check_machine())
        return list(dict.fromkeys([*self.given.warnings, *own, *machine, *self._deaf_hooks()]))

    def new_controller(self, dilation: float = 1.0) -> ControllerApp:
        """An app that has heard of no event yet."""
        settings, scenario, queues = self.settings, self.scenario, self.settings.queues
        if CONFIGURE_IN_FULL not in contents(self.build).actions:
            # An older program trims a plug-in's fields off, which a receiver must allow for.
            queues = replace(queues, extension=0)
        fabric = Fabric(
            wiring=self.wiring,
            queues=queues,
            forwarding=settings.forwarding,
            flowlet_gap=settings.flowlet_gap * dilation,
            seed=scenario.seed,
            dilation=dilation,
            adaptive=scenario.switch.adaptive,
            staleness=scenario.switch.staleness * dilation,
            telemetry=bool(scenario.telemetry) and MEASURE in contents(self.build).actions,
            base_rtt=settings.nic.base_rtt,
            frame=settings.full_frame,
        )
        return self.plugins["controller"].make(ControllerApp, fabric)

    @cached_property
    def build(self) -> Build:
        """The compiled P4 program that the switches run."""
        return find_build(self.scenario.p4)
