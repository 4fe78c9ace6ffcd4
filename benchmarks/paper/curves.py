"""Collectives under loss, as curves over their size: the paper's figures 16 and 17."""

from collections import defaultdict
from collections.abc import Mapping
from typing import NamedTuple

from benchmarks.paper import plots
from benchmarks.paper.experiment import Experiment
from benchmarks.results import Table
from spraylab.report.sweeps import format_estimate


class Sizes(NamedTuple):
    """How many seeds each size in megabytes gets. A large run averages over many more losses."""

    quick: Mapping[int, int]
    # What the full form adds or changes.
    full: Mapping[int, int]


EIGHT_RANKS = Sizes({4: 10, 16: 5, 64: 3}, {256: 2})
PAPERS_RANKS = Sizes({4: 3, 16: 3, 64: 1}, {64: 3, 256: 1})
_METRIC = "phases.0.busbw_gbytes_s"


def report(experiment: Experiment, sizes: Sizes) -> Table:
    """A panel for each collective and loss rate, and a curve for each policy."""
    seeds = {**sizes.quick, **(sizes.full if experiment.is_full else {})}
    panels: dict[str, dict[str, plots.Points]] = defaultdict(lambda: defaultdict(list))
    cells: dict[tuple[str, ...], list[str]] = defaultdict(list)
    for size, count in seeds.items():
        sweep = experiment.sweep([f"traffic.size={size}MB"], seeds=count, part=f"-{size}MB")
        for row in sweep.table().iter_rows(named=True):
            pattern, loss, policy = labels = tuple(row[axis] for axis in sweep.facts["axes"])
            panels[f"{pattern}, {loss}"][policy].append((size, row[_METRIC] or 0.0))
            unfinished = f", {row['unfinished']} unfinished" if row["unfinished"] else ""
            cells[labels].append(format_estimate(row[_METRIC], row[f"{_METRIC}_ci95"]) + unfinished)
    plots.panels(experiment.plot, panels, 3, "Size (MB)", "Bus bandwidth (GB/s)", list(seeds))
    headings = ["Collective", "Loss", "Policy", *(f"{size} MB" for size in seeds)]
    rows = [[*labels, *own] for labels, own in cells.items()]
    return Table(f"{sweep.facts['name']}: bus bandwidth, GB/s", headings, rows)
