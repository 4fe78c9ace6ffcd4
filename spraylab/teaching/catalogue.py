"""All the labs, and making a student's copy of one."""

import json
import tempfile
from pathlib import Path
from typing import NamedTuple

from spraylab.base.errors import SpraylabError, suggest
from spraylab.runs.files import read_json
from spraylab.teaching import credit, ecmp, failover, incast, reordering, segment_lists, selector
from spraylab.teaching.lab import EDITION, Lab, Work

LABS: list[Lab] = [
    module.LAB for module in (segment_lists, ecmp, reordering, selector, failover, incast, credit)
]
CARD = "lab.json"


class Card(NamedTuple):
    """What a folder's `lab.json` says: which lab it is, whose, and of which edition."""

    lab: Lab
    student: str
    edition: int


def find_lab(name: str) -> Lab:
    """The lab with this number, word or both. Raises SpraylabError if there is none."""
    for lab in LABS:
        if name.lower() in (lab.name, *lab.name.split("-", 1)):
            return lab
    raise SpraylabError(f"no lab {name!r}; {suggest(name, (lab.name for lab in LABS))}")


def start(lab: Lab, folder: Path, student: str = "", *, solved: bool = False) -> None:
    """Writes a student's variant into a new or empty folder; if `solved`, with the solution."""
    if folder.exists() and (not folder.is_dir() or any(folder.iterdir())):
        raise SpraylabError(f"{folder} is already in use; name a new or empty folder with --out")
    files = {"README.md": lab.render("README.md", student), **lab.files("starter", student)}
    files[CARD] = json.dumps({"lab": lab.name, "student": student, "edition": EDITION}) + "\n"
    if solved:
        files |= lab.files("solution", student)
        with tempfile.TemporaryDirectory() as scratch:
            figures = Work(lab, student, folder, Path(scratch), ()).figures()
        files["answers.yaml"] = "".join(
            f"{name}: {str(task.right(figures)).removesuffix('.0')}\n"
            for name, task in lab.tasks().items()
            if task.step != "build"
        )
    folder.mkdir(parents=True, exist_ok=True)
    for name, text in files.items():
        (folder / name).write_text(text, encoding="utf-8")


def read_card(folder: Path) -> Card:
    """Raises SpraylabError if the folder has none. Those of the first edition name no edition."""
    card = read_json(folder / CARD) or {}
    card.setdefault("edition", 1)
    if [type(card.get(key)) for key in Card._fields] != [str, str, int]:
        raise SpraylabError(f"{folder} has no readable {CARD}; `spraylab lab start` makes one")
    return Card(find_lab(card["lab"]), card["student"], card["edition"])
