"""The columns that identify one thing in a run's tables, for joining and grouping them."""

import polars as pl

# One direction between two hosts.
CONNECTION = ["source", "destination"]
# One path of a connection, named by its entropy value.
ROUTE = [*CONNECTION, "ev"]
# A data packet, which may be transmitted several times.
PACKET = [*CONNECTION, "message", "psn"]
RANK = ["host", "rank"]
# Of a row of `flows`. It is null if the message never arrived.
COMPLETION_TIME = pl.col("delivered_us") - pl.col("posted_us")


def as_carried(flows: pl.DataFrame) -> pl.DataFrame:
    """With `bytes` as the NICs saw them: the payload, and any flags that a kernel added."""
    return flows.with_columns(bytes=pl.sum_horizontal(pl.col("^(flag_)?bytes$")))
