"""`spraylab lab`: list the labs, start one, and mark one student's folder or a class's."""

from itertools import groupby
from pathlib import Path
from typing import Annotated

import typer

from spraylab.base.errors import SpraylabError
from spraylab.cli.options import EXIT_FAILED

lab = typer.Typer(help="Seven teaching labs, of about an hour each.", no_args_is_help=True)


@lab.command("list")
def list_labs() -> None:
    """Name the labs."""
    from spraylab.teaching.catalogue import LABS

    for own in LABS:
        print(f"{own.name:18}{own.sheet['title']}")


@lab.command()
def start(
    name: Annotated[str, typer.Argument(help="A lab's number or name.")],
    student: Annotated[str, typer.Option(metavar="ID", help="Seeds a personal variant.")] = "",
    out: Annotated[Path | None, typer.Option(help="A new folder. [default: lab-NAME]")] = None,
    solution: Annotated[
        bool, typer.Option("--solution", help="Write it solved, as a teacher's key.")
    ] = False,
) -> None:
    """Make a folder to work in."""
    from spraylab.report.text import printable
    from spraylab.teaching import catalogue

    chosen = catalogue.find_lab(name)
    folder = out or Path(f"lab-{chosen.name}")
    catalogue.start(chosen, folder, student, solved=solution)
    print(printable(f"Read {folder / 'README.md'}; in that folder, `spraylab lab check` marks it."))


@lab.command()
def check(
    folder: Annotated[Path, typer.Argument(help="One lab's folder, or a folder of them.")] = Path(),
    csv: Annotated[
        Path | None, typer.Option(help="For a folder of submissions. [default: marks.csv]")
    ] = None,
    seed: Annotated[
        int | None, typer.Option(help="Decides the seeds tried. [default: 0; for submissions, 1]")
    ] = None,
    time_limit: Annotated[float, typer.Option(min=1, help="Seconds for each folder.")] = 120,
) -> None:
    """Mark your work, or a class's. This runs the code in it."""
    from rich.console import Console

    from spraylab.report.text import plain
    from spraylab.runs.files import csv_text
    from spraylab.teaching.catalogue import CARD
    from spraylab.teaching.marking import mark, mark_class, notices

    console = Console(soft_wrap=True)
    if not (folder / CARD).exists():
        target = csv or Path("marks.csv")
        if target.exists() or not target.parent.is_dir():
            raise SpraylabError(
                f"{target} exists, or its folder does not; choose another with --csv"
            )
        table = mark_class(
            folder, 1 if seed is None else seed, time_limit, lambda p: console.print(plain(p))
        )
        target.write_text(csv_text(table), encoding="utf-8")
        console.print(plain(f"Marked {table.height} submissions in {target}"))
        return
    if csv:
        raise SpraylabError(f"{folder} is one submission; for --csv, name the folder above it")
    marks = mark(folder, seed or 0, time_limit)
    if any(own.begun for own in marks):
        for step, of_step in groupby(marks, lambda own: own.step):
            console.print(plain(step.title(), "bold"))
            for _, task, right, words, _ in of_step:
                word = plain("passed   ", "green") if right else plain("not yet  ", "yellow")
                console.print(word + plain(f"{task}: {words}" if words else task))
    for notice in notices(folder, marks):
        console.print(plain(notice))
    passed = sum(own.passed for own in marks)
    console.print(f"{passed} of {len(marks)} passed.")
    raise typer.Exit(0 if passed == len(marks) else EXIT_FAILED)
