"""RoCE, PFC, conventional forwarding and the reactive controller, in virtual time."""

from collections import Counter

import polars as pl
import pytest

from spraylab import api
from spraylab.experiment.experiment import Experiment
from tests.engines.checks import assert_intact

SMALL = {"hosts": 8, "hosts_per_leaf": 4}
THREE_TIERS = {"hosts": 8, "hosts_per_leaf": 2, "leaves_per_pod": 2}
ROCE = {"transport": "roce", "forwarding": "ecmp"}
ONE_FLOW = {"pattern": "send", "size": "1MB"}
SHORT = {"pattern": "permutation", "size": "300kB"}


def uplink_frames(run, leaf="p0l0"):
    links = run.table("links").filter(pl.col("port").str.starts_with(f"{leaf}-p"))
    return links["enqueued"].to_list()


@pytest.mark.parametrize("shape", [{"link_rate": "400Gbps"}, {"planes": 4}])
def test_one_roce_flow_nears_the_wire_bound_on_one_port_or_four(simulate, shape):
    summary = simulate(
        "traffic.size=12MB", topology=SMALL | shape, traffic=ONE_FLOW, **ROCE
    ).summary
    assert_intact(summary)
    assert 1 / summary["phases"][0]["over_bound"] >= 0.95
    assert summary["jobs"][0]["goodput_gbps"] > 375


@pytest.mark.parametrize("congestion", ["dcqcn", "line-rate"])
def test_pfc_loses_nothing_under_incast_and_the_same_buffer_without_it_does(simulate, congestion):
    keys = ROCE | {"topology": SMALL, "traffic": {"pattern": "incast", "size": "500kB"}}
    run = simulate(**keys, congestion=congestion, switch={"pfc_pause": "20kB"})
    assert_intact(run.summary)
    assert run.summary["packets"]["lost"] == run.summary["packets"]["retransmitted"] == 0
    # Pauses spread from the full port back to senders under the other leaf.
    assert {"h1-p0l0", "h7-p0l1"} <= set(run.table("pauses")["port"])
    switch = {"pfc": False, "buffer": run.scenario.switch.buffer}
    lossy = simulate(**keys, congestion=congestion, switch=switch).summary
    assert lossy["drops"]["queue_full"] > 0
    assert lossy["pauses"]["count"] == 0


def test_a_switch_that_reboots_lifts_its_pauses(simulate):
    run = simulate(
        topology={"hosts": 4},
        traffic={"pattern": "incast", "size": "300kB"},
        switch={"pfc_pause": "20kB"},
        congestion="line-rate",
        faults=[{"kind": "switch-reboot", "target": "p0l0", "at": "20us", "until": "30us"}],
        **ROCE,
    )
    assert_intact(run.summary)
    assert 20.0 in run.table("pauses")["end_us"]


@pytest.mark.parametrize(
    ("forwarding", "compute", "used"),
    [("ecmp", "50us", 1), ("flowlet", "0us", 1), ("flowlet", "50us", 4), ("spray", "0us", 4)],
)
def test_how_many_uplinks_one_flow_takes(simulate, forwarding, compute, used):
    run = simulate(
        topology=SMALL,
        traffic=ONE_FLOW | {"size": "20kB", "repeat": 20, "compute": compute},
        transport="roce",
        forwarding=forwarding,
        switch={"flowlet_gap": "30us"},
    )
    assert_intact(run.summary)
    assert sum(map(bool, uplink_frames(run))) == used


def test_ecmp_spreads_flows_over_every_core(simulate):
    run = simulate(topology=THREE_TIERS, traffic=ONE_FLOW, forwarding="ecmp", nic={"paths": 256})
    assert_intact(run.summary)
    cores = run.table("links").filter(pl.col("port").str.contains("s[01]-p0c"))["enqueued"]
    assert cores.len() == 4
    assert cores.min() > cores.sum() / 6


@pytest.mark.parametrize("forwarding", ["srv6", "ecmp", "flowlet", "spray"])
@pytest.mark.parametrize("selector", ["single-path", "reps", "health-aware"])
@pytest.mark.parametrize("transport", ["mrc", "roce"])
def test_transport_selector_and_forwarding_combine(simulate, transport, selector, forwarding):
    run = simulate(
        topology={"hosts": 4, "hosts_per_leaf": 2, "planes": 2},
        traffic={"pattern": "all-to-all", "size": "300kB"},
        faults=[{"kind": "link-loss", "target": "p0l0-p0s0", "rate": "5%"}],
        transport=transport,
        selector=selector,
        forwarding=forwarding,
    )
    assert_intact(run.summary)
    assert run.table("losses").height == run.summary["packets"]["lost"]


@pytest.mark.parametrize("victim", ["h0", "h7"])
def test_a_lost_nic_link_fails_a_roce_job_and_says_why(simulate, victim):
    fault = {"kind": "link-down", "target": f"{victim}-p1l{int(victim[1]) // 4}", "at": "10us"}
    summary = simulate(traffic=ONE_FLOW, faults=[fault], **ROCE).summary
    assert not summary["completed"]
    assert summary["stopped"].startswith(f"{victim} could not")
    assert "NIC link went down" in summary["stopped"]


@pytest.mark.parametrize(
    ("topology", "fault"),
    [
        (SMALL, {"kind": "switch-down", "target": "p0s1"}),
        (SMALL, {"kind": "link-down", "target": "p0l1-p0s1"}),
        (SMALL, {"kind": "link-down", "target": "p0s1-p0l1", "one_way": True}),
        (THREE_TIERS, {"kind": "switch-down", "target": "p0c1"}),
        (THREE_TIERS, {"kind": "link-down", "target": "p0l2-p0s3"}),
    ],
)
def test_only_the_reactive_controller_gets_roce_past_a_dead_path(simulate, topology, fault):
    keys = ROCE | {"topology": topology, "traffic": SHORT, "faults": [fault | {"at": "5us"}]}
    keys["nic"] = {"queue_pairs": 4, "timeout": "60us"}
    assert simulate(**keys).summary["stopped"].endswith("retries exhausted")
    summary = simulate(**keys, controller="reactive-ecmp", convergence="150us").summary
    assert_intact(summary)
    assert summary["faults"][0]["last_loss_us"] < 155 < summary["faults"][0]["repaired_us"]


def test_a_rebooted_spine_is_programmed_and_then_used_again(simulate):
    run = simulate(
        topology=SMALL,
        traffic=ONE_FLOW | {"size": "3MB"},
        controller="reactive-ecmp",
        forwarding="spray",
        convergence="20us",
        faults=[{"kind": "switch-reboot", "target": "p0s1", "at": "10us", "until": "100us"}],
    )
    assert_intact(run.summary)
    busy = run.table("ports").filter(port="p0s1-p0l1")["time_us"]
    assert not busy.is_between(15, 120).any()
    assert busy.max() > 200


def test_rerouting_moves_only_the_dead_paths_flows_and_shares_them_evenly(write_scenario):
    experiment = Experiment(api.load_scenario(write_scenario(controller="reactive-ecmp")))
    app, wiring = experiment.new_controller(), experiment.wiring
    leaf = experiment.topology.leaf_of(0, 0)
    spine = experiment.topology.above(leaf)[0]
    at_first = app.entries(leaf)
    updates = [update for switch, update in app.on_port(leaf, spine, False) if switch == leaf]
    before, after = (
        [entry.params["port"] for entry in entries if entry.table.endswith("groups")]
        for entries in (at_first, [update.entry for update in updates])
    )
    moved = Counter((old, new) for old, new in zip(before, after, strict=True) if old != new)
    assert {old for old, _ in moved} == {wiring.port(leaf, spine)}
    assert list(moved.values()) == [1, 1, 1]
    assert app.on_port(spine, leaf, False) == []


def test_a_nic_that_does_not_know_its_paths_cannot_be_denied_one(write_scenario):
    with pytest.raises(api.SpraylabError, match="only a whole plane"):
        api.load_scenario(write_scenario(deny=[{"target": "p0s0"}], **ROCE))


def test_paths_retired_only_because_feedback_was_lost_return_with_their_first_delivery(tmp_path):
    fault = "faults=[{kind: switch-down, target: p0s0, at: 30us}]"
    settings = ["traffic.size=1MB", "loss_detector=timer", fault]
    back = set()
    # Whether all of some sender's feedback takes the dead spine depends on the seed.
    for seed in range(1, 6):
        scenario = api.load_scenario("paper-permutation", [*settings, f"seed={seed}"])
        run = api.simulate(scenario, tmp_path / str(seed), report=False)
        back.update(run.table("events").filter(detail="delivered after all")["ev"])
    assert back == {0xC001, 0xC002, 0xC003}
