"""The rate of some connections in a window of time, counted only while they had work."""

from collections import defaultdict
from collections.abc import Collection

import polars as pl

from spraylab.runs.folder import Run
from spraylab.scenario.experiment import Experiment

Connection = tuple[int, int]

_BINS = 120
_FRAMES_A_BIN = 12


def goodputs(
    run: Run,
    experiment: Experiment,
    connections: Collection[Connection],
    windows: list[tuple[float, float]],
) -> list[float | None]:
    """For each window, payload placed over time spent busy, in Gb/s for one connection."""
    payload, time = pl.col("payload"), pl.col("time_us")
    placed = (
        _placed(run, experiment, connections)
        .select(
            (payload * time.is_between(*window, closed="left")).sum().alias(str(index))
            for index, window in enumerate(windows)
        )
        .collect(engine="streaming")
        .row(0)
    )
    spans = _busy_spans(run, experiment, connections)
    first, last = min((s[0] for s in spans), default=0), max((s[1] for s in spans), default=0)
    lengths = [min(last, end) - max(first, start) for start, end in windows]
    # A sliver at the traffic's edge would show only where a few frames' edges fell.
    shortest = min(_FRAMES_A_BIN * experiment.settings.nic.slot, max(lengths))
    rates = []
    for size, length, (start, end) in zip(placed, lengths, windows, strict=True):
        busy = sum(max(0.0, min(until, end) - max(since, start)) for since, until in spans)
        rates.append(size * 8 / busy / 1e3 if busy and length >= shortest else None)
    return rates


def goodput_by_plane(run: Run, experiment: Experiment) -> pl.DataFrame:
    """`time_us`, `plane` and `gbps`, summed over the hosts, in about a hundred bins of time."""
    ended = run.scan("packets").filter(event="placed").select(pl.max("time_us")).collect().item()
    if not ended:
        return pl.DataFrame(schema={"time_us": pl.Float64, "plane": pl.Int64, "gbps": pl.Float64})
    # A bin of a few frames would show only where their edges fell.
    count = max(1, min(_BINS, int(ended / (_FRAMES_A_BIN * experiment.settings.nic.slot))))
    width = ended / count
    connections = run.table("flows").select("source", "destination").unique().rows()
    number = (pl.col("time_us") // width).cast(pl.Int64).clip(0, count - 1)
    sizes = (
        _placed(run, experiment, connections).group_by("plane", bin=number).agg(pl.sum("payload"))
    )
    planes = pl.LazyFrame({"plane": range(experiment.topology.planes)})
    return (
        pl.LazyFrame({"bin": range(count)})
        .join(planes, how="cross")
        .join(sizes, ["bin", "plane"], how="left")
        .sort("bin", "plane")
        .select(
            time_us=(pl.col("bin") + 0.5) * width,
            plane="plane",
            gbps=pl.col("payload").fill_null(0) * 8e-3 / width,
        )
        .collect(engine="streaming")
    )


def _placed(run: Run, experiment: Experiment, connections: Collection[Connection]) -> pl.LazyFrame:
    framing, topology = experiment.settings.framing, experiment.topology
    overheads = pl.LazyFrame(
        [(*pair, framing.overhead(topology.path_links(*pair))) for pair in connections],
        schema=dict.fromkeys(("peer", "host", "overhead"), pl.Int64),
        orient="row",
    )
    placed = run.scan("packets").filter(event="placed").join(overheads, ["peer", "host"])
    return placed.with_columns(payload=pl.col("bytes") - pl.col("overhead"))


def _busy_spans(
    run: Run, experiment: Experiment, connections: Collection[Connection]
) -> list[tuple[float, float]]:
    """From when a message's first bit could arrive until it had all arrived, without overlaps."""
    topology, slot = experiment.topology, experiment.settings.nic.slot
    ended = run.scan("packets").select(pl.col("time_us").max()).collect().item() or 0.0
    flows = (
        run.table("flows")
        .filter(pl.col("bytes") > 0)
        .with_columns(pl.col("delivered_us").fill_null(ended))
    )
    covered: dict[Connection, float] = defaultdict(float)
    spans = []
    columns = flows.select("source", "destination", "posted_us", "delivered_us")
    for source, destination, posted, delivered in columns.iter_rows():
        if (source, destination) in connections:
            links = len(topology.trunks(source, destination))
            fastest = links * topology.link_delay
            first_bit = posted + fastest + (links - 1) * slot
            # A message shorter than a full frame arrives sooner than that.
            start = first_bit if first_bit < delivered else posted + fastest
            spans.append((max(start, covered[source, destination]), delivered))
            covered[source, destination] = delivered
    return spans
