"""The packets that a sender has not yet seen acknowledged, and when to give each up for lost."""

import heapq
import math
from collections import deque
from collections.abc import Iterator
from dataclasses import dataclass

from spraylab.nic.config import NicConfig
from spraylab.nic.health import Path
from spraylab.nic.verbs import Write


@dataclass(slots=True)
class Message:
    write: Write
    number: int
    rqmsn: int
    first_psn: int
    last_psn: int


@dataclass(slots=True, eq=False)
class Transmission:
    """One sending of one packet."""

    psn: int
    message: Message
    path: Path
    sent_at: float
    serial: int
    size: int
    # These three carry over from the packet's earlier transmissions.
    rejections: int = 0
    losses: int = 0
    ambiguous: bool = False  # an earlier copy may yet arrive, so an ACK proves nothing of this path
    in_flight: bool = True


class Flight:
    """Spraying reorders packets, so a gap means nothing until the longest possible RTT has passed.

    A packet that old is lost if a later one has arrived; this applies once to each packet.
    Otherwise it waits for the retransmission timer.
    """

    def __init__(self, config: NicConfig, first_psn: int) -> None:
        self._config = config
        self.bytes = 0
        self.cack = first_psn - 1
        self.unacked: dict[int, Transmission] = {}
        # Bit i stands for `cack` + 1 + i, so that a SACK's news is found without a search.
        self._unacked_bits = 0
        self._never_lost: deque[Transmission] = deque()
        self._timers: list[tuple[float, int, Transmission]] = []
        self.newest_heard = -1

    def add(self, sent: Transmission) -> None:
        self.unacked[sent.psn] = sent
        self._unacked_bits |= 1 << sent.psn - self.cack - 1
        self.bytes += sent.size
        if sent.losses:
            due = sent.sent_at + self._config.backoff(sent.losses)
            heapq.heappush(self._timers, (due, sent.serial, sent))
        else:
            self._never_lost.append(sent)

    def land(self, sent: Transmission) -> None:
        """It has left the network, one way or another."""
        if sent.in_flight:
            sent.in_flight = False
            self.bytes -= sent.size

    def acknowledge(self, cack: int, base: int, bitmap: int, psn: int) -> list[Transmission]:
        """Take out everything up to `cack`, the bitmap's packets from `base` on, and `psn`."""
        first = self.cack + 1
        bits = bitmap << base - first if base >= first else bitmap >> first - base
        if psn >= first:
            bits |= 1 << psn - first
        advance = max(0, cack - self.cack)
        news = (bits | (1 << advance) - 1) & self._unacked_bits
        self._unacked_bits = (self._unacked_bits ^ news) >> advance
        self.cack += advance
        acked = []
        while news:
            lowest = news & -news
            news ^= lowest
            sent = self.unacked.pop(first + lowest.bit_length() - 1)
            self.land(sent)
            acked.append(sent)
        return acked

    def deadline(self) -> float:
        return min(self._first_deadline(), self._timer_deadline())

    def overdue(self, now: float) -> Iterator[Transmission]:
        """The caller lands each before it asks for the next."""
        while self._first_deadline() <= now:
            yield self._never_lost[0]
        while self._timer_deadline() <= now:
            yield self._timers[0][2]

    def _first_deadline(self) -> float:
        queue = self._never_lost
        while queue and not queue[0].in_flight:
            queue.popleft()
        if not queue:
            return math.inf
        oldest, config = queue[0], self._config
        overtaken = self.newest_heard > oldest.serial
        return oldest.sent_at + (config.loss_delay if overtaken else config.timeout)

    def _timer_deadline(self) -> float:
        timers = self._timers
        while timers and not timers[0][2].in_flight:
            heapq.heappop(timers)
        return timers[0][0] if timers else math.inf
