"""DCQCN, RoCE's congestion control: cut the rate on a notification, and recover on a timer.

It is from Zhu et al., "Congestion Control for Large-Scale RDMA Deployments", SIGCOMM 2015. The
defaults here are our own.
"""

import math

from spraylab.plugin import BitsPerSecond, Bytes, Line, Microseconds, RateController

BYTES_PER_US = 1 / 8e6


class Dcqcn(RateController):
    """A cut multiplies the rate by 1 - alpha / 2, and each increase goes halfway back to `target`.

    `alpha` is a moving average, with weight `gain`, of how many `alpha_period`s had a notification.
    An increase comes every `increase_period`, and every `byte_counter` bytes.
    """

    rate: float
    deadline: float

    def __init__(
        self,
        line: Line,
        gain: float = 1 / 16,
        alpha_period: Microseconds | None = None,
        cut_interval: Microseconds | None = None,
        increase_period: Microseconds | None = None,
        byte_counter: Bytes = 2_000_000,
        fast_steps: int = 1,
        additive: BitsPerSecond | None = None,
        hyper: BitsPerSecond | None = None,
        keep_target: bool = False,
        defer: bool = False,
    ) -> None:
        """What is left out follows from the line's rate and RTT.

        With `keep_target`, as on NVIDIA's NICs, back-to-back cuts leave the target rate alone.
        With `defer`, as in HPCC's simulator, a notification within `cut_interval` of a cut brings
        another when that interval ends. Otherwise it only raises alpha.
        """
        super().__init__(line)
        if not 0 < gain <= 1 or byte_counter < 1:
            raise ValueError("gain must be above 0 and at most 1, and byte_counter at least 1")
        if 0 in (alpha_period, increase_period):
            raise ValueError("alpha_period and increase_period must be above 0")
        self.gain = gain
        self.alpha_period = alpha_period or line.base_rtt / 4
        self.cut_interval = line.base_rtt if cut_interval is None else cut_interval
        self.increase_period = increase_period or 2 * line.base_rtt
        self.byte_counter = byte_counter
        self.fast_steps = fast_steps
        self.additive = line.rate / 100 if additive is None else additive * BYTES_PER_US
        self.hyper = line.rate / 25 if hyper is None else hyper * BYTES_PER_US
        self.keep_target = keep_target
        self.defer = defer
        self.target = self.rate
        self.alpha = 1.0
        # When the current alpha period began, and whether it has had a notification.
        self.alpha_since: float | None = None
        self.notified = False
        self.cut_at = -math.inf
        # When a deferred cut and the timer's next increase are due. `deadline` is the earlier.
        self.cut_due: float = math.inf
        self.increase_due: float = math.inf
        # Increases since the last cut, and bytes since the last increase that bytes caused.
        self.steps = self.bytes = 0

    def on_notified(self, *, now: float) -> None:
        self.expire(now)
        self.update_alpha(now)
        self.notified = True
        if now - self.cut_at >= self.cut_interval:
            self.cut(now)
        elif self.defer:
            self.cut_due = self.cut_at + self.cut_interval
            self.deadline = min(self.cut_due, self.increase_due)

    def cut(self, now: float) -> None:
        """Lower the rate, and begin its recovery afresh."""
        if self.steps or not self.keep_target:
            self.target = self.rate
        self.rate = max(self.line.rate / 1000, self.rate * (1 - self.alpha / 2))
        self.cut_at, self.steps, self.bytes = now, 0, 0
        self.cut_due = math.inf
        self.deadline = self.increase_due = now + self.increase_period

    def update_alpha(self, now: float) -> None:
        """Alpha is needed only at a cut, so its periods are caught up with here."""
        if self.alpha_since is None:
            self.alpha_since = now
        elif periods := int((now - self.alpha_since) / self.alpha_period):
            self.alpha = (1 - self.gain) * self.alpha + self.gain * self.notified
            self.alpha *= (1 - self.gain) ** (periods - 1)
            self.alpha_since += periods * self.alpha_period
            self.notified = False

    def on_packet_sent(self, *, size: int, now: float) -> None:
        self.bytes += size
        if self.bytes >= self.byte_counter and self.rate < self.line.rate:
            self.bytes = 0
            self.increase()

    def expire(self, now: float) -> None:
        while now >= self.deadline:
            if self.cut_due <= self.increase_due:
                self.update_alpha(self.cut_due)
                self.cut(self.cut_due)
            else:
                self.increase_due += self.increase_period
                self.increase()

    def increase(self) -> None:
        """After `fast_steps` the target grows too: by `additive`, and after as many by `hyper`."""
        self.steps += 1
        if self.steps > self.fast_steps:
            step = self.additive if self.steps <= 2 * self.fast_steps else self.hyper
            self.target = min(self.line.rate, self.target + step)
        self.rate = (self.rate + self.target) / 2
        if self.rate > 0.999 * self.line.rate:
            self.rate, self.increase_due = self.line.rate, math.inf
        self.deadline = min(self.cut_due, self.increase_due)
