"""Whole folders: the solution passes, the starter is told where to begin, and a class is marked."""

import csv
import json
import shutil
import subprocess
import sys

import pytest
from typer.testing import CliRunner

from spraylab.cli.lab import lab as command
from spraylab.teaching.catalogue import LABS, start

# What the first edition's `lab start --student r7 --solution` wrote, and the tasks that it had.
FIRST_EDITION = {
    "1-segment-lists": (
        "last_psn: 11560938, last_plane: 0, last_spine: 0, usid_overhead: 142, srh_overhead: 214",
        7,
    ),
    "2-ecmp": ("most_flows: 3, roce_over_bound: 3.16, mrc_over_bound: 1.196", 5),
    "3-reordering": ("roce_resent: 96, mrc_resent: 0, mrc_deepest: 2", 5),
    "4-selector": ("oblivious_slow_us: 759.7, oblivious_healthy_us: 160.495", 5),
    "5-failover": ("link_us: 31.739, unannounced_us: 90.426, spine_us: 65.028", 4),
    "6-incast": ("trimmed: 533, peak_queue_kb: 119.674, lost_without_trimming: 182", 4),
}
each_lab = pytest.mark.parametrize("lab", LABS, ids=lambda lab: lab.name)


def check(folder):
    done = CliRunner().invoke(command, ["check", str(folder), "--time-limit", "600"])
    return done.exit_code, done.output


@each_lab
def test_the_solution_passes(lab, tmp_path):
    start(lab, tmp_path, "s1234", solved=True)
    code, said = check(tmp_path)
    assert code == 0, said
    assert [line for line in said.splitlines() if not line.startswith("passed")] == [
        *("Predict", "Measure", "Explain", "Build"),
        f"{len(lab.tasks())} of {len(lab.tasks())} passed.",
    ]
    assert "you predicted" not in said


@each_lab
def test_the_starter_is_told_that_it_is_untouched_and_nothing_else(lab, tmp_path):
    start(lab, tmp_path, "s1234")
    code, said = check(tmp_path)
    notice, count = said.splitlines()
    assert (code, count) == (1, f"0 of {len(lab.tasks())} passed.")
    assert notice.startswith("This is the untouched starter. Begin at the top of README.md")
    assert next(iter(lab.tasks())) in notice


@pytest.mark.parametrize("lab", LABS[: len(FIRST_EDITION)], ids=lambda lab: lab.name)
def test_a_folder_of_the_first_edition_still_passes_and_is_told_what_is_new(lab, tmp_path):
    answers, tasks = FIRST_EDITION[lab.name]
    files = lab.files("starter", "r7") | lab.files("solution", "r7")
    files["answers.yaml"] = answers.replace(", ", "\n")
    files["lab.json"] = json.dumps({"lab": lab.name, "student": "r7"})
    for name in files.keys() - {"controller.py", "timers.yaml"}:
        (tmp_path / name).write_text(files[name], encoding="utf-8")
    code, said = check(tmp_path)
    assert (code, said.splitlines()[-1]) == (0, f"{tasks} of {tasks} passed."), said
    assert f"New since then: {next(iter(lab.tasks()))} (predict)" in said


def test_one_key_does_not_pass_lab_6(tmp_path):
    lab = LABS[5]
    start(lab, tmp_path, solved=True)
    (tmp_path / "controller.py").write_text(lab.render("starter/controller.py", ""))
    code, said = check(tmp_path)
    assert (code, said.count("controller.py is untouched")) == (1, 4)


def test_a_class_is_marked_into_one_csv(tmp_path):
    def lab(*arguments):
        command = [sys.executable, "-m", "spraylab", "lab", *arguments]
        return subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)

    work = tmp_path / "class"
    assert lab("start", "1", "--student", "=1+1", "--solution", "--out", "class/a").returncode == 0
    assert "usid_overhead: 142\nsrh_overhead: 214" in (work / "a" / "answers.yaml").read_text()
    assert lab("start", "1", "--out", "class/a").returncode == 2
    for name, code in {"b": None, "c/deep": "while True: pass", "d": "1 / 0"}.items():
        start(LABS[0], work / name, name)
        (work / name / "segments.py").write_text(code or (work / "a" / "segments.py").read_text())
    # Copied answers are those of another variant.
    shutil.copy(work / "a" / "answers.yaml", work / "b")
    (work / "b" / "lab.json").write_text("\ufeff" + (work / "b" / "lab.json").read_text())
    # Named in Latin-1.
    (work / "e\udce9").mkdir()
    (work / "f.zip").touch()
    assert lab("check", "class", "--time-limit", "12").returncode == 0
    with (tmp_path / "marks.csv").open() as file:
        honest, copied, looping, raising, empty, zipped = csv.DictReader(file)
    assert (honest["student"], honest["passed"], honest["of"]) == ("'=1+1", "12", "12")
    assert copied["hints"].startswith("last_psn: not ")
    assert "hops: not done within 12 s" in looping["hints"]
    assert "segments.py:1: your code raised ZeroDivisionError" in raising["hints"]
    assert "no readable lab.json" in empty["hints"]
    assert (zipped["folder"], "unpack it" in zipped["hints"]) == ("f.zip", True)
    assert lab("check", "class").returncode == 2
    assert lab("check", "class/d").returncode == 1
