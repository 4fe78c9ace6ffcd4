"""Runs one rank's program on its NIC. It advances only on what that NIC has told it."""

import math
from collections.abc import Iterator

from spraylab.fabric.topology import host_name
from spraylab.nic.mrc import MrcNic
from spraylab.nic.verbs import ImmediateReceived, Write, WriteDone
from spraylab.values.records import Event, HostLog
from spraylab.workload import payload
from spraylab.workload.job import Program, Step
from spraylab.workload.payload import CheckedMemory


class Rank:
    def __init__(
        self,
        host: int,
        program: Program,
        *,
        seed: int,
        nic: MrcNic,
        memory: CheckedMemory,
        log: HostLog,
    ) -> None:
        self._host = host
        self._seed = seed
        self._nic = nic
        self._memory = memory
        self._log = log
        self._arrived: set[tuple[int, int]] = set()
        self._unacknowledged = 0
        self._now = 0.0
        self.deadline = 0.0
        self.finished = False
        self.failure: str | None = None
        for phase in program:
            for step in phase.steps:
                for source in step.receives:
                    memory.register(source, step.number)
                    nic.post_receive(source)
        self._running = self._run(program)

    def advance(self, now: float) -> None:
        """Call at `deadline`, and whenever the NIC has completions."""
        self._now = now
        completions = self._nic.completions
        while completions:
            completion = completions.popleft()
            if isinstance(completion, WriteDone):
                self._on_write_done(completion)
            else:
                self._on_immediate(completion)
        self.deadline = math.inf if self.failure else next(self._running, math.inf)

    def _run(self, program: Program) -> Iterator[float]:
        """Yields whenever it must wait: until that time, or for the NIC."""
        for phase in program:
            computed_at = self._now + phase.compute
            while self._now < computed_at:
                yield computed_at
            self._note("phase_started", phase=phase.number)
            for step in phase.steps:
                self._send(step, phase.number)
                for source in step.receives:
                    while (source, step.number) not in self._arrived:
                        yield math.inf
                    self._arrived.remove((source, step.number))
            # A collective returns only once its send buffers are free again.
            while self._unacknowledged:
                yield math.inf
            self._note("phase_finished", phase=phase.number)
        self.finished = True

    def _send(self, step: Step, phase: int) -> None:
        for peer, size in step.sends:
            read = payload.reader(self._seed, self._host, peer, step.number)
            write = Write(size, read, payload.step_address(step.number), self._host, step.number)
            message = self._nic.post_write(peer, write, self._now)
            self._unacknowledged += 1
            self._note("write_posted", peer=peer, message=message, phase=phase, size=size)

    def _on_write_done(self, done: WriteDone) -> None:
        if done.failure is None:
            self._unacknowledged -= 1
            self._note("write_acknowledged", peer=done.peer, message=done.message)
        else:
            self._fail(f"could not write to {host_name(done.peer)}: {done.failure.value}")

    def _on_immediate(self, received: ImmediateReceived) -> None:
        source, message, step, size = received
        if self._memory.filled(source, step) != size:
            self._fail(f"was told of a message from {host_name(source)} that had not all arrived")
        self._arrived.add((source, step))
        self._note("write_received", peer=source, message=message)

    def _fail(self, reason: str) -> None:
        self.failure = self.failure or f"{host_name(self._host)} {reason}"

    def _note(
        self,
        kind: str,
        *,
        peer: int | None = None,
        message: int | None = None,
        phase: int | None = None,
        size: int | None = None,
    ) -> None:
        event = Event(self._now, kind, peer, phase=phase, message=message, bytes=size)
        self._log.events.append(event)
