"""Actions and their primitives, written out wherever they are called."""

from collections.abc import Callable, Hashable, Sequence

from spraylab.switch.errors import UnsupportedFeatureError
from spraylab.switch.schema import Schema
from spraylab.switch.translate.calculations import Calculations
from spraylab.switch.translate.expressions import Expressions
from spraylab.switch.translate.flow import Branch, Step, structure, then
from spraylab.switch.translate.headers import Header, Headers
from spraylab.switch.translate.source import Code, Json, Names, natural, ones, when

DROP_PORT = 511

# What P4 calls the primitives that are left out.
_P4_NAMES = {
    "clone_egress_pkt_to_egress": "clone",
    "clone_ingress_pkt_to_egress": "clone",
    "generate_digest": "digest",
}


class Actions:
    def __init__(
        self, schema: Schema, headers: Headers, calculations: Calculations, names: Names
    ) -> None:
        self._schema = schema
        self._headers = headers
        self._calculations = calculations
        self._names = names
        self._operands = Expressions(headers)
        self._primitives: dict[str, Callable[..., Code]] = {
            "add_header": self._set_valid,
            "assign": self._assign,
            "assign_header": self._assign_header,
            "assign_header_stack": self._assign_stack,
            "count": self._count,
            "drop": self._mark_to_drop,
            "exit": lambda: ["break"],
            "log_msg": lambda *_: [],  # as in a BMv2 that runs without a log
            "mark_to_drop": self._mark_to_drop,
            "modify_field_rng_uniform": self._random,
            "modify_field_with_hash_based_offset": self._hash,
            "pop": self._pop_front,
            "push": self._push_front,
            "register_read": self._read_register,
            "register_write": self._write_register,
            "remove_header": self._set_invalid,
            "truncate": self._truncate,
        }

    def inline(self, primitives: Sequence[Json], arguments: Sequence[str] = ()) -> Code:
        self._operands = Expressions(self._headers, arguments)

        def place(position: int) -> int | None:
            return position if position < len(primitives) else None

        steps: dict[Hashable, Step] = {}
        for position, call in enumerate(primitives):
            op, operands, following = call["op"], call["parameters"], place(position + 1)
            if op in ("_jump", "_jump_if_zero"):
                jump = Branch("1", [], place(int(operands[-1]["value"], 16)))
                stay = "0" if op == "_jump" else self._operands.value(operands[0])
                branches = [jump] if op == "_jump" else [Branch(stay, [], following), jump]
                steps[position] = Step([], branches)
            elif op in self._primitives:
                steps[position] = then(self._primitives[op](*operands), following)
            else:
                raise UnsupportedFeatureError(f"the primitive {_P4_NAMES.get(op, op)!r}")
        return structure(steps, place(0))

    def _assign(self, target: Json, source: Json) -> Code:
        value = self._operands.value(source)
        if target["value"] == ["standard_metadata", "mcast_grp"] and value != "(0)":
            raise UnsupportedFeatureError("multicast (mcast_grp)")
        return self._operands.assign(target, value)

    def _mark_to_drop(self, _metadata: Json = None) -> Code:
        return self._headers.standard("egress_spec").assign(str(DROP_PORT))

    def _truncate(self, length: Json) -> Code:
        return [f"cut = min(cut, {self._operands.value(length)})"]

    # In BMv2 these two, and no other change of headers, alter the packet_length that egress sees.

    def _set_valid(self, operand: Json) -> Code:
        def add(header: Header) -> Code:
            grow = f"length = length + {header.shape.size}"
            return when(f"not {header.valid}", [grow, *header.make_valid()])

        return self._operands.for_header(operand, add)

    def _set_invalid(self, operand: Json) -> Code:
        def remove(header: Header) -> Code:
            shrink = f"length = length - {header.shape.size}"
            return when(header.valid, [shrink, *header.make_invalid()])

        return self._operands.for_header(operand, remove)

    def _assign_header(self, target: Json, source: Json) -> Code:
        return self._operands.for_header(
            target, lambda header: self._operands.for_header(source, header.copy_from)
        )

    def _assign_stack(self, target: Json, source: Json) -> Code:
        to, origin = (self._headers.stacks[operand["value"]] for operand in (target, source))
        code = [f"{to.count} = {origin.count}"]
        for header, other in zip(to.elements, origin.elements, strict=True):
            code += header.copy_from(other)
        return code

    def _push_front(self, operand: Json, count: Json) -> Code:
        stack, by = self._headers.stacks[operand["value"]], natural(int(count["value"], 16))
        recount = f"{stack.count} = min({stack.count} + {by}, {len(stack.elements)})"
        return [recount, *_slide(stack.elements[::-1], by)]

    def _pop_front(self, operand: Json, count: Json) -> Code:
        stack, by = self._headers.stacks[operand["value"]], natural(int(count["value"], 16))
        return [f"{stack.count} = max({stack.count} - {by}, 0)", *_slide(stack.elements, by)]

    # An index beyond a counter or a register leaves everything as it was.

    def _count(self, array: Json, index: Json) -> Code:
        counter = self._schema.counters[array["value"]]
        at = self._operands.value(index)
        cells = f"counter{counter.number}"
        add = [f"{cells}[2 * {at}] += 1", f"{cells}[2 * {at} + 1] += size"]
        return when(f"{at} < {counter.size}", add)

    def _read_register(self, target: Json, array: Json, index: Json) -> Code:
        register = self._schema.registers[array["value"]]
        at, cell = self._operands.value(index), self._names.variable(register.width)
        read = f"{cell} = register{register.number}.get({at}, 0)"
        return when(f"{at} < {register.size}", [read, *self._operands.assign(target, cell)])

    def _write_register(self, array: Json, index: Json, source: Json) -> Code:
        register = self._schema.registers[array["value"]]
        at, value = self._operands.value(index), self._operands.value(source)
        write = f"register{register.number}[{at}] = {value} & {ones(register.width)}"
        return when(f"{at} < {register.size}", [write])

    def _random(self, target: Json, low: Json, high: Json) -> Code:
        least, most = self._operands.value(low), self._operands.value(high)
        drawn = self._names.variable()
        draw = [f"{drawn} = draw({least}, {most})", *self._operands.assign(target, drawn)]
        return when(f"{least} <= {most}", draw)

    def _hash(self, target: Json, base: Json, calculation: Json, span: Json) -> Code:
        code, result = self._calculations.named(calculation["value"])
        start, size = self._operands.value(base), self._operands.value(span)
        return code + self._operands.assign(
            target, f"{start} + ({result} % {size} if {size} else 0)"
        )


def _slide(elements: Sequence[Header], by: int) -> Code:
    """Move headers towards the start of the list, leaving invalid ones at its end."""
    code: Code = []
    for position, header in enumerate(elements):
        has_source = position + by < len(elements)
        code += header.copy_from(elements[position + by]) if has_source else header.make_invalid()
    return code
