"""Joins one rank's successive files into one record, on one clock."""

from collections.abc import Iterable, Sequence
from dataclasses import replace

from spraylab.captures.model import Operation, Timeline
from spraylab.captures.traces.dependencies import unawaited
from spraylab.captures.traces.waits import ORIGIN, as_entry, waits_of
from spraylab.workload.work import PhaseEntry


def join(
    parts: Iterable[tuple[Sequence[Operation], Timeline, float]],
) -> tuple[list[Operation], Timeline]:
    """Each part comes with what to add to its times. It begins once the one before has ended."""
    joined: list[Operation] = []
    whole = Timeline()
    last: tuple[int, ...] = ()
    for operations, timeline, shift in parts:
        first = len(joined)
        if not (first or shift or whole.steps):
            joined, whole = list(operations), timeline
        else:
            mover = _Mover(joined, last, shift)
            joined += [mover.operation(own) for own in operations]
            whole = _extended(whole, timeline, mover, shift)
        last = unawaited(joined, range(first, len(joined))) or last
    return joined, whole


class _Mover:
    """Puts a part behind the operations before it, of which nothing waited for the `last`."""

    def __init__(self, before: Sequence[Operation], last: tuple[int, ...], shift: float) -> None:
        self._first, self._shift = len(before), shift
        self._ends = {n: (before[n].start or 0.0) + (before[n].duration or 0.0) for n in last}
        # Many operations may share what they wait for.
        self._moved: dict[object, PhaseEntry] = {}

    def entry(self, own: PhaseEntry | Operation) -> PhaseEntry:
        key = id(own.after), own.compute, own.lags, own.earliest
        if key not in self._moved:
            old = waits_of(own)
            waits = {self._first + n: lag for n, lag in old.items() if n != ORIGIN}
            if ORIGIN in old:
                time = old[ORIGIN] + self._shift
                waits |= {n: max(0.0, time - end) for n, end in self._ends.items()} or {
                    ORIGIN: time
                }
            self._moved[key] = as_entry(waits)
        return self._moved[key]

    def operation(self, own: Operation) -> Operation:
        after, compute, lags, earliest = self.entry(own)
        start = None if own.start is None else own.start + self._shift
        return replace(own, after=after, compute=compute, lags=lags, earliest=earliest, start=start)


def _extended(whole: Timeline, part: Timeline, mover: _Mover, shift: float) -> Timeline:
    steps = {step: (start + shift, end + shift) for step, (start, end) in part.steps.items()}
    pauses = list(whole.pauses)
    if whole.steps and steps:
        begins = min(
            start for step, (start, _) in steps.items() if step is not None or len(steps) == 1
        )
        pauses.append((max(end for _, end in whole.steps.values()), begins))
        steps[None] = whole.steps[None][0], steps[None][1]
    ends = {step: own for step, own in whole.ends.items() if step not in part.ends}
    ends |= {step: mover.entry(own) for step, own in part.ends.items()}
    return Timeline(ends, {**whole.steps, **steps}, pauses, part.machine)
