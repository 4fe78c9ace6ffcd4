"""Everything around a transport's own headers: Ethernet, IPv6, SRH, UDP, the BTH and the iCRC.

    Ethernet | [tag] | [outer IPv6 | [SRH]] | IPv6 | UDP | BTH | other headers | payload | iCRC

The outer IPv6 header and the segment routing header (SRH, RFC 8754) carry an SRv6 path (MRC 9.3.5).
The base transport header (BTH, IBA 9.2) and the invariant CRC (iCRC) are InfiniBand's, as in
RoCEv2. The BTH has the opcode, the destination queue pair (QP) and the packet sequence number
(PSN).
"""

import struct
from collections.abc import Sequence
from typing import Final

from spraylab.base.primitives.native import copy, copy_bytes, load, load_little, same, store
from spraylab.wire.buffer import ICRC_BYTES, BytesPayload, Frame, Payload, frame_of, icrc, new_frame

ETHERTYPE_IPV6: Final = 0x86DD
ETHERTYPE_TAG: Final = 0x88B5  # IEEE 802's for experiments
TAG_BYTES: Final = 8
ROCE_UDP_PORT: Final = 4791  # RoCE's port, which MRC 7.5.5.2 means, though it prints 4971
PRINTED_UDP_PORT: Final = 4971
HOP_LIMIT: Final = 64
PSN_MASK: Final = 0xFFFFFF
QP_MASK: Final = 0xFFFFFF

# MRC Table 7-7 names these classes. The numbers are ours, and match p4src/headers.p4.
DSCP_TRIMMABLE: Final = 4
DSCP_TRIMMABLE_RETX: Final = 8
DSCP_TRIMMED: Final = 12
DSCP_TRIMMED_LASTHOP: Final = 16
DSCP_CONTROL: Final = 46
# Our own: the headers of a data packet, which a switch has sent back.
DSCP_NOTICE: Final = 48
# RoCE's data, which no switch trims.
DSCP_LOSSLESS: Final = 26

# BTH flags. MRC 6.2.2.1 adds the last two, as `rtx` and `ts`.
ACK_REQUEST: Final = 0x80
RETRANSMISSION: Final = 0x20
HAS_TIMESTAMP: Final = 0x10
# Our own use of a reserved bit, which `extension` describes.
HAS_EXTENSION: Final = 0x08

_HALF_PSNS: Final = 1 << 23
_NEXT_UDP: Final = 17
_NEXT_IPV6: Final = 41
_NEXT_ROUTING: Final = 43
_ECN_CAPABLE: Final = 2
_ECN_CONGESTED: Final = 3
_DEFAULT_PARTITION: Final = 0xFFFF

_ETHERTYPE: Final = 12
_ETHERNET_BYTES: Final = 14
_SRH_BYTES: Final = 8
# Offsets from the start of an IPv6 header. UDP and the BTH follow the inner one.
_PAYLOAD_LENGTH: Final = 4
_NEXT_HEADER: Final = 6
_HOP_LIMIT: Final = 7
_ADDRESSES: Final = 8
_IPV6_BYTES: Final = 40
_SOURCE_PORT: Final = 40
_DESTINATION_PORT: Final = 42
_UDP_LENGTH: Final = 44
_OPCODE: Final = 48
_PAD: Final = 49
_QP: Final = 53
_FLAGS: Final = 56
_PSN: Final = 57
_INNER_BYTES: Final = 60
_OUTER_BYTES: Final = _ETHERNET_BYTES + _IPV6_BYTES

_IPV6: Final = struct.Struct("!4xHBB16s16s")
_SRH: Final = struct.Struct("!BBBBB3x")
_UDP_BTH: Final = struct.Struct("!HH6xH8x")


class BadFrameError(Exception):
    """Not a valid MRC frame. The message is a short, fixed reason, fit to count by."""


def frame_bytes(body: int, segments: int = 0, *, encapsulated: bool = True) -> int:
    """The length of a frame with `body` bytes after its BTH and `segments` entries in its SRH."""
    srh = _SRH_BYTES + 16 * segments if segments else 0
    return (_OUTER_BYTES if encapsulated else _ETHERNET_BYTES) + srh + nominal_bytes(body)


def nominal_bytes(body: int) -> int:
    """The size that congestion control counts: inner IPv6 header to iCRC (MRC 8.3.1)."""
    return _INNER_BYTES + body + -body % 4 + ICRC_BYTES


def unwrap_psn(psn: int, near: int) -> int:
    """The count nearest to `near` whose low 24 bits are `psn`. PSNs wrap there (MRC 7.5)."""
    return near + (psn - near + _HALF_PSNS & PSN_MASK) - _HALF_PSNS


class Route:
    """The headers that every frame on one path shares, which its entropy value (EV) names.

    The EV is split over the flow label and the UDP source port (MRC 9.1), and its upper half is the
    plane (MRC 9.3.2). A frame is made by `begin`, then any headers of the transport's, then
    `finish`.
    """

    def __init__(
        self,
        *,
        macs: bytes,
        source: bytes,
        destination: bytes,
        segments: Sequence[bytes],
        ev: int,
        udp_port: int,
        is_spare: bool = False,
    ) -> None:
        """One segment goes in the outer address, and more need an SRH. None needs no outer."""
        self.ev = ev
        self.is_spare = is_spare
        self.plane = ev >> 16
        prefix = macs + ETHERTYPE_IPV6.to_bytes(2, "big")
        last = len(segments) - 1
        if last >= 0:
            following = _NEXT_ROUTING if last else _NEXT_IPV6
            prefix += _IPV6.pack(0, following, HOP_LIMIT, source, segments[0])
        if last > 0:
            prefix += _SRH.pack(_NEXT_IPV6, 2 * last + 2, 4, last, last)
            prefix += b"".join(reversed(segments))
        self._inner = len(prefix)
        prefix += _IPV6.pack(0, _NEXT_UDP, HOP_LIMIT, source, destination)
        prefix += _UDP_BTH.pack(ev & 0xFFFF, udp_port, _DEFAULT_PARTITION)
        self._prefix: bytes = prefix

    def begin(self, dscp: int, opcode: int, qp: int, flags: int, psn: int) -> Frame:
        """A frame as far as the end of its BTH."""
        frame, inner = new_frame(), self._inner
        frame.size = inner + _INNER_BYTES
        frame.reserve(frame.size)
        data = frame.data
        copy_bytes(data, 0, self._prefix)
        ecn = 0 if dscp == DSCP_CONTROL else _ECN_CAPABLE
        # The EV's upper half travels in the flow label, and its lower in the source port.
        first = 6 << 28 | dscp << 22 | ecn << 20 | self.ev >> 16
        store(data, _ETHERNET_BYTES, 4, first)
        store(data, inner, 4, first)
        store(data, inner + _OPCODE, 1, opcode)
        store(data, inner + _QP, 3, qp)
        store(data, inner + _FLAGS, 1, flags)
        store(data, inner + _PSN, 3, psn)
        return frame

    def finish(self, frame: Frame, payload: Payload | None, offset: int, size: int) -> None:
        """End a frame with `size` bytes of a message. It is left hollow."""
        data, inner, pad = frame.data, self._inner, -size & 3
        length = frame.size + size + pad + ICRC_BYTES
        store(data, _ETHERNET_BYTES + _PAYLOAD_LENGTH, 2, length - _OUTER_BYTES)
        store(data, inner + _PAYLOAD_LENGTH, 2, length - inner - _IPV6_BYTES)
        store(data, inner + _UDP_LENGTH, 2, length - inner - _IPV6_BYTES)
        store(data, inner + _PAD, 1, pad << 4)
        frame.leave_hollow(inner, payload, offset, size)

    def outer_bytes(self) -> int:
        """What its frames have before the inner IPv6 header, leaving aside any tag."""
        return self._inner

    def restate_udp_length(self, frame: Frame, length: int) -> None:
        """Give a finished control frame a UDP length that is not its own. The iCRC covers it."""
        store(frame.data, self._inner + _UDP_LENGTH, 2, length)
        frame.leave_hollow(self._inner, None, 0, 0)

    def build(self, dscp: int, opcode: int, qp: int, flags: int, psn: int, body: bytes) -> bytes:
        """A whole frame with any body, for tools that make their own."""
        frame = self.begin(dscp, opcode, qp, flags, psn)
        self.finish(frame, BytesPayload(body), 0, len(body))
        return frame.to_bytes()


def add_tag(frame: Frame, bits: int) -> None:
    """Put a telemetry tag into a finished frame. The iCRC does not reach that far."""
    frame.reserve(frame.size + TAG_BYTES)
    copy(frame.data, _ETHERTYPE + TAG_BYTES, frame.data, _ETHERTYPE, frame.size - _ETHERTYPE)
    store(frame.data, _ETHERTYPE, 2, ETHERTYPE_TAG)
    store(frame.data, _ETHERNET_BYTES, 6, bits)
    frame.size += TAG_BYTES
    frame.length += TAG_BYTES


def _take_tag(frame: Frame) -> int:
    bits = load(frame.data, _ETHERNET_BYTES, 6)
    frame.size -= TAG_BYTES
    frame.length -= TAG_BYTES
    copy(frame.data, _ETHERTYPE, frame.data, _ETHERTYPE + TAG_BYTES, frame.size - _ETHERTYPE)
    return bits


class Packet:
    """A received frame, taken apart as far as its BTH. The transport reads on with `take`."""

    frame: Frame
    ev: int = 0
    dscp: int = 0
    congested: bool = False
    trimmed: bool = False
    opcode: int = 0
    qp: int = 0
    flags: int = 0
    psn: int = 0
    # The bits of its telemetry tag, which has been taken out of the frame.
    is_tagged: bool = False
    tag: int = 0
    # As sent, even if trimmed since.
    nominal: int = 0
    # Where in the frame its inner header starts, and the part of its body that is still unread.
    inner: int = 0
    start: int = 0
    end: int = 0

    def take(self, size: int) -> int:
        """Step over a header, and return where it starts in the frame."""
        at = self.start
        if at + size > self.end:
            raise BadFrameError("truncated")
        self.start = at + size
        if self.start > self.frame.size:
            self.frame.fill()
        return at

    def wire_bytes(self) -> int:
        """The frame's length as it arrived."""
        return self.frame.length + TAG_BYTES * self.is_tagged

    def has_payload(self) -> bool:
        """False if the frame is hollow."""
        return self.end <= self.frame.size

    def body(self) -> bytes:
        """What is unread, without padding or iCRC."""
        return self.frame.to_bytes()[self.start : self.end]

    def udp_length(self) -> int:
        """As its header states it: of the whole packet if it was trimmed, or is a trim's NACK."""
        return self.nominal - _IPV6_BYTES

    def keep(self) -> "Packet":
        """A copy of the unread part, which outlives the frame. It stays hollow if the frame is."""
        kept = Packet()
        kept.frame = self.frame.twin()
        kept.opcode, kept.start, kept.end = self.opcode, self.start, self.end
        kept.inner = self.inner
        return kept

    def addresses(self) -> bytes:
        """The sender's IPv6 address, then the receiver's."""
        return bytes(self.frame.data[self.inner + _ADDRESSES : self.inner + _ADDRESSES + 32])

    def source_key(self) -> int:
        """The end of the sender's address, as `address_key` gives it."""
        return load(self.frame.data, self.inner + _ADDRESSES + 12, 4)

    def destination_key(self) -> int:
        """The same for the receiver's."""
        return load(self.frame.data, self.inner + _ADDRESSES + 28, 4)

    def has_addresses(self, addresses: bytearray) -> bool:
        """Whether its source and destination are these 32 bytes."""
        return same(self.frame.data, self.inner + _ADDRESSES, addresses, 0, 32)


def address_key(address: bytes) -> int:
    """The last 32 bits, in which any two hosts' addresses differ."""
    return load(bytearray(address), 12, 4)


def _require(frame: Frame, size: int) -> None:
    if size > frame.size:
        frame.fill()
        if size > frame.size:
            raise BadFrameError("truncated")


def parse(frame: Frame, udp_port: int) -> Packet:
    """Check a frame and take it apart, or raise BadFrameError. The outer header is optional.

    Its DSCP says whether a switch has trimmed it (MRC 7.5.3). A trimmed frame has no iCRC to check,
    and its UDP length is still that of the whole (MRC 7.5.5.2). Its NACK repeats that length
    (MRC 7.5.5.6), so only IPv6 says where a packet ends.
    """
    data = frame.data
    _require(frame, _ETHERNET_BYTES + _INNER_BYTES)
    is_tagged = load(data, _ETHERTYPE, 2) == ETHERTYPE_TAG
    tag = _take_tag(frame) if is_tagged else 0
    following = load(data, _ETHERNET_BYTES + _NEXT_HEADER, 1)
    inner = _ETHERNET_BYTES if following == _NEXT_UDP else _OUTER_BYTES
    if following == _NEXT_ROUTING:
        following = load(data, inner, 1)
        inner += _SRH_BYTES + 8 * load(data, inner + 1, 1)
    _require(frame, inner + _INNER_BYTES)
    first = load(data, inner, 4)
    if (
        load(data, _ETHERTYPE, 2) != ETHERTYPE_IPV6
        or (following != _NEXT_IPV6 and following != _NEXT_UDP)
        or first >> 28 != 6
        or load(data, inner + _NEXT_HEADER, 1) != _NEXT_UDP
        or load(data, inner + _DESTINATION_PORT, 2) != udp_port
    ):
        raise BadFrameError("not MRC")
    end = _OUTER_BYTES + load(data, _ETHERNET_BYTES + _PAYLOAD_LENGTH, 2)
    if end > frame.length:
        raise BadFrameError("truncated")

    packet = Packet()
    packet.frame, packet.inner, packet.start = frame, inner, inner + _INNER_BYTES
    packet.is_tagged, packet.tag = is_tagged, tag
    outer_first = load(data, _ETHERNET_BYTES, 4)
    packet.dscp = outer_first >> 22 & 0x3F
    packet.congested = outer_first >> 20 & 3 == _ECN_CONGESTED
    packet.trimmed = packet.dscp == DSCP_TRIMMED or packet.dscp == DSCP_TRIMMED_LASTHOP
    if not packet.trimmed and packet.dscp != DSCP_NOTICE:
        _check_icrc(frame, inner, end)
        end -= ICRC_BYTES + (load(data, inner + _PAD, 1) >> 4 & 3)
    packet.end = max(packet.start, end)
    packet.ev = (first & 0xFFFF) << 16 | load(data, inner + _SOURCE_PORT, 2)
    packet.opcode = load(data, inner + _OPCODE, 1)
    packet.qp = load(data, inner + _QP, 3)
    packet.flags = load(data, inner + _FLAGS, 1)
    packet.psn = load(data, inner + _PSN, 3)
    packet.nominal = load(data, inner + _UDP_LENGTH, 2) + _IPV6_BYTES
    return packet


def _check_icrc(frame: Frame, inner: int, end: int) -> None:
    data, covered_end = frame.data, end - ICRC_BYTES
    stated_end = inner + _IPV6_BYTES + load(data, inner + _PAYLOAD_LENGTH, 2)
    if stated_end != end or covered_end < inner + _INNER_BYTES:
        raise BadFrameError("bad length")
    if frame.size < frame.length == end and frame.size - frame.covered == inner:
        # Nothing has touched a hollow frame's payload, so its headers decide.
        intact = frame.is_as_sent()
    else:
        frame.fill()
        intact = load_little(data, covered_end, ICRC_BYTES) == icrc(data, inner, covered_end)
    if not intact:
        raise BadFrameError("bad iCRC")


def open_frame(frame: bytes, udp_port: int) -> Packet:
    """As `parse`, for a frame from a socket or a capture."""
    return parse(frame_of(frame), udp_port)


def peek_outer(frame: Frame) -> tuple[int, int]:
    """The outer header's DSCP and hop limit, unchecked."""
    if frame.size < _OUTER_BYTES:
        return 0, HOP_LIMIT
    outer = _ETHERNET_BYTES + TAG_BYTES * (load(frame.data, _ETHERTYPE, 2) == ETHERTYPE_TAG)
    return load(frame.data, outer, 4) >> 22 & 0x3F, load(frame.data, outer + _HOP_LIMIT, 1)


def control_key(frame: Frame) -> bytes | None:
    """For a control frame, bytes that no switch changes and few other frames share."""
    if peek_outer(frame)[0] != DSCP_CONTROL:
        return None
    whole = frame.to_bytes()
    return whole[-8:] + whole[6:12]


class Header:
    """What follows the BTH in a control packet."""

    # What the UDP header is to state, if not the packet's own length.
    udp_length: int = 0

    def write(self, frame: Frame) -> None:
        """Add it to the end of a frame."""
        raise NotImplementedError
