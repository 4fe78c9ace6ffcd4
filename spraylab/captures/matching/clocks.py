"""Puts the ranks' clocks together, by the calls that they share."""

from collections import defaultdict, deque
from collections.abc import Collection, Iterable, Mapping
from statistics import median

from spraylab.captures.model import POINT_TO_POINT, Operation, Timeline

# No rank can leave one of these before all have entered, so all leave at much the same time.
_TOGETHER = ("all_reduce", "all_gather", "reduce_scatter", "all_to_all", "barrier")

# One call, as each rank recorded it.
Records = Mapping[int, Operation]


class Clocks:
    """For some steps of a trace. The time between them, and between files, does not count."""

    def __init__(
        self,
        timelines: Mapping[int, Timeline],
        calls: Iterable[Records],
        steps: Collection[int | None],
    ) -> None:
        """`steps` are those that are replayed."""
        self._pauses: dict[int, list[tuple[float, float]]] = {}
        periods = {}
        for rank, timeline in timelines.items():
            if own := [timeline.steps[step] for step in steps if step in timeline.steps]:
                begin, end = min(start for start, _ in own), max(end for _, end in own)
                others = [
                    period
                    for step, period in timeline.steps.items()
                    if step is not None and step not in steps and period[0] < max(own)[0]
                ]
                periods[rank] = begin, end
                self._pauses[rank] = [p for p in (*others, *timeline.pauses) if begin <= p[0] < end]
        self._ahead = _offsets({rank: timelines[rank].machine for rank in periods}, calls)
        starts = {rank: periods[rank][0] - ahead for rank, ahead in self._ahead.items()}
        first = min(starts.values(), default=0.0)
        # A rank that shares no call with the rest is taken to begin with the first of them.
        self._ahead |= {r: begin - first for r, (begin, _) in periods.items() if r not in starts}
        self._zeros = {rank: first + ahead for rank, ahead in self._ahead.items()}
        self.length = max((self.elapsed(r, end) for r, (_, end) in periods.items()), default=None)

    def paused(self, rank: int, start: float, end: float) -> float:
        """How much of a stretch of the rank's time is not replayed."""
        overlaps = (
            min(end, last) - max(start, first) for first, last in self._pauses.get(rank, ())
        )
        return sum(overlap for overlap in overlaps if overlap > 0)

    def elapsed(self, rank: int, time: float) -> float:
        """From when the first rank began, to a time on this one's clock."""
        zero = self._zeros.get(rank, 0.0)
        return max(0.0, time - zero - self.paused(rank, zero, time))

    def span(self, records: Records) -> float | None:
        """From the first rank's entry to the last one's exit. With no clocks, the longest time."""
        spans = [
            (None if own.start is None else own.start - self._ahead.get(rank, 0.0), own.duration)
            for rank, own in records.items()
            if own.duration is not None
        ]
        clocked = [(start, start + length) for start, length in spans if start is not None]
        if clocked:
            return max(end for _, end in clocked) - min(start for start, _ in clocked)
        return max((length for _, length in spans), default=None)


def _offsets(machines: Mapping[int, str | None], calls: Iterable[Records]) -> dict[int, float]:
    """How far each rank's clock is ahead of the first one's, where some chain of calls shows it."""
    # By whether the calls are sure to end together, and then by two ranks.
    differences = defaultdict[tuple[bool, int, int], list[float]](list)
    for records in calls:
        ends = {
            rank: own.start + own.duration
            for rank, own in records.items()
            if own.start is not None and own.duration is not None and rank in machines
        }
        first = min(ends, default=0)
        # A broadcast's root may leave long before the others enter.
        if ends and records[first].kind not in (*_TOGETHER, *POINT_TO_POINT):
            continue
        for rank in ends.keys() - {first}:
            differences[records[rank].kind in _TOGETHER, first, rank].append(
                ends[rank] - ends[first]
            )
    links = defaultdict[int, list[tuple[bool, int, float]]](list)
    for (is_sure, one, other), values in differences.items():
        links[one].append((is_sure, other, median(values)))
        links[other].append((is_sure, one, -median(values)))
    ahead: dict[int, float] = {}
    known: dict[str, float] = {}
    # Sure links go to the front, so a rank is reached through a send only if there is no other way.
    waiting = deque((rank, 0.0) for rank in sorted(links or machines)[:1])
    while waiting:
        rank, offset = waiting.popleft()
        if rank not in ahead:
            machine = machines[rank]
            ahead[rank] = known.setdefault(machine, offset) if machine else offset
            for is_sure, other, difference in links[rank]:
                (waiting.appendleft if is_sure else waiting.append)(
                    (other, ahead[rank] + difference)
                )
    return {rank: known[name] for rank, name in machines.items() if name in known} | ahead
