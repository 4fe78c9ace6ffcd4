"""Moves frames between nodes in virtual time.

Nothing reaches another node in less than a link's delay or the scale-up latency: the lookahead. So
the node with the earliest event can safely handle all its events for that long before any other
runs. That keeps its state in the processor's cache and its queue of events short, however large
the fabric. No result depends on the order in which nodes take their turns.
"""

from collections.abc import Callable
from typing import Final

from spraylab.engines.simulate.prefetching import (
    prefetch_addresses,
    prefetch_arrivals,
    prefetch_queued,
)
from spraylab.switch.device import Driver
from spraylab.values.heap import TimerHeap
from spraylab.values.time import NEVER
from spraylab.wire.buffer import Frame, FrameQueue

# An event's key is its rank among those of one instant, and then its port. A port that falls free
# has rank 0, so departures come before arrivals.
PORT_BITS: Final = 16
PORT_MASK: Final = (1 << PORT_BITS) - 1


class Scheduler:
    def __init__(self, lookahead: int) -> None:
        # Without any delay, only the events of one instant are safe.
        self.lookahead: int = max(1, lookahead)
        self.nodes: list[Node] = []
        # When each node is due. An entry is stale once the node has another.
        self.turns = TimerHeap()
        # No event at or after this time is handled. It may be lowered at any moment.
        self.limit = 0
        # After so many more frames and turns, the limit is lowered to force a pause.
        self.steps_left = NEVER
        self.prefetches = False

    def next_time(self) -> int:
        """Of any node's next event."""
        turns = self.turns
        while turns.time != NEVER:
            node: Node = self.nodes[turns.key]
            if node.due == turns.time:
                break
            turns.pop()
        return turns.time

    def run(self) -> None:
        """Handle every event before `limit`."""
        turns = self.turns
        while turns.time < self.limit:
            time = turns.time
            node: Node = turns.pop()
            if time != node.due:
                continue
            self.steps_left -= 1
            if self.steps_left <= 0:
                self.limit = min(self.limit, time + self.lookahead)
            horizon = min(time + self.lookahead, self.limit)
            if self.prefetches:
                self._prefetch(node, horizon)
            node.due = NEVER
            node.schedule(node.run(horizon))

    def _prefetch(self, node: "Node", horizon: int) -> None:
        prefetch_arrivals(node.events, horizon)
        prefetch_queued(node.queues)
        if self.turns.time != NEVER:
            following: Node = self.nodes[self.turns.key]
            prefetch_addresses(following.footprint)


class Wire:
    """One direction of a link."""

    def __init__(self, far: "Node", far_port: int, delay: int) -> None:
        self.far = far
        self.far_port = far_port
        self.delay = delay
        # Is shown each frame, and the time that it starts.
        self.tap: Callable[[Frame, int], None] | None = None


class Node(Driver):
    """A switch or a host. Each of its `events` is a frame that arrives, or None for a free port."""

    def __init__(self, scheduler: Scheduler) -> None:
        self.scheduler = scheduler
        self._index = len(scheduler.nodes)
        scheduler.nodes.append(self)
        self.events = TimerHeap()
        self.due = NEVER
        self._links: list[Wire | None] = []
        # For prefetching: where its frames wait, and the addresses of its own state.
        self.queues: list[FrameQueue] = []
        self.footprint = bytearray()

    def connect(self, port: int, link: Wire) -> None:
        """Add the link that leaves by this port."""
        while len(self._links) <= port:
            self._links.append(None)
        self._links[port] = link

    def schedule(self, time: int) -> None:
        """Ask for a turn, by this time at the latest."""
        if time < self.due:
            self.due = time
            self.scheduler.turns.push_item(time, self._index, self)

    def emit(self, port: int, frame: Frame, start: int, end: int) -> None:
        link: Wire | None = self._links[port]
        assert link is not None
        if link.tap is not None:
            link.tap(frame, start)
        far, arrival = link.far, end + link.delay
        # Frames that arrive at one instant go in a hashed order, so that no port always wins.
        mixed = ((arrival ^ arrival >> 24) + link.far_port * 0x9E3779) & 0xFFFFFF
        rank = 1 + ((mixed ^ mixed >> 11) * 0x2C1B3C6D >> 12 & 0xFFFF)
        far.events.push_item(arrival, rank << PORT_BITS | link.far_port, frame)
        if arrival < far.due:
            far.schedule(arrival)
        self.scheduler.steps_left -= 1

    def wake(self, time: int, port: int) -> None:
        self.events.push_item(time, port, None)

    def run(self, horizon: int) -> int:
        """Handle the events before `horizon`, and return the time of the next."""
        raise NotImplementedError

    def set_rate(self, port: int, rate: float) -> None:
        """In bytes a microsecond."""
        raise NotImplementedError
