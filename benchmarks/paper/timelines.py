"""The experiments in which one job meets a fault. Each plot is of the first seed."""

from collections.abc import Sequence
from statistics import fmean

import polars as pl

from benchmarks.paper import plots
from benchmarks.paper.experiment import Experiment, estimate
from benchmarks.paper.plots import Points
from benchmarks.results import Table
from spraylab import api
from spraylab.analysis.tallies import placements
from spraylab.formats.units import GBPS_PER_BYTE_US

_BIN_US = 25


def rate_over_time(run: api.Run, host: int = 1) -> Points:
    """Payload placed at a host, without the bins in which the flow starts and ends."""
    placed = placements(run).filter(destination=host)
    bins = placed.group_by(bin=pl.col("time_us") // _BIN_US).agg(pl.sum("payload")).collect()
    sizes = {int(number): size for number, size in bins.iter_rows()}
    return [
        ((n + 0.5) * _BIN_US, sizes.get(n, 0) * GBPS_PER_BYTE_US / _BIN_US)
        for n in range(min(sizes) + 1, max(sizes))
    ]


def step_times(run: api.Run) -> Points:
    """Each AllReduce's length, at the time that it ended."""
    return [(p["end_us"], p["end_us"] - p["start_us"]) for p in run.summary["phases"]]


def mean_between(points: Points, start: float, end: float) -> float:
    """Of the values from the one time up to the other."""
    return fmean(value for time, value in points if start <= time < end)


def report(experiment: Experiment, windows: Sequence[tuple[int, int]]) -> Table:
    """Means over the seeds, in each window of microseconds."""
    # Goodput is read from the `packets` table, which a large run would keep only in part.
    sweep = experiment.sweep(["packet_log=true"], keep_runs=True)
    runs = [sweep.run(key) for key in sweep.table("points")["key"]]
    is_training = runs[0].scenario.traffic[0].repeat > 1
    measure, unit = (
        (step_times, "AllReduce (µs)") if is_training else (rate_over_time, "Goodput (Gb/s)")
    )
    series = [measure(run) for run in runs]
    edges = {time for fault in runs[0].scenario.faults for time in (fault.at, fault.until) if time}
    plots.timeline(experiment.plot, series[0], unit, sorted(edges))
    rows = {
        f"{unit}, {start} to {end} µs": [mean_between(own, start, end) for own in series]
        for start, end in windows
    }
    rows["Packets lost"] = [run.summary["packets"]["lost"] for run in runs]
    retired = [run.table("events").filter(kind="path_bad")["time_us"] for run in runs]
    if all(map(len, retired)):
        rows["First path retired, µs into the fault"] = [own[0] - min(edges) for own in retired]
    cells = [[name, estimate(own)] for name, own in rows.items()]
    return Table(sweep.facts["name"], ["", f"Over {len(runs)} seeds"], cells)
