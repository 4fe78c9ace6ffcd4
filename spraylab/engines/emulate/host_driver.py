"""Drives one host from raw sockets and the wall clock. Times are the fabric's, in picoseconds.

Each event is handled at the instant that it was due, and how late that really was is recorded. So a
late timer never delays the next, and frames that had arrived are always seen before a timer fires.
"""

import time

from spraylab.base.time import NEVER
from spraylab.engines.emulate import marks
from spraylab.engines.emulate.clock import FabricClock
from spraylab.engines.emulate.lag_log import LagLog
from spraylab.engines.emulate.link_ends import LinkEnd, LinkEnds
from spraylab.engines.emulate.messages import InjectedArrived, Prepare
from spraylab.engines.emulate.syscalls import monotonic_ns
from spraylab.host.host import Host
from spraylab.wire.buffer import Frame
from spraylab.wire.frames import control_key


class HostDriver:
    """The part of an agent that every frame passes through."""

    def __init__(self, order: Prepare) -> None:
        self.host = Host(order.plan)
        # An end's number is its plane.
        self.links = LinkEnds()
        self.links.set_pace(order.pace)
        for plan in order.links:
            self.links.add(plan, True)
        # A silent host sends nothing, and goes on logging what arrives.
        self.silent = False
        # All that arrived before this time has been read.
        self.read_until = 0
        self.lags = LagLog()
        self.injected: list[InjectedArrived] = []
        # As in `AgentReport`.
        self.departures: list[tuple[bytes, float]] = []
        self.arrivals: list[tuple[bytes, float]] = []
        self._times_control: bool = order.times_control
        self._now = 0
        self._epoch_ns = 0
        self._ps_per_ns = 0.0

    def set_clock(self, clock: FabricClock) -> None:
        """Call before `drive`."""
        self._epoch_ns, self._ps_per_ns = round(clock.epoch * 1e9), clock.span(1e-3)

    def drive(self, until_ns: int) -> list[int]:
        """Run until then on the monotonic clock, or until the host has news for the conductor.

        If any descriptors that `links` watches are readable, it returns those at once.
        """
        host, links = self.host, self.links
        ended = host.jobs_ended
        while True:
            timer = NEVER
            if not self.silent and host.deadline < self._fabric_time(until_ns):
                timer = self._epoch_ns + int(host.deadline / self._ps_per_ns) + 1
            links.wait(timer, until_ns)
            self.read_until = self._fabric_time(links.read_until)
            if links.readable:
                return links.readable
            self._catch_up()
            has_news = host.jobs_ended != ended or host.copies or self.injected
            if has_news or links.read_until >= until_ns:
                return []

    def change_carrier(self, plane: int, up: bool) -> None:
        """Tell the host, after all that came before."""
        self._catch_up()
        if not self.silent:
            self._now = max(self._now, self.read_until)
            self.host.set_carrier(plane, up, self._now)
            self._advance()

    def put_on_wire(self, plane: int, frame: Frame) -> None:
        """Send a frame, and count it if the port is down."""
        end: LinkEnd = self.links.ends[plane]
        if not end.raw.send_frame(frame):
            self.host.log.counters.ports[plane].frames_refused += 1

    def flush_wire(self) -> None:
        """Deliver every frame that is on its links, due or not."""
        for end in self.links.ends:
            self.links.read_all(end)
        while (arrival := self._next_arrival()) != NEVER:
            self._handle(arrival)

    def _fabric_time(self, ns: int) -> int:
        return int((ns - self._epoch_ns) * self._ps_per_ns)

    def _next_arrival(self) -> int:
        arrival = self.links.next_arrival()
        return NEVER if arrival == NEVER else self._fabric_time(arrival)

    def _next_due(self) -> int:
        return min(NEVER if self.silent else self.host.deadline, self._next_arrival())

    def _catch_up(self) -> None:
        while (due := self._next_due()) <= self.read_until:
            if not self.silent:
                self.lags.add(self._fabric_time(monotonic_ns()) - due)
            self._handle(due)

    def _handle(self, due: int) -> None:
        self._now = max(self._now, due)
        if self._next_arrival() <= due and not self._receive(self.links.take()):
            return
        if not self.silent:
            self._advance()

    def _receive(self, frame: Frame) -> bool:
        plane = frame.port
        if marks.is_marked(frame):
            self.injected.append(InjectedArrived(plane, frame.to_bytes()))
            if not marks.is_for_nic(frame):
                self.host.log.counters.ports[plane].frames_received += 1
                self.host.log.capture(frame.to_bytes(), self._now, plane, False)
                return False
        if self._times_control and (key := control_key(frame)):
            self.arrivals.append((key, frame.time / 1e9))
        return self.host.receive(frame, plane, self._now)

    def _advance(self) -> None:
        self.host.advance(self._now)
        outbox = self.host.nic.outbox
        while outbox.count:
            frame: Frame = outbox.pop()
            if self._times_control and (key := control_key(frame)):
                self.departures.append((key, time.monotonic()))
            self.put_on_wire(frame.port, frame)
