"""What every fault has: a target, and a time. A denial of paths has the same."""

import math
from abc import abstractmethod
from collections.abc import Callable
from dataclasses import replace
from typing import Annotated, ClassVar

from pydantic import Field, model_validator
from typing_extensions import Self

from spraylab.fabric import names
from spraylab.fabric.graph import Graph
from spraylab.fabric.region import Denial, Region
from spraylab.fabric.topology import Topology
from spraylab.scenario.faults.outage import Outage
from spraylab.scenario.fields import Number, Section, Time, Word
from spraylab.scenario.kind import Kind


def plane_region(topology: Topology, name: str) -> Region:
    """A whole plane, named as `p1`."""
    return Region(planes=frozenset([names.find_plane(topology, name)]))


def switch_region(topology: Topology, name: str) -> Region:
    """One switch, named as `p1s2`."""
    return Region(switches=frozenset([names.find_switch(topology, name)]))


def link_region(topology: Topology, name: str, one_way: bool = False) -> Region:
    """A link, named as `h0-p1l0`. One way, it runs from the first end to the second."""
    link = names.find_link(topology, name)
    return Region(links=frozenset([link] if one_way else [link, link[::-1]]))


class _Spell(Section):
    target: Annotated[str, Word]
    """What it acts on: a link such as `h0-p1l0`, a switch such as `p1s2`, a plane such as `p1`, or,
    for a fault of a rank or a NIC, a host such as `h3`."""
    at: Time = 0.0
    """When it begins."""
    until: Time | None = None
    """When it ends. By default it never does."""

    @model_validator(mode="after")
    def _in_order(self) -> Self:
        if self.until is not None and self.until <= self.at:
            raise ValueError("'until' must be later than 'at'")
        return self

    def _span(self) -> tuple[float, float]:
        return self.at, math.inf if self.until is None else self.until


class DenialSpec(_Spell):
    """An operator's order to the NICs: keep off the paths through a link, switch or plane."""

    host: Annotated[str, Word] | None = None
    """The one host whose NIC gets the order, such as `h3`. By default every NIC does."""

    def build(self, topology: Topology) -> Denial:
        """Raises ValueError when the target is not in the fabric."""
        host = None if self.host is None else names.find_host(topology, self.host)
        is_switch = isinstance(topology, Graph) and topology.switch_named(self.target)
        region: Callable[[Topology, str], Region] = switch_region
        if not is_switch and "-" in self.target:
            region = link_region
        elif not is_switch and self.target[1:].isdecimal():
            region = plane_region
        return Denial(*self._span(), region(topology, self.target), host)


class Fault(Kind, _Spell):
    """A kind of fault sets `NAME` and `STORY`, declares its own keys, and implements `effect`."""

    KINDS: ClassVar[dict[str, type["Fault"]]] = {}
    KEY = "kind"
    # What the report says happened. It may use `{what}`, the target, and `{fault.KEY}`.
    STORY: ClassVar[str]
    # What several of its targets are called.
    TARGETS: ClassVar[str]
    # False if it changes only what a rank does, and so touches no packet.
    IN_FABRIC: ClassVar[bool] = True
    # False if losses go on however a NIC responds, so that there is no failover to time.
    HAS_FAILOVER: ClassVar[bool] = True

    kind: Annotated[str, Word]
    """The kind of fault."""

    @abstractmethod
    def effect(self, topology: Topology) -> Outage:
        """What it does while it acts. Raises ValueError when the target is not in the fabric."""

    def spans(self) -> list[tuple[float, float]]:
        """The start and end of each stretch of time in which it acts."""
        return [self._span()]

    def outages(self, index: int, topology: Topology) -> list[Outage]:
        """Its effect in each of its spans. `index` is its place in the scenario's list."""
        effect = self.effect(topology)
        return [replace(effect, fault=index, start=start, end=end) for start, end in self.spans()]


class Slowing(Fault):
    """A fault that makes its target slower."""

    factor: Annotated[Number, Field(gt=1, le=1000)]
    """How many times slower it becomes, such as 4."""
