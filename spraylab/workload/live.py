"""Traffic that is decided as the run goes, by a program on each rank."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

from spraylab.workload.collectives import Algorithm
from spraylab.workload.costs import Costs
from spraylab.workload.work import UNTUNED, Tuning

# Every two of its ranks have a connection, so memory grows with the square of their number.
MOST_LIVE_RANKS = 512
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
