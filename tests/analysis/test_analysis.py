"""The checks that vouch for a run must be able to fail, so these tests tamper with one."""

import json
import shutil

import polars as pl
import pytest

from spraylab import api
from spraylab.analysis.summary import analyse


@pytest.fixture
def copy(default_simulation, tmp_path):
    return shutil.copytree(default_simulation.path, tmp_path / "copy")


def test_the_summary_follows_from_the_folder_alone(copy, default_simulation):
    (copy / "summary.json").unlink()
    assert analyse(api.open_run(copy))[0] == default_simulation.summary


@pytest.mark.parametrize(
    ("port", "column", "places"), [("h3-p1l0", "rx", 1), ("p0s2-p0l1", "tx", 2)]
)
def test_a_frame_that_no_counter_explains_clears_trust(copy, port, column, places):
    links = pl.read_parquet(copy / "links.parquet")
    changed = links.with_columns(pl.col(column) - 3 * (pl.col("port") == port))
    changed.write_parquet(copy / "links.parquet")
    summary = analyse(api.open_run(copy))[0]
    assert summary["packets"]["unaccounted"] == 3 * places
    assert not summary["trusted"]


@pytest.mark.parametrize(
    ("p99", "worst", "trusted"), [(0.4, 4, True), (0.5, 4, False), (0.4, 5, False)]
)
def test_lag_beyond_its_limits_clears_trust(copy, p99, worst, trusted):
    facts = json.loads((copy / "run.json").read_text())
    facts |= {"dilation": 5e4, "calibrated_dilation": 5e4}
    facts["lag"] = {"the agents": {"p99_us": p99, "max_us": worst}}
    (copy / "run.json").write_text(json.dumps(facts))
    summary = analyse(api.open_run(copy))[0]
    assert summary["trusted"] == trusted
    assert trusted or "--dilation 100000" in summary["warnings"][-1]


def test_failover_time_against_a_plain_reading_of_the_packet_log(default_simulation):
    sent, arrived, placed = {}, set(), {}
    for row in default_simulation.table("packets").filter(kind="data").iter_rows(named=True):
        ends = (row["host"], row["peer"]) if row["event"] == "sent" else (row["peer"], row["host"])
        identity = (ends, row["psn"], row["ev"], row["timestamp"])
        if row["event"] == "sent":
            sent[identity] = row["time_us"]
        else:
            arrived.add(identity)
        if row["event"] == "placed":
            placed[ends, row["psn"]] = row["time_us"]
    # The spine is in plane 2 and the link in plane 1.
    for plane, fault in zip((2, 1), default_simulation.summary["faults"], strict=True):
        lost = [key for key in sent.keys() - arrived if key[2] >> 16 == plane]
        worst = max(
            placed[last[:2]] - sent[first] for first in lost for last in lost if first[0] == last[0]
        )
        assert fault["packets_lost"] == len(lost)
        assert fault["failover_us"] == pytest.approx(worst, abs=1e-3)


def test_a_partial_or_newer_folder_is_refused(copy):
    (copy / "run.json").write_text('{"format": 99}')
    with pytest.raises(api.SpraylabError, match="upgrade spraylab"):
        api.open_run(copy)
    (copy / "run.json").unlink()
    with pytest.raises(api.SpraylabError, match="not a finished run"):
        api.open_run(copy)
