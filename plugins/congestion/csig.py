"""A controller in the manner of HPCC, which steers by the load that switches write into packets.

HPCC works the load out from each hop's counters in successive packets, which needs them to take one
path. Here each switch works out its own, and a packet carries the highest, as under CSIG.
"""

import math

from spraylab.plugin import Line, Path, Tag, WindowController

# Pacing sets the rate. The window only bounds what is unacknowledged, so it is so many budgets.
SLACK = 1.5


class Csig(WindowController):
    """Scales its window so that the load comes to `target`, and paces its packets evenly."""

    telemetry = ("load",)

    def __init__(
        self, line: Line, target: float = 0.95, increase: float = 0.1, gain: float = 0.25
    ) -> None:
        """The window also gains `increase` packets, which evens out the shares.

        HPCC keeps all of a change after one round trip. Here the load is an average and comes back
        on delayed SACKs, so that would oscillate, and only a share of `gain` is kept.
        """
        super().__init__(line)
        if not (0 < target <= 1 and 0 < gain <= 1 and increase > 0):
            raise ValueError("target and gain must be above 0 and at most 1, and increase above 0")
        self.target, self.step, self.gain = target, increase * line.packet, gain
        self.most = line.rate * line.base_rtt
        # What may be sent in a base RTT, and the same when it was last settled. Each sample
        # scales the settled figure, or one queue would be answered many times over.
        self.budget = self.reference = self.most
        self.settle_at = self.sampled_at = self.send_at = 0.0
        self.load: float | None = None
        self.set_budget(self.most)

    def set_budget(self, budget: float) -> None:
        self.budget = min(max(budget, self.step), self.most)
        self.window = SLACK * self.budget + self.line.packet

    def on_tag(self, *, path: Path, tag: Tag, now: float) -> None:
        if tag.signal != "load":
            return
        # A mean over the last round trip, and so over the paths.
        weight = min(1.0, max(now - self.sampled_at, self.gap()) / self.line.base_rtt)
        self.load = tag.value if self.load is None else self.load + weight * (tag.value - self.load)
        self.sampled_at = now
        self.set_budget(self.reference * self.target / max(self.load, 0.5) + self.step)
        if now >= self.settle_at:
            self.reference += self.gain * (self.budget - self.reference)
            self.settle_at = now + self.line.base_rtt * max(1, self.load)

    def gap(self) -> float:
        """The time from one full packet to the next."""
        return self.line.base_rtt * self.line.packet / self.budget

    def on_packet_trimmed(self, *, size: int, in_flight: int, now: float) -> None:
        # A trim carries no load, and in a large incast little else gets through.
        self.on_packet_lost(size=size, now=now)

    def on_packet_lost(self, *, size: int, now: float) -> None:
        least = min(self.reference, self.line.packet / 2)
        self.reference = max(self.reference - size, least)
        self.set_budget(min(self.budget, self.reference))

    def on_packet_sent(self, *, size: int, now: float) -> None:
        # A little credit from the past lets all the ports start together.
        earliest = now - self.line.base_rtt / 8
        self.send_at = max(self.send_at, earliest) + self.gap() * size / self.line.packet
        if self.send_at > now:
            self.line.stop()
            self.deadline = self.send_at

    def expire(self, now: float) -> None:
        self.deadline = math.inf
        self.line.resume()
