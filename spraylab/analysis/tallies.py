"""Totals over a run's packet log, which are the same whether the log is full or partial.

A partial log stores them. From a full one they are worked out here.
"""

import polars as pl

from spraylab.analysis.columns import CONNECTION, ROUTE
from spraylab.analysis.transmissions import among, sender_groups
from spraylab.base.time import PS_PER_US, picoseconds
from spraylab.nic.config import NicConfig
from spraylab.runs.folder import Run
from spraylab.runs.packet_log import tallies


def connections(run: Run) -> list[tuple[int, int]]:
    """Each source and destination between which a message was posted."""
    return run.scan("flows").select(CONNECTION).unique().collect().rows()


def routes(run: Run) -> pl.DataFrame:
    """For each path of each connection: frames sent and arrived, and when the last of each was."""
    if run.packet_log == "partial":
        return run.table("routes")
    event, time = pl.col("event"), pl.col("time_us")
    is_sent, is_data = event == "sent", pl.col("kind") == "data"
    counts = {
        "sent": is_sent,
        "arrived": ~is_sent,
        "data_sent": is_data & is_sent,
        "data_arrived": is_data & ~is_sent,
        "trimmed_last_hop": event == "trimmed_last_hop",
    }
    times = {name: counts[name] for name in ("sent", "arrived", "data_sent")}
    times["placed"] = event == "placed"
    return (
        run.kept_packets()
        .select(
            "ev",
            *(rows.cast(pl.Int64).alias(name) for name, rows in counts.items()),
            *(pl.when(rows).then(time).alias(f"{name}_us") for name, rows in times.items()),
            source=pl.when(is_sent).then("host").otherwise("peer"),
            destination=pl.when(is_sent).then("peer").otherwise("host"),
        )
        .group_by(ROUTE)
        .agg(pl.col(list(counts)).sum(), pl.col("^.*_us$").max())
        .collect(engine="streaming")
    )


def paces(run: Run) -> pl.DataFrame:
    """For each NIC port and rate, in how many `windows` its fastest data frames left at it."""
    if run.packet_log == "partial":
        return run.table("paces")
    return pl.concat(_paces(run, hosts, run.settings.nic) for hosts in sender_groups(run))


def _paces(run: Run, hosts: range, nic: NicConfig) -> pl.DataFrame:
    port, time, rate = ["host", "plane"], pl.col("ps"), pl.col("rate")
    is_sent = pl.col("event") == "sent"
    waited = time - pl.when(~is_sent).then(time).forward_fill().over("host")
    # A NIC sends as soon as feedback opens its window, or a slot later if its selector passes.
    on_arrival = waited.is_in([0, picoseconds(nic.slot)]).fill_null(False)
    return (
        run.kept_packets()
        .filter(among("host", hosts))
        .with_columns(ps=(pl.col("time_us") * PS_PER_US + 0.5).cast(pl.Int64))
        .with_columns(prompted=on_arrival | (pl.col("kind") == "probe"))
        .filter(is_sent)
        .with_columns(pl.col("prompted").shift(-1).over(port), gap=time.shift(-1).over(port) - time)
        # Feedback leaves when it is due, and a NIC knows when it is holding its own rate down.
        .filter(pl.col("kind") == "data", ~pl.col("congested"), pl.col("gap") > 0)
        .select(
            *port,
            "prompted",
            window=time // picoseconds(tallies.PACE_WINDOW_RTTS * nic.base_rtt),
            rate=(pl.col("bytes") * tallies.PACE_UNITS + pl.col("gap") // 2) // pl.col("gap"),
        )
        # A paced port spaces its frames exactly alike. So may one that waits for a window, but its
        # next frame is then prompted by an arrival, or is a probe sent on a timer.
        .group_by(*port, "window", "rate")
        .agg(alike=(~pl.col("prompted")).sum())
        .filter(rate == rate.max().over(*port, "window"), pl.col("alike") >= tallies.LEAST_ALIKE)
        .group_by(*port, gbps=rate / 10)
        .agg(windows=pl.len().cast(pl.Int64))
        .collect()
    )


def placements(run: Run) -> pl.LazyFrame:
    """The `payload` that each connection placed, with a `time_us`.

    With a partial log, a row covers all the time until a fault next began or ended.
    """
    if run.packet_log == "partial":
        return run.scan("placements")
    framing, links = run.settings.framing, run.settings.topology.most_links
    overheads = pl.LazyFrame(
        [(*pair, framing.overhead(links(*pair))) for pair in connections(run)],
        schema=dict.fromkeys(("source", "destination", "overhead"), pl.Int64),
        orient="row",
    )
    return (
        run.kept_packets()
        .filter(event="placed")
        .select("time_us", "plane", "bytes", source="peer", destination="host")
        .join(overheads, CONNECTION)
        .with_columns(payload=pl.col("bytes") - pl.col("overhead"))
    )
