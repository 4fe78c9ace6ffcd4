"""PyTorch execution traces: JSON graphs of operators without times, one file for each rank."""

from collections import Counter
from collections.abc import Sequence
from sys import intern
from typing import Any

from spraylab.captures.model import MAX_RANKS, Hints, Trace
from spraylab.captures.pytorch.events import (
    BACKENDS,
    INPUT_ARGUMENT,
    PEER_ARGUMENT,
    RECORD,
    SKIPPED,
    SPLIT_OPERATOR,
    STEP,
    Event,
    calls_among,
    kind_of,
    omission_of,
    skip_unrelated,
)
from spraylab.captures.pytorch.groups import GROUPS_NODE, Groups
from spraylab.captures.pytorch.operations import OperationBuilder, totals_by_name
from spraylab.captures.traces.dependencies import IN_ORDER, in_order
from spraylab.captures.traces.fields import (
    check_count,
    label,
    listed,
    mapping,
    microseconds,
    text,
    whole,
    wrong,
)
from spraylab.captures.traces.left_out import LeftOut, bypassing
from spraylab.captures.traces.rank_files import RankFile, assemble, read_all
from spraylab.formats.json_members import Damaged, leading_members, members
from spraylab.formats.source import ContentError, Source

_NODES = "nodes"


def recognises(source: Source) -> bool:
    """Whether it is JSON whose header or first node is that of an execution trace."""
    found = leading_members(source.text_head, _NODES)
    if any(isinstance(node, dict) and _is_node(node) for node in found.get(_NODES, ())):
        return True
    return isinstance(found.get("schema"), str) and "pid" in found and "start_ts" in found


def _is_node(node: dict[str, Any]) -> bool:
    return {"id", "name", "inputs"} <= node.keys() and ("ctrl_deps" in node or "parent" in node)


def read(sources: Sequence[Source], hints: Hints) -> Trace:
    """The calls of the ranks' files, in the order of their nodes' ids."""
    details: dict[str, Any] = {"schema": None}
    files = read_all(_read_file(source, details) for source in sources)
    return assemble(files, details, "trace a step that calls torch.distributed")


def _read_file(source: Source, details: dict[str, Any]) -> RankFile:
    graph = _Graph()
    header = {}
    with source.naming_errors():
        for key, value in members(source, _NODES):
            if key == _NODES:
                graph.add(value)
            elif key in ("schema", "pid", "start_ts", "finish_ts"):
                header[key] = value
        details["schema"] = text(header.get("schema", ""), "`schema`")[:64]
        file = graph.finish(source)
        if "pid" in header:
            file.process = whole(header["pid"], "`pid`")
        if "start_ts" in header:
            start = microseconds(header["start_ts"], "`start_ts`")
            file.period = start, microseconds(header.get("finish_ts", start), "`finish_ts`")
    return file


class _Graph:
    def __init__(self) -> None:
        self._groups = Groups()
        # By node id, with the id of the parent.
        self._events: dict[int, tuple[Event, int]] = {}
        self._steps: dict[int, int] = {}
        self._counts = Counter(nodes=0, waits_left_out=0)
        self._left_out = LeftOut()
        self._assumed: dict[str, None] = {}
        self._backends: set[str] = set()

    def add(self, node: object) -> None:
        self._counts["nodes"] += 1
        if isinstance(node, Damaged):
            skip_unrelated(node)
            self._counts["damaged_skipped"] += 1
            self._assumed[SKIPPED] = None
            return
        try:
            self._add(mapping(node, "it"))
        except ContentError as cause:
            raise ContentError(f"node {self._counts['nodes']} in the file: {cause}") from None

    def _add(self, node: dict[str, Any]) -> None:
        name = text(node.get("name"), "`name`")
        if name.startswith(BACKENDS):
            self._backends.add(name.partition(":")[0])
        if name == GROUPS_NODE:
            for description in _values(node, "inputs")[:1]:
                self._groups.describe_in_json(text(description, "the list of process groups"))
        elif step := STEP.fullmatch(name):
            self._steps[whole(node.get("id"), "`id`")] = int(step[1])
            check_count(len(self._steps))
        elif name == RECORD or name.startswith(("c10d::", *BACKENDS)):
            number = whole(node.get("id"), "`id`")
            if number in self._events:
                raise ContentError(f"another node has the id {number} too")
            event = self._record(number, node) if name == RECORD else self._other(number, node)
            if event:
                parent = whole(node.get("ctrl_deps", node.get("parent")), "its parent's id")
                self._events[number] = event, parent
                check_count(len(self._events))
        else:
            self._left_out.add(bypassing(name, False))

    def _leave_out(self, name: str) -> None:
        self._counts["waits_left_out"] += name == "wait"
        self._left_out.add(omission_of(name))

    def _record(self, number: int, node: dict[str, Any]) -> Event | None:
        # [tensors,] sequence number, group, rank, name, splits, splits[, start, stride, size]
        values = _values(node, "inputs")
        at = next((at for at, v in enumerate(values) if isinstance(v, str) and v[:1] != "<"), 0)
        if not at or len(values) < at + 3:
            raise wrong(values, f"the input of {RECORD}", "a call's name, rank and splits")
        kind = kind_of(values[at])
        if kind is None:
            self._leave_out(values[at])
            return None
        event = Event("record", intern(values[at]), kind, number)
        if kind != "barrier":
            event.elements, event.size = _measure(values[0])
        if kind == "all_to_all":
            event.send_rows, event.receive_rows = _rows(values[at + 1]), _rows(values[at + 2])
            if outputs := _values(node, "outputs"):
                event.output_size = _measure(outputs[0])[1]
        position = whole(values[at - 1], "the rank", MAX_RANKS - 1, -1)
        event.position = None if position < 0 else position
        if at >= 3:
            group = values[at - 2]
            event.group_label = (
                label(group[0], "the group's name")
                if isinstance(group, list) and group
                else label(group, "the group")
            )
        if len(values) >= at + 6:
            event.group_size = whole(values[at + 5], "the group's size", MAX_RANKS, 1)
            event.group = self._groups.strided(values[at + 3], values[at + 4], event.group_size)
        elif len(values) == at + 4:
            event.group_size = whole(values[at + 3], "the group's size", MAX_RANKS, 1)
        return event

    def _other(self, number: int, node: dict[str, Any]) -> Event | None:
        name, values = intern(node["name"]), _values(node, "inputs")
        kind = kind_of(name)
        if kind is None:
            if name.startswith(BACKENDS):
                self._leave_out(name)
            return None
        if name.startswith(BACKENDS):
            event = Event("annotation", name, kind, number)
            if values and kind != "barrier":
                event.elements, event.size = _measure(values)
            if kind == "all_to_all" and len(values) > 1:
                event.send_rows = [_measure(tensor)[1] for tensor in values]
            return event
        event = Event("operator", name, kind, number)
        if (at := INPUT_ARGUMENT.get(kind, 0)) < len(values) and kind != "barrier":
            event.elements = _measure(values[at])[0]
        if (at := PEER_ARGUMENT.get(name, len(values))) < len(values):
            event.position = whole(values[at], f"the rank in {name}", MAX_RANKS - 1)
        if name == SPLIT_OPERATOR and len(values) > 4:
            event.output_size = _measure(values[0])[1]
            event.receive_rows, event.send_rows = _rows(values[3]), _rows(values[4])
        return event

    def finish(self, source: Source) -> RankFile:
        for number, (event, parent) in self._events.items():
            if parent < number and parent in self._events:
                event.parent = self._events[parent][0]
        events = [self._events[number][0] for number in sorted(self._events)]
        calls = calls_among(events, self._left_out)
        builder = OperationBuilder(self._groups)
        steps_to_come = sorted(self._steps.items(), reverse=True)
        step = None
        operations = []
        for call in calls:
            while steps_to_come and steps_to_come[-1][0] < call.issued:
                step = steps_to_come.pop()[1]
            operations.append(builder.operation(call, step))
        if len(builder.own_ranks) > 1:
            first, second, *_ = sorted(builder.own_ranks)
            raise ContentError(
                f"it is rank {first} in one call and {second} in another, so it uses groups whose "
                "members are not recorded; record it with PyTorch 2.4 or later"
            )
        return RankFile(
            source=source,
            operations=in_order(operations),
            rank=min(builder.own_ranks, default=None),
            ranks=builder.world_size,
            steps=set(self._steps.values()),
            assumed=[IN_ORDER, *builder.assumed, *self._assumed],
            counts=self._counts,
            recorded_names=totals_by_name(calls, operations),
            left_out=self._left_out,
            by_nccl=not self._backends.isdisjoint(("nccl", "rccl")),
        )


def _values(node: dict[str, Any], key: str) -> list[Any]:
    values = node.get(key, [])
    return listed(values.get("values") if isinstance(values, dict) else values, f"`{key}`")


def _rows(value: object) -> list[int]:
    return [whole(count, "a split") for count in listed(value, "a list of splits")]


def _measure(tensors: object) -> tuple[int, int]:
    """The elements and bytes of a tensor, or of lists of them."""
    elements = size = 0
    pending = [tensors]
    while pending:
        item = listed(pending.pop(), "a tensor")
        if not item or isinstance(item[0], list):
            pending += item
        elif len(item) in (5, 6):
            # [id, storage, offset, elements, bytes in one, device]
            count = whole(item[3], "a tensor's length")
            elements += count
            size += count * whole(item[4], "the size of a tensor's element", 16, min(count, 1))
        else:
            raise wrong(item, "an input", "a tensor")
    return elements, whole(size, "the size of a call")
