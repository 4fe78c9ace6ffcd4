"""Where a script goes in a scenario, and how its recorded calls are read. None needs PyTorch."""

import json

import pytest

from spraylab import api
from spraylab.api import SpraylabError

SCRIPT = "moe_training.py"
HEADER = {"format": "spraylab-calls", "version": 1, "ranks": 2, "algorithm": "tree", "chunk": 1000}
STEPS = [
    {"step": "compute", "us": 7},
    {"step": "call", "kind": "all_reduce", "at_us": 7, "size": 4000, "group_name": "0"},
    {"step": "compute", "us": 100},
    {"step": "ended", "call": 0, "at_us": 30},
    {"step": "wait", "call": 0},
    {"step": "compute", "us": 5},
    {"step": "exit", "at_us": 112},
]


def test_the_default_fabric_has_room_for_the_ranks():
    assert api.load_launch([SCRIPT], ranks=2).topology.hosts == 8
    assert api.load_launch([SCRIPT], ranks=20).topology.hosts == 20


def test_it_replaces_the_main_job_and_keeps_its_algorithm(write_scenario):
    ring = {"pattern": "all-reduce", "size": "1MB"}
    traffic = [ring | {"job": "other"}, ring | {"algorithm": "tree"}, ring]
    path = write_scenario(traffic=traffic, expect={"packets.lost": 0})
    scenario = api.load_launch([SCRIPT, "--steps", "010"], path, ["traffic.0.compute=3us"])
    own, other = scenario.traffic
    assert (own.arguments, own.algorithm, own.compute) == (["--steps", "010"], "tree", 3)
    assert (other.job, scenario.expect) == ("other", {})


def test_a_scenario_may_have_no_traffic_or_a_launch_of_its_own(write_scenario):
    assert api.load_launch([SCRIPT], write_scenario(traffic=None)).traffic[0].launch == SCRIPT
    path = write_scenario(traffic={"launch": "gone.py", "compute": "1us", "arguments": [1]})
    [own] = api.load_launch([SCRIPT], path).traffic
    assert (own.launch, own.compute, own.arguments) == (SCRIPT, 1, [])


@pytest.mark.parametrize(
    ("command", "settings", "said"),
    [
        (["nothing.py"], [], "nothing.py: cannot read it"),
        (["python3", SCRIPT], [], "file itself after --, without python3"),
        ([], [], "needs a script"),
        ([SCRIPT], ["traffic.repeat=2"], "'repeat' does not apply to launch"),
        ([SCRIPT], ["traffic.compute=1us", "traffic.cpu_factor=1"], "'compute' does not apply"),
        ([SCRIPT], ["traffic.directory=nowhere"], "no folder .*nowhere"),
    ],
)
def test_a_launch_that_cannot_run_is_refused(command, settings, said):
    with pytest.raises(SpraylabError, match=said):
        api.load_launch(command, None, settings)


def write_calls(folder, steps=STEPS, **second):
    folder.mkdir()
    for rank in range(2):
        header = HEADER | {"rank": rank, "nccl": [None] * 3} | (second if rank else {})
        (folder / f"rank-{rank}.jsonl").write_text("\n".join(map(json.dumps, [header, *steps])))
    return folder


def test_a_replay_keeps_the_overlap_and_the_algorithm(tmp_path):
    summary = api.simulate(write_calls(tmp_path / "calls"), tmp_path / "run").summary
    [phase] = summary["phases"]
    assert (phase["algorithm"], phase["messages"], phase["recorded_us"]) == ("tree", 8, 23)
    assert summary["completion_us"] == summary["traffic"][0]["recorded_us"] == 112


@pytest.mark.parametrize(
    ("steps", "second", "said"),
    [
        (STEPS[3:], {}, "rank-0.jsonl:2: it names a call that has not been made"),
        (STEPS[4:], {}, "rank-0.jsonl:2: it names a call that has not been made"),
        ([{"step": "compute", "us": -1}], {}, "rank-0.jsonl:2: compute: us: "),
        (STEPS, {"rank": 0}, "rank 0 has another file too"),
        (STEPS, {"ranks": 3}, "of another launch"),
        (STEPS, {"version": 2}, "rank-1.jsonl:1: version"),
    ],
)
def test_damaged_calls_are_refused(steps, second, said, tmp_path):
    with pytest.raises(SpraylabError, match=said):
        api.load_scenario(write_calls(tmp_path / "calls", steps, **second))
