"""A queue pair's packets in flight: all that a loss detector sees of the NIC, and can do to it."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Final, Protocol

from spraylab.base.time import microseconds
from spraylab.nic.config import NicConfig
from spraylab.nic.mrc.scoreboard import Scoreboard, Transmission
from spraylab.nic.paths import Path, Paths
from spraylab.wire import frames

# A detector's probes have ids from here on, and reuse them after so many.
DETECTOR_PROBE_IDS: Final = 0xC000
_MOST_OPEN_PROBES: Final = 2048

# Takes the path, the probe's id, its DSCP, the BTH's flags and the time.
SendProbe = Callable[[Path, int, int, int, int], None]


@dataclass(frozen=True, slots=True)
class SentProbe:
    """A probe that left on `path` at `sent_us`, just after the transmission numbered `serial`."""

    path: Path
    sent_us: float
    serial: int
    urgent: bool


class _Requester(Protocol):
    board: Scoreboard
    # The time, in picoseconds, of the hook that is running.
    now: int

    def window(self) -> float: ...
    def is_busy(self) -> bool: ...
    def on_loss(self, sent: Transmission, silent: bool, now: int) -> None: ...
    def on_silence(self, path: Path, now: int) -> None: ...
    def resend(self, sent: Transmission, now: int) -> None: ...


class Flight:
    """A loss detector has it as `self.flight`, and may read:

    - `paths`: the queue pair's `Paths`, as its selector has them, with `base_rtt` and `rng`.
    - `ordered`: whether the packets of one path keep their order. They do not where switches
      choose a way for each packet or flowlet.
    - `sack_delay`: the longest that the peer leaves an arrival unreported.
    - `loss_delay`: the age at which the NIC itself gives up a packet that others have overtaken.
    - `packet`: the bytes that a full packet takes of the window.
    """

    def __init__(
        self, requester: _Requester, paths: Paths, config: NicConfig, packet: int, send: SendProbe
    ) -> None:
        self.paths = paths
        self.ordered = config.ordered
        self.sack_delay = config.sack_delay
        self.loss_delay = config.loss_delay
        self.packet = packet
        self._requester = requester
        self._send = send
        self._probes: dict[int, SentProbe] = {}
        self._probes_sent = 0
        # False while the queue pair, and so the detector, is being made.
        self.is_open = False

    @property
    def window(self) -> float:
        """The congestion window, in bytes."""
        return self._requester.window()

    @property
    def busy(self) -> bool:
        """Whether any message is unfinished."""
        return self._requester.is_busy()

    def unacked(self) -> list[Transmission]:
        """The packets in flight, in PSN order. The list is made anew, which takes time."""
        return [sent for sent in self._requester.board.all_unacked() if sent.in_flight]

    def declare_lost(self, packet: Transmission) -> None:
        """Send it again, as lost: the controller and selector are told, and a retry is spent.

        Its path is not thereby silent.
        """
        if packet.in_flight:
            self._requester.on_loss(packet, False, self._requester.now)

    def resend(self, packet: Transmission) -> None:
        """Send it again, to be safe. Neither its path nor the window is blamed."""
        if packet.in_flight:
            self._requester.resend(packet, self._requester.now)

    def declare_silent(self, path: Path) -> None:
        """Tell the selector that nothing gets through on this path, as a timeout there would."""
        self._check(path)
        self._requester.on_silence(path, self._requester.now)

    def probe(self, path: Path, *, urgent: bool = False, anxious: bool = False) -> SentProbe | None:
        """Ask for a SACK over this path (MRC 7.4.6). Returns None if the path may not be used.

        A probe queues behind the data, so its answer raises `path.newest_delivered` as a later
        packet would. An `urgent` one goes ahead of the data, and shows only that the path works. An
        `anxious` one tells the peer that its answers may be getting lost.
        """
        self._check(path)
        if not self.paths.may_use(path):
            return None
        now, probe_id = self._requester.now, self._probes_sent % _MOST_OPEN_PROBES
        self._probes_sent += 1
        probe = SentProbe(path, microseconds(now), self._requester.board.serial, urgent)
        self._probes[DETECTOR_PROBE_IDS + probe_id] = probe
        dscp = frames.DSCP_CONTROL if urgent else frames.DSCP_TRIMMABLE
        self._send(path, DETECTOR_PROBE_IDS + probe_id, dscp, frames.RETRANSMISSION * anxious, now)
        return probe

    def _check(self, path: object) -> None:
        """Compiled code would take either mistake on trust."""
        if not self.is_open:
            raise RuntimeError("it is too early for that; set `deadline`, and act from `expire`")
        if not isinstance(path, Path):
            raise TypeError(f"that takes a Path, not {path!r:.60}")

    def __deepcopy__(self, memo: object) -> "Flight":
        """A copy of a detector still watches the same queue pair."""
        return self

    # The rest is for the NIC.

    def take_probe(self, probe_id: int) -> SentProbe | None:
        """The probe that an answer names, unless it has been answered before."""
        return self._probes.pop(probe_id, None)
