"""Each phase's span, its hottest port, and how fast it could possibly have been."""

import math
from collections import Counter, defaultdict

import polars as pl

from spraylab.analysis.statistics import jain_fairness, spread
from spraylab.fabric.names import find_link
from spraylab.fabric.topology import Trunk
from spraylab.runs.folder import Run
from spraylab.scenario.experiment import Experiment
from spraylab.values.summary import PhaseReport, Spread
from spraylab.values.units import bytes_per_us
from spraylab.workload.collectives import bus_factor

_FLOW_TIME = pl.col("delivered_us") - pl.col("posted_us")


def phase_reports(run: Run, experiment: Experiment) -> list[PhaseReport]:
    flows, topology = run.table("flows"), experiment.topology
    by_phase = flows.partition_by("phase", as_dict=True)
    ranks = run.table("collectives").partition_by("phase", as_dict=True)
    hot_ports = _hot_ports(queues_by_phase(run.table("ports"), flows, experiment))
    copies = run.table("copies").partition_by("phase", as_dict=True)
    reports = []
    for index, phase in enumerate(run.facts["phases"]):
        own = by_phase.get((index,), flows.clear())
        facts = {key: value for key, value in phase.items() if key != "members"}
        report = PhaseReport(**facts, flow_completion_us=completion_times(own))
        reports.append(report)
        if (members := ranks.get((index,))) is None:
            continue
        posted = [*own["posted_us"], *copies.get((index,), own.clear())["posted_us"]]
        report.start_us = min(posted or members["start_us"])
        if members["end_us"].count() == phase["members"]:
            _add_end(report, max(members["end_us"]), own, experiment)
        if index in hot_ports:
            report.hot_port, report.peak_queue = hot_ports[index]
            trunk = topology.trunk(find_link(topology, report.hot_port))
            pairs = own.select("source", "destination").unique().iter_rows()
            report.fan_in = len({pair[0] for pair in pairs if trunk in topology.trunks(*pair)})
    return reports


def _add_end(report: PhaseReport, end: float, flows: pl.DataFrame, experiment: Experiment) -> None:
    report.end_us = end
    length = end - (report.start_us or 0.0)
    if length and report.operation and report.ranks and report.size is not None:
        report.algbw_gbytes_s = report.size / length / 1e3
        report.busbw_gbytes_s = report.algbw_gbytes_s * bus_factor(report.operation, report.ranks)
    if not flows.is_empty():
        report.bound_us = wire_bound(flows, experiment)
        report.over_bound = length / report.bound_us
        rates = flows.filter(pl.col("bytes") > 0).select(pl.col("bytes") / _FLOW_TIME)
        report.fairness = jain_fairness(rates.to_series().to_list())


def completion_times(flows: pl.DataFrame) -> Spread:
    return spread(flows.select(_FLOW_TIME).drop_nulls().to_series())


def queues_by_phase(
    samples: pl.DataFrame, flows: pl.DataFrame, experiment: Experiment
) -> pl.DataFrame:
    """Ranks change phase at different times. A queue belongs to the oldest phase using it."""
    topology = experiment.topology
    numbers: dict[Trunk, int] = {}
    last_use: dict[tuple[int, int], float] = defaultdict(float)
    columns = flows.select(
        "phase", "source", "destination", pl.col("delivered_us").fill_null(math.inf)
    )
    for phase, source, destination, delivered in columns.iter_rows():
        for trunk in topology.trunks(source, destination):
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
    queued = samples.filter(pl.col("queue_bytes") > 0)
    ports = queued["port"].unique()
    trunks = [numbers.get(topology.trunk(find_link(topology, port))) for port in ports]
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
    )


def _hot_ports(queues: pl.DataFrame) -> dict[int, tuple[str, int]]:
    """For each phase in which anything queued, the port whose data queue was deepest on average."""
    depths = (
        queues.group_by("phase", "port")
        .agg(total=pl.col("queue_bytes").sum(), peak=pl.col("queue_bytes").max())
        .sort("total", "port", descending=[True, False])
        .unique("phase", keep="first")
    )
    return {phase: (port, peak) for phase, port, _, peak in depths.iter_rows()}


def wire_bound(flows: pl.DataFrame, experiment: Experiment) -> float:
    """The busiest link's wire time if each flow were spread evenly over all its paths."""
    topology, framing = experiment.topology, experiment.settings.framing
    load: Counter[Trunk] = Counter()
    for source, destination, size in flows.select("source", "destination", "bytes").iter_rows():
        trunks = topology.trunks(source, destination)
        load.update(dict.fromkeys(trunks, framing.message(size, len(trunks))))
    return max(size / bytes_per_us(topology.trunk_rate(trunk)) for trunk, size in load.items())
