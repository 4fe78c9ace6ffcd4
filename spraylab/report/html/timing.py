"""Charts against time: goodput, completion times and plug-ins' series."""

from collections import Counter
from collections.abc import Iterator, Sequence

import polars as pl

from spraylab.analysis.columns import COMPLETION_TIME
from spraylab.analysis.goodput import goodput_by_plane
from spraylab.analysis.progress import end_of_run, planned_messages
from spraylab.report.html import chart
from spraylab.report.html.chart import (
    COLOURS,
    FAULT,
    PALETTE,
    TIME,
    Chart,
)
from spraylab.runs.folder import Run

_MOST_SHADED_OUTAGES = 64
_MOST_LINES = 32
_MOST_POINTS = 200
_MOST_SERIES = 4


def goodput_chart(run: Run) -> Chart | None:
    """Each plane's goodput to the end of the run, with the faults marked."""
    bins = goodput_by_plane(run)
    if bins.is_empty():
        return None
    data = bins.select("plane", "start_us", "end_us", goodput_gbps="gbps")
    data = data.with_columns(pl.col(pl.Float64).round(3))
    stopped, end = end_of_run(run), data["end_us"][-1]
    faults = run.summary["faults"]
    marks = [] if run.summary["completed"] else [(stopped, "run stopped")]
    marks += [(fault["at_us"], f"{fault['kind']} {fault['target']}") for fault in faults]
    marks += [(f["until_us"], f"end of {f['kind']} {f['target']}") for f in faults if f["until_us"]]
    marks = [mark for mark in marks if mark[0] <= stopped]
    layout = chart.time_markers(marks, end=end)
    flaps = {(o["at_us"], o["until_us"]) for f in faults if f["outages"][1:] for o in f["outages"]}
    layout["shapes"] += [chart.band(*span, FAULT) for span in sorted(flaps)[:_MOST_SHADED_OUTAGES]]
    named = data.with_columns(plane=pl.format("plane {}", "plane"))
    caption = "Goodput is the rate at which useful data arrived, here summed over all hosts. "
    caption += "Fabric time is the clock of the modelled network."
    if len(layout["annotations"]) < len({time for time, _ in marks}):
        caption += " Dotted lines with no label are where some other faults began or ended."
    if flaps:
        drawn = f", of which {_MOST_SHADED_OUTAGES} are drawn" * (len(flaps) > _MOST_SHADED_OUTAGES)
        caption += f" A flapping link was down in the shaded stretches{drawn}."
    if (last := max(data.filter(pl.col("goodput_gbps") > 0)["end_us"], default=end)) < end / 4:
        caption += f" Nothing arrived after {last:,.1f} µs; drag across that part to zoom in."
    return Chart(
        "Goodput by plane",
        caption,
        data,
        chart.steps(named, "goodput_gbps", "plane", "Gb/s"),
        chart.time_axes("Goodput (Gb/s)", 1.01 * end, data["goodput_gbps"]) | layout,
        max(230 + layout["margin"]["t"], 80 + 20 * run.settings.topology.planes),
    )


def flow_times(flows: pl.DataFrame, name: str, planned: int = 0) -> pl.DataFrame:
    """The distribution of these messages' completion times, as at most some hundred points.

    `planned` also counts the messages that were never posted, which have no row in `flows`.
    """
    times = flows.select(time_us=COMPLETION_TIME).drop_nulls().sort("time_us")
    times = times.with_columns(delivered=pl.int_range(1, pl.len() + 1))
    origin = pl.DataFrame({"time_us": [0.0], "delivered": [0]})
    points = origin.vstack(chart.downsampled(times, _MOST_POINTS - 1))
    planned = max(planned, flows.height)
    return points.with_columns(
        planned=pl.lit(planned, pl.Int64),
        percent=pl.col("delivered") * 100 / max(1, planned),
        of=pl.lit(name),
    ).head(points.height if planned else 0)


def distribution_chart(parts: list[pl.DataFrame], order: Sequence[str] = ()) -> Chart | None:
    """A line for each part from `flow_times`. `order` fixes their colours."""
    parts = [part for part in parts if part.height]
    if not parts:
        return None
    data = pl.concat(parts)
    traces = chart.lines(data, "time_us", "percent", "of", "hv", order)
    longest = data.select(pl.max("time_us")).item() * 1.05 or 1.0
    for trace, part in zip(traces, data.partition_by("of"), strict=True):
        delivered, planned = part.select("delivered", "planned").row(-1)
        if delivered < planned:
            trace["name"] += f" ({delivered:,} of {planned:,} arrived)"
            trace |= {"x": [*trace["x"], longest], "y": [*trace["y"], trace["y"][-1]]}
        trace |= {"mode": "lines", "hovertemplate": "%{y}% within %{x} µs"}
    return Chart(
        "Completion times of messages",
        "The time from posting a message until all of it had arrived. A line stays below 100% if "
        "some messages never arrived, or were never posted.",
        data.select(
            series="of",
            completion_time_us=pl.col("time_us").round(3),
            messages_delivered="delivered",
            messages_planned="planned",
            delivered_percent=pl.col("percent").round(3),
        ),
        traces,
        chart.axes(
            "Completion time (µs)",
            "Messages delivered (%)",
            x_options={"range": [0, longest]},
            y_options={"range": [-3, 103]},
        )
        | {"showlegend": True},
        max(340, 80 + 20 * len(traces)),
    )


def completion_chart(run: Run) -> Chart | None:
    """By phase, or by job where the phases are too many to tell apart."""
    flows, phases = run.table("flows"), run.summary["phases"]
    key = "name" if len(phases) <= len(PALETTE) else "job"
    jobs = len(run.summary["jobs"]) > 1 and key == "name"
    names = [f"{phase['job']}: {phase[key]}" if jobs else phase[key] for phase in phases]
    planned = Counter[str]()
    for name, count in zip(names, planned_messages(run), strict=True):
        planned[name] += count
    named = flows.with_columns(of=pl.Series(names).gather(flows["phase"]))
    groups = named.partition_by("of", as_dict=True)
    drawn = [name for name in planned if planned[name]]
    parts = [
        flow_times(groups.get((n,), flows.clear()), n, planned[n]) for n in drawn[:_MOST_LINES]
    ]
    if result := distribution_chart(parts, list(planned)):
        result.caption += " There is a line for each job." * (key == "job")
        result.caption += f" Only the first {_MOST_LINES} are drawn." * (len(drawn) > _MOST_LINES)
    return result


def series_charts(run: Run) -> Iterator[Chart]:
    """A chart for each of the first few names that plug-ins logged."""
    series = run.table("series").filter(pl.col("value").is_finite())
    label = pl.format("h{} to h{}", "host", "peer")
    if "queue_pair" in series.columns:
        label = pl.format("{}, queue pair {}", label, "queue_pair")
    for (name,), own in list(series.group_by("name", maintain_order=True))[:_MOST_SERIES]:
        named = own.with_columns(connection=label)
        parts = named.partition_by("connection")[: len(COLOURS)]
        data = pl.concat(chart.downsampled(part, 2 * _MOST_POINTS) for part in parts)
        yield Chart(
            f"Logged by a plug-in: {name}",
            f"For the first {len(parts)} connections to log it. The series table has them all.",
            data.select("connection", "time_us", "plane", "ev", "value"),
            chart.lines(data, "time_us", "value", "connection", "hv"),
            chart.axes(TIME, f"{chart.label(name)} (as logged)"),
        )
