"""The process that is one host: a NIC and a rank, on raw sockets in the host's namespace."""

import heapq
import itertools
import math
import sys
import time
from collections import Counter
from multiprocessing.connection import Connection

from spraylab.engines.emulate import messages
from spraylab.engines.emulate.clock import FabricClock, new_lag_log
from spraylab.engines.emulate.sockets import LinkWatch, Poller, RawPort
from spraylab.engines.emulate.transit import Transit
from spraylab.fabric.topology import Role
from spraylab.host.host import Host
from spraylab.runs.spool import Spool
from spraylab.values.plugins import PluginError, blaming_plugins
from spraylab.values.time import NEVER, microseconds, picoseconds
from spraylab.values.units import bytes_per_us
from spraylab.wire import frames
from spraylab.wire.buffer import drain, frame_of

_STATUS_SECONDS = 0.25


class Agent:
    """Handles each event at the instant that it was due, and records how late it really was.

    So lateness never adds up, and frames that had arrived are always seen before a timer fires.
    """

    def __init__(self, order: messages.Prepare, conductor: Connection) -> None:
        self._plan = order.plan
        self._spool = Spool(order.spool) if order.spool else None
        self._conductor = conductor
        self._host = Host(order.plan)
        self._transit = Transit(order.plan)
        self._ports = [RawPort(interface) for interface in order.interfaces]
        self._planes = {port.fileno(): plane for plane, port in enumerate(self._ports)}
        self._carriers = [True] * len(self._ports)
        self._links = LinkWatch()
        self._poller = Poller()
        for descriptor in (*self._planes, self._links.fileno(), conductor.fileno()):
            self._poller.watch(descriptor)

        # Inputs that are not yet due: a frame, or a carrier's new state.
        self._held: list[tuple[float, int, int, bytes | bool]] = []
        self._order = itertools.count()
        self._now = 0
        self._silent = False
        self._lags = new_lag_log()
        self._departures: list[tuple[bytes, float]] = []
        self._arrivals: list[tuple[bytes, float]] = []
        self._status_at = 0.0
        self._paths: list[tuple[int, int]] = []
        self._ended = False

    def run(self, clock: FabricClock) -> messages.AgentReport:
        while True:
            wait = min(clock.seconds_until(self._next_due()), _STATUS_SECONDS)
            ready = self._poller.wait(wait)
            read_until = clock.now()
            for descriptor in ready:
                if descriptor in self._planes:
                    self._read(self._planes[descriptor], clock)
                elif descriptor == self._links.fileno():
                    self._check_carriers(read_until)
                else:
                    self._obey(order := self._conductor.recv(), read_until)
                    if isinstance(order, messages.Finish):
                        return self._finish(clock)
            while (due := self._next_due()) <= read_until:
                if not self._silent:
                    self._lags.append(clock.now() - due)
                self._handle(due)
            self._report(read_until)

    def _obey(self, order: object, now: float) -> None:
        if isinstance(order, messages.LinkRate):
            self._set_rate(order)
        elif isinstance(order, messages.Copies):
            for copy in order.copies:
                self._host.expect(copy)
        elif isinstance(order, messages.SetCondition):
            if order.host == self._plan.host:
                self._host.set_condition(order.condition, picoseconds(now))
        elif isinstance(order, messages.Extend):
            self._host.take(order.program, picoseconds(now))
            self._answer(messages.Ready())
        elif isinstance(order, messages.ListPaths):
            self._answer(messages.PathList(self._host.nic.path_states()))
        elif isinstance(order, messages.Inject):
            self._host.log.counters.ports[order.plane].frames_sent += 1
            self._host.log.capture(order.frame, picoseconds(now), order.plane, True)
            self._send(order.plane, order.frame)
        else:
            self._silent = True

    def _answer(self, reply: object) -> None:
        self._conductor.send(reply)
        self._status_at, self._paths = 0.0, []

    def _send(self, plane: int, frame: bytes) -> None:
        if not self._ports[plane].send(frame):
            self._host.log.counters.ports[plane].frames_refused += 1

    def _set_rate(self, order: messages.LinkRate) -> None:
        self._transit.slowed[order.link] = order.rate
        sender = order.link[0]
        if sender.role is Role.HOST and sender.number == self._plan.host:
            self._host.nic.set_rate(sender.plane, bytes_per_us(order.rate))

    def _next_due(self) -> float:
        idle = self._silent or self._host.deadline >= NEVER
        deadline = math.inf if idle else microseconds(self._host.deadline)
        return min(deadline, self._held[0][0]) if self._held else deadline

    def _read(self, plane: int, clock: FabricClock) -> None:
        for frame, arrived in self._ports[plane].read():
            if messages.is_marked(frame):
                self._conductor.send(messages.Overheard(plane, frame))
            if not messages.is_for_nic(frame):
                self._host.log.counters.ports[plane].frames_received += 1
                self._host.log.capture(frame, picoseconds(clock.at(arrived)), plane, False)
                continue
            if key := frames.control_key(frame):
                self._arrivals.append((key, arrived))
            due = clock.at(arrived) + (self._transit.time(frame) if self._spool else 0)
            heapq.heappush(self._held, (due, next(self._order), plane, frame))

    def _check_carriers(self, now: float) -> None:
        self._links.clear()
        for plane, port in enumerate(self._ports):
            if (up := port.is_up()) != self._carriers[plane]:
                self._carriers[plane] = up
                heapq.heappush(self._held, (now, next(self._order), plane, up))

    def _handle(self, due: float) -> None:
        host = self._host
        now = self._now = max(self._now, picoseconds(due))
        if self._held and self._held[0][0] <= due:
            _, _, plane, item = heapq.heappop(self._held)
            if isinstance(item, bytes):
                if not host.receive(frame_of(item), plane, now):
                    return
            elif not self._silent:
                host.set_carrier(plane, item, now)
                self._status_at = 0.0
        if self._silent:
            return
        host.advance(now)
        for plane, frame in drain(host.nic.outbox):
            if key := frames.control_key(frame):
                self._departures.append((key, time.monotonic()))
            self._send(plane, frame)

    def _report(self, now: float) -> None:
        log, wall = self._host.log, time.monotonic()
        if copies := self._host.copies:
            self._conductor.send(messages.Copies(copies))
            copies.clear()
        if wall < self._status_at and self._host.ended == self._ended:
            return
        self._status_at, self._ended = wall + _STATUS_SECONDS, self._host.ended
        self._conductor.send(self._status(now))
        # So that an agent which is killed leaves most of its story behind.
        if self._spool:
            self._spool.add_host(self._plan.host, log)

    def _status(self, now: float) -> messages.Status:
        rank, log, nic = self._host.rank, self._host.log, self._host.nic
        if log.events or not self._paths:
            states = nic.path_states()
            good = Counter(path.plane for path in states if path.state == "good")
            total = Counter(path.plane for path in states)
            self._paths = [(good[plane], total[plane]) for plane in range(len(self._ports))]
        events = [event for event in log.events if self._spool and event.plane is not None]
        return messages.Status(
            log.counters.bytes_delivered, rank.finished, rank.failure, rank.is_waiting, now,
            [port.bytes_sent for port in log.counters.ports], nic.ports_up, self._paths, events,
        )  # fmt: skip

    def _finish(self, clock: FabricClock) -> messages.AgentReport:
        for plane in range(len(self._ports)):
            self._read(plane, clock)
        while self._held:
            self._handle(self._held[0][0])
        log = self._host.log
        if self._spool:
            self._spool.add_host(self._plan.host, log)
        data_frames = log.counters.data_sent + log.counters.data_resent
        return messages.AgentReport(data_frames, self._lags, self._departures, self._arrivals)


def main() -> None:
    conductor = Connection(0)
    while True:
        order: messages.Prepare = conductor.recv()
        try:
            with blaming_plugins([plugin.path for plugin in order.plan.policies if plugin]):
                agent = Agent(order, conductor)
                conductor.send(messages.Ready())
                start: messages.Start = conductor.recv()
                conductor.send(agent.run(start.clock))
        except PluginError as error:
            # The conductor quotes our last line.
            sys.stdout.flush()
            sys.exit(" ".join(str(error).splitlines()))


if __name__ == "__main__":
    main()
