"""The interface of a path selector. There is one for each queue pair. Times are in microseconds."""

from collections.abc import Sequence
from typing import ClassVar

from spraylab.base.plugin_errors import PluginError
from spraylab.nic.paths import Path, Paths
from spraylab.wire.tag import Tag


class Selector:
    """The base of a path selector, which decides the path of each data packet (MRC 9.3).

    Override `choose`, and any of the hooks that tell what became of packets. Further arguments of
    `__init__` are scenario keys. This one avoids the path last marked:

        class AvoidMarked(Selector):
            marked = None

            def choose(self, plane, now, resend_of):
                active = self.paths.active[plane]
                return self.paths.rng.choice([p for p in active if p is not self.marked] or active)

            def on_ack(self, path, rtt, marked, packets, now):
                if marked:
                    self.marked = path
    """

    # The signals that it wants the switches to write, as under a scenario's `telemetry`.
    telemetry: ClassVar[Sequence[str]] = ()

    def __init__(self, paths: Paths) -> None:
        self.paths = paths

    def choose(self, plane: int, now: float, resend_of: Path | None) -> Path | None:
        """This plane's port could send a data packet now: on which of `paths.active[plane]`?

        That list is never empty. None passes the turn. `resend_of` is the path that the packet
        last took, if it is being sent again.
        """
        raise PluginError(f"the selector {type(self).__name__} must define `choose`")

    def on_ack(self, path: Path, rtt: float | None, marked: bool, packets: int, now: float) -> None:
        """A packet on this path caused an acknowledgement, which covers so many new packets.

        `marked` is its ECN mark. RoCE reports a mark apart, with no RTT and no packets.
        """

    def on_delivered(self, path: Path, now: float) -> None:
        """One packet, or its trimmed header, is known to have got through on this path."""

    def on_trim(self, path: Path, last_hop: bool, now: float) -> None:
        """A full queue cut a packet down. No choice of path avoids one on the last hop."""

    def on_tag(self, path: Path, tag: Tag, now: float) -> None:
        """A SACK has echoed what the switches wrote into a packet on this path."""

    def on_notice(self, path: Path, tag: Tag | None, now: float) -> None:
        """A switch has sent back the headers of a packet on this path, with any tag that it had."""

    def on_timeout(self, path: Path, silent: bool, now: float) -> None:
        """A packet is given up for lost. `silent` if nothing later on its path arrived either.

        If a silent path is retired here, all else in flight on it is sent again at once.
        """

    def on_complaint(self, path: Path, now: float) -> None:
        """The peer has asked that this path be avoided: a SACK with ALWAYS_SKIP (MRC 9.3.1)."""

    def on_probe_answered(self, path: Path, in_a_row: int, now: float) -> None:
        """A path given to `paths.probe` has now answered so many probes without missing one."""

    def on_port(self, plane: int, up: bool, now: float) -> None:
        """A plane has become usable or not, because of our port or the peer's."""
