"""When a rank enters each of the matched calls, in terms of the calls that it has left."""

from collections.abc import Collection, Mapping, Sequence

from spraylab.captures.matching.clocks import Clocks
from spraylab.captures.model import Operation, Timeline
from spraylab.captures.traces.dependencies import DependencyBudget
from spraylab.captures.traces.waits import ORIGIN, Waits, as_entry, later, latest, waits_of
from spraylab.workload.work import PhaseEntry


class RankEntries:
    """`calls` gives the call of each operation that is replayed, by their positions.

    Any other operation passes on what it waited for, with the time that it took.
    """

    def __init__(
        self,
        rank: int,
        operations: Sequence[Operation],
        calls: Mapping[int, int],
        steps: Collection[int | None],
        clocks: Clocks,
        budget: DependencyBudget,
    ) -> None:
        self._rank, self._operations, self._calls = rank, operations, calls
        self._steps, self._clocks, self._budget = steps, clocks, budget
        # What each operation's start waited for, among those that are replayed.
        self._starts: list[Waits] = []
        self.by_call: dict[int, PhaseEntry] = {}
        previous: Operation | None = None
        waits: Waits = {}
        entry: PhaseEntry | None = None
        for position, own in enumerate(operations):
            # A batch of thousands of sends all wait for the same.
            if previous is None or not _waits_alike(own, previous):
                waits, entry = self._among_calls(self._recorded_waits(own)), None
            previous = own
            self._starts.append(waits)
            if position in calls:
                entry = self.by_call[calls[position]] = entry or self._entry(waits)

    def ending(self, timeline: Timeline) -> PhaseEntry | None:
        """What the end of the last step waited for, if the rank computed after its calls."""
        ends = [waits_of(end) for step, end in timeline.ends.items() if step in self._steps]
        if not ends:
            return None
        entry = self._entry(self._among_calls(ends[-1]))
        return entry if entry.compute or entry.lags or entry.earliest else None

    def _recorded_waits(self, operation: Operation) -> Waits:
        waits = waits_of(operation)
        # Without a clock, a step that is left out takes its compute with it.
        is_cut = operation.start is None and operation.step not in self._steps
        return dict.fromkeys(waits, 0.0) if is_cut else waits

    def _among_calls(self, waits: Waits) -> Waits:
        self._budget.spend(len(waits))
        direct = {n: lag for n, lag in waits.items() if n == ORIGIN or n in self._calls}
        # The same `Waits` may stand behind many operations, and only its longest lag counts.
        passed: dict[int, tuple[float, Waits]] = {}
        for position in waits.keys() - direct.keys():
            own, start = self._operations[position], self._starts[position]
            lag = waits[position] + ((own.duration or 0.0) if own.start is not None else 0.0)
            passed[id(start)] = max(lag, passed.get(id(start), (0.0,))[0]), start
        self._budget.spend(sum(len(start) for _, start in passed.values()))
        moments = [later(start, lag) for lag, start in passed.values()] + [direct] * bool(direct)
        return latest(moments, self._starts.__getitem__)

    def _entry(self, waits: Waits) -> PhaseEntry:
        rank, clocks, by_call = self._rank, self._clocks, {}
        for position, lag in waits.items():
            if position == ORIGIN:
                by_call[ORIGIN] = clocks.elapsed(rank, lag)
                continue
            own = self._operations[position]
            end = (own.start or 0.0) + (own.duration or 0.0)
            by_call[self._calls[position]] = max(0.0, lag - clocks.paused(rank, end, end + lag))
        if len(by_call) > 1 and by_call.get(ORIGIN) == 0:
            del by_call[ORIGIN]
        return as_entry(by_call)


def _waits_alike(one: Operation, other: Operation) -> bool:
    times = ((own.compute, own.lags, own.earliest, own.step) for own in (one, other))
    return one.after is other.after and next(times) == next(times)
