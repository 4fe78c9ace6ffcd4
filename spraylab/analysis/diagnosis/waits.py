"""Whom the ranks of a hung job wait for. These rules need only the ranks' own probes."""

from collections import Counter

import polars as pl

from spraylab.analysis.columns import RANK
from spraylab.analysis.diagnosis.records import IS_SEND, ROUND, Evidence, Finding, Probes
from spraylab.base.grouping import grouped
from spraylab.base.summary import Laggard
from spraylab.formats.source import first_few

_Rank = tuple[int, int]
_Call = tuple[str, int]


def inconsistent(records: Probes) -> Finding:
    """The ranks outside a round's majority. In a tie, the call that the job makes more wins."""
    calls, finding = records.calls, Finding()
    disputed = calls.filter(pl.col("signature").n_unique().over(ROUND) > 1).sort("entered_us")
    overall = Counter(calls["signature"])
    suspects: list[set[tuple[int, int]]] = []
    for (_, counter), own in disputed.group_by(ROUND, maintain_order=True):
        votes = Counter(own["signature"])
        first, second, *_ = sorted(((n, overall[s], s) for s, n in votes.items()), reverse=True)
        tally = ", ".join(f"{n} called {signature}" for signature, n in votes.most_common())
        if first[:2] == second[:2]:
            callers: dict[str, list[int]] = grouped(
                own.sort(RANK).select("signature", "rank").iter_rows()
            )
            tally = "; ".join(
                f"rank{'s' * (len(ranks) > 1)} {first_few(ranks)} called {signature}"
                for signature, ranks in callers.items()
            )
        else:
            odd = own.filter(pl.col("signature") != first[2])
            suspects.append(set(odd.select(RANK).iter_rows()))
        finding.evidence.append(f"in collective {counter} of one group, {tally}")
    if suspects:
        finding.culprits = sorted(set.intersection(*suspects) or set.union(*suspects))
    finding.is_certain = bool(finding.evidence)
    return finding


def not_entered(records: Probes) -> Finding:
    """Ranks whose counter lags their group's, and that are not themselves stuck in a collective."""
    probes = records.probes
    reached = probes.group_by("communicator", *RANK).agg(counter=pl.len() - 1 + pl.sum("earlier"))
    reached = reached.with_columns(lead=pl.max("counter").over("communicator"))
    lagging = reached.filter(pl.col("counter") < pl.col("lead"))
    lagging = lagging.join(records.open_calls, RANK, how="anti")
    lagging = lagging.sort(*RANK, "lead", "communicator")
    lagging = lagging.unique(RANK, keep="last", maintain_order=True)
    rows = lagging.select("rank", "counter", "lead").iter_rows()
    return Finding([Laggard(*row) for row in rows], lagging.select(RANK).rows())


def _oldest(records: Probes) -> pl.DataFrame:
    """For each rank that is stuck, the call that it has been in for longest."""
    stuck = records.open_calls.sort(*RANK, "entered_us", maintain_order=True)
    return stuck.unique(RANK, keep="first", maintain_order=True)


def left_behind(records: Probes) -> Finding:
    """Ranks stuck first in a collective that all the others of its group have finished."""
    reached = records.probes.group_by("communicator", *RANK).agg(
        counter=pl.max_horizontal(pl.max("counter"), pl.max("earlier"))
    )
    groups = reached.group_by("communicator").agg(members=pl.len(), least=pl.min("counter"))
    alone = records.open_calls.filter(~IS_SEND, pl.len().over(ROUND) == 1).select(ROUND)
    behind = (
        _oldest(records)
        .join(alone, ROUND, how="semi")
        .join(groups, "communicator")
        .filter(pl.col("members") > 1, pl.col("least") >= pl.col("counter"))
        .sort(RANK)
    )
    evidence: list[Evidence] = [
        f"rank {rank} is stuck first in collective {counter} of one group, {signature}, which "
        "the rest of that group finished"
        for rank, counter, signature in behind.select("rank", "counter", "signature").iter_rows()
    ]
    return Finding(evidence, behind.select(RANK).rows())


def _follow(records: Probes) -> tuple[list[list[_Call]], dict[_Call, list[_Rank]]]:
    """Where the waits lead: circles of calls, or single ones that all their ranks are in."""
    rows = _oldest(records).select(*RANK, *ROUND).iter_rows()
    places = {(host, rank): (group, counter) for host, rank, group, counter in rows}
    rows = records.probes.filter(counter=0).select("communicator", *RANK).sort(RANK).iter_rows()
    members = grouped((group, (host, rank)) for group, host, rank in rows)
    waiting = grouped((call, rank) for rank, call in places.items())
    leads = {
        call: next((places[r] for r in members[call[0]] if places.get(r, call) != call), call)
        for call in waiting
    }
    ends, seen = [], set[_Call]()
    for call in waiting:
        walk: list[_Call] = []
        while call not in seen:
            seen.add(call)
            walk.append(call)
            call = leads[call]
        if call in walk:
            ends.append(walk[walk.index(call) :])
    return ends, waiting


def circular(records: Probes) -> Finding:
    """Ranks that call their groups in different orders. Those in the emptiest call are blamed."""
    ends, waiting = _follow(records)
    finding = Finding()
    for circle in ends:
        # Ranks at different calls of one group are only behind each other.
        if len({group for group, _ in circle}) > 1:
            fewest = min(len(waiting[call]) for call in circle)
            finding.culprits += [r for c in circle if len(waiting[c]) == fewest for r in waiting[c]]
            steps = (first_few([rank for _, rank in waiting[call]]) for call in circle)
            finding.evidence.append(
                f"these ranks wait for each other in a circle, in different groups: "
                f"{'; '.join(steps)}"
            )
    return finding


def roots(records: Probes) -> list[Evidence]:
    """With no rank to blame, the calls that everything else waits for."""
    ends, waiting = _follow(records)
    return [
        f"the waits lead to call {call[1]} of one group, whose stuck ranks are "
        f"{first_few([rank for _, rank in waiting[call]])}"
        for call, *others in ends
        if not others and len(waiting) > 1
    ]
