"""Lab 7: receiver credit, as the two halves of a congestion plug-in."""

import polars as pl

from spraylab import api
from spraylab.teaching.lab import Lab, Work
from spraylab.teaching.task import Figures, Task

# One link's kB in a base RTT, and the µs that four full packets take on it.
_BDP_KB, _GRANT_US = 117.5, 1.36
_SETTLED_US = 100


def _measure(run: api.Run) -> Figures:
    packets, time = run.table("packets"), pl.col("time_us")
    late = packets.filter(
        pl.col("event").is_in(["trimmed", "trimmed_last_hop"]), time > _SETTLED_US
    )
    return {
        "late_trims_percent": 100 * late.height / max(1, run.summary["packets"]["data"]),
        "unfairness": 1 - (run.summary["phases"][0]["fairness"] or 0),
        "grants_missing": packets.filter(host=0, kind="control", event="sent").is_empty(),
    }


def _build(work: Work, task: Task) -> str:
    own = work.keys(
        "scenario.yaml", "congestion", settings=[f"congestion={work.folder / 'credit.py'}"]
    )
    return work.try_design(task, _measure, **own)


def _derive(work: Work, known: Figures) -> Figures:
    return {"first_burst_kb": _BDP_KB * known["senders"], "turn_us": _GRANT_US * known["senders"]}


LAB = Lab("7-credit", _build, _derive)
