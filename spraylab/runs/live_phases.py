"""Joins the phases that live ranks began, each under its own number, into the run's phases."""

import json
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

import polars as pl

from spraylab.base.grouping import grouped
from spraylab.base.records import LivePhase
from spraylab.runs.files import scan_table
from spraylab.runs.spool import ChunkKind, Spool, read_chunks
from spraylab.workload.layout import PhaseFacts


class Phases(NamedTuple):
    """The planned phases, and then the live ones in the order in which they began."""

    facts: list[PhaseFacts]
    # Each `host`'s own number for a `phase`, and its `number` in the run.
    numbers: pl.DataFrame


def all_phases(planned: Sequence[PhaseFacts], spool: Spool) -> Phases:
    """Of a run whose hosts have written all that they will."""
    chunks = spool.chunks()[ChunkKind.LIVE_PHASES] if any(p.is_live for p in planned) else []
    records = [
        (host, LivePhase(*row))
        for host, data in read_chunks(chunks)
        for row in zip(*json.loads(data), strict=True)
    ]
    records.sort(key=lambda item: (item[1].entered_us, item[1].parent, item[0], item[1].phase))
    shared = grouped(((own.parent, own.key), (host, own)) for host, own in records)
    names = [(planned[parent].job, own[0][1].name) for (parent, _), own in shared.items()]
    totals, seen = Counter(names), Counter[tuple[str, str]]()
    facts, numbers = list(planned), []
    for (job, name), members in zip(names, shared.values(), strict=True):
        numbers += [(host, own.phase, len(facts)) for host, own in members]
        seen[job, name] += 1
        is_numbered = members[0][1].operation or totals[job, name] > 1
        title = f"{name} {seen[job, name]}" if is_numbered else name
        facts.append(_describe(title, job, [own for _, own in members]))
    schema = dict.fromkeys(("host", "phase", "number"), pl.Int64)
    return Phases(facts, pl.DataFrame(numbers, schema, orient="row"))


def _describe(name: str, job: str, members: Sequence[LivePhase]) -> PhaseFacts:
    first, sizes = members[0], [own.size or 0 for own in members]
    if not first.operation:
        return PhaseFacts(name, len(members), job, has_costs=True, is_live=True)
    # A send needs no receive to end.
    count = len(members) if first.operation == "send" else first.ranks or 0
    return PhaseFacts(
        name,
        count,
        job,
        operation=first.operation,
        algorithm=first.algorithm,
        ranks=first.ranks,
        size=sum(sizes) // len(sizes) if first.operation == "all_to_all" else max(sizes),
        steps=first.steps,
        nccl_algorithm=first.nccl_algorithm,
        protocol=first.protocol,
        channels=first.channels,
        has_costs=first.algorithm == "nccl",
        is_live=True,
    )


def with_live_bytes(phases: Sequence[PhaseFacts], folder: Path) -> Sequence[PhaseFacts]:
    """A live phase has the messages that the run's tables show it to have posted."""
    if not any(phase.is_live for phase in phases):
        return phases

    def totals(table: str) -> dict[int, Sequence[int]]:
        rows = scan_table(folder / f"{table}.parquet")
        flags = pl.sum("flag_bytes") if "flag_bytes" in rows.collect_schema() else pl.lit(0)
        sums = rows.group_by("phase").agg(pl.sum("bytes"), pl.len(), flags=flags).collect()
        return {phase: rest for phase, *rest in sums.iter_rows()}

    flows, copies, result = totals("flows"), totals("copies"), list(phases)
    for number, phase in enumerate(phases):
        if phase.is_live:
            size, count, flags = flows.get(number, (0, 0, 0))
            inside = copies.get(number, (0,))[0]
            result[number] = replace(
                phase, bytes=size, messages=count, flag_bytes=flags, scale_up_bytes=inside
            )
    return result
