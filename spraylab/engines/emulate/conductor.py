"""Runs one experiment inside the sandbox: builds the network, injects faults, reads counters."""

import asyncio
import itertools
import time
from collections.abc import Awaitable, Callable, Iterable, Mapping, Sequence
from typing import TypeVar

from spraylab.control.p4runtime import SwitchError
from spraylab.engines import injection
from spraylab.engines.emulate import dilation as dilations
from spraylab.engines.emulate import messages
from spraylab.engines.emulate.children import POLL_SECONDS, Child, Worker
from spraylab.engines.emulate.clock import FabricClock, describe_lag
from spraylab.engines.emulate.fleet import Fleet
from spraylab.engines.emulate.network import Network
from spraylab.engines.host import HostPlan
from spraylab.engines.plans import host_plans
from spraylab.engines.progress import OnProgress, Progress
from spraylab.fabric.topology import Role, host_name
from spraylab.runs.facts import INTERRUPTED, EngineFacts, time_limit_reached
from spraylab.runs.spool import Spool
from spraylab.scenario.experiment import Experiment
from spraylab.values.errors import SpraylabError

_Result = TypeVar("_Result")

# Long enough for every agent to hear of the start before it comes.
_LEAD_SECONDS = 0.2
_WATCH_SECONDS = 0.1
_DYING_SECONDS = 4
_TRIAL_LIMIT_SECONDS = 60
_TRIAL_SAMPLES = 3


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
        self._experiment = experiment
        self._facts = facts
        self._spool = spool
        self._on_progress = on_progress
        self._interrupted = interrupted
        wiring, logs = experiment.wiring, spool.folder

        on_progress(Progress("building the network"))
        self._network = Network(wiring)
        self._fleet = Fleet(experiment, facts.engine, self._network, spool)
        self._agents = {
            host: Worker(f"agent {host_name(host)}", self._network, host, "agent", logs)
            for host in wiring.hosts
        }
        self._changes: list[injection.Change] = []
        self._fault_lags: list[float] = []

    async def run(self) -> None:
        """Raises SpraylabError only while there are no results to keep."""
        self._on_progress(Progress("starting the switches"))
        await self._guard(self._fleet.start())
        if not self._interrupted():
            await self._guard(self._calibrate())
        if self._interrupted():
            self._facts.stopped = INTERRUPTED
            return
        assert self._facts.dilation
        if note := dilations.long_wait(self._experiment, self._facts.dilation):
            self._on_progress(Progress("starting", note=note))
        # An app's entries may hold times, which are known only now.
        app = self._experiment.new_controller(self._facts.dilation)
        await self._guard(self._fleet.install(app))
        self._changes = injection.schedule(self._experiment, app)
        await self._guard(self._fleet.slow_down(self._facts.dilation))
        clock = await self._start_agents(host_plans(self._experiment), self._facts.dilation, True)
        try:
            self._facts.stopped = await self._guard(self._play(clock))
            await self._guard(self._drain(clock))
        except SpraylabError as error:
            self._facts.stopped, self._facts.damaged = str(error), True
        await self._collect(clock)

    def _children(self) -> list[Child]:
        return [*self._fleet.switches.children, *self._agents.values()]

    def _check_children(self) -> None:
        for child in self._children():
            child.check()

    async def _guard(self, work: Awaitable[_Result]) -> _Result:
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
        orders = {
            host: messages.Prepare(plan, self._network.host_interfaces(host), spool)
            for host, plan in plans.items()
        }
        await asyncio.gather(*(self._agents[h].ask(o, messages.Ready) for h, o in orders.items()))
        clock = FabricClock(time.monotonic() + _LEAD_SECONDS, dilation)
        self._tell_agents(messages.Start(clock))
        return clock

    def _tell_agents(self, order: object) -> None:
        for agent in self._agents.values():
            agent.tell(order)

    def _cpu_seconds(self) -> list[float]:
        return [time.process_time(), *(child.cpu_seconds() for child in self._children())]

    def _cpu_since(self, before: Sequence[float], times: int = 1) -> list[float]:
        return [(now - then) / times for now, then in zip(self._cpu_seconds(), before, strict=True)]

    async def _calibrate(self) -> None:
        self._on_progress(Progress("calibrating"))
        experiment, facts = self._experiment, self._facts
        plans, gentle = dilations.trial(experiment, host_plans(experiment))
        clock = await self._start_agents(plans, gentle, False)
        before = self._cpu_seconds()
        while not all(agent.status and agent.status.finished for agent in self._agents.values()):
            if time.monotonic() > clock.epoch + _TRIAL_LIMIT_SECONDS:
                raise SpraylabError("the switches did not carry a trial job before the run")
            await asyncio.sleep(POLL_SECONDS)
        work = self._cpu_since(before)
        await self._drain(clock)
        finishes = (a.ask(messages.Finish(), messages.AgentReport) for a in self._agents.values())
        reports = await asyncio.gather(*finishes)
        await self._fleet.switches.lags(reports)

        before = self._cpu_seconds()
        for _ in range(_TRIAL_SAMPLES):
            await self._fleet.sample(None)
        sampling = self._cpu_since(before, _TRIAL_SAMPLES)
        packets = sum(report.data_frames for report in reports)
        facts.calibrated_dilation = dilations.calibrate(experiment, work, packets, sampling)
        facts.dilation = facts.dilation or dilations.usable_dilation(
            experiment, facts.calibrated_dilation
        )

    async def _play(self, clock: FabricClock) -> str | None:
        """Returns why the job was cut short, if it was."""
        experiment = self._experiment
        offered, limit = experiment.offered_bytes, experiment.scenario.time_limit
        stage = f"emulating, {clock.dilation:,.0f} times slower"
        chores = [
            asyncio.create_task(chore) for chore in (self._inject(clock), self._sample(clock))
        ]
        for agent in self._agents.values():
            agent.on_copies = self._pass_on
        try:
            while True:
                await asyncio.sleep(_WATCH_SECONDS)
                for chore in chores:
                    if chore.done():
                        chore.result()
                statuses = [agent.status for agent in self._agents.values() if agent.status]
                delivered = sum(status.bytes_delivered for status in statuses)
                self._on_progress(Progress(stage, delivered / max(1, offered), max(0, clock.now())))
                if sum(status.finished for status in statuses) == len(self._agents):
                    return None
                if failure := next((s.failure for s in statuses if s.failure), None):
                    return failure
                if self._interrupted():
                    return INTERRUPTED
                if limit and clock.now() >= limit:
                    return time_limit_reached(limit)
        finally:
            self._facts.faults_frozen_us = max(0.0, clock.now())
            for chore in chores:
                chore.cancel()
            for agent in self._agents.values():
                agent.on_copies = None

    def _pass_on(self, message: messages.Copies) -> None:
        for host in {copy.destination for copy in message.copies}:
            own = [copy for copy in message.copies if copy.destination == host]
            self._agents[host].tell(messages.Copies(own))

    async def _inject(self, clock: FabricClock) -> None:
        for due, group in itertools.groupby(self._changes, key=lambda change: change.time):
            await asyncio.sleep(clock.seconds_until(due))
            batch = list(group)
            try:
                # Carriers first, so that no switch sends to an interface that is still down.
                for carriers in (True, False):
                    now = (c for c in batch if isinstance(c, injection.CarrierChange) == carriers)
                    await asyncio.gather(*map(self._apply, now))
            finally:
                # Also when the job ends while a change is still overdue.
                self._fault_lags.append(clock.now() - due)

    async def _apply(self, change: injection.Change) -> None:
        if isinstance(change, injection.CarrierChange):
            await asyncio.to_thread(self._network.set_carrier, change.port, change.up)
        elif isinstance(change, injection.TableChange):
            await self._fleet.write(change.switch, change.updates)
        elif isinstance(change, injection.Reboot):
            await self._fleet.reboot(change.switch)
        else:
            self._tell_agents(messages.LinkRate(change.link, change.rate))
            if change.link[0].role is not Role.HOST:
                await self._fleet.set_rate(change.link, change.rate)

    async def _sample(self, clock: FabricClock) -> None:
        interval = self._experiment.settings.sample_interval
        while True:
            due = (max(0.0, clock.now()) // interval + 1) * interval
            await asyncio.sleep(clock.seconds_until(due))
            await self._fleet.sample(clock)

    async def _drain(self, clock: FabricClock) -> None:
        """Hosts fall silent; wait until no counter has moved for longer than a frame's slot."""
        self._tell_agents(messages.Silence())
        quiet = _WATCH_SECONDS + 2 / self._experiment.frames_per_second(
            clock.dilation, min(self._experiment.link_rates)
        )
        previous = None
        while (totals := await self._fleet.totals()) != previous:
            previous = totals
            await asyncio.sleep(quiet)

    async def _collect(self, clock: FabricClock) -> None:
        """Take what each process can still give."""
        finishes = (a.ask(messages.Finish(), messages.AgentReport) for a in self._agents.values())
        reports = await self._surviving(finishes)
        await self._surviving(map(self._fleet.finish, self._experiment.wiring.switches))
        self._spool.flush()
        lags = {"the agents": [lag for report in reports for lag in report.lags]}
        if not self._facts.damaged:
            for seconds in await self._surviving([self._fleet.switches.lags(reports)]):
                lags["the switches"] = [clock.span(lag) for lag in seconds]
        self._facts.lag = {part: describe_lag(values) for part, values in lags.items()}
        if self._fault_lags:
            self._facts.lag["fault injection"] = {"max_us": max(self._fault_lags)}

    async def _surviving(self, jobs: Iterable[Awaitable[_Result]]) -> list[_Result]:
        results = []
        for outcome in await asyncio.gather(*jobs, return_exceptions=True):
            if not isinstance(outcome, BaseException):
                results.append(outcome)
            elif not isinstance(outcome, SpraylabError):
                raise outcome
            elif not self._facts.damaged:
                self._facts.stopped, self._facts.damaged = str(outcome), True
        return results
