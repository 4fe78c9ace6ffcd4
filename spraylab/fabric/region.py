"""A part of the fabric, such as a fault takes out or an operator denies."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from spraylab.fabric.topology import Link, Node, hops


@dataclass(frozen=True)
class Region:
    """Any mix of one-way links, switches and whole planes."""

    # Each link is a direction: from its first node to its second.
    links: frozenset[Link] = frozenset()
    switches: frozenset[Node] = frozenset()
    planes: frozenset[int] = frozenset()

    def holds(self, hop: Link) -> bool:
        """Whether a frame enters the region on this link."""
        far = hop[1].on_lane(0)
        return hop in self.links or far in self.switches or far.plane in self.planes

    def first_hop(self, path: Sequence[Node]) -> int | None:
        """How far along a path the region lies, or None if the path misses it."""
        return next((n for n, hop in enumerate(hops(path)) if self.holds(hop)), None)

    def first_hop_of_any(self, paths: Iterable[Sequence[Node]]) -> int | None:
        """The same, for the first of these paths that does not miss it."""
        return next((hop for hop in map(self.first_hop, paths) if hop is not None), None)


class Denial(NamedTuple):
    """An operator's order to one NIC or all: keep out of this region from `start` to `end`."""

    start: float
    end: float
    region: Region
    host: int | None = None
