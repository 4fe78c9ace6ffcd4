"""A run's tables, for the terminal and the report alike."""

from collections.abc import Iterator, Sequence

from spraylab.report.sentences import Summary
from spraylab.report.text import Listing, cell, plain
from spraylab.runs.folder import Run
from spraylab.values.units import format_size

_TIMELINE = {
    "fault begins": "at_us",
    "first lost packet sent": "first_loss_us",
    "detected by a NIC": "detected_us",
    "all peers told": "peers_told_us",
    "last lost packet sent": "last_loss_us",
    "all losses repaired": "repaired_us",
    "fault ends": "until_us",
    "carrying data again": "restored_us",
    "retired paths all back": "paths_restored_us",
}
_MOST_PHASES = 40


def failovers(summary: Summary, side_by_side: int) -> Iterator[Listing]:
    faults = [fault for fault in summary["faults"] if not fault["kind"].startswith("rank-")]
    if end := summary["completion_us"]:
        faults = [f | {"until_us": None} if (f["until_us"] or 0) > end else f for f in faults]
    for first in range(0, len(faults), side_by_side):
        yield _failover_table(faults[first : first + side_by_side])


def traffic(run: Run) -> Iterator[Listing]:
    summary = run.summary
    yield _phase_table(summary["phases"])
    if collectives := [phase for phase in summary["phases"] if phase["operation"]]:
        yield _collective_table(collectives)
    if summary["dispatch"]:
        yield _dispatch_table(summary["dispatch"])
    if len(summary["jobs"]) > 1:
        yield _job_table(summary["jobs"])
    if any(spec.pattern == "poisson" for spec in run.scenario.traffic):
        yield _slowdown_table(summary["jobs"])


def _failover_table(faults: Sequence[Summary]) -> Listing:
    rows: list[Sequence[object]] = [
        [label, *(fault[key] for fault in faults)] for label, key in _TIMELINE.items()
    ]
    rows.append(["packets lost", *(fault["packets_lost"] for fault in faults)])
    rows.append(["connections hit", *(fault["connections_hit"] for fault in faults)])
    rows.append(
        ["Gb/s before, during, after", *(_goodput(fault["goodput_gbps"]) for fault in faults)]
    )
    rows.append(["median failover", *(fault["connection_failover_us"]["p50"] for fault in faults)])
    failovers = ["failover time, worst", *(cell(fault["failover_us"]) for fault in faults)]
    rows.append([plain(item, "bold") for item in failovers])
    headings = ["", *(f"{fault['kind']} {fault['target']}" for fault in faults)]
    return Listing("Failover (µs of fabric time)", headings, rows)


def _goodput(rates: Summary) -> str:
    return ", ".join("-" if rate is None else f"{rate:.0f}" for rate in rates.values())


def _phase_table(phases: Sequence[Summary]) -> Listing:
    rows: list[Sequence[object]] = [
        [
            phase["name"],
            phase["start_us"],
            phase["end_us"],
            phase["bound_us"],
            phase["hot_port"],
            phase["fan_in"],
            format_size(phase["peak_queue"]) if phase["hot_port"] else None,
        ]
        for phase in phases[:_MOST_PHASES]
    ]
    headings = ["", "start", "end", "bound", "hot port", "fan-in", "peak queue"]
    return Listing("Phases (µs of fabric time)", headings, rows + _more(phases))


def _collective_table(phases: Sequence[Summary]) -> Listing:
    rows: list[Sequence[object]] = [
        [
            *(phase[key] for key in ("name", "algorithm", "ranks")),
            format_size(phase["size"]),
            phase["steps"],
            *(_bandwidth(phase[f"{kind}_gbytes_s"]) for kind in ("algbw", "busbw")),
        ]
        for phase in phases[:_MOST_PHASES]
    ]
    headings = ["", "algorithm", "ranks", "size", "steps", "algbw", "busbw"]
    return Listing("Collectives (GB/s)", headings, rows + _more(phases))


def _bandwidth(value: float | None) -> object:
    return f"{value:.3f}" if value is not None and value < 1 else value


def _dispatch_table(dispatch: Summary) -> Listing:
    stages = ("issued", "counted", "offsets", "packed")
    row = [dispatch["latency_us"]["p50"], dispatch["latency_us"]["p99"]]
    row += [*(dispatch[f"{stage}_us"] for stage in stages), format_size(dispatch["control_bytes"])]
    return Listing(
        "Dispatch (µs from a rank's entry)", ["median", "p99", *stages, "control"], [row]
    )


def _job_table(jobs: Sequence[Summary]) -> Listing:
    rows = [
        [
            job["name"],
            format_size(job["bytes"]),
            job["start_us"],
            job["end_us"],
            job["goodput_gbps"],
        ]
        for job in jobs
    ]
    return Listing("Jobs (µs of fabric time)", ["", "payload", "start", "end", "Gb/s"], rows)


def _slowdown_table(jobs: Sequence[Summary]) -> Listing:
    rows = [
        [
            job["name"],
            format_size(own["up_to_bytes"]) if own["up_to_bytes"] else "larger",
            own["count"],
            *(f"{own[key]:.2f}" for key in ("mean", "p50", "p99")),
        ]
        for job in jobs
        for own in job["slowdown"]
        if own["count"]
    ]
    headings = ["job", "size up to", "flows", "mean", "median", "p99"]
    return Listing("Slowdown (time over that on an idle fabric)", headings, rows)


def _more(phases: Sequence[Summary]) -> list[Sequence[object]]:
    return [[f"and {len(phases) - _MOST_PHASES} more"]] if len(phases) > _MOST_PHASES else []
