"""The output of nccl-tests and rccl-tests: for each size, how long one collective took."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import replace

from spraylab.base.grouping import grouped
from spraylab.captures.model import ROOTED, Hints, Operation, OperationKind, Trace
from spraylab.captures.nccl import debug_log
from spraylab.captures.nccl.benchmark_collective import collective_of
from spraylab.captures.nccl.benchmark_tables import HEADER, SETTINGS, Table, read_tables
from spraylab.captures.nccl.communicators import gpus_per_node
from spraylab.captures.nccl.tuning import forced, other_algorithms
from spraylab.captures.traces.dependencies import in_order
from spraylab.captures.traces.fields import check_count, whole
from spraylab.formats.source import ContentError, Source, only_source
from spraylab.workload.work import Tuning

# A launcher can print a line or more for each rank first.
_SEARCHED = 2**24
_MARKS: tuple[re.Pattern[str], ...] = (SETTINGS, HEADER)


def recognises(source: Source) -> bool:
    """Whether it has the tests' settings or heading. With a log of each call, it is that log."""
    is_test = any(source.contains(mark, _SEARCHED) for mark in _MARKS)
    return is_test and not debug_log.has_traffic(source)


def read(sources: Sequence[Source], hints: Hints) -> Trace:
    """A call for each row, as a step of its own. Rank 0 stands for all that do as it does."""
    source = only_source(sources, "the output of nccl-tests")
    if not (tables := read_tables(source)):
        raise source.error("it has no table of nccl-tests' results; did the test fail to start?")
    first = tables[0]
    kinds: list[OperationKind] = []
    calls: list[Operation] = []
    for table in tables:
        with source.naming_errors(table.line):
            ranks = _group_size(table, first)
            kinds.append(collective_of(table, ranks, source.name))
            calls += _calls(table, kinds[-1], ranks, len(calls) + 1)
    if not calls:
        raise source.error("every row has the size 0; run the test with larger -b and -e")
    with source.naming_errors():
        operations = _by_rank(calls, _groups(first))
    names = dict.fromkeys("sendrecv" if kind == "send" else kind for kind in kinds)
    return Trace(
        ranks=len(first.places),
        operations=operations,
        by_nccl=True,
        is_benchmark=True,
        gpus_per_node=gpus_per_node([first.places[rank].host for rank in sorted(first.places)]),
        assumed=tuple(dict.fromkeys(_assumptions(tables, kinds))),
        details={
            "collective": ", ".join(names),
            "tests": len(tables),
            "rows": sum(len(table.rows) for table in tables),
            "sum_of_sizes": sum(row.size for table in tables for row in table.rows),
            "stated_mean_busbw": first.mean_bus_bandwidth if len(tables) == 1 else None,
        },
    )


def _groups(table: Table) -> list[tuple[int, ...]]:
    by_group = grouped((table.places[rank].group, rank) for rank in sorted(table.places))
    return list(map(tuple, by_group.values()))


def _group_size(table: Table, first: Table) -> int:
    count = len(table.places)
    if not count or max(table.places) >= count:
        raise ContentError(
            "`Rank` lines are missing above this table; give the test's whole output"
        )
    groups = _groups(table)
    if groups != _groups(first):
        how = "in other groups" if count == len(first.places) else f"on {len(first.places)}"
        raise ContentError(
            f"this test ran on {count} ranks, but that at line {first.line} {how}; "
            "give each job's output a file of its own"
        )
    if len(set(map(len, groups))) > 1:
        raise ContentError("the groups that ran this test side by side differ in size")
    if len(groups[0]) == 1:
        raise ContentError("each rank ran this test alone, so nothing was sent; use -g, or MPI")
    return len(groups[0])


def _calls(table: Table, kind: OperationKind, ranks: int, step: int) -> Iterator[Operation]:
    tuning = forced(table.variables, kind).tuning
    if kind != "send":
        tuning = Tuning(channels=table.channels).over(tuning)
    for row in table.rows:
        size = row.size // ranks if kind in ("all_gather", "gather") else row.size
        root = whole(row.root or 0, f"the root at line {row.line}", ranks - 1)
        if size:
            peer = root if kind in ROOTED else None
            yield Operation(kind, size, peer=peer, step=step, duration=row.time, tuning=tuning)
            step += 1


def _by_rank(calls: list[Operation], groups: list[tuple[int, ...]]) -> dict[int, list[Operation]]:
    if len(groups) == 1 and all(call.kind != "send" for call in calls):
        return {0: in_order(calls)}
    check_count(2 * len(calls) * sum(map(len, groups)))
    operations = {}
    for group in groups:
        for position, rank in enumerate(group):
            own: list[Operation] = []
            after: tuple[int, ...] = ()
            for call in calls:
                parts = _parts(replace(call, after=after), group, position, len(groups) > 1)
                after = tuple(range(len(own), len(own) + len(parts)))
                own += parts
            operations[rank] = own
    return dict(sorted(operations.items()))


def _parts(call: Operation, group: tuple[int, ...], at: int, is_split: bool) -> list[Operation]:
    """One rank's part in a row."""
    call = replace(call, group=group) if is_split else call
    if call.kind != "send":
        return [replace(call, peer=None if call.peer is None else group[call.peer])]
    # Each rank sends to the next, around a ring.
    following = group[(at + 1) % len(group)]
    return [replace(call, peer=following), replace(call, kind="receive", peer=group[at - 1])]


def _assumptions(tables: Sequence[Table], kinds: Sequence[OperationKind]) -> Iterator[str]:
    yield "each row is one call, which took the row's out-of-place time"
    for table, kind in zip(tables, kinds, strict=True):
        if not (table.name or table.commands):
            yield f"the output does not name its test, which is taken to be of {kind}"
        if not table.is_closed:
            yield "the test's closing lines are missing, so rows may be too"
        if not all(row.size for row in table.rows):
            yield "rows of size 0 are left out"
        yield from other_algorithms([forced(table.variables, kind)])
