"""The experiments that set policies side by side. Each is a bundled sweep."""

from collections import defaultdict

import polars as pl

from benchmarks.paper import plots
from benchmarks.paper.experiment import Experiment
from benchmarks.results import Table
from spraylab.analysis.statistics import mean_and_interval
from spraylab.report.sweeps import format_estimate, sweep_listing
from spraylab.studies.sweep.ratios import SweepComparison


def report(experiment: Experiment, label: str) -> Table:
    """Plots the first metric. The last axis gives the series, unless it is the only one."""
    sweep = experiment.sweep()
    axes, metric = list(sweep.facts["axes"]), sweep.facts["metrics"][0]
    groups: dict[str, dict[str, plots.Estimate]] = defaultdict(dict)
    for row in sweep.table().iter_rows(named=True):
        *group, series = [row[axis] for axis in axes] + [""] * (len(axes) == 1)
        groups[", ".join(group)][series] = row[metric], row[f"{metric}_ci95"]
    plots.bars(experiment.plot, groups, label)
    _, headings, rows, _ = sweep_listing(SweepComparison(sweep))
    return Table(sweep.facts["name"], list(headings), [list(map(str, row)) for row in rows])


def time_lost(experiment: Experiment, label: str) -> Table:
    """Each run's completion, less that of the same policy and seed on a healthy fabric."""
    sweep = experiment.sweep()
    points = sweep.table("points")
    pairs = points.filter(spine="dead").join(
        points.filter(spine="healthy"), ["policy", "seed"], suffix="_healthy", maintain_order="left"
    )
    pairs = pairs.with_columns(lost=pl.col("completion_us") - pl.col("completion_us_healthy"))
    rows, groups = [], {}
    for (policy,), own in pairs.group_by("policy", maintain_order=True):
        columns = ("completion_us_healthy", "lost", "faults.0.failover_us")
        estimates = [mean_and_interval(own[name].drop_nulls().to_list()) for name in columns]
        groups[str(policy)] = {"": estimates[1]}
        finished = f"{own['lost'].count()} of {own.height}"
        rows.append([str(policy), finished, *(format_estimate(*one) for one in estimates)])
    plots.bars(experiment.plot, groups, label)
    headings = ["", "Finished", "Healthy (µs)", "Time lost (µs)", "Failover (µs)"]
    return Table(sweep.facts["name"], headings, rows)
