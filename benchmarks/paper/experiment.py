"""What each of the paper's experiments is given, and how it runs its sweep."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path

from spraylab import api
from spraylab.analysis.statistics import mean_and_interval
from spraylab.base.grouping import grouped
from spraylab.report.sweeps import format_estimate

_SCENARIO_SEEDS = 10


@dataclass(frozen=True)
class Experiment:
    """A name that begins with `paper-` is a scenario. Any other is the sweep `compare-NAME`."""

    name: str
    out: Path
    plot: Path
    # In place of the experiment's own number.
    seeds: int | None = None
    is_full: bool = False

    def sweep(
        self,
        settings: Sequence[str] = (),
        *,
        vary: Sequence[str] = (),
        seeds: int | None = None,
        part: str = "",
        keep_runs: bool = False,
    ) -> api.Sweep:
        """Runs what is missing from its folder under `out`. Each `part` has a folder of its own."""
        is_scenario = self.name.startswith("paper-")
        grid = api.load_sweep(
            self.name if is_scenario else f"compare-{self.name}",
            settings,
            vary=vary,
            seeds=self.seeds or seeds or (_SCENARIO_SEEDS if is_scenario else None),
        )
        sweep = api.sweep(grid, self.out / f"{self.name}{part}", keep_runs=keep_runs)
        for reason in sweep.table("points").filter(status="failed")["reason"].head(1):
            raise api.SpraylabError(f"{self.name}: {reason}")
        return sweep


def kept_runs(sweep: api.Sweep, axis: str) -> dict[str, list[api.Run]]:
    """The runs with each of an axis's labels, in the order of their seeds."""
    points = sweep.table("points").select(axis, "key").iter_rows()
    return grouped((label, sweep.run(key)) for label, key in points)


def estimate(values: Iterable[float]) -> str:
    """Their mean, with its 95% confidence interval."""
    return format_estimate(*mean_and_interval(list(values)))
