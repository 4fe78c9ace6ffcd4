"""Which port of which switch each link is plugged into."""

from collections.abc import Iterable

from spraylab.base.errors import SpraylabError
from spraylab.fabric.topology import Link, Node, Role, Topology, lower_first

# v1model's port numbers have nine bits; 511 means drop, and 0 is what an unset port reads as.
MAX_SWITCH_PORTS = 510


class Wiring:
    """The links that a run builds. Switch ports count from 1; a host's port is its plane."""

    def __init__(self, topology: Topology, links: Iterable[Link] | None = None) -> None:
        self.topology = topology
        self.links = list(topology.links() if links is None else links)
        # For each switch, the port that faces each neighbour. One that parallel links lead to is
        # there once for each, on its lane.
        self.switches: dict[Node, dict[Node, int]] = {}
        for lower, upper in self.links:
            self._plug(lower, upper)
            self._plug(upper, lower)
        self.hosts = sorted({node.number for node, _ in self.links if node.role is Role.HOST})

    def _plug(self, node: Node, neighbour: Node) -> None:
        if node.role is not Role.HOST:
            ports = self.switches.setdefault(node.on_lane(0), {})
            ports[neighbour] = len(ports) + 1
            if len(ports) > MAX_SWITCH_PORTS:
                raise SpraylabError(
                    f"switch {node} needs more than the {MAX_SWITCH_PORTS} ports that v1model has"
                )

    def has(self, link: Link) -> bool:
        """Whether the run builds this link, given in either direction."""
        lower, upper = lower_first(link)
        return lower in self.switches.get(upper.on_lane(0), ())

    def port(self, node: Node, neighbour: Node) -> int:
        """The number of the node's port that faces a neighbour."""
        return node.plane if node.role is Role.HOST else self.switches[node.on_lane(0)][neighbour]

    def lanes(self, switch: Node) -> list[Node]:
        """A switch as each lane of the links into it names it. Each of those has its own uSID."""
        return sorted({switch.on_lane(neighbour.lane) for neighbour in self.switches[switch]})
