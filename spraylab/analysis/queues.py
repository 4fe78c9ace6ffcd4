"""Port samples, each with its weight and the phase that its queue belongs to."""

import math
from collections import defaultdict
from functools import lru_cache

import polars as pl

from spraylab.fabric.topology import Trunk
from spraylab.runs.folder import Run

# The weighted sum of some `queue_samples`.
TOTAL = (pl.col("queue_bytes") * pl.col("weight")).sum().alias("total")


def widest_interval(run: Run) -> float:
    """The time between samples when the run ended."""
    return math.ldexp(run.settings.sample_interval, len(_doublings(run)))


def _doublings(run: Run) -> pl.Series:
    return pl.Series(run.facts["sample_doublings_us"], dtype=pl.Float64)


def queue_samples(run: Run) -> pl.DataFrame:
    """Those that found a queue. `weight` is how many of the first interval each stands for."""
    queued = (
        run.scan("ports")
        .filter(pl.col("queue_bytes") > 0)
        .select("time_us", "port", "queue_bytes")
        .collect()
    )
    # A sample and a doubling at one instant may have been rounded differently.
    passed = _doublings(run).search_sorted(queued["time_us"] - 1e-7)
    return queued.with_columns(weight=pl.lit(2, pl.Int64).pow(passed.cast(pl.UInt32)))


# A run's summary and then its report both ask.
@lru_cache(maxsize=1)
def queues_by_phase(run: Run) -> pl.DataFrame:
    """For each `phase` and `port`: the weighted `total` of its samples, their `weight` and `peak`.

    Ranks change phase at different times. A queue belongs to the oldest phase using it.
    """
    topology = run.settings.topology
    numbers: dict[Trunk, int] = {}
    last_use: dict[tuple[int, int], float] = defaultdict(float)
    ends = (
        run.scan("flows")
        .group_by("phase", "source", "destination")
        .agg(pl.col("delivered_us").fill_null(math.inf).max())
    )
    for phase, source, destination, delivered in ends.collect().iter_rows():
        for trunk in topology.trunks_touched(source, destination):
            key = numbers.setdefault(trunk, len(numbers)), phase
            last_use[key] = max(last_use[key], delivered)
    uses = pl.DataFrame(
        [(*key, until) for key, until in sorted(last_use.items())],
        schema={"trunk": pl.Int64, "phase": pl.Int64, "until": pl.Float64},
        orient="row",
    )
    # A phase that ends under the cover of an older one never owns the queue.
    uses = uses.filter(
        pl.col("until") > pl.col("until").cum_max().shift(fill_value=-1).over("trunk")
    )
    queued = queue_samples(run)
    ports = queued["port"].unique()
    trunks = [numbers.get(topology.trunk(topology.port_link(port))) for port in ports]
    return (
        queued.join(pl.DataFrame([ports, pl.Series("trunk", trunks, pl.Int64)]), "port")
        .sort("time_us")
        .join_asof(
            uses.sort("until"),
            left_on="time_us",
            right_on="until",
            by="trunk",
            strategy="forward",
            check_sortedness=False,
        )
        .drop_nulls("phase")
        .group_by("phase", "port")
        .agg(pl.sum("weight"), TOTAL, peak=pl.max("queue_bytes"))
    )


def hot_ports(run: Run) -> dict[int, tuple[str, int]]:
    """For each phase with a queue: the port that was deepest on average, and its peak."""
    deepest = (
        queues_by_phase(run)
        .sort("total", "port", descending=[True, False])
        .unique("phase", keep="first")
        .select("phase", "port", "peak")
    )
    return {phase: (port, peak) for phase, port, peak in deepest.iter_rows()}
