"""Every lab: its solution passes, and its starter and plausible mistakes fail with a hint."""

import csv
import shutil
import subprocess
import sys

import pytest

from spraylab.teaching.catalogue import LABS, find_lab, start
from spraylab.teaching.lab import Answer, Work, WrongError
from spraylab.teaching.marking import mark

STUDENT = "s1234"
ROCE = "transport: roce\nforwarding: ecmp\ncongestion: line-rate"
# A lab, an edit to its solution, the task that then fails, and words of the hint.
MISTAKES = [
    ("1", "segments.py", "int(usid[1:], 16)", "usid[1:].lstrip('0') or 0", "hops", "hexadecimal"),
    ("1", "segments.py", "*groups[:2], *groups[3:]", "*groups[1:]", "shift", "first 32 bits stay"),
    ("2", "collisions.py", ", *down.values()", "", "busiest", "coming down"),
    ("2", "fixed.yaml", "pairs: 64", "pairs: 2", "fixed", "small flows"),
    ("2", "fixed.yaml", ROCE, "", "fixed", "stay"),
    ("3", "receivers.py", "psn > expected", "psn != expected", "discarded", "copy of an old one"),
    ("3", "receivers.py", "return cumulative,", "return cumulative + 1,", "sack", "first gap"),
    ("4", "selector.py", "= 50.0", "= 0.0", "slow link", "rest it"),
    ("4", "selector.py", "if silent:", "if False:", "dead spine", "retire it"),
    ("5", "failover.py", "losses[tuple(copy[:2])]", "losses[0]", "failover_us", "each connection"),
    ("5", "failover.py", "copy[:2])]", "copy[:3])]", "failover_us", "first lost packet"),
    ("5", "failover.py", "])]) > time", "])]) > 0", "failover_us", "needless resend"),
    ("6", "tuned.yaml", "120kB", "2MB", "tuned", "not allowed"),
    ("6", "tuned.yaml", "last_hop_ecn: true", "trimming: false", "tuned", "tells nobody"),
]


@pytest.mark.parametrize("lab", LABS, ids=lambda lab: lab.name)
def test_the_solution_passes_and_the_starter_fails_every_task_with_a_hint(lab, tmp_path):
    start(lab, tmp_path / "solved", STUDENT, solved=True)
    start(lab, tmp_path / "fresh", STUDENT)
    solved, fresh = (mark(tmp_path / name, 0, 300) for name in ("solved", "fresh"))
    assert [own for own in solved if own.hint] == []
    assert [own.task for own in fresh] == [own.task for own in solved]
    assert all(len(own.hint or "") > 30 for own in fresh)
    text = (tmp_path / "fresh" / "README.md").read_text()
    assert all(part in text for part in ("**Goals.**", "## Steps", "## Questions"))
    assert "${" not in text
    for own in solved[: -len(lab.tasks)]:
        assert f"{own.task}:\n" in (tmp_path / "fresh" / "answers.yaml").read_text()


@pytest.mark.parametrize(("name", "file", "old", "new", "task", "words"), MISTAKES)
def test_a_plausible_mistake_fails_with_a_hint(name, file, old, new, task, words, tmp_path):
    lab = find_lab(name)
    start(lab, tmp_path / "work", STUDENT)
    solution = lab.render(f"solution/{file}", STUDENT)
    assert old in solution
    (tmp_path / "work" / file).write_text(solution.replace(old, new, 1))
    with pytest.raises(WrongError, match=words):
        lab.tasks[task](Work(lab, STUDENT, tmp_path / "work", tmp_path, [11, 12, 13]))


@pytest.mark.parametrize(
    ("name", "file", "task", "wrapper"),
    [
        ("1", "segments.py", "hops", "tuple({})"),
        ("3", "receivers.py", "sack", "list({})"),
        ("5", "failover.py", "failover_us", "round({}, 1)"),
    ],
)
def test_a_right_result_in_another_form_passes(name, file, task, wrapper, tmp_path):
    lab = find_lab(name)
    (tmp_path / "work").mkdir()
    ending = f"\nright = {task}\n{task} = lambda given: {wrapper.format('right(given)')}\n"
    (tmp_path / "work" / file).write_text(lab.render(f"solution/{file}", STUDENT) + ending)
    assert lab.tasks[task](Work(lab, STUDENT, tmp_path / "work", tmp_path, [11])) is None


@pytest.mark.parametrize(
    ("text", "problem"),
    [("52.1", None), ("52,1 µs", None), ("0x34", None), ("55", "not 55"), ("52,100", "plain")],
)
def test_an_answer_as_people_write_it(text, problem, tmp_path):
    work = Work(LABS[0], STUDENT, tmp_path, tmp_path, [])
    (tmp_path / "answers.yaml").write_text(f"\ufeffTime: {text}\r\n")
    try:
        work.check_answer("time", Answer(52.0, "look again", 0.01))
        hint = None
    except WrongError as error:
        hint = str(error)
    assert hint is None if problem is None else problem in hint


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
    assert (honest["student"], honest["passed"], honest["of"]) == ("'=1+1", "7", "7")
    assert copied["hints"].startswith("last_psn: not ")
    assert "hops: not done within 12 s" in looping["hints"]
    assert "segments.py:1: your code raised ZeroDivisionError" in raising["hints"]
    assert "no readable lab.json" in empty["hints"]
    assert (zipped["folder"], "unpack it" in zipped["hints"]) == ("f.zip", True)
    assert lab("check", "class").returncode == 2
    assert lab("check", "class/d").returncode == 1
