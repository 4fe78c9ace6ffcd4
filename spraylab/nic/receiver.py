"""The interface of a congestion plug-in's receiving half. Units are as in `congestion`."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, Protocol


class _Ports(Protocol):
    def rate(self) -> float: ...
    def other_bytes(self) -> int: ...


@dataclass(frozen=True)
class Downlink:
    """What a `Receiver` is told of its NIC.

    - `host`: its own number.
    - `shared`: one dictionary for the whole NIC. Its senders' controllers have it as `line.shared`.
    - `base_rtt`, `packet`, `log`: as for a `Line`.
    """

    host: int
    shared: dict[Any, Any]
    base_rtt: float
    packet: int
    log: Callable[[str, float, float], None]
    _ports: _Ports

    @property
    def rate(self) -> float:
        """Of all the ports that are up now."""
        return self._ports.rate()

    @property
    def other_bytes(self) -> int:
        """The wire bytes so far of all that arrived but whole data packets: trims and feedback."""
        return self._ports.other_bytes()


@dataclass(eq=False)
class Sender:
    """A queue pair that sends to this NIC. It is always the same object, so it can be a key.

    - `host`, `queue_pair`: which it is. The second is None unless that host has several.
    - `base_rtt`: of the paths to it.
    - `frame`: the wire bytes of its full packets, each of which counts as `packet` bytes.
    - `backlog`: the bytes that it had yet to send, going by its packet that came last.
    - `send(*fields)`: sends its controller a control packet, with up to 8 fields of 32 bits.
    """

    host: int
    queue_pair: int | None
    base_rtt: float
    frame: int
    send: Callable[..., None]
    backlog: int = 0


class Receiver:
    """The base of the receiving half of a congestion plug-in for MRC. Each NIC has one.

    Define it in the same file as the `WindowController`. The two halves talk only through packets,
    which take wire time and may be lost, repeated or reordered. For a timer, set `self.deadline`.
    This one tells each sender how many there are, on every SACK:

        class Counting(Receiver):
            def __init__(self, downlink):
                super().__init__(downlink)
                self.senders = set()

            def on_data(self, *, sender, size, fields, marked, now):
                self.senders.add(sender)

            def write_fields(self, *, sender, now):
                return [len(self.senders)]
    """

    deadline = math.inf

    def __init__(self, downlink: Downlink) -> None:
        self.downlink = downlink

    def on_data(
        self, *, sender: Sender, size: int, fields: tuple[int, ...], marked: bool, now: float
    ) -> None:
        """A data packet of `size` bytes has arrived whole, perhaps not for the first time."""

    def on_trim(
        self, *, sender: Sender, size: int, fields: tuple[int, ...], last_hop: bool, now: float
    ) -> None:
        """Only the headers of a packet of `size` bytes have arrived. The NIC asks for it again.

        `fields` is empty if the switch's program cut those off too.
        """

    def on_control(self, *, sender: Sender, fields: tuple[int, ...], now: float) -> None:
        """The sender's controller called `line.send`."""

    def write_fields(self, *, sender: Sender, now: float) -> Sequence[int]:
        """A SACK is leaving for this sender. Return up to 8 fields of 32 bits to put on it."""
        return ()

    def expire(self, now: float) -> None:
        """`deadline` has come, and must now be moved past `now`, or to `math.inf`."""
