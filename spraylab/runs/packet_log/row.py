"""Reads the packet log's packed rows, one at a time."""

from spraylab.values.records import FRAME_RECORD, SENT


class Row:
    """The columns of the row that was last read."""

    def __init__(self) -> None:
        self.size: int = FRAME_RECORD.size
        self.time_us = 0.0
        self.event = self.kind = self.peer = self.plane = self.ev = self.psn = 0
        self.timestamp = self.bytes = 0
        self.retransmission = self.congested = False

    def read(self, rows: bytearray, at: int) -> None:
        """Read the row that begins at this byte."""
        (
            self.time_us, self.event, self.kind, self.peer, self.plane, self.ev, self.psn,
            self.timestamp, self.bytes, self.retransmission, self.congested, _,
        ) = FRAME_RECORD.unpack_from(rows, at)  # fmt: skip

    def is_sent(self, rows: bytearray, at: int) -> bool:
        """Whether the row at this byte is of a frame that was sent, without reading the rest."""
        return rows[at + 8] == SENT

    def identity(self) -> int:
        """What tells a data packet's transmission from the others on its route."""
        return self.timestamp << 32 | self.psn
