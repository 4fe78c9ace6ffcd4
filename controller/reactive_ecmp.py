"""Conventional routing that converges: when a port goes down, every switch routes around it."""

from spraylab.plugin import (
    ControllerApp,
    Fabric,
    Link,
    Node,
    Routes,
    TableEntry,
    Update,
    changes,
    link_to,
    lower_first,
    queue_entries,
)


class ReactiveEcmp(ControllerApp):
    """Remembers what it has installed, so that a port event sends only the differences."""

    forwardings = ("ecmp", "flowlet", "spray", "adaptive")

    def __init__(self, fabric: Fabric) -> None:
        super().__init__(fabric)
        self.routes = Routes(fabric)
        self.dead: set[Link] = set()
        self.installed = {switch: self.routes.entries(switch) for switch in fabric.wiring.switches}

    def entries(self, switch: Node) -> list[TableEntry]:
        return [*self.installed[switch], *queue_entries(self.fabric, switch)]

    def on_port(self, switch: Node, neighbour: Node, up: bool) -> list[tuple[Node, Update]]:
        link = lower_first(link_to(switch, neighbour))
        # Both ends of a link report it.
        if up != (link in self.dead):
            return []
        self.dead ^= {link}
        self.routes.avoid(self.dead)
        updates = []
        for other, before in self.installed.items():
            if other.plane == switch.plane:
                self.installed[other] = self.routes.entries(other)
                updates += [(other, update) for update in changes(before, self.installed[other])]
        return updates
