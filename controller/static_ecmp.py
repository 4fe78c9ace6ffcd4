"""Conventional routing that never changes: switches spread traffic over all shortest paths."""

from spraylab.plugin import ControllerApp, Fabric, Node, Routes, TableEntry, queue_entries


class StaticEcmp(ControllerApp):
    """It ignores port events, so traffic that is hashed onto a dead link stays there."""

    forwardings = ("ecmp", "flowlet", "spray", "adaptive")

    def __init__(self, fabric: Fabric) -> None:
        super().__init__(fabric)
        self.routes = Routes(fabric)

    def entries(self, switch: Node) -> list[TableEntry]:
        return [*self.routes.entries(switch), *queue_entries(self.fabric, switch)]
