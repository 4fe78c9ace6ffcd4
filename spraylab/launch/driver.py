"""Makes a launched process's calls in fabric time. Times are picoseconds.

A simulation stands still while the driver waits for the process, so no rank is ever overtaken by
the clock. An emulation cannot stand still. There the driver notes how late a call was.
"""

import asyncio
import math
import time
from collections import deque
from functools import partial
from typing import Any

from spraylab.base import run_files
from spraylab.base.records import Event
from spraylab.base.time import microseconds, picoseconds
from spraylab.captures.launched import CallLog
from spraylab.host.live.calls import Collective
from spraylab.host.live.inbox import Received
from spraylab.host.live.library import Library
from spraylab.host.live.station import Failure, Program
from spraylab.launch.process import RankProcess, Script
from spraylab.launch.protocol import Join, Outcome, Request, Send, Start, Wait

_POLL_SECONDS = 0.05
# In an emulation, how often in each base RTT to look for a request.
_POLLS_AN_RTT = 100
# An agent must be ready within this time.
_WARM_UP_SECONDS = 240
# A program that only polls would keep a hung job running, so after this many it waits.
_MOST_POLLS = 100_000
# However short a stretch of computing is, a poll must let time pass.
_LEAST_POLL_US = 1.0
# Once a rank has failed, the others may compute for so long before each of their last calls.
_GRACE_SECONDS = 20


class Driver(Program):
    """It starts the process at once, so that the ranks load PyTorch at the same time."""

    def __init__(self, script: Script, library: Library) -> None:
        self._script, self._library = script, library
        self._loop, self._plan = library.loop, library.station.plan
        self._machine, call = self._plan.machine, library.call
        name = run_files.launch_file(run_files.CALLS, script.item, library.rank)
        self._log = CallLog(self._machine.folder / name, library.rank, call)
        self._process = RankProcess(script, library.rank, len(call.hosts), self._plan)
        self._statuses = self._machine.statuses.setdefault(script.item, [])
        self._statuses.append(self._process.status)
        self._failure: Failure | None = None
        # Since when the process has been free to run, on the wall clock.
        self._free_since = time.monotonic()
        self._early: deque[Request | int] = deque()
        # Where the rank has got to. Only a process that is late falls behind the fabric's clock.
        self._clock = 0
        self._has_computed = False
        self._polls = 0
        # By number: the calls that the process takes to be open, and when those ended that have.
        self._calls: dict[int, asyncio.Future[Any]] = {}
        self._ends: dict[int, int] = {}
        self._started = 0
        if self._machine.has_wall_clock:
            self._warm_up()

    def _warm_up(self) -> None:
        """Let it reach its first call before the clock starts."""
        deadline = time.monotonic() + min(_WARM_UP_SECONDS, self._script.timeout_seconds)
        while time.monotonic() < deadline and all(isinstance(own, Join) for own in self._early):
            if (request := self._process.receive(_POLL_SECONDS)) is not None:
                self._early.append(request)

    async def run(self) -> int:
        self._clock = self._loop.now
        self._log.begin(microseconds(self._clock))
        while True:
            # With no call open it must compute next. Not waiting for it lets ranks run together.
            if not (self._calls or self._script.cpu_factor):
                await self._compute(0.0)
            request = await self._next_request()
            if isinstance(request, Join):
                self._library.join(request.group)
            elif isinstance(request, Start):
                await self._start(request)
            elif isinstance(request, Wait):
                await self._wait(request)
            elif request:
                await self._stop(Failure(self._process.describe_exit(request)))
            else:
                await self._compute(0.0)
                self._process.close()
                # Sends and collectives go on, but a receive that is still open is given up.
                for future in self._calls.values():
                    future.cancel()
                self._log.end(microseconds(self._clock))
                return self._clock

    def close(self) -> None:
        self._process.close()

    def failure(self) -> Failure | None:
        # It may have been killed while it waited.
        if not self._failure and (status := self._process.status()):
            return Failure(self._process.describe_exit(status))
        return self._failure

    async def _next_request(self) -> Request | int:
        if self._early:
            self._free_since = time.monotonic()
            return self._early.popleft()
        is_timed, give_up_at = self._machine.has_wall_clock, math.inf
        while (request := self._process.receive(0 if is_timed else _POLL_SECONDS)) is None:
            now = time.monotonic()
            if self._machine.interrupted() or now > give_up_at:
                await self._stop()
            if now > self._free_since + self._script.timeout_seconds:
                await self._stop(Failure(self._process.describe_hang(), is_hang=True))
            if give_up_at == math.inf and any(status() for status in self._statuses):
                give_up_at = self._free_since + _GRACE_SECONDS
            if is_timed:
                step = picoseconds(self._plan.nic.base_rtt / _POLLS_AN_RTT)
                await self._loop.until(self._loop.now + step)
        self._free_since = time.monotonic()
        return request

    async def _stop(self, failure: Failure | None = None) -> None:
        """It never returns. Its peers go on until they need it, so diagnosis sees them wait."""
        self._failure, library = failure, self._library
        if failure:
            now = microseconds(self._loop.now)
            library.station.log.events.append(
                Event(now, "rank_failed", library.rank, detail=failure.text)
            )
        self._process.close()
        await self._loop.create_future()

    async def _compute(self, cpu_us: float, least_us: float = 0.0) -> None:
        """A constant stretch counts once, until the next call has been made."""
        script = self._script
        if script.cpu_factor or not self._has_computed:
            length = cpu_us * script.cpu_factor if script.cpu_factor else script.compute
            length = max(length, least_us)
            self._has_computed = True
            self._log.compute(length)
            self._clock += self._library.stretch(length)
            await self._loop.until(self._clock)

    async def _start(self, request: Start) -> None:
        call, where, cpu_us, is_batched = request
        if self._script.cpu_factor or not is_batched:
            await self._compute(cpu_us)
        if self._machine.has_wall_clock:
            self._library.station.lags.append(microseconds(self._loop.now - self._clock))
        self._clock, self._has_computed, self._polls = self._loop.now, False, 0
        number, library, now = self._started, self._library, microseconds(self._clock)
        self._started += 1
        future: asyncio.Future[Any]
        if isinstance(call, Collective):
            future = library.collective(call, where)
            self._log.collective(call, now)
        elif isinstance(call, Send):
            future = library.send(*call, where, is_call=True)
            self._log.message("send", call.peer, call.tag, call.contents.size, now)
        else:
            future = library.receive_call(*call, where)
            self._log.message("receive", *call, now)
        self._calls[number] = future
        future.add_done_callback(partial(self._note_end, number))

    def _note_end(self, number: int, future: asyncio.Future[Any]) -> None:
        if not future.cancelled():
            self._ends[number] = self._loop.now
            self._log.ended(number, microseconds(self._loop.now), _outcome(future.result()).source)

    async def _wait(self, request: Wait) -> None:
        number, cpu_us, is_poll = request
        self._polls += is_poll
        if self._script.cpu_factor or is_poll:
            await self._compute(cpu_us, _LEAST_POLL_US * is_poll)
            self._has_computed = False
        if not is_poll:
            await asyncio.wait([self._calls[number]])
        elif self._polls > _MOST_POLLS and not self._ends:
            await asyncio.wait(self._calls.values(), return_when=asyncio.FIRST_COMPLETED)
        if number in self._ends:
            self._clock = max(self._clock, self._ends.pop(number))
            self._log.wait(number)
            self._process.send(_outcome(self._calls.pop(number).result()))
        else:
            self._process.send(None)
        self._free_since = time.monotonic()


def _outcome(result: Any) -> Outcome:
    if isinstance(result, Received):
        return Outcome([result.contents], result.source)
    return Outcome(result or ())
