"""Follows each transmission of a data packet from its sender's log to its receiver's."""

import polars as pl

from spraylab.nic.transports import TRANSPORTS
from spraylab.runs.folder import Run

# A resend keeps its PSN, but never both its path and its timestamp.
_IDENTITY = ["source", "destination", "psn", "ev", "timestamp"]
_ROWS_AT_ONCE = 2_000_000


def sender_groups(run: Run) -> list[range]:
    """The hosts, in ranges that each logged few enough rows to be worked on in memory."""
    packets = run.kept_packets()
    groups, first, rows = [], 0, 0
    if packets.select(pl.len()).collect().item() > _ROWS_AT_ONCE:
        for host, count in packets.group_by("host").len().sort("host").collect().iter_rows():
            if rows and rows + count > _ROWS_AT_ONCE:
                groups.append(range(first, host))
                first, rows = host, 0
            rows += count
    return [*groups, range(first, run.settings.topology.hosts)]


def among(column: str, hosts: range) -> pl.Expr:
    """Whether a column names one of these hosts."""
    return pl.col(column).is_between(hosts.start, hosts.stop, closed="left")


def transmissions(run: Run, sources: range, destinations: range = range(2**31)) -> pl.LazyFrame:
    """A row for each transmission. `fate` is what its receiver logged, or `lost` if nothing.

    A partial log has the transmissions of the packets that lost one, and few others.
    """
    data = run.kept_packets().filter(kind="data")
    sent = data.filter(among("host", sources), among("peer", destinations), event="sent").select(
        "plane", "ev", "psn", "timestamp", "message", "bytes", "retransmission",
        source="host", destination="peer", sent_us="time_us",
    )  # fmt: skip
    at_destination = data.filter(among("peer", sources), among("host", destinations))
    arrived = at_destination.filter(pl.col("event") != "sent").select(
        "ev", "psn", "timestamp", "congested", fate=pl.col("event").cast(pl.String),
        source="peer", destination="host", arrived_us="time_us",
    )  # fmt: skip
    identity = _IDENTITY
    if not TRANSPORTS[run.scenario.transport].has_timestamps:
        # Copies that look alike are matched in order.
        copy = pl.int_range(pl.len()).over(_IDENTITY)
        sent, arrived = sent.with_columns(copy=copy), arrived.with_columns(copy=copy)
        identity = [*_IDENTITY, "copy"]
    return sent.join(arrived, identity, how="left").with_columns(pl.col("fate").fill_null("lost"))
