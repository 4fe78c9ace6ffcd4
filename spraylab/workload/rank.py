"""Runs one host's program. It advances only on what its own NIC and scale-up link have told it."""

import heapq
import itertools
import math
from collections import defaultdict, deque
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial

from spraylab.fabric.topology import Topology, host_name
from spraylab.nic.nic import Nic
from spraylab.nic.verbs import ImmediateReceived, ReceiveFailed, Write, WriteDone
from spraylab.values.records import Event, HostLog
from spraylab.workload import payload
from spraylab.workload.payload import CheckedMemory
from spraylab.workload.program import Program, Send, Task
from spraylab.workload.scale_up import Copy, ScaleUpLink

Action = Callable[[], None]


@dataclass(slots=True)
class _Wait:
    missing: int
    action: Action


class Rank:
    def __init__(
        self,
        host: int,
        *,
        topology: Topology,
        seed: int,
        nic: Nic,
        memory: CheckedMemory,
        log: HostLog,
    ) -> None:
        self._host = host
        self._seed = seed
        self._nic = nic
        self._memory = memory
        self._log = log
        self.link = ScaleUpLink(host, topology)
        # What has happened here: a message, by its number, or the end of task i, as ~i.
        self._done: set[int] = set()
        self._waits: dict[int, list[_Wait]] = defaultdict(list)
        self._ready: deque[Action] = deque()
        self._timers: list[tuple[float, int, Action]] = []
        self._order = itertools.count()
        self._unacknowledged: dict[tuple[int, int], int] = {}
        self._now = self.deadline = 0.0
        self._program = Program()
        self._unfinished = 0
        self.failure: str | None = None

    @property
    def finished(self) -> bool:
        return not self._unfinished

    def take(self, program: Program, now: float) -> None:
        """Run whatever this program has beyond the last one."""
        old, self._program = self._program, program
        for source, number in program.incoming[len(old.incoming) :]:
            self._memory.register(source, number)
            self._nic.post_receive(source)
        positions = range(len(old.tasks), len(program.tasks))
        for position in positions:
            task = program.tasks[position]
            self._when([~earlier for earlier in task.after], partial(self._compute, position, task))
        relays = program.relays[len(old.relays) :]
        for relay in relays:
            self._when(relay.after, partial(self._send, relay))
        self._unfinished += 1
        self._when([~position for position in positions] + [r.number for r in relays], self._finish)
        self.deadline = min(self.deadline, now)

    def advance(self, now: float) -> None:
        """Call at `deadline`, and whenever the NIC has completions."""
        self._now = now
        completions, ready, timers = self._nic.completions, self._ready, self._timers
        while completions:
            completion = completions.popleft()
            if isinstance(completion, WriteDone):
                self._on_write_done(completion)
            elif isinstance(completion, ReceiveFailed):
                peer, failure = completion
                self._fail(f"could not receive from {host_name(peer)}: {failure.value}")
            else:
                self._on_immediate(completion)
        while not self.failure and (ready or (timers and timers[0][0] <= now)):
            action = ready.popleft() if ready else heapq.heappop(timers)[2]
            action()
        self.deadline = timers[0][0] if timers and not self.failure else math.inf

    def expect(self, copy: Copy) -> None:
        """The engine hands a copy over early; nothing comes of it before it arrives."""
        self._at(copy.arrival, partial(self._on_copy_begun, copy))
        self.deadline = min(self.deadline, copy.arrival)

    def _when(self, events: Sequence[int], action: Action, needs: int | None = None) -> None:
        pending = [event for event in events if event not in self._done]
        wait = _Wait(len(pending) - (0 if needs is None else len(events) - needs), action)
        if wait.missing <= 0:
            self._ready.append(action)
            return
        for event in pending:
            self._waits[event].append(wait)

    def _at(self, time: float, action: Action) -> None:
        heapq.heappush(self._timers, (time, next(self._order), action))

    def _settle(self, event: int) -> None:
        self._done.add(event)
        for wait in self._waits.pop(event, ()):
            wait.missing -= 1
            if not wait.missing:
                self._ready.append(wait.action)

    def _compute(self, position: int, task: Task) -> None:
        start = max(self._now, task.not_before) + task.compute
        if task.align:
            start = math.ceil(start / task.align) * task.align
        self._at(start, partial(self._enter, position, task))

    def _enter(self, position: int, task: Task) -> None:
        self._note("phase_started", phase=task.phase, peer=task.rank)
        for send in task.sends:
            action: Action = partial(self._send, send)
            if send.at:
                action = partial(self._at, self._now + send.at, action)
            self._when(send.after, action, send.needs)
        # A collective returns only once its send buffers are free again.
        messages = task.receives + [send.number for send in task.sends]
        self._when(messages, partial(self._leave, position, task))

    def _leave(self, position: int, task: Task) -> None:
        self._note("phase_finished", phase=task.phase, peer=task.rank)
        self._settle(~position)

    def _finish(self) -> None:
        self._unfinished -= 1

    def _send(self, send: Send) -> None:
        peer, number, size = send.peer, send.number, send.size
        if peer == self._host:
            self._settle(number)
        elif send.inside_node:
            self._at(self.link.send(peer, number, size, self._now), partial(self._settle, number))
            self._note("copy_posted", peer=peer, message=number, phase=send.phase, size=size)
        else:
            read = payload.reader(self._seed, self._host, peer, number)
            write = Write(size, read, payload.buffer_address(number), self._host, number)
            message = self._nic.post_write(peer, write, self._now)
            self._unacknowledged[peer, message] = number
            self._note("write_posted", peer=peer, message=message, phase=send.phase, size=size)

    def _on_write_done(self, done: WriteDone) -> None:
        if done.failure is None:
            self._settle(self._unacknowledged.pop((done.peer, done.message)))
            self._note("write_acknowledged", peer=done.peer, message=done.message)
        else:
            self._fail(f"could not write to {host_name(done.peer)}: {done.failure.value}")

    def _on_immediate(self, received: ImmediateReceived) -> None:
        source, message, number, size = received
        if self._memory.filled(source, number) != size:
            self._fail(f"was told of a message from {host_name(source)} that had not all arrived")
        self._settle(number)
        self._note("write_received", peer=source, message=message)

    def _on_copy_begun(self, copy: Copy) -> None:
        self._at(self.link.receive(copy), partial(self._on_copy_ended, copy))

    def _on_copy_ended(self, copy: Copy) -> None:
        self._settle(copy.number)
        self._note("copy_received", peer=copy.source, message=copy.number)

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
