"""The parser. A state with one way in is written where it is entered; the others share a loop."""

from collections import Counter

from spraylab.switch.errors import UnsupportedFeatureError
from spraylab.switch.translate.actions import Actions
from spraylab.switch.translate.expressions import Expressions
from spraylab.switch.translate.headers import Headers
from spraylab.switch.translate.source import (
    MAX_WIDTH,
    Code,
    Json,
    Names,
    block,
    breakable,
    concatenate,
    first_of,
    natural,
    ones,
    when,
)

# A loop that consumes nothing would otherwise hang the switch.
_MAX_TURNS = 10_000

# Limits on writing the rest of the pipeline out again for each way of accepting a packet.
_MAX_COPIES = 4
_MAX_COPIED_LINES = 4000


class Parser:
    def __init__(self, program: Json, headers: Headers, actions: Actions, names: Names) -> None:
        (spec,) = program["parsers"]
        self._start = spec["init_state"]
        self._states = {state["name"]: state for state in spec["parse_states"]}
        self._errors = {name: natural(code) for name, code in program["errors"]}
        self._headers = headers
        self._actions = actions
        self._operands = Expressions(headers)
        self._state, self._turns = names.variable(), names.variable()
        ways_in = Counter([self._start])
        for state in self._states.values():
            ways_in.update(transition["next_state"] for transition in state["transitions"])
        self._shared = [name for name in self._states if ways_in[name] > 1]
        self._sequels: list[Code] = []

    def translate(self, sequel: Code) -> Code:
        """Code that fills the headers, leaves `offset` at the payload, and goes on to `sequel`.

        That must end by returning. The first ways of accepting a packet each get a copy of it, in
        which the optimiser knows which headers are valid and that there was no error.
        """
        self._sequels = [sequel] * min(_MAX_COPIES, _MAX_COPIED_LINES // len(sequel))
        code = [*self._set_error(str(self._errors["NoError"])), *self._enter(self._start)]
        self._sequels.clear()  # little is known inside the loop
        if self._shared:
            turn = [f"{self._turns} = {self._turns} + 1"]
            turn += self._require(f"{self._turns} < {_MAX_TURNS}", "ParserTimeout")
            cases = [(f"{self._state} == {n}", self._body(s)) for n, s in enumerate(self._shared)]
            code += block("while True", turn + first_of(cases))
        return breakable(code) + sequel

    def _enter(self, name: str | None) -> Code:
        if name is None:
            return self._sequels.pop() if self._sequels else ["break"]
        if name in self._shared:
            return [f"{self._state} = {self._shared.index(name)}"]
        return self._body(name)

    def _body(self, name: str) -> Code:
        state = self._states[name]
        code = [line for operation in state["parser_ops"] for line in self._operation(operation)]
        parts = []
        for operand in state["transition_key"]:
            check, value, width = self._key_part(operand)
            code += check
            parts.append((value, width + -width % 8))  # each part is padded to whole bytes
        key = concatenate(parts)
        cases: list[tuple[str, Code]] = []
        for transition in state["transitions"]:
            if transition.get("type") == "default" or transition["value"] == "default":
                return code + first_of([*cases, ("1", self._enter(transition["next_state"]))])
            mask = int(transition["mask"], 16) if transition.get("mask") else -1
            test = f"{key} & {mask} == {int(transition['value'], 16) & mask}"
            cases.append((test, self._enter(transition["next_state"])))
        return code + first_of([*cases, ("1", ["break"])])

    def _key_part(self, operand: Json) -> tuple[Code, str, int]:
        if operand["type"] == "lookahead":
            return self._lookahead(operand)
        width = self._operands.fields(operand)[0][1].width
        return [], f"({self._operands.value(operand)} & {ones(width)})", width

    def _lookahead(self, operand: Json) -> tuple[Code, str, int]:
        skip, width = natural(operand["value"][0]), natural(operand["value"][1], MAX_WIDTH)
        reach = (skip + width + 7) // 8
        window = f"from_bytes(frame[offset:offset + {reach}], 'big')"
        value = f"({window} >> {8 * reach - skip - width} & {ones(width)})"
        return self._require_bytes(str(reach)), value, width

    def _operation(self, operation: Json) -> Code:
        match operation["op"], operation["parameters"]:
            case "extract", [{"type": "regular", "value": name}]:
                header = self._headers.instances[name]
                return self._consume(str(header.shape.size), header.extract())
            case "extract", [{"type": "stack", "value": name}]:
                return self._extract_next(name)
            case "set", [target, {"type": "lookahead"} as source]:
                check, value, _ = self._lookahead(source)
                return check + self._operands.assign(target, value)
            case "set", operands:
                return self._actions.inline([{"op": "assign", "parameters": operands}])
            case "verify", [condition, error]:
                fail = [*self._set_error(self._operands.value(error)), "break"]
                return when(f"not {self._operands.value(condition)}", fail)
            case "advance", [operand]:
                bits = self._operands.value(operand)
                check = self._require(f"{bits} & 7 == 0", "ParserInvalidArgument")
                return check + self._consume(f"({bits} >> 3)", [])
            case "primitive", calls:
                return self._actions.inline(calls)
        raise UnsupportedFeatureError(f"the parser operation {operation['op']!r}")

    def _extract_next(self, name: str) -> Code:
        stack = self._headers.stacks[name]
        extract: Code = []
        for position, header in enumerate(stack.elements):
            extract += when(f"{stack.count} == {position}", header.extract())
        return [
            *self._require(f"{stack.count} < {len(stack.elements)}", "StackOutOfBounds"),
            *self._consume(str(stack.elements[0].shape.size), extract),
            f"{stack.count} = {stack.count} + 1",
        ]

    def _consume(self, count: str, code: Code) -> Code:
        return [*self._require_bytes(count), *code, f"offset = offset + {count}"]

    def _require_bytes(self, count: str) -> Code:
        return self._require(f"offset + {count} <= size", "PacketTooShort")

    def _require(self, condition: str, error: str) -> Code:
        return when(f"not ({condition})", [*self._set_error(str(self._errors[error])), "break"])

    def _set_error(self, code: str) -> Code:
        return self._headers.standard("parser_error").assign(code)
