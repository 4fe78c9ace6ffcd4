"""The switches' data queues: heat maps by phase and by time, and lines for the hottest ports."""

import math
from collections.abc import Iterator, Sequence
from itertools import pairwise

import polars as pl

from spraylab.analysis.progress import end_of_run
from spraylab.analysis.queues import TOTAL, queue_samples, queues_by_phase, widest_interval
from spraylab.report.html import chart
from spraylab.report.html.chart import (
    TIME,
    Chart,
    Json,
    label,
)
from spraylab.report.sentences import Summary
from spraylab.report.text import some
from spraylab.runs.folder import Run

_MOST_PORTS = 36
_MOST_PHASES = 64
_MOST_LINES = 4
_HEAT_BINS = 120
_LINE_BINS = 400
_LIGHT_TO_DARK = [[0, "#f7f9fb"], [0.25, "#a9cfe6"], [0.6, "#2a7fb8"], [1, "#08254d"]]


def queue_charts(run: Run) -> Iterator[Chart]:
    """Nothing, if no sample found a queue."""
    samples = queue_samples(run)
    if samples.is_empty():
        return
    end = max(end_of_run(run), samples.select(pl.max("time_us")).item())
    if not queues_by_phase(run).is_empty():
        yield _by_phase(run, end)
    yield _by_time(run, samples, end)
    yield _hot_ports(run, samples, end)


def _by_phase(run: Run, end: float) -> Chart:
    queues, phases = queues_by_phase(run), run.summary["phases"]
    totals = dict(queues.group_by("phase").agg(pl.max("total")).iter_rows())
    begun = [n for n, phase in enumerate(phases) if phase["start_us"] is not None]
    deepest = sorted(totals, key=lambda n: (-totals[n], n))[:_MOST_PHASES]
    chosen = begun if len(begun) <= _MOST_PHASES else sorted(deepest)
    columns = pl.DataFrame(
        [(n, *(phases[n][key] for key in ("name", "start_us", "end_us"))) for n in chosen],
        {"phase": pl.Int64, "phase_name": pl.String, "start_us": pl.Float64, "end_us": pl.Float64},
        orient="row",
    )
    length = pl.col("end_us").fill_null(end) - pl.col("start_us")
    mean = _mean_kb(length / run.settings.sample_interval)
    cells = queues.join(columns, "phase").select("port", "phase", mean_queue_kb=mean)
    notes = [f"{chart.label(name)}<br>{_span(*span)}" for _, name, *span in columns.iter_rows()]
    edges = [n - 0.5 for n in range(len(chosen) + 1)]
    drawn = _heat_map(run, "phase", cells, columns, edges, notes)
    drawn.caption += " Dark cells show where more arrived than a port could send, as in an incast."
    drawn.caption += (
        f" Only {len(chosen)} of {len(begun):,} phases are drawn, again the deepest."
        * (len(chosen) < len(begun))
    )
    names = columns["phase_name"].to_list()
    ticks = chart.category_axis(names, -(-len(names) // 40))
    # Room for the names, which stand upright when they are many.
    ticks |= {"tickangle": 90, "tickfont": {"size": 10}} if len(names) > 12 else {}
    drawn.height += min(48, max(map(len, names))) * (5 if len(names) > 12 else 3)
    drawn.layout["xaxis"] = chart.axes("Phase", "", x_options=ticks)["xaxis"]
    return drawn


def _by_time(run: Run, samples: pl.DataFrame, end: float) -> Chart:
    columns, binned = _bins(run, samples, end, _HEAT_BINS)
    length = pl.col("end_us") - pl.col("start_us")
    count = (length / run.settings.sample_interval).round(3).ceil()
    cells = (
        binned.group_by("port", "start_us")
        .agg(pl.sum("weight"), TOTAL)
        .join(columns, "start_us")
        .select("port", "start_us", mean_queue_kb=_mean_kb(count))
    )
    phases = run.summary["phases"]
    notes = [f"{_span(*span)}<br>{_running(phases, *span)}" for span in columns.iter_rows()]
    return _heat_map(run, "time", cells, columns, [*columns["start_us"], end], notes)


def _hot_ports(run: Run, samples: pl.DataFrame, end: float) -> Chart:
    ranked = samples.group_by("port").agg(TOTAL).sort("total", "port", descending=[True, False])
    hot = {ranked["port"][0], *(phase["hot_port"] for phase in run.summary["phases"])}
    ports = [port for port in ranked["port"] if port in hot][:_MOST_LINES]
    own = samples.filter(pl.col("port").is_in(ports))
    columns, binned = _bins(run, own, end, _LINE_BINS)
    peaks = binned.group_by("port", "start_us").agg(peak_queue_kb=pl.max("queue_bytes") / 1e3)
    data = _with_zeros(peaks, ports, columns)
    others = " The others were each the hottest in some phase." * (len(ports) > 1)
    return Chart(
        "Queue at the hot port",
        f"{ports[0]} had the deepest queue on average over the run.{others} Each step is the "
        f"deepest sample in {columns['end_us'][0]:,.1f} µs.",
        data,
        chart.steps(data, "peak_queue_kb", "port", "kB"),
        chart.time_axes("Queue (kB)", end, data["peak_queue_kb"]) | {"showlegend": True},
        300,
    )


def _bins(
    run: Run, samples: pl.DataFrame, end: float, most: int
) -> tuple[pl.DataFrame, pl.DataFrame]:
    """Bins that cover the run, and the samples with the `start_us` of each one's bin."""
    # A bin holds a whole number of samples, even where they are furthest apart.
    widest = widest_interval(run)
    # A run that stalled long before it ended gives all that time one bin.
    last = samples.select(pl.max("time_us")).item()
    span = end if 4 * last > end else min(end, last + 2 * widest)
    width = widest * max(1, math.ceil(span / widest / (most - 1)))
    count = max(1, math.ceil(round(min(span + width, end) / width, 3)))
    starts = [number * width for number in range(count)]
    columns = pl.DataFrame(list(pairwise([*starts, end])), ["start_us", "end_us"], orient="row")
    # Sampling times are whole picoseconds, so one may fall just short of its bin's start.
    number = ((pl.col("time_us") + widest / 100) // width).cast(pl.Int64).clip(0, len(starts) - 1)
    return columns, samples.with_columns(start_us=pl.lit(columns["start_us"]).gather(number))


def _mean_kb(intervals: pl.Expr) -> pl.Expr:
    """Over so many sampling intervals. A sample stands for one, and an idle port leaves none."""
    return pl.col("total") / 1e3 / pl.max_horizontal("weight", intervals)


def _span(start: float, end: float | None) -> str:
    return f"from {start:,.1f} µs, never ended" if end is None else f"{start:,.1f} to {end:,.1f} µs"


def _running(phases: Sequence[Summary], start: float, end: float) -> str:
    names = [
        phase["name"]
        for phase in phases
        if phase["start_us"] is not None
        and phase["start_us"] < end
        and start < (math.inf if phase["end_us"] is None else phase["end_us"])
    ]
    return chart.label(some(names, 3)) or "no phase under way"


def _with_zeros(cells: pl.DataFrame, ports: Sequence[str], columns: pl.DataFrame) -> pl.DataFrame:
    """A row for every port in every column. The first of `columns` is its key in `cells`."""
    return (
        pl.DataFrame({"port": ports})
        .join(columns, how="cross", maintain_order="left_right")
        .join(cells, ["port", columns.columns[0]], how="left", maintain_order="left")
        .with_columns(pl.col(cells.columns[-1]).fill_null(0))
        .with_columns(pl.col(pl.Float64).round(3))
    )


def _heat_map(
    run: Run,
    by: str,
    cells: pl.DataFrame,
    columns: pl.DataFrame,
    edges: list[float],
    notes: list[str],
) -> Chart:
    depths = cells.group_by("port").agg(pl.max("mean_queue_kb"))
    deepest = depths.sort("mean_queue_kb", "port", descending=[True, False])["port"][:_MOST_PORTS]

    def by_far_end(port: str) -> tuple[str, int, int, int]:
        near, far = run.settings.topology.port_link(port)
        return far.role.value, far.number, near.number, far.plane

    ports = sorted(deepest, key=by_far_end)
    data = _with_zeros(cells, ports, columns)
    trace: Json = {
        "type": "heatmap",
        "x": edges,
        "y": list(map(label, ports)),
        "z": data["mean_queue_kb"].reshape((len(ports), -1)).to_list(),
        "zmin": 0,
        # A few frames must not look like a full queue.
        "zmax": max(*data["mean_queue_kb"], 4 * run.settings.full_frame / 1e3),
        "colorscale": _LIGHT_TO_DARK,
        "colorbar": {"title": {"text": "Mean queue (kB)", "side": "right"}, "thickness": 12},
        # page.js repeats this for every row, as `text`.
        "columnText": notes,
        "hovertemplate": "%{y}: %{z} kB<br>%{text}<extra></extra>",
    }
    rows = {"dtick": 1, "tickfont": {"size": 10}, "type": "category", "showgrid": False}
    rows["autorange"] = "reversed"
    which = f"Of {depths.height:,} ports that had a queue, the {len(ports)} deepest are drawn."
    return Chart(
        f"Queues by port and {by}",
        "The data that waited at each switch port, on average. "
        + (which if len(ports) < depths.height else "No sample found a queue at any other."),
        data,
        [trace],
        chart.axes(TIME, "Port (from-to)", x_options={"showgrid": False}, y_options=rows),
        130 + 13 * max(8, len(ports)),
    )
