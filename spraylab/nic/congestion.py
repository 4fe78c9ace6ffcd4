"""The interfaces of congestion controllers. There is one for each queue pair.

Times are in microseconds, sizes in bytes, and rates in bytes a microsecond. Further arguments of a
plug-in's `__init__` are scenario keys.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass


@dataclass(frozen=True, slots=True)
class Line:
    """What a controller is told of its queue pair."""

    # The most that it could send.
    rate: float
    base_rtt: float
    # A full packet, as it counts against a window or a rate.
    packet: int
    # Adds a name, a value and the time to the run's `series` table.
    log: Callable[[str, float, float], None]


class WindowController:
    """For MRC, which sends while another packet fits in `window`, or when none is in flight."""

    def __init__(self, line: Line) -> None:
        self.line = line
        self.window = line.rate * line.base_rtt

    def on_packets_acked(
        self, *, size: int, rtt: float, marked: bool, in_flight: int, now: float, hold: bool = False
    ) -> None:
        """`hold` forbids growth, while the receiver is applying a penalty."""

    def on_packet_trimmed(self, *, size: int, in_flight: int, now: float) -> None:
        """A full queue cut the packet down."""

    def on_packet_lost(self, *, size: int, now: float) -> None:
        """The packet is given up for lost."""

    def on_penalty(
        self, *, penalty: int, restore: bool, size: int, in_flight: int, now: float
    ) -> None:
        """The receiver asks for a smaller window, in 128ths of what it acknowledged, or relents."""


class RateController:
    """For RoCE, which paces a queue pair at `rate` and calls `expire` at `deadline`."""

    def __init__(self, line: Line) -> None:
        self.line = line
        self.rate = line.rate
        self.deadline = math.inf

    def on_packet_sent(self, *, size: int, now: float) -> None:
        """The port has taken a data packet."""

    def on_packets_acked(self, *, size: int, rtt: float | None, now: float) -> None:
        """There is no RTT for a packet that was sent more than once."""

    def on_notified(self, *, now: float) -> None:
        """The receiver has seen an ECN mark, and sent a congestion notification."""

    def expire(self, now: float) -> None:
        """`deadline` has come. It is kept only while the queue pair has work, so may be late."""
