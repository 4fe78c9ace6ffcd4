"""A partial packet log must give the figures that the full one does."""

import warnings

import polars as pl
import pytest
import yaml
from polars.testing import assert_frame_equal

from spraylab import api
from spraylab.analysis import tallies, transmissions
from spraylab.analysis.goodput import goodput_by_plane
from spraylab.analysis.summary import analyse
from spraylab.engines.simulate import simulation
from spraylab.runs.packet_log import auto as auto_log
from tests.engines.traces import SCENARIOS, TWO_PLANES, fault

BASE = {"topology": TWO_PLANES, "traffic": {"pattern": "permutation", "size": "1MB"}}
SHORTER = {"traffic": {"pattern": "permutation", "size": "200kB"}}
LONGER = {"traffic": {"pattern": "permutation", "size": "3MB"}}
CASES = SCENARIOS | {
    "retired-after-the-fault": {**LONGER, **fault("switch-down", "p0s1", until="20us")},
    "two-faults": {
        **LONGER,
        "faults": [
            {"kind": "link-down", "target": "p0l0-p0s0", "at": "10us", "until": "70us"},
            {
                "kind": "link-loss",
                "target": "p1l1-p1s1",
                "at": "40us",
                "until": "90us",
                "rate": 0.2,
            },
        ],
    },
    "heavy-loss": {**SHORTER, **fault("link-loss", "all", "0us", rate="5%")},
    "one-packet-windows": {
        "topology": {"hosts": 49},
        "traffic": {"pattern": "incast", "size": "300kB"},
        "switch": {"last_hop_ecn": True},
    },
    "cut-short": {"time_limit": "60us", **LONGER, **fault("switch-down", "p0s1", until="1ms")},
    "stalled-and-cut-short": {"time_limit": "900us", **fault("nic-stall", "h4")},
}


@pytest.fixture
def both(tmp_path, monkeypatch):
    """Runs a scenario with a full log, and with one that is condensed from the start."""
    monkeypatch.setattr(auto_log, "MOST_ROWS", 100)
    monkeypatch.setattr(simulation, "_STEPS_A_BATCH", 200)

    def run(keys):
        path = tmp_path / "scenario.yaml"
        path.write_text(yaml.safe_dump(BASE | keys))
        runs = [
            api.simulate(
                api.load_scenario(path, [f"packet_log={log}"]), tmp_path / log, report=False
            )
            for log in ("true", "auto")
        ]
        assert [run.summary["packet_log"] for run in runs] == ["full", "partial"]
        return runs

    return run


def figures(run):
    return {key: own for key, own in run.summary.items() if key not in ("wall_s", "packet_log")}


def assert_same_rows(left, right):
    assert_frame_equal(left, right, check_row_order=False, check_column_order=False)


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("name", CASES)
def test_figures_are_those_of_the_full_log(both, name):
    full, partial = both(CASES[name])
    assert figures(partial) == figures(full)
    assert_same_rows(tallies.routes(partial), tallies.routes(full))
    assert_frame_equal(partial.table("losses"), full.table("losses"))
    kept, everything = partial.kept_packets().collect(), full.table("packets")
    assert kept.height < everything.height
    assert kept.join(everything, kept.columns, how="anti", nulls_equal=True).is_empty()
    assert kept.equals(kept.sort("host", "time_us", maintain_order=True))
    for report in partial.summary["faults"]:
        for proof in filter(None, report["evidence"].values()):
            if proof["kind"] != "port_down":
                own = kept.filter(**{key: proof[key] for key in ("host", "peer", "psn", "ev")})
                assert (own["time_us"] - proof["time_us"]).abs().min() < 1e-3


def test_a_needless_copy_is_not_unrepaired_once_its_original_is_forgotten(both, monkeypatch):
    monkeypatch.setattr(auto_log, "_MEMORY_RTTS", 0)
    full, partial = both(
        SHORTER
        | fault("link-loss", "all", "0us", rate="15%")
        | {"loss_detector": "timer", "nic": {"exponential_retries": 20}}
    )
    assert partial.table("losses")["placed_us"].null_count() > 0
    assert full.table("losses")["placed_us"].null_count() == 0
    assert figures(partial) == figures(full)


def test_a_healthy_run_keeps_no_rows_and_charts_all_its_payload(both):
    # Small frames make it outlast the first bins.
    topology = {"hosts": 2, "link_delay": "1ns"}
    traffic = {"pattern": "send", "size": "3.5MB"}
    full, partial = both({"topology": topology, "traffic": traffic, "nic": {"mtu": 256}})
    assert partial.kept_packets().collect().is_empty()
    timeline = partial.table("timeline")
    assert timeline["end_us"][0] > 12 * full.settings.nic.slot
    assert timeline["payload"].sum() == pytest.approx(3.5e6, abs=4)
    exact, merged = (goodput_by_plane(run) for run in (full, partial))
    for bins in (exact, merged):
        assert bins["end_us"][-1] == full.summary["completion_us"]
    exact, merged = (bins.filter(pl.col("gbps") > 0) for bins in (exact, merged))
    assert 60 <= merged.height <= 120
    for figure in (pl.min("gbps"), pl.max("gbps"), pl.mean("time_us")):
        assert merged.select(figure).item() == pytest.approx(exact.select(figure).item(), rel=0.05)


def test_a_partial_log_says_so_wherever_it_is_read(both):
    full, partial = both(CASES["switch-down"])
    with pytest.warns(UserWarning, match="packet_log: true"):
        assert not partial.table("packets").is_empty()
    with warnings.catch_warnings():
        warnings.simplefilter("error")
        pages = [api.write_report(run).read_text(encoding="utf-8") for run in (full, partial)]
        api.write_report([full, partial], full.path / "both.html")
    for words in ("The packet log is partial: it has", "only the packets that were lost are drawn"):
        assert [words in page for page in pages] == [False, True]
    with pytest.raises(api.SpraylabError, match="only a run with a partial packet log"):
        full.table("routes")


def test_a_long_log_is_analysed_a_few_hosts_at_a_time(simulate, monkeypatch):
    run = simulate(**BASE | CASES["retired-after-the-fault"], packet_log=True)
    monkeypatch.setattr(transmissions, "_ROWS_AT_ONCE", 5000)
    assert len(transmissions.sender_groups(run)) > 2
    summary, losses = analyse(run)
    assert summary == run.summary
    assert summary["faults"][0]["restored_us"] > 20
    assert_frame_equal(losses, run.table("losses"))


def test_a_small_run_keeps_everything(simulate):
    auto, full, off = (simulate(packet_log=log) for log in ("auto", True, False))
    assert [run.packet_log for run in (auto, full, off)] == ["full", "full", "off"]
    assert_frame_equal(auto.table("packets"), full.table("packets"))


def test_packet_log_names_its_choices(write_scenario):
    with pytest.raises(api.SpraylabError, match=r"packet_log.*should be auto, true or false"):
        api.load_scenario(write_scenario(packet_log="some"))
