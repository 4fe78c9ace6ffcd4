"""A job is workloads, one after another. A workload is phases, which its ranks enter and leave."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cache, lru_cache
from itertools import zip_longest
from operator import itemgetter

from spraylab.workload import collectives
from spraylab.workload.collectives import DEFAULT_CHUNK, Algorithm
from spraylab.workload.costs import Costs
from spraylab.workload.kernels.choice import rough_messages
from spraylab.workload.live import Live
from spraylab.workload.order import topological_order
from spraylab.workload.work import (
    MAX_JOB_MESSAGES,
    Call,
    PhaseEntry,
    Tokens,
    Transfer,
    check_messages,
)

MAIN_JOB = "main"


@dataclass(frozen=True)
class Phase:
    """The same call in one or more groups of ranks, or else loose flows."""

    name: str
    calls: Sequence[Call] = ()
    flows: Sequence[Transfer] = ()
    # A rank without an entry comes straight from its previous phase.
    entries: Mapping[int, PhaseEntry] = field(default_factory=dict)
    algorithm: Algorithm = "ring"
    chunk: int = DEFAULT_CHUNK
    # How much of its flows is counts and flags.
    control_bytes: int = 0
    # Whether NCCL sends to another rail through the GPU on that rail.
    pxn: bool = True
    # In place of calls or flows: a program for each rank that has an entry.
    live: Live | None = None

    @property
    def has_kernels(self) -> bool:
        """Whether its calls run as NCCL's or DeepEP's do, and not as `transfers`."""
        return bool(self.calls) and (self.algorithm == "nccl" or bool(self.calls[0].tokens))

    @property
    def messages(self) -> int:
        """How many `transfers` yields, without making them; or about how many its kernels send."""
        if self.has_kernels:
            return sum(map(rough_messages, self.calls))
        counts = (collectives.message_count(c, self.algorithm, self.chunk) for c in self.calls)
        return len(self.flows) + sum(counts)

    @property
    def size(self) -> int:
        """The payload between its ranks."""
        return sum(flow.size for flow in self.flows) + sum(map(collectives.moved_bytes, self.calls))

    @property
    def members(self) -> list[int]:
        """The ranks that send, receive or only enter, in order."""
        ends = {rank for flow in self.flows for rank in (flow.source, flow.destination)}
        return sorted(ends.union(self.entries, *(call.group for call in self.calls)))

    def transfers(self) -> Iterator[Transfer]:
        """Made one at a time, since a large collective has millions."""
        yield from self.flows
        first = len(self.flows)
        for call in self.calls:
            yield from collectives.transfers(call, self.algorithm, self.chunk, first)
            first += collectives.message_count(call, self.algorithm, self.chunk)

    def scaled(self, sizes: float, times: float) -> "Phase":
        """With every size multiplied by `sizes`, and every start and compute time by `times`."""

        def size(value: int) -> int:
            # Something never shrinks to nothing.
            return value if sizes == 1 else max(min(value, 1), round(value * sizes))

        def call(old: Call) -> Call:
            matrix = old.matrix and [[size(value) for value in row] for row in old.matrix]
            tokens = old.tokens and _resized(old.tokens, size(old.tokens.size))
            return replace(old, size=size(old.size), matrix=matrix, tokens=tokens)

        def flow(old: Transfer) -> Transfer:
            step = old.step
            if step and step.is_compute:
                step = step._replace(cost=step.cost * times)
            return old._replace(size=size(old.size), at=old.at * times, step=step)

        if sizes == times == 1:
            return self
        return replace(
            self,
            calls=[call(old) for old in self.calls],
            flows=[flow(old) for old in self.flows],
            entries={rank: entry.scaled(times) for rank, entry in self.entries.items()},
        )


# Calls that shared their tokens still do, and so share a kernel.
@lru_cache(maxsize=256)
def _resized(tokens: Tokens, size: int) -> Tokens:
    return replace(tokens, size=size)


@dataclass(frozen=True)
class Workload:
    """One item of a scenario's traffic."""

    ranks: int
    phases: Sequence[Phase]
    # What its capture lacked, and how the replay departs from the capture.
    assumed: Sequence[str] = ()
    changes: Sequence[str] = ()
    # Ranks that should share a node, in the order in which a scheduler should place them.
    blocks: Sequence[Sequence[int]] = ()
    # How many hosts its ranks are folded onto, if fewer.
    fold: int | None = None
    repeat: int = 1
    # A round begins after `compute`. Ranks enter phases only on multiples of `align`.
    compute: float = 0.0
    align: float = 0.0
    # The earliest that its first round may begin.
    start: float = 0.0
    # Workloads of different jobs run at the same time.
    job: str = MAIN_JOB
    # Where its ranks run, if not where the scenario's do.
    hosts: Sequence[int] = ()
    # What a round trains on, and the GPUs paid for, if it is judged by that.
    samples: int = 0
    gpus: int = 0
    # For some ranks, the computing that ends a round.
    endings: Mapping[int, PhaseEntry] = field(default_factory=dict)
    # How long a round took in its capture.
    recorded: float | None = None
    # Whether a round is a step of a real job, with compute gaps of its own.
    is_step: bool = False
    # If a round is some layers of decoding, how many rounds make one token.
    rounds_a_token: float | None = None
    # Whether its gaps include the launch of each call, so that hosts must not add it again.
    is_launched: bool = False
    # What hosts add to its kernels, and whether they add it to its other calls too.
    costs: Costs | None = None
    charges_all: bool = False

    def folded(self, rank: int) -> int:
        """The job's rank on whose host this one runs."""
        return rank * self.fold // self.ranks if self.fold else rank

    def can_wait(self, phase: Phase, rail_forwarding: bool) -> bool:
        """Whether a phase's messages can be made once a rank has reached it.

        Relays and folded ranks need theirs whatever their own rank is doing.
        """
        return phase.has_kernels or not (phase.flows or rail_forwarding or self.fold)

    def check_size(self, rail_forwarding: bool) -> None:
        """Raises ValueError if its messages would not fit in memory, at once or in all."""
        counts = [(phase.messages, phase) for phase in self.phases]
        held = sum(count for count, phase in counts if not self.can_wait(phase, rail_forwarding))
        largest = max((count for count, phase in counts if not phase.has_kernels), default=0)
        check_messages(max(largest, self.repeat * held))
        check_messages(self.repeat * sum(count for count, _ in counts), MAX_JOB_MESSAGES)
        # Each rank's part in a phase is always made ahead, and takes as much as a message.
        check_messages(self.repeat * sum(len(c.group) for p in self.phases for c in p.calls))

    def entries(self) -> list[dict[int, PhaseEntry]]:
        """For each phase, every member's entry."""
        previous: dict[int, tuple[int, ...]] = {}
        result = []
        for position, phase in enumerate(self.phases):
            members = phase.members
            result.append(
                {r: phase.entries.get(r) or PhaseEntry(previous.get(r, ())) for r in members}
            )
            previous |= dict.fromkeys(members, (position,))
        return result

    def idle_time(self) -> float:
        """How long a round would take if transfers took no time. Raises ValueError if for ever."""
        # A sender need not wait for its receiver to enter.
        senders = [{c.group[0] for c in phase.calls if c.kind == "send"} for phase in self.phases]
        # A rank's entry to a phase is (phase, rank). The phase's end is (phase, -1).
        parents: dict[tuple[int, int], list[tuple[int, int]]] = {}
        entries = [*self.entries(), self.endings]
        for position, members in enumerate(entries):
            parents[position, -1] = [(position, rank) for rank in members]
            for rank, entry in members.items():
                parents[position, rank] = [
                    (n, rank if rank in senders[n] else -1) for n in entry.after
                ]
        order = topological_order(parents, itemgetter(0))
        if stuck := [event for event in parents.keys() - order if event[1] >= 0]:
            position, rank = min(stuck)
            raise ValueError(
                f"rank {rank} would never reach {self.phases[position].name!r}, because the "
                "ranks wait for each other in a circle"
            )
        starts = [max((flow.at for flow in own.flows), default=0.0) for own in self.phases] + [0.0]
        times: dict[tuple[int, int], float] = {}

        @cache
        def exits(position: int) -> dict[int, float]:
            entered = {rank: times[position, rank] for rank in entries[position]}
            return {
                rank: time
                for call in self.phases[position].calls
                for rank, time in _earliest_exits(call, entered)
            }

        def left(position: int, rank: int) -> float:
            if rank in senders[position]:
                return times[position, rank]
            return exits(position).get(rank, times[position, -1])

        for position, rank in order:
            if rank < 0:
                own = (times[event] for event in parents[position, rank])
                times[position, rank] = max(own, default=0.0) + starts[position]
                continue
            entry = entries[position][rank]
            ends = zip_longest((left(n, rank) for n in entry.after), entry.lags)
            ready = max((end + (lag or 0.0) for end, lag in ends), default=0.0)
            times[position, rank] = max(ready, entry.earliest) + entry.compute
        return self.compute + max(times.values(), default=0.0)


def _earliest_exits(call: Call, entered: Mapping[int, float]) -> Iterator[tuple[int, float]]:
    """A rank can leave once it has entered, and so have those whose data it needs."""
    times = [entered[rank] for rank in call.group]
    last = max(times)
    for own, rank in enumerate(call.group):
        needed = last
        if call.kind in ("broadcast", "scatter"):
            needed = times[call.root]
        elif call.kind in ("reduce", "gather") and own != call.root:
            needed = 0.0
        elif call.matrix is not None and not call.tokens:
            rows = zip(times, call.matrix, strict=True)
            needed = max((time for time, row in rows if row[own]), default=0.0)
        elif call.kind == "all_to_all" and call.size < len(times) and not call.tokens:
            needed = 0.0
        yield rank, max(times[own], needed)
