"""The headers that follow the BTH on a RoCEv2 reliable connection.

Opcodes are InfiniBand's. MRC's are the same with 0xC0 added, and its AETH is the same too.
"""

import struct
from typing import Final, NamedTuple

from spraylab.wire.frames import RETRANSMISSION

WRITE_FIRST: Final = 0x06
WRITE_MIDDLE: Final = 0x07
WRITE_LAST: Final = 0x08
WRITE_LAST_IMMEDIATE: Final = 0x09
WRITE_ONLY: Final = 0x0A
WRITE_ONLY_IMMEDIATE: Final = 0x0B
ACKNOWLEDGE: Final = 0x11
CNP: Final = 0x81

CNP_BODY: Final = bytes(16)
# The AETH syndrome that asks the sender to go back to the PSN that it carries.
SEQUENCE_ERROR: Final = 0x60
# The BTH's seven reserved bits, beside AckReq.
COPY_TAG: Final = 0x7F

_RETH: Final = struct.Struct("!QII")
_IMMEDIATE: Final = struct.Struct("!I")
_STARTS: Final = (WRITE_FIRST, WRITE_ONLY, WRITE_ONLY_IMMEDIATE)
_WITH_IMMEDIATE: Final = (WRITE_LAST_IMMEDIATE, WRITE_ONLY_IMMEDIATE)

RETH_BYTES: Final = _RETH.size


class Target(NamedTuple):
    """RETH. Only a WRITE's first packet has one, which is why the rest must arrive in order."""

    address: int
    key: int
    size: int


def write_header(target: Target | None, last: bool, immediate: int | None) -> tuple[int, bytes]:
    """The opcode and headers of a WRITE's packet. Only the first is given the `target`."""
    header = _RETH.pack(*target) if target else b""
    if not last:
        return WRITE_FIRST if target else WRITE_MIDDLE, header
    if immediate is None:
        return WRITE_ONLY if target else WRITE_LAST, header
    opcode = WRITE_ONLY_IMMEDIATE if target else WRITE_LAST_IMMEDIATE
    return opcode, header + _IMMEDIATE.pack(immediate)


def read_write(opcode: int, body: bytes) -> tuple[Target | None, int | None, bytes]:
    """The target, immediate and payload. Raises `struct.error` when the body is too short."""
    target = Target(*_RETH.unpack_from(body)) if opcode in _STARTS else None
    start = RETH_BYTES if target else 0
    if opcode not in _WITH_IMMEDIATE:
        return target, None, body[start:]
    return target, _IMMEDIATE.unpack_from(body, start)[0], body[start + _IMMEDIATE.size :]


def copy_tag(rewinds: int) -> int:
    """Tells a resent packet from its other copies in the logs. No NIC acts on it."""
    return RETRANSMISSION | rewinds & 0x1F | (rewinds & 0x20) << 1
