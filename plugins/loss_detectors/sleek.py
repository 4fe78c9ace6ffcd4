"""SLEEK, from the htsim simulator: when too many packets are held beyond a gap, resend the gaps.

As there, a resend neither shrinks the window nor counts against a path. It departs from htsim in
these ways:

- It resends a packet once at most, as MRC 7.4.5 demands. There, each prompt probe starts afresh.
- Resends wait for room in the window. There, they ignore it during recovery.
- Recovery may begin while trimmed packets wait to be resent. There, it waits for them.
- The probe's timer starts with the first packet, and not with the first acknowledgement.
- A probe takes a random active path, and not the selector's next.
- The largest window seen stands in for the controller's limit, and "more to send" means that the
  last packet did not end its message. A detector is told neither.
"""

import math

from spraylab.plugin import Flight, LossDetector, Microseconds, SackReport, SentProbe, Transmission

# In base RTTs: the queueing delay that NSCC aims at with trimming, and the silence before a probe
# and before each further one.
TARGET_DELAY = 0.75
FIRST_PROBE = 3
NEXT_PROBE = 5


class Sleek(LossDetector):
    """It needs no order, so it also works where switches spray."""

    def __init__(
        self,
        flight: Flight,
        windows: float = 1.5,
        least: int = 5,
        target_delay: Microseconds | None = None,
    ) -> None:
        """Recovery begins when so many `windows` are out of order, and at `least` so many packets.

        It also begins when a probe meets less than `target_delay`, by default 0.75 of the base RTT.
        """
        super().__init__(flight)
        if not (windows > 0 and least > 0):
            raise ValueError("windows and least must be above 0")
        self.windows, self.least = windows, least
        self.base_rtt = flight.paths.base_rtt
        self.target_delay = TARGET_DELAY * self.base_rtt if target_delay is None else target_delay
        self.largest_window = 0.0
        self.highest_sent = -1
        self.has_backlog = False
        # Recovery covers the packets up to the first of these, and has resent up to the second.
        self.recovery_end: int | None = None
        self.highest_resent = -1

    def on_sent(self, packet: Transmission, now: float) -> None:
        if packet.psn > self.highest_sent:
            self.highest_sent, self.has_backlog = packet.psn, not packet.ends_message
        self.largest_window = max(self.largest_window, self.flight.window)
        if self.deadline == math.inf:
            self.restart_timer(now)

    def restart_timer(self, now: float) -> None:
        """A probe follows a silence, and sooner when there is nothing more to send."""
        if self.has_backlog:
            self.deadline = now + FIRST_PROBE * self.base_rtt
        else:
            self.deadline = now + self.base_rtt + self.target_delay

    def on_probe_answered(self, probe: SentProbe, now: float) -> None:
        if now - probe.sent_us < self.base_rtt + self.target_delay:
            self.recovery_end = self.highest_sent

    def on_sack(self, sack: SackReport, now: float) -> None:
        flight = self.flight
        self.deadline = math.inf
        if sack.cumulative < self.highest_sent:
            self.restart_timer(now)
        if self.recovery_end is not None and sack.cumulative >= self.recovery_end:
            self.recovery_end = None
        if self.recovery_end is None:
            threshold = min(self.windows * flight.window, self.largest_window) // flight.packet
            if sack.out_of_order < max(self.least, threshold):
                return
            self.recovery_end = self.highest_sent
        last = min(self.recovery_end, sack.cumulative + flight.window // flight.packet)
        for packet in flight.unacked():
            if self.highest_resent < packet.psn <= last and not packet.losses:
                self.highest_resent = packet.psn
                flight.resend(packet)

    def expire(self, now: float) -> None:
        paths = self.flight.paths
        usable = [path for plane in paths.active for path in plane]
        self.deadline = math.inf
        if usable and self.flight.unacked():
            self.flight.probe(paths.rng.choice(usable))
            self.deadline = now + NEXT_PROBE * self.base_rtt
