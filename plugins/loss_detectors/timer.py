"""No fast detection: every loss waits for the NIC's `loss_delay` or `timeout`."""

from spraylab.plugin import LossDetector


class Timer(LossDetector):
    """Overrides no hook. It sends no needless packet unless a queue is longer than was allowed."""
