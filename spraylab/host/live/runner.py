"""Runs the live tasks of one host's program, for its rank runner. Times are picoseconds."""

import asyncio
import contextvars
from collections.abc import Callable, Container, Iterator
from dataclasses import dataclass
from functools import partial

from spraylab.base.host_log import HostLog
from spraylab.base.records import Event
from spraylab.base.time import NEVER, microseconds
from spraylab.fabric.topology import host_name
from spraylab.host.live import labels
from spraylab.host.live.calls import Contents
from spraylab.host.live.library import Library
from spraylab.host.live.mailbox import IncompleteError, Mailbox
from spraylab.host.live.station import Program, Station
from spraylab.host.plan import HostPlan
from spraylab.host.probe import CollectiveProbe
from spraylab.host.rank import Condition
from spraylab.host.scale_up import Copy, ScaleUpLink
from spraylab.host.stalls import Stall
from spraylab.host.waiting import Action
from spraylab.nic.nic import Nic
from spraylab.nic.verbs import ImmediateReceived, ReceiveFailed, WriteDone
from spraylab.workload.program import Task


@dataclass(eq=False)
class _Seat:
    library: Library
    program: Program
    # The rank on each host.
    ranks: dict[int, int]
    has_ended: bool = False


class LiveRunner:
    """`fail` is given jobs that cannot go on, and the reason."""

    def __init__(
        self,
        plan: HostPlan,
        nic: Nic,
        connect: Callable[[int, int], None],
        link: ScaleUpLink,
        log: HostLog,
        probe: CollectiveProbe,
        stretches: Iterator[float],
        fail: Callable[[set[str], str], None],
    ) -> None:
        self.mailbox = Mailbox(plan.host, plan.topology, nic, connect, link, log, self._deliver)
        self.station = Station(plan, log, probe, self.mailbox, stretches)
        self._fail = fail
        self._condition = Condition()
        # By `LiveCall.number`.
        self._seats: dict[int, _Seat] = {}
        self._running: list[_Seat] = []

    def add(self, task: Task, late_peers: Container[int], now: int) -> None:
        """From now on it takes the task's messages, which may come before the task begins."""
        call = task.live
        assert call
        for host in call.hosts:
            self.mailbox.admit(host, host in late_peers, now)
        fail = partial(self._fail_jobs, {call.job})
        library = Library(call, task.rank, task.phase, self.station, fail)
        ranks = {host: rank for rank, host in enumerate(call.hosts)}
        self._seats[call.number] = _Seat(library, call.live.program(library), ranks)

    def start(self, task: Task, on_end: Action, now: int) -> None:
        """`on_end` is called once its program has returned, and all that it sent has arrived."""
        assert task.live
        seat = self._seats[task.live.number]
        loop = seat.library.loop
        loop.now = now
        seat.library.set_condition(self._condition)
        self._running.append(seat)
        contextvars.Context().run(loop.create_task, self._run(seat, on_end))

    async def _run(self, seat: _Seat, on_end: Action) -> None:
        library = seat.library
        ended = await seat.program.run()
        while others := list(library.loop.tasks)[1:]:
            for task in others:
                task.cancel()
            # They may send as they unwind.
            await asyncio.wait(others)
        await library.finish()
        time = microseconds(max(ended, library.last_finish))
        event = Event(time, "phase_finished", library.rank, phase=library.phase)
        self.station.log.events.append(event)
        seat.has_ended = True
        on_end()

    def set_condition(self, condition: Condition, now: int) -> None:
        """As for the rank runner."""
        self._condition = condition
        for seat in self._running:
            seat.library.loop.now = max(now, seat.library.loop.now)
            seat.library.set_condition(condition)

    def on_write_done(self, done: WriteDone, now: int) -> None:
        """Of a WRITE that the rank runner did not post."""
        self.mailbox.on_write_done(done, now)

    def on_immediate(self, received: ImmediateReceived, now: int) -> None:
        """Of a live message."""
        try:
            self.mailbox.on_immediate(received, now)
        except IncompleteError as error:
            self._fail_jobs(self._jobs_with(received.peer), str(error))

    def on_copy(self, copy: Copy, now: int) -> None:
        """Of a live message."""
        self.mailbox.on_copy(copy, now)

    def on_receive_failed(self, failed: ReceiveFailed) -> None:
        """Any job with a rank there might yet have needed it."""
        reason = f"could not receive from {host_name(failed.peer)}: {failed.failure.value}"
        self._fail_jobs(self._jobs_with(failed.peer), reason)

    def advance(self, now: int) -> None:
        """Run all that is due."""
        for seat in self._running:
            loop = seat.library.loop
            loop.now = now
            if loop.next_time() <= now:
                try:
                    loop.run_due()
                except (Exception, SystemExit) as error:
                    raise seat.program.explain(error) from error
        self._running = [seat for seat in self._running if not seat.has_ended]

    def next_time(self) -> int:
        """When to `advance`, or NEVER."""
        return min([seat.library.loop.next_time() for seat in self._running], default=NEVER)

    def stalls(self) -> list[Stall]:
        """Where each of its programs stands, should the run end now."""
        found = []
        for number, seat in self._seats.items():
            library, failure = seat.library, seat.program.failure()
            own = partial(Stall, number, library.call.job, library.rank)
            if seat.has_ended:
                found.append(own("has finished"))
            elif failure:
                found.append(own(failure.text, failed=(failure.is_hang, library.loop.now)))
            elif seat in self._running:
                text, awaited, call = library.waits()
                text += "" if call else seat.program.place()
                found.append(own(text, awaited, call, is_waiting=True))
        return found

    def close(self) -> None:
        """End every program. Call it once the host's log has been taken."""
        for seat in self._seats.values():
            seat.program.close()
            seat.library.loop.close()

    def _jobs_with(self, peer: int) -> set[str]:
        seats = (seat for seat in self._seats.values() if peer in seat.ranks)
        return {seat.library.call.job for seat in seats if not seat.has_ended}

    def _fail_jobs(self, jobs: set[str], reason: str) -> None:
        self._running = [seat for seat in self._running if seat.library.call.job not in jobs]
        self._fail(jobs, reason)

    def _deliver(self, source: int, label: int, contents: Contents) -> None:
        station = self.station
        if tagged := labels.as_tagged(label):
            seat = self._seats[tagged.round]
            seat.library.inbox.add(seat.ranks[source], tagged.tag, tagged.turn, contents)
        elif take := station.expected.pop((source, label), None):
            take(contents)
        else:
            station.unclaimed[source, label] = contents
