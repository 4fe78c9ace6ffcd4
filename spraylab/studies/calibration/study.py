"""Fits the hosts' costs to nccl-tests output, and tries them on the rows that were left."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from itertools import count
from pathlib import Path
from typing import Any

import polars as pl
import yaml

from spraylab.base.errors import SpraylabError
from spraylab.engines.progress import OnProgress, Progress, ignore_progress
from spraylab.formats.source import Source
from spraylab.scenario.costs import CostsSpec
from spraylab.scenario.overrides import listed
from spraylab.studies.calibration.benchmark import Benchmark

FIT_UP_TO = 2**24
CHECK_UP_TO = 2**30
_FEWEST_ROWS = 6
_HEADING = "# Fitted by spraylab calibrate, on these fabrics:\n"


@dataclass(frozen=True)
class Calibration:
    """What `calibrate` found."""

    # The scenario's `costs`, and the topology keys that each file was replayed on.
    costs: dict[str, Any]
    topologies: dict[str, dict[str, Any]]
    # For each measurement: file, ranks, operation, size, fitted, recorded_us, replayed_us, error.
    rows: pl.DataFrame

    def errors(self, fitted: bool) -> pl.Series:
        """The size of each error, on the rows that were fitted or on the others."""
        return self.rows.filter(fitted=fitted)["error"].abs()

    def as_yaml(self) -> str:
        """A file that a scenario's `costs` can name."""
        fabrics = yaml.safe_dump(self.topologies, default_flow_style=None, width=200)
        notes = "".join(f"# {line}\n" for line in fabrics.splitlines())
        return _HEADING + notes + yaml.safe_dump(self.costs, sort_keys=False)

    @staticmethod
    def wrote(path: Path) -> bool:
        """Whether a file is one that `as_yaml` made."""
        return Source(path).text_head.startswith(_HEADING)


def calibrate(
    files: Sequence[str | Path],
    settings: Iterable[str] = (),
    *,
    fit_up_to: int = FIT_UP_TO,
    check_up_to: int = CHECK_UP_TO,
    on_progress: OnProgress = ignore_progress,
) -> Calibration:
    """Fit `costs` to every second row of some nccl-tests output, and try them on the other rows.

        found = api.calibrate(["one-node.log", "eight-nodes.log"], ["topology.link_rate=200Gbps"])
        print(found.costs, found.errors(fitted=False).median())

    Args:
        settings: Changes to the scenario of each replay, as for `--set`.
        fit_up_to: The largest size to fit, in bytes. Large rows are slow to replay, but on
            one node they may be 64 times this.
        check_up_to: The largest size to replay once, with the costs that were found.
    """
    settings = listed(settings)
    benchmarks = [Benchmark(Path(file), settings) for file in dict.fromkeys(files)]
    fitted = {own: own.up_to(own.rows[1::2], fit_up_to) for own in benchmarks}
    recorded = [row.duration or 0.0 for rows in fitted.values() for row in rows]
    if len(recorded) < _FEWEST_ROWS:
        raise SpraylabError(
            f"only {len(recorded)} rows can be fitted, and {_FEWEST_ROWS} are needed; run "
            "nccl-tests over more sizes, as with -b 8 -e 1G -f 2"
        )
    # Imported here because it needs SciPy, which is slow to load.
    from spraylab.studies.calibration.fit import REPLAYS, fit

    replays = count()

    def replay(keys: dict[str, Any]) -> list[float]:
        on_progress(Progress("fitting", min(1.0, next(replays) / REPLAYS)))
        phases = (own.replay(rows, CostsSpec(**keys)) for own, rows in fitted.items())
        return [phase["replayed_us"] for own in phases for phase in own]

    costs = fit(replay, recorded)
    rows = []
    for number, own in enumerate(benchmarks):
        on_progress(Progress("replaying the other rows", number / len(benchmarks)))
        chosen = [row for row in own.rows if own.size(row) <= check_up_to or row in fitted[own]]
        rows += [
            {
                "file": str(own.path),
                "ranks": own.ranks,
                "operation": row.kind,
                "size": own.size(row),
            }
            | {"fitted": row in fitted[own]}
            | {key: phase[key] for key in ("recorded_us", "replayed_us")}
            for row, phase in zip(chosen, own.replay(chosen, CostsSpec(**costs)), strict=True)
        ]
    table = pl.DataFrame(rows).with_columns(error=pl.col("replayed_us") / pl.col("recorded_us") - 1)
    return Calibration(costs, {own.path.name: own.topology for own in benchmarks}, table)
