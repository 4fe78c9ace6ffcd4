"""NCCL, DeepEP and hosts' costs, over the fabric."""

import pytest

from benchmarks import clusters
from spraylab import api
from spraylab.workload import layout
from tests.engines import traces
from tests.engines.checks import assert_intact

NODES = {"hosts": 8, "gpus_per_node": 4, "cabling": "rail-aligned", "planes": 2}
NCCL = {"pattern": "all-reduce", "algorithm": "nccl", "size": "4MB"}


def test_the_defaults_agree_with_real_clusters():
    assert clusters.median_error(clusters.mi355x(5)) < 0.1
    assert clusters.median_error(clusters.low_latency([16, 32])) < 0.1


def test_channels_use_every_nic_where_one_ring_uses_one(simulate):
    traffic = {"pattern": "all-reduce", "algorithms": ["ring", "nccl"], "size": "16MB"}
    run = simulate(topology=NODES, traffic=traffic)
    ring, nccl = run.summary["phases"]
    assert run.table("flows").group_by("phase").n_unique().sort("phase")["source"].to_list() == [
        2,
        8,
    ]
    assert nccl["busbw_gbytes_s"] > 2.5 * ring["busbw_gbytes_s"]


def test_flags_are_carried_and_checked_but_are_not_payload(simulate):
    forced = {"protocol": "ll", "algorithm": "ring"}
    run = simulate(topology={"hosts": 2}, traffic=NCCL | {"nccl": forced}, payload=True)
    assert_intact(run.summary)
    sizes, [phase] = run.summary["bytes"], run.summary["phases"]
    assert sizes["delivered"] == sizes["checked"] == run.table("flows")["bytes"].sum() == 8_000_000
    assert sizes["flags"] == phase["flag_bytes"] == 8_000_000
    assert phase["bound_us"] > 640


def test_pxn_passes_chunks_on_before_the_whole_message_has_come(simulate):
    traffic = {"pattern": "all-to-all", "algorithm": "nccl", "size": "32MB"}
    run = simulate(topology=NODES | {"scale_up_rate": "400Gbps"}, traffic=traffic)
    assert run.summary["packets"]["through_spines"] == 0
    assert run.summary["phases"][0]["over_bound"] < 1.4
    assert run.table("flows")["bytes"].max() == 128 * 1024
    direct = simulate(topology=NODES, traffic=traffic | {"nccl": {"pxn": False}, "size": "1MB"})
    assert direct.summary["packets"]["through_spines"] > 0


@pytest.mark.parametrize(
    "traffic",
    [
        NCCL,
        {"pattern": "all-to-all", "algorithm": "nccl", "size": "4MB"},
        {"pattern": "moe", "deepep": "normal", "batch": 64},
        {"pattern": "moe", "deepep": "low-latency", "batch": 16},
    ],
    ids=["all-reduce", "all-to-all", "normal", "low-latency"],
)
@pytest.mark.parametrize("transport", ["mrc", "roce"])
def test_a_kernel_survives_loss_on_several_queue_pairs(simulate, traffic, transport):
    fault = {"kind": "link-loss", "target": "all", "rate": "0.5%"}
    keys = {"nic": {"queue_pairs": 2}, "transport": transport, "payload": True}
    summary = simulate(topology=NODES, traffic=traffic, faults=[fault], **keys).summary
    assert_intact(summary)
    assert summary["packets"]["lost"] > 0


@pytest.mark.parametrize(
    ("kind", "verdict"), [("rank-absent", "not-entered"), ("rank-mismatch", "inconsistent")]
)
def test_a_kernel_hangs_without_one_of_its_ranks(simulate, kind, verdict):
    summary = simulate(
        topology=NODES, traffic=NCCL, faults=[{"kind": kind, "target": "h5"}]
    ).summary
    assert summary["stop_cause"] == "deadlock"
    assert (summary["diagnosis"]["verdict"], summary["diagnosis"]["ranks"]) == (verdict, [5])


def test_each_cost_adds_what_it_says(simulate):
    def time(algorithm="nccl", **costs):
        traffic = {"pattern": "send", "size": "16KiB", "algorithm": algorithm}
        settings = [f"costs.{key}={value}" for key, value in costs.items()]
        run = simulate(*settings, topology={"hosts": 2}, traffic=traffic, costs="none")
        return run.summary["completion_us"]

    for key in ("launch", "message", "post", "flush"):
        assert time(**{key: "7us"}) - time() == pytest.approx(7, abs=0.01)
        assert time(None, **{key: "7us"}) - time(None) == pytest.approx(7, abs=0.01)
    # The receiver's step is partly hidden by the acknowledgement's way back.
    assert 11 < time(step="7us") - time() <= 14
    assert 30 < time(reduce_rate="8Gbps") - time() <= 2 * 16.384


def test_other_algorithms_pay_nothing_unless_costs_are_given(simulate):
    traffic = {"pattern": "all-reduce", "size": "64kB"}
    plain, free, charged = (
        simulate(traffic=traffic, costs=costs).summary["phases"][0] for costs in (None, "none", {})
    )
    assert plain["end_us"] == pytest.approx(free["end_us"], abs=0.01)
    assert charged["end_us"] > plain["end_us"] + 50
    assert charged["start_us"] == 0


def test_messages_that_are_made_as_the_job_goes_are_the_same(simulate, monkeypatch):
    traffic = {
        "pattern": "all-reduce",
        "algorithms": ["ring", "tree"],
        "size": "300kB",
        "repeat": 2,
    }
    ahead = simulate(topology=NODES | {"gpus_per_node": 1}, traffic=traffic)
    monkeypatch.setattr(layout, "MADE_AHEAD", 0)
    later = simulate(topology=NODES | {"gpus_per_node": 1}, traffic=traffic)
    assert traces.digest(later) == traces.digest(ahead)
    assert later.summary["phases"] == ahead.summary["phases"]


def test_the_limit_of_five_million_is_on_what_is_held_at_once(write_scenario):
    traffic = {"pattern": "all-reduce", "size": "1GB", "repeat": 60}
    assert api.load_scenario(write_scenario(traffic=traffic)).traffic[0].repeat == 60
    for keys, limit in (({"repeat": 1, "chunk": 2048}, "5"), ({"repeat": 1000}, "100")):
        with pytest.raises(api.SpraylabError, match=f"limit is {limit},000,000"):
            api.load_scenario(write_scenario(traffic=traffic | keys))


@pytest.mark.parametrize(
    ("traffic", "words"),
    [
        ({"pattern": "all-to-all", "size": 8, "algorithm": "tree"}, "unless it is nccl"),
        (NCCL | {"chunk": "1MB"}, "'chunk' does not apply"),
        (NCCL | {"algorithm": "ring", "nccl": {"channels": 2}}, "'nccl' does not apply"),
        ({"pattern": "moe", "deepep": "normal", "algorithm": "nccl"}, "does not apply to deepep"),
        ({"pattern": "moe", "expert_groups": 7}, "7 equal groups"),
        ({"capture": "ddp-8-ranks", "algorithm": "nccl", "fold": 2}, "cannot be folded"),
    ],
)
def test_keys_that_contradict_each_other_are_refused(write_scenario, traffic, words):
    with pytest.raises(api.SpraylabError, match=words):
        api.load_scenario(write_scenario(traffic=traffic))


@pytest.mark.parametrize("flag", ["separate", "sentinel"])
@pytest.mark.parametrize("overlap", [False, True])
def test_a_combine_returns_every_copy_and_a_token_takes_all_the_layers(simulate, flag, overlap):
    traffic = {"pattern": "moe", "batch": 4, "layers": "1-2", "fp8_dispatch": True}
    traffic |= {"dispatch": {"combine": True, "flag": flag, "overlap": overlap}}
    traffic |= {"layer_compute": "100us", "model_layers": 10}
    summary = simulate(topology=NODES, traffic=traffic, payload=True).summary
    assert_intact(summary)
    out, back = (
        p["bytes"] + p["scale_up_bytes"] - p["control_bytes"] for p in summary["phases"][:2]
    )
    assert out / 7392 == back / 14_336 > 150
    assert summary["dispatch"]["combine_latency_us"]["count"] == 16
    [item] = summary["traffic"]
    assert item["compute_us"] == 200
    assert item["token_us"] == pytest.approx(5 * summary["completion_us"], abs=0.01)


def test_a_training_step_reports_the_communication_that_it_waited_for(simulate):
    job = {"preset": "deepseek-v3", "layers": 2, "dense_layers": 0, "data": 8, "expert": 8}
    job |= {"deepep": True, "tokens": 32, "layer_compute": "1s"}
    traffic = {"training": job, "algorithm": "nccl", "scale": 1e-3}
    summary = simulate(topology=NODES, traffic=traffic).summary
    assert_intact(summary)
    assert {phase["algorithm"] for phase in summary["phases"]} == {"deepep-normal", "nccl"}
    [item] = summary["traffic"]
    assert item["compute_us"] == 6000
    assert item["exposed_us"] == pytest.approx(summary["completion_us"] - 6000, abs=0.01)
