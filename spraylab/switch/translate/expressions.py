"""Operands and expressions. As in BMv2, arithmetic is unbounded until a result is stored."""

from collections.abc import Callable, Sequence

from spraylab.switch.errors import UnsupportedFeatureError
from spraylab.switch.translate.headers import Field, Header, Headers
from spraylab.switch.translate.source import MAX_WIDTH, Code, Json, natural, ones, when

_BINARY = {
    op: f"({{0}} {op} {{1}})"
    for op in ("+", "-", "*", "&", "|", "^", "==", "!=", "<", "<=", ">", ">=", "and", "or")
} | {
    # No field is wider than the cap, and without it one packet could ask for gigabytes.
    "<<": f"({{0}} << ({{1}} if {{1}} < {MAX_WIDTH} else {MAX_WIDTH}))",
    ">>": "({0} >> {1})",
    "/": "({0} // {1} if {1} else 0)",
    "%": "({0} % {1} if {1} else 0)",
}
_UNARY = {"not": "(not {0})", "~": "(~{0})", "-": "(-{0})", "d2b": "({0} != 0)", "b2d": "{0}"}


def _unwrap(operand: Json) -> Json:
    while operand.get("type") == "expression":
        operand = operand["value"]
    return operand


def _choose(cases: Sequence[tuple[str, str]]) -> str:
    return "(" + "".join(f"{value} if {condition} else " for condition, value in cases) + "0)"


class Expressions:
    """Translates operands, given the Python for the enclosing action's arguments.

    A stack element may be chosen at run time, so an operand that names a header or a field
    resolves to a list of candidates, each with the condition under which it is the one.
    """

    def __init__(self, headers: Headers, arguments: Sequence[str] = ()) -> None:
        self._headers = headers
        self._arguments = arguments

    def value(self, operand: Json) -> str:
        match _unwrap(operand):
            case {"type": "hexstr", "value": digits}:
                return f"({int(digits, 16)})"
            case {"type": "bool", "value": truth}:
                return "1" if truth else "0"
            case {"type": "runtime_data" | "local", "value": position}:
                return self._arguments[natural(position)]
            case {"type": "field" | "stack_field"} | {"op": "access_field"}:
                return _choose([(test, field.value) for test, field in self.fields(operand)])
            case {"op": _} as operation:
                return self._operation(operation)
            case other:
                raise UnsupportedFeatureError(f"operands of type {other['type']!r}")

    def assign(self, target: Json, value: str) -> Code:
        return [
            line for test, field in self.fields(target) for line in when(test, field.assign(value))
        ]

    def for_header(self, operand: Json, translate: Callable[[Header], Code]) -> Code:
        return [
            line
            for test, header in self._choices(operand)
            for line in when(test, translate(header))
        ]

    def fields(self, operand: Json) -> list[tuple[str, Field]]:
        match _unwrap(operand):
            case {"type": "field", "value": reference}:
                return [("1", self._headers.field(reference))]
            case {"type": "stack_field", "value": [name, field]}:
                stack = self._headers.stacks[name]
                return [
                    (f"{stack.count} == {count}", header.fields[field])
                    for count, header in enumerate(stack.elements, 1)
                ]
            case {"op": "access_field", "left": parent, "right": position}:
                return [
                    (test, header.fields[header.shape.field_names[position]])
                    for test, header in self._choices(parent)
                ]
            case other:
                raise UnsupportedFeatureError(f"{other.get('type') or other['op']!r} as a field")

    def _choices(self, operand: Json) -> list[tuple[str, Header]]:
        match _unwrap(operand):
            case {"type": "header", "value": name}:
                return [("1", self._headers.instances[name])]
            case {"op": "dereference_header_stack", "left": {"value": name}, "right": index}:
                chosen = self.value(index)
                elements = self._headers.stacks[name].elements
                return [(f"{chosen} == {at}", header) for at, header in enumerate(elements)]
            case other:
                raise UnsupportedFeatureError(f"{other.get('type') or other['op']!r} as a header")

    def _operation(self, node: Json) -> str:
        op, left, right = node["op"], node.get("left"), node["right"]
        if left is None and op in _UNARY:
            return _UNARY[op].format(self.value(right))
        if op in _BINARY:
            return _BINARY[op].format(self.value(left), self.value(right))
        match op:
            case "?":
                return (
                    f"({self.value(left)} if {self.value(node['cond'])} else {self.value(right)})"
                )
            case "valid":
                return _choose([(test, header.valid) for test, header in self._choices(right)])
            case "size_stack":
                return self._headers.stacks[right["value"]].count
            case "last_stack_index":
                return f"({self._headers.stacks[right['value']].count} - 1)"
            case "two_comp_mod" | "sat_cast" | "usat_cast":
                return _cast(op, self.value(left), natural(int(right["value"], 16), MAX_WIDTH))
        raise UnsupportedFeatureError(f"the operator {op!r}")


def _cast(op: str, value: str, width: int) -> str:
    half = 1 << width - 1
    if op == "two_comp_mod":
        return f"(({value} + {half} & {ones(width)}) - {half})"
    low, high = (-half, half - 1) if op == "sat_cast" else (0, ones(width))
    return f"max({low}, min({value}, {high}))"
