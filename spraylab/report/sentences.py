"""What a run's summary says, in sentences, for the terminal and the report alike."""

from collections.abc import Iterator, Mapping
from typing import Any

from spraylab.analysis.diagnosis.verdict import Verdict
from spraylab.base.errors import counted
from spraylab.formats.units import format_size
from spraylab.nic.verbs import Failure
from spraylab.report.captures import assumptions_and_changes
from spraylab.report.text import some
from spraylab.runs.facts import DEADLOCK, INTERRUPTED
from spraylab.runs.folder import Run

Summary = Mapping[str, Any]

_STOPS = {
    DEADLOCK.reason: "the job hung, with every host waiting and no message on its way",
    INTERRUPTED.reason: "the run was interrupted",
}
# A rank ends its reason for failing a job with one of these.
_FAILURES = {
    **{f": {failure.value}": f", because {failure.value}" for failure in Failure},
    f": {Failure.RETRIES_EXHAUSTED.value}": ", because it ran out of retries",
    f": {Failure.NO_USABLE_PATH.value}": ", because no usable path was left",
}
_VERDICTS = {
    Verdict.NOT_ENTERED: (
        "A rank (one process of the job) never joined a call that others wait in."
    ),
    Verdict.RANK_FAILED: "A process of the job failed, while no other waited for it.",
    Verdict.INCONSISTENT: "The ranks (processes) of one group made different collective calls.",
    Verdict.HARDWARE: "A GPU, NIC, link or switch stopped doing its part.",
    Verdict.COMPUTATION_SLOW: (
        "A rank (one process of the job) computed more slowly than the others."
    ),
    Verdict.COMMUNICATION_SLOW: "A NIC sent slowly, or part of the fabric was slow or lossy.",
    Verdict.MIXED_SLOW: (
        "A rank computed slowly, and a NIC or part of the fabric was also slow or lossy."
    ),
    Verdict.UNDETERMINED: "The evidence points to no single cause.",
    Verdict.HEALTHY: "No rank, link or switch held the job up.",
}
_LAGGING = (
    "rank {rank} has entered {entered} of its group's collective calls, while other ranks have "
    "entered {others_entered}"
)


def succeeded(summary: Summary) -> bool:
    """Whether the run completed and met all of its scenario's expectations."""
    return bool(summary["completed"]) and all(check["passed"] for check in summary["expectations"])


def is_good(summary: Summary) -> bool:
    """Whether it succeeded with timing that can be trusted, and so has a green headline."""
    return succeeded(summary) and summary["trusted"]


def needs_diagnosis(summary: Summary) -> bool:
    """Whether the diagnosis is part of the story: the job did not finish, or a rank is to blame."""
    return not summary["completed"] or bool(summary["diagnosis"]["ranks"])


def outcome(summary: Summary) -> str:
    """How long the run took, or why it stopped."""
    if summary["completed"]:
        return f"Completed in {summary['completion_us']:,.1f} µs"
    reason = _STOPS.get(summary["stopped"]) or summary["stopped"] or "a phase never ended"
    return f"Did not finish: {_with_because(reason)}"


def _with_because(text: str) -> str:
    """A job's failure has a colon of its own, and here it must follow another."""
    for terse, clause in _FAILURES.items():
        text = text.replace(terse, clause)
    return text


def verdict(summary: Summary) -> str:
    """The whole run in one sentence."""
    text, lost = outcome(summary), summary["packets"]["lost"]
    if summary["completed"]:
        faults = [f for f in summary["faults"] if f["at_us"] <= summary["completion_us"]]
        if faults:
            text += f" despite {counted(len(faults), 'fault')}"
        text += f", losing {counted(lost, 'data packet')}" if lost else ", losing no data packet"
        times = (fault["failover_us"] or fault["slowest_repair_us"] or 0 for fault in faults)
        if slowest := max(times, default=0):
            text += f"; the slowest recovery took {slowest:,.1f} µs"
    if missed := sum(not check["passed"] for check in summary["expectations"]):
        text += f"; {missed} of {len(summary['expectations'])} expectations failed"
    return text + ("." if summary["trusted"] else "; its timing is not trusted.")


def problems(summary: Summary) -> Iterator[str]:
    """Unfinished transfers, failed expectations and warnings."""
    if not summary["completed"] and (names := summary["unfinished"]):
        yield f"Unfinished transfers: {some([name.replace('>', ' to ') for name in names])}."
    for check in summary["expectations"]:
        if not check["passed"]:
            found = "null" if check["found"] is None else check["found"]
            yield f"Expected {check['key']} {check['expected']}, but it is {found}."
    yield from (f"Warning: {_with_because(warning)}." for warning in summary["warnings"])


def totals(summary: Summary) -> Iterator[str]:
    """Bytes and packets, and those other counts that are not zero."""
    sizes, packets = summary["bytes"], summary["packets"]
    # Nothing but a live program knows what its bytes should have been.
    is_live = any(item.get("is_live") for item in summary["traffic"]) and not sizes["corrupt"]
    integrity = "" if is_live else f"; {_integrity(sizes)}"
    yield f"Delivered {sizes['delivered']:,} of {sizes['offered']:,} bytes{integrity}."
    if sizes["scale_up"]:
        yield f"Inside nodes, the scale-up model carried {sizes['scale_up']:,} more bytes."
    trims = " (cut to their headers at a full queue)" * bool(packets["trimmed"])
    yield (
        f"Data packets: {packets['data']:,} sent, {packets['lost']:,} lost, "
        f"{packets['trimmed']:,} trimmed{trims}, {packets['retransmitted']:,} resent, "
        f"{packets['unaccounted']:,} unaccounted for."
    )
    if retired := summary["paths_marked_bad"]:
        yield f"NICs marked a path as bad, and stopped using it, {counted(retired, 'time')}."
    if packets["discarded"]:
        yield f"Receivers discarded {packets['discarded']:,} packets, out of order or with no room."
    if (pauses := summary["pauses"]) and pauses["count"]:
        yield (
            f"Priority flow control (PFC) paused {counted(pauses['ports'], 'port')} "
            f"{counted(pauses['count'], 'time')}, for {pauses['total_us']:,.0f} µs in all."
        )
    for item in summary["traffic"]:
        if item["samples_per_gpu_s"]:
            yield (
                f"Trained on {item['samples']:,} samples with {item['gpus']:,} GPUs provisioned: "
                f"{item['samples_per_gpu_s']:,.1f} a second for each."
            )
    if checks := summary["expectations"]:
        met = sum(check["passed"] for check in checks)
        yield f"Expectations in the scenario: {met} of {len(checks)} met."


def method(summary: Summary) -> str:
    """Which switches and clock the run had, and whether its timing is trusted."""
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
    if run.facts["sample_doublings_us"]:
        yield (
            f"Queues were sampled every {run.scenario.sample_interval:,.1f} µs at first and every "
            f"{run.summary['sample_interval_us']:,.1f} µs at the end, so a peak may have fallen "
            "between samples. To keep the first interval, use --set widen_samples=false."
        )


def replay_notes(summary: Summary) -> Iterator[str]:
    """What each item of traffic assumed, or changed from its capture."""
    for item in summary["traffic"]:
        yield from assumptions_and_changes(item, f" for {item['name']}")


def crossovers(summary: Summary) -> Iterator[str]:
    """A sentence for each size at which one AllReduce algorithm overtakes another."""
    for found in summary["crossovers"]:
        yield (
            f"As AllReduce grows, {found['overtaker']} overtakes {found['overtaken']} at about "
            f"{format_size(found['bytes'])}."
        )


def diagnosis(found: Summary) -> Iterator[str]:
    """The verdict with its meaning, and then each piece of evidence."""
    ranks, links = found["ranks"], found["links"]
    # A real job's files name no hosts.
    hosts = f" on {some([f'h{n}' for n in found['hosts']])}" if found["hosts"] else ""
    blamed = [f"rank{'s' * (len(ranks) > 1)} {some(ranks)}{hosts}"] * bool(ranks)
    blamed += [some(links)] * bool(links)
    meaning = _VERDICTS.get(found["verdict"], "")
    yield f"Diagnosis: {'; '.join([found['verdict'], *blamed])}. {meaning}".strip()
    lagging = [_LAGGING.format_map(laggard) for laggard in found["lagging"]]
    yield from (f"Evidence: {line}." for line in lagging + found["evidence"][len(lagging) :])
    if found["counts_frames"]:
        yield (
            "Frames are packets of every kind, with acknowledgements and probes, so more frames "
            "can be lost than data packets."
        )


def _integrity(sizes: Mapping[str, int]) -> str:
    # A summary of format 1 has no such figure, and checked everything.
    if sizes.get("checked", sizes["delivered"]) < sizes["delivered"] and not sizes["corrupt"]:
        return "to check their contents too, use --set payload=true"
    return f"{sizes['corrupt']} corrupt"


def recorded_phases(summary: Summary) -> list[Summary]:
    """Those that have both a time from their capture and one from the replay."""
    phases = summary["phases"]
    return [own for own in phases if own.get("recorded_us") and own["replayed_us"] is not None]


def step_times(summary: Summary) -> Iterator[str]:
    """For each item of traffic that computes, how much of its time communication took."""
    for item in summary["traffic"]:
        if item.get("step_us") is None or not (item["compute_us"] or item["token_us"]):
            continue
        recorded, token = item["recorded_us"], item["token_us"]
        yield (
            f"{item['name']} took {item['step_us']:,.1f} µs"
            + (f", against {recorded:,.1f} µs in its capture" if recorded else "")
            + f". Of that, {item['exposed_us']:,.1f} µs was exposed communication, which a network "
            "that took no time would save."
            + (f" That makes {token / 1e3:,.2f} ms for each generated token." if token else "")
        )
