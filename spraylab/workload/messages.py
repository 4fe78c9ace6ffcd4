"""Turns one phase's transfers into messages: over the fabric, inside a node, or through a relay."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import accumulate

from spraylab.base.errors import SpraylabError
from spraylab.fabric.topology import Topology
from spraylab.wire.mrc import MAX_MESSAGE_BYTES
from spraylab.workload.costs import Costs
from spraylab.workload.job import Phase
from spraylab.workload.kernels.tuning import NODE_CHANNELS
from spraylab.workload.program import Send
from spraylab.workload.work import LocalWork


@dataclass(frozen=True)
class PlacedPhase:
    """A phase, with the host of each rank. It is phase `index` of the run."""

    phase: Phase
    index: int
    hosts: Sequence[int]
    topology: Topology
    rail_forwarding: bool
    costs: Costs | None
    first_number: int


class Messages:
    """A relayed transfer is three messages: the copy, the write, and word that it is done."""

    def __init__(self, placed: PlacedPhase) -> None:
        self._placed = placed
        # By rank.
        self.sends: dict[int, list[Send]] = defaultdict(list)
        self.receives: dict[int, list[int]] = defaultdict(list)
        # By host, as in `RankProgram`.
        self.relays: dict[int, list[Send]] = defaultdict(list)
        self.incoming: dict[int, list[tuple[int, int]]] = defaultdict(list)
        self.polled: dict[int, dict[int, int]] = defaultdict(dict)
        self.fabric_bytes = self.scale_up_bytes = 0
        phase, hosts, first = placed.phase, placed.hosts, placed.first_number
        # The number of each transfer's first message, and then of whatever comes after them all.
        self._numbers = list(range(first, first + phase.messages + 1))
        # The host that each relayed transfer starts from, by position.
        self._relayed: dict[int, int] = {}
        if placed.rail_forwarding:
            for position, transfer in enumerate(phase.transfers()):
                if len(self._route(hosts[transfer.source], hosts[transfer.destination])) > 2:
                    self._relayed[position] = hosts[transfer.source]
            counts = (3 if position in self._relayed else 1 for position in range(phase.messages))
            self._numbers = list(accumulate(counts, initial=first))
        self.count = self._numbers[-1] - first
        self._add_transfers()

    def crossing(self) -> Counter[tuple[int, int]]:
        """How many cross the fabric, from each host to each."""
        return Counter((source, host) for host, own in self.incoming.items() for source, _ in own)

    def _end(self, position: int, host: int) -> int:
        """The message that ends a transfer at this host, which is one of its two."""
        if position not in self._relayed:
            return self._numbers[position]
        return self._numbers[position] + (2 if self._relayed[position] == host else 1)

    def _add_transfers(self) -> None:
        placed, numbers, relayed = self._placed, self._numbers, self._relayed
        hosts, index, share_node = placed.hosts, placed.index, placed.topology.share_node
        # Millions of messages share a few sizes, and need not each have an object for it.
        sizes: dict[int, int] = {}
        for position, transfer in enumerate(placed.phase.transfers()):
            source, destination, size, waits, needs, at, _, _, step = transfer
            number, size = numbers[position], sizes.setdefault(size, size)
            route = self._route(hosts[source], hosts[destination])
            arrival = number + 1 if position in relayed else number
            after = tuple([self._end(earlier, route[0]) for earlier in waits])
            if placed.costs:
                at = placed.costs.launch
                step = host_work(placed.costs, size, not share_node(route[0], route[-1]))
            if step and step.consumes is not None:
                step = step._replace(consumes=numbers[step.consumes] + (step.consumes in relayed))
            if step and step.polled and not share_node(*route[-2:]):
                self.polled[route[-1]][arrival] = size
            needs = len(after) if needs is None else needs
            send = Send(number, route[1], size, after, needs, at, index, False, step)
            self.sends[source].append(self._carry(route[0], send))
            if position in relayed:
                onward = Send(arrival, route[2], size, (number,), 1, 0.0, index)
                word = Send(arrival + 1, route[0], 0, (arrival,), 1, 0.0, index)
                self.relays[route[1]] += [self._carry(route[1], s) for s in (onward, word)]
                self.receives[source].append(word.number)
            self.receives[destination].append(arrival)

    def _route(self, source: int, destination: int) -> tuple[int, ...]:
        if self._placed.rail_forwarding:
            relay = self._placed.topology.on_rail_of(source, destination)
            if relay not in (source, destination):
                return source, relay, destination
        return source, destination

    def _carry(self, host: int, send: Send) -> Send:
        """Choose how it travels, and count it there."""
        if self._placed.topology.share_node(host, send.peer):
            self.scale_up_bytes += send.size if host != send.peer else 0
            costs = self._placed.costs
            return send._replace(inside_node=True, share=costs.scale_up_share if costs else 1.0)
        if send.size > MAX_MESSAGE_BYTES:
            raise SpraylabError(
                f"{self._placed.phase.name} has a message of {send.size:,} bytes, and MRC's limit "
                f"is {MAX_MESSAGE_BYTES:,}; shrink it with --set traffic.scale=FACTOR"
            )
        self.fabric_bytes += send.size
        self.incoming[send.peer].append((host, send.number))
        return send


def host_work(costs: Costs, size: int, is_remote: bool) -> LocalWork:
    """With no channels to follow, a piece is taken to have all of a node's."""
    copying = size / (costs.reduce_rate * NODE_CHANNELS)
    return LocalWork(costs.step + copying + (costs.post + costs.message + costs.flush) * is_remote)


class LaterMessages:
    """Those of a phase that are made only when a rank reaches it. Each rank takes its own away."""

    def __init__(self, placed: PlacedPhase) -> None:
        self._placed = placed
        self._shares: dict[int, tuple[list[Send], list[int]]] | None = None

    def __call__(self, rank: int) -> tuple[list[Send], list[int]]:
        """What the rank sends, and the numbers of what it receives."""
        if self._shares is None:
            made = Messages(self._placed)
            ranks = made.sends.keys() | made.receives.keys()
            self._shares = {own: (made.sends[own], made.receives[own]) for own in ranks}
        return self._shares.pop(rank, ([], []))
