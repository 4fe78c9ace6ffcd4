"""Decodes Chakra as JSON: the messages as chakra_jsonizer writes them, or a `workload_graph`."""

import re
from collections.abc import Iterator
from typing import Any

from spraylab.captures.chakra_records import Attributes, Node, build_node
from spraylab.captures.traces.fields import listed, mapping, text, whole, wrong
from spraylab.formats.json_members import Damaged, leading_members, members, values
from spraylab.formats.source import ContentError, Source

_GRAPH = "workload_graph"
_TYPES = (
    "INVALID_NODE", "METADATA_NODE", "MEM_LOAD_NODE", "MEM_STORE_NODE", "COMP_NODE",
    "COMM_SEND_NODE", "COMM_RECV_NODE", "COMM_COLL_NODE",
)  # fmt: skip
_COMMUNICATION = _TYPES.index("COMM_SEND_NODE")
_START = re.compile(r"\s*(?:\[\s*)?\{\s*[\"}]")
_MARK = re.compile(rf'"type"\s*:\s*"(?:{"|".join(_TYPES)})"|"{_GRAPH}"\s*:\s*\[')
_WHOLE_VALUE = re.compile(r"[su]?(?:int|fixed)(?:32|64)_?[vV]al|bool_?[vV]al")
_MAX_ID = 2**64 - 1
# What a node of a `workload_graph` has beside its other members.
_ATTRIBUTES = ("is_cpu_op", "comm_type", "comm_size", "comm_src", "comm_dst", "comm_tag")


def is_json(source: Source) -> bool:
    """Whether it starts as JSON does. The first brace alone could be a length in protobuf."""
    return bool(_START.match(source.text_head))


def recognises(source: Source) -> bool:
    """Whether it is JSON with a node of one of Chakra's types, or with a `workload_graph`."""
    return is_json(source) and bool(_MARK.search(source.text_head))


def messages(source: Source) -> Iterator[Attributes | Node]:
    """The header if there is one, and then the nodes."""
    is_graph = _GRAPH in leading_members(source.text_head, _GRAPH)
    items = (
        (v for key, v in members(source, _GRAPH) if key == _GRAPH) if is_graph else values(source)
    )
    for number, item in enumerate(items, 1):
        if isinstance(item, Damaged):
            raise item.error
        try:
            fields = mapping(item, "it")
            if is_graph:
                yield _graph_node(fields)
            elif number == 1 and fields.keys() <= {"version", "attr"}:
                version = (
                    {"version": text(fields["version"], "`version`")} if "version" in fields else {}
                )
                yield version | _attributes(fields)
            else:
                yield _node(fields)
        except ContentError as cause:
            raise ContentError(f"record {number}: {cause}") from None


def _node(fields: dict[str, Any]) -> Node:
    """Protobuf leaves out what is zero or empty, and can keep a field's name from the schema."""
    kind, inputs = _type(fields.get("type")), fields.get("inputs", {})
    return build_node(
        _attributes(fields) if kind >= _COMMUNICATION else {},
        text(inputs.get("values", ""), "`inputs`") if isinstance(inputs, dict) else "",
        id=whole(fields.get("id", 0), "`id`", _MAX_ID),
        name=text(fields.get("name", ""), "`name`"),
        type=kind,
        control_parents=_ids(fields.get("ctrlDeps", fields.get("ctrl_deps", []))),
        data_parents=_ids(fields.get("dataDeps", fields.get("data_deps", []))),
        duration=whole(
            fields.get("durationMicros", fields.get("duration_micros", 0)), "a duration"
        ),
    )


def _graph_node(fields: dict[str, Any]) -> Node:
    """Chakra's feeder reads no control dependencies from this form."""
    return build_node(
        {name: _number(fields[name], name) for name in _ATTRIBUTES if name in fields},
        "",
        id=whole(fields.get("Id"), "`Id`", _MAX_ID),
        name=text(fields.get("Name", ""), "`Name`"),
        type=_type(fields.get("NodeType")),
        data_parents=_ids(fields.get("data_deps", [])),
        duration=whole(fields.get("runtime", 0), "`runtime`"),
    )


def _type(value: object) -> int:
    if value in _TYPES:
        return _TYPES.index(value)
    if isinstance(value, str):
        raise wrong(value, "a node's type", "a name such as COMP_NODE")
    return whole(0 if value is None else value, "a node's type", len(_TYPES) - 1)


def _ids(value: object) -> list[int]:
    return [whole(number, "a dependency", _MAX_ID) for number in listed(value, "a node's parents")]


def _number(value: object, name: str) -> int:
    return (
        int(value) if isinstance(value, bool) else whole(value, f"`{name[:40]}`", _MAX_ID, -(2**63))
    )


def _attributes(fields: dict[str, Any]) -> Attributes:
    attributes: Attributes = {}
    for item in listed(fields.get("attr", []), "`attr`"):
        attribute = mapping(item, "an attribute")
        name = text(attribute.get("name", ""), "an attribute's name")
        attributes[name] = None
        for key, value in attribute.items():
            if key in ("stringVal", "string_val"):
                attributes[name] = text(value, f"`{name[:40]}`")
            elif _WHOLE_VALUE.fullmatch(key):
                attributes[name] = _number(value, name)
    return attributes
