"""NSCC, Ultra Ethernet's sender-side congestion control (UE 3.6.13), which MRC 8.2 adopts.

Sizes are nominal bytes, and times microseconds. The constants are stated for a 12 µs RTT at 100
Gb/s and scaled from there.
"""

import math
from typing import Final

from spraylab.nic.config import NsccConfig
from spraylab.nic.congestion import Line
from spraylab.nic.mrc.window import Window

_REFERENCE_RTT: Final = 12.0
_REFERENCE_BDP: Final = 150_000
_ADJUST_PACKETS: Final = 8
_DELAY_WEIGHT: Final = 0.0125


class Nscc(Window):
    """Steers the window so that queueing delay stays near a target.

    Each SACK's ECN mark and delay choose the step (MRC Table 8-1):

                     below the target        at or above it
        no mark      proportional increase   fair increase
        mark         none                    multiplicative decrease

    Two faster rules override these: fast increase, after a window's worth without delay, and quick
    adapt, when little gets through. Unlike in MRC 8.5, a NACK gives no RTT sample.
    """

    def __init__(self, line: Line, config: NsccConfig) -> None:
        rate: float = line.rate
        base_rtt: float = line.base_rtt
        packet: int = line.packet
        self._most_bdps: float = config.max_window
        self._gamma: float = config.gamma
        self._max_decrease: float = config.max_decrease
        self._quick_adapt_delay: float = config.quick_adapt_delay
        self._quick_adapt_gate: int = config.quick_adapt_gate
        self._latch: bool = config.latch
        self._rate = rate
        self._packet = packet
        self._period = self._base_rtt = base_rtt
        self._target: float = config.target_delay
        self._max_window: float = max(packet, config.max_window * rate * base_rtt)
        self.window = self._max_window

        scale = rate * base_rtt / _REFERENCE_BDP
        self._alpha = 4 * scale * packet / _REFERENCE_RTT
        self._fair_step: float = config.fair_increase * packet * scale
        self._eta: float = config.eta * packet * scale
        self._fast_scale: float = config.fast_increase * scale
        self._no_delay = base_rtt / _REFERENCE_RTT

        self._average_delay = 0.0
        self._increase = 0.0
        self._received = 0
        self._adjusted_at = 0.0
        self._decreased_at: float = -math.inf
        self._calm_bytes = 0
        self._is_fast = False
        self._before_penalty: float | None = None

        # Quick adapt.
        self._achieved = 0
        self._interval_end: float = -math.inf
        self._has_interval = False
        self._trim_pending = False
        self._to_ignore = 0

    def size(self) -> float:
        return self.window

    def on_packets_acked(
        self, size: int, rtt: float, marked: bool, in_flight: int, now: float, hold: bool
    ) -> None:
        self._received += size
        self._achieved += size
        self._to_ignore -= size
        self._sample(rtt)
        delay = rtt - self._base_rtt
        # A long delay without a mark is one slow path, not congestion.
        sample = 0.25 * self._base_rtt if delay > self._target and not marked else delay
        self._average_delay += _DELAY_WEIGHT * (sample - self._average_delay)
        if self._quick_adapt(marked, delay, in_flight, now):
            return
        if marked:
            if delay >= self._target:
                self._decrease(now)
        elif not hold:
            self._grow(size, delay)
        self._adjust(now)

    def on_packet_trimmed(self, size: int, in_flight: int, now: float) -> None:
        # A trimmed packet skips the queue, so its own RTT would hide the delay there.
        self._average_delay += _DELAY_WEIGHT * (self._period - self._average_delay)
        self._to_ignore -= size
        self._trim_pending = True
        if not self._quick_adapt(True, 0.0, in_flight, now):
            self._set_window(self.window - size)

    def on_packet_lost(self, size: int, now: float) -> None:
        self._to_ignore -= size
        self._set_window(self.window - size)

    def on_penalty(
        self, penalty: int, restore: bool, size: int, in_flight: int, now: float
    ) -> None:
        """The responder's flow control (MRC 7.5.1, UE 3.6.13.6)."""
        if penalty:
            self._before_penalty = self._before_penalty or self.window
            self._set_window(min(self.window, in_flight) - penalty * size / 128)
        elif restore and self._before_penalty:
            self._set_window(self._before_penalty)
            self._before_penalty = None

    def _set_window(self, window: float) -> None:
        self.window = max(float(self._packet), min(window, self._max_window))

    def _sample(self, rtt: float) -> None:
        if 0 < rtt < self._base_rtt:
            self._base_rtt = rtt
            self._max_window = max(self._packet, self._most_bdps * self._rate * rtt)

    def _grow(self, size: int, delay: float) -> None:
        if delay >= self._target:
            # One slow path is no reason to leave a latched fast increase.
            if not self._latch:
                self._calm_bytes = 0
            self._increase += self._fair_step * size
            return
        calm = delay < self._no_delay
        self._calm_bytes = self._calm_bytes + size if calm else 0
        self._is_fast = self._calm_bytes > self.window or (self._is_fast and calm and self._latch)
        if self._is_fast:
            self._set_window(self.window + size * self._fast_scale)
        else:
            self._increase += self._alpha * size * (self._target - delay)

    def _decrease(self, now: float) -> None:
        self._calm_bytes, self._is_fast = 0, False
        average = self._average_delay
        if average > self._target and now - self._decreased_at > self._base_rtt:
            cut = self._gamma * (average - self._target) / average
            self._set_window(self.window * (1 - min(cut, self._max_decrease)))
            self._decreased_at = now

    def _adjust(self, now: float) -> None:
        period_over = now - self._adjusted_at >= self._period
        if period_over or self._received > _ADJUST_PACKETS * self._packet:
            window = self.window + self._increase / self.window
            if period_over:
                window += self._eta
                self._adjusted_at = now
            self._set_window(window)
            self._increase, self._received = 0.0, 0

    def _quick_adapt(self, marked: bool, delay: float, in_flight: int, now: float) -> bool:
        """Drop the window to what got through lately. True if the feedback needs nothing more."""
        handled = marked and self._to_ignore > 0
        if not handled and now >= self._interval_end:
            congested = self._trim_pending or delay > self._quick_adapt_delay
            starved = self._achieved < self._max_window / (1 << self._quick_adapt_gate)
            if self._has_interval and congested and starved:
                self._set_window(self._achieved)
                self._to_ignore = in_flight
                self._trim_pending = False
                handled = True
            self._achieved, self._has_interval = 0, True
            self._interval_end = now + self._base_rtt + self._target
        if handled:
            self._increase, self._received = 0.0, 0
        return handled
