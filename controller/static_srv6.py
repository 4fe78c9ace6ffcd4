"""Static SRv6: each switch knows its own SID and which port faces each neighbour's, and no more.

The NICs choose whole paths, so nothing here changes when a link or a switch fails.
"""

from spraylab.plugin import ControllerApp, Node, TableEntry, queue_entries, srv6_entries


class StaticSrv6(ControllerApp):
    """It ignores port events. The NICs find dead paths, and stop using them."""

    def entries(self, switch: Node) -> list[TableEntry]:
        return [*srv6_entries(self.fabric, switch), *queue_entries(self.fabric, switch)]
