"""A congestion window as the requester sees it, whether it is NSCC's or a plug-in's."""

import math

from spraylab.base.plugin_errors import bad_attribute
from spraylab.nic.congestion import WindowController


class Window:
    """The hooks of `WindowController`, in the form that compiled code calls fastest."""

    def size(self) -> float:
        """How many bytes may be in flight: the cwnd of MRC 8.3.1."""
        raise NotImplementedError

    def on_packets_acked(
        self, size: int, rtt: float, marked: bool, in_flight: int, now: float, hold: bool
    ) -> None:
        """A SACK has come: OnACK in MRC Table 8-2."""
        raise NotImplementedError

    def on_packet_trimmed(self, size: int, in_flight: int, now: float) -> None:
        """A NACK has reported a trim: OnNACK there."""
        raise NotImplementedError

    def on_last_hop_trim(self, size: int, in_flight: int, now: float) -> None:
        """The same, on the link to the receiver."""
        self.on_packet_trimmed(size, in_flight, now)

    def on_packet_lost(self, size: int, now: float) -> None:
        """A packet is given up for lost: OnInferredLoss there."""
        raise NotImplementedError

    def on_penalty(
        self, penalty: int, restore: bool, size: int, in_flight: int, now: float
    ) -> None:
        """A SACK has asked for a smaller window, or relented (MRC 7.5.1)."""
        raise NotImplementedError


class PluginWindow(Window):
    """Passes arguments by keyword, as plug-ins expect."""

    def __init__(self, controller: WindowController) -> None:
        self._controller = controller

    def size(self) -> float:
        try:
            # Every number passes but NaN.
            if self._controller.window >= -math.inf:
                return self._controller.window
        except (AttributeError, TypeError):
            pass
        raise bad_attribute(self._controller, "window", "a number of bytes")

    def on_packets_acked(
        self, size: int, rtt: float, marked: bool, in_flight: int, now: float, hold: bool
    ) -> None:
        self._controller.on_packets_acked(
            size=size, rtt=rtt, marked=marked, in_flight=in_flight, now=now, hold=hold
        )

    def on_packet_trimmed(self, size: int, in_flight: int, now: float) -> None:
        self._controller.on_packet_trimmed(size=size, in_flight=in_flight, now=now)

    def on_last_hop_trim(self, size: int, in_flight: int, now: float) -> None:
        self._controller.on_last_hop_trim(size=size, in_flight=in_flight, now=now)

    def on_packet_lost(self, size: int, now: float) -> None:
        self._controller.on_packet_lost(size=size, now=now)

    def on_penalty(
        self, penalty: int, restore: bool, size: int, in_flight: int, now: float
    ) -> None:
        self._controller.on_penalty(
            penalty=penalty, restore=restore, size=size, in_flight=in_flight, now=now
        )
