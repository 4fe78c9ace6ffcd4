"""An asyncio event loop whose clock is fabric time. It has no I/O and no threads."""

import asyncio
import heapq
import itertools
from collections import deque
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from typing import Any

from spraylab.base.time import NEVER, microseconds, picoseconds

_US_PER_SECOND = 1e6
_MOST_STEPS_AT_ONCE = 500_000
# Its methods for I/O raise NotImplementedError, as they should here. mypy takes them as abstract.
_LOOP: Any = asyncio.AbstractEventLoop


class BusyError(Exception):
    """The tasks keep running, and never let time pass."""


class FabricLoop(_LOOP):  # type: ignore[misc]
    """`now` is in picoseconds. asyncio's own times, as in `sleep`, stay in seconds."""

    def __init__(self) -> None:
        self.now = 0
        # Those that have not ended, in the order in which they began.
        self.tasks: dict[asyncio.Task[Any], None] = {}
        self._ready: deque[asyncio.Handle] = deque()
        self._timers: list[tuple[int, int, asyncio.Handle]] = []
        self._order = itertools.count()
        self._failed: list[asyncio.Task[Any]] = []
        self._error: BaseException | None = None

    def at(self, time: int, action: Callable[[], object]) -> asyncio.Handle:
        """Run an action at a time in picoseconds, unless it is cancelled first."""
        handle = asyncio.Handle(action, (), self)
        heapq.heappush(self._timers, (time, next(self._order), handle))
        return handle

    def until(self, time: int) -> asyncio.Future[None]:
        """A future that is done at a time in picoseconds."""
        future = self.create_future()
        timer = self.at(time, lambda: settle(future, None))
        future.add_done_callback(lambda _: timer.cancel())
        return future

    def next_time(self) -> int:
        """When there is next something to run, or NEVER."""
        if self._ready:
            return self.now
        while self._timers and self._timers[0][2].cancelled():
            heapq.heappop(self._timers)
        return self._timers[0][0] if self._timers else NEVER

    def run_due(self) -> None:
        """Run all that is due by `now`. Raises what a task raised, if nothing awaited that task."""
        steps = 0
        with self._running():
            while self.next_time() <= self.now and not self._error:
                handle = self._ready.popleft() if self._ready else heapq.heappop(self._timers)[2]
                if not handle.cancelled():
                    handle._run()
                if (steps := steps + 1) == _MOST_STEPS_AT_ONCE:
                    raise BusyError
        failed, self._failed = self._failed, []
        for task in failed:
            # asyncio clears this once somebody has taken the exception.
            if task._log_traceback:
                self._error = self._error or task.exception()
        if self._error:
            raise self._error

    def close(self) -> None:
        """Unwind the tasks that are left. Whatever they then raise no longer matters."""
        self._timers.clear()
        self._error = None
        for task in self.tasks:
            task.cancel()
        with suppress(Exception, SystemExit):
            self.run_due()

    @contextmanager
    def _running(self) -> Iterator[None]:
        """A run may be started from inside another loop, as in a notebook."""
        outer = asyncio._get_running_loop()
        task = outer and asyncio.current_task(outer)
        if outer and task:
            asyncio._leave_task(outer, task)
        asyncio._set_running_loop(self)
        try:
            yield
        finally:
            asyncio._set_running_loop(outer)
            if outer and task:
                asyncio._enter_task(outer, task)

    def _on_task_done(self, task: asyncio.Task[Any]) -> None:
        del self.tasks[task]
        if task._log_traceback:
            self._failed.append(task)

    # The rest is what asyncio asks of a loop.

    def time(self) -> float:
        return microseconds(self.now) / _US_PER_SECOND

    def call_soon(self, callback: Any, *args: Any, context: Any = None) -> asyncio.Handle:
        self._ready.append(asyncio.Handle(callback, args, self, context))
        return self._ready[-1]

    def call_at(self, when: float, callback: Any, *args: Any, context: Any = None) -> Any:
        handle = asyncio.TimerHandle(when, callback, args, self, context)
        time = picoseconds(when * _US_PER_SECOND)
        heapq.heappush(self._timers, (time, next(self._order), handle))
        return handle

    def call_later(self, delay: float, callback: Any, *args: Any, context: Any = None) -> Any:
        return self.call_at(self.time() + delay, callback, *args, context=context)

    def create_future(self) -> asyncio.Future[Any]:
        return asyncio.Future(loop=self)

    def create_task(self, coro: Any, **options: Any) -> asyncio.Task[Any]:
        task = asyncio.Task(coro, loop=self, **options)
        self.tasks[task] = None
        task.add_done_callback(self._on_task_done)
        return task

    def call_exception_handler(self, context: dict[str, Any]) -> None:
        self._error = self._error or context.get("exception")

    def run_in_executor(self, *_: Any) -> Any:
        raise NotImplementedError("threads do not keep fabric time; call the function directly")

    def get_debug(self) -> bool:
        return False

    def is_closed(self) -> bool:
        return False

    def is_running(self) -> bool:
        return asyncio._get_running_loop() is self

    def _timer_handle_cancelled(self, handle: asyncio.TimerHandle) -> None:
        """`next_time` drops it."""


def settle(future: asyncio.Future[Any], result: object) -> None:
    """Give a future its result, unless its owner has cancelled it."""
    if not future.done():
        future.set_result(result)
