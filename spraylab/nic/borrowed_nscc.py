"""NSCC as a plug-in sees it, so that one can build on it."""

from spraylab.nic.congestion import Line, WindowController
from spraylab.nic.mrc import nscc


class Nscc(WindowController):
    """MRC's own congestion control, with the constants under the scenario's `nic.nscc`.

    Subclass it to change one rule, or keep an instance and pass it the hooks that it should hear:

        class Patient(Nscc):
            def on_last_hop_trim(self, *, size, in_flight, now):
                pass
    """

    def __init__(self, line: Line) -> None:
        assert line.nscc
        self._nscc = nscc.Nscc(line, line.nscc)
        self.line = line

    @property
    def window(self) -> float:
        """The same that NSCC steers, so setting it moves NSCC's."""
        return self._nscc.window

    @window.setter
    def window(self, size: float) -> None:
        self._nscc.window = size

    def on_packets_acked(
        self, *, size: int, rtt: float, marked: bool, in_flight: int, now: float, hold: bool = False
    ) -> None:
        self._nscc.on_packets_acked(size, rtt, marked, in_flight, now, hold)

    def on_packet_trimmed(self, *, size: int, in_flight: int, now: float) -> None:
        self._nscc.on_packet_trimmed(size, in_flight, now)

    def on_packet_lost(self, *, size: int, now: float) -> None:
        self._nscc.on_packet_lost(size, now)

    def on_penalty(
        self, *, penalty: int, restore: bool, size: int, in_flight: int, now: float
    ) -> None:
        self._nscc.on_penalty(penalty, restore, size, in_flight, now)
