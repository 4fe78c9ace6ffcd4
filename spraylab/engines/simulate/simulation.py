"""Builds the fabric, and pauses it to inject faults and to read its counters."""

import gc
import math
from bisect import insort
from collections import Counter, deque
from collections.abc import Callable, Sequence
from contextlib import ExitStack
from functools import partial
from typing import NamedTuple

from spraylab.base.entries import Digest, Update, describe_entry
from spraylab.base.errors import SpraylabError
from spraylab.base.records import captured
from spraylab.base.time import NEVER, microseconds, picoseconds
from spraylab.control.app import checked_entries, digest_updates, hears_digests
from spraylab.engines import injection
from spraylab.engines.injection import (
    CarrierChange,
    Change,
    HostChange,
    RateChange,
    TableChange,
)
from spraylab.engines.plans import host_plans
from spraylab.engines.progress import OnProgress, Progress
from spraylab.engines.simulate.footprint import plan_prefetching
from spraylab.engines.simulate.nodes import HostNode, SwitchNode, sample_switches
from spraylab.engines.simulate.scheduler import Scheduler, Wire
from spraylab.engines.stalls import explain_stop
from spraylab.engines.telemetry import SwitchTelemetry
from spraylab.engines.watchdog import Watchdog
from spraylab.experiment.experiment import Experiment
from spraylab.fabric.topology import Link, Node, Role, link_name
from spraylab.formats.units import bytes_per_us
from spraylab.host.host import Host
from spraylab.host.plan import Machine
from spraylab.runs.facts import (
    DEADLOCK,
    INTERRUPTED,
    EngineFacts,
    Stop,
    StopCause,
    time_limit_reached,
)
from spraylab.runs.sampling import SampleClock
from spraylab.runs.spool import Spool
from spraylab.switch.errors import RequestError
from spraylab.switch.program import load_program
from spraylab.wire.buffer import Frame

# The hosts' logs go to the spool after so many of the scheduler's steps for every 128 hosts.
_STEPS_A_BATCH = 50_000


def run(
    experiment: Experiment, spool: Spool, on_progress: OnProgress, interrupted: Callable[[], bool]
) -> EngineFacts:
    """Until the jobs end, hang or reach the time limit, or `interrupted()` is true."""
    # Packets make no reference cycles, and collecting would walk the whole fabric again and again.
    # The coroutines of live traffic do make some.
    was_collecting = gc.isenabled()
    if not experiment.layout.live_rounds:
        gc.disable()
    try:
        on_progress(Progress("building the fabric"))
        with experiment.plugin_modules.imported(), ExitStack() as cleanup:
            return _Simulation(experiment, spool, on_progress, interrupted, cleanup).run()
    finally:
        if was_collecting:
            gc.enable()


class _Heard(NamedTuple):
    """A digest reaches the controller."""

    time: float
    switch: Node
    digest: Digest


class _Simulation:
    def __init__(
        self,
        experiment: Experiment,
        spool: Spool,
        on_progress: OnProgress,
        interrupted: Callable[[], bool],
        cleanup: ExitStack,
    ) -> None:
        self._interrupted = interrupted
        self._experiment = experiment
        self._spool = spool
        self._on_progress = on_progress
        self._facts = EngineFacts("simulate", "embedded")
        self._end = NEVER
        # For each job: when a host last finished it, and when and why one first failed.
        self._finishes: dict[str, int] = {}
        self._failures: dict[str, tuple[int, str]] = {}
        wiring, topology = experiment.wiring, experiment.topology
        delay = picoseconds(topology.delay_range[0])
        scale_up = picoseconds(topology.scale_up_latency) if topology.gpus_per_node > 1 else NEVER
        scheduler = self._scheduler = Scheduler(delay, scale_up, topology.is_clos)
        program, app = load_program(experiment.build.json.read_bytes()), experiment.new_controller()
        self._switches: dict[Node, SwitchNode] = {}
        settings, seed = experiment.settings, experiment.scenario.seed
        for node in wiring.switches:
            telemetry = SwitchTelemetry(node, wiring, spool, experiment.build)
            self._switches[node] = SwitchNode(
                scheduler, node, program, telemetry, seed, settings.pfc
            )
            self._write(node, [Update("insert", entry) for entry in checked_entries(app, node)])
            if hears_digests(app):
                self._switches[node].switch.on_digest = partial(self._on_digest, node)
        self._app = app
        self._changes: deque[Change | _Heard] = deque(injection.schedule(experiment, app))
        self._hosts: dict[int, HostNode] = {}
        machine = Machine(spool.folder, False, interrupted)
        for number, plan in host_plans(experiment, machine).items():
            host = Host(plan)
            cleanup.callback(host.close)
            self._hosts[number] = HostNode(scheduler, host, self._hosts, self._job_ended)
        self._unfinished = Counter(
            job for node in self._hosts.values() for job in node.host.rank.running
        )
        self._logs = {number: node.host.log for number, node in self._hosts.items()}
        self._batch_start, self._batch_steps = 0, _STEPS_A_BATCH * max(1, len(self._logs) // 128)
        self._samples = SampleClock(settings.sample_interval, settings.widen_samples, spool)
        tapped = set(experiment.tapped_hops)
        for link in wiring.links:
            for near, far in (link, link[::-1]):
                delay = picoseconds(topology.delay((near, far)))
                wire = Wire(self._node(far), wiring.port(far, near), delay)
                if (near, far) in tapped:
                    wire.tap = partial(self._tap, link_name((near, far)))
                self._node(near).connect(wiring.port(near, far), wire)
                self._set_rate((near, far), topology.rate(link))

    def _node(self, node: Node) -> HostNode | SwitchNode:
        if node.role is Role.HOST:
            return self._hosts[node.number]
        return self._switches[node.on_lane(0)]

    def _on_digest(self, switch: Node, digest: Digest, now: int) -> None:
        scheduler = self._scheduler
        # Other nodes may already be a lookahead further.
        delay = max(picoseconds(self._experiment.scenario.convergence), scheduler.lookahead)
        heard = _Heard(microseconds(now + delay), switch, digest)
        insort(self._changes, heard, key=lambda change: change.time)
        scheduler.limit = min(scheduler.limit, picoseconds(heard.time))

    def _tap(self, hop: str, frame: Frame, start: int) -> None:
        snap = self._experiment.scenario.pcap_snap
        self._spool.add_tapped(hop, captured(frame.to_bytes(), microseconds(start), 0, True, snap))

    def _set_rate(self, link: Link, rate: float) -> None:
        self._node(link[0]).set_rate(self._experiment.wiring.port(*link), bytes_per_us(rate))

    def run(self) -> EngineFacts:
        self._play()
        # Hosts fall silent, and what is in the network drains so that it can be accounted for.
        for host in self._hosts.values():
            host.silent = True
        for switch in self._switches.values():
            switch.switch.on_digest = None
        self._scheduler.limit = self._scheduler.steps_left = NEVER
        self._scheduler.run()
        self._spool.add_logs(self._logs)
        for number, log in self._logs.items():
            self._spool.add_host(number, log)
        for switch in self._switches.values():
            switch.finish()
        self._facts.failed_jobs = {job: why for job, (_, why) in sorted(self._failures.items())}
        explain_stop(self._facts, [s for node in self._hosts.values() for s in node.host.stalls()])
        self._facts.sample_doublings_us = self._samples.doublings
        return self._facts

    def _play(self) -> None:
        scheduler, experiment = self._scheduler, self._experiment
        time_limit = picoseconds(experiment.scenario.time_limit or math.inf)
        sample_at = self._samples.interval_ps
        switches = list(self._switches.values())
        watchdog = Watchdog(experiment, [node.host for node in self._hosts.values()])
        self._spool_logs(0)
        while True:
            scheduler.limit = min(sample_at, time_limit, self._next_change())
            scheduler.run()
            if self._end != NEVER:
                scheduler.limit, scheduler.steps_left = min(self._end, time_limit), NEVER
                scheduler.run()
                return
            now = scheduler.limit
            if scheduler.steps_left <= 0:
                plan_prefetching(scheduler, self._batch_steps, now - self._batch_start)
                self._spool_logs(now)
            while self._next_change() == now:
                self._inject(self._changes.popleft(), now)
            self._facts.faults_frozen_us = microseconds(now)
            if now == sample_at:
                # A long computation is skipped over, not sampled.
                idle_until = min(scheduler.next_time(), self._next_change())
                sample_at = now if sample_switches(switches, now) else max(now, idle_until)
                self._samples.count(now)
                sample_at += self._samples.interval_ps
            if now == time_limit or self._interrupted():
                timed_out = now == time_limit
                self._facts.stop(
                    time_limit_reached(microseconds(now)) if timed_out else INTERRUPTED
                )
                return
            # A fault that was injected just now may have ended the last job.
            is_open_ended = self._next_change() == self._end == NEVER
            if is_open_ended and self._all_waiting():
                self._facts.stop(DEADLOCK)
                return
            if stop := watchdog.check(now, self._next_change(), sample_at):
                self._facts.stop(stop)
                return
            if is_open_ended and sample_at >= NEVER:
                self._facts.stop(DEADLOCK)
                return

    def _next_change(self) -> int:
        return picoseconds(self._changes[0].time) if self._changes else NEVER

    def _all_waiting(self) -> bool:
        return all(node.host.rank.is_waiting for node in self._hosts.values())

    def _job_ended(self, job: str, failure: str | None, now: int) -> None:
        """On one host. Nodes take turns, so calls are out of order by up to a lookahead."""
        failures = self._failures
        if failure:
            failures[job] = min(failures.get(job, (NEVER, "")), (now, failure))
        else:
            self._finishes[job] = max(self._finishes.get(job, 0), now)
        self._unfinished[job] -= 1
        if job in failures or not self._unfinished[job]:
            del self._unfinished[job]
        if self._unfinished:
            return
        ends = self._finishes | {name: time for name, (time, _) in failures.items()}
        if failures:
            self._facts.stop(Stop(StopCause.JOB_FAILED, min(failures.values())[1]))
        # Some nodes have already run a lookahead further, so all of them do.
        self._end = max(ends.values()) + self._scheduler.lookahead
        self._scheduler.limit = min(self._scheduler.limit, self._end)

    def _inject(self, change: Change | _Heard, now: int) -> None:
        if isinstance(change, CarrierChange):
            self._hosts[change.port.number].set_carrier(change.port.plane, change.up, now)
        elif isinstance(change, HostChange):
            self._hosts[change.host].set_condition(change.condition, now)
        elif isinstance(change, TableChange):
            self._write(change.switch, change.updates)
        elif isinstance(change, _Heard):
            for switch, update in digest_updates(self._app, change.switch, change.digest):
                self._write(switch, [update])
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
                    f"switch {switch} cannot {verb} {describe_entry(entry)}: {error}"
                ) from None

    def _spool_logs(self, now: int) -> None:
        self._spool.add_logs(self._logs)
        delivered = sum(log.counters.bytes_delivered for log in self._logs.values())
        share = self._experiment.share_done(delivered)
        self._on_progress(Progress("simulating", share, microseconds(now)))
        self._batch_start, self._scheduler.steps_left = now, self._batch_steps
