"""An incast that grows, as in the paper's figure 22, and one that wanders from layer to layer."""

from statistics import fmean

import polars as pl

from benchmarks.paper import plots
from benchmarks.paper.experiment import Experiment, estimate, kept_runs
from benchmarks.results import Table
from spraylab import api
from spraylab.formats.units import GBPS_PER_BYTE_US

_LAST_HOP = "p0l0-h0"
_SENDERS = (2, 5), (6, 10), (11, 15)


def _last_hop(run: api.Run, start: float, end: float) -> pl.DataFrame:
    return run.table("ports").filter(pl.col("time_us").is_between(start, end), port=_LAST_HOP)


def _span(run: api.Run, fewest: int, most: int) -> tuple[float, float]:
    """When the incast has from `fewest` to `most` senders."""
    gap = run.scenario.traffic[1].start
    return (fewest - 1) * gap, most * gap


def _load(run: api.Run, start: float, end: float) -> tuple[float, float, int]:
    """The last hop's rate on the wire in Gb/s, its mean queue in kB, and the fabric's pauses."""
    samples = _last_hop(run, start, end)
    (began, before), (ended, after) = samples.select("time_us", "bytes")[[0, -1]].rows()
    pauses = run.table("pauses").filter(pl.col("start_us").is_between(start, end)).height
    rate = (after - before) * GBPS_PER_BYTE_US / (ended - began)
    return rate, fmean(samples["queue_bytes"]) / 1e3, pauses


def growing(experiment: Experiment) -> Table:
    """The plot is of the first seed's queue, until the last sender has had its turn."""
    sweep = experiment.sweep(keep_runs=True)
    panels, rows = {}, []
    for policy, runs in kept_runs(sweep, "policy").items():
        samples = _last_hop(runs[0], *_span(runs[0], 1, _SENDERS[-1][1]))
        queue = samples.select(pl.col("time_us") / 1e3, pl.col("queue_bytes") / 1e6)
        panels[policy] = {"": queue.rows()}
        for fewest, most in _SENDERS:
            loads = [_load(run, *_span(run, fewest, most)) for run in runs]
            rows.append([policy, f"{fewest} to {most}", *map(estimate, zip(*loads, strict=True))])
    plots.panels(experiment.plot, panels, 2, "Fabric time (ms)", "Last queue (MB)")
    headings = ["", "Senders", "Last link (Gb/s)", "Mean queue (kB)", "PFC pauses"]
    return Table(sweep.facts["name"], headings, rows)


def wandering(experiment: Experiment) -> Table:
    """The plot has each dispatch's time over the least that the links allow, for the first seed."""
    sweep = experiment.sweep(keep_runs=True)
    series, rows = {}, []
    for policy, runs in kept_runs(sweep, "policy").items():
        summaries = [run.summary for run in runs]
        dispatches = [[p for p in own["phases"] if "dispatch" in p["name"]] for own in summaries]
        series[policy] = [(float(n), p["over_bound"]) for n, p in enumerate(dispatches[0])]
        figures = (
            (own["completion_us"] for own in summaries),
            (fmean(phase["over_bound"] for phase in own) for own in dispatches),
            (max(phase["peak_queue"] for phase in own) / 1e3 for own in dispatches),
            (len({phase["hot_port"].split("-")[1] for phase in own}) for own in dispatches),
            (own["packets"]["trimmed"] for own in summaries),
            (own["pauses"]["count"] for own in summaries),
        )
        rows.append([policy, *map(estimate, figures)])
    plots.panels(experiment.plot, {"": series}, 1, "Layer", "Dispatch over its bound")
    headings = ["", "Completion (µs)", "Dispatch over its bound", "Peak queue (kB)"]
    headings += ["Places that were hottest", "Trims", "PFC pauses"]
    return Table(sweep.facts["name"], headings, rows)
