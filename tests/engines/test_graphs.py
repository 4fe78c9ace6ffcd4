"""Fabrics that are not a regular Clos."""

import itertools

import polars as pl
import pytest

from spraylab import api
from spraylab.report.story import story
from tests.engines.checks import assert_intact

CLOS = {"hosts": 16, "hosts_per_leaf": 4}
TRIANGLE = {"links": ["h0 a", "h1 b", "h2 c", "a b", "b c", "a c 100Gbps 100us"]}
ONE_PACKET = {"pattern": "send", "source": 0, "destination": 1, "size": "4096B"}


def line(switches, **keys):
    names = ["h0", *(f"s{n}" for n in range(switches)), "h1"]
    return {"links": [list(pair) for pair in itertools.pairwise(names)], **keys}


def torus(side=4):
    rows = []
    for n in range(side * side):
        x, y = divmod(n, side)
        rows += [
            f"h{n} s{x}_{y}",
            f"s{x}_{y} s{(x + 1) % side}_{y}",
            f"s{x}_{y} s{x}_{(y + 1) % side}",
        ]
    return {"links": rows}


def bound(run):
    return run.summary["phases"][0]["bound_us"]


def delivered(run):
    return run.table("flows")["delivered_us"].item()


@pytest.mark.parametrize(
    ("keys", "later"),
    [
        ({"link_delays": {"s0-s1": "25us"}}, 24),
        ({"switch_latency": "400ns"}, 3 * 0.4),
    ],
)
def test_delays_add_to_a_packets_time_and_to_the_base_rtt(keys, later, simulate):
    plain, slow = (simulate(topology=line(3, **own), traffic=ONE_PACKET) for own in ({}, keys))
    assert delivered(slow) - delivered(plain) == pytest.approx(later, abs=0.001)
    longer = slow.summary["base_rtt_us"] - plain.summary["base_rtt_us"]
    assert longer == pytest.approx(2 * later, abs=0.001)


@pytest.mark.parametrize("forwarding", ["srv6", "ecmp", "adaptive"])
@pytest.mark.parametrize("missing", [1, 2])
def test_a_missing_uplink_raises_the_bound_and_loses_nothing(missing, forwarding, simulate):
    gone = {"missing_links": [f"p0l0-p0s{n}" for n in range(missing)]}
    whole, run = (simulate(topology=CLOS | own, forwarding=forwarding) for own in ({}, gone))
    assert_intact(run.summary)
    assert bound(run) == pytest.approx(bound(whole) * 4 / (4 - missing), abs=0.01)
    assert 1 <= run.summary["phases"][0]["over_bound"] < 1.3
    assert run.summary["packets"]["lost"] == run.summary["paths_marked_bad"] == 0
    assert "p0l0-p0s0" not in run.table("links")["port"]


def test_a_clos_written_as_a_graph_has_the_same_bound_and_time(simulate):
    rows = [f"h{n} leaf{n // 4}" for n in range(16)]
    rows += [f"leaf{leaf} spine{spine}" for leaf in range(4) for spine in range(4)]
    traffic = {"pattern": "permutation", "size": "2MB", "shift": 4}
    clos, graph = (simulate(topology=own, traffic=traffic) for own in (CLOS, {"links": rows}))
    assert bound(graph) == pytest.approx(bound(clos))
    assert graph.summary["base_rtt_us"] == clos.summary["base_rtt_us"]
    assert graph.summary["completion_us"] == pytest.approx(clos.summary["completion_us"], rel=0.03)


def test_parallel_links_share_the_load_and_fail_apart(simulate):
    fabric = CLOS | {"spines": 2, "uplinks": {"parallel": 2}}
    run = simulate(topology=fabric)
    assert bound(run) == pytest.approx(bound(simulate(topology=CLOS)))
    up = run.table("links").filter(pl.col("port").str.starts_with("p0l0-p0s"))["dequeued_bytes"]
    assert up.len() == 4
    assert up.max() < 1.1 * up.min()
    cut = simulate(
        topology=fabric, faults=[{"kind": "link-down", "target": "p0l0-p0s1#2", "at": "30us"}]
    )
    assert_intact(cut.summary)
    assert cut.summary["faults"][0]["packets_lost"] == cut.summary["packets"]["lost"] > 0
    carried = dict(cut.table("links").select("port", "dequeued_bytes").rows())
    assert carried["p0l0-p0s1"] > 3 * carried["p0l0-p0s1#2"]


@pytest.mark.parametrize("keys", [{}, {"srv6": "srh"}, {"forwarding": "spray"}], ids=str)
def test_a_torus_carries_an_all_to_all(keys, simulate):
    run = simulate(topology=torus(), traffic={"pattern": "all-to-all", "size": "500kB"}, **keys)
    assert_intact(run.summary)
    assert run.summary["phases"][0]["over_bound"] >= 1
    assert run.summary["paths_marked_bad"] == 0


def test_a_dragonfly_goes_round_the_dead_link_between_two_groups(tmp_path):
    run = api.simulate(api.load_scenario("dragonfly"), tmp_path / "out")
    assert_intact(run.summary)
    fault = run.summary["faults"][0]
    assert fault["packets_lost"] > 0
    assert fault["failover_us"] < 200
    assert "g0r0" in (run.path / "report.html").read_text()


@pytest.mark.parametrize("keys", [{}, {"transport": "roce"}, {"nic": {"paths": 1}}], ids=str)
@pytest.mark.parametrize("seed", [1, 2])
def test_a_spare_path_costs_nothing_while_the_shortest_works(keys, seed, simulate):
    keys = keys | {"traffic": ONE_PACKET | {"size": "2MB"}, "seed": seed}
    run, without = (simulate(topology=TRIANGLE | own, **keys) for own in ({}, {"detour": 0}))
    assert run.summary["completion_us"] == pytest.approx(without.summary["completion_us"], rel=0.01)
    assert run.table("links").filter(port="a-c")["tx"].sum() == 0


def test_traffic_takes_a_far_longer_spare_and_comes_back(simulate):
    cut = {"kind": "link-down", "target": "a-b", "at": "30us", "until": "2ms"}
    run = simulate(topology=TRIANGLE, traffic=ONE_PACKET | {"size": "8MB"}, faults=cut)
    assert_intact(run.summary)
    fault = run.summary["faults"][0]
    assert fault["repaired_us"] < 1000
    assert fault["until_us"] < fault["restored_us"] < run.summary["completion_us"]
    assert "the link a-b" in " ".join(passage.text for passage in story(run))


def test_near_peers_keep_their_short_timers_beside_far_ones(simulate):
    run = simulate(
        topology="two-sites",
        traffic={"pattern": "send", "source": 0, "destination": 2, "size": "1MB"},
        faults=[
            {
                "kind": "link-down",
                "target": "east0-east",
                "at": "20us",
                "until": "25us",
                "one_way": True,
            }
        ],
    )
    assert run.summary["base_rtt_us"] > 200
    assert run.summary["faults"][0]["failover_us"] < 100


def test_two_sites_fill_their_long_links(simulate):
    traffic = {"pattern": "permutation", "size": "20MB", "shift": 4}
    run = simulate(topology="two-sites", traffic=traffic)
    assert_intact(run.summary)
    assert run.summary["phases"][0]["over_bound"] < 1.4


@pytest.mark.parametrize(
    ("switches", "keys"), [(35, {}), (5, {"srv6": "srh"}), (40, {"forwarding": "ecmp"})]
)
def test_the_longest_paths_arrive(switches, keys, simulate):
    assert_intact(simulate(topology=line(switches), traffic=ONE_PACKET, **keys).summary)


@pytest.mark.parametrize(
    ("keys", "words"),
    [
        ({"topology": line(36)}, "h0.*h1.*36 switches"),
        ({"topology": line(6), "srv6": "srh"}, "h0.*h1.*6 switches"),
        ({"topology": {"links": ["h0 a", "h1 a", "h2 b"]}}, "h2 is disconnected"),
        ({"topology": {"links": ["h0 a", "h2 a"]}}, "h1"),
        ({"topology": line(2, missing_links=["s0-s1"])}, "h1 is disconnected"),
        ({"topology": CLOS | {"missing_links": ["h3-p0l0"]}}, "h3 is disconnected"),
        (
            {"topology": CLOS | {"spines": 2, "missing_links": ["p0l0-p0s0", "p0l1-p0s1"]}},
            "h0 is disconnected from h4",
        ),
        ({"topology": line(2, spines=2)}, "spines"),
        ({"topology": {"links": ["h0 a 100", "h1 a"]}}, "not a rate"),
        ({"topology": {"links": ["h0 a", "h1 <b>"]}}, "cannot name"),
        ({"topology": line(2, link_delays={"s0-s7": "1us"})}, "s7"),
    ],
)
def test_an_impossible_fabric_is_refused_by_name(keys, words, simulate):
    with pytest.raises(api.SpraylabError, match=words):
        simulate(traffic=ONE_PACKET, **keys)
