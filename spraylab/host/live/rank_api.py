"""What a user's `Application` can do on its rank."""

import asyncio
import math
import operator
import pickle
import random
import sys
from collections.abc import Awaitable, Callable, Coroutine, Iterable, Sequence
from contextlib import AbstractContextManager
from copy import deepcopy
from dataclasses import replace
from numbers import Real
from pathlib import Path
from typing import Any, NamedTuple, TypeVar, overload

import numpy as np

from spraylab.base.errors import suggest
from spraylab.base.plugin_errors import PluginError, blamed, hook_error
from spraylab.base.plugins import Plugin
from spraylab.base.time import microseconds
from spraylab.host.live.application import Application
from spraylab.host.live.calls import (
    MOST_TAG,
    OPERATORS,
    Collective,
    Contents,
    Group,
    Reduction,
)
from spraylab.host.live.inbox import Received
from spraylab.host.live.library import Library
from spraylab.host.live.loop import BusyError
from spraylab.host.live.station import Program
from spraylab.workload.work import Kind

_Result = TypeVar("_Result")
# An array, or a number of bytes whose values do not matter.
Data = Any
Ranks = Iterable[int] | None
_MOST_US = 10**9


class Message(NamedTuple):
    """What `receive` gives: who sent it, its tag, its size in bytes, and the sender's value."""

    source: int
    tag: int
    size: int
    value: Any


class LiveRank:
    """One rank of an application. Times are microseconds of fabric time.

    A send, a receive or a collective begins as it is called, and returns a future. Await that at
    once, or do other things first.

    A collective takes a NumPy array, or else a number of bytes, and then its result is None. Its
    `group` lists the ranks that make the call, by default all. They must list them in one order,
    and make their calls in one order.
    """

    def __init__(self, library: Library) -> None:
        self._library = library
        # This rank's number, counted from 0, and how many ranks there are.
        self.number = library.rank
        self.ranks = len(library.call.hosts)
        # Random numbers that follow from the scenario's seed, and are this rank's alone.
        seed, call = library.station.plan.seed, library.call
        self.rng = random.Random(f"{seed} application {call.job} {call.turn} {self.number}")

    @property
    def now(self) -> float:
        """The fabric time."""
        return microseconds(self._library.loop.now)

    async def compute(self, time: float) -> None:
        """Compute for so long. A `rank-slow` fault and the scenario's `noise` lengthen it."""
        loop = self._library.loop
        await loop.until(loop.now + self._library.stretch(_time(time)))

    async def sleep(self, time: float) -> None:
        """Be idle for exactly so long."""
        await asyncio.sleep(_time(time) / 1e6)

    def start(self, coroutine: Coroutine[Any, Any, _Result]) -> Awaitable[_Result]:
        """Run a coroutine beside this one. It is cancelled if `run` returns first."""
        return self._library.loop.create_task(coroutine)

    def phase(self, name: str) -> AbstractContextManager[None]:
        """`with rank.phase("load"):` makes a phase of the report, to which its sends belong."""
        return self._library.marking(_name(name))

    def log(self, name: str, value: float) -> None:
        """Record a number. The report draws each name's, and the summary has their percentiles."""
        self._library.log(_name(name), float(value))

    def send(
        self, to: int, value: Any = None, *, size: int | None = None, tag: int = 0
    ) -> Awaitable[None]:
        """Send any value that can be pickled, in a message that is padded to `size` bytes.

        It ends when the peer's NIC has acknowledged it, whether or not the peer has received.
        """
        data = b"" if value is None else pickle.dumps(value, protocol=5)
        size = len(data) if size is None else _whole("size", size)
        if size < len(data):
            raise ValueError(f"its value takes {len(data):,} bytes, and its size is {size:,}")
        peer, tag = self._rank(to), _whole("tag", tag, MOST_TAG)
        return self._library.send(peer, tag, Contents(size, data), _caller())

    @overload
    def receive(
        self, source: int | None = None, *, tag: int | None = None
    ) -> Awaitable[Message]: ...

    @overload
    def receive(
        self, source: int | None = None, *, tag: int | None = None, timeout: float | None
    ) -> Awaitable[Message | None]: ...

    def receive(
        self, source: int | None = None, *, tag: int | None = None, timeout: float | None = None
    ) -> Awaitable[Message | None]:
        """The oldest message from this source and with this tag, where None stands for any.

        The result is None if the timeout passes first.
        """
        return self._library.receive(
            None if source is None else self._rank(source),
            None if tag is None else _whole("tag", tag, MOST_TAG),
            None if timeout is None else _time(timeout),
            _message,
            _caller(),
        )

    def barrier(self, group: Ranks = None) -> Awaitable[None]:
        """It ends once every rank of the group has called it."""
        return self._call(Collective("barrier", self._group(group)), lambda _: None)

    def all_reduce(self, data: Data, op: str = "sum", group: Ranks = None) -> Awaitable[Any]:
        """Every rank's array, combined by `sum`, `product`, `min`, `max`, `and`, `or` or `xor`."""
        return self._on_array("all_reduce", data, group, op=op)

    def reduce(self, data: Data, root: int, op: str = "sum", group: Ranks = None) -> Awaitable[Any]:
        """As `all_reduce`, but only the root has a result."""
        return self._on_array("reduce", data, group, root, op)

    def reduce_scatter(self, data: Data, op: str = "sum", group: Ranks = None) -> Awaitable[Any]:
        """As `all_reduce`, but each rank gets only its share of the rows."""
        return self._on_array("reduce_scatter", data, group, op=op)

    def broadcast(self, data: Data, root: int, group: Ranks = None) -> Awaitable[Any]:
        """The root's array. The others give one of the same shape and type."""
        return self._on_array("broadcast", data, group, root)

    def all_gather(self, data: Data, group: Ranks = None) -> Awaitable[Any]:
        """Every rank's array, stacked in the order of the group."""
        return self._on_array("all_gather", data, group)

    def all_to_all(self, parts: Sequence[Data], group: Ranks = None) -> Awaitable[list[Any]]:
        """Give each rank its part, and get a list of their parts for this one.

        Arrays may differ in their number of rows. Where sizes are given, sizes come back.
        """
        members, arrays = self._group(group), list(map(_array, parts))
        if len(arrays) != len(members.ranks):
            raise ValueError(f"there are {len(arrays)} parts for {len(members.ranks)} ranks")
        kinds = {own is None or (own.dtype, own.shape[1:]) for own in arrays}
        if len(kinds) > 1:
            raise ValueError("the parts must all be sizes, or arrays with one type and kind of row")
        like = arrays[0]

        def unpack(received: Sequence[Contents]) -> list[Any]:
            if like is None:
                return [own.size for own in received]
            return [_unpacked(own, like, (-1, *like.shape[1:])) for own in received]

        call = Collective("all_to_all", members, list(map(_contents, parts)))
        return self._call(call if like is None else call._replace(dtype=like.dtype.name), unpack)

    def _on_array(
        self, kind: Kind, data: Data, group: Ranks, root: int | None = None, op: str | None = None
    ) -> Awaitable[Any]:
        members, array = self._group(group), _array(data)
        count = len(members.ranks)
        if root is not None and self._rank(root) not in members.ranks:
            raise ValueError(f"the root {root} is not in the group")
        place = 0 if root is None else members.ranks.index(root)
        call = Collective(kind, members, [_contents(data)], place)
        if op is not None and str(op) not in OPERATORS:
            raise ValueError(f"there is no op {op!r}; {suggest(str(op), OPERATORS)}")
        if array is None:
            return self._call(call, lambda _: None)
        shape = (count, *array.shape) if kind == "all_gather" else array.shape
        if kind == "reduce_scatter":
            if not shape or shape[0] % count:
                raise ValueError(f"{count} ranks cannot share the rows of an array of {shape}")
            shape = (shape[0] // count, *shape[1:])
        if op is not None:
            # NumPy says here, at the user's line, if it cannot do that to this type.
            getattr(np, OPERATORS[op])(*[np.zeros(0, array.dtype)] * 2)
            call = call._replace(reduction=Reduction(array.dtype.name, op))
        call = call._replace(dtype=array.dtype.name)
        has_result = kind != "reduce" or root == self.number
        return self._call(call, lambda own: _unpacked(own[0], array, shape) if has_result else None)

    def _call(
        self, call: Collective, unpack: Callable[[Sequence[Contents]], _Result]
    ) -> Awaitable[_Result]:
        return _then(self._library.collective(call, _caller()), unpack)

    def _rank(self, number: int) -> int:
        return _whole("rank", number, self.ranks - 1)

    def _group(self, ranks: Ranks) -> Group:
        if ranks is None:
            return self._library.everyone
        members = tuple(map(self._rank, ranks))
        if self.number not in members or len(set(members)) < len(members):
            raise ValueError(f"a group must have the caller, rank {self.number}, and no rank twice")
        return Group(members)


def _whole(what: str, value: Any, most: float = math.inf) -> int:
    if isinstance(value, float) and value.is_integer():
        value = int(value)
    if not (hasattr(value, "__index__") and 0 <= value <= most):
        limit = "up" if most == math.inf else f"to {most:,}"
        raise ValueError(f"a {what} is a whole number from 0 {limit}, not {value!r:.40}")
    return operator.index(value)


def _time(value: float) -> float:
    if not (isinstance(value, Real) and 0 <= float(value) <= _MOST_US):
        raise ValueError(f"a time is a number of microseconds up to {_MOST_US:,}, not {value!r}")
    return float(value)


def _name(name: str) -> str:
    if not (isinstance(name, str) and name):
        raise ValueError(f"a name is some text, not {name!r:.40}")
    return name.encode(errors="replace").decode()


def _array(data: Data) -> np.ndarray[Any, Any] | None:
    """None for a size."""
    if type(data) in (int, float):
        return None
    data = np.asarray(data) if isinstance(data, np.generic) else data
    if not (isinstance(data, np.ndarray) and data.dtype.kind in "biufc"):
        raise TypeError(f"give a NumPy array of numbers, or a size in bytes, not {data!r:.40}")
    return data.astype(data.dtype.newbyteorder("="), copy=False)


def _contents(data: Data) -> Contents:
    array = _array(data)
    return Contents(_whole("size", data)) if array is None else Contents.of(array.tobytes())


def _unpacked(contents: Contents, like: np.ndarray[Any, Any], shape: Sequence[int]) -> Any:
    return np.frombuffer(bytearray(contents.whole()), like.dtype).reshape(shape)


def _message(received: Received) -> Message:
    source, tag, _, (size, data) = received
    return Message(source, tag, size, pickle.loads(data) if data else None)


def _then(inner: asyncio.Future[Any], convert: Callable[[Any], _Result]) -> Awaitable[_Result]:
    outer: asyncio.Future[_Result] = inner.get_loop().create_future()

    def finish(_: object) -> None:
        try:
            if not outer.done():
                outer.set_result(convert(inner.result()))
        except Exception as error:
            outer.set_exception(error)

    inner.add_done_callback(finish)
    return outer


def _caller() -> str:
    frame = sys._getframe(1)
    while frame.f_code.co_filename == __file__ and frame.f_back:
        frame = frame.f_back
    return f"{Path(frame.f_code.co_filename).name}:{frame.f_lineno}"


class ApplicationProgram(Program):
    """Runs a plug-in's `Application` on one rank."""

    def __init__(self, plugin: Plugin, library: Library) -> None:
        self._plugin = plugin
        self._library = library
        self._application: Application | None = None
        self._coroutine: Any = None

    async def run(self) -> int:
        own = replace(self._plugin, parameters=deepcopy(self._plugin.parameters))
        self._application = own.make(Application)
        self._coroutine = self._application.run(LiveRank(self._library))
        try:
            await self._coroutine
        except asyncio.CancelledError as error:
            problem = RuntimeError("it awaited something that had been cancelled")
            raise problem.with_traceback(error.__traceback__) from None
        return self._library.loop.now

    def place(self) -> str:
        found, inner = "", self._coroutine
        while frame := getattr(inner, "cr_frame", None):
            if frame.f_code.co_filename == self._plugin.path:
                found = f" at {Path(self._plugin.path).name}:{frame.f_lineno}"
            inner = inner.cr_await
        return found

    def explain(self, error: BaseException) -> BaseException:
        rank, plugin = self._library.rank, self._plugin
        # A group of tasks wraps their errors.
        while type(error).__name__.endswith("ExceptionGroup"):
            error = error.exceptions[0]  # type: ignore[attr-defined]
        if isinstance(error, BusyError):
            problem = f"never lets time pass on rank {rank}; await a compute, a sleep or a message"
            return hook_error(self._application, "run", problem)
        files = [plugin.path, *map(str, plugin.imports().values())]
        message = blamed(files, error, f"rank {rank}")
        return PluginError(message or f"{plugin.path}: on rank {rank}, {error!r} was never awaited")
