"""Traffic that is decided as the run goes, by a program on each rank."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

from spraylab.workload.collectives import Algorithm
from spraylab.workload.costs import Costs
from spraylab.workload.work import UNTUNED, Tuning

# Any two of its ranks may talk, so what a run keeps grows with the square of their number.
MOST_LIVE_RANKS = 1024
# A connection takes some 40 kB. With more ranks than this, it is made only when it is first used.
MOST_CONNECTED_RANKS = 64
# How many rounds of live traffic a run can tell apart in its messages.
MOST_LIVE_ROUNDS = 1 << 14


@dataclass(frozen=True)
class Live:
    """`program` is given a rank's `host.live.library.Library`, and returns its `Program`."""

    program: Callable[[Any], Any]
    tuning: Tuning = UNTUNED


class LiveCall(NamedTuple):
    """One round of it, as each of its ranks is told."""

    live: Live
    # How many rounds of live traffic were laid out before it.
    number: int
    job: str
    # How many of those were its own job's.
    turn: int
    # The host of each rank.
    hosts: Sequence[int]
    algorithm: Algorithm
    chunk: int
    # As in `Workload`.
    costs: Costs
    charges_all: bool
