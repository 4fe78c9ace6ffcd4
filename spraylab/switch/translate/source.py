"""Pieces of generated source, and the names that it may use."""

from collections.abc import Iterable, Sequence
from typing import Any

Json = Any
Code = list[str]

MAX_WIDTH = 8192  # bits


def natural(value: Json, limit: int = 1 << 32) -> int:
    """A count or width from the JSON. Checked, because it is about to be written into source."""
    if type(value) is not int or not 0 <= value <= limit:
        raise ValueError(f"{value!r} is not a whole number from 0 to {limit}")
    return value


def ones(width: int) -> int:
    return (1 << width) - 1


def block(opening: str, body: Iterable[str]) -> Code:
    return [f"{opening}:", *(f" {line}" for line in list(body) or ["pass"])]


def when(condition: str, body: Iterable[str]) -> Code:
    return block(f"if {condition}", body)


def first_of(cases: Sequence[tuple[str, Code]]) -> Code:
    """An if/elif chain. The last case takes whatever is left, so its condition is not tested."""
    *tested, (_, rest) = cases
    if not tested:
        return rest
    code: Code = []
    for condition, body in tested:
        code += block(f"{'elif' if code else 'if'} {condition}", body)
    return code + block("else", rest)


def breakable(body: Code) -> Code:
    """Code that runs once and may be left early with `break`."""
    return block("while True", [*body, "break"])


def concatenate(parts: Iterable[tuple[str, int]]) -> str:
    """One number from (value, width) pairs, the first one highest."""
    result = "0"
    for value, width in parts:
        result = f"({result} << {width} | {value})"
    return result


class Names:
    """Hands out the generated code's variables and globals."""

    def __init__(self) -> None:
        self.initial: dict[str, int | bytes] = {}
        self.ceilings: dict[str, int] = {}
        self.globals: dict[str, object] = {"from_bytes": int.from_bytes, "to_bytes": int.to_bytes}

    def variable(self, width: int | None = None, initial: int | bytes = 0) -> str:
        """A per-packet variable. Giving a width promises that its value always fits."""
        name = f"v{len(self.initial)}"
        self.initial[name] = initial
        if width is not None:
            self.ceilings[name] = ones(width)
        return name

    def constant(self, value: object) -> str:
        name = f"g{len(self.globals)}"
        self.globals[name] = value
        return name
