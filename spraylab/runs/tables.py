"""Turns a run's spool into its Parquet tables."""

import json
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from spraylab.fabric.topology import Node, Role, Topology, link_name
from spraylab.runs.spool import PROBE_COLUMNS, SAMPLE_COLUMNS, TOTAL_COLUMNS, Spool
from spraylab.scenario.experiment import Experiment
from spraylab.values import records
from spraylab.values.records import Event

TABLES = (
    "packets",
    "events",
    "series",
    "flows",
    "copies",
    "collectives",
    "probes",
    "milestones",
    "ports",
    "pauses",
    "links",
    "hosts",
    "reordering",
    "losses",
)

_FRAME_TYPE = np.dtype([(name, "<" + code) for name, code in records.FRAME_COLUMNS.items()])
_ROWS_AT_ONCE = 1 << 15
_EVENT_SCHEMA = pl.Schema(
    {"host": pl.Int64}
    | dict.fromkeys(Event._fields, pl.Int64)
    | {
        "time_us": pl.Float64,
        "kind": pl.String,
        "detail": pl.String,
        "sent_us": pl.Float64,
        "value": pl.Float64,
    }
)
_SAMPLE_SCHEMA = pl.Schema(
    {"time_us": pl.Float64, "port": pl.String} | dict.fromkeys(SAMPLE_COLUMNS, pl.Int64)
)
_TOTAL_SCHEMA = pl.Schema({"port": pl.String} | dict.fromkeys(TOTAL_COLUMNS, pl.Int64))
_PAUSE_SCHEMA = pl.Schema({"port": pl.String, "start_us": pl.Float64, "end_us": pl.Float64})
_HOST_COUNTERS = (
    "data_sent", "data_resent", "data_received", "trims_received", "data_discarded",
    "bytes_delivered", "bytes_corrupt", "bytes_placed_twice", "pauses_received",
)  # fmt: skip


def write_tables(spool: Spool, folder: Path, experiment: Experiment) -> None:
    hosts = spool.hosts()
    counters = {host: json.loads(spool.host_file(host, "counters").read_text()) for host in hosts}
    events = pl.DataFrame(
        [[host, *row] for host in hosts for row in _lines(spool.host_file(host, "events"))],
        schema=_EVENT_SCHEMA,
        orient="row",
    ).sort("time_us", maintain_order=True)
    tables = {
        "packets": _packets(spool, hosts),
        "events": events.filter(
            ~pl.col("kind").str.contains("^(write_|copy_|phase_|series|milestone)")
        )
        .drop("phase", "message", "bytes", "value")
        .lazy(),
        "series": events.filter(kind="series")
        .select("host", "time_us", "peer", "plane", "ev", pl.col("detail").alias("name"), "value")
        .lazy(),
        "flows": _messages(events, "write").lazy(),
        "copies": _messages(events, "copy").drop("message", "acknowledged_us").lazy(),
        "collectives": _collectives(events, [p.name for p in experiment.layout.phases]).lazy(),
        "probes": _probes(spool, counters).lazy(),
        "milestones": events.filter(kind="milestone")
        .select("host", "phase", "time_us", name="detail")
        .lazy(),
        "ports": _scan_csv(spool.samples, _SAMPLE_SCHEMA),
        "pauses": _scan_csv(spool.pauses, _PAUSE_SCHEMA).sort("start_us", "port"),
        "links": _links(spool, counters, experiment.topology),
        "reordering": _reordering(counters).lazy(),
        "hosts": _hosts(counters).lazy(),
    }
    for name, table in tables.items():
        table.sink_parquet(folder / f"{name}.parquet", compression_level=1)


def _lines(path: Path) -> Iterator[Any]:
    if path.exists():
        with path.open() as file:
            # A process that was killed may have left half a line.
            yield from (json.loads(line) for line in file if line.endswith("\n"))


def _packets(spool: Spool, hosts: Sequence[int]) -> pl.LazyFrame:
    """Converted a piece at a time, so that a long run needs no more memory than a short one."""
    parts: list[Path] = []
    batch = [_frame_rows(0, b"")]

    def save() -> None:
        parts.append(spool.folder / f"packets-{len(parts)}.parquet")
        pl.concat(batch).write_parquet(parts[-1], compression="lz4")
        del batch[1:]

    rows = 0
    for host in hosts:
        path = spool.host_file(host, "frames")
        if not path.exists():
            continue
        with path.open("rb") as file:
            while data := file.read(_ROWS_AT_ONCE * _FRAME_TYPE.itemsize):
                batch.append(_frame_rows(host, data))
                rows += batch[-1].height
                if rows >= _ROWS_AT_ONCE:
                    save()
                    rows = 0
    save()
    sent_data = (pl.col("event") == "sent") & (pl.col("kind") == "data")
    return pl.scan_parquet(parts, glob=False).with_columns(
        message=pl.when(sent_data).then("message"),
        timestamp=pl.when(pl.col("kind") == "data").then("timestamp"),
    )


def _frame_rows(host: int, data: bytes) -> pl.DataFrame:
    rows = np.frombuffer(data, _FRAME_TYPE, len(data) // _FRAME_TYPE.itemsize)
    columns = {name: pl.Series(rows[name].copy()) for name in records.FRAME_COLUMNS}
    for name, labels in (("event", records.FRAME_EVENTS), ("kind", records.FRAME_KINDS)):
        columns[name] = pl.Series(labels, dtype=pl.Enum(labels)).gather(columns[name])
    table = pl.DataFrame({"host": np.full(len(rows), host), **columns})
    return table.with_columns(pl.col(pl.UInt8, pl.UInt16, pl.UInt32).cast(pl.Int64))


def _messages(events: pl.DataFrame, verb: str) -> pl.DataFrame:
    key = ["source", "destination", "message"]

    def of(kind: str, time: str, *extra: str, at_source: bool = True) -> pl.DataFrame:
        source, destination = ("host", "peer") if at_source else ("peer", "host")
        return events.filter(kind=kind).select(
            pl.col(source).alias("source"),
            pl.col(destination).alias("destination"),
            "message",
            *extra,
            pl.col("time_us").alias(time),
        )

    return (
        of(f"{verb}_posted", "posted_us", "phase", "bytes")
        .join(of(f"{verb}_received", "delivered_us", at_source=False), key, how="left")
        .join(of(f"{verb}_acknowledged", "acknowledged_us"), key, how="left")
        .sort("posted_us", *key)
    )


def _collectives(events: pl.DataFrame, names: Sequence[str]) -> pl.DataFrame:
    # A phase's events name the rank in `peer`.
    events, key = events.rename({"peer": "rank"}), ["host", "rank", "phase"]
    started = events.filter(kind="phase_started").select(*key, start_us="time_us")
    finished = events.filter(kind="phase_finished").select(*key, end_us="time_us")
    table = started.join(finished, key, how="left").sort("phase", "host", "rank")
    return table.insert_column(3, pl.Series("name", names).gather(table["phase"]))


def _probes(spool: Spool, hosts: dict[int, dict[str, Any]]) -> pl.DataFrame:
    rows = [[host, *row] for host in hosts for row in _lines(spool.host_file(host, "probes"))]
    rows += [[host, *row.values()] for host in hosts for row in hosts[host]["open_probes"].values()]
    types = {"communicator": pl.String, "signature": pl.String}
    schema = {
        name: pl.Float64 if name.endswith("_us") else types.get(name, pl.Int64)
        for name in ("host", *PROBE_COLUMNS)
    }

    def rate(size: str, time: pl.Expr) -> pl.Expr:
        return pl.when(time > 0).then(pl.col(size) * 8e-3 / time)

    return pl.DataFrame(rows, schema=schema, orient="row").with_columns(
        send_gbps=rate("bytes_sent", pl.col("sending_us")),
        receive_gbps=rate("bytes_received", pl.col("progress_us") - pl.col("entered_us")),
    )


def _scan_csv(path: Path, schema: pl.Schema) -> pl.LazyFrame:
    if not path.exists():
        return pl.LazyFrame(schema=schema)
    return pl.scan_csv(path, has_header=False, schema=schema, glob=False)


def _links(spool: Spool, hosts: dict[int, dict[str, Any]], topology: Topology) -> pl.LazyFrame:
    """A row for each end of each link. A host's end has only the counters that a NIC has."""
    rows = []
    for host, counters in hosts.items():
        ports = (counters[f"frames_{kind}"] for kind in ("sent", "received", "refused"))
        for plane, (sent, received, refused) in enumerate(zip(*ports, strict=True)):
            name = link_name((Node(Role.HOST, plane, host), topology.leaf_of(host, plane)))
            rows.append(
                {"port": name, "rx": received, "tx": sent - refused, "drop_fault_out": refused}
            )
    both = [_scan_csv(spool.totals, _TOTAL_SCHEMA), pl.LazyFrame(rows, schema=_TOTAL_SCHEMA)]
    return pl.concat(both).with_columns(pl.col("rebooted").fill_null(0) > 0).sort("port")


def _reordering(hosts: dict[int, dict[str, Any]]) -> pl.DataFrame:
    rows = [
        (host, int(depth), packets)
        for host, counters in hosts.items()
        for depth, packets in counters["reordering"].items()
    ]
    schema = dict.fromkeys(("host", "depth", "packets"), pl.Int64)
    return pl.DataFrame(rows, schema=schema, orient="row").sort("host", "depth")


def _hosts(hosts: dict[int, dict[str, Any]]) -> pl.DataFrame:
    rows = [
        [host, *(counters[name] for name in _HOST_COUNTERS), sum(counters["garbage"].values())]
        for host, counters in hosts.items()
    ]
    schema = dict.fromkeys(("host", *_HOST_COUNTERS, "garbage"), pl.Int64)
    return pl.DataFrame(rows, schema=schema, orient="row")
