"""Which of a run's data went through a part of the fabric, and when it first did so again."""

from array import array
from collections import defaultdict
from collections.abc import Sequence
from typing import Any

import numpy as np
import polars as pl
from numpy.typing import NDArray

from spraylab.analysis import tallies
from spraylab.analysis.columns import ROUTE
from spraylab.analysis.transmissions import sender_groups, transmissions
from spraylab.fabric.region import Region
from spraylab.fabric.topology import Link, hops
from spraylab.runs.folder import Run


class Crossings:
    """A route is one path of one connection. `routes` has those that carried data."""

    def __init__(self, run: Run) -> None:
        self._run = run
        every = tallies.routes(run)
        # When the last frame was logged.
        self.ended = every.select(pl.max_horizontal("sent_us", "arrived_us").max()).item() or 0.0
        self.routes = every.filter(pl.col("data_sent") > 0).select(ROUTE).sort(ROUTE)
        self._users: dict[Link, array[int]] = defaultdict(lambda: array("i"))
        for number, route in enumerate(self.routes.iter_rows()):
            for link in {hop for path in run.settings.paths_of(*route) for hop in hops(path)}:
                self._users[link].append(number)

    def of(self, region: Region) -> NDArray[np.bool_]:
        """For each route, whether it enters the region."""
        crosses = np.zeros(self.routes.height, np.bool_)
        for link in filter(region.holds, self._users):
            crosses[self._users[link]] = True
        return crosses

    def first_arrivals(self, asked: Sequence[tuple[Region, float]]) -> list[dict[str, Any] | None]:
        """For each region and time: the first packet sent across it since then that arrived."""
        starts = pl.Series(sorted({since for _, since in asked}), dtype=pl.Float64)
        if starts.is_empty():
            return []
        sent = pl.col("sent_us")
        # Only the first of each route after each of those times can be an answer.
        firsts = pl.concat(
            transmissions(self._run, sources)
            .filter(sent >= starts[0], pl.col("fate") != "lost")
            .group_by(*ROUTE, stretch=pl.lit(starts).search_sorted(sent, side="right"))
            .agg(pl.col("sent_us", "plane", "psn").get(sent.arg_min()))
            .collect()
            for sources in sender_groups(self._run)
        )
        firsts = firsts.join(self.routes.with_row_index("route"), ROUTE).sort("sent_us", *ROUTE)
        routes, times = firsts["route"].to_numpy(), firsts["sent_us"].to_numpy()
        found = (np.flatnonzero(self.of(region)[routes] & (times >= t)) for region, t in asked)
        return [firsts.row(int(rows[0]), named=True) if len(rows) else None for rows in found]
