"""What each fault of a scenario takes out, and when."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise

from spraylab.fabric.topology import Link, Node, Role, Topology
from spraylab.scenario.schema import FaultSpec

MAX_FLAPS = 10_000


@dataclass(frozen=True)
class Outage:
    """One stretch of time in which a fault loses frames. A flapping link has several."""

    fault: int
    start: float
    end: float
    loss: float
    # Each link is a direction: from its first node to its second.
    links: frozenset[Link] = frozenset()
    switches: frozenset[Node] = frozenset()
    # The host ports that lose carrier. Every other effect is silent.
    carriers: frozenset[Node] = frozenset()

    def first_hop(self, path: Sequence[Node]) -> int | None:
        """How far along a path this outage lies, or None if it is not on it."""
        for position, hop in enumerate(pairwise(path)):
            if hop in self.links or hop[1] in self.switches:
                return position
        return None


def outages(index: int, fault: FaultSpec, topology: Topology) -> list[Outage]:
    """Raises ValueError when the target is not in the fabric."""
    links: frozenset[Link] = frozenset()
    switches: frozenset[Node] = frozenset()
    carriers: frozenset[Node] = frozenset()
    if fault.kind == "switch-down":
        switches = frozenset([topology.find_switch(fault.target)])
    elif fault.kind == "plane-down":
        plane = topology.find_plane(fault.target)
        nodes = {node for link in topology.links() for node in link if node.plane == plane}
        carriers = frozenset(node for node in nodes if node.role is Role.HOST)
        switches = frozenset(nodes - carriers)
    else:
        link = topology.find_link(fault.target)
        links = frozenset([link] if fault.one_way else [link, link[::-1]])
        if fault.kind != "link-loss" and not fault.one_way:
            carriers = frozenset(node for node in link if node.role is Role.HOST)
    loss = 1.0 if fault.rate is None else fault.rate
    return [Outage(index, *span, loss, links, switches, carriers) for span in _spans(fault)]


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
