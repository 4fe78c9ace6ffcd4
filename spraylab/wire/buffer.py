"""A frame's bytes, as they pass between NICs, links and switches.

A simulated frame may be hollow: its headers are there, but its payload and iCRC are written in only
if something looks at them. It is as long on the wire either way, so no time depends on that.
"""

from typing import Any, Final

from zlib_ng import zlib_ng

from spraylab.base.primitives.native import clear, copy, fingerprint, load, store, store_little

ICRC_BYTES: Final = 4

# Enough for the headers of most frames, and what a switch keeps behind them.
_FIRST_CAPACITY: Final = 192
_MOST_SPARES: Final = 4096

# The iCRC reads ones in place of the fields that may change on the way (IBA A17.3.3).
_VARIABLE_BITS: bytearray = bytearray.fromhex(
    "0fffffff 000000ff"  # IPv6's traffic class, flow label and hop limit
    + 32 * "00"
    + "00000000 0000ffff"  # UDP's checksum
    + "00000000 ff000000"  # the BTH's reserved byte
)
# The CRC-32 of the eight bytes of ones that stand in for InfiniBand's local route header.
_ICRC_SEED: Final = 0x2144DF1C


class Payload:
    """Where the bytes of a message come from."""

    def read(self, offset: int, size: int, target: bytearray, at: int) -> None:
        """Copy part of the message into a buffer."""
        raise NotImplementedError


class BytesPayload(Payload):
    """A message whose bytes are given whole."""

    def __init__(self, data: bytes) -> None:
        self._data = bytearray(data)

    def read(self, offset: int, size: int, target: bytearray, at: int) -> None:
        copy(target, at, self._data, offset, size)


class Frame:
    """One frame's bytes, and the notes of whichever queue or link holds it.

    Get one from `new_frame`, and `recycle` it when done, since making them is slow.
    """

    def __init__(self) -> None:
        self.data = bytearray(_FIRST_CAPACITY)
        # How many bytes of `data` are the frame's, and how many it has on the wire.
        self.size = 0
        self.length = 0

        # What the link or queue that holds the frame has noted of it.
        self.behind: Frame | None = None
        self.time = 0
        self.port = 0
        self.priority = 0
        self.ahead = 0
        self.ingress_port = 0
        self.ingress_length = 0
        # What a P4 program that runs as Python keeps from ingress to egress.
        self.parsed: Any = None

        # While hollow: the part of a message that follows the headers, how many of the headers'
        # bytes the iCRC covers, and a fingerprint of those as they were sent.
        self.payload: Payload | None = None
        self.payload_offset = 0
        self.payload_bytes = 0
        self.covered = 0
        self.sent_as = 0
        # What the sending NIC will log of a control frame.
        self.kind = 0
        self.peer = 0
        self.ev = 0
        self.psn = 0

    def reserve(self, capacity: int) -> None:
        """Make `data` at least this long. The frame's own size stays as it is."""
        if len(self.data) < capacity:
            self.data += bytes(capacity - len(self.data))

    def extend(self, size: int) -> int:
        """Add so many zero bytes, and return where they start."""
        at = self.size
        self.reserve(at + size)
        clear(self.data, at, size)
        self.size = self.length = at + size
        return at

    def leave_hollow(self, start: int, payload: Payload | None, offset: int, size: int) -> None:
        """End the frame with part of a message. Its iCRC covers the bytes from `start` on."""
        self.payload, self.payload_offset, self.payload_bytes = payload, offset, size
        self.length = self.size + size + (-size & 3) + ICRC_BYTES
        self.covered = self.size - start
        self.sent_as = fingerprint(self.data, start, self.covered, _VARIABLE_BITS)

    def is_as_sent(self) -> bool:
        """Of a hollow frame: whether its iCRC would be right."""
        start = self.size - self.covered
        return start >= 0 and self.sent_as == fingerprint(
            self.data, start, self.covered, _VARIABLE_BITS
        )

    def fill(self) -> None:
        """Write in a hollow frame's payload, padding and iCRC."""
        if self.size == self.length:
            return
        at, end = self.size, self.size + self.payload_bytes + (-self.payload_bytes & 3)
        self.reserve(end + ICRC_BYTES)
        clear(self.data, at + self.payload_bytes, end + ICRC_BYTES - at - self.payload_bytes)
        if self.payload is not None:
            self.payload.read(self.payload_offset, self.payload_bytes, self.data, at)
        if at >= self.covered:
            # Headers that were changed on the way get an iCRC that is wrong, as theirs would be.
            right = icrc(self.data, at - self.covered, end)
            store_little(self.data, end, ICRC_BYTES, right if self.is_as_sent() else ~right)
        self.size = self.length

    def to_bytes(self) -> bytes:
        """The frame as it would be on the wire. A hollow one is filled first."""
        self.fill()
        return bytes(self.data[: self.size])

    def twin(self) -> "Frame":
        """A copy of its contents, which is hollow if this is."""
        frame = frame_of(bytes(self.data[: self.size]))
        frame.length, frame.covered, frame.sent_as = self.length, self.covered, self.sent_as
        frame.payload = self.payload
        frame.payload_offset, frame.payload_bytes = self.payload_offset, self.payload_bytes
        return frame

    def set_bytes(self, data: bytes) -> None:
        """Replace all of the frame's contents."""
        whole = bytearray(data)
        self.size = self.length = len(whole)
        self.reserve(self.size)
        copy(self.data, 0, whole, 0, self.size)


class FrameQueue:
    """First in, first out. It is linked through the frames, so a frame is in one queue at most."""

    count: int = 0
    first: Frame | None = None
    _last: Frame | None = None

    def push(self, frame: Frame) -> None:
        """Put a frame at the back. It must not be in any other queue."""
        if self._last is None:
            self.first = frame
        else:
            self._last.behind = frame
        self._last = frame
        self.count += 1

    def pop(self) -> Frame:
        """Take the frame at the front, or raise IndexError if there is none."""
        frame = self.first
        if frame is None:
            raise IndexError("the queue is empty")
        self.first, frame.behind = frame.behind, None
        self.count -= 1
        if not self.count:
            self._last = None
        return frame

    def clear(self) -> None:
        """Drop every frame, without recycling it."""
        while self.count:
            self.pop()

    def move_to(self, other: "FrameQueue") -> None:
        """Put all the frames behind those of another queue."""
        while self.count:
            other.push(self.pop())

    def __del__(self) -> None:
        # Freeing a long chain from its head would overflow the C stack.
        self.clear()


_spares: list[Frame] = []


def new_frame() -> Frame:
    """An empty frame. The one recycled last is the likeliest to be in the processor's cache."""
    if not _spares:
        return Frame()
    frame: Frame = _spares.pop()
    frame.size = frame.length = 0
    return frame


def frame_of(data: bytes) -> Frame:
    """A frame that holds a copy of these bytes."""
    frame = new_frame()
    frame.set_bytes(data)
    return frame


def recycle(frame: Frame) -> None:
    """Give up a frame for good. One that is merely dropped is freed, which is only slower."""
    frame.payload = None
    if len(_spares) < _MOST_SPARES:
        _spares.append(frame)


def icrc(data: bytearray, start: int, end: int) -> int:
    """The invariant CRC of the bytes from an IPv6 header on (IBA A17.3.3, MRC 6.2.2.1)."""
    masked = bytearray(end - start)
    copy(masked, 0, data, start, end - start)
    for at in range(0, len(_VARIABLE_BITS), 4):
        store(masked, at, 4, load(masked, at, 4) | load(_VARIABLE_BITS, at, 4))
    return zlib_ng.crc32(masked, _ICRC_SEED)
