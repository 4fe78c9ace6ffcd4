"""Debug logs of NCCL and RCCL: a line for each call, of any number of ranks in each file."""

import hashlib
import re
from collections import Counter, defaultdict
from collections.abc import Sequence
from typing import NamedTuple

from spraylab.captures.model import (
    KINDS_BY_NAME,
    MAX_RANKS,
    POINT_TO_POINT,
    ROOTED,
    Hints,
    Operation,
    OperationKind,
    Trace,
)
from spraylab.captures.nccl.communicators import (
    SETTINGS,
    Device,
    Handle,
    LoggedJob,
    gpus_per_node,
    place,
)
from spraylab.captures.nccl.tuning import (
    Choice,
    TuningLines,
    channels_in,
    forced,
    other_algorithms,
    variables_in,
)
from spraylab.captures.traces.dependencies import IN_ORDER, in_order
from spraylab.captures.traces.fields import check_count, whole
from spraylab.captures.traces.left_out import LeftOut, Omission, unknown_call
from spraylab.formats.source import ContentError, Source
from spraylab.workload.work import Tuning

_PREFIX = re.compile(r":(\d{1,10}):\d{1,20} \[(-?\d{1,5})\] [NR]CCL INFO ", re.ASCII)
# Matched backwards from the prefix, since a record can begin in the middle of other output.
_HOST = re.compile(r"[-.\w]*", re.ASCII)
_MAX_HOST = 255
_CALL = re.compile(
    r"(?P<name>\w{1,40}): opCount (?P<launches>[0-9a-f]{1,16}) "
    r"sendbuff \S+ recvbuff \S+ (?:acc \S+ )?"
    r"count (?P<count>\d{1,20}) datatype (?P<type>\d{1,9}) op \d+ root (?P<root>-?\d{1,10}) "
    r"comm (?P<comm>\w{1,20}) (?:\[nranks=(?P<size>\d{1,10})\] )?stream "
    r"(?:\S+ task \d+ globalrank (?P<rank>\d{1,10})\s)?",
    re.ASCII,
)
_CALL_MARK = re.compile(
    r": opCount [0-9a-f]{1,16} sendbuff|recvbuff \S{1,20} (?:acc \S{1,20} )?count"
)
_INIT = re.compile(
    r"(?:\w{1,60} )?comm (?P<comm>\w{1,20}) rank (?P<rank>\d{1,10}) nranks (?P<size>\d{1,10}) "
    r"cudaDev (?P<gpu>\d{1,5}) (?P<rest>.{0,300}?)- Init COMPLETE",
    re.ASCII,
)
_IDENTITY = re.compile(r"\b(commId|parent|splitCount|childCount|color) (-?\w+)", re.ASCII)
_ELEMENT_BYTES = (1, 1, 4, 4, 8, 8, 2, 4, 8, 2, 1, 1)
# Their count is one rank's share of the input.
_COUNTED_BY_SHARE = ("reduce_scatter", "all_to_all", "scatter")
# A job can print a great deal before NCCL's first line. Marks that start with plain text are quick.
_SEARCHED = 2**28
_ANY_LINE = re.compile(r"CCL INFO (?<=[0-9]\] [NR]CCL INFO )")
_ANY_CALL = re.compile(r": opCount [0-9a-f]")
_COLOUR = re.compile(r"\x1b\[[0-9;]*m")
_RAY_REPEATS = re.compile(r"\[repeated [0-9]+x across cluster\]")
_OWN_FILES = "NCCL_DEBUG_FILE=nccl.%h.%p.log"
_UNLOGGED = Omission(
    "unlogged call",
    "opCount skips ahead, as when lines are lost or a CUDA graph repeats calls that it logged once",
)


class _Logged(NamedTuple):
    handle: Handle
    kind: OperationKind
    size: int
    root: int | None


def recognises(source: Source) -> bool:
    """Whether it has a line of NCCL's, even after much other output."""
    return source.contains(_ANY_LINE, _SEARCHED)


def has_traffic(source: Source) -> bool:
    """With NCCL_DEBUG=INFO alone, a job's output has NCCL's lines but none of its calls."""
    return source.contains(_ANY_CALL, _SEARCHED)


def read(sources: Sequence[Source], hints: Hints) -> Trace:
    """The calls of all ranks in the logs. They have no times, so each follows the last at once."""
    log = _Log()
    for source in sources:
        log.add(source)
    if not log.calls:
        raise sources[0].error(log.left_out.refusal(f"run the job with {SETTINGS}"))
    job = place(log.clean_handles())
    log.left_out.add(_UNLOGGED, sum(handle.unlogged for handle in job.memberships))
    operations = defaultdict(list)
    choices = log.choices(job)
    for (handle, kind, size, root), choice in zip(log.calls, choices, strict=True):
        rank, name, group = job.memberships[handle]
        peer = group[root] if group and root is not None else root
        operations[rank].append(Operation(kind, size, name, group, peer, tuning=choice.tuning))
    hosts = {rank: handle.device.host for handle, (rank, _, _) in job.memberships.items()}
    in_rank_order = [hosts[rank] for rank in sorted(hosts)]
    return Trace(
        ranks=job.ranks,
        operations={rank: in_order(operations[rank]) for rank in sorted(operations)},
        by_nccl=True,
        gpus_per_node=gpus_per_node(in_rank_order) if len(hosts) == job.ranks else None,
        assumed=(
            IN_ORDER,
            *job.assumed,
            *log.assumed,
            *other_algorithms(choices),
            *log.left_out.clauses(),
        ),
        left_out=log.left_out.totals(),
        obstacle=job.obstacle or _lost_lines(job),
        details={
            **log.counts,
            "processes": len({(h.device.host, h.device.process) for h in job.memberships}),
            "communicators": len(
                {membership.group_name for membership in job.memberships.values()}
            ),
            "distinct_sizes": len({call.size for call in log.calls}),
        },
    )


def _lost_lines(job: LoggedJob) -> str | None:
    """Calls are matched by their order, which fails once some ranks lack lines that others have."""
    most: Counter[str] = Counter()
    for handle, membership in job.memberships.items():
        most[membership.group_name] = max(most[membership.group_name], handle.collectives)
    for handle, (rank, name, _) in job.memberships.items():
        if handle.unlogged and handle.collectives < most[name]:
            return (
                f"{handle.source.path.name} has lost lines: rank {rank}'s opCount skips ahead on "
                f"comm {handle.address}; give each process its own file with {_OWN_FILES}, "
                "or under Ray set RAY_DEDUP_LOGS=0"
            )
    return None


def _host(line: str, prefix: re.Match[str]) -> str:
    before = line[max(0, prefix.start() - _MAX_HOST) : prefix.start()]
    backwards = _HOST.match(before[::-1])
    return backwards[0][::-1] if backwards else ""


class _Log:
    def __init__(self) -> None:
        self.calls: list[_Logged] = []
        self.counts = Counter(lines=0, operation_lines=0, started_mid_line=0)
        self.assumed: dict[str, None] = {}
        self.left_out = LeftOut()
        self._handles: list[Handle] = []
        # By process and address, then host. A later communicator can reuse an address.
        self._current: defaultdict[tuple[int, str], dict[str, Handle]] = defaultdict(dict)
        self._created: Counter[tuple[Device, str]] = Counter()
        self._first_identity: dict[Device, str] = {}
        self._callers: set[tuple[str, int]] = set()
        self._digests: dict[bytes, Source] = {}
        self._tuning_lines = TuningLines()
        self._variables: dict[str, str] = {}
        # Of the communicator that each device is creating.
        self._channels: dict[Device, int] = {}

    def add(self, source: Source) -> None:
        digest, calls_before = hashlib.sha256(), len(self.calls)
        is_log = False
        for number, line in source.lines():
            self.counts["lines"] += 1
            if "CCL INFO " not in line and "buff " not in line:
                continue
            is_log = True
            digest.update(line.encode(errors="replace"))
            try:
                self._add_line(source, number, _COLOUR.sub("", line))
            except ContentError as cause:
                raise source.error(str(cause), number) from None
        if not is_log:
            raise source.error(f"it has no line of NCCL's; run the job with {SETTINGS}")
        if len(self.calls) > calls_before:
            if original := self._digests.get(digest.digest()):
                raise source.error(f"it repeats {original.path.name}; remove one")
            self._digests[digest.digest()] = source

    def _add_line(self, source: Source, number: int, line: str) -> None:
        marks_read = 0
        for prefix in _PREFIX.finditer(line):
            call = _CALL.match(line, prefix.end(), prefix.end() + 1000)
            init = None if call else _INIT.match(line, prefix.end())
            if not (call or init):
                self._add_tuning(line, prefix)
                continue
            if _RAY_REPEATS.search(line, prefix.end(), prefix.end() + 1000):
                raise ContentError(
                    "Ray kept this line in place of many like it, so most calls are missing; run "
                    f"the job again with RAY_DEDUP_LOGS=0, or with {_OWN_FILES}"
                )
            host = _host(line, prefix)
            if call:
                marks_read += 2
                self.counts["operation_lines"] += 1
                self.counts["started_mid_line"] += len(host) < prefix.start()
                device = Device(host, int(prefix[2]), int(prefix[1]))
                self._add_call(self._handle(source, number, device, call), call, device)
            elif init:
                device = Device(host, int(init["gpu"]), int(prefix[1]))
                self._add_init(source, number, device, init)
        if len(_CALL_MARK.findall(line)) > marks_read:
            if line.endswith("\n"):
                raise ContentError(
                    "this call's record is damaged; if processes wrote over each other, "
                    f"give each its own file with {_OWN_FILES}"
                )
            self.assumed["a record cut off at the end of a log is left out"] = None

    def _add_tuning(self, line: str, prefix: re.Match[str]) -> None:
        text = line[prefix.start() : prefix.end() + 1000]
        if " Bytes -> " in text:
            self._tuning_lines.add_line((_host(line, prefix), int(prefix[1])), line, prefix.end())
        elif " set by environment " in text:
            self._variables |= variables_in(text)
        elif channels := channels_in(text):
            self._channels[Device(_host(line, prefix), int(prefix[2]), int(prefix[1]))] = channels

    def choices(self, job: LoggedJob) -> list[Choice]:
        """How NCCL ran each call. Only a communicator's first rank has it, as that logs most."""
        by_position = sorted(job.memberships, key=lambda handle: -(handle.position or 0))
        first = set({job.memberships[handle].group_name: handle for handle in by_position}.values())
        by_kind = {kind: forced(self._variables, kind) for kind in KINDS_BY_NAME.values()}
        choices = [Choice()] * len(self.calls)
        for number, (handle, kind, _, _) in enumerate(self.calls):
            if handle in first and kind not in POINT_TO_POINT:
                # The communicator's own count has the variables' limits in it.
                tuning = Tuning(channels=handle.channels).over(by_kind[kind].tuning)
                choice = self._tuning_lines.choices.get(number)
                choices[number] = (
                    choice._replace(tuning=choice.tuning.over(Tuning(channels=tuning.channels)))
                    if choice
                    else by_kind[kind]._replace(tuning=tuning)
                )
        return choices

    def _find(self, device: Device, address: str) -> Handle | None:
        """Other output can be glued to the front of the host's name, here or at its `Init`."""
        by_host = self._current.get((device.process, address), {})
        for start in range(len(device.host) + 1):
            host = device.host[start:]
            if handle := by_host.get(host):
                return handle
            if len(by_host) == 1 and (not start or (host, device.process) in self._callers):
                ((only, handle),) = by_host.items()
                if only.endswith(host):
                    return handle
        return None

    def _register(self, handle: Handle) -> Handle:
        if handle.position is not None:
            whole(handle.position, "the rank", handle.size - 1)
        self._handles.append(handle)
        check_count(len(self._handles))
        self._current[handle.device.process, handle.address][handle.device.host] = handle
        return handle

    def _add_init(self, source: Source, number: int, device: Device, init: re.Match[str]) -> None:
        size = whole(int(init["size"]), "nranks", MAX_RANKS, 1)
        fields = dict(_IDENTITY.findall(init["rest"]))
        if address := fields.get("parent"):
            parent = self._find(device, address)
            if parent is None:
                raise ContentError(f"the parent, comm {address}, has no `Init COMPLETE` line")
            fields["parent"] = str(parent.communicator)
        if size == 1:
            fields["device"] = repr(device)
        identity = hashlib.sha256(repr((size, fields)).encode()).hexdigest()
        # Communicators that log alike are created in the same order on all their ranks.
        self._created[device, identity] += 1
        count = self._created[device, identity]
        # Splits of one colour can share a commId, but a process's first communicator is no split.
        is_first = self._first_identity.setdefault(device, identity) == identity
        if count > 1 and is_first and fields.get("commId", "0x0") != "0x0":
            raise ContentError("this process created this communicator before; the log is repeated")
        handle = Handle(
            source, number, device, init["comm"], size, int(init["rank"]), f"{identity} {count}"
        )
        handle.channels = self._channels.pop(device, None)
        self._register(handle)

    def _handle(self, source: Source, number: int, device: Device, call: re.Match[str]) -> Handle:
        self._callers.add((device.host, device.process))
        size = whole(int(call["size"]), "nranks", MAX_RANKS, 1) if call["size"] else None
        if handle := self._find(device, call["comm"]):
            if size not in (None, handle.size):
                raise ContentError(f"comm {call['comm']} has {size} ranks, but had {handle.size}")
            return handle
        if size is None:
            raise ContentError(
                f"comm {call['comm']} has no `Init COMPLETE` line; log with {SETTINGS}"
            )
        self._first_identity.setdefault(device, "")
        position = int(call["rank"]) if call["rank"] else None
        return self._register(Handle(source, number, device, call["comm"], size, position, None))

    def _add_call(self, handle: Handle, call: re.Match[str], caller: Device) -> None:
        # opCount counts launches. Each has one call or more, so it never overtakes a whole log.
        handle.unlogged = max(handle.unlogged, int(call["launches"], 16) - handle.lines)
        handle.lines += 1
        kind = KINDS_BY_NAME.get(call["name"].lower().removeprefix("mscclfunc"))
        if kind is None:
            self.left_out.add(unknown_call(call["name"]))
            return
        width = _ELEMENT_BYTES[whole(int(call["type"]), "datatype", len(_ELEMENT_BYTES) - 1)]
        counted = int(call["count"]) * width
        size = counted * (handle.size if kind in _COUNTED_BY_SHARE else 1)
        root = whole(int(call["root"]), "root", handle.size - 1) if kind in ROOTED else None
        handle.collectives += kind not in POINT_TO_POINT
        if not handle.position and handle.size > 1 and kind not in POINT_TO_POINT:
            # Other output may be glued to the front of either name.
            process = min(handle.device.host, caller.host, key=len), caller.process
            self._tuning_lines.add_call(process, len(self.calls), kind, counted, handle.size)
        self.calls.append(_Logged(handle, kind, whole(size, "the size in bytes"), root))
        check_count(len(self.calls))

    def clean_handles(self) -> list[Handle]:
        """With whatever was glued to a host's name taken off."""
        for handle in self._handles:
            host, _, process = handle.device
            suffixes = (host[start:] for start in range(len(host)))
            clean = next((name for name in suffixes if (name, process) in self._callers), host)
            handle.device = handle.device._replace(host=clean)
        return self._handles
