"""v1model's hash algorithms, under the names that p4c writes."""

import zlib
from collections.abc import Callable
from functools import cache


@cache
def _crc16_of_byte(value: int) -> int:
    for _ in range(8):
        value = value >> 1 ^ 0xA001 if value & 1 else value >> 1
    return value


def crc16(data: bytes) -> int:
    """CRC-16/ARC."""
    crc = 0
    for byte in data:
        crc = crc >> 8 ^ _crc16_of_byte(crc & 0xFF ^ byte)
    return crc


def _as_words(data: bytes) -> int:
    return int.from_bytes(data, "big") << 8 * (len(data) % 2)


def csum16(data: bytes) -> int:
    """The Internet checksum. Adding words with end-around carry is arithmetic modulo 0xFFFF."""
    words = _as_words(data)
    return -words % 0xFFFF if words else 0xFFFF


def xor16(data: bytes) -> int:
    """The exclusive or of the 16-bit words."""
    result, words = 0, _as_words(data)
    while words:
        result ^= words & 0xFFFF
        words >>= 16
    return result


def identity(data: bytes) -> int:
    """The first eight bytes themselves."""
    return int.from_bytes(data[:8], "big")


# The custom CRCs can be changed only through Thrift, so here they keep their initial polynomials.
ALGORITHMS: dict[str, Callable[[bytes], int]] = {
    "crc16": crc16,
    "crc16_custom": crc16,
    "crc32": zlib.crc32,
    "crc32_custom": zlib.crc32,
    "csum16": csum16,
    "identity": identity,
    "xor16": xor16,
}
