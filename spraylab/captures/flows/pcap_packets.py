"""Finds the RoCEv2 header in a captured frame, and works out how much data the packet carried."""

import struct
from enum import Enum
from typing import NamedTuple

from spraylab.wire.frames import PSN_MASK, QP_MASK, ROCE_UDP_PORT

FIRST, LAST = 1, 2
SEND, WRITE, READ_RESPONSE, DATAGRAM = range(4)

# For each link type, where its EtherType lies and where its header ends.
_LINK_HEADERS = {1: (12, 14), 113: (14, 16), 276: (0, 20)}
_RAW_IP_LINKS = {12, 14, 101, 228, 229}
LINK_TYPES = {*_LINK_HEADERS, *_RAW_IP_LINKS}

# Three kinds of VLAN, and our own telemetry.
_TAG_BYTES = {0x8100: 4, 0x88A8: 4, 0x9100: 4, 0x88B5: 8}
_IP_TYPES = {0x0800, 0x86DD}
_UDP, _IPV6_FRAGMENT = 17, 44
_IP_IN_IP = {4, 41}
_IPV6_EXTENSIONS = {0, 43, 60}
_UDP_BYTES, _BTH_BYTES, _ICRC_BYTES = 8, 12, 4
_MANAGEMENT_QUEUE_PAIR = 1
_RELIABLE, _UNRELIABLE, _EXTENDED = 0x00, 0x20, 0xA0

_SHORT = struct.Struct("!H").unpack_from
_LONG = struct.Struct("!I").unpack_from
_IPV4 = struct.Struct("!BxH2xHxB2x4s4s").unpack_from
_IPV6 = struct.Struct("!4xHBx16s16s").unpack_from
_BTH = struct.Struct("!BB2xII").unpack_from


class _Opcode(NamedTuple):
    verb: int
    ends: int
    # Bytes of header between the base transport header and the data.
    extra: int
    # Where among them a WRITE states its whole length.
    length_at: int | None = None


def _data_opcodes() -> dict[int, _Opcode]:
    only = FIRST | LAST
    requests = {
        0: _Opcode(SEND, FIRST, 0),
        1: _Opcode(SEND, 0, 0),
        2: _Opcode(SEND, LAST, 0),
        3: _Opcode(SEND, LAST, 4),
        4: _Opcode(SEND, only, 0),
        5: _Opcode(SEND, only, 4),
        6: _Opcode(WRITE, FIRST, 16, length_at=12),
        7: _Opcode(WRITE, 0, 0),
        8: _Opcode(WRITE, LAST, 0),
        9: _Opcode(WRITE, LAST, 4),
        10: _Opcode(WRITE, only, 16),
        11: _Opcode(WRITE, only, 20),
    }
    invalidating = {22: _Opcode(SEND, LAST, 4), 23: _Opcode(SEND, only, 4)}
    responses = {
        13: _Opcode(READ_RESPONSE, FIRST, 4),
        14: _Opcode(READ_RESPONSE, 0, 0),
        15: _Opcode(READ_RESPONSE, LAST, 4),
        16: _Opcode(READ_RESPONSE, only, 4),
    }
    opcodes = requests | invalidating | responses
    opcodes |= {_UNRELIABLE | code: opcode for code, opcode in requests.items()}
    opcodes |= {_EXTENDED | code: opcode for code, opcode in responses.items()}
    for code, (verb, ends, extra, length_at) in (requests | invalidating).items():
        opcodes[_EXTENDED | code] = _Opcode(verb, ends, extra + 4, length_at and length_at + 4)
    return opcodes | {0x64: _Opcode(DATAGRAM, only, 8), 0x65: _Opcode(DATAGRAM, only, 12)}


_DATA_OPCODES = _data_opcodes()
# READ requests and atomics.
_REQUEST_OPCODES = {base | code for base in (_RELIABLE, _EXTENDED) for code in (12, 19, 20)}
# Acknowledgements, and the congestion notice.
_CONTROL_OPCODES = {base | code for base in (_RELIABLE, _EXTENDED) for code in (17, 18)} | {0x81}


class Skipped(Enum):
    """Why a packet is part of no message."""

    OTHER = "that are not RoCEv2"
    CONTROL = "that carry no data (acknowledgements, requests, congestion notices, management)"
    UNKNOWN = "with an unknown RoCEv2 opcode"
    FRAGMENT = "that are IP fragments"
    MALFORMED = "whose lengths contradict each other"
    LOOPED = "from an address to itself"
    MULTICAST = "to a multicast address"


class Stream(NamedTuple):
    """Packets that share one run of sequence numbers."""

    source: bytes
    destination: bytes
    queue_pair: int
    # READ responses are numbered by the other end, and datagrams by each sending queue pair.
    responses: bool = False
    datagrams_from: int | None = None


class Packet(NamedTuple):
    """A data packet. `ends` has the bits FIRST and LAST, and `size` is its payload in bytes."""

    stream: Stream
    sequence: int
    verb: int
    ends: int
    size: int
    # The whole message's length, or 0 if this packet does not state it.
    stated: int


def decode(link_type: int, frame: bytes) -> Packet | Stream | Skipped | None:
    """A bare stream stands for a request that uses up sequence numbers, but carries no data.

    None if the frame ends within the headers that are needed.
    """
    try:
        at = _find_ip(link_type, frame)
        return Skipped.OTHER if at is None else _decode_ip(frame, at)
    except (struct.error, IndexError):
        return None


def _find_ip(link_type: int, frame: bytes) -> int | None:
    if link_type in _RAW_IP_LINKS:
        return 0
    if link_type not in _LINK_HEADERS:
        return None
    type_at, at = _LINK_HEADERS[link_type]
    (ether_type,) = _SHORT(frame, type_at)
    while ether_type in _TAG_BYTES:
        at += _TAG_BYTES[ether_type]
        (ether_type,) = _SHORT(frame, at - 2)
    return at if ether_type in _IP_TYPES else None


def _decode_ip(frame: bytes, at: int) -> Packet | Stream | Skipped:
    protocol = 4
    while protocol in _IP_IN_IP:
        version = frame[at] >> 4
        if version == 4 and frame[at] & 0xF >= 5:
            first, length, fragment, protocol, source, destination = _IPV4(frame, at)
            if fragment & 0x3FFF:
                return Skipped.FRAGMENT
            end, at = at + length, at + (first & 0xF) * 4
        elif version == 6:
            length, protocol, source, destination = _IPV6(frame, at)
            end, at = at + 40 + length, at + 40
            while protocol in _IPV6_EXTENSIONS:
                protocol, at = frame[at], at + 8 + frame[at + 1] * 8
        else:
            return Skipped.OTHER
    if protocol != _UDP or _SHORT(frame, at + 2)[0] != ROCE_UDP_PORT:
        return Skipped.FRAGMENT if protocol == _IPV6_FRAGMENT else Skipped.OTHER
    (length,) = _SHORT(frame, at + 4)
    if not _UDP_BYTES + _BTH_BYTES + _ICRC_BYTES <= length <= end - at:
        return Skipped.MALFORMED
    return _decode_roce(frame, at + _UDP_BYTES, length - _UDP_BYTES, source, destination)


def _decode_roce(
    frame: bytes, at: int, length: int, source: bytes, destination: bytes
) -> Packet | Stream | Skipped:
    code, flags, queue_pair, sequence = _BTH(frame, at)
    queue_pair &= QP_MASK
    if code in _REQUEST_OPCODES:
        return Stream(source, destination, queue_pair)
    if code not in _DATA_OPCODES:
        return Skipped.CONTROL if code in _CONTROL_OPCODES else Skipped.UNKNOWN
    if source == destination:
        return Skipped.LOOPED
    verb, ends, extra, length_at = _DATA_OPCODES[code]
    size = length - _BTH_BYTES - extra - (flags >> 4 & 3) - _ICRC_BYTES
    if size < 0:
        return Skipped.MALFORMED
    at += _BTH_BYTES
    sender, stated = None, 0
    if verb == DATAGRAM:
        if queue_pair == _MANAGEMENT_QUEUE_PAIR:
            return Skipped.CONTROL
        if queue_pair == QP_MASK:
            return Skipped.MULTICAST
        sender = _LONG(frame, at + 4)[0] & QP_MASK
    elif length_at and at + length_at + 4 <= len(frame):
        (stated,) = _LONG(frame, at + length_at)
    stream = Stream(source, destination, queue_pair, verb == READ_RESPONSE, sender)
    return Packet(stream, sequence & PSN_MASK, verb, ends, size, stated)
