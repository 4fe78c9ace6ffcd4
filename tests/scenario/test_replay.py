"""Captures, from the file to the packets."""

import gzip
import json
import pickle

import pytest

from spraylab import api
from tests.engines.checks import assert_intact

FLOWS = "source,destination,bytes\n0,1,8000\n2,11,4000\n10,3,2000\n"
ROUTING = {"0": [[0, 1], [0, 7], [0, 2], [0, 3]] * 4, "1": [[5, 1], [5, 7], [5, 2], [5, 3]] * 4}


@pytest.fixture
def replay(tmp_path):
    def run(content, *settings):
        path = tmp_path / f"capture-{len(list(tmp_path.iterdir()))}"
        path.write_text(content)
        return api.simulate(api.load_scenario(path, settings), path.with_suffix(".run"))

    return run


def test_a_capture_stands_in_for_a_scenario_on_a_fabric_that_fits_it(replay):
    run = replay(FLOWS)
    assert_intact(run.summary)
    assert run.scenario.topology.hosts == 12
    assert sorted(run.table("flows").select("source", "destination", "bytes").rows()) == [
        (0, 1, 8000),
        (2, 11, 4000),
        (10, 3, 2000),
    ]
    again = api.load_scenario(run.path / "scenario.yaml")
    assert again == run.scenario


def test_scaling_and_folding_are_recorded(replay):
    run = replay(FLOWS, "traffic.scale=50%", "traffic.fold=4")
    assert_intact(run.summary)
    # Ranks 0 and 1 now share a host.
    flows = run.table("flows").select("source", "destination", "bytes")
    assert sorted(flows.rows()) == [(0, 3, 2000), (3, 1, 1000)]
    scaled, folded = run.summary["traffic"][0]["changes"]
    assert scaled == "bytes were scaled by 0.5"
    assert folded.startswith("12 ranks were folded onto 4 hosts")


def test_the_cost_of_a_folded_replay_leaves_out_what_stays_on_a_host(tmp_path):
    (path := tmp_path / "flows.csv").write_text(FLOWS)
    cost = api.inspect_capture(path, ["traffic.fold=4"])["replay"]
    assert (cost["hosts"], cost["messages"], cost["bytes"]) == (4, 2, 6000)


def test_a_capture_is_never_folded_unasked(replay):
    with pytest.raises(api.SpraylabError, match=r"needs 12 hosts.*--set traffic.fold=8"):
        replay(FLOWS, "topology=four-planes")


def test_a_trigger_holds_a_flow_back(replay):
    matrix = (
        "Nodes 4\nConnections 2\nTriggers 1\n0->1 id 1 start 0 size 90000 recv_done_trigger 1\n"
        "2->3 id 2 trigger 1 size 100\ntrigger id 1 oneshot\n"
    )
    flows = replay(matrix).table("flows")
    first, second = (flows.filter(bytes=size).row(0, named=True) for size in (90_000, 100))
    assert second["posted_us"] > first["delivered_us"]


def test_start_times_are_kept(replay):
    run = replay("src,dst,size,start\n0,1,1 kB,40 µs\n1,0,1 kB,0 µs\n")
    assert run.table("flows")["posted_us"].to_list() == [0, 40]


def test_the_recorded_all_reduces_keep_their_sizes_and_gaps(tmp_path):
    report = api.inspect_capture("ddp-8-ranks", ["traffic.scale=0.01"])
    assert report["operations"]["all_reduce"] == {"count": 24, "bytes": 8 * 948_736}
    run = api.simulate(api.load_scenario("ddp-8-ranks", ["traffic.scale=0.01"]), tmp_path)
    assert_intact(run.summary)
    assert [phase["size"] for phase in run.summary["phases"]] == [3328, 3336, 2824]
    assert run.summary["bytes"]["offered"] == report["replay"]["bytes"]
    assert run.summary["completion_us"] > report["replay"]["compute_us"] > 100


def test_routing_without_a_hidden_size_is_described_and_the_option_is_named(replay, tmp_path):
    (path := tmp_path / "routing.json").write_text(json.dumps(ROUTING))
    report = api.inspect_capture(path)
    assert [report["moe"][key] for key in ("layers", "experts", "top_k", "tokens")] == [2, 8, 2, 16]
    assert [layer["hot_rank"] for layer in report["moe"]["by_layer"]] == [0, 5]
    assert "--set traffic.hidden_size=N" in report["obstacle"]
    with pytest.raises(api.SpraylabError, match=r"--set traffic\.hidden_size=N"):
        api.load_scenario(path)


def test_placement_is_fitted_only_on_tokens_that_are_not_replayed(replay):
    # The first half says to keep experts 2 and 3 together. A fit that peeked would part them.
    first, second = [[0]] * 5 + [[2]] * 2 + [[3]], [[2], [2], [3], [3]] * 2
    settings = ["ranks=2", "traffic.hidden_size=50", "traffic.experts=4", "traffic.fit=50%"]
    run = replay(json.dumps({"0": first + second}), *settings, "placement=topology-aware")
    assert sorted(run.table("flows").filter(phase=0)["bytes"]) == [0, 4 * 100]
    assert run.summary["traffic"][0]["changes"] == ["only tokens 8 to 15 of 16 were replayed"]


def test_a_key_for_another_kind_of_capture_is_refused(replay):
    with pytest.raises(api.SpraylabError, match="'layers' does not apply to a capture in the form"):
        replay(FLOWS, "traffic.layers=1-3")


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"", "the file is empty"),
        (pickle.dumps({"logical_count": [[1]]}), "a pickle, which is never loaded"),
        (b"\x89PNG\r\n\x1a\n" + bytes(40), "not a capture"),
        (b"Dear diary,\ntoday I trained a model.\n", "not a capture"),
        (gzip.compress(FLOWS.encode())[:-9], "truncated"),
        (gzip.compress(b'{"traceEvents": [' + b" " * 2**25, 6), "like a gzip bomb|MiB"),
    ],
    ids=["empty", "pickle", "picture", "prose", "cut gzip", "gzip bomb"],
)
def test_what_is_no_capture_is_refused_by_name(tmp_path, content, message):
    (path := tmp_path / "given").write_bytes(content)
    with pytest.raises(api.SpraylabError, match=message):
        api.inspect_capture(path)
    with pytest.raises(api.SpraylabError, match="given"):
        api.load_scenario(path)


def test_a_folder_may_hold_strays_but_not_a_damaged_part_or_another_kind(tmp_path):
    (tmp_path / "flows1.csv").write_text(FLOWS)
    (tmp_path / "README").write_text("Some notes.")
    assert "README" in api.inspect_capture(tmp_path)["assumed"][-1]
    (tmp_path / "flows2.csv").write_text("")
    with pytest.raises(api.SpraylabError, match=r"flows2\.csv: the file is empty"):
        api.inspect_capture(tmp_path)
    (tmp_path / "flows2.csv").write_text(json.dumps(ROUTING))
    with pytest.raises(api.SpraylabError, match="more than one kind"):
        api.inspect_capture(tmp_path)
