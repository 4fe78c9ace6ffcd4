"""Decodes a Chakra file: length-prefixed protobuf messages, a header and then nodes.

The messages are described here with only the fields that are read, so nothing is generated.
"""

import io
from collections.abc import Callable, Iterable, Iterator
from typing import Any, BinaryIO

from google.protobuf import descriptor_pb2, message_factory
from google.protobuf.message import DecodeError
from google.protobuf.unknown_fields import UnknownFieldSet

from spraylab.formats.source import ContentError

MAX_RECORD = 2**23
# By wire type. None where a varint follows, which is the value (0) or its length (2).
_VALUE_BYTES = {0: None, 1: 8, 2: None, 5: 4}

# Each field's name, type and label, by number. Text is taken as bytes, since it need not be UTF-8.
# Inputs and attributes are left encoded, since few nodes' are needed.
_NODE = {
    1: "id uint64", 2: "name bytes", 3: "type uint64", 4: "control_parents uint64 repeated",
    5: "data_parents uint64 repeated", 7: "duration uint64", 8: "inputs bytes",
    10: "attributes bytes repeated",
}  # fmt: skip
_ATTRIBUTE = {
    1: "name bytes", 7: "int32 int64", 9: "int64 int64", 11: "uint32 uint64", 13: "uint64 uint64",
    15: "sint32 sint64", 17: "sint64 sint64", 19: "fixed32 fixed32", 21: "fixed64 fixed64",
    23: "sfixed32 sfixed32", 25: "sfixed64 sfixed64", 27: "flag uint64", 29: "text bytes",
}  # fmt: skip

Attributes = dict[str, int | str | None]
# A protobuf message with the fields of `_NODE`.
Node = Any


def _message_class(name: str, fields: dict[int, str]) -> type[Any]:
    file = descriptor_pb2.FileDescriptorProto(name=name)
    message = file.message_type.add(name=name)
    for number, description in fields.items():
        field, kind, label, *_ = *description.split(), "optional"
        types: Any = {"type": f"TYPE_{kind.upper()}", "label": f"LABEL_{label.upper()}"}
        message.field.add(name=field, number=number, **types)
    return message_factory.GetMessages([file])[name]


_Header = _message_class("Header", {1: "version bytes", 2: "attributes bytes repeated"})
_Node = _message_class("Node", _NODE)
_Inputs = _message_class("Inputs", {1: "values bytes"})
_Attribute = _message_class("Attribute", _ATTRIBUTE)


def records(stream: BinaryIO) -> Iterator[bytes]:
    """Each message, still encoded. Protobuf's own framing would read one of any length."""
    while prefix := stream.read(1):
        length = _varint(prefix, lambda count: _exactly(stream, count))
        if length > MAX_RECORD:
            raise ContentError(f"a record claims to be over {MAX_RECORD // 2**20} MiB long")
        yield _exactly(stream, length)


def _varint(byte: bytes, read: Callable[[int], bytes]) -> int:
    """The number that starts with `byte`, and goes on in what `read` gives."""
    value = shift = 0
    while byte and shift < 70:
        value |= (byte[0] & 0x7F) << shift
        if byte[0] < 0x80:
            return value
        byte, shift = read(1), shift + 7
    raise ContentError("a number is cut off or too long")


def _exactly(stream: BinaryIO, count: int) -> bytes:
    data = stream.read(count)
    if len(data) < count:
        raise ContentError("the file is truncated; copy or convert it again")
    return data


def _parse(message_class: type[Any], data: bytes) -> tuple[Any, list[int]]:
    """The message, and the numbers of its fields that are not described, or have another type."""
    try:
        message = message_class.FromString(data)
    except DecodeError:
        raise ContentError(_damage(io.BytesIO(data))) from None
    unknown: Any = UnknownFieldSet(message)
    return message, [field.field_number for field in unknown]


def _damage(record: BinaryIO) -> str:
    """Why protobuf refused a record, which it does not say."""
    while (byte := record.read(1)) and (key := _varint(byte, record.read)) >> 3:
        if (wire_type := key & 7) not in _VALUE_BYTES:
            break
        size = _VALUE_BYTES[wire_type] or _varint(record.read(1), record.read)
        if wire_type and len(record.read(min(size, MAX_RECORD))) < size:
            return "a field runs past the end of its record"
    return "it is not valid protobuf"


def decode_header(record: bytes) -> Attributes | None:
    """The version and attributes; None if this is a node, as older files begin with."""
    header, others = _parse(_Header, record)
    if others:
        return None
    version = {"version": header.version.decode(errors="replace")} if header.version else {}
    return {**version, **decode_attributes(header.attributes)}


def decode_node(record: bytes) -> Node:
    """Raises ContentError if the record is damaged. A field that it lacks is zero, or empty."""
    node, others = _parse(_Node, record)
    for number in others:
        if number in _NODE:
            raise ContentError(f"field {number} of a node has the wrong type")
    return node


def build_node(attributes: Attributes, input_values: str, *, name: str, **fields: Any) -> Node:
    """The node that a record with these would decode to. `fields` are named as in `_NODE`."""
    encoded = []
    for key, value in attributes.items():
        attribute = _Attribute(name=key.encode(errors="replace"))
        if isinstance(value, str):
            attribute.text = value.encode(errors="replace")
        elif value is not None:
            setattr(attribute, "int64" if value < 0 else "uint64", value)
        encoded.append(attribute.SerializeToString())
    inputs = _Inputs(values=input_values.encode(errors="replace")).SerializeToString()
    return _Node(name=name.encode(errors="replace"), inputs=inputs, attributes=encoded, **fields)


def decode_input_values(node: Node) -> str:
    """The arguments of the node's operator, as Python would print their list."""
    return str(_parse(_Inputs, node.inputs)[0].values.decode(errors="replace"))


def decode_attributes(encoded: Iterable[bytes]) -> Attributes:
    """Whole numbers and text; any other value is None."""
    attributes: Attributes = {}
    for data in encoded:
        attribute, others = _parse(_Attribute, data)
        if 1 in others:
            raise ContentError("an attribute's name is not text")
        value = next((v for field, v in attribute.ListFields() if field.name != "name"), None)
        name = attribute.name.decode(errors="replace")
        attributes[name] = value.decode(errors="replace") if isinstance(value, bytes) else value
    return attributes
