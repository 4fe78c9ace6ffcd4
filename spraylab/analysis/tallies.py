"""Totals over a run's packet log, which are the same whether the log is full or partial.

A partial log stores them. From a full one they are worked out here.
"""

import polars as pl

from spraylab.analysis.columns import CONNECTION, ROUTE
from spraylab.runs.folder import Run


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
