"""Reads a pickle of dictionaries, lists and scalars, and refuses any other.

Python's own unpickler is not used: even with classes forbidden, a few crafted bytes make it take
all memory or hash for ever.
"""

import pickletools
from collections.abc import Callable
from typing import Any

from spraylab.formats.source import ContentError

_SCALARS = frozenset((
    "INT", "BININT", "BININT1", "BININT2", "LONG", "LONG1", "FLOAT", "BINFLOAT", "UNICODE",
    "BINUNICODE", "SHORT_BINUNICODE", "BINUNICODE8",
))  # fmt: skip
_NEW: dict[str, Callable[[], object]] = {
    "EMPTY_LIST": list, "EMPTY_TUPLE": list, "EMPTY_DICT": dict,
    "NONE": lambda: None, "NEWTRUE": lambda: True, "NEWFALSE": bool,
}  # fmt: skip
# How many items each takes from the stack; None for all since the last mark.
_TAKING = {
    "TUPLE1": 1, "TUPLE2": 2, "TUPLE3": 3, "TUPLE": None,
    "APPEND": 1, "APPENDS": None, "SETITEM": 2, "SETITEMS": None,
}  # fmt: skip


def load(data: bytes) -> Any:
    """Tuples become lists, and keys must be text. Raises ContentError."""
    try:
        return _run(data)
    except ContentError:
        raise
    except (ValueError, LookupError, AttributeError, TypeError, OverflowError):
        raise ContentError(
            "the pickle is damaged or cut short; copy it again, or move it away"
        ) from None


def _run(data: bytes) -> Any:
    stack: list[Any] = []
    marks: list[int] = []
    memo: dict[object, Any] = {}
    for opcode, argument, _ in pickletools.genops(data):
        name = opcode.name
        if name in ("BINGET", "LONG_BINGET"):
            stack.append(memo[argument])
        elif name in _SCALARS:
            stack.append(argument)
        elif name in ("BINPUT", "LONG_BINPUT", "MEMOIZE"):
            memo[len(memo) if argument is None else argument] = stack[-1]
        elif name == "MARK":
            marks.append(len(stack))
        elif name in _NEW:
            stack.append(_NEW[name]())
        elif name in _TAKING:
            count = _TAKING[name]
            start = marks.pop() if count is None else len(stack) - count
            items = stack[start:]
            del stack[start:]
            _store(name, items, stack)
        elif name not in ("PROTO", "FRAME", "STOP"):
            raise ContentError(
                f"the pickle holds more than plain data ({name}), and is not loaded, since it "
                "could run code"
            )
    return stack[-1]


def _store(name: str, items: list[Any], stack: list[Any]) -> None:
    if name.startswith("TUPLE"):
        stack.append(items)
    elif name.startswith("APPEND"):
        stack[-1].extend(items)
    elif all(isinstance(key, str) for key in items[::2]):
        stack[-1].update(zip(items[::2], items[1::2], strict=True))
    else:
        raise ContentError("the pickle has a dictionary whose keys are not text")
