"""Applies the rules in order, and says what they found."""

from enum import Enum

from spraylab.analysis.columns import RANK
from spraylab.analysis.diagnosis import delays, hangs, slowdowns, stragglers, waits
from spraylab.analysis.diagnosis.network import lossy_parts
from spraylab.analysis.diagnosis.records import (
    Evidence,
    Finding,
    FrameLoss,
    Probes,
    Records,
    read_records,
)
from spraylab.base.summary import Diagnosis, Laggard
from spraylab.runs.folder import Run


class Verdict(str, Enum):
    """The classes of hang and slowdown. A summary stores the value."""

    NOT_ENTERED = "not-entered"
    RANK_FAILED = "rank-failed"
    INCONSISTENT = "inconsistent"
    HARDWARE = "hardware"
    COMPUTATION_SLOW = "computation-slow"
    COMMUNICATION_SLOW = "communication-slow"
    MIXED_SLOW = "mixed-slow"
    UNDETERMINED = "undetermined"
    HEALTHY = "healthy"


_MOST_EVIDENCE = 8
# A failed connection can stop the run before others have caught up, so it comes before lagging.
_HANG_RULES = (
    (Verdict.INCONSISTENT, waits.inconsistent),
    (Verdict.HARDWARE, hangs.lost_port),
    (Verdict.HARDWARE, hangs.stalled),
    (Verdict.NOT_ENTERED, waits.not_entered),
)


def diagnose(run: Run) -> Diagnosis:
    """A hang takes the verdict of the first rule to blame anyone. A slowdown weighs them all."""
    records = read_records(run)
    return conclude(*(_hang(records) if hangs.has_hung(records) else _slowdown(records)))


def conclude(verdict: Verdict, findings: list[Finding]) -> Diagnosis:
    """All that the findings blame, with the first of each one's evidence."""
    culprits = sorted({culprit for finding in findings for culprit in finding.culprits})
    evidence = [item for finding in findings for item in finding.evidence[:_MOST_EVIDENCE]]
    evidence.sort(key=lambda item: not isinstance(item, Laggard))
    return Diagnosis(
        verdict=verdict.value,
        ranks=sorted({rank for _, rank in culprits}),
        hosts=sorted({host for host, _ in culprits}),
        links=list(dict.fromkeys(link for finding in findings for link in finding.links)),
        evidence=list(map(_sentence, evidence)),
        lagging=[item for item in evidence if isinstance(item, Laggard)],
        counts_frames=any(isinstance(item, FrameLoss) for item in evidence),
    )


def _sentence(item: Evidence) -> str:
    if isinstance(item, Laggard):
        return (
            f"rank {item.rank} is in no collective; it has entered {item.entered} of one group's, "
            f"and others {item.others_entered}"
        )
    if isinstance(item, str):
        return item
    frames = f"{item.lost:,} of {item.sent:,} frames"
    if not item.parts:
        return f"{frames} were lost, at no one clear place"
    others = f"{item.others_lost:,} of {item.others_sent:,} others"
    return f"{frames} through {' or '.join(item.parts)} were lost, against {others}"


def stuck_ranks(records: Probes) -> Finding:
    """How many there are, which ends the evidence of every hang."""
    count = records.open_calls.select(RANK).n_unique()
    line = f"{count} {'rank is' if count == 1 else 'ranks are'} stuck in a collective"
    return Finding([line if count else "no rank is in a collective"])


def _hang(records: Records) -> tuple[Verdict, list[Finding]]:
    if (failed := hangs.failed_processes(records)).blames:
        if set(records.open_calls.select(RANK).iter_rows()).difference(failed.culprits):
            return Verdict.NOT_ENTERED, [failed, stuck_ranks(records)]
        return Verdict.RANK_FAILED, [failed]
    found = [(verdict, own) for verdict, rule in _HANG_RULES if (own := rule(records)).blames]
    if not found:
        evidence = lossy_parts(records).evidence + waits.roots(records)
        return Verdict.UNDETERMINED, [Finding(evidence), stuck_ranks(records)]
    verdict, first = found[0]
    # In a run that was only cut short, a missing rank may just have been computing.
    if verdict is Verdict.NOT_ENTERED and not hangs.is_final(records):
        return Verdict.UNDETERMINED, [Finding(first.evidence), stuck_ranks(records)]
    # Once nothing at all can move, each rule's evidence stands whatever the others found.
    kept = found if records.has_come_to_rest else found[:1]
    return verdict, [*(own for _, own in kept), stuck_ranks(records)]


def _slowdown(records: Records) -> tuple[Verdict, list[Finding]]:
    computing, sending, network = (
        rule(records) for rule in (stragglers.slow_computers, slowdowns.slow_senders, lossy_parts)
    )
    if records.settings.drops_when_full and network.evidence:
        network = Finding([*network.evidence, "these switches drop when full, so that may be load"])
    # A slow or lossy part delays all that is behind it, and would make others look slow.
    delayed = Finding() if sending.blames or network.evidence else delays.slow_links(records)
    moving = Finding(
        sending.evidence + network.evidence + delayed.evidence,
        sending.culprits,
        sending.links + network.links + delayed.links,
        delayed.is_certain,
    )
    if moving.blames:
        verdict = Verdict.MIXED_SLOW if computing.blames else Verdict.COMMUNICATION_SLOW
        return verdict, [computing, moving]
    if computing.blames:
        return Verdict.COMPUTATION_SLOW, [computing, moving]
    doubts = computing.evidence + moving.evidence + stragglers.unexplained(records)
    doubts += slowdowns.narrow_links(records)
    if records.stop_cause:
        doubts.append("the run was cut short while it was still moving")
    if records.routes.is_empty() and records.calls["bytes_sent"].sum():
        doubts.append("without the packet log, no link between switches could be checked")
    verdict = Verdict.UNDETERMINED if doubts else Verdict.HEALTHY
    return verdict, [Finding(doubts), Finding(slowdowns.incasts(records))]
