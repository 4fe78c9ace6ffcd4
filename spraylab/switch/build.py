"""The two files that p4c makes of a program."""

from pathlib import Path
from typing import NamedTuple

from spraylab.values import bundle

_INFO_SUFFIXES = (".p4info.txtpb", ".p4info.txt", ".p4.p4info.txtpb", ".p4.p4info.txt")


class Build(NamedTuple):
    json: Path
    p4info: Path


def find_build(json: str | None) -> Build:
    """The bundled program, or a user's JSON with its P4Info beside it. Raises ValueError."""
    if json is None:
        return Build(bundle.P4_JSON, bundle.P4_INFO)
    path = Path(json)
    if not path.is_file():
        raise ValueError(f"{path}: no such file; name the JSON that p4c-bm2-ss wrote")
    infos = [path.with_name(path.stem + suffix) for suffix in _INFO_SUFFIXES]
    for info in infos:
        if info.is_file():
            return Build(path, info)
    raise ValueError(f"{infos[0]} is missing; give p4c --p4runtime-files {infos[0].name}")
