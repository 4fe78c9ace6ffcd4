"""The report that compares several runs, or the combinations of a sweep."""

import os
import re
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import polars as pl
import yaml

from spraylab.analysis.goodput import goodput_by_plane
from spraylab.report import sentences
from spraylab.report.html import timing
from spraylab.report.html.chart import COLOURS, TIME, Chart, axes, label, lines, numbered
from spraylab.report.html.page import Page
from spraylab.report.sweeps import format_estimate, sweep_listing
from spraylab.report.text import Listing
from spraylab.runs.folder import Run
from spraylab.runs.sweep import Sweep
from spraylab.scenario.expectations import figure
from spraylab.scenario.experiment import Experiment
from spraylab.scenario.plugins import SHELVES

_MOST_BARS = 200
_HASH_DIGITS = 12
_FIGURES = (
    "completion_us", "flow_completion_us.p50", "flow_completion_us.p99", "packets.retransmitted",
    "packets.trimmed", "packets.lost", "paths_marked_bad",
)  # fmt: skip
_UNITS = {"_us": "µs", "_gbps": "Gb/s", "_gbytes_s": "GB/s", "bytes": "bytes", "queue": "bytes"}


def write_runs(runs: Sequence[Run], path: Path) -> None:
    paths = [run.path.absolute() for run in runs]
    shared = Path(os.path.commonpath([own.parent for own in paths]))
    named = {str(own.relative_to(shared)): run for own, run in zip(paths, runs, strict=True)}
    times = {name: run.summary["completion_us"] for name, run in named.items()}
    good = all(sentences.is_good(run.summary) for run in runs)
    page = Page(f"{len(named)} runs compared", _ranking(times), good)
    for name, run in named.items():
        page.paragraphs((f"{name}: {line}" for line in sentences.problems(run.summary)), "warning")
    page.heading("Results")
    data = pl.DataFrame({"run": list(times), "completion_us": list(times.values())})
    page.chart(_bar_chart(data, ["run"], "completion_us", "A run that did not finish has no bar."))
    faults = max(len(run.summary["faults"]) for run in runs)
    keys = [*_FIGURES, *(f"faults.{index}.failover_us" for index in range(faults))]
    rows = [[key, *(_shown(r, key) for r in named.values())] for key in keys]
    page.table(Listing("Figures", ["", *named], rows))
    page.chart(_goodput_chart(named))
    flows = [timing.flow_times(run.table("flows"), name) for name, run in named.items()]
    page.chart(timing.distribution_chart(flows, list(named)))
    page.heading("How the runs were made")
    page.paragraphs(f"{name}: {sentences.method(run.summary)}" for name, run in named.items())
    page.table(_differences(named))
    page.write(path)


def _shown(run: Run, key: str) -> float | str | None:
    value = figure(run.summary, key)
    return value if value is None or "_us" in key else f"{value:,.0f}"


def _combination(row: Mapping[str, Any], names: Sequence[str]) -> str:
    """A bare value says little without its key."""
    return ", ".join(
        row[n]
        if n == "run" or (re.search("[A-Za-z]{3}", row[n]) and row[n] not in ("true", "false"))
        else f"{n}={row[n]}"
        for n in names
    )


def _ranking(times: Mapping[str, float | None]) -> str:
    done = sorted((time, name) for name, time in times.items() if time is not None)
    rest = f"; {len(times) - len(done)} did not finish" * (len(done) < len(times))
    if not done:
        return "No run finished."
    (best, first), (worst, last) = done[0], done[-1]
    if best == worst:
        return f"{first if len(done) == 1 else 'All that finished'} took {best:,.1f} µs{rest}."
    return f"{first} was fastest, at {best:,.1f} µs, and {last} slowest, at {worst:,.1f} µs{rest}."


def _goodput_chart(runs: Mapping[str, Run]) -> Chart | None:
    data = pl.concat(
        goodput_by_plane(run, Experiment(run.scenario))
        .group_by("time_us", maintain_order=True)
        .agg(pl.sum("gbps"))
        .with_columns(run=pl.lit(name))
        for name, run in runs.items()
    )
    if data.is_empty():
        return None
    return Chart(
        "Goodput",
        "Payload placed in memory, summed over all hosts and planes.",
        data,
        lines(data, "time_us", "gbps", "run", order=list(runs)),
        axes(TIME, "Goodput (Gb/s)", y_options={"rangemode": "tozero"}),
    )


def _differences(runs: Mapping[str, Run]) -> Listing:
    settings = [_settings(run) for run in runs.values()]
    keys = dict.fromkeys(key for own in settings for key in own)
    rows = [[key, *(own.get(key) for own in settings)] for key in keys]
    differing = [row for row in rows if len(set(row[1:])) > 1]
    return Listing("Settings that differ", ["", *runs], differing or [["none"]])


def _settings(run: Run) -> dict[str, str]:
    """With the hashes, since a file can change and keep its name."""
    named = {key: getattr(run.scenario, key) for key in SHELVES}
    hashes = {key: value[:_HASH_DIGITS] for key, value in _flat(run.facts["sha256"], "sha256.")}
    return dict(_flat(run.scenario.model_dump(exclude_none=True) | named)) | hashes


def _flat(value: object, prefix: str = "") -> Iterator[tuple[str, str]]:
    items = value if isinstance(value, list) else []
    if isinstance(value, dict) or any(isinstance(item, dict) for item in items):
        for key, item in value.items() if isinstance(value, dict) else enumerate(items):
            yield from _flat(item, f"{prefix}{key}.")
    elif value != []:
        yield prefix[:-1], str(value)[:200]


def write_sweep(sweep: Sweep, path: Path) -> None:
    facts, means, points = sweep.facts, sweep.table(), sweep.table("points")
    names, metrics = means.columns[: len(facts["axes"])], facts["metrics"]
    finished = points.filter(status="finished").height
    verdict = f"{finished} of {points.height} runs finished{_extremes(means, names, metrics[0])}."
    page = Page(facts["description"] or facts["name"], verdict, finished == points.height)
    reasons = Counter(points.select("status", "reason").drop_nulls().iter_rows()).most_common(8)
    page.paragraphs((f"{n} {status}: {reason}" for (status, reason), n in reasons), "warning")
    page.heading("Results")
    caption = "Means over the runs that finished, with 95% confidence intervals."
    for metric in metrics:
        page.chart(
            _bar_chart(means.select(*names, metric, f"{metric}_ci95"), names, metric, caption)
        )
    page.table(sweep_listing(sweep))
    page.heading("How the sweep was made")
    seeds = points["seed"].n_unique()
    page.paragraphs([f"Simulated by spraylab {facts['spraylab']}, with {seeds} seeds each."])
    grid = {key: facts[key] for key in ("scenario", "settings", "axes")}
    page.source("The grid", yaml.safe_dump(grid, sort_keys=False, allow_unicode=True))
    page.write(path)


def _extremes(means: pl.DataFrame, names: list[str], metric: str) -> str:
    ranked = means.drop_nulls(metric).sort(metric)
    if ranked.height < 2:
        return ""
    low, high = (
        format_estimate(row[metric], row[f"{metric}_ci95"]) + f" for {_combination(row, names)}"
        for row in (ranked.row(0, named=True), ranked.row(-1, named=True))
    )
    return f"; {metric} ranges from {low} to {high}"


def _bar_chart(data: pl.DataFrame, names: list[str], metric: str, caption: str) -> Chart:
    caption += f" Only the first {_MOST_BARS}." * (data.height > _MOST_BARS)
    rows: list[dict[str, Any]] = data.head(_MOST_BARS).to_dicts()
    kinds = list(dict.fromkeys(row[names[-1]] if len(names) > 1 else "" for row in rows))
    trace = {
        "type": "bar",
        "orientation": "h",
        "x": [row[metric] for row in rows],
        "error_x": {
            "array": [row.get(f"{metric}_ci95") for row in rows],
            "color": "#444",
            "visible": any(row.get(f"{metric}_ci95") for row in rows),
        },
        "marker": {
            "color": [
                COLOURS[kinds.index(row[names[-1]]) % 5 if len(names) > 1 else 0] for row in rows
            ]
        },
        "hoverinfo": "x",
    }
    unit = next((unit for word, unit in _UNITS.items() if word in metric), "count or ratio")
    if metric.startswith(("packets.", "drops.")):
        unit = "packets"
    ticks = numbered([_combination(row, names) for row in rows])
    layout = axes(f"{label(metric)} ({unit})", "", y_options=ticks | {"autorange": "reversed"})
    return Chart(metric, caption, data, [trace], layout, 90 + 24 * max(2, len(rows)))
