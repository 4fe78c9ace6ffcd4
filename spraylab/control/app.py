"""Controller apps do no I/O: the fabric goes in, table entries come out."""

import importlib.util
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Protocol

from spraylab.fabric.topology import Node
from spraylab.fabric.wiring import Wiring
from spraylab.values import bundle
from spraylab.values.entries import TableEntry


@dataclass(frozen=True)
class QueuePolicy:
    """How every data queue is to behave. Sizes are in bytes."""

    buffer: int
    ecn_min: int
    ecn_max: int
    last_hop_ecn: bool
    trimming: bool


class ControllerApp(Protocol):
    """An app's file defines a class `App`, which is made with `App(wiring, queues)`."""

    def entries(self, switch: Node) -> Iterable[TableEntry]:
        """What to install on one switch before the run."""


def load_app(name: str, wiring: Wiring, queues: QueuePolicy) -> ControllerApp:
    path = bundle.CONTROLLERS / f"{name.replace('-', '_')}.py"
    spec = importlib.util.spec_from_file_location(f"spraylab_controller_{path.stem}", path)
    assert spec
    assert spec.loader
    module = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    app: ControllerApp = module.App(wiring, queues)
    return app
