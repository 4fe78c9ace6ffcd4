"""What an engine reports while it runs."""

from collections.abc import Callable, Sequence
from typing import NamedTuple


class PlaneStatus(NamedTuple):
    """One plane at one moment, summed over the hosts."""

    # What the NICs are sending, and that as a share of all their ports in this plane.
    gbps: float
    load: float
    ports_up: int
    ports: int
    paths_good: int
    paths: int


class LiveEvent(NamedTuple):
    """A line for the live view, such as that a NIC has lost its carrier."""

    time_us: float
    text: str


class Live(NamedTuple):
    """The state of an emulated fabric, for watching. No result is taken from it."""

    planes: Sequence[PlaneStatus]
    # Those since the last report.
    events: Sequence[LiveEvent]


class Progress(NamedTuple):
    """One report to an `on_progress` callback.

    `stage` says in words what is going on, `share` how much of it is done, from 0 to 1, and
    `time_us` what the fabric time is. Only an emulation has `live`.
    """

    stage: str
    share: float = 0.0
    time_us: float = 0.0
    # Something that the user should read once, such as which switch was chosen.
    note: str | None = None
    live: Live | None = None
    # A line that a launched program has printed. These reports come from another thread.
    output: str | None = None


OnProgress = Callable[[Progress], None]


def ignore_progress(progress: Progress) -> None:
    """The default listener."""
