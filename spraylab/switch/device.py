"""A switch: a P4 pipeline and the ports that pace its output. It has no clock and does no I/O."""

import random
from collections.abc import Callable

from spraylab.base.entries import Count, Digest, Update
from spraylab.base.time import NEVER, wire_time
from spraylab.switch.datapath import Datapath, datapath_of
from spraylab.switch.errors import RequestError
from spraylab.switch.p4.requests import REQUESTS
from spraylab.switch.pipeline import Pipeline
from spraylab.switch.program import Program
from spraylab.switch.replication import ReplicatingDatapath
from spraylab.wire.buffer import Frame, FrameQueue, recycle


class Driver:
    """What an engine does for a switch. Times are picoseconds."""

    def emit(self, port: int, frame: Frame, start: int, end: int) -> None:
        """Take a frame, at the start of its slot on the wire."""
        raise NotImplementedError

    def wake(self, time: int, port: int) -> None:
        """Call `release(port, time)` at that time. A port has one such request at most."""
        raise NotImplementedError


class Port:
    """An output port: its rate, its queues, and when the frame on the wire ends."""

    def __init__(self, number: int, bytes_per_us: float) -> None:
        self.number = number
        self.bytes_per_us = bytes_per_us
        self.free_at = -NEVER
        # How many frames wait in `queues`, which has one for each priority in use, lowest first.
        self.backlog = 0
        self.queues: list[FrameQueue] = []


class Switch:
    """Queues are strict-priority, non-preemptive and unbounded: it is P4 that limits them."""

    def __init__(self, program: Program | None, rng: random.Random, driver: Driver) -> None:
        self._rng = rng
        self._driver = driver
        self._ports: list[Port | None] = []
        # Those of all the ports.
        self.queues: list[FrameQueue] = []
        # Is given each digest of the program's, and the time.
        self.on_digest: Callable[[Digest, int], None] | None = None
        # The frames that the program has made, on their way to their queues.
        self._copies = FrameQueue()
        self._is_admitting = False
        self._datapath: Datapath | None = self._start(program) if program else None

    def _start(self, program: Program) -> Datapath:
        pipeline = Pipeline(program, self._rng)
        if REQUESTS not in program.schema.registers:
            return datapath_of(pipeline)
        pipeline.on_digest = self.hand_on
        return ReplicatingDatapath(datapath_of(pipeline), self._copies)

    def hand_on(self, digest: Digest, now: int) -> None:
        """Give a digest to whoever listens."""
        if self.on_digest is not None:
            self.on_digest(digest, now)

    @property
    def pipeline(self) -> Pipeline:
        """The running program with its tables and counters. RequestError if there is none yet."""
        if self._datapath is None:
            raise RequestError("the switch has no P4 program yet", "FAILED_PRECONDITION")
        return self._datapath.pipeline

    def set_program(self, program: Program) -> None:
        """Start afresh, with no entries, nothing queued, and all counters and registers at zero."""
        self._datapath = self._start(program)
        for queue in self.queues:
            queue.clear()
        for port in self._ports:
            if port is not None:
                port.backlog = 0

    def add_port(self, number: int, bytes_per_us: float) -> None:
        """Add a port, or change its rate from the next frame on."""
        if not bytes_per_us > 0:
            raise RequestError(f"port {number} needs a rate above zero, not {bytes_per_us}")
        while len(self._ports) <= number:
            self._ports.append(None)
        port: Port = self._port(number) or Port(number, bytes_per_us)
        self._ports[number], port.bytes_per_us = port, bytes_per_us

    def apply(self, update: Update) -> None:
        """Change one table entry, or raise RequestError if the program does not allow that."""
        self.pipeline.apply(update)

    def read_counter(self, name: str, index: int) -> Count:
        """One cell of a P4 counter. The bundled program's are indexed by port."""
        return self.pipeline.read_counter(name, index)

    def receive(self, frame: Frame, port: int, now: int) -> None:
        """Take a frame for good."""
        if self._datapath is not None and self._datapath.ingress(frame, port, now):
            self._admit(frame, now)
        else:
            recycle(frame)
            self._admit_copies(now)

    def _admit(self, frame: Frame, now: int) -> None:
        self._forward(frame, now)

    def _admit_copies(self, now: int) -> None:
        # A copy that leaves at once may make more. They wait for this loop.
        if self._is_admitting:
            return
        self._is_admitting = True
        while self._copies.count:
            self._admit(self._copies.pop(), now)
        self._is_admitting = False

    def resume_drained(self, now: int) -> None:
        """Only a lossless switch has paused any neighbour."""

    def release(self, port: int, time: int) -> None:
        """Start the next slot of a port, at the time that `wake` named."""
        out = self._port(port)
        # The request may be from before a restart.
        if out is None or not out.backlog or time < out.free_at:
            return
        earliest = NEVER
        for priority in range(len(out.queues) - 1, -1, -1):
            queue: FrameQueue = out.queues[priority]
            frame = queue.first
            if frame is not None:
                if frame.time <= time:
                    queue.pop()
                    out.backlog -= 1
                    self._send(out, frame, time, queue.count)
                    return
                earliest = min(earliest, frame.time)
        # A late driver has already handed in frames from after this slot. None leaves early.
        self._driver.wake(earliest, port)

    def _port(self, number: int) -> Port | None:
        return self._ports[number] if number < len(self._ports) else None

    def _queue(self, port: Port, priority: int) -> FrameQueue:
        while len(port.queues) <= priority:
            port.queues.append(FrameQueue())
            self.queues.append(port.queues[-1])
        return port.queues[priority]

    def _forward(self, frame: Frame, now: int) -> None:
        out = self._port(frame.port)
        frame.time, frame.ahead = now, 0
        if out is None:
            # As in BMv2, egress still runs, so the program's own bookkeeping stays balanced.
            self._egress(frame, now, 0)
            self._admit_copies(now)
        elif out.backlog or out.free_at > now:
            queue = self._queue(out, frame.priority)
            frame.ahead = queue.count
            queue.push(frame)
            out.backlog += 1
            if out.backlog == 1:
                self._driver.wake(out.free_at, out.number)
        else:
            self._send(out, frame, now, 0)

    def _send(self, out: Port, frame: Frame, now: int, behind: int) -> None:
        leaves = self._egress(frame, now, behind)
        out.free_at = now + wire_time(frame.length, out.bytes_per_us)
        if out.backlog:
            self._driver.wake(out.free_at, out.number)
        if leaves:
            self._driver.emit(out.number, frame, now, out.free_at)
        if self._copies.count:
            self._admit_copies(now)

    def _egress(self, frame: Frame, now: int, behind: int) -> bool:
        return self._datapath is not None and self._datapath.egress(frame, now, behind)
