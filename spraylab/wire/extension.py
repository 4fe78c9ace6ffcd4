"""The header in which the two halves of a congestion plug-in talk, and tags are echoed.

It is no part of MRC 1.0. A reserved bit of the BTH announces it: after the timestamp in a data
packet, where trimming spares it, and at the end of a SACK. It is all of a control packet.

    fields:4 echoes:4 backlog:24 | each field:32 | each echo: ev:32 reserved:16 tag:48
"""

import struct
from collections.abc import Sequence
from typing import NamedTuple

MOST_FIELDS = 8
MOST_ECHOES = 15
BACKLOG_UNIT = 256
_MOST_BACKLOG = 0xFFFFFF
_WORD_MASK = 0xFFFFFFFF


class Extension(NamedTuple):
    """`backlog` is a sender's, in bytes. An echo is a data packet's EV, and its tag's bits."""

    fields: tuple[int, ...] = ()
    echoes: Sequence[tuple[int, int]] = ()
    backlog: int = 0

    def pack(self) -> bytes:
        """A field keeps its low 32 bits, so a counter wraps."""
        units = min(-(-self.backlog // BACKLOG_UNIT), _MOST_BACKLOG)
        first = len(self.fields) << 28 | len(self.echoes) << 24 | units
        words = (field & _WORD_MASK for field in self.fields)
        echoes = (part for echo in self.echoes for part in echo)
        return struct.pack(_layout(first), first, *words, *echoes)


def _layout(first: int) -> str:
    return f"!{1 + (first >> 28)}I" + "IQ" * (first >> 24 & 0xF)


def unpack(data: bytearray, at: int) -> Extension:
    """The caller has checked that all of it is there."""
    layout = _layout(int.from_bytes(data[at : at + 4], "big"))
    first, *values = struct.unpack_from(layout, data, at)
    fields, echoes = values[: first >> 28], values[first >> 28 :]
    pairs = list(zip(echoes[::2], echoes[1::2], strict=True))
    return Extension(tuple(fields), pairs, (first & _MOST_BACKLOG) * BACKLOG_UNIT)


def extension_bytes(fields: int | None) -> int:
    """What so many fields add to a data packet. With None it has no such header."""
    return 0 if fields is None else 4 + 4 * fields
