"""Finds the part of a fabric that a name stands for. Each raises ValueError if there is none."""

import re

from spraylab.base.errors import counted, suggest
from spraylab.fabric.graph import Graph
from spraylab.fabric.topology import Link, Node, Role, Topology, link_name, lower_first

_SWITCH_ROLES = (Role.LEAF, Role.SPINE, Role.CORE)


def find_plane(topology: Topology, name: str) -> int:
    """The number in a name such as `p1`."""
    return _find_numbered(name, "plane", topology.planes)


def find_switch(topology: Topology, name: str) -> Node:
    """The switch with a name such as `p0l3`: its plane, then a leaf, spine or core.

    A graph's switches have the names that its links gave them.
    """
    if isinstance(topology, Graph):
        if (node := topology.switch_named(name)) is None:
            raise ValueError(f"no switch {name!r}; {suggest(name, topology.switches)}")
        return node
    match = re.fullmatch(r"p(\d+)([lsc])(\d+)", name)
    if match:
        node = Node(Role(match[2]), int(match[1]), int(match[3]))
        if node.plane < topology.planes and node.number < topology.count(node.role):
            return node
    ranges = " and ".join(
        f"{Node(role, 0, 0)} to {Node(role, topology.planes - 1, topology.count(role) - 1)}"
        for role in _SWITCH_ROLES
        if topology.count(role)
    )
    raise ValueError(f"no switch {name!r}; switches are {ranges}")


def find_host(topology: Topology, name: str) -> int:
    """The number in a name such as `h5`."""
    return _find_numbered(name, "host", topology.hosts)


def _find_numbered(name: str, noun: str, count: int) -> int:
    match = re.fullmatch(rf"{noun[0]}(\d+)", name)
    if not match or int(match[1]) >= count:
        raise ValueError(f"no {noun} {name!r}; {noun}s are {noun[0]}0 to {noun[0]}{count - 1}")
    return int(match[1])


def find_link(topology: Topology, name: str) -> Link:
    """A link by its two ends, in the order written."""
    if isinstance(topology, Graph):
        return _find_in_graph(topology, name)
    ends = [end.strip() for end in name.split("-")]
    switches = {end: find_switch(topology, end) for end in ends if not end.startswith("h")}
    if len(ends) != 2 or not switches:
        raise ValueError(f"{name!r} is not a link; name its two ends, as in h0-p0l0")
    plane = next(iter(switches.values())).plane
    first, second = (
        switches.get(end) or Node(Role.HOST, plane, find_host(topology, end)) for end in ends
    )
    lower, upper = lower_first((first, second))
    if (lower, upper) in topology.missing_links:
        raise ValueError(f"no link {name!r}; it is one of topology.missing_links")
    if not topology.joins(lower, upper):
        above = topology.above(lower)
        uplinks = " to ".join(dict.fromkeys(map(str, above[:1] + above[-1:]))) or "nothing"
        raise ValueError(f"no link {name!r}; in that plane {lower} goes up to {uplinks}")
    return first, second


def _find_in_graph(graph: Graph, name: str) -> Link:
    ends, _, lane = name.replace(" ", "").partition("#")
    # A switch's own name may have been written with hyphens too.
    for hyphen in re.finditer("-", ends):
        names = ends[: hyphen.start()], ends[hyphen.end() :]
        switches = {end: node for end in names if (node := graph.switch_named(end))}
        if switches and all(end in switches or re.fullmatch(r"h\d+", end) for end in names):
            plane = next(iter(switches.values())).plane
            number = int(lane) - 1 if lane.isdecimal() else -len(lane)
            first, second = (
                switches.get(end) or Node(Role.HOST, plane, find_host(graph, end)) for end in names
            )
            if not 0 <= number < graph.lanes(first, second):
                raise ValueError(
                    f"no link {name!r}; {first} has "
                    f"{counted(graph.lanes(first, second), 'link')} to {second}"
                )
            return first.on_lane(number), second.on_lane(number)
    example = link_name(graph.edges[-1])
    raise ValueError(f"{name!r} is not a link; name its two ends, as in {example}")
