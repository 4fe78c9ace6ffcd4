"""CCL-D's own rules (arXiv 2605.04478), as a public reimplementation of it states them.

Its timers are scaled to runs of a few rounds. A job has hung if it did not finish. The baseline
of a kind of call is the mean of its rounds in the same job without faults, and every round is a
window of its own. All ranks of a round are compared, as in a ring.
"""

from collections import Counter

import polars as pl

from spraylab import api

_ROUND = ["communicator", "counter"]
_KIND = ["communicator", "signature"]
_SLOW = 3
_FLAGS = 2


def diagnose(run: api.Run, healthy: api.Run) -> tuple[str, list[int]]:
    """The verdict, and the hosts that are blamed."""
    probes = run.table("probes")
    verdict, hosts = _slowdown(probes, healthy) if run.summary["completed"] else _hang(probes)
    return verdict, sorted(set(hosts))


def _hang(probes: pl.DataFrame) -> tuple[str, list[int]]:
    stuck = probes.filter(pl.col("counter") > 0, pl.col("duration_us").is_null())
    if stuck.is_empty():
        return "undetermined", []
    group, counter = stuck.sort("counter", "communicator").select(_ROUND).row(0)
    own = probes.filter(communicator=group, counter=counter)
    if lagging := set(probes.filter(communicator=group)["host"]) - set(own["host"]):
        return "not-entered", list(lagging)
    if finished := own.drop_nulls("duration_us")["host"].to_list():
        return "inconsistent", finished
    signature, votes = Counter(own["signature"]).most_common(1)[0]
    if votes < own.height:
        odd = own.filter(pl.col("signature") != signature) if 2 * votes > own.height else own
        return "inconsistent", odd["host"].to_list()
    return "hardware", own.sort(pl.col("sends") + pl.col("receives"))["host"].head(1).to_list()


def _rounds(probes: pl.DataFrame) -> pl.DataFrame:
    time = pl.col("duration_us")
    calls = probes.filter(pl.col("counter") > 0).group_by(*_KIND, "counter")
    return calls.agg(longest=time.max(), spread=time.max() - time.min())


def _slowdown(probes: pl.DataFrame, healthy: api.Run) -> tuple[str, list[int]]:
    bases = _rounds(healthy.table("probes")).group_by(_KIND).agg(base=pl.mean("longest"))
    rounds = _rounds(probes).join(bases, _KIND)
    flagged = rounds.filter(pl.col("longest") - pl.col("base") > _SLOW * pl.col("base"))
    if flagged.height < _FLAGS:
        return "healthy", []
    worst = flagged.sort("spread", *_ROUND).row(-1, named=True)
    own = probes.filter(communicator=worst["communicator"], counter=worst["counter"])
    late = own.sort("duration_us")["host"][0]
    slow = own.sort(pl.mean_horizontal("send_gbps", "receive_gbps"), nulls_last=True)["host"][0]
    share = worst["spread"] / (worst["longest"] - worst["base"])
    if share > 0.6:
        return "computation-slow", [late]
    return ("communication-slow", [slow]) if share < 0.4 else ("mixed-slow", [late, slow])
