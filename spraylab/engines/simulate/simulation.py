"""Builds the fabric, and pauses it to inject faults and to read its counters."""

import gc
import math
from collections import deque
from collections.abc import Callable, Sequence

from spraylab.control.app import checked_entries
from spraylab.engines import injection
from spraylab.engines.host import Host
from spraylab.engines.injection import CarrierChange, Change, HostChange, RateChange, TableChange
from spraylab.engines.plans import host_plans
from spraylab.engines.progress import OnProgress, Progress
from spraylab.engines.simulate.drivers import Agenda, Driver, HostDriver, SwitchDriver
from spraylab.fabric.topology import Link, Node, Role
from spraylab.runs.facts import DEADLOCK, INTERRUPTED, EngineFacts, time_limit_reached
from spraylab.runs.sampling import SampleClock
from spraylab.runs.spool import Spool
from spraylab.scenario.experiment import Experiment
from spraylab.switch.errors import RequestError
from spraylab.switch.program import load_program
from spraylab.values.entries import Update
from spraylab.values.errors import SpraylabError
from spraylab.values.time import NEVER, microseconds, picoseconds
from spraylab.values.units import bytes_per_us

# The hosts' logs go to the spool once they hold this much between them.
_SPOOL_BYTES = 1 << 20
_EVENT_BYTES = 100


def run(
    experiment: Experiment, spool: Spool, on_progress: OnProgress, interrupted: Callable[[], bool]
) -> EngineFacts:
    # Packets make no reference cycles, and collecting would walk the whole fabric again and again.
    was_collecting = gc.isenabled()
    gc.disable()
    try:
        on_progress(Progress("building the fabric"))
        return _Simulation(experiment, spool, on_progress).run(interrupted)
    finally:
        if was_collecting:
            gc.enable()


class _Simulation:
    def __init__(self, experiment: Experiment, spool: Spool, on_progress: OnProgress) -> None:
        self._experiment = experiment
        self._spool = spool
        self._on_progress = on_progress
        self._stopped: str | None = None
        self._frozen_at = 0.0
        self._end, self._last_ended = NEVER, 0
        self._failures: list[tuple[int, str]] = []
        self._offered = max(1, experiment.offered_bytes)
        wiring, topology = experiment.wiring, experiment.topology
        agenda = self._agenda = Agenda(topology)
        program, app = load_program(experiment.build.json.read_bytes()), experiment.new_controller()
        self._switches: dict[Node, SwitchDriver] = {}
        for node in wiring.switches:
            self._switches[node] = SwitchDriver(agenda, node, experiment, program, spool)
            self._write(node, [Update("insert", entry) for entry in checked_entries(app, node)])
        self._changes = deque(injection.schedule(experiment, app))
        self._hosts: dict[int, HostDriver] = {}
        for number, plan in host_plans(experiment).items():
            self._hosts[number] = HostDriver(agenda, Host(plan), self._hosts, self._rank_ended)
        self._unfinished = len(self._hosts)
        self._logs = {number: driver.host.log for number, driver in self._hosts.items()}
        settings = experiment.settings
        self._samples = SampleClock(settings.sample_interval, settings.widen_samples, spool)
        for link in wiring.links:
            for near, far in (link, link[::-1]):
                far_end = self._driver(far), wiring.port(far, near)
                self._driver(near).far_ends[wiring.port(near, far)] = far_end
                self._set_rate((near, far), topology.rate(link))

    def _driver(self, node: Node) -> Driver:
        return self._hosts[node.number] if node.role is Role.HOST else self._switches[node]

    def _set_rate(self, link: Link, rate: float) -> None:
        self._driver(link[0]).set_rate(self._experiment.wiring.port(*link), bytes_per_us(rate))

    def run(self, interrupted: Callable[[], bool]) -> EngineFacts:
        self._play(interrupted)
        # Hosts fall silent, and what is in the network drains so that it can be accounted for.
        for host in self._hosts.values():
            host.silent = True
        self._agenda.limit = NEVER
        self._agenda.run()
        self._spool.add_logs(self._logs)
        for number, log in self._logs.items():
            self._spool.add_host(number, log)
        for switch in self._switches.values():
            switch.finish()
        return EngineFacts(
            engine="simulate",
            switch="embedded",
            stopped=self._stopped,
            faults_frozen_us=self._frozen_at,
            sample_doublings_us=self._samples.doublings,
        )

    def _play(self, interrupted: Callable[[], bool]) -> None:
        agenda, experiment = self._agenda, self._experiment
        time_limit = picoseconds(experiment.scenario.time_limit or math.inf)
        sample_at = self._samples.interval_ps
        while True:
            now = agenda.limit = min(sample_at, time_limit, self._next_change())
            agenda.run()
            if self._end != NEVER:
                agenda.limit = min(self._end, time_limit)
                agenda.run()
                return
            while self._next_change() == now:
                self._inject(self._changes.popleft(), now)
            self._frozen_at = microseconds(now)
            if now == sample_at:
                # A long computation is skipped over, not sampled.
                idle_until = min(agenda.next_time(), self._next_change())
                sample_at = now if self._sample(now) else max(now, idle_until)
                sample_at += self._samples.interval_ps
            if now == time_limit or interrupted():
                timed_out = now == time_limit
                self._stopped = time_limit_reached(microseconds(now)) if timed_out else INTERRUPTED
                return
            if self._next_change() == NEVER and (sample_at >= NEVER or self._all_waiting()):
                self._stopped = DEADLOCK
                return

    def _next_change(self) -> int:
        return picoseconds(self._changes[0].time) if self._changes else NEVER

    def _all_waiting(self) -> bool:
        return all(driver.host.rank.is_waiting for driver in self._hosts.values())

    def _rank_ended(self, failure: str | None, now: int) -> None:
        """Some nodes have already run a lookahead further, so all of them do."""
        self._unfinished -= 1
        self._last_ended = max(self._last_ended, now)
        if failure:
            self._failures.append((now, failure))
            ended, self._stopped = min(self._failures)
        elif not self._unfinished and not self._failures:
            ended = self._last_ended
        else:
            return
        self._end = ended + self._agenda.lookahead
        self._agenda.limit = min(self._agenda.limit, self._end)

    def _inject(self, change: Change, now: int) -> None:
        if isinstance(change, CarrierChange):
            self._hosts[change.port.number].set_carrier(change.port.plane, change.up, now)
        elif isinstance(change, HostChange):
            self._hosts[change.host].set_condition(change.condition, now)
        elif isinstance(change, TableChange):
            self._write(change.switch, change.updates)
        elif isinstance(change, RateChange):
            self._set_rate(change.link, change.rate)
        else:
            self._switches[change.switch].reboot(now)

    def _write(self, switch: Node, updates: Sequence[Update]) -> None:
        for verb, entry in updates:
            try:
                self._switches[switch].switch.apply(Update(verb, entry))
            except RequestError as error:
                raise SpraylabError(
                    f"switch {switch} cannot {verb} {dict(entry.match)} in {entry.table}: {error}"
                ) from None

    def _sample(self, now: int) -> bool:
        """Returns whether any switch had something to do."""
        busy = [switch for switch in self._switches.values() if switch.stirred or switch.events]
        for switch in busy:
            switch.sample(now)
        self._samples.count(now)
        delivered = held = 0
        for log in self._logs.values():
            delivered += log.counters.bytes_delivered
            held += len(log.frames) + len(log.captures) + _EVENT_BYTES * len(log.events)
        if held > _SPOOL_BYTES:
            self._spool.add_logs(self._logs)
        self._on_progress(Progress("simulating", delivered / self._offered, microseconds(now)))
        return bool(busy)
