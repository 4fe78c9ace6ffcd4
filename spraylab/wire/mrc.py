"""The headers that follow the BTH, as OCP MRC 1.0 lays them out.

Each `unpack` raises `struct.error` when the body is too short.
"""

import struct
from dataclasses import dataclass
from enum import IntEnum
from typing import Final, NamedTuple

from spraylab.wire.frames import PSN_MASK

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

ENDPOINT_QP: Final = 2
OP_PORT_STATUS: Final = 0
OP_EV_PROBE: Final = 1

# What a SACK says about the path of the packet that caused it.
MARK_NONE: Final = 0
MARK_SKIP_ONCE: Final = 1
MARK_ALWAYS_SKIP: Final = 2

SACK_BITS: Final = 64
MPR_UNIT: Final = 128
RECEIVED_BYTES_UNIT: Final = 256
TICK_US: Final = 0.128
TICK_PS: Final = 128_000
MAX_MESSAGE_BYTES: Final = 2**32 - 1

_WITH_IMMEDIATE: Final = (WRITE_LAST_IMMEDIATE, WRITE_ONLY_IMMEDIATE)
_TIMESTAMP_PRESENT: Final = 1
_WRITE: Final = struct.Struct("!HHHHQII")
_WRITE_UNTIMED: Final = struct.Struct("!HHQII")
_TRIMMED_WRITE: Final = struct.Struct("!4xH")
_WORD: Final = struct.Struct("!I")
_SACK: Final = struct.Struct("!HhIHHIBBhQHHI")
_NACK: Final = struct.Struct("!2xBxIHHIBxH")
_PROBE: Final = struct.Struct("!4xH2xHHHH")
_TRIMMED_PROBE: Final = struct.Struct("!4xH")
_REQUEST: Final = struct.Struct("!H2xI4xHH")
_RESPONSE: Final = struct.Struct("!I24xH6x")

WRITE_HEADER_BYTES: Final = _WRITE.size
IMMEDIATE_BYTES: Final = _WORD.size
SACK_BYTES: Final = _SACK.size


class NackReason(IntEnum):
    TRIMMED = 0x01
    TRIMMED_LASTHOP = 0x02
    NO_BITMAP = 0x06
    NO_PKT_BUFFER = 0x07
    NO_RESOURCE = 0x0A
    PSN_OOR_WINDOW = 0x0B
    UNEXP_EVENT = 0x19


class Syndrome(IntEnum):
    ACK = 0x1F
    INVALID_REQUEST = 0x61
    ACCESS_ERROR = 0x62
    OPERATIONAL_ERROR = 0x63


def timestamp(now: int, tick: int = TICK_PS) -> int:
    return now // tick & 0xFFFF


def elapsed(stamp: int, now: int, tick: int = TICK_PS) -> int:
    """The time since a timestamp was taken, rounded up by less than a tick."""
    return (now - stamp * tick) % (0x10000 * tick)


def timestamp_format(tick: int) -> int:
    """The word after a timestamp. `ftype` says it is there, and `tsr` that its unit is ours."""
    return _TIMESTAMP_PRESENT | (tick != TICK_PS) << 15


def last_opcode(*, only: bool, immediate: bool) -> int:
    if only:
        return WRITE_ONLY_IMMEDIATE if immediate else WRITE_ONLY
    return WRITE_LAST_IMMEDIATE if immediate else WRITE_LAST


def write_header(
    rqmsn: int,
    msn: int,
    stamp: int,
    stamp_format: int,
    address: int,
    key: int,
    message_bytes: int,
    immediate: int | None,
) -> bytes:
    """METH, TSETH, RETH and any immediate."""
    header = _WRITE.pack(
        rqmsn & 0xFFFF, msn & 0xFFFF, stamp, stamp_format, address, key, message_bytes
    )
    return header if immediate is None else header + _WORD.pack(immediate)


@dataclass(slots=True)
class WriteBody:
    rqmsn: int
    msn: int
    timestamp: int
    address: int
    key: int
    message_bytes: int
    immediate: int | None
    payload: bytes

    @staticmethod
    def unpack(body: bytes, opcode: int, timed: bool) -> "WriteBody":
        if timed:
            rqmsn, msn, stamp, _, address, key, message_bytes = _WRITE.unpack_from(body)
            start = WRITE_HEADER_BYTES
        else:
            rqmsn, msn, address, key, message_bytes = _WRITE_UNTIMED.unpack_from(body)
            stamp, start = 0, _WRITE_UNTIMED.size
        immediate = None
        if opcode in _WITH_IMMEDIATE:
            (immediate,) = _WORD.unpack_from(body, start)
            start += _WORD.size
        return WriteBody(rqmsn, msn, stamp, address, key, message_bytes, immediate, body[start:])


def trimmed_write_timestamp(body: bytes) -> int:
    stamp: int = _TRIMMED_WRITE.unpack_from(body)[0]
    return stamp


@dataclass(slots=True)
class Sack:
    """SETH and CC_STATE. Offsets count from `cack_psn`; bit i reports `sack_offset` + i."""

    mark: int
    answers_probe: bool
    ack_offset: int  # the probe's id in an answer to a probe
    ev: int
    requester_qp: int
    responder_qp: int
    cack_psn: int
    sack_offset: int
    bitmap: int
    timestamp: int
    out_of_order: int
    received_units: int
    penalty: int = 0
    restore_window: bool = False

    def pack(self) -> bytes:
        return _SACK.pack(
            self.mark << 5 | self.answers_probe << 1, self.ack_offset, self.ev,
            self.requester_qp & 0xFFFF, self.responder_qp & 0xFFFF, self.cack_psn & PSN_MASK,
            0, 0, self.sack_offset, self.bitmap, self.timestamp, self.out_of_order,
            self.restore_window << 31 | self.penalty << 24 | self.received_units & 0xFFFFFF,
        )  # fmt: skip

    @staticmethod
    def unpack(body: bytes) -> "Sack":
        (
            bits, ack_offset, ev, requester, responder, cack_psn,
            _, _, sack_offset, bitmap, stamp, out_of_order, state,
        ) = _SACK.unpack_from(body)  # fmt: skip
        return Sack(
            bits >> 5 & 3, bool(bits & 2), ack_offset, ev, requester, responder,
            cack_psn & PSN_MASK, sack_offset, bitmap, stamp, out_of_order & 0x7FFF,
            state & 0xFFFFFF, state >> 24 & 0x7F, bool(state >> 31),
        )  # fmt: skip


class Nack(NamedTuple):
    """NETH."""

    reason: int
    ev: int
    requester_qp: int
    responder_qp: int
    psn: int
    timestamp: int

    def pack(self) -> bytes:
        timestamp_only = 2 << 4
        return _NACK.pack(
            self.reason, self.ev, self.requester_qp & 0xFFFF, self.responder_qp & 0xFFFF,
            self.psn & PSN_MASK, timestamp_only, self.timestamp,
        )  # fmt: skip

    @staticmethod
    def unpack(body: bytes) -> "Nack":
        reason, ev, requester, responder, psn, _, stamp = _NACK.unpack_from(body)
        return Nack(reason, ev, requester, responder, psn & PSN_MASK, stamp)


class Ack(NamedTuple):
    """AETH. `msn` counts the messages that have finished."""

    syndrome: int
    msn: int

    def pack(self) -> bytes:
        return _WORD.pack(self.syndrome << 24 | self.msn & 0xFFFFFF)

    @staticmethod
    def unpack(body: bytes) -> "Ack":
        return Ack(*divmod(_WORD.unpack_from(body)[0], 1 << 24))


class Probe(NamedTuple):
    """PETH."""

    probe_id: int
    requester_qp: int
    responder_qp: int
    timestamp: int

    def pack(self, stamp_format: int = _TIMESTAMP_PRESENT) -> bytes:
        return _PROBE.pack(
            self.probe_id, self.requester_qp & 0xFFFF, self.responder_qp & 0xFFFF,
            self.timestamp, stamp_format,
        )  # fmt: skip

    @staticmethod
    def unpack(body: bytes, trimmed: bool) -> "Probe":
        if trimmed:
            return Probe(_TRIMMED_PROBE.unpack_from(body)[0], 0, 0, 0)
        return Probe(*_PROBE.unpack_from(body)[:4])


class EndpointRequest(NamedTuple):
    """ERTH. Bit i of `ports` is set while the sender's port i works."""

    op: int
    ports: int
    timestamp: int

    def pack(self, stamp_format: int = _TIMESTAMP_PRESENT) -> bytes:
        return _REQUEST.pack(self.op, self.ports, self.timestamp, stamp_format)

    @staticmethod
    def unpack(body: bytes) -> "EndpointRequest":
        op, ports, stamp, _ = _REQUEST.unpack_from(body)
        return EndpointRequest(op & 3, ports, stamp)


class EndpointResponse(NamedTuple):
    """EETH."""

    op: int
    timestamp: int

    def pack(self) -> bytes:
        return _RESPONSE.pack(self.op << 18, self.timestamp)

    @staticmethod
    def unpack(body: bytes) -> "EndpointResponse":
        word, stamp = _RESPONSE.unpack_from(body)
        return EndpointResponse(word >> 18 & 3, stamp)
