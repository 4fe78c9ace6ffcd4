"""A progress bar and the live fabric on a terminal, and plain lines anywhere else."""

from collections import deque
from collections.abc import Iterator
from contextlib import contextmanager

from rich import progress as bars
from rich.console import Console, Group
from rich.live import Live

from spraylab.engines.progress import LiveEvent, OnProgress, Progress
from spraylab.report.live import event_line, live_view, plain_status
from spraylab.report.text import say

_LINES = 5
_EVENTS_SHOWN = 8


class _Screen:
    def __init__(self, console: Console) -> None:
        self._bar = bars.Progress(
            bars.TextColumn("{task.description}", markup=False),
            bars.BarColumn(),
            bars.TaskProgressColumn(),
            bars.TextColumn("{task.fields[time]}"),
            bars.TimeElapsedColumn(),
            console=console,
        )
        self._task = self._bar.add_task("", total=1, time="")
        self._latest: deque[LiveEvent] = deque(maxlen=_EVENTS_SHOWN)
        self.display = Live(self._bar, console=console, transient=True, refresh_per_second=3)

    def show(self, progress: Progress) -> None:
        # Started late, so that it cannot paint over a password prompt.
        self.display.start()
        self._bar.update(
            self._task, description=progress.stage, completed=progress.share, time=_time(progress)
        )
        if progress.live:
            self._latest += progress.live.events
            self.display.update(Group(self._bar, live_view(progress.live, self._latest)))


class _Lines:
    def __init__(self, console: Console) -> None:
        self._console = console
        self._printed: tuple[str, int] | None = None

    def show(self, progress: Progress) -> None:
        for event in progress.live.events if progress.live else ():
            self._console.print(event_line(event), soft_wrap=True)
        if (mark := (progress.stage, int(progress.share * _LINES))) != self._printed:
            self._printed, text = mark, progress.stage
            if progress.share:
                text += f": {progress.share:.0%} {_time(progress)}".rstrip()
                text += f"; {plain_status(progress.live)}" if progress.live else ""
            say(self._console, text)


def _time(progress: Progress) -> str:
    return f"{progress.time_us:,.0f} µs" if progress.time_us else ""


@contextmanager
def show_progress(console: Console) -> Iterator[OnProgress]:
    """Yields an `on_progress` callback. On a terminal, what it drew is cleared at the end."""
    view = _Screen(console) if console.is_interactive else _Lines(console)

    def show(progress: Progress) -> None:
        if progress.output is not None:
            print(progress.output, flush=True)
        elif progress.note:
            say(console, progress.note)
        else:
            view.show(progress)

    try:
        yield show
    finally:
        if isinstance(view, _Screen):
            view.display.stop()
