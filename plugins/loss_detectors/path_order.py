"""Finds a loss as soon as there is evidence for it, since a source route keeps its order.

1. A packet is lost if a SACK shows it missing after a later one on its path has arrived.
2. A packet that is overdue gets a probe sent after it, which serves as that later one.
3. Meanwhile an `Inquiry` suspects its path. The path is silent if an urgent probe, which no data
   queue can delay, goes unanswered while a witness, the same on a neighbouring path, comes back.
4. On a fabric that has been losing packets with its queues empty, an overdue packet that others
   have overtaken is resent without waiting for the probe.
5. After a timeout, a `Search` probes every path to find those that still work.
"""

import math
from typing import Final

from spraylab.plugin import Flight, LossDetector, Path, SackReport, SentProbe, Transmission

RTT_WEIGHT: Final = 1 / 16
# So many overdue packets on one path are hard to explain by a queue that has suddenly filled.
STREAK: Final = 4
# Of a round trip. On each, even an urgent probe may wait for a full frame to end.
MOST_LINKS: Final = 12
# An inquiry lasts, and a flood of trims is remembered, for so many times the patience.
INQUIRY_PATIENCES: Final = 2
FLOOD_PATIENCES: Final = 2
# A search gives up after the first of these. A path may miss the second once another has answered.
MOST_ROUNDS: Final = 12
ROUNDS_TO_ANSWER: Final = 2

# The rest are times, in base RTTs.
FIRST_DEVIATION: Final = 1 / 8
# A packet is late, and at the earliest overdue, this long after the mean RTT.
LEAST_MARGIN: Final = 1 / 4
# Patience ends this long before the NIC's `loss_delay`, so that a probe can be back by then.
PROBE_TIME: Final = 1.5
# An RTT above this shows a long queue on the path.
SLOW_RTT: Final = 2.0
# A witness slower than this has met a long control queue, where its twin may have been dropped.
PROMPT_WITNESS: Final = 1.5
# How long an answer may trail its witness's, and an overdue streak waits before it is resent.
GRACE: Final = 1 / 2
ROUND_TIME: Final = 2.0


class RoundTrip:
    """The mean RTT and its mean deviation, as TCP keeps them. `patience` follows from the two."""

    def __init__(self, base: float, deviations: float, loss_delay: float) -> None:
        self.deviations = deviations
        self.least_margin: float = LEAST_MARGIN * base
        self.most_patience: float = max(base + self.least_margin, loss_delay - PROBE_TIME * base)
        self.mean: float = base
        # Far below the base RTT, which is the longest path's, if the peer is under the same leaf.
        self.least: float = base
        self.deviation: float = FIRST_DEVIATION * base
        # How long after it was sent a packet is overdue.
        self.patience: float = min(base + deviations * self.deviation, self.most_patience)

    def add(self, rtt: float) -> None:
        """Takes in the RTT of a data packet."""
        self.least = min(self.least, rtt)
        self.deviation += RTT_WEIGHT * (abs(rtt - self.mean) - self.deviation)
        self.mean += RTT_WEIGHT * (rtt - self.mean)
        margin: float = max(self.deviations * self.deviation, self.least_margin)
        self.patience = min(self.mean + margin, self.most_patience)


class Inquiry:
    """The probing of one path, on account of one overdue packet."""

    def __init__(self, packet: Transmission, serial: int, now: float) -> None:
        self.packet = packet
        # That of the last packet that the path was given before its probes.
        self.serial = serial
        self.began = now
        self.witness: SentProbe | None = None
        # When to resend the path's packets without waiting, to call it silent, and to give up.
        self.resend_at: float = math.inf
        self.silent_at: float = math.inf
        self.ends_at: float = math.inf


class Search:
    """Probes every path, in rounds. Trying one with each resend would spend the retries first."""

    def __init__(self, flight: Flight) -> None:
        self.flight = flight
        self.unanswered: list[Path] = []
        self.next_round_at: float = math.inf
        self.rounds_left: int = 0
        self.is_answered: bool = False

    def start(self, now: float) -> None:
        """Sends the first round."""
        self.unanswered = self.flight.paths.usable()
        self.rounds_left, self.is_answered = MOST_ROUNDS, False
        self.next_round(now)

    def on_answer(self, path: Path) -> None:
        """The first answer shows that answers get back, so silence now counts against a path."""
        if path in self.unanswered:
            self.unanswered.remove(path)
            if not self.is_answered:
                self.rounds_left, self.is_answered = ROUNDS_TO_ANSWER, True

    def next_round(self, now: float) -> None:
        """Probes the paths that have not answered, or ends the search."""
        flight = self.flight
        if self.rounds_left and flight.busy:
            self.rounds_left -= 1
            for path in self.unanswered:
                flight.probe(path, urgent=True, anxious=True)
            self.next_round_at = now + ROUND_TIME * flight.paths.base_rtt
            return
        if self.is_answered and not self.rounds_left:
            for path in self.unanswered:
                if not path.retired:
                    flight.declare_silent(path)
        self.unanswered, self.next_round_at = [], math.inf


class PathOrder(LossDetector):
    """MRC's default. Where paths keep no order it does nothing, and the NIC's timers decide."""

    flight: Flight
    deadline: float

    def __init__(self, flight: Flight, deviations: float = 4.0, again: bool = False) -> None:
        """A packet is overdue so many mean `deviations` after the mean RTT, as in TCP.

        With `again`, a resend that is lost is found in the same way. MRC 7.4.5 forbids that, and
        leaves it to the timeout.
        """
        super().__init__(flight)
        if not deviations >= 0:
            raise ValueError("deviations must be at least 0")
        self.again = again
        self.ordered: bool = flight.ordered
        self.base_rtt: float = flight.paths.base_rtt
        self.slot: float = flight.paths.slot
        self.sack_delay: float = flight.sack_delay
        self.rtt: RoundTrip = RoundTrip(self.base_rtt, deviations, flight.loss_delay)
        self.search: Search = Search(flight)
        self.inquiries: dict[Path, Inquiry] = {}
        # Both in the order of sending. A packet moves to `gaps` once it is overtaken or overdue.
        self.recent: list[Transmission] = []
        self.gaps: list[Transmission] = []
        self.newest_delivered: int = 0
        self.first_delivered_at: float = math.inf
        self.delivered_at: float = -math.inf
        # When a mark or a trim last told of a long data queue, and a late trim of a control queue.
        self.congested_at: float = -math.inf
        self.flooded_at: float = -math.inf
        # When anything last told of a data queue, and whether a packet has been proved lost since.
        self.queued_at: float = -math.inf
        self.expects_loss: bool = False
        # The packets that the peer still lacked when later ones, on other paths, had reached it.
        self.missing: set[Transmission] = set()
        # When each path was last probed, suspected, found merely slow, and late with a packet.
        self.probed_at: dict[Path, float] = {}
        self.inquired_at: dict[Path, float] = {}
        self.cleared_at: dict[Path, float] = {}
        self.late_at: dict[Path, float] = {}

    def on_sent(self, packet: Transmission, now: float) -> None:
        if self.ordered:
            self.recent.append(packet)
            if packet.asks_for_sack or len(self.recent) == 1:
                self.wake_by(now + self.rtt.patience)

    def on_sack(self, sack: SackReport, now: float) -> None:
        packet: Transmission
        self.newest_delivered = sack.newest_delivered
        if sack.marked:
            self.congested_at = now
        if sack.marked or sack.rtt > self.rtt.least + self.rtt.least_margin:
            self.queued_at, self.expects_loss = now, False
        if not sack.answers_probe:
            self.first_delivered_at = min(self.first_delivered_at, now)
            self.delivered_at = now
            self.rtt.add(sack.rtt)
            if sack.rtt > SLOW_RTT * self.base_rtt:
                self.cleared_at[sack.path] = now
        passed: int = 0
        for packet in self.recent:
            if packet.in_flight:
                if packet.serial > sack.newest_delivered:
                    break
                self.gaps.append(packet)
            passed += 1
        del self.recent[:passed]
        if self.gaps or self.inquiries:
            self.find_losses(sack, now)
            self.review(now)

    def find_losses(self, sack: SackReport, now: float) -> None:
        """Gives up each missing packet that a later one on its own path has overtaken."""
        packet: Transmission
        # While more is to come, the peer may sit on the SACK for one that was only just behind.
        lead: float = self.rtt.least_margin if self.recent else self.slot
        for packet in self.gaps:
            if self.may_resend(packet) and sack.shows_missing(packet):
                if packet.serial < packet.path.newest_delivered:
                    self.flight.declare_lost(packet)
                    self.expects_loss = self.queued_at < packet.sent_us - self.rtt.patience
                elif self.expects_loss and now - sack.rtt > packet.sent_us + lead:
                    self.missing.add(packet)

    def on_trim(self, packet: Transmission, now: float) -> None:
        self.congested_at = self.queued_at = now
        self.expects_loss = False
        if now - packet.sent_us > self.rtt.patience + self.base_rtt:
            self.flooded_at = now

    def on_probe_answered(self, probe: SentProbe, now: float) -> None:
        inquiry: Inquiry
        self.search.on_answer(probe.path)
        for inquiry in self.inquiries.values():
            longer: float = self.flight.paths.rtt_spread if probe.path.spare else 0.0
            took: float = now - probe.sent_us - longer
            if inquiry.witness is probe and took < PROMPT_WITNESS * self.base_rtt:
                # The witness's path may simply be shorter.
                grace: float = max(GRACE * self.base_rtt, MOST_LINKS * self.slot)
                inquiry.silent_at = now + grace + self.flight.paths.rtt_spread - longer

    def on_timeout(self, path: Path, silent: bool, now: float) -> None:
        if silent and self.ordered:
            self.start_search(now)

    def expire(self, now: float) -> None:
        packet: Transmission
        self.deadline = math.inf
        passed: int = 0
        for packet in self.recent:
            if packet.in_flight:
                newest: Transmission = self.recent[-1]
                # Until something asks, the peer may be sitting on its SACK.
                due = packet.sent_us + self.rtt.patience + self.sack_delay
                if newest.asks_for_sack:
                    due = min(due, newest.sent_us + self.rtt.patience)
                if due > now:
                    self.deadline = due
                    break
                self.gaps.append(packet)
            passed += 1
        del self.recent[:passed]
        self.review(now)
        if now >= self.search.next_round_at:
            self.search.next_round(now)
        self.wake_by(self.search.next_round_at)

    def wake_by(self, time: float) -> None:
        """Has `expire` called no later than this."""
        self.deadline = min(self.deadline, time)

    def may_resend(self, packet: Transmission) -> bool:
        """Whether it is ours to resend, and not the timeout's."""
        return self.again or not packet.losses

    def start_search(self, now: float) -> None:
        """For when a packet has been lost more than once, or no feedback comes at all."""
        if self.search.next_round_at == math.inf:
            self.search.start(now)
            self.wake_by(self.search.next_round_at)

    def review(self, now: float) -> None:
        """Carries each inquiry on, and asks after the overdue packets."""
        packet: Transmission
        if self.inquiries:
            for path in list(self.inquiries):
                self.pursue(path, self.inquiries[path], now)
        gaps: list[Transmission] = []
        for packet in self.gaps:
            if packet.in_flight:
                gaps.append(packet)
                if now < packet.sent_us + self.rtt.patience:
                    self.wake_by(packet.sent_us + self.rtt.patience)
                else:
                    self.ask_after(packet, now)
            else:
                self.missing.discard(packet)
                if now - packet.sent_us > self.rtt.mean + self.rtt.least_margin:
                    self.late_at[packet.path] = now
        self.gaps = gaps

    def ask_after(self, packet: Transmission, now: float) -> None:
        """Probes an overdue packet's path, if that could tell anything."""
        path = packet.path
        is_heard = path.newest_heard >= packet.serial
        flood_ends: float = self.flooded_at + FLOOD_PATIENCES * self.rtt.patience
        # With any sign that it is only queued, the NIC's `loss_delay` must not take it.
        packet.deferred = (
            is_heard or now < flood_ends or self.cleared_at.get(path, -math.inf) > packet.sent_us
        )
        if self.expects_loss and packet in self.missing:
            self.flight.declare_lost(packet)
        if path in self.inquiries:
            packet.deferred = True
            return
        if is_heard and not self.may_resend(packet):
            return
        # When all paths stall together, one inquiry speaks for the rest.
        if self.inquiries and packet.serial > self.newest_delivered:
            return
        # The last probe may be in the same queue as the packet, so each wait is twice as long.
        probed_at: float = self.probed_at.get(path, -math.inf)
        due: float = max(flood_ends, probed_at + max(self.rtt.patience, probed_at - packet.sent_us))
        if not is_heard and self.inquired_at.get(path, -math.inf) < packet.sent_us:
            due = flood_ends
        if now < due:
            self.wake_by(due)
            return
        self.probed_at[path] = now
        self.flight.probe(path)
        self.wake_by(now + self.rtt.patience)
        if not is_heard:
            self.inquire(packet, now)

    def inquire(self, packet: Transmission, now: float) -> None:
        """Suspects the packet's path, and sends an urgent probe on it and a witness beside it."""
        flight, path = self.flight, packet.path
        inquiry = self.inquiries[path] = Inquiry(packet, path.newest_sent, now)
        path.suspected = packet.deferred = True
        self.inquired_at[path] = now
        flight.probe(path, urgent=True)
        # One in the same plane shares the first and last links, and so any delay there.
        others = [other for other in flight.paths.active[path.plane] if not other.suspected]
        others = others or [o for own in flight.paths.active for o in own if not o.suspected]
        others = others or flight.paths.waiting.get(path.plane, [])
        if others:
            inquiry.witness = flight.probe(flight.paths.rng.choice(others), urgent=True)
        inquiry.resend_at = packet.sent_us + self.rtt.patience + GRACE * self.base_rtt
        inquiry.ends_at = now + INQUIRY_PATIENCES * self.rtt.patience
        if inquiry.witness is not None and inquiry.witness.path.spare:
            inquiry.ends_at += flight.paths.rtt_spread
        self.pursue(path, inquiry, now)

    def pursue(self, path: Path, inquiry: Inquiry, now: float) -> None:
        """Takes the step that is due, and ends the inquiry if the path is heard or time is up."""
        packet: Transmission
        if path.newest_heard >= inquiry.packet.serial:
            self.cleared_at[path] = now
            if path.newest_heard >= inquiry.serial:
                self.close(path)
                return
            # That packet was only slow. The probes will show if the path has died behind it.
            path.suspected, inquiry.resend_at = False, math.inf
        if now >= inquiry.resend_at:
            inquiry.resend_at = math.inf
            if self.looks_dead(path, inquiry):
                for packet in self.resendable(path):
                    self.flight.resend(packet)
        due: float = min(inquiry.resend_at, inquiry.silent_at, inquiry.ends_at)
        if now < due:
            self.wake_by(due)
            return
        self.close(path)
        # With no witness back, the whole plane may be dead, if the other planes deliver.
        others_deliver = self.delivered_at > inquiry.began + self.rtt.patience
        if now >= inquiry.silent_at or (
            others_deliver and self.flooded_at < inquiry.packet.sent_us
        ):
            self.give_up(path, inquiry, now)

    def close(self, path: Path) -> None:
        """Ends the path's inquiry."""
        del self.inquiries[path]
        path.suspected = False

    def resendable(self, path: Path) -> list[Transmission]:
        """The packets in flight on a path that are ours to resend."""
        return [
            sent for sent in self.flight.unacked() if sent.path is path and self.may_resend(sent)
        ]

    def looks_dead(self, path: Path, inquiry: Inquiry) -> bool:
        """Whether its packets should be resent before the probes have had time to return.

        The fabric must be known to have been calm, and its plane have delivered what was sent after
        a streak of the path's packets, since otherwise one long queue would explain it.
        """
        overdue = [packet for packet in self.gaps if packet.path is path and packet.in_flight]
        queued_at = max(self.congested_at, self.late_at.get(path, -math.inf))
        sent_us = inquiry.packet.sent_us
        is_calm = self.first_delivered_at < sent_us and queued_at < sent_us - self.rtt.patience
        if len(overdue) < STREAK or not is_calm:
            return False
        neighbours = self.flight.paths.active[path.plane]
        return any(other.newest_delivered > overdue[STREAK - 1].serial for other in neighbours)

    def give_up(self, path: Path, inquiry: Inquiry, now: float) -> None:
        """A silent path has lost all that it was given before it was probed."""
        packet: Transmission
        self.flight.declare_silent(path)
        for packet in self.resendable(path):
            if packet.sent_us <= inquiry.began:
                self.flight.declare_lost(packet)
        if inquiry.packet.losses:
            self.start_search(now)
