"""A run's summary, for the terminal."""

from rich.console import Console

from spraylab.report import listings, sentences
from spraylab.report.text import plain, render
from spraylab.runs.folder import REPORT, Run


def print_run(run: Run, console: Console) -> None:
    summary = run.summary
    for listing in (*listings.failovers(summary, side_by_side=3), *listings.traffic(run)):
        console.print(render(listing))
    lines = [
        *(plain(line, "dim") for line in sentences.replay_notes(summary)),
        *(plain(line, "dim") for line in sentences.record_notes(run)),
        *map(plain, sentences.crossovers(summary)),
        plain(
            f"{sentences.outcome(summary)}.", "bold green" if summary["completed"] else "bold red"
        ),
        *map(plain, sentences.totals(summary)),
        plain(sentences.method(summary), "" if summary["trusted"] else "bold red"),
        *(
            plain(line, "bold")
            for line in sentences.diagnosis(summary["diagnosis"])
            if not summary["completed"] or summary["diagnosis"]["ranks"]
        ),
        *(plain(line, "yellow") for line in sentences.problems(summary)),
        plain(f"Results: {run.path}"),
    ]
    if (run.path / REPORT).exists():
        lines.append(plain(f"Report: {run.path / REPORT}"))
    for line in lines:
        console.print(line, soft_wrap=True)
