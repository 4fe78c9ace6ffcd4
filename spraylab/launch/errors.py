"""Puts into words what ended a launched process, and where in the user's code."""

import os
import traceback
from collections.abc import Iterable
from pathlib import Path

from spraylab.launch import protocol

_MOST_CHARACTERS = 300
_ON_CPU = "; a launch runs on the CPU, so leave out `device_id` and `device_ids`"
_HINTS = {
    "No backend type associated": "; `spraylab launch` does not carry this call",
    "accelerator support": _ON_CPU,
    "device_ids and output_device": _ON_CPU,
}


def report(error: BaseException) -> None:
    """In the process: leave it for the driver, as the end of a sentence about the rank."""
    frames = [(own.filename, own.lineno) for own in traceback.extract_tb(error.__traceback__)]
    text = " ".join(str(error).split())
    hint = next((hint for sign, hint in _HINTS.items() if sign in text), "")
    text = text[:_MOST_CHARACTERS].rstrip(".") + "…" * (len(text) > _MOST_CHARACTERS)
    said = f"raised {type(error).__name__}{own_line(reversed(frames))}{text and f': {text}'}{hint}"
    Path(os.environ[protocol.ERROR]).write_text(said, encoding="utf-8", errors="replace")


def own_line(innermost_first: Iterable[tuple[str, object]]) -> str:
    """Of a stack's files and lines, the first that is the user's own."""
    own = ((file, line) for file, line in innermost_first if protocol.is_own_file(file))
    return next((f" at {Path(file).name}:{line}" for file, line in own), "")
