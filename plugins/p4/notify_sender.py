"""The controller for notify_sender.p4: routes, and a clone session and a meter for each port."""

from collections.abc import Iterator

from spraylab.plugin import (
    CloneSession,
    ControllerApp,
    Entry,
    Fabric,
    MeterEntry,
    Microseconds,
    Node,
    Routes,
    queue_entries,
    srv6_entries,
)


class NotifySender(ControllerApp):
    """A notice has no path of its own, so the switches route it by its address."""

    forwardings = ("srv6", "ecmp", "flowlet", "spray", "adaptive")

    def __init__(self, fabric: Fabric, interval: Microseconds = 1.0) -> None:
        """Each port sends at most one notice in an `interval`, on average."""
        super().__init__(fabric)
        self.routes = Routes(fabric)
        self.rate = max(1, round(1e6 / interval / fabric.dilation))

    def entries(self, switch: Node) -> Iterator[Entry]:
        yield from srv6_entries(self.fabric, switch)
        yield from self.routes.entries(switch)
        yield from queue_entries(self.fabric, switch)
        for port in self.fabric.wiring.switches[switch].values():
            yield CloneSession(port, [port])
            yield MeterEntry("notices", port, rate=self.rate, burst=4)
