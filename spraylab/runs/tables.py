"""Turns a run's spool into its Parquet tables."""

import io
import json
from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import chain
from pathlib import Path
from typing import Any

import polars as pl

from spraylab.base import records
from spraylab.base.records import Event
from spraylab.base.time import PS_PER_US, microseconds
from spraylab.fabric.topology import Topology, link_name
from spraylab.formats.units import GBPS_PER_BYTE_US
from spraylab.runs.live_phases import Phases
from spraylab.runs.packed import unpack
from spraylab.runs.spool import (
    PROBE_COLUMNS,
    SAMPLE_COLUMNS,
    TOTAL_COLUMNS,
    Chunk,
    ChunkKind,
    Spool,
    read_chunks,
)

TABLES = (
    "packets",
    "events",
    "series",
    "flows",
    "copies",
    "collectives",
    "probes",
    "milestones",
    "values",
    "ports",
    "pauses",
    "links",
    "hosts",
    "reordering",
    "losses",
)
# What NICs count for diagnosis. Runs of format 1 lack them.
COUNTER_TABLES = ("nic_ports", "paths")

# Of `values`, which a run from before applications existed has no file for.
VALUE_SCHEMA = pl.Schema(
    {"host": pl.Int64, "rank": pl.Int64, "time_us": pl.Float64, "phase": pl.Int64}
    | {"name": pl.String, "value": pl.Float64}
)

# How much of the spool is converted at once, so that a long run needs no more than a short one.
_BATCH_BYTES = 1 << 23
_EVENT_SCHEMA = pl.Schema(
    dict.fromkeys(Event._fields, pl.Int64)
    | dict.fromkeys(("time_us", "sent_us", "value"), pl.Float64)
    | dict.fromkeys(("kind", "detail"), pl.String)
)
_PROBE_SCHEMA = pl.Schema(
    {name: pl.Float64 if name.endswith("_us") else pl.Int64 for name in PROBE_COLUMNS}
    | dict.fromkeys(("communicator", "signature"), pl.String)
)
_SAMPLE_CODES = dict.fromkeys(("time_us", "port", *SAMPLE_COLUMNS), "q")
_TOTAL_SCHEMA = pl.Schema({"port": pl.String} | dict.fromkeys(TOTAL_COLUMNS, pl.Int64))
_PAUSE_SCHEMA = pl.Schema({"port": pl.String, "start_us": pl.Float64, "end_us": pl.Float64})
_HOST_COUNTERS = (
    "data_sent", "data_resent", "data_received", "trims_received", "data_discarded",
    "bytes_delivered", "bytes_corrupt", "bytes_placed_twice", "pauses_received", "bytes_checked",
)  # fmt: skip
# The events that come with each message, and the columns that they fill.
_STEPS = {
    "posted": ("phase", "bytes", "value"),
    "received": (),
    "acknowledged": (),
}

_IN_OWN_TABLES = ("phase_started", "phase_finished", "series", "milestone", "value")
_STEP_KEY = ("host", "peer", "message")

_Counters = Mapping[int, Mapping[str, Any]]


def write_tables(
    spool: Spool, folder: Path, topology: Topology, phases: Phases, is_partial: bool
) -> None:
    """Write every table but `losses`, which is analysis's. `is_partial` is of the packet log."""
    chunks = spool.chunks()
    latest = {chunk.host: chunk for chunk in chunks[ChunkKind.COUNTERS]}
    counters = {host: json.loads(data) for host, data in read_chunks(sorted(latest.values()))}
    by_host = sorted(chunks[ChunkKind.FRAMES], key=lambda chunk: chunk.host)
    # A partial log's rows come in the order in which they were chosen, so each host's are sorted.
    packets: Iterator[pl.DataFrame] = map(_packets, _batches(by_host, whole_hosts=is_partial))
    if is_partial:
        packets = (piece.sort("host", "time_us", maintain_order=True) for piece in packets)
    _write_pieces(folder / "packets.parquet", packets)
    names = _table(chunks[ChunkKind.PORT_NAMES], pl.Schema({"port": pl.String}))["port"]
    samples = (_samples(batch, names) for batch in _batches(chunks[ChunkKind.SAMPLES]))
    _write_pieces(folder / "ports.parquet", samples)
    tables = _event_tables(chunks[ChunkKind.EVENTS], phases) | {
        "probes": _probes(chunks[ChunkKind.PROBES], counters),
        "pauses": _table(chunks[ChunkKind.PAUSES], _PAUSE_SCHEMA)
        .drop("host")
        .sort("start_us", "port"),
        "links": _links(chunks[ChunkKind.TOTALS], counters, topology),
        "reordering": _reordering(counters),
        "hosts": _hosts(counters),
        "nic_ports": _nic_ports(counters),
        "paths": _paths(counters),
    }
    for name, table in tables.items():
        write_table(folder / f"{name}.parquet", table)


def write_table(path: Path, table: pl.DataFrame) -> None:
    """With light compression, since writing is part of every run's time."""
    # By way of memory, since Polars does not always say why it could not write a file.
    encoded = io.BytesIO()
    table.write_parquet(encoded, compression_level=1)
    path.write_bytes(encoded.getbuffer())


def _write_pieces(path: Path, pieces: Iterator[pl.DataFrame]) -> None:
    """Write a table of which only a few pieces at a time are in memory."""
    first, second = next(pieces), next(pieces, None)
    if second is None:
        write_table(path, first)
        return
    from polars.io.plugins import register_io_source

    whole = chain([first, second], pieces)
    source = register_io_source(lambda *_: whole, schema=first.schema)
    source.sink_parquet(path, compression_level=1)


def _batches(chunks: Iterable[Chunk], whole_hosts: bool = False) -> Iterator[list[Chunk]]:
    """At least one, which may be empty."""
    batch: list[Chunk] = []
    size = 0
    for chunk in chunks:
        if size >= _BATCH_BYTES and not (whole_hosts and chunk.host == batch[-1].host):
            yield batch
            batch, size = [], 0
        batch.append(chunk)
        size += chunk.length
    yield batch


def _repeated(hosts: Sequence[int], counts: Sequence[int]) -> pl.Series:
    runs = pl.DataFrame([hosts, counts], dict.fromkeys(("host", "count"), pl.Int64), orient="col")
    return runs.select(pl.col("host").repeat_by("count").explode().drop_nulls()).to_series()


def _packets(chunks: Sequence[Chunk]) -> pl.DataFrame:
    """Integers are stored in 32 bits, and widened again when the table is read."""
    rows = unpack(b"".join(data for _, data in read_chunks(chunks)), records.FRAME_COLUMNS)
    counts = [chunk.length // records.FRAME_RECORD.size for chunk in chunks]
    hosts = _repeated([chunk.host for chunk in chunks], counts)
    is_data, is_sent = pl.col("kind") == records.DATA, pl.col("event") == records.SENT
    return rows.insert_column(0, hosts).with_columns(
        pl.col("host", "peer", "plane", "ev", "psn", "bytes").cast(pl.Int32),
        *(
            pl.lit(pl.Series(labels, dtype=pl.Enum(labels))).gather(pl.col(name)).alias(name)
            for name, labels in (("event", records.FRAME_EVENTS), ("kind", records.FRAME_KINDS))
        ),
        message=pl.when(is_data & is_sent).then(pl.col("message").cast(pl.Int32)),
        timestamp=pl.when(is_data).then(pl.col("timestamp").cast(pl.Int32)),
    )


def _samples(chunks: Sequence[Chunk], names: pl.Series) -> pl.DataFrame:
    rows = unpack(b"".join(data for _, data in read_chunks(chunks)), _SAMPLE_CODES)
    return rows.with_columns(pl.col("time_us") / PS_PER_US, names.gather(rows["port"]))


def _table(chunks: Iterable[Chunk], schema: pl.Schema) -> pl.DataFrame:
    """The rows of some JSON chunks, after a column that says whose they are."""
    columns: list[list[Any]] = [[] for _ in schema]
    hosts, counts = [], []
    for host, data in read_chunks(chunks):
        parts = json.loads(data)
        hosts.append(host)
        counts.append(len(parts[0]))
        for column, part in zip(columns, parts, strict=True):
            column += part
    table = pl.DataFrame(columns, schema, orient="col")
    return table.insert_column(0, _repeated(hosts, counts))


def _event_tables(chunks: Sequence[Chunk], phases: Phases) -> dict[str, pl.DataFrame]:
    # Nearly all events are steps of messages, so those are cut down to their own columns at once.
    kinds = {f"{verb}_{step}": own for verb in ("write", "copy") for step, own in _STEPS.items()}
    pieces: dict[str, list[pl.DataFrame]] = {kind: [] for kind in (*kinds, "other")}
    for batch in _batches(chunks):
        table = _renumbered(_table(batch, _EVENT_SCHEMA), phases.numbers)
        pieces["other"].append(table.filter(~pl.col("kind").is_in(list(kinds))))
        for kind, own in kinds.items():
            pieces[kind].append(table.filter(kind=kind).select(*_STEP_KEY, *own, "time_us"))
    steps = {kind: pl.concat(own) for kind, own in pieces.items()}
    events = steps.pop("other").sort("time_us", "host", maintain_order=True)
    # Only a run with several MRC queue pairs to a peer has this column.
    pair = ["queue_pair"] if events["queue_pair"].count() else []
    events = events.select(pl.exclude("queue_pair"), *pair)
    return {
        "events": events.filter(~pl.col("kind").is_in(_IN_OWN_TABLES)).drop(
            "phase", "message", "bytes", "value"
        ),
        "series": events.filter(kind="series").select(
            "host", "time_us", "peer", "plane", "ev", pl.col("detail").alias("name"), "value", *pair
        ),
        "values": events.filter(kind="value").select(
            "host", pl.col("peer").alias("rank"), "time_us", "phase", name="detail", value="value"
        ),
        "flows": _messages(steps, "write"),
        "copies": _messages(steps, "copy").drop("message", "acknowledged_us"),
        "collectives": _collectives(events, [phase.name for phase in phases.facts]),
        "milestones": events.filter(kind="milestone").select(
            "host", "phase", "time_us", name="detail"
        ),
    }


def _renumbered(events: pl.DataFrame, numbers: pl.DataFrame) -> pl.DataFrame:
    """With the run's numbers for live phases, in place of each host's own."""
    if numbers.is_empty():
        return events
    joined = events.join(numbers, ["host", "phase"], how="left", maintain_order="left")
    return joined.with_columns(phase=pl.coalesce("number", "phase")).drop("number")


def _messages(steps: Mapping[str, pl.DataFrame], verb: str) -> pl.DataFrame:
    key = ["source", "destination", "message"]

    def of(step: str, time: str, at_source: bool = True) -> pl.DataFrame:
        source, destination = ("host", "peer") if at_source else ("peer", "host")
        names = {source: "source", destination: "destination", "time_us": time}
        return steps[f"{verb}_{step}"].rename(names)

    posted = of("posted", "posted_us")
    # Only a run in which NCCL or DeepEP added flags has this column.
    flags = [pl.col("value").fill_null(0).cast(pl.Int64).alias("flag_bytes")]
    return (
        posted.select(pl.exclude("value"), *(flags if posted["value"].count() else []))
        .join(of("received", "delivered_us", at_source=False), key, how="left")
        .join(of("acknowledged", "acknowledged_us"), key, how="left")
        .sort("posted_us", *key)
    )


def _collectives(events: pl.DataFrame, names: Sequence[str]) -> pl.DataFrame:
    # A phase's events name the rank in `peer`.
    events, key = events.rename({"peer": "rank"}), ["host", "rank", "phase"]
    started = events.filter(kind="phase_started").select(*key, start_us="time_us")
    finished = events.filter(kind="phase_finished").select(*key, end_us="time_us")
    table = started.join(finished, key, how="left").sort("phase", "host", "rank")
    return table.insert_column(3, pl.Series("name", names).gather(table["phase"]))


def _probes(chunks: Sequence[Chunk], hosts: _Counters) -> pl.DataFrame:
    closed = pl.concat(_table(batch, _PROBE_SCHEMA) for batch in _batches(chunks))
    rows = [[host, *row.values()] for host in hosts for row in hosts[host]["open_probes"].values()]
    still_open = pl.DataFrame(rows, schema=closed.schema, orient="row")

    def rate(size: str, time: pl.Expr) -> pl.Expr:
        return pl.when(time > 0).then(pl.col(size) * GBPS_PER_BYTE_US / time)

    return pl.concat([closed.sort("host", maintain_order=True), still_open]).with_columns(
        send_gbps=rate("bytes_sent", pl.col("sending_us")),
        receive_gbps=rate("bytes_received", pl.col("progress_us") - pl.col("entered_us")),
    )


def _links(chunks: Sequence[Chunk], hosts: _Counters, topology: Topology) -> pl.DataFrame:
    """A row for each end of each link. A host's end has only the counters that a NIC has."""
    rows = []
    for host, counters in hosts.items():
        ports = (counters[f"frames_{kind}"] for kind in ("sent", "received", "refused"))
        for plane, (sent, received, refused) in enumerate(zip(*ports, strict=True)):
            name = link_name(topology.host_link(host, plane))
            rows.append(
                {"port": name, "rx": received, "tx": sent - refused, "drop_fault_out": refused}
            )
    both = [_table(chunks, _TOTAL_SCHEMA).drop("host"), pl.DataFrame(rows, schema=_TOTAL_SCHEMA)]
    return pl.concat(both).with_columns(pl.col("rebooted").fill_null(0) > 0).sort("port")


def _nic_ports(hosts: _Counters) -> pl.DataFrame:
    rows = [
        (host, plane, size, microseconds(busy))
        for host, counters in hosts.items()
        for plane, (size, busy) in enumerate(
            zip(counters["bytes_sent"], counters["busy_ps"], strict=True)
        )
    ]
    schema = dict.fromkeys(("host", "plane", "bytes_sent"), pl.Int64) | {"busy_us": pl.Float64}
    return pl.DataFrame(rows, schema=pl.Schema(schema), orient="row")


def _paths(hosts: _Counters) -> pl.DataFrame:
    names = ("destination", "ev", "answers", "marked", "least", "total", "waited")
    values = list(chain.from_iterable(counters["paths"] for counters in hosts.values()))
    columns = {name: values[at :: len(names)] for at, name in enumerate(names)}
    sources = [h for h, own in hosts.items() for _ in range(len(own["paths"]) // len(names))]
    table = pl.DataFrame({"source": sources} | columns, dict.fromkeys(("source", *names), pl.Int64))
    return table.select(
        "source",
        *names[:4],
        least_rtt_us=pl.col("least") / 1e3,
        mean_rtt_us=pl.col("total") / pl.col("answers") / 1e3,
        waited_us=pl.col("waited") / 1e3,
    )


def _reordering(hosts: _Counters) -> pl.DataFrame:
    rows = [
        (host, int(depth), packets)
        for host, counters in hosts.items()
        for depth, packets in counters["reordering"].items()
    ]
    schema = dict.fromkeys(("host", "depth", "packets"), pl.Int64)
    return pl.DataFrame(rows, schema=schema, orient="row").sort("host", "depth")


def _hosts(hosts: _Counters) -> pl.DataFrame:
    rows = [
        [host, *(counters[name] for name in _HOST_COUNTERS), sum(counters["garbage"].values())]
        for host, counters in hosts.items()
    ]
    schema = dict.fromkeys(("host", *_HOST_COUNTERS, "garbage"), pl.Int64)
    return pl.DataFrame(rows, schema=schema, orient="row")
