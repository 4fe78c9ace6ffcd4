"""An emulation that a person steers. What they do is written into its scenario as they go.

So the run folder is analysed like any other, and its `scenario.yaml` replays the session.
"""

import asyncio
import itertools
import time
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

from spraylab.base.errors import SpraylabError
from spraylab.engines import injection
from spraylab.engines.emulate import messages
from spraylab.engines.emulate.conductor import Conductor
from spraylab.engines.emulate.injector import REPLAN_SECONDS
from spraylab.engines.emulate.marks import is_marked, mark
from spraylab.engines.emulate.taps import Taps
from spraylab.engines.progress import Progress
from spraylab.experiment.experiment import Experiment
from spraylab.fabric.topology import Link, Node, Role, host_name
from spraylab.formats.units import bytes_per_us
from spraylab.nic.paths import PathState
from spraylab.runs.facts import PROMPT_CLOSED, Stop, StopCause
from spraylab.scenario.faults.fault import Fault
from spraylab.scenario.schema import Scenario
from spraylab.scenario.traffic.item import TrafficItem
from spraylab.scenario.traffic.live import Launch
from spraylab.wire.buffer import frame_of
from spraylab.workload.program import RankProgram

_START_LEAD_SECONDS = 0.4
# BMv2's capture ring would overflow in a burst.
_FRAME_GAP_SECONDS = 0.002
_QUIET_SECONDS = 0.5


class LinkFrame(NamedTuple):
    """A frame, as it was on one direction of one link."""

    link: Link
    frame: bytes


class Session(Conductor):
    """Its scenario must have no faults or denials. Its traffic waits for `start`."""

    def _least_wanted_dilation(self) -> float:
        """A person steers it, so a round trip lasts a second if the ports can go that slowly."""
        settings = self.experiment.settings
        return min(1e6 / settings.nic.base_rtt, settings.frames_per_second())

    async def open(self) -> bool:
        """False if it was interrupted."""
        if not await self._prepare():
            return False
        plans = {host: replace(own, program=RankProgram()) for host, own in self._plans().items()}
        self.clock = await self._begin(plans)
        self.starts = 0
        self._numbers = itertools.count()
        self._heard: dict[bytes, LinkFrame] = {}
        for host, agent in self._agents.items():
            agent.listeners[messages.InjectedArrived] = partial(self._note_arrival, host)
        await asyncio.sleep(self.clock.seconds_until(0))
        return True

    def _changed(self, **keys: Any) -> Experiment:
        return Experiment(self.experiment.scenario.model_copy(update=keys), whole_fabric=True)

    async def status(self) -> tuple[Progress, str | None, bool]:
        """How things stand, and the verdict on the traffic so far."""
        self._check_children()
        failure, finished = self._job_outcome()
        return self._progress(self.clock), failure, finished

    async def start(self, scenario: Scenario) -> float:
        """Run this scenario's traffic, as a new job beside any others. Returns when it begins."""
        self._job_outcome()
        for failure in self._facts.failed_jobs.values():
            raise SpraylabError(f"no more traffic can start, since {failure}")
        began = time.monotonic()
        items = await asyncio.to_thread(self._pinned, scenario)
        # Laying it out again beside the earlier jobs must fit into the lead.
        lead = _START_LEAD_SECONDS + (2 + self.starts) * (time.monotonic() - began)
        start = round(self.clock.now() + self.clock.span(lead), 3)
        earlier = self.experiment.scenario.traffic if self.starts else []
        new = [item.model_copy(update={"start": start + item.start}) for item in items]
        experiment = self._changed(traffic=[*earlier, *new])
        programs = await asyncio.to_thread(lambda: experiment.programs)
        orders = (
            self._agents[h].ask(messages.Extend(p), messages.Ready) for h, p in programs.items()
        )
        await asyncio.gather(*orders)
        self.experiment, self.starts = experiment, self.starts + 1
        return start

    def _pinned(self, scenario: Scenario) -> list[TrafficItem]:
        """With their hosts written in, so that no later job can move them."""
        alone = Experiment(scenario)
        if any(isinstance(item, Launch) for item in scenario.traffic):
            raise SpraylabError("the prompt cannot start a launch; use `spraylab launch --emulate`")
        if not alone.programs:
            raise SpraylabError("that traffic has nothing to send")
        name = f"start {self.starts + 1}"
        return [
            spec.model_copy(
                update={
                    "job": f"{name} {spec.job}" if spec.job else name,
                    "hosts": list(map(host_name, workload.hosts or alone.job.hosts)),
                }
            )
            for spec, workload in zip(scenario.traffic, alone.job.workloads, strict=True)
        ]

    async def fail(self, fault: Fault) -> float:
        """Begin a fault, and wait until the NICs have noticed. Returns when it began."""
        if self._active(fault):
            raise SpraylabError(f"{fault.target} has already failed")
        at, own = self._soon(), self.experiment.scenario.faults
        await self._replan([*own, fault.model_copy(update={"at": at})], at)
        return at

    async def restore(self, fault: Fault) -> float:
        """Ends the faults that have this one's target."""
        active, at = self._active(fault), self._soon()
        if not active:
            raise SpraylabError(f"{fault.target} has not failed")
        own = self.experiment.scenario.faults
        await self._replan(
            [f.model_copy(update={"until": at}) if f in active else f for f in own], at
        )
        return at

    def _active(self, like: Fault) -> list[Fault]:
        topology, faults = self.experiment.topology, self.experiment.scenario.faults
        wanted = like.effect(topology).region
        return [f for f in faults if f.until is None and f.effect(topology).region == wanted]

    def _soon(self) -> float:
        return round(self.clock.now() + self.clock.span(3 * REPLAN_SECONDS), 3)

    async def _replan(self, specs: list[Fault], since: float) -> None:
        experiment = self._changed(faults=specs)
        app = experiment.new_controller(self.clock.dilation)
        self._injector.plan(injection.schedule(experiment, app), since)
        self.experiment = experiment
        # Until a NIC has acted on it too, so that the next command meets the new state.
        settled = since + experiment.scenario.nic.carrier_delay
        await asyncio.sleep(self.clock.seconds_until(settled) + 2 * REPLAN_SECONDS)

    async def paths(self, host: int) -> Sequence[PathState]:
        """What a host's NIC believes of each of its paths now."""
        return (await self._agents[host].ask(messages.ListPaths(), messages.PathList)).paths

    def _note_arrival(self, host: int, heard: messages.InjectedArrived) -> None:
        link = self.experiment.topology.host_link(host, heard.plane)[::-1]
        self._heard[heard.frame[6:12]] = LinkFrame(link, heard.frame)

    async def send(
        self, frames: Sequence[tuple[Node, bytes]], for_nic: bool = False
    ) -> list[LinkFrame | None]:
        """Send each frame from a host's port, and say where it reached a host, if it did."""
        marks = []
        for port, frame in frames:
            marks.append(mark(next(self._numbers), for_nic))
            marked = frame[:6] + marks[-1] + frame[12:]
            self._agents[port.number].tell(messages.Inject(port.plane, marked))
            await asyncio.sleep(_FRAME_GAP_SECONDS)
        rates, topology = self.experiment.link_rates, self.experiment.topology
        longest = max((len(frame) for _, frame in frames), default=0)
        hop = topology.delay_range[1] + longest / bytes_per_us(rates.slowest)
        if for_nic:
            # A user's frame may be data, and wait in every queue on its way.
            hop += min(rates.longest_hop, self.experiment.settings.nic.base_rtt)
        deadline = (
            self.clock.now() + self.clock.span(_QUIET_SECONDS) + hop * topology.longest_path_links
        )
        while self.clock.now() < deadline and not all(own in self._heard for own in marks):
            await asyncio.sleep(REPLAN_SECONDS)
        return [self._heard.pop(own, None) for own in marks]

    async def trace(self, port: Node, frame: bytes, for_nic: bool = False) -> list[LinkFrame]:
        """The frame as it was on each link that it crossed."""
        wiring, seen = self.experiment.wiring, []

        def note(link: Link, frame: bytes, time: float) -> None:
            if is_marked(frame_of(frame)):
                seen.append((time, LinkFrame(link, frame)))

        links = [link for link in wiring.links if link[0].plane == port.plane]
        links += [link[::-1] for link in links if link[0].role is not Role.HOST]
        taps = Taps(self.network, links, note)
        try:
            [arrival] = await self.send([(port, frame)], for_nic)
        finally:
            await taps.close()
        return [own for _, own in sorted(seen)] + ([arrival] if arrival else [])

    def p4runtime_of(self, switch: Node) -> messages.SwitchPlan:
        """The address and device id at which a client can reach a switch."""
        return self._switch_group.plans[switch]

    async def close(self) -> None:
        """Stop any traffic, let the network drain, and collect the records."""

        async def verdict() -> Stop | None:
            # An agent that has just answered an order has yet to report again.
            while not all(agent.status for agent in self._agents.values()):
                await asyncio.sleep(REPLAN_SECONDS)
            failure, finished = self._job_outcome()
            if finished:
                return None
            return Stop(StopCause.JOB_FAILED, failure) if failure else PROMPT_CLOSED

        await self._run_and_collect(self.clock, verdict())
