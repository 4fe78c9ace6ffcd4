"""For RoCE: no congestion control at all, which leaves it to PFC."""

from spraylab.plugin import RateController


class LineRate(RateController):
    """The base class never slows down."""
