"""Carries out one rank's part in a collective, with the same messages as planned traffic has.

Floating-point sums depend on their order. So the algorithm alone decides in which order a rank
uses its messages, and no fault or delay can change a result.
"""

from abc import ABC, abstractmethod
from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping
from dataclasses import replace
from functools import lru_cache, partial
from typing import NamedTuple

from spraylab.host.live.buffers import Buffer, Parts
from spraylab.host.live.calls import DIRECT, EMPTY, Collective, Contents
from spraylab.host.live.loop import FabricLoop
from spraylab.host.threads import Threads
from spraylab.host.waiting import Action
from spraylab.workload import collectives
from spraylab.workload.collectives import Algorithm
from spraylab.workload.kernels.choice import kernel_for
from spraylab.workload.kernels.kernel import Fork, Kernel, Site, Thread, Wait, Write, writes_of
from spraylab.workload.program import KernelCall, Send
from spraylab.workload.work import Call, Kind, Transfer, Tuning

_Matrix = tuple[tuple[int, ...], ...]


class Peers(ABC):
    """The others in one call, by their positions in its group. Callbacks never come at once."""

    @abstractmethod
    def send(self, peer: int, number: int, contents: Contents, flags: int, then: Action) -> None:
        """`then` follows its acknowledgement."""

    @abstractmethod
    def expect(self, peer: int, number: int, take: Callable[[Contents], None]) -> None:
        """Ask for a message, which may have come already."""


class _Schedule(NamedTuple):
    # For each position: its transfers, by their numbers.
    sends: Mapping[int, Mapping[int, Transfer]]
    receives: Mapping[int, Mapping[int, Transfer]]
    steps: int


@lru_cache(maxsize=256)
def _schedule(
    kind: Kind, ranks: int, size: int, root: int, algorithm: Algorithm, chunk: int
) -> _Schedule:
    call = Call(kind, range(ranks), size, root)
    sends, receives = (defaultdict[int, dict[int, Transfer]](dict) for _ in range(2))
    for number, transfer in enumerate(collectives.transfers(call, algorithm, chunk)):
        sends[transfer.source][number] = receives[transfer.destination][number] = transfer
    return _Schedule(sends, receives, collectives.steps(call, algorithm))


class Transfers:
    """By `workload.collectives`: each transfer leaves once those that it needs have come."""

    tuning = Tuning()

    def __init__(self, call: Collective, place: int, algorithm: Algorithm, chunk: int) -> None:
        # A direct call's messages are the same whatever their sizes.
        ranks, size = len(call.group.ranks), 0 if call.kind in DIRECT else call.size
        schedule = _schedule(call.kind, ranks, size, call.root, algorithm, chunk)
        self._sends, self._receives = schedule.sends[place], schedule.receives[place]
        self.steps = schedule.steps
        # `nccl` comes here only for a direct call whose sizes the receivers do not know.
        own: Algorithm = "ring" if algorithm == "nccl" else algorithm
        self.name = collectives.algorithm_name(Call(call.kind, (), 0), own)
        self._unused: dict[int, Contents] = {}
        self._missing = {number: len(own.after) for number, own in self._sends.items()}
        self._followers: dict[int, list[int]] = defaultdict(list)
        self._open = len(self._sends) + len(self._receives)

    def run(self, buffer: Buffer, peers: Peers, on_end: Action) -> None:
        """Begin. `on_end` is called once the buffer has the result."""
        self._buffer, self._peers, self._on_end = buffer, peers, on_end
        for number, transfer in self._receives.items():
            peers.expect(transfer.source, number, partial(self._arrive, number))
        for number, transfer in self._sends.items():
            for earlier in transfer.after:
                self._followers[earlier].append(number)
            if not transfer.after:
                self._send(number)

    def _arrive(self, number: int, contents: Contents) -> None:
        self._unused[number] = contents
        for follower in self._followers.pop(number, ()):
            self._missing[follower] -= 1
            if not self._missing[follower]:
                self._send(follower)
        self._close_one()

    def _send(self, number: int) -> None:
        transfer, buffer = self._sends[number], self._buffer
        self._use(transfer.after)
        peer = transfer.destination
        if isinstance(buffer, Parts):
            contents = buffer.take(peer, 0, None)
        else:
            contents = buffer.take(peer, transfer.offset, transfer.size)
        self._peers.send(peer, number, contents, 0, self._close_one)

    def _use(self, numbers: Iterable[int]) -> None:
        for number in sorted(self._unused.keys() & numbers):
            own, contents = self._receives[number], self._unused.pop(number)
            size = contents.size if isinstance(self._buffer, Parts) else own.size
            self._buffer.put(own.source, own.offset, size, contents, own.reduces)

    def _close_one(self) -> None:
        self._open -= 1
        if not self._open:
            self._use(self._receives)
            self._on_end()


@lru_cache(maxsize=256)
def _kernel(
    kind: Kind, size: int, root: int, matrix: _Matrix | None, tuning: Tuning, site: Site
) -> tuple[Kernel, Mapping[int, Mapping[tuple[int, int], Write]]]:
    """With what each position is sent, by sender and number.

    It has no PXN, since a GPU that passes data on would need the sizes of others' messages.
    """
    call = Call(kind, range(len(site.nodes)), size, root, matrix)
    kernel = kernel_for(replace(call, tuning=tuning), site, pxn=False)
    incoming = defaultdict[int, dict[tuple[int, int], Write]](dict)
    for rank in call.group:
        for write in writes_of(kernel.main(rank)):
            incoming[write.peer][rank, write.number] = write
    return kernel, incoming


def _own_sizes(call: Collective, place: int) -> _Matrix | None:
    """A direct call's matrix, with only the row and column that this rank knows."""
    if call.expected is None:
        return None
    ranks, row = range(len(call.expected)), tuple(own.size for own in call.inputs)
    return tuple(
        row if source == place else tuple(size * (peer == place) for peer in ranks)
        for source, size in enumerate(call.expected)
    )


class NcclKernel(Kernel):
    """By one of `workload.kernels`, whose threads here move the buffer's bytes as they go."""

    def __init__(
        self, call: Collective, place: int, tuning: Tuning, site: Site, loop: FabricLoop
    ) -> None:
        matrix = _own_sizes(call, place)
        self._inner, incoming = _kernel(call.kind, call.size, call.root, matrix, tuning, site)
        super().__init__(self._inner.call, site)
        self.name, self.steps = self._inner.name, self._inner.steps
        self.tuning = self._inner.tuning
        self._place, self._loop, self._incoming = place, loop, incoming[place]
        # By peer and number.
        self._leaving: dict[tuple[int, int], Contents] = {}
        self._unused: dict[tuple[int, int], Contents] = {}
        self._threads = Threads(loop.at, self._send, lambda *_: None)

    def run(self, buffer: Buffer, peers: Peers, on_end: Action) -> None:
        """As for `Transfers`."""
        self._buffer, self._peers = buffer, peers
        for key in self._incoming:
            peers.expect(*key, partial(self._arrive, key))
        call = KernelCall(self, self._place, range(self.ranks), 0)
        self._threads.start(0, 0, call, 0, on_end, self._loop.now)

    def slow_down(self, factor: float) -> None:
        """Its GPU works so many times slower."""
        self._threads.slowdown = factor

    def threads(self, rank: int) -> Iterable[Thread]:
        return map(self._with_bytes, self._inner.threads(rank))

    def _with_bytes(self, thread: Thread) -> Thread:
        for step in thread:
            if isinstance(step, Write):
                size = step.size - step.flags
                contents = self._buffer.take(step.peer, step.offset, size) if size else EMPTY
                self._leaving[step.peer, step.number] = contents
            yield Fork(map(self._with_bytes, step.threads)) if isinstance(step, Fork) else step
            if isinstance(step, Wait):
                write, contents = self._incoming[step], self._unused.pop(step)
                if size := write.size - write.flags:
                    self._buffer.put(step.peer, write.offset, size, contents, write.reduces)

    def _send(self, position: int, send: Send) -> None:
        contents = self._leaving.pop((send.peer, send.number))
        sent = partial(self._threads.sent, position)
        self._peers.send(send.peer, send.number, contents, send.flags, sent)

    def _arrive(self, key: tuple[int, int], contents: Contents) -> None:
        self._unused[key] = contents
        self._threads.arrive(*key, contents.size, self._loop.now)
