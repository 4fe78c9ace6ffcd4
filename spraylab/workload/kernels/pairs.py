"""NCCL's sends and receives, of which it makes AllToAll, Gather and Scatter.

A rank deals with the other nodes in a fixed order, several at a time. With PXN, a chunk for another
rail first goes to the GPU in the sender's node that is on that rail, whose NIC passes it on.
"""

import math
from collections.abc import Iterator
from itertools import product

from spraylab.workload.collectives import pair_bytes, pieces, split
from spraylab.workload.kernels.connection import FORMATS, SLOTS, Channel, Connection
from spraylab.workload.kernels.kernel import Kernel, Site, Thread
from spraylab.workload.kernels.tuning import channels_of
from spraylab.workload.work import Call, Protocol, Tuning

_NETWORK_CHUNK = 2**17
_MOST_FOR_LL = 2**14
# What NCCL expects of one channel, in bytes a microsecond.
_CHANNEL_RATE = 14e3


def node_order(nodes: int) -> list[int]:
    """How many nodes further on each batch of peers is: the triangular numbers, wrapped round."""
    power = 1 << (nodes - 1).bit_length()
    return [offset for turn in range(power) if (offset := turn * (turn + 1) // 2 % power) < nodes]


class Pairs(Kernel):
    """A thread for each channel and each GPU of a peer node, to send, to receive and to relay."""

    name = "nccl"

    def __init__(self, call: Call, site: Site, given: Tuning, pxn: bool) -> None:
        super().__init__(call, site)
        self._given, self._pxn = given, pxn
        self._order = node_order(len(site.members))
        channels = given.channels or channels_of(site)
        parts = 1 << (math.ceil(site.nic_rate / _CHANNEL_RATE) - 1).bit_length()
        parts = channels if len(self._order) == 1 else parts
        while parts > 1 and parts * len(self._order) > channels:
            parts //= 2
        # How many channels one message may use, and how many nodes are served at once.
        self._parts, self._batches = parts, min(len(self._order), channels // parts)
        self._widest = max(map(len, site.members))
        self._on_rail = {
            place: r for r, place in enumerate(zip(site.nodes, site.rails, strict=True))
        }
        self._chunk = _NETWORK_CHUNK if len(self._order) > 1 else FORMATS["simple"].slot
        self.steps = 2 if pxn and self._widest > 1 and len(self._order) > 1 else 1
        typical = call.size // (self.ranks if call.kind in ("all_to_all", "scatter") else 1)
        self.tuning = Tuning(
            None, self._protocol(typical, len(self._order) > 1), self._parts * self._batches
        )

    def threads(self, rank: int) -> Iterator[Thread]:
        local = self.site.members[self.site.nodes[rank]]
        for batch, part in product(range(self._batches), range(self._parts)):
            for turn in range(self._widest):
                yield self._send(rank, batch, turn, part)
                yield self._receive(rank, batch, turn, part)
            for source in local if self._pxn else ():
                yield self._forward(rank, source, batch, part)

    def _peers(self, rank: int, batch: int, turn: int, way: int) -> Iterator[int]:
        """Those that it sends to, or with a `way` of -1 receives from."""
        site = self.site
        place = (site.places[rank] + way * turn) % self._widest
        for offset in self._order[batch :: self._batches]:
            members = site.members[(site.nodes[rank] + way * offset) % len(site.members)]
            if place < len(members) and members[place] != rank:
                yield members[place]

    def _relay(self, source: int, destination: int) -> int:
        """The rank whose NIC or scale-up link reaches the destination."""
        nodes, rails = self.site.nodes, self.site.rails
        if not self._pxn or nodes[source] == nodes[destination]:
            return source
        return self._on_rail.get((nodes[source], rails[destination]), source)

    def _send(self, rank: int, batch: int, turn: int, part: int) -> Thread:
        for peer in self._peers(rank, batch, turn, 1):
            relay = self._relay(rank, peer)
            yield from self._carry(rank, rank, peer, part, None, peer if relay == rank else relay)

    def _receive(self, rank: int, batch: int, turn: int, part: int) -> Thread:
        for peer in self._peers(rank, batch, turn, -1):
            yield from self._carry(rank, peer, rank, part, self._relay(peer, rank), None)

    def _forward(self, rank: int, source: int, batch: int, part: int) -> Thread:
        site = self.site
        for offset in self._order[batch :: self._batches] if source != rank else ():
            node = (site.nodes[rank] + offset) % len(site.members)
            peer = self._on_rail.get((node, site.rails[rank]), rank)
            if peer != rank:
                yield from self._carry(rank, source, peer, part, source, peer)

    def _protocol(self, size: int, is_remote: bool) -> Protocol:
        """Sends have no LL128, and by default no buffers for LL over the network."""
        given = self._given.protocol
        is_small = size <= _MOST_FOR_LL * self._parts and not is_remote
        return "ll" if given == "ll" or (is_small and not given) else "simple"

    def _carry(
        self, rank: int, source: int, target: int, part: int, before: int | None, after: int | None
    ) -> Thread:
        """The rank's work on one part of a message, which goes from `before` to `after`."""
        whole = pair_bytes(self.call, source, target)
        is_remote = self.site.nodes[source] != self.site.nodes[target]
        protocol = self._protocol(whole, is_remote)
        chunk = min(self._chunk, FORMATS[protocol].slot)
        parts = min(self._parts, -(-whole * (2 if len(self._order) > 1 else 8) // chunk))
        if part >= parts:
            return
        shares = split(whole, parts)
        if protocol == "simple" and is_remote:
            # Smaller chunks let a short message reach the NIC sooner.
            chunk //= 4 if whole < chunk else 2 if whole < SLOTS * chunk else 1
        count = -(-shares[part] // chunk)
        # A lone send is buffered whole, since nothing here says which are batched with a receive.
        window = count if self.call.kind == "send" else SLOTS
        site, lanes = self.site, self._parts * self._widest * len(self._order)
        lane = (site.nodes[target] * self._widest + site.places[source]) * self._parts + part
        sources, targets = (
            [] if peer is None else [Connection(peer, lane, lanes, count, window)]
            for peer in (before, after)
        )
        own = Channel(site, rank, protocol)
        for start, size in pieces(shares[part], chunk, sum(shares[:part])):
            yield from own.step(sources, targets, size, start, by_gpu=not (sources and targets))
