import json
import os
import subprocess
import sys

import polars as pl
import pytest

from spraylab import api
from spraylab.analysis.transmissions import transmissions
from spraylab.runs.tables import TABLES
from tests.engines.checks import assert_default_story, assert_intact

LINK_DOWN = {"kind": "link-down", "target": "h0-p1l0", "at": "20us", "until": "90us"}
SPINE_DOWN = {"kind": "switch-down", "target": "p2s1", "at": "20us"}


def test_the_default_scenario(default_simulation):
    assert_default_story(default_simulation)
    assert default_simulation.summary["trusted"]


def test_the_hot_port_is_the_downlink_of_the_rank_with_most_tokens(default_simulation):
    received = default_simulation.table("flows").group_by("phase", "destination").sum()
    busiest = dict(received.sort("bytes").select("phase", "destination").iter_rows())
    phases = default_simulation.summary["phases"]
    # In the third layer, the rank with a dead port is about as hot, and the seed decides.
    for dispatch in (0, 2):
        assert phases[dispatch]["hot_port"].endswith(f"-h{busiest[dispatch]}")


@pytest.mark.parametrize("srv6", ["usid", "srh"])
def test_one_packet_takes_the_fabrics_latency_exactly(simulate, srv6):
    run = simulate(traffic={"pattern": "incast", "senders": 1, "size": 4096}, srv6=srv6)
    frame = 4096 + 142 + 4 + (72 if srv6 == "srh" else 0)
    assert run.table("flows")["delivered_us"].item() == pytest.approx(4 * (1 + frame / 12_500))
    assert run.summary["phases"][0]["bound_us"] == pytest.approx(frame / 12_500 / 4, abs=1e-3)


@pytest.mark.parametrize("srv6", ["usid", "srh"])
def test_a_healthy_all_to_all_loses_nothing_and_blames_no_path(simulate, srv6):
    summary = simulate(traffic={"pattern": "all-to-all", "size": "4MB"}, srv6=srv6).summary
    assert_intact(summary)
    assert summary["packets"]["lost"] == summary["paths_marked_bad"] == 0
    assert 1 < summary["completion_us"] / summary["phases"][0]["bound_us"] < 1.2


@pytest.mark.parametrize("srv6", ["usid", "srh"])
def test_an_incast_is_trimmed_on_its_last_hop_and_not_lost(simulate, srv6):
    run = simulate(traffic={"pattern": "incast", "size": "1MB"}, srv6=srv6)
    assert_intact(run.summary)
    assert run.summary["packets"]["lost"] == run.summary["paths_marked_bad"] == 0
    links = run.table("links")
    assert run.summary["packets"]["trimmed"] == links["trimmed"].sum()
    at_h0 = links.filter(pl.col("port").str.ends_with("-h0"))["trimmed"].sum()
    assert at_h0 == run.table("packets").filter(event="trimmed_last_hop").height > 0
    assert run.summary["phases"][0]["peak_queue"] > run.scenario.switch.buffer - 4242


def test_without_trimming_a_full_queue_drops_and_is_counted(simulate):
    switch = {"trimming": False, "buffer": "50kB"}
    summary = simulate(traffic={"pattern": "incast", "size": "500kB"}, switch=switch).summary
    assert_intact(summary)
    assert summary["packets"]["trimmed"] == 0
    assert summary["drops"]["queue_full"] >= summary["packets"]["lost"] > 0


def test_a_nic_link_fails_over_quickly_and_faster_for_port_status(simulate):
    told, untold = (
        simulate("traffic.size=6MB", f"nic.port_status={status}", faults=[LINK_DOWN])
        for status in (True, False)
    )
    [fault], [blind] = told.summary["faults"], untold.summary["faults"]
    assert_intact(told.summary)
    assert_intact(untold.summary)
    assert fault["failover_us"] <= 40
    assert fault["detected_us"] == 21
    assert 21 < fault["peers_told_us"] < 21 + told.summary["base_rtt_us"]
    assert 90 < fault["restored_us"] < 92
    assert blind["peers_told_us"] is None
    assert blind["packets_lost"] > fault["packets_lost"] > 0
    assert blind["failover_us"] > fault["failover_us"]
    assert told.summary["paths_marked_bad"] == 0


def test_a_silent_spine_fails_over_and_only_its_paths_are_retired(simulate):
    run = simulate("traffic.size=6MB", faults=[SPINE_DOWN])
    [fault] = run.summary["faults"]
    assert_intact(run.summary)
    assert fault["failover_us"] <= 3 * run.summary["base_rtt_us"]
    assert fault["peers_told_us"] is fault["restored_us"] is None
    retired = run.table("events").filter(kind="path_bad")
    assert retired["ev"].to_list() == [0x2C001] * 8
    given_up = run.table("events").filter(kind="loss")["time_us"].min()
    assert fault["detected_us"] == pytest.approx(given_up, abs=1e-3)
    assert given_up <= retired["time_us"].min()


def test_a_returning_spine_is_probed_back_into_use(simulate):
    run = simulate(
        "traffic.size=14MB",
        topology={"planes": 4, "hosts": 2, "hosts_per_leaf": 1, "spines": 2},
        faults=[SPINE_DOWN | {"until": "90us"}],
    )
    restored = run.table("events").filter(kind="path_restored")["time_us"]
    assert len(restored) == run.summary["paths_marked_bad"] == 2
    assert run.summary["faults"][0]["restored_us"] == pytest.approx(restored.min(), abs=1)
    assert run.summary["faults"][0]["paths_restored_us"] == pytest.approx(restored.max(), abs=1e-3)


def test_with_eight_planes_a_lost_port_costs_an_eighth_until_it_returns(simulate):
    run = simulate(
        "traffic.size=24MB",
        topology={"planes": 8, "hosts": 2, "hosts_per_leaf": 1, "spines": 2},
        faults=[LINK_DOWN | {"at": "70us", "until": "170us"}],
    )
    placed = transmissions(run, range(run.scenario.topology.hosts)).filter(fate="placed").collect()
    for end_of_flow in ("source", "destination"):
        times = placed.filter(pl.col(end_of_flow) == 0)["arrived_us"]
        before, during, after = (times.is_between(t, t + 50).sum() for t in (15, 110, 190))
        assert during / before == pytest.approx(7 / 8, rel=0.03)
        assert after / before == pytest.approx(1, rel=0.01)


@pytest.mark.parametrize("planes", [1, 4])
@pytest.mark.parametrize("size", [1, 4096, 4100, 9000, 20_000, 100_000])
def test_a_message_alone_is_never_quicker_than_its_ideal_time_and_hardly_slower(
    simulate, planes, size
):
    topology = {"planes": planes, "hosts": 8, "hosts_per_leaf": 4}
    run = simulate(topology=topology, traffic={"pattern": "incast", "senders": 1, "size": size})
    [slowdown] = [row["min"] for row in run.summary["jobs"][0]["slowdown"] if row["min"]]
    assert 1 <= slowdown < 1.1


def test_a_large_incast_stays_near_its_bound_and_blames_no_path(simulate):
    topology = {"hosts": 128, "hosts_per_leaf": 8}
    summary = simulate(topology=topology, traffic={"pattern": "incast", "size": "200kB"}).summary
    assert_intact(summary)
    assert summary["packets"]["lost"] == summary["paths_marked_bad"] == 0
    assert summary["phases"][0]["fan_in"] == 127
    assert summary["phases"][0]["over_bound"] < 1.17  # 1.08 to 1.15, by the seed


def test_a_lossy_path_is_retired_and_the_rate_holds(tmp_path):
    lossy, healthy = (
        api.simulate(api.load_scenario("lossy-path", settings), tmp_path / name)
        for name, settings in (("lossy", []), ("healthy", ["faults=[]"]))
    )
    assert set(lossy.table("events").filter(kind="path_bad")["ev"]) == {0xC001}
    assert lossy.summary["completion_us"] < 1.05 * healthy.summary["completion_us"]


def test_a_fabric_a_thousand_times_slower_takes_a_thousand_times_as_long(simulate):
    fast = simulate().summary
    slow = simulate("topology.link_rate=100Mbps", "topology.link_delay=1ms").summary
    assert slow["completion_us"] == pytest.approx(1000 * fast["completion_us"], rel=0.01)


def test_links_without_delay(simulate):
    summary = simulate("topology.link_delay=0", "traffic.size=200kB").summary
    assert_intact(summary)
    assert summary["completion_us"] < 8


def test_without_the_packet_log_the_totals_are_the_same(simulate):
    logged, unlogged = (simulate(faults=[LINK_DOWN], packet_log=keep) for keep in (True, False))
    assert unlogged.table("packets").is_empty()
    for key in ("completion_us", "packets", "phases", "reordering"):
        assert unlogged.summary[key] == logged.summary[key]
    assert unlogged.summary["faults"][0]["packets_lost"] is None
    assert "packet log was off" in unlogged.summary["warnings"][0]


def test_a_fault_is_not_blamed_for_what_others_lost(simulate):
    blink = {"kind": "link-down", "target": "h0-p1l0", "at": "25us", "until": "25.01us"}
    leaf = {"kind": "switch-down", "target": "p1l1", "at": "10us"}
    assert simulate(faults=[blink, leaf]).summary["faults"][0]["packets_lost"] == 0
    incast = {"pattern": "incast", "size": "1MB"}
    summary = simulate(faults=[blink], traffic=incast, switch={"trimming": False}).summary
    assert summary["faults"][0]["packets_lost"] <= 1 < summary["packets"]["lost"]
    assert "estimates" in summary["warnings"][0]


def test_a_one_way_fault_loses_nothing_the_other_way(simulate):
    fault = {"kind": "link-down", "target": "h0-p1l0", "at": "10us", "one_way": True}
    run = simulate(faults=[fault])
    lost = transmissions(run, range(run.scenario.topology.hosts)).filter(fate="lost").collect()
    assert lost.select("source", "plane").unique().rows() == [(0, 1)]
    assert run.table("events").filter(kind="port_down").is_empty()


def test_a_fault_after_the_job_never_happens(simulate):
    summary = simulate(faults=[SPINE_DOWN | {"at": "1s"}]).summary
    [fault] = summary["faults"]
    assert "never happened" in summary["warnings"][0]
    assert fault["packets_lost"] == 0
    assert fault["failover_us"] is fault["detected_us"] is None


@pytest.mark.parametrize(
    ("fault", "cause"),
    [
        ({"kind": "switch-down", "target": "p0s0"}, "retries exhausted"),
        ({"kind": "plane-down", "target": "p0"}, "no usable path"),
    ],
)
def test_a_job_that_cannot_finish_says_why_and_keeps_its_results(simulate, fault, cause):
    topology = {"hosts": 2, "hosts_per_leaf": 1}
    summary = simulate(topology=topology, faults=[fault | {"at": "20us"}]).summary
    assert (summary["completed"], summary["completion_us"]) == (False, None)
    assert "could not write to h" in summary["stopped"]
    assert summary["stopped"].endswith(cause)
    assert summary["unfinished"] == ["h0>h1", "h1>h0"]
    assert 0 < summary["bytes"]["delivered"] < summary["bytes"]["offered"]
    assert summary["faults"][0]["failover_us"] is None
    assert summary["packets"]["unaccounted"] == 0


def test_a_time_limit_ends_the_run_with_every_frame_accounted_for(simulate):
    summary = simulate(time_limit="15us").summary
    assert summary["stopped"] == "the time limit of 15 µs was reached"
    assert summary["packets"]["unaccounted"] == summary["packets"]["lost"] == 0


def test_compute_time_comes_before_each_round(simulate):
    traffic = {"pattern": "all-reduce", "size": 1001, "repeat": 2, "compute": "50s"}
    first, second = simulate(traffic=traffic).summary["phases"]
    assert first["start_us"] == 50e6
    assert second["start_us"] == pytest.approx(first["end_us"] + 50e6, abs=10)
    assert first["bytes"] == 2 * 7 * 1001


def test_the_stored_scenario_repeats_the_run_whatever_the_hash_seed(simulate, tmp_path):
    loss = {"kind": "link-loss", "target": "p0l0-p0s0", "rate": 0.1}
    faults = [LINK_DOWN, loss, {"kind": "plane-down", "target": "p3", "at": "15us"}]
    first = simulate(traffic={"pattern": "all-to-all", "size": "2MB"}, faults=faults)
    for hash_seed in ("1", "2"):
        out = tmp_path / hash_seed
        command = ["-m", "spraylab", "simulate", first.path / "scenario.yaml", "--out", out]
        environment = os.environ | {"PYTHONHASHSEED": hash_seed}
        subprocess.run([sys.executable, *command], env=environment, check=True, capture_output=True)
        again = api.open_run(out)
        assert all(again.table(name).equals(first.table(name)) for name in TABLES)
        assert again.summary | {"wall_s": 0} == first.summary | {"wall_s": 0}
    assert json.loads((first.path / "run.json").read_text())["format"] == 2
