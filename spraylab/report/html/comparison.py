"""The report that compares several runs. It ranks only those that are alike."""

import os
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path

import polars as pl

from spraylab.analysis.goodput import goodput_by_plane
from spraylab.analysis.progress import planned_messages
from spraylab.base.errors import counted
from spraylab.formats.units import format_size
from spraylab.report import listings, quantities, sentences
from spraylab.report.html import timing
from spraylab.report.html.chart import COLOURS, TIME, Chart, axes, category_axis, lines
from spraylab.report.html.page import Page
from spraylab.report.sweeps import listed
from spraylab.report.text import Listing, shortened
from spraylab.runs.folder import Run
from spraylab.scenario.expectations import figure
from spraylab.studies.aspects import UNLIKE, Aspect
from spraylab.studies.comparison import Difference, describe_fault, differences, groups
from spraylab.studies.sweep.tables import rounded

_FIGURES = (
    "completion_us", "flow_completion_us.p50", "flow_completion_us.p99", "bytes.delivered",
    "packets.retransmitted", "packets.trimmed", "packets.lost", "paths_marked_bad",
)  # fmt: skip
_ASPECTS: tuple[Aspect, ...] = ("work", "faults", "fabric", "policy", "engine", "seed")
# What it means for a ranking that its runs differ in these.
_CAVEATS: dict[Aspect, str] = {
    "fabric": "did not all run on the same fabric, so their times compare the hardware too",
    "engine": "were not all made by the same engine, switch and release, which can change a time",
    "seed": "do not all have the same seed, so part of the difference may be chance",
}

Runs = Mapping[str, Run]


def write_runs(runs: Sequence[Run], path: Path) -> None:
    """Each run is named by the part of its folder's path that the others do not share."""
    paths = [run.path.absolute() for run in runs]
    shared = Path(os.path.commonpath([own.parent for own in paths]))
    named = {str(own.relative_to(shared)): run for own, run in zip(paths, runs, strict=True)}
    grouped = [{name: named[name] for name in names} for names in groups(named)]
    found = differences(list(runs))
    good = len(grouped) == 1 and all(sentences.is_good(run.summary) for run in runs)
    page = Page(f"{len(named)} runs compared", _headline(grouped, found), good)
    if len(grouped) > 1:
        page.paragraphs(_groups(grouped), "warning")
    page.paragraphs((line for group in grouped for line in _warnings(group)), "warning")
    for name, run in named.items():
        page.paragraphs((f"{name}: {line}" for line in sentences.problems(run.summary)), "warning")
    page.heading("What differs")
    _add_differences(page, named, found)
    page.heading("Results")
    for number, group in enumerate(grouped, 1):
        suffix = f" in group {number}" * (len(grouped) > 1)
        page.charts(_ranking_chart(group, list(named), suffix))
    rows = [[str(quantities.metric(key)), *(_shown(run, key) for run in runs)] for key in _FIGURES]
    page.tables(Listing("Figures", ["", *named], rows))
    if faults := _fault_rows(runs):
        page.tables(Listing("Faults", ["", *named], faults))
    page.tables(*listings.values(*runs, names=list(named)))
    page.charts(_goodput_chart(named))
    flows = [
        timing.flow_times(run.table("flows"), name, sum(planned_messages(run)))
        for name, run in named.items()
    ]
    page.charts(timing.distribution_chart(flows, list(named)))
    page.heading("How the runs were made")
    page.paragraphs(f"{name}: {sentences.method(run.summary)}" for name, run in named.items())
    page.write(path)


def _aspects(found: Sequence[Difference]) -> list[Aspect]:
    present = {one.aspect for one in found if not one.is_derived}
    return [aspect for aspect in _ASPECTS if aspect in present]


def _headline(grouped: Sequence[Runs], found: Sequence[Difference]) -> str:
    if len(grouped) == 1:
        return _ranking(grouped[0])
    unlike = " and ".join(aspect for aspect in _aspects(found) if aspect in UNLIKE)
    if all(len(group) == 1 for group in grouped):
        return f"These runs are not ranked, since they differ in their {unlike}."
    return (
        f"These runs fall into {len(grouped)} groups that differ in their {unlike}, "
        "and are ranked only within a group."
    )


def _groups(grouped: Sequence[Runs]) -> Iterator[str]:
    ranks_some = any(len(group) > 1 for group in grouped)
    for number, group in enumerate(grouped, 1):
        first = next(iter(group.values()))
        count = len(first.scenario.faults)
        text = f"Group {number}: " * ranks_some + f"{listed(list(group))} ran {_work(first)}, "
        text += f"with {count or 'no'} fault{'s' * (count > 1)}."
        yield f"{text} {_ranking(group)}" if len(group) > 1 else text


def _work(run: Run) -> str:
    items = [f"{item['name']} on {item['ranks']:,} ranks" for item in run.summary["traffic"]]
    size = format_size(run.summary["bytes"]["offered"])
    return f"{listed(list(dict.fromkeys(items)))} ({size} over the fabric)"


def _ranked(group: Runs) -> dict[str, float]:
    """The completion times that can be believed, fastest first."""
    times = [
        (run.summary["completion_us"], name)
        for name, run in group.items()
        if run.summary["completed"] and run.summary["trusted"]
    ]
    return {name: time for time, name in sorted(times)}


def _ranking(group: Runs) -> str:
    """Of runs that did the same work under the same faults."""
    times = _ranked(group)
    unfinished = sum(not run.summary["completed"] for run in group.values())
    untrusted = len(group) - len(times) - unfinished
    rest = f"; {unfinished} did not finish" * bool(unfinished)
    rest += f"; {untrusted} finished with timing that is not trusted" * bool(untrusted)
    if not times:
        return f"No run can be ranked{rest}."
    (first, best), *_ = times.items()
    *_, (last, worst) = times.items()
    if len(times) == 1:
        return f"{first} took {best:,.1f} µs{rest}."
    if best == worst:
        return f"{listed(list(times))} each took {best:,.1f} µs{rest}."
    aspects = _aspects(differences([group[name] for name in times]))
    if not _is_contest(aspects):
        cause = f"differ only in {listed(list(aspects))}" if aspects else "have the same settings"
        return f"The runs {cause}, and took from {best:,.1f} to {worst:,.1f} µs{rest}."
    return f"{first} was fastest, at {best:,.1f} µs, and {last} slowest, at {worst:,.1f} µs{rest}."


def _is_contest(aspects: Sequence[Aspect]) -> bool:
    """Another seed or engine repeats an experiment, and has no winner."""
    return "policy" in aspects or "fabric" in aspects


def _warnings(group: Runs) -> Iterator[str]:
    names = list(_ranked(group))
    aspects = _aspects(differences([group[name] for name in names]))
    for aspect in aspects if _is_contest(aspects) else ():
        if aspect in _CAVEATS:
            yield f"{listed(names)} {_CAVEATS[aspect]}."


def _add_differences(page: Page, runs: Runs, found: Sequence[Difference]) -> None:
    aspects = _aspects(found)
    same = [aspect for aspect in _ASPECTS if aspect not in aspects]
    said = [f"The runs differ in {listed(list(aspects))}."] * bool(aspects)
    page.paragraphs([" ".join(said + [f"They have the same {listed(list(same))}."] * bool(same))])
    main = [one for a in aspects for one in found if one.aspect == a and not one.is_derived]
    # A long value loses its middle, since a path's end says most.
    if rows := [[d.key, d.aspect, *(v and shortened(v, 30, 30) for v in d.values)] for d in main]:
        page.tables(Listing("Settings that differ", ["", "Changes", *runs], rows))
    if rest := [one for one in found if one not in main and one.key != "description"]:
        text = (f"{one.key}: {', '.join(value or '-' for value in one.values)}" for one in rest)
        page.source(
            "Settings that only follow from others, or choose what is recorded", "\n".join(text)
        )


def _shown(run: Run, key: str) -> float | str | None:
    if key == "completion_us" and not run.summary["completed"]:
        return "did not finish"
    value = figure(run.summary, key)
    return value if value is None or "_us" in key else f"{value:,.0f}"


def _fault_rows(runs: Sequence[Run]) -> list[list[object]]:
    """A row is one fault, wherever in its scenario each run lists it."""
    rows: dict[str, list[object]] = {}
    for column, run in enumerate(runs, 1):
        for spec, report in zip(run.scenario.faults, run.summary["faults"], strict=True):
            name = describe_fault(spec)
            row = rows.setdefault(name, [name, *["not in this run"] * len(runs)])
            lost, failover = report["packets_lost"], report["failover_us"]
            effects = [] if lost is None else [f"{counted(lost, 'packet')} lost"]
            effects += [] if failover is None else [f"failover in {failover:,.1f} µs"]
            effects += ["not all repaired"] * bool(report["packets_unrepaired"])
            row[column] = ", ".join(effects) or "in this run"
    return list(rows.values())


def _ranking_chart(group: Runs, order: list[str], suffix: str) -> Chart | None:
    times = _ranked(group)
    if len(times) < 2:
        return None
    title = str(quantities.metric("completion_us"))
    trace = {
        "type": "bar",
        "orientation": "h",
        "x": list(times.values()),
        "text": [f"{time:,.1f}" for time in times.values()],
        "textposition": "outside",
        "cliponaxis": False,
        "marker": {"color": [COLOURS[order.index(name) % len(COLOURS)] for name in times]},
        "hoverinfo": "x",
    }
    caption = "The same work under the same faults. Each bar is one run; a sweep over several "
    caption += "seeds shows whether a difference is more than chance."
    if len(times) < len(group):
        caption += " A run that did not finish, or is not trusted, has no bar."
    return Chart(
        f"Completion time{suffix}",
        caption,
        pl.DataFrame({"Run": list(times), title: list(times.values())}),
        [trace],
        axes(title, "", y_options=category_axis(list(times)) | {"autorange": "reversed"}),
        90 + 28 * len(times),
    )


def _goodput_chart(runs: Runs) -> Chart | None:
    data = pl.concat(
        goodput_by_plane(run)
        .group_by("time_us", maintain_order=True)
        .agg(pl.sum("gbps"))
        .with_columns(run=pl.lit(name))
        for name, run in runs.items()
    )
    if data.is_empty():
        return None
    headings = {"run": "Run", "time_us": TIME, "gbps": "Goodput (Gb/s)"}
    return Chart(
        "Goodput",
        "Payload placed in memory, summed over all hosts and planes.",
        rounded(data.select(*headings).rename(headings)),
        lines(data, "time_us", "gbps", "run", order=list(runs)),
        axes(TIME, headings["gbps"], y_options={"rangemode": "tozero"}),
    )
