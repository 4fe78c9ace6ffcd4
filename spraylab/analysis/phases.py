"""Each phase's span, its hottest port, and how fast it could possibly have been."""

import polars as pl

from spraylab.analysis.bound import wire_bound
from spraylab.analysis.columns import COMPLETION_TIME, CONNECTION, as_carried
from spraylab.analysis.queues import hot_ports
from spraylab.analysis.statistics import jain_fairness, spread_of_column
from spraylab.base.summary import PhaseReport, Spread
from spraylab.experiment.defaults import Settings
from spraylab.runs.folder import Run
from spraylab.workload.collectives import bus_factor

_ONLY_FACTS = ("members", "has_costs", "is_live")


def phase_reports(run: Run) -> list[PhaseReport]:
    """One for each phase that was planned. One that no rank entered has no times."""
    flows, topology = as_carried(run.table("flows")), run.settings.topology
    by_phase = flows.partition_by("phase", as_dict=True)
    ranks = run.table("collectives").partition_by("phase", as_dict=True)
    hottest = hot_ports(run)
    copies = run.table("copies").partition_by("phase", as_dict=True)
    reports = []
    for index, phase in enumerate(run.facts["phases"]):
        own = by_phase.get((index,), flows.clear())
        facts = {key: value for key, value in phase.items() if key not in _ONLY_FACTS}
        report = PhaseReport(**facts, flow_completion_us=completion_times(own))
        reports.append(report)
        if (members := ranks.get((index,))) is None:
            continue
        # Both tables are in order of posting.
        posted = [t[index,]["posted_us"][0] for t in (by_phase, copies) if (index,) in t]
        entered = min(members["start_us"])
        is_from_entry = phase.get("has_costs") or report.recorded_us is not None
        report.start_us = entered if is_from_entry else min(posted or [entered])
        ends = [members["end_us"]]
        if phase.get("is_live") and not report.operation:
            # A rank may leave a phase that it has marked while its sends still travel.
            ends += [own["acknowledged_us"]]
            ends += [copies[index,]["delivered_us"]] if (index,) in copies else []
        if len(members) == phase["members"] and not (last := pl.concat(ends)).null_count():
            report.replayed_us = max(last) - entered
            _add_end(report, max(last), own, run.settings)
        if index in hottest:
            report.hot_port, report.peak_queue = hottest[index]
            trunk = topology.trunk(topology.port_link(report.hot_port))
            pairs = own.select(CONNECTION).unique().iter_rows()
            crossing = (pair for pair in pairs if trunk in topology.trunks_touched(*pair))
            report.fan_in = len({source for source, _ in crossing})
    return reports


def _add_end(report: PhaseReport, end: float, flows: pl.DataFrame, settings: Settings) -> None:
    report.end_us = end
    length = end - (report.start_us or 0.0)
    if length and report.operation and report.ranks and report.size is not None:
        report.algbw_gbytes_s = report.size / length / 1e3
        report.busbw_gbytes_s = report.algbw_gbytes_s * bus_factor(report.operation, report.ranks)
    if not flows.is_empty():
        report.bound_us = wire_bound(flows, settings)
        report.over_bound = length / report.bound_us
        rates = flows.filter(pl.col("bytes") > 0).select(pl.col("bytes") / COMPLETION_TIME)
        report.fairness = jain_fairness(rates.to_series().to_list())


def completion_times(flows: pl.DataFrame) -> Spread:
    """The spread of the times of those messages that were delivered."""
    return spread_of_column(flows["delivered_us"] - flows["posted_us"])
