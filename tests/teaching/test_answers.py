"""`answers.yaml`: predictions teach, slips are recognised, and spelling does not matter."""

import re
from collections import defaultdict

import pytest

from spraylab.teaching.catalogue import LABS
from spraylab.teaching.task import Task, WrongError

# For each lab: a task, a typical wrong answer or the figure taken for it, and words of the hint.
SLIPS = {
    "1": [
        ("last_psn", "first_psn", "first packet"),
        ("last_spine", "2001", "a whole uSID"),
        ("usid_overhead", "4238", "whole frame"),
        ("srh_overhead", "72", "SRH alone"),
        ("dead_spine", "a", "no choice to make"),
    ],
    "2": [
        ("most_flows", "fan_in", "That is the fan-in"),
        ("roce_over_bound", "140.1", "time in µs"),
        ("sprayed_roce", "c", "0 packets were lost"),
    ],
    "3": [
        ("roce_resent", "124", "receiver discarded"),
        ("mrc_resent", "roce_resent", "RoCE's figure"),
        ("why_mrc", "b", "same switches"),
    ],
    "4": [
        ("oblivious_slow_us", "152.8", "without the fault"),
        ("oblivious_healthy_us", "141.8", "That is the bound"),
        ("slow_share_percent", "10", "one healthy path"),
    ],
    "5": [
        ("link_us", "51.1", "instant at which repair ended"),
        ("link_us", "168", "whole job's time"),
        ("spine_us", "link_us", "a dead link's figure"),
    ],
    "6": [
        ("trimmed", "1101", "how many were sent"),
        ("peak_queue_kb", "119674", "in bytes"),
        ("lost_without_trimming", "0", "while the switch trims"),
        ("full_rtt_us", "9.6", "not both"),
    ],
}


@pytest.mark.parametrize("name", SLIPS)
def test_a_typical_slip_gets_its_own_hint_and_a_wrong_prediction_its_working(name, hand_in):
    work = hand_in(name)
    tasks, figures = work.lab.tasks(), work.figures()
    for task, wrong, words in SLIPS[name]:
        with pytest.raises(WrongError, match=words):
            tasks[task].check_answer(str(figures.get(wrong, wrong)), figures)
    for task in tasks.values():
        if task.step == "predict":
            lesson = task.check_answer("a" if task.name == "slowest" else "777", figures)
            assert task.hint.format(**figures) in lesson
        elif task.step != "build" and not isinstance(task.answer, str):
            with pytest.raises(WrongError, match=re.escape(task.hint or task.begin)):
                task.check_answer("77777", figures)


@pytest.mark.parametrize("lab", LABS, ids=lambda lab: lab.name)
def test_the_instructions_and_the_answers_file_set_every_task_under_its_step(lab):
    text, tasks = lab.render("README.md", ""), lab.tasks().values()
    sections = dict(re.findall(r"(?ms)^## (\w+)\n(.*?)(?=^## |\Z)", text))
    assert list(sections) == ["Predict", "Measure", "Explain", "Build"]
    assert "${" not in text
    for task in tasks:
        section = sections[task.step.title()]
        assert re.search(rf"`{task.name}(\.yaml)?`", section)
        assert all(f" {most:g}" in section for most in task.targets.values() if most)
        if isinstance(task.answer, str):
            choices = section.split(f"`{task.name}`")[1].split("(`")[0]
            assert re.findall(r"- (\w)\. ", choices) == sorted([task.answer, *task.mistakes])
        for cause in task.causes:
            assert "{" not in cause["hint"].format_map(defaultdict(float))
    lines = re.findall(r"(?m)^(\w+):$", lab.render("starter/answers.yaml", ""))
    assert lines == [task.name for task in tasks if task.step != "build"]


@pytest.mark.parametrize(
    ("answer", "text", "problem"),
    [
        (52, "52.1", None),
        (52, "52,1 µs", None),
        (52, "52\xa0US", None),
        (52, "0x34", None),
        (52, '"5.2E1"  # I think', None),
        (0.125, "0,125", None),
        (52, "55", "not 55. look again"),
        (52, "52 ms", "write it in µs"),
        (52, "52,100", "no separator for thousands"),
        (52, "about 52", "write one number"),
        ("b", "(B)", None),
        ("b", "b.", None),
        ("b", "2", "one of the letters b"),
    ],
)
def test_an_answer_as_people_write_it(answer, text, problem, hand_in):
    work = hand_in("1")
    (work.folder / "answers.yaml").write_text(f"\ufeffMy Time: {text}\r\n", encoding="utf-8")
    task = Task("my_time", "measure", "look again", unit="µs", tolerance=0.01, answer=answer)
    if problem is None:
        assert work.check(task, {}) is None
    else:
        with pytest.raises(WrongError, match=problem):
            work.check(task, {})


def test_only_an_earlier_edition_is_checked_roughly():
    earlier, now = LABS[5].tasks(1)["trimmed"], LABS[5].tasks()["trimmed"]
    figures = {"trimmed": 438, "data": 1835, "lost_without_trimming": 182}
    assert earlier.check_answer("438", figures) is None
    assert "only roughly" in earlier.check_answer("533", figures)
    for task, wrong in ((now, "533"), (earlier, "1835")):
        with pytest.raises(WrongError, match=f"not {wrong}"):
            task.check_answer(wrong, figures)
