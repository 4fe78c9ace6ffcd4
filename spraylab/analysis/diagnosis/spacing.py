"""Stands in for the ports' counters in a run of an earlier release, from its frames' spacing."""

import polars as pl

from spraylab.analysis.transmissions import among, sender_groups
from spraylab.base.time import PS_PER_US, picoseconds
from spraylab.nic.config import NicConfig
from spraylab.runs.folder import Run

_WINDOW_RTTS = 4
# With fewer frames at its top rate in a window, a port may never have had two to send in a row.
_LEAST_ALIKE = 3
# Bytes a picosecond, in the tenths of a Gb/s to which a pace is rounded.
_UNITS = 80_000


def port_rates(run: Run) -> pl.DataFrame:
    """Each port's lowest top rate that held in two windows. It may be a sender's own rhythm."""
    steady = _all_paces(run).filter(pl.col("windows") > 1)
    return steady.group_by("host", "plane").agg(pl.min("gbps"))


def _all_paces(run: Run) -> pl.DataFrame:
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
            window=time // picoseconds(_WINDOW_RTTS * nic.base_rtt),
            rate=(pl.col("bytes") * _UNITS + pl.col("gap") // 2) // pl.col("gap"),
        )
        # A paced port spaces its frames exactly alike. So may one that waits for a window, but its
        # next frame is then prompted by an arrival, or is a probe sent on a timer.
        .group_by(*port, "window", "rate")
        .agg(alike=(~pl.col("prompted")).sum())
        .filter(rate == rate.max().over(*port, "window"), pl.col("alike") >= _LEAST_ALIKE)
        .group_by(*port, gbps=rate / 10)
        .agg(windows=pl.len().cast(pl.Int64))
        .collect()
    )
