"""One training iteration after a GPU is lost, by nonuniform tensor parallelism (NTP) or its rivals.

Replica r is ranks r × `degree` onward, and replica 0 is the damaged one. A gradient is cut into
buckets, and each bucket into units, such as attention heads or columns.
"""

import math
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import accumulate, pairwise
from typing import Literal, NamedTuple

from spraylab.workload.collectives import split
from spraylab.workload.job import Phase, Workload
from spraylab.workload.work import Call, PhaseEntry, Transfer

Policy = Literal["healthy", "ntp", "boost", "drop", "spares"]

# Of one sample's computation.
_BACKWARD_SHARE = 2 / 3


class Loan(NamedTuple):
    """Units that an extra rank of a healthy replica computes, and a core rank synchronises."""

    extra: int
    core: int
    units: range


def ranges(units: int, ranks: int) -> list[range]:
    """The consecutive units that each rank owns, when they are shared out evenly."""
    return [range(*ends) for ends in pairwise(accumulate(split(units, ranks), initial=0))]


def loans(units: int, degree: int, reduced: int) -> list[Loan]:
    """Each extra takes its share from the ends of the fullest ranges, one unit at a time."""
    own = ranges(units, reduced)
    left = [len(span) for span in own]
    taken: Counter[tuple[int, int]] = Counter()
    for extra, share in list(enumerate(sorted(split(units, degree), reverse=True)))[reduced:]:
        for _ in range(share):
            core = left.index(max(left))
            left[core] -= 1
            taken[core, extra] += 1
    result = []
    for (core, extra), count in sorted(taken.items()):
        start = own[core].start + left[core]
        result.append(Loan(extra, core, range(start, start + count)))
        left[core] += count
    return result


@dataclass(frozen=True)
class Iteration:
    """A job that has lost a GPU. `reduced` is the tensor degree left to the damaged replica."""

    policy: Policy
    replicas: int
    degree: int
    reduced: int
    # The bytes of one tensor group's gradient.
    gradient: int
    # A healthy replica's time for its whole batch.
    compute: float
    batch: int
    boost: float
    units: int
    buckets: int

    @property
    def is_nonuniform(self) -> bool:
        """Whether the damaged replica carries on with fewer GPUs than the others."""
        return self.policy in ("ntp", "boost")

    @property
    def running(self) -> int:
        """How many replicas take part."""
        return self.replicas - (self.policy == "drop")

    @property
    def ranks(self) -> int:
        """Of the running replicas, including any GPUs that are lost or idle."""
        return self.running * self.degree

    @property
    def unit_bytes(self) -> int:
        """The gradient of one unit in one bucket, rounded down."""
        return self.gradient // (self.units * self.buckets)

    @property
    def damaged_pace(self) -> float:
        """Its time for a sample over a healthy replica's. The rank with most units sets it."""
        if not self.is_nonuniform:
            return 1.0
        pace = math.ceil(self.units / self.reduced) / math.ceil(self.units / self.degree)
        return max(1.0, pace / self.boost) if self.policy == "boost" else pace

    @property
    def damaged_batch(self) -> int:
        """The most whole samples that hold nobody up."""
        return max(1, math.floor(self.batch / self.damaged_pace + 1e-9))

    def members(self, replica: int) -> range:
        """The GPUs that are lost, or idle, are a damaged replica's last."""
        first = replica * self.degree
        return range(
            first, first + (self.reduced if self.is_nonuniform and not replica else self.degree)
        )


def iteration_workload(job: Iteration) -> Workload:
    """For each bucket: its backward pass, any resharding, its AllReduce and the way back."""
    phases: list[Phase] = []
    # For each rank, its latest phase of each kind.
    latest: dict[str, dict[int, int]] = defaultdict(dict)

    def add(kind: str, bucket: int, phase: Phase, ranks: Sequence[int], *after: str) -> None:
        entries = {
            rank: PhaseEntry(
                tuple(latest[own][rank] for own in (kind, *after) if rank in latest[own]),
                _compute(job, rank, bucket) if kind == "backward" else 0.0,
            )
            for rank in ranks
        }
        latest[kind] |= dict.fromkeys(ranks, len(phases))
        phases.append(Phase(f"{kind} {bucket}", phase.calls, phase.flows, entries))

    everyone = [rank for replica in range(job.running) for rank in job.members(replica)]
    gather, sync = Phase("", flows=list(_reshards(job))), Phase("", list(_rings(job)))
    back = Phase(
        "", flows=[t._replace(source=t.destination, destination=t.source) for t in gather.flows]
    )
    for bucket in range(1, job.buckets + 1):
        add("backward", bucket, Phase(""), everyone)
        if gather.flows:
            add("reshard", bucket, gather, gather.members, "backward")
        add("sync", bucket, sync, sync.members, "backward", "reshard")
        if gather.flows:
            add("return", bucket, back, back.members, "reshard", "sync")
    size = job.unit_bytes * job.units * job.buckets
    return Workload(
        job.ranks,
        phases,
        changes=[f"the gradient was rounded to {size:,} bytes, whole units"]
        * (size != job.gradient),
        blocks=[range(r * job.degree, (r + 1) * job.degree) for r in range(job.running)],
        is_step=True,
        samples=(job.running - 1) * job.batch + job.damaged_batch,
        gpus=(job.replicas + (job.policy == "spares")) * job.degree,
    )


def _compute(job: Iteration, rank: int, bucket: int) -> float:
    """Buckets become ready one by one, during the last sample's backward pass."""
    is_damaged = rank < job.degree
    sample = job.compute / job.batch * (job.damaged_pace if is_damaged else 1)
    before = (job.damaged_batch if is_damaged else job.batch) - _BACKWARD_SHARE
    return sample * (_BACKWARD_SHARE / job.buckets + before * (bucket == 1))


def _reshards(job: Iteration) -> Iterator[Transfer]:
    lent = loans(job.units, job.degree, job.reduced) if job.is_nonuniform else []
    for replica in range(1, job.running):
        ranks = job.members(replica)
        for extra, core, units in lent:
            size, offset = len(units) * job.unit_bytes, units.start * job.unit_bytes
            yield Transfer(ranks[extra], ranks[core], size, offset=offset)


def _rings(job: Iteration) -> Iterator[Call]:
    for index, units in enumerate(ranges(job.units, len(job.members(0)))):
        group = [job.members(replica)[index] for replica in range(job.running)]
        yield Call("all_reduce", group, len(units) * job.unit_bytes)
