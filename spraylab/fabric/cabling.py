"""Puts a graph together from a list of cables, and refuses one that cannot be a fabric."""

import re
from collections import Counter
from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

from spraylab.base.errors import counted
from spraylab.base.grouping import grouped
from spraylab.fabric.addresses import MAX_NUMBER, MAX_PLANES
from spraylab.fabric.graph import Graph, NamedSwitch
from spraylab.fabric.topology import Link, Node, Role, Topology, host_name, lower_first

MAX_LINKS = 200_000
MAX_LANES = 64
# The uSIDs from 0x4000 to 0xdfff.
_MOST_LANE_USIDS = 0xA000
_HOST = re.compile(r"h\d+")


class Cable(NamedTuple):
    """One link, by its ends' names. A rate or delay of None is the fabric's usual one."""

    one: str
    other: str
    rate: float | None = None
    delay: float | None = None


def is_host(name: str) -> bool:
    """Whether an end of a cable is a host, such as `h5`, and not a switch."""
    return bool(_HOST.fullmatch(name))


def graph_of(cables: Sequence[Cable], planes: int, hosts: int | None, **keys: Any) -> Graph:
    """`keys` are other fields of the result. Raises ValueError.

    Hosts with one cable each are in one network, which is copied into every plane. Otherwise each
    separate network is a plane.
    """
    leaves = _leaves_by_host(cables, hosts)
    if len(leaves[0]) == 1 and planes > 1:
        check_size(planes * len(cables))
        cables = [_in_plane(cable, plane) for plane in range(planes) for cable in cables]
        leaves = _leaves_by_host(cables, hosts)
    plane_of = _planes(cables, leaves)
    if planes not in (1, len(leaves[0])) or len(leaves[0]) > MAX_PLANES:
        raise ValueError(f"the links make {len(leaves[0])} planes, not {planes}")
    switches = _switches(cables, plane_of, {leaf for own in leaves for leaf in own})
    lanes: Counter[Link] = Counter()
    links: dict[Link, Cable] = {}
    for cable in cables:
        plane = next(plane_of[end] for end in cable[:2] if not is_host(end))
        one, other = (
            switches.get(end) or Node(Role.HOST, plane, int(end[1:])) for end in cable[:2]
        )
        pair = lower_first((one, other))
        links[pair[0].on_lane(lanes[pair]), pair[1].on_lane(lanes[pair])] = cable
        lanes[pair] += 1
        if lanes[pair] > MAX_LANES:
            raise ValueError(f"over {MAX_LANES} links join {one} and {other}")
    rates = {link: cable.rate or keys["link_rate"] for link, cable in links.items()}
    delays = {k: keys["link_delay"] if c.delay is None else c.delay for k, c in links.items()}
    # What most hosts have stands for the fabric, wherever one figure must.
    rate = keys["link_rate"] = _usual(rates)
    delay = keys["link_delay"] = _usual(delays)
    graph = Graph(
        **keys,
        planes=len(leaves[0]),
        hosts=len(leaves),
        hosts_per_leaf=max(Counter(leaf for own in leaves for leaf in own).values()),
        spines=0,
        link_rates={link: own for link, own in rates.items() if own != rate},
        link_delays={link: own for link, own in delays.items() if own != delay},
        edges=sorted(links, key=lambda link: link[0].plane),
    )
    most_lanes = max(graph.lane_numbers.values(), default=0)
    if graph.hosts_per_leaf > MAX_NUMBER or most_lanes >= _MOST_LANE_USIDS:
        raise ValueError("uSIDs cannot name so many hosts on a leaf, or so many parallel links")
    return graph


def check_size(links: int) -> None:
    """Raises ValueError for more than a graph can hold."""
    if links > MAX_LINKS:
        raise ValueError(
            f"that makes {links:,} links, and only a regular Clos may have over {MAX_LINKS:,}"
        )


def cables_of(topology: Topology, links: Iterable[Link]) -> list[Cable]:
    """Some of a fabric's links, as `graph_of` takes them."""
    delays, usual = topology.link_delays, topology.link_delay
    return [Cable(str(k[0]), str(k[1]), topology.rate(k), delays.get(k, usual)) for k in links]


def _usual(values: dict[Link, float]) -> float:
    of_hosts = (value for link, value in values.items() if link[0].role is Role.HOST)
    return Counter(of_hosts).most_common(1)[0][0]


def _in_plane(cable: Cable, plane: int) -> Cable:
    one, other = (end if is_host(end) else f"p{plane}{end}" for end in cable[:2])
    return cable._replace(one=one, other=other)


def _leaves_by_host(cables: Sequence[Cable], hosts: int | None) -> list[list[str]]:
    for one, other, *_ in cables:
        if one == other or (is_host(one) and is_host(other)):
            raise ValueError(f"{one}-{other} cannot be a link: it needs a switch, and two ends")
    ends = (pair for one, other, *_ in cables for pair in ((one, other), (other, one)))
    leaves = grouped((int(near[1:]), far) for near, far in ends if is_host(near))
    if len(leaves) < 2:
        raise ValueError(
            "the links must reach at least two hosts, which are named h0, h1 and so on"
        )
    if hosts and max(leaves) >= hosts:
        raise ValueError(f"the links reach {host_name(max(leaves))}, but 'hosts' is {hosts}")
    for host in range(hosts or max(leaves) + 1):
        if host not in leaves:
            raise ValueError(f"{host_name(host)} is disconnected: no link reaches it")
    return [leaves[host] for host in range(len(leaves))]


def _planes(cables: Sequence[Cable], leaves: Sequence[Sequence[str]]) -> dict[str, int]:
    """For each switch, which of the first host's links leads to it."""
    # Imported here because it is slow to load.
    import networkx as nx

    network = nx.Graph(cable[:2] for cable in cables if not any(map(is_host, cable[:2])))
    network.add_nodes_from(leaf for own in leaves for leaf in own)
    parts = {name: n for n, part in enumerate(nx.connected_components(network)) for name in part}
    # Where one host is cut off, it is that one which is named.
    usual = Counter(frozenset(map(parts.__getitem__, own)) for own in leaves).most_common(1)[0][0]
    model = next(h for h, own in enumerate(leaves) if {parts[leaf] for leaf in own} == usual)
    for host, own in enumerate(leaves):
        reached = {parts[leaf] for leaf in own}
        if len(reached) < len(own):
            raise ValueError(
                f"{host_name(host)} has {counted(len(own), 'link')}, to {' and '.join(own)}, and "
                "two are in one network; a host has one link in each plane, and planes never meet"
            )
        if reached != usual:
            near, far = (host, model) if reached - usual else (model, host)
            leaf = next(x for x in leaves[near] if parts[x] not in reached & usual)
            raise ValueError(
                f"{host_name(host)} is disconnected from {host_name(model)}: no path leads from "
                f"{leaf} to {host_name(far)}"
            )
    planes = {parts[leaf]: plane for plane, leaf in enumerate(leaves[0])}
    if stray := [name for name in network if parts[name] not in planes]:
        raise ValueError(f"the switch {stray[0]} is disconnected: no path leads from it to a host")
    return {name: planes[parts[name]] for name in network}


def _switches(cables: Sequence[Cable], planes: dict[str, int], leaves: set[str]) -> dict[str, Node]:
    ends = [pair for one, other, *_ in cables for pair in ((one, other), (other, one))]
    spines = {far for near, far in ends if near in leaves}
    counts: Counter[tuple[Role, int]] = Counter()
    switches: dict[str, Node] = {}
    for name in dict.fromkeys(near for near, _ in ends if not is_host(near)):
        role = Role.LEAF if name in leaves else Role.SPINE if name in spines else Role.CORE
        tier = role, planes[name]
        if counts[tier] > MAX_NUMBER:
            raise ValueError(f"uSIDs can name {MAX_NUMBER + 1} switches a tier")
        switches[name] = NamedSwitch(*tier, counts[tier], 0, name)
        counts[tier] += 1
    return switches
