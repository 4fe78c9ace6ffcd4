"""The packets that a sender has not yet seen acknowledged, and when to give each up for lost."""

import heapq
from collections import deque
from collections.abc import Iterator
from dataclasses import dataclass

from spraylab.nic.config import NicConfig
from spraylab.nic.paths import Path
from spraylab.nic.verbs import Write
from spraylab.values.time import NEVER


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
    sent_at: int
    serial: int
    size: int
    # These three carry over from the packet's earlier transmissions.
    rejections: int = 0
    losses: int = 0
    ambiguous: bool = False  # an earlier copy may yet arrive, so an ACK proves nothing of this path
    in_flight: bool = True


class Flight:
    """Spraying reorders packets, so a gap means nothing until the longest possible RTT has passed.

    A packet that old is lost if a later one has arrived; this applies once to each packet. The last
    packets have no later one, so a probe stands in for it. Otherwise the timer decides.
    """

    def __init__(self, config: NicConfig, first_psn: int) -> None:
        self._config = config
        self.bytes = 0
        self.cack = first_psn - 1
        self.unacked: dict[int, Transmission] = {}
        # Bit i stands for `cack` + 1 + i, so that a SACK's news is found without a search.
        self._unacked_bits = 0
        self._never_lost: deque[Transmission] = deque()
        self._timers: list[tuple[int, int, Transmission]] = []
        self.newest_delivered = -1
        # The last transmission before the latest tail probe, and before the latest answered one.
        self._probed_serial = self._answered_serial = -1
        # When a packet was last reported trimmed, and how much later than the base RTT that was.
        self._trimmed_at = -NEVER
        self._trim_lateness = 0

    def add(self, sent: Transmission) -> None:
        self.unacked[sent.psn] = sent
        self._unacked_bits |= 1 << sent.psn - self.cack - 1
        self.bytes += sent.size
        if sent.losses:
            due = sent.sent_at + self._config.ps.backoff(sent.losses)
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

    def on_trimmed(self, sent: Transmission, now: int) -> None:
        self._trimmed_at = now
        self._trim_lateness = max(0, now - sent.sent_at - self._config.ps.base_rtt)

    def take_tail_probe(self, now: int, newest_serial: int) -> bool:
        if self._first_deadline() == NEVER or now < self._probe_deadline():
            return False
        self._probed_serial = newest_serial
        return True

    def on_tail_probe_answered(self) -> None:
        self._answered_serial = self._probed_serial

    def deadline(self) -> int:
        deadline = self._first_deadline()
        if deadline != NEVER:
            deadline = min(deadline, self._probe_deadline())
        return min(deadline, self._timer_deadline()) if self._timers else deadline

    def _probe_deadline(self) -> int:
        oldest = self._never_lost[0]
        if oldest.serial < self.newest_delivered or oldest.serial <= self._probed_serial:
            return NEVER
        return self._waiting_since(oldest) + self._config.ps.tail_delay

    def _waiting_since(self, sent: Transmission) -> int:
        """A flood of trims starves the data queue. While only trims return, silence is no news."""
        if sent.sent_at < self._trimmed_at:
            return self._trimmed_at + self._trim_lateness
        return sent.sent_at

    def overdue(self, now: int) -> Iterator[Transmission]:
        """The caller lands each before it asks for the next."""
        while self._first_deadline() <= now:
            yield self._never_lost[0]
        while self._timer_deadline() <= now:
            yield self._timers[0][2]

    def _first_deadline(self) -> int:
        queue = self._never_lost
        while queue and not queue[0].in_flight:
            queue.popleft()
        if not queue:
            return NEVER
        oldest, config = queue[0], self._config
        if oldest.serial < self.newest_delivered:
            return oldest.sent_at + config.ps.loss_delay
        probed = oldest.serial <= self._answered_serial
        return self._waiting_since(oldest) + (config.ps.loss_delay if probed else config.ps.timeout)

    def _timer_deadline(self) -> int:
        timers = self._timers
        while timers and not timers[0][2].in_flight:
            heapq.heappop(timers)
        return timers[0][0] if timers else NEVER
