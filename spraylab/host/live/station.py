"""What the live ranks of one host share, and what a rank's program must be."""

import itertools
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from typing import NamedTuple

from spraylab.base.host_log import HostLog
from spraylab.base.records import FIRST_LIVE_PHASE
from spraylab.host.live.calls import Contents
from spraylab.host.live.mailbox import Mailbox
from spraylab.host.plan import HostPlan
from spraylab.host.probe import CollectiveProbe


@dataclass
class Station:
    """`stretches` gives the factors by which noise lengthens each stretch of computing."""

    plan: HostPlan
    log: HostLog
    probe: CollectiveProbe
    mailbox: Mailbox
    stretches: Iterator[float]
    # The host's own numbers for its live phases.
    phases: Iterator[int] = field(default_factory=lambda: itertools.count(FIRST_LIVE_PHASE))
    # Collectives' messages by host and label: those that came first, and those asked for first.
    unclaimed: dict[tuple[int, int], Contents] = field(default_factory=dict)
    expected: dict[tuple[int, int], Callable[[Contents], object]] = field(default_factory=dict)
    # In microseconds, how late each call was because a process could not keep up with the clock.
    lags: list[float] = field(default_factory=list)


class Failure(NamedTuple):
    """`text` follows the rank's name in a sentence."""

    text: str
    is_hang: bool = False


class Program(ABC):
    """What runs on a live rank."""

    @abstractmethod
    async def run(self) -> int:
        """Returns when it ended, in picoseconds."""

    def failure(self) -> Failure | None:
        """Why it will never go on, if it has broken down."""
        return None

    def place(self) -> str:
        """Where it is paused, as in " at my.py:3", if that is known."""
        return ""

    def explain(self, error: BaseException) -> BaseException:
        """What to raise in place of an error that its coroutines caused."""
        return error

    def close(self) -> None:  # noqa: B027
        """The run is over."""
