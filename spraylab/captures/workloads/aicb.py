"""AICB's workloads in CSV: the calls that a model would make, in order and without times."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from itertools import pairwise

from spraylab.base.errors import counted
from spraylab.captures.model import Hints, Operation, Trace
from spraylab.captures.traces.dependencies import IN_ORDER, in_order
from spraylab.captures.traces.fields import check_count
from spraylab.captures.workloads.aicb_rows import HEADER, Row, Section, Tables
from spraylab.captures.workloads.parallelism import NOTHING_SENT, RANK_ORDER, Layout, expand
from spraylab.formats.source import ContentError, Source, only_source


def recognises(source: Source) -> bool:
    """Whether one of its first lines is AICB's heading."""
    return any(map(HEADER.match, source.text_head.splitlines()[:10]))


def read(sources: Sequence[Source], hints: Hints) -> Trace:
    """Each `epoch_end` row ends a step, so step 0 is usually the model's setup."""
    source = only_source(sources, "an AICB workload")
    tables = Tables(source)
    sections = tables.sections
    if not (rows := [row for section in sections for row in section.rows]):
        raise source.error("it has no table of calls with the columns `comm_type` and `comm_group`")
    sizes = {row.group: row.group_size for row in reversed(rows) if row.group_size}
    with source.naming_errors():
        layout = _layout(sections, sizes)
        check_count(len(rows) * layout.pipeline // len(sections))
    _check_groups(source, sections, layout)
    of_stages = sections * (layout.pipeline // len(sections))
    stages = [in_order(_program(own.rows, layout, stage)) for stage, own in enumerate(of_stages)]
    with source.naming_errors():
        operations, obstacle = expand(stages, layout)
    left = sum(len(own.rows) for own in of_stages) - sum(map(len, stages))
    return Trace(
        ranks=layout.ranks,
        operations=operations,
        obstacle=obstacle or _unanswered(stages),
        by_nccl=True,
        assumed=(IN_ORDER, RANK_ORDER, *[NOTHING_SENT] * (left > 0), *_assumptions(tables, layout)),
        details={
            "collectives": len(rows),
            "sum_of_sizes": sum(row.size for row in rows),
            "by_group": _totals(rows),
            "parallelism": vars(layout),
        },
    )


def _layout(sections: Sequence[Section], sizes: Mapping[str, int]) -> Layout:
    """The degrees that the groups' sizes give, or else that the number of ranks leaves."""
    ranks = sections[-1].ranks.stop if sections[-1].ranks else sizes.get("all")
    pipeline = len(sections) if len(sections) > 1 else sizes.get("pp", 0)
    tensor, data = sizes.get("tp", 0), sizes.get("dp", 0)
    if ranks and data and not tensor:
        tensor = ranks // (data * (pipeline or 1))
    tensor = tensor or 1
    expert = (
        sizes.get("ep") or sizes.get("ep_tp", 0) // tensor or data // sizes.get("ep_dp", data or 1)
    )
    expert = expert or 1
    if not data:
        least = expert * sizes.get("ep_dp", 2 if tensor * expert == 1 else 1)
        data = max(1, ranks // (tensor * (pipeline or 1))) if ranks else least
    layout = Layout(tensor, expert, data, pipeline or max(1, (ranks or 0) // (tensor * data)))
    if ranks and ranks != layout.ranks:
        raise ContentError(
            f"it names {ranks} ranks, but its groups make {layout.ranks} (tensor {tensor}, data "
            f"{data}, pipeline {layout.pipeline}); is it truncated?"
        )
    return layout


def _check_groups(source: Source, sections: Sequence[Section], layout: Layout) -> None:
    each = layout.ranks // len(sections)
    for stage, section in enumerate(sections):
        if section.ranks not in (None, range(stage * each, (stage + 1) * each)):
            raise source.error(
                f"this table should be of ranks {stage * each} to {(stage + 1) * each - 1}",
                section.line,
            )
        for row in section.rows:
            if row.group_size not in (0, members := len(layout.group(row.group))):
                raise source.error(
                    f"the {row.group} group has {row.group_size} ranks here, but the rest of the "
                    f"file makes it {members}; is it truncated?",
                    row.line,
                )


def _program(rows: Sequence[Row], layout: Layout, stage: int) -> Iterator[Operation]:
    for row in rows:
        call = layout.call(row.kind, row.size, row.group)
        if not call or (row.group == "embedding" and 0 < stage < layout.pipeline - 1):
            continue
        if not row.stages_away:
            yield replace(call, step=row.step)
        # As in AICB, the ends of the pipeline skip what has no other end.
        elif 0 <= (other := stage + row.stages_away) < layout.pipeline:
            yield replace(call, step=row.step, peer=other)


def _unanswered(stages: Sequence[Sequence[Operation]]) -> str | None:
    counts = [Counter((call.kind, call.peer) for call in program) for program in stages]
    for stage, (own, following) in enumerate(pairwise(counts)):
        forward = own["send", stage + 1] == following["receive", stage]
        if not forward or own["receive", stage + 1] != following["send", stage]:
            return (
                f"the sends and receives of pipeline stages {stage} and {stage + 1} do not pair "
                "up; give each stage its own table, under a line such as [rank0 ~ rank15]"
            )
    return None


def _totals(rows: Sequence[Row]) -> dict[str, dict[str, int]]:
    totals: dict[str, dict[str, int]] = {}
    for row in rows:
        total = totals.setdefault(f"{row.group} {row.kind}", {"calls": 0, "bytes": 0})
        total["calls"] += 1
        total["bytes"] += row.size
    return totals


def _assumptions(tables: Tables, layout: Layout) -> Iterator[str]:
    last = tables.sections[-1]
    if not last.ranks:
        yield (
            f"the job's size is not given, and is taken to be {layout.ranks} ranks, the least for "
            "its groups; a first line such as [rank0 ~ rank63] gives it"
        )
    if last.rows and last.rows[-1].step == last.steps:
        yield "no `epoch_end` row follows the last calls, so the file may be cut short"
    if tables.computations:
        yield f"left out {counted(tables.computations, 'row')} of computation"
    if tables.has_rounded_sizes:
        yield "sizes such as 1.04E+10 are taken as written, though a spreadsheet may round them"
