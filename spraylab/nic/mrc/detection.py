"""The NIC's side of a loss detector."""

from spraylab.nic.loss_detector import LossDetector
from spraylab.nic.mrc.scoreboard import SackReport, Transmission
from spraylab.nic.timer import PluginTimer, overridden


class Detection(PluginTimer):
    """Calls a detector's busy hooks only if it has them."""

    def __init__(self, detector: LossDetector) -> None:
        super().__init__(detector)
        self.detector = detector
        self._on_sent = overridden(detector, LossDetector, "on_sent")
        self._on_sack = overridden(detector, LossDetector, "on_sack")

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
