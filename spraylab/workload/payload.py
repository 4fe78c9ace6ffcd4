"""Seeded payload, which a receiver can check without either end holding a whole message."""

import random
from collections.abc import Callable
from functools import lru_cache
from typing import Final

from spraylab.values.records import HostCounters

# Prime, so that a packet placed at the wrong multiple of the MTU cannot match.
_PERIOD: Final = 65521
_OFFSET_BITS: Final = 32


@lru_cache(maxsize=1)
def _pool(seed: int) -> bytes:
    return random.Random(f"{seed} payload").randbytes(_PERIOD) * 2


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
    __slots__ = ("ahead", "filled")

    def __init__(self) -> None:
        self.filled = 0
        self.ahead: dict[int, int] = {}


class CheckedMemory:
    """A rank's receive buffers, keyed by sender. They check each byte in place of storing it."""

    def __init__(self, seed: int, host: int, counters: HostCounters) -> None:
        self._pool = _pool(seed)
        self._host = host
        self._counters = counters
        self._buffers: dict[tuple[int, int], _Buffer] = {}

    def register(self, source: int, message: int) -> None:
        self._buffers[source, message] = _Buffer()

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
        if offset == buffer.filled:
            buffer.filled += size
        else:
            buffer.ahead[offset] = size
        while buffer.filled in buffer.ahead:
            buffer.filled += buffer.ahead.pop(buffer.filled)
        return True
