"""The interfaces of congestion controllers, which decide how fast a queue pair may send.

Each queue pair has an instance of its own. Times are in microseconds, sizes in bytes, and rates in
bytes a microsecond. Further arguments of a plug-in's `__init__` are scenario keys.
"""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any, ClassVar, Protocol

from spraylab.nic.config import NsccConfig
from spraylab.nic.paths import Path
from spraylab.wire.tag import Tag


class _QueuePair(Protocol):
    def backlog(self) -> int: ...
    def set_stopped(self, stopped: bool) -> None: ...
    def send_fields(self, fields: Sequence[int]) -> None: ...


@dataclass(frozen=True, slots=True)
class Line:
    """What a controller is told of its queue pair.

    - `rate`: the most that it could send. That is all ports together under MRC, and one under RoCE.
    - `base_rtt`: the round-trip time (RTT) of the fabric when it is idle.
    - `packet`: a full packet, as it counts against a window or a rate.
    - `log(name, value, now)`: adds a row to the run's `series` table.
    - `host`, `peer`: the numbers of its own host and the other. `queue_pair` says which of several
      MRC queue pairs to that peer it is, or else is None.
    - `shared`: one dictionary for the whole NIC, which its other queue pairs and any `Receiver`
      have too.

    `backlog`, `stop`, `resume` and `send` are for MRC only.
    """

    rate: float
    base_rtt: float
    packet: int
    log: Callable[[str, float, float], None]
    host: int = 0
    peer: int = 0
    queue_pair: int | None = None
    shared: dict[Any, Any] = field(default_factory=dict, compare=False)
    nscc: NsccConfig | None = None
    _pair: _QueuePair | None = field(default=None, compare=False, repr=False)

    def _mrc(self) -> _QueuePair:
        if self._pair is None:
            raise RuntimeError("only a WindowController, under MRC, can do that")
        return self._pair

    @property
    def backlog(self) -> int:
        """The bytes that wait to be sent, for the first time or again."""
        return self._mrc().backlog()

    def stop(self) -> None:
        """Send no data, not even a resend, until `resume`. No window can do that."""
        self._mrc().set_stopped(True)

    def resume(self) -> None:
        """Undo `stop`."""
        self._mrc().set_stopped(False)

    def send(self, *fields: int) -> None:
        """Send the peer's `Receiver` a control packet, with up to 8 fields of 32 bits."""
        self._mrc().send_fields(fields)

    def __deepcopy__(self, memo: object) -> "Line":
        """A copy of a controller still steers the same queue pair."""
        return self


class WindowController:
    """The base of a controller for MRC: set `self.window`, in bytes, from the hooks.

    The NIC sends while another packet fits in the window, or when none is in flight. The window
    starts at one bandwidth-delay product. Override only the hooks that you need:

        class Halving(WindowController):
            def on_packet_trimmed(self, *, size, in_flight, now):
                self.window = max(self.line.packet, self.window / 2)

    For a timer, override `expire` and set `self.deadline`. The same file may define a `Receiver`.
    """

    # The signals that it wants the switches to write, as under a scenario's `telemetry`.
    telemetry: ClassVar[Sequence[str]] = ()
    # How many fields `write_fields` puts on every data packet, up to 8.
    data_fields: ClassVar[int] = 0
    deadline = math.inf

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

    def on_last_hop_trim(self, *, size: int, in_flight: int, now: float) -> None:
        """The same, on the link to the receiver. By default it calls `on_packet_trimmed`."""
        self.on_packet_trimmed(size=size, in_flight=in_flight, now=now)

    def on_packet_lost(self, *, size: int, now: float) -> None:
        """Nothing was heard of a packet in time, so it is given up for lost and resent."""

    def on_backlog(self, *, now: float) -> None:
        """`line.backlog` has grown, by a new message or a packet that must be resent."""

    def on_packet_sent(self, *, size: int, now: float) -> None:
        """A port has taken a data packet of `size` bytes, new or resent."""

    def write_fields(self, *, now: float) -> Sequence[int]:
        """Follows `on_packet_sent`. Return that packet's `data_fields` numbers, each of 32 bits."""
        return ()

    def on_sack_fields(self, *, fields: tuple[int, ...], now: float) -> None:
        """The `Receiver` put these on a SACK. `on_packets_acked` follows."""

    def on_control(self, *, fields: tuple[int, ...], now: float) -> None:
        """The `Receiver` sent a control packet."""

    def on_tag(self, *, path: Path, tag: Tag, now: float) -> None:
        """A SACK has echoed what the switches wrote into a packet on this path."""

    def on_notice(self, *, path: Path, tag: Tag | None, now: float) -> None:
        """A switch has sent back the headers of a packet on this path, with any tag that it had."""

    def expire(self, now: float) -> None:
        """`deadline` has come, and must now be moved past `now`, or to `math.inf`."""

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
