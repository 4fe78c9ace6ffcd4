"""The interface of a loss detector. Each MRC queue pair has one. Times are in microseconds."""

import math

from spraylab.nic.flight import Flight, SentProbe
from spraylab.nic.mrc.scoreboard import SackReport, Transmission
from spraylab.nic.paths import Path


class LossDetector:
    """The base of a loss detector, which gives packets up sooner than the NIC's timers would.

    MRC 7.4.5 demands such fast detection and leaves its algorithm open. The timers `loss_delay`
    and `timeout` always stand behind it. Override the hooks that you need, and act through
    `self.flight`. For a timer, set `self.deadline`. This one gives up a packet that 50 later ones
    have overtaken:

        class Threshold(LossDetector):
            def on_sack(self, sack, now):
                for packet in self.flight.unacked():
                    if not packet.losses and packet.serial + 50 < sack.newest_delivered:
                        self.flight.declare_lost(packet)
    """

    def __init__(self, flight: Flight) -> None:
        self.flight = flight
        self.deadline = math.inf

    def on_sent(self, packet: Transmission, now: float) -> None:
        """A data packet has left, for the first time or again."""

    def on_sack(self, sack: SackReport, now: float) -> None:
        """A SACK has come, and the packets that it acknowledges are no longer in flight.

        The NIC uses the same `sack` for the next one, so keep its values and not the object.
        """

    def on_trim(self, packet: Transmission, now: float) -> None:
        """A full queue has cut a packet down. The NIC will send it again by itself."""

    def on_probe_answered(self, probe: SentProbe, now: float) -> None:
        """One of `flight.probe`'s has been answered. The answer is a SACK, so `on_sack` follows."""

    def on_timeout(self, path: Path, silent: bool, now: float) -> None:
        """The NIC's `timeout` has run out for a packet on this path, or for its acknowledgement.

        `silent` is as for a selector.
        """

    def expire(self, now: float) -> None:
        """`deadline` has come, and must now be moved past `now`, or to `math.inf`."""
