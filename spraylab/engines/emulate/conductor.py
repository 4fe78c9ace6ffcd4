"""Runs one experiment inside the sandbox: builds the network, injects faults, reads counters."""

import asyncio
import gc
import math
import time
from collections.abc import Awaitable, Callable, Iterable, Mapping, Sequence
from functools import partial
from typing import TypeVar

from spraylab.base.errors import SpraylabError
from spraylab.base.grouping import grouped
from spraylab.base.records import captured
from spraylab.control.p4runtime import SwitchError
from spraylab.engines import injection
from spraylab.engines.emulate import dilation as dilations
from spraylab.engines.emulate import messages
from spraylab.engines.emulate.children import Child, Worker
from spraylab.engines.emulate.clock import FabricClock, describe_lag
from spraylab.engines.emulate.injector import Injector
from spraylab.engines.emulate.network import Network
from spraylab.engines.emulate.switch_group import SwitchGroup
from spraylab.engines.emulate.switches import Lags
from spraylab.engines.emulate.taps import Taps
from spraylab.engines.emulate.watch import LiveMonitor
from spraylab.engines.plans import host_plans
from spraylab.engines.progress import OnProgress, Progress
from spraylab.engines.stalls import explain_stop
from spraylab.experiment.cost import estimate, long_wait
from spraylab.experiment.experiment import Experiment
from spraylab.fabric.topology import Link, host_name, link_name
from spraylab.host.plan import HostPlan, Machine
from spraylab.runs.facts import (
    DEADLOCK,
    INTERRUPTED,
    EngineFacts,
    Stop,
    StopCause,
    time_limit_reached,
)
from spraylab.runs.spool import Spool

_Result = TypeVar("_Result")

# Long enough for every agent to hear of the start before it comes.
_LEAD_SECONDS = 0.2
_WATCH_SECONDS = 0.1
_DYING_SECONDS = 4
# Agents report at different moments, so all must say that they are waiting for this long.
_DEADLOCK_SECONDS = 2
# An agent first lets a launched program reach its first call.
_READY_SECONDS = 270
_TRIAL_LIMIT_SECONDS = 60
_TRIAL_SAMPLES = 3
# Live ranks run Python in the agents, which a trial does not.
_LIVE_MARGIN = 2


class Conductor:
    """Made inside a running event loop. It fills in `facts` as it goes."""

    def __init__(
        self,
        experiment: Experiment,
        facts: EngineFacts,
        spool: Spool,
        on_progress: OnProgress,
        interrupted: Callable[[], bool],
    ) -> None:
        self.experiment = experiment
        self._facts = facts
        self._spool = spool
        self._on_progress = on_progress
        self._interrupted = interrupted
        wiring, logs = experiment.wiring, spool.folder

        on_progress(Progress("building the network"))
        self.network = Network(wiring, is_relayed=facts.engine == "bmv2")
        self._switch_group = SwitchGroup(experiment, facts.engine, self.network, spool)
        self._agents = {
            host: Worker(f"agent {host_name(host)}", self.network, host, "agent", logs)
            for host in wiring.hosts
        }
        self._injector = Injector(self.network, self._switch_group, self._tell_agents)
        self._monitor = LiveMonitor(experiment.settings)
        self._background: list[asyncio.Task[None]] = []

    async def run(self) -> None:
        """Raises SpraylabError only while there are no results to keep."""
        if await self._prepare():
            clock = await self._begin(self._plans())
            await self._run_and_collect(clock, self._play(clock))

    def _plans(self) -> dict[int, HostPlan]:
        return host_plans(self.experiment, Machine(self._spool.folder, has_wall_clock=True))

    async def _prepare(self) -> bool:
        """Up to the first packet. False if it was interrupted."""
        self._on_progress(Progress("starting the switches"))
        await self._supervised(self._switch_group.start())
        if note := await self._supervised(self._switch_group.switches.detect_quirks()):
            self._facts.switch_note = note
        if not self._interrupted():
            await self._supervised(self._calibrate())
        if self._interrupted():
            self._facts.stop(INTERRUPTED)
            return False
        experiment, dilation = self.experiment, self._facts.dilation
        assert dilation
        fabric_us = estimate(experiment.job.workloads, experiment.settings).fabric_us
        seconds = min(fabric_us, experiment.scenario.time_limit or math.inf) * dilation / 1e6
        if note := long_wait("This will take over", seconds):
            self._on_progress(Progress("starting", note=note))
        if experiment.scenario.p4:
            # A user's program may remember the trial's packets for good.
            await self._supervised(self._switch_group.start_afresh())
        # An app's entries may hold times, which are known only now.
        app = experiment.new_controller(dilation)
        await self._supervised(self._switch_group.install(app))
        await self._supervised(self._switch_group.hear_digests(app))
        self._injector.plan(injection.schedule(experiment, app))
        await self._supervised(self._switch_group.slow_down(dilation))
        return True

    async def _begin(self, plans: Mapping[int, HostPlan]) -> FabricClock:
        assert self._facts.dilation
        clock = await self._start_agents(plans, self._facts.dilation, True)
        self._injector.tell_first_conditions()
        for host, agent in self._agents.items():
            agent.listeners[messages.Copies] = self._relay_copies
            agent.listeners[messages.Status] = partial(self._monitor.add_status, host)
        self._taps = Taps(
            self.network, self.experiment.tapped_hops, partial(self._store_tapped, clock)
        )
        work = (
            self._injector.run(clock),
            self._sample(clock),
            self._switch_group.answer_digests(clock),
        )
        self._background = list(map(asyncio.create_task, work))
        return clock

    def _store_tapped(self, clock: FabricClock, hop: Link, frame: bytes, arrived: float) -> None:
        record = captured(frame, clock.at(arrived), 0, True, self.experiment.scenario.pcap_snap)
        self._spool.add_tapped(link_name(hop), record)

    async def _run_and_collect(self, clock: FabricClock, play: Awaitable[Stop | None]) -> None:
        """`play` lasts as long as the job, and says why it was cut short, if it was."""
        try:
            try:
                if stop := await self._supervised(play):
                    self._facts.stop(stop)
            finally:
                self._facts.faults_frozen_us = max(0.0, clock.now())
                for task in self._background:
                    task.cancel()
                for agent in self._agents.values():
                    del agent.listeners[messages.Copies]
            await self._supervised(self._drain(clock))
        except SpraylabError as error:
            self._facts.stop(Stop(StopCause.TESTBED_FAILED, str(error)))
        await self._taps.close()
        await self._collect(clock)

    def _children(self) -> list[Child]:
        return [*self._switch_group.switches.children, *self._agents.values()]

    def _check_children(self) -> None:
        for child in self._children():
            child.check()

    async def _supervised(self, work: Awaitable[_Result]) -> _Result:
        """Do some work, unless a process dies first. A death explains any error that it causes."""
        task = asyncio.ensure_future(work)
        try:
            while not task.done():
                await asyncio.wait([task], timeout=_WATCH_SECONDS)
                self._check_children()
            if isinstance(task.exception(), SwitchError):
                # A process closes its connections well before it can be seen to have died.
                for _ in range(round(_DYING_SECONDS / _WATCH_SECONDS)):
                    await asyncio.sleep(_WATCH_SECONDS)
                    self._check_children()
            return task.result()
        finally:
            task.cancel()

    async def _start_agents(
        self, plans: Mapping[int, HostPlan], dilation: float, keep: bool
    ) -> FabricClock:
        spool = self._spool.folder if keep else None
        pace = self._pace = dilations.link_pace(self.experiment.settings, dilation, not keep)
        await self._switch_group.switches.tell_links(pace)
        is_bmv2 = self._facts.engine == "bmv2"
        orders = {
            host: messages.Prepare(plan, self.network.links_to_host(host), pace, spool, is_bmv2)
            for host, plan in plans.items()
        }
        await asyncio.gather(
            *(self._agents[h].ask(o, messages.Ready, _READY_SECONDS) for h, o in orders.items())
        )
        # A full collection of all that has been made so far would hold up faults and copies.
        gc.freeze()
        clock = FabricClock(time.monotonic() + _LEAD_SECONDS, dilation)
        self._tell_agents(messages.Start(clock))
        return clock

    def _tell_agents(self, order: object) -> None:
        for agent in self._agents.values():
            agent.tell(order)

    def _agent_reports(self) -> list[Awaitable[messages.AgentReport]]:
        return [a.ask(messages.Finish(), messages.AgentReport) for a in self._agents.values()]

    def _cpu_seconds(self) -> list[float]:
        return [time.process_time(), *(child.cpu_seconds() for child in self._children())]

    def _cpu_since(self, before: Sequence[float], times: int = 1) -> list[float]:
        return [(now - then) / times for now, then in zip(self._cpu_seconds(), before, strict=True)]

    async def _calibrate(self) -> None:
        self._on_progress(Progress("calibrating"))
        experiment, facts = self.experiment, self._facts
        safe = dilations.safe_for_trial(experiment.settings)
        costs = await self._trial(safe)
        # A packet costs less at a brisker pace, where one wake-up serves several.
        brisk = self._least_dilation(costs)
        if brisk < safe / 2 and not self._interrupted():
            costs = await self._trial(brisk)
        facts.calibrated_dilation = self._least_dilation(costs)
        facts.dilation = facts.dilation or dilations.usable_dilation(
            experiment.link_rates, max(facts.calibrated_dilation, self._least_wanted_dilation())
        )

    def _least_wanted_dilation(self) -> float:
        """The least dilation that is wanted, however quick the machine is."""
        return 1.0

    def _least_dilation(self, costs: dilations.Costs) -> float:
        settings, ranks = self.experiment.settings, len(self.experiment.programs)
        for_lag = dilations.for_lag(settings, self._facts.engine, costs.lag)
        for_lag *= _LIVE_MARGIN if self.experiment.layout.live_rounds else 1
        return max(dilations.for_load(settings, ranks, costs), for_lag)

    async def _trial(self, dilation: float) -> dilations.Costs:
        plans = dilations.trial(self.experiment.settings, self._plans(), dilation)
        clock = await self._start_agents(plans, dilation, False)
        before = self._cpu_seconds()
        while not self._job_outcome()[1]:
            if time.monotonic() > clock.epoch + _TRIAL_LIMIT_SECONDS:
                raise SpraylabError("the switches did not carry a trial job before the run")
            await asyncio.sleep(_WATCH_SECONDS)
        work = self._cpu_since(before)
        await self._drain(clock)
        reports = await asyncio.gather(*self._agent_reports())
        lags = _lags(clock, reports, await self._switch_group.switches.lags(reports))

        before = self._cpu_seconds()
        for _ in range(_TRIAL_SAMPLES):
            await self._switch_group.sample(None)
        packets = sum(report.data_frames for report in reports)
        return dilations.Costs(
            [seconds / packets for seconds in work],
            self._cpu_since(before, _TRIAL_SAMPLES),
            max(lag["p99_us"] for lag in lags.values()) / clock.span(1),
        )

    async def _play(self, clock: FabricClock) -> Stop | None:
        limit = self.experiment.scenario.time_limit
        moving_at = time.monotonic()
        while True:
            await asyncio.sleep(_WATCH_SECONDS)
            failure, finished = self._job_outcome()
            self._on_progress(self._progress(clock))
            if finished or failure:
                return Stop(StopCause.JOB_FAILED, failure) if failure else None
            waiting = all(agent.status and agent.status.waiting for agent in self._agents.values())
            if not (waiting and self._injector.is_done):
                moving_at = time.monotonic()
            elif time.monotonic() - moving_at > _DEADLOCK_SECONDS:
                return DEADLOCK
            if self._interrupted():
                return INTERRUPTED
            if limit and clock.now() >= limit:
                return time_limit_reached(limit)

    def _job_outcome(self) -> tuple[str | None, bool]:
        """Once every job has ended: the first failure, and whether there was none."""
        for task in self._background:
            if task.done():
                task.result()
        statuses = [agent.status for agent in self._agents.values() if agent.status]
        failed = self._facts.failed_jobs
        for job, failure in (item for status in statuses for item in status.outcomes.items()):
            if failure:
                failed.setdefault(job, failure)
        if len(statuses) < len(self._agents) or any(s.running - failed.keys() for s in statuses):
            return None, False
        return next(iter(failed.values()), None), not failed

    def _progress(self, clock: FabricClock) -> Progress:
        now = max(0, clock.now())
        delivered = sum(a.status.bytes_delivered for a in self._agents.values() if a.status)
        stage = f"emulating, {clock.dilation:,.0f} times slower"
        live = self._monitor.snapshot(self.experiment.scenario.faults, self.experiment.outages, now)
        return Progress(stage, self.experiment.share_done(delivered), now, live=live)

    def _relay_copies(self, message: messages.Copies) -> None:
        for host, own in grouped((copy.destination, copy) for copy in message.copies).items():
            self._agents[host].tell(messages.Copies(own))

    async def _sample(self, clock: FabricClock) -> None:
        interval = self.experiment.settings.sample_interval
        while True:
            due = (max(0.0, clock.now()) // interval + 1) * interval
            await asyncio.sleep(clock.seconds_until(due))
            await self._switch_group.sample(clock)

    async def _drain(self, clock: FabricClock) -> None:
        """Hosts fall silent; wait until no counter has moved for longer than a link takes."""
        self._tell_agents(messages.StopSending())
        slowest = self.experiment.link_rates.slowest
        quiet = _WATCH_SECONDS + 2 / self.experiment.settings.frames_per_second(
            clock.dilation, slowest
        )
        least, most = self.experiment.topology.delay_range
        quiet += self._pace.delay_ns / 1e9 + (most - least) * self._pace.stretch / 1e6
        previous = None
        while (totals := await self._switch_group.totals()) != previous:
            previous = totals
            await asyncio.sleep(quiet)

    async def _collect(self, clock: FabricClock) -> None:
        """Take what each process can still give."""
        reports = await self._gather_survivors(self._agent_reports())
        await self._gather_survivors(
            map(self._switch_group.finish, self.experiment.wiring.switches)
        )
        switches = []
        if not self._facts.damaged:
            await self._gather_survivors([self._switch_group.keep_pauses(clock)])
            switches = await self._gather_survivors([self._switch_group.switches.lags(reports)])
        self._spool.flush()
        self._facts.lag = _lags(clock, reports, next(iter(switches), {}))
        if late := [lag for report in reports for lag in report.program_lags]:
            self._facts.lag["the launched ranks"] = describe_lag(late)
        explain_stop(self._facts, [stall for report in reports for stall in report.stalls])
        if self._injector.lags:
            self._facts.lag["fault injection"] = {"max_us": max(self._injector.lags)}

    async def _gather_survivors(self, jobs: Iterable[Awaitable[_Result]]) -> list[_Result]:
        results = []
        for outcome in await asyncio.gather(*jobs, return_exceptions=True):
            if not isinstance(outcome, BaseException):
                results.append(outcome)
            elif not isinstance(outcome, SpraylabError):
                raise outcome
            elif not self._facts.damaged:
                self._facts.stop(Stop(StopCause.TESTBED_FAILED, str(outcome)))
        return results


def _lags(
    clock: FabricClock, agents: Sequence[messages.AgentReport], switches: Lags
) -> dict[str, dict[str, float]]:
    """As `EngineFacts.lag` has them. The switches' come in wall seconds."""
    lags = {"the agents": [lag for report in agents for lag in report.lags]}
    lags |= {part: list(map(clock.span, own)) for part, own in switches.items()}
    return {part: describe_lag(values) for part, values in lags.items()}
