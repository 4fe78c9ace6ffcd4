"""Everything around an MRC header: Ethernet, outer IPv6, SRH, inner IPv6, UDP, BTH and iCRC."""

import struct
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Final
from zlib import crc32

ETHERTYPE_IPV6: Final = 0x86DD
ROCE_UDP_PORT: Final = 4791
HOP_LIMIT: Final = 64
PSN_MASK: Final = 0xFFFFFF
QP_MASK: Final = 0xFFFFFF

# MRC names these classes and leaves their numbers open. They match p4src/headers.p4.
DSCP_TRIMMABLE: Final = 4
DSCP_TRIMMABLE_RETX: Final = 8
DSCP_TRIMMED: Final = 12
DSCP_TRIMMED_LASTHOP: Final = 16
DSCP_CONTROL: Final = 46
# RoCE's data, which no switch trims.
DSCP_LOSSLESS: Final = 26

# BTH flags.
ACK_REQUEST: Final = 0x80
RETRANSMISSION: Final = 0x20
HAS_TIMESTAMP: Final = 0x10

_HALF_PSNS: Final = 1 << 23
_NEXT_UDP: Final = 17
_TRIMMED: Final = (DSCP_TRIMMED, DSCP_TRIMMED_LASTHOP)
_NEXT_IPV6: Final = 41
_NEXT_ROUTING: Final = 43
_ECN_CAPABLE: Final = 2
_ECN_CONGESTED: Final = 3
_DEFAULT_PARTITION: Final = 0xFFFF

_ETHERNET_BYTES: Final = 14
_IPV6_BYTES: Final = 40
_UDP_BTH_BYTES: Final = 20
_ICRC_BYTES: Final = 4
_OUTER: Final = struct.Struct("!14sIHBB32s")
_OUTER_START: Final = struct.Struct("!12xHIHB")
_SRH: Final = struct.Struct("!BBBBB3x")
_INNER_TO_UDP: Final = struct.Struct("!IHBB32sHHHH")
_BTH: Final = struct.Struct("!BBHII")
_INNER: Final = struct.Struct(_INNER_TO_UDP.format + _BTH.format[1:])
_OUTER_BYTES: Final = _OUTER.size
_INNER_BYTES: Final = _INNER.size
_PREFIXES_KEPT: Final = 12
# The iCRC reads ones in place of the fields that may change on the way.
_ICRC_SEED: Final = crc32(b"\xff" * 8)
_MASKED_WORD: Final = 0x6FFFFFFF


class BadFrameError(Exception):
    """Not a valid MRC frame. The message is a short, fixed reason, fit to count by."""


def frame_bytes(body: int, segments: int = 0, *, encapsulated: bool = True) -> int:
    """The length of a frame with `body` bytes after its BTH and `segments` entries in its SRH."""
    srh = _SRH.size + 16 * segments if segments else 0
    return (_OUTER_BYTES if encapsulated else _ETHERNET_BYTES) + srh + nominal_bytes(body)


def nominal_bytes(body: int) -> int:
    """The size that congestion control counts: from the inner IPv6 header to the iCRC."""
    return _INNER_BYTES + body + -body % 4 + _ICRC_BYTES


class Envelope:
    """The headers that every frame on one path shares."""

    __slots__ = (
        "_ethernet", "_inner", "_label", "_outer", "_prefixes", "_source_port", "_srh", "_udp_port",
    )  # fmt: skip

    def __init__(
        self,
        *,
        macs: bytes,
        source: bytes,
        destination: bytes,
        segments: Sequence[bytes],
        ev: int,
        udp_port: int,
    ) -> None:
        """One segment goes in the outer address, and more need an SRH. None needs no outer."""
        self._ethernet = macs + ETHERTYPE_IPV6.to_bytes(2, "big")
        self._outer = source + segments[0] if segments else b""
        self._inner = source + destination
        self._label, self._source_port = divmod(ev, 1 << 16)
        self._udp_port = udp_port
        self._prefixes: dict[int, tuple[bytes, int]] = {}
        last = len(segments) - 1
        self._srh = b""
        if last > 0:
            srh = _SRH.pack(_NEXT_IPV6, 2 * len(segments), 4, last, last)
            self._srh = srh + b"".join(reversed(segments))

    def seal(
        self,
        dscp: int,
        opcode: int,
        qp: int,
        flags: int,
        psn: int,
        header: bytes,
        payload: bytes = b"",
    ) -> bytes:
        pad = -len(payload) % 4
        if pad:
            payload += bytes(pad)
        shape = len(header) + len(payload) << 6 | dscp
        prefix, crc = self._prefixes.get(shape) or self._make_prefix(shape)
        bth = _BTH.pack(opcode, pad << 4, _DEFAULT_PARTITION, qp, flags << 24 | psn & PSN_MASK)
        crc = crc32(payload, crc32(bth[:4] + b"\xff" + bth[5:] + header, crc))
        return b"".join((prefix, bth, header, payload, crc.to_bytes(_ICRC_BYTES, "little")))

    def _make_prefix(self, shape: int) -> tuple[bytes, int]:
        """The frame up to its BTH, and the iCRC so far, for one size and DSCP."""
        body, dscp = divmod(shape, 1 << 6)
        ecn = 0 if dscp == DSCP_CONTROL else _ECN_CAPABLE
        word = 6 << 28 | dscp << 22 | ecn << 20 | self._label
        length, srh = _UDP_BTH_BYTES + body + _ICRC_BYTES, self._srh
        shared = self._inner, self._source_port, self._udp_port, length
        inner = _INNER_TO_UDP.pack(word, length, _NEXT_UDP, HOP_LIMIT, *shared, 0)
        masked = _INNER_TO_UDP.pack(_MASKED_WORD, length, _NEXT_UDP, 0xFF, *shared, 0xFFFF)
        outer = self._ethernet
        if self._outer:
            outer = _OUTER.pack(
                self._ethernet, word, len(srh) + _IPV6_BYTES + length,
                _NEXT_ROUTING if srh else _NEXT_IPV6, HOP_LIMIT, self._outer,
            )  # fmt: skip
        # Each message's last packet has a size of its own.
        if len(self._prefixes) >= _PREFIXES_KEPT:
            self._prefixes.clear()
        made = self._prefixes[shape] = outer + srh + inner, crc32(masked, _ICRC_SEED)
        return made


@dataclass(slots=True)
class Packet:
    """A received frame. `body` is what follows the BTH, without padding or iCRC."""

    addresses: bytes  # inner source, then inner destination
    ev: int
    dscp: int
    congested: bool
    trimmed: bool
    opcode: int
    qp: int
    flags: int
    psn: int
    nominal: int  # as sent, even if trimmed since
    body: bytes


def open_frame(frame: bytes, udp_port: int) -> Packet:
    """Check a frame and take it apart. The outer header is optional, as MRC requires."""
    try:
        ethertype, outer_word, outer_length, next_header = _OUTER_START.unpack_from(frame)
        start = _ETHERNET_BYTES if next_header == _NEXT_UDP else _OUTER_BYTES
        if next_header == _NEXT_ROUTING:
            next_header = frame[start]
            start += _SRH.size + 8 * frame[start + 1]
        (
            word, length, protocol, _, addresses, source_port, port, udp_length, _,
            opcode, pad_byte, partition, qp, sequence,
        ) = _INNER.unpack_from(frame, start)  # fmt: skip
    except (struct.error, IndexError):
        raise BadFrameError("truncated") from None
    if (
        ethertype != ETHERTYPE_IPV6
        or next_header not in (_NEXT_IPV6, _NEXT_UDP)
        or word >> 28 != 6
        or protocol != _NEXT_UDP
        or port != udp_port
    ):
        raise BadFrameError("not MRC")

    end = _OUTER_BYTES + outer_length
    if end > len(frame):
        raise BadFrameError("truncated")
    dscp = outer_word >> 22 & 0x3F
    trimmed = dscp in _TRIMMED
    if trimmed:
        body = frame[start + _INNER_BYTES : end]
    else:
        if start + _IPV6_BYTES + length != end or length < _UDP_BTH_BYTES + _ICRC_BYTES:
            raise BadFrameError("bad length")
        body = frame[start + _INNER_BYTES : end - _ICRC_BYTES]
        masked = _INNER.pack(
            _MASKED_WORD, length, protocol, 0xFF, addresses, source_port, port, udp_length, 0xFFFF,
            opcode, pad_byte, partition, 0xFF000000 | qp, sequence,
        )  # fmt: skip
        icrc = int.from_bytes(frame[end - _ICRC_BYTES : end], "little")
        if crc32(body, crc32(masked, _ICRC_SEED)) != icrc:
            raise BadFrameError("bad iCRC")
        if pad_byte & 0x30:
            body = body[: -(pad_byte >> 4 & 3)]
    return Packet(
        addresses,
        (word & 0xFFFF) << 16 | source_port,
        dscp,
        outer_word >> 20 & 3 == _ECN_CONGESTED,
        trimmed,
        opcode,
        qp & QP_MASK,
        sequence >> 24,
        sequence & PSN_MASK,
        udp_length + _IPV6_BYTES,
        body,
    )


def peek_outer(frame: bytes) -> tuple[int, int]:
    """The outer header's DSCP and hop limit, unchecked."""
    if len(frame) < _OUTER_BYTES:
        return 0, HOP_LIMIT
    _, word, _, _, hop_limit, _ = _OUTER.unpack_from(frame)
    return word >> 22 & 0x3F, hop_limit


def control_key(frame: bytes) -> bytes | None:
    """For a control frame, bytes that no switch changes and few other frames share."""
    return frame[-8:] + frame[6:12] if peek_outer(frame)[0] == DSCP_CONTROL else None


def unwrap_psn(psn: int, near: int) -> int:
    """The count nearest to `near` whose low 24 bits are `psn`."""
    return near + (psn - near + _HALF_PSNS & PSN_MASK) - _HALF_PSNS
