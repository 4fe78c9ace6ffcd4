"""Turns programs whose calls name a kind of group into the operations of each rank."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

from spraylab.captures.model import MAX_RANKS, POINT_TO_POINT, Operation, OperationKind
from spraylab.captures.traces.fields import MAX_OPERATIONS
from spraylab.formats.source import ContentError

RANK_ORDER = "ranks are numbered as Megatron does: by tensor, expert, data and then pipeline group"
NOTHING_SENT = "calls of size 0, or on a group of one rank, are left out"


@dataclass(frozen=True)
class Layout:
    """The degree of each kind of parallelism. Expert groups are parts of the data groups."""

    tensor: int
    expert: int
    data: int
    pipeline: int

    def __post_init__(self) -> None:
        if self.data % self.expert:
            raise ContentError(f"expert groups of {self.expert} do not divide {self.data} replicas")
        if self.ranks > MAX_RANKS:
            raise ContentError(f"the job has over {MAX_RANKS:,} ranks")

    @property
    def ranks(self) -> int:
        """How many the job has."""
        return self.tensor * self.data * self.pipeline

    def group(self, name: str, rank: int = 0) -> range:
        """The rank's group of this kind."""
        tensor, expert, stage = self.tensor, self.expert, self.tensor * self.data
        if name == "embedding":
            # The first and last stages share the embedding's weights.
            return self.group("pp", rank)[:: max(1, self.pipeline - 1)]
        stride, count = {
            "tp": (1, tensor),
            "dp": (tensor, self.data),
            "ep": (tensor, expert),
            "ep_dp": (tensor * expert, self.data // expert),
            "ep_tp": (1, tensor * expert),
            "pp": (stage, self.pipeline),
            "all": (1, self.ranks),
        }[name]
        first = rank - rank // stride % count * stride
        return range(first, first + stride * count, stride)

    def call(self, kind: OperationKind, size: int, name: str) -> Operation | None:
        """A call whose size is its larger buffer; None if it would send nothing."""
        members = len(self.group(name))
        if members == 1 or not (size or kind == "barrier"):
            return None
        size = -(-size // members) if kind == "all_gather" else size
        return Operation(kind, size, name, peer=0 if kind in ("broadcast", "reduce") else None)


class Job(NamedTuple):
    """`operations` and `obstacle` as in `Trace`."""

    operations: dict[int, list[Operation]]
    obstacle: str | None


def expand(stages: Sequence[Sequence[Operation]], layout: Layout) -> Job:
    """Every rank's operations, or only those of rank 0 if there would be too many.

    Each pipeline stage has a program. A `peer` in it is a position in the call's group.
    """
    per_stage = layout.ranks // len(stages)
    total = per_stage * sum(map(len, stages))
    if not total:
        raise ContentError("it has no call that sends anything to another rank")
    if total > MAX_OPERATIONS:
        longest = max(map(len, stages))
        obstacle = (
            f"its {layout.ranks:,} ranks make {total:,} calls in all, and the limit is "
            f"{MAX_OPERATIONS:,}; so long a program fits on at most "
            f"{MAX_OPERATIONS // longest:,} ranks, so generate it for fewer ranks or layers"
        )
        return Job(_of_ranks(stages[0], range(1), layout), obstacle)
    operations: dict[int, list[Operation]] = {}
    for number, program in enumerate(stages):
        ranks = range(number * per_stage, (number + 1) * per_stage)
        operations |= _of_ranks(program, ranks, layout)
    return Job(operations, None)


def _of_ranks(
    program: Sequence[Operation], ranks: range, layout: Layout
) -> dict[int, list[Operation]]:
    names = [call.group_name for call in program]
    distinct = set(names)
    # The members of a group share its operations.
    shared: dict[tuple[str, range], list[Operation]] = {}
    operations = {}
    for rank in ranks:
        own = {}
        for name in distinct:
            group = layout.group(name, rank)
            if (name, group) not in shared:
                members = tuple(group)
                calls = (call for call in program if call.group_name == name)
                shared[name, group] = [_placed(call, members) for call in calls]
            own[name] = iter(shared[name, group])
        operations[rank] = [next(own[name]) for name in names]
    return operations


def _placed(call: Operation, group: tuple[int, ...]) -> Operation:
    peer = None if call.peer is None else group[call.peer]
    return replace(call, group=None if call.kind in POINT_TO_POINT else group, peer=peer)
