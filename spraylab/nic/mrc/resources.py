"""What a NIC's responders share, and can run out of."""

from typing import Final

from spraylab.base.time import wire_time
from spraylab.wire import mrc

# The share of the receive buffer that may fill before senders are slowed, as a divisor.
_UNPENALISED: Final = 8


class ReceiveQueue:
    """The receives that are posted for one peer's immediates, on whichever queue pair they come."""

    posted: int = 0


class ReceiveBuffer:
    """Holds payload until the host's memory has taken it, at `rate` bytes a microsecond."""

    def __init__(self, size: int, rate: float) -> None:
        self._rate = rate
        # Its contents are counted in the time that they take to drain.
        self._capacity = wire_time(size, rate)
        self.empty_at = 0

    def has_room(self, size: int, now: int) -> bool:
        """Whether so many more bytes would fit."""
        return self.empty_at - now + wire_time(size, self._rate) <= self._capacity

    def add(self, size: int, now: int) -> int:
        """Take in a packet's payload. Returns when the last of it will be in memory."""
        self.empty_at = max(self.empty_at, now) + wire_time(size, self._rate)
        return self.empty_at

    def penalty(self, now: int) -> int:
        """The rcv_cwnd_pen of MRC 7.5.1. That it grows evenly up to a full buffer is our choice."""
        free = self._capacity // _UNPENALISED
        excess = self.empty_at - now - free
        if excess <= 0:
            return 0
        share: float = excess / (self._capacity - free)
        return min(mrc.MOST_PENALTY, 1 + int(share * mrc.MOST_PENALTY))


class BitmapPool:
    """The NIC's memory for tracking packets that came out of order, in blocks of 128 PSNs."""

    def __init__(self, blocks: int, most_mpr: int) -> None:
        self._blocks = blocks
        self._most_mpr = most_mpr
        self.free = blocks
        # How many queue pairs are in the middle of receiving a message.
        self.active = 0

    def mpr(self) -> int:
        """An equal share for each active queue pair. It is never 0 (MRC 7.5.4)."""
        return max(1, min(self._most_mpr, self._blocks // max(1, self.active)))


class BitmapShare:
    """What one queue pair holds of the pool."""

    def __init__(self, pool: BitmapPool) -> None:
        self.pool = pool
        self._held = 0
        self._is_active = False

    def can_track(self, span: int) -> bool:
        """Whether there are blocks for a packet so far beyond the cumulative PSN."""
        return _blocks(span) <= self._held + self.pool.free

    def update(self, span: int, is_active: bool) -> None:
        """Hold what a bitmap of `span` PSNs needs, and give back the rest."""
        held = _blocks(span)
        self.pool.free += self._held - held
        self.pool.active += is_active - self._is_active
        self._held, self._is_active = held, is_active


def _blocks(span: int) -> int:
    """The next packet in order needs none, so a queue pair can always move on."""
    return -(-span // mrc.MPR_UNIT) if span > 1 else 0
