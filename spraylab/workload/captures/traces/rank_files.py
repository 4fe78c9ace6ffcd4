"""Puts together a trace that has one file, or several successive ones, for each rank."""

import re
from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import pairwise
from typing import Any

from spraylab.workload.captures.model import MAX_RANKS, Operation, Trace
from spraylab.workload.captures.source import Source
from spraylab.workload.captures.traces.trace_fields import blaming, check_count

_LABELLED_RANK = re.compile(r"(?:rank|worker)[-_=.]?([0-9]+)", re.IGNORECASE)


@dataclass(kw_only=True)
class RankFile:
    source: Source
    operations: list[Operation]
    rank: int | None = None
    ranks: int | None = None
    process: int | None = None
    # When the recording began and ended, on a clock that one process keeps.
    period: tuple[float, float] | None = None
    steps: Collection[int] = ()
    assumed: list[str] = field(default_factory=list)
    # Figures that add up over files.
    counts: Counter[str] = field(default_factory=Counter)


def read_all(files: Iterable[RankFile]) -> list[RankFile]:
    """Stops reading as soon as there is too much."""
    read, count = [], 0
    for file in files:
        count += len(file.operations)
        with blaming(file.source):
            check_count(count)
        read.append(file)
    return read


def assemble(
    format_name: str, files: Sequence[RankFile], details: Mapping[str, Any], if_empty: str
) -> Trace:
    if not any(file.operations for file in files):
        causes = [if_empty, *(c for c in files[0].assumed if c.endswith("left out"))]
        raise files[0].source.error(f"it records no communication; {'; '.join(causes)}")
    ranks = _world_size(files)
    by_rank: defaultdict[int, list[RankFile]] = defaultdict(list)
    counts: Counter[str] = Counter()
    for file in files:
        rank = _rank_by_name(file, alone=len(files) == 1) if file.rank is None else file.rank
        if rank >= (ranks or MAX_RANKS):
            raise file.source.error(f"it is of rank {rank}, but the job has {ranks} ranks")
        by_rank[rank].append(file)
        counts.update(file.counts)
    assumed = [clause for file in files for clause in file.assumed]
    if len(by_rank) < len(files):
        assumed.append("a rank's successive files are joined without the time between them")
    if ranks is None and len(by_rank) > 1:
        ranks = max([*by_rank, *_named_ranks(files)]) + 1
        assumed.append("the job has no rank above the highest that its files name")
    return Trace(
        format=format_name,
        ranks=ranks,
        operations={rank: _joined(rank, by_rank[rank]) for rank in sorted(by_rank)},
        assumed=tuple(dict.fromkeys(assumed)),
        details={**details, **counts},
    )


def _named_ranks(files: Sequence[RankFile]) -> set[int]:
    operations = [operation for file in files for operation in file.operations]
    groups = {id(o.group): o.group for o in operations if o.group}.values()
    return {o.peer for o in operations if o.peer is not None}.union(*groups)


def _world_size(files: Sequence[RankFile]) -> int | None:
    stated = [file for file in files if file.ranks is not None]
    for first, second in pairwise(stated):
        if first.ranks != second.ranks:
            raise second.source.error(
                f"its job has {second.ranks} ranks, but that of {first.source.path.name} has "
                f"{first.ranks}; keep each job's files in a folder of their own"
            )
    return stated[0].ranks if stated else None


def _rank_by_name(file: RankFile, alone: bool) -> int:
    name = file.source.name
    numbers = _LABELLED_RANK.findall(name) or re.findall("[0-9]+", name)
    # Larger numbers are timestamps.
    plausible = [int(number) for number in numbers if int(number) < MAX_RANKS]
    if plausible and not (alone and plausible[-1] >= (file.ranks or MAX_RANKS)):
        file.assumed.append("ranks are taken from the file names")
        return plausible[-1]
    if not alone:
        raise file.source.error("neither it nor its name gives its rank; put rank<N> in the name")
    file.assumed.append("the rank is not recorded, and is taken to be 0")
    return 0


def _joined(rank: int, files: list[RankFile]) -> list[Operation]:
    files.sort(key=lambda file: (file.period or (0, 0), min(file.steps, default=0)))
    for earlier, later in pairwise(files):
        _check_successive(rank, earlier, later)
    joined = list(files[0].operations)
    last = _unawaited(joined, 0)
    for file in files[1:]:
        offset = len(joined)
        shifted: dict[int, tuple[int, ...]] = {}
        for operation in file.operations:
            if id(operation.after) not in shifted:
                shifted[id(operation.after)] = tuple(offset + p for p in operation.after) or last
            joined.append(replace(operation, after=shifted[id(operation.after)]))
        last = _unawaited(file.operations, offset) or last
    return joined


def _unawaited(operations: Sequence[Operation], offset: int) -> tuple[int, ...]:
    awaited = set[int]().union(*{id(o.after): o.after for o in operations}.values())
    return tuple(offset + p for p in range(len(operations)) if p not in awaited)


def _check_successive(rank: int, earlier: RankFile, later: RankFile) -> None:
    in_order = []
    if earlier.steps and later.steps:
        in_order.append(max(earlier.steps) < min(later.steps))
    if earlier.period and later.period:
        in_order.append(earlier.period[1] <= later.period[0] and earlier.period != later.period)
    if earlier.process != later.process:
        cause = "come from different processes, so from different jobs"
    elif not in_order or not all(in_order):
        cause = "are not successive steps"
    else:
        return
    raise later.source.error(
        f"it and {earlier.source.path.name} are both of rank {rank}, but {cause}; remove one"
    )
