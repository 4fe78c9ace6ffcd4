"""The rate of some connections in a window of time, counted only while they had work."""

import polars as pl

from spraylab.analysis.tallies import placements
from spraylab.runs.folder import Run
from spraylab.runs.packet_log.tallies import FRAMES_A_BIN
from spraylab.scenario.experiment import Experiment

_BINS = 120
_ENDS = ["source", "destination"]


def goodputs(
    run: Run,
    experiment: Experiment,
    connections: pl.DataFrame,
    windows: list[tuple[float, float]],
    ended: float,
) -> list[float | None]:
    """For each window, payload placed over time spent busy, in Gb/s for one connection.

    A window must begin and end where a fault or the run does. The last frame was logged at `ended`.
    """
    payload, time = pl.col("payload"), pl.col("time_us")
    placed = (
        placements(run, experiment.settings)
        .join(connections.lazy(), _ENDS, how="semi")
        .select(
            (payload * time.is_between(*window, closed="left")).sum().alias(str(index))
            for index, window in enumerate(windows)
        )
        .collect(engine="streaming")
        .row(0)
    )
    spans = _busy_spans(run, experiment, connections, ended)
    since, until = pl.col("since"), pl.col("until")
    first, last = spans.select(since.min(), until.max()).fill_null(0).row(0)
    lengths = [min(last, end) - max(first, start) for start, end in windows]
    # A sliver at the traffic's edge would show only where a few frames' edges fell.
    shortest = min(FRAMES_A_BIN * experiment.settings.nic.slot, max(lengths))
    rates = []
    for size, length, (start, end) in zip(placed, lengths, windows, strict=True):
        overlap = until.clip(upper_bound=end) - since.clip(lower_bound=start)
        busy = spans.select(overlap.clip(lower_bound=0).sum()).item()
        rates.append(size * 8 / busy / 1e3 if busy and length >= shortest else None)
    return rates


def goodput_by_plane(run: Run, experiment: Experiment) -> pl.DataFrame:
    """`time_us`, `plane` and `gbps`, summed over the hosts, in about a hundred bins of time."""
    is_partial = run.packet_log == "partial"
    placed = run.scan("routes") if is_partial else run.kept_packets().filter(event="placed")
    ended = placed.select(pl.max("placed_us" if is_partial else "time_us")).collect().item()
    if not ended:
        return pl.DataFrame(schema={"time_us": pl.Float64, "plane": pl.Int64, "gbps": pl.Float64})
    bins = _merged_bins(run, ended) if is_partial else _equal_bins(run, experiment, ended)
    start, end = pl.col("start_us"), pl.col("end_us")
    return (
        bins.sort("start_us", "plane")
        .select(
            time_us=(start + end) / 2, plane="plane", gbps=pl.col("payload") * 8e-3 / (end - start)
        )
        .collect(engine="streaming")
    )


def _equal_bins(run: Run, experiment: Experiment, ended: float) -> pl.LazyFrame:
    count = max(1, min(_BINS, int(ended / (FRAMES_A_BIN * experiment.settings.nic.slot))))
    width = ended / count
    number = (pl.col("time_us") // width).cast(pl.Int64).clip(0, count - 1)
    sizes = placements(run, experiment.settings).group_by("plane", bin=number)
    planes = pl.LazyFrame({"plane": range(experiment.topology.planes)})
    return (
        pl.LazyFrame({"bin": range(count)})
        .join(planes, how="cross")
        .join(sizes.agg(pl.sum("payload")), ["bin", "plane"], how="left")
        .fill_null(0)
        .with_columns(start_us=pl.col("bin") * width, end_us=(pl.col("bin") + 1) * width)
    )


def _merged_bins(run: Run, ended: float) -> pl.LazyFrame:
    """From a partial log's finer bins. The last one takes what is left over."""
    fine = run.table("timeline").filter(pl.col("start_us") <= ended)
    count = fine["start_us"].n_unique()
    each = -(-count // _BINS)
    number = (pl.int_range(pl.len()).over("plane") // each).clip(0, max(0, (count - 1) // each - 1))
    return (
        fine.lazy()
        .with_columns(bin=number)
        .group_by("plane", "bin")
        .agg(pl.min("start_us"), pl.max("end_us").clip(upper_bound=ended), pl.sum("payload"))
    )


def _busy_spans(
    run: Run, experiment: Experiment, connections: pl.DataFrame, ended: float
) -> pl.DataFrame:
    """From when a message's first bit could arrive until it had all arrived, without overlaps."""
    topology, slot = experiment.topology, experiment.settings.nic.slot
    lengths = [topology.path_links(*pair) for pair in connections.select(_ENDS).iter_rows()]
    links, posted, until = pl.col("links"), pl.col("posted_us"), pl.col("until")
    earliest = posted + links * topology.link_delay
    first_bit = earliest + (links - 1) * slot
    # A message shorter than a full frame arrives sooner than that.
    start = pl.when(first_bit < until).then(first_bit).otherwise(earliest)
    return (
        run.scan("flows")
        .filter(pl.col("bytes") > 0)
        .join(
            connections.with_columns(links=pl.Series(lengths, dtype=pl.Int64)).lazy(),
            _ENDS,
            maintain_order="left",
        )
        .with_columns(until=pl.col("delivered_us").fill_null(ended))
        .select("until", since=pl.max_horizontal(start, until.shift().over(_ENDS)))
        .collect()
    )
