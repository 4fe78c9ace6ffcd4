"""The fabric in virtual time: one event queue, real frame bytes, the same result every time."""

import gc
import itertools
import math
import random
from collections.abc import Callable
from heapq import heapify, heappop, heappush
from typing import Any

from spraylab.engines import injection
from spraylab.engines.host import Host
from spraylab.engines.injection import CarrierChange, Change, RateChange, TableChange
from spraylab.engines.plans import host_plans
from spraylab.engines.progress import OnProgress, Progress
from spraylab.engines.telemetry import Cells, SwitchTelemetry, sample_cells
from spraylab.fabric.topology import Link, Node, Role
from spraylab.runs.facts import INTERRUPTED, EngineFacts, time_limit_reached
from spraylab.runs.spool import Spool
from spraylab.scenario.experiment import Experiment
from spraylab.switch.device import Switch
from spraylab.switch.program import bundled_program
from spraylab.values.entries import Count, Update
from spraylab.values.units import bytes_per_us

# Firing an event calls handler(subject, port, time).
Handler = Callable[[Any, int, float], None]
Event = tuple[float, int, Handler, Any, int]
# Where the frames that leave a port arrive: a handler, and the port there.
FarEnd = tuple[Handler, int]

_SPOOL_BYTES = 1 << 16


def run(
    experiment: Experiment, spool: Spool, on_progress: OnProgress, interrupted: Callable[[], bool]
) -> EngineFacts:
    # Packets make no reference cycles, and collecting would walk the whole fabric again and again.
    was_collecting = gc.isenabled()
    gc.disable()
    try:
        return _Simulation(experiment, spool, on_progress, interrupted).run()
    finally:
        if was_collecting:
            gc.enable()


class _Queue:
    """Events in time order, and among equals in the order that they were made."""

    def __init__(self) -> None:
        self.events: list[Event] = []
        self.order = itertools.count()

    def at(self, time: float, handler: Handler, subject: object = None, port: int = 0) -> None:
        heappush(self.events, (time, next(self.order), handler, subject, port))


class _SwitchDriver:
    def __init__(self, node: Node, experiment: Experiment, queue: _Queue, spool: Spool) -> None:
        self.far_ends: dict[int, FarEnd] = {}
        self.telemetry = SwitchTelemetry(node, experiment.wiring, spool)
        # Only ports that have done something are sampled: a large fabric is mostly idle.
        self.stirred: set[int] = set()
        events, order, delay = queue.events, queue.order, experiment.topology.link_delay
        far_ends, stir = self.far_ends, self.stirred.add

        def emit(port: int, frame: bytes, start: float, end: float) -> None:
            handler, far_port = far_ends[port]
            heappush(events, (end + delay, next(order), handler, frame, far_port))
            stir(port)

        def wake(time: float, port: int) -> None:
            heappush(events, (time, next(order), Switch.release, switch, port))
            stir(port)

        rng = random.Random(f"{experiment.scenario.seed} switch {node}")
        switch = self.switch = Switch(bundled_program(), rng, emit, wake)
        self.receive: Handler = switch.receive
        self.set_rate = switch.add_port
        for entry in experiment.controller.entries(node):
            switch.apply(Update("insert", entry))

    def _read(self, cells: Cells) -> list[Count]:
        return list(itertools.starmap(self.switch.read_counter, cells))

    def totals(self) -> list[Count]:
        return self._read(self.telemetry.total_cells())

    def sample(self, now: float) -> None:
        cells = sample_cells(sorted(self.stirred))
        self.stirred.intersection_update(self.telemetry.sample(now, cells, self._read(cells)))

    def reboot(self) -> None:
        self.telemetry.carry_over(self.totals())
        self.switch.set_program(bundled_program())


class _HostDriver:
    def __init__(
        self, host: Host, queue: _Queue, delay: float, on_end: Callable[[str | None], None]
    ) -> None:
        self.host = host
        self.far_ends: dict[int, FarEnd] = {}
        self.silent = False
        self._rates: dict[int, float] = {}
        self._queue = queue
        self._delay = delay
        self._on_end: Callable[[str | None], None] | None = on_end
        self._wake_at = 0.0

    def set_rate(self, port: int, rate: float) -> None:
        self._rates[port] = rate
        self.host.nic.set_rate(port, rate)

    def receive(self, frame: bytes, port: int, now: float) -> None:
        self.host.nic.receive(frame, port, now)
        self.advance(now)

    def wake(self, _port: int, now: float) -> None:
        if now == self._wake_at:
            self._wake_at = math.inf
            self.advance(now)

    def advance(self, now: float) -> None:
        if self.silent:
            return
        host, events, order = self.host, self._queue.events, self._queue.order
        for port, frame in host.advance(now):
            handler, far_port = self.far_ends[port]
            arrival = now + len(frame) / self._rates[port] + self._delay
            heappush(events, (arrival, next(order), handler, frame, far_port))
        if host.deadline < self._wake_at:
            self._wake_at = max(now, host.deadline)
            heappush(events, (self._wake_at, next(order), _HostDriver.wake, self, 0))
        rank = host.rank
        if (rank.finished or rank.failure) and self._on_end:
            on_end, self._on_end = self._on_end, None
            on_end(rank.failure)


class _Simulation:
    def __init__(
        self,
        experiment: Experiment,
        spool: Spool,
        on_progress: OnProgress,
        interrupted: Callable[[], bool],
    ) -> None:
        self._experiment = experiment
        self._spool = spool
        self._on_progress = on_progress
        self._interrupted = interrupted
        self._stopped: str | None = None
        self._running = True
        self._offered = max(1, sum(experiment.phase_bytes))
        queue = self._queue = _Queue()

        on_progress(Progress("building the fabric"))
        wiring, topology = experiment.wiring, experiment.topology
        self._switches = {n: _SwitchDriver(n, experiment, queue, spool) for n in wiring.switches}
        self._hosts = {
            number: _HostDriver(Host(plan), queue, topology.link_delay, self._rank_ended)
            for number, plan in host_plans(experiment).items()
        }
        self._unfinished = len(self._hosts)
        for link in wiring.links:
            for near, far in (link, link[::-1]):
                far_end = self._driver(far).receive, wiring.port(far, near)
                self._driver(near).far_ends[wiring.port(near, far)] = far_end
                self._set_rate((near, far), topology.rate(link))

    def _driver(self, node: Node) -> _HostDriver | _SwitchDriver:
        return self._hosts[node.number] if node.role is Role.HOST else self._switches[node]

    def _set_rate(self, link: Link, rate: float) -> None:
        self._driver(link[0]).set_rate(self._experiment.wiring.port(*link), bytes_per_us(rate))

    def run(self) -> EngineFacts:
        experiment, queue = self._experiment, self._queue
        for change in injection.schedule(experiment):
            queue.at(change.time, self._inject, change)
        for host in self._hosts.values():
            queue.at(0.0, _HostDriver.wake, host)
        queue.at(experiment.settings.sample_interval, self._sample)
        if experiment.scenario.time_limit:
            queue.at(experiment.scenario.time_limit, self._time_out)

        events = queue.events
        while events:
            time, _, handler, subject, port = heappop(events)
            handler(subject, port, time)

        for number, host in self._hosts.items():
            self._spool.add_host(number, host.host.log)
        for switch in self._switches.values():
            switch.telemetry.finish(switch.totals())
        return EngineFacts(engine="simulate", switch="embedded", stopped=self._stopped)

    def _rank_ended(self, failure: str | None) -> None:
        self._unfinished -= 1
        if failure or not self._unfinished:
            self._stop(failure)

    def _stop(self, reason: str | None) -> None:
        """Hosts fall silent, and what is in the network drains so that it can be accounted for."""
        if not self._running:
            return
        self._running, self._stopped = False, reason
        for host in self._hosts.values():
            host.silent = True
        timers = (self._inject, self._sample, self._time_out)
        events = self._queue.events
        events[:] = [event for event in events if event[2] not in timers]
        heapify(events)

    def _time_out(self, _subject: None, _port: int, now: float) -> None:
        self._stop(time_limit_reached(now))

    def _inject(self, change: Change, _port: int, now: float) -> None:
        if isinstance(change, CarrierChange):
            host = self._hosts[change.port.number]
            host.host.set_carrier(change.port.plane, change.up, now)
            host.advance(now)
        elif isinstance(change, TableChange):
            for update in change.updates:
                self._switches[change.switch].switch.apply(update)
        elif isinstance(change, RateChange):
            self._set_rate(change.link, change.rate)
        else:
            self._switches[change.switch].reboot()

    def _sample(self, _subject: None, _port: int, now: float) -> None:
        stirred = [switch for switch in self._switches.values() if switch.stirred]
        for switch in stirred:
            switch.sample(now)
        delivered = 0
        for number, host in self._hosts.items():
            log = host.host.log
            delivered += log.counters.bytes_delivered
            if len(log.frames) > _SPOOL_BYTES:
                self._spool.add_host(number, log)
        self._on_progress(Progress("simulating", delivered / self._offered, now))
        # A long computation is skipped over, not sampled.
        events = self._queue.events
        quiet_until = now if stirred or not events else events[0][0]
        self._queue.at(quiet_until + self._experiment.settings.sample_interval, self._sample)
        if self._interrupted():
            self._stop(INTERRUPTED)
