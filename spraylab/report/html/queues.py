"""Heat maps of the switches' data queues: by phase, where an incast wanders, and by time."""

import polars as pl

from spraylab.analysis.queues import queue_samples, queues_by_phase, widest_interval
from spraylab.fabric.names import port_link
from spraylab.report.html.chart import TIME, Chart, Json, axes, label, numbered
from spraylab.runs.folder import Run
from spraylab.scenario.experiment import Experiment

_MOST_PORTS = 36
_MOST_PHASES = 64
_TIME_BINS = 120
_LIGHT_TO_DARK = [[0, "#f7f9fb"], [0.25, "#a9cfe6"], [0.6, "#2a7fb8"], [1, "#08254d"]]


def queues_by_phase_chart(run: Run, experiment: Experiment) -> Chart | None:
    queues = queues_by_phase(run)
    phases = run.summary["phases"][:_MOST_PHASES]
    ended = run.facts["faults_frozen_us"]
    # A sample stands for one interval, and an idle port leaves none.
    interval = experiment.settings.sample_interval
    samples = {
        index: max(1.0, ((phase["end_us"] or ended or 0) - (phase["start_us"] or 0)) / interval)
        for index, phase in enumerate(phases)
    }
    data = queues.filter(pl.col("phase") < len(phases)).select(
        "port",
        "phase",
        mean_queue_kb=pl.col("total")
        / 1e3
        / pl.max_horizontal(
            "weight", pl.col("phase").replace_strict(samples, return_dtype=pl.Float64)
        ),
    )
    if data.is_empty():
        return None
    names = [phase["name"] for phase in phases]
    data = data.with_columns(name=pl.Series(names).gather(data["phase"]))
    chart = _heat_map(data, "phase", list(range(len(phases))), experiment)
    chart.title = "Queues by port and phase"
    # Room for the names, which stand upright when they are many.
    chart.height += min(48, max(map(len, names))) * (7 if len(names) > 12 else 3)
    chart.caption += " A dark band that moves between phases is an incast wandering."
    chart.caption += f" Only the first {len(names)} phases." * (
        len(names) < len(run.summary["phases"])
    )
    chart.layout["xaxis"] = axes("Phase", "", x_options=numbered(names, -(-len(names) // 32)))[
        "xaxis"
    ]
    return chart


def queues_by_time_chart(run: Run, experiment: Experiment) -> Chart | None:
    queued = queue_samples(run)
    if queued.is_empty():
        return None
    interval = experiment.settings.sample_interval
    last = queued.select(pl.max("time_us")).item()
    # A bin holds a whole number of samples, even where they are furthest apart.
    widest = widest_interval(run, experiment)
    per_bin = max(1, round(last / widest / _TIME_BINS)) * round(widest / interval)
    width, weight = per_bin * interval, pl.col("weight")
    total = (pl.col("queue_bytes") * weight).sum()
    data = queued.group_by(
        "port", time_us=((pl.col("time_us") / interval).round() // per_bin) * width
    ).agg(mean_queue_kb=total / 1e3 / pl.max_horizontal(weight.sum(), per_bin))
    columns = [number * width for number in range(round(last / interval) // per_bin + 1)]
    chart = _heat_map(data, "time_us", columns, experiment)
    chart.title = "Queues by port and time"
    return chart


def _heat_map(data: pl.DataFrame, by: str, columns: list[float], experiment: Experiment) -> Chart:
    depths = data.group_by("port").agg(pl.max("mean_queue_kb"))
    deepest = depths.sort("mean_queue_kb", "port", descending=[True, False])["port"][:_MOST_PORTS]

    def by_far_end(port: str) -> tuple[str, int, int, int]:
        near, far = port_link(port)
        return far.role.value, far.number, near.number, far.plane

    ports = sorted(deepest, key=by_far_end)
    data = data.filter(pl.col("port").is_in(ports)).sort("port", by)
    cells = {row[:2]: row[2] for row in data.select("port", by, "mean_queue_kb").iter_rows()}
    trace: Json = {
        "type": "heatmap",
        "x": columns,
        "y": list(map(label, ports)),
        "z": [[cells.get((port, column), 0) for column in columns] for port in ports],
        "zmin": 0,
        # A few frames must not look like a full queue.
        "zmax": max(*cells.values(), 4 * experiment.settings.full_frame / 1e3),
        "colorscale": _LIGHT_TO_DARK,
        "colorbar": {"title": {"text": "Mean queue (kB)", "side": "right"}, "thickness": 12},
        "hovertemplate": "%{y}: %{z} kB<extra></extra>",
    }
    rows = {"autorange": "reversed", "dtick": 1, "tickfont": {"size": 10}, "type": "category"}
    return Chart(
        "",
        f"The {len(ports)} ports with the deepest data queues, of {depths.height} that had any.",
        data,
        [trace],
        axes(TIME, "Port (from-to)", y_options=rows),
        130 + 12 * max(8, len(ports)),
    )
