"""What applications logged: each name's values against time, and their tail."""

from collections.abc import Iterator

import polars as pl

from spraylab.analysis.values import IS_FINITE, logged_values
from spraylab.report.html import chart
from spraylab.report.html.chart import COLOURS, TIME, Chart
from spraylab.runs.folder import Run

_MOST_NAMES = 8
_MOST_POINTS = 1000
# With fewer, a tail says nothing that the first chart does not.
_FEWEST_FOR_TAIL = 20


def value_charts(run: Run) -> Iterator[Chart]:
    """For each of the first few names."""
    for name, logged in list(logged_values(run).items())[:_MOST_NAMES]:
        if (own := logged.filter(IS_FINITE)).height:
            yield _by_time(name, own)
        if own.height >= _FEWEST_FOR_TAIL:
            yield _tail(name, own)


def _by_time(name: str, values: pl.DataFrame) -> Chart:
    data = chart.downsampled(values, _MOST_POINTS).select("rank", "time_us", "value")
    is_few = data["rank"].n_unique() <= len(COLOURS)
    of = pl.format("rank {}", "rank") if is_few else pl.lit("all ranks")
    traces = chart.lines(data.sort("rank", "time_us").with_columns(of=of), "time_us", "value", "of")
    drawn = f"{data.height:,} of its {values.height:,} values, evenly spaced"
    return Chart(
        f"Logged by the application: {name}",
        f"A dot for {drawn if data.height < values.height else 'each value'}.",
        data,
        [trace | {"mode": "markers"} for trace in traces],
        chart.axes(TIME, chart.label(name)),
    )


def _tail(name: str, values: pl.DataFrame) -> Chart:
    counts = values.group_by("value").len().sort("value", descending=True)
    shares = counts.select("value", percent_at_least=pl.col("len").cum_sum() * 100 / values.height)
    # The largest are the ones to see, so each of those is kept.
    half = _MOST_POINTS // 2
    data = shares.head(half).vstack(chart.downsampled(shares.slice(half), half)).reverse()
    named = data.with_columns(of=pl.lit(name))
    return Chart(
        f"The tail of {name}",
        "The share of the values that were at least so large. The 99th percentile is at 1%.",
        data,
        chart.lines(named, "value", "percent_at_least", "of", "vh"),
        chart.axes(
            chart.label(name), "Values at least this (%)", y_options={"type": "log", "dtick": 1}
        ),
    )
