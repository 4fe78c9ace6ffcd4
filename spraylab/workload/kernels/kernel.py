"""What a kernel is made of. Its ranks are positions in the call's group."""

from abc import ABC, abstractmethod
from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

from spraylab.base.grouping import grouped
from spraylab.workload.costs import Costs
from spraylab.workload.work import Call, Tuning


class Write(NamedTuple):
    """Send a message, and go on at once. Its number is unique among those to this peer."""

    peer: int
    number: int
    size: int
    # How much of the size is flags and counts, and not payload.
    flags: int = 0
    # How long the rank's one proxy thread takes over it, and how much later it then starts.
    post: float = 0.0
    latency: float = 0.0
    # Where the payload lies in the call's buffer, and whether the receiver adds it to its own.
    offset: int = 0
    reduces: bool = False


class Wait(NamedTuple):
    """Stop until a message has arrived. Each is waited for exactly once."""

    peer: int
    number: int


class Work(NamedTuple):
    """Stop for so many microseconds."""

    time: float


class Fork(NamedTuple):
    """Start more threads."""

    threads: Iterable["Thread"]


Thread = Iterator[Write | Wait | Work | Fork]


@dataclass(frozen=True)
class Site:
    """Where a group runs, as a library finds out when it starts. Rates are bytes a microsecond."""

    # For each rank: its node, numbered from 0 in order of appearance, and its GPU's index there.
    nodes: tuple[int, ...]
    rails: tuple[int, ...]
    nic_rate: float
    scale_up_rate: float
    costs: Costs

    @cached_property
    def members(self) -> list[list[int]]:
        """The ranks in each node, in the order of their GPUs."""
        by_node = grouped((node, rank) for rank, node in enumerate(self.nodes))
        return [sorted(ranks, key=self.rails.__getitem__) for ranks in by_node.values()]

    @cached_property
    def places(self) -> dict[int, int]:
        """Each rank's position among the members of its node."""
        return {rank: place for ranks in self.members for place, rank in enumerate(ranks)}


@dataclass(slots=True)
class Volume:
    """All that one rank writes to another."""

    messages: int = 0
    payload: int = 0
    flags: int = 0


class Kernel(ABC):
    """One call, for all of its ranks. A rank leaves it once its threads and writes have ended."""

    # Its name in reports, and the longest chain of messages that wait for each other.
    name: str
    steps: int
    tuning = Tuning()

    def __init__(self, call: Call, site: Site) -> None:
        self.call = call
        self.site = site
        self.ranks = len(site.nodes)

    @abstractmethod
    def threads(self, rank: int) -> Iterable[Thread]:
        """Those that a rank starts with."""

    def main(self, rank: int) -> Thread:
        """All that a rank does, from the moment that it makes the call."""
        yield Work(self.site.costs.launch)
        yield Fork(self.threads(rank))

    @cached_property
    def survey(self) -> tuple[dict[tuple[int, int], Volume], int]:
        """What each rank writes to each, and a number above all of the messages'."""
        volumes: dict[tuple[int, int], Volume] = defaultdict(Volume)
        highest = 0
        for rank in range(self.ranks):
            for write in writes_of(self.main(rank)):
                volume = volumes[rank, write.peer]
                volume.messages += 1
                volume.payload += write.size - write.flags
                volume.flags += write.flags
                highest = max(highest, write.number)
        return dict(volumes), highest + 1


def writes_of(thread: Thread) -> Iterator[Write]:
    """All that a thread, and those that it starts, would send."""
    threads = [thread]
    while threads:
        for operation in threads.pop():
            if type(operation) is Write:
                yield operation
            elif type(operation) is Fork:
                threads += operation.threads
