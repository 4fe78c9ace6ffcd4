"""The typed form's expressions.

As in BMv2, arithmetic is on unbounded integers until a result is stored. Each expression knows the
least and the most that it can be, which is how the C back end picks a type that holds it. Build
operations with the functions here: they work those bounds out, and fold what is constant.
"""

import operator
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from typing import Literal, NamedTuple

from spraylab.switch.errors import UnsupportedFeatureError
from spraylab.switch.p4.document import MAX_WIDTH

MAX_LENGTH = (1 << 30) - 1  # of a frame, in bytes

_MAX_NODES = 100_000


def ones(width: int) -> int:
    """The largest number of so many bits."""
    return (1 << width) - 1


@dataclass(frozen=True, eq=False)
class Expression:
    """An integer from `low` to `high`. Evaluating one has no effect, and cannot fail."""

    low: int
    high: int


class Constant(Expression):
    """The number that is both of its bounds."""


class Place(NamedTuple):
    """Where a field lies in a header."""

    header: int  # its number
    offset: int  # in bits


@dataclass(frozen=True, eq=False)
class Field(Expression):
    """Unsigned bits that belong to one packet: part of a header, metadata, or a temporary."""

    number: int
    width: int
    initial: int
    place: Place | None


@dataclass(frozen=True, eq=False)
class Input(Expression):
    """Something that the switch tells the program. `size` is the frame's length on arrival."""

    name: Literal["size", "port", "now", "queued_at", "ahead", "behind"]


@dataclass(frozen=True, eq=False)
class Outcome(Expression):
    """What a table's lookup found: the position of its action, or whether an entry matched."""

    table: int
    part: Literal["action", "hit"]


@dataclass(frozen=True, eq=False)
class Argument(Expression):
    """A parameter of the action that a table's lookup found, given the widths of them all."""

    table: int
    position: int
    widths: tuple[int, ...]


@dataclass(frozen=True, eq=False)
class Operation(Expression):
    """One of `OPERATORS` on two operands, or `?` on a condition and two choices."""

    op: str
    operands: tuple[Expression, ...]
    nodes: int


COMPARISONS: dict[str, Callable[[int, int], int]] = {
    "==": operator.eq,
    "!=": operator.ne,
    "<": operator.lt,
    "<=": operator.le,
}
OPERATORS: dict[str, Callable[[int, int], int]] = COMPARISONS | {
    "+": operator.add,
    "-": operator.sub,
    "*": operator.mul,
    "/": lambda a, b: a // b if b else 0,
    "%": lambda a, b: a % b if b else 0,
    "&": operator.and_,
    "|": operator.or_,
    "^": operator.xor,
    "<<": operator.lshift,
    ">>": operator.rshift,
    "and": operator.and_,
    "or": operator.or_,
    "min": min,
    "max": max,
}


def constant(value: int) -> Constant:
    """A number as an expression."""
    return Constant(value, value)


ZERO, ONE = constant(0), constant(1)


def binary(op: str, left: Expression | int, right: Expression | int) -> Expression:
    """`left op right`. Dividing by zero gives zero, and a negative shift is no shift."""
    a, b = (constant(side) if isinstance(side, int) else side for side in (left, right))
    if op in (">", ">="):
        op, a, b = op.replace(">", "<"), b, a
    elif op in ("and", "or"):
        a, b = truth(a), truth(b)
    elif op in ("<<", ">>"):
        # No field is wider than the cap, and without it one packet could ask for gigabytes.
        b = clamp(b, 0, MAX_WIDTH if op == "<<" else _magnitude(a))
    if a.low == a.high and b.low == b.high:
        return constant(int(OPERATORS[op](a.low, b.low)))
    return _unchanged(op, a, b) or _operation(op, (a, b), *_bounds(op, a, b))


def choose(condition: Expression, if_true: Expression, if_false: Expression) -> Expression:
    """`if_true` unless the condition is zero."""
    test = truth(condition)
    if test.low == test.high:
        return if_true if test.low else if_false
    if (if_true.low, if_true.high, if_false.low, if_false.high) == (1, 1, 0, 0):
        return test
    low, high = min(if_true.low, if_false.low), max(if_true.high, if_false.high)
    return _operation("?", (test, if_true, if_false), low, high)


def truth(value: Expression) -> Expression:
    """1 unless the value is zero."""
    return value if value.low >= 0 and value.high <= 1 else binary("!=", value, 0)


def clamp(value: Expression, low: int, high: int) -> Expression:
    """The nearest number from `low` to `high`."""
    return binary("max", binary("min", value, high), low)


def fit(value: Expression, width: int) -> Expression:
    """The lowest bits, as an unsigned number."""
    return binary("&", value, ones(width))


def signed(bits: Expression, width: int) -> Expression:
    """Bits read as two's complement."""
    sign = 1 << width - 1
    return binary("-", binary("^", bits, sign), sign)


def concatenate(parts: Iterable[tuple[Expression, int]]) -> Expression:
    """One number from unsigned values and their widths, the first one highest."""
    result: Expression = ZERO
    for value, width in parts:
        result = binary("|", binary("<<", result, width), value)
    return result


def fields_in(expression: Expression) -> Iterator[Field]:
    """Every field that an expression reads."""
    pending = [expression]
    while pending:
        node = pending.pop()
        if isinstance(node, Field):
            yield node
        elif isinstance(node, Operation):
            pending += node.operands


def nodes_in(expression: Expression) -> int:
    """How large an expression is when it is written out."""
    return expression.nodes if isinstance(expression, Operation) else 1


def _operation(op: str, operands: tuple[Expression, ...], low: int, high: int) -> Expression:
    if low == high:
        return constant(low)
    nodes = 1 + sum(map(nodes_in, operands))
    if nodes > _MAX_NODES or max(-low, high).bit_length() > 16 * MAX_WIDTH:
        raise UnsupportedFeatureError("an expression this large")
    return Operation(low, high, op, operands, nodes)


def _unchanged(op: str, a: Expression, b: Expression) -> Expression | None:
    """The operand that is also the result, as under most of the masks that p4c writes."""
    if op in ("-", "<<", ">>"):
        return a if b.low == b.high == 0 else None
    for kept, other in ((a, b), (b, a)):
        known = other.low if other.low == other.high else None
        if (
            (op in ("+", "|", "^", "or") and known == 0)
            or (op in ("*", "and") and known == 1)
            or (op == "&" and known is not None and _covers(known, kept))
            or (op == "min" and kept.high <= other.low)
            or (op == "max" and kept.low >= other.high)
        ):
            return kept
    return None


def _covers(mask: int, value: Expression) -> bool:
    return mask == -1 or (value.low >= 0 and not ones(value.high.bit_length()) & ~mask)


def _magnitude(*values: Expression) -> int:
    """Enough bits for any of the values, without a sign."""
    return max(max(-value.low, value.high) for value in values).bit_length()


def _bounds(op: str, a: Expression, b: Expression) -> tuple[int, int]:
    if op in ("==", "!="):
        apart = a.high < b.low or b.high < a.low
        return (int(op == "!="),) * 2 if apart else (0, 1)
    if op in ("&", "|", "^", "/", "%"):
        return _irregular_bounds(op, a, b)
    # The rest only rise or only fall with each operand, so their extremes are at the corners.
    corners = [int(OPERATORS[op](x, y)) for x in (a.low, a.high) for y in (b.low, b.high)]
    return min(corners), max(corners)


def _irregular_bounds(op: str, a: Expression, b: Expression) -> tuple[int, int]:
    unsigned = [side.high for side in (a, b) if side.low >= 0]
    if op == "&" and unsigned:
        return 0, min(unsigned)
    most = ones(_magnitude(a, b))
    if len(unsigned) < 2:
        return ~most, most
    return 0, {"/": a.high, "%": min(a.high, max(b.high - 1, 0))}.get(op, most)
