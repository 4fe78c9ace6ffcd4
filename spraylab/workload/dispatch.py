"""One expert-parallel dispatch, token by token: bulk-synchronous, or with UBEP's techniques.

The result is transfers between ranks, and steps of work on a rank, each waiting for others.
Receivers poll memory, as on a load/store fabric, so nothing leans on the NIC's order of messages.
"""

from collections import Counter, defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Literal, NamedTuple

from spraylab.base.grouping import grouped
from spraylab.workload.job import Phase
from spraylab.workload.program import BLOCK_BYTES, FLAG_BYTES
from spraylab.workload.work import LocalWork, Transfer

# How a receiver learns that a token is whole.
Flag = Literal["separate", "block", "sentinel"]


@dataclass(frozen=True)
class DispatchKernel:
    """Its costs are inputs, in microseconds of one core."""

    overlap: bool
    flag: Flag
    even_loads: bool
    hop_aware: bool
    cores: int
    outstanding: int
    token_cost: float
    count_cost: float
    pack_cost: float
    reset_cost: float
    barrier_cost: float

    def wire_bytes(self, token_bytes: int) -> int:
        """A token's size as it is sent, with a flag in each block if the kernel has those."""
        blocks = -(-token_bytes // (BLOCK_BYTES - FLAG_BYTES))
        return token_bytes + blocks * FLAG_BYTES * (self.flag == "block")

    def counting_cores(self, experts: int, copies: int) -> int:
        """With overlap, so many that counting and sending take about as long."""
        counting, sending = self.count_cost * experts, self.token_cost * copies
        share = counting / (counting + sending) if counting else 0
        return min(self.cores - 1, max(1, round(self.cores * share)))


def assign_cores(
    tokens: Sequence[Sequence[int]], cores: int, hops: Callable[[int], int] | None
) -> list[list[int]]:
    """Given the ranks that each token goes to, those that each core writes to, in order.

    A core takes whole tokens in turn. Given `hops`, copies are dealt singly, the farthest first,
    so that each core has an equal share of every distance.
    """
    if hops:
        copies = sorted((rank for token in tokens for rank in token), key=lambda r: -hops(r))
        return [copies[core::cores] for core in range(cores)]
    return [[rank for token in tokens[core::cores] for rank in token] for core in range(cores)]


class _Token(NamedTuple):
    # Its place in its core's sequence, which is roughly the order of arrival.
    turn: int
    source: int
    transfer: int


class Dispatch:
    """`batches[rank]` has the experts that each of that rank's tokens chose.

    A combine sends each copy back. Its receivers know what to expect, so nothing is counted.
    """

    def __init__(
        self,
        kernel: DispatchKernel,
        batches: Sequence[Sequence[Sequence[int]]],
        owners: Sequence[int],
        token_bytes: int,
        hops: Callable[[int, int], int],
        is_combine: bool = False,
    ) -> None:
        self._is_combine = is_combine
        self._kernel = kernel
        self._ranks = range(len(batches))
        self._experts = len(owners)
        self._owned = Counter(owners)
        self._token_bytes = token_bytes
        self._transfers: list[Transfer] = []
        self._control_bytes = 0
        # For each receiver: its tokens, and the counts and the flag from each source.
        self._tokens: dict[int, list[_Token]] = defaultdict(list)
        self._counts: dict[int, dict[int, int]] = defaultdict(dict)
        self._flags: dict[int, dict[int, int]] = defaultdict(dict)
        sent = []
        by_rank = [[[owners[expert] for expert in token] for token in batch] for batch in batches]
        if is_combine:
            homes = grouped((to, [r]) for r, own in enumerate(by_rank) for t in own for to in t)
            # Each rank starts with its neighbour's, so that they do not all write to one at once.
            by_rank = [sorted(homes.get(r, []), key=lambda to: to[0] <= r) for r in self._ranks]
        for rank, targets in enumerate(by_rank):
            distance = (lambda to, rank=rank: hops(rank, to)) if kernel.hop_aware else None
            if kernel.even_loads:
                targets = [[to] for token in targets for to in token]
            sent.append(self._send(rank, targets, distance))
        for rank, (busy, counters) in enumerate(sent):
            self._receive(rank, busy, counters)

    def phase(self, name: str) -> Phase:
        """The whole dispatch, with each rank's own work as empty transfers to itself."""
        return Phase(name, flows=self._transfers, control_bytes=self._control_bytes)

    def _add(self, transfer: Transfer) -> int:
        self._transfers.append(transfer)
        return len(self._transfers) - 1

    def _work(
        self,
        rank: int,
        after: Sequence[int],
        cost: float = 0.0,
        milestone: str | None = None,
        consumes: int | None = None,
    ) -> int:
        step = LocalWork(cost, milestone, consumes=consumes)
        return self._add(Transfer(rank, rank, 0, tuple(after), step=step))

    def _write(self, rank: int, to: int, size: int, control: int, after: int) -> int:
        self._control_bytes += control * (rank != to)
        return self._add(Transfer(rank, to, size, (after,), step=LocalWork(polled=True)))

    def _signal(self, rank: int, after: int, heard: dict[int, dict[int, int]]) -> None:
        """To every rank, a word for each of its experts."""
        for to in self._ranks:
            size = FLAG_BYTES * max(1, self._owned[to])
            heard[to][rank] = self._write(rank, to, size, size, after)

    def _send(
        self, rank: int, targets: list[list[int]], hops: Callable[[int], int] | None
    ) -> tuple[list[list[int]], int]:
        """Returns the last work of each core, and how many cores count."""
        kernel = self._kernel
        counters = senders = kernel.cores
        if kernel.overlap and not self._is_combine:
            counters = kernel.counting_cores(self._experts, sum(map(len, targets)))
            senders -= counters
        issued, writes = [], []
        for own in assign_cores(targets, senders, hops):
            last, written = self._run_core(rank, own)
            issued.append(last)
            writes += written
        milestone = None if self._is_combine else "issued"
        all_issued = self._work(rank, [n for last in issued for n in last], milestone=milestone)
        counting = kernel.count_cost * self._experts / counters
        landed = all_issued
        if kernel.flag == "separate":
            # A flag may leave only once the data is known to be there.
            landed = self._work(rank, [all_issued, *writes], kernel.barrier_cost)
        if self._is_combine:
            if kernel.flag == "separate":
                self._signal(rank, landed, self._flags)
            return issued, counters
        counted = self._work(rank, [] if kernel.overlap else [landed], counting, "counted")
        self._signal(rank, counted, self._counts)
        if kernel.flag == "separate" and kernel.overlap:
            self._signal(rank, landed, self._flags)
        return issued + [[counted]] * (kernel.cores - senders), counters

    def _run_core(self, rank: int, targets: list[int]) -> tuple[list[int], list[int]]:
        kernel, last, writes = self._kernel, list[int](), list[int]()
        size = kernel.wire_bytes(self._token_bytes)
        for turn, to in enumerate(targets):
            window = [writes[-kernel.outstanding]] if turn >= kernel.outstanding else []
            last = [self._work(rank, last + window, kernel.token_cost)]
            writes.append(self._write(rank, to, size, size - self._token_bytes, last[0]))
            self._tokens[to].append(_Token(turn, rank, writes[-1]))
        return last, writes

    def _receive(self, rank: int, cores: list[list[int]], counters: int) -> None:
        kernel = self._kernel
        waits_for_flags = self._is_combine and not kernel.overlap
        heard = list((self._flags if waits_for_flags else self._counts)[rank].values())
        if heard and not kernel.overlap:
            heard = [self._work(rank, heard, kernel.barrier_cost)]
        if self._is_combine:
            offsets = self._work(rank, heard)
        else:
            counting = kernel.count_cost * self._experts / counters
            offsets = self._work(rank, heard, counting, "offsets")
        cost = kernel.pack_cost + kernel.reset_cost * (kernel.flag == "sentinel")
        for number, token in enumerate(sorted(self._tokens[rank])):
            if kernel.flag != "separate":
                signs = [token.transfer]
            else:
                signs = [self._flags[rank][token.source]] if kernel.overlap else []
            core = number % kernel.cores
            after = [*cores[core], offsets, *signs]
            cores[core] = [self._work(rank, after, cost, consumes=token.transfer)]
        milestone = "combined" if self._is_combine else "packed"
        self._work(rank, [offsets, *(n for last in cores for n in last)], milestone=milestone)
