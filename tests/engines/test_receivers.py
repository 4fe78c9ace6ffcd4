"""Several MRC queue pairs to one peer, and receivers that are short of memory."""

import pytest

from tests.engines.checks import assert_intact

TWO = {"planes": 4, "hosts": 2, "hosts_per_leaf": 1}
SEND = {"pattern": "send", "hosts": ["h0", "h1"]}
INCAST = {"pattern": "incast", "size": "2MB"}
LOSS = {"kind": "link-loss", "target": "all", "rate": "0.5%"}
SPINE = {"kind": "switch-down", "target": "p2s1", "at": "20us"}


@pytest.mark.parametrize(("queue_pairs", "least", "most"), [(1, 80, 90), (2, 4, 6), (8, 4, 6)])
def test_a_short_message_passes_a_long_one_on_another_queue_pair(
    simulate, queue_pairs, least, most
):
    traffic = [
        SEND | {"job": "a", "size": "4MB"},
        SEND | {"job": "b", "size": 1000, "start": "1us"},
    ]
    run = simulate(topology=TWO, traffic=traffic, nic={"queue_pairs": queue_pairs})
    assert_intact(run.summary)
    [short] = run.table("flows").filter(bytes=1000).to_dicts()
    assert least < short["delivered_us"] - short["posted_us"] < most


def test_a_message_is_short_if_all_the_ports_send_it_within_a_round_trip(simulate):
    traffic = [
        SEND | {"job": str(n), "size": size} for n, size in enumerate(["4MB", "4MB", 300_000])
    ]
    flows = simulate(topology=TWO, traffic=traffic, nic={"queue_pairs": 2}).table("flows")
    assert flows.filter(bytes=300_000)["delivered_us"].item() < 30


@pytest.mark.parametrize(
    "traffic",
    [
        {"pattern": "all-reduce", "size": "2MB", "chunk": "32KiB"},
        {"pattern": "all-to-all", "size": "1MB", "repeat": 2},
        "moe-step",
    ],
)
def test_queue_pairs_deliver_every_byte_through_faults(simulate, traffic):
    link = {"kind": "link-down", "target": "h0-p1l0", "at": "15us", "until": "60us"}
    run = simulate(traffic=traffic, nic={"queue_pairs": 3}, faults=[SPINE, link], payload=True)
    assert_intact(run.summary)
    assert run.table("flows")["delivered_us"].null_count() == 0
    assert 0 < run.summary["faults"][0]["failover_us"] < 150
    assert set(run.table("events").filter(kind="path_bad")["queue_pair"]) <= {0, 1, 2}


@pytest.mark.parametrize("congestion", ["nscc", "aimd"])
def test_a_slow_memory_sets_the_pace_without_losing_packets(simulate, congestion):
    nic = {"memory_rate": "100Gbps", "receive_buffer": "2MB"}
    traffic = SEND | {"size": "20MB"}
    run = simulate(topology=TWO, traffic=traffic, nic=nic, congestion=congestion, payload=True)
    assert_intact(run.summary)
    assert run.summary["completion_us"] == pytest.approx(20e6 / 12_500, rel=0.03)
    assert run.summary["packets"]["retransmitted"] == 0


def test_a_buffer_that_overflows_all_the_same_refuses_packets_which_come_again(simulate):
    nic = {"memory_rate": "100Gbps", "receive_buffer": "64kB"}
    summary = simulate(traffic=INCAST | {"size": "300kB"}, nic=nic, payload=True).summary
    assert_intact(summary)
    assert 0 < summary["packets"]["discarded"] <= summary["packets"]["retransmitted"]
    assert summary["paths_marked_bad"] == 0


def test_a_small_pool_of_psn_range_still_carries_a_lossy_incast(simulate):
    nic = {"mtu": 1024, "mpr_pool": 3}
    summary = simulate(traffic=INCAST, faults=[LOSS], payload=True, nic=nic).summary
    assert_intact(summary)
    assert summary["reordering"]["max"] < 3 * 128
    assert summary["packets"]["discarded"] > 0
