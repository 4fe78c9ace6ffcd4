"""Shortest routes to every host, as the entries of `p4src/routing.p4`."""

import random
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Sequence
from functools import lru_cache
from itertools import cycle
from typing import Any

from spraylab.base.entries import Entry, Prefix, TableEntry, Update, entry_key
from spraylab.base.errors import SpraylabError
from spraylab.base.grouping import grouped
from spraylab.control.app import Fabric
from spraylab.fabric.addresses import HOSTS_PREFIX, host_prefix
from spraylab.fabric.topology import Link, Node, Role, link_to, lower_first

_CONTROL = "Ingress.routing"
_ENOUGH_BUCKETS = 256
# The bits of `slots_t` in p4src/adaptive.p4.
_MOST_SLOTS = 128

_Hops = tuple[Node, ...]


class Routes:
    """Conventional IP routes, which spread over equal paths as `fabric.forwarding` says.

    Ask for each switch's `entries`. After a failure, call `avoid` and ask again; `changes` gives
    the updates. With no way left, a route stays dead. In a Clos a route goes up and then down.
    """

    def __init__(self, fabric: Fabric) -> None:
        self._fabric = fabric
        wiring = fabric.wiring
        self._above = grouped(wiring.links)
        self._below = grouped((upper, lower) for lower, upper in wiring.links)
        self._is_clos = wiring.topology.is_clos
        self._leaves = grouped((n.plane, n) for n in wiring.switches if n.role is Role.LEAF)
        # For each switch, the number of every set of next hops that it has ever had.
        self._groups: dict[Node, dict[_Hops, int]] = defaultdict(dict)
        self._dead: frozenset[Link] = frozenset()
        self._known: dict[tuple[Node, Node], _Hops] = {}
        self._downward: dict[Node, dict[Node, Node]] = {}
        # For a graph, with and without its dead links: its switches, and how far from each leaf.
        self._networks: dict[bool, Any] = {}
        self._distances: dict[tuple[Node, bool], dict[Node, int]] = {}

    def avoid(self, dead: Collection[Link]) -> None:
        """Route around exactly these links from now on. Give each as `lower_first` does."""
        self._dead = frozenset(dead)
        self._known.clear()
        self._networks.clear()
        self._distances.clear()

    def entries(self, switch: Node) -> list[TableEntry]:
        """A switch's routing entries. Groups come before the routes that name them."""
        above = tuple(self._above[switch]) if self._is_clos else ()
        usual = self._alive(switch, above) or above
        routes = [self._route(switch, HOSTS_PREFIX, usual)] if above else []
        for leaf in self._leaves[switch.plane]:
            hosts = [node for node in self._below[leaf] if node.role is Role.HOST]
            if leaf == switch:
                routes += [self._route(switch, host_prefix(h.number), (h,)) for h in hosts]
                continue
            if self._is_clos:
                hops = self._next_hops(switch, leaf) or self._down(switch, leaf)
            else:
                hops = self._nearer(switch, leaf, True) or self._nearer(switch, leaf, False)
            if hops and hops != usual:
                routes += [self._route(switch, host_prefix(h.number), hops) for h in hosts]
        if self._fabric.forwarding == "adaptive":
            return [*self._slot_entries(switch), *routes]
        groups = self._groups[switch].items()
        return [e for hops, group in groups for e in self._buckets(switch, group, hops)] + routes

    def _alive(self, switch: Node, hops: Iterable[Node]) -> _Hops:
        return tuple(hop for hop in hops if lower_first(link_to(switch, hop)) not in self._dead)

    def _neighbours(self, switch: Node) -> _Hops:
        """The switches next to it, once for each link. A place in this list is a slot."""
        return tuple(n for n in self._fabric.wiring.switches[switch] if n.role is not Role.HOST)

    def _nearer(self, switch: Node, leaf: Node, alive: bool) -> _Hops:
        """In a graph: the neighbours that are one link nearer to a leaf."""

        def around(node: Node) -> _Hops:
            return self._alive(node, self._neighbours(node)) if alive else self._neighbours(node)

        if (leaf, alive) not in self._distances:
            # Imported here because it is slow to load.
            import networkx as nx

            if alive not in self._networks:
                switches = self._fabric.wiring.switches
                self._networks[alive] = nx.Graph(
                    {n: [x.on_lane(0) for x in around(n)] for n in switches}
                )
            self._distances[leaf, alive] = nx.shortest_path_length(self._networks[alive], leaf)
        distances = self._distances[leaf, alive]
        wanted = distances.get(switch, 0) - 1
        return tuple(hop for hop in around(switch) if distances.get(hop.on_lane(0)) == wanted)

    def _down(self, switch: Node, leaf: Node) -> _Hops:
        """The one way down from a switch to a leaf, if the leaf is under it."""
        if switch not in self._downward:
            self._downward[switch] = {
                far: near
                for near in self._below[switch]
                for far in (near, *self._below[near])
                if far.role is Role.LEAF
            }
        return (hop,) if (hop := self._downward[switch].get(leaf)) else ()

    def _next_hops(self, switch: Node, leaf: Node) -> _Hops:
        if (switch, leaf) not in self._known:
            options = self._alive(switch, self._down(switch, leaf) or self._above[switch])
            self._known[switch, leaf] = tuple(
                hop for hop in options if hop == leaf or self._next_hops(hop, leaf)
            )
        return self._known[switch, leaf]

    def _route(self, switch: Node, prefix: Prefix, hops: _Hops) -> TableEntry:
        fabric = self._fabric
        if len(hops) == 1:
            action, params = "forward", {"port": fabric.wiring.port(switch, hops[0])}
        elif fabric.forwarding == "adaptive":
            action, params = (
                "per_load",
                {
                    "group": 0,
                    "slots": sum(
                        1 << n for n, hop in enumerate(self._neighbours(switch)) if hop in hops
                    ),
                    "salt": _salt(fabric.seed, switch),
                    "idle_us": max(1, round(fabric.flowlet_gap)) * (fabric.adaptive == "flowlet"),
                    "stale_us": round(fabric.staleness),
                },
            )
        else:
            groups = self._groups[switch]
            group = groups.setdefault(hops, len(groups))
            action, own = {
                "ecmp": ("per_flow", {"salt": _salt(fabric.seed, switch)}),
                "flowlet": ("per_flowlet", {"idle_us": round(fabric.flowlet_gap)}),
                "spray": ("per_packet", {}),
                # For the few packets that have no segment list.
                "srv6": ("per_flow", {"salt": _salt(fabric.seed, switch)}),
            }[fabric.forwarding]
            params = {"group": group, "buckets": self._width(switch, hops), **own}
        return TableEntry(
            f"{_CONTROL}.prefixes", {"destination": prefix}, f"{_CONTROL}.{action}", params
        )

    def _width(self, switch: Node, hops: _Hops) -> int:
        """In a Clos, enough buckets that one lost hop's can be shared evenly among the others."""
        if not self._is_clos:
            return len(hops)
        uplinks = len(self._above[switch])
        return uplinks * max(1, min(uplinks - 1, _ENOUGH_BUCKETS // uplinks))

    def _buckets(self, switch: Node, group: int, hops: _Hops) -> Iterator[TableEntry]:
        """Resilient hashing: a bucket whose own hop lives keeps it, so healthy flows stay put."""
        homes, substitutes = cycle(self._above[switch] if self._is_clos else hops), cycle(hops)
        for bucket in range(self._width(switch, hops)):
            hop = home if (home := next(homes)) in hops else next(substitutes)
            yield self._bucket(switch, group, bucket, hop)

    def _bucket(self, switch: Node, group: int, bucket: int, hop: Node) -> TableEntry:
        return TableEntry(
            f"{_CONTROL}.groups",
            {"group": group, "bucket": bucket},
            f"{_CONTROL}.forward",
            {"port": self._fabric.wiring.port(switch, hop)},
        )

    def _slot_entries(self, switch: Node) -> Iterator[TableEntry]:
        """For adaptive routing: the port of each slot, and the grading of its queue."""
        for slot, hop in enumerate(self._neighbours(switch)):
            if slot == _MOST_SLOTS:
                raise SpraylabError(
                    f"{switch} has over {_MOST_SLOTS} links to other switches, which is more than "
                    "adaptive routing can choose among"
                )
            yield self._bucket(switch, 0, slot, hop)
            for stage in ("Ingress", "Egress"):
                yield TableEntry(
                    f"{stage}.grading.slots",
                    {"port": self._fabric.wiring.port(switch, hop)},
                    f"{stage}.grading.grade",
                    {"own": 1 << slot, "frame": self._fabric.frame},
                )


@lru_cache(maxsize=64)
def _salt(seed: int, switch: Node) -> int:
    return random.Random(f"{seed} hash {switch}").getrandbits(32)


def changes(before: Sequence[Entry], after: Sequence[Entry]) -> list[Update]:
    """What turns one list of entries into another, in the second's order. Deletes come last."""
    old = {entry_key(entry): entry for entry in before}
    updates = []
    for entry in after:
        if (earlier := old.pop(entry_key(entry), None)) != entry:
            updates.append(Update("insert" if earlier is None else "modify", entry))
    return updates + [Update("delete", entry) for entry in old.values()]
