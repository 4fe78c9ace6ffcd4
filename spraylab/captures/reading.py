"""Finds out what a file or folder holds, by its content, and has the right reader read it."""

import os
import re
from collections.abc import Sequence
from dataclasses import replace
from functools import lru_cache
from itertools import islice
from pathlib import Path

from spraylab.base import run_files
from spraylab.base.errors import SpraylabError, reported_as
from spraylab.base.grouping import grouped
from spraylab.captures.formats import FORMATS, SURE
from spraylab.captures.model import Capture, Hints
from spraylab.formats.source import Source, name_shape, some_names

_NAME_IT = "name its format with --set traffic.format=NAME, or inspect's --format"

# How far to look for a capture below a folder that has none.
_MOST_SUBFOLDERS, _MOST_FILES = 50, 10
_PICKLE = re.compile(rb"\x80[\x02-\x05]|PK\x03\x04.{26}[^\0]{0,200}data\.pkl", re.DOTALL)
_ARCHIVE = re.compile(rb"PK\x03\x04|\xfd7zXZ|BZh\d|\x28\xb5\x2f\xfd|.{257}ustar", re.DOTALL)
_ARRAY = re.compile(rb"\x93NUMPY|MATLAB \d\.\d MAT-file|\x89HDF|RDX\d\n|X\n\0\0|\xd0\xcf\x11\xe0")

# Files with their sizes and times, so that a cache notices a change.
_Stamped = tuple[tuple[Path, int, int], ...]


def capture_files(path: Path) -> list[Path]:
    """The file itself, or a folder's visible files, with numbers in their names in order."""
    path = _capture_in(path)
    with (
        reported_as(f"{path}: cannot read it: ", OSError, ValueError),
        reported_as(f"{path}: no such file or folder", FileNotFoundError),
    ):
        if not path.is_dir():
            path.stat()
            if not path.is_file():
                raise SpraylabError(f"{path}: a capture must be a regular file, or a folder")
            return [path]
        files = [file for file in path.iterdir() if file.is_file() and file.name[0] != "."]
    return sorted(files, key=lambda file: re.sub(r"\d+", lambda n: n[0].zfill(32), file.name))


def _capture_in(path: Path) -> Path:
    """The run folder of a launch stands for the calls that it recorded."""
    calls = path / run_files.CALLS
    return calls if os.path.isfile(path / run_files.FACTS) and calls.is_dir() else path  # noqa: PTH113


def is_capture(path: Path) -> bool:
    """Whether to treat it as one, when it might be a scenario. Any other text may be that."""
    if not path.is_file():
        return path.is_dir()
    source = Source(path)
    return bool(
        _format_of(source) or (source.head and not source.text_head) or path.suffix == ".gz"
    )


def read_capture(path: Path, hints: Hints, format_name: str | None = None) -> Capture:
    """Reads a file or a folder, in the format that is named or else in the one that it shows."""
    path = _capture_in(path)
    return _read(path, _stamped(path), hints, format_name)


def files_read(path: Path, hints: Hints, format_name: str | None = None) -> list[Path]:
    """Those of `capture_files` that `read_capture` reads: a folder's strays are not among them."""
    path = _capture_in(path)
    if not path.is_dir():
        return capture_files(path)
    return list(_sort_folder(path, _stamped(path), hints, format_name)[1])


def _stamped(path: Path) -> _Stamped:
    return tuple(
        (file, file.stat().st_size, file.stat().st_mtime_ns) for file in capture_files(path)
    )


# A run asks for its captures several times, and a large one takes a minute to read.
@lru_cache(maxsize=4)
def _read(path: Path, files: _Stamped, hints: Hints, format_name: str | None) -> Capture:
    own, notes = [file for file, _, _ in files], list[str]()
    if own == [path]:
        source = Source(path)
        format_name = format_name or _format_of(source)
        if not (format_name and source.head):
            raise _unknown(source)
    else:
        format_name, own, notes = _sort_folder(path, files, hints, format_name)
    capture = FORMATS[format_name].reader.read([Source(file) for file in own], hints)
    return replace(capture, format=format_name, assumed=(*capture.assumed, *notes))


@lru_cache(maxsize=64)
def _sort_folder(
    folder: Path, stamped: _Stamped, hints: Hints, named: str | None
) -> tuple[str, list[Path], list[str]]:
    """The capture's format and its files, and notes on the other files."""
    files = [file for file, _, _ in stamped]
    found = grouped((_format_if_readable(file, named), file) for file in files)
    others = found.pop(None, [])
    kinds = {name: own for name, own in found.items() if name}
    if not kinds and folder / run_files.FACTS in others:
        raise SpraylabError(
            f"{folder} is a run, not a capture; to repeat it, name {folder / run_files.SCENARIO}"
        )
    if named and named not in kinds and others:
        kinds[named] = _accepted(folder, others, hints, named)
        others = [file for file in others if file not in kinds[named]]
    usable = {named: kinds.get(named, [])} if named else _with_traffic(kinds)
    unsure = _doubtful_files(usable)
    usable = {n: kept for n, own in usable.items() if (kept := [f for f in own if f not in unsure])}
    if not usable:
        _point_to_subfolders(folder, named)
        for file in others:
            _check_readable(file)
        wanted = f"in the format {named}" if named else f"a capture; if one is, {_NAME_IT}"
        raise SpraylabError(f"{folder}: no file directly in this folder is {wanted}")
    chosen = _main_kind(folder, usable)
    own = usable[chosen]
    parts = [] if named and not FORMATS[named].in_parts else _unrecognised_parts(own, others)
    for file in parts:
        if not named or not Source(file).head:
            raise SpraylabError(
                f"{_unknown(Source(file))}. It is named like {own[0].name}; if it is no part of "
                "the same capture, move it out of the folder"
            )
    strays = {
        f"in the format {name}": [file for file in rest if file not in unsure]
        for name, rest in kinds.items()
        if name != chosen
    }
    strays["whose numbers are not labelled as traffic"] = unsure
    strays["in no known format"] = [file for file in others if file not in parts]
    notes = [f"left out {some_names(rest)}, {why}" for why, rest in strays.items() if rest]
    return chosen, sorted([*own, *parts], key=files.index) if parts else own, notes


def _accepted(folder: Path, files: Sequence[Path], hints: Hints, named: str) -> list[Path]:
    """Where no file shows the format that is named, only its reader can tell which are strays."""
    alike = grouped((name_shape(f) if FORMATS[named].in_parts else f.name, f) for f in files)
    accepted, refusals = set(), {}
    for group in alike.values():
        try:
            FORMATS[named].reader.read([Source(file) for file in group], hints)
            accepted.update(group)
        except SpraylabError as error:
            refusals[sum(file.stat().st_size for file in group)] = error
    if not accepted:
        _point_to_subfolders(folder, named)
        # The largest is the likeliest to be the capture.
        raise refusals[max(refusals)]
    return [file for file in files if file in accepted]


def _point_to_subfolders(folder: Path, named: str | None) -> None:
    """Raises an error that names them, if any hold a capture."""
    found = []
    for top, folders, names in islice(os.walk(folder), _MOST_SUBFOLDERS):
        folders[:] = sorted(name for name in folders if name[0] != ".")
        if Path(top) == folder or run_files.FACTS in names:
            continue
        files = [Path(top, name) for name in sorted(names) if name[0] != "."][:_MOST_FILES]
        formats = (_format_if_readable(file, named) for file in files if file.is_file())
        if any(name and named in (None, name) for name in formats):
            found.append(top)
    if found:
        raise SpraylabError(
            f"{folder}: no file directly in this folder is a capture, and subfolders are not "
            f"read; name {' or '.join(found[:3])}"
        )


def _with_traffic(kinds: dict[str, list[Path]]) -> dict[str, list[Path]]:
    """Of several formats, one whose reader finds no traffic in its files yields to the others."""
    kept = {}
    for name, own in kinds.items():
        has_traffic = getattr(FORMATS[name].reader, "has_traffic", None)
        if len(kinds) == 1 or not has_traffic or any(map(has_traffic, map(Source, own))):
            kept[name] = own
    return kept


def _doubtful_files(kinds: dict[str, list[Path]]) -> list[Path]:
    """Any numbers look like a matrix, so they yield to a surer capture that is named otherwise."""
    scores = {
        file: getattr(FORMATS[name].reader, "confidence", lambda _: SURE)(Source(file))
        for name, own in kinds.items()
        for file in own
    }
    best = max(scores.values(), default=SURE)
    shapes = {name_shape(file) for file in scores if scores[file] == best}
    return [file for file in scores if name_shape(file) not in shapes]


def _main_kind(folder: Path, kinds: dict[str, list[Path]]) -> str:
    """The only kind, or files of ranks or layers beside lone tables and summaries."""
    names = list(kinds)
    if len(names) == 1:
        return names[0]
    in_parts = [name for name in names if FORMATS[name].in_parts]
    if len(in_parts) == 1 and len(own := kinds[in_parts[0]]) > 1:
        rest = (file for name in names if name not in in_parts for file in kinds[name])
        if set(map(name_shape, own)).isdisjoint(map(name_shape, rest)):
            return in_parts[0]
    listing = ", ".join(f"{kinds[name][0].name} is {name}" for name in names)
    raise SpraylabError(
        f"{folder} holds more than one kind of capture ({listing}); name one file, or to choose "
        f"a capture {_NAME_IT}"
    )


def _unrecognised_parts(own: Sequence[Path], others: Sequence[Path]) -> list[Path]:
    """A file named like the capture's is a damaged part of it, not a stray."""
    shapes = set(map(name_shape, own))
    endings = {_ending(file) for file in own} - {""}
    for file in others:
        if file.suffixes[-2:] == own[0].suffixes[-2:]:
            _check_readable(file)
    return [file for file in others if name_shape(file) in shapes or _ending(file) in endings]


def _ending(file: Path) -> str:
    """A double one, such as `.trace.json`, which stays when a host's name is in front of it."""
    match = re.search(r"\.[a-z]+\.[a-z]+$", name_shape(file))
    return match[0] if match else ""


def _check_readable(file: Path) -> None:
    """Raises the error of a file that cannot be opened or unpacked."""
    _format_of(Source(file))


def _format_of(source: Source, preferred: str | None = None) -> str | None:
    names = [preferred, *FORMATS] if preferred else FORMATS
    return next((name for name in names if FORMATS[name].reader.recognises(source)), None)


def _format_if_readable(file: Path, preferred: str | None) -> str | None:
    try:
        return _format_of(Source(file), preferred)
    except SpraylabError:
        # Whether that matters depends on whose file it is.
        return None


def _unknown(source: Source) -> SpraylabError:
    if not source.head.strip():
        return source.error("the file is empty")
    if _PICKLE.match(source.head):
        return source.error(
            "a pickle, which is never loaded unless it is a flight recorder's, since it can run "
            "code; save it as JSON"
        )
    if _ARCHIVE.match(source.head):
        return source.error("an archive or a workbook; unpack it, or save it as CSV")
    if _ARRAY.match(source.head):
        return source.error("a binary file of NumPy, MATLAB, R or Excel; save the table as CSV")
    return source.error(
        f"not a capture, or cut too short to tell; if it is one, {_NAME_IT}; "
        f"the formats are {', '.join(sorted(FORMATS))}"
    )
