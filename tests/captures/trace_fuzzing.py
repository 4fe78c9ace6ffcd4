"""Damages a trace in many ways: each must be read soundly, or refused with a message."""

import json
import math
import os
import random

from trace_samples import write

from spraylab.base.errors import SpraylabError
from spraylab.captures.matching.calls import match_calls
from spraylab.captures.model import Hints
from spraylab.formats.source import Source

CASES = int(os.environ.get("SPRAYLAB_FUZZ_CASES", "80"))
ODD_VALUES = [
    None, True, -1, 0, 1, 3, 1.5, 2**40, 2**70, 10**400, math.nan, math.inf, "", "x", "²", "[",
    "[]", "[1, 2]", "[0, 0]", "[-1]", "[9, ...]", "send", "wait", "barrier", "gloo:scatter", [],
    [[]], [1], [[1, 2]], ["x"], [None], {}, {"a": 1}, {"²": 1},
]  # fmt: skip


def damage_bytes(data, rng):
    data = bytearray(data)
    at = rng.randrange(len(data))
    match rng.randrange(5):
        case 0:
            del data[at:]
        case 1:
            del data[at : at + rng.randint(1, 40)]
        case 2:
            data[at:at] = data[rng.randrange(len(data)) :][: rng.randint(1, 200)]
        case 3:
            digits = [place for place, byte in enumerate(data) if byte in b"0123456789"]
            at = rng.choice(digits)
            data[at : at + 1] = rng.choice([b"0", b"1", b"2", b"7", b"-1", b"9" * 19])
        case 4:
            for _ in range(rng.randint(1, 3)):
                data[rng.randrange(len(data))] = rng.randrange(rng.choice([12, 256]))
    return bytes(data)


def swap_value(data, rng):
    document = json.loads(data)
    slots, pending = [], [document]
    while pending:
        holder = pending.pop()
        for key in holder if isinstance(holder, dict) else range(len(holder)):
            slots.append((holder, key))
            if isinstance(holder[key], dict | list):
                pending.append(holder[key])
    holder, key = rng.choice(slots)
    if rng.random() < 0.15:
        del holder[key]
    else:
        holder[key] = rng.choice(ODD_VALUES)
    return json.dumps(document)


def fuzz(reader, folder, *contents):
    """Damages the first file; the others are those of other ranks."""
    paths = [write(folder, f"trace.{rank}.x", content) for rank, content in enumerate(contents)]
    original = paths[0].read_bytes()
    rng = random.Random(1)
    accepted = 0
    for case in range(CASES):
        damage = swap_value if isinstance(contents[0], dict) and case % 3 else damage_bytes
        write(folder, paths[0].name, damage(original, rng))
        sources = [Source(path) for path in paths[: rng.choice([1, len(paths)])]]
        assert reader.recognises(sources[0]) in (True, False)
        try:
            trace = reader.read(sources, Hints())
        except SpraylabError:
            continue
        accepted += 1
        check(trace)
    assert 0 < accepted < CASES


def check(trace):
    json.dumps(trace.details, allow_nan=False)
    for operations in trace.operations.values():
        for position, operation in enumerate(operations):
            assert type(operation.size) is int
            assert operation.size >= 0
            assert 0 <= operation.compute < math.inf
            assert all(0 <= earlier < position for earlier in operation.after)
            assert sum(operation.send_splits or [operation.size]) == operation.size
    ranks, refusal = trace.ranks or 4, None
    try:
        calls, *_ = match_calls(trace, ranks, None)
    except ValueError as error:
        calls, refusal = [], error
    # Not an accident such as min() of nothing.
    assert refusal is None or any(word in str(refusal) for word in ("rank", "call", "step"))
    for call in calls:
        assert list(call.entries) == list(call.group)
        for rank, entry in call.entries.items():
            assert 0 <= rank < ranks
            assert all(rank in calls[earlier].entries for earlier in entry.after)
