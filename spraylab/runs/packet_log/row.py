"""Reads the packet log's packed rows, one at a time."""

from spraylab.base.primitives.native import load_double, load_little
from spraylab.base.records import FRAME_RECORD, SENT


class PacketRow:
    """The columns of the row that was last read."""

    def __init__(self) -> None:
        self.size: int = FRAME_RECORD.size
        self.time_us = 0.0
        self.event = self.kind = self.peer = self.plane = self.ev = self.psn = 0
        self.timestamp = self.bytes = 0
        self.retransmission = self.congested = False

    def read(self, rows: bytearray, at: int) -> None:
        """Read the row that begins at this byte. Its order is that of `records.FRAME_COLUMNS`."""
        self.time_us = load_double(rows, at)
        first, second = load_little(rows, at + 8, 7), load_little(rows, at + 15, 7)
        third = load_little(rows, at + 23, 6)
        self.event, self.kind = first & 0xFF, first >> 8 & 0xFF
        self.peer, self.plane = first >> 16 & 0xFFFFFFFF, first >> 48
        self.ev, self.psn = second & 0xFFFFFFFF, second >> 32
        self.timestamp, self.bytes = third & 0xFFFF, third >> 16 & 0xFFFF
        self.retransmission, self.congested = third >> 32 & 1 != 0, third >> 40 != 0

    def is_sent(self, rows: bytearray, at: int) -> bool:
        """Whether the row at this byte is of a frame that was sent, without reading the rest."""
        return load_little(rows, at + 8, 1) == SENT

    def identity(self) -> int:
        """What tells a data packet's transmission from the others on its route."""
        return self.timestamp << 32 | self.psn
