"""Which of a rank's operations wait for which."""

import math
from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from itertools import accumulate
from typing import NamedTuple

from spraylab.captures.model import POINT_TO_POINT, Operation
from spraylab.formats.source import ContentError

IN_ORDER = (
    "no times are recorded, so each rank makes its calls back to back, "
    "and consecutive sends and receives together"
)
MAX_DEPENDENCIES = 20_000_000


class Span(NamedTuple):
    """When an operation ran, in microseconds."""

    start: float
    end: float
    # When the step or the trace began.
    origin: float


class DependencyBudget:
    """Operations that all overlap take quadratic time and memory; this refuses them early."""

    def __init__(self) -> None:
        self._left = MAX_DEPENDENCIES

    def spend(self, count: int) -> None:
        """Counts so many more, and raises ContentError once they pass the limit."""
        self._left -= count
        if self._left < 0:
            raise ContentError(
                f"so many calls overlap that they have over {MAX_DEPENDENCIES:,} dependencies; "
                "use fewer steps"
            )


def in_order(operations: Iterable[Operation]) -> list[Operation]:
    """For a trace without times: each waits for the last, but sends and receives overlap."""
    chained: list[Operation] = []
    after: tuple[int, ...] = ()
    run_start = 0
    for position, operation in enumerate(operations):
        if not (
            chained and operation.kind in POINT_TO_POINT and chained[-1].kind in POINT_TO_POINT
        ):
            after, run_start = tuple(range(run_start, position)), position
        chained.append(replace(operation, after=after))
    return chained


def by_time(operations: Sequence[Operation], spans: Sequence[Span]) -> list[Operation]:
    """Operations stay in the order of issue, by which ranks are matched, whenever they ran."""
    next_start = list(accumulate((span.start for span in reversed(spans)), min))[::-1]
    budget = DependencyBudget()
    timed: list[Operation] = []
    candidates: list[int] = []
    after: tuple[int, ...] = ()
    compute = 0.0
    for position, (operation, span) in enumerate(zip(operations, spans, strict=True)):
        if not position or span != spans[position - 1]:
            budget.spend(len(candidates))
            after = _last_to_end(candidates, spans, span.start)
            since = max((spans[earlier].end for earlier in after), default=span.origin)
            compute = max(0.0, span.start - since)
            # What is implied even for the earliest operation still to come is never needed again.
            horizon = next_start[position]
            needed = set(
                after if horizon == span.start else _last_to_end(candidates, spans, horizon)
            )
            candidates = [c for c in candidates if c in needed or spans[c].end > horizon]
        candidates.append(position)
        earliest = 0.0 if after else span.origin
        timed.append(replace(operation, after=after, compute=compute, earliest=earliest))
    return timed


def unawaited(operations: Sequence[Operation], positions: Sequence[int]) -> tuple[int, ...]:
    """Those of some operations for which no other of them waits."""
    afters = {id(operations[n].after): operations[n].after for n in positions}
    awaited = set[int]().union(*afters.values())
    return tuple(position for position in positions if position not in awaited)


def _last_to_end(candidates: list[int], spans: Sequence[Span], time: float) -> tuple[int, ...]:
    """Those that had ended by then, except any that another of them waited for."""
    last = []
    latest_start = -math.inf
    for position in reversed(candidates):
        start, end, _ = spans[position]
        if end <= time:
            if end > latest_start:
                last.append(position)
            latest_start = max(latest_start, start)
    return tuple(reversed(last))


def merge(
    parts: Sequence[tuple[int, ...]],
    after_of: Callable[[int], tuple[int, ...]],
    budget: DependencyBudget,
) -> tuple[int, ...]:
    """The union of sets of positions, less those for which another of them waits directly."""
    distinct = {id(part): part for part in parts if part}
    if len(distinct) <= 1:
        return next(iter(distinct.values()), ())
    budget.spend(sum(map(len, distinct.values())))
    union = set[int]().union(*distinct.values())
    implied = {id(after): after for after in map(after_of, union)}
    budget.spend(sum(map(len, implied.values())))
    return tuple(sorted(union.difference(*implied.values())))
