"""The fabric in virtual time: one event queue, real frame bytes, the same result every time."""

import itertools
import math
import random
from collections.abc import Callable
from heapq import heapify, heappop, heappush
from typing import Any

from spraylab.engines import injection
from spraylab.engines.host import Host
from spraylab.engines.injection import CarrierChange, Change
from spraylab.engines.plans import host_plans
from spraylab.engines.progress import OnProgress, Progress
from spraylab.engines.telemetry import Cells, SwitchTelemetry
from spraylab.fabric.topology import Node, Role
from spraylab.runs.facts import INTERRUPTED, EngineFacts, time_limit_reached
from spraylab.runs.spool import Spool
from spraylab.scenario.experiment import Experiment
from spraylab.switch.device import Switch
from spraylab.switch.program import bundled_program
from spraylab.values.entries import Count, Update
from spraylab.values.units import bytes_per_us

# An event is (time, order, handler, subject, port); firing it calls handler(subject, port, time).
Handler = Callable[[Any, int, float], None]
# Where the frames that leave a port arrive: a handler, and the port there.
FarEnd = tuple[Handler, int]

_SPOOL_BYTES = 1 << 16


class Simulation:
    def __init__(self, experiment: Experiment, spool: Spool, on_progress: OnProgress) -> None:
        self._experiment = experiment
        self._spool = spool
        self._on_progress = on_progress
        self._events: list[tuple[float, int, Handler, Any, int]] = []
        self._order = itertools.count()
        self._delay = experiment.topology.link_delay
        self._rate = bytes_per_us(experiment.topology.link_rate)
        self._stopped: str | None = None
        self._running = True

        wiring = experiment.wiring
        self._far_ends: dict[Node, dict[int, FarEnd]] = {node: {} for node in wiring.switches}
        self._switches = {node: self._make_switch(node) for node in wiring.switches}
        self._telemetry = {node: SwitchTelemetry(node, wiring, spool) for node in wiring.switches}
        self._hosts = {
            number: _HostDriver(self, Host(plan)) for number, plan in host_plans(experiment).items()
        }
        self._unfinished = len(self._hosts)
        for link in wiring.links:
            self._connect(*link)
            self._connect(*link[::-1])

    def _make_switch(self, node: Node) -> Switch:
        events, order, delay, far_ends = (
            self._events,
            self._order,
            self._delay,
            self._far_ends[node],
        )

        def emit(port: int, frame: bytes, start: float, end: float) -> None:
            handler, far_port = far_ends[port]
            heappush(events, (end + delay, next(order), handler, frame, far_port))

        def wake(time: float, port: int) -> None:
            heappush(events, (time, next(order), _release, switch, port))

        rng = random.Random(f"{self._experiment.scenario.seed} switch {node}")
        switch = Switch(bundled_program(), rng, emit, wake)
        for entry in self._experiment.controller.entries(node):
            switch.apply(Update("insert", entry))
        return switch

    def _connect(self, near: Node, far: Node) -> None:
        wiring = self._experiment.wiring
        receiver = self._hosts[far.number] if far.role is Role.HOST else self._switches[far]
        port, far_end = wiring.port(near, far), (receiver.receive, wiring.port(far, near))
        if near.role is Role.HOST:
            self._hosts[near.number].far_ends[port] = far_end
        else:
            self._far_ends[near][port] = far_end
            self._switches[near].add_port(port, self._rate)

    def at(self, time: float, handler: Handler, subject: object = None, port: int = 0) -> None:
        heappush(self._events, (time, next(self._order), handler, subject, port))

    def send(self, far_end: FarEnd, frame: bytes, now: float) -> None:
        arrival = now + len(frame) / self._rate + self._delay
        heappush(self._events, (arrival, next(self._order), far_end[0], frame, far_end[1]))

    def run(self, interrupted: Callable[[], bool]) -> EngineFacts:
        experiment, scenario = self._experiment, self._experiment.scenario
        delay = scenario.nic.carrier_delay
        for change in injection.schedule(experiment.outages, experiment.wiring, delay):
            self.at(change.time, self._inject, change)
        for driver in self._hosts.values():
            self.at(0.0, driver.wake)
        self.at(experiment.settings.sample_interval, self._sample, interrupted)
        if scenario.time_limit:
            self.at(scenario.time_limit, self._time_out)

        events = self._events
        while events:
            time, _, handler, subject, port = heappop(events)
            handler(subject, port, time)

        for number, driver in self._hosts.items():
            self._spool.add_host(number, driver.host.log)
        for node, telemetry in self._telemetry.items():
            telemetry.finish(self._read(node, telemetry.total_cells))
        return EngineFacts(engine="simulate", switch="embedded", stopped=self._stopped)

    def rank_ended(self, failure: str | None) -> None:
        self._unfinished -= 1
        if failure or not self._unfinished:
            self._stop(failure)

    def _stop(self, reason: str | None) -> None:
        """Hosts fall silent, and what is in the network drains so that it can be accounted for."""
        if not self._running:
            return
        self._running, self._stopped = False, reason
        for driver in self._hosts.values():
            driver.silent = True
        timers = (self._inject, self._sample, self._time_out)
        self._events[:] = [event for event in self._events if event[2] not in timers]
        heapify(self._events)

    def _time_out(self, _subject: None, _port: int, now: float) -> None:
        self._stop(time_limit_reached(now))

    def _inject(self, change: Change, _port: int, now: float) -> None:
        if isinstance(change, CarrierChange):
            driver = self._hosts[change.port.number]
            driver.host.set_carrier(change.port.plane, change.up, now)
            driver.advance(now)
        else:
            for update in change.updates:
                self._switches[change.switch].apply(update)

    def _read(self, node: Node, cells: Cells) -> list[Count]:
        read = self._switches[node].read_counter
        return [read(name, port) for name, port in cells]

    def _sample(self, interrupted: Callable[[], bool], _port: int, now: float) -> None:
        for node, telemetry in self._telemetry.items():
            telemetry.sample(now, self._read(node, telemetry.sample_cells))
        delivered = 0
        for number, driver in self._hosts.items():
            log = driver.host.log
            delivered += log.counters.bytes_delivered
            if len(log.frames) > _SPOOL_BYTES:
                self._spool.add_host(number, log)
        offered = sum(self._experiment.phase_bytes)
        self._on_progress(Progress("simulating", delivered / max(1, offered), now))
        self.at(now + self._experiment.settings.sample_interval, self._sample, interrupted)
        if interrupted():
            self._stop(INTERRUPTED)


def _release(switch: Switch, port: int, now: float) -> None:
    switch.release(port, now)


class _HostDriver:
    def __init__(self, simulation: Simulation, host: Host) -> None:
        self._simulation = simulation
        self.host = host
        self.far_ends: dict[int, FarEnd] = {}
        self.silent = False
        self._ended = False
        self._wake_at = 0.0

    def receive(self, frame: bytes, port: int, now: float) -> None:
        self.host.nic.receive(frame, port, now)
        self.advance(now)

    def wake(self, _subject: None, _port: int, now: float) -> None:
        if now == self._wake_at:
            self._wake_at = math.inf
            self.advance(now)

    def advance(self, now: float) -> None:
        if self.silent:
            return
        host, simulation = self.host, self._simulation
        for port, frame in host.advance(now):
            simulation.send(self.far_ends[port], frame, now)
        if host.deadline < self._wake_at:
            self._wake_at = max(now, host.deadline)
            simulation.at(self._wake_at, self.wake)
        if not self._ended and (host.rank.finished or host.rank.failure):
            self._ended = True
            simulation.rank_ended(host.rank.failure)
