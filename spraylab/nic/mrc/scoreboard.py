"""The packets that a requester has not yet seen acknowledged, and when to give each up for lost."""

import heapq
from typing import Final

from spraylab.base.primitives.native import Uint64, prefetch
from spraylab.base.primitives.ring import Ring
from spraylab.base.time import NEVER
from spraylab.nic.parameters import Parameters
from spraylab.nic.paths import Path
from spraylab.nic.verbs import Message
from spraylab.wire.mrc import MARK_NONE, SACK_BITS, Sack

_MOST_PREFETCHED: Final = 12


class Transmission:
    """One sending of one packet. A loss detector may keep it, and read:

    - `psn`: the packet's sequence number, which counts on past 2^24 here.
    - `serial`: its place among the queue pair's transmissions, resends included.
    - `path`, `sent_us`: where and when it left.
    - `in_flight`: true until it is acknowledged, trimmed or given up.
    - `losses`: how often the same packet was given up for lost before.
    - `asks_for_sack`, `ends_message`: whether it demands a SACK at once, and is a message's last.

    A detector that knows it to be merely queued may set `deferred`. It then has until the NIC's
    `timeout`, and is not given up at `loss_delay`.
    """

    psn: int = 0
    message: Message
    path: Path
    sent_at: int = 0
    sent_us: float = 0.0
    asks_for_sack: bool = False
    ends_message: bool = False
    deferred: bool = False
    serial: int = 0
    size: int = 0
    in_flight: bool = False
    # These three carry over from the packet's earlier transmissions.
    rejections: int = 0
    losses: int = 0
    ambiguous: bool = False  # an earlier copy may yet arrive, so an ACK proves nothing of this path


class SackReport:
    """What a SACK tells a loss detector:

    - `path`, `rtt`, `marked`: of the packet that caused it, or with `answers_probe` the probe.
    - `cumulative`: the PSN up to which everything has arrived.
    - `out_of_order`: how many packets the peer holds beyond that.
    - `newest_delivered`: the highest `serial` that is known to have arrived, on any path.
    """

    path: Path
    rtt: float = 0.0
    marked: bool = False
    answers_probe: bool = False
    cumulative: int = 0
    out_of_order: int = 0
    newest_delivered: int = 0
    _base: int = 0
    _is_fresh: bool = False
    _is_complete: bool = False

    def describe(self, sack: Sack, cack: int, is_fresh: bool, is_complete: bool) -> None:
        """For the NIC. It is fresh if no SACK overtook it, and complete if none went missing."""
        self.answers_probe, self.out_of_order = sack.answers_probe, sack.out_of_order
        self.marked = sack.mark != MARK_NONE
        self.cumulative, self._base = cack, cack + sack.sack_offset
        self._is_fresh, self._is_complete = is_fresh, is_complete

    def shows_missing(self, packet: Transmission) -> bool:
        """Whether the peer certainly lacked this packet, when it had all that we know it to have.

        A packet in flight may have arrived outside the bitmap, in a SACK that was lost.
        """
        is_covered = packet.psn == self.cumulative + 1 or 0 <= packet.psn - self._base < SACK_BITS
        return packet.in_flight and self._is_fresh and (is_covered or self._is_complete)


class Scoreboard:
    """The packets in flight, and the timers that stand behind any loss detector.

    Spraying reorders packets, so a gap means nothing until the longest possible RTT has passed. A
    packet that old is lost if a later one has arrived; this applies once to each packet
    (MRC 7.4.5). The last packets have no later one, so a tail probe stands in for it. Otherwise the
    timer decides (MRC 7.4.1).

    `bytes` is what is in flight. It is summed from these records, not counted down from SACKs as in
    MRC 8.3.1, where duplicates would make it drift. PSNs count on past 2^24 here.
    """

    def __init__(self, parameters: Parameters, first_psn: int) -> None:
        self._parameters = parameters
        self.bytes = 0
        # That of the latest transmission.
        self.serial = 0
        # How many packets beyond `cack` are acknowledged.
        self.held = 0
        # The cumulative acknowledgement: everything up to this PSN has arrived.
        self.cack = first_psn - 1
        # From `cack` + 1 on: each packet's last transmission, or None once it is acknowledged.
        self._window: Ring[Transmission | None] = Ring()
        # What `acknowledge` has found, for its caller to take.
        self.acked: Ring[Transmission] = Ring()
        self._never_lost: Ring[Transmission] = Ring()
        self._timers: list[tuple[int, int, Transmission]] = []
        self.newest_delivered = -1
        # The last transmission before the latest tail probe, and before the latest answered one.
        self._probed_serial = self._answered_serial = -1
        # When a packet was last reported trimmed, and how much later than the base RTT that was.
        self._trimmed_at = -NEVER
        self._trim_lateness = 0

    def unacked(self, psn: int) -> Transmission | None:
        """A packet's last transmission, or None if it is acknowledged or was never sent."""
        position = psn - self.cack - 1
        return self._window.at(position) if 0 <= position < self._window.count else None

    def all_unacked(self) -> list[Transmission]:
        """In PSN order, including those that wait to be resent."""
        return [sent for sent in self._window.items() if sent is not None]

    def add(self, sent: Transmission) -> None:
        """Record a transmission and start its timer. It replaces any earlier one of the packet."""
        self.serial += 1
        sent.serial = sent.path.newest_sent = self.serial
        position = sent.psn - self.cack - 1
        if position == self._window.count:
            self._window.push(sent)
        else:
            self._window.put(position, sent)
        sent.in_flight = True
        self.bytes += sent.size
        if sent.losses:
            due = sent.sent_at + self._parameters.backoff(sent.losses)
            heapq.heappush(self._timers, (due, sent.serial, sent))
        else:
            self._never_lost.push(sent)

    def remove(self, sent: Transmission) -> None:
        """It has left the network, one way or another."""
        if sent.in_flight:
            sent.in_flight = False
            self.bytes -= sent.size

    def acknowledge(self, cack: int, base: int, bitmap: Uint64, psn: int) -> None:
        """Move to `acked`, in order: all up to `cack`, the bitmap's from `base` on, and `psn`."""
        # They were sent a round trip ago, and have left the cache.
        self._window.prefetch(psn - self.cack - _MOST_PREFETCHED, psn - self.cack + 2)
        self._never_lost.prefetch(0, _MOST_PREFETCHED // 2)
        while self.cack < cack:
            self._acknowledge_one(self.cack + 1)
            self._window.pop()
            self.cack += 1
            self.held -= 1
        while bitmap:
            if bitmap & 1 and base > self.cack:
                if psn < base:
                    self._acknowledge_one(psn)
                self._acknowledge_one(base)
            bitmap >>= 1
            base += 1
        self._acknowledge_one(psn)

    def _acknowledge_one(self, psn: int) -> None:
        sent = self.unacked(psn)
        if sent is not None:
            self._window.put(psn - self.cack - 1, None)
            self.held += 1
            prefetch(sent.path)
            self.remove(sent)
            self.acked.push(sent)

    def on_trimmed(self, sent: Transmission, now: int) -> None:
        """Note a trim, which puts off the timers of what was sent before it (our own rule)."""
        self._trimmed_at = now
        self._trim_lateness = max(0, now - sent.sent_at - self._parameters.base_rtt)

    def take_tail_probe(self, now: int) -> bool:
        """Whether a tail probe is due. If so, it is noted as sent, and the caller must send it."""
        if self._first_deadline() == NEVER or now < self._probe_deadline():
            return False
        self._probed_serial = self.serial
        return True

    def on_tail_probe_answered(self) -> None:
        """What was sent before the probe is now lost after `loss_delay`, not `timeout`."""
        self._answered_serial = self._probed_serial

    def deadline(self) -> int:
        """When a packet is next overdue or a tail probe due, or NEVER."""
        deadline = self._first_deadline()
        if deadline != NEVER:
            deadline = min(deadline, self._probe_deadline())
        return min(deadline, self._timer_deadline())

    def _probe_deadline(self) -> int:
        oldest: Transmission = self._never_lost.at(0)
        if oldest.serial < self.newest_delivered or oldest.serial <= self._probed_serial:
            return NEVER
        return self._waiting_since(oldest) + self._parameters.tail_delay

    def _waiting_since(self, sent: Transmission) -> int:
        """A flood of trims starves the data queue. While only trims return, silence is no news."""
        if sent.sent_at < self._trimmed_at:
            return self._trimmed_at + self._trim_lateness
        return sent.sent_at

    def first_loss(self, now: int) -> Transmission | None:
        """An overdue packet that was never lost before. Remove it before asking for the next."""
        return self._never_lost.at(0) if self._first_deadline() <= now else None

    def repeated_loss(self, now: int) -> Transmission | None:
        """Likewise, one whose retransmission timer has run out."""
        return self._timers[0][2] if self._timer_deadline() <= now else None

    def _first_deadline(self) -> int:
        queue, parameters = self._never_lost, self._parameters
        while queue.count:
            oldest: Transmission = queue.at(0)
            if not oldest.in_flight:
                queue.pop()
            elif oldest.deferred:
                return self._waiting_since(oldest) + parameters.timeout
            elif oldest.serial < self.newest_delivered:
                return oldest.sent_at + parameters.loss_delay
            elif oldest.serial <= self._answered_serial:
                return self._waiting_since(oldest) + parameters.loss_delay
            else:
                return self._waiting_since(oldest) + parameters.timeout
        return NEVER

    def _timer_deadline(self) -> int:
        timers = self._timers
        while timers:
            if timers[0][2].in_flight:
                return timers[0][0]
            heapq.heappop(timers)
        return NEVER
