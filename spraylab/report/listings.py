"""A run's tables, for the terminal and the report alike."""

from collections.abc import Iterator, Sequence
from operator import itemgetter
from statistics import median

from spraylab.analysis.dispatch import STAGES
from spraylab.analysis.progress import end_of_run
from spraylab.base.errors import counted
from spraylab.formats.units import format_size
from spraylab.report.sentences import Summary, recorded_phases
from spraylab.report.text import Listing
from spraylab.runs.folder import Run
from spraylab.scenario.faults.fault import Fault
from spraylab.scenario.traffic.poisson import Poisson

_FAULT_FIGURES = {
    "Fault begins at (µs)": "at_us",
    "First lost packet sent at (µs)": "first_loss_us",
    "First noticed by a NIC at (µs)": "detected_us",
    "All peers told at (µs)": "peers_told_us",
    "Last lost packet sent at (µs)": "last_loss_us",
    "All losses repaired at (µs)": "repaired_us",
    "Fault ends at (µs)": "until_us",
    "Carrying data again at (µs)": "restored_us",
    "Bad paths all back in use at (µs)": "paths_restored_us",
    "Data packets lost (count)": "packets_lost",
    "Connections hit (count)": "connections_hit",
}
_MOST_PHASES = 40
_MOST_BRIEF_PHASES = 12
_BUSBW = "Bus bandwidth (busbw) is a collective's speed as nccl-tests reports it."


def failovers(run: Run, side_by_side: int) -> Iterator[Listing]:
    """The network's faults, a few to a table, without what was to happen after the run."""
    end = end_of_run(run)
    faults = [
        fault | {"until_us": None} if (fault["until_us"] or 0) > end else fault
        for fault in run.summary["faults"]
        if Fault.KINDS[fault["kind"]].IN_FABRIC and (fault["at_us"] <= end or fault["packets_lost"])
    ]
    note = (
        "A dash means that it never happened, or could not be measured. Peers are told when a NIC "
        "that loses its own link says so to the hosts that it talks to. Goodput is the mean for "
        "one connection with a path across the fault, while it had data to receive."
    )
    for first in range(0, len(faults), side_by_side):
        table = _failover_table(faults[first : first + side_by_side])
        yield table._replace(note="" if first else note)


def traffic(run: Run, *, brief: bool = False) -> Iterator[Listing]:
    """If `brief`, one short table stands for those of the phases and the collectives."""
    summary = run.summary
    yield _phase_table(summary["phases"], brief)
    if not brief and (collectives := [p for p in summary["phases"] if p["operation"]]):
        yield _collective_table(collectives)
    if summary["dispatch"]:
        yield _dispatch_table(summary["dispatch"])
    if len(summary["jobs"]) > 1:
        yield _job_table(summary["jobs"])
    if any(isinstance(spec, Poisson) for spec in run.scenario.traffic):
        yield _slowdown_table(summary["jobs"])


def values(*runs: Run, names: Sequence[str] = ()) -> Iterator[Listing]:
    """What applications logged, if they logged anything. Several runs need their `names`."""
    keys = ("mean", "min", "p50", "p90", "p99", "max", "last")
    logged = [run.summary.get("values", {}) for run in runs]
    rows = [
        [
            f"{name} in {names[place]}" if names else name,
            f"{own[name]['count']:,}",
            *(_significant(own[name][key]) for key in keys),
        ]
        for name in list(dict.fromkeys(name for own in logged for name in own))[:_MOST_PHASES]
        for place, own in enumerate(logged)
        if name in own
    ]
    if rows:
        note = "p99 is the 99th percentile. Only finite values are counted."
        yield Listing("Values that the application logged", ["", "count", *keys], rows, note)


def recorded(run: Run, *, brief: bool = False) -> Iterator[Listing]:
    """A replay's times beside those of its capture, if that has any."""
    # A capture among other traffic is not there to be compared, so a brief account leaves it out.
    if not (phases := recorded_phases(run.summary)) or (brief and len(run.summary["traffic"]) > 1):
        return
    errors = [phase["replayed_us"] / phase["recorded_us"] - 1 for phase in phases]
    most = _MOST_BRIEF_PHASES if brief else _MOST_PHASES
    rows: list[Sequence[object]] = [
        [p["name"], format_size(p["size"]), p["recorded_us"], p["replayed_us"], f"{error:+.0%}"]
        for p, error in zip(phases[:most], errors, strict=False)
    ]
    note = (
        "A call is timed from its first rank's entry to its last one's exit. The median difference "
        f"is {median(map(abs, errors)):.1%}. It is the replay's error only if the fabric and "
        "traffic are those that were recorded."
    )
    headings = ["", "size", "recorded\n(µs)", "replayed\n(µs)", "difference"]
    yield Listing("Recorded and replayed", headings, rows + _more(phases, most), note)


def _failover_table(faults: Sequence[Summary]) -> Listing:
    rows: list[Sequence[object]] = [
        ["Worst failover time (µs)", *(fault["failover_us"] for fault in faults)],
        ["Median failover time (µs)", *(f["connection_failover_us"]["p50"] for f in faults)],
        *([label, *(fault[key] for fault in faults)] for label, key in _FAULT_FIGURES.items()),
        *(
            [f"Goodput {when} the fault (Gb/s)", *(f["goodput_gbps"][when] for f in faults)]
            for when in ("before", "during", "after")
        ),
    ]
    headings = ["", *(f"{fault['kind']} {fault['target']}" for fault in faults)]
    return Listing("Each fault's figures", headings, rows)


def _phase_table(phases: Sequence[Summary], brief: bool) -> Listing:
    most = _MOST_BRIEF_PHASES if brief else _MOST_PHASES
    has_busbw = brief and any(phase["operation"] for phase in phases[:most])
    rows: list[Sequence[object]] = [
        [
            *(phase[key] for key in ("name", "start_us", "end_us", "bound_us")),
            *[_bandwidth(phase["busbw_gbytes_s"])] * has_busbw,
            phase["hot_port"],
            phase["fan_in"],
            phase["peak_queue"] / 1e3 if phase["hot_port"] else None,
        ]
        for phase in phases[:most]
    ]
    headings = ["", "start\n(µs)", "end\n(µs)", "bound\n(µs)", *["busbw\n(GB/s)"] * has_busbw]
    headings += ["hot port", "fan-in\n(ranks)", "peak queue\n(kB)"]
    note = (
        "The bound is the least time that the links allow. The hot port had the deepest queue, and "
        "fan-in is how many ranks (processes) sent through it."
    )
    return Listing(
        "Phases of the job", headings, rows + _more(phases, most), note + f" {_BUSBW}" * has_busbw
    )


def _collective_table(phases: Sequence[Summary]) -> Listing:
    rows: list[Sequence[object]] = [
        [
            phase["name"],
            _algorithm(phase),
            phase["ranks"],
            format_size(phase["size"]),
            phase["steps"],
            *(_bandwidth(phase[f"{kind}_gbytes_s"]) for kind in ("algbw", "busbw")),
        ]
        for phase in phases[:_MOST_PHASES]
    ]
    headings = ["", "algorithm", "ranks", "size", "steps", "algbw (GB/s)", "busbw (GB/s)"]
    note = (
        "A collective is an exchange among a group of ranks. Algorithm bandwidth (algbw) is its "
        f"size over its time. {_BUSBW}"
    )
    return Listing("Collectives", headings, rows + _more(phases, _MOST_PHASES), note)


def _algorithm(phase: Summary) -> str:
    if not phase.get("channels"):
        return str(phase["algorithm"])
    shape = phase["nccl_algorithm"] or "sends"
    return f"nccl: {shape}, {phase['protocol']}, {counted(phase['channels'], 'channel')}"


def _significant(value: float | None) -> str | None:
    if value is None:
        return None
    return f"{value:,.0f}" if 1e3 <= abs(value) < 1e7 else f"{value:.3g}"


def _bandwidth(value: float | None) -> object:
    return f"{value:.3f}" if value is not None and value < 1 else value


def _dispatch_table(dispatch: Summary) -> Listing:
    row = [dispatch["latency_us"]["p50"], dispatch["latency_us"]["p99"]]
    row += [*(dispatch[f"{stage}_us"] for stage in STAGES), format_size(dispatch["control_bytes"])]
    headings = [f"{name} (µs)" for name in ("median", "p99", *STAGES)]
    return Listing("Dispatch, timed from a rank's entry", [*headings, "control data"], [row])


def _job_table(jobs: Sequence[Summary]) -> Listing:
    figures = itemgetter("start_us", "end_us", "goodput_gbps")
    rows = [[job["name"], format_size(job["bytes"]), *figures(job)] for job in jobs]
    return Listing("Jobs", ["", "payload", "start (µs)", "end (µs)", "goodput (Gb/s)"], rows)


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


def _more(phases: Sequence[Summary], most: int) -> list[Sequence[object]]:
    return [[f"and {len(phases) - most:,} more, in summary.json"]] if len(phases) > most else []
