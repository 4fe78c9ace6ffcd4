"""What one host writes down as it runs, held in memory until its engine moves it to disk."""

from collections.abc import Sequence
from dataclasses import asdict
from typing import Any

from spraylab.base.primitives.native import grow, set_word, store_double, store_little, word
from spraylab.base.records import FRAME_RECORD, Event, LivePhase, ProbeRecord, captured
from spraylab.base.time import microseconds

_TOTALS = (
    "data_sent", "data_resent", "data_received", "trims_received", "data_discarded",
    "pauses_received", "bytes_delivered", "bytes_checked", "bytes_corrupt", "bytes_placed_twice",
)  # fmt: skip


class PortCounters:
    """What one NIC port has sent and received. Pause frames are not counted."""

    frames_sent: int = 0
    frames_received: int = 0
    # Frames that the kernel would not send, because their interface had just gone down.
    frames_refused: int = 0
    bytes_sent: int = 0
    # How long it had a frame that it was allowed to send, and had not finished sending.
    busy_ps: int = 0


class PathCounters:
    """The round-trip times that one path's acknowledgements gave, in microseconds."""

    def __init__(self) -> None:
        self.answers = self.marked = 0
        self.least_us = self.total_us = 0.0
        # For how long some packet is known to have been waiting on it.
        self.waited_us = 0.0
        self._answered_us = self._last_us = 0.0

    def count(self, rtt: float, marked: bool, now: float) -> None:
        """An acknowledgement has come."""
        if rtt < self.least_us or not self.answers:
            self.least_us = rtt
        self.answers += 1
        self.marked += marked
        self.total_us += rtt
        # One long time may be a stale timestamp's, so it takes two in a row to show a queue.
        wait = max(0.0, min(rtt, self._last_us) - self.least_us)
        self.waited_us += min(wait, now - self._answered_us)
        self._answered_us, self._last_us = now, rtt


class HostCounters:
    """One host's totals. `data_` counts are of packets, and `garbage` is by reason."""

    def __init__(self, ports: int) -> None:
        self.ports = [PortCounters() for _ in range(ports)]
        # By peer and EV, for those that have been answered.
        self.paths: dict[tuple[int, int], PathCounters] = {}
        self.data_sent = self.data_resent = self.data_received = self.trims_received = 0
        # RoCE's packets that arrived out of order, and MRC's that the NIC had no room for.
        self.data_discarded = 0
        self.pauses_received = 0
        self.bytes_delivered = self.bytes_corrupt = self.bytes_placed_twice = 0
        # Those that were compared with what was sent: a hollow frame has none to compare.
        self.bytes_checked = 0
        self.garbage: dict[str, int] = {}
        self.open_probes: dict[int, ProbeRecord] = {}
        # How many packets were placed at each depth.
        self._depths = 16
        self._reordering = memoryview(bytearray(8 * self._depths)).cast("q")

    def count_placed(self, depth: int) -> None:
        """A packet was placed so many PSNs behind the highest that had arrived."""
        while depth >= self._depths:
            wider = bytearray(self._reordering) + bytes(8 * self._depths)
            self._reordering, self._depths = memoryview(wider).cast("q"), 2 * self._depths
        set_word(self._reordering, depth, word(self._reordering, depth) + 1)

    def as_dict(self) -> dict[str, Any]:
        """Plain data, for the spool."""
        plain: dict[str, Any] = {name: getattr(self, name) for name in _TOTALS}
        for name in ("frames_sent", "frames_received", "frames_refused", "bytes_sent", "busy_ps"):
            plain[name] = [getattr(port, name) for port in self.ports]
        path: PathCounters
        plain["paths"] = rows = list[float]()
        for key, path in self.paths.items():
            rows += key
            rows += (path.answers, path.marked)
            # Whole nanoseconds are far quicker to store than floats.
            rows += (int(path.least_us * 1e3), int(path.total_us * 1e3), int(path.waited_us * 1e3))
        plain["reordering"] = {depth: n for depth, n in enumerate(self._reordering) if n}
        plain["garbage"] = self.garbage
        plain["open_probes"] = {key: asdict(probe) for key, probe in self.open_probes.items()}
        return plain


class HostLog:
    """One host's packet log, events, probe records, captured frames and counters.

    Times that it is given are in picoseconds, and it stores microseconds.
    """

    def __init__(self, ports: int, keeps_frames: bool = True, snaps: Sequence[int] = ()) -> None:
        """`snaps` says, for each port, how much of each frame to capture."""
        self.snaps = list(snaps) or [0] * ports
        self.captures = bytearray()
        self.keeps_frames = keeps_frames
        self.frames = bytearray()
        self.events: list[Event] = []
        self.probes: list[ProbeRecord] = []
        self.live_phases: list[LivePhase] = []
        self.counters = HostCounters(ports)
        self._row_bytes: int = FRAME_RECORD.size

    def frame(
        self, now: int, event: int, kind: int, peer: int, plane: int, ev: int, psn: int,
        timestamp: int, size: int, retransmission: bool, congested: bool, message: int,
    ) -> None:  # fmt: skip
        """Add a row to the packet log, in the order of `records.FRAME_COLUMNS`."""
        if not self.keeps_frames:
            return
        rows = self.frames
        at = store_double(rows, grow(rows, self._row_bytes), microseconds(now))
        at = store_little(rows, at, 7, event | kind << 8 | peer << 16 | plane << 48)
        at = store_little(rows, at, 8, ev | psn << 32)
        at = store_little(rows, at, 4, timestamp | min(size, 0xFFFF) << 16)
        at = store_little(rows, at, 2, retransmission | congested << 8)
        store_little(rows, at, 4, message)

    def take_frames(self) -> bytearray:
        """The rows logged since the last call."""
        rows, self.frames = self.frames, bytearray()
        return rows

    def capture(self, frame: bytes, now: int, plane: int, sent: bool) -> None:
        """Keep the start of a frame for a packet capture, if its port is being captured."""
        if self.snaps[plane]:
            self.captures += captured(frame, microseconds(now), plane, sent, self.snaps[plane])
