"""The NIC's side of a loss detector."""

import math
from typing import Any

from spraylab.base.plugin_errors import bad_attribute, hook_error
from spraylab.base.time import NEVER, PS_PER_US, microseconds
from spraylab.nic.loss_detector import LossDetector
from spraylab.nic.mrc.scoreboard import SackReport, Transmission


class Detection:
    """Calls a detector's busy hooks only if it has them, and keeps its deadline in picoseconds."""

    def __init__(self, detector: LossDetector) -> None:
        self.detector = detector
        self._on_sent = _overridden(detector, "on_sent")
        self._on_sack = _overridden(detector, "on_sack")
        self.deadline = NEVER
        self._deadline_us: float = math.inf
        self.read_deadline()

    def on_sent(self, sent: Transmission) -> None:
        """As `LossDetector.on_sent`."""
        if self._on_sent is not None:
            self._on_sent(sent, sent.sent_us)
            self.read_deadline()

    def on_sack(self, report: SackReport, now_us: float) -> None:
        """As `LossDetector.on_sack`. It also follows up the other hooks that a SACK calls."""
        if self._on_sack is not None:
            self._on_sack(report, now_us)
        self.read_deadline()

    def expire(self, now: int) -> None:
        """Calls the detector if its deadline has come."""
        self.read_deadline()
        if now >= self.deadline:
            # Rounding must not make its own deadline look as if it were yet to come.
            now_us = max(microseconds(now), self._deadline_us)
            self.detector.expire(now_us)
            self.read_deadline()
            if self._deadline_us <= now_us:
                raise hook_error(self.detector, "expire", "must move `deadline` past `now`")
            self.deadline = max(self.deadline, now + 1)

    def read_deadline(self) -> None:
        """Call after any hook."""
        try:
            deadline: float = self.detector.deadline
            if deadline != self._deadline_us:
                is_near = not deadline >= NEVER / PS_PER_US
                self.deadline = math.ceil(max(deadline, 0.0) * PS_PER_US) if is_near else NEVER
                self._deadline_us = deadline
        except (AttributeError, TypeError, ValueError):
            raise bad_attribute(self.detector, "deadline", "a time, or math.inf") from None


def _overridden(detector: LossDetector, name: str) -> Any:
    hook = getattr(detector, name)
    return None if getattr(hook, "__func__", None) is getattr(LossDetector, name) else hook
