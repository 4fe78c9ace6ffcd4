"""A run says when part of its scenario did nothing."""

import pytest

from spraylab import api

SMALL = {"topology": {"planes": 2, "hosts": 4, "hosts_per_leaf": 2}}
SHORT = {"pattern": "permutation", "size": "100kB"}
ROCE = ["transport=roce", "forwarding=ecmp"]


@pytest.mark.parametrize(
    ("settings", "warning"),
    [
        (["nic.striping=false"], "nic.striping had no effect: it needs transport: roce"),
        ([*ROCE, "loss_detector=sleek"], "loss_detector had no effect: it needs transport: mrc"),
        (["nic.receive_buffer=64kB"], "nic.receive_buffer had no effect: it needs nic.memory_rate"),
        (["convergence=1ms"], "convergence had no effect: it needs a controller that reacts"),
        (["switch.pfc_pause=1MB"], "switch.pfc_pause had no effect: it needs switch.pfc"),
        (["switch.flowlet_gap=1us"], "switch.flowlet_gap had no effect"),
        (["rail_forwarding=true"], "rail_forwarding had no effect"),
        (["congestion=aimd", "nic.nscc.target_delay=3us"], "nic.nscc.target_delay had no effect"),
        ([*ROCE, "nic.probe_interval=1us"], "nic.probe_interval had no effect"),
        ([*ROCE, "srv6=srh"], "srv6 had no effect"),
        (["expect.crossovers.*.bytes=1"], "no crossovers, so crossovers.*.bytes was not checked"),
        (["ranks=2", "faults={kind: rank-absent, target: h3}"], "rank-absent h3 tested nothing"),
        (["faults={kind: rank-mismatch, target: h1, at: 3us}"], "rank-mismatch h1 tested nothing"),
        (["faults={kind: rank-slow, target: h1, factor: 2}"], "changed no compute gap"),
    ],
)
def test_what_did_nothing_is_named(simulate, settings, warning):
    [found] = simulate(*settings, **SMALL, traffic=SHORT).summary["warnings"]
    assert warning in found


@pytest.mark.parametrize(
    "settings",
    [
        [*ROCE, "nic.queue_pairs=4", "switch.pfc_pause=1MB"],
        ["controller=reactive-ecmp", "convergence=1ms", "nic.mpr=8"],
        ["traffic.compute=5us", "faults={kind: rank-slow, target: h1, factor: 2}"],
    ],
)
def test_what_did_something_is_not_nor_are_the_stored_defaults(simulate, settings, tmp_path):
    run = simulate(*settings, **SMALL, traffic=SHORT)
    again = api.simulate(
        api.load_scenario(run.path / "scenario.yaml"), tmp_path / "b", report=False
    )
    assert run.summary["warnings"] == again.summary["warnings"] == []


def test_a_flap_lists_only_outages_that_began_and_losses_index_them(simulate):
    flap = {"kind": "link-flap", "target": "p0l0-p0s0", "down": "4us", "up": "16us"}
    faults = [
        {"kind": "link-down", "target": "p1l0-p1s0", "until": "5us"},
        flap | {"at": "2us", "until": "900us"},
    ]
    run = simulate(**SMALL, traffic=SHORT | {"size": "1MB"}, faults=faults)
    reports = run.summary["faults"]
    assert len(reports[1]["outages"]) == (run.facts["faults_frozen_us"] - 2) // 20 + 1
    counts = run.table("losses").group_by("fault", "outage").len().rows()
    assert {fault for fault, _, _ in counts} == {0, 1}
    assert all(reports[f]["outages"][n]["packets_lost"] == count for f, n, count in counts)


def test_an_iteration_has_a_sample_rate_only_if_it_is_alone_in_its_job(simulate):
    ntp = {"ntp": {"replicas": 3, "degree": 2, "gradient": "64kB", "units": 8, "compute": "100us"}}
    topology = {"hosts": 6, "gpus_per_node": 2}
    beside = simulate(topology=topology, traffic=[ntp, SHORT | {"job": "other"}])
    assert beside.summary["traffic"][0]["samples_per_gpu_s"] > 0
    shared = simulate(topology=topology, traffic=[ntp, SHORT | {"job": "main"}])
    assert shared.summary["traffic"][0]["samples_per_gpu_s"] is None
    with pytest.raises(api.SpraylabError, match="give it a 'job'"):
        api.study_fleet(shared.scenario)


def test_goodput_is_not_quoted_from_a_sliver(simulate):
    def before(at):
        run = simulate(**SMALL, faults={"kind": "plane-down", "target": "p0", "at": at})
        return run.summary["faults"][0]["goodput_gbps"]["before"]

    assert before("5.5us") is None
    # Two ports of 100 Gb/s, less the headers.
    assert before("60us") == pytest.approx(193, rel=0.03)


def test_one_sender_is_no_incast(simulate):
    slow = {"kind": "link-slow", "target": "p0l0-h0", "factor": 8, "one_way": True}
    found = simulate(**SMALL, faults=slow).summary["diagnosis"]
    assert found["verdict"] != "healthy"
    assert "incast" not in str(found["evidence"])
