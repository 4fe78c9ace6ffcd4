"""All that a plug-in's file needs to import."""

from spraylab.control.app import ControllerApp, Fabric, QueuePolicy
from spraylab.fabric.topology import Node, Role
from spraylab.nic.congestion import Line, RateController, WindowController
from spraylab.nic.paths import Path, Paths
from spraylab.nic.selector import Selector
from spraylab.values.entries import Prefix, TableEntry, Ternary, Update
from spraylab.values.plugins import BitsPerSecond, Bytes, Microseconds

__all__ = [
    "BitsPerSecond", "Bytes", "ControllerApp", "Fabric", "Line", "Microseconds", "Node", "Path",
    "Paths", "Prefix", "QueuePolicy", "RateController", "Role", "Selector", "TableEntry", "Ternary",
    "Update", "WindowController",
]  # fmt: skip
