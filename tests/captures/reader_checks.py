"""Reads one file as a user would have it read, whole or damaged."""

import gzip
import json
import random

from trace_fuzzing import CASES, damage_bytes

from spraylab.base.errors import SpraylabError
from spraylab.captures.model import Hints
from spraylab.captures.reading import read_capture

SAVED_AS = {
    "bom": lambda text: text.encode("utf-8-sig"),
    "crlf": lambda text: text.replace("\n", "\r\n").encode(),
    "utf-16": lambda text: text.encode("utf-16"),
    "gzip": lambda text: gzip.compress(text.encode()),
    "trailing blanks": lambda text: (text.replace("\n", " \t\n") + "\n\n").encode(),
    "no last newline": lambda text: text.rstrip("\n").encode(),
}


def read(folder, content, name="given.txt", format_name=None):
    """Each file gets a folder of its own, since captures are cached by path and time."""
    own = folder / str(len(list(folder.iterdir())))
    own.mkdir()
    (own / name).write_bytes(content.encode() if isinstance(content, str) else content)
    return read_capture(own / name, Hints(), format_name)


def survivors(folder, text, format_name):
    """What is read of damaged copies. The others must be refused with the file's name."""
    rng, captures, refusals = random.Random(1), [], []
    for _ in range(CASES):
        try:
            captures.append(read(folder, damage_bytes(text.encode(), rng), "given", format_name))
        except SpraylabError as error:
            refusals.append(str(error))
    assert captures
    assert refusals
    assert all("given" in refusal for refusal in refusals)
    json.dumps([capture.details for capture in captures], allow_nan=False)
    return captures
