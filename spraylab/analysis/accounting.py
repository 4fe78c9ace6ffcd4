"""Checks that every frame went somewhere, from the counters at both ends of every link."""

from collections import Counter

from spraylab.runs.folder import Run
from spraylab.values.records import DROP_COUNTERS


def unexplained_frames(run: Run) -> dict[str, int]:
    """The links and switches that frames entered, and neither left nor were counted as dropped."""
    ports = {row["port"]: row for row in run.table("links").fill_null(0).iter_rows(named=True)}
    missing: Counter[str] = Counter()
    for name, row in ports.items():
        near, far = name.split("-")
        missing[name] = row["tx"] - ports.get(f"{far}-{near}", {"rx": 0})["rx"]
        if not near.startswith("h"):
            missing[near] += row["rx"] - row["tx"] - sum(row[reason] for reason in DROP_COUNTERS)
    return {place: abs(count) for place, count in missing.items() if count}


def drops(run: Run) -> dict[str, int]:
    """Frames of every kind, by the reason that they were dropped."""
    totals = run.table("links").select(DROP_COUNTERS).sum().row(0, named=True)
    return {reason.removeprefix("drop_"): count for reason, count in totals.items()}
