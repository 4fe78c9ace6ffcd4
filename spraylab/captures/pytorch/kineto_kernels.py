"""Finds the GPU kernels that carried out the calls in a PyTorch profiler trace."""

import re
from array import array
from bisect import bisect_left, bisect_right
from collections import Counter, defaultdict
from collections.abc import Sequence
from typing import Any, NamedTuple
from zlib import crc32

from spraylab.captures.model import POINT_TO_POINT
from spraylab.captures.pytorch.events import Event
from spraylab.captures.pytorch.kineto_streams import Launch
from spraylab.captures.traces.fields import check_count, mapping, whole

KERNEL_NAME = re.compile(r"(void )?(nccl|rccl|msccl)")
_MAX_ID = 2**63 - 1

Period = tuple[float, float]


class Run(NamedTuple):
    """When a call's kernels ran, with the stream and the correlation id of the first."""

    start: float
    end: float
    stream: int
    correlation: int | None


class Kernels:
    """One rank's NCCL kernels, and the launches on the host that tie them to calls."""

    def __init__(self) -> None:
        self._runs: list[Run] = []
        self._by_correlation: defaultdict[int, list[int]] = defaultdict(list)
        self._by_external_id: defaultdict[int, list[int]] = defaultdict(list)
        # Events are unsorted, so the launch of every kernel has to be kept: 32 bytes each.
        self._launch_ids = array("q")
        self._launch_threads = array("q")
        self._launch_times = array("d")
        self._launch_ends = array("d")
        self.unclaimed = 0
        self.by_device: Counter[str] = Counter()

    def __len__(self) -> int:
        return len(self._runs)

    def add(self, period: Period, raw: dict[str, Any]) -> None:
        """Notes a kernel that ran from one time to another, in microseconds."""
        args = args_of(raw)
        self.by_device[device_of(raw)] += 1
        if "correlation" in args:
            self._by_correlation[event_id(args, "correlation")].append(len(self))
        # In older traces, whose kernels name no collective, this id is not the call's.
        if "Collective name" in args and "External id" in args:
            self._by_external_id[event_id(args, "External id")].append(len(self))
        self._runs.append(Run(*period, stream_of(raw), correlation_of(raw)))
        check_count(len(self))

    def add_launch(self, launch: Launch, args: dict[str, Any]) -> None:
        """Notes that a thread launched some kernel or copy, which may not be NCCL's."""
        if "correlation" in args:
            self._launch_ids.append(event_id(args, "correlation"))
            self._launch_threads.append(launch.thread)
            self._launch_times.append(launch.start)
            self._launch_ends.append(launch.end)

    def launches(self) -> dict[int, Launch]:
        """By correlation id."""
        rows = map(Launch, self._launch_times, self._launch_ends, self._launch_threads)
        return dict(zip(self._launch_ids, rows, strict=True))

    def absorb(self, other: "Kernels") -> None:
        """Takes over a GPU's kernels. Their launches are always in the process that calls."""
        for mine, theirs in (
            (self._by_correlation, other._by_correlation),
            (self._by_external_id, other._by_external_id),
        ):
            for key, kernels in theirs.items():
                mine[key] += [len(self) + kernel for kernel in kernels]
        self._runs += other._runs
        self.by_device += other.by_device

    def runs(self, calls: Sequence[Event]) -> list[Run | None]:
        """When each call ran on the GPU, where that can be told."""
        launches: defaultdict[int, list[tuple[float, int]]] = defaultdict(list)
        for correlation, thread, time in zip(
            self._launch_ids, self._launch_threads, self._launch_times, strict=True
        ):
            launches[thread] += [(time, k) for k in self._by_correlation.pop(correlation, ())]
        for of_thread in launches.values():
            of_thread.sort()
        runs: list[Run | None] = [None] * len(calls)
        claimed: set[int] = set()
        # For each thread, going backwards: where the next call's launches begin.
        limits = {thread: len(of_thread) for thread, of_thread in launches.items()}
        for position, call in reversed(list(enumerate(calls))):
            if call.on_gloo:
                continue
            of_thread, limit = launches[call.thread], limits.get(call.thread, 0)
            first = bisect_left(of_thread, (call.start, -1), hi=limit)
            last = bisect_right(of_thread, (call.end, len(self)), hi=limit)
            own = [kernel for _, kernel in of_thread[first:last]]
            if not own and call.external_id is not None:
                own = self._by_external_id.pop(call.external_id, [])
            if own:
                limits[call.thread] = first
            elif call.kind in POINT_TO_POINT and last < limit:
                # A batch of sends and receives shares one kernel, launched after the last of them.
                own = [of_thread[last][1]]
            if own:
                claimed.update(own)
                found = [self._runs[kernel] for kernel in own]
                earliest = min(found, key=lambda run: run.start)
                runs[position] = earliest._replace(end=max(run.end for run in found))
        self.unclaimed = len(self) - len(claimed)
        return runs


def args_of(raw: dict[str, Any]) -> dict[str, Any]:
    """An event's `args`, which are empty if it has none."""
    return mapping(raw.get("args") or {}, "`args`")


def device_of(raw: dict[str, Any]) -> str:
    """The GPU that ran a kernel or a copy."""
    return str(args_of(raw).get("device", raw.get("pid")))[:64]


def stream_of(raw: dict[str, Any]) -> int:
    """A number for the stream that ran a kernel or a copy. Some traces name theirs in words."""
    return crc32(ascii((device_of(raw), args_of(raw).get("stream", raw.get("tid")))).encode())


def correlation_of(raw: dict[str, Any]) -> int | None:
    """The id that a kernel or a copy shares with its launch."""
    args = args_of(raw)
    return event_id(args, "correlation") if "correlation" in args else None


def event_id(args: dict[str, Any], key: str) -> int:
    """An id by which events refer to each other."""
    return whole(args[key], f"`{key}`", _MAX_ID, -1)
