"""The settings that follow from a scenario's fabric, where the scenario does not state them."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, fields
from functools import cache, partial

from spraylab.control.app import Forwarding, QueuePolicy
from spraylab.experiment.queues import queue_settings
from spraylab.fabric.addresses import split_ev
from spraylab.fabric.round_trips import RoundTrips, switch_time
from spraylab.fabric.topology import Node, Topology
from spraylab.formats.units import bytes_per_us
from spraylab.nic.config import NicConfig, NsccConfig
from spraylab.nic.transports import TRANSPORTS
from spraylab.nic.transports.transport import Transport
from spraylab.scenario.fields import LEAST_INTERVAL
from spraylab.scenario.schema import Scenario
from spraylab.switch.lossless import Pfc
from spraylab.wire import mrc
from spraylab.wire.extension import extension_bytes
from spraylab.wire.framing import Encoding, Framing

# The bundled controller apps that never react to a fault.
STATIC_APPS = STATIC_SRV6, STATIC_ECMP = "static-srv6", "static-ecmp"
# MRC's retransmission timer can only be this times a power of two.
_TIMER_UNIT_US = 1.024
_TIMER_MARGIN = 1.25
# The keys under `nic` whose defaults follow from the fabric.
_TIMERS = ("sack_delay", "loss_delay", "timeout", "probe_interval")
_QUEUE_KEYS = ("buffer", "ecn_min", "ecn_max", "ecn_probability", "last_hop_ecn", "trimming")


@dataclass(frozen=True)
class Settings:
    """A scenario's keys as the NICs, switches and engines take them, with nothing left open."""

    topology: Topology
    transport: Transport
    nic: NicConfig
    queues: QueuePolicy
    pfc: Pfc | None
    forwarding: Forwarding
    flowlet_gap: float
    framing: Framing
    full_frame: int
    sample_interval: float
    widen_samples: bool
    # None where every connection takes the fabric's one base RTT.
    _round_trips: RoundTrips | None = field(repr=False, compare=False)
    _timed: Callable[[float, int, float, float], NicConfig] = field(repr=False, compare=False)

    def nic_between(self, host: int, peer: int) -> NicConfig:
        """`nic`, with the base RTT and timers of these two hosts' own paths where links differ."""
        if self._round_trips is None:
            return self.nic
        ways = (host, peer), (peer, host)
        rtt = max(self._round_trips.between(*way) for way in ways)
        slowest = max(self._round_trips.slowest.between(*way) for way in ways)
        spread = slowest - self._round_trips.quickest.between(host, peer)
        links = max(self.topology.most_links(*way) for way in ways)
        return self._timed(round(rtt, 6), links, round(spread, 6), round(slowest, 6))

    @property
    def drops_when_full(self) -> bool:
        """Whether a full queue loses packets, with neither trimming nor PFC to prevent it."""
        return not (self.queues.trimming or self.pfc)

    def frames_per_second(self, dilation: float = 1, rate: float | None = None) -> float:
        """How many full frames a port sends in a second of wall time. `rate` is in bits/s."""
        return (rate or self.topology.link_rate) / 8 / self.full_frame / dilation

    def paths_of(self, source: int, destination: int, ev: int) -> list[Sequence[Node]]:
        """The path of an entropy value or, if switches choose, all those in its plane."""
        plane, choice = split_ev(ev)
        choices: Sequence[int] = [choice]
        if self.forwarding != "srv6":
            choices = self.topology.choices(source, destination, plane)
        return [self.topology.path(source, destination, plane, choice) for choice in choices]


def _interval(time: float) -> float:
    """As a scenario could have stated it, since a run stores it in one."""
    return max(LEAST_INTERVAL, round(time, 3))


def derive(scenario: Scenario) -> Settings:
    """Raises ValueError for keys that contradict each other."""
    topology, transport = _topology(scenario), TRANSPORTS[scenario.transport]
    rate = bytes_per_us(topology.link_rate)
    links = topology.longest_path_links
    forwarding = scenario.forwarding or "srv6"
    encoding: Encoding = scenario.srv6 if forwarding == "srv6" else "ip"
    if scenario.telemetry and not transport.takes_tags:
        raise ValueError(
            "telemetry, whether the scenario or its selector asks for it, needs transport: mrc; "
            f"{transport.name} cannot echo a tag"
        )
    added = bool(scenario.telemetry), extension_bytes(scenario.nic.data_fields)
    framing = Framing(transport.headers, encoding, scenario.nic.mtu, *added)
    full_frame, ack_frame = framing.full_frame(links), framing.ack_frame(links)
    round_trips = None if topology.is_even else RoundTrips(topology, full_frame + ack_frame)
    base_rtt = links * (2 * topology.link_delay + (full_frame + ack_frame) / rate)
    base_rtt = round(
        round_trips.longest() if round_trips else base_rtt + 2 * switch_time(topology, links), 6
    )
    queues, pfc = queue_settings(scenario, topology, rate * base_rtt, framing.longest_frame(links))
    queue_time = queues.buffer / bytes_per_us(
        min([topology.link_rate, *topology.link_rates.values()])
    )
    timed = partial(_nic_config, scenario, topology, full_frame / rate, queue_time, queues.trimming)
    return Settings(
        topology,
        transport,
        timed(base_rtt, links, 0.0, base_rtt),
        queues,
        pfc,
        forwarding,
        # Longer than paths are likely to differ by, and a lossless fabric's queues are deep.
        scenario.switch.flowlet_gap or _interval(base_rtt * (10 if pfc else 0.5)),
        framing,
        full_frame,
        scenario.sample_interval or _interval(base_rtt / 4),
        not scenario.sample_interval if scenario.widen_samples is None else scenario.widen_samples,
        round_trips,
        cache(timed),
    )


def _topology(scenario: Scenario) -> Topology:
    """Switches that choose for themselves take no detours."""
    shape = scenario.topology
    if shape.links and scenario.forwarding not in (None, "srv6"):
        shape = shape.model_copy(update={"detour": 0})
    return shape.build()


def _nic_config(
    scenario: Scenario,
    topology: Topology,
    slot: float,
    queue_time: float,
    trimming: bool,
    base_rtt: float,
    links: int,
    rtt_spread: float,
    slowest_rtt: float,
) -> NicConfig:
    """`slowest_rtt` includes any spare paths, which the timers must allow for."""
    spec = scenario.nic
    sack_delay = spec.sack_delay or _interval(base_rtt / 2)
    # The longest that an undamaged packet can wait for its SACK: every queue on its way is full.
    longest_rtt = round(slowest_rtt + (links - 1) * queue_time + sack_delay, 3)
    least_timeout = _TIMER_MARGIN * max(longest_rtt, spec.loss_delay or 0)
    doublings = math.ceil(math.log2(least_timeout / _TIMER_UNIT_US))
    timeout = spec.timeout or _TIMER_UNIT_US * 2.0**doublings
    if spec.loss_delay and spec.loss_delay > timeout:
        raise ValueError("nic.loss_delay is longer than nic.timeout, which would always act first")
    loss_delay = spec.loss_delay or min(longest_rtt, timeout)
    # On a slow fabric an RTT could outlast the 16-bit timestamp, so its tick grows.
    tick = mrc.TICK_US * 2.0 ** max(0, math.ceil(math.log2(16 * longest_rtt / mrc.TICK_US / 2**16)))
    target = spec.nscc.target_delay or _interval(base_rtt * (0.75 if trimming else 1))
    nscc = spec.nscc.model_dump(exclude={"target_delay"})
    taken = {own.name for own in fields(NicConfig)} - {*_TIMERS, "nscc", "mpr", "memory_rate"}
    return NicConfig(
        **{key: value for key, value in spec if key in taken},
        port_rates=(bytes_per_us(topology.link_rate),) * topology.planes,
        slot=slot,
        tick=tick,
        base_rtt=base_rtt,
        mpr=min(spec.mpr, spec.mpr_pool or spec.mpr),
        memory_rate=spec.memory_rate and bytes_per_us(spec.memory_rate),
        sack_delay=sack_delay,
        loss_delay=loss_delay,
        tail_delay=max(loss_delay / 2, loss_delay - base_rtt),
        timeout=timeout,
        probe_interval=spec.probe_interval or _interval(4 * base_rtt),
        ordered=scenario.forwarding not in ("spray", "flowlet", "adaptive"),
        rtt_spread=rtt_spread,
        signals=tuple(scenario.telemetry),
        nscc=NsccConfig(target, quick_adapt_delay=math.inf if trimming else 4 * target, **nscc),
    )


def name_plugins(scenario: Scenario) -> Scenario:
    """The same scenario, with the default for each plug-in that it does not name."""
    transport = TRANSPORTS[scenario.transport]
    names = {key: getattr(transport, key) for key in ("selector", "congestion", "loss_detector")}
    names["controller"] = STATIC_SRV6 if scenario.forwarding in (None, "srv6") else STATIC_ECMP
    named = {key: {"name": name, **(getattr(scenario, key) or {})} for key, name in names.items()}
    return scenario.model_copy(update=named)


def fill(scenario: Scenario, settings: Settings | None = None) -> Scenario:
    """The same scenario with every derived value written in, so that it outlives the defaults."""
    settings = settings or derive(scenario)
    nic, topology = settings.nic, settings.topology
    nscc = scenario.nic.nscc.model_copy(update={"target_delay": nic.nscc.target_delay})
    # Where links differ, so do the connections' timers.
    timers = (
        {"nscc": nscc} | {key: getattr(nic, key) for key in _TIMERS} if topology.is_even else {}
    )
    shape: dict[str, int | None] = {"hosts": topology.hosts, "planes": topology.planes}
    if topology.is_clos:
        shape |= {key: getattr(topology, key) for key in ("hosts_per_leaf", "spines")}
        shape["cores"] = topology.cores or None
    pfc = settings.pfc
    switch = {key: getattr(settings.queues, key) for key in _QUEUE_KEYS}
    switch |= {"pfc": bool(pfc), "flowlet_gap": settings.flowlet_gap}
    if pfc:
        switch |= {"pfc_pause": pfc.pause, "pfc_resume": pfc.resume}
    return name_plugins(scenario).model_copy(
        update={
            "forwarding": settings.forwarding,
            "topology": scenario.topology.model_copy(update=shape),
            "switch": scenario.switch.model_copy(update=switch),
            "nic": scenario.nic.model_copy(update=timers),
            "sample_interval": settings.sample_interval,
            "widen_samples": settings.widen_samples,
        }
    )
