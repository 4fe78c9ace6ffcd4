"""A sweep's table, for the terminal."""

import math
from collections import Counter
from typing import Any

from rich.console import Console

from spraylab.analysis.sweeps import STATUSES
from spraylab.report.text import Listing, plain, render
from spraylab.runs.sweep import Sweep

_MOST_REASONS = 5
_FILE_WIDTH = 500


def print_sweep(sweep: Sweep, console: Console) -> None:
    if not console.is_terminal:
        # A file has no edge at which to fold a heading.
        console.width = _FILE_WIDTH
    console.print(render(sweep_listing(sweep)))
    points = sweep.table("points")
    reasons = Counter(points.select("status", "reason").drop_nulls().iter_rows())
    for (status, reason), count in reasons.most_common(_MOST_REASONS):
        console.print(plain(f"{count} {status}: {reason}", "red"), soft_wrap=True)
    if len(reasons) > _MOST_REASONS:
        console.print(plain("points.csv has the other reasons."))
    summaries = [point["summary"] for point in sweep.outcomes() if point["summary"]]
    warnings = Counter(text for summary in summaries for text in set(summary["warnings"]))
    for text in sorted(warnings, key=lambda text: (-warnings[text], text))[:_MOST_REASONS]:
        line = f"Warning, in {warnings[text]} of {len(summaries)} runs: {text}."
        console.print(plain(line, "yellow"), soft_wrap=True)
    if pending := points.filter(status="pending").height:
        console.print(plain(f"{pending} runs are still to do; run the same command to resume."))
    console.print(plain(f"Results: {sweep.path}"), soft_wrap=True)


def sweep_listing(sweep: Sweep) -> Listing:
    means, metrics = sweep.table(), sweep.facts["metrics"]
    axes = means.columns[: len(sweep.facts["axes"])]
    rows = [
        [
            *(row[axis] for axis in axes),
            f"{row['finished']} of {sum(row[status] for status in STATUSES)}",
            *(_estimate(row, metric) for metric in metrics),
        ]
        for row in means.iter_rows(named=True)
    ]
    return Listing("Means, with 95% confidence intervals", [*axes, "finished", *metrics], rows)


def _estimate(row: dict[str, Any], metric: str) -> str:
    text = format_estimate(row[metric], row[f"{metric}_ci95"])
    count = row[f"{metric}_n"]
    return f"{text} (of {count})" if 0 < count < row["finished"] else text


def format_estimate(mean: float | None, interval: float | None) -> str:
    if mean is None:
        return "-"
    digits = max(0, 2 - math.floor(math.log10(max(abs(mean), interval or 0) or 100)))
    if interval and interval > abs(mean) * 1e-5:
        # Only runs that agree may read as ± 0.
        digits = max(digits, -math.floor(math.log10(interval)))
    return f"{mean:,.{digits}f}" + ("" if interval is None else f" ± {interval:,.{digits}f}")
