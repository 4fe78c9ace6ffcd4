"""The keys of a scenario's `topology`."""

from dataclasses import dataclass, field, replace
from functools import lru_cache
from itertools import combinations, product
from typing import Annotated, Any, Literal

from pydantic import BeforeValidator, ConfigDict, Field, model_validator

from spraylab.fabric import cabling
from spraylab.fabric.addresses import MAX_NUMBER, MAX_PLANES
from spraylab.fabric.cabling import Cable
from spraylab.fabric.names import find_link
from spraylab.fabric.topology import (
    SCALE_UP_LATENCY,
    SCALE_UP_RATE,
    Link,
    Role,
    Topology,
    host_name,
    link_name,
    lower_first,
)
from spraylab.scenario.fields import (
    Count,
    Index,
    Int,
    Interval,
    KeyedError,
    Number,
    Rate,
    Section,
    Time,
    Word,
    also,
    if_text,
    under,
)
from spraylab.scenario.link_rows import MAX_ROWS, Row
from spraylab.scenario.overrides import listed

_CLOS_KEYS = (
    "hosts_per_leaf", "spines", "oversubscription", "leaves_per_pod", "cores", "cabling",
    "uplinks", "core_links",
)  # fmt: skip


def _ratio(value: object) -> object:
    return str(value).removesuffix(":1")


_TO_ONE = also({"title": "ratio", "type": "string", "pattern": "^[0-9.]+:1$"})
Numbered = Annotated[Count, Field(le=MAX_NUMBER + 1)]
_LinkName = Annotated[str, Word]
_Tiers = Annotated[
    list[Time], Field(min_length=1, max_length=3), if_text(listed), also(single=True)
]


class TierSpec(Section):
    """The links between two tiers of switches, where they differ from the hosts' links."""

    rate: Rate | None = None
    """The rate of each. By default it is `link_rate`."""
    delay: Time | None = None
    """The delay of each. By default it is `link_delay`."""
    parallel: Annotated[Count, Field(le=cabling.MAX_LANES)] = 1
    """How many links join each two switches. The second is named as `p0l0-p0s1#2`."""


class TopologySpec(Section):
    """The fabric: separate networks called planes, with a port of each host in each. A plane is a
    leaf-spine network (a Clos), unless `links` gives it another shape."""

    model_config = ConfigDict(
        json_schema_extra={"if": {"required": ["links"]}, "else": {"required": ["hosts"]}}
    )

    planes: Annotated[Count, Field(le=MAX_PLANES)] = 1
    """How many planes there are."""
    hosts: Annotated[Int, Field(ge=2)] | None = None
    """How many hosts there are. A host is one GPU with its NIC. It is required, unless `links`
    names the hosts."""
    hosts_per_leaf: Numbered | None = None
    """How many hosts a leaf switch joins. By default one leaf joins all of them, or all of one
    rail."""
    spines: Annotated[Int, Field(ge=0, le=MAX_NUMBER + 1)] | None = None
    """The spine switches in each plane, or in each pod. Every leaf has one link to each. By default
    a leaf has as many uplinks as hosts."""
    oversubscription: Annotated[Number, Field(gt=0), BeforeValidator(_ratio), _TO_ONE] | None = None
    """How many downlinks a leaf has for each uplink, as `2` or `2:1`. It is another way to give
    `spines`."""
    leaves_per_pod: Count | None = None
    """Groups the leaves into pods, which makes each plane a fat tree of three tiers."""
    cores: Numbered | None = None
    """The switches of the third tier in each plane, a multiple of `spines`. By default there are
    enough to carry all that the spines can send."""
    link_rate: Rate = 100e9
    """The rate of every link that is given no other."""
    link_delay: Time = 1.0
    """The propagation delay of every link that is given no other."""
    link_rates: dict[_LinkName, Rate] = {}
    """The rates of single links, as in `{h0-p1l0: 25Gbps}`."""
    link_delays: dict[_LinkName, Time] = {}
    """The delays of single links, as in `{p0l0-p0s1: 25us}`."""
    missing_links: Annotated[list[_LinkName], if_text(listed), also(single=True)] = []
    """Links between switches that were never cabled, as in `[p0l0-p0s1]`. Unlike a fault, they are
    known from the start, so no path uses them."""
    switch_latency: _Tiers | None = None
    """How long a frame takes through a switch before it reaches its queue, as `400ns`. A list gives
    it for leaves, spines and cores in turn. By default it is 0."""
    uplinks: TierSpec | None = None
    """The links between leaves and spines."""
    core_links: TierSpec | None = None
    """The links between spines and cores."""
    links: Annotated[list[Row], Field(min_length=1, max_length=MAX_ROWS)] | None = None
    """Any graph, in place of the keys of a Clos. Each row has two ends and perhaps a rate and a
    delay, as `[h0, left, 100Gbps, 1us]`. Hosts are `h0`, `h1` and so on, and any other name is a
    switch. A row that is repeated is a parallel link."""
    detour: Annotated[Index, Field(le=8)] | None = None
    """With `links`, how many links longer than the shortest an SRv6 path may be. By default longer
    paths are only spares, for when all the shortest have failed."""
    host_ids: list[Index] | None = None
    """With `links`, the number by which an ns-3 flow file names each host in turn. By default it is
    the host's own. An ns-3 topology file sets it."""
    gpus_per_node: Count = 1
    """How many consecutive hosts share a node, which is a server with a network of its own, the
    scale-up domain."""
    cabling: Annotated[Literal["top-of-rack", "rail-aligned"], Word] = "top-of-rack"
    """With `top-of-rack` a leaf joins consecutive hosts. With `rail-aligned` it joins the same GPU
    of `hosts_per_leaf` consecutive nodes."""
    scale_up_rate: Rate = SCALE_UP_RATE
    """One GPU's rate inside its node, each way."""
    scale_up_latency: Interval = SCALE_UP_LATENCY
    """The latency of a copy inside a node."""

    def build(self) -> Topology:
        """The fabric, with the defaults that follow from its other keys."""
        if self.links or self.uplinks or self.core_links:
            return _graph(_ByValue(self.model_dump_json(), self))
        shape = self._with_odd_links(self._clos())
        return replace(shape, missing_links=self._missing(shape))

    def _shared_keys(self) -> dict[str, Any]:
        keys = ("link_rate", "link_delay", "gpus_per_node", "scale_up_rate", "scale_up_latency")
        latency = self.switch_latency or [0.0]
        tiers = (*latency, latency[-1], latency[-1])[:3]
        return {key: getattr(self, key) for key in keys} | {"switch_latency": tiers}

    def _clos(self) -> Topology:
        assert self.hosts
        rail_aligned = self.cabling == "rail-aligned"
        per_leaf = self.hosts_per_leaf or self.hosts // (self.gpus_per_node if rail_aligned else 1)
        spines, pod = self._spines(per_leaf, self.hosts), self.leaves_per_pod or 0
        return Topology(
            **self._shared_keys(),
            planes=self.planes,
            hosts=self.hosts,
            hosts_per_leaf=per_leaf,
            spines=spines,
            leaves_per_pod=pod,
            cores=self.cores or pod * spines,
            rail_aligned=rail_aligned,
        )

    def _with_odd_links(self, shape: Topology) -> Topology:
        odd: dict[str, Any] = {}
        for key in ("link_rates", "link_delays"):
            given = getattr(self, key).items()
            with under(key):
                own = {lower_first(find_link(shape, name)): value for name, value in given}
            odd[key] = {**getattr(shape, key), **own}
        return replace(shape, **odd)

    def _missing(self, shape: Topology) -> frozenset[Link]:
        with under("missing_links"):
            missing = frozenset(lower_first(find_link(shape, n)) for n in self.missing_links)
            for link in sorted(missing):
                if link[0].role is Role.HOST:
                    raise ValueError(
                        f"without {link_name(link)}, {link[0]} is disconnected from plane "
                        f"{link[0].plane}; for a NIC link that is dead, use the fault link-down"
                    )
        return missing

    def _cables(self) -> list[Cable]:
        if self.links:
            return self.links
        clos, tiers = self._clos(), {Role.LEAF: self.uplinks, Role.SPINE: self.core_links}
        cabling.check_size(clos.planes * (clos.hosts + clos.leaves * clos.spines))
        cables = []
        for link in clos.links():
            tier = tiers.get(link[0].role) or TierSpec()
            cables += [Cable(str(link[0]), str(link[1]), tier.rate, tier.delay)] * tier.parallel
            cabling.check_size(len(cables))
        return cables

    def build_graph(self) -> Topology:
        """As `build`, for a fabric that arithmetic cannot describe."""
        detour = self.detour if self.links else 0
        keys = self._shared_keys() | {"detour": detour, "host_ids": self.host_ids or ()}
        with under("links") if self.links else under():
            whole = cabling.graph_of(self._cables(), self.planes, self.hosts, **keys)
        graph = self._with_odd_links(whole)
        if missing := self._missing(graph):
            kept = cabling.cables_of(graph, (k for k in graph.links() if k not in missing))
            with under("missing_links"):
                return cabling.graph_of(kept, graph.planes, graph.hosts, **keys)
        return graph

    def _spines(self, per_leaf: int, hosts: int) -> int:
        if self.oversubscription is None:
            rails = self.cabling == "rail-aligned" and self.gpus_per_node > 1
            non_blocking = per_leaf if per_leaf < hosts or rails else 0
            return non_blocking if self.spines is None else self.spines
        uplinks = per_leaf / self.oversubscription
        if not uplinks.is_integer():
            raise ValueError(f"that oversubscription gives each leaf {uplinks:g} uplinks")
        if self.spines not in (None, uplinks):
            raise ValueError(
                f"that oversubscription needs {uplinks:g} spines; give only one of them"
            )
        return int(uplinks)

    @model_validator(mode="after")
    def _buildable(self) -> "TopologySpec":
        if self.links:
            self.only_with(dict.fromkeys(_CLOS_KEYS, False), "a graph that is given by 'links'")
        else:
            self.only_with({"detour": False, "host_ids": False}, "a fabric without 'links'")
            self._check_clos()
        topology = self.build()
        if topology.hosts % self.gpus_per_node:
            raise ValueError(self._uneven_nodes(topology.hosts))
        if self.host_ids and not len(self.host_ids) == len({*self.host_ids}) == topology.hosts:
            raise KeyedError(("host_ids",), f"give each of the {topology.hosts} hosts its own")
        with under("missing_links"):
            _check_joined(topology)
        return self

    def _uneven_nodes(self, hosts: int) -> str:
        return f"{hosts} hosts do not make whole nodes of {self.gpus_per_node}"

    def _check_clos(self) -> None:
        if not self.hosts:
            raise KeyedError(("hosts",), "this key is required")
        if (self.cores or self.core_links) and not self.leaves_per_pod:
            raise ValueError("'cores' join pods, so give 'leaves_per_pod' too")
        if self.hosts % self.gpus_per_node:
            raise ValueError(self._uneven_nodes(self.hosts))
        topology = self._clos()
        if (topology.leaves > 1 or self.leaves_per_pod) and not topology.spines:
            raise ValueError(f"{topology.leaves} leaves need at least one spine to join them")
        if topology.cores % (topology.spines or 1):
            raise ValueError(f"'cores' must be a multiple of a pod's {topology.spines} spines")
        tiers = [topology.count(role) for role in Role if role is not Role.HOST]
        if max(topology.hosts_per_leaf, *tiers) > MAX_NUMBER + 1:
            raise ValueError(f"uSIDs can name {MAX_NUMBER + 1} switches a tier, and hosts a leaf")


@dataclass(frozen=True)
class _ByValue:
    """A section as the key of a cache."""

    text: str
    spec: TopologySpec = field(compare=False)


# A run asks for its fabric many times, and a graph remembers the paths that it has found.
@lru_cache(maxsize=4)
def _graph(keys: _ByValue) -> Topology:
    return keys.spec.build_graph()


def _check_joined(clos: Topology) -> None:
    """Hosts that no missing link is above have all their paths, so the ends stand for them."""
    hosts = {clos.host_under(lower) for lower, _ in clos.missing_links} | {0, clos.hosts - 1}
    planes = sorted({lower.plane for lower, _ in clos.missing_links})
    for (one, other), plane in product(combinations(sorted(hosts), 2), planes):
        if not clos.choices(one, other, plane):
            raise ValueError(
                f"{host_name(one)} is disconnected from {host_name(other)}: no path goes up from "
                f"{clos.leaf_of(one, plane)} and down to {clos.leaf_of(other, plane)}"
            )
