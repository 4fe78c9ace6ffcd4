"""Diagnoses a real job, by turning its dumps or traces into the probes that a run would have."""

from collections import Counter, defaultdict
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

import polars as pl

from spraylab.analysis.diagnosis import stragglers, waits
from spraylab.analysis.diagnosis.records import Finding, Probes
from spraylab.analysis.diagnosis.verdict import Verdict, conclude, stuck_ranks
from spraylab.base import run_files
from spraylab.base.errors import SpraylabError, reported_as
from spraylab.base.summary import Diagnosis
from spraylab.captures.matching.calls import timed_calls
from spraylab.captures.model import POINT_TO_POINT, Dumps, Hints, Recorded, Trace
from spraylab.captures.reading import capture_files, read_capture
from spraylab.formats.source import first_few

_OF_SPRAYLAB = (run_files.FACTS, run_files.SCENARIO, run_files.SUMMARY, run_files.MANIFEST)
# Their ranks must all give the same size. No rank can finish one that another has not entered.
_SYMMETRIC = ("all_reduce", "all_gather", "reduce_scatter")
_TOGETHER = (*_SYMMETRIC, "all_to_all", "barrier")


class _Row(NamedTuple):
    rank: int
    communicator: str
    counter: int = 0
    signature: str = ""
    entered_us: float = 0.0
    duration_us: float | None = None
    gap_us: float = 0.0
    earlier: int = 0


# By rank, one group's collectives by their numbers, each with its place in the dump.
_Made = defaultdict[int, dict[int, tuple[int, Recorded]]]
_TYPES = (pl.Int64, pl.String, pl.Int64, pl.String, pl.Float64, pl.Float64, pl.Float64, pl.Int64)


def is_real_job(path: Path) -> bool:
    """Whether it has files, and none that marks a run or a sweep."""
    is_ours = any((path / name).exists() for name in _OF_SPRAYLAB) or path.name in _OF_SPRAYLAB
    return not is_ours and path.exists() and bool(capture_files(path))


def diagnose(path: Path) -> Diagnosis:
    """Dumps show who hung a job, and timed traces who slowed it. Raises SpraylabError."""
    trace = read_capture(path, Hints())
    if isinstance(trace, Trace) and trace.dumps:
        found = conclude(*_hang(trace.dumps))
    elif isinstance(trace, Trace) and trace.timelines and len(trace.operations) > 1:
        with reported_as(f"{path}: ", ValueError):
            found = conclude(*_slowdown(_probes(_timed_rows(trace))))
    else:
        raise SpraylabError(
            f"{path} is not a run, and diagnosis of a real job needs its flight-recorder dumps, or "
            f"profiler traces of two ranks or more; this is {trace.format}"
        )
    return replace(found, hosts=[])


def _probes(rows: Iterator[_Row]) -> Probes:
    table = pl.DataFrame(list(rows), dict(zip(_Row._fields, _TYPES, strict=True)), orient="row")
    return Probes(table.with_columns(host="rank"))


def _signature(kind: str, size: int) -> str:
    return f"{kind} ({size} bytes)" if kind in (*_SYMMETRIC, "broadcast", "reduce") else kind


def _slowdown(probes: Probes) -> tuple[Verdict, list[Finding]]:
    finding = stragglers.slow_computers(probes)
    if finding.blames:
        return Verdict.COMPUTATION_SLOW, [finding]
    doubts = Finding(finding.evidence + stragglers.unexplained(probes))
    limit = Finding(["a trace shows when ranks entered their calls, and nothing of the network"])
    return Verdict.UNDETERMINED if doubts.evidence else Verdict.HEALTHY, [doubts, limit]


def _timed_rows(trace: Trace) -> Iterator[_Row]:
    rows, counters = defaultdict[int, list[_Row]](list), Counter[str]()
    for call, records, entered in timed_calls(trace):
        group = f"{next(iter(records.values())).group_name} {hash(tuple(call.group))}"
        counters[group] += 1
        for rank, time in entered.items():
            signature, duration = _signature(call.kind, call.size), records[rank].duration or 0.0
            rows[rank].append(_Row(rank, group, counters[group], signature, time, duration))
    for own in rows.values():
        free = 0.0
        for row in sorted(own, key=lambda row: row.entered_us):
            yield row._replace(gap_us=max(0.0, row.entered_us - free))
            free = max(free, row.entered_us + (row.duration_us or 0.0))


def _hang(dumps: Dumps) -> tuple[Verdict, list[Finding]]:
    probes = _probes(_dumped_rows(dumps))
    absent = sorted(set().union(*dumps.members.values()) - dumps.calls.keys())
    advice = "unless they crashed, their files are still on their own nodes"
    missing = Finding([f"these ranks have no dump: {first_few(absent)}; {advice}"] * bool(absent))
    if probes.open_calls.is_empty() and not waits.inconsistent(probes).blames:
        return Verdict.HEALTHY, [Finding(["every recorded call had finished"]), missing]
    rules = (
        (Verdict.INCONSISTENT, waits.inconsistent),
        (Verdict.NOT_ENTERED, waits.not_entered),
        (Verdict.HARDWARE, waits.left_behind),
    )
    found = [(verdict, own) for verdict, rule in rules if (own := rule(probes)).blames]
    # A rank that crashed leaves none. If many are missing, they were likelier not gathered.
    if 3 * len(absent) <= len(dumps.calls) and (lost := _awaited(dumps, probes, absent)):
        found.append((Verdict.NOT_ENTERED, Finding([], [(rank, rank) for rank in lost])))
    if not found and not absent and (circle := waits.circular(probes)).blames:
        found.append((Verdict.INCONSISTENT, circle))
    found = found or [(Verdict.UNDETERMINED, Finding(waits.roots(probes)))]
    return found[0][0], [*(own for _, own in found), missing, stuck_ranks(probes)]


def _awaited(dumps: Dumps, probes: Probes, absent: list[int]) -> list[int]:
    """Those for which a rank waits, unless a rank with a dump explains the hang."""
    if waits.not_entered(probes).blames or waits.left_behind(probes).blames:
        return []
    groups = dumps.members.keys() & set(probes.open_calls["communicator"])
    calls = (call for own in dumps.calls.values() for call in own)
    peers = {call.peer for call in calls if not call.has_finished}
    peers.update(*(dumps.members[group] for group in groups))
    return [rank for rank in absent if rank in peers]


def _dumped_rows(dumps: Dumps) -> Iterator[_Row]:
    made = defaultdict[str, _Made](lambda: defaultdict(dict))
    for rank, calls in dumps.calls.items():
        for place, call in enumerate(calls):
            if call.kind not in POINT_TO_POINT:
                made[call.group][rank].setdefault(call.sequence, (place, call))
    reached = {group: _reached(dumps, group, own) for group, own in made.items()}
    some_lag = any(len(set(own.values())) > 1 for own in reached.values())
    for group, own in made.items():
        # Its only known member may be waiting for one that never called it.
        is_lone = some_lag and len(reached[group]) == 1 and group in dumps.guessed
        yield from _group_rows(dumps, group, own, reached[group], is_lone)
    yield from _send_rows(dumps)


def _reached(dumps: Dumps, group: str, made: _Made) -> dict[int, int]:
    """Each member's last call. With no record, it is taken to be the one before the others'."""
    first = min(min(own) for own in made.values())
    return {
        rank: max(made.get(rank) or [dumps.queued.get((rank, group), first - 1)])
        for rank in dumps.members[group]
        if rank in dumps.calls
    }


def _group_rows(
    dumps: Dumps, group: str, made: _Made, reached: dict[int, int], is_lone: bool
) -> Iterator[_Row]:
    least, rows = min(reached.values(), default=0), []
    # A rank with no call of the group on record may only have forgotten them.
    is_sure = all(rank in made for rank in reached)
    for rank, own in made.items():
        for number, (place, call) in own.items():
            is_last = place == len(dumps.calls[rank]) - 1
            is_ahead = number > least and call.kind in _TOGETHER and (is_sure or is_last)
            has_failed = call.on_gloo and (is_ahead or (is_lone and is_last))
            duration = 0.0 if call.has_finished and not has_failed else None
            signature = _signature(call.kind, call.size)
            rows.append(_Row(rank, group, number, signature, place, duration))
    yield from rows
    # A rank lags only if another waits for it.
    is_awaited = any(row.duration_us is None for row in rows)
    lead = max(reached.values(), default=0)
    for rank, last in reached.items():
        yield _Row(rank, group, earlier=(last if is_awaited else lead) - len(made.get(rank, ())))


def _send_rows(dumps: Dumps) -> Iterator[_Row]:
    """Sends are not numbered alike at their two ends, so each end's are counted."""
    waiting, finished = Counter[tuple[str, int | None]](), Counter[tuple[str, int | None]]()
    pairs = {}
    for rank, calls in dumps.calls.items():
        for place, call in enumerate(calls):
            if call.kind in POINT_TO_POINT:
                pair = (rank, call.peer) if call.kind == "send" else (call.peer, rank)
                name = f"{call.group} {pair}"
                (finished if call.has_finished else waiting)[name, rank] += 1
                if not call.has_finished:
                    pairs[name] = pair
                    yield _Row(rank, name, waiting[name, rank], "send", place)
    for name, pair in pairs.items():
        for end, other in (pair, pair[::-1]):
            if end is not None and end in dumps.calls:
                yield _Row(end, name, earlier=max(0, finished[name, end] - finished[name, other]))
