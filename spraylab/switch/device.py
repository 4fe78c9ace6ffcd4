"""A switch: a P4 pipeline and the ports that pace its output. It has no clock and does no I/O."""

import random
from collections import deque
from collections.abc import Callable

from spraylab.switch.errors import RequestError
from spraylab.switch.pipeline import Pipeline
from spraylab.switch.program import Packet, Program
from spraylab.values.entries import Count, Update
from spraylab.values.time import NEVER, PS_PER_US, wire_time

# When it was queued, and how many were ahead of it.
Waiting = tuple[int, int, Packet]


class Port:
    __slots__ = ("backlog", "bytes_per_us", "free_at", "queues")

    def __init__(self, bytes_per_us: float) -> None:
        self.bytes_per_us = bytes_per_us
        self.free_at = -NEVER
        self.backlog = 0
        self.queues: list[deque[Waiting]] = []  # highest priority first, made when first needed


class Switch:
    """Times are picoseconds. Queues are strict-priority, non-preemptive and unbounded.

    `emit(port, frame, start, end)` is called at the start of each frame's slot. `wake(time, port)`
    asks the driver to call `release(port, time)` at that time; a port has one request at most.
    """

    def __init__(
        self,
        program: Program | None,
        rng: random.Random,
        emit: Callable[[int, bytes, int, int], None],
        wake: Callable[[int, int], None],
    ) -> None:
        self._rng = rng
        self._emit = emit
        self._wake = wake
        self._ports: dict[int, Port] = {}
        self._pipeline = Pipeline(program, rng) if program else None

    @property
    def pipeline(self) -> Pipeline:
        if self._pipeline is None:
            raise RequestError("the switch has no P4 program yet", "FAILED_PRECONDITION")
        return self._pipeline

    def set_program(self, program: Program) -> None:
        """Start afresh, with no entries, nothing queued, and all counters and registers at zero."""
        self._pipeline = Pipeline(program, self._rng)
        for port in self._ports.values():
            port.queues.clear()
            port.backlog = 0

    def add_port(self, port: int, bytes_per_us: float) -> None:
        """Add a port, or change its rate from the next frame on."""
        if not bytes_per_us > 0:
            raise RequestError(f"port {port} needs a rate above zero, not {bytes_per_us}")
        self._ports.setdefault(port, Port(bytes_per_us)).bytes_per_us = bytes_per_us

    def apply(self, update: Update) -> None:
        self.pipeline.apply(update)

    def read_counter(self, name: str, index: int) -> Count:
        return self.pipeline.read_counter(name, index)

    def receive(self, frame: bytes, port: int, now: int) -> None:
        if self._pipeline and (packet := self._pipeline.ingress(frame, port, now // PS_PER_US)):
            self._forward(packet, now)

    def resume_drained(self, now: int) -> None:
        """Only a lossless switch has paused any neighbour."""

    def _forward(self, packet: Packet, now: int) -> None:
        number, egress = packet[0], packet[2]
        out = self._ports.get(number)
        if out is None:
            # As in BMv2, egress still runs, so the program's own bookkeeping stays balanced.
            egress(packet, now // PS_PER_US, now // PS_PER_US, 0, 0)
        elif out.backlog or out.free_at > now:
            self._enqueue(out, packet, now)
        else:
            sent = egress(packet, now // PS_PER_US, now // PS_PER_US, 0, 0)
            if isinstance(sent, bytes):
                out.free_at = end = now + wire_time(len(sent), out.bytes_per_us)
                self._emit(number, sent, now, end)
            else:
                out.free_at = now + wire_time(sent, out.bytes_per_us)

    def release(self, port: int, time: int) -> None:
        """Start the next slot of a port, at the time that `wake` named."""
        out = self._ports[port]
        # The request may be from before a restart.
        if not out.backlog or time < out.free_at:
            return
        for queue in out.queues:
            if queue and queue[0][0] <= time:
                break
        else:
            # A late driver has already handed in frames from after this slot. None leaves early.
            self._wake(min(queue[0][0] for queue in out.queues if queue), port)
            return
        queued_at, ahead, packet = queue.popleft()
        out.backlog -= 1
        sent = packet[2](packet, time // PS_PER_US, queued_at // PS_PER_US, ahead, len(queue))
        length = len(sent) if isinstance(sent, bytes) else sent
        out.free_at = end = time + wire_time(length, out.bytes_per_us)
        if out.backlog:
            self._wake(end, port)
        if isinstance(sent, bytes):
            self._emit(port, sent, time, end)

    def _enqueue(self, out: Port, packet: Packet, now: int) -> None:
        queues, priority = out.queues, packet[1]
        while len(queues) <= priority:
            queues.insert(0, deque())
        queue = queues[~priority]
        queue.append((now, len(queue), packet))
        out.backlog += 1
        if out.backlog == 1:
            self._wake(out.free_at, packet[0])
