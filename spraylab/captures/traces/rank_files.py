"""Puts together a trace that has one file, or several successive ones, for each rank."""

import re
from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import pairwise
from typing import Any

from spraylab.base.grouping import grouped
from spraylab.captures.model import MAX_RANKS, Operation, Timeline, Trace
from spraylab.captures.traces.fields import check_count
from spraylab.captures.traces.joining import join
from spraylab.captures.traces.left_out import LeftOut
from spraylab.formats.source import Source, name_shape, some_names

_LABELLED_RANK = re.compile(r"(?:rank|worker)[-_=.]?([0-9]+)", re.IGNORECASE)


@dataclass(kw_only=True)
class RankFile:
    """What a reader found for one rank in one file. None stands for what it does not say."""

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
    recorded_names: Mapping[str, Counter[str]] = field(default_factory=dict)
    left_out: LeftOut = field(default_factory=LeftOut)
    # Whether it is only one rank's part of its file.
    merged: bool = False
    # Its times, and those of the operations, count from `base`.
    timeline: Timeline = field(default_factory=Timeline)
    base: float = 0.0
    # As in `Trace`.
    by_nccl: bool = False
    timed_by_kernels: bool = False


def read_all(files: Iterable[RankFile]) -> list[RankFile]:
    """The files that belong to the job, each once. Stops reading as soon as there is too much."""
    read, count = [], 0
    for file in files:
        count += len(file.operations)
        with file.source.naming_errors():
            check_count(count)
        read.append(file)
    return _without_copies(_without_other_processes(read))


def _without_other_processes(files: list[RankFile]) -> list[RankFile]:
    """Other processes, such as a server's front end, write traces into the same folder."""
    active = [file for file in files if file.operations or file.left_out]
    if not active:
        return files
    shapes = {name_shape(file.source.path) for file in active}
    ranks = active[0].ranks or MAX_RANKS
    kept, others = [], []
    for file in files:
        named = name_shape(file.source.path) in shapes and rank_in_name(file.source) in range(ranks)
        if file.operations or file.left_out or file.rank is not None or named:
            kept.append(file)
        else:
            others.append(file.source.path)
    if others:
        kept[0].assumed.append(f"left out {some_names(others)}, with no rank and no calls")
    return kept


def _without_copies(files: list[RankFile]) -> list[RankFile]:
    """A merged trace often lies beside the files that it was made from."""
    own_files = grouped((file.rank, file) for file in files if not file.merged)
    copies = set()
    for part in (file for file in files if file.merged):
        if same := [file for file in own_files[part.rank] if _overlap(file, part)]:
            whole = sum(len(file.operations) for file in same) >= len(part.operations)
            copies |= {id(part)} if whole else set(map(id, same))
            clause = f"calls both in {part.source.path.name} and in a rank's own file count once"
            (same[0] if whole else part).assumed.append(clause)
    return [file for file in files if id(file) not in copies]


def _overlap(first: RankFile, second: RankFile) -> bool:
    if not (first.period and second.period):
        return not (first.period or second.period)
    return first.period[0] <= second.period[1] and second.period[0] <= first.period[1]


def assemble(files: Sequence[RankFile], details: Mapping[str, Any], if_empty: str) -> Trace:
    """The trace of the job. `if_empty` says what to do about files with no communication at all."""
    left_out = LeftOut()
    names: defaultdict[str, Counter[str]] = defaultdict(Counter)
    for file in files:
        left_out.update(file.left_out)
        for name, total in file.recorded_names.items():
            names[name].update(total)
    if not any(file.operations for file in files):
        raise files[0].source.error(left_out.refusal(if_empty))
    if names:
        details = {**details, "recorded_names": {name: dict(names[name]) for name in names}}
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
    base, joined = min(file.base for file in files), {}
    for rank, own in sorted(by_rank.items()):
        own.sort(key=lambda file: (file.period or (0, 0), min(file.steps, default=0)))
        for earlier, later in pairwise(own):
            _check_successive(rank, earlier, later)
        joined[rank] = join((file.operations, file.timeline, file.base - base) for file in own)
    return Trace(
        ranks=ranks,
        operations={rank: operations for rank, (operations, _) in joined.items()},
        timelines={rank: timeline for rank, (_, timeline) in joined.items()},
        by_nccl=any(file.by_nccl for file in files),
        timed_by_kernels=any(file.timed_by_kernels for file in files),
        assumed=tuple(dict.fromkeys([*assumed, *left_out.clauses()])),
        left_out=left_out.totals(),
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


def rank_in_name(source: Source) -> int | None:
    """The number after "rank" or "worker", or else the last one."""
    name = source.name
    numbers = _LABELLED_RANK.findall(name) or re.findall("[0-9]+", name)
    # Larger numbers are timestamps.
    return next((int(number) for number in reversed(numbers) if int(number) < MAX_RANKS), None)


def _rank_by_name(file: RankFile, alone: bool) -> int:
    rank = rank_in_name(file.source)
    if rank is not None and not (alone and rank >= (file.ranks or MAX_RANKS)):
        file.assumed.append("ranks are taken from the file names")
        return rank
    if not alone:
        raise file.source.error("neither it nor its name gives its rank; put rank<N> in the name")
    file.assumed.append("the rank is not recorded, and is taken to be 0")
    return 0


def _check_successive(rank: int, earlier: RankFile, later: RankFile) -> None:
    in_order = []
    if earlier.steps and later.steps:
        in_order.append(max(earlier.steps) < min(later.steps))
    if earlier.period and later.period:
        in_order.append(earlier.period[1] <= later.period[0] and earlier.period != later.period)
    if earlier.source is later.source:
        raise later.source.error(
            f"two of its processes are both rank {rank}, so it merges different jobs or replicas; "
            "give the ranks' own files of one of them"
        )
    if earlier.process != later.process:
        cause = "come from different processes, so from different jobs"
    elif not in_order or not all(in_order):
        cause = "are not successive steps"
    else:
        return
    raise later.source.error(
        f"it and {earlier.source.path.name} are both of rank {rank}, but {cause}; remove one"
    )
