"""Checks on values taken from the BMv2 JSON, which may come from anyone."""

from collections.abc import Iterable
from typing import Any

Json = Any

MAX_WIDTH = 8192  # bits


def natural(value: Json, limit: int = 1 << 32) -> int:
    """A count or width from the JSON. Checked, because it will be written into source."""
    if type(value) is not int or not 0 <= value <= limit:
        raise ValueError(f"{value!r} is not a whole number from 0 to {limit}")
    return value


def by_name(specs: Iterable[Json]) -> dict[str, Json]:
    """Things that are numbered by their place, so that no name may hide another."""
    named: dict[str, Json] = {}
    for spec in specs:
        if named.setdefault(spec["name"], spec) is not spec:
            raise ValueError(f"the name {spec['name']!r} is used twice")
    return named
