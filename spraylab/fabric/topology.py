"""A fabric's shape: identical Clos planes, with one port of every host in each."""

import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from enum import Enum
from functools import cached_property, lru_cache
from itertools import compress, pairwise
from typing import NamedTuple


class Role(str, Enum):
    """A node's tier, from the bottom up. Each value is its letter in a name such as `p0s1`."""

    HOST = "h"
    LEAF = "l"
    SPINE = "s"
    CORE = "c"


# Each way, for one GPU: an H100's NVLink.
SCALE_UP_RATE = 3600e9
SCALE_UP_LATENCY = 1.0

_TIERS = {role: tier for tier, role in enumerate(Role)}
# Looking a member up in its enum is slow enough to show in a large fabric's set-up.
_HOST, _LEAF, _SPINE, _CORE = Role


class Node(NamedTuple):
    """A switch, or one port of a host: a host is a node in every plane.

    `number` counts the nodes of its role in its plane, from 0. `str` gives its name, such as `p0l3`
    or `h5`.
    """

    role: Role
    plane: int
    number: int

    def __str__(self) -> str:
        role, plane, number = self
        return host_name(number) if role is _HOST else f"p{plane}" + role + str(number)

    @property
    def lane(self) -> int:
        """As the end of a link: which of several parallel links that is, from 0."""
        return 0

    def on_lane(self, lane: int) -> "Node":
        """The same switch, as the end of one of its parallel links. Lane 0 is the switch itself."""
        return self


Link = tuple[Node, Node]
Switches = tuple[Node, ...]


class Trunk(NamedTuple):
    """The links, in all planes and one direction, that join a host, leaf or pod to the tier above.

    Whichever path a packet takes between two hosts, it crosses the same trunks.
    """

    role: Role
    number: int
    upward: bool


def host_name(host: int) -> str:
    """As scenarios and reports write it: `h5`."""
    return f"h{host}"


def link_name(link: Link) -> str:
    """Its two ends in the order given, as `p0l0-p0s1`. A second link between them ends in `#2`."""
    near, far = link
    return f"{near}-{far}#{far.lane + 1}" if far.lane else f"{near}-{far}"


def link_to(node: Node, neighbour: Node) -> Link:
    """The link by which a node reaches a neighbour. Both its ends are on the neighbour's lane."""
    return node.on_lane(neighbour.lane), neighbour


def hops(path: Sequence[Node]) -> Iterator[Link]:
    """The links of a path. Each of its nodes is on the lane by which the path enters it."""
    return (link_to(near, far) for near, far in pairwise(path))


def lower_first(link: Link) -> Link:
    """The same link with the end nearer the hosts first, so that both directions are equal."""
    one, other = link
    is_lower = one < other if one.role is other.role else _TIERS[one.role] < _TIERS[other.role]
    return link if is_lower else (other, one)


@lru_cache(maxsize=1 << 14)
def _named(name: str) -> Node:
    """A host's name has no plane, so it is put in the first."""
    plane, role, number = re.split("([hlsc])", name)
    return Node(Role(role), int(plane[1:] or 0), int(number))


@lru_cache(maxsize=1 << 14)
def _switches(first: int, last: int, plane: int, choice: int, spines: int, pod: int) -> Switches:
    """From one leaf to another. `pod` is how many leaves a pod has, or 0 in a two-tier plane."""
    start, end = Node(_LEAF, plane, first), Node(_LEAF, plane, last)
    if first == last:
        return (start,)
    up, down = (
        Node(_SPINE, plane, (leaf // pod * spines if pod else 0) + choice % spines)
        for leaf in (first, last)
    )
    return (start, up, end) if up == down else (start, up, Node(_CORE, plane, choice), down, end)


@dataclass(frozen=True)
class Topology:
    """The shape of every plane. Rates are in bits a second, and delays in microseconds.

    A plane has leaves, which the hosts plug into, and `spines` that join all the leaves. With
    `cores`, it is a three-tier fat tree of pods, each with `spines` of its own. All of that is
    arithmetic, so any size is cheap. The subclass `graph.Graph` has any other shape.
    """

    planes: int
    hosts: int
    hosts_per_leaf: int
    spines: int
    link_rate: float
    link_delay: float
    leaves_per_pod: int = 0
    cores: int = 0
    # The links that differ from `link_rate`, each with its lower end first.
    link_rates: Mapping[Link, float] = field(default_factory=dict)
    # A host is one GPU and its NIC. Consecutive hosts share a node and its scale-up domain.
    gpus_per_node: int = 1
    scale_up_rate: float = SCALE_UP_RATE
    scale_up_latency: float = SCALE_UP_LATENCY
    # Whether a leaf joins the same GPU of consecutive nodes, or else consecutive hosts.
    rail_aligned: bool = False
    # As `link_rates`: the links that differ from `link_delay`, and those that are not there.
    link_delays: Mapping[Link, float] = field(default_factory=dict)
    missing_links: frozenset[Link] = frozenset()
    # How long a frame takes through a leaf, a spine and a core, before its queue.
    switch_latency: tuple[float, ...] = (0.0, 0.0, 0.0)

    @property
    def is_clos(self) -> bool:
        """False for a `Graph`, of which `spines`, `cores` and `pods` say nothing."""
        return True

    @property
    def is_even(self) -> bool:
        """Whether all paths of the same length have the same delay, and no longer one is used."""
        return not self.link_delays

    @cached_property
    def rails(self) -> int:
        """How many leaves a node is cabled to in turn."""
        return self.gpus_per_node if self.rail_aligned else 1

    @cached_property
    def leaves(self) -> int:
        """In one plane. The last may not be full."""
        return -(-self.hosts // (self.hosts_per_leaf * self.rails)) * self.rails

    @cached_property
    def pods(self) -> int:
        """In one plane. A two-tier plane is a single pod."""
        return -(-self.leaves // self.leaves_per_pod) if self.cores else 1

    @property
    def longest_path_links(self) -> int:
        """The links between the two most distant hosts: 2, 4 or 6."""
        return 2 if self.leaves == 1 else 4 if self.pods == 1 else 6

    def count(self, role: Role) -> int:
        """How many nodes of a role one plane has."""
        return (self.hosts, self.leaves, self.pods * self.spines, self.cores)[_TIERS[role]]

    def rate(self, link: Link) -> float:
        """A link's rate, which is the same in both directions."""
        return self.link_rates.get(lower_first(link), self.link_rate)

    def delay(self, link: Link) -> float:
        """From a frame's last bit leaving until the far end acts: the cable, and a switch there."""
        cable = self.link_delays.get(lower_first(link), self.link_delay)
        return cable if link[1].role is _HOST else cable + self.latency(link[1])

    def latency(self, switch: Node) -> float:
        """How long a frame takes through a switch, before its queue."""
        return self.switch_latency[_TIERS[switch.role] - 1]

    @cached_property
    def delay_range(self) -> tuple[float, float]:
        """Bounds on the `delay` of any link."""
        cables = [self.link_delay, *self.link_delays.values()]
        return min(cables), max(cables) + max(self.switch_latency)

    def port_link(self, name: str) -> Link:
        """The link that a run's tables name a port by. Unlike `find_link`, it checks nothing."""
        near, far = map(_named, name.split("-"))
        plane = near.plane or far.plane
        return Node(near.role, plane, near.number), Node(far.role, plane, far.number)

    def leaf_of(self, host: int, plane: int) -> Node:
        """The switch that a host's port in this plane plugs into."""
        return Node(_LEAF, plane, self._leaf_number(host))

    def host_link(self, host: int, plane: int) -> Link:
        """From a host's port in one plane up to its leaf."""
        return Node(_HOST, plane, host), self.leaf_of(host, plane)

    def _leaf_number(self, host: int) -> int:
        rails = self.rails
        return host // (self.hosts_per_leaf * rails) * rails + host % rails

    def downlink(self, host: int) -> int:
        """Which of its leaf's hosts it is."""
        return host // self.rails % self.hosts_per_leaf

    def position(self, host: int) -> tuple[int, int, int]:
        """The numbers of its node, leaf and pod."""
        leaf = self._leaf_number(host)
        return host // self.gpus_per_node, leaf, self._pod_of(leaf)

    def share_node(self, host: int, other: int) -> bool:
        """Whether two hosts are GPUs of one server, joined by its scale-up network."""
        return host // self.gpus_per_node == other // self.gpus_per_node

    def on_rail_of(self, host: int, other: int) -> int:
        """The GPU in the host's node that has the other's index."""
        return host - host % self.gpus_per_node + other % self.gpus_per_node

    def _pod_of(self, leaf: int) -> int:
        return leaf // self.leaves_per_pod if self.cores else 0

    def above(self, node: Node) -> list[Node]:
        """A node's neighbours in the next tier up."""
        uppers = self._above(node)
        if not self.missing_links:
            return uppers
        return [upper for upper in uppers if (node, upper) not in self.missing_links]

    def _above(self, node: Node) -> list[Node]:
        if node.role is Role.HOST:
            return [self.leaf_of(node.number, node.plane)]
        if node.role is Role.LEAF:
            first = self._pod_of(node.number) * self.spines
            return [Node(Role.SPINE, node.plane, first + n) for n in range(self.spines)]
        if node.role is Role.SPINE:
            numbers = range(node.number % self.spines, self.cores, self.spines)
            return [Node(Role.CORE, node.plane, number) for number in numbers]
        return []

    def joins(self, lower: Node, upper: Node) -> bool:
        """Whether there is a link from the first node up to the second."""
        if lower.role is Role.LEAF and upper.role is Role.SPINE:
            same_pod = self._pod_of(lower.number) == upper.number // self.spines
            is_there = (lower, upper) not in self.missing_links
            return same_pod and lower.plane == upper.plane and is_there
        return upper in self.above(lower)

    def links(self) -> Iterator[Link]:
        """Every link once, its lower end first."""
        for plane in range(self.planes):
            for role in Role:
                for number in range(self.count(role)):
                    node = Node(role, plane, number)
                    yield from ((node, upper) for upper in self.above(node))

    def paths_per_plane(self, source: int, destination: int) -> int:
        """How many paths join two hosts in a plane that lacks no link."""
        return {2: 1, 4: self.spines, 6: self.cores}[self.path_links(source, destination)]

    def spares(self, source: int, destination: int, plane: int) -> range:
        """The last few of `choices`, which are kept for when the others fail."""
        return range(0)

    def choices(self, source: int, destination: int, plane: int) -> Sequence[int]:
        """The numbers of the paths that do join two hosts in one plane."""
        every = range(self.paths_per_plane(source, destination))
        if plane not in self._planes_with_gaps:
            return every
        key = self._leaf_number(source), self._leaf_number(destination), plane
        if key not in self._choices:
            ways = (hops(self.switches_on(source, destination, plane, n)) for n in every)
            is_whole = (self.missing_links.isdisjoint(map(lower_first, way)) for way in ways)
            self._choices[key] = list(compress(every, is_whole))
        return self._choices[key]

    @cached_property
    def _planes_with_gaps(self) -> set[int]:
        return {lower.plane for lower, _ in self.missing_links}

    @cached_property
    def _choices(self) -> dict[tuple[int, int, int], list[int]]:
        return {}

    def paths(self, source: int, destination: int) -> Iterator[list[Node]]:
        """Every path between two hosts, in every plane."""
        for plane in range(self.planes):
            for choice in self.choices(source, destination, plane):
                yield self.path(source, destination, plane, choice)

    def most_links(self, source: int, destination: int) -> int:
        """The links on the longest of their paths."""
        return self.path_links(source, destination)

    def host_under(self, node: Node) -> int:
        """The first host below a leaf, or in a spine's pod. A host is its own."""
        if node.role is _HOST:
            return node.number
        leaf = (
            node.number if node.role is _LEAF else node.number // self.spines * self.leaves_per_pod
        )
        return leaf // self.rails * self.hosts_per_leaf * self.rails + leaf % self.rails

    def path_links(self, source: int, destination: int) -> int:
        """The links on any shortest path: 2 under one leaf, 4 in one pod, and otherwise 6."""
        first, last = self._leaf_number(source), self._leaf_number(destination)
        return 2 if first == last else 4 if self._pod_of(first) == self._pod_of(last) else 6

    def path(self, source: int, destination: int, plane: int, choice: int) -> list[Node]:
        """The nodes of one path, both hosts included. `choice` is one of `choices`."""
        switches = self.switches_on(source, destination, plane, choice)
        return [Node(_HOST, plane, source), *switches, Node(_HOST, plane, destination)]

    def switches_on(self, source: int, destination: int, plane: int, choice: int) -> Switches:
        """The switches of a `path`, which all the hosts of the same two leaves share."""
        first, last = self._leaf_number(source), self._leaf_number(destination)
        return _switches(
            first, last, plane, choice, self.spines, self.cores and self.leaves_per_pod
        )

    def trunk(self, link: Link) -> Trunk:
        """The trunk that a link belongs to, in the direction from its first node."""
        lower = lower_first(link)[0]
        number = lower.number // self.spines if lower.role is _SPINE else lower.number
        return Trunk(lower.role, number, lower == link[0])

    def trunks(self, source: int, destination: int) -> list[Trunk]:
        """Those that a packet crosses, in order."""
        first, last = self._leaf_number(source), self._leaf_number(destination)
        tiers = [(_HOST, source, destination)]
        if first != last:
            tiers.append((_LEAF, first, last))
        if self._pod_of(first) != self._pod_of(last):
            tiers.append((_SPINE, self._pod_of(first), self._pod_of(last)))
        upward = [Trunk(role, near, True) for role, near, _ in tiers]
        return upward + [Trunk(role, far, False) for role, _, far in reversed(tiers)]

    def trunks_touched(self, source: int, destination: int) -> list[Trunk]:
        """The `trunk` of every link that a packet may cross."""
        return self.trunks(source, destination)

    def trunk_rate(self, trunk: Trunk) -> float:
        """The sum of its links' rates."""
        links = self.planes * (1, self.spines, self.cores)[_TIERS[trunk.role]]
        upward = Trunk(trunk.role, trunk.number, True)
        odd = [rate for link, rate in self.link_rates.items() if self.trunk(link) == upward]
        links -= sum(self.trunk(link) == upward for link in self.missing_links)
        return (links - len(odd)) * self.link_rate + sum(odd)
