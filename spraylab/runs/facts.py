"""What only the engine can know about a run. It is stored as `run.json`."""

from dataclasses import dataclass, field
from enum import Enum
from typing import NamedTuple

from spraylab.base.core import KIND

# In base RTTs: how late a trusted run may have acted one time in a hundred, and at worst.
LAG_LIMITS = {"p99_us": 0.05, "max_us": 0.5}
# How far a port's dilated rate may be from a whole number of frames a second.
RATE_TOLERANCE = 0.01


class StopCause(str, Enum):
    """Why a run ended before every rank had finished."""

    JOB_FAILED = "job-failed"
    RANK_FAILED = "rank-failed"
    DEADLOCK = "deadlock"
    NO_PROGRESS = "no-progress"
    TIME_LIMIT = "time-limit"
    INTERRUPTED = "interrupted"
    PROMPT_CLOSED = "prompt-closed"
    TESTBED_FAILED = "testbed-failed"


class Stop(NamedTuple):
    """An early end. Code acts on the `cause`, and the `reason` is for people."""

    cause: StopCause
    reason: str


DEADLOCK = Stop(StopCause.DEADLOCK, "every rank is waiting, and nothing is on its way")
INTERRUPTED = Stop(StopCause.INTERRUPTED, "interrupted")
PROMPT_CLOSED = Stop(StopCause.PROMPT_CLOSED, "the prompt was closed")


def time_limit_reached(limit: float) -> Stop:
    """The stop at a scenario's `time_limit`, which is in microseconds."""
    return Stop(StopCause.TIME_LIMIT, f"the time limit of {limit:g} µs was reached")


@dataclass
class EngineFacts:
    """How a run was made and how it ended. `engine` is `simulate`, `embedded` or `bmv2`."""

    engine: str
    switch: str
    core: str = KIND
    # The two parts of a `Stop`, or None if every rank finished.
    stopped: str | None = None
    stop_cause: StopCause | None = None
    # For each job that failed, why. The others went on.
    failed_jobs: dict[str, str] = field(default_factory=dict)
    # No fault began or ended after this, while the network drained.
    faults_frozen_us: float = 0.0
    # Whether part of the testbed itself died, taking records with it.
    damaged: bool = False
    switch_note: str | None = None
    # False in an older emulation, which spent a whole path's delay at the receiving host.
    links_are_timed: bool = True
    dilation: float | None = None
    calibrated_dilation: float | None = None
    # How late each part of the testbed acted: its `p99_us` and `max_us`, in fabric time.
    lag: dict[str, dict[str, float]] = field(default_factory=dict)
    # After the port sample at each of these times, the interval between samples doubled.
    sample_doublings_us: list[float] = field(default_factory=list)

    def stop(self, stop: Stop) -> None:
        """Record why the run ended early, in place of any earlier reason."""
        self.stop_cause, self.stopped = stop
        self.damaged |= stop.cause is StopCause.TESTBED_FAILED

    def describe_switch(self) -> str:
        """Which switch ran, with why it was chosen or what is unusual about it."""
        return f"{self.switch} ({self.switch_note})" if self.switch_note else self.switch
