"""The checks that vouch for a run must be able to fail, so these tests tamper with one."""

import json
import shutil
from dataclasses import astuple

import polars as pl
import pytest

from spraylab import api
from spraylab.analysis.statistics import jain_fairness, spread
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


def test_each_step_of_a_failover_names_the_record_that_proves_it(default_simulation):
    packets, losses = default_simulation.table("packets"), default_simulation.table("losses")
    spine, link = default_simulation.summary["faults"]

    def event_of(proof):
        columns = {key: value for key, value in proof.items() if key != "time_us"}
        at_that_time = (pl.col("time_us") - proof["time_us"]).abs() < 1e-3
        return packets.filter(at_that_time, **columns)["event"].item()

    proofs = link["evidence"]
    assert proofs.pop("detected")["kind"] == "port_down"
    assert {step: event_of(proof) for step, proof in proofs.items()} == {
        "first_loss": "sent", "peers_told": "received", "last_loss": "sent",
        "repaired": "placed", "restored": "sent",
    }  # fmt: skip
    assert all(proof["time_us"] == link[f"{step}_us"] for step, proof in proofs.items())
    given_up = spine["evidence"]["detected"]
    assert losses.filter(source=given_up["host"], psn=given_up["psn"], fault=0).height == 1


def test_goodput_before_during_and_after_a_lost_port(simulate):
    fault = {"kind": "link-down", "target": "h0-p1l0", "at": "40us", "until": "240us"}
    topology = {"planes": 4, "hosts": 2, "hosts_per_leaf": 1}
    [report] = simulate("traffic.size=16MB", topology=topology, faults=[fault]).summary["faults"]
    line_rate = 400 * 4096 / 4238
    expected = {"before": line_rate, "during": 0.75 * line_rate, "after": line_rate}
    assert report["goodput_gbps"] == pytest.approx(expected, rel=0.03)
    assert report["connection_failover_us"]["count"] == 2


def test_reordering_depth_against_a_plain_reading_of_the_packet_log(simulate):
    run = simulate(traffic={"pattern": "incast", "size": "1MB"}, nic={"start_psn": 0})
    placed = run.table("packets").filter(event="placed")
    depths = placed.select(pl.col("psn").cum_max().over("peer") - pl.col("psn"))["psn"].sort()
    reordering = run.summary["reordering"]
    assert (reordering["count"], reordering["max"]) == (len(depths), depths[-1])
    assert reordering["p50"] == depths[(len(depths) - 1) // 2]
    assert reordering["max"] > 0


def test_port_samples_show_the_incast_and_add_up_to_the_counters(simulate):
    run = simulate(traffic={"pattern": "incast", "size": "1MB"}, switch={"last_hop_ecn": True})
    last = run.table("ports").group_by("port").last().sum()
    assert last["trimmed"].item() == run.summary["packets"]["trimmed"] > 0
    assert last["marked"].item() == run.summary["packets"]["marked"] > 0
    assert run.table("ports")["queue_bytes"].max() <= run.scenario.switch.buffer
    assert run.summary["phases"][0]["fan_in"] == run.summary["flow_completion_us"]["count"] == 7


def test_percentiles_and_fairness():
    assert astuple(spread(range(1, 201))) == (200, 1, 100, 180, 198, 200)
    assert astuple(spread([])) == (0, None, None, None, None, None)
    assert [jain_fairness(rates) for rates in ([3, 3], [1, 0, 0, 0], [])] == [1, 0.25, None]


SMALL = {"planes": 2, "hosts": 4, "hosts_per_leaf": 2}
SPINE = {"kind": "switch-down", "target": "p0s0"}


def test_losses_behind_a_slow_link_still_find_their_fault(simulate):
    slow = {"kind": "link-slow", "target": "p0l0-p0s0", "factor": 20, "at": "5us"}
    summary = simulate(topology=SMALL, faults=[slow, SPINE | {"at": "100us"}]).summary
    assert summary["faults"][1]["packets_lost"] == summary["packets"]["lost"] > 0


def test_paths_retired_by_a_slow_link_are_followed_back(simulate):
    slow = {"kind": "link-slow", "target": "p0l0-p0s0", "factor": 50, "at": "5us", "until": "40us"}
    run = simulate("traffic.size=3MB", "loss_detector=timer", topology=SMALL, faults=[slow])
    back = run.table("events").filter(kind="path_restored")["time_us"]
    assert run.summary["faults"][0]["paths_restored_us"] == pytest.approx(back.max(), abs=1e-3)
    last_retired = run.table("events").filter(kind="path_bad")["time_us"].max()
    assert run.summary["faults"][0]["restored_us"] >= max(40, last_retired)


def test_a_fault_that_outlasts_the_run_keeps_all_its_losses(simulate):
    fault = SPINE | {"at": "10us", "until": "20.001us"}
    summary = simulate(topology=SMALL, faults=[fault], time_limit="20us").summary
    assert summary["faults"][0]["packets_lost"] == summary["packets"]["lost"] > 0
    assert summary["faults"][0]["goodput_gbps"]["after"] is None


def test_a_fault_that_no_data_crossed_is_not_passed_off_as_survived(simulate):
    summary = simulate("traffic.size=100kB", topology=SMALL, ranks=2, faults=[SPINE]).summary
    assert "tested nothing" in summary["warnings"][0]
