"""What a run's summary says, in sentences, for the terminal and the report alike."""

from collections.abc import Iterator, Mapping
from typing import Any

from spraylab.report.captures import departures
from spraylab.runs.folder import Run
from spraylab.values.units import format_size

Summary = Mapping[str, Any]

_MOST_NAMES = 8


def is_good(summary: Summary) -> bool:
    passed = all(check["passed"] for check in summary["expectations"])
    return bool(summary["completed"] and summary["trusted"] and passed)


def outcome(summary: Summary) -> str:
    if summary["completed"]:
        return f"Completed in {summary['completion_us']:,.1f} µs"
    return f"Did not finish: {summary['stopped']}"


def verdict(summary: Summary) -> str:
    """The whole run in one sentence."""
    text, faults, lost = outcome(summary), summary["faults"], summary["packets"]["lost"]
    if summary["completed"]:
        if faults:
            text += f" through {len(faults)} fault{'s' * (len(faults) > 1)}"
        text += f", losing {lost:,} packet{'s' * (lost > 1)}" if lost else ", losing no packet"
        if times := [fault["failover_us"] for fault in faults if fault["failover_us"]]:
            text += f"; the slowest failover took {max(times):,.1f} µs"
    if missed := sum(not check["passed"] for check in summary["expectations"]):
        text += f"; {missed} of {len(summary['expectations'])} expectations failed"
    return text + ("." if summary["trusted"] else "; its timing is not trusted.")


def problems(summary: Summary) -> Iterator[str]:
    if not summary["completed"] and (names := summary["unfinished"]):
        yield f"Unfinished transfers: {_some(names)}."
    for check in summary["expectations"]:
        if not check["passed"]:
            found = "null" if check["found"] is None else check["found"]
            yield f"Expected {check['key']} {check['expected']}, but it is {found}."
    yield from (f"Warning: {warning}." for warning in summary["warnings"])


def totals(summary: Summary) -> Iterator[str]:
    sizes, packets = summary["bytes"], summary["packets"]
    yield (f"Delivered {sizes['delivered']:,} of {sizes['offered']:,} bytes; {_integrity(sizes)}.")
    if sizes["scale_up"]:
        yield f"Inside nodes, the scale-up model carried {sizes['scale_up']:,} more."
    yield (
        f"Packets: {packets['data']:,} data, {packets['retransmitted']:,} resent, "
        f"{packets['trimmed']:,} trimmed, {packets['lost']:,} lost, "
        f"{packets['unaccounted']:,} unaccounted. "
        f"Paths marked bad: {summary['paths_marked_bad']:,}."
    )
    if packets["discarded"]:
        yield f"Receivers discarded {packets['discarded']:,} packets as out of order."
    if (pauses := summary["pauses"]) and pauses["count"]:
        yield (
            f"PFC paused {pauses['ports']:,} ports {pauses['count']:,} times, for "
            f"{pauses['total_us']:,.0f} µs in all."
        )
    for item in summary["traffic"]:
        if item["samples_per_gpu_s"]:
            yield (
                f"Trained on {item['samples']:,} samples with {item['gpus']:,} GPUs provisioned: "
                f"{item['samples_per_gpu_s']:,.1f} a second for each."
            )
    if checks := summary["expectations"]:
        yield f"Expectations: {sum(check['passed'] for check in checks)} of {len(checks)} met."


def method(summary: Summary) -> str:
    clock = "virtual time" if summary["engine"] == "simulate" else "Mininet"
    if summary["dilation"]:
        clock += f", dilation {summary['dilation']:,.0f}"
    trust = "timing trusted" if summary["trusted"] else "timing NOT trusted"
    return f"Ran on {summary['switch']} switches ({clock}) in {summary['wall_s']:.0f} s; {trust}."


def record_notes(run: Run) -> Iterator[str]:
    """What a large run left out of its records."""
    if run.packet_log == "partial":
        yield (
            "The packet log is partial: it has what failover figures and diagnosis need. "
            "For every packet, use --set packet_log=true."
        )
    if run.facts.get("sample_doublings_us"):
        yield (
            f"Queues were sampled every {run.scenario.sample_interval:,.1f} µs at first and every "
            f"{run.summary['sample_interval_us']:,.1f} µs at the end, so a peak may have fallen "
            "between samples. To keep the first interval, use --set widen_samples=false."
        )


def replay_notes(summary: Summary) -> Iterator[str]:
    for item in summary["traffic"]:
        yield from departures(item, f" for {item['name']}")


def crossovers(summary: Summary) -> Iterator[str]:
    for found in summary["crossovers"]:
        yield (
            f"As AllReduce grows, {found['overtaker']} overtakes {found['overtaken']} at about "
            f"{format_size(found['bytes'])}."
        )


def diagnosis(found: Summary) -> Iterator[str]:
    ranks, links = found["ranks"], found["links"]
    blamed = [
        f"rank{'s' * (len(ranks) > 1)} {_some(ranks)} on {_some([f'h{n}' for n in found['hosts']])}"
    ] * bool(ranks)
    blamed += [_some(links)] * bool(links)
    yield f"Diagnosis: {'; '.join([found['verdict'], *blamed])}."
    yield from (f"Evidence: {line}." for line in found["evidence"])


def _some(names: list[object]) -> str:
    more = f" and {len(names) - _MOST_NAMES} more" if len(names) > _MOST_NAMES else ""
    return ", ".join(map(str, names[:_MOST_NAMES])) + more


def _integrity(sizes: Mapping[str, int]) -> str:
    # A summary of format 1 has no such figure, and checked everything.
    if sizes.get("checked", sizes["delivered"]) < sizes["delivered"] and not sizes["corrupt"]:
        return "to check their contents too, use --set payload=true"
    return f"{sizes['corrupt']} corrupt"
