"""Priority flow control (PFC), in the embedded switch's queues. P4 cannot pause a port.

Pause frames pass outside the pipeline, so no fault loses one, and a pause holds until it is lifted.
"""

import random
from typing import Final, NamedTuple

from spraylab.base.time import NEVER
from spraylab.switch.device import Driver, Switch
from spraylab.switch.program import Program
from spraylab.wire.buffer import Frame, FrameQueue
from spraylab.wire.pause import asks_to_pause, is_pause_frame, pause_frame

_DATA_PRIORITY: Final = 0
_TOP_PRIORITY: Final = 7
# The ingress port of a pause frame that the switch has made itself.
_OWN: Final = -1


class Pfc(NamedTuple):
    """A neighbour is paused once so many of its bytes wait in data queues; resumed at so few.

    With a `pool`, both come down so that it is paused at `alpha` times what is free of that.
    """

    pause: int
    resume: int
    pool: int = 0
    alpha: float = 1.0


class Neighbour:
    """The state of PFC on one port, in both directions."""

    def __init__(self) -> None:
        # The data from it that waits here, and since when it has been paused.
        self.held = 0
        self.paused_at = NEVER
        # While it has paused us: the data queue towards it, out of the port's sight.
        self.parked: FrameQueue | None = None


class LosslessSwitch(Switch):
    """Pauses a neighbour that has too much data waiting here, and obeys pauses (IEEE 802.1Qbb)."""

    def __init__(
        self, program: Program | None, rng: random.Random, driver: Driver, pfc: Pfc
    ) -> None:
        super().__init__(program, rng, driver)
        self._pause_bytes: int = pfc.pause
        self._resume_bytes: int = pfc.resume
        self._pool: int = pfc.pool
        self._alpha: float = pfc.alpha
        # Of all the neighbours.
        self._held = 0
        self._neighbours: list[Neighbour] = []
        # The port, start and end of each pause that this switch has asked for and lifted.
        self.pauses: list[tuple[int, int, int]] = []

    def set_program(self, program: Program) -> None:
        """Call `resume_drained` next."""
        Switch.set_program(self, program)
        self._held = 0
        for neighbour in self._neighbours:
            neighbour.held = 0
            if neighbour.parked is not None:
                neighbour.parked.clear()

    def resume_drained(self, now: int) -> None:
        for port in range(len(self._neighbours)):
            self._pause_or_resume(port, now)

    def receive(self, frame: Frame, port: int, now: int) -> None:
        if is_pause_frame(frame):
            self._on_pause_frame(port, asks_to_pause(frame), now)
            return
        frame.ingress_port, frame.ingress_length = port, frame.length
        Switch.receive(self, frame, port, now)

    def _admit(self, frame: Frame, now: int) -> None:
        if frame.priority != _DATA_PRIORITY:
            self._forward(frame, now)
        else:
            port = frame.ingress_port
            sender = self._neighbour(port)
            sender.held += frame.ingress_length
            self._held += frame.ingress_length
            parked = self._neighbour(frame.port).parked
            if parked is None:
                self._forward(frame, now)
            else:
                frame.time, frame.ahead = now, parked.count
                parked.push(frame)
            self._pause_or_resume(port, now)

    def _neighbour(self, port: int) -> Neighbour:
        while len(self._neighbours) <= port:
            self._neighbours.append(Neighbour())
        return self._neighbours[port]

    def _egress(self, frame: Frame, now: int, behind: int) -> bool:
        if frame.ingress_port == _OWN:
            return True
        if frame.priority == _DATA_PRIORITY:
            neighbour = self._neighbour(frame.ingress_port)
            neighbour.held -= frame.ingress_length
            self._held -= frame.ingress_length
            self._pause_or_resume(frame.ingress_port, now)
        return Switch._egress(self, frame, now, behind)

    def _pause_or_resume(self, port: int, now: int) -> None:
        neighbour = self._neighbour(port)
        pause = self._pause_bytes
        if self._pool:
            dynamic: int = int(self._alpha * (self._pool - self._held))
            pause = max(1, min(pause, dynamic))
        if neighbour.paused_at == NEVER:
            if neighbour.held < pause:
                return
            neighbour.paused_at = now
        elif neighbour.held <= max(0, pause - self._pause_bytes + self._resume_bytes):
            self.pauses.append((port, neighbour.paused_at, now))
            neighbour.paused_at = NEVER
        else:
            return
        frame = pause_frame(neighbour.paused_at != NEVER)
        frame.port, frame.priority, frame.ingress_port = port, _TOP_PRIORITY, _OWN
        self._forward(frame, now)

    def _on_pause_frame(self, port: int, paused: bool, now: int) -> None:
        out, neighbour = self._port(port), self._neighbour(port)
        parked = neighbour.parked
        if out is None:
            return
        if paused and parked is None:
            parked = neighbour.parked = FrameQueue()
            self._queue(out, _DATA_PRIORITY).move_to(parked)
            out.backlog -= parked.count
        elif not paused and parked is not None:
            neighbour.parked = None
            if parked.count and not out.backlog:
                out.free_at = max(out.free_at, now)
                self._driver.wake(out.free_at, port)
            out.backlog += parked.count
            parked.move_to(self._queue(out, _DATA_PRIORITY))


def make_switch(
    program: Program | None, rng: random.Random, driver: Driver, pfc: Pfc | None
) -> Switch:
    """A lossless switch if there are PFC thresholds, and otherwise a plain one."""
    return LosslessSwitch(program, rng, driver, pfc) if pfc else Switch(program, rng, driver)
