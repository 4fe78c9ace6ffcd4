"""Gives one rank's calls their times, and what each waited for, from a profiler trace."""

from bisect import bisect_right
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import accumulate
from math import inf

from spraylab.base.grouping import grouped
from spraylab.captures.model import POINT_TO_POINT, Operation, Timeline
from spraylab.captures.pytorch.events import Event
from spraylab.captures.pytorch.kineto_kernels import Kernels, Run
from spraylab.captures.pytorch.kineto_streams import Activity, Launch, Streams, Sync, Work
from spraylab.captures.traces.dependencies import Span, by_time, unawaited
from spraylab.captures.traces.waits import as_entry, with_waits
from spraylab.workload.work import PhaseEntry

_Periods = dict[int | None, tuple[float, float]]


class Timing:
    """`steps` has the start, end and number of each, in order. `first` is when the trace began."""

    def __init__(
        self,
        calls: Sequence[Event],
        kernels: Kernels,
        activity: Activity,
        steps: Sequence[tuple[float, float, int]],
        first: float,
    ) -> None:
        self._calls, self._kernels, self._activity = calls, kernels, activity
        self._runs = kernels.runs(calls)
        self._spans = [run[:2] if run else (c.start, c.end) for c, run in self._with_runs()]
        self._periods: _Periods = {number: (start, end) for start, end, number in steps}
        self._periods[None] = first, max((call.end for call in calls), default=first)
        self.by_kernels = any(self._runs)
        self.assumed = list(dict.fromkeys(_clause(call, run) for call, run in self._with_runs()))

    def _with_runs(self) -> Iterator[tuple[Event, Run | None]]:
        return zip(self._calls, self._runs, strict=True)

    def apply(self, operations: Sequence[Operation]) -> tuple[list[Operation], Timeline]:
        """The calls' operations with their times, and what the rank did around them."""
        if not operations:
            return [], Timeline()
        timed = [
            # The host's queueing of a call says nothing of how long it took.
            replace(own, start=start, duration=end - start if run or call.on_gloo else None)
            for own, (call, run), (start, end) in zip(
                operations, self._with_runs(), self._spans, strict=True
            )
        ]
        if not (self.by_kernels and self._activity):
            return self._by_order(timed)
        self.assumed.append("what waited for each call is inferred from the GPU's streams")
        return self._by_streams(timed)

    def _by_order(self, operations: list[Operation]) -> tuple[list[Operation], Timeline]:
        """With no compute to be seen, a call waited for all that had ended before it began."""
        spans: list[Span] = []
        in_batch = False
        for own, (start, end) in zip(operations, self._spans, strict=True):
            # Queueing a send ends at once, which must not make the rest of its batch wait for it.
            queued = own.duration is None and own.kind in POINT_TO_POINT
            start = spans[-1].start if queued and in_batch else start
            spans.append(Span(start, end, self._periods[own.step][0]))
            in_batch = queued
        operations, periods, ends = by_time(operations, spans), self._periods, {}
        for step, positions in grouped((own.step, n) for n, own in enumerate(operations)).items():
            last = max(spans[position].end for position in positions)
            periods[step] = periods[step][0], max(last, periods[step][1])
            ends[step] = PhaseEntry(unawaited(operations, positions), periods[step][1] - last)
        in_order = sorted(ends, key=lambda step: periods[step][1])
        return operations, Timeline({step: ends[step] for step in in_order}, _apart(periods))

    def _by_streams(self, operations: list[Operation]) -> tuple[list[Operation], Timeline]:
        launches, periods = self._kernels.launches(), self._periods
        work = [*self._activity.work(launches), *self._calls_work(launches)]
        periods[None] = periods[None][0], max(own.launch.start for own in work)
        steps = sorted(periods, key=lambda step: periods[step][1])
        streams = Streams(work, list(self._own_syncs()), [periods[step][1] for step in steps])
        ends = dict(zip(steps, streams.ends, strict=True))
        return [with_waits(own, streams.starts[n]) for n, own in enumerate(operations)], Timeline(
            {step: as_entry(waits) for step, (_, waits) in ends.items()},
            _apart({step: (periods[step][0], end) for step, (end, _) in ends.items()}),
        )

    def _calls_work(self, launches: dict[int, Launch]) -> Iterator[Work]:
        """In the order of the calls, which is that of their operations."""
        issued = 0.0
        # A batch of sends and receives shares one kernel.
        batches = grouped((run or n, n) for n, run in enumerate(self._runs))
        for positions in batches.values():
            call, run = self._calls[positions[0]], self._runs[positions[0]]
            launch = launches.get(run.correlation or -1) if run else None
            issued = max(issued, launch.start if launch else call.start)
            launch = Launch(issued, issued, call.thread)
            yield Work(launch, *self._spans[positions[0]], run.stream if run else None, positions)

    def _own_syncs(self) -> Iterator[Sync]:
        """Within a call, it is only NCCL's own stream that is told to wait."""
        calls = sorted((call.start, call.end) for call in self._calls)
        ends = list(accumulate((end for _, end in calls), max))
        for sync in self._activity.syncs:
            before = bisect_right(calls, sync.launch.start, key=lambda call: call[0])
            if sync.blocks or not before or ends[before - 1] < sync.launch.start:
                yield sync


def _apart(periods: _Periods) -> _Periods:
    """A GPU may be steps behind its host, so a step begins only once the one before has ended."""
    result, last = dict(periods), -inf
    for step in sorted((n for n in periods if n is not None), key=periods.__getitem__):
        start, end = periods[step]
        result[step] = max(start, last), (last := max(end, last))
    return result


def _clause(call: Event, run: Run | None) -> str:
    if run:
        return "calls are timed by their GPU kernels"
    if call.on_gloo:
        return "Gloo calls are timed on the host"
    return "calls with no GPU kernel in the trace are timed by when the host queued them"
