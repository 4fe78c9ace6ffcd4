"""Static SRv6: each switch knows its own SID and which port faces each neighbour's, and no more.

The NICs choose whole paths, so nothing here changes when a link or a switch fails.
"""

from collections.abc import Iterator

from spraylab.control.app import ControllerApp
from spraylab.fabric.addresses import sid_prefix
from spraylab.fabric.topology import Node, Role
from spraylab.values.entries import Prefix, TableEntry

NEVER = 2**32 - 1


class StaticSrv6(ControllerApp):
    def entries(self, switch: Node) -> Iterator[TableEntry]:
        topology = self.fabric.wiring.topology
        own = sid_prefix(topology, switch)
        # More uSIDs after ours: shift. Nothing after it, the longer match: read the SRH.
        for prefix, action in ((own, "shift_usid"), (Prefix(own.value, 128), "next_segment")):
            yield TableEntry(
                "Ingress.srv6.local_sids",
                {"destination": prefix},
                f"Ingress.srv6.{action}",
            )
        for neighbour, port in self.fabric.wiring.switches[switch].items():
            yield TableEntry(
                "Ingress.srv6.routes",
                {"destination": sid_prefix(topology, neighbour)},
                "Ingress.srv6.forward",
                {"port": port},
            )
            yield self.queue(port, last_hop=neighbour.role is Role.HOST)

    def queue(self, port: int, last_hop: bool) -> TableEntry:
        queues = self.fabric.queues
        marks = queues.last_hop_ecn or not last_hop
        return TableEntry(
            "Ingress.admission.queues",
            {"port": port},
            "Ingress.admission.configure",
            {
                "capacity": queues.buffer,
                "ecn_min": queues.ecn_min if marks else NEVER,
                "ecn_max": queues.ecn_max if marks else NEVER,
                "trimming": int(queues.trimming),
                "last_hop": int(last_hop),
            },
        )
