"""A run's story for a newcomer: what failed, when, what was lost, and how long repair took."""

import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from spraylab.analysis.progress import end_of_run, planned_messages
from spraylab.base.errors import counted
from spraylab.fabric.topology import Topology
from spraylab.formats.units import format_size
from spraylab.nic.transports import TRANSPORTS
from spraylab.report.sentences import Summary
from spraylab.report.text import some
from spraylab.runs.folder import Run
from spraylab.scenario.faults.fault import Fault
from spraylab.scenario.faults.links import EVERY_LINK, LinkFault

_MOST_FAULTS = 4
_MOST_PHASES = 3
_MOST_JOBS = 4
FAILOVER = (
    "Failover is a connection's recovery from a fault, timed from sending its first lost packet "
    "until all that it lost has arrived. A connection meets a fault only when it next sends, so "
    "its failover can begin well after the fault does."
)


class Passage(NamedTuple):
    """A paragraph of the story. One about a fault has its name as the `subject`."""

    text: str
    subject: str = ""


def story(run: Run) -> Iterator[Passage]:
    """The fabric, each fault that happened, and how far an unfinished run got."""
    end, topology = end_of_run(run), run.settings.topology
    planes = f"{topology.planes} separate networks, called planes"
    yield Passage(
        f"The fabric joins {counted(topology.hosts, 'host')} by "
        f"{planes if topology.planes > 1 else 'one network, called a plane'}. "
        f"Each host's network card (NIC) speaks {TRANSPORTS[run.scenario.transport].story}."
        + " A connection carries data from one host to another."
        * any(fault["packets_lost"] for fault in run.summary["faults"])
    )
    alike: dict[str, list[tuple[Fault, Summary]]] = defaultdict(list)
    for spec, fault in zip(run.scenario.faults, run.summary["faults"], strict=True):
        if spec.at <= end or fault["packets_lost"]:
            alike[spec.model_dump_json(exclude={"target"})].append((spec, fault))
    groups = sorted(alike.values(), key=lambda own: -sum(f["packets_lost"] or 0 for _, f in own))
    told = sorted(groups[:_MOST_FAULTS], key=lambda own: own[0][0].at)
    for group in told:
        spec, faults = group[0][0], [fault for _, fault in group]
        others = f" and {len(faults) - 1} more" * (len(faults) > 1)
        text = " ".join(
            [
                _event(spec, len(faults), end, run.settings.topology),
                *_cost(faults, run.packet_log != "off"),
            ]
        )
        yield Passage(text, f"{spec.kind} {spec.target}{others}")
    if rest := [fault for group in groups[_MOST_FAULTS:] for _, fault in group]:
        text = " ".join(_cost(rest, run.packet_log != "off")) or "No data packet was lost."
        yield Passage(text, counted(len(rest), "other fault"))
    if any(fault["failover_us"] for fault in run.summary["faults"]):
        yield Passage(FAILOVER)
    if not run.summary["completed"]:
        yield Passage(" ".join(_how_far(run, end)))


def _event(spec: Fault, count: int, end: float, topology: Topology) -> str:
    effect = spec.STORY.format(what=_target(spec, count, topology), fault=spec)
    effect += " in one direction" * (isinstance(spec, LinkFault) and spec.one_way)
    ended = spec.until is not None and spec.until <= end
    lasted = f"until {spec.until:,.1f} µs" if ended else "to the end of the run"
    return f"At {spec.at:,.1f} µs, {effect}; that lasted {lasted}."


def _target(spec: Fault, count: int, topology: Topology) -> str:
    if count > 1:
        return f"{count} {spec.TARGETS}"
    if spec.TARGETS == "planes":
        return f"all of plane {spec.target[1:]}"
    if spec.target == EVERY_LINK:
        return "every link"
    if not topology.is_clos and spec.TARGETS != "hosts":
        return f"the {'link' if isinstance(spec, LinkFault) else 'switch'} {spec.target}"
    ends = [end.strip() for end in spec.target.split("-")]
    names = " and ".join(f"{'host' if end.startswith('h') else 'switch'} {end}" for end in ends)
    plane = re.search(r"p(\d+)", spec.target)
    return (
        "the link between " * (len(ends) > 1) + names + (f" in plane {plane[1]}" if plane else "")
    )


def _cost(faults: Sequence[Summary], is_logged: bool) -> Iterator[str]:
    def known(key: str) -> list[float]:
        return [fault[key] for fault in faults if fault[key] is not None]

    lost, unrepaired = (round(sum(known(key))) for key in ("packets_lost", "packets_unrepaired"))
    if not is_logged:
        yield "The packet log was off, so any losses were not traced."
    elif not lost and Fault.KINDS[faults[0]["kind"]].IN_FABRIC:
        yield "No data packet was lost."
    if not lost:
        return
    hit = f" on {counted(faults[0]['connections_hit'], 'connection')}" * (len(faults) == 1)
    detected = known("detected_us")
    noticed = f", and a NIC first noticed at {min(detected):,.1f} µs" if detected else ""
    yield f"The fabric lost {counted(lost, 'data packet')}{hit}{noticed}."
    if unrepaired:
        yield f"When the run ended, {unrepaired:,} of them had not been repaired."
    elif repaired := known("repaired_us"):
        yield f"By {max(repaired):,.1f} µs every lost packet had been sent again and had arrived."
        if failovers := known("failover_us"):
            yield f"The slowest connection took {max(failovers):,.1f} µs to recover."
        else:
            yield f"The slowest repair took {max(known('slowest_repair_us')):,.1f} µs."
    else:
        yield "Other copies had already arrived, so nothing needed repair."


def _how_far(run: Run, end: float) -> Iterator[str]:
    sizes, phases = run.summary["bytes"], run.summary["phases"]
    yield (
        f"The run stopped at {end:,.1f} µs, with {format_size(sizes['delivered'])} of "
        f"{format_size(sizes['offered'])} delivered."
    )
    if done := [job["name"] for job in run.summary["jobs"] if job["end_us"] is not None]:
        yield f"Job{'s' * (len(done) > 1)} {some(done, _MOST_JOBS)} finished."
    open_phases = [
        phase["name"]
        + f" ({phase['flow_completion_us']['count']:,} of {count:,} messages arrived)" * bool(count)
        for phase, count in zip(phases, planned_messages(run), strict=True)
        if phase["start_us"] is not None and phase["end_us"] is None
    ]
    if open_phases:
        names = some(open_phases, _MOST_PHASES)
        yield f"Phase{'s' * (len(open_phases) > 1)} {names} never ended."
    if waiting := sum(phase["start_us"] is None for phase in phases):
        yield f"The run never reached {counted(waiting, 'later phase')}."
