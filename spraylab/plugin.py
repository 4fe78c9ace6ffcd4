"""All that a plug-in's file needs to import.

A plug-in is a Python file that defines one subclass of a base class here. A scenario names the
file:

- `selector: FILE.py`, with a `Selector`, chooses each packet's path.
- `congestion: FILE.py`, with a `WindowController` for MRC or a `RateController` for RoCE, decides
  how fast to send. For MRC the file may also have a `Receiver`.
- `controller: FILE.py`, with a `ControllerApp`, fills the switches' tables.
- `traffic: {app: FILE.py}`, with an `Application`, decides what each rank sends.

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

from importlib import import_module
from typing import TYPE_CHECKING

from spraylab.base.entries import (
    CloneSession,
    Digest,
    Entry,
    MeterEntry,
    MeterRates,
    MulticastGroup,
    Prefix,
    TableEntry,
    Ternary,
    Update,
)
from spraylab.base.plugins import BitsPerSecond, Bytes, Microseconds
from spraylab.control.app import ControllerApp, Fabric, QueuePolicy
from spraylab.control.queues import queue_entries
from spraylab.control.routes import Routes, changes
from spraylab.control.segments import srv6_entries
from spraylab.fabric.addresses import sid_prefix
from spraylab.fabric.topology import Link, Node, Role, link_to, lower_first
from spraylab.host.live.application import Application
from spraylab.nic.borrowed_nscc import Nscc
from spraylab.nic.congestion import Line, RateController, WindowController
from spraylab.nic.flight import Flight, SentProbe
from spraylab.nic.loss_detector import LossDetector
from spraylab.nic.mrc.scoreboard import SackReport, Transmission
from spraylab.nic.paths import Path, Paths
from spraylab.nic.receiver import Downlink, Receiver, Sender
from spraylab.nic.selector import Selector
from spraylab.wire.tag import Tag

if TYPE_CHECKING:
    from spraylab.host.live.rank_api import LiveRank, Message
else:

    def __getattr__(name: str) -> object:
        """These two need asyncio, which is slow to load."""
        if name not in ("LiveRank", "Message"):
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        return getattr(import_module("spraylab.host.live.rank_api"), name)


__all__ = [
    "Application", "BitsPerSecond", "Bytes", "CloneSession", "ControllerApp", "Digest", "Downlink",
    "Entry", "Fabric", "Flight", "Line", "Link", "LiveRank", "LossDetector", "Message",
    "MeterEntry", "MeterRates", "Microseconds", "MulticastGroup", "Node", "Nscc", "Path", "Paths",
    "Prefix", "QueuePolicy", "RateController", "Receiver", "Role", "Routes", "SackReport",
    "Selector", "Sender", "SentProbe", "TableEntry", "Tag", "Ternary", "Transmission", "Update",
    "WindowController", "changes", "link_to", "lower_first", "queue_entries", "sid_prefix",
    "srv6_entries",
]  # fmt: skip
