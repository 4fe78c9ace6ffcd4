"""What a fabric is made of, and how much one failure costs. Arithmetic only: any size will do."""

from collections import Counter
from dataclasses import dataclass

from spraylab.fabric.graph import Graph
from spraylab.fabric.topology import Role, Topology

_OPTIC_RATE = 800e9


@dataclass(frozen=True)
class CapacityLost:
    """Shares of healthy capacity. None where the fabric has no such part."""

    nic_link: float  # of that NIC
    uplink: float | None  # of that leaf switch's uplinks
    uplink_all_planes: float | None  # of the uplinks that the leaf's hosts have in all planes
    leaf: float  # of each NIC under it
    spine: float | None  # of the capacity between its pod's leaves
    core: float | None  # of the capacity between pods


@dataclass(frozen=True)
class Design:
    """A fabric's parts, counted over all planes, and what follows from them."""

    nics: int
    nic_gbps: float
    planes: int
    tiers: int
    switches: int
    radix: int  # the most ports in use on any switch
    links: int
    optics_800g: float  # one at each end of every link, counted by bandwidth
    switch_hops: int  # on the longest path
    paths: int  # between the two most distant hosts
    oversubscription: float | None
    switches_per_nic: float
    optics_per_nic: float
    capacity_lost: CapacityLost


def describe(topology: Topology) -> Design:
    """Count a topology's parts, without building any of them."""
    if isinstance(topology, Graph):
        return _describe_graph(topology)
    planes, spines, cores, pods = topology.planes, topology.spines, topology.cores, topology.pods
    downlinks = min(topology.hosts // topology.rails, topology.hosts_per_leaf)
    pod_leaves = min(topology.leaves, topology.leaves_per_pod or topology.leaves)
    switches = planes * sum(topology.count(role) for role in Role if role is not Role.HOST)
    links = planes * (topology.hosts + topology.leaves * spines + pods * cores)
    links -= len(topology.missing_links)
    bandwidth = links * topology.link_rate
    bandwidth += sum(rate - topology.link_rate for rate in topology.link_rates.values())
    optics = 2 * bandwidth / _OPTIC_RATE
    ports = [downlinks + spines]
    ratios = []
    if spines:
        ports.append(pod_leaves + cores // spines)
        ratios.append(downlinks / spines)
    if cores:
        ports.append(pods)
        ratios.append(downlinks * pod_leaves / cores)
    return Design(
        nics=topology.hosts,
        nic_gbps=planes * topology.link_rate / 1e9,
        planes=planes,
        tiers=len(ports),
        switches=switches,
        radix=max(ports),
        links=links,
        optics_800g=optics,
        switch_hops=topology.longest_path_links - 1,
        paths=_paths(topology, 0, topology.hosts - 1),
        oversubscription=max(ratios, default=None),
        switches_per_nic=switches / topology.hosts,
        optics_per_nic=optics / topology.hosts,
        capacity_lost=CapacityLost(
            nic_link=1 / planes,
            uplink=1 / spines if spines else None,
            uplink_all_planes=1 / (planes * spines) if spines else None,
            leaf=1 / planes,
            spine=1 / (planes * spines) if spines else None,
            core=1 / (planes * cores) if cores else None,
        ),
    )


def _paths(topology: Topology, source: int, destination: int) -> int:
    return sum(len(topology.choices(source, destination, p)) for p in range(topology.planes))


def _describe_graph(graph: Graph) -> Design:
    """What one failure between its switches costs depends on which, so none is given."""
    ports = Counter(end.on_lane(0) for link in graph.edges for end in link)
    optics = 2 * sum(map(graph.rate, graph.edges)) / _OPTIC_RATE
    switches, share = graph.switches.values(), 1 / graph.planes
    return Design(
        nics=graph.hosts,
        nic_gbps=graph.planes * graph.link_rate / 1e9,
        planes=graph.planes,
        tiers=len({switch.role for switch in switches}),
        switches=len(switches),
        radix=max(ports.values()),
        links=len(graph.edges),
        optics_800g=optics,
        switch_hops=graph.longest_path_links - 1,
        paths=_paths(graph, *graph.most_distant),
        oversubscription=None,
        switches_per_nic=len(switches) / graph.hosts,
        optics_per_nic=optics / graph.hosts,
        capacity_lost=CapacityLost(share, None, None, share, None, None),
    )
