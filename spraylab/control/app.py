"""Controller apps do no I/O: the fabric and port events go in, table entries come out."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import ClassVar, Literal, TypeVar

from spraylab.base.entries import Digest, Entry, Update
from spraylab.base.plugin_errors import hook_error
from spraylab.fabric.topology import Node
from spraylab.fabric.wiring import Wiring

Forwarding = Literal["srv6", "ecmp", "flowlet", "spray", "adaptive"]

_Item = TypeVar("_Item")


@dataclass(frozen=True)
class QueuePolicy:
    """How every data queue is to behave, from the scenario's `switch` keys. Sizes are in bytes.

    A queue holds `buffer`. Beyond that a packet is cut down to its headers with `trimming`, and
    otherwise dropped. The chance of an ECN mark rises from 0 at `ecn_min` to `ecn_probability` just
    below `ecn_max`, and from there on a mark is certain. Without `last_hop_ecn`, a port that faces
    a host never marks.

    With a `shared_buffer`, a queue also grows only while it is shorter than `alpha` times what is
    free of that. A trim keeps `extension` bytes more than MRC's own headers.
    """

    buffer: int
    ecn_min: int
    ecn_max: int
    ecn_probability: float
    last_hop_ecn: bool
    trimming: bool
    shared_buffer: int | None = None
    alpha: float = 1.0
    extension: int = 0


@dataclass(frozen=True)
class Fabric:
    """All that an app is told. It holds nothing about faults.

    - `wiring.switches[switch][neighbour]`: the port by which a switch reaches a neighbour.
    - `wiring.links`, `wiring.topology`: every link, and the fabric's shape.
    - `queues`, `forwarding`, `seed`: as the scenario asks.
    - `flowlet_gap`: in microseconds of the switches' own clocks, which dilation does not slow.
    - `dilation`: how many of those microseconds one of the fabric's takes.
    - `adaptive`, `staleness`: as the scenario's `switch` keys. That time is the switches' too.
    - `telemetry`: whether packets have a tag for the switches to fill in.
    - `base_rtt`, `frame`: the idle round-trip time in fabric time, and a full frame's bytes.
    """

    wiring: Wiring
    queues: QueuePolicy
    forwarding: Forwarding
    flowlet_gap: float
    seed: int
    dilation: float = 1.0
    adaptive: Literal["packet", "flowlet"] = "packet"
    staleness: float = 0.0
    telemetry: bool = False
    base_rtt: float = 10.0
    frame: int = 4096


class ControllerApp:
    """The base of a controller app. One instance serves all the switches.

    Override `entries`, and to react to failures `on_port`. Further arguments of `__init__` are
    scenario keys. This one routes by shortest paths:

        class ShortestPaths(ControllerApp):
            forwardings = ("ecmp",)

            def entries(self, switch):
                yield from Routes(self.fabric).entries(switch)
                yield from queue_entries(self.fabric, switch)
    """

    # The values of a scenario's `forwarding` that it can serve. The first is its default.
    forwardings: ClassVar[tuple[Forwarding, ...]] = ("srv6",)

    def __init__(self, fabric: Fabric) -> None:
        self.fabric = fabric

    def entries(self, switch: Node) -> Iterable[Entry]:
        """What one switch should hold now: asked before the run, and after a reboot."""
        return ()

    def on_port(self, switch: Node, neighbour: Node, up: bool) -> Iterable[tuple[Node, Update]]:
        """A switch's link to a neighbour went down or came up, one convergence delay ago.

        Return the updates to make, each with its switch. A link between two switches is reported by
        both.
        """
        return ()

    def on_digest(self, switch: Node, digest: Digest) -> Iterable[tuple[Node, Update]]:
        """A switch's program called `digest`, a convergence delay ago. Return as for `on_port`."""
        return ()


def _listed(given: Iterable[_Item] | None) -> list[_Item]:
    """What cannot be iterated over becomes an item, for the caller to refuse."""
    return list(given) if isinstance(given, Iterable) else [given] if given else []


def checked_entries(app: ControllerApp, switch: Node) -> list[Entry]:
    """Ask an app for a switch's entries. Anything else that it gives raises PluginError."""
    entries = _listed(app.entries(switch))
    for entry in entries:
        if not isinstance(entry, Entry):
            raise hook_error(app, "entries", f"gave {entry!r}, not a TableEntry")
    return entries


def checked_updates(
    app: ControllerApp, switch: Node, neighbour: Node, up: bool
) -> list[tuple[Node, Update]]:
    """Tell an app of a port, and return its updates. Anything else raises PluginError."""
    return _checked(app, "on_port", app.on_port(switch, neighbour, up))


def digest_updates(app: ControllerApp, switch: Node, digest: Digest) -> list[tuple[Node, Update]]:
    """As `checked_updates`, for a digest."""
    return _checked(app, "on_digest", app.on_digest(switch, digest))


def hears_digests(app: ControllerApp) -> bool:
    """Whether it has an `on_digest` of its own."""
    return type(app).on_digest is not ControllerApp.on_digest


def _checked(
    app: ControllerApp, hook: str, given: Iterable[tuple[Node, Update]]
) -> list[tuple[Node, Update]]:
    updates = _listed(given)
    for item in updates:
        match item:
            case (Node() as node, Update(_, entry)) if isinstance(entry, Entry):
                if node in app.fabric.wiring.switches:
                    continue
        raise hook_error(app, hook, f"gave {item!r}, not a switch and an Update")
    return updates
