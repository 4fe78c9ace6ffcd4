"""Traces of the PyTorch profiler (Kineto): Chrome trace JSON, one file for each rank."""

import math
from bisect import bisect_right
from collections import Counter
from collections.abc import Sequence
from sys import intern
from typing import Any, Literal

from spraylab.workload.captures.model import MAX_RANKS, Hints, Trace
from spraylab.workload.captures.source import Source
from spraylab.workload.captures.traces.dependencies import POINT_TO_POINT, Span, by_time
from spraylab.workload.captures.traces.json_members import leading_members, members
from spraylab.workload.captures.traces.kineto_arguments import (
    read_annotation,
    read_operator,
    read_record,
)
from spraylab.workload.captures.traces.kineto_kernels import KERNEL_NAME, Kernels
from spraylab.workload.captures.traces.rank_files import RankFile, assemble, read_all
from spraylab.workload.captures.traces.torch_events import (
    BACKENDS,
    RECORD,
    SILENT,
    STEP,
    Event,
    calls_among,
    kind_of,
)
from spraylab.workload.captures.traces.torch_groups import Groups
from spraylab.workload.captures.traces.torch_operations import Translator, totals_by_name
from spraylab.workload.captures.traces.trace_fields import (
    TraceError,
    blaming,
    check_count,
    mapping,
    microseconds,
    text,
    whole,
)

FORMAT = "pytorch-profiler"

_EVENTS = "traceEvents"
_HOST_NAMES = (RECORD, "c10d::", "ProfilerStep#", *BACKENDS)
_LAUNCH_CATEGORIES = ("cuda_runtime", "cuda_driver", "Runtime")
# These repeat the names of host events.
_ECHO_CATEGORIES = ("gpu_user_annotation", "python_function")
# Far more than the clocks of one job's hosts differ by.
_ONE_JOB_WITHIN = 3600e6
_MAX_THREADS = 2**16


def recognises(source: Source) -> bool:
    found = leading_members(source.text_head, _EVENTS)
    return _EVENTS in found or (
        "schemaVersion" in found and ("deviceProperties" in found or "distributedInfo" in found)
    )


def read(sources: Sequence[Source], hints: Hints) -> Trace:
    totals: dict[str, dict[str, int]] = {}
    files = read_all(_read_file(source, totals) for source in sources)
    steps = {step for file in files for step in file.steps}
    trace = assemble(
        FORMAT,
        files,
        {"profiler_steps": len(steps), "recorded_names": totals},
        "profile the CPU activity of a step that calls torch.distributed",
    )
    _check_simultaneous(files)
    return trace


def _check_simultaneous(files: Sequence[RankFile]) -> None:
    began: dict[int | None, tuple[float, Source]] = {}
    ended: dict[int | None, float] = {}
    for file in files:
        if file.period:
            start, end = file.period
            if start < began.get(file.rank, (math.inf,))[0]:
                began[file.rank] = start, file.source
            ended[file.rank] = max(end, ended.get(file.rank, end))
    start, source = max(began.values(), key=lambda pair: pair[0])
    if start - min(ended.values()) > _ONE_JOB_WITHIN:
        raise source.error(
            "it begins over an hour after another rank's trace ends, so they are of different "
            "jobs; keep each job's files in a folder of their own"
        )


def _read_file(source: Source, totals: dict[str, dict[str, int]]) -> RankFile:
    profile = _Profile()
    with blaming(source):
        number = 0
        for key, value in members(source, _EVENTS):
            if key != _EVENTS:
                profile.add_header(key, value)
                continue
            number += 1
            try:
                profile.add_event(mapping(value, "it"))
            except TraceError as cause:
                raise TraceError(f"event {number}: {cause}") from None
        return profile.finish(source, totals)


class _Profile:
    def __init__(self) -> None:
        self._rank: int | None = None
        self._process: int | None = None
        self._base_time = 0.0
        self._first_time = math.inf
        self._groups = Groups()
        self._kernels = Kernels()
        self._events: list[Event] = []
        self._steps: list[tuple[float, float, int]] = []
        self._threads: dict[str, int] = {}
        self._waits = 0
        self._assumed: dict[str, None] = {}

    def add_header(self, key: str, value: object) -> None:
        if key == "baseTimeNanoseconds":
            self._base_time = whole(value, f"`{key}`", 2**63) / 1000
        elif key == "distributedInfo":
            info = mapping(value, f"`{key}`")
            if "world_size" in info:
                self._groups.world_size = whole(info["world_size"], "`world_size`", MAX_RANKS, 1)
            if "rank" in info:
                self._rank = whole(info["rank"], "`rank`", MAX_RANKS - 1)
            self._groups.describe(info.get("pg_config", []))

    def add_event(self, raw: dict[str, Any]) -> None:
        if text(raw.get("ph", ""), "`ph`") != "X":
            return
        name, category = text(raw.get("name"), "`name`"), raw.get("cat")
        start = raw.get("ts")
        if isinstance(start, (int, float)) and 0 <= start < self._first_time:
            self._first_time = microseconds(start, "`ts`")
        if category in _LAUNCH_CATEGORIES:
            if "Launch" in name:
                time = microseconds(start, "`ts`")
                self._kernels.add_launch(self._thread(raw), time, _arguments(raw))
        elif category in ("kernel", "Kernel"):
            if KERNEL_NAME.match(name):
                self._kernels.add(_period(raw), _arguments(raw))
        elif name.startswith(_HOST_NAMES) and text(category, "`cat`") not in _ECHO_CATEGORIES:
            self._add_host_event(name, raw)
            check_count(len(self._events) + len(self._steps))

    def _add_host_event(self, name: str, raw: dict[str, Any]) -> None:
        args = _arguments(raw)
        if type(raw.get("pid")) is int:
            self._process = raw["pid"]
        if step := STEP.fullmatch(name):
            self._steps.append((*_period(raw), int(step[1])))
        elif name.startswith("c10d::"):
            if event := self._new("operator", name, raw):
                read_operator(event, args)
        elif name.startswith(BACKENDS):
            if event := self._new("annotation", name, raw):
                read_annotation(event, args)
        elif name == RECORD and "Collective name" in args:
            name = text(args["Collective name"], "`Collective name`")
            self._waits += name == "wait"
            if event := self._new("record", name, raw):
                read_record(event, args, self._groups)
                if type(args.get("External id")) is int:
                    event.external_id = args["External id"]

    def _new(
        self, layer: Literal["operator", "record", "annotation"], name: str, raw: dict[str, Any]
    ) -> Event | None:
        kind = kind_of(name)
        if kind is None:
            unknown = layer != "operator" and name.rpartition(":")[2] not in SILENT
            if unknown and len(self._assumed) < 10:
                self._assumed[f"calls named {name[:40]!r} are left out"] = None
            return None
        self._events.append(Event(layer, intern(name), kind, *_period(raw), self._thread(raw)))
        return self._events[-1]

    def _thread(self, raw: dict[str, Any]) -> int:
        number = self._threads.setdefault(str(raw.get("tid"))[:64], len(self._threads))
        return whole(number, "the number of threads", _MAX_THREADS)

    def finish(self, source: Source, totals: dict[str, dict[str, int]]) -> RankFile:
        _nest(self._events)
        calls = calls_among(self._events)
        self._steps.sort()
        steps = [self._step_at(call.issued) for call in calls]
        translator = Translator(self._groups)
        operations = [
            translator.operation(call, number)
            for call, (number, _) in zip(calls, steps, strict=True)
        ]
        totals_by_name(totals, calls, operations)
        spans = self._spans(calls, [origin for _, origin in steps])
        starts = [step[0] for step in self._steps[-1:]] + [e.start for e in self._events[-1:]]
        base = self._base_time
        return RankFile(
            source=source,
            operations=by_time(operations, spans),
            rank=self._rank,
            ranks=translator.world_size,
            process=self._process,
            period=(base + self._first_time, base + max(starts)) if starts else None,
            steps={step[2] for step in self._steps},
            assumed=[*translator.assumed, *self._assumed],
            counts=Counter(kernels=len(self._kernels), waits_left_out=self._waits),
        )

    def _step_at(self, time: float) -> tuple[int | None, float]:
        """The step's number and its start, or else the start of the trace."""
        position = bisect_right(self._steps, (time, math.inf, 0)) - 1
        if position >= 0 and time <= self._steps[position][1]:
            return self._steps[position][2], self._steps[position][0]
        return None, self._first_time

    def _spans(self, calls: Sequence[Event], origins: Sequence[float]) -> list[Span]:
        spans: list[Span] = []
        in_batch = False
        for call, period, origin in zip(calls, self._kernels.periods(calls), origins, strict=True):
            start, end = period or (call.start, call.end)
            # Queueing a send ends at once, which must not make the rest of its batch wait for it.
            queued = not period and not call.on_gloo and call.kind in POINT_TO_POINT
            spans.append(Span(spans[-1].start if queued and in_batch else start, end, origin))
            in_batch = queued
            if period:
                clause = "calls are timed by their GPU kernels"
            elif call.on_gloo:
                clause = "Gloo calls are timed on the host"
            else:
                clause = (
                    "calls with no GPU kernel in the trace are timed by when the host queued them"
                )
            self._assumed[clause] = None
        if self._kernels.unclaimed:
            self._assumed["kernels of no recorded call, as in CUDA graphs, are left out"] = None
        return spans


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


def _arguments(raw: dict[str, Any]) -> dict[str, Any]:
    return mapping(raw.get("args", {}), "`args`")


def _period(raw: dict[str, Any]) -> tuple[float, float]:
    start = microseconds(raw.get("ts"), "`ts`")
    return start, start + microseconds(raw.get("dur"), "`dur`")
