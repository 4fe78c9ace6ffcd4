"""Finds the paths between the switches of a graph. Where links are parallel, each makes a path."""

import random
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from itertools import islice, pairwise, product, takewhile
from typing import Any

import networkx as nx

from spraylab.fabric.topology import Link, Node, Switches, link_to
from spraylab.wire.framing import MOST_SWITCHES

# For one pair of switches. Of more shortest paths, so many are taken at even steps.
_MOST_SHORTEST = 1024
_MOST_DETOURS = 64
# Round each link or switch that all shortest paths share, drawn from so many candidates.
_WAYS_ROUND, _CANDIDATES = 2, 32


class Fan:
    """All the shortest paths from one switch."""

    def __init__(self, network: Any, start: Node) -> None:
        self._start = start
        before, levels = nx.predecessor(network, start, return_seen=True)
        self.levels: dict[Node, int] = levels
        # Nearest first: for each switch, the links by which shortest paths enter it.
        self.entries: dict[Node, list[Link]] = {
            node: [
                (earlier, node.on_lane(lane))
                for earlier in before[node]
                for lane in range(network[earlier][node]["lanes"])
            ]
            for node in sorted(levels, key=levels.__getitem__)
        }
        self.counts: dict[Node, int] = {}
        for node, entries in self.entries.items():
            self.counts[node] = sum(self.counts[earlier] for earlier, _ in entries) or 1

    def path(self, end: Node, rank: int) -> Switches:
        """The shortest path with this number, which is below `counts[end]`."""
        backwards = []
        while end != self._start:
            for earlier, entered in self.entries[end]:
                if rank < self.counts[earlier]:
                    backwards.append(entered)
                    end = earlier
                    break
                rank -= self.counts[earlier]
        return (self._start, *reversed(backwards))

    def costs(self, cost: Callable[[Link], float]) -> dict[Node, float]:
        """For each switch, the greatest sum of its links' costs that a shortest path there has."""
        sums: dict[Node, float] = {}
        for node, entries in self.entries.items():
            ways = (sums[earlier] + cost(link_to(earlier, own)) for earlier, own in entries)
            sums[node] = max(ways, default=0.0)
        return sums


def _reversed(way: Switches) -> Switches:
    back = way[::-1]
    return (back[0].on_lane(0), *(far.on_lane(near.lane) for near, far in pairwise(back)))


class PathSearch:
    """`lanes` says how many links join each two switches. `detour` is the scenario's key."""

    def __init__(
        self, switches: Iterable[Node], lanes: Mapping[Link, int], detour: int | None
    ) -> None:
        self._network = nx.Graph()
        self._network.add_nodes_from(switches)
        self._network.add_edges_from((*link, {"lanes": count}) for link, count in lanes.items())
        self._detour = detour
        self._fans: dict[Node, Fan] = {}
        self._found: dict[Link, list[Switches]] = {}

    def fan(self, start: Node) -> Fan:
        """The shortest paths from a switch."""
        if start not in self._fans:
            self._fans[start] = Fan(self._network, start)
        return self._fans[start]

    def between(self, start: Node, end: Node) -> list[Switches]:
        """The shortest paths, and then any detours. A number names the same path from both ends."""
        if end < start and (start, end) not in self._found:
            self._found[start, end] = list(map(_reversed, self.between(end, start)))
        if (start, end) not in self._found:
            fan = self.fan(start)
            total = fan.counts[end]
            taken = min(total, _MOST_SHORTEST)
            shortest = [fan.path(end, number * total // taken) for number in range(taken)]
            detours = self._detours(shortest) if self._detour != 0 and start != end else []
            fitting = [way for way in detours if len(way) <= MOST_SWITCHES["usid"]]
            laned = (own for way in fitting for own in self._on_every_lane(way))
            self._found[start, end] = [*shortest, *islice(laned, _MOST_DETOURS)]
        return self._found[start, end]

    def _detours(self, shortest: Sequence[Switches]) -> list[list[Node]]:
        start, end, length = shortest[0][0], shortest[0][-1].on_lane(0), len(shortest[0])
        if self._detour is None:
            return self._ways_round(start, end, shortest)
        most = length + self._detour
        ways = nx.shortest_simple_paths(self._network, start, end)
        longer = (way for way in takewhile(lambda way: len(way) <= most, ways) if len(way) > length)
        return list(islice(longer, _MOST_DETOURS))

    def _ways_round(self, start: Node, end: Node, shortest: Sequence[Switches]) -> list[list[Node]]:
        """So that no one failure parts two switches, unless it must."""
        steps = [{node.on_lane(0) for node in step} for step in zip(*shortest, strict=True)]
        switches = [next(iter(step)) for step in steps[1:-1] if len(step) == 1]
        links = [(*near, *far) for near, far in pairwise(steps) if len(near) == len(far) == 1]
        links = [link for link in links if self._network.edges[link]["lanes"] == 1]
        rng, found = random.Random(f"{start} {end}"), list[list[Node]]()
        # First try to avoid all that they share at once.
        trials = [(switches, links), *(([s], []) for s in switches), *(([], [k]) for k in links)]
        for nodes, edges in trials if switches or links else []:
            view = nx.restricted_view(self._network, nodes, edges)
            if not any(nx.is_path(view, way) for way in found) and nx.has_path(view, start, end):
                ways = list(islice(nx.all_shortest_paths(view, start, end), _CANDIDATES))
                found += rng.sample(ways, min(len(ways), _WAYS_ROUND))
        return found

    def _on_every_lane(self, way: Sequence[Node]) -> Iterator[Switches]:
        entered = (
            [far.on_lane(lane) for lane in range(self._network[near][far]["lanes"])]
            for near, far in pairwise(way)
        )
        return product([way[0]], *entered)
