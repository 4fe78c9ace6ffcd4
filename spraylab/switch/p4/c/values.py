"""The typed form's unbounded integers in C's fixed ones.

The low bits of a sum, product or mask depend only on the low bits of its operands, so those are
worked out in whatever type the result is wanted in. A comparison, division or right shift needs
its operands whole, and takes the narrowest type that their bounds fit.
"""

from enum import IntEnum

from spraylab.switch.p4.c.layout import RowLayout, UnavailableError, pack_arguments, words_for
from spraylab.switch.p4.expressions import (
    COMPARISONS,
    Argument,
    Constant,
    Expression,
    Field,
    Input,
    Operation,
    Outcome,
    ones,
)

_MODULAR = {"+": "add", "-": "sub", "*": "mul", "&": "and", "|": "or", "^": "xor"}
_FUNCTIONS = {">>": "shr", "/": "div", "%": "mod", "min": "min", "max": "max"}
_TESTS = {
    "==": "equal_{type}({a}, {b})",
    "!=": "(1 ^ equal_{type}({a}, {b}))",
    "<": "{sign}less_{type}({a}, {b})",
    "<=": "(1 ^ {sign}less_{type}({b}, {a}))",
}


class Type(IntEnum):
    """The types of numbers.h and wide.h, narrowest first."""

    U64 = 0
    U128 = 1
    WIDE = 2

    @property
    def c(self) -> str:
        """Its name in C."""
        return self.name.lower()


def type_for(width: int) -> Type:
    """The narrowest type with so many bits."""
    return Type.U64 if width <= 64 else Type.U128 if width <= 128 else Type.WIDE


def convert(code: str, source: Type, target: Type, is_signed: bool = False) -> str:
    """The same number in a wider type, or its low bits in a narrower one."""
    if source == target:
        return code
    if source < target and is_signed:
        return f"signed_{target.c}_of_{source.c}({code})"
    if target is Type.WIDE:
        return f"wide_of({code})"
    return f"({target.c})narrow({code})" if source is Type.WIDE else f"({target.c}){code}"


class Values:
    """Writes expressions, and notes how many words a `wide` must have for them."""

    def __init__(self, rows: list[RowLayout]) -> None:
        self.wide_words = 0
        self.wide_values = 0  # each may take its own room on the stack
        self._rows = rows

    def holding(self, width: int) -> Type:
        """A type that is sure to hold so many bits."""
        if width > 128:
            self.wide_words = max(self.wide_words, words_for(width + 1))
            self.wide_values += 1
        return type_for(width)

    def read(self, field: Field) -> str:
        """A field, in the type for its width."""
        kind = self.holding(field.width)
        if field.place is None:
            return f"f{field.number}"
        return f"load_{kind.c}(h{field.place.header}, {field.place.offset}, {field.width})"

    def write(self, field: Field, code: str) -> str:
        """A statement that stores a value which fits, given in the type for the field's width."""
        kind = self.holding(field.width)
        if field.place is None:
            return f"f{field.number} = {code};"
        header, offset = field.place
        return f"store_{kind.c}(h{header}, {offset}, {field.width}, {code});"

    def from_words(self, address: str, width: int) -> str:
        """A value that fills whole words."""
        return f"{self.holding(width).c}_of_words({address}, {words_for(width)})"

    def to_words(self, address: str, value: Expression, width: int) -> str:
        """A statement that stores a value in whole words."""
        kind = self.holding(width)
        return f"words_of_{kind.c}({address}, {words_for(width)}, {self.low_bits(value, kind)});"

    def low_bits(self, value: Expression, wanted: Type = Type.U64) -> str:
        """As many of the value's low bits as the type has."""
        if wanted is Type.WIDE:
            self.holding(129)
        own = type_for(_width(value))
        if own < wanted:
            return convert(self.low_bits(value, own), own, wanted, value.low < 0)
        match value:
            case Constant(low=number):
                return _literal(number, wanted)
            case Operation():
                return self._operation(value, wanted)
        return convert(self._leaf(value), own, wanted)

    def _leaf(self, value: Expression) -> str:
        match value:
            case Field():
                return self.read(value)
            case Input(name=name):
                return f"(u64){name}"
            case Outcome(table=table, part="action"):
                return f"action_of(d{table})"
            case Outcome(table=table):
                return f"(u64)(tag_of(d{table}) != 0)"
            case Argument(table=table, position=position, widths=widths):
                word, shift = divmod(pack_arguments(widths)[0][position], 64)
                word += self._rows[table].arguments_at
                if (width := widths[position]) > 64:
                    return self.from_words(f"d{table} + {word}", width)
                return f"(d{table}[{word}] >> {shift} & ones({width}))" if width else "(u64)0"
        raise NotImplementedError(value)

    def _operation(self, node: Operation, wanted: Type) -> str:
        op, operands = node.op, node.operands
        if op == "?":
            test, (yes, no) = operands[0], (self.low_bits(x, wanted) for x in operands[1:])
            return f"({self.low_bits(test)} ? {yes} : {no})"
        if op == "<<":
            shifted, count = self.low_bits(operands[0], wanted), self.low_bits(operands[1])
            return f"shl_{wanted.c}({shifted}, {count})"
        if op not in _MODULAR and op not in ("and", "or"):
            return self._exact(node, wanted)
        a, b = (self.low_bits(operand, wanted) for operand in operands)
        if op in ("and", "or"):
            return f"(u64)({a} {'&&' if op == 'and' else '||'} {b})"
        return f"{_MODULAR[op]}_wide({a}, {b})" if wanted is Type.WIDE else f"({a} {op} {b})"

    def _exact(self, node: Operation, wanted: Type) -> str:
        op, (left, right) = node.op, node.operands
        whole = (left,) if op == ">>" else (left, right)
        kind = self.holding(_width(*whole))
        sign = "signed_" if any(operand.low < 0 for operand in whole) else ""
        if sign and op in ("/", "%"):
            raise UnavailableError("it divides numbers that may be negative")
        a, b = self.low_bits(left, kind), self.low_bits(right, Type.U64 if op == ">>" else kind)
        if op in COMPARISONS:
            return _TESTS[op].format(sign=sign, type=kind.c, a=a, b=b)
        return convert(f"{sign}{_FUNCTIONS[op]}_{kind.c}({a}, {b})", kind, wanted, node.low < 0)


def _width(*values: Expression) -> int:
    """The bits that hold any of the values, with a sign if one may be negative."""
    low, high = min(value.low for value in values), max(value.high for value in values)
    return high.bit_length() if low >= 0 else max(~low, high).bit_length() + 1


def _literal(number: int, kind: Type) -> str:
    if kind is Type.U64:
        return f"(u64){number & ones(64):#x}u"
    if kind is Type.U128:
        return f"join({number >> 64 & ones(64):#x}u, {number & ones(64):#x}u)"
    if number < 0:
        return f"not_wide({_literal(~number, kind)})"
    words = [f"{number >> at & ones(64):#x}u" for at in range(0, number.bit_length() or 1, 64)]
    return f"wide_of_words((const u64[]){{{', '.join(words)}}}, {len(words)})"
