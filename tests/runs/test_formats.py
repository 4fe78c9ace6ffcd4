"""What an earlier release stored must still open. Never write these folders again."""

import json
import shutil
from pathlib import Path

import pytest

from spraylab import api
from spraylab.runs.tables import TABLES

STORED = Path(__file__).with_name("format-1")


def test_a_run_of_format_1_opens_whole(tmp_path):
    run = api.open_run(shutil.copytree(STORED / "run", tmp_path / "run"))
    assert (run.summary["format"], run.packet_log) == (1, "full")
    assert run.scenario.faults[1].kind == "rank-slow"
    assert {name for name in TABLES if run.table(name).is_empty()} == {
        "series",
        "copies",
        "pauses",
        "milestones",
        "values",
    }
    assert run.table("losses").height == run.summary["packets"]["lost"] > 0
    found = api.diagnose(run)
    assert (found["verdict"], found["ranks"]) == (run.summary["diagnosis"]["verdict"], [1])
    page = api.write_report([run.path]).read_text(encoding="utf-8")
    assert f"Completed in {run.summary['completion_us']:.1f} µs" in page
    assert api.simulate(api.load_scenario(run.path / "scenario.yaml"), tmp_path / "again").summary[
        "completed"
    ]


def test_a_run_of_format_2_opens_with_its_partial_log(tmp_path):
    run = api.open_run(shutil.copytree(STORED.with_name("format-2") / "run", tmp_path / "run"))
    summary = run.summary
    assert (summary["format"], run.packet_log) == (2, "partial")
    assert run.table("routes")["data_sent"].sum() > summary["packets"]["data"]
    assert run.table("losses").height == summary["packets"]["lost"] > 0
    assert api.diagnose(run) == summary["diagnosis"]
    page = api.write_report(run).read_text(encoding="utf-8")
    assert "only the packets that were lost are drawn" in page
    assert f"{summary['sample_interval_us']:.1f} µs at the end" in page


def test_a_sweep_of_format_1_opens_whole(tmp_path):
    sweep = api.open_sweep(shutil.copytree(STORED / "sweep", tmp_path / "sweep"))
    assert sweep.table()["finished"].to_list() == [2]
    assert [outcome["summary"]["seed"] for outcome in sweep.outcomes()] == [1, 2]
    assert "2 of 2 runs finished" in api.write_report([sweep.path]).read_text(encoding="utf-8")


@pytest.mark.parametrize(
    ("name", "settings", "cause"),
    [
        ("hung-rank", [], "deadlock"),
        ("default", ["time_limit=15us"], "time-limit"),
        ("link-down", ["transport=roce"], "job-failed"),
        ("silent-spine", [], None),
    ],
)
def test_a_run_that_stored_its_outcome_only_in_sentences_reads_the_same(
    tmp_path, name, settings, cause
):
    new = api.simulate(api.load_scenario(name, settings), tmp_path / "run")
    summary, page = new.summary, (new.path / "report.html").read_text(encoding="utf-8")
    assert summary["stop_cause"] == cause
    for file in (new.path / "run.json", new.path / "summary.json"):
        stored = json.loads(file.read_text(encoding="utf-8"))
        del stored["stop_cause"]
        if "diagnosis" in stored:
            del stored["diagnosis"]["lagging"], stored["diagnosis"]["counts_frames"]
        file.write_text(json.dumps(stored), encoding="utf-8")
    old = api.open_run(new.path)
    assert old.summary == summary
    assert api.diagnose(old) == summary["diagnosis"]
    assert api.write_report(old).read_text(encoding="utf-8") == page


def test_a_later_format_is_refused(tmp_path):
    (tmp_path / "run.json").write_text('{"format": 99}')
    with pytest.raises(api.SpraylabError, match="upgrade spraylab"):
        api.open_run(tmp_path)


@pytest.mark.parametrize("name", ["packets.parquet", "scenario.yaml"])
@pytest.mark.parametrize("damage", [Path.unlink, lambda path: path.write_text("PAR1: [")])
def test_a_damaged_file_is_named(tmp_path, name, damage):
    damage(shutil.copytree(STORED / "run", tmp_path / "run") / name)
    for use in (
        lambda path: api.diagnose(api.open_run(path)),
        lambda path: api.write_report([path]),
    ):
        with pytest.raises(api.SpraylabError, match=f"{name} is missing or damaged"):
            use(tmp_path / "run")


@pytest.mark.parametrize("format_", ["format-1", "format-2"])
def test_a_run_from_before_loss_detectors_reads_and_repeats_with_the_timers(tmp_path, format_):
    folder = shutil.copytree(STORED.with_name(format_) / "run", tmp_path / "run")
    path = folder / "scenario.yaml"
    text = path.read_text(encoding="utf-8")
    assert "queue_pairs: 1" in text
    # MRC ignored this key then.
    path.write_text(text.replace("queue_pairs: 1", "queue_pairs: 4"), encoding="utf-8")
    for scenario in (api.open_run(folder).scenario, api.load_scenario(path)):
        assert scenario.loss_detector == {"name": "timer"}
        assert (scenario.nic.queue_pairs, scenario.nic.nscc.latch) == (1, False)
