"""Where each header's fields live among the generated code's variables.

A header is cut at byte boundaries into slots, one variable each. Fields that share bytes share a
slot, and a run of fields that the program never names stays one string of bytes.
"""

import struct
from collections.abc import Collection, Iterator
from dataclasses import dataclass

from spraylab.switch.errors import UnsupportedFeatureError
from spraylab.switch.translate.source import MAX_WIDTH, Code, Json, Names, natural, ones

_STRUCT_CODES = {8: "B", 16: "H", 32: "I", 64: "Q"}


@dataclass
class _Slot:
    width: int
    fields: list[tuple[str, int, bool]]  # name, width, signed; empty for opaque bytes

    @property
    def needs_conversion(self) -> bool:
        return bool(self.fields) and self.width not in _STRUCT_CODES

    @property
    def struct_code(self) -> str:
        if self.fields and self.width in _STRUCT_CODES:
            return _STRUCT_CODES[self.width]
        return f"{self.width // 8}s"


class Shape:
    """The slots of one header type."""

    def __init__(self, spec: Json, named: Collection[str], on_wire: bool) -> None:
        self.field_names: list[str] = [field[0] for field in spec["fields"]]
        self.slots: list[_Slot] = []
        self.is_rewritten = False  # until it is, headers of this type leave as the bytes that came
        pending = _Slot(0, [])
        for name, width, *signed in spec["fields"]:
            if width == "*":
                raise UnsupportedFeatureError(f"varbit fields ({spec['name']}.{name})")
            pending.fields.append((name, natural(width, MAX_WIDTH), any(signed)))
            pending.width += width
            if not on_wire or pending.width % 8 == 0:
                self._add(pending, not on_wire or any(f[0] in named for f in pending.fields))
                pending = _Slot(0, [])
        if pending.fields:
            raise ValueError(f"header type {spec['name']!r} is not a whole number of bytes")
        self.size = sum(slot.width for slot in self.slots) // 8

    def _add(self, slot: _Slot, is_named: bool) -> None:
        if is_named:
            self.slots.append(slot)
        elif self.slots and not self.slots[-1].fields:
            self.slots[-1].width += slot.width
        else:
            self.slots.append(_Slot(slot.width, []))

    def struct(self) -> struct.Struct:
        return struct.Struct("!" + "".join(slot.struct_code for slot in self.slots))


@dataclass(frozen=True)
class Field:
    shape: Shape
    variable: str
    slot_width: int
    shift: int
    width: int
    signed: bool = False

    @property
    def bits(self) -> str:
        """The field as an unsigned number."""
        return f"({self.variable} >> {self.shift} & {ones(self.width)})"

    @property
    def value(self) -> str:
        if not self.signed:
            return self.bits
        sign = 1 << self.width - 1
        return f"(({self.bits} ^ {sign}) - {sign})"

    def assign(self, value: str) -> Code:
        self.shape.is_rewritten = True
        others = ones(self.slot_width) ^ ones(self.width) << self.shift
        fitted = f"(({value}) & {ones(self.width)})"
        return [f"{self.variable} = {self.variable} & {others} | {fitted} << {self.shift}"]


class Header:
    """One header or metadata instance."""

    def __init__(self, shape: Shape, names: Names, is_metadata: bool) -> None:
        self.shape = shape
        self._names = names
        self.valid = names.variable(1, initial=int(is_metadata))
        self._received = names.variable(initial=b"")  # empty while the header is invalid
        self._slots = [
            names.variable(slot.width) if slot.fields else names.variable(initial=b"")
            for slot in shape.slots
        ]
        self.fields = {"$valid$": Field(shape, self.valid, 1, 0, 1)}
        for slot, variable in zip(shape.slots, self._slots, strict=True):
            shift = slot.width
            for name, width, signed in slot.fields:
                shift -= width
                self.fields[name] = Field(shape, variable, slot.width, shift, width, signed)

    def extract(self) -> Code:
        """Read the header at `offset`, which the caller has checked against the frame's size."""
        code = [f"{self.valid} = 1", f"{self._received} = frame[offset:offset + {self.shape.size}]"]
        targets, conversions = "", []
        for slot, variable in zip(self.shape.slots, self._slots, strict=True):
            target = self._names.variable() if slot.needs_conversion else variable
            targets += f"{target}, "
            if slot.needs_conversion:
                conversions.append(f"{variable} = from_bytes({target}, 'big')")
        unpack = self._names.constant(self.shape.struct().unpack_from)
        return [*code, f"({targets}) = {unpack}(frame, offset)", *conversions]

    def emitted(self) -> str:
        """The header's bytes. Ask only after every assignment has been translated."""
        if not self.shape.is_rewritten:
            return self._received
        values = ", ".join(
            f"to_bytes({variable}, {slot.width // 8}, 'big')" if slot.needs_conversion else variable
            for slot, variable in zip(self.shape.slots, self._slots, strict=True)
        )
        pack = self._names.constant(self.shape.struct().pack)
        return f"({pack}({values}) if {self.valid} else b'')"

    def make_valid(self) -> Code:
        self.shape.is_rewritten = True
        zeroes = [f"{variable} = {self._names.initial[variable]!r}" for variable in self._slots]
        return [f"{self.valid} = 1", *zeroes]

    def make_invalid(self) -> Code:
        return [f"{self.valid} = 0", f"{self._received} = b''"]

    def copy_from(self, other: "Header") -> Code:
        if other.shape is not self.shape:
            raise ValueError("a header is assigned from one of another type")
        pairs = zip(self._variables(), other._variables(), strict=True)
        return [f"{mine} = {theirs}" for mine, theirs in pairs]

    def _variables(self) -> list[str]:
        return [self.valid, self._received, *self._slots]


@dataclass(frozen=True)
class Stack:
    elements: list[Header]
    count: str  # the variable that holds P4's `nextIndex`


class Headers:
    """All of a program's headers and stacks, by their names in the JSON."""

    def __init__(self, program: Json, names: Names) -> None:
        types = {spec["name"]: spec for spec in program["header_types"]}
        named = _named_fields(program, types)
        shapes: dict[tuple[str, bool], Shape] = {}
        self.instances: dict[str, Header] = {}
        by_id = {}
        for spec in program["headers"]:
            kind, on_wire = spec["header_type"], not spec["metadata"]
            if (kind, on_wire) not in shapes:
                shapes[kind, on_wire] = Shape(types[kind], named[kind], on_wire)
            header = Header(shapes[kind, on_wire], names, is_metadata=not on_wire)
            self.instances[spec["name"]] = by_id[spec["id"]] = header
        self.stacks = {
            spec["name"]: Stack([by_id[id_] for id_ in spec["header_ids"]], names.variable())
            for spec in program.get("header_stacks", [])
        }

    def field(self, reference: Json) -> Field:
        header, name = reference
        return self.instances[header].fields[name]

    def standard(self, name: str) -> Field:
        return self.field(("standard_metadata", name))


def _named_fields(program: Json, types: Json) -> dict[str, set[str]]:
    """For each header type, the fields that the program mentions anywhere."""
    instances = [*program["headers"], *program.get("header_stacks", [])]
    type_of = {spec["name"]: spec["header_type"] for spec in instances}
    named: dict[str, set[str]] = {kind: set() for kind in types}
    for node in _walk(program):
        match node:
            case [str(header), str(field)] if header in type_of:
                named[type_of[header]].add(field)
            case {"op": "dereference_header_stack", "left": {"value": stack}}:
                # An element chosen at run time has its fields picked by position.
                named[type_of[stack]].update(field[0] for field in types[type_of[stack]]["fields"])
    return named


def _walk(root: Json) -> Iterator[Json]:
    pending = [root]
    while pending:
        node = pending.pop()
        if isinstance(node, dict | list):
            yield node
            pending.extend(node.values() if isinstance(node, dict) else node)
