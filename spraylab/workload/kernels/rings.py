"""NCCL's rings. Each channel has its own, which leaves a node by a different NIC."""

from collections.abc import Iterable, Iterator
from itertools import accumulate

from spraylab.workload.collectives import array_bytes, pieces, split
from spraylab.workload.kernels.connection import FORMATS, SLOTS, Channel, Connection
from spraylab.workload.kernels.kernel import Kernel, Site, Thread
from spraylab.workload.kernels.tuning import Choice
from spraylab.workload.work import Call, Tuning

# Under Simple a chunk is four slots, and goes as two slices unless it is this small.
_CHUNK_SLOTS = 4
_LEAST_SLICE = 2**15


def ring_of(site: Site, channel: int) -> list[int]:
    """The ranks in a channel's order. It enters each node on the rail by which it left the last."""
    count = len(site.members)
    # Which GPU it enters each node at. Neighbours differ, since it must leave by another.
    doors = [channel + node % 2 for node in range(count)]
    if count % 2 and count > 1:
        doors[-1] = channel + 2
    ring = []
    for node, members in enumerate(site.members):
        first, last = (members[doors[own % count] % len(members)] for own in (node, node + 1))
        ring += [first, *(rank for rank in members if rank not in (first, last))]
        ring += [last] * (last != first)
    return ring


class Rings(Kernel):
    """AllReduce, AllGather and ReduceScatter go round, and Broadcast and Reduce along."""

    name = "nccl"

    def __init__(self, call: Call, site: Site, choice: Choice) -> None:
        super().__init__(call, site)
        self.tuning, self._choice = Tuning(*choice), choice
        self._is_chain = call.kind in ("broadcast", "reduce")
        self._is_twice = call.kind in ("all_reduce", "barrier")
        self.steps = (self.ranks - 1) * (2 if self._is_twice else 1)
        self._rings = [ring_of(site, channel) for channel in range(choice.channels)]
        self._is_sliced = choice.protocol == "simple" and not self._is_chain
        self._chunk = FORMATS[choice.protocol].slot * (_CHUNK_SLOTS if self._is_sliced else 1)
        # Each rank owns a block of the buffer, and each channel carries a share of every block.
        self._blocks = split(array_bytes(call), 1 if self._is_chain else self.ranks)
        self._starts = list(accumulate(self._blocks, initial=0))

    def threads(self, rank: int) -> Iterable[Thread]:
        run = self._along if self._is_chain else self._round
        return (run(rank, channel) for channel in range(self._choice.channels))

    def _share(self, block: int, channel: int) -> tuple[int, int]:
        """Its offset and size."""
        each, extra = divmod(self._blocks[block], self._choice.channels)
        return self._starts[block] + channel * each + min(channel, extra), each + (channel < extra)

    def _ends(self, rank: int, channel: int, messages: int) -> Iterator[list[Connection]]:
        """The connection from the rank before, and the one to the next."""
        ring, lanes = self._rings[channel], self._choice.channels
        place, window = ring.index(rank), SLOTS // (2 if self._is_sliced else 1)
        for peer in (ring[place - 1], ring[(place + 1) % self.ranks]):
            yield [Connection(peer, channel, lanes, messages, window)]

    def _round(self, rank: int, channel: int) -> Thread:
        ring, ranks, steps = self._rings[channel], self.ranks, self.steps
        # Blocks differ by a byte at most, so all are cut as the first and largest is.
        loops = [
            list(pieces(size, max(_LEAST_SLICE, -(-size // 2)) if self._is_sliced else size, start))
            for start, size in pieces(self._share(0, channel)[1], self._chunk)
        ]
        sources, targets = self._ends(rank, channel, steps * sum(map(len, loops)))
        own = Channel(self.site, rank, self._choice.protocol)
        is_summing = self.call.kind != "all_gather"
        # A sum begins one place after the rank that is to own it.
        place = ring.index(rank) - is_summing
        for slices in loops:
            for step in range(steps + 1):
                offset, share = self._share(ring[(place - step) % ranks], channel)
                for start, size in slices:
                    yield from own.step(
                        sources if step else (),
                        targets if step < steps else (),
                        max(0, min(size, share - start)),
                        offset + start,
                        is_summing and step < ranks - 1,
                    )

    def _along(self, rank: int, channel: int) -> Thread:
        ring, reduces = self._rings[channel], self.call.kind == "reduce"
        place = (ring.index(rank) - ring.index(self.call.root) - reduces) % self.ranks
        offset, share = self._share(0, channel)
        sources, targets = self._ends(rank, channel, max(1, -(-share // self._chunk)))
        own = Channel(self.site, rank, self._choice.protocol)
        for start, size in pieces(share, self._chunk, offset):
            yield from own.step(
                sources if place else (),
                targets if place < self.steps else (),
                size,
                start,
                reduces,
            )
