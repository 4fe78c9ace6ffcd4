"""The chart of a replay's times against those that its capture recorded."""

import polars as pl

from spraylab.report.html import chart
from spraylab.report.html.chart import COLOURS, QUIET, Chart
from spraylab.report.sentences import recorded_phases
from spraylab.runs.folder import Run

_MOST_POINTS = 2000


def replay_chart(run: Run) -> Chart | None:
    """A point for each phase that has both times."""
    if not (phases := recorded_phases(run.summary)):
        return None
    columns = "name", "operation", "recorded_us", "replayed_us"
    data = pl.DataFrame([{key: phase[key] for key in columns} for phase in phases])
    data = chart.downsampled(data, _MOST_POINTS)
    times = [time for time in (*data["recorded_us"], *data["replayed_us"]) if time] or [1.0]
    ends = [min(times) / 1.5, max(times) * 1.5]
    traces: list[chart.Json] = [
        {"mode": "lines", "name": "equal", "x": ends, "y": ends, "hoverinfo": "skip"}
        | {"line": {"color": QUIET, "dash": "dot"}}
    ]
    for number, own in enumerate(data.partition_by("operation")):
        traces.append(
            {"mode": "markers", "name": own["operation"][0]}
            | {"x": own["recorded_us"].to_list(), "y": own["replayed_us"].to_list()}
            | {"text": [chart.label(name) for name in own["name"]]}
            | {"marker": {"color": COLOURS[number % len(COLOURS)], "size": 8}}
            | {"hovertemplate": "%{text}: recorded %{x} µs, replayed %{y} µs"}
        )
    options = {"type": "log"}
    return Chart(
        "Recorded against replayed",
        "Each point is a call, from its first rank's entry to its last one's exit. A point above "
        "the line took longer in the replay than on the real machine.",
        data,
        traces,
        chart.axes("Recorded (µs)", "Replayed (µs)", x_options=options, y_options=options),
    )
