"""Small SVG plots, which are the same bytes whenever the results are the same."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path

import matplotlib
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from spraylab.report.html.chart import COLOURS

Estimate = tuple[float | None, float | None]
Points = list[tuple[float, float]]

_MOST_MARKED_POINTS = 30


def _save(figure: Figure, path: Path) -> None:
    with matplotlib.rc_context({"svg.fonttype": "none", "svg.hashsalt": "spraylab"}):
        figure.savefig(path, metadata={"Date": None, "Creator": None})


@contextmanager
def _plot(path: Path, x: str, y: str, height: float = 2.4) -> Iterator[Axes]:
    figure = Figure((7, height), layout="constrained")
    axes = figure.subplots()
    axes.set(xlabel=x, ylabel=y)
    axes.spines[["top", "right"]].set_visible(False)
    yield axes
    _save(figure, path)


def panels(
    path: Path,
    series: Mapping[str, Mapping[str, Points]],
    columns: int,
    x: str,
    y: str,
    log_ticks: Sequence[float] = (),
) -> None:
    """A grid of titled panels with the same axes and lines. `log_ticks` makes x logarithmic."""
    rows = len(series) // columns
    figure = Figure((7, 1.3 + 1.7 * rows), layout="constrained")
    grid = figure.subplots(rows, columns, sharex=True, sharey=True, squeeze=False)
    for axes, (title, lines) in zip(grid.flat, series.items(), strict=True):
        for (name, points), colour in zip(lines.items(), COLOURS, strict=False):
            style = ".-" if len(points) <= _MOST_MARKED_POINTS else "-"
            axes.plot(*zip(*points, strict=True), style, color=colour, label=name, linewidth=1)
        axes.set_title(title, fontsize="medium")
        axes.spines[["top", "right"]].set_visible(False)
    axes.set_ylim(0, None)
    if log_ticks:
        axes.set_xscale("log", base=2)
        axes.set_xticks(log_ticks, list(map(str, log_ticks)))
    figure.supxlabel(x, fontsize="medium")
    figure.supylabel(y, fontsize="medium")
    if len(lines) > 1:
        handles = axes.get_lines()
        figure.legend(handles=handles, frameon=False, loc="outside upper center", ncols=3)
    _save(figure, path)


def timeline(
    path: Path, points: Sequence[tuple[float, float]], y: str, marks: Sequence[float]
) -> None:
    """One line of points against fabric time, with a dotted line at each of `marks`."""
    with _plot(path, "Fabric time (µs); a dotted line is a fault's start or end", y) as axes:
        axes.plot(*zip(*points, strict=True), ".-", color=COLOURS[0])
        for time in marks:
            axes.axvline(time, color="grey", linestyle=":", linewidth=1)
        axes.set(xlim=(0, None), ylim=(0, 1.1 * max(value for _, value in points)))


def bars(path: Path, groups: Mapping[str, Mapping[str, Estimate]], x: str) -> None:
    """In each group, a bar and a confidence interval for each series."""
    names = list(next(iter(groups.values())))
    with _plot(path, x, "", 0.9 + 0.22 * len(groups) * (len(names) + 0.5)) as axes:
        for index, name in enumerate(names):
            axes.barh(
                [row + (index + 0.5) * 0.8 / len(names) - 0.4 for row in range(len(groups))],
                [own[name][0] or 0 for own in groups.values()],
                0.8 / len(names),
                xerr=[own[name][1] or 0 for own in groups.values()],
                color=COLOURS[index],
                label=name,
            )
        axes.set_yticks(range(len(groups)), list(groups))
        axes.invert_yaxis()
        if len(names) > 1:
            axes.legend(frameon=False, loc="upper left", bbox_to_anchor=(1, 1))
