"""The keys of a scenario's `topology`."""

from dataclasses import replace
from typing import Annotated, Literal

from pydantic import BeforeValidator, Field, model_validator

from spraylab.fabric.addresses import MAX_NUMBER, MAX_PLANES
from spraylab.fabric.names import find_link
from spraylab.fabric.topology import SCALE_UP_LATENCY, SCALE_UP_RATE, Role, Topology, lower_first
from spraylab.scenario.fields import Count, Int, Interval, Number, Rate, Section, Time, Word


def _ratio(value: object) -> object:
    return str(value).removesuffix(":1")


Numbered = Annotated[Count, Field(le=MAX_NUMBER + 1)]


class TopologySpec(Section):
    planes: Annotated[Count, Field(le=MAX_PLANES)] = 1
    hosts: Annotated[Int, Field(ge=2)]
    hosts_per_leaf: Numbered | None = None
    spines: Annotated[Int, Field(ge=0, le=MAX_NUMBER + 1)] | None = None
    oversubscription: Annotated[Number, Field(gt=0), BeforeValidator(_ratio)] | None = None
    leaves_per_pod: Count | None = None
    cores: Numbered | None = None
    link_rate: Rate = 100e9
    link_delay: Time = 1.0
    link_rates: dict[Annotated[str, Word], Rate] = {}
    gpus_per_node: Count = 1
    cabling: Annotated[Literal["top-of-rack", "rail-aligned"], Word] = "top-of-rack"
    scale_up_rate: Rate = SCALE_UP_RATE
    scale_up_latency: Interval = SCALE_UP_LATENCY

    def build(self) -> Topology:
        rail_aligned = self.cabling == "rail-aligned"
        per_leaf = self.hosts_per_leaf or self.hosts // (self.gpus_per_node if rail_aligned else 1)
        spines = self._spines(per_leaf)
        pod = self.leaves_per_pod or 0
        cores = self.cores or pod * spines
        shape = Topology(
            self.planes,
            self.hosts,
            per_leaf,
            spines,
            self.link_rate,
            self.link_delay,
            pod,
            cores,
            gpus_per_node=self.gpus_per_node,
            scale_up_rate=self.scale_up_rate,
            scale_up_latency=self.scale_up_latency,
            rail_aligned=rail_aligned,
        )
        rates = {lower_first(find_link(shape, name)): r for name, r in self.link_rates.items()}
        return replace(shape, link_rates=rates)

    def _spines(self, per_leaf: int) -> int:
        if self.oversubscription is None:
            rails = self.cabling == "rail-aligned" and self.gpus_per_node > 1
            non_blocking = per_leaf if per_leaf < self.hosts or rails else 0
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
        if self.cores and not self.leaves_per_pod:
            raise ValueError("'cores' join pods, so give 'leaves_per_pod' too")
        if self.hosts % self.gpus_per_node:
            raise ValueError(f"{self.hosts} hosts do not make whole nodes of {self.gpus_per_node}")
        topology = self.model_copy(update={"link_rates": {}}).build()
        if (topology.leaves > 1 or self.leaves_per_pod) and not topology.spines:
            raise ValueError(f"{topology.leaves} leaves need at least one spine to join them")
        if topology.cores % (topology.spines or 1):
            raise ValueError(f"'cores' must be a multiple of a pod's {topology.spines} spines")
        tiers = [topology.count(role) for role in Role if role is not Role.HOST]
        if max(topology.hosts_per_leaf, *tiers) > MAX_NUMBER + 1:
            raise ValueError(f"uSIDs can name {MAX_NUMBER + 1} switches a tier, and hosts a leaf")
        self.build()
        return self
