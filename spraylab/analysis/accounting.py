"""Checks that every frame went somewhere, from the counters at both ends of every link."""

from typing import NamedTuple

import polars as pl

from spraylab.base.records import DROP_COUNTERS
from spraylab.base.summary import Drops
from spraylab.runs.folder import Run


class Accounts(NamedTuple):
    """Where the frames that never arrived went."""

    drops: Drops
    # The links and switches that frames entered, and neither left nor were counted as dropped.
    unexplained: dict[str, int]


def reconcile(run: Run) -> Accounts:
    """Set what each port sent against what the far end received, and a switch's in against out."""
    ends = pl.col("port").str.extract_groups("(?<near>.*)-(?<far>[^#]*)(?<lane>.*)")
    ports = run.table("links").fill_null(0).with_columns(ends.struct.unnest())
    # Runs from before programs could copy frames lack the column.
    created = pl.col("created") if "created" in ports.columns else 0
    opposite = ports.select(
        "lane", near="far", far="near", far_rx="rx", far_tx="tx", far_rebooted="rebooted"
    )
    ports = ports.join(opposite, ["near", "far", "lane"], how="left").fill_null(0).fill_null(False)
    dropped = pl.sum_horizontal(DROP_COUNTERS)
    steady = ports.filter(~pl.col("rebooted"))
    on_links = steady.filter(~pl.col("far_rebooted")).select(
        "port", pl.col("tx") - pl.col("far_rx")
    )
    in_switches = (
        steady.filter(~pl.col("near").str.contains(r"^h\d+$"))
        .group_by("near")
        .agg((pl.col("rx") + created - pl.col("tx") - dropped).sum())
    )
    unexplained = {place: abs(n) for place, n in sorted(on_links.rows() + in_switches.rows()) if n}

    # A killed switch loses its last counts, so what went in and never came out is the reboot's.
    rebooted = ports.filter("rebooted")
    inflow = rebooted.filter(~pl.col("far_rebooted")).select(pl.col("far_tx") - pl.col("far_rx"))
    swallowed = inflow.sum().item() - rebooted.select(dropped).sum().item()
    if swallowed < 0:
        unexplained["a rebooted switch"] = -swallowed
    totals = ports.select(DROP_COUNTERS).sum().row(0, named=True)
    reasons = {name.removeprefix("drop_"): count for name, count in totals.items()}
    return Accounts(Drops(**reasons, reboot=max(0, swallowed)), unexplained)
