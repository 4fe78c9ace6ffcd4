"""Whole fabrics: a fault is repaired soon, and nothing is repaired where there is no fault."""

from statistics import fmean

import pytest

from benchmarks.recovery import false_alarms
from tests.engines.checks import assert_intact

SLOW = {"kind": "link-slow", "factor": 4}
ONE_PLANE = {"hosts": 8, "hosts_per_leaf": 4, "spines": 4}
FOUR_PLANES = ONE_PLANE | {"planes": 4}
RING = {"placement": ["h0", "h4", "h1", "h5", "h2", "h6", "h3", "h7"], "packet_log": False}
LOSS = {"kind": "link-loss", "target": "all"}
ROCE = [
    "transport=roce", "topology.planes=1", "topology.link_rate=400Gbps", "nic.timeout=66us",
    "nic.queue_pairs=16",
]  # fmt: skip
THRESHOLD = """
from spraylab.plugin import LossDetector

class Threshold(LossDetector):
    def __init__(self, flight, packets=50):
        super().__init__(flight)
        self.packets = packets

    def on_sack(self, sack, now):
        for packet in self.flight.unacked():
            if not packet.losses and packet.serial + self.packets < sack.newest_delivered:
                self.flight.declare_lost(packet)
"""


@pytest.mark.parametrize("seed", [1, 2, 3])
def test_a_silent_spine_is_repaired_within_three_round_trips(simulate, seed):
    fault = {"kind": "switch-down", "target": "p2s1", "at": "30us"}
    summary = simulate("traffic.size=4MB", faults=[fault], seed=seed).summary
    assert summary["faults"][0]["failover_us"] < 3 * summary["base_rtt_us"]


@pytest.mark.parametrize(
    "keys",
    [
        {"traffic": {"pattern": "incast", "size": "1MB"}},
        {
            "topology": {"hosts": 128, "hosts_per_leaf": 8},
            "traffic": {"pattern": "incast", "size": "200kB"},
        },
        {"traffic": {"pattern": "all-to-all", "size": "8MB"}},
        {
            "topology": ONE_PLANE | {"spines": 2},
            "traffic": {"pattern": "all-to-all", "size": "4MB"},
        },
        {"topology": ONE_PLANE | {"link_rates": {"p0l0-p0s0": "25Gbps"}}},
        {"faults": [SLOW | {"target": "p0l0-p0s0"}]},
        *(
            {"topology": FOUR_PLANES | links, "traffic": {"pattern": "permutation", "size": "4MB"}}
            for links in ({"link_rate": "10Gbps", "link_delay": "500ns"}, {"link_delay": 0})
        ),
        *({"faults": [SLOW | {"target": "h0-p0l0"}], "seed": seed} for seed in range(101, 106)),
    ],
)
def test_queues_are_not_taken_for_faults(simulate, keys):
    run = simulate(**keys)
    assert_intact(run.summary)
    retired, resent = false_alarms(run)
    assert retired == 0
    assert 0 <= resent < 0.001


def test_a_short_timer_does_take_them_for_faults(simulate):
    settings = "loss_detector=timer", "nic.loss_delay=12us"
    retired, resent = false_alarms(simulate(*settings, faults=[SLOW | {"target": "p0l0-p0s0"}]))
    assert retired > 0
    assert resent > 0.001


@pytest.mark.parametrize("rate", ["0.025%", "0.25%"])
def test_a_lossy_all_reduce_beats_sixteen_queue_pairs_of_roce(simulate, rate):
    def bandwidth(*settings):
        keys = RING | {"traffic": {"pattern": "all-reduce", "size": "4MB"}}
        runs = (
            simulate(*settings, **keys, faults=[LOSS | {"rate": rate}], seed=s) for s in range(8)
        )
        return fmean(run.summary["phases"][0]["busbw_gbytes_s"] for run in runs)

    assert bandwidth() > bandwidth(*ROCE)


def test_random_loss_does_not_make_a_last_hop_queue_look_like_more_loss(simulate):
    # Peers under one leaf have half the base RTT, and their queue marks nothing.
    traffic = {"pattern": "all-to-all", "size": "64MB"}
    run = simulate(**RING, traffic=traffic, faults=[LOSS | {"rate": "0.25%"}])
    retired, resent = false_alarms(run)
    assert retired < 4
    assert resent < 0.0005


@pytest.mark.parametrize("seed", range(10))
def test_an_all_to_all_finishes_with_one_path_each_way(simulate, seed):
    cut = [f"p0l0-p0s{spine}" for spine in (1, 2, 3)] + [f"p0l1-p0s{spine}" for spine in (0, 1, 2)]
    faults = [{"kind": "link-down", "target": link, "one_way": True} for link in cut]
    traffic = {"pattern": "all-to-all", "size": "32kB"}
    assert_intact(simulate(topology=ONE_PLANE, traffic=traffic, faults=faults, seed=seed).summary)


@pytest.mark.parametrize(("selector", "seed"), [("flowlet", 5), ("oblivious", 6)])
def test_a_selector_that_keeps_to_a_dead_path_has_it_searched_again_and_again(
    simulate, selector, seed
):
    keys = {"topology": "one-plane", "traffic": {"pattern": "random-permutation", "size": "2MB"}}
    faults = [{"kind": "switch-down", "target": "p0s0", "at": "30us"}]
    assert_intact(simulate(**keys, faults=faults, selector=selector, seed=seed).summary)


def test_a_users_detector_takes_its_parameters_and_is_kept_with_the_run(simulate, tmp_path):
    (tmp_path / "threshold.py").write_text(THRESHOLD)
    waits = []
    for packets in (20, 200):
        detector = {"name": "threshold.py", "packets": packets}
        run = simulate(loss_detector=detector, faults=[LOSS | {"rate": "0.1%"}])
        assert_intact(run.summary)
        losses = run.table("events").filter(kind="loss")
        waits.append((losses["time_us"] - losses["sent_us"]).min())
    slot = run.settings.nic.slot / run.settings.topology.planes
    assert waits[1] - waits[0] == pytest.approx(180 * slot, rel=0.15)
    assert (run.path / "plugins" / "loss_detector.py").read_text() == THRESHOLD


DEAD = {"topology": {"hosts": 2, "hosts_per_leaf": 1}, "traffic": {"pattern": "send", "size": 100}}
OUTAGE = {"kind": "switch-down", "target": "p0s0"}


def test_25_exponential_retries_outlast_any_outage(simulate):
    # So long that 24 of them, the most that can be counted, are spent.
    faults = [OUTAGE | {"until": "300s"}]
    limited, unlimited = (
        simulate(
            f"nic.exponential_retries={count}", "nic.probe_interval=10s", **DEAD, faults=faults
        )
        for count in (24, 25)
    )
    assert limited.summary["stopped"].endswith("retries exhausted")
    assert_intact(unlimited.summary)
    assert 300e6 < unlimited.summary["completion_us"] < 300e6 + 17.2e6


def test_unlimited_retries_do_not_make_a_run_endless(simulate):
    summary = simulate("nic.exponential_retries=25", **DEAD, faults=[OUTAGE]).summary
    assert summary["stop_cause"] == "no-progress"
    assert "set time_limit" in summary["stopped"]


def test_a_denial_for_one_host_leaves_the_others_alone(simulate):
    run = simulate(topology=ONE_PLANE, deny={"target": "p0s1", "host": "h2"})
    sent = run.table("packets").filter(event="sent", ev=0xC001)
    assert set(sent["host"]) == set(range(8)) - {2}
