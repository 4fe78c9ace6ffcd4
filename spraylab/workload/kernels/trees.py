"""NCCL's double tree, which joins nodes. Inside a node the GPUs form a chain."""

from collections.abc import Iterable, Iterator
from itertools import pairwise

from spraylab.base.grouping import grouped
from spraylab.workload.algorithms import double_tree
from spraylab.workload.collectives import pieces, split
from spraylab.workload.kernels.connection import FORMATS, SLOTS, Channel, Connection
from spraylab.workload.kernels.kernel import Kernel, Site, Thread
from spraylab.workload.kernels.tuning import Choice
from spraylab.workload.work import Call, Tuning


def parents_of(site: Site, channel: int, channels: int) -> dict[int, int]:
    """Of each rank but the root. Each half of the channels has one tree, on every rail in turn."""
    half = -(-channels // 2)
    tree, turn = divmod(channel, half)
    chains = [own[turn % len(own) :] + own[: turn % len(own)] for own in site.members]
    parents = {child: parent for own in chains for parent, child in pairwise(own)}
    edges = double_tree(len(chains))[tree]
    return parents | {chains[child][0]: chains[parent][0] for child, parent in edges}


class Trees(Kernel):
    """An AllReduce: sums go up, chunk by chunk, while the totals come down."""

    name = "nccl"

    def __init__(self, call: Call, site: Site, choice: Choice) -> None:
        super().__init__(call, site)
        self.tuning, self._choice = Tuning(*choice), choice
        channels = choice.channels
        self._parents = [parents_of(site, channel, channels) for channel in range(channels)]
        self._children = [grouped((p, c) for c, p in own.items()) for own in self._parents]
        self.steps = 2 * max(map(self._depth, range(self.ranks)))
        self._shares = split(call.size, channels)
        self._chunk = self._chunk_size()

    def _depth(self, rank: int) -> int:
        parent = self._parents[0].get(rank)
        return 0 if parent is None else 1 + self._depth(parent)

    def _chunk_size(self) -> int:
        """LL128's shrinks until there are enough to fill the tree."""
        chunk = FORMATS[self._choice.protocol].slot
        nodes = len(self.site.members)
        gpus = self.ranks / nodes
        depth = nodes.bit_length() + 0.1 * gpus
        for wanted, least in ((64, 2**17), (16, 2**15)) * (self._choice.protocol == "ll128"):
            while self._shares[0] // chunk < depth * wanted / gpus and chunk > least:
                chunk //= 2
        return chunk

    def threads(self, rank: int) -> Iterator[Thread]:
        for channel, parents in enumerate(self._parents):
            up, down = 2 * channel, 2 * channel + 1
            children = self._children[channel].get(rank, [])
            if rank in parents:
                yield self._pass_on(rank, children, up, [parents[rank]], up)
                yield self._pass_on(rank, [parents[rank]], down, children, down)
            else:
                yield self._pass_on(rank, children, up, children, down)

    def _pass_on(
        self, rank: int, sources: Iterable[int], lane_in: int, targets: Iterable[int], lane_out: int
    ) -> Thread:
        channel, lanes = lane_in // 2, 2 * self._choice.channels
        share = self._shares[channel]
        count = max(1, -(-share // self._chunk))
        inward = [Connection(peer, lane_in, lanes, count, SLOTS) for peer in sources]
        outward = [Connection(peer, lane_out, lanes, count, SLOTS) for peer in targets]
        # The block is split between the two ways, except at the root.
        own = Channel(self.site, rank, self._choice.protocol, 0.5 if lane_in == lane_out else 1.0)
        for start, size in pieces(share, self._chunk, sum(self._shares[:channel])):
            yield from own.step(inward, outward, size, start, lane_out % 2 == 0)
