"""A fabric of any shape, held as its links. `cabling.graph_of` makes one."""

from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any, cast

from spraylab.base.grouping import grouped
from spraylab.fabric.topology import (
    Link,
    Node,
    Role,
    Switches,
    Topology,
    Trunk,
    hops,
    link_name,
    lower_first,
)

if TYPE_CHECKING:
    from spraylab.fabric.path_search import PathSearch


class NamedSwitch(Node):
    """A switch of a graph: a `Node` whose tuple goes on with a lane and a name.

    It is a leaf if it has hosts, a spine if it is next to a leaf, and otherwise a core.
    """

    __slots__ = ()

    def __new__(cls, role: Role, plane: int, number: int, lane: int, name: str) -> "NamedSwitch":
        return tuple.__new__(cls, (role, plane, number, lane, name))

    def __str__(self) -> str:
        return str(cast(Any, self)[4])

    __repr__ = __str__

    @property
    def lane(self) -> int:
        return int(cast(Any, self)[3])

    def on_lane(self, lane: int) -> Node:
        if lane == self.lane:
            return self
        return NamedSwitch(self.role, self.plane, self.number, lane, str(self))


@dataclass(frozen=True)
class Graph(Topology):
    """Its planes may differ. A host has one link in each, and each joins all the hosts."""

    # Every link once, its lower end first, and plane by plane.
    edges: Sequence[Link] = ()
    # How many links longer than the shortest a path may be. None allows just enough to survive.
    detour: int | None = None
    # The number by which an ns-3 flow file names each host, unless that is its own.
    host_ids: Sequence[int] = ()

    @property
    def is_clos(self) -> bool:
        return False

    @property
    def is_even(self) -> bool:
        return False

    @cached_property
    def switches(self) -> dict[str, Node]:
        """By their names."""
        ends = (end.on_lane(0) for link in self.edges for end in link)
        return {str(end): end for end in ends if end.role is not Role.HOST}

    def switch_named(self, name: str) -> Node | None:
        """A hyphen may stand for an underscore, and a lone plane may be named, as in `p0a`."""
        name = name.replace("-", "_")
        return self.switches.get(name) or self.switches.get(name.removeprefix("p0"))

    @cached_property
    def _lanes(self) -> Counter[Link]:
        return Counter((lower.on_lane(0), upper.on_lane(0)) for lower, upper in self.edges)

    def lanes(self, one: Node, other: Node) -> int:
        """How many links join two nodes."""
        return self._lanes[lower_first((one, other))]

    @cached_property
    def lane_numbers(self) -> dict[Node, int]:
        """Counts the switches of each plane once more for each lane after their first."""
        ends = sorted({end for link in self.edges for end in link if end.lane})
        planes = grouped((end.plane, end) for end in ends).values()
        return {end: number for own in planes for number, end in enumerate(own)}

    @cached_property
    def _uppers(self) -> dict[Node, list[Node]]:
        return dict(grouped((lower.on_lane(0), upper) for lower, upper in self.edges))

    @cached_property
    def hosts_of(self) -> dict[Node, list[int]]:
        """The hosts of each leaf, in order."""
        ports = sorted(link for link in self.edges if link[0].role is Role.HOST)
        return dict(grouped((leaf, host.number) for host, leaf in ports))

    @cached_property
    def _search(self) -> "PathSearch":
        # Imported here because NetworkX is slow to load.
        from spraylab.fabric.path_search import PathSearch

        between = {k: n for k, n in self._lanes.items() if k[0].role is not Role.HOST}
        return PathSearch(self.switches.values(), between, self.detour)

    def _ways(self, source: int, destination: int, plane: int) -> list[Switches]:
        return self._search.between(self.leaf_of(source, plane), self.leaf_of(destination, plane))

    def costliest(self, cost: Callable[[Link], float]) -> tuple[float, int, int]:
        """The greatest sum of its links' costs that any shortest path has, and its two hosts."""
        ends = {
            leaf: sorted((cost(self.host_link(host, leaf.plane)), host) for host in hosts)[-2:]
            for leaf, hosts in self.hosts_of.items()
        }
        found = []
        for start, own in ends.items():
            for end, middle in self._search.fan(start).costs(cost).items():
                if end in ends and (end != start or len(own) > 1):
                    (first, source), (last, destination) = own[-1 - (end == start)], ends[end][-1]
                    found.append((first + middle + last, source, destination))
        return max(found)

    @cached_property
    def most_distant(self) -> tuple[int, int]:
        """Two hosts with as many links between them as any."""
        return self.costliest(lambda _: 1)[1:]

    @cached_property
    def longest_path_links(self) -> int:
        """The links on a shortest path between the two most distant hosts."""
        return max(self._shortest(*self.most_distant))

    @cached_property
    def leaves(self) -> int:
        return self.count(Role.LEAF)

    def count(self, role: Role) -> int:
        if role is Role.HOST:
            return self.hosts
        return sum((switch.role, switch.plane) == (role, 0) for switch in self.switches.values())

    @cached_property
    def _by_name(self) -> dict[str, Link]:
        return {link_name(own): own for link in self.edges for own in (link, link[::-1])}

    def port_link(self, name: str) -> Link:
        return self._by_name[name]

    def leaf_of(self, host: int, plane: int) -> Node:
        return self._uppers[Node(Role.HOST, plane, host)][0]

    def _leaf_number(self, host: int) -> int:
        return self.leaf_of(host, 0).number

    def downlink(self, host: int) -> int:
        """A number that no other host of any of its leaves has."""
        return self._downlinks[host]

    @cached_property
    def _downlinks(self) -> dict[int, int]:
        numbers: dict[int, int] = {}
        for host in range(self.hosts):
            leaves = (self.leaf_of(host, plane) for plane in range(self.planes))
            taken = {numbers.get(other) for leaf in leaves for other in self.hosts_of[leaf]}
            numbers[host] = min(set(range(len(taken) + 1)) - taken)
        return numbers

    def above(self, node: Node) -> list[Node]:
        """The neighbours of which it is the lower end, once for each link."""
        return self._uppers.get(node, [])

    def joins(self, lower: Node, upper: Node) -> bool:
        return upper in self.above(lower.on_lane(0))

    def links(self) -> Iterator[Link]:
        return iter(self.edges)

    def paths_per_plane(self, source: int, destination: int) -> int:
        """In the plane that has most."""
        return max(len(self._ways(source, destination, plane)) for plane in range(self.planes))

    def choices(self, source: int, destination: int, plane: int) -> Sequence[int]:
        return range(len(self._ways(source, destination, plane)))

    def spares(self, source: int, destination: int, plane: int) -> range:
        ways = self._ways(source, destination, plane)
        usual = sum(self.detour is not None or len(way) == len(ways[0]) for way in ways)
        return range(usual, len(ways))

    def _shortest(self, source: int, destination: int) -> Iterator[int]:
        for plane in range(self.planes):
            levels = self._search.fan(self.leaf_of(source, plane)).levels
            yield levels[self.leaf_of(destination, plane)] + 2

    def path_links(self, source: int, destination: int) -> int:
        """The links on the shortest of their paths."""
        return min(self._shortest(source, destination))

    def most_links(self, source: int, destination: int) -> int:
        ways = (self._ways(source, destination, plane) for plane in range(self.planes))
        return 1 + max(max(map(len, own)) for own in ways)

    def host_under(self, node: Node) -> int:
        """The first host of a leaf. A host is its own."""
        return node.number if node.role is Role.HOST else self.hosts_of[node][0]

    def switches_on(self, source: int, destination: int, plane: int, choice: int) -> Switches:
        return self._ways(source, destination, plane)[choice]

    # A host's links are a trunk, and so are those that leave or enter its leaves, if it shares all
    # of them with the same hosts. Any other link is counted as a trunk of its own, with a core's
    # role, though not every packet crosses it.

    @cached_property
    def _link_numbers(self) -> dict[Link, int]:
        return {link: number for number, link in enumerate(self.edges)}

    def trunk(self, link: Link) -> Trunk:
        edge = lower_first(link)
        if edge[0].role is Role.HOST:
            return Trunk(Role.HOST, edge[0].number, edge == link)
        return Trunk(Role.CORE, self._link_numbers[edge], edge == link)

    def leaves_of(self, host: int) -> Switches:
        """Its leaf in each plane."""
        return tuple(self.leaf_of(host, plane) for plane in range(self.planes))

    def trunks(self, source: int, destination: int) -> list[Trunk]:
        ends = [Trunk(Role.HOST, source, True), Trunk(Role.HOST, destination, False)]
        near, far = self.leaves_of(source), self.leaves_of(destination)
        if set(near).isdisjoint(far):
            first, last = self.host_under(near[0]), self.host_under(far[0])
            ends += [Trunk(Role.LEAF, first, True)] * (self.leaves_of(first) == near)
            ends += [Trunk(Role.LEAF, last, False)] * (self.leaves_of(last) == far)
        return ends

    def trunks_touched(self, source: int, destination: int) -> list[Trunk]:
        key = self.leaves_of(source), self.leaves_of(destination)
        if key not in self._touched:
            links = {hop for path in self.paths(source, destination) for hop in hops(path[1:-1])}
            self._touched[key] = sorted(map(self.trunk, links))
        ends = [Trunk(Role.HOST, source, True), Trunk(Role.HOST, destination, False)]
        return ends + self._touched[key]

    @cached_property
    def _touched(self) -> dict[tuple[Switches, Switches], list[Trunk]]:
        return {}

    def trunk_rate(self, trunk: Trunk) -> float:
        if trunk.role is Role.CORE:
            return self.rate(self.edges[trunk.number])
        if trunk.role is Role.HOST:
            return sum(self.rate(self.host_link(trunk.number, p)) for p in range(self.planes))
        return sum(self._outward_rates[leaf] for leaf in self.leaves_of(trunk.number))

    @cached_property
    def _outward_rates(self) -> dict[Node, float]:
        between = (link for link in self.edges if link[0].role is not Role.HOST)
        rates = grouped((end.on_lane(0), self.rate(link)) for link in between for end in link)
        return {switch: sum(own) for switch, own in rates.items()}
