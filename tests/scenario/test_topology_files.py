"""The topology and flow files of htsim and the ns-3 simulators."""

import pytest

from spraylab import api
from tests.engines.checks import assert_intact

TOPO = """Nodes 16
Tiers 3
Podsize 4

Tier 0
Downlink_speed_Gbps 200
Radix_Down 2
Radix_Up 2
Downlink_Latency_ns 500
Switch_Latency_ns 100

Tier 1
Downlink_speed_Gbps 200
Radix_Down 2
Radix_Up 2
Downlink_Latency_ns 500

Tier 2
Downlink_speed_Gbps 400
Radix_Down 8
Downlink_Latency_ns 2000
Bundle 2
"""
# Its switches come first, so the hosts 2, 3 and 4 are h0, h1 and h2.
NS3 = """5 2 4
0 1
2 0 100Gbps 0.001ms 0
3 0 100Gbps 1000ns 0
4 1 25Gbps 1us 0
0 1 400Gbps 0.005ms 0
"""
SIMAI = """7 2 2 1 8 H100
4 5 6
0 4 2880Gbps 0.000025ms 0
1 4 2880Gbps 0.000025ms 0
2 5 2880Gbps 0.000025ms 0
3 5 2880Gbps 0.000025ms 0
0 6 400Gbps 0.0005ms 0
1 6 400Gbps 0.0005ms 0
2 6 400Gbps 0.0005ms 0
3 6 400Gbps 0.0005ms 0
"""
FLOWS = "2\n2 4 3 100 200000 2.0\n3 2 3 100 5000 2.00001\n"
SHORT = {"pattern": "permutation", "size": "50kB"}


@pytest.fixture
def saved(tmp_path):
    def save(text, name="fabric.txt", **how):
        (tmp_path / name).write_text(text, **how)
        return name

    return save


def test_a_topo_file_gives_each_tier_its_links(saved, simulate):
    run = simulate(topology=saved(TOPO, "tree.topo"), traffic=SHORT | {"shift": 4})
    assert_intact(run.summary)
    ports = set(run.table("links")["port"])
    assert {"h15-p0l7", "p0s0-p0c0", "p0s0-p0c0#2"} <= ports
    assert len(ports) == 2 * (16 + 16 + 16)
    keys = run.scenario.topology
    assert (keys.link_rate, keys.link_delay) == (200e9, 0.5)
    assert (keys.core_links.rate, keys.core_links.delay) == (400e9, 2)
    assert keys.switch_latency == [0.1, 0, 0]


@pytest.mark.parametrize("how", [{}, {"newline": "\r\n"}, {"encoding": "utf-16"}], ids=str)
def test_ns3_flows_name_hosts_by_their_node_ids(how, saved, simulate):
    run = simulate(topology=saved(NS3, **how), traffic={"capture": saved(FLOWS, "flow.txt", **how)})
    assert_intact(run.summary)
    flows = run.table("flows").sort("posted_us")
    expected = [(0, 2, 200_000, 0), (1, 0, 5000, 10)]
    assert flows.select("source", "destination", "bytes", "posted_us").rows() == expected
    assert flows["delivered_us"][0] > 200_000 * 8 / 25e3 + 7


def test_a_run_is_repeated_without_its_topology_file(saved, simulate, tmp_path):
    run = simulate(topology=saved(NS3), traffic={"capture": saved(FLOWS, "flow.txt")})
    (tmp_path / "fabric.txt").unlink()
    again = api.simulate(api.load_scenario(run.path / "scenario.yaml"), tmp_path / "again")
    assert again.table("flows").equals(run.table("flows"))


def test_simais_nvswitches_become_the_scale_up_network(saved, simulate):
    run = simulate(topology=saved(SIMAI), traffic=SHORT | {"shift": 1})
    assert run.scenario.topology.gpus_per_node == 2
    assert run.scenario.topology.scale_up_rate == 2880e9
    assert run.summary["bytes"]["scale_up"] == run.summary["bytes"]["delivered"] == 100_000


def test_what_is_left_out_is_said(saved, simulate):
    lossy = NS3.replace("0.005ms 0", "0.005ms 0.01") + "2 1 100Gbps 1us 0\n"
    warnings = " ".join(simulate(topology=saved(lossy), traffic=SHORT).summary["warnings"])
    assert "1 row after the links" in warnings
    assert "error rate of 1 link" in warnings


@pytest.mark.parametrize(
    ("text", "words"),
    [
        (TOPO.replace("Radix_Down 8", "Radix_Down 6"), "Tier 2 has Radix_Down 6"),
        (TOPO.replace("Podsize", "Podsiz"), r"3.*unknown key.*podsize"),
        (TOPO[: TOPO.index("Tier 2")], "Tiers 3 and describes 2"),
        (TOPO.replace("200", "2e2", 1), "whole number"),
        (NS3.replace("5 2 4", "5 2 5"), "declares 5 links and has 4"),
        (NS3.replace("4 1 25", "9 1 25"), r"5.*'9' is not one of the nodes"),
        (NS3.replace("25Gbps", "25"), "not a rate"),
        (NS3.replace("0 1 400", "0 2 400"), "h0"),
    ],
    ids=lambda value: value if len(value) < 50 else "",
)
def test_a_wrong_file_is_refused_with_its_name(text, words, saved, simulate):
    with pytest.raises(api.SpraylabError, match=rf"fabric\.txt.*{words}"):
        simulate(topology=saved(text), traffic=SHORT)


@pytest.mark.parametrize(
    ("flows", "words"),
    [(FLOWS.replace("2 4", "1 4"), "node 1"), ("3" + FLOWS[1:], "declares 3 flows and has 2")],
)
def test_wrong_flows_are_refused(flows, words, saved, simulate):
    with pytest.raises(api.SpraylabError, match=words):
        simulate(topology=saved(NS3), traffic={"capture": saved(flows, "flow.txt")})
