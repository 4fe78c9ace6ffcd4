"""Everything that follows from a scenario, worked out once for whichever engine runs it."""

import math
from dataclasses import replace
from functools import cached_property
from itertools import pairwise

from spraylab.control.app import ControllerApp, load_app
from spraylab.fabric.addresses import draw_evs, split_ev
from spraylab.fabric.region import Denial
from spraylab.fabric.topology import Link, Node, Role, lower_first
from spraylab.fabric.wiring import Wiring
from spraylab.scenario import defaults, faults
from spraylab.scenario.faults import Outage
from spraylab.scenario.jobs import Job, plan_job
from spraylab.scenario.schema import Scenario
from spraylab.values.units import bytes_per_us
from spraylab.workload.layout import Layout
from spraylab.workload.program import Program


class Experiment:
    def __init__(self, scenario: Scenario, *, whole_fabric: bool = False) -> None:
        """Unless `whole_fabric`, only the links that the job's paths cross are wired."""
        self._whole_fabric = whole_fabric
        self.scenario = defaults.resolve(scenario)
        self.settings = defaults.derive(self.scenario)
        self.topology = self.settings.topology

    @cached_property
    def job(self) -> Job:
        """Reads the captures, so analysis never asks for it."""
        return plan_job(self.scenario, self.topology)

    @cached_property
    def layout(self) -> Layout:
        job = self.job
        return Layout(job.workloads, job.hosts, self.topology, self.scenario.rail_forwarding)

    @property
    def programs(self) -> dict[int, Program]:
        return self.layout.programs

    @property
    def offered_bytes(self) -> int:
        return sum(phase.bytes for phase in self.layout.phases)

    @cached_property
    def outages(self) -> list[Outage]:
        return [
            outage
            for index, fault in enumerate(self.scenario.faults)
            for outage in faults.outages(index, fault, self.topology)
        ]

    @cached_property
    def wiring(self) -> Wiring:
        return Wiring(self.topology, None if self._whole_fabric else self._links_in_use())

    def _links_in_use(self) -> list[Link]:
        topology, scenario = self.topology, self.scenario
        hops: set[Link] = set()
        for host, program in self.programs.items():
            for plane in range(topology.planes):
                hops.add((Node(Role.HOST, plane, host), topology.leaf_of(host, plane)))
            for peer in program.peers:
                for ev in draw_evs(topology, host, peer, scenario.nic.paths, scenario.seed):
                    hops.update(pairwise(topology.path(host, peer, *split_ev(ev))))
        return sorted({lower_first(hop) for hop in hops})

    def segments(self, source: int, destination: int) -> int:
        """How many entries the SRH has between two hosts; 0 when there is none."""
        return len(self.topology.trunks(source, destination)) if self.scenario.srv6 == "srh" else 0

    @cached_property
    def link_rates(self) -> set[float]:
        """Every rate at which some link runs at some time."""
        topology = self.topology
        slowed = (topology.rate(link) / o.slowdown for o in self.outages for link in o.region.links)
        return {topology.link_rate, *topology.link_rates.values(), *slowed}

    @cached_property
    def longest_hop(self) -> float:
        """The time that a full frame takes through a full queue and over the slowest link."""
        size = self.settings.queues.buffer + self.settings.full_frame
        return size / bytes_per_us(min(self.link_rates)) + self.topology.link_delay

    def freeze_faults(self, time: float) -> None:
        """A run ended then, so an outage that had not yet ended never did."""
        self.outages = [o if o.end <= time else replace(o, end=math.inf) for o in self.outages]

    def frames_per_second(self, dilation: float, rate: float | None = None) -> float:
        """How many full frames a port sends in a second of wall time."""
        return (rate or self.topology.link_rate) / 8 / self.settings.full_frame / dilation

    def rate_rounding(self, dilation: float) -> float:
        """The largest relative error, should every port send a whole number of frames a second."""
        exact = [self.frames_per_second(dilation, rate) for rate in self.link_rates]
        return max(abs(max(1, round(frames)) / frames - 1) for frames in exact)

    @cached_property
    def denials(self) -> list[Denial]:
        return [faults.denial(spec, self.topology) for spec in self.scenario.deny]

    @cached_property
    def controller(self) -> ControllerApp:
        return load_app(self.scenario.controller, self.wiring, self.settings.queues)
