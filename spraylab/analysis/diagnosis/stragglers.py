"""Ranks that compute too slowly. These rules need only the ranks' own probes."""

import math
from collections.abc import Sequence
from statistics import fmean, median

import polars as pl

from spraylab.analysis.columns import RANK
from spraylab.analysis.diagnosis.records import IS_SEND, ROUND, Evidence, Finding, Probes

# A rank is late for a round if it takes this many times as long as its peers to reach it.
_LATE = 1.5
_LONGER = 1.2
_ROUNDS = 2
# One late round can be enough only if so many other ranks show that there is no noise.
_LEAST_OTHERS = 3
# A rank's lateness must add up to this share of the job's time.
_MATTERS = 0.05
# How often noise alone may get some rank of a job blamed.
_CHANCE = 1e-4
# Layers that do not divide evenly can give one stage twice the work of the next.
_SLOW_STAGE = 2.1
# With no culprit, rounds this many times as long as the first still deserve a word.
_UNEXPLAINED = 2.0


def _stretches(records: Probes) -> pl.DataFrame:
    """The two ends of a send are no yardstick for each other, so it joins the next call's round."""
    calls = records.calls.drop_nulls("duration_us").sort("entered_us", maintain_order=True)
    calls = calls.with_columns(stretch=(~IS_SEND).cum_sum(reverse=True).over(RANK))
    names = [*ROUND, "signature", "duration_us"]
    return (
        calls.filter(pl.col("stretch") > 0)
        .group_by(*RANK, "stretch", maintain_order=True)
        .agg(pl.last(*names), pl.sum("gap_us"), parts="gap_us")
        .filter(pl.len().over(ROUND) > 1)
    )


def _spans_stages(records: Probes) -> pl.Expr:
    """Whether a group has both ends of some send. Stages of a pipeline need not be equal."""
    members = records.calls.select("communicator", *RANK, is_pair=IS_SEND).unique()
    groups, pairs = (members.filter(is_pair=flag) for flag in (False, True))
    ends = groups.join(pairs, RANK, suffix="_pair")
    both = ends.filter(pl.len().over("communicator", "communicator_pair") > 1)
    return pl.col("communicator").is_in(both["communicator"].unique().to_list())


def _against_peers(records: Probes) -> pl.DataFrame:
    """Each gap as a `ratio` to those of the ranks in its round that made as many sends."""
    gap, usual, peers = pl.col("gap_us"), pl.col("usual"), [*ROUND, "sends"]
    return (
        _stretches(records)
        .with_columns(sends=pl.col("parts").list.len() - 1)
        .filter(pl.len().over(peers) > 1, (pl.col("sends") == 0) | ~_spans_stages(records))
        .with_columns(whole=gap / gap.quantile(0.5, "lower").over(peers), gap_us="parts")
        .select(*RANK, *peers, "signature", "whole", gap, part=pl.int_ranges(gap.list.len()))
        .explode("gap_us", "part")
        .with_columns(usual=gap.quantile(0.5, "lower").over(*peers, "part"))
        # Between calls that follow each other at once, any delay is many times the usual one.
        .filter(usual > 0, (usual > _MATTERS * usual.mean()) | (gap > usual.mean()))
        # The same work in another order is no delay.
        .with_columns(ratio=pl.when(pl.col("whole") > _LONGER).then(gap / usual).otherwise("whole"))
    )


def _elapsed(records: Probes) -> float:
    entered = pl.col("entered_us")
    span = (entered + pl.col("duration_us")).max() - (entered - pl.col("gap_us")).min()
    return records.calls.group_by(RANK).agg(span=span).select(pl.max("span")).item() or 0.0


def slow_computers(records: Probes) -> Finding:
    """Ranks that are late more often than the others' noise explains, and slow stages."""
    gap, usual, ratio = pl.col("gap_us"), pl.col("usual"), pl.col("ratio")
    rounds = _against_peers(records)
    is_late, elapsed = ratio > _LATE, _elapsed(records)
    ranks = rounds.group_by(RANK, maintain_order=True).agg(
        "ratio", lost=(gap - usual).filter(is_late).sum()
    )
    suspects = ranks.filter(pl.col("lost") > _MATTERS * elapsed).sort(RANK)
    # Other culprits are no measure of noise, but noise makes suspects too: keep the unsteady ones.
    steady = suspects.filter(pl.col("ratio").list.median() > _LATE)
    others = rounds.join(steady, RANK, how="anti")
    finding = Finding()
    spread = others.group_by(RANK).agg(off=(ratio - 1).abs().clip(0, 1).sum(), count=pl.len())
    totals = spread.select(pl.sum("off", "count")).row(0)
    shares = {(host, rank): rest for host, rank, *rest in spread.iter_rows()}
    for host, rank, ratios, _ in suspects.iter_rows():
        off, count = (a - b for a, b in zip(totals, shares.get((host, rank), (0, 0)), strict=True))
        late = [own for own in ratios if own > _LATE]
        # A rank that was late once and then caught up had only paused.
        is_lasting = len(late) >= _ROUNDS or (ranks.height > _LEAST_OTHERS and ratios[-1] > _LATE)
        if is_lasting and _chance(ratios, max(0.0, off) / max(1, count)) * ranks.height < _CHANCE:
            finding.culprits.append((host, rank))
            finding.evidence.append(
                f"rank {rank} took {median(late):.1f} times as long as its group to reach "
                f"{len(late)} of its calls"
            )
    stages = _slow_stages(records, finding.culprits, elapsed)
    culprits = finding.culprits + stages.culprits
    return Finding(
        finding.evidence + stages.evidence + _delays(rounds, culprits, elapsed), culprits
    )


def _chance(ratios: Sequence[float], noise: float) -> float:
    """That noise with a heavy tail makes a rank so late in so many rounds, so close together."""
    places = [at for at, ratio in enumerate(ratios) if ratio > _LATE]
    spanned = places[-1] - places[0] + 1
    if 2 * len(places) <= spanned:
        return 1.0
    late = [ratios[at] for at in places]
    # A slow rank is steadily slow, so its own unsteadiness is a measure of noise too.
    middle = median(late)
    scale = 2 * max(noise, fmean(min(1, abs(ratio / middle - 1)) for ratio in late), 1e-9)
    ways = math.comb(spanned, len(places)) * (len(ratios) - spanned + 1)
    odds = math.log(ways) + sum(2 * math.log(scale / (scale + ratio - 1)) for ratio in late)
    return math.exp(min(0.0, odds))


def _delays(rounds: pl.DataFrame, known: list[tuple[int, int]], elapsed: float) -> list[Evidence]:
    """The last rank to reach each round that was held up for long. Once may be only noise."""
    last = rounds.filter(pl.col("gap_us") == pl.max("gap_us").over(*ROUND, "sends", "part"))
    long = last.with_columns(by=pl.col("gap_us") - pl.col("usual")).filter(
        pl.col("ratio") > _LATE, pl.col("by") > 2 * _MATTERS * elapsed
    )
    rows = long.sort("by", *RANK, descending=True).unique(RANK, keep="first", maintain_order=True)
    return [
        f"rank {row['rank']} was late for collective {row['counter']} of its group, "
        f"{row['signature']}: it came last, {row['by']:,.0f} µs after the median rank"
        for row in rows.iter_rows(named=True)
        if (row["host"], row["rank"]) not in known
    ]


def _slow_stages(records: Probes, known: list[tuple[int, int]], elapsed: float) -> Finding:
    """A rank that computes far longer than each of those that it exchanges sends with."""
    gap = pl.col("gap_us")
    pairs = records.calls.filter(IS_SEND).select("communicator", *RANK).unique()
    # One long pause is noise, so a rank's longest does not count against it.
    totals = records.calls.group_by(RANK).agg(total=gap.sum(), steady=gap.sum() - gap.max())
    ends = pairs.join(totals, RANK)
    stages = (
        ends.join(ends, "communicator", suffix="_peer")
        .filter(pl.col("rank") != pl.col("rank_peer"))
        .group_by(RANK)
        .agg(pl.first("total", "steady"), peers=pl.max("total_peer"))
        .filter(pl.col("peers") > 0, pl.col("steady") > _SLOW_STAGE * pl.col("peers"))
        .filter(pl.col("total") - pl.col("peers") > _MATTERS * elapsed)
        .sort(RANK)
    )
    rows = [row for row in stages.iter_rows() if row[:2] not in known]
    evidence: list[Evidence] = [
        f"rank {rank} computed {total / peers:.1f} times as long as any rank that it exchanges "
        "sends with"
        for _, rank, total, _, peers in rows
    ]
    return Finding(evidence, [row[:2] for row in rows])


def unexplained(records: Probes) -> list[Evidence]:
    """CCL-D's own test: rounds far longer than earlier ones of the same kind."""
    rounds = _stretches(records).filter(pl.col("signature").str.contains(r"\d"))
    kind = ["communicator", "signature"]
    lengths = rounds.group_by(*kind, "counter").agg(pl.min("duration_us")).sort("counter")
    ratio = pl.col("duration_us") / pl.col("duration_us").first().over(kind)
    long = lengths.select(ratio.alias("ratio")).filter(
        pl.col("ratio").is_finite(), pl.col("ratio") > _UNEXPLAINED
    )
    if long.height < _ROUNDS:
        return []
    return [
        f"{long.height} collectives took up to {max(long['ratio']):.1f} times as long as the "
        "first of their kind"
    ]
