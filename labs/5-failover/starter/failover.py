import sys

import polars as pl

from spraylab import api


def failover_us(packets: pl.DataFrame) -> float:
    """For each connection, from sending its first lost packet until all that it lost were placed.

    Return the worst. A data packet has a row at its sender, with the `event` "sent". If it arrived,
    it has one at its receiver, with `host` and `peer` swapped, and the same `psn`, `ev` and
    `timestamp`. The copy that was stored is "placed". Leave out a lost copy of a packet that had
    been placed already.
    """
    for row in packets.filter(kind="data").head(5).iter_rows(named=True):
        print(row)
    return 0.0


if __name__ == "__main__":
    print(failover_us(api.open_run(sys.argv[1]).table("packets")))
