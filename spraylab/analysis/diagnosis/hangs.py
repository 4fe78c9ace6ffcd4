"""Why a job stopped making progress. Each rule finds nothing unless its own evidence is there."""

from collections import Counter

import polars as pl

from spraylab.analysis.columns import RANK
from spraylab.analysis.diagnosis.network import lossy_parts
from spraylab.analysis.diagnosis.records import ROUND, Evidence, Finding, Records, ranks_on
from spraylab.base.summary import Laggard
from spraylab.fabric.addresses import split_ev
from spraylab.fabric.topology import hops, link_name
from spraylab.runs.facts import StopCause

# A run that was cut short had hung if nothing had moved for so many base RTTs.
_QUIET_RTTS = 50
# No working NIC leaves a frame unanswered, or a write unsent, for so long.
_SILENT_RTTS = 3


def is_final(records: Records) -> bool:
    """Whether waiting longer could not have helped."""
    return records.stop_cause is StopCause.DEADLOCK or "qp_failed" in records.events["kind"]


def has_hung(records: Records) -> bool:
    """Whether an unfinished run had stopped moving, or was only cut short."""
    if not records.stop_cause:
        return False
    placed = records.routes.select(pl.max("placed_us")).item()
    moved = max(records.probes.select(pl.max("progress_us")).item() or 0.0, placed or 0.0)
    return (
        is_final(records) or records.ended_us - moved > _QUIET_RTTS * records.settings.nic.base_rtt
    )


def inconsistent(records: Records) -> Finding:
    """The ranks outside a round's majority. In a tie, the call that the job makes more wins."""
    calls, finding = records.calls, Finding()
    disputed = calls.filter(pl.col("signature").n_unique().over(ROUND) > 1).sort("entered_us")
    overall = Counter(calls["signature"])
    suspects: list[set[tuple[int, int]]] = []
    for (_, counter), own in disputed.group_by(ROUND, maintain_order=True):
        votes = Counter(own["signature"])
        first, second, *_ = sorted(((n, overall[s], s) for s, n in votes.items()), reverse=True)
        odd = own if first[:2] == second[:2] else own.filter(pl.col("signature") != first[2])
        suspects.append(set(odd.select(RANK).iter_rows()))
        tally = ", ".join(f"{n} called {signature}" for signature, n in votes.most_common())
        finding.evidence.append(f"in collective {counter} of one group, {tally}")
    if suspects:
        finding.culprits = sorted(set.intersection(*suspects) or set.union(*suspects))
    return finding


def not_entered(records: Records) -> Finding:
    """Ranks whose counter lags their group's, and that are not themselves stuck in a collective."""
    probes = records.probes
    reached = probes.group_by("communicator", *RANK).agg(counter=pl.len() - 1)
    reached = reached.with_columns(lead=pl.max("counter").over("communicator"))
    lagging = reached.filter(pl.col("counter") < pl.col("lead"))
    lagging = lagging.join(records.open_calls, RANK, how="anti")
    lagging = lagging.sort(*RANK, "communicator").unique(RANK, keep="first", maintain_order=True)
    rows = lagging.select("rank", "counter", "lead").iter_rows()
    return Finding([Laggard(*row) for row in rows], lagging.select(RANK).rows())


def lost_port(records: Records) -> Finding:
    """A connection failed on a NIC that had lost a carrier, and not regained it."""
    finding, events = Finding(), records.events
    ports = events.filter(pl.col("kind").is_in(["port_down", "port_up"]))
    down = ports.unique(["host", "plane"], keep="last").filter(kind="port_down")
    failed = events.filter(kind="qp_failed")
    for host, plane in down.select("host", "plane").sort("host", "plane").iter_rows():
        if not failed.filter(host=host, plane=plane).is_empty():
            finding.links.append(link_name(records.settings.topology.host_link(host, plane)))
            finding.culprits += ranks_on(records, host)
            finding.evidence.append(
                f"h{host} lost carrier on plane {plane}, and its connection failed"
            )
    return finding


def stalled(records: Records) -> Finding:
    """A NIC that logs nothing, though it has writes to make or its peers keep trying."""
    routes, patience = records.routes, _SILENT_RTTS * records.settings.nic.base_rtt
    logged = [
        routes.select(host="source", time="sent_us"),
        routes.select(host="destination", time="arrived_us"),
    ]
    heard = dict(pl.concat(logged).drop_nulls().group_by("host").max().iter_rows())
    tried = routes.group_by("destination").agg(pl.max("data_sent_us")).drop_nulls()
    ignoring = {h for h, t in tried.iter_rows() if t > heard.get(h, 0.0) + patience}
    owing = records.calls.filter(pl.col("sends") < pl.col("sends_posted"))
    # A working NIC with a write outstanding would have timed out, and said so.
    timeouts = records.events.filter(kind="loss").group_by("host").agg(pl.max("time_us"))
    last_timeout = dict(timeouts.iter_rows())
    deadlocked = records.stop_cause is StopCause.DEADLOCK
    not_sending = {
        host
        for host, since in owing.select("host", "progress_us").iter_rows()
        if last_timeout.get(host, -1.0) < since
        and (deadlocked or records.ended_us - heard.get(host, 0.0) > patience)
    }
    if not heard and not not_sending:
        return Finding()
    network = lossy_parts(records)
    # Several hosts that hear nothing, or losses short of a host's own links, point at the fabric.
    at_hosts = all(part.startswith("h") for part in network.links)
    not_receiving = [h for h in ignoring if not _could_be_cut_off(records, h, heard.get(h, 0.0))]
    hosts = sorted(not_sending or (not_receiving if len(ignoring) == 1 and at_hosts else ()))
    if not hosts:
        return network
    evidence: list[Evidence] = [
        f"h{host}'s NIC has logged nothing since {heard.get(host, 0.0):,.1f} µs, "
        + ("with its own writes outstanding" if not_sending else "while its peers kept sending")
        for host in hosts
    ]
    if not_sending and records.congestion not in ("nscc", "dcqcn"):
        evidence.append("a congestion plug-in that stops a sender for good looks the same")
    return Finding(evidence, [rank for host in hosts for rank in ranks_on(records, host)])


def _could_be_cut_off(records: Records, host: int, since: float) -> bool:
    """Whether all that was sent to it since then may have met one fault between the leaves."""
    sent = records.routes.filter(pl.col("sent_us") > since, destination=host)
    routes = sent.select("source", "ev").rows()
    if not records.knows_paths:
        return len(routes) == 1 and records.settings.topology.path_links(routes[0][0], host) > 2
    paths = (records.settings.topology.path(h, host, *split_ev(ev)) for h, ev in routes)
    # In a graph, two leaves may be joined directly.
    middles = [{*map(str, path[2:-2]), *map(link_name, hops(path[1:-1]))} for path in paths]
    return bool(set.intersection(*middles))
