"""Finds out what a file or folder holds, by its content, and has the right reader read it."""

import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import lru_cache
from importlib import import_module
from pathlib import Path
from typing import Protocol, cast

from spraylab.values import run_files
from spraylab.values.errors import SpraylabError
from spraylab.workload.captures.model import Capture, Hints
from spraylab.workload.captures.source import Source


class Reader(Protocol):
    FORMAT: str

    def recognises(self, source: Source) -> bool: ...

    def read(self, sources: Sequence[Source], hints: Hints) -> Capture: ...


# Formats with the surest marks come first. Each module is imported when it is first tried.
READERS = (
    "flows.pcap", "moe.routing", "traces.kineto", "traces.execution_trace", "moe.expert_load",
    "moe.hd_moe", "traces.nccl_log", "flows.htsim", "moe.esft", "traces.chakra", "flows.flow_table",
)  # fmt: skip

_PICKLE = re.compile(rb"\x80[\x02-\x05]|PK\x03\x04.{26}[^\0]{0,200}data\.pkl", re.DOTALL)
_ARCHIVE = re.compile(rb"PK\x03\x04|\xfd7zXZ|BZh\d|\x28\xb5\x2f\xfd|.{257}ustar", re.DOTALL)
_MOST_NAMES = 3


def capture_files(path: Path) -> list[Path]:
    """The file itself, or a folder's visible files, with numbers in their names in order."""
    try:
        if not path.is_dir():
            path.stat()
            if not path.is_file():
                raise SpraylabError(f"{path}: a capture must be a regular file, or a folder")
            return [path]
        files = [file for file in path.iterdir() if file.is_file() and file.name[0] != "."]
    except FileNotFoundError:
        raise SpraylabError(f"{path}: no such file or folder") from None
    except (OSError, ValueError) as error:
        reason = error.strerror if isinstance(error, OSError) else error
        raise SpraylabError(f"{path}: cannot read it: {reason}") from None
    return sorted(files, key=lambda file: re.sub(r"\d+", lambda n: n[0].zfill(32), file.name))


def is_capture(path: Path) -> bool:
    """Whether to treat it as one, when it might be a scenario. Any other text may be that."""
    if not path.is_file():
        return path.is_dir()
    source = Source(path)
    return bool(_reader(source) or (source.head and not source.text_head) or path.suffix == ".gz")


def read_capture(path: Path, hints: Hints) -> Capture:
    files = tuple(
        (file, file.stat().st_size, file.stat().st_mtime_ns) for file in capture_files(path)
    )
    return _read(path, files, hints)


# A run asks for its captures several times, and a large one takes a minute to read.
@lru_cache(maxsize=4)
def _read(path: Path, files: Sequence[tuple[Path, int, int]], hints: Hints) -> Capture:
    found: dict[Reader | None, list[Path]] = defaultdict(list)
    for file, _, _ in files:
        found[_reader(Source(file))].append(file)
    others = found.pop(None, [])
    if len(found) > 1:
        kinds = ", ".join(f"{own[0].name} is {r.FORMAT}" for r, own in found.items() if r)
        raise SpraylabError(f"{path} holds more than one kind of capture ({kinds}); name one file")
    if not found and path / run_files.FACTS in others:
        raise SpraylabError(
            f"{path} is a run, not a capture; to repeat it, name {path / run_files.SCENARIO}"
        )
    if not found and others != [path]:
        raise SpraylabError(f"{path}: no file directly in this folder is a capture")
    reader, own = found.popitem() if found else (None, [path])
    # A file named like the others is a damaged part of the capture, not a stray.
    shapes = {_shape(file) for file in own}
    for file in others:
        if _shape(file) in shapes:
            raise _unknown(Source(file))
    assert reader
    capture = reader.read([Source(file) for file in own], hints)
    if others:
        names = ", ".join(file.name for file in others[:_MOST_NAMES])
        note = f"{len(others)} files that are no capture were left out, such as {names}"
        return replace(capture, assumed=[*capture.assumed, note])
    return capture


def _shape(file: Path) -> str:
    return re.sub(r"\d+", "0", file.name.removesuffix(".gz"))


def _readers() -> Iterator[Reader]:
    return (cast(Reader, import_module(f".{name}", __package__)) for name in READERS)


def _reader(source: Source) -> Reader | None:
    return next((reader for reader in _readers() if reader.recognises(source)), None)


def _unknown(source: Source) -> SpraylabError:
    if not source.head.strip():
        return source.error("the file is empty")
    if _PICKLE.match(source.head):
        return source.error("a pickle, which is never loaded: it can run code; save it as JSON")
    if _ARCHIVE.match(source.head):
        return source.error("an archive or a workbook; unpack it, or save it as CSV")
    formats = ", ".join(sorted(reader.FORMAT for reader in _readers()))
    return source.error(f"not a capture, or cut too short to tell; the formats are {formats}")
