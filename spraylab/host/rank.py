"""Runs one host's program. It advances only on what its own NIC and scale-up link have told it."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import TYPE_CHECKING, Final, NamedTuple

from spraylab.base.host_log import HostLog
from spraylab.base.records import FINISHED, Event
from spraylab.base.time import NEVER, microseconds, picoseconds
from spraylab.fabric.topology import host_name
from spraylab.host.memory import CheckedMemory, SeededPayload, buffer_address
from spraylab.host.plan import HostPlan
from spraylab.host.probe import CollectiveProbe
from spraylab.host.scale_up import Copy, ScaleUpLink
from spraylab.host.threads import Threads
from spraylab.host.waiting import Action, Callback, WaitList
from spraylab.nic.nic import Nic
from spraylab.nic.verbs import ImmediateReceived, ReceiveFailed, Write, WriteDone
from spraylab.workload.program import LIVE, OF_KERNEL, RankProgram, Send, Task

if TYPE_CHECKING:
    from spraylab.host.live.runner import LiveRunner

# Set in a message's number when it belongs to a call that no other rank has made.
_MISMATCH: Final = 1 << 31
# The task of a relayed message, which has none.
_NO_TASK: Final = -1


class Condition(NamedTuple):
    """How the GPU and its software behave. Only a fault changes it."""

    absent: bool = False
    mismatched: bool = False
    slowdown: float = 1.0
    nic_stalled: bool = False


class Rank:
    """Runs each task once those before it have ended: it computes, sends, and awaits messages.

    An event that it waits for is a message, by its number, or the end of task i, as ~i.
    """

    def __init__(
        self,
        plan: HostPlan,
        nic: Nic,
        memory: CheckedMemory,
        log: HostLog,
        connect: Callable[[int, int], None],
    ) -> None:
        """`connect` makes sure that the NIC has a connection to a host, at a time."""
        self._connect = connect
        self._plan = plan
        self._host: int = plan.host
        self._seed: int = plan.seed
        self._nic = nic
        self._memory = memory
        self._log = log
        self.link = ScaleUpLink(plan.host, plan.topology)
        self._waits = WaitList()
        self._probe = CollectiveProbe(log, plan.noise.clock_ahead(plan.seed, plan.host))
        self._jitter = plan.noise.stretches(plan.seed, plan.host)
        self._threads = Threads(self._waits.at, self._send, self._count_size)
        # When each task ended.
        self._ended: dict[int, int] = {}
        self.condition = Condition()
        self._deferred: list[Action] = []
        self._mismatched: set[int] = set()
        self._unacknowledged: dict[tuple[int, int], tuple[int, Send]] = {}
        # The size of each message that has come, until its task has counted it.
        self._sizes: dict[int, int] = {}
        self._now = self.deadline = 0
        self._program = RankProgram()
        self.running: set[str] = set()
        # In the order in which they ended here: each job's failure, or None if it finished.
        self.outcomes: dict[str, str | None] = {}
        self._has_failed = False
        self.writes_ended = 0
        # Only once its program has a live task.
        self.live: LiveRunner | None = None

    @property
    def is_waiting(self) -> bool:
        """Whether only another rank can move it on."""
        has_writes = bool(self._unacknowledged or (self.live and self.live.mailbox.writes))
        writing = has_writes and not self.condition.nic_stalled
        return self.deadline == NEVER and not writing

    def take(self, program: RankProgram, now: int) -> None:
        """Run whatever this program has beyond the last one."""
        old, self._program, when = self._program, program, self._waits.when
        for source, number in program.incoming[len(old.incoming) :]:
            self._memory.register(source, number, program.polled.get(number, 0))
            self._nic.post_receive(source)
        for (source, _job), count in (program.expected - old.expected).items():
            self._nic.post_receive(source, count)
        ends: dict[str, list[int]] = {}
        for position in range(len(old.tasks), len(program.tasks)):
            task = program.tasks[position]
            if task.live:
                self._live_runner().add(task, program.late_peers, now)
            self._probe.join(position, task, microseconds(now))
            when([~earlier for earlier in task.after], partial(self._compute, position, task))
            ends.setdefault(program.jobs[task.phase], []).append(~position)
        for relay in program.relays[len(old.relays) :]:
            when(relay.after, partial(self._send, _NO_TASK, relay))
            ends.setdefault(program.jobs[relay.phase], []).append(relay.number)
        for job, events in ends.items():
            self.running.add(job)
            when(events, partial(self._end, job, None))
        self.deadline = min(self.deadline, now)

    def _live_runner(self) -> "LiveRunner":
        if self.live is None:
            # Imported here because it needs asyncio and NumPy, which are slow to load.
            from spraylab.host.live import runner

            self.live = runner.LiveRunner(
                self._plan, self._nic, self._connect, self.link, self._log, self._probe,
                self._jitter, self._fail,
            )  # fmt: skip
            self.live.set_condition(self.condition, self._now)
            self._memory.live = self.live.mailbox
        return self.live

    def set_condition(self, condition: Condition, now: int) -> None:
        """Change how it behaves.

        A rank that is no longer absent enters the tasks that it missed.
        """
        self.condition = condition
        self._threads.slowdown = condition.slowdown
        if self.live is not None:
            self.live.set_condition(condition, now)
            self.deadline = min(self.deadline, self.live.next_time())
        while self._deferred and not condition.absent:
            self._waits.at(now, self._deferred.pop(0))
            self.deadline = min(self.deadline, now)

    def advance(self, now: int) -> None:
        """Call at `deadline`, and whenever the NIC has completions or polled memory is ready."""
        self._now = now
        while self._memory.ready.count:
            number = self._memory.ready.pop()
            self._arrive(self._host, number, self._program.polled[number])
        while self._nic.completions.count:
            completion = self._nic.completions.pop()
            if isinstance(completion, WriteDone):
                self._on_write_done(completion)
            elif isinstance(completion, ReceiveFailed):
                self._on_receive_failed(completion)
            else:
                self._on_immediate(completion)
        while not self._has_halted() and (action := self._waits.take(now)):
            action()
        live_at = NEVER
        if self.live is not None:
            self.live.advance(now)
            live_at = self.live.next_time()
        self.deadline = NEVER if self._has_halted() else min(self._waits.next_time(), live_at)

    def _has_halted(self) -> bool:
        return self._has_failed and not self.running

    def _is_abandoned(self, phase: int) -> bool:
        return self._has_failed and self._program.jobs[phase] not in self.running

    def expect(self, copy: Copy) -> None:
        """The engine hands a copy over early; nothing comes of it before it arrives."""
        self._waits.at(copy.arrival, partial(self._on_copy_begun, copy), copy.source)
        self.deadline = min(self.deadline, copy.arrival)

    def _compute(self, position: int, task: Task) -> None:
        slowdown, ready = self.condition.slowdown, self._now
        for earlier, lag in zip(task.after, task.lags, strict=False):
            ready = max(ready, self._ended[earlier] + picoseconds(lag * slowdown))
        gap = picoseconds(task.compute and task.compute * slowdown * next(self._jitter))
        start = max(ready, picoseconds(task.not_before)) + gap
        gap += ready - self._now
        if align := picoseconds(task.align):
            start += -start % align
        self._waits.at(start, partial(self._enter, position, task, start - gap))

    def _enter(self, position: int, task: Task, computing_since: int) -> None:
        if self._is_abandoned(task.phase):
            return
        if task.is_ending:
            now = microseconds(self._now)
            self._log.events.append(Event(now, "milestone", phase=task.phase, detail=FINISHED))
            self._finish(position)
            return
        if task.live:
            self._note("phase_started", task.rank, None, task.phase)
            self._live_runner().start(task, partial(self._finish_soon, position), self._now)
            return
        if self.condition.absent:
            self._deferred.append(partial(self._enter, position, task, computing_since))
            return
        waits, signature, tag = self._waits, task.signature, 0
        if self.condition.mismatched and task.communicator:
            self._mismatched.add(position)
            signature = "barrier" if signature.startswith("broadcast") else "broadcast"
            tag = _MISMATCH
        self._note("phase_started", task.rank, None, task.phase)
        computed_us = microseconds(self._now - computing_since)
        self._probe.enter(position, task, signature, computed_us, microseconds(self._now))
        if task.kernel:
            leave = partial(self._leave, position, task, [])
            self._threads.start(position, task.phase, task.kernel, tag, leave, self._now)
            return
        sends, receives = task.messages(task.rank) if task.messages else (task.sends, task.receives)
        do_send, do_count = self._send, self._count
        for send in sends:
            action: Action = Callback(do_send, position, send)
            if send.step:
                action = partial(self._work, send, action)
            if send.at:
                action = partial(waits.at, self._now + picoseconds(send.at), action)
            waits.when(_tagged(send.after, tag), action, send.needs)
        for number in receives:
            waits.when(_tagged([number], tag), Callback(do_count, position, number))
        # A collective returns only once its send buffers are free again.
        messages = receives + [send.number for send in sends]
        # A large job must not remember them all.
        spent = messages if task.messages else []
        waits.when(_tagged(messages, tag), partial(self._leave, position, task, spent))

    def _count(self, position: int, number: int) -> None:
        if number in self._sizes:
            self._count_size(position, self._sizes.pop(number))

    def _count_size(self, position: int, size: int) -> None:
        self._probe.received(position, size, microseconds(self._now))

    def _leave(self, position: int, task: Task, spent: list[int]) -> None:
        self._note("phase_finished", task.rank, None, task.phase)
        self._probe.leave(position, microseconds(self._now))
        self._waits.done.difference_update(spent)
        self._finish(position)

    def _finish(self, position: int) -> None:
        self._ended[position] = self._now
        self._waits.signal(~position)

    def _finish_soon(self, position: int) -> None:
        self._waits.at(self._now, partial(self._finish, position))

    def _end(self, job: str, failure: str | None) -> None:
        if job in self.running:
            self.running.remove(job)
            self.outcomes[job] = failure

    def _work(self, send: Send, then: Action) -> None:
        assert send.step
        cost, milestone, _, consumes, _ = send.step
        if consumes is not None and not self._has_all_of(consumes):
            self._fail(self.running, "consumed a token before all of it had arrived")
        end = self._now + picoseconds(cost * self.condition.slowdown)
        if milestone:
            self._log.events.append(
                Event(microseconds(end), "milestone", phase=send.phase, detail=milestone)
            )
        self._waits.at(end, then)

    def _has_all_of(self, number: int) -> bool:
        if number in self._program.polled:
            return self._memory.is_whole(number)
        return number in self._waits.done

    def _send(self, position: int, send: Send) -> None:
        if self._is_abandoned(send.phase):
            return
        peer, number, size = send.peer, send.number, send.size
        label = number | _MISMATCH if position in self._mismatched else number
        if peer == self._host:
            self._waits.signal(number)
            return
        self._probe.posted(position, microseconds(self._now))
        if send.inside_node:
            done = partial(self._on_sent, position, send)
            self._waits.at(self.link.send(peer, label, size, send.share, self._now), done)
            if _is_copy(number, size):
                self._note_posted("copy_posted", number, send)
        else:
            payload = SeededPayload(self._seed, self._host, peer, number)
            write = Write(size, payload, buffer_address(number), self._host, label)
            message = self._nic.post_write(peer, write, self._now)
            self._unacknowledged[peer, message] = position, send
            self._note_posted("write_posted", message, send)

    def _on_sent(self, position: int, send: Send) -> None:
        self._probe.sent(position, send.size, microseconds(self._now))
        if send.number & OF_KERNEL:
            self._threads.sent(position)
        else:
            self._waits.signal(send.number)

    def _on_write_done(self, done: WriteDone) -> None:
        self.writes_ended += 1
        if self.live is not None and (done.peer, done.message) not in self._unacknowledged:
            self.live.on_write_done(done, self._now)
            return
        position, send = self._unacknowledged.pop((done.peer, done.message))
        if done.failure is None:
            self._on_sent(position, send)
            self._note("write_acknowledged", done.peer, done.message)
        else:
            reason = f"could not write to {host_name(done.peer)}: {done.failure.value}"
            self._fail({self._program.jobs[send.phase]}, reason)

    def _on_receive_failed(self, failed: ReceiveFailed) -> None:
        if self.live is not None:
            self.live.on_receive_failed(failed)
        program = self._program
        awaited = {number for source, number in program.incoming if source == failed.peer}
        awaited -= self._waits.done
        jobs = {program.jobs[t.phase] for t in program.tasks if awaited.intersection(t.receives)}
        jobs.update(job for source, job in program.expected if source == failed.peer)
        self._fail(jobs, f"could not receive from {host_name(failed.peer)}: {failed.failure.value}")

    def _on_immediate(self, received: ImmediateReceived) -> None:
        source, message, label, size = received
        if self.live is not None and _is_live(label):
            self.live.on_immediate(received, self._now)
            return
        if self._memory.filled(source, label & ~_MISMATCH) != size:
            reason = f"was told of a message from {host_name(source)} that had not all arrived"
            self._fail(self.running, reason)
        # A polled message was noticed in memory, before the NIC said so.
        if label not in self._program.polled:
            self._arrive(source, label, size)
        self._note("write_received", source, message)

    def _arrive(self, source: int, label: int, size: int) -> None:
        if label & _MISMATCH:
            return
        if label & OF_KERNEL:
            self._threads.arrive(source, label, size, self._now)
        else:
            self._sizes[label] = size
            self._waits.signal(label)

    def _on_copy_begun(self, copy: Copy) -> None:
        self._waits.at(self.link.receive(copy), partial(self._on_copy_ended, copy))

    def _on_copy_ended(self, copy: Copy) -> None:
        if self.live is not None and _is_live(copy.number):
            self.live.on_copy(copy, self._now)
            return
        self._arrive(copy.source, copy.number, copy.size)
        if _is_copy(copy.number, copy.size):
            self._note("copy_received", copy.source, copy.number & ~_MISMATCH)

    def _fail(self, jobs: set[str], reason: str) -> None:
        """The host's other jobs go on."""
        self._has_failed = True
        for job in sorted(jobs):
            self._end(job, f"{host_name(self._host)} {reason}")

    def _note(self, kind: str, peer: int, message: int | None, phase: int | None = None) -> None:
        event = Event(microseconds(self._now), kind, peer, None, None, phase, message)
        self._log.events.append(event)

    def _note_posted(self, kind: str, message: int, send: Send) -> None:
        now, size, flags = microseconds(self._now), send.size - send.flags, send.flags or None
        event = Event(
            now, kind, send.peer, None, None, send.phase, message, size, None, None, flags
        )
        self._log.events.append(event)


def _is_live(number: int) -> bool:
    return LIVE <= number < 2 * LIVE


def _is_copy(number: int, size: int) -> bool:
    """An empty message of a kernel is only a store to a flag, and is not logged."""
    return size > 0 or not number & OF_KERNEL


def _tagged(numbers: Sequence[int], tag: int) -> Sequence[int]:
    return [number | tag for number in numbers] if tag else numbers
