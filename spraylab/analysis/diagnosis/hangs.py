"""Whether a run hung, and whether a NIC or the fabric did it."""

import polars as pl

from spraylab.analysis.columns import CONNECTION
from spraylab.analysis.diagnosis.network import lossy_parts
from spraylab.analysis.diagnosis.records import Evidence, Finding, Records, ranks_on
from spraylab.fabric.addresses import split_ev
from spraylab.fabric.topology import hops, link_name
from spraylab.formats.source import first_few

# A run that was cut short had hung if nothing had moved for so many base RTTs.
_QUIET_RTTS = 50
# No working NIC leaves a frame unanswered, or a write unsent, for so long.
_SILENT_RTTS = 3


def is_final(records: Records) -> bool:
    """Whether waiting longer could not have helped."""
    return records.has_come_to_rest or "qp_failed" in records.events["kind"]


def has_hung(records: Records) -> bool:
    """Whether an unfinished run had stopped moving, or was only cut short."""
    if not records.stop_cause:
        return False
    placed = records.routes.select(pl.max("placed_us")).item()
    quiet = min([records.ended_us - (placed or 0.0), *records.probes["idle_us"].bottom_k(1)])
    return is_final(records) or quiet > _QUIET_RTTS * records.settings.nic.base_rtt


def failed_processes(records: Records) -> Finding:
    """Whoever started a job knows which of its processes have died."""
    failed = records.events.filter(kind="rank_failed").select("host", "peer").sort("peer").rows()
    if not failed:
        return Finding()
    ranks = first_few([rank for _, rank in failed])
    evidence: list[Evidence] = [
        f"the processes of ranks {ranks} have failed"
        if len(failed) > 1
        else f"the process of rank {ranks} has failed"
    ]
    return Finding(evidence, failed)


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
    # With every write acknowledged, the hardware has done all that it was asked.
    if records.writing.is_empty():
        return Finding()
    routes, patience = records.routes, _SILENT_RTTS * records.settings.nic.base_rtt
    logged = [
        routes.select(host="source", time="sent_us"),
        routes.select(host="destination", time="arrived_us"),
    ]
    heard = dict(pl.concat(logged).drop_nulls().group_by("host").max().iter_rows())
    tried = routes.group_by("destination").agg(pl.max("data_sent_us")).drop_nulls()
    ignoring = {h for h, t in tried.iter_rows() if t > heard.get(h, 0.0) + patience}
    # A working NIC with a write outstanding would have timed out, and said so.
    timeouts = records.events.filter(kind="loss").group_by("host").agg(pl.max("time_us"))
    last_timeout = dict(timeouts.iter_rows())
    deadlocked = records.has_come_to_rest
    # RoCE says nothing until its timer runs out, which may be for longer than the run went on.
    longest = patience + 2 * records.settings.nic.timeout * (not records.is_mrc)
    # One whose last frames were lost is waiting for an answer, and is not at fault.
    lost = routes.filter(pl.col("sent_us") > pl.col("arrived_us").fill_null(-1.0))
    unanswered = set(lost["source"])
    not_sending = {
        host
        for host, since in records.writing.iter_rows()
        if host not in unanswered
        and last_timeout.get(host, -1.0) < since
        and (deadlocked or records.ended_us - heard.get(host, 0.0) > longest)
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
    """Whether all that was sent to it since then may have met one fault, at its leaf or beyond."""
    topology = records.settings.topology
    sent = records.routes.filter(pl.col("sent_us") > since, destination=host)
    routes = sent.select("source", "ev").rows()
    planes = {split_ev(ev)[0] for _, ev in routes}
    if len(planes) != 1:
        return False
    [plane] = planes
    later = since + _SILENT_RTTS * records.settings.nic.base_rtt
    arrivals = records.routes.filter(pl.col("arrived_us") > later, pl.col("ev") // 2**16 == plane)
    leaves = {topology.leaf_of(own, plane) for end in CONNECTION for own in arrivals[end].unique()}
    if topology.leaf_of(host, plane) not in leaves:
        return True
    if not records.knows_paths:
        return all(topology.path_links(source, host) > 2 for source, _ in routes)
    paths = (topology.path(source, host, *split_ev(ev)) for source, ev in routes)
    # In a graph, two leaves may be joined directly.
    middles = [{*map(str, path[2:-2]), *map(link_name, hops(path[1:-1]))} for path in paths]
    return bool(set.intersection(*middles))
