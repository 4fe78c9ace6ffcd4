"""A chart: Plotly's traces and layout as plain values, with the table that they were drawn from."""

import html
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from typing import Any

import polars as pl

from spraylab.report.text import printable

Json = dict[str, Any]

# Okabe and Ito's palette, which colour-blind readers can tell apart. Vermilion is kept for faults.
COLOURS = ("#0072b2", "#e69f00", "#009e73", "#cc79a7", "#56b4e9", "#000000", "#b8a800")
FAULT = "#d55e00"
QUIET = "#a8b0b8"
TIME = "Fabric time (µs)"

_DASHES = ("solid", "dash", "dot", "dashdot", "longdash")


@dataclass
class Chart:
    title: str
    caption: str
    data: pl.DataFrame
    traces: list[Json]
    layout: Json = field(default_factory=dict)
    height: int = 340


def label(text: object) -> str:
    """Plotly reads tags in its labels, so a user's text is escaped for it too."""
    return html.escape(printable(text), quote=False)


def axes(x: str, y: str, *, x_options: Json | None = None, y_options: Json | None = None) -> Json:
    return {
        name: {"title": {"text": title, "standoff": 8}, "automargin": True, "zeroline": False} | own
        for name, title, own in (("xaxis", x, x_options or {}), ("yaxis", y, y_options or {}))
    }


def numbered(names: Sequence[object], every: int = 1) -> Json:
    """An axis whose positions 0, 1, … have these names, which may repeat or look like numbers."""
    ticks = range(0, len(names), every)
    texts = [label(_shortened(str(names[tick]))) for tick in ticks]
    return {"tickvals": list(ticks), "ticktext": texts, "showgrid": False}


def _shortened(text: str) -> str:
    return text if len(text) <= 48 else f"{text[:22]}…{text[-25:]}"


def lines(
    data: pl.DataFrame, x: str, y: str, by: str, shape: str = "linear", order: Sequence[object] = ()
) -> list[Json]:
    """`order` fixes each name's colour, for charts in which some have no data."""
    places = {name: n for n, name in enumerate(dict.fromkeys([*order, *data[by]]))}
    return [
        {
            "mode": "lines" if own.height > 1 else "markers",
            "name": label(name),
            "x": own[x].to_list(),
            "y": own[y].to_list(),
            "marker": {"color": COLOURS[places[name] % len(COLOURS)]},
            "line": {"dash": _DASHES[places[name] // len(COLOURS) % len(_DASHES)], "shape": shape},
        }
        for (name,), own in data.group_by(by, maintain_order=True)
    ]


def moments(marks: Iterable[tuple[float | None, str]], colour: str = FAULT) -> Json:
    """Layout for labelled vertical lines. Labels take turns at three heights, to stay apart."""
    known = sorted((time, text) for time, text in marks if time is not None)
    return {
        "shapes": [
            {"type": "line", "x0": time, "x1": time, "yref": "paper", "y0": 0, "y1": 1}
            | {"line": {"color": colour, "width": 1, "dash": "dot"}}
            for time, _ in known
        ],
        "annotations": [
            {"x": time, "yref": "paper", "y": 1, "yshift": 14 * (index % 3), "text": label(text)}
            | {"showarrow": False, "xanchor": "left", "yanchor": "bottom"}
            | {"font": {"color": colour, "size": 11}}
            for index, (time, text) in enumerate(known)
        ],
        "margin": {"t": 16 + 14 * min(3, len(known)), "r": 20, "b": 50, "l": 60},
    }


def thinned(data: pl.DataFrame, most: int) -> pl.DataFrame:
    """Evenly spaced rows, with the first and the last."""
    if data.height <= most:
        return data
    return data[[round(n * (data.height - 1) / (most - 1)) for n in range(most)]]
