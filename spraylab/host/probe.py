"""A rank's probe: what it notes of each collective, from the rank's own calls and completions."""

from collections import Counter

from spraylab.base.host_log import HostLog
from spraylab.base.records import ProbeRecord
from spraylab.workload.program import Task


class CollectiveProbe:
    """Fills in a `ProbeRecord` for each collective, which diagnosis reads. It sends nothing.

    A record is in the host's counters while its collective is open, so a hang keeps it. `position`
    is a task's in the program, and times are in microseconds.
    """

    def __init__(self, log: HostLog, ahead: float = 0.0) -> None:
        """Its instants are on the host's own clock, which is so far `ahead` of the fabric's."""
        self._log = log
        self._ahead = ahead
        self._open = log.counters.open_probes
        self._counters: Counter[tuple[str, int]] = Counter()
        self._numbers: dict[int, int] = {}
        # For each rank, what it has computed since its last call.
        self._computed: dict[int, float] = {}
        # For each open task with writes under way, since when it has had some.
        self._busy_since: dict[int, float] = {}

    def join(self, position: int, task: Task, now: float) -> None:
        """Calls are numbered in program order, since those that overlap may begin in any."""
        if not task.communicator:
            return
        self.belong(task.rank, task.communicator, now)
        key = task.communicator, task.rank
        self._counters[key] += 1
        self._numbers[position] = self._counters[key]

    def belong(self, rank: int, communicator: str, now: float) -> None:
        """A record with counter 0 says that the rank is in the group."""
        if (communicator, rank) not in self._counters:
            now += self._ahead
            self._log.probes.append(ProbeRecord(rank, communicator, 0, "", now, now))
            self._counters[communicator, rank] = 0

    def enter(self, position: int, task: Task, signature: str, gap: float, now: float) -> None:
        """The rank has begun a task, after computing for `gap`."""
        gap += self._computed.pop(task.rank, 0.0)
        if not task.communicator:
            self._computed[task.rank] = gap
        else:
            now += self._ahead
            self._open[position] = ProbeRecord(
                task.rank, task.communicator, self._numbers.pop(position), signature, now, now, gap
            )

    def posted(self, position: int, now: float) -> None:
        """The task has handed a message to the NIC or the scale-up link."""
        if record := self._open.get(position):
            record.sends_posted += 1
            self._busy_since.setdefault(position, now)

    def sent(self, position: int, size: int, now: float) -> None:
        """One of the task's messages has been acknowledged, or has left on the scale-up link."""
        if record := self._open.get(position):
            record.sends += 1
            record.bytes_sent += size
            record.sending_us += now - self._busy_since.pop(position)
            record.progress_us = now + self._ahead
            if record.sends < record.sends_posted:
                self._busy_since[position] = now

    def received(self, position: int, size: int, now: float) -> None:
        """A message that the task awaits has arrived whole."""
        if record := self._open.get(position):
            record.receives += 1
            record.bytes_received += size
            record.progress_us = now + self._ahead

    def leave(self, position: int, now: float) -> None:
        """The task has ended, so its record moves to the log."""
        if record := self._open.pop(position, None):
            record.duration_us = now + self._ahead - record.entered_us
            self._log.probes.append(record)
