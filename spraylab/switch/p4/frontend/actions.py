"""Actions and their primitives, written out wherever they are called."""

from collections.abc import Callable, Hashable, Sequence

from spraylab.switch.errors import UnsupportedFeatureError
from spraylab.switch.p4.document import Json, natural
from spraylab.switch.p4.expressions import ONE, ZERO, Expression, binary, constant, fit
from spraylab.switch.p4.form import (
    Body,
    Count,
    Draw,
    Exit,
    ReadRegister,
    WriteRegister,
    assign,
    when,
)
from spraylab.switch.p4.frontend.calculations import Calculations
from spraylab.switch.p4.frontend.flow import Branch, FlowNode, structure, then
from spraylab.switch.p4.frontend.headers import HeaderInstance, Headers
from spraylab.switch.p4.frontend.meters import meter_packet
from spraylab.switch.p4.frontend.operands import Operands
from spraylab.switch.p4.frontend.replication import CLONES, DIGEST, PASSES, Replication
from spraylab.switch.p4.requests import Cell
from spraylab.switch.schema import ArraySchema, MeterSchema, Schema

DROP_PORT = 511


class Actions:
    """Makes the statements for lists of primitives."""

    def __init__(
        self,
        schema: Schema,
        headers: Headers,
        calculations: Calculations,
        copies: Replication | None,
    ) -> None:
        self._copies = copies
        self._schema = schema
        self._headers = headers
        self.calculations = calculations
        self._operands = Operands(headers)
        self._primitives: dict[str, Callable[..., Body]] = {
            "add_header": self._set_valid,
            "assign": self._assign,
            "assign_header": self._assign_header,
            "assign_header_stack": self._assign_stack,
            "count": self._count,
            "drop": self._mark_to_drop,
            "execute_meter": self._meter,
            "exit": lambda: [Exit()],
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
        if copies:

            def value(operand: Json) -> Expression:
                return self._operands.value(operand)

            for op in CLONES:
                self._primitives[op] = lambda *operands: copies.clone(*map(value, operands))
            for op in PASSES:
                self._primitives[op] = lambda kept: copies.request(Cell.AGAIN_KEEPS, value(kept))
            self._primitives[DIGEST] = lambda _, digest: copies.request(Cell.DIGEST, value(digest))

    def inline(self, primitives: Sequence[Json], arguments: Sequence[Expression] = ()) -> Body:
        """An action's body, given its arguments."""
        self._operands = Operands(self._headers, arguments)

        def place(position: int) -> int | None:
            return position if position < len(primitives) else None

        steps: dict[Hashable, FlowNode] = {}
        for position, call in enumerate(primitives):
            op, operands, following = call["op"], call["parameters"], place(position + 1)
            if op in ("_jump", "_jump_if_zero"):
                branches = [Branch(ONE, [], place(int(operands[-1]["value"], 16)))]
                if op == "_jump_if_zero":
                    branches.insert(0, Branch(self._operands.value(operands[0]), [], following))
                steps[position] = FlowNode([], branches)
            elif op in self._primitives:
                steps[position] = then(self._primitives[op](*operands), following)
            else:
                raise UnsupportedFeatureError(f"the primitive {op!r}")
        return structure(steps, place(0))

    def _assign(self, target: Json, source: Json) -> Body:
        return self._operands.assign(target, self._operands.value(source))

    def _mark_to_drop(self, _metadata: Json = None) -> Body:
        body = assign(self._headers.standard("egress_spec"), constant(DROP_PORT))
        return body + assign(self._headers.standard("mcast_grp"), ZERO) if self._copies else body

    def _truncate(self, length: Json) -> Body:
        cut = self._headers.cut
        return assign(cut, binary("min", cut, binary("max", self._operands.value(length), 0)))

    # In BMv2 these two, and no other change of headers, alter the packet_length that egress sees.

    def _set_valid(self, operand: Json) -> Body:
        def add(header: HeaderInstance) -> Body:
            return when(
                binary("==", header.valid, 0), self._grow(header.size) + header.make_valid()
            )

        return self._operands.for_header(operand, add)

    def _set_invalid(self, operand: Json) -> Body:
        def remove(header: HeaderInstance) -> Body:
            return when(header.valid, self._grow(-header.size) + header.make_invalid())

        return self._operands.for_header(operand, remove)

    def _grow(self, size: int) -> Body:
        added = self._headers.added.bits
        return assign(added, binary("+", added, size))

    def _assign_header(self, target: Json, source: Json) -> Body:
        return self._operands.for_header(
            target, lambda header: self._operands.for_header(source, header.copy_from)
        )

    def _assign_stack(self, target: Json, source: Json) -> Body:
        to, origin = (self._headers.stacks[operand["value"]] for operand in (target, source))
        body = assign(to.next_index, origin.next_index)
        for header, other in zip(to.elements, origin.elements, strict=True):
            body += header.copy_from(other)
        return body

    def _push_front(self, operand: Json, count: Json) -> Body:
        stack, by = self._headers.stacks[operand["value"]], natural(int(count["value"], 16))
        filled = binary("min", binary("+", stack.next_index, by), len(stack.elements))
        return assign(stack.next_index, filled) + _slide(stack.elements[::-1], by)

    def _pop_front(self, operand: Json, count: Json) -> Body:
        stack, by = self._headers.stacks[operand["value"]], natural(int(count["value"], 16))
        filled = binary("max", binary("-", stack.next_index, by), 0)
        return assign(stack.next_index, filled) + _slide(stack.elements, by)

    # An index beyond a counter, a register or a meter leaves everything as it was.

    def _count(self, array: Json, index: Json) -> Body:
        counter, at = self._schema.counters[array["value"]], self._operands.value(index)
        return when(_within(at, counter), [Count(at, counter)])

    def _read_register(self, target: Json, array: Json, index: Json) -> Body:
        register, at = self._schema.registers[array["value"]], self._operands.value(index)
        cell = self._headers.new_field(register.width)
        read = [ReadRegister(cell, at, register), *self._operands.assign(target, cell)]
        return when(_within(at, register), read)

    def _write_register(self, array: Json, index: Json, source: Json) -> Body:
        register, at = self._schema.registers[array["value"]], self._operands.value(index)
        value = fit(self._operands.value(source), register.width)
        return when(_within(at, register), [WriteRegister(register, at, value)])

    def _meter(self, array: Json, index: Json, target: Json) -> Body:
        name, at = array["value"], self._operands.value(index)
        body, colour = meter_packet(self._schema, self._headers, name, at)
        is_there = _within(at, self._schema.meters[name])
        return when(is_there, body + self._operands.assign(target, colour))

    def _random(self, target: Json, low: Json, high: Json) -> Body:
        least, most = self._operands.value(low), self._operands.value(high)
        span = binary("-", most, least)
        drawn = self._headers.new_field(max(span.high, 0).bit_length())
        draw = [Draw(drawn, span), *self._operands.assign(target, binary("+", least, drawn))]
        return when(binary("<=", least, most), draw)

    def _hash(self, target: Json, base: Json, calculation: Json, span: Json) -> Body:
        computed = self.calculations.named(calculation["value"])
        offset = binary("%", computed.target, self._operands.value(span))
        value = binary("+", self._operands.value(base), offset)
        return [computed, *self._operands.assign(target, value)]


def _within(index: Expression, array: ArraySchema | MeterSchema) -> Expression:
    return binary("and", binary("<=", 0, index), binary("<", index, array.size))


def _slide(elements: Sequence[HeaderInstance], by: int) -> Body:
    """Move headers towards the start of the list, leaving invalid ones at its end."""
    body: Body = []
    for position, header in enumerate(elements):
        has_source = position + by < len(elements)
        body += header.copy_from(elements[position + by]) if has_source else header.make_invalid()
    return body
