"""A launched process's end of its socket, and the handles of its calls."""

import os
import sys
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import cache, wraps
from multiprocessing.connection import Connection
from pathlib import Path
from types import FunctionType
from typing import Any, NoReturn, TypeVar

import torch
from torch import distributed

from spraylab.host.live.calls import Collective, Group
from spraylab.launch import protocol
from spraylab.launch.protocol import Join, Outcome, Receive, Send, Start, Wait

_Made = TypeVar("_Made")


class UnsupportedError(RuntimeError):
    """The program asks for something that a launch cannot carry."""

    def __init__(self, what: str, advice: str = "") -> None:
        super().__init__(f"`spraylab launch` does not support {what}{advice and f'; {advice}'}")


def refusal(what: str, advice: str = "") -> Callable[..., NoReturn]:
    """A function that raises that error."""

    def refuse(*_: object, **__: object) -> NoReturn:
        raise UnsupportedError(what, advice)

    return refuse


class Client:
    """Calls are numbered from 0. A call has ended here once the driver has said so."""

    def __init__(self) -> None:
        self._connection = Connection(protocol.DESCRIPTOR)
        self._thread = threading.get_ident()
        self._started = 0
        # What to do with the outcome of each open call.
        self._open: dict[int, Callable[[Outcome], None]] = {}
        self._cpu_at = time.process_time()
        # How many calls the present batch has had, if there is one.
        self._batched: int | None = None
        # Handles whose futures have no result yet, oldest first.
        self.promised: list[Work] = []

    def join(self, group: Group) -> None:
        """Say that the rank is in a process group."""
        self._check_caller()
        self._connection.send(Join(group))

    @contextmanager
    def batch(self) -> Iterator[None]:
        """There is no computing between the calls that start inside this."""
        outer, self._batched = self._batched, self._batched or 0
        try:
            yield
        finally:
            self._batched = None if outer is None else self._batched

    def start(self, call: Collective | Send | Receive, finish: Callable[[Outcome], None]) -> int:
        """Returns its number."""
        with self._asking() as cpu_us:
            self._connection.send(Start(call, _caller(), cpu_us, bool(self._batched)))
            if self._batched is not None:
                self._batched += 1
            self._open[self._started] = finish
            self._started += 1
            return self._started - 1

    def wait(self, numbers: Sequence[int], is_poll: bool = False) -> bool:
        """Whether all these calls have ended. Unless `is_poll`, it waits until they have."""
        for number in numbers:
            if number in self._open:
                self._ask(number, is_poll)
            if number in self._open:
                return False
        return True

    def _ask(self, number: int, is_poll: bool) -> None:
        with self._asking() as cpu_us:
            self._connection.send(Wait(number, cpu_us, is_poll))
            if (outcome := self._connection.recv()) is not None:
                self._open.pop(number)(outcome)

    @contextmanager
    def _asking(self) -> Iterator[float]:
        """Gives the program's own CPU time since the last request."""
        self._check_caller()
        yield (time.process_time() - self._cpu_at) * 1e6
        self._cpu_at = time.process_time()

    def _check_caller(self) -> None:
        """With two threads, nothing would say when the rank is blocked, or which call is first."""
        require_rank()
        if threading.get_ident() != self._thread:
            raise UnsupportedError("calls from a second thread, such as those of async_save")


def is_rank() -> bool:
    """Whether this is the process that the driver started, and not a child of it."""
    return os.environ.get(protocol.PID) == str(os.getpid())


def require_rank() -> None:
    """Raises UnsupportedError in a child of the rank."""
    if not is_rank():
        raise UnsupportedError(
            "torch.distributed in a process that the script starts",
            "it starts the ranks itself, so write the script as for torchrun",
        )


def untraced(made: type[_Made]) -> type[_Made]:
    """Keeps torch.compile out of a class's public methods, without importing it."""

    def wrapped(method: Callable[..., Any]) -> Callable[..., Any]:
        hidden = torch._disable_dynamo(method)

        @wraps(method)
        def call(*given: Any, **named: Any) -> Any:
            return (hidden if "torch._dynamo" in sys.modules else method)(*given, **named)

        return call

    for name, method in list(vars(made).items()):
        if isinstance(method, FunctionType) and name.islower() and name[0] != "_":
            setattr(made, name, wrapped(method))
    return made


@cache
def client() -> Client:
    """The process has one."""
    require_rank()
    return Client()


@untraced
class Work(distributed.Work):  # type: ignore[misc]
    """The handle of some calls. `tensors` are what they fill."""

    def __init__(self, group: object, numbers: Sequence[int], tensors: Sequence[Any]) -> None:
        super().__init__()
        self.group = group
        self.numbers = numbers
        self.tensors = list(tensors)
        # A position in the group, once a receive has ended.
        self.source = -1
        self._future: Any = None
        # Those whose futures must have their results first.
        self.earlier: list[Work] = []

    def wait(self, timeout: object = None) -> bool:
        """A timeout would be on the wall clock, so none is kept."""
        while self.earlier:
            self.earlier.pop(0).wait()
        client().wait(self.numbers)
        if self in client().promised:
            client().promised.remove(self)
            self._future.set_result(self.tensors)
        return True

    def is_completed(self) -> bool:
        """Asking costs the rank one stretch of computing."""
        return client().wait(self.numbers, is_poll=True) and self.wait()

    def is_success(self) -> bool:
        """A call that fails ends the run."""
        return True

    def result(self) -> list[Any]:
        """Its tensors."""
        return self.tensors

    def source_rank(self) -> int:
        """Who sent what a receive got."""
        return self.source

    _source_rank = source_rank
    synchronize = block_current_stream = wait

    def get_future(self) -> Any:
        """DDP waits for this in C++, where the driver could not know that the rank is blocked."""
        if self._future is None:
            self._future = torch.futures.Future()
            client().promised.append(self)
            if torch._C._current_autograd_node() is not None:
                # It does so as the backward pass ends, after this.
                torch.autograd.Variable._execution_engine.queue_callback(self.wait)
            elif torch._C._current_graph_task_id() != -1:
                # The pass is already ending, as in the first step with a static graph.
                self.wait()
        return self._future


_is_own_file = cache(protocol.is_own_file)


def _caller() -> str:
    frame = sys._getframe(1)
    while frame.f_back and not _is_own_file(frame.f_code.co_filename):
        frame = frame.f_back
    return f"{Path(frame.f_code.co_filename).name}:{frame.f_lineno}"
