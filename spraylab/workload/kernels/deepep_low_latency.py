"""DeepEP's low-latency mode, for decoding: a write for each token and expert, and then flags.

Room for the worst case is reserved, so nothing is counted first and nothing holds a sender back.
The GPU posts its own writes, so no proxy thread adds to them.
"""

from collections import Counter
from collections.abc import Iterator
from itertools import chain

from spraylab.workload.kernels.kernel import Kernel, Site, Thread, Wait, Work, Write
from spraylab.workload.work import Call, Tokens

_FLAG_BYTES = 4
# This mode packs tokens with all of a Hopper GPU's multiprocessors.
_MULTIPROCESSORS = 132


class LowLatency(Kernel):
    """One dispatch or combine. Between two ranks, the flags have the first numbers."""

    name, steps = "deepep-low-latency", 1

    def __init__(self, call: Call, site: Site, tokens: Tokens) -> None:
        super().__init__(call, site)
        self._tokens = tokens
        self._chosen = [Counter(map(int, chain.from_iterable(own))) for own in tokens.targets]
        self._packing = tokens.size / (site.costs.reduce_rate * _MULTIPROCESSORS)

    def threads(self, rank: int) -> Iterator[Thread]:
        peers = [(rank + turn) % self.ranks for turn in range(1, self.ranks)]
        yield self._send(rank, peers)
        yield self._receive(rank, peers)

    def _counts(self, source: int, destination: int) -> tuple[int, int]:
        """How many flags, one for each expert, and how many tokens."""
        home, owner = (destination, source) if self._tokens.is_combine else (source, destination)
        return self._tokens.experts[owner], self._chosen[home][owner]

    def _send(self, rank: int, peers: list[int]) -> Thread:
        counts = {peer: self._counts(rank, peer) for peer in peers}
        for turn in range(max(copies for _, copies in counts.values())):
            due = [(peer, flags) for peer, (flags, copies) in counts.items() if turn < copies]
            yield Work(self._packing * len(due))
            for peer, flags in due:
                yield Write(peer, flags + turn, self._tokens.size)
        for peer, (flags, _) in counts.items():
            for flag in range(flags):
                yield Write(peer, flag, _FLAG_BYTES, _FLAG_BYTES)

    def _receive(self, rank: int, peers: list[int]) -> Thread:
        received = self._counts(rank, rank)[1]
        for peer in peers:
            flags, copies = self._counts(peer, rank)
            # The flags say how many tokens there are. On one queue pair those are in by then.
            for number in range(flags + copies):
                yield Wait(peer, number)
            received += copies
        yield Work(self._packing * received)
