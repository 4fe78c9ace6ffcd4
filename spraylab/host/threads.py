"""Runs the threads of a rank's kernels. Times are picoseconds."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

from spraylab.base.time import picoseconds
from spraylab.host.waiting import Action
from spraylab.workload.kernels.kernel import Thread, Wait, Work, Write
from spraylab.workload.program import KernelCall, Send


@dataclass(slots=True)
class _Running:
    position: int
    phase: int
    call: KernelCall
    # Added to the numbers that it waits for.
    tag: int
    on_end: Action
    # Its threads and its unfinished writes.
    open: int = 1


class Threads:
    """`at` runs an action at a time.

    `send` and `count` are given a task's position, and a message that leaves or a size used.
    """

    def __init__(
        self,
        at: Callable[[int, Action], object],
        send: Callable[[int, Send], None],
        count: Callable[[int, int], None],
    ) -> None:
        self._at = at
        self._send = send
        self._count = count
        self.slowdown = 1.0
        self._running: dict[int, _Running] = {}
        # By sender and number: the sizes of messages not yet waited for, and the reverse.
        self._arrived: dict[tuple[int, int], int] = {}
        self._blocked: dict[tuple[int, int], tuple[_Running, Thread]] = {}
        self._proxy_free = 0

    def start(
        self, position: int, phase: int, call: KernelCall, tag: int, on_end: Action, now: int
    ) -> None:
        """The rank has made a call."""
        self._running[position] = _Running(position, phase, call, tag, on_end)
        self._run(self._running[position], call.kernel.main(call.rank), now)

    def arrive(self, source: int, number: int, size: int, now: int) -> None:
        """All of a message is in memory."""
        if blocked := self._blocked.pop((source, number), None):
            self._count(blocked[0].position, size)
            self._run(*blocked, now)
        else:
            self._arrived[source, number] = size

    def sent(self, position: int) -> None:
        """One of a task's writes has ended."""
        self._close(self._running[position])

    def _close(self, running: _Running) -> None:
        running.open -= 1
        if not running.open:
            del self._running[running.position]
            running.on_end()

    def _run(self, running: _Running, thread: Thread, now: int) -> None:
        _, _, hosts, first = running.call
        for operation in thread:
            if isinstance(operation, Wait):
                key = hosts[operation.peer], first + operation.number | running.tag
                if (size := self._arrived.pop(key, None)) is None:
                    self._blocked[key] = running, thread
                    return
                self._count(running.position, size)
            elif isinstance(operation, Work):
                if (end := now + picoseconds(operation.time * self.slowdown)) > now:
                    self._at(end, partial(self._run, running, thread, end))
                    return
            elif isinstance(operation, Write):
                self._write(running, operation, now)
            else:
                for other in operation.threads:
                    running.open += 1
                    self._run(running, other, now)
        self._close(running)

    def _write(self, running: _Running, write: Write, now: int) -> None:
        kernel, rank, hosts, first = running.call
        is_local = kernel.site.nodes[rank] == kernel.site.nodes[write.peer]
        peer, number = hosts[write.peer], first + write.number
        share, phase = kernel.site.costs.scale_up_share, running.phase
        send = Send(number, peer, write.size, (), 0, 0.0, phase, is_local, None, share, write.flags)
        running.open += 1
        start = now
        if write.post:
            start = self._proxy_free = max(now, self._proxy_free) + picoseconds(write.post)
        start += picoseconds(write.latency)
        if start > now:
            self._at(start, partial(self._send, running.position, send))
        else:
            self._send(running.position, send)
