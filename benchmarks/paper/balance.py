"""A second flow is forced onto one of the first flow's two paths: the paper's figure 14."""

import polars as pl

from benchmarks.paper import plots
from benchmarks.paper.experiment import Experiment, estimate, kept_runs
from benchmarks.paper.timelines import mean_between, rate_over_time
from benchmarks.results import Table
from spraylab import api

_BIN_US = 50
# Both flows run throughout this time, and the second began 300 µs before it.
_SETTLED_US = 600, 1000


def rate_on_shared_path(run: api.Run) -> plots.Points:
    """How fast the first flow sends on the only path that the second has, in Gb/s."""
    sent = run.table("packets").filter(kind="data", event="sent")
    shared = pl.col("ev") == sent.filter(host=1)["ev"][0]
    middle = (pl.col("time_us") // _BIN_US + 0.5) * _BIN_US
    gbps = shared.sum() * run.settings.nic.mtu * 8e-3 / _BIN_US
    return sent.filter(host=0).group_by(middle).agg(gbps).sort("time_us").rows()[:-1]


def report(experiment: Experiment) -> Table:
    """For the default selector and for REPS. The plot is of the first seed."""
    vary = ["selector=health-aware,reps"]
    sweep = experiment.sweep(["packet_log=true"], vary=vary, keep_runs=True)
    panels, rows = {}, []
    for selector, runs in kept_runs(sweep, "selector").items():
        series = {
            "First flow": [rate_over_time(run, 2) for run in runs],
            "Second flow": [rate_over_time(run, 3) for run in runs],
            "First flow on the shared path": [rate_on_shared_path(run) for run in runs],
        }
        panels[selector] = {name: own[0] for name, own in series.items()}
        means = ((mean_between(one, *_SETTLED_US) for one in own) for own in series.values())
        rows.append([selector, *map(estimate, means)])
    plots.panels(experiment.plot, panels, 2, "Fabric time (µs)", "Gb/s")
    title = "{}: Gb/s from {} to {} µs".format(experiment.name, *_SETTLED_US)
    return Table(title, ["Selector", *series], rows)
