"""Checks on the values in a trace, and the limits that all readers of traces share."""

import reprlib
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from spraylab.workload.captures.source import Source

MAX_SIZE = 2**50
# Microseconds; clocks count from 1970.
MAX_TIME = 2**60
MAX_OPERATIONS = 2_000_000


class TraceError(ValueError):
    """What is wrong with a trace, said where its file is not at hand."""


@contextmanager
def blaming(source: Source) -> Iterator[None]:
    try:
        yield
    except TraceError as cause:
        raise source.error(str(cause)) from None


def wrong(value: object, what: str, expected: str) -> TraceError:
    return TraceError(f"{what} is {reprlib.repr(value)}, not {expected}")


def whole(value: object, what: str, most: int = MAX_SIZE, least: int = 0) -> int:
    if type(value) is not int or not least <= value <= most:
        raise wrong(value, what, f"a whole number from {least} to {most}")
    return value


def microseconds(value: Any, what: str) -> float:
    if type(value) not in (int, float) or not 0 <= value <= MAX_TIME:
        raise wrong(value, what, "a time")
    return float(value)


def text(value: object, what: str) -> str:
    if not isinstance(value, str):
        raise wrong(value, what, "text")
    return value


def listed(value: object, what: str) -> list[Any]:
    if not isinstance(value, list):
        raise wrong(value, what, "a list")
    return value


def mapping(value: object, what: str) -> dict[str, Any]:
    if not isinstance(value, dict):
        raise wrong(value, what, "an object")
    return value


def check_count(count: int) -> None:
    if count > MAX_OPERATIONS:
        raise TraceError(f"over {MAX_OPERATIONS:,} records of calls; record fewer steps or ranks")
