"""Priority flow control's frames (IEEE 802.1Qbb), for the one class that carries data."""

import struct
from typing import Final

PAUSE_BYTES: Final = 60
_DESTINATION: Final = bytes.fromhex("0180c2000001")
_TYPE_AND_OPCODE: Final = bytes.fromhex("88080101")
_DATA_CLASS: Final = 3
_LONGEST: Final = 0xFFFF
_QUANTA_AT: Final = 18 + 2 * _DATA_CLASS


def pause_frame(source: bytes, paused: bool) -> bytes:
    quanta = [_LONGEST * paused * (number == _DATA_CLASS) for number in range(8)]
    fields = struct.pack("!9H", 1 << _DATA_CLASS, *quanta)
    return (_DESTINATION + source + _TYPE_AND_OPCODE + fields).ljust(PAUSE_BYTES, b"\0")


def read_pause(frame: bytes) -> bool | None:
    """True to pause, False to resume, and None for any other frame."""
    if frame[12:16] != _TYPE_AND_OPCODE or len(frame) < PAUSE_BYTES:
        return None
    return any(frame[_QUANTA_AT : _QUANTA_AT + 2])
