"""Why a job stopped making progress. Each rule finds nothing unless its own evidence is there."""

from collections import Counter

import polars as pl

from spraylab.analysis.diagnosis.network import lossy_parts
from spraylab.analysis.diagnosis.records import ROUND, Finding, Records, ranks_on
from spraylab.fabric.addresses import split_ev
from spraylab.fabric.topology import Node, Role, link_name

# A run that was cut short had hung if nothing had moved for so many base RTTs.
_QUIET_RTTS = 50
# No working NIC leaves a frame unanswered, or a write unsent, for so long.
_MUTE_RTTS = 3
_RANK = ["host", "rank"]


def is_final(records: Records) -> bool:
    """Whether waiting longer could not have helped."""
    return records.deadlocked or "qp_failed" in records.events["kind"]


def has_hung(records: Records) -> bool:
    if records.completed:
        return False
    placed = records.routes.select(pl.max("placed_us")).item()
    moved = max(records.probes.select(pl.max("progress_us")).item() or 0.0, placed or 0.0)
    return is_final(records) or records.ended_us - moved > _QUIET_RTTS * records.base_rtt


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
        suspects.append(set(odd.select(_RANK).iter_rows()))
        tally = ", ".join(f"{n} called {signature}" for signature, n in votes.most_common())
        finding.evidence.append(f"in collective {counter} of one group, {tally}")
    if suspects:
        finding.culprits = sorted(set.intersection(*suspects) or set.union(*suspects))
    return finding


def not_entered(records: Records) -> Finding:
    """Ranks whose counter lags their group's, and that are not themselves stuck in a collective."""
    probes = records.probes
    reached = probes.group_by("communicator", *_RANK).agg(counter=pl.len() - 1)
    reached = reached.with_columns(lead=pl.max("counter").over("communicator"))
    stuck = records.calls.filter(pl.col("duration_us").is_null())
    lagging = reached.filter(pl.col("counter") < pl.col("lead")).join(stuck, _RANK, how="anti")
    lagging = lagging.sort(*_RANK, "communicator").unique(_RANK, keep="first", maintain_order=True)
    evidence = [
        f"rank {row['rank']} is in no collective; it has entered {row['counter']} of one group's, "
        f"and others {row['lead']}"
        for row in lagging.iter_rows(named=True)
    ]
    return Finding(evidence, lagging.select(_RANK).rows())


def lost_port(records: Records) -> Finding:
    """A connection failed on a NIC that had lost a carrier, and not regained it."""
    finding, events = Finding(), records.events
    ports = events.filter(pl.col("kind").is_in(["port_down", "port_up"]))
    down = ports.unique(["host", "plane"], keep="last").filter(kind="port_down")
    failed = events.filter(kind="qp_failed")
    for host, plane in down.select("host", "plane").sort("host", "plane").iter_rows():
        if not failed.filter(host=host, plane=plane).is_empty():
            leaf = records.topology.leaf_of(host, plane)
            finding.links.append(link_name((Node(Role.HOST, plane, host), leaf)))
            finding.culprits += ranks_on(records, host)
            finding.evidence.append(
                f"h{host} lost carrier on plane {plane}, and its connection failed"
            )
    return finding


def stalled(records: Records) -> Finding:
    """A NIC that logs nothing, though it has writes to make or its peers keep trying."""
    routes, patience = records.routes, _MUTE_RTTS * records.base_rtt
    logged = [
        routes.select(host="source", time="sent_us"),
        routes.select(host="destination", time="arrived_us"),
    ]
    heard = dict(pl.concat(logged).drop_nulls().group_by("host").max().iter_rows())
    tried = routes.group_by("destination").agg(pl.max("data_sent_us")).drop_nulls()
    ignoring = {h for h, t in tried.iter_rows() if t > heard.get(h, 0.0) + patience}
    owing = records.calls.filter(pl.col("sends") < pl.col("sends_posted"))
    # A working NIC with a write outstanding would have timed out, and said so.
    complaining = records.events.filter(kind="loss").group_by("host").agg(pl.max("time_us"))
    complained = dict(complaining.iter_rows())
    mute = {
        host
        for host, since in owing.select("host", "progress_us").iter_rows()
        if complained.get(host, -1.0) < since
        and (records.deadlocked or records.ended_us - heard.get(host, 0.0) > patience)
    }
    if not heard and not mute:
        return Finding()
    network = lossy_parts(records)
    # Several hosts deaf at once, or losses short of one host's own links, point at the fabric.
    at_hosts = all(part.startswith("h") for part in network.links)
    deaf = [h for h in ignoring if not _could_be_cut_off(records, h, heard.get(h, 0.0))]
    hosts = sorted(mute or (deaf if len(ignoring) == 1 and at_hosts else ()))
    if not hosts:
        return network
    evidence = [
        f"h{host}'s NIC has logged nothing since {heard.get(host, 0.0):,.1f} µs, "
        + ("with its own writes outstanding" if mute else "while its peers kept sending")
        for host in hosts
    ]
    return Finding(evidence, [rank for host in hosts for rank in ranks_on(records, host)])


def _could_be_cut_off(records: Records, host: int, since: float) -> bool:
    """Whether all that was sent to it since then may have met one fault between the leaves."""
    sent = records.routes.filter(pl.col("sent_us") > since, destination=host)
    routes = sent.select("source", "ev").rows()
    if not records.knows_paths:
        return len(routes) == 1 and records.topology.path_links(routes[0][0], host) > 2
    middles = [set(records.topology.path(h, host, *split_ev(ev))[2:-2]) for h, ev in routes]
    return bool(set.intersection(*middles))
