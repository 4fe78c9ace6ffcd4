"""Works out what waited for each call, from a GPU's streams and the host that fed them.

Work on a stream waits for its launch, for the work before it there, and for any other stream that
it was told to wait for. The host waits where it synchronises. Most traces do not say which stream
waited for which, so that is inferred: nothing waited for a call that it ran beside.
"""

from array import array
from bisect import bisect_left, bisect_right
from collections import deque
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from spraylab.captures.traces.waits import ORIGIN, Waits, later, latest

# Work that starts within so many microseconds of other work's end was held up by it.
_PROMPT = 10.0
# A moment keeps only the newest calls that it waited for.
_MOST_WAITS = 32
_NO_LAUNCH = -1


class Launch(NamedTuple):
    """When the host asked for some work, on which of its threads, and when it went on."""

    start: float
    end: float
    thread: int


class Work(NamedTuple):
    """A kernel or a copy, or a call that has no kernel and so no stream."""

    launch: Launch
    start: float
    end: float
    stream: int | None
    # The positions of the calls that it carries out, if any.
    calls: Sequence[int] = ()


class Sync(NamedTuple):
    """The host waited for its stream, or for all; or else, at once, told its stream to wait."""

    launch: Launch
    blocks: bool
    is_for_all: bool = False


@dataclass
class Activity:
    """A GPU's computing, and the host's synchronising. It is 32 bytes for each kernel or copy."""

    # The start, end, stream and correlation id of each.
    _rows: "array[float]" = field(default_factory=lambda: array("d"))
    syncs: list[Sync] = field(default_factory=list)

    def __bool__(self) -> bool:
        return bool(self._rows)

    def add(self, start: float, end: float, stream: int, correlation: int | None) -> None:
        """Notes a kernel or a copy."""
        self._rows.extend((start, end, stream, _NO_LAUNCH if correlation is None else correlation))

    def absorb(self, other: "Activity") -> None:
        """Takes over a GPU's."""
        self._rows += other._rows

    def work(self, launches: dict[int, Launch]) -> Iterator[Work]:
        """What has no launch in the trace is taken to have started at once."""
        for start, end, stream, correlation in zip(*[iter(self._rows)] * 4, strict=True):
            launch = launches.get(int(correlation)) or Launch(start, start, _NO_LAUNCH)
            yield Work(launch, start, end, int(stream))


class _Moment(NamedTuple):
    """`waits` describes the time `since`, so that passing time costs nothing."""

    time: float
    waits: Waits
    since: float

    def at(self, time: float) -> "_Moment":
        return _Moment(time, self.waits, self.since)

    def lags(self) -> Waits:
        return later(self.waits, self.time - self.since)


class Streams:
    """`starts` has what each call waited for, and `ends` the same for each of the `steps`.

    Those are the times at which the host ended them, in order.
    """

    def __init__(self, work: Sequence[Work], syncs: Sequence[Sync], steps: Sequence[float]) -> None:
        self.starts: dict[int, Waits] = {}
        self.ends: list[tuple[float, Waits]] = []
        self._host = _Moment(0.0, {ORIGIN: 0.0}, 0.0)
        # The end of each stream's latest work, and the stream that each thread last computed on.
        self._last: dict[int, _Moment] = {}
        self._current: dict[int, int] = {}
        self._calling: set[int] = set()
        # The ends of the latest calls on the GPU, and of those still running on the host.
        self._calls: deque[_Moment] = deque(maxlen=_MOST_WAITS)
        self._on_host: list[_Moment] = []
        self._told = sorted(sync.launch.start for sync in syncs if not sync.blocks)
        # For each stream: when it was last given work, and when it last came out of a wait.
        self._launched: dict[int, float] = {}
        self._waited: dict[int, float] = {}
        events: list[Work | Sync | float] = [*work, *(sync for sync in syncs if sync.blocks)]
        events += steps
        for event in sorted(events, key=_host_time):
            self._advance(_host_time(event))
            if isinstance(event, Work):
                self._run(event)
            elif isinstance(event, Sync):
                self._synchronise(event)
            else:
                end = self._join([self._host, *self._last.values()])
                self.ends.append((end.time, end.lags()))

    def _advance(self, time: float) -> None:
        """The host is taken to have waited for its own calls, such as Gloo's, once they end."""
        for ended in self._on_host:
            if ended.time <= time:
                self._host = self._join([self._host.at(ended.time), ended])
        self._on_host = [own for own in self._on_host if own.time > time]
        self._host = self._host.at(time)

    def _join(self, moments: Sequence[_Moment]) -> _Moment:
        last = max(moments, key=lambda moment: moment.time)
        age = last.time - last.since
        if all(own.waits is last.waits and own.time - own.since <= age for own in moments):
            return last
        waits = latest([own.lags() for own in moments], lambda call: self.starts.get(call, {}))
        if len(waits) > _MOST_WAITS:
            waits = {call: waits[call] for call in sorted(waits)[-_MOST_WAITS:]}
        return _Moment(last.time, waits, last.time)

    def _run(self, work: Work) -> None:
        launch, start, end, stream, calls = work
        causes = [self._host] if launch.thread != _NO_LAUNCH or stream not in self._last else []
        if stream is not None:
            causes += self._held_up_by(work, stream)
        begun = self._join([own.at(min(own.time, start)) for own in causes]).at(start)
        self.starts |= dict.fromkeys(calls, begun.lags() if calls else {})
        ended = _Moment(end, dict.fromkeys(calls, 0.0), end) if calls else begun.at(end)
        if stream is None:
            self._on_host.append(ended)
            return
        self._last[stream], self._launched[stream] = ended, launch.start
        if calls:
            self._calls.append(ended)
            self._calling.add(stream)
            return
        self._calling.discard(stream)
        self._current[launch.thread] = stream
        # A copy to the host's own memory returns only once it is done.
        if launch.start < end <= launch.end:
            self._host = self._join([self._host, ended]).at(launch.start)

    def _held_up_by(self, work: Work, stream: int) -> list[_Moment]:
        own = [self._last[stream]] if stream in self._last else []
        ready = max([work.start - _PROMPT, *(end.time for end in own)])
        if work.launch.thread != _NO_LAUNCH:
            ready = max(ready, work.launch.start)
        # A call waits for the stream that made its input, which could be any that computes.
        others = [
            end
            for other, end in self._last.items()
            if end.time <= work.start
            and (end.time > ready or (work.calls and other not in self._calling))
        ]
        return own + others + self._awaited(work, stream)

    def _awaited(self, work: Work, stream: int) -> list[_Moment]:
        """The calls that had ended when a stream was told to wait or, if none ever was, paused."""
        if self._told:
            since = bisect_right(self._told, self._launched.get(stream, -1.0))
            is_waiting = since < bisect_left(self._told, work.launch.start)
        else:
            is_waiting = stream not in self._last or work.start - self._last[stream].time > _PROMPT
        if not is_waiting:
            return []
        before, self._waited[stream] = self._waited.get(stream, -1.0), work.start
        return [end for end in self._calls if before < end.time <= work.start]

    def _synchronise(self, sync: Sync) -> None:
        start, end, thread = sync.launch
        awaited = [
            own
            for stream, own in self._last.items()
            if own.time <= end
            and (sync.is_for_all or stream == self._current.get(thread) or own.time > start)
        ]
        self._host = self._join([self._host.at(start), *awaited]).at(end)


def _host_time(event: Work | Sync | float) -> float:
    """A wait takes effect on the host's other threads only when it ends."""
    if isinstance(event, Sync):
        return event.launch.end
    return event.launch.start if isinstance(event, Work) else event
