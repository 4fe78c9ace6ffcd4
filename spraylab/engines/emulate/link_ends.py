"""Gives each link its delay and wire time, which a veth pair lacks.

A port sends a frame as its first bit leaves. Whoever reads the link's far end holds the frame until
its last bit would have arrived: an agent, the embedded switches' process, or the `relay` in front
of BMv2. Times are nanoseconds on the monotonic clock.
"""

from typing import Final

from spraylab.base.primitives.heap import TimerHeap
from spraylab.base.primitives.int_map import IntMap
from spraylab.base.time import NEVER
from spraylab.engines.emulate.messages import LinkPlan, LinkRate, Pace
from spraylab.engines.emulate.sockets import Poller, RawPort
from spraylab.engines.emulate.syscalls import FOR_EVER, monotonic_ns
from spraylab.wire.buffer import Frame

_BIT_NS_PER_BYTE_SECOND: Final = 8e9


class LinkEnd:
    """Where one direction of a link ends. Frames for the other direction are sent on `raw`."""

    def __init__(self, plan: LinkPlan, number: int, is_timed: bool) -> None:
        self.link = plan.link
        self.number = number
        self.is_timed = is_timed
        self.raw = RawPort(plan.interface)
        self.rate: float = plan.rate
        self.extra_delay_ns: float = 1000 * plan.extra_delay
        # When the newest frame's last bit left the sender.
        self.busy_until = 0


class LinkEnds:
    """The links that end in one process, and the frames that are on them.

    Until `set_pace`, links take no time.
    """

    def __init__(self) -> None:
        self.ends: list[LinkEnd] = []
        # Every frame that was sent before this time has been read.
        self.read_until = 0
        # The watched descriptors that the last `wait` found readable.
        self.readable: list[int] = []
        self._by_descriptor: IntMap[LinkEnd] = IntMap()
        self._everything = Poller()
        self._urgent = Poller()
        self._frames = TimerHeap()
        self._serial = 0
        self._stretch = 0.0
        self._delay = 0
        self._grain = 0
        self._lookahead = 0

    def add(self, plan: LinkPlan, is_timed: bool) -> LinkEnd:
        """Ends are numbered from 0. The frames of one that is not timed are due at once."""
        end = LinkEnd(plan, len(self.ends), is_timed)
        self.ends.append(end)
        self._by_descriptor.put(end.raw.fileno(), end)
        self._everything.watch(end.raw.fileno())
        if not is_timed:
            self._urgent.watch(end.raw.fileno())
        return end

    def watch(self, descriptor: int) -> None:
        """Have `wait` return when this is readable."""
        self._everything.watch(descriptor)
        self._urgent.watch(descriptor)

    def set_pace(self, pace: Pace) -> None:
        """For the frames that are read from now on."""
        self._stretch, self._delay = pace.stretch, pace.delay_ns
        self._grain, self._lookahead = pace.grain_ns, pace.lookahead_ns

    def set_rate(self, order: LinkRate) -> None:
        """For the frames that are read from now on. A link that ends elsewhere is ignored."""
        end: LinkEnd
        for end in self.ends:
            if end.link == order.link:
                end.rate = order.rate

    def next_arrival(self) -> int:
        """When the first frame is due, or NEVER if the links are empty."""
        return self._frames.time

    def take(self) -> Frame:
        """The first frame. Its `port` is its end's number, and its `time` is when it was sent."""
        frame: Frame = self._frames.pop()
        return frame

    def wait(self, timer: int, until: int) -> None:
        """Sleep until a frame or the caller's timer is due, then read what has been sent.

        Those may be a grain late, and `until` may not. Either time may be NEVER, and it may return
        sooner than all three.
        """
        due = min(timer, self._frames.time)
        until = min(until, due + self._grain)
        timeout = max(0, until - monotonic_ns())
        if timeout and due < self.read_until + self._lookahead:
            # Whatever is sent meanwhile is due later than this, so it need not wake us.
            self._urgent.wait(timeout)
            timeout = 0
        ready = self._everything.wait(FOR_EVER if until == NEVER else timeout)
        self.read_until = monotonic_ns()
        if self.readable:
            self.readable = []
        for index in range(ready):
            descriptor = self._everything.readable(index)
            end: LinkEnd | None = self._by_descriptor.get(descriptor)
            if end is None:
                self.readable.append(descriptor)
            else:
                self.read_all(end)

    def read_all(self, end: LinkEnd) -> None:
        """Put on the link every frame that waits in its socket."""
        while self.read_one(end, NEVER):
            pass

    def read_one(self, end: LinkEnd, due_out: int) -> bool:
        """False if none waits. A caller that has just sent it late says when it was `due_out`."""
        frame: Frame | None = end.raw.read_frame()
        if frame is None:
            return False
        arrival = min(frame.time, self.read_until)
        if end.is_timed:
            wire_time = int(frame.length * _BIT_NS_PER_BYTE_SECOND * self._stretch / end.rate)
            # BMv2 sends a control frame in the midst of a data frame's slot. It cannot overtake.
            end.busy_until = max(end.busy_until, min(frame.time, due_out) + wire_time)
            arrival = end.busy_until + self._delay + int(end.extra_delay_ns * self._stretch)
        frame.port = end.number
        self._serial += 1
        self._frames.push_item(arrival, self._serial, frame)
        return True
