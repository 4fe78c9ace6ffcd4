"""Runs the paper's experiments, prints their tables as Markdown, and draws their plots."""

import argparse
import sys
from collections.abc import Callable
from functools import partial
from pathlib import Path

from benchmarks.paper import balance, comparisons, curves, incasts, timelines
from benchmarks.paper.experiment import Experiment
from benchmarks.results import Result, Table, markdown, progress
from spraylab import api
from spraylab.base.errors import suggest

_UPLINK_WINDOWS = [(25, 200), (250, 500), (550, 800), (850, 1100), (2000, 2200)]
# Each scenario, and the windows of time in which to average what it measures.
TIMELINES = {
    "paper-ports": [(25, 50), (225, 250), (375, 400), (525, 550), (725, 750)],
    "paper-flaps": [(25, 100), (100, 700), (750, 850)],
    "paper-leaf": [(25, 150), (150, 175), (175, 425)],
    "paper-reboots": [(0, 500), (500, 800), (800, 1100), (1100, 1500), (1500, 3000)],
    "paper-lossy-path": [(25, 150), (150, 250), (250, 600)],
    "paper-uplinks": _UPLINK_WINDOWS,
    "paper-slow-uplinks": _UPLINK_WINDOWS,
}
EXPERIMENTS: dict[str, Callable[[Experiment], Table]] = {
    **{name: partial(timelines.report, windows=own) for name, own in TIMELINES.items()},
    "paper-balance": balance.report,
    "permutation": partial(comparisons.report, label="Completion (µs)"),
    "collectives": partial(curves.report, sizes=curves.EIGHT_RANKS),
    "64-ranks": partial(curves.report, sizes=curves.PAPERS_RANKS),
    "victim": partial(comparisons.report, label="The victim's goodput (Gb/s)"),
    "growing-incast": incasts.growing,
    "moe": incasts.wandering,
    "dead-spine": partial(comparisons.time_lost, label="Time lost (µs)"),
    "selectors": partial(comparisons.report, label="Completion (µs)"),
    "congestion": incasts.wandering,
    "adaptive": partial(comparisons.report, label="Completion (µs)"),
}


def main(arguments: list[str] | None = None) -> None:
    """An experiment whose sweep is already under `--out` is only tabulated again."""
    parser = argparse.ArgumentParser(prog="python -m benchmarks.paper", description=__doc__)
    add = parser.add_argument
    add("names", nargs="*", metavar="NAME", help=f"{', '.join(EXPERIMENTS)}; by default, all")
    add("--full", action="store_true", help="also run the collectives at their largest size")
    add("--out", type=Path, default=Path("runs", "paper"), help="for the sweeps, which resume")
    add("--plots", type=Path, help="for the SVG files; by default, plots/ under --out")
    add("--seeds", type=int, help="how many, in place of each experiment's own")
    given = parser.parse_args(arguments)
    for name in set(given.names) - set(EXPERIMENTS):
        parser.error(f"no experiment {name!r}; {suggest(name, EXPERIMENTS)}")
    plots = given.plots or given.out / "plots"
    plots.mkdir(parents=True, exist_ok=True)
    print(f"The plots go to {plots}.\n")
    for name in given.names or EXPERIMENTS:
        progress(name)
        plot = plots / f"{name.removeprefix('paper-')}.svg"
        table = EXPERIMENTS[name](Experiment(name, given.out, plot, given.seeds, given.full))
        print(markdown(name, Result(tables=[table])), flush=True)


if __name__ == "__main__":
    try:
        main()
    except (api.SpraylabError, OSError) as error:
        print(error, file=sys.stderr)
        sys.exit(2)
    except KeyboardInterrupt:
        sys.exit(130)
