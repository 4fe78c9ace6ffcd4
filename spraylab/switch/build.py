"""The two files that p4c makes of a program."""

import json
from functools import lru_cache
from pathlib import Path
from typing import NamedTuple

from spraylab.base import bundle
from spraylab.base.errors import SpraylabError, reported_as
from spraylab.base.records import PORT_COUNTERS

_INFO_SUFFIXES = (".p4info.txtpb", ".p4info.txt", ".p4.p4info.txtpb", ".p4.p4info.txt")


class Build(NamedTuple):
    """Where a program's BMv2 JSON and P4Info are."""

    json: Path
    p4info: Path


BUNDLED = Build(bundle.P4_JSON, bundle.P4_INFO)


def find_build(name: str | None) -> Build:
    """The bundled program, a user's JSON with its P4Info beside it, or their source compiled.

    Raises ValueError, or SpraylabError if p4c does.
    """
    if name is None:
        return BUNDLED
    path = Path(name)
    if not path.is_file():
        raise ValueError(f"{path}: no such file")
    if path.suffix.lower() == ".p4":
        # Imported here because few runs need it.
        from spraylab.switch.compiler import compile_cached

        path = compile_cached(path)
    infos = [path.with_name(path.stem + suffix) for suffix in _INFO_SUFFIXES]
    for info in infos:
        if info.is_file():
            return Build(path, info)
    raise ValueError(f"{infos[0]} is missing; give p4c --p4runtime-files {infos[0].name}")


class Contents(NamedTuple):
    """The names in a program that say what a run can ask of it."""

    counters: frozenset[str]
    actions: frozenset[str]
    headers: frozenset[str]


def contents(build: Build) -> Contents:
    """Raises SpraylabError for a file that is no program."""
    problem = f"{build.json} is not BMv2 JSON as p4c-bm2-ss writes it"
    with reported_as(problem, OSError, ValueError, LookupError, TypeError, RecursionError):
        return _contents(build.json, build.json.stat().st_mtime_ns)


@lru_cache(maxsize=8)
def _contents(path: Path, modified: int) -> Contents:
    program = json.loads(path.read_bytes())
    parts = (program["counter_arrays"], program.get("actions", []), program.get("headers", []))
    return Contents(*(frozenset(item["name"] for item in part) for part in parts))


def check_build(build: Build) -> None:
    """Raises SpraylabError unless the program has the counters that account for a run's frames."""
    counters = contents(build).counters
    if missing := [name for name in PORT_COUNTERS if name not in counters]:
        raise SpraylabError(
            f"{build.json} lacks the counters {', '.join(missing)}; include and keep those of "
            f"{bundle.P4_SOURCE / 'state.p4'}"
        )
