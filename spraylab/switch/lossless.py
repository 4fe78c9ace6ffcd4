"""Priority flow control, in the embedded switch's queues. P4 cannot pause a port.

Pause frames pass outside the pipeline, so no fault loses one, and a pause holds until it is lifted.
"""

import random
from collections import Counter, deque
from collections.abc import Callable
from functools import partial
from typing import NamedTuple

from spraylab.switch.device import Switch, Waiting
from spraylab.switch.program import Packet, Program
from spraylab.values.time import PS_PER_US
from spraylab.wire.pause import pause_frame, read_pause

_DATA_PRIORITY = 0
_TOP_PRIORITY = 7
_SOURCE_MAC = bytes.fromhex("020000000000")


class Pfc(NamedTuple):
    """A neighbour is paused once so many of its bytes wait in data queues; resumed at so few."""

    pause: int
    resume: int


class LosslessSwitch(Switch):
    def __init__(
        self,
        program: Program | None,
        rng: random.Random,
        emit: Callable[[int, bytes, int, int], None],
        wake: Callable[[int, int], None],
        pfc: Pfc,
    ) -> None:
        super().__init__(program, rng, emit, wake)
        self._pfc = pfc
        self._now = 0
        # By ingress port: the data that waits here, and since when the neighbour has been paused.
        self._held: Counter[int] = Counter()
        self._pausing: dict[int, int] = {}
        # By egress port, while its neighbour has paused it: the data queue, out of its sight.
        self._parked: dict[int, deque[Waiting]] = {}
        # The port, start and end of each pause that this switch has asked for and lifted.
        self.pauses: list[tuple[int, int, int]] = []

    def set_program(self, program: Program) -> None:
        """Call `resume_drained` next."""
        super().set_program(program)
        self._held.clear()
        for queue in self._parked.values():
            queue.clear()

    def resume_drained(self, now: int) -> None:
        for port in list(self._pausing):
            self._review(port, now)

    def release(self, port: int, time: int) -> None:
        self._now = time
        super().release(port, time)

    def receive(self, frame: bytes, port: int, now: int) -> None:
        self._now = now
        if (paused := read_pause(frame)) is not None:
            self._obey(port, paused, now)
            return
        packet = self._pipeline.ingress(frame, port, now // PS_PER_US) if self._pipeline else None
        if packet is None:
            return
        if packet[1] != _DATA_PRIORITY:
            self._forward(packet, now)
            return
        self._held[port] += len(frame)
        counted = packet[0], _DATA_PRIORITY, partial(self._depart, packet, port, len(frame))
        if (parked := self._parked.get(packet[0])) is None:
            self._forward(counted, now)
        else:
            parked.append((now, len(parked), counted))
        self._review(port, now)

    def _depart(
        self, packet: Packet, ingress: int, size: int, _: Packet, now: int, *queueing: float
    ) -> object:
        self._held[ingress] -= size
        self._review(ingress, self._now)
        return packet[2](packet, now, *queueing)

    def _review(self, port: int, now: int) -> None:
        held, was_paused = self._held[port], port in self._pausing
        paused = held > self._pfc.resume if was_paused else held >= self._pfc.pause
        if paused == was_paused:
            return
        if paused:
            self._pausing[port] = now
        else:
            self.pauses.append((port, self._pausing.pop(port), now))
        frame = pause_frame(_SOURCE_MAC, paused)
        self._forward((port, _TOP_PRIORITY, lambda *_: frame), now)

    def _obey(self, port: int, paused: bool, now: int) -> None:
        out = self._ports.get(port)
        if out is None or paused == (port in self._parked):
            return
        if not out.queues:
            out.queues.append(deque())
        if paused:
            self._parked[port], out.queues[-1] = out.queues[-1], deque()
            out.backlog -= len(self._parked[port])
        elif parked := self._parked.pop(port):
            if not out.backlog:
                out.free_at = max(out.free_at, now)
                self._wake(out.free_at, port)
            out.queues[-1] = parked
            out.backlog += len(parked)


def make_switch(
    program: Program | None,
    rng: random.Random,
    emit: Callable[[int, bytes, int, int], None],
    wake: Callable[[int, int], None],
    pfc: Pfc | None,
) -> Switch:
    return (
        LosslessSwitch(program, rng, emit, wake, pfc) if pfc else Switch(program, rng, emit, wake)
    )
