"""Traces of the PyTorch profiler (Kineto): Chrome trace JSON, of one rank or of several merged."""

import re
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from operator import itemgetter
from typing import Any

from spraylab.base.grouping import grouped
from spraylab.captures.model import MAX_RANKS, Hints, Trace
from spraylab.captures.pytorch.events import SKIPPED, skip_unrelated
from spraylab.captures.pytorch.groups import Groups
from spraylab.captures.pytorch.kineto_devices import Devices
from spraylab.captures.pytorch.kineto_process import Process, SharedProcessError
from spraylab.captures.traces.fields import mapping, present, text, whole
from spraylab.captures.traces.rank_files import RankFile, assemble, read_all
from spraylab.formats.json_members import Damaged, leading_members, members
from spraylab.formats.source import ContentError, Source

_EVENTS = "traceEvents"
# Far more than the clocks of one job's hosts differ by.
_ONE_JOB_WITHIN = 3600e6
# SGLang's merger puts a label, such as [TP01-PP00], before every pid of a rank.
_PID = re.compile(r"(\[[^]]*\] )?(.*)", re.DOTALL)
_OWNERLESS = (
    "the merged file does not say which rank each GPU served, so NCCL's kernels are not used, and "
    "any that have no recorded call are left out"
)


def recognises(source: Source) -> bool:
    """Whether it is JSON with one of the profiler's keys at its start."""
    found = leading_members(source.text_head, _EVENTS)
    return bool(found.keys() & {_EVENTS, "deviceProperties", "distributedInfo"})


def read(sources: Sequence[Source], hints: Hints) -> Trace:
    """The calls of the ranks' files, timed by their GPU kernels where the trace has those."""
    files = read_all(file for source in sources for file in _read_file(source))
    steps = {step for file in files for step in file.steps}
    advice = "profile the CPU activity of a step that calls torch.distributed"
    trace = assemble(files, {"profiler_steps": len(steps)}, advice)
    _check_simultaneous(files)
    return trace


def _check_simultaneous(files: Sequence[RankFile]) -> None:
    ranks = grouped((f.rank, (*f.period, f.source)) for f in files if f.period).values()
    start, _, source = max((min(own, key=itemgetter(0)) for own in ranks), key=itemgetter(0))
    if start - min(max(end for _, end, _ in own) for own in ranks) > _ONE_JOB_WITHIN:
        raise source.error(
            "it begins over an hour after another rank's trace ends, so they are of different "
            "jobs; keep each job's files in a folder of their own"
        )


def _read_file(source: Source) -> list[RankFile]:
    with source.naming_errors():
        profile = _Profile(None)
        try:
            return profile.read(source)
        except SharedProcessError:
            devices = Devices(value for key, value in members(source, _EVENTS) if key == _EVENTS)
            if not devices.are_ranks(profile.groups.world_size):
                raise
        return _Profile(devices).read(source)


class _Profile:
    def __init__(self, devices: Devices | None) -> None:
        self._devices = devices
        self._rank: int | None = None
        self._base_time = 0.0
        self._machine: str | None = None
        self.groups = Groups()
        self._processes: dict[str, Process] = {}
        self._skipped = 0
        self._assumed: dict[str, None] = {}

    def read(self, source: Source) -> list[RankFile]:
        number = 0
        for key, value in members(source, _EVENTS):
            if key != _EVENTS:
                self.add_header(key, value)
                continue
            number += 1
            try:
                self.add_event(value)
            except ContentError as cause:
                raise ContentError(f"event {number}: {cause}") from None
        return self.finish(source)

    def add_header(self, key: str, value: object) -> None:
        if key == "baseTimeNanoseconds":
            self._base_time = whole(value, f"`{key}`", 2**63) / 1000
        elif key == "host_name" and isinstance(value, str):
            self._machine = value
        elif key == "distributedInfo":
            info = present(value, f"`{key}`")
            if "world_size" in info:
                self.groups.world_size = whole(info["world_size"], "`world_size`", MAX_RANKS, 1)
            if "rank" in info:
                self._rank = whole(info["rank"], "`rank`", MAX_RANKS - 1)
            self.groups.describe(info.get("pg_config", []))

    def add_event(self, value: object) -> None:
        if isinstance(value, Damaged):
            skip_unrelated(value)
            self._skipped += 1
            self._assumed[SKIPPED] = None
            return
        raw: dict[str, Any] = mapping(value, "it")
        if text(raw.get("ph", ""), "`ph`") == "X":
            pid = str(raw.get("pid"))[:64]
            if self._devices:
                pid = f"[{self._devices.of(raw)}] {pid}"
            if pid not in self._processes:
                whole(len(self._processes), "the number of processes", MAX_RANKS)
                self._processes[pid] = Process(self.groups)
            self._processes[pid].add_event(raw)

    def finish(self, source: Source) -> list[RankFile]:
        """One for each rank in the file."""
        files, labels = [], []
        for label, pid, process in self._by_rank():
            files.append(process.finish(source, self._base_time))
            files[-1].process = int(pid) if pid.isdecimal() else None
            labels.append(label)
        if self._devices:
            for file, label in zip(files, labels, strict=True):
                if file.rank is None:
                    file.rank = whole(label.strip("[] "), "a GPU's number", MAX_RANKS - 1)
            self._assumed["the merged ranks share a process, and are told apart by GPU"] = None
        if len(files) > 1:
            _number_merged(files, labels)
        elif self._rank is not None:
            files[0].rank = self._rank
            files[0].timeline = replace(files[0].timeline, machine=self._machine)
        if self._skipped:
            files[0].counts["damaged_skipped"] = self._skipped
        files[0].assumed += self._assumed
        return files

    def _by_rank(self) -> list[tuple[str, str, Process]]:
        """Each rank's label, the pid that made its calls, and all its events."""
        labelled: defaultdict[str, dict[str, Process]] = defaultdict(dict)
        for name, process in (self._processes or {"": Process(self.groups)}).items():
            label, pid = _PID.findall(name)[0]
            labelled[label][pid] = process
        ranks = []
        for label, processes in labelled.items():
            callers = [pid for pid in processes if processes[pid].has_calls]
            callers = callers or [max(processes, key=lambda pid: bool(processes[pid].steps))]
            first = processes[callers[0]]
            for pid in sorted(processes.keys() - callers):
                if len(callers) == 1:
                    first.absorb(processes[pid])
                    continue
                first.left_out.update(processes[pid].left_out)
                if processes[pid].kernels:
                    self._assumed[_OWNERLESS] = None
            ranks += [(label, pid, processes[pid]) for pid in callers]
        return ranks


def _number_merged(files: Sequence[RankFile], labels: Sequence[str]) -> None:
    """The header of a merged file is that of its first rank, so it gives no other's."""
    places = [dict(re.findall(r"([A-Z]P)([0-9]{1,6})", label)) for label in labels]
    stage_size = 1 + max(int(place.get("TP", 0)) for place in places)
    for file, place in zip(files, places, strict=True):
        file.merged = True
        if file.rank is None and "TP" not in place:
            raise ContentError(
                "it merges several processes, and does not say which rank each is; "
                "give the ranks' own files"
            )
        if file.rank is None:
            file.rank = int(place.get("PP", 0)) * stage_size + int(place["TP"])
            file.assumed.append("ranks are taken from the labels of the merged processes")
