"""A fabric's shape: identical leaf-spine planes, with one port of every host in each."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from enum import Enum
from itertools import pairwise
from typing import NamedTuple


class Role(str, Enum):
    HOST = "h"
    LEAF = "l"
    SPINE = "s"


_TIERS = tuple(Role)


class Node(NamedTuple):
    """A switch, or one port of a host: a host is a node in every plane."""

    role: Role
    plane: int
    number: int

    def __str__(self) -> str:
        if self.role is Role.HOST:
            return host_name(self.number)
        return f"p{self.plane}{self.role.value}{self.number}"


Link = tuple[Node, Node]


class Trunk(NamedTuple):
    """The links, in all planes and one direction, that join a host or a leaf to the tier above.

    Whichever path a packet takes between two hosts, it crosses the same trunks.
    """

    role: Role
    number: int
    upward: bool


def host_name(host: int) -> str:
    return f"h{host}"


def link_name(link: Link) -> str:
    return f"{link[0]}-{link[1]}"


@dataclass(frozen=True)
class Topology:
    planes: int
    hosts: int
    hosts_per_leaf: int
    spines: int
    link_rate: float
    link_delay: float

    @property
    def leaves(self) -> int:
        return -(-self.hosts // self.hosts_per_leaf)

    @property
    def longest_path_links(self) -> int:
        return 2 if self.leaves == 1 else 4

    def leaf_of(self, host: int, plane: int) -> Node:
        return Node(Role.LEAF, plane, host // self.hosts_per_leaf)

    def links(self) -> Iterator[Link]:
        """Every link once, its end nearer the hosts first."""
        for plane in range(self.planes):
            for host in range(self.hosts):
                yield Node(Role.HOST, plane, host), self.leaf_of(host, plane)
            for leaf in range(self.leaves):
                for spine in range(self.spines):
                    yield Node(Role.LEAF, plane, leaf), Node(Role.SPINE, plane, spine)

    def paths_per_plane(self, source: int, destination: int) -> int:
        return 1 if self.leaf_of(source, 0) == self.leaf_of(destination, 0) else self.spines

    def path(self, source: int, destination: int, plane: int, choice: int) -> list[Node]:
        """The nodes of one path, both hosts included. `choice` is below `paths_per_plane`."""
        first, last = self.leaf_of(source, plane), self.leaf_of(destination, plane)
        switches = [first] if first == last else [first, Node(Role.SPINE, plane, choice), last]
        return [Node(Role.HOST, plane, source), *switches, Node(Role.HOST, plane, destination)]

    def trunk(self, link: Link) -> Trunk:
        upward = _TIERS.index(link[0].role) < _TIERS.index(link[1].role)
        lower = link[0] if upward else link[1]
        return Trunk(lower.role, lower.number, upward)

    def trunks(self, source: int, destination: int) -> list[Trunk]:
        return [self.trunk(link) for link in pairwise(self.path(source, destination, 0, 0))]

    def trunk_links(self, trunk: Trunk) -> int:
        return self.planes * (1 if trunk.role is Role.HOST else self.spines)

    def find_plane(self, name: str) -> int:
        match = re.fullmatch(r"p(\d+)", name)
        if not match or int(match[1]) >= self.planes:
            raise ValueError(f"no plane {name!r}; planes are p0 to p{self.planes - 1}")
        return int(match[1])

    def find_switch(self, name: str) -> Node:
        counts = {Role.LEAF: self.leaves, Role.SPINE: self.spines}
        match = re.fullmatch(r"p(\d+)([ls])(\d+)", name)
        if match:
            node = Node(Role(match[2]), int(match[1]), int(match[3]))
            if node.plane < self.planes and node.number < counts[node.role]:
                return node
        ranges = " and ".join(
            f"{Node(role, 0, 0)} to {Node(role, self.planes - 1, count - 1)}"
            for role, count in counts.items()
            if count
        )
        raise ValueError(f"no switch {name!r}; switches are {ranges}")

    def find_host(self, name: str) -> int:
        match = re.fullmatch(r"h(\d+)", name)
        if not match or int(match[1]) >= self.hosts:
            raise ValueError(f"no host {name!r}; hosts are h0 to h{self.hosts - 1}")
        return int(match[1])

    def find_link(self, name: str) -> Link:
        """A link by its two ends, in the order written."""
        ends = [end.strip() for end in name.split("-")]
        if len(ends) != 2 or all(end.startswith("h") for end in ends):
            raise ValueError(f"{name!r} is not a link; name its two ends, as in h0-p0l0")
        if ends[1].startswith("h"):
            host, leaf = self.find_link(f"{ends[1]}-{ends[0]}")
            return leaf, host
        second = self.find_switch(ends[1])
        if ends[0].startswith("h"):
            first = Node(Role.HOST, second.plane, self.find_host(ends[0]))
            own_leaf = self.leaf_of(first.number, first.plane)
            if second != own_leaf:
                raise ValueError(f"no link {name!r}; in that plane {first} is on {own_leaf}")
        else:
            first = self.find_switch(ends[0])
            if first.plane != second.plane or first.role is second.role:
                raise ValueError(f"no link {name!r}; links join a leaf and a spine of one plane")
        return first, second
