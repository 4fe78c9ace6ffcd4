"""Token-level dispatches: how long after entering one each rank reached each of its milestones."""

import polars as pl

from spraylab.analysis.statistics import spread
from spraylab.base.records import FINISHED
from spraylab.base.summary import DispatchReport
from spraylab.runs.folder import Run

STAGES = ("issued", "counted", "offsets", "packed")


def dispatch_report(run: Run) -> DispatchReport | None:
    """None if the run had no token-level dispatch."""
    milestones = run.table("milestones").filter(pl.col("name") != FINISHED)
    if milestones.is_empty():
        return None
    times = milestones.join(run.table("collectives").drop("name"), ["host", "phase"]).select(
        "name", elapsed=pl.col("time_us") - pl.col("start_us")
    )
    means = dict(times.group_by("name").agg(pl.mean("elapsed")).iter_rows())
    dispatches = milestones.filter(pl.col("name").is_in(STAGES))["phase"].unique()
    phases = [run.facts["phases"][index] for index in dispatches]
    return DispatchReport(
        latency_us=spread(times.filter(name="packed")["elapsed"]),
        **{f"{name}_us": means.get(name) for name in STAGES},
        control_bytes=sum(phase["control_bytes"] for phase in phases) // len(phases),
        combine_latency_us=spread(times.filter(name="combined")["elapsed"]),
    )
