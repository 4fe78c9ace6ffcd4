"""One fault's failover, zoomed to the single packets of the connection that it hit hardest."""

from typing import Any

import polars as pl

from spraylab.analysis.journeys import journeys
from spraylab.fabric.topology import host_name
from spraylab.report.html.chart import COLOURS, FAULT, QUIET, TIME, Chart, Json, axes, moments
from spraylab.runs.folder import Run

_MOST_PACKETS = 2000
# What a transmission is shown as, in the order of drawing.
_MARKERS: dict[str, Json] = {
    "sent": {"color": QUIET, "symbol": "circle", "size": 4},
    "discarded": {"color": COLOURS[3], "symbol": "square-open", "size": 5},
    "trimmed": {"color": COLOURS[1], "symbol": "triangle-up", "size": 8},
    "resent": {"color": COLOURS[0], "symbol": "diamond", "size": 8},
    "lost": {"color": FAULT, "symbol": "x", "size": 10},
}


def failover_chart(run: Run, index: int) -> Chart | None:
    fault = run.summary["faults"][index]
    losses = run.table("losses").filter(fault=index)
    if losses.is_empty():
        return None
    ends = ["source", "destination"]
    worst = (
        losses.group_by(*ends, "outage")
        .agg(first=pl.min("sent_us"), last=pl.max_horizontal("sent_us", "placed_us").max())
        .sort(pl.col("first") - pl.col("last"), *ends, "outage")
        .row(0, named=True)
    )
    margin = max(run.summary["base_rtt_us"], (worst["last"] - worst["first"]) / 5)
    packets = _packets(run, worst, worst["first"] - margin, worst["last"] + margin)
    cut = packets.height > _MOST_PACKETS
    packets = packets.head(_MOST_PACKETS)
    start, end = (
        max(0.0, worst["first"] - margin),
        packets["sent_us"][-1] if cut else worst["last"] + margin,
    )
    marks = [(outage["at_us"], "fault begins") for outage in fault["outages"]]
    marks += [(outage["until_us"], "fault ends") for outage in fault["outages"]]
    marks += [(fault["detected_us"], "first detected"), (fault["peers_told_us"], "peers told")]
    if not fault["packets_unrepaired"]:
        marks.append((worst["last"], "repaired"))
    source, destination = (host_name(worst[key]) for key in ends)
    is_partial = run.packet_log == "partial"
    return Chart(
        f"{fault['kind']} {fault['target']}: packets from {source} to {destination}",
        "The connection that took longest to recover. Each mark is one transmission, when it was "
        "sent; a line joins a lost or trimmed packet to its next copy."
        + f" Only the first {_MOST_PACKETS:,} are shown." * cut
        + " The packet log is partial, so only the packets that were lost are drawn." * is_partial,
        packets,
        [
            _repairs(packets),
            *filter(lambda t: t["x"], (_marks(packets, kind) for kind in _MARKERS)),
        ],
        axes(TIME, "Packet (in order of first sending)", x_options={"range": [start, end]})
        | moments((mark for mark in marks if mark[0] and start <= mark[0] <= end), "#444"),
        380,
    )


def _packets(run: Run, connection: dict[str, Any], start: float, end: float) -> pl.DataFrame:
    fate = pl.col("fate").replace("trimmed_last_hop", "trimmed")
    shown = (
        pl.when(fate.is_in(["lost", "trimmed", "discarded"]))
        .then(fate)
        .when("retransmission")
        .then(pl.lit("resent"))
        .otherwise(pl.lit("sent"))
    )
    ends = (range(connection[key], connection[key] + 1) for key in ("source", "destination"))
    packets = journeys(run, *ends)
    if run.packet_log == "partial":
        # The few other packets that it has would look like all that were sent.
        packets = packets.filter((fate == "lost").any().over("message", "psn"))
    return (
        packets.filter(pl.col("sent_us").is_between(start, end))
        .sort("sent_us", "plane")
        .with_row_index("order")
        .with_columns(pl.col("order").min().over("message", "psn"))
        .select("sent_us", "arrived_us", "message", "psn", "plane", "ev", "retransmission",
                packet=pl.col("order").rank("dense"), shown=shown)
        .collect()
    )  # fmt: skip


def _marks(packets: pl.DataFrame, kind: str) -> Json:
    own = packets.filter(shown=kind)
    return {
        "x": own["sent_us"].to_list(),
        "y": own["packet"].to_list(),
        "customdata": own.select("psn", "plane").rows(),
        "hovertemplate": "%{x} µs, PSN %{customdata[0]}, plane %{customdata[1]}",
        "mode": "markers",
        "name": kind,
        "marker": _MARKERS[kind],
    }


def _repairs(packets: pl.DataFrame) -> Json:
    spans = (
        packets.with_columns(again=pl.col("sent_us").shift(-1).over("packet"))
        .filter(pl.col("shown").is_in(["lost", "trimmed"]))
        .drop_nulls("again")
    )
    return {
        "x": [x for span in spans.select("sent_us", "again").iter_rows() for x in (*span, None)],
        "y": [y for packet in spans["packet"] for y in (packet, packet, None)],
        "mode": "lines",
        "line": {"color": COLOURS[4], "width": 1},
        "hoverinfo": "skip",
        "showlegend": False,
    }
