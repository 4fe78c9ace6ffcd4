"""Seeded payload, which a receiver can check without either end holding a whole message."""

import random
from collections import deque
from collections.abc import Callable
from functools import lru_cache
from typing import Final

from spraylab.values.records import HostCounters

# Prime, so that a packet placed at the wrong multiple of the MTU cannot match.
_PERIOD: Final = 65521
_OFFSET_BITS: Final = 32

# A polling receiver watches the first bytes of each block, which it has filled with zeros.
BLOCK_BYTES: Final = 512
FLAG_BYTES: Final = 32


@lru_cache(maxsize=1)
def _pool(seed: int) -> bytes:
    # No byte is zero, which is reserved for memory that has not been written.
    return random.Random(f"{seed} payload").randbytes(_PERIOD).replace(b"\0", b"\1") * 2


def _origin(source: int, destination: int, message: int) -> int:
    return source * 7919 + destination * 104729 + message * 1299709


def buffer_address(message: int) -> int:
    """Each message has a buffer of its own at the receiver, so a sender may run ahead."""
    return message << _OFFSET_BITS


def reader(seed: int, source: int, destination: int, message: int) -> Callable[[int, int], bytes]:
    pool, origin = _pool(seed), _origin(source, destination, message)

    def read(offset: int, length: int) -> bytes:
        start = (origin + offset) % _PERIOD
        return pool[start : start + length]

    return read


class _Buffer:
    __slots__ = ("ahead", "filled", "size", "unchanged")

    def __init__(self, size: int | None) -> None:
        # If it is polled: its size, and how many of its blocks still read as zeros.
        self.size = size
        self.unchanged = -(-(size or 0) // BLOCK_BYTES)
        self.filled = 0
        self.ahead: dict[int, int] = {}


class CheckedMemory:
    """A rank's receive buffers, keyed by sender. They check each byte in place of storing it."""

    def __init__(self, seed: int, host: int, counters: HostCounters) -> None:
        self._pool = _pool(seed)
        self._host = host
        self._counters = counters
        self._buffers: dict[tuple[int, int], _Buffer] = {}
        self._polled: dict[int, _Buffer] = {}
        # The polled messages whose every block has changed, for the rank to take.
        self.ready: deque[int] = deque()

    def register(self, source: int, message: int, polled_size: int | None = None) -> None:
        self._buffers[source, message] = _Buffer(polled_size)
        if polled_size:
            self._polled[message] = self._buffers[source, message]

    def is_whole(self, message: int) -> bool:
        """The truth about a polled message, to check the polling against."""
        return self._polled[message].filled == self._polled[message].size

    def filled(self, source: int, message: int) -> int:
        """How many bytes have arrived, up to the first gap."""
        return self._buffers[source, message].filled

    def place(self, key: int, address: int, payload: bytes) -> bool:
        message, offset = divmod(address, 1 << _OFFSET_BITS)
        buffer = self._buffers.get((key, message))
        if buffer is None:
            return False
        size, counters = len(payload), self._counters
        if offset < buffer.filled or offset in buffer.ahead:
            counters.bytes_placed_twice += size
            return True
        if self._pool.startswith(payload, (_origin(key, self._host, message) + offset) % _PERIOD):
            counters.bytes_delivered += size
        else:
            counters.bytes_corrupt += size
        if buffer.unchanged:
            starts = range(-offset % BLOCK_BYTES, size, BLOCK_BYTES)
            buffer.unchanged -= sum(any(payload[at : at + FLAG_BYTES]) for at in starts)
            if not buffer.unchanged:
                self.ready.append(message)
        if offset == buffer.filled:
            buffer.filled += size
        else:
            buffer.ahead[offset] = size
        while buffer.filled in buffer.ahead:
            buffer.filled += buffer.ahead.pop(buffer.filled)
        return True
