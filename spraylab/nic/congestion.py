"""The interfaces of congestion controllers, which decide how fast a queue pair may send.

Each queue pair has an instance of its own. Times are in microseconds, sizes in bytes, and rates in
bytes a microsecond. Further arguments of a plug-in's `__init__` are scenario keys.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass


@dataclass(frozen=True, slots=True)
class Line:
    """What a controller is told of its queue pair.

    - `rate`: the most that it could send. That is all ports together under MRC, and one under RoCE.
    - `base_rtt`: the round-trip time (RTT) of the fabric when it is idle.
    - `packet`: a full packet, as it counts against a window or a rate.
    - `log(name, value, now)`: adds a row to the run's `series` table.
    """

    rate: float
    base_rtt: float
    packet: int
    log: Callable[[str, float, float], None]


class WindowController:
    """The base of a controller for MRC: set `self.window`, in bytes, from the hooks.

    The NIC sends while another packet fits in the window, or when none is in flight. The window
    starts at one bandwidth-delay product. Override only the hooks that you need:

        class Halving(WindowController):
            def on_packet_trimmed(self, *, size, in_flight, now):
                self.window = max(self.line.packet, self.window / 2)
    """

    _before_penalty: float | None = None

    def __init__(self, line: Line) -> None:
        self.line = line
        self.window = line.rate * line.base_rtt

    def on_packets_acked(
        self, *, size: int, rtt: float, marked: bool, in_flight: int, now: float, hold: bool = False
    ) -> None:
        """A selective acknowledgement (SACK) has reported `size` new bytes, which may be 0.

        `rtt` and the ECN mark are those of the packet that caused it. `in_flight` is what remains
        unacknowledged. `hold` forbids growth, while the receiver is applying a penalty.
        """

    def on_packet_trimmed(self, *, size: int, in_flight: int, now: float) -> None:
        """A full queue cut a packet of `size` bytes down to its headers. It will be resent."""

    def on_packet_lost(self, *, size: int, now: float) -> None:
        """Nothing was heard of a packet in time, so it is given up for lost and resent."""

    def on_penalty(
        self, *, penalty: int, restore: bool, size: int, in_flight: int, now: float
    ) -> None:
        """The receiver asks for a smaller window, or relents (MRC 7.5.1).

        `penalty` is in 128ths of the `size` that it acknowledged. `restore` asks for the window of
        before the penalty. A receiver asks only if `nic.memory_rate` is set. Unless you override
        this, the window obeys as NSCC's does.
        """
        if penalty:
            self._before_penalty = self._before_penalty or self.window
            self.window = max(self.line.packet, min(self.window, in_flight) - penalty * size / 128)
        elif restore and self._before_penalty:
            self.window, self._before_penalty = self._before_penalty, None


class RateController:
    """The base of a controller for RoCE: set `self.rate`, above 0, from the hooks.

    The NIC paces the queue pair at that rate, which starts at the line's. For a timer, set
    `self.deadline`:

        class BackOff(RateController):
            def on_notified(self, *, now):
                self.rate, self.deadline = self.line.rate / 2, now + 50

            def expire(self, now):
                self.rate, self.deadline = self.line.rate, math.inf
    """

    def __init__(self, line: Line) -> None:
        self.line = line
        self.rate = line.rate
        self.deadline = math.inf

    def on_packet_sent(self, *, size: int, now: float) -> None:
        """The port has taken a data frame of `size` bytes, new or resent."""

    def on_packets_acked(self, *, size: int, rtt: float | None, now: float) -> None:
        """An ACK covers `size` new bytes. `rtt` is None if its packet was sent more than once."""

    def on_notified(self, *, now: float) -> None:
        """The receiver has seen an ECN mark, and sent a congestion notification."""

    def expire(self, now: float) -> None:
        """`deadline` has come, and must now be moved past `now`, or to `math.inf`.

        It is kept only while the queue pair has work, so this may be called late.
        """
