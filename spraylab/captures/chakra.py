"""Chakra execution traces: a graph of compute and communication nodes for each rank."""

import io
import re
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import islice
from typing import Any, NamedTuple

from spraylab.captures import chakra_json
from spraylab.captures.chakra_records import (
    Attributes,
    Node,
    decode_attributes,
    decode_header,
    decode_input_values,
    decode_node,
    records,
)
from spraylab.captures.model import MAX_RANKS, POINT_TO_POINT, Hints, Operation, Timeline, Trace
from spraylab.captures.pytorch.groups import GROUPS_NODE, SPANS_ALL, Groups
from spraylab.captures.traces.dependencies import DependencyBudget
from spraylab.captures.traces.fields import whole, wrong
from spraylab.captures.traces.left_out import LeftOut, Omission, bypassing
from spraylab.captures.traces.rank_files import RankFile, assemble, read_all
from spraylab.captures.traces.waits import ORIGIN, Waits, as_entry, later, latest
from spraylab.formats.source import ContentError, Source, some_names
from spraylab.workload.order import topological_order
from spraylab.workload.work import Kind

MAX_NODES = 2_000_000

_SEND, _RECEIVE, _COLLECTIVE = 5, 6, 7
_KINDS: tuple[Kind, ...] = (
    "all_reduce", "reduce", "all_gather", "gather", "scatter", "broadcast", "all_to_all",
    "reduce_scatter", "reduce_scatter", "barrier",
)  # fmt: skip
_VERSION = re.compile(r"[0-9]+\.[0-9]+[-.\w]*")
_NCCL = re.compile(rb"[nr]ccl")
_NCCL_KERNEL = re.compile(rb"(?:[nr]|ms)ccl\w{0,20}[kK]ernel")
# Any node may wait for so many calls without its counting against the budget.
_FREE_WAITS = 16


class _Vertex(NamedTuple):
    data_parents: tuple[int, ...]
    control_parents: tuple[int, ...]
    duration: int


def recognises(source: Source) -> bool:
    """Whether it starts with a header that gives a version, or else with plausible nodes."""
    if chakra_json.is_json(source):
        return chakra_json.recognises(source)
    try:
        stream = records(io.BytesIO(source.head))
        first = next(stream, b"")
        header = decode_header(first)
        if header and _VERSION.fullmatch(str(header.get("version", header.get("schema")))):
            return True
        nodes = [decode_node(first)] if header is None else []
        nodes += map(decode_node, islice(stream, 2))
        return bool(nodes) and all(map(_is_plausible, nodes))
    except ContentError:
        return False


def _is_plausible(node: Node) -> bool:
    names = decode_attributes(node.attributes)
    return (
        1 <= node.type <= _COLLECTIVE
        and bool(node.name or names)
        and all(
            name.isascii() and name.isprintable() for name in (node.name.decode("latin-1"), *names)
        )
    )


def read(sources: Sequence[Source], hints: Hints) -> Trace:
    """One file is one rank. Compute nodes become the time before each call."""
    details: dict[str, Any] = {"schema": None}
    undescribed: set[str] = set()
    copies = _json_copies(sources)
    files = read_all(_read_file(s, details, undescribed) for s in sources if s not in copies)
    if copies:
        names = some_names([source.path for source in copies])
        files[0].assumed.append(f"left out {names}, taken for the same graphs as JSON")
    trace = assemble(files, details, "no communication node has a `comm_size`")
    return _with_inferred_groups(trace, undescribed)


def _json_copies(sources: Sequence[Source]) -> list[Source]:
    """chakra_jsonizer's output often lies beside its input."""
    binary = {s.name.removesuffix(".et") for s in sources if not chakra_json.is_json(s)}
    return [
        source
        for source in sources
        if chakra_json.is_json(source) and re.sub(r"(\.et)?\.jsonl?$", "", source.name) in binary
    ]


def _messages(source: Source) -> Iterator[Attributes | Node]:
    """The header if there is one, and then the nodes."""
    with source.open() as stream:
        for number, record in enumerate(records(stream), 1):
            try:
                header = decode_header(record) if number == 1 else None
                yield decode_node(record) if header is None else header
            except ContentError as cause:
                raise ContentError(f"record {number}: {cause}") from None


def _read_file(source: Source, details: dict[str, Any], undescribed: set[str]) -> RankFile:
    graph = _Graph()
    header: Attributes | None = None
    messages = chakra_json.messages if chakra_json.is_json(source) else _messages
    with source.naming_errors():
        for number, message in enumerate(messages(source), 1):
            if isinstance(message, dict):
                header = message
                continue
            try:
                graph.add(message)
            except ContentError as cause:
                raise ContentError(f"record {number}: {cause}") from None
        file = graph.finish(source, undescribed)
    file.counts["metadata_records"] = int(header is not None)
    header = header or {}
    if schema := header.get("version", header.get("schema")):
        details["schema"] = str(schema)[:64]
    process, start, finish = (header.get(key) for key in ("pid", "start_ts", "finish_ts"))
    if isinstance(process, int) and isinstance(start, int) and isinstance(finish, int):
        file.process, file.period = process, (start, finish)
    return file


class _Graph:
    def __init__(self) -> None:
        self._vertices: dict[int, _Vertex] = {}
        self._operations: dict[int, Operation] = {}
        self._groups = Groups()
        self._budget = DependencyBudget()
        self._counts = Counter(nodes=0, communication_nodes=0, nodes_without_size=0)
        self._assumed: dict[str, None] = {}
        self._left_out = LeftOut()
        self._by_nccl = False
        self._kernels = 0

    def add(self, node: Node) -> None:
        if node.id in self._vertices:
            raise ContentError(f"two nodes have the id {node.id}")
        self._counts["nodes"] += 1
        whole(self._counts["nodes"], "the number of nodes", MAX_NODES)
        self._budget.spend(len(node.data_parents) + len(node.control_parents))
        if whole(node.type, "a node's type", _COLLECTIVE) >= _SEND:
            self._add_communication(node)
        elif GROUPS_NODE.encode() in node.name:
            # A Python list whose one string is JSON.
            values = decode_input_values(node).replace('\\"', '"')
            if "[{" in values:
                self._groups.describe_in_json(values[values.find("[{") : values.rfind("}]") + 2])
        else:
            name = node.name.decode("latin-1")
            # Converters keep a kernel's C++ signature as its name.
            self._left_out.add(bypassing(name, name.startswith("void ")))
        duration = whole(node.duration, "a node's duration")
        if node.id in self._operations:
            self._kernels += bool(_NCCL_KERNEL.search(node.name))
        self._vertices[node.id] = _Vertex(
            tuple(node.data_parents), tuple(node.control_parents), duration
        )

    def _add_communication(self, node: Node) -> None:
        self._counts["communication_nodes"] += 1
        self._by_nccl |= bool(_NCCL.search(node.name))
        attributes = decode_attributes(node.attributes)
        is_barrier = node.type == _COLLECTIVE and attributes.get("comm_type") == len(_KINDS) - 1
        if "comm_size" not in attributes and (attributes.get("is_cpu_op") or not is_barrier):
            self._counts["nodes_without_size"] += 1
            self._assumed["communication nodes without a size count as compute"] = None
            # On the host, such a node only wraps the one that has the size.
            if not attributes.get("is_cpu_op"):
                self._left_out.add(Omission("communication node", "no `comm_size` is given"))
            return
        size = whole(attributes.get("comm_size", 0), "`comm_size`")
        name = attributes.get("pg_name", "")
        if name is None:
            raise wrong(name, "`pg_name`", "text")
        if node.type == _COLLECTIVE:
            kind = _KINDS[whole(attributes.get("comm_type"), "`comm_type`", len(_KINDS) - 1)]
            self._operations[node.id] = Operation(kind, size, str(name))
            if kind == "all_to_all":
                self._assumed["all-to-alls have no splits, and are taken to be even"] = None
            return
        key = "comm_dst" if node.type == _SEND else "comm_src"
        peer = whole(attributes[key], f"`{key}`", MAX_RANKS - 1) if key in attributes else None
        # Only a receive with the same tag matches a send.
        tag = attributes.get("comm_tag")
        self._operations[node.id] = Operation(
            "send" if node.type == _SEND else "receive",
            size,
            f"{name} tag {tag}" if tag else str(name),
            peer=peer,
        )

    def finish(self, source: Source, undescribed: set[str]) -> RankFile:
        if self._groups.world_size:
            self._groups.check_within(self._groups.world_size)
        operations = []
        linked, end = self._linked(*self._order())
        for operation in linked:
            known = self._groups.named(operation.group_name.partition(" tag ")[0])
            if not known and operation.kind not in POINT_TO_POINT:
                undescribed.add(operation.group_name)
            operations.append(replace(operation, group=known[1]) if known else operation)
        return RankFile(
            source=source,
            operations=operations,
            ranks=self._groups.world_size,
            assumed=list(self._assumed),
            counts=self._counts,
            left_out=self._left_out,
            timeline=Timeline(ends={None: as_entry(end)}),
            by_nccl=self._by_nccl or self._kernels > 0,
            timed_by_kernels=0 < self._kernels == len(operations),
        )

    def _order(self) -> tuple[list[int], dict[int, tuple[int, ...]]]:
        """The ids, each after its parents, and the parents of each."""
        # Communication comes as late as it can, so that it is in order of id on every rank.
        vertices, is_operation = self._vertices, self._operations.__contains__
        parents = {
            number: tuple(parent for parent in vertex.data_parents if parent in vertices)
            for number, vertex in vertices.items()
        }
        if any(len(parents[n]) < len(vertex.data_parents) for n, vertex in vertices.items()):
            self._assumed["dependencies on nodes that the file lacks are left out"] = None
        control = [parent for vertex in vertices.values() for parent in vertex.control_parents]
        if control:
            # In traces converted from PyTorch they name the caller: often absent, or a cycle.
            if all(parent in vertices for parent in control):
                both = {n: parents[n] + vertex.control_parents for n, vertex in vertices.items()}
                if len(order := topological_order(both, is_operation)) == len(vertices):
                    return order, both
            self._assumed["control dependencies give no order here, and are left out"] = None
        order = topological_order(parents, is_operation)
        if len(order) < len(vertices):
            stuck = min(vertices.keys() - order)
            raise ContentError(f"its dependencies form a cycle, so node {stuck} can never start")
        return order, parents

    def _linked(
        self, order: list[int], parents: dict[int, tuple[int, ...]]
    ) -> tuple[list[Operation], Waits]:
        """The operations with what each waits for, and what the end of the graph waits for."""
        operations: list[Operation] = []
        starts: list[Waits] = []
        # When each operation would start if communication took no time.
        soonest = {ORIGIN: 0.0}
        ends: dict[int, Waits] = {}
        children = Counter(parent for own in parents.values() for parent in own)

        def last_of(moments: list[Waits]) -> Waits:
            self._budget.spend(sum(max(0, len(waits) - _FREE_WAITS) for waits in moments))
            waits = latest(moments, starts.__getitem__)
            if ORIGIN not in waits:
                return waits
            calls = {at: lag for at, lag in waits.items() if at != ORIGIN}
            implied = any(soonest[at] + lag >= waits[ORIGIN] for at, lag in calls.items())
            return calls if implied else waits

        for number in order:
            start = last_of([ends[parent] for parent in parents[number]])
            for parent in parents[number]:
                children[parent] -= 1
                if not children[parent]:
                    del ends[parent]
            duration = float(self._vertices[number].duration)
            if number not in self._operations:
                ends[number] = later(start, duration)
                continue
            ends[number] = {len(operations): 0.0}
            soonest[len(operations)] = max(soonest[at] + lag for at, lag in start.items())
            starts.append(start)
            entry = as_entry(start)._asdict()
            operations.append(replace(self._operations[number], duration=duration or None, **entry))
        # What is left are the nodes that nothing waits for.
        return operations, last_of(list(ends.values()))


def _with_inferred_groups(trace: Trace, undescribed: set[str]) -> Trace:
    """A group that no file describes consists of the ranks that use its name."""
    users = defaultdict(list)
    for rank, operations in trace.operations.items():
        for name in {o.group_name for o in operations if o.kind not in POINT_TO_POINT}:
            users[name].append(rank)
    groups = {
        name: tuple(users[name])
        for name in undescribed
        if name and len(users[name]) < len(trace.operations)
    }
    assumed = list(trace.assumed)
    if groups:
        assumed.append("a group whose members are not recorded has the ranks that use its name")
    if undescribed - groups.keys():
        assumed.append(SPANS_ALL)

    def placed(operation: Operation) -> Operation:
        group = None if operation.kind in POINT_TO_POINT else groups.get(operation.group_name)
        return replace(operation, group=group) if group else operation

    inferred = {rank: list(map(placed, own)) for rank, own in trace.operations.items()}
    return replace(trace, assumed=tuple(assumed), operations=inferred)
