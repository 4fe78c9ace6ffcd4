"""The headers that follow the BTH, as OCP MRC 1.0 lays them out. Opcodes are in MRC Table 6-2.

`write` adds a header to a frame. `read` takes one from a packet, or raises BadFrameError if the
packet is too short. The numbers are offsets and sizes in bytes. Every `requester_qp` is `spdcid`
and every `responder_qp` is `dpdcid`, as the field tables have it; MRC 7.5.1.1 says the reverse.
"""

from enum import IntEnum
from typing import Final

from spraylab.base.primitives.native import Uint64, copy_bytes, load, load64, store
from spraylab.base.time import PS_PER_US
from spraylab.wire.buffer import Frame
from spraylab.wire.frames import HAS_EXTENSION, HAS_TIMESTAMP, Header, Packet

WRITE_FIRST: Final = 0xC6
WRITE_MIDDLE: Final = 0xC7
WRITE_LAST: Final = 0xC8
WRITE_LAST_IMMEDIATE: Final = 0xC9
WRITE_ONLY: Final = 0xCA
WRITE_ONLY_IMMEDIATE: Final = 0xCB
TRANSPORT_ACK: Final = 0xD1
ENDPOINT_REQUEST: Final = 0xD8
ENDPOINT_RESPONSE: Final = 0xD9
SACK: Final = 0xDC
NACK: Final = 0xDD
PROBE: Final = 0xDE
# Our own, for what the halves of a congestion plug-in send each other.
TO_RECEIVER: Final = 0xDA
TO_SENDER: Final = 0xDB

ENDPOINT_QP: Final = 2  # MRC 7.3
OP_PORT_STATUS: Final = 0
OP_EV_PROBE: Final = 1

# What a SACK says about the path of the packet that caused it: the `m` of MRC Table 7-15.
MARK_NONE: Final = 0
MARK_SKIP_ONCE: Final = 1
MARK_ALWAYS_SKIP: Final = 2

SACK_BITS: Final = 64  # MRC 7.5.2.2
MPR_UNIT: Final = 128  # packets (MRC 6.1)
MOST_PENALTY: Final = 127  # MRC 7.5.1
RECEIVED_BYTES_UNIT: Final = 256  # MRC 7.5.5.4
TICK_PS: Final = 128_000  # MRC 6.2.2.3
TICK_US: Final = TICK_PS / PS_PER_US
MAX_MESSAGE_BYTES: Final = 2**32 - 1
NO_IMMEDIATE: Final = -1

WRITE_HEADER_BYTES: Final = 24
IMMEDIATE_BYTES: Final = 4
SACK_BYTES: Final = 36
ACK_BYTES: Final = 4

_TIMESTAMP_PRESENT: Final = 1
_CC_TIMESTAMP_ONLY: Final = 2 << 4


class NackReason(IntEnum):
    """Why a responder did not take a packet (MRC Table 7-3, with the codes of Table 7-17)."""

    TRIMMED = 0x01
    TRIMMED_LASTHOP = 0x02
    NO_BITMAP = 0x06
    NO_PKT_BUFFER = 0x07
    NO_RESOURCE = 0x0A
    PSN_OOR_WINDOW = 0x0B
    UNEXP_EVENT = 0x19


class Syndrome(IntEnum):
    """The verdict in a transport ACK (MRC 6.4). Any but ACK is fatal (MRC 6.3.5)."""

    ACK = 0x1F
    INVALID_REQUEST = 0x61
    ACCESS_ERROR = 0x62
    OPERATIONAL_ERROR = 0x63


def timestamp(now: int, tick: int) -> int:
    """A time as the 16-bit count of ticks that a header carries (MRC 6.2.2.3)."""
    return now // tick & 0xFFFF


def elapsed(stamp: int, now: int, tick: int) -> int:
    """The time since a timestamp was taken, rounded up by less than a tick."""
    return (now - stamp * tick) % (0x10000 * tick)


def timestamp_format(tick: int) -> int:
    """The word after a timestamp. `ftype` says it is there, and `tsr` that its unit is ours."""
    return _TIMESTAMP_PRESENT | (tick != TICK_PS) << 15


def write_opcode(first: bool, last: bool, immediate: bool) -> int:
    """The opcode for a packet's place in its WRITE. Only the last can have an immediate."""
    if not last:
        return WRITE_FIRST if first else WRITE_MIDDLE
    return (WRITE_ONLY if first else WRITE_LAST) + immediate


def _signed16(value: int) -> int:
    return (value ^ 0x8000) - 0x8000


def take_extension(packet: Packet) -> int:
    """Step over the header of `wire.extension`, and return where it starts."""
    at = packet.take(4)
    counts = load(packet.frame.data, at, 1)
    packet.take(4 * (counts >> 4) + 12 * (counts & 0xF))
    return at


class Extended(Header):
    """Another header, if there is one, and then an extension header."""

    first: Header | None = None
    extension: bytes = b""

    def write(self, frame: Frame) -> None:
        if self.first is not None:
            self.first.write(frame)
        copy_bytes(frame.data, frame.extend(len(self.extension)), self.extension)


class WriteHeader:
    """What a data packet has after its BTH, so that any packet can be placed at once.

    That is the METH (MRC 6.2.2.4) with the message's numbers, the TSETH (MRC 6.2.2.3) with a
    timestamp, the RETH (MRC 6.2.2.2) with where the payload goes, and in a last packet any
    immediate.
    """

    rqmsn: int = 0
    msn: int = 0
    timestamp: int = 0
    timestamp_format: int = 0
    address: Uint64 = 0
    key: int = 0
    message_bytes: int = 0
    immediate: int = 0  # or NO_IMMEDIATE
    # Where in the frame any extension header is. `write` leaves so many bytes for it.
    extension_at: int = 0
    extension_bytes: int = 0

    def write(self, frame: Frame) -> None:
        """Add it to the end of a frame, always with a TSETH."""
        data, at = frame.data, frame.extend(WRITE_HEADER_BYTES + self.extension_bytes)
        store(data, at, 2, self.rqmsn)
        store(data, at + 2, 2, self.msn)
        store(data, at + 4, 2, self.timestamp)
        store(data, at + 6, 2, self.timestamp_format)
        self.extension_at = at + 8
        at += self.extension_bytes
        store(data, at + 8, 8, self.address)
        store(data, at + 16, 4, self.key)
        store(data, at + 20, 4, self.message_bytes)
        if self.immediate != NO_IMMEDIATE:
            store(data, frame.extend(IMMEDIATE_BYTES), 4, self.immediate)

    def read(self, packet: Packet) -> None:
        """Take it from a packet. A trimmed one ends after its timestamp (MRC 7.5.3)."""
        data = packet.frame.data
        timed = packet.flags & HAS_TIMESTAMP
        if packet.trimmed:
            self.timestamp = load(data, packet.take(6) + 4, 2) if timed else 0
            if packet.flags & HAS_EXTENSION and packet.end - packet.start > 2:
                packet.take(2)
                self.extension_at = take_extension(packet)
            return
        at = packet.take(8 if timed else 4)
        self.rqmsn, self.msn = load(data, at, 2), load(data, at + 2, 2)
        if timed:
            self.timestamp, self.timestamp_format = load(data, at + 4, 2), load(data, at + 6, 2)
        if packet.flags & HAS_EXTENSION:
            self.extension_at = take_extension(packet)
        at = packet.take(16)
        self.address = load64(data, at)
        self.key, self.message_bytes = load(data, at + 8, 4), load(data, at + 12, 4)
        self.immediate = NO_IMMEDIATE
        if packet.opcode == WRITE_LAST_IMMEDIATE or packet.opcode == WRITE_ONLY_IMMEDIATE:
            self.immediate = load(data, packet.take(IMMEDIATE_BYTES), 4)


class Sack(Header):
    """A selective acknowledgement: the SETH (MRC 7.5.5.5), then CC_STATE (MRC 7.5.5.4).

    All up to `cack_psn` has arrived. Offsets count from there: `ack_offset` is the packet that
    caused the SACK, whose `ev` and `timestamp` it echoes, and bit i of `bitmap` reports
    `sack_offset` + i.
    """

    mark: int = 0
    answers_probe: bool = False
    ack_offset: int = 0  # the probe's id in an answer to a probe
    ev: int = 0
    requester_qp: int = 0
    responder_qp: int = 0
    cack_psn: int = 0
    mpr: int = 0  # 0 unless it is dynamic (MRC 7.5.4)
    sack_offset: int = 0
    bitmap: Uint64 = 0
    timestamp: int = 0
    out_of_order: int = 0
    received_units: int = 0
    penalty: int = 0
    restore_window: bool = False

    def write(self, frame: Frame) -> None:
        data, at = frame.data, frame.extend(SACK_BYTES)
        store(data, at, 2, self.mark << 5 | self.answers_probe << 1)
        store(data, at + 2, 2, self.ack_offset)
        store(data, at + 4, 4, self.ev)
        store(data, at + 8, 2, self.requester_qp)
        store(data, at + 10, 2, self.responder_qp)
        store(data, at + 13, 3, self.cack_psn)
        store(data, at + 17, 1, self.mpr)
        store(data, at + 18, 2, self.sack_offset)
        store(data, at + 20, 8, self.bitmap)
        store(data, at + 28, 2, self.timestamp)
        store(data, at + 30, 2, self.out_of_order)
        store(data, at + 32, 1, self.restore_window << 7 | self.penalty)
        store(data, at + 33, 3, self.received_units)

    def read(self, packet: Packet) -> None:
        """Take it from a packet. `penalty` is the rcv_cwnd_pen of MRC 7.5.1."""
        data, at = packet.frame.data, packet.take(SACK_BYTES)
        self.mark = load(data, at, 2) >> 5 & 3
        self.answers_probe = load(data, at, 2) & 2 != 0
        self.ack_offset = _signed16(load(data, at + 2, 2))
        self.ev = load(data, at + 4, 4)
        self.requester_qp = load(data, at + 8, 2)
        self.responder_qp = load(data, at + 10, 2)
        self.cack_psn = load(data, at + 13, 3)
        self.mpr = load(data, at + 17, 1)
        self.sack_offset = _signed16(load(data, at + 18, 2))
        self.bitmap = load64(data, at + 20)
        self.timestamp = load(data, at + 28, 2)
        self.out_of_order = load(data, at + 30, 2) & 0x7FFF
        self.restore_window = load(data, at + 32, 1) >> 7 != 0
        self.penalty = load(data, at + 32, 1) & 0x7F
        self.received_units = load(data, at + 33, 3)


class Nack(Header):
    """The NETH (MRC 7.5.5.6): asks for one packet again, and echoes its EV and timestamp.

    A NACK for a trim has the trimmed packet's original length as its `udp_length`.
    """

    reason: int = 0
    ev: int = 0
    requester_qp: int = 0
    responder_qp: int = 0
    psn: int = 0
    timestamp: int = 0

    def write(self, frame: Frame) -> None:
        data, at = frame.data, frame.extend(20)
        store(data, at + 2, 1, self.reason)
        store(data, at + 4, 4, self.ev)
        store(data, at + 8, 2, self.requester_qp)
        store(data, at + 10, 2, self.responder_qp)
        store(data, at + 13, 3, self.psn)
        store(data, at + 16, 1, _CC_TIMESTAMP_ONLY)
        store(data, at + 18, 2, self.timestamp)

    def read(self, packet: Packet) -> None:
        """Take it from a packet. `reason` may be a code that `NackReason` lacks."""
        data, at = packet.frame.data, packet.take(20)
        self.reason = load(data, at + 2, 1)
        self.ev = load(data, at + 4, 4)
        self.requester_qp = load(data, at + 8, 2)
        self.responder_qp = load(data, at + 10, 2)
        self.psn = load(data, at + 13, 3)
        self.timestamp = load(data, at + 18, 2)


class Ack(Header):
    """The AETH of a transport ACK or NAK (MRC 6.3.4). `msn` counts the finished messages."""

    syndrome: int = 0
    msn: int = 0

    def write(self, frame: Frame) -> None:
        at = frame.extend(ACK_BYTES)
        store(frame.data, at, 1, self.syndrome)
        store(frame.data, at + 1, 3, self.msn)

    def read(self, packet: Packet) -> None:
        """Take it from a packet. The PSN that it acknowledges is the BTH's (MRC Table 7-6)."""
        data, at = packet.frame.data, packet.take(ACK_BYTES)
        self.syndrome, self.msn = load(data, at, 1), load(data, at + 1, 3)


class Probe(Header):
    """The PETH (MRC 7.5.5.7) of a reliability probe, which tests a path by asking for a SACK."""

    probe_id: int = 0
    requester_qp: int = 0
    responder_qp: int = 0
    timestamp: int = 0
    timestamp_format: int = 0

    def write(self, frame: Frame) -> None:
        data, at = frame.data, frame.extend(16)
        store(data, at + 4, 2, self.probe_id)
        store(data, at + 8, 2, self.requester_qp)
        store(data, at + 10, 2, self.responder_qp)
        store(data, at + 12, 2, self.timestamp)
        store(data, at + 14, 2, self.timestamp_format)

    def read(self, packet: Packet) -> None:
        """Take it from a packet. A trimmed probe ends after its id."""
        data, at = packet.frame.data, packet.take(6 if packet.trimmed else 16)
        self.probe_id = load(data, at + 4, 2)
        if not packet.trimmed:
            self.requester_qp, self.responder_qp = load(data, at + 8, 2), load(data, at + 10, 2)
            self.timestamp, self.timestamp_format = load(data, at + 12, 2), load(data, at + 14, 2)


class EndpointRequest(Header):
    """The ERTH (MRC 7.5.6.1). Bit i of `ports` is set while the sender's port i works."""

    op: int = 0
    ports: int = 0
    timestamp: int = 0
    timestamp_format: int = 0

    def write(self, frame: Frame) -> None:
        data, at = frame.data, frame.extend(16)
        store(data, at, 2, self.op)
        store(data, at + 4, 4, self.ports)
        store(data, at + 12, 2, self.timestamp)
        store(data, at + 14, 2, self.timestamp_format)

    def read(self, packet: Packet) -> None:
        """Take it from a packet. The request's id is the BTH's PSN (MRC 7.3)."""
        data, at = packet.frame.data, packet.take(16)
        self.op, self.ports = load(data, at, 2) & 3, load(data, at + 4, 4)
        self.timestamp, self.timestamp_format = load(data, at + 12, 2), load(data, at + 14, 2)


class EndpointResponse(Header):
    """The EETH (MRC 7.5.6.2), which echoes a request's operation and timestamp."""

    op: int = 0
    timestamp: int = 0

    def write(self, frame: Frame) -> None:
        at = frame.extend(36)
        store(frame.data, at, 4, self.op << 18)
        store(frame.data, at + 28, 2, self.timestamp)

    def read(self, packet: Packet) -> None:
        """Take it from a packet. The BTH's PSN is the id of the request (MRC 7.3)."""
        data, at = packet.frame.data, packet.take(36)
        self.op, self.timestamp = load(data, at, 4) >> 18 & 3, load(data, at + 28, 2)
