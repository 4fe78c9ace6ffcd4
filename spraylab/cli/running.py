"""What `emulate` and `simulate` share."""

from collections.abc import Callable

import typer
from rich.console import Console

from spraylab import api
from spraylab.cli.options import EXIT_FAILED, EXIT_INTERRUPTED
from spraylab.engines.progress import OnProgress
from spraylab.report.progress import show_progress
from spraylab.report.terminal import print_run


def load(name: str, seed: int | None, settings: list[str] | None) -> api.Scenario:
    return api.load_scenario(name, [*(settings or ()), *([] if seed is None else [f"seed={seed}"])])


def run_and_print(engine: Callable[[OnProgress], api.Run]) -> None:
    try:
        with show_progress(Console(stderr=True)) as show:
            run = engine(show)
    except api.RunInterrupted as interruption:
        print_run(interruption.run, Console())
        raise typer.Exit(EXIT_INTERRUPTED) from None
    print_run(run, Console())
    summary = run.summary
    if not (summary["completed"] and all(check["passed"] for check in summary["expectations"])):
        raise typer.Exit(EXIT_FAILED)
