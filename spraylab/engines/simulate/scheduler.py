"""Moves frames between nodes in virtual time.

Every link of a Clos fabric joins an even tier (hosts, spines) to an odd one (leaves, cores), and
nothing crosses it in less than its delay. So the two sides take turns: each node of one side safely
handles all its events up to one delay beyond the time that the other side has reached. That keeps
its state in the processor's cache and its queue of events short, however large the fabric. No
result depends on the order in which nodes run.

In any other graph all switches are on the odd side, and each runs only one delay ahead.
"""

from collections.abc import Callable
from typing import Final

from spraylab.base.primitives.heap import TimerHeap
from spraylab.base.time import NEVER
from spraylab.engines.simulate.prefetching import (
    prefetch_addresses,
    prefetch_arrivals,
    prefetch_queued,
)
from spraylab.switch.device import Driver
from spraylab.wire.buffer import Frame, FrameQueue

# An event's key is its rank among those of one instant, and then its port. A port that falls free
# has rank 0, so departures come before arrivals.
PORT_BITS: Final = 16
PORT_MASK: Final = (1 << PORT_BITS) - 1


class Side:
    """Nodes that take their turns together."""

    def __init__(self, least_delay: int) -> None:
        # The soonest that one can reach another. Only one instant is safe without any.
        self.least_delay = max(1, least_delay)
        # When each node is due. An entry is stale while its node is due at another time.
        self.turns = TimerHeap()

    def next_time(self) -> int:
        """When its first node is due, or NEVER. Stale entries before that one are dropped."""
        turns = self.turns
        while turns.time != NEVER:
            node: Node = turns.first()
            if node.due == turns.time:
                break
            self.take()
        return turns.time

    def take(self) -> "Node":
        """Remove the first entry, which may be stale, and return its node."""
        time = self.turns.time
        node: Node = self.turns.pop()
        if node.spare_turn == time:
            node.spare_turn = NEVER
        return node


class Scheduler:
    """Gives nodes their turns. Times are picoseconds."""

    def __init__(self, link_delay: int, scale_up_latency: int, is_clos: bool) -> None:
        """`link_delay` is the least that any link has."""
        self.is_clos = is_clos
        self._link_delay = max(1, link_delay)
        # No node is ever further than this ahead of the earliest event.
        self.lookahead = 2 * self._link_delay
        self.even = Side(min(self.lookahead, scale_up_latency))
        self.odd = Side(self.lookahead if is_clos else self._link_delay)
        self.nodes: list[Node] = []
        # No event at or after this time is handled. It may be lowered at any moment.
        self.limit = 0
        # After so many more frames and turns, the limit is lowered to force a pause.
        self.steps_left = NEVER
        self.prefetches = False

    def next_time(self) -> int:
        """Of any node's next event."""
        return min(self.even.next_time(), self.odd.next_time())

    def run(self) -> None:
        """Handle every event before `limit`."""
        while True:
            even, odd = self.even.next_time(), self.odd.next_time()
            side = self.even if even <= odd else self.odd
            earliest = min(even, odd)
            if earliest >= self.limit:
                return
            if self.steps_left <= 0:
                self.limit = min(self.limit, earliest + self.lookahead)
            self._run_side(
                side, min(max(even, odd) + self._link_delay, earliest + side.least_delay)
            )

    def _run_side(self, side: Side, safe_until: int) -> None:
        turns = side.turns
        while turns.time < (horizon := min(safe_until, self.limit)):
            time = turns.time
            node = side.take()
            if time != node.due:
                continue
            self.steps_left -= 1
            if self.prefetches:
                self._prefetch(node, horizon, turns)
            node.due = NEVER
            node.schedule(node.run(horizon))

    def _prefetch(self, node: "Node", horizon: int, turns: TimerHeap) -> None:
        prefetch_arrivals(node.events, horizon)
        prefetch_queued(node.queues)
        if turns.time < horizon:
            following: Node = turns.first()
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

    def __init__(self, scheduler: Scheduler, side: Side) -> None:
        self.scheduler = scheduler
        self.turns = side.turns
        self._index = len(scheduler.nodes)
        scheduler.nodes.append(self)
        self.events = TimerHeap()
        self.due = NEVER
        # A stale entry of its own that is still queued. A far-off timer comes back to it often.
        self.spare_turn = NEVER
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
        if time >= self.due:
            return
        if time == self.spare_turn:
            self.spare_turn = NEVER
        else:
            self.turns.push_item(time, self._index, self)
        if self.spare_turn == NEVER:
            self.spare_turn = self.due
        self.due = time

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
