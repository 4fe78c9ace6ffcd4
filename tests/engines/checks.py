"""What must hold on every engine."""

import polars as pl


def assert_intact(summary):
    sizes = summary["bytes"]
    assert summary["completed"], summary["stopped"]
    assert sizes["delivered"] == sizes["offered"]
    assert sizes["corrupt"] == sizes["placed_twice"] == 0
    assert summary["packets"]["unaccounted"] == summary["packets"]["garbage"] == 0


def assert_default_story(run):
    summary = run.summary
    assert_intact(summary)
    assert summary["completion_us"] <= 1000
    spine, link = summary["faults"]
    assert link["packets_lost"] > 0
    assert spine["packets_lost"] > 0
    assert link["packets_lost"] + spine["packets_lost"] == summary["packets"]["lost"]
    assert summary["packets"]["trimmed"] > 0
    dispatches = [phase for phase in summary["phases"] if "dispatch" in phase["name"]]
    # In the third layer, the busiest rank and the one with a dead port are about as hot.
    assert [phase["hot_port"].split("-")[1] for phase in dispatches[:2]] == ["h3", "h6"]
    assert_peers_heed_port_status(run)


def assert_peers_heed_port_status(run):
    events, sent = run.table("events"), run.table("packets").filter(event="sent")
    warnings = events.filter(kind="peer_port_down")
    assert warnings.height > 0
    for told in warnings.iter_rows(named=True):
        connection = {key: told[key] for key in ("host", "peer", "plane")}
        relieved = events.filter(kind="peer_port_up", **connection)["time_us"].item()
        times = sent.filter(**connection).select(pl.col("time_us"))["time_us"]
        assert not times.is_between(told["time_us"], relieved, closed="none").any()
