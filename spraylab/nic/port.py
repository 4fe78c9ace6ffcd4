"""One port of a NIC, paced at its link's rate."""

from collections import deque
from typing import Protocol

from spraylab.values import records
from spraylab.values.records import HostLog
from spraylab.values.time import microseconds, wire_time

# A frame that goes ahead of data, and for the log its kind, peer, EV and PSN.
Control = tuple[bytes, int, int, int, int]


class DataSource(Protocol):
    # A mask of the ports in whose rotation it stands.
    enlisted: int

    def has_data(self, plane: int) -> bool: ...

    def next_frame(self, plane: int, now: int) -> bytes | None: ...


class Port:
    def __init__(self, plane: int, rate: float, slot: int, log: HostLog) -> None:
        self.plane = plane
        self.rate = rate
        self._slot = slot
        self._log = log
        self.control: deque[Control] = deque()
        # Each port has its own rotation. A shared one can lock each connection to one plane.
        self.sources: deque[DataSource] = deque()
        # By priority flow control, which stops data alone.
        self.paused = False
        self.free_at = 0
        self.data_sent_at = 0
        # When the port next has a reason to look for work.
        self.retry_at = 0

    def take(self, now: int) -> bytes | None:
        """The next frame: control first, then the connections in turn. The port must be free."""
        frame = self._take_control(now) if self.control else self._take_data(now)
        if frame is None:
            self.retry_at = now + self._slot
        else:
            self.retry_at = self.free_at = now + wire_time(len(frame), self.rate)
            log = self._log
            log.counters.frames_sent[self.plane] += 1
            log.bytes_sent[self.plane] += len(frame)
            if log.snaps:
                log.capture(frame, microseconds(now), self.plane, True)
        return frame

    def forget(self, peer: int) -> None:
        """Drop the feedback that waits for a peer whose port in this plane is dead."""
        self.control = deque(control for control in self.control if control[2] != peer)

    def _take_control(self, now: int) -> bytes:
        frame, kind, peer, ev, psn = self.control.popleft()
        if self._log.keeps_frames:
            self._log.frame(
                now, records.SENT, kind, peer, self.plane, ev, psn, 0, len(frame), False, False, 0
            )
        return frame

    def _take_data(self, now: int) -> bytes | None:
        sources, plane = self.sources, self.plane
        turns = len(sources)
        while turns:
            turns -= 1
            source = sources[0]
            if not source.has_data(plane):
                sources.popleft().enlisted &= ~(1 << plane)
                continue
            sources.rotate(-1)
            frame = source.next_frame(plane, now)
            if frame is not None:
                self.data_sent_at = now
                return frame
        return None
