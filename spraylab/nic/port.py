"""One port of a NIC, paced at its link's rate."""

from spraylab.base import records
from spraylab.base.host_log import HostLog, PortCounters
from spraylab.base.primitives.ring import Ring
from spraylab.base.time import wire_time
from spraylab.wire.buffer import Frame, FrameQueue


class DataSource:
    """A queue pair, as a port sees it."""

    # A mask of the ports in whose rotation it stands.
    scheduled_on: int = 0

    def has_data(self, plane: int) -> bool:
        """Whether it could send in this plane now. False takes it out of the port's rotation."""
        raise NotImplementedError

    def next_frame(self, plane: int, now: int) -> Frame | None:
        """The data frame that the plane's port sends now. None passes the turn."""
        raise NotImplementedError


class Port:
    """Sends one frame at a time: control frames first, then its queue pairs in turn (MRC 8.3)."""

    def __init__(self, plane: int, rate: float, slot: int, log: HostLog) -> None:
        self.plane = plane
        self.rate = rate
        self._slot = slot
        self._log = log
        self.counters: PortCounters = log.counters.ports[plane]
        self.is_captured = log.snaps[plane] > 0
        # Frames that go ahead of data.
        self.control = FrameQueue()
        # Each port has its own rotation. A shared one can lock each connection to one plane.
        self.sources: Ring[DataSource] = Ring()
        # By priority flow control, which stops data alone.
        self.paused = False
        self.free_at = 0
        self.data_sent_at = 0
        # When the port next has a reason to look for work.
        self.retry_at = 0

    def has_work(self) -> bool:
        """Whether `take` might find a frame."""
        return self.control.count > 0 or (self.sources.count > 0 and not self.paused)

    def take(self, now: int) -> Frame | None:
        """The next frame: control first, then the connections in turn. The port must be free."""
        frame = self._take_control(now) if self.control.count else self._take_data(now)
        if frame is None:
            self.retry_at = now + self._slot
            return None
        frame.port = self.plane
        frame.time = self.retry_at = self.free_at = now + wire_time(frame.length, self.rate)
        self.counters.frames_sent += 1
        self.counters.bytes_sent += frame.length
        self.counters.busy_ps += self.free_at - now
        if self.is_captured:
            self._log.capture(frame.to_bytes(), now, self.plane, True)
        return frame

    def drop_control(self, peer: int) -> None:
        """Drop the feedback that waits for a peer whose port in this plane is dead."""
        for _ in range(self.control.count):
            frame = self.control.pop()
            if frame.peer != peer:
                self.control.push(frame)

    def _take_control(self, now: int) -> Frame | None:
        frame = self.control.pop()
        self._log.frame(
            now, records.SENT, frame.kind, frame.peer, self.plane, frame.ev, frame.psn, 0,
            frame.length, False, False, 0,
        )  # fmt: skip
        return frame

    def _take_data(self, now: int) -> Frame | None:
        sources, plane = self.sources, self.plane
        for _ in range(sources.count):
            source: DataSource = sources.pop()
            if not source.has_data(plane):
                source.scheduled_on &= ~(1 << plane)
                continue
            sources.push(source)
            frame = source.next_frame(plane, now)
            if frame is not None:
                self.data_sent_at = now
                return frame
        return None
