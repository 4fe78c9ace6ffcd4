"""What hosts and switches write down as they run. Analysis knows only what is here."""

import struct
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Final, NamedTuple

from spraylab.values.time import microseconds

# A frame's kind and fate are stored as positions in these lists.
FRAME_KINDS: Final = (
    "data", "sack", "nack", "ack", "probe", "port_status", "ev_probe", "endpoint_response", "cnp",
)  # fmt: skip
DATA, SACK, NACK, ACK, PROBE, PORT_STATUS, EV_PROBE, ENDPOINT_RESPONSE, CNP = range(
    len(FRAME_KINDS)
)

FRAME_EVENTS: Final = (
    "sent",
    "received",
    "placed",
    "duplicate",
    "trimmed",
    "trimmed_last_hop",
    "discarded",
)
SENT, RECEIVED, PLACED, DUPLICATE, TRIMMED, TRIMMED_LAST_HOP, DISCARDED = range(len(FRAME_EVENTS))

# Each column of the per-frame log, with its `struct` code.
FRAME_COLUMNS: Final = {
    "time_us": "d",
    "event": "B",
    "kind": "B",
    "peer": "I",
    "plane": "B",
    "ev": "I",
    "psn": "I",
    "timestamp": "H",
    "bytes": "H",
    "retransmission": "?",
    "congested": "?",
    "message": "I",
}
FRAME_RECORD: Final = struct.Struct("<" + "".join(FRAME_COLUMNS.values()))

# Time, plane, whether it was sent, its length, and how many of its bytes follow.
CAPTURE_RECORD: Final = struct.Struct("<dB?HH")


def captured(frame: bytes, time: float, plane: int, sent: bool, snap: int) -> bytes:
    kept = frame[:snap]
    return CAPTURE_RECORD.pack(time, plane, sent, len(frame), len(kept)) + kept


class Event(NamedTuple):
    """Something rarer than a frame: a path retired, a port lost, a phase begun."""

    time_us: float
    kind: str
    peer: int | None = None
    plane: int | None = None
    ev: int | None = None
    phase: int | None = None
    message: int | None = None
    bytes: int | None = None
    detail: str | None = None
    sent_us: float | None = None  # of the packet that a `loss` gives up on
    value: float | None = None  # of a plug-in's `series`


@dataclass(slots=True)
class ProbeRecord:
    """One rank's own view of one collective. Counts are of messages to and from other hosts."""

    rank: int
    communicator: str
    counter: int
    signature: str
    entered_us: float
    progress_us: float
    # How long it computed first.
    gap_us: float = 0.0
    duration_us: float | None = None
    sends_posted: int = 0
    sends: int = 0
    receives: int = 0
    bytes_sent: int = 0
    bytes_received: int = 0
    # The time with a message under way.
    sending_us: float = 0.0


@dataclass(slots=True)
class HostCounters:
    frames_sent: list[int]
    frames_received: list[int]
    # Frames that the kernel would not send, because their interface had just gone down.
    frames_refused: list[int]
    data_sent: int = 0
    data_resent: int = 0
    data_received: int = 0
    trims_received: int = 0
    # RoCE packets that arrived out of order.
    data_discarded: int = 0
    pauses_received: int = 0
    bytes_delivered: int = 0
    bytes_corrupt: int = 0
    bytes_placed_twice: int = 0
    # How many packets were placed so many PSNs behind the highest that had arrived.
    reordering: dict[int, int] = field(default_factory=dict)
    garbage: dict[str, int] = field(default_factory=dict)
    open_probes: dict[int, ProbeRecord] = field(default_factory=dict)


class HostLog:
    """Collects one host's records in memory, until its engine moves them to disk."""

    def __init__(self, ports: int, keeps_frames: bool = True, snaps: Sequence[int] = ()) -> None:
        """`snaps` says, for each port, how much of each frame to capture."""
        self.snaps = snaps if any(snaps) else ()
        self.captures = bytearray()
        self.bytes_sent = [0] * ports
        self.keeps_frames = keeps_frames
        self.frames = bytearray()
        self.events: list[Event] = []
        self.probes: list[ProbeRecord] = []
        self.counters = HostCounters([0] * ports, [0] * ports, [0] * ports)

    def frame(
        self, now: int, event: int, kind: int, peer: int, plane: int, ev: int, psn: int,
        timestamp: int, size: int, retransmission: int, congested: bool, message: int,
    ) -> None:  # fmt: skip
        """Add a row to the packet log. `now` is in picoseconds."""
        self.frames += FRAME_RECORD.pack(
            microseconds(now), event, kind, peer, plane, ev, psn, timestamp, size, retransmission,
            congested, message,
        )  # fmt: skip

    def capture(self, frame: bytes, time: float, plane: int, sent: bool) -> None:
        if self.snaps and self.snaps[plane]:
            self.captures += captured(frame, time, plane, sent, self.snaps[plane])


# The P4 program's counters. Each is indexed by port.
DROP_COUNTERS: Final = (
    "drop_fault_in", "drop_fault_out", "drop_malformed", "drop_hop_limit", "drop_bad_segment",
    "drop_no_route", "drop_queue_full",
)  # fmt: skip
PORT_COUNTERS: Final = ("rx", "tx", "enqueued", "dequeued", "marked", "trimmed", *DROP_COUNTERS)
