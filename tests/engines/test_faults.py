"""Every kind of fault, on every engine."""

import polars as pl
import pytest

from spraylab import api
from tests.engines.checks import assert_intact

ENGINES = [
    "simulate",
    pytest.param("embedded", marks=pytest.mark.alone),
    pytest.param("bmv2", marks=[pytest.mark.alone, pytest.mark.bmv2]),
]
SMALL = {"planes": 2, "hosts": 4, "hosts_per_leaf": 2}


@pytest.fixture(params=ENGINES)
def run(request, write_scenario, tmp_path):
    def go(size, **keys):
        traffic = {"pattern": "permutation", "size": size}
        scenario = api.load_scenario(write_scenario(topology=SMALL, traffic=traffic, **keys))
        if request.param == "simulate":
            done = api.simulate(scenario, tmp_path / "run")
        else:
            done = api.emulate(scenario, tmp_path / "run", switch=request.param)
        assert_intact(done.summary)
        return done

    return go


def test_each_lossy_fault_takes_packets_and_all_are_repaired(run):
    faults = [
        {"kind": "link-loss", "target": "h3-p0l1", "rate": "30%", "at": "1us", "until": "12us"},
        {"kind": "link-down", "target": "p1l0-h0", "one_way": True, "at": "5us", "until": "12us"},
        {"kind": "switch-reboot", "target": "p0s0", "at": "20us", "until": "45us"},
        {"kind": "link-flap", "target": "h1-p1l0", "at": "55us", "until": "95us"}
        | {"down": "6us", "up": "14us"},
        {"kind": "plane-down", "target": "p1", "at": "140us", "until": "155us"},
    ]
    done = run("3MB", faults=faults)
    reports = done.summary["faults"]
    assert all(report["packets_lost"] > 0 for report in reports)
    assert sum(report["packets_lost"] for report in reports) == done.summary["packets"]["lost"]
    assert [report["failover_us"] is None for report in reports] == [True] + [False] * 4
    assert [outage["at_us"] for outage in reports[3]["outages"]] == [55, 75]
    assert done.table("losses").filter(fault=1)["destination"].unique().to_list() == [0]
    # The rebooted switch was programmed again, and the NICs that lost carrier got it back.
    assert reports[2]["restored_us"] >= 45
    assert done.table("links").filter("rebooted")["port"].to_list() == ["p0s0-p0l0", "p0s0-p0l1"]
    assert done.table("events").filter(kind="port_up").height == 2 + 4


def test_slow_links_and_a_denied_plane(run):
    faults = [
        {"kind": "link-slow", "target": "h0-p0l0", "factor": 4, "one_way": True, "until": "60us"},
        {"kind": "link-slow", "target": "p0l0-h1", "factor": 2, "one_way": True, "until": "60us"},
    ]
    done = run("2MB", faults=faults, deny={"target": "p1", "at": "70us"})
    packets = done.table("packets").filter(kind="data")
    early = packets.filter(pl.col("time_us").is_between(15, 55), plane=0)
    full_rate = 40 * 12_500 / 4238
    assert early.filter(host=0, event="sent").height == pytest.approx(full_rate / 4, rel=0.1)
    assert early.filter(host=1, event="placed").height <= 1.1 * full_rate / 2
    assert early.filter(host=0, event="placed").height > 1.1 * full_rate / 2
    late = packets.filter(pl.col("time_us") > 70, event="sent")
    assert late["plane"].unique().to_list() == [0]
    assert done.summary["packets"]["lost"] == 0
