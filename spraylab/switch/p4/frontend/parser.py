"""The parser's states, with every way in which they can fail."""

from collections import Counter

from spraylab.switch.errors import UnsupportedFeatureError
from spraylab.switch.p4.document import MAX_WIDTH, Json, natural
from spraylab.switch.p4.expressions import (
    MAX_LENGTH,
    ONE,
    ZERO,
    Expression,
    binary,
    clamp,
    concatenate,
    constant,
    fit,
)
from spraylab.switch.p4.form import (
    Advance,
    Body,
    Exit,
    Extract,
    Lookahead,
    Parser,
    Transition,
    assign,
    first_of,
    when,
)
from spraylab.switch.p4.frontend.actions import Actions
from spraylab.switch.p4.frontend.headers import Headers
from spraylab.switch.p4.frontend.operands import Operands

# A loop that consumes nothing would otherwise hang the switch.
_MAX_TURNS = 10_000


class ParserReader:
    """Makes the statements for a program's parser."""

    def __init__(self, program: Json, headers: Headers, actions: Actions) -> None:
        (spec,) = program["parsers"]
        self._start = spec["init_state"]
        self._states = {state["name"]: state for state in spec["parse_states"]}
        self._numbers = {name: number for number, name in enumerate(self._states)}
        self._errors = {name: constant(natural(code)) for name, code in program["errors"]}
        self._headers = headers
        self._actions = actions
        self._operands = Operands(headers)
        self._turns = headers.new_field(_MAX_TURNS.bit_length())

    def no_error(self) -> Body:
        """What comes before the first state."""
        return assign(self._headers.standard("parser_error"), self._errors["NoError"])

    def read(self) -> Parser:
        """Every state."""
        ways_in = Counter([self._start])
        for state in self._states.values():
            ways_in.update(transition["next_state"] for transition in state["transitions"])
        # Any loop that can be entered has a state with two ways in.
        states = [
            (self._count_turn() if ways_in[name] > 1 else []) + self._body(state)
            for name, state in self._states.items()
        ]
        too_short = self._fail(self._errors["PacketTooShort"])
        return Parser(self._numbers[self._start], states, too_short)

    def _count_turn(self) -> Body:
        count = assign(self._turns, binary("+", self._turns, 1))
        return count + self._refuse(binary(">=", self._turns, _MAX_TURNS), "ParserTimeout")

    def _body(self, state: Json) -> Body:
        body = [step for operation in state["parser_ops"] for step in self._operation(operation)]
        parts: list[tuple[Expression, int]] = []
        for operand in state["transition_key"]:
            value: Expression
            if operand["type"] == "lookahead":
                body.append(ahead := self._lookahead(operand))
                value, width = ahead.target, ahead.target.width
            else:
                width = self._operands.members(operand)[0][1].bits.width
                value = fit(self._operands.value(operand), width)
            parts.append((value, width + -width % 8))  # each part is padded to whole bytes
        key = concatenate(parts)
        cases: list[tuple[Expression, Body]] = []
        for transition in state["transitions"]:
            name = transition["next_state"]
            go: Body = [Transition(None if name is None else self._numbers[name])]
            if transition.get("type") == "default" or transition["value"] == "default":
                return body + first_of([*cases, (ONE, go)])
            mask = int(transition["mask"], 16) if transition.get("mask") else -1
            wanted = int(transition["value"], 16) & mask
            cases.append((binary("==", binary("&", key, mask), wanted), go))
        return body + first_of([*cases, (ONE, [Exit()])])

    def _lookahead(self, operand: Json) -> Lookahead:
        skip, width = natural(operand["value"][0]), natural(operand["value"][1], MAX_WIDTH)
        return Lookahead(self._headers.new_field(width), skip)

    def _operation(self, operation: Json) -> Body:
        match operation["op"], operation["parameters"]:
            case "extract", [{"type": "regular", "value": name}]:
                return [Extract((self._headers.instances[name].on_wire(),), ZERO)]
            case "extract", [{"type": "stack", "value": name}]:
                return self._extract_next(name)
            case "set", [target, {"type": "lookahead"} as source]:
                ahead = self._lookahead(source)
                return [ahead, *self._operands.assign(target, ahead.target)]
            case "set", operands:
                return self._actions.inline([{"op": "assign", "parameters": operands}])
            case "verify", [condition, error]:
                fails = binary("==", self._operands.value(condition), 0)
                return when(fails, self._fail(self._operands.value(error)))
            case "advance", [operand]:
                bits = self._operands.value(operand)
                is_odd = binary("or", binary("&", bits, 7), binary("<", bits, 0))
                count = clamp(binary(">>", bits, 3), 0, MAX_LENGTH + 1)
                return [*self._refuse(is_odd, "ParserInvalidArgument"), Advance(count)]
            case "primitive", calls:
                return self._actions.inline(calls)
        raise UnsupportedFeatureError(f"the parser operation {operation['op']!r}")

    def _extract_next(self, name: str) -> Body:
        elements, index = self._headers.stacks[name]
        if not elements:
            raise ValueError(f"the stack {name!r} has no elements")
        return [
            *self._refuse(binary(">=", index, len(elements)), "StackOutOfBounds"),
            Extract(tuple(element.on_wire() for element in elements), index),
            *assign(index, binary("+", index, 1)),
        ]

    def _refuse(self, condition: Expression, error: str) -> Body:
        return when(condition, self._fail(self._errors[error]))

    def _fail(self, error: Expression) -> Body:
        return [*assign(self._headers.standard("parser_error"), error), Exit()]
