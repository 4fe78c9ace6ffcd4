"""Seeded payload, which a receiver can check without either end holding a whole message."""

import random
from functools import lru_cache
from typing import Final

from spraylab.base.host_log import HostCounters
from spraylab.base.primitives.int_map import IntMap
from spraylab.base.primitives.native import Uint64, copy, grow, load_little, same, store_little
from spraylab.base.primitives.ring import Ring
from spraylab.nic.verbs import Memory
from spraylab.wire.buffer import Payload
from spraylab.wire.frames import Packet
from spraylab.workload.program import BLOCK_BYTES, FLAG_BYTES, LIVE, ON_DEMAND

# Prime, so that a packet placed at the wrong multiple of the MTU cannot match.
_PERIOD: Final = 65521
_RUN_BYTES: Final = 16
_OFFSET_BITS: Final = 32
_OFFSET_MASK: Final = (1 << _OFFSET_BITS) - 1


@lru_cache(maxsize=1)
def _pool(seed: int) -> bytearray:
    # No byte is zero, which is reserved for memory that has not been written.
    return bytearray(random.Random(f"{seed} payload").randbytes(_PERIOD).replace(b"\0", b"\1") * 2)


def _origin(source: int, destination: int, message: int) -> int:
    return source * 7919 + destination * 104729 + message * 1299709


def buffer_address(message: int) -> int:
    """Each message has a buffer of its own at the receiver, so a sender may run ahead."""
    return message << _OFFSET_BITS


class SeededPayload(Payload):
    """A message's bytes, which both ends work out from the seed and its identity."""

    def __init__(self, seed: int, source: int, destination: int, message: int) -> None:
        self._pool: bytearray = _pool(seed)
        self._origin = _origin(source, destination, message)

    def read(self, offset: int, size: int, target: bytearray, at: int) -> None:
        copy(target, at, self._pool, (self._origin + offset) % _PERIOD, size)


class Buffer:
    """Which bytes of one incoming message have arrived. It does not keep the bytes."""

    def __init__(self, source: int, polled_size: int) -> None:
        self.source = source
        # If it is polled: its size, and how many of its blocks still read as zeros.
        self.size = polled_size
        self.unchanged = -(-polled_size // BLOCK_BYTES)
        # How many bytes have arrived, up to the first gap.
        self.filled = 0
        # The runs of bytes beyond it, in order: a start and an end each, of 8 bytes each.
        self._runs: bytearray | None = None
        self._used = 0

    def add(self, start: int, end: int) -> bool:
        """Note a packet's bytes. False if the first had come before."""
        if start < self.filled:
            return False
        if start == self.filled and not self._used:
            self.filled = end
            return True
        if self._runs is None:
            self._runs = bytearray(4 * _RUN_BYTES)
        runs, at = self._runs, self._used
        # From the back, since most packets belong near there.
        while at and load_little(runs, at - _RUN_BYTES, 8) > start:
            at -= _RUN_BYTES
        before = load_little(runs, at - 8, 8) if at else self.filled
        if start < before:
            return False
        if at < self._used and load_little(runs, at, 8) == end:
            end = load_little(runs, at + 8, 8)
            self._used -= _RUN_BYTES
            copy(runs, at, runs, at + _RUN_BYTES, self._used - at)
        if start > before:
            self._insert(runs, at, start, end)
        elif at:
            store_little(runs, at - 8, 8, end)
        else:
            self.filled = end
            self._runs = runs if self._used else None
        return True

    def _insert(self, runs: bytearray, at: int, start: int, end: int) -> None:
        if self._used == len(runs):
            grow(runs, _RUN_BYTES)
        copy(runs, at + _RUN_BYTES, runs, at, self._used - at)
        store_little(runs, store_little(runs, at, 8, start), 8, end)
        self._used += _RUN_BYTES


class CheckedMemory(Memory):
    """A rank's receive buffers, keyed by sender. They check each byte in place of storing it."""

    def __init__(self, seed: int, host: int, counters: HostCounters) -> None:
        self._pool: bytearray = _pool(seed)
        self._host = host
        self._counters = counters
        self._buffers: IntMap[Buffer] = IntMap()
        # Those of messages that are made on demand, by sender and number, while they arrive.
        self._passing: dict[int, Buffer] = {}
        # The polled messages whose every block has changed, for the rank to take.
        self.ready: Ring[int] = Ring()
        # Where the messages of live ranks go, whose keys are no host's number.
        self.live: Memory | None = None

    def register(self, source: int, message: int, polled_size: int = 0) -> None:
        """Let `source` write a message, whose number is unique in its job.

        With a `polled_size`, the rank watches the memory for it, in place of waiting for its
        immediate.
        """
        self._buffers.put(message, Buffer(source, polled_size))

    def is_whole(self, message: int) -> bool:
        """The truth about a polled message, to check the polling against."""
        return self._buffer(message).filled == self._buffer(message).size

    def filled(self, source: int, message: int) -> int:
        """How many bytes have arrived, up to the first gap. Ask once, when its immediate comes."""
        if not message & ON_DEMAND:
            return self._buffer(message).filled
        buffer: Buffer | None = self._passing.pop(source << _OFFSET_BITS | message, None)
        return 0 if buffer is None else buffer.filled

    def _open(self, source: int, message: int) -> Buffer:
        key = source << _OFFSET_BITS | message
        buffer: Buffer | None = self._passing.get(key)
        if buffer is None:
            buffer = self._passing[key] = Buffer(source, 0)
        return buffer

    def _buffer(self, message: int) -> Buffer:
        buffer: Buffer | None = self._buffers.get(message)
        if buffer is None:
            raise KeyError(message)
        return buffer

    def place(self, key: int, address: Uint64, packet: Packet) -> bool:
        if key >= LIVE:
            return self.live is not None and self.live.place(key, address, packet)
        message: int = address >> _OFFSET_BITS
        offset: int = address & _OFFSET_MASK
        buffer: Buffer | None
        buffer = self._open(key, message) if message & ON_DEMAND else self._buffers.get(message)
        if buffer is None or buffer.source != key:
            return False
        size = packet.end - packet.start
        if not buffer.add(offset, offset + size):
            self._counters.bytes_placed_twice += size
            return True
        self._check(packet, _origin(key, self._host, message) + offset)
        if buffer.unchanged:
            buffer.unchanged -= _changed_blocks(packet, offset)
            if not buffer.unchanged:
                self.ready.push(message)
        return True

    def _check(self, packet: Packet, position: int) -> None:
        counters, size = self._counters, packet.end - packet.start
        if packet.has_payload():
            counters.bytes_checked += size
            if not same(packet.frame.data, packet.start, self._pool, position % _PERIOD, size):
                counters.bytes_corrupt += size
                return
        counters.bytes_delivered += size


def _changed_blocks(packet: Packet, offset: int) -> int:
    """How many blocks' flags the packet sets. A hollow frame stands for payload without zeros."""
    starts = range(packet.start + -offset % BLOCK_BYTES, packet.end, BLOCK_BYTES)
    if not packet.has_payload():
        return len(starts)
    data = packet.frame.data
    return sum([any(data[at : min(at + FLAG_BYTES, packet.end)]) for at in starts])
