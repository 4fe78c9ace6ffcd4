"""Fabric time: the wall clock, slowed by the dilation, from an epoch that all processes share."""

import time
from collections.abc import Sequence
from dataclasses import dataclass


@dataclass(frozen=True)
class FabricClock:
    epoch: float  # on the monotonic clock
    dilation: float

    def now(self) -> float:
        return self.at(time.monotonic())

    def at(self, monotonic: float) -> float:
        return self.span(monotonic - self.epoch)

    def span(self, seconds: float) -> float:
        """Fabric microseconds for so many wall seconds."""
        return seconds * 1e6 / self.dilation

    def seconds_until(self, fabric_us: float) -> float:
        return max(0.0, (fabric_us - self.now()) * self.dilation / 1e6)


def describe_lag(lags: Sequence[float]) -> dict[str, float]:
    ordered = sorted(lags) or [0.0]
    return {"p99_us": ordered[len(ordered) * 99 // 100], "max_us": ordered[-1]}
