"""Switches and hosts, as nodes that the scheduler runs."""

import random
from collections.abc import Callable

from spraylab.base.entries import Count
from spraylab.base.time import NEVER
from spraylab.engines.simulate.scheduler import PORT_MASK, Node, Scheduler
from spraylab.engines.telemetry import SwitchTelemetry
from spraylab.fabric import topology
from spraylab.host.host import Host
from spraylab.host.rank import Condition
from spraylab.switch.device import Switch
from spraylab.switch.lossless import LosslessSwitch, Pfc, make_switch
from spraylab.switch.program import Program
from spraylab.wire.buffer import Frame


class SwitchNode(Node):
    """An embedded switch, with the telemetry that reads its P4 counters. Times are picoseconds."""

    def __init__(
        self,
        scheduler: Scheduler,
        name: topology.Node,
        program: Program,
        telemetry: SwitchTelemetry,
        seed: int,
        pfc: Pfc | None,
    ) -> None:
        is_even = scheduler.is_clos and name.role is topology.Role.SPINE
        super().__init__(scheduler, scheduler.even if is_even else scheduler.odd)
        self._program = program
        self._telemetry = telemetry
        rng = random.Random(f"{seed} switch {name}")
        self.switch: Switch = make_switch(program, rng, self, pfc)
        self.queues = self.switch.queues
        # Whether a sample could show anything new: a large fabric is mostly idle.
        self._is_active = False

    def run(self, horizon: int) -> int:
        events, switch = self.events, self.switch
        self._is_active = True
        while events.time < horizon:
            time, port = events.time, events.key & PORT_MASK
            frame: Frame | None = events.pop()
            if frame is None:
                switch.release(port, time)
            else:
                switch.receive(frame, port, time)
        return events.time

    def set_rate(self, port: int, rate: float) -> None:
        self.switch.add_port(port, rate)

    def sample(self, now: int) -> bool:
        """Returns whether the switch had anything to do."""
        if not self._is_active:
            return self.events.time != NEVER
        self._is_active = self._telemetry.sampler.read(now, self.switch.pipeline)
        return True

    def reboot(self, now: int) -> None:
        """Empty its tables, queues and counters. The totals keep what it had counted."""
        self._telemetry.carry_over(self._totals())
        self.switch.set_program(self._program)
        self.switch.resume_drained(now)
        self.schedule(self.events.time)

    def finish(self) -> None:
        """Give the spool its ports' totals and PFC pauses, once the network has drained."""
        self._telemetry.finish(self._totals())
        if isinstance(self.switch, LosslessSwitch):
            self._telemetry.add_pauses(self.switch.pauses)

    def _totals(self) -> list[Count]:
        return [
            self.switch.read_counter(name, port) for name, port in self._telemetry.total_cells()
        ]


class HostNode(Node):
    """A NIC and its rank. Times are picoseconds."""

    def __init__(
        self,
        scheduler: Scheduler,
        host: Host,
        hosts: dict[int, "HostNode"],
        on_end: Callable[[str, str | None, int], None],
    ) -> None:
        """`on_end` is told of each job that ends on this host: its failure, if any, and when."""
        super().__init__(scheduler, scheduler.even)
        self._hosts = hosts
        self.host = host
        # A silent host still logs what arrives.
        self.silent = False
        self._on_end = on_end
        self._jobs_ended = 0
        self.schedule(0)

    def set_rate(self, port: int, rate: float) -> None:
        self.host.nic.set_rate(port, rate)

    def set_condition(self, condition: Condition, now: int) -> None:
        """Begin or end the faults of the host itself, such as a slow rank or a stalled NIC."""
        self.host.set_condition(condition, now)
        self.schedule(self.host.deadline)

    def set_carrier(self, port: int, up: bool, now: int) -> None:
        """Tell the NIC that a port's link is up or down, and send whatever it says to that."""
        self.host.set_carrier(port, up, now)
        self._advance(now)
        self.schedule(self.host.deadline)

    def run(self, horizon: int) -> int:
        events, host = self.events, self.host
        while True:
            arrival = events.time
            deadline = NEVER if self.silent else host.deadline
            if deadline < arrival:
                if deadline >= horizon:
                    return deadline
                self._advance(deadline)
            elif arrival >= horizon:
                return arrival
            else:
                port = events.key & PORT_MASK
                if host.receive(events.pop(), port, arrival) and not self.silent:
                    self._advance(arrival)

    def _advance(self, now: int) -> None:
        host = self.host
        host.advance(now)
        outbox = host.nic.outbox
        while outbox.count:
            frame = outbox.pop()
            self.emit(frame.port, frame, now, frame.time)
        if host.copies:
            for copy in host.copies:
                far: HostNode = self._hosts[copy.destination]
                far.host.expect(copy)
                far.schedule(copy.arrival)
            host.copies.clear()
        if host.jobs_ended > self._jobs_ended:
            for job, failure in list(host.rank.outcomes.items())[self._jobs_ended :]:
                self._on_end(job, failure, now)
            self._jobs_ended = host.jobs_ended


def sample_switches(switches: list[SwitchNode], now: int) -> bool:
    """Returns whether any of them had something to do."""
    switch: SwitchNode
    busy = False
    for switch in switches:
        busy |= switch.sample(now)
    return busy
