"""`summary.json` and the table of losses, worked out from the run folder alone."""

from collections import Counter
from dataclasses import asdict
from typing import Any

import polars as pl

from spraylab.analysis import accounting, trust
from spraylab.analysis.columns import CONNECTION
from spraylab.analysis.crossovers import crossovers
from spraylab.analysis.diagnosis.verdict import diagnose
from spraylab.analysis.dispatch import dispatch_report
from spraylab.analysis.failover import fault_reports
from spraylab.analysis.jobs import job_reports
from spraylab.analysis.losses import lost_packets
from spraylab.analysis.phases import completion_times, phase_reports
from spraylab.analysis.queues import widest_interval
from spraylab.analysis.statistics import spread_of_counts
from spraylab.analysis.values import value_reports
from spraylab.analysis.warnings import run_warnings
from spraylab.base.summary import Bytes, JobReport, Packets, Pauses, Summary, TrafficReport
from spraylab.fabric.topology import host_name
from spraylab.runs.folder import Run
from spraylab.scenario import expectations

_COPIED_FACTS = (
    "format", "spraylab", "engine", "switch", "switch_note", "dilation", "wall_s", "stopped", "lag",
    "core", "stop_cause",
)  # fmt: skip


def analyse(run: Run) -> tuple[dict[str, Any], pl.DataFrame]:
    """The summary as JSON values, and the `losses` table. It writes nothing."""
    hosts = run.table("hosts").sum().row(0, named=True)
    phases = phase_reports(run)
    ends = [phase.end_us for phase in phases if phase.end_us is not None]
    completed = run.facts["stopped"] is None and len(ends) == len(phases)
    drops, unexplained = accounting.reconcile(run)
    doubts = trust.reasons_to_distrust(run, unexplained)
    logged = hosts["data_received"] + hosts["trims_received"]
    lost = max(0, hosts["data_sent"] + hosts["data_resent"] - logged)
    losses = lost_packets(run, drops, lost > 0)
    depths = run.table("reordering").group_by("depth").agg(pl.col("packets").sum())
    jobs = job_reports(run, phases)
    arrived = run.table("flows").drop_nulls("delivered_us")
    flags = int(arrived["flag_bytes"].sum()) if "flag_bytes" in arrived else 0
    # Format 1 checked every byte, and had no compiled core.
    checked = hosts.get("bytes_checked", hosts["bytes_delivered"] + hosts["bytes_corrupt"])
    summary = Summary(
        **{key: run.facts[key] for key in _COPIED_FACTS},
        seed=run.scenario.seed,
        completed=completed,
        completion_us=max(job.end_us or 0.0 for job in jobs) if completed else None,
        unfinished=_unfinished(run),
        trusted=not doubts,
        warnings=list(doubts),
        base_rtt_us=run.settings.nic.base_rtt,
        packet_log=run.packet_log,
        sample_interval_us=widest_interval(run),
        bytes=Bytes(
            offered=sum(phase.bytes for phase in phases),
            delivered=hosts["bytes_delivered"] - flags,
            checked=max(0, checked - flags),
            corrupt=hosts["bytes_corrupt"],
            placed_twice=hosts["bytes_placed_twice"],
            scale_up=int(run.table("copies").drop_nulls("delivered_us")["bytes"].sum()),
            flags=flags,
        ),
        packets=Packets(
            data=hosts["data_sent"],
            retransmitted=hosts["data_resent"],
            discarded=hosts["data_discarded"],
            trimmed=hosts["trims_received"],
            marked=run.scan("links").select(pl.sum("marked")).collect().item(),
            through_spines=_through_spines(run),
            lost=lost,
            garbage=hosts["garbage"],
            unaccounted=sum(unexplained.values()),
        ),
        drops=drops,
        pauses=_pauses(run),
        paths_marked_bad=run.table("events").filter(kind="path_bad").height,
        flow_completion_us=completion_times(run.table("flows")),
        reordering=spread_of_counts(dict(depths.iter_rows())),
        faults=fault_reports(run, losses),
        traffic=_traffic(run, jobs),
        jobs=jobs,
        phases=phases,
        values=value_reports(run),
        crossovers=crossovers(phases),
        dispatch=dispatch_report(run),
        diagnosis=diagnose(run),
        expectations=[],
    )
    # Checked as it will be written, so that the file never contradicts its own verdicts.
    summary.expectations = expectations.evaluate(run.scenario.expect, _as_written(summary))
    summary.warnings += run_warnings(run, summary, losses)
    return _as_written(summary), losses.drop("repaired")


def _traffic(run: Run, jobs: list[JobReport]) -> list[TrafficReport]:
    reports = [TrafficReport(**item) for item in run.facts["traffic"]]
    items = Counter(report.job for report in reports)
    # Only an item that is alone in its job takes the job's time.
    ends = {job.name: job.end_us for job in jobs if items[job.name] == 1}
    for report, spec in zip(reports, run.scenario.traffic, strict=True):
        if not (end := ends.get(report.job)):
            continue
        if report.samples and report.gpus:
            report.samples_per_gpu_s = report.samples / report.gpus / (end - spec.start) * 1e6
        if report.compute_us is not None:
            report.step_us = (end - spec.start) / spec.repeat
            report.exposed_us = max(0.0, report.step_us - report.compute_us)
            report.token_us = report.rounds_a_token and report.rounds_a_token * report.step_us
    return reports


def _pauses(run: Run) -> Pauses | None:
    if not run.has_true_pfc:
        return None
    pauses = run.table("pauses")
    length = (pauses["end_us"] - pauses["start_us"]).sum()
    return Pauses(pauses.height, pauses["port"].n_unique(), float(length))


def _through_spines(run: Run) -> int:
    """Frames of every kind that leaves sent upward."""
    uplinks = run.table("links").filter(pl.col("port").str.contains(r"l\d+-p\d+s"))
    return int(uplinks["tx"].sum())


def _unfinished(run: Run) -> list[str]:
    """The connections with a message that was posted and never acknowledged."""
    flows = run.scan("flows").filter(pl.col("acknowledged_us").is_null()).collect()
    pairs = flows.select(CONNECTION).unique().sort(CONNECTION)
    return [f"{host_name(source)}>{host_name(peer)}" for source, peer in pairs.iter_rows()]


def _as_written(summary: Summary) -> dict[str, Any]:
    """An application's values may be of any size, so they keep their digits."""
    plain = asdict(summary)
    return {key: item if key == "values" else _rounded(item) for key, item in plain.items()}


def _rounded(value: Any) -> Any:
    """To the nanosecond, where it is a time."""
    if isinstance(value, dict):
        return {key: _rounded(item) for key, item in value.items()}
    if isinstance(value, list):
        return [_rounded(item) for item in value]
    return round(value, 3) if isinstance(value, float) else value
