"""Checks on the values in a trace, and the limits that all readers of traces share.

A check returns the value, or raises ContentError. `what` names the field in that message.
"""

import json
import re
import reprlib
from contextlib import suppress
from typing import Any

from spraylab.formats.source import ContentError

MAX_SIZE = 2**50
# Microseconds; clocks count from 1970.
MAX_TIME = 2**60
MAX_OPERATIONS = 2_000_000

_NUMBER = re.compile(r"\s*-?[0-9]{1,20}(\.[0-9]{0,20})?\s*", re.ASCII)


def wrong(value: object, what: str, expected: str) -> ContentError:
    """The error for a value that is not as expected. `what` names its field."""
    return ContentError(f"{what} is {reprlib.repr(value)}, not {expected}")


def _as_number(value: Any) -> Any:
    """Some producers write numbers as text, and tools that rewrite a trace turn 3 into 3.0."""
    if isinstance(value, str) and (match := _NUMBER.fullmatch(value)):
        value = float(value) if match[1] else int(value)
    return int(value) if isinstance(value, float) and value.is_integer() else value


def whole(value: object, what: str, most: int = MAX_SIZE, least: int = 0) -> int:
    """The value as a whole number within these bounds, even if written as 3.0 or "3"."""
    number = value if type(value) is int else _as_number(value)
    if type(number) is not int or not least <= number <= most:
        raise wrong(value, what, f"a whole number from {least} to {most}")
    return number


def microseconds(value: Any, what: str) -> float:
    """The value as a time, which may be written as text and is never negative."""
    number = _as_number(value) if isinstance(value, str) else value
    if type(number) not in (int, float) or not 0 <= number <= MAX_TIME:
        raise wrong(value, what, "a time")
    return float(number)


def label(value: object, what: str) -> str:
    """A name that may be written as a number."""
    number = _as_number(value) if type(value) is float else value
    return str(number) if type(number) is int else text(value, what)


def numbers(value: object, what: str) -> list[int] | None:
    """A list of whole numbers; None if it is absent, or was cut short with "..."."""
    if value is None or (isinstance(value, str) and (not value or "..." in value)):
        return None
    return [whole(number, f"a number in {what}") for number in listed(value, what)]


def text(value: object, what: str) -> str:
    """The value, which must be a string."""
    if not isinstance(value, str):
        raise wrong(value, what, "text")
    return value


def listed(value: object, what: str) -> list[Any]:
    """A list, which may be written as text."""
    items = value
    if isinstance(value, str):
        with suppress(ValueError, RecursionError):
            items = json.loads(value)
    if not isinstance(items, list):
        raise wrong(value, what, "a list")
    return items


def mapping(value: object, what: str) -> dict[str, Any]:
    """The value, which must be a JSON object."""
    if not isinstance(value, dict):
        raise wrong(value, what, "an object")
    return value


def present(value: object, what: str) -> dict[str, Any]:
    """An object, without the members that are null or empty text."""
    return {key: item for key, item in mapping(value, what).items() if item not in (None, "")}


def check_count(count: int) -> None:
    """Refuses a trace with more calls, kernels or the like than memory would hold."""
    if count > MAX_OPERATIONS:
        raise ContentError(f"over {MAX_OPERATIONS:,} records of calls; record fewer steps or ranks")
