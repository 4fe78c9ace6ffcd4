"""One live rank's communication library: its sends, receives, collectives and computing.

Each call begins at once, and returns a future. Times are picoseconds unless they say otherwise.
"""

import asyncio
import hashlib
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, field
from functools import partial
from typing import Any

from spraylab.base.records import Event, LivePhase
from spraylab.base.time import microseconds, picoseconds
from spraylab.formats.source import first_few
from spraylab.host.live import labels
from spraylab.host.live.buffers import buffer_for
from spraylab.host.live.calls import DIRECT, ROOTED, Collective, Contents, Group
from spraylab.host.live.exchange import NcclKernel, Peers, Transfers
from spraylab.host.live.inbox import Inbox, Receive, Received
from spraylab.host.live.loop import FabricLoop, settle
from spraylab.host.live.mailbox import Letter
from spraylab.host.live.station import Station
from spraylab.host.rank import Condition
from spraylab.host.waiting import Action
from spraylab.wire.mrc import MAX_MESSAGE_BYTES
from spraylab.workload.layout import site_of
from spraylab.workload.live import LiveCall
from spraylab.workload.messages import host_work
from spraylab.workload.program import Task

# The number and name of the phase that the running task has marked.
_MARKED: ContextVar[tuple[int, str] | None] = ContextVar("marked", default=None)


@dataclass(eq=False)
class _Open:
    """Something that the rank has begun and that has not ended."""

    title: str
    # The user's file and line.
    where: str
    phase: int
    # The ranks that it needs a message from. None stands for any.
    awaited: Counter[int | None] = field(default_factory=Counter)
    # Whether it is a receive with a tag that the user chose.
    has_tag: bool = False


class Library:
    """`phase` is the planned phase that stands for the whole program."""

    def __init__(
        self, call: LiveCall, rank: int, phase: int, station: Station, fail: Callable[[str], None]
    ) -> None:
        """`fail` ends the job on this host, for a reason that follows the host's name."""
        self.call = call
        self.rank = rank
        self.phase = phase
        self.station = station
        self.fail = fail
        self.everyone = Group(tuple(range(len(call.hosts))))
        self.loop = FabricLoop()
        self.inbox = Inbox()
        self._condition = Condition()
        self._deferred: list[Action] = []
        self._counts: Counter[object] = Counter()
        self._computed = 0
        self._open: dict[_Open, None] = {}
        # Its sends and collectives, which go on even if their futures are cancelled.
        self._unfinished = 0
        self._finished: asyncio.Future[None] | None = None
        self.last_finish = 0
        self.join(self.everyone)

    def set_condition(self, condition: Condition) -> None:
        """A rank that is no longer absent makes the calls that it missed."""
        self._condition = condition
        while self._deferred and not condition.absent:
            self.loop.call_soon(self._deferred.pop(0))

    def stretch(self, time_us: float) -> int:
        """Count some computing, and say how long faults and noise make it."""
        factor = time_us and self._condition.slowdown * next(self.station.stretches)
        self._computed += (time := picoseconds(time_us * factor))
        return time

    def join(self, group: Group) -> None:
        """Tell the probe that the rank is in a group, so that it can be missed there."""
        self.station.probe.belong(self.rank, self._communicator(group), self._now_us)

    def log(self, name: str, value: float) -> None:
        """Add a row to the run's `values`."""
        event = Event(self._now_us, "value", self.rank, phase=self._marked[0], detail=name)
        self.station.log.events.append(event._replace(value=value))

    @contextmanager
    def marking(self, name: str) -> Iterator[None]:
        """A phase for this task and those that it starts. Ranks share their nth of one name."""
        phase = next(self.station.phases)
        self._describe(phase, f"{name} {self._count('mark', name)}", name)
        self._note("phase_started", phase)
        token = _MARKED.set((phase, name))
        try:
            yield
        finally:
            _MARKED.reset(token)
            self._note("phase_finished", phase)

    def send(
        self, peer: int, tag: int, contents: Contents, where: str, *, is_call: bool = False
    ) -> asyncio.Future[None]:
        """Done once it is acknowledged. If `is_call`, it is a phase, which the probe records."""
        check_size(contents.size)
        turn, result = self._count("send", peer, tag), self.loop.create_future()
        phase = next(self.station.phases) if is_call else self._marked[0]
        own = self._begin(f"a send to rank {peer}", where, phase)

        def start() -> None:
            if is_call:
                self._enter_send(phase, (self.rank, peer), tag, turn, contents.size)
            end = partial(self._end, own, result, None, is_call)
            if peer == self.rank:
                self.inbox.add(peer, tag, turn, contents)
                end()
            else:
                label = labels.Tagged(self.call.number, tag, turn).label()
                self.write(peer, label, contents, 0, phase, self.launched(), end)

        self._when_present(start)
        return result

    def receive(
        self,
        source: int | None,
        tag: int | None,
        timeout_us: float | None,
        convert: Callable[[Received], Any],
        where: str,
    ) -> Receive:
        """None stands for any source or tag, and is the result if the timeout passes."""
        result = Receive(source, tag, convert, self.loop)
        title = "a receive" if tag is None else f"a receive with tag {tag}"
        self._wait_for(_Open(title, where, self.phase, Counter([source]), tag is not None), result)
        self.inbox.receive(result)
        if timeout_us is not None:
            timer = self.loop.at(
                self.loop.now + picoseconds(timeout_us), partial(settle, result, None)
            )
            result.add_done_callback(lambda _: timer.cancel())
        return result

    def receive_call(
        self, source: int | None, tag: int, size: int, where: str
    ) -> asyncio.Future[Received | None]:
        """The other end of a send that `is_call`. From any source, it is entered as it ends."""
        result, phase = Receive(source, tag, lambda own: own, self.loop), next(self.station.phases)

        def enter(peer: int) -> None:
            turn = self._count("receive", peer, tag)
            self._enter_send(phase, (peer, self.rank), tag, turn, size)

        def leave(_: object) -> None:
            if received := None if result.cancelled() else result.result():
                if source is None:
                    enter(received.source)
                self.station.probe.received(phase, received.contents.size, self._now_us)
            if received or source is not None:
                self._leave(phase)

        def start() -> None:
            if source is not None:
                enter(source)
            result.add_done_callback(leave)
            self.inbox.receive(result)

        self._wait_for(_Open("a receive", where, phase, Counter([source])), result)
        self._when_present(start)
        return result

    def collective(self, call: Collective, where: str) -> asyncio.Future[Sequence[Contents]]:
        """The ranks of a group must make its calls in one order, and may have several open."""
        for part in call.inputs:
            check_size(part.size)
        place, result = call.group.ranks.index(self.rank), self.loop.create_future()
        buffer = buffer_for(call, place)
        if len(call.group.ranks) == 1:
            result.set_result(buffer.result())
            return result
        exchange, communicator = self._exchange(call, place), self._communicator(call.group)
        number, name = self._count(communicator) + 1, call.kind.replace("_", "-")
        signature, marked = _signature(call, exchange.name), self._marked[1]
        is_all = call.group.ranks == self.everyone.ranks
        members = "all ranks" if is_all else f"the ranks [{first_few(call.group.ranks)}]"
        title = f"call {number} of {members}, {signature},"
        own = self._begin(title, where, next(self.station.phases))

        def start() -> None:
            ranks = len(call.group.ranks)
            size = call.size * (ranks if call.kind in ("all_gather", "gather") else 1)
            facts = call.kind, exchange.name, ranks, size, exchange.steps, *exchange.tuning
            self._describe(own.phase, f"{communicator} {number}", f"{marked} {name}".strip(), facts)
            made = signature
            if self._condition.mismatched:
                made = "barrier" if call.kind == "broadcast" else "broadcast"
            self._enter(own.phase, communicator, made)
            key = f"{self.call.number} {communicator} {number} {made}"
            peers = _Peers(self, own, call.group, key, isinstance(exchange, NcclKernel))
            exchange.run(buffer, peers, lambda: self._end(own, result, buffer.result(), True))

        self._when_present(start)
        return result

    async def finish(self) -> None:
        """Wait for every send and collective."""
        while self._unfinished:
            self._finished = self.loop.create_future()
            await self._finished

    def waits(self) -> tuple[str, set[int | None], str]:
        """As a `Stall` has them: its text, the ranks that any call awaits, and its oldest call."""
        everyone = {rank for own in self._open for rank in +own.awaited}
        if self._deferred:
            return "is kept from its calls by a fault", set(), ""
        if not self._open:
            return "waits for one of its own tasks", everyone, ""
        # A receive from anyone is the likeliest to be a loop in the background.
        own = min(self._open, key=lambda own: (not +own.awaited, None in own.awaited))
        ranks = sorted(rank for rank in +own.awaited if rank is not None)
        whom = f"rank{'s' * (len(ranks) > 1)} {first_few(ranks)}" if ranks else "any rank"
        text = f"waits for {whom if +own.awaited else 'its NIC'}"
        if self.inbox.messages:
            first = self.inbox.messages[0]
            text += (
                f" (and has not received tag {first.tag} from rank {first.source})" * own.has_tag
            )
        return text, everyone, f"{own.title} at {own.where}"

    def launched(self) -> int:
        """The earliest that a message of a call which is entered now can be worked on."""
        return self.loop.now + picoseconds(self.call.costs.launch * self.call.charges_all)

    def write(
        self,
        peer: int,
        label: int,
        contents: Contents,
        flags: int,
        phase: int,
        launched: int | None,
        then: Action,
    ) -> None:
        """One message. With no `launched`, it is a kernel's, which has paid its own costs."""
        loop, station, costs = self.loop, self.station, self.call.costs
        host, is_charged = self.call.hosts[peer], self.call.charges_all or launched is None
        share = costs.scale_up_share if is_charged else 1.0
        letter = Letter(host, label, contents, phase, flags, share)

        def sent() -> None:
            station.probe.sent(phase, contents.size + flags, self._now_us)
            then()

        def on_acknowledged() -> None:
            loop.call_soon(sent)

        def post() -> None:
            station.probe.posted(phase, self._now_us)
            left = station.mailbox.send(letter, loop.now, on_acknowledged, self.fail)
            if left is not None:
                loop.at(left, sent)

        if launched is None or not is_charged:
            post()
            return
        is_remote = not station.plan.topology.share_node(station.plan.host, host)
        work = host_work(costs, contents.size, is_remote).cost * self._condition.slowdown
        loop.at(max(loop.now, launched) + picoseconds(work), post)

    @property
    def _now_us(self) -> float:
        return microseconds(self.loop.now)

    @property
    def _marked(self) -> tuple[int, str]:
        return _MARKED.get() or (self.phase, "")

    def _count(self, *key: object) -> int:
        self._counts[key] += 1
        return self._counts[key] - 1

    def _communicator(self, group: Group) -> str:
        members = repr([self.call.job, self.call.number, group])
        return hashlib.sha256(members.encode()).hexdigest()[:12]

    def _exchange(self, call: Collective, place: int) -> Transfers | NcclKernel:
        own = self.call
        if own.algorithm != "nccl" or (call.kind in DIRECT and call.expected is None):
            return Transfers(call, place, own.algorithm, own.chunk)
        hosts = [own.hosts[rank] for rank in call.group.ranks]
        site = site_of(self.station.plan.topology, hosts, own.costs)
        kernel = NcclKernel(call, place, own.live.tuning, site, self.loop)
        kernel.slow_down(self._condition.slowdown)
        return kernel

    def _when_present(self, start: Action) -> None:
        if self._condition.absent or self._deferred:
            self._deferred.append(start)
        else:
            start()

    def _wait_for(self, own: _Open, result: asyncio.Future[Any]) -> None:
        self._open[own] = None
        result.add_done_callback(lambda _: self._open.pop(own))

    def _begin(self, title: str, where: str, phase: int) -> _Open:
        own = _Open(title, where, phase)
        self._open[own] = None
        self._unfinished += 1
        return own

    def _end(self, own: _Open, future: asyncio.Future[Any], result: object, is_call: bool) -> None:
        if is_call:
            self._leave(own.phase)
        del self._open[own]
        self._unfinished -= 1
        self.last_finish = self.loop.now
        settle(future, result)
        if self._finished and not self._unfinished:
            settle(self._finished, None)

    def _enter_send(
        self, phase: int, ends: tuple[int, int], tag: int, turn: int, size: int
    ) -> None:
        communicator = self._communicator(Group(ends, f"tag {tag}"))
        self._describe(phase, f"{communicator} {turn}", "send", ("send", "direct", 2, size, 1))
        self._enter(phase, communicator, f"send ({size} bytes, direct)")

    def _describe(self, phase: int, key: str, name: str, facts: Sequence[Any] = ()) -> None:
        record = LivePhase(phase, self.phase, key, name, self._now_us, *facts)
        self.station.log.live_phases.append(record)

    def _enter(self, phase: int, communicator: str, signature: str) -> None:
        task, probe = Task(phase, self.rank, [], 0.0, communicator=communicator), self.station.probe
        self._note("phase_started", phase)
        probe.join(phase, task, self._now_us)
        probe.enter(phase, task, signature, microseconds(self._computed), self._now_us)
        self._computed = 0

    def _leave(self, phase: int) -> None:
        self._note("phase_finished", phase)
        self.station.probe.leave(phase, self._now_us)

    def _note(self, kind: str, phase: int) -> None:
        self.station.log.events.append(Event(self._now_us, kind, self.rank, phase=phase))


class _Peers(Peers):
    def __init__(
        self, library: Library, call: _Open, group: Group, key: str, is_kernel: bool
    ) -> None:
        self._library, self._call, self._ranks, self._key = library, call, group.ranks, key
        self._launched = None if is_kernel else library.launched()

    def send(self, peer: int, number: int, contents: Contents, flags: int, then: Action) -> None:
        label, phase = labels.of_collective(self._key, number), self._call.phase
        self._library.write(self._ranks[peer], label, contents, flags, phase, self._launched, then)

    def expect(self, peer: int, number: int, take: Callable[[Contents], None]) -> None:
        library, rank = self._library, self._ranks[peer]
        station, loop = library.station, library.loop

        def arrive(contents: Contents) -> None:
            self._call.awaited[rank] -= 1
            station.probe.received(self._call.phase, contents.size, microseconds(loop.now))
            take(contents)

        self._call.awaited[rank] += 1
        key = library.call.hosts[rank], labels.of_collective(self._key, number)
        if key in station.unclaimed:
            loop.call_soon(arrive, station.unclaimed.pop(key))
        else:
            station.expected[key] = partial(loop.call_soon, arrive)


def check_size(size: int) -> None:
    """Raises ValueError for a buffer that one WRITE could not hold."""
    if size > MAX_MESSAGE_BYTES:
        raise ValueError(f"it has {size:,} bytes, and MRC's limit is {MAX_MESSAGE_BYTES:,}")


def _signature(call: Collective, algorithm: str) -> str:
    """All that the ranks must agree on."""
    details = ["uneven" if call.kind in DIRECT else f"{call.size} bytes", algorithm]
    details += filter(None, [" ".join(call.reduction or [call.dtype])])
    details += [f"root {call.group.ranks[call.root]}"] * (call.kind in ROOTED)
    return f"{call.kind} ({', '.join(details)})"
