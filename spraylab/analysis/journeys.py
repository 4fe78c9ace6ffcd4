"""Follows each transmission of a data packet from its sender's log to its receiver's."""

import polars as pl

from spraylab.runs.folder import Run

# A resend keeps its PSN, but never both its path and its timestamp.
_IDENTITY = ["source", "destination", "psn", "ev", "timestamp"]


def journeys(run: Run, *hosts: int) -> pl.LazyFrame:
    """A row for each transmission. `fate` is what its receiver logged, or `lost` if nothing.

    Given a source and a destination, it follows that connection alone. A partial log has every
    transmission of the packets that were lost, trimmed, discarded or sent again, and few others.
    """
    data = run.kept_packets().filter(kind="data")
    if hosts:
        is_source = pl.col("host") == hosts[0]
        data = data.filter(
            pl.col("host").is_in(hosts),
            pl.col("peer").is_in(hosts),
            is_source == (pl.col("event") == "sent"),
        )
    sent = data.filter(event="sent").select(
        "plane", "ev", "psn", "timestamp", "message", "bytes", "retransmission",
        source="host", destination="peer", sent_us="time_us",
    )  # fmt: skip
    arrived = data.filter(pl.col("event") != "sent").select(
        "ev", "psn", "timestamp", "congested", fate=pl.col("event").cast(pl.String),
        source="peer", destination="host", arrived_us="time_us",
    )  # fmt: skip
    identity = _IDENTITY
    if run.scenario.transport == "roce":
        # RoCE has no timestamp, and the tag in its place repeats after 64 rewinds.
        copy = pl.int_range(pl.len()).over(_IDENTITY)
        sent, arrived = sent.with_columns(copy=copy), arrived.with_columns(copy=copy)
        identity = [*_IDENTITY, "copy"]
    return sent.join(arrived, identity, how="left").with_columns(pl.col("fate").fill_null("lost"))
