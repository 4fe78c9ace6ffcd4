"""What the NICs show of a job that still moves: slow ports, and trims."""

import polars as pl

from spraylab.analysis.diagnosis.records import Evidence, Finding, Records, ranks_on
from spraylab.fabric.topology import host_name, link_name

# A port is slow if its frames took this many times as long as its link needs.
_SLOW = 1.1
# Beside a slow port, this is enough to show that another has the same trouble.
_SUSPECT = 1.01
# The spacing of frames, which is all that an earlier release recorded, is less sure.
_SLOW_BY_SPACING = 1.5


def slow_senders(records: Records) -> Finding:
    """Ports that sent slowly while they had a frame, and were allowed to send it."""
    finding, topology = Finding(), records.settings.topology
    ports = records.ports.sort("host", "plane")
    links = (topology.host_link(*port) for port in ports.select("host", "plane").iter_rows())
    usual = pl.Series([topology.rate(link) / 1e9 for link in links], dtype=pl.Float64)
    ports = ports.with_columns(usual=usual, factor=usual / ports["gbps"])
    least = _SLOW if records.paths.width else _SLOW_BY_SPACING
    suspects = ports.filter(pl.max("factor").over("host") > least)
    for (host,), used in suspects.group_by("host", maintain_order=True):
        host, own = int(str(host)), used.filter(pl.col("factor") > _SUSPECT)
        where = f"{host_name(host)}'s NIC"
        if own.height > 1 or used.height == 1:
            finding.culprits += ranks_on(records, host)
        else:
            where = link_name(topology.host_link(host, own["plane"].item()))
            finding.links.append(where)
        rate, full = own.select(pl.median("gbps"), pl.median("usual")).row(0)
        finding.evidence.append(
            f"{where} at times sent no faster than {rate:,.0f} Gb/s a port, on links "
            f"of {full:,.0f}{_send_rates(records, host)}"
        )
    return finding


def _send_rates(records: Records, host: int) -> str:
    calls = records.calls.drop_nulls("send_gbps").filter(pl.col("bytes_sent") > 0)
    own, others = (
        calls.filter((pl.col("host") == host) == mine).select(pl.median("send_gbps")).item()
        for mine in (True, False)
    )
    return (
        f"; its probe's median is {own:,.0f} Gb/s against {others:,.0f}" if own and others else ""
    )


def incasts(records: Records) -> list[Evidence]:
    """A remark on the worst one, since its trims could be taken for a fault."""
    found: list[Evidence] = [
        f"{n:,} packets were trimmed on the last hop to {host_name(host)}: an incast, not a fault"
        for host, n, senders in _last_hop_trims(records)
        if senders > 1
    ]
    return found[:1]


def narrow_links(records: Records) -> list[Evidence]:
    """One sender cannot overfill a link that is as fast as its own."""
    topology = records.settings.topology
    return [
        f"{count:,} packets were trimmed on the last hop to {host_name(host)}, which has only one "
        "sender: a link there may be slow"
        for host, count, senders in _last_hop_trims(records)
        if senders == 1 and not topology.link_rates
    ]


def _last_hop_trims(records: Records) -> list[tuple[int, int, int]]:
    """Each host that saw any, how many, and how many peers sent it data. The most come first."""
    hosts = (
        records.routes.filter(pl.col("data_arrived") > 0)
        .group_by("destination")
        .agg(trims=pl.sum("trimmed_last_hop"), senders=pl.n_unique("source"))
        .filter(pl.col("trims") > 0)
    )
    return hosts.sort("trims", "destination", descending=[True, False]).rows()
