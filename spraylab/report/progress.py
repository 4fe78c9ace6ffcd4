"""A progress bar on a terminal, and occasional plain lines anywhere else."""

from collections.abc import Iterator
from contextlib import contextmanager

from rich import progress as bars
from rich.console import Console

from spraylab.engines.progress import OnProgress, Progress
from spraylab.report.text import plain

_LINES = 5


@contextmanager
def show_progress(console: Console) -> Iterator[OnProgress]:
    bar = bars.Progress(
        bars.TextColumn("{task.description}", markup=False),
        bars.BarColumn(),
        bars.TaskProgressColumn(),
        bars.TextColumn("{task.fields[time]}"),
        bars.TimeElapsedColumn(),
        console=console,
        transient=True,
        refresh_per_second=4,
    )
    task = bar.add_task("", total=1, time="")
    printed: tuple[str, int] | None = None

    def show(progress: Progress) -> None:
        nonlocal printed
        time = f"{progress.time_us:,.0f} µs" if progress.time_us else ""
        if progress.note:
            console.print(plain(progress.note), soft_wrap=True)
        elif console.is_terminal:
            # Started late, so that it cannot paint over a password prompt.
            bar.start()
            bar.update(task, description=progress.stage, completed=progress.share, time=time)
        elif (mark := (progress.stage, int(progress.share * _LINES))) != printed:
            printed = mark
            detail = f": {progress.share:.0%} {time}".rstrip() if progress.share else ""
            console.print(plain(progress.stage + detail))

    try:
        yield show
    finally:
        if console.is_terminal:
            bar.stop()
