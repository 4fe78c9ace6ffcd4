"""NCCL's connections: a buffer of a few slots, and the protocols that say when one is full."""

from collections.abc import Sequence
from typing import NamedTuple

from spraylab.workload.kernels.kernel import Site, Thread, Wait, Work, Write
from spraylab.workload.work import Protocol

SLOTS = 8


class Format(NamedTuple):
    """One protocol. Each `line` of bytes on the wire has `payload` of data, and the rest a flag."""

    line: int
    payload: int
    # The payload of one slot.
    slot: int
    # How much of `Costs.step` it pays. Simple needs a memory fence, which flags replace.
    step_share: float
    # How much of `Costs.reduce_rate` it reaches. These are the ratios of NCCL's limits for Hopper.
    rate_share: float

    def flags(self, size: int) -> int:
        """The bytes that it adds to so much payload."""
        return -(-size // self.payload) * (self.line - self.payload)


FORMATS: dict[Protocol, Format] = {
    "ll": Format(8, 4, 2**15, 0.1, 0.25),
    "ll128": Format(128, 120, 576_000, 1 / 3, 0.5),
    "simple": Format(1, 1, 2**19, 1.0, 1.0),
}


class Connection:
    """One end of it. Both ends count its `messages`, of which `window` fit in the buffer.

    It is number `lane` of the `lanes` that the two ranks may have. A message's number is even, and
    the next odd one is for the word that its slot is free again.
    """

    def __init__(self, peer: int, lane: int, lanes: int, messages: int, window: int) -> None:
        self.peer = peer
        self.number = 2 * lane
        self._stride = 2 * lanes
        self._messages = messages
        self._window = window
        self._done = 0

    def room(self) -> Wait | None:
        """What the sender must wait for before its next message."""
        if self._done < self._window:
            return None
        return Wait(self.peer, self.number - self._window * self._stride + 1)

    def advance(self) -> bool:
        """Go on to the next message. True if the sender will need this one's slot again."""
        self.number += self._stride
        self._done += 1
        return self._done + self._window <= self._messages

    def release(self, latency: float) -> Write | None:
        """The receiver has used a message. The word that says so, if the sender needs it."""
        number = self.number + 1
        return Write(self.peer, number, 0, latency=latency) if self.advance() else None


class Channel:
    """One rank's thread block, which takes one step at a time; or a `share` of that block."""

    def __init__(self, site: Site, rank: int, protocol: Protocol, share: float = 1.0) -> None:
        self._rate = site.costs.reduce_rate * FORMATS[protocol].rate_share * share
        self._nodes = site.nodes
        self._node = site.nodes[rank]
        self._costs = site.costs
        self._format = FORMATS[protocol]
        self._protocol = protocol

    def step(
        self,
        sources: Sequence[Connection],
        targets: Sequence[Connection],
        size: int,
        offset: int = 0,
        reduces: bool = False,
        by_gpu: bool = True,
    ) -> Thread:
        """Take a piece from each source, and give one to each target.

        Unless `by_gpu`, the proxy thread passes it on, and the GPU does no work.
        """
        costs, flags = self._costs, self._format.flags(size)
        for source in sources:
            yield Wait(source.peer, source.number)
        for target in targets:
            if room := target.room():
                yield room
        copying = (size + flags) / self._rate * by_gpu
        # A GPU that polls flags reads a piece while it is being written. A NIC needs all of it.
        is_cut_through = flags and targets and all(map(self._is_local, targets))
        after = copying if is_cut_through else 0.0
        yield Work(costs.step * self._format.step_share * by_gpu + copying - after)
        for target in targets:
            post = latency = 0.0
            if not self._is_local(target):
                post = costs.post + (size + flags) / costs.ll_rate * (self._protocol == "ll")
                latency = costs.message + costs.flush * (self._protocol == "simple")
            number = target.number
            yield Write(target.peer, number, size + flags, flags, post, latency, offset, reduces)
            target.advance()
        if after:
            yield Work(after)
        for source in sources:
            if word := source.release(0.0 if self._is_local(source) else costs.message):
                yield word

    def _is_local(self, connection: Connection) -> bool:
        return self._nodes[connection.peer] == self._node
