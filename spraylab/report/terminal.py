"""A run's summary, for the terminal. The verdict and story come last, where the eye rests."""

from rich.console import Console
from rich.text import Text

from spraylab.report import listings, sentences
from spraylab.report.story import story
from spraylab.report.text import plain, render, say
from spraylab.runs.folder import REPORT, Run


def print_run(run: Run, console: Console) -> None:
    """The report has the failover table, and the rest of a long table of phases."""
    summary = run.summary
    tables = (*listings.traffic(run, brief=True), *listings.recorded(run, brief=True))
    for listing in (*tables, *listings.values(run)):
        console.print(render(listing, compact=True))
        say(console, f"{listing.note}\n".lstrip(), style="dim")
    say(console, *sentences.replay_notes(summary), *sentences.record_notes(run), style="dim")
    say(console, *sentences.crossovers(summary), *sentences.totals(summary))
    say(console, *sentences.step_times(summary))
    say(console, sentences.method(summary), "", style="" if summary["trusted"] else "bold red")
    colour = "green" if summary["completed"] else "red"
    say(console, sentences.verdict(summary), style=f"bold {colour}")
    for text, subject in story(run):
        # Only a terminal needs lines broken between words; in a file they stay whole for grep.
        line = Text.assemble(plain(subject and f"{subject}: ", "bold"), plain(text))
        console.print("", line, sep="\n", soft_wrap=not console.is_terminal)
    console.print()
    if sentences.needs_diagnosis(summary):
        say(console, *sentences.diagnosis(summary["diagnosis"]), style="bold")
    say(console, *sentences.problems(summary), style="yellow")
    say(console, f"Results: {run.path}")
    if (run.path / REPORT).exists():
        say(console, f"Report: {run.path / REPORT}")
