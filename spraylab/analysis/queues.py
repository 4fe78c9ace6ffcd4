"""Port samples, each with its weight and the phase that its queue belongs to."""

import math
from collections import defaultdict
from collections.abc import Callable
from functools import cache, lru_cache

import polars as pl

from spraylab.fabric.topology import Trunk
from spraylab.runs.folder import Run

# The weighted sum of some `queue_samples`.
TOTAL = (pl.col("queue_bytes") * pl.col("weight")).sum().alias("total")
_USES = pl.Schema({"trunk": pl.Int64, "phase": pl.Int64, "until": pl.Float64})
# The numbers of the trunks between two hosts.
_TrunksOf = Callable[[int, int], list[int]]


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

    Ranks change phase at different times, so a queue is given to one of those that use it.
    """
    topology = run.settings.topology
    numbers: dict[Trunk, int] = {}

    @cache
    def trunks_of(source: int, destination: int) -> list[int]:
        touched = topology.trunks_touched(source, destination)
        return [numbers.setdefault(trunk, len(numbers)) for trunk in touched]

    is_live = any(item.get("is_live") for item in run.facts["traffic"])
    uses = (_busiest_phases if is_live else _oldest_phases)(run, trunks_of)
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


def _oldest_phases(run: Run, trunks_of: _TrunksOf) -> pl.DataFrame:
    """Which `phase` owns each `trunk`, `until` when: the oldest with a message yet to cross."""
    last_use: dict[tuple[int, int], float] = defaultdict(float)
    ends = (
        run.scan("flows")
        .group_by("phase", "source", "destination")
        .agg(pl.col("delivered_us").fill_null(math.inf).max())
    )
    for phase, source, destination, delivered in ends.collect().iter_rows():
        for trunk in trunks_of(source, destination):
            last_use[trunk, phase] = max(last_use[trunk, phase], delivered)
    rows = [(*key, until) for key, until in sorted(last_use.items())]
    # A phase that ends under the cover of an older one never owns the queue.
    return pl.DataFrame(rows, _USES, orient="row").filter(
        pl.col("until") > pl.col("until").cum_max().shift(fill_value=-1).over("trunk")
    )


def _busiest_phases(run: Run, trunks_of: _TrunksOf) -> pl.DataFrame:
    """The same for live phases, which have no order: the one with the most bytes under way."""
    flows = run.table("flows").filter(pl.col("bytes") > 0)
    ends = "phase", "source", "destination"
    changes = pl.concat(
        [
            flows.select(*ends, "bytes", time="posted_us"),
            flows.select(*ends, -pl.col("bytes"), time=pl.col("delivered_us").fill_null(math.inf)),
        ]
    )
    loads: dict[int, dict[int, int]] = defaultdict(dict)
    owners: dict[int, int | None] = {}
    rows = []
    for phase, *pair, size, time in changes.sort("time", maintain_order=True).iter_rows():
        for trunk in trunks_of(*pair):
            own = loads[trunk]
            own[phase] = own.get(phase, 0) + size
            if not own[phase]:
                del own[phase]
            if (owner := max(own, key=own.__getitem__, default=None)) != owners.get(trunk):
                rows.append((trunk, owners.get(trunk), time))
                owners[trunk] = owner
    return pl.DataFrame(rows, _USES, orient="row").unique(
        ["trunk", "until"], keep="first", maintain_order=True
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
