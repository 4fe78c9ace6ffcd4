"""The rate of some connections in a window of time, counted only while they had work."""

from collections.abc import Iterable, Sequence
from itertools import pairwise

import numpy as np
import polars as pl
from numpy.typing import NDArray

from spraylab.analysis.columns import CONNECTION
from spraylab.analysis.crossings import Crossings
from spraylab.analysis.tallies import placements
from spraylab.formats.units import GBPS_PER_BYTE_US
from spraylab.runs.folder import Run
from spraylab.runs.packet_log.tallies import FRAMES_A_BIN


class WindowedGoodput:
    """Reads the logs once, for all the windows that begin and end at `edges`.

    An edge must be where a fault or the run begins or ends.
    """

    def __init__(self, run: Run, crossings: Crossings, edges: Iterable[float]) -> None:
        self._slot = run.settings.nic.slot
        pairs = (
            crossings.routes.select(CONNECTION).unique(maintain_order=True).with_row_index("pair")
        )
        self._pairs = pairs.height
        of_routes = crossings.routes.join(pairs, CONNECTION, maintain_order="left")
        self._pair_of_route = of_routes["pair"].to_numpy()
        starts = pl.Series(sorted({0.0, *edges}), dtype=pl.Float64)
        placed = (
            placements(run)
            .select(*CONNECTION, "payload", "time_us")
            .group_by(
                *CONNECTION, stretch=pl.lit(starts).search_sorted(pl.col("time_us"), side="right")
            )
            .agg(pl.sum("payload"), pl.min("time_us"))
            .join(pairs.lazy(), CONNECTION)
            .collect(engine="streaming")
        )
        self._placed = [placed[name].to_numpy() for name in ("pair", "time_us", "payload")]
        spans = _busy_spans(run, pairs, crossings.ended)
        self._spans = [spans[name].to_numpy() for name in ("pair", "since", "until")]

    def rates(self, routes: NDArray[np.bool_], edges: Sequence[float]) -> list[float | None]:
        """Between each two edges, in Gb/s for one of the connections that have these routes."""
        chosen = np.zeros(self._pairs, np.bool_)
        chosen[self._pair_of_route[routes]] = True
        times, payloads = (column[chosen[self._placed[0]]] for column in self._placed[1:])
        since, until = (column[chosen[self._spans[0]]] for column in self._spans[1:])
        first, last = (since.min(), until.max()) if len(since) else (0, 0)
        lengths = [min(last, end) - max(first, start) for start, end in pairwise(edges)]
        # A sliver at the traffic's edge would show only where a few frames' edges fell.
        shortest = min(FRAMES_A_BIN * self._slot, max(lengths))
        rates = []
        for length, (start, end) in zip(lengths, pairwise(edges), strict=True):
            size = payloads[(start <= times) & (times < end)].sum()
            busy = (np.minimum(until, end) - np.maximum(since, start)).clip(min=0).sum()
            is_measured = busy and length >= shortest
            rates.append(float(size * GBPS_PER_BYTE_US / busy) if is_measured else None)
        return rates


def _busy_spans(run: Run, connections: pl.DataFrame, ended: float) -> pl.DataFrame:
    """From when a message's first bit could arrive until it had all arrived, without overlaps."""
    topology, slot = run.settings.topology, run.settings.nic.slot
    lengths = [topology.path_links(*pair) for pair in connections.select(CONNECTION).iter_rows()]
    links, posted, until = pl.col("links"), pl.col("posted_us"), pl.col("until")
    earliest = posted + links * topology.delay_range[0]
    first_bit = earliest + (links - 1) * slot
    # A message shorter than a full frame arrives sooner than that.
    start = pl.when(first_bit < until).then(first_bit).otherwise(earliest)
    return (
        run.scan("flows")
        .filter(pl.col("bytes") > 0)
        .join(
            connections.with_columns(links=pl.Series(lengths, dtype=pl.Int64)).lazy(),
            CONNECTION,
            maintain_order="left",
        )
        .with_columns(until=pl.col("delivered_us").fill_null(ended))
        .select("pair", "until", since=pl.max_horizontal(start, until.shift().over(CONNECTION)))
        .collect()
    )
