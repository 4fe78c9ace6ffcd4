"""What a back end gives: a translated program, and one switch's running copy of it."""

import itertools
import mmap
from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import Any, NamedTuple

from spraylab.switch.schema import ArraySchema, Schema
from spraylab.switch.tables import Table

# The egress port, the priority, the egress function, then whatever else that needs. It takes the
# packet, when its slot starts, when it was queued, and how many packets its queue held then and
# holds now. It gives the frame, or only its length if it was dropped.
Packet = tuple[Any, ...]

# Frame, port and time; None for a drop.
Ingress = Callable[[bytes, int, float], Packet | None]

_CACHE_LINE = 64
_colours = itertools.cycle(range(0, 4096, 11 * _CACHE_LINE))


class Native(NamedTuple):
    """What compiled code needs to call a pipeline, as `abi.h` describes."""

    ingress: int
    egress: int
    switch: int
    state_bytes: int
    growth: int


class Instance:
    """One switch's counters, registers and random numbers, and the code that uses them."""

    ingress: Ingress  # runs a frame as far as its queue; only if the code is Python
    counters: list[memoryview]  # by number, with the packets and then the bytes of each cell
    native: Native | None = None  # None unless the code is C
    error: BaseException | None = None  # raised inside a native call that gave P4_ERROR

    def read(self, register: ArraySchema, index: int) -> int:
        """One cell of a register."""
        raise NotImplementedError

    def write(self, register: ArraySchema, index: int, value: int) -> None:
        """Set one cell of a register, to a value that fits."""
        raise NotImplementedError


# Takes a switch's tables, by number, and the seed of its random numbers.
Instantiate = Callable[[Sequence[Table], int], Instance]


def zeroed_memory(size: int) -> memoryview:
    """Bytes that take no memory until their page is written, so that large fabrics stay small."""
    # Each switch starts elsewhere in its page, or all would compete for the same cache sets.
    start = next(_colours)
    pages = mmap.mmap(-1, start + size + 1, mmap.MAP_PRIVATE)
    with suppress(AttributeError, OSError):  # where there are no huge pages
        pages.madvise(mmap.MADV_NOHUGEPAGE)
    return memoryview(pages)[start : start + size]


def place_counters(schema: Schema, start: int) -> tuple[list[slice], int]:
    """The bytes that each counter takes from `start` on, and where they end."""
    places = []
    for counter in schema.counters.values():
        start += -start % _CACHE_LINE
        places.append(slice(start, start + 16 * counter.size))
        # The gap keeps one port's cells of different counters out of one cache set.
        start = places[-1].stop + 5 * _CACHE_LINE
    return places, start
