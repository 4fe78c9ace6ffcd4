"""Moves frames between switches and hosts in virtual time.

Nothing reaches another node in less than a link's delay or the scale-up latency. So the node with
the earliest event can safely handle all its events for that long before any other runs. That keeps
its state in the processor's cache and its queue of events short, however large the fabric.
"""

import itertools
import random
from collections.abc import Callable, Mapping
from heapq import heappop, heappush

from spraylab.engines.host import Host
from spraylab.engines.telemetry import Cells, SwitchTelemetry, sample_cells
from spraylab.fabric.topology import Node, Topology, link_name
from spraylab.runs.spool import Spool
from spraylab.scenario.experiment import Experiment
from spraylab.switch.lossless import LosslessSwitch, make_switch
from spraylab.switch.program import Program
from spraylab.values.entries import Count
from spraylab.values.records import captured
from spraylab.values.time import NEVER, microseconds, picoseconds, wire_time
from spraylab.workload.rank import Condition


def _rank(time: int, port: int) -> int:
    """Orders the frames that arrive at one instant, so that no port always wins the race."""
    mixed = ((time ^ time >> 24) + port * 0x9E3779) & 0xFFFFFF
    return 1 + ((mixed ^ mixed >> 11) * 0x2C1B3C6D >> 12 & 0xFFFF)


class Agenda:
    """Which node has the next event. Equal times go in the order of the nodes."""

    def __init__(self, topology: Topology) -> None:
        self.link_delay = lookahead = picoseconds(topology.link_delay)
        if topology.gpus_per_node > 1:
            lookahead = min(lookahead, picoseconds(topology.scale_up_latency))
        # Without any delay, only the events of this very instant are safe.
        self.lookahead = max(1, lookahead)
        self.order = itertools.count()
        self.nodes: list[tuple[int, int, Driver]] = []
        # No event at or after this time is handled. It may be lowered at any moment.
        self.limit = 0

    def next_time(self) -> int:
        while self.nodes and self.nodes[0][0] != self.nodes[0][2].due:
            heappop(self.nodes)
        return self.nodes[0][0] if self.nodes else NEVER

    def run(self) -> None:
        nodes, delay = self.nodes, self.lookahead
        while nodes and nodes[0][0] < self.limit:
            time, _, driver = heappop(nodes)
            if time == driver.due:
                driver.due = NEVER
                driver.remind(driver.run(min(time + delay, self.limit)))


class Driver:
    def __init__(self, agenda: Agenda) -> None:
        self._agenda = agenda
        self._index = next(agenda.order)
        # Time, order, port, and the frame that arrives there, or None when the port falls free.
        self.events: list[tuple[int, int, int, bytes | None]] = []
        self.due = NEVER
        # For each port, the node at the other end of its link, and the port there.
        self.far_ends: dict[int, tuple[Driver, int]] = {}
        # The ports that have done something since the last sample: a large fabric is mostly idle.
        self.stirred: set[int] = set()

    def remind(self, time: int) -> None:
        if time < self.due:
            self.due = time
            heappush(self._agenda.nodes, (time, self._index, self))

    def emit(self, port: int, frame: bytes, _start: int, end: int) -> None:
        far, far_port = self.far_ends[port]
        agenda = self._agenda
        arrival = end + agenda.link_delay
        heappush(far.events, (arrival, _rank(arrival, far_port), far_port, frame))
        if arrival < far.due:
            far.remind(arrival)
        self.stirred.add(port)

    def run(self, horizon: int) -> int:
        """Handle the events before `horizon`, and return the time of the next."""
        raise NotImplementedError

    def set_rate(self, port: int, rate: float) -> None:
        raise NotImplementedError


class SwitchDriver(Driver):
    def __init__(
        self, agenda: Agenda, node: Node, experiment: Experiment, program: Program, spool: Spool
    ) -> None:
        super().__init__(agenda)
        self._program = program
        self.telemetry = SwitchTelemetry(node, experiment.wiring, spool)
        rng = random.Random(f"{experiment.scenario.seed} switch {node}")
        self._spool, self._snap = spool, experiment.scenario.pcap_snap
        hops = (hop for hop in experiment.tapped_hops if hop[0] == node)
        self._taps = {experiment.wiring.port(*hop): link_name(hop) for hop in hops}
        emit = self._emit_tapped if self._taps else self.emit
        self.switch = make_switch(program, rng, emit, self._wake, experiment.settings.pfc)

    def _emit_tapped(self, port: int, frame: bytes, start: int, end: int) -> None:
        if port in self._taps:
            self._spool.add_tapped(
                self._taps[port], captured(frame, microseconds(start), 0, True, self._snap)
            )
        self.emit(port, frame, start, end)

    def _wake(self, time: int, port: int) -> None:
        heappush(self.events, (time, 0, port, None))

    def run(self, horizon: int) -> int:
        events, receive, release = self.events, self.switch.receive, self.switch.release
        while events and events[0][0] < horizon:
            time, _, port, frame = heappop(events)
            if frame is None:
                release(port, time)
            else:
                receive(frame, port, time)
        return events[0][0] if events else NEVER

    def set_rate(self, port: int, rate: float) -> None:
        self.switch.add_port(port, rate)

    def _read(self, cells: Cells) -> list[Count]:
        return list(itertools.starmap(self.switch.read_counter, cells))

    def totals(self) -> list[Count]:
        return self._read(self.telemetry.total_cells())

    def sample(self, now: int) -> None:
        waiting = (port for _, _, port, frame in self.events if frame is None)
        cells = sample_cells(sorted(self.stirred.union(waiting)))
        self.stirred = set(self.telemetry.sample(microseconds(now), cells, self._read(cells)))

    def reboot(self, now: int) -> None:
        self.telemetry.carry_over(self.totals())
        self.switch.set_program(self._program)
        self.switch.resume_drained(now)
        self.remind(self.events[0][0] if self.events else NEVER)

    def finish(self) -> None:
        self.telemetry.finish(self.totals())
        if isinstance(self.switch, LosslessSwitch):
            self.telemetry.add_pauses(self.switch.pauses)


class HostDriver(Driver):
    def __init__(
        self,
        agenda: Agenda,
        host: Host,
        hosts: Mapping[int, "HostDriver"],
        on_end: Callable[[str | None, int], None],
    ) -> None:
        super().__init__(agenda)
        self._hosts = hosts
        self.host = host
        # A silent host still logs what arrives.
        self.silent = False
        self._rates: dict[int, float] = {}
        self._on_end: Callable[[str | None, int], None] | None = on_end
        self.remind(0)

    def set_rate(self, port: int, rate: float) -> None:
        self._rates[port] = rate
        self.host.nic.set_rate(port, rate)

    def set_condition(self, condition: Condition, now: int) -> None:
        self.host.set_condition(condition, now)
        self.remind(self.host.deadline)

    def set_carrier(self, port: int, up: bool, now: int) -> None:
        self.host.set_carrier(port, up, now)
        self._advance(now)
        self.remind(self.host.deadline)

    def run(self, horizon: int) -> int:
        events, host = self.events, self.host
        while True:
            arrival = events[0][0] if events else NEVER
            deadline = NEVER if self.silent else host.deadline
            if deadline < arrival:
                if deadline >= horizon:
                    return deadline
                self._advance(deadline)
            elif arrival >= horizon:
                return arrival
            else:
                _, _, port, frame = heappop(events)
                assert frame is not None
                if host.receive(frame, port, arrival) and not self.silent:
                    self._advance(arrival)

    def _advance(self, now: int) -> None:
        host = self.host
        for port, frame in host.advance(now):
            self.emit(port, frame, now, now + wire_time(len(frame), self._rates[port]))
        if host.copies:
            for copy in host.copies:
                far = self._hosts[copy.destination]
                far.host.expect(copy)
                far.remind(copy.arrival)
            host.copies.clear()
        if host.ended and self._on_end:
            on_end, self._on_end = self._on_end, None
            on_end(host.rank.failure, now)
