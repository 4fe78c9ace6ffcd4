"""What each fault or denial of a scenario covers, and when."""

import math
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from spraylab.fabric import names
from spraylab.fabric.region import Denial, Region
from spraylab.fabric.topology import Node, Role, Topology
from spraylab.scenario.schema import DenialSpec, FaultSpec

MAX_FLAPS = 10_000
EVERY_LINK = "all"


@dataclass(frozen=True)
class Outage:
    """One stretch of time in which a fault acts. A flapping link has several."""

    fault: int
    start: float
    end: float
    region: Region
    loss: float
    slowdown: float
    reboots: bool
    # Whether the NICs in the region lose carrier. Every other effect is silent.
    drops_carrier: bool
    # The target of a rank's or a NIC's fault.
    host: int | None = None

    def takes_carrier(self, port: Node, topology: Topology) -> bool:
        leaf = topology.leaf_of(port.number, port.plane)
        return self.drops_carrier and port.role is Role.HOST and self.region.holds((leaf, port))


def outages(index: int, fault: FaultSpec, topology: Topology) -> list[Outage]:
    """Raises ValueError when the target is not in the fabric."""
    if fault.kind.startswith(("rank-", "nic-")):
        return [_host_outage(index, fault, topology)]
    if fault.kind.startswith("switch-"):
        region = _switch(topology, fault.target)
    elif fault.kind == "plane-down":
        region = _plane(topology, fault.target)
    elif fault.kind == "link-loss" and fault.target == EVERY_LINK and not fault.one_way:
        region = Region(planes=frozenset(range(topology.planes)))
    else:
        region = _link(topology, fault.target, fault.one_way)
    loss = {"link-loss": fault.rate or 0.0, "link-slow": 0.0}.get(fault.kind, 1.0)
    reboots = fault.kind == "switch-reboot"
    carrier = fault.kind in ("link-down", "link-flap", "plane-down") and not fault.one_way
    return [
        Outage(index, *span, region, loss, fault.factor or 1.0, reboots, carrier)
        for span in _spans(fault)
    ]


def _host_outage(index: int, fault: FaultSpec, topology: Topology) -> Outage:
    """A slow NIC is slow to send. What is sent to a stalled one is lost at its leaf."""
    host = names.find_host(topology, fault.target)
    uplinks = [
        (Node(Role.HOST, p, host), topology.leaf_of(host, p)) for p in range(topology.planes)
    ]
    links = {"nic-slow": uplinks, "nic-stall": [link[::-1] for link in uplinks]}.get(fault.kind, [])
    loss, slowdown = float(fault.kind == "nic-stall"), (fault.factor if links else None) or 1.0
    [span] = _spans(fault)
    return Outage(index, *span, Region(frozenset(links)), loss, slowdown, False, False, host)


def denial(spec: DenialSpec, topology: Topology) -> Denial:
    """Raises ValueError when the target is not in the fabric."""
    if "-" in spec.target:
        region = _link(topology, spec.target, one_way=False)
    elif spec.target[1:].isdecimal():
        region = _plane(topology, spec.target)
    else:
        region = _switch(topology, spec.target)
    return Denial(spec.at, math.inf if spec.until is None else spec.until, region)


def _plane(topology: Topology, name: str) -> Region:
    return Region(planes=frozenset([names.find_plane(topology, name)]))


def _switch(topology: Topology, name: str) -> Region:
    return Region(switches=frozenset([names.find_switch(topology, name)]))


def _link(topology: Topology, name: str, one_way: bool) -> Region:
    link = names.find_link(topology, name)
    return Region(links=frozenset([link] if one_way else [link, link[::-1]]))


def _spans(fault: FaultSpec) -> list[tuple[float, float]]:
    end = math.inf if fault.until is None else fault.until
    if fault.down is None or fault.up is None:
        return [(fault.at, end)]
    period = fault.down + fault.up
    flaps = math.ceil((end - fault.at) / period)
    if flaps > MAX_FLAPS:
        raise ValueError(f"the link would flap {flaps} times; the limit is {MAX_FLAPS}")
    starts = (fault.at + flap * period for flap in range(flaps))
    return [(start, min(start + fault.down, end)) for start in starts if start < end]


def timeline(outages: Sequence[Outage], delay: float = 0) -> Iterator[tuple[float, list[Outage]]]:
    """Each instant at which an outage starts or ends, with those that are active just after it."""
    edges: dict[float, set[int]] = defaultdict(set)
    for index, outage in enumerate(outages):
        edges[outage.start + delay].add(index)
        edges[outage.end].add(index)
    active: set[int] = set()
    for time in sorted(edges.keys() - {math.inf}):
        active ^= edges[time]
        yield time, [outages[index] for index in sorted(active)]


def toggles(outages: Sequence[Outage], delay: float = 0) -> Iterator[tuple[float, bool]]:
    """Each instant at which the first of some overlapping outages starts, or the last ends."""
    state = False
    for time, active in timeline(outages, delay):
        if state != bool(active):
            state = not state
            yield time, state
