"""The totals that stand in for the dropped rows of a partial packet log.

`condenser` counts them as a run goes. For a full log, `analysis.tallies` works the same totals out.
"""

from collections.abc import Callable, Sequence
from typing import Final, NamedTuple

# Each table's columns, with their `struct` codes. A time that never came is stored as -1.
COLUMNS: Final = {
    # What was sent on each path of each connection, and what arrived.
    "routes": {
        **dict.fromkeys(("source", "destination", "ev", "sent", "arrived"), "q"),
        **dict.fromkeys(("data_sent", "data_arrived", "trimmed_last_hop"), "q"),
        **dict.fromkeys(("sent_us", "arrived_us", "data_sent_us", "placed_us"), "d"),
    },
    # Each connection's payload, from `time_us` until a fault next began or ended.
    "placements": {"source": "q", "destination": "q", "time_us": "d", "payload": "q"},
    # Each plane's payload, in equal bins of time.
    "timeline": {"plane": "q", "start_us": "d", "end_us": "d", "payload": "q"},
}

# A bin of fewer frames would show only where their edges fell.
FRAMES_A_BIN: Final = 12


class Rules(NamedTuple):
    """What a condenser needs to know of its run. Times are in microseconds."""

    planes: int
    # The bytes of a data frame between two hosts that are not payload.
    overhead: Callable[[int, int], int]
    # The instants at which a fault begins or ends, in order.
    edges: Sequence[float]
    least_bin: float
    # How long a placed packet is remembered, in case it is sent again.
    memory: float
    # How long a packet may take to arrive. The rows of a slower one are merely kept.
    patience: float
