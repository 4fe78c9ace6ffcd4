"""Moves frames between nodes in virtual time.

Nothing reaches another node in less than a link's delay or the scale-up latency: the lookahead. So
the node with the earliest event can safely handle all its events for that long before any other
runs. That keeps its state in the processor's cache and its queue of events short, however large
the fabric. No result depends on the order in which nodes take their turns.
"""

from typing import Final

from spraylab.engines.simulate.prefetching import prefetch_addresses, prefetch_frames
from spraylab.switch.device import Driver
from spraylab.values.heap import TimerHeap
from spraylab.values.time import NEVER
from spraylab.wire.buffer import Frame, FrameQueue

# About as many as a link carries in one lookahead.
_FRAMES_A_TURN: Final = 5
# An event's key is its rank among those of one instant, and then its port. A port that falls free
# has rank 0, so departures come before arrivals.
PORT_BITS: Final = 16
PORT_MASK: Final = (1 << PORT_BITS) - 1


class Scheduler:
    def __init__(self, lookahead: int) -> None:
        # Without any delay, only the events of one instant are safe.
        self.lookahead: int = max(1, lookahead)
        self.nodes: list[Node] = []
        # When each node is due, by its index. An entry is stale once the node has another.
        self.turns = TimerHeap()
        # No event at or after this time is handled. It may be lowered at any moment.
        self.limit = 0
        self.prefetches = False
        # After so many more arrivals and turns, the limit is lowered to force a pause.
        self.steps_left = NEVER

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
            node: Node = self.nodes[turns.key]
            turns.pop()
            self.steps_left -= 1
            if self.steps_left <= 0:
                self.limit = min(self.limit, time + self.lookahead)
            if time == node.due:
                node.due = NEVER
                if self.prefetches:
                    self._prefetch(node)
                node.schedule(node.run(min(time + self.lookahead, self.limit)))

    def _prefetch(self, node: "Node") -> None:
        prefetch_frames(node.links_in, _FRAMES_A_TURN)
        prefetch_frames(node.queues, _FRAMES_A_TURN)
        if self.turns.time != NEVER:
            following: Node = self.nodes[self.turns.key]
            prefetch_addresses(following.footprint)


class Link(FrameQueue):
    """One direction of a cable. Its frames keep their order, so only the first is an event."""

    def __init__(self, far: "Node", far_port: int, delay: int) -> None:
        self._far = far
        self._far_port = far_port
        self._delay = delay

    def send(self, frame: Frame, sent_at: int) -> None:
        """Carry a frame whose last bit leaves at that time."""
        frame.time = sent_at + self._delay
        self.push(frame)
        if self.count == 1:
            self._far.events.push(frame.time, self._key(frame.time))
            self._far.schedule(frame.time)

    def deliver(self, events: TimerHeap) -> Frame:
        """Take the first frame, whose arrival is the earliest of the far node's `events`."""
        frame = self.pop()
        following = self.first
        if following is not None:
            events.replace(following.time, self._key(following.time))
        else:
            events.pop()
        return frame

    def _key(self, time: int) -> int:
        """Frames that arrive at one instant go in a hashed order, so that no port always wins."""
        mixed = ((time ^ time >> 24) + self._far_port * 0x9E3779) & 0xFFFFFF
        rank = 1 + ((mixed ^ mixed >> 11) * 0x2C1B3C6D >> 12 & 0xFFFF)
        return rank << PORT_BITS | self._far_port


class Node(Driver):
    """A switch or a host, with the links at its ports."""

    def __init__(self, scheduler: Scheduler) -> None:
        self.scheduler = scheduler
        self._index = len(scheduler.nodes)
        scheduler.nodes.append(self)
        self.events = TimerHeap()
        self.due = NEVER
        self._incoming: list[Link | None] = []
        self._outgoing: list[Link | None] = []
        # For prefetching: where its frames wait, and the addresses of its own state.
        self.links_in: list[FrameQueue] = []
        self.queues: list[FrameQueue] = []
        self.footprint = bytearray()

    def connect(self, port: int, far: "Node", far_port: int, delay: int) -> None:
        """Add the link that leaves by this port."""
        link = Link(far, far_port, delay)
        _put(self._outgoing, port, link)
        _put(far._incoming, far_port, link)
        far.links_in.append(link)

    def schedule(self, time: int) -> None:
        """Ask for a turn, by this time at the latest."""
        if time < self.due:
            self.due = time
            self.scheduler.turns.push(time, self._index)

    def emit(self, port: int, frame: Frame, start: int, end: int) -> None:
        link: Link | None = self._outgoing[port]
        assert link is not None
        link.send(frame, end)

    def wake(self, time: int, port: int) -> None:
        self.events.push(time, port)

    def arrival(self, port: int) -> Frame:
        """Take the frame that the earliest event is about."""
        link: Link | None = self._incoming[port]
        assert link is not None
        self.scheduler.steps_left -= 1
        return link.deliver(self.events)

    def run(self, horizon: int) -> int:
        """Handle the events before `horizon`, and return the time of the next."""
        raise NotImplementedError

    def set_rate(self, port: int, rate: float) -> None:
        """In bytes a microsecond."""
        raise NotImplementedError


def _put(links: list[Link | None], port: int, link: Link) -> None:
    while len(links) <= port:
        links.append(None)
    links[port] = link
