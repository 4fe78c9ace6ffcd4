"""The entries of `p4src/srv6.p4`, by which a switch follows the path in a packet (MRC 9.3.5)."""

from collections.abc import Iterator

from spraylab.base.entries import Prefix, TableEntry
from spraylab.control.app import Fabric
from spraylab.fabric.addresses import sid_prefix
from spraylab.fabric.topology import Node


def srv6_entries(fabric: Fabric, switch: Node) -> Iterator[TableEntry]:
    """The switch shifts its own uSID out of the address, and forwards by the next."""
    topology = fabric.wiring.topology
    for lane in fabric.wiring.lanes(switch):
        own = sid_prefix(topology, lane)
        # More uSIDs after ours: shift. Nothing after it, the longer match: read the SRH.
        for prefix, action in ((own, "shift_usid"), (Prefix(own.value, 128), "next_segment")):
            yield TableEntry(
                "Ingress.srv6.local_sids", {"destination": prefix}, f"Ingress.srv6.{action}"
            )
    for neighbour, port in fabric.wiring.switches[switch].items():
        yield TableEntry(
            "Ingress.srv6.routes",
            {"destination": sid_prefix(topology, neighbour)},
            "Ingress.srv6.forward",
            {"port": port},
        )
