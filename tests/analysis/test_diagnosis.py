"""Rank faults, and what the analyser makes of them."""

from itertools import islice
from statistics import fmean

import pytest
import yaml

from benchmarks.diagnosis import try_case
from benchmarks.diagnosis_cases import FAULTS
from spraylab import api
from spraylab.workload.noise import Noise

FABRIC = {"planes": 2, "hosts": 6, "hosts_per_leaf": 2}
ROUNDS = {"pattern": "all-reduce", "size": "300kB", "compute": "30us", "repeat": 3}


def found(run):
    diagnosis = run.summary["diagnosis"]
    assert api.diagnose(run) == diagnosis
    return diagnosis["verdict"], diagnosis["ranks"], diagnosis["links"]


@pytest.mark.parametrize("seed", range(3 * len(FAULTS)))
def test_a_random_scenario_blames_no_innocent_with_its_fault_or_without(seed):
    trial = try_case(seed)
    assert not trial["false_alarm"], trial
    assert not trial["ours"]["innocent"], trial
    if trial["matters"] and trial["fault"] in ("rank-absent", "nic-stall", "rank-slow", "nic-slow"):
        assert trial["ours"]["exact"], trial


def test_the_analyser_needs_neither_the_faults_nor_the_switches_counters(simulate):
    faults = [
        {"kind": "rank-slow", "target": "h4", "factor": 3},
        {"kind": "link-loss", "target": "p1l1-p1s0", "rate": "10%"},
    ]
    run = simulate(topology=FABRIC, traffic=ROUNDS, faults=faults)
    before = run.summary["diagnosis"]
    assert found(run) == ("mixed-slow", [4], ["p1l1-p1s0"])
    for path in run.path.glob("*.parquet"):
        if path.stem not in ("probes", "packets", "events", "flows", "nic_ports", "paths"):
            path.unlink()
    (run.path / "summary.json").unlink()
    scenario = yaml.safe_load((run.path / "scenario.yaml").read_text())
    (run.path / "scenario.yaml").write_text(yaml.safe_dump(scenario | {"faults": []}))
    assert api.diagnose(api.open_run(run.path)) == before


def test_a_probe_keeps_its_counts_while_hung(simulate):
    fault = {"kind": "rank-absent", "target": "h0", "at": "100us"}
    run = simulate(topology=FABRIC, traffic=ROUNDS, faults=[fault])
    assert found(run) == ("not-entered", [0], [])
    first, second = (run.table("probes").filter(counter=n).sort("rank") for n in (1, 2))
    assert set(first.select("sends", "receives", "bytes_sent", "gap_us").rows()) == {
        (10, 10, 500_000, 30)
    }
    # Each rank of the ring gets one step further than the one before it.
    assert second.select("rank", "sends", "receives").rows() == [(n, n, n - 1) for n in range(1, 6)]
    assert second["duration_us"].null_count() == 5


@pytest.mark.parametrize("kind", ["rank-absent", "nic-stall"])
def test_a_fault_that_ends_lets_the_job_finish(simulate, kind):
    fault = {"kind": kind, "target": "h3", "at": "10us", "until": "250us"}
    summary = simulate(topology=FABRIC, traffic=ROUNDS, faults=[fault]).summary
    assert summary["phases"][0]["end_us"] > 250
    assert summary["bytes"]["delivered"] == summary["bytes"]["offered"]
    assert summary["packets"]["unaccounted"] == 0


def test_a_hot_experts_incast_blames_nobody(simulate):
    traffic = {"capture": "granite-moe.json.gz", "layers": 2, "tokens": 640, "repeat": 2}
    run = simulate(traffic=traffic | {"token_placement": "blocks", "compute": "20us"})
    assert found(run) == ("healthy", [], [])
    assert "to h6: an incast" in run.summary["diagnosis"]["evidence"][0]


@pytest.mark.parametrize(
    ("keys", "expected"),
    [
        (
            {"faults": [{"kind": "link-slow", "target": "h2-p1l1", "factor": 4}]},
            ("communication-slow", [], ["h2-p1l1"]),
        ),
        (
            {
                "faults": [{"kind": "link-down", "target": "h2-p1l1", "at": "40us"}],
                "transport": "roce",
            },
            ("hardware", [2], ["h2-p1l1"]),
        ),
        (
            {
                "faults": [{"kind": "switch-down", "target": "p0s0"}],
                "topology": FABRIC | {"planes": 1, "spines": 1},
            },
            ("hardware", [], ["p0s0"]),
        ),
        (
            {"faults": [{"kind": "link-loss", "target": "all", "rate": "1%"}]},
            ("undetermined", [], []),
        ),
        (
            {"faults": [{"kind": "nic-stall", "target": "h1", "at": "40us"}], "transport": "roce"},
            ("hardware", [1], []),
        ),
        ({"time_limit": "100us"}, ("undetermined", [], [])),
        (
            {
                "traffic": {"pattern": "incast", "size": "1MB"},
                "switch": {"trimming": False, "buffer": "50kB"},
            },
            ("undetermined", [], []),
        ),
        (
            {
                "traffic": {"pattern": "incast", "size": "2MB"},
                "transport": "roce",
                "forwarding": "ecmp",
            },
            ("healthy", [], []),
        ),
        ({"traffic": ROUNDS | {"align": "70us"}}, ("healthy", [], [])),
        (
            {
                "traffic": {"pattern": "all-to-all", "size": "1MB", "repeat": 2},
                "topology": FABRIC | {"spines": 1},
            },
            ("healthy", [], []),
        ),
        (
            {"faults": [{"kind": "nic-slow", "target": "h1", "factor": 4}], "packet_log": False},
            ("communication-slow", [1], []),
        ),
    ],
)
def test_the_fabrics_faults_and_what_cannot_be_told(simulate, keys, expected):
    assert found(simulate(**{"topology": FABRIC, "traffic": ROUNDS} | keys)) == expected


@pytest.mark.alone
@pytest.mark.parametrize("switch", ["embedded", pytest.param("bmv2", marks=pytest.mark.bmv2)])
@pytest.mark.parametrize(
    ("fault", "verdict"),
    [
        ({"kind": "rank-mismatch", "at": "20us"}, "inconsistent"),
        ({"kind": "nic-slow", "factor": 3}, "communication-slow"),
    ],
)
def test_a_hang_and_a_slowdown_under_mininet(write_scenario, tmp_path, switch, fault, verdict):
    path = write_scenario(
        topology={"hosts": 4, "hosts_per_leaf": 2},
        traffic={"pattern": "all-to-all", "size": "150kB", "compute": "5us", "repeat": 3},
        faults=[fault | {"target": "h2"}],
    )
    run = api.emulate(api.load_scenario(path), tmp_path / "out", switch=switch)
    assert found(run) == (verdict, [2], [])
    assert f"Diagnosis: {verdict}; rank 2" in (run.path / "report.html").read_text()


PIPELINE = (
    "traffic={training: {preset: mixtral, layers: 4, data: 2, pipeline: 4, microbatches: 4, "
    "layer_compute: 2ms}, scale: 0.00002, compute_scale: 1}"
)
CUT = "faults=[{kind: link-down, target: p0l0-p0s0, at: 10us}]"
NARROW = [
    "topology.planes=1",
    "topology.spines=1",
    "traffic={pattern: incast, senders: 3, size: 300kB}",
]
EVERYWHERE = "faults=[{kind: link-loss, target: all, rate: 2%}]"


@pytest.mark.parametrize(
    ("name", "settings", "verdict", "ranks"),
    [
        ("roce", ["faults=[]", "traffic.size=3MB"], "healthy", []),
        ("roce", [], "undetermined", []),
        ("hung-rank", ["faults=[]", PIPELINE, "time_limit=5500us"], "undetermined", []),
        ("hung-rank", [*NARROW, CUT], "undetermined", []),
        ("hung-rank", ["traffic={pattern: incast, size: 300kB}", EVERYWHERE], "undetermined", []),
        ("hung-rank", ["faults.until=3ms"], "undetermined", []),
        (
            "hung-rank",
            [PIPELINE, "faults={kind: rank-slow, target: h3, factor: 6}", "traffic.repeat=2"],
            "computation-slow",
            [3],
        ),
        (
            "hung-rank",
            [
                "traffic={pattern: send, size: 1MB}",
                "faults={kind: nic-slow, target: h0, factor: 4}",
            ],
            "communication-slow",
            [0],
        ),
        ("ntp-8", ["faults={kind: rank-slow, target: h10, factor: 4}"], "computation-slow", [10]),
    ],
)
def test_it_blames_no_bystander_and_calls_no_great_delay_healthy(
    name, settings, verdict, ranks, tmp_path
):
    run = api.simulate(api.load_scenario(name, [*settings, "expect={}"]), tmp_path, report=False)
    assert found(run) == (verdict, ranks, [])


def test_senders_clocked_by_a_long_incast_are_not_slow(simulate):
    """With a window of one packet each, they send as evenly as slow NICs would."""
    incast = {"pattern": "incast", "size": "1MB"}
    run = simulate(topology={"hosts": 49}, traffic=incast, switch={"last_hop_ecn": True})
    assert found(run) == ("healthy", [], [])


RAILS = {
    "planes": 2,
    "hosts": 8,
    "hosts_per_leaf": 2,
    "gpus_per_node": 2,
    "cabling": "rail-aligned",
}
STAGES = {
    "preset": "mixtral",
    "layers": 6,
    "layer_compute": "2ms",
    "pipeline": 4,
    "microbatches": 4,
}
LARGE = {"pattern": "all-reduce", "size": "2MB"}
NOISE = {"jitter": "10%", "tail": 2, "clock_offset": "5ms"}


def fault(kind, target, **keys):
    return {"kind": kind, "target": target, **keys}


def training(**keys):
    return {"training": STAGES | keys, "scale": 2e-5, "compute_scale": 0.05}


@pytest.mark.parametrize(
    ("keys", "expected"),
    [
        (
            {"topology": {"hosts": 2}, "traffic": {"pattern": "send", "size": "4kB", "repeat": 20}},
            ("healthy", [], []),
        ),
        ({"traffic": training(data=1), "topology": {"hosts": 4}}, ("healthy", [], [])),
        (
            {"traffic": training(data=1), "faults": [fault("rank-slow", "h2", factor=6)]},
            ("computation-slow", [2], []),
        ),
        (
            {
                "topology": RAILS,
                "traffic": training(data=2),
                "faults": [fault("rank-slow", "h3", factor=2)],
            },
            ("computation-slow", [3], []),
        ),
        (
            {
                "topology": RAILS,
                "rail_forwarding": True,
                "faults": [fault("nic-stall", "h2", at="60us")],
            },
            ("hardware", [2], []),
        ),
        (
            {
                "topology": FABRIC | {"planes": 4},
                "traffic": ROUNDS | {"size": "6kB"},
                "faults": [fault("nic-slow", "h1", factor=4)],
            },
            ("communication-slow", [1], []),
        ),
        (
            {"traffic": LARGE, "faults": [fault("link-slow", "p1l1-p1s0", factor=8, at="50us")]},
            ("communication-slow", [], ["p1l1-p1s0"]),
        ),
        (
            {
                "transport": "roce",
                "forwarding": "ecmp",
                "topology": FABRIC | {"planes": 1, "spines": 1},
                "faults": [fault("link-slow", "p0l0-p0s0", factor=10)],
            },
            ("undetermined", [], []),
        ),
        (
            {"faults": [fault("rank-absent", "h1"), fault("rank-mismatch", "h4")]},
            ("inconsistent", [1, 4], []),
        ),
        (
            {"topology": {"hosts": 2}, "faults": [fault("rank-mismatch", "h1")]},
            ("inconsistent", [], []),
        ),
        (
            {
                "noise": NOISE,
                "traffic": ROUNDS | {"repeat": 8},
                "faults": [fault("rank-slow", host, factor=4) for host in ("h1", "h4")],
            },
            ("computation-slow", [1, 4], []),
        ),
        (
            {"noise": NOISE, "faults": [fault("nic-stall", "h1", at="60us")]},
            ("hardware", [1], []),
        ),
        (
            {
                "topology": {"hosts": 16, "hosts_per_leaf": 4},
                "traffic": {"pattern": "incast", "size": "100kB"},
                "switch": {"buffer": "4MB"},
            },
            ("healthy", [], []),
        ),
        (
            {
                "topology": FABRIC | {"planes": 1, "link_rates": {"h0-p0l0": "5Gbps"}},
                "traffic": {"pattern": "all-to-all", "size": "600kB"},
            },
            ("healthy", [], []),
        ),
        (
            {"traffic": [{"pattern": "send", "size": "10kB", "compute": "90us"}, ROUNDS]},
            ("healthy", [], []),
        ),
    ],
    ids=[
        "one frame a round", "uneven stages", "a slow stage", "a slow pipeline rank",
        "a stalled relay", "a slow NIC that uses few ports", "a slow uplink",
        "a slow uplink under ECMP", "two causes", "a tie", "two slow in noise", "a stall in noise",
        "a deep last hop", "a link known to be slow", "work that only some do",
    ],
)  # fmt: skip
def test_it_names_what_the_evidence_shows_and_no_more(simulate, keys, expected):
    assert found(simulate(**{"topology": FABRIC, "traffic": ROUNDS} | keys)) == expected


def test_under_ecmp_a_dead_spine_is_placed_in_its_plane(simulate):
    faults = [fault("switch-down", "p1s0")]
    run = simulate(topology=FABRIC, traffic=ROUNDS, forwarding="ecmp", faults=faults)
    assert found(run) == ("undetermined", [], [])
    assert "through the spines of plane 1 were lost" in run.summary["diagnosis"]["evidence"][0]


def test_jitter_has_its_mean_and_its_tail():
    draws = list(islice(Noise(jitter=0.1, tail=3).stretches(1, 0), 200_000))
    assert min(draws) >= 1
    assert fmean(draws) == pytest.approx(1.1, abs=0.002)
    assert fmean(own > 1.8 for own in draws) == pytest.approx(5**-3, rel=0.1)


def test_jitter_delays_ranks_and_clocks_shift_only_the_probes(simulate):
    quiet = simulate(topology=FABRIC, traffic=ROUNDS)
    times, ended = quiet.table("probes")["entered_us"], quiet.summary["completion_us"]
    shifted = simulate(topology=FABRIC, traffic=ROUNDS, noise={"clock_offset": "1ms"})
    ahead = (shifted.table("probes")["entered_us"] - times).round(3)
    assert (shifted.summary["completion_us"], ahead.n_unique()) == (ended, 6)
    assert 100 < ahead.abs().max() <= 1000
    gaps = simulate(topology=FABRIC, traffic=ROUNDS, noise=NOISE).table("probes")["gap_us"]
    assert gaps.filter(gaps > 30).n_unique() == 18


def test_a_nics_counters_hold_its_sending_time_and_its_paths_delays(simulate):
    run = simulate(topology={"hosts": 2}, traffic={"pattern": "send", "size": "400kB"})
    port, [path] = run.table("nic_ports").row(0, named=True), run.table("paths").rows(named=True)
    assert port["busy_us"] == pytest.approx(port["bytes_sent"] / 12_500, rel=1e-4)
    assert (path["source"], path["destination"], path["marked"]) == (0, 1, 0)
    assert path["mean_rtt_us"] == pytest.approx(run.settings.nic.base_rtt, abs=0.3)
