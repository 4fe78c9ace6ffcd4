"""A scenario's `expect`: conditions on the summary, refused at load if they could never hold."""

import math
import operator
import re
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import is_dataclass
from types import NoneType, UnionType
from typing import Any, get_args, get_origin, get_type_hints

from spraylab.base.errors import suggest
from spraylab.base.summary import Check, Summary
from spraylab.formats.units import parse_size, parse_time

_OPERATORS: dict[str, Callable[[Any, Any], bool]] = {
    "<=": operator.le, ">=": operator.ge, "==": operator.eq, "!=": operator.ne,
    "<": operator.lt, ">": operator.gt,
}  # fmt: skip
_CLAUSE = re.compile(r"\s*(<=|>=|==|!=|<|>)?\s*(.*?)\s*", re.DOTALL)
_BOUNDS = {"min": ">=", "max": "<="}


def flatten(written: Mapping[str, Any], prefix: str = "") -> dict[str, str]:
    """Dotted keys, each with a condition such as `>= 1 and <= 40`, however they were nested."""
    flat = {}
    for key, value in written.items():
        name = prefix + key.replace("[", ".").replace("]", "")
        if not isinstance(value, dict):
            flat[name] = "null" if value is None else str(value)
        elif not value:
            raise ValueError(f"{name}: give a condition, such as 0 or '<= 40'")
        elif value.keys() <= _BOUNDS.keys() and not is_dataclass(_type_of(name)):
            flat[name] = " and ".join(f"{_BOUNDS[side]} {limit}" for side, limit in value.items())
        else:
            flat |= flatten(value, f"{name}.")
    return flat


def _parts(key: str) -> list[str]:
    """The name of an application's value may have dots of its own."""
    first, *rest = key.split(".")
    is_named = first == "values" and len(rest) > 2
    return [first, ".".join(rest[:-1]), rest[-1]] if is_named else [first, *rest]


def _type_of(key: str) -> Any:
    kind: Any = Summary
    for part in _parts(key):
        if get_origin(kind) is list and (part == "*" or part.isdecimal()):
            kind = get_args(kind)[0]
        elif get_origin(kind) is list:
            raise ValueError(f"{key}: write a number from 0, or * for every item, before {part!r}")
        elif get_origin(kind) is dict and part != "*":
            kind = get_args(kind)[1]
        elif not is_dataclass(kind):
            raise ValueError(f"{key}: there is no {part!r} to check there")
        elif part in (hints := get_type_hints(kind)) and part != "expectations":
            kind = hints[part]
        else:
            raise ValueError(f"{key}: the summary has no {part!r}; {suggest(part, hints)}")
        if isinstance(kind, UnionType):
            kind = next(option for option in get_args(kind) if option is not NoneType)
    return kind


def parse(key: str, condition: str) -> list[tuple[str, object]]:
    """The comparisons that a condition stands for. Raises ValueError if it does not fit its key."""
    kind = _type_of(key)
    if kind not in (int, float, bool, str):
        raise ValueError(f"{key}: name a single figure inside it")
    clauses = []
    for clause in [condition] if kind is str else condition.split(" and "):
        match = _CLAUSE.fullmatch(clause)
        assert match
        symbol, value = match[1] or "==", _value(key, kind, match[2])
        if symbol not in ("==", "!=") and (value is None or kind in (bool, str)):
            raise ValueError(f"{key}: {clause!r} compares what has no order")
        clauses.append((symbol, value))
    return clauses


def check_index(key: str, lengths: Mapping[str, int]) -> None:
    """Raises ValueError if the key names an item past the end of one of these lists."""
    name, _, rest = key.partition(".")
    index = rest.partition(".")[0]
    if name in lengths and index.isdecimal() and int(index) >= lengths[name]:
        raise ValueError(f"{key}: the scenario has {lengths[name]} {name}, counted from 0")


def _value(key: str, kind: type, text: str) -> object:
    if text.lower() == "null":
        return None
    if kind is str:
        return text
    if kind is bool:
        if text.lower() not in ("true", "false"):
            raise ValueError(f"{key}: expected true or false, not {text!r}")
        return text.lower() == "true"
    try:
        if math.isfinite(number := float(text)):
            return number
    except ValueError:
        if "_us" in key:
            return parse_time(text)
        if "bytes" in key or "queue" in key:
            return parse_size(text)
    raise ValueError(f"{key}: {text!r} is not a number")


def evaluate(expect: Mapping[str, str], summary: Mapping[str, Any]) -> list[Check]:
    """A figure that is null, or missing, meets no condition but `null`."""
    checks = []
    for key, condition in expect.items():
        clauses = parse(key, condition)
        for name, found in _find(summary, _parts(key), []):
            passed = all(
                (symbol, value) == ("==", None)
                if found is None
                else _OPERATORS[symbol](found, value)
                for symbol, value in clauses
            )
            checks.append(Check(name, condition, found, passed))
    return checks


def unchecked(keys: Iterable[str], summary: Mapping[str, Any]) -> list[str]:
    """Those whose `*` stands for no item at all."""
    return [key for key in keys if not any(_find(summary, _parts(key), []))]


def _find(data: Any, parts: list[str], seen: list[str]) -> Iterator[tuple[str, Any]]:
    if not parts or data is None:
        yield ".".join(seen + parts), data
    elif parts[0] == "*":
        for index, item in enumerate(data):
            yield from _find(item, parts[1:], [*seen, str(index)])
    elif isinstance(data, list):
        item = data[int(parts[0])] if int(parts[0]) < len(data) else None
        yield from _find(item, parts[1:], [*seen, parts[0]])
    else:
        yield from _find(data.get(parts[0]), parts[1:], [*seen, parts[0]])


def check_figure(key: str) -> None:
    """Raises ValueError unless the key names one number of a summary."""
    if "*" in key.split(".") or _type_of(key) not in (int, float, bool):
        raise ValueError(f"{key}: name a single number, such as faults.0.failover_us")


def figure(summary: Mapping[str, Any] | None, key: str) -> float | None:
    """The number that a key names. None if it is null or missing, or there is no summary."""
    _, found = next(_find(summary, _parts(key), []))
    return None if found is None else float(found)
