"""Pieces of generated source, and the names that it may use."""

from collections.abc import Iterable, Sequence

from spraylab.switch.p4.expressions import ones

Code = list[str]


def block(opening: str, body: Iterable[str]) -> Code:
    """A compound statement."""
    return [f"{opening}:", *(f" {line}" for line in list(body) or ["pass"])]


def when(condition: str, body: Iterable[str]) -> Code:
    """An `if` with no `else`."""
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
        """A global that holds the value."""
        name = f"g{len(self.globals)}"
        self.globals[name] = value
        return name
