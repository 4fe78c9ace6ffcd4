"""DeepEP's normal mode, for training: a token crosses the fabric once for each node.

It goes to the GPU with the sender's index, the forwarder, which copies it to its experts' GPUs.
A combine retraces that path, and the forwarder sums. The GPU posts its own writes.
"""

from collections.abc import Iterator
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from spraylab.workload.collectives import pieces
from spraylab.workload.kernels.kernel import Fork, Kernel, Site, Thread, Wait, Work, Write
from spraylab.workload.work import Call, Tokens

_CHANNELS = 10
# In tokens: a channel's buffer for one node, and about how many are copied on at once.
_BUFFER = 128
_BATCH = 32
# For groups of up to so many ranks, the most tokens in one write of a dispatch and of a combine.
_WRITES = ((16, 20, 12), (64, 8, 8), (2**31, 12, 8))
_COUNT_BYTES = 4
# The number of the counts. Tokens have even numbers from 2, and freed room the odd ones after.
_COUNTS = 0


class _Batch(NamedTuple):
    """Some of one rank's tokens for one node, on one channel."""

    source: int
    forwarder: int
    channel: int
    # Its place among those, and how many there are.
    turn: int
    turns: int
    tokens: int
    # How many of them each GPU there wants.
    copies: tuple[tuple[int, int], ...]


# A training step has the same routing for many calls.
@lru_cache(maxsize=8)
def _batches(tokens: Tokens, site: Site, size: int) -> list[_Batch]:
    batches = []
    for source, chosen in enumerate(tokens.targets):
        wanted = np.zeros((len(chosen), len(site.nodes)), bool)
        if len(chosen):
            np.put_along_axis(wanted, np.asarray(chosen), True, axis=1)
        for channel, own in enumerate(np.array_split(wanted, _CHANNELS)):
            for offset in range(len(site.members)):
                members = site.members[(site.nodes[source] + offset) % len(site.members)]
                rows = own[:, members]
                rows = rows[rows.any(axis=1)]
                ends = source, members[site.places[source] % len(members)], channel
                turns = -(-len(rows) // size)
                for turn in range(turns):
                    part = rows[turn * size : (turn + 1) * size]
                    counts = zip(members, part.sum(axis=0).tolist(), strict=True)
                    copies = tuple(pair for pair in counts if pair[1])
                    batches.append(_Batch(*ends, turn, turns, len(part), copies))
    return batches


class Normal(Kernel):
    """One dispatch or combine."""

    name = "deepep-normal"

    def __init__(self, call: Call, site: Site, tokens: Tokens) -> None:
        super().__init__(call, site)
        self._size, self._is_combine = tokens.size, tokens.is_combine
        self.steps = 2 if self._is_combine else 4
        self._write = next(own[self._is_combine] for most, *own in _WRITES if self.ranks <= most)
        self._writes = -(-_BATCH // self._write)
        self._window = _BUFFER // (self._writes * self._write)
        # By rank and channel: its own tokens, and those for its experts. And what it forwards.
        self._own = [[list[_Batch]() for _ in range(_CHANNELS)] for _ in range(self.ranks)]
        self._wanted = [[list[_Batch]() for _ in range(_CHANNELS)] for _ in range(self.ranks)]
        self._forwarded = [dict[tuple[int, int], list[_Batch]]() for _ in range(self.ranks)]
        batches = _batches(tokens, site, self._writes * self._write)
        for batch in sorted(batches, key=lambda batch: batch.turn):
            self._own[batch.source][batch.channel].append(batch)
            key = batch.source, batch.channel
            self._forwarded[batch.forwarder].setdefault(key, []).append(batch)
            for rank, _ in batch.copies:
                self._wanted[rank][batch.channel].append(batch)

    def threads(self, rank: int) -> Iterator[Thread]:
        yield self._after_counts(rank)

    def _after_counts(self, rank: int) -> Thread:
        """A dispatch first tells each rank how much will come: along the rail, then in the node."""
        site = self.site
        local = site.members[site.nodes[rank]]
        rail = [own[site.places[rank]] for own in site.members if site.places[rank] < len(own)]
        for group in () if self._is_combine else (rail, local):
            size = _COUNT_BYTES * self.ranks // len(group)
            peers = [peer for peer in group if peer != rank]
            yield from (Write(peer, _COUNTS, size, size) for peer in peers)
            yield from (Wait(peer, _COUNTS) for peer in peers)
        yield Fork(map(self._at_home, self._own[rank]))
        yield Fork(map(self._forward, self._forwarded[rank].values()))
        yield Fork(self._at_experts(rank, batches) for batches in self._wanted[rank])

    def _work(self, tokens: int) -> Work:
        return Work(tokens * self._size / self.site.costs.reduce_rate)

    def _at_home(self, batches: list[_Batch]) -> Thread:
        cross = self._receive if self._is_combine else self._send
        for batch in batches:
            yield from cross(batch, batch.forwarder)

    def _forward(self, batches: list[_Batch]) -> Thread:
        for batch in batches:
            number, rank = self._copy_number(batch), batch.forwarder
            others = [(peer, count) for peer, count in batch.copies if peer != rank]
            if self._is_combine:
                yield from (Wait(peer, number) for peer, _ in others)
                yield from self._send(batch, batch.source)
            else:
                yield from self._receive(batch, batch.source)
                yield from (Write(peer, number, count * self._size) for peer, count in others)

    def _at_experts(self, rank: int, batches: list[_Batch]) -> Thread:
        for batch in batches:
            number, count = self._copy_number(batch), dict(batch.copies)[rank]
            if rank != batch.forwarder and not self._is_combine:
                yield Wait(batch.forwarder, number)
            yield self._work(count)
            if rank != batch.forwarder and self._is_combine:
                yield Write(batch.forwarder, number, count * self._size)

    def _copy_number(self, batch: _Batch) -> int:
        return 1 + (batch.turn * self.ranks + batch.source) * _CHANNELS + batch.channel

    def _number(self, batch: _Batch, turn: int, write: int = 0) -> int:
        return 2 + 2 * ((turn * self._writes + write) * _CHANNELS + batch.channel)

    def _send(self, batch: _Batch, peer: int) -> Thread:
        is_remote = batch.source != batch.forwarder
        if is_remote and batch.turn >= self._window:
            yield Wait(peer, self._number(batch, batch.turn - self._window) + 1)
        for write, (_, count) in enumerate(pieces(batch.tokens, self._write)):
            yield self._work(count)
            if is_remote:
                yield Write(peer, self._number(batch, batch.turn, write), count * self._size)

    def _receive(self, batch: _Batch, peer: int) -> Thread:
        is_remote = batch.source != batch.forwarder
        for write, (_, count) in enumerate(pieces(batch.tokens, self._write)):
            if is_remote:
                yield Wait(peer, self._number(batch, batch.turn, write))
            yield self._work(count)
        if is_remote and batch.turn + self._window < batch.turns:
            yield Write(peer, self._number(batch, batch.turn) + 1, 0)
