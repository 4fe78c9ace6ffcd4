"""Charts against time: goodput, what each rank was doing, completion times and plug-ins' series."""

from collections import defaultdict
from collections.abc import Iterator, Sequence

import polars as pl

from spraylab.analysis.goodput import goodput_by_plane
from spraylab.report.html.chart import (
    COLOURS,
    TIME,
    Chart,
    Json,
    axes,
    label,
    lines,
    moments,
    numbered,
    thinned,
)
from spraylab.runs.folder import Run
from spraylab.scenario.experiment import Experiment

_MOST_MARKED_FAULTS = 8
_MOST_MARKED_OUTAGES = 6
_MOST_RANKS = 48
_MOST_BARS = 3000
_MOST_POINTS = 200
_MOST_SERIES = 4


def goodput_chart(run: Run, experiment: Experiment) -> Chart | None:
    data = goodput_by_plane(run, experiment)
    if data.is_empty():
        return None
    data = data.with_columns(plane=pl.format("plane {}", "plane"))
    end = data["time_us"][-1]
    marks = [
        (time, text)
        for fault in run.summary["faults"][:_MOST_MARKED_FAULTS]
        for number, outage in enumerate(fault["outages"][:_MOST_MARKED_OUTAGES])
        for time, text in (
            (outage["at_us"], "down again" if number else f"{fault['kind']} {fault['target']}"),
            (outage["until_us"], "back" if number else f"{fault['target']} back"),
        )
        if time is not None and time <= end
    ]
    return Chart(
        "Goodput by plane",
        "Payload placed in memory, summed over all hosts, by the plane that brought it.",
        data,
        lines(data, "time_us", "gbps", "plane"),
        axes(TIME, "Goodput (Gb/s)", y_options={"rangemode": "tozero"}) | moments(marks),
    )


def ranks_chart(run: Run) -> Chart | None:
    spans = run.table("collectives")
    if spans.is_empty():
        return None
    ended = run.summary["completion_us"] or run.facts["faults_frozen_us"]
    spans = spans.with_columns(
        finished=pl.col("end_us").is_not_null(),
        end_us=pl.col("end_us").fill_null(pl.max_horizontal("start_us", ended)),
    )
    everyone = spans.group_by("host", "rank").agg(pl.max("end_us")).sort("host", "rank")
    slowest = everyone.sort("end_us", maintain_order=True).tail(1)
    chosen = pl.concat([thinned(everyone, _MOST_RANKS), slowest]).unique().sort("host", "rank")
    data = spans.join(chosen.drop("end_us").with_row_index("row"), ["host", "rank"])
    data = data.sort("phase", "row").head(_MOST_BARS)
    data = _in_lanes(data)
    kind = pl.col("name")
    if data["name"].n_unique() > 2 * len(COLOURS):
        # Too many to tell apart, so those whose names differ only in numbers share a colour.
        kind = kind.str.replace_all(
            r"\b(stage|microbatch|layer|step)? ?\d[\d/]*,?", ""
        ).str.strip_chars()
    data = data.with_columns(kind=kind)
    groups = data.group_by("kind", maintain_order=True)
    names = [f"rank {rank} (h{host})" for host, rank, _ in chosen.iter_rows()]
    return Chart(
        "Ranks",
        "From entering each phase to leaving it. Gaps are computation; a hatched bar never ended."
        + " Only some ranks and phases are drawn, with the slowest rank."
        * (data.height < spans.height),
        data.drop("row", "y", "width", "kind"),
        [_bars(own, index) for index, (_, own) in enumerate(groups)],
        axes(TIME, "", y_options=numbered(names) | {"autorange": "reversed"})
        | {"barmode": "overlay", "showlegend": True},
        max(330, 90 + 16 * len(names)),
    )


def _in_lanes(spans: pl.DataFrame) -> pl.DataFrame:
    """A rank that is in several phases at once has its row shared out between them."""
    spans = spans.sort("start_us", "phase")
    rows: dict[int, list[float]] = defaultdict(list)
    lanes = []
    for row, start, end in spans.select("row", "start_us", "end_us").iter_rows():
        busy_until = rows[row]
        lanes.append(
            next((n for n, time in enumerate(busy_until) if time <= start), len(busy_until))
        )
        busy_until[lanes[-1] : lanes[-1] + 1] = [end]
    width = 0.75 / (max(lanes) + 1)
    y = pl.col("row") - 0.375 + (pl.Series(lanes) + 0.5) * width
    return spans.with_columns(y=y, width=width).sort("phase", "row")


def _bars(spans: pl.DataFrame, index: int) -> Json:
    return {
        "type": "bar",
        "orientation": "h",
        "name": label(spans["kind"][0]),
        "y": spans["y"].to_list(),
        "width": spans["width"].to_list(),
        "base": spans["start_us"].to_list(),
        "x": (spans["end_us"] - spans["start_us"]).to_list(),
        "hovertext": [
            f"{label(name)}: {start:.1f} to {end:.1f} µs"
            for name, start, end in spans.select("name", "start_us", "end_us").iter_rows()
        ],
        "hoverinfo": "text",
        "marker": {
            "color": COLOURS[index % len(COLOURS)],
            "opacity": 1 if index < len(COLOURS) else 0.5,
            "pattern": {"shape": ["" if finished else "/" for finished in spans["finished"]]},
        },
    }


def flow_times(flows: pl.DataFrame, name: str) -> pl.DataFrame:
    """The distribution of these messages' completion times, as at most some hundred points."""
    times = flows.select(time_us=pl.col("delivered_us") - pl.col("posted_us")).drop_nulls()
    share = pl.int_range(1, pl.len() + 1) * 100 / max(1, flows.height)
    return thinned(times.sort("time_us").with_columns(percent=share), _MOST_POINTS).with_columns(
        of=pl.lit(name)
    )


def distribution_chart(parts: list[pl.DataFrame], order: Sequence[str] = ()) -> Chart | None:
    data = pl.concat(parts) if parts else pl.DataFrame()
    if data.is_empty():
        return None
    return Chart(
        "Completion times of messages",
        "From posting a message until all of it was placed. A line stops short if some never were.",
        data,
        lines(data, "time_us", "percent", "of", "hv", order),
        axes(
            "Completion time (µs)",
            "Messages done (%)",
            x_options={"rangemode": "tozero"},
            y_options={"range": [0, 103]},
        )
        | {"showlegend": True},
    )


def completion_chart(run: Run) -> Chart | None:
    """By phase, or by job where the phases are too many to tell apart."""
    flows, phases = run.table("flows"), run.summary["phases"]
    key = "name" if len(phases) <= 2 * len(COLOURS) else "job"
    jobs = len(run.summary["jobs"]) > 1 and key == "name"
    names = [f"{phase['job']}: {phase[key]}" if jobs else phase[key] for phase in phases]
    named = flows.with_columns(of=pl.Series(names).gather(flows["phase"])).sort("phase")
    groups = named.group_by("of", maintain_order=True)
    return distribution_chart([flow_times(own, str(name)) for (name,), own in groups][:32])


def series_charts(run: Run) -> Iterator[Chart]:
    series = run.table("series").filter(pl.col("value").is_finite())
    for (name,), own in list(series.group_by("name", maintain_order=True))[:_MOST_SERIES]:
        named = own.with_columns(connection=pl.format("h{} to h{}", "host", "peer"))
        parts = named.partition_by("connection")[: len(COLOURS)]
        data = pl.concat(thinned(part, 2 * _MOST_POINTS) for part in parts)
        yield Chart(
            f"Logged by a plug-in: {name}",
            f"For the first {len(parts)} connections to log it. The series table has them all.",
            data,
            lines(data, "time_us", "value", "connection", "hv"),
            axes(TIME, f"{label(name)} (as logged)"),
        )
