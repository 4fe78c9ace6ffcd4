"""All that a plug-in's file needs to import.

A plug-in is a Python file that defines one subclass of a base class here. A scenario names the
file:

- `selector: FILE.py`, with a `Selector`, chooses each packet's path.
- `congestion: FILE.py`, with a `WindowController` for MRC or a `RateController` for RoCE, decides
  how fast to send.
- `controller: FILE.py`, with a `ControllerApp`, fills the switches' tables.

Further arguments of its `__init__` become scenario keys. Annotate one as `Microseconds`, `Bytes` or
`BitsPerSecond` to have it written with a unit. With this file as `sticky.py`, a scenario can say
`selector: {name: sticky.py, period: 2us}`:

    from spraylab.plugin import Microseconds, Selector

    class Sticky(Selector):
        def __init__(self, paths, period: Microseconds = 5.0):
            super().__init__(paths)
            self.period = period

        def choose(self, plane, now, resend_of):
            active = self.paths.active[plane]
            return active[int(now / self.period) % len(active)]

The files in `plugins/` and `controller/` are longer examples.
"""

from spraylab.base.entries import Prefix, TableEntry, Ternary, Update
from spraylab.base.plugins import BitsPerSecond, Bytes, Microseconds
from spraylab.control.app import ControllerApp, Fabric, QueuePolicy
from spraylab.control.queues import queue_entries
from spraylab.control.routes import Routes, changes
from spraylab.fabric.addresses import sid_prefix
from spraylab.fabric.topology import Link, Node, Role, lower_first
from spraylab.nic.congestion import Line, RateController, WindowController
from spraylab.nic.flight import Flight, SentProbe
from spraylab.nic.loss_detector import LossDetector
from spraylab.nic.mrc.scoreboard import SackReport, Transmission
from spraylab.nic.paths import Path, Paths
from spraylab.nic.selector import Selector

__all__ = [
    "BitsPerSecond", "Bytes", "ControllerApp", "Fabric", "Flight", "Line", "Link", "LossDetector",
    "Microseconds", "Node", "Path", "Paths", "Prefix", "QueuePolicy", "RateController", "Role",
    "Routes", "SackReport", "Selector", "SentProbe", "TableEntry", "Ternary", "Transmission",
    "Update", "WindowController", "changes", "lower_first", "queue_entries", "sid_prefix",
]  # fmt: skip
