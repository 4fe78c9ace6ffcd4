"""Slow links between switches, from how long each path's packets waited.

A busy link delays packets too, so waiting alone blames nothing. But a packet waits at a link only
while the link sends others, and the NICs know how much they sent over it. So a link is slow if a
path waited there for longer than sending all of that should have taken.
"""

from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from typing import NamedTuple

import polars as pl

from spraylab.analysis.columns import CONNECTION, ROUTE
from spraylab.analysis.diagnosis.records import Finding, Records
from spraylab.base.grouping import grouped
from spraylab.fabric.addresses import split_ev
from spraylab.fabric.topology import Link, hops, host_name, link_name, lower_first
from spraylab.formats.units import bytes_per_us
from spraylab.nic.config import NicConfig

# How many times as long as its traffic explains a path must have waited.
_UNEXPLAINED = 1.1
_LEAST_ANSWERS = 4
# Delays are told apart if one is so many times the other.
_APART = 3
# No frame but data is longer.
_CONTROL_BYTES = 256


class _Path(NamedTuple):
    source: int
    destination: int
    # In the direction of its data, without the sender's own, where its clock has not yet started.
    links: Sequence[Link]
    answers: int
    marked: int
    # Its least round-trip time, its mean wait, and for how long any of its packets waited.
    least: float
    delay: float
    waited: float


_Connections = Mapping[tuple[int, int], Sequence[_Path]]


def slow_links(records: Records) -> Finding:
    """Names a link where NICs choose the paths, and otherwise only the connection."""
    if records.paths.is_empty() or records.routes.is_empty() or not _has_suspects(records):
        return Finding()
    busy, least = _busy_times(records), pl.col("least_rtt_us")
    paths = [
        _Path(source, destination, _links(records, source, destination, ev)[1:], *figures)
        for source, destination, ev, *figures in records.paths.select(
            *ROUTE, "answers", "marked", least, pl.col("mean_rtt_us") - least, "waited_us"
        ).iter_rows()
    ]
    # Answers wait too, on their way back to a host whose own link is narrow.
    topology = records.settings.topology
    paths = [
        path
        for path in paths
        if topology.rate(topology.host_link(path.source, path.links[0][0].plane))
        >= topology.link_rate
    ]
    # A pause passes a queue back to other links, so then any link could explain any wait.
    floor = max(busy.values()) if "paused" in records.events["kind"] else 0.0
    nic = records.settings.nic
    connections = grouped(((path.source, path.destination), path) for path in paths)
    ratio, worst, suspects = max(
        (_unexplained(path, own, busy, floor, nic) for own in connections.values() for path in own),
        key=lambda found: found[0],
        default=(0.0, None, []),
    )
    if worst is None or ratio <= _UNEXPLAINED:
        return Finding()
    evidence = (
        f"packets from {host_name(worst.source)} to {host_name(worst.destination)} waited "
        f"{ratio:.1f} times as long as the traffic on their path explains"
    )
    if not records.knows_paths:
        return Finding([f"{evidence}, so a link on the way is slow"])
    inner = [lower_first(link) for link in suspects if link != worst.links[-1]]
    names = list(map(link_name, _locate(inner, connections, nic.slot)))
    evidence += (
        f"; through {' or '.join(names)}, their mean wait was {worst.delay:,.1f} µs and "
        f"{worst.marked / worst.answers:.0%} were marked"
    )
    return Finding([evidence], links=names if len(names) == 1 else [], is_certain=True)


def _size(records: Records) -> pl.Expr:
    """At most how many bytes a row of `routes` stands for."""
    control = (pl.col("sent") - pl.col("data_sent")) * _CONTROL_BYTES
    return pl.col("data_sent") * records.settings.full_frame + control


def _has_suspects(records: Records) -> bool:
    """A quick test for large runs, which sets each path against its first switch's link alone."""
    topology, plane = records.settings.topology, pl.col("ev") // 2**16
    long = records.paths.filter(
        pl.col("answers") >= _LEAST_ANSWERS, pl.col("waited_us") > records.settings.nic.base_rtt
    )
    if long.is_empty():
        return False
    hosts = pl.concat(records.routes[end] for end in CONNECTION).unique()
    leaves = {host: topology.leaf_of(host, 0).number for host in hosts}
    first, last = (pl.col(end).replace_strict(leaves) for end in CONNECTION)
    way = [first, pl.col("ev") if records.knows_paths else plane]
    # Only in two tiers does a choice mean the same uplink for every destination.
    way += [last] * (not topology.is_clos or topology.pods > 1)
    fastest = bytes_per_us(max([topology.link_rate, *topology.link_rates.values()]))
    loads = records.routes.filter(first != last).select(
        *ROUTE, busy=_size(records).sum().over(way) / fastest
    )
    return any(
        long.join(loads, ROUTE)
        .select(pl.col("waited_us") > _UNEXPLAINED * pl.col("busy"))
        .to_series()
    )


def _links(records: Records, source: int, destination: int, ev: int) -> list[Link]:
    """If switches choose, every packet is taken to go the first way, which is the worst case."""
    plane, choice = split_ev(ev)
    topology = records.settings.topology
    return list(hops(topology.path(source, destination, plane, choice * records.knows_paths)))


def _busy_times(records: Records) -> dict[Link, float]:
    """For how long each link would have been sending, at its stated rate."""
    sizes = Counter[Link]()
    routes = records.routes.select(*CONNECTION, "ev", _size(records))
    for source, destination, ev, size in routes.iter_rows():
        for link in _links(records, source, destination, ev):
            sizes[link] += size
    rate = records.settings.topology.rate
    return defaultdict(float, {own: size / bytes_per_us(rate(own)) for own, size in sizes.items()})


def _unexplained(
    path: _Path, siblings: Sequence[_Path], busy: dict[Link, float], floor: float, nic: NicConfig
) -> tuple[float, _Path, list[Link]]:
    """Its waiting over what its links explain, and those of them that could be the cause."""
    if path.answers < _LEAST_ANSWERS or len(path.links) < 2 or path.delay <= 0:
        return 0.0, path, []
    links = list(path.links)
    explained = sum(map(busy.__getitem__, links))
    # A small frame may have set the least time, and a receiver may hold its answer back.
    elsewhere = (len(links) + 1) * nic.slot + nic.sack_delay
    # If other paths to the same port hardly waited, the links that they share explain nothing.
    others = [own for own in siblings if own.links[-1] == links[-1] and own.links != links]
    if sum(own.answers for own in others) >= path.answers:
        total = sum((own.least + own.delay) * own.answers for own in others)
        delay = total / sum(own.answers for own in others) - min(own.least for own in siblings)
        if _APART * delay < path.delay:
            links = [link for link in links if any(link not in own.links for own in others)]
            explained = max(map(busy.__getitem__, links), default=explained)
            elsewhere = max(elsewhere, delay)
    return path.waited * (1 - elsewhere / path.delay) / max(explained, floor, 1e-9), path, links


def _locate(suspects: list[Link], connections: _Connections, slot: float) -> list[Link]:
    """Of several, the one whose other paths are late too, whichever way they cross it."""
    if len(suspects) < 2:
        return suspects
    answers, late = Counter[Link](), defaultdict[Link, float](float)
    for own in connections.values():
        least = {len(p.links): p.least for p in sorted(own, key=lambda path: -path.least)}
        for path in own:
            if len(crossed := set(map(lower_first, path.links)).intersection(suspects)) == 1:
                [link] = crossed
                answers[link] += path.answers
                late[link] += path.answers * (path.least + path.delay - least[len(path.links)])
    if any(answers[link] < _LEAST_ANSWERS for link in suspects):
        return suspects
    *_, (second, _), (most, link) = sorted((late[own] / answers[own], own) for own in suspects)
    return [link] if most > max(slot, _APART * second) else suspects
