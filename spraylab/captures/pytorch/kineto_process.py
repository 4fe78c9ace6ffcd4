"""What one process did in a PyTorch profiler trace, from its events to a rank's operations."""

import math
from bisect import bisect_left, bisect_right
from collections import Counter
from collections.abc import Sequence
from itertools import pairwise
from sys import intern
from typing import Any, Literal

from spraylab.captures.model import ROOTED
from spraylab.captures.pytorch.events import (
    BACKENDS,
    RECORD,
    STEP,
    Event,
    calls_among,
    kind_of,
    omission_of,
)
from spraylab.captures.pytorch.groups import Groups
from spraylab.captures.pytorch.kineto_arguments import read_annotation, read_operator, read_record
from spraylab.captures.pytorch.kineto_kernels import (
    KERNEL_NAME,
    Kernels,
    args_of,
    correlation_of,
    event_id,
    stream_of,
)
from spraylab.captures.pytorch.kineto_streams import Activity, Launch, Sync
from spraylab.captures.pytorch.kineto_timing import Timing
from spraylab.captures.pytorch.operations import OperationBuilder, totals_by_name
from spraylab.captures.traces.fields import check_count, microseconds, present, text, whole
from spraylab.captures.traces.left_out import UNCLAIMED_KERNEL, UNNAMED_CALL, LeftOut, bypassing
from spraylab.captures.traces.rank_files import RankFile
from spraylab.formats.source import ContentError, Source

GPU_CATEGORIES = ("kernel", "Kernel", "gpu_memcpy", "Memcpy")
_HOST_NAMES = (RECORD, "c10d::", "ProfilerStep#", *BACKENDS)
_LAUNCH_CATEGORIES = ("cuda_runtime", "cuda_driver", "Runtime")
# These repeat the names of host events.
_ECHO_CATEGORIES = ("gpu_user_annotation", "python_function")
_MAX_THREADS = 2**16


class SharedProcessError(ContentError):
    """Ranks in containers can share a pid, which makes one process of them once they are merged."""

    def __init__(self, sign: str) -> None:
        super().__init__(
            f"one process has {sign}, so it seems to merge several ranks, and does not say which "
            "made each call; give the ranks' own files"
        )


def is_call_or_step(raw: dict[str, Any]) -> bool:
    """Whether the event is the host's own record of a call, or of a profiler step."""
    return str(raw.get("name")).startswith(_HOST_NAMES) and raw.get("cat") not in _ECHO_CATEGORIES


class Process:
    """The events that share a `pid`: those of a process on the host, or of a GPU."""

    def __init__(self, groups: Groups) -> None:
        self.left_out = LeftOut()
        self._first_time = math.inf
        self._groups = groups
        self.kernels = Kernels()
        self._activity = Activity()
        self._events: list[Event] = []
        self.steps: list[tuple[float, float, int]] = []
        self._own_steps: Counter[int] = Counter()
        self._unnamed: list[dict[str, Any]] = []
        self._threads: dict[str, int] = {}
        self._waits = 0

    @property
    def has_calls(self) -> bool:
        """Whether it called torch.distributed, and so is a rank."""
        return bool(self._events or self._unnamed)

    def absorb(self, other: "Process") -> None:
        """Takes over what a GPU, or another process with no calls, adds to the same rank."""
        self._first_time = min(self._first_time, other._first_time)
        self.kernels.absorb(other.kernels)
        self._activity.absorb(other._activity)
        self.steps += other.steps
        self._waits += other._waits
        self.left_out.update(other.left_out)

    def add_event(self, raw: dict[str, Any]) -> None:
        """A complete event, which is one with a duration."""
        name, category = text(raw.get("name"), "`name`"), raw.get("cat")
        start = raw.get("ts")
        if isinstance(start, str):
            start = microseconds(start, "`ts`")
        if isinstance(start, (int, float)) and 0 <= start < self._first_time:
            self._first_time = microseconds(start, "`ts`")
        if category in _LAUNCH_CATEGORIES:
            self._add_runtime_call(name, raw)
        elif category in GPU_CATEGORIES:
            if KERNEL_NAME.match(name):
                self.kernels.add(_period(raw), raw)
            else:
                self._activity.add(*_period(raw), stream_of(raw), correlation_of(raw))
                self.left_out.add(bypassing(name, True))
        elif name.startswith(_HOST_NAMES) and text(category, "`cat`") not in _ECHO_CATEGORIES:
            self._add_host_event(name, raw)
            check_count(len(self._events) + len(self.steps) + len(self._unnamed))
        elif category in ("cpu_op", "Operator"):
            self.left_out.add(bypassing(name, False))

    def _add_runtime_call(self, name: str, raw: dict[str, Any]) -> None:
        is_launch, blocks = "Launch" in name or "Memcpy" in name, "Synchronize" in name
        if is_launch or blocks or "StreamWaitEvent" in name:
            launch = Launch(*_period({"dur": 0} | raw), self._thread(raw))
            if is_launch:
                self.kernels.add_launch(launch, args_of(raw))
            else:
                self._activity.syncs.append(Sync(launch, blocks, "Stream" not in name))

    def _add_host_event(self, name: str, raw: dict[str, Any]) -> None:
        args = present(args_of(raw), "`args`")
        if step := STEP.fullmatch(name):
            self.steps.append((*_period(raw), int(step[1])))
            self._own_steps[int(step[1])] += 1
        elif name.startswith("c10d::"):
            if event := self._new("operator", name, raw):
                read_operator(event, args)
        elif name.startswith(BACKENDS):
            if event := self._new("annotation", name, raw):
                read_annotation(event, args)
        elif name == RECORD and args.get("Collective name", "") != "":
            self._add_record(text(args["Collective name"], "`Collective name`"), raw)
        # Records in older traces have no such arguments at all, and their annotations serve.
        elif name == RECORD and args_of(raw).keys() & {"Collective name", "In msg nelems"}:
            self._unnamed.append(raw)

    def _add_record(self, name: str, raw: dict[str, Any]) -> None:
        args = present(args_of(raw), "`args`")
        self._waits += name == "wait"
        if event := self._new("record", name, raw):
            read_record(event, args, self._groups)
            if "External id" in args:
                event.external_id = event_id(args, "External id")

    def _name_records(self) -> None:
        """A record that has lost its name takes that of the backend's annotation within it."""
        named = sorted((e.thread, e.start, e.name) for e in self._events if e.layer == "annotation")
        for raw in self._unnamed:
            thread, (start, end) = self._thread(raw), _period(raw)
            at = bisect_left(named, (thread, start))
            if at < len(named) and named[at][:2] < (thread, end):
                self._add_record(named[at][2].partition(":")[2], raw)
            else:
                self.left_out.add(UNNAMED_CALL)

    def _new(
        self, layer: Literal["operator", "record", "annotation"], name: str, raw: dict[str, Any]
    ) -> Event | None:
        kind = kind_of(name)
        if kind is None:
            if layer != "operator":
                self.left_out.add(omission_of(name))
            return None
        self._events.append(Event(layer, intern(name), kind, *_period(raw), self._thread(raw)))
        return self._events[-1]

    def _thread(self, raw: dict[str, Any]) -> int:
        number = self._threads.setdefault(str(raw.get("tid"))[:64], len(self._threads))
        return whole(number, "the number of threads", _MAX_THREADS)

    def finish(self, source: Source, base: float) -> RankFile:
        """Its rank is the one that its calls give, if any. Its times count from `base`."""
        self._name_records()
        self._check_one_rank()
        _nest(self._events)
        calls = calls_among(self._events, self.left_out)
        self.steps.sort()
        builder = OperationBuilder(self._groups)
        operations = [builder.operation(call, self._step_at(call.issued)) for call in calls]
        timing = Timing(calls, self.kernels, self._activity, self.steps, self._first_time)
        self.left_out.add(UNCLAIMED_KERNEL, self.kernels.unclaimed)
        operations, timeline = timing.apply(operations)
        starts = [step[0] for step in self.steps[-1:]] + [e.start for e in self._events[-1:]]
        return RankFile(
            source=source,
            operations=operations,
            timeline=timeline,
            base=base,
            by_nccl=any(not call.on_gloo for call in calls),
            timed_by_kernels=timing.by_kernels,
            rank=min(builder.own_ranks) if len(builder.own_ranks) == 1 else None,
            ranks=builder.world_size,
            period=(base + self._first_time, base + max(starts)) if starts else None,
            steps={step[2] for step in self.steps},
            assumed=[*builder.assumed, *timing.assumed],
            counts=Counter(kernels=len(self.kernels), waits_left_out=self._waits),
            recorded_names=totals_by_name(calls, operations),
            left_out=self.left_out,
        )

    def _check_one_rank(self) -> None:
        _check_positions(self._events)
        for number, count in self._own_steps.items():
            if count > 1:
                raise SharedProcessError(f"step {number} more than once")
        ids = Counter(event.external_id for event in self._events if event.external_id)
        if any(count > 1 for number, count in ids.items() if number > 0):
            raise SharedProcessError("several calls with one `External id`")
        # One rank may use a second GPU now and then, as for a barrier.
        busiest = [count for _, count in self.kernels.by_device.most_common(2)]
        if self._events and len(busiest) == 2 and 2 * busiest[1] > busiest[0]:
            raise SharedProcessError("NCCL kernels on several GPUs")
        # An annotation lasts as long as its work, which may overlap the next.
        calls = sorted(
            (e.thread, e.name, e.start, e.end) for e in self._events if e.layer != "annotation"
        )
        for earlier, later in pairwise(calls):
            # Older traces round their times to microseconds.
            if earlier[:2] == later[:2] and later[2] + 1 < earlier[3] <= later[3]:
                raise SharedProcessError("calls that overlap on one thread")

    def _step_at(self, time: float) -> int | None:
        position = bisect_right(self.steps, (time, math.inf, 0)) - 1
        is_within = position >= 0 and time <= self.steps[position][1]
        return self.steps[position][2] if is_within else None


def _check_positions(events: Sequence[Event]) -> None:
    positions: dict[str, int] = {}
    for event in events:
        if event.position is None or event.group_label is None or event.kind in ROOTED:
            continue
        if (first := positions.setdefault(event.group_label, event.position)) != event.position:
            raise SharedProcessError(f"calls of both rank {first} and rank {event.position}")


def _nest(events: list[Event]) -> None:
    """Sorts the events, and gives each the operator or record that encloses it on its thread."""
    depth = {"operator": 0, "record": 1, "annotation": 2}
    events.sort(key=lambda event: (event.start, depth[event.layer], -event.end))
    innermost: dict[int, Event | None] = {}
    for event in events:
        parent = innermost.get(event.thread)
        while parent and not _encloses(parent, event):
            parent = parent.parent
        event.parent = parent
        innermost[event.thread] = parent if event.layer == "annotation" else event


def _encloses(outer: Event, inner: Event) -> bool:
    # Only starts are compared, because an annotation can outlast the record that began it.
    return inner.start < outer.end or inner.end <= outer.end


def _period(raw: dict[str, Any]) -> tuple[float, float]:
    start = microseconds(raw.get("ts"), "`ts`")
    return start, start + microseconds(raw.get("dur"), "`dur`")
