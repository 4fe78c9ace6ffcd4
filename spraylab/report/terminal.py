"""A run's summary, for the terminal."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from rich.console import Console
from rich.table import Table
from rich.text import Text

from spraylab.report.captures import departures
from spraylab.report.text import cell, plain, table
from spraylab.runs.folder import Run
from spraylab.values.units import format_size

Summary = Mapping[str, Any]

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
_FAULTS_SIDE_BY_SIDE = 3
_MOST_PHASES = 40
_MOST_NAMES = 8


def print_run(run: Run, console: Console) -> None:
    summary = run.summary
    faults = summary["faults"]
    for first in range(0, len(faults), _FAULTS_SIDE_BY_SIDE):
        console.print(_failover_table(faults[first : first + _FAULTS_SIDE_BY_SIDE]))
    console.print(_phase_table(summary["phases"]))
    if collectives := [phase for phase in summary["phases"] if phase["operation"]]:
        console.print(_collective_table(collectives))
    if len(summary["jobs"]) > 1:
        console.print(_job_table(summary["jobs"]))
    if any(spec.pattern == "poisson" for spec in run.scenario.traffic):
        console.print(_slowdown_table(summary["jobs"]))
    for line in (*_traffic(summary), *_verdict(summary), plain(f"Results: {run.path}")):
        console.print(line, soft_wrap=True)


def _failover_table(faults: Sequence[Summary]) -> Table:
    rows: list[Sequence[object]] = [
        [label, *(fault[key] for fault in faults)] for label, key in _TIMELINE.items()
    ]
    rows.append(["packets lost", *(fault["packets_lost"] for fault in faults)])
    rows.append(
        ["connections hit", *(fault["connection_failover_us"]["count"] for fault in faults)]
    )
    rows.append(
        ["Gb/s before, during, after", *(_goodput(fault["goodput_gbps"]) for fault in faults)]
    )
    rows.append(["median failover", *(fault["connection_failover_us"]["p50"] for fault in faults)])
    failovers = ["failover time, worst", *(cell(fault["failover_us"]) for fault in faults)]
    rows.append([plain(item, "bold") for item in failovers])
    headings = ["", *(f"{fault['kind']} {fault['target']}" for fault in faults)]
    return table("Failover (µs of fabric time)", headings, rows)


def _goodput(rates: Summary) -> str:
    return ", ".join("-" if rate is None else f"{rate:.0f}" for rate in rates.values())


def _phase_table(phases: Sequence[Summary]) -> Table:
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
    return table("Phases (µs of fabric time)", headings, rows + _more(phases))


def _collective_table(phases: Sequence[Summary]) -> Table:
    rows: list[Sequence[object]] = [
        [
            *(phase[key] for key in ("name", "algorithm", "ranks")),
            format_size(phase["size"]),
            *(phase[key] for key in ("steps", "algbw_gbytes_s", "busbw_gbytes_s")),
        ]
        for phase in phases[:_MOST_PHASES]
    ]
    headings = ["", "algorithm", "ranks", "size", "steps", "algbw", "busbw"]
    return table("Collectives (GB/s)", headings, rows + _more(phases))


def _job_table(jobs: Sequence[Summary]) -> Table:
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
    return table("Jobs (µs of fabric time)", ["", "payload", "start", "end", "Gb/s"], rows)


def _slowdown_table(jobs: Sequence[Summary]) -> Table:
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
    return table("Slowdown (time over that on an idle fabric)", headings, rows)


def _more(phases: Sequence[Summary]) -> list[Sequence[object]]:
    return [[f"and {len(phases) - _MOST_PHASES} more"]] if len(phases) > _MOST_PHASES else []


def _traffic(summary: Summary) -> Iterable[Text]:
    for item in summary["traffic"]:
        yield from (plain(line, "dim") for line in departures(item, f" for {item['name']}"))
    for found in summary["crossovers"]:
        yield plain(
            f"As AllReduce grows, {found['overtaker']} overtakes {found['overtaken']} at about "
            f"{format_size(found['bytes'])}."
        )


def _verdict(summary: Summary) -> Iterable[Text]:
    sizes, packets = summary["bytes"], summary["packets"]
    if summary["completed"]:
        yield plain(f"Completed in {summary['completion_us']:,.1f} µs.", "bold green")
    else:
        yield plain(f"Did not finish: {summary['stopped']}.", "bold red")
        if names := summary["unfinished"]:
            more = f" and {len(names) - _MOST_NAMES} more" if len(names) > _MOST_NAMES else ""
            yield plain(f"Unfinished transfers: {', '.join(names[:_MOST_NAMES])}{more}.")
    yield plain(
        f"Delivered {sizes['delivered']:,} of {sizes['offered']:,} bytes; "
        f"{sizes['corrupt']} corrupt."
    )
    if sizes["scale_up"]:
        yield plain(f"Inside nodes, the scale-up model carried {sizes['scale_up']:,} more.")
    yield plain(
        f"Packets: {packets['data']:,} data, {packets['retransmitted']:,} resent, "
        f"{packets['trimmed']:,} trimmed, {packets['lost']:,} lost, "
        f"{packets['unaccounted']:,} unaccounted. "
        f"Paths marked bad: {summary['paths_marked_bad']:,}."
    )
    if packets["discarded"]:
        yield plain(f"Receivers discarded {packets['discarded']:,} packets as out of order.")
    if (pauses := summary["pauses"]) and pauses["count"]:
        yield plain(
            f"PFC paused {pauses['ports']:,} ports {pauses['count']:,} times, for "
            f"{pauses['total_us']:,.0f} µs in all."
        )
    clock = "virtual time" if summary["engine"] == "simulate" else "Mininet"
    if summary["dilation"]:
        clock += f", dilation {summary['dilation']:,.0f}"
    trust = "timing trusted" if summary["trusted"] else "timing NOT trusted"
    yield plain(
        f"Ran on {summary['switch']} switches ({clock}) in {summary['wall_s']:.0f} s; {trust}.",
        "" if summary["trusted"] else "bold red",
    )
    if checks := summary["expectations"]:
        yield plain(
            f"Expectations: {sum(check['passed'] for check in checks)} of {len(checks)} met."
        )
    for check in checks:
        if not check["passed"]:
            yield plain(
                f"Expected {check['key']} {check['expected']}, but it is {check['found']}.",
                "bold red",
            )
    for warning in summary["warnings"]:
        yield plain(f"Warning: {warning}.", "yellow")
