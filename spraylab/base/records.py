"""What hosts and switches write down as they run. Analysis knows only what is here."""

import struct
from dataclasses import dataclass
from typing import Final, NamedTuple

# A frame's kind and fate are stored as positions in these lists.
FRAME_KINDS: Final = (
    "data", "sack", "nack", "ack", "probe", "port_status", "ev_probe", "endpoint_response", "cnp",
    "control",
)  # fmt: skip
DATA: Final = 0
SACK: Final = 1
NACK: Final = 2
ACK: Final = 3
PROBE: Final = 4
PORT_STATUS: Final = 5
EV_PROBE: Final = 6
ENDPOINT_RESPONSE: Final = 7
CNP: Final = 8
CONTROL: Final = 9

FRAME_EVENTS: Final = (
    "sent",
    "received",
    "placed",
    "duplicate",
    "trimmed",
    "trimmed_last_hop",
    "discarded",
)
SENT: Final = 0
RECEIVED: Final = 1
PLACED: Final = 2
DUPLICATE: Final = 3
TRIMMED: Final = 4
TRIMMED_LAST_HOP: Final = 5
DISCARDED: Final = 6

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
    """One record of a host's capture: a `CAPTURE_RECORD`, then the frame's first `snap` bytes."""
    kept = frame[:snap]
    return CAPTURE_RECORD.pack(time, plane, sent, len(frame), len(kept)) + kept


# The milestone of a rank that has computed what follows its last phase.
FINISHED: Final = "finished"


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
    value: float | None = None  # of a plug-in's `series`, or a message's bytes of flags
    queue_pair: int | None = None  # where MRC has several to the peer


# A host numbers its live phases from here. The run's tables have one number for each instead.
FIRST_LIVE_PHASE: Final = 1 << 28


class LivePhase(NamedTuple):
    """A phase that a live rank has begun. Ranks that give one `key` in one `parent` share it."""

    phase: int
    # The planned phase that stands for the whole program.
    parent: int
    key: str
    name: str
    entered_us: float
    # Only a call has these, as `PhaseFacts` does.
    operation: str | None = None
    algorithm: str | None = None
    ranks: int | None = None
    size: int | None = None
    steps: int | None = None
    nccl_algorithm: str | None = None
    protocol: str | None = None
    channels: int | None = None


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


# The P4 program's counters. Each is indexed by port.
DROP_COUNTERS: Final = (
    "drop_fault_in", "drop_fault_out", "drop_malformed", "drop_hop_limit", "drop_bad_segment",
    "drop_no_route", "drop_queue_full",
)  # fmt: skip
PORT_COUNTERS: Final = ("rx", "tx", "enqueued", "dequeued", "marked", "trimmed", *DROP_COUNTERS)
# The copies that it has made. A program may lack this one.
CREATED: Final = "created"
