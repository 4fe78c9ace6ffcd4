"""Sends a queue pair's control packets: feedback, probes and endpoint operations."""

from spraylab.base import records
from spraylab.nic.connection import Connection
from spraylab.nic.mrc.reverse import ReversePaths
from spraylab.nic.paths import Path, Paths
from spraylab.wire import frames, mrc
from spraylab.wire.frames import Header


class ControlSender:
    """Addresses control packets as MRC Table 7-6 says. Each `kind` is the packet's in the log."""

    def __init__(
        self, connection: Connection, remote_qp: int, paths: Paths, reverse: ReversePaths
    ) -> None:
        self._connection = connection
        self._remote_qp = remote_qp
        self.paths = paths
        self.reverse = reverse

    def reply(self, kind: int, opcode: int, flags: int, psn: int, header: Header) -> None:
        """Send on a path that is known to lead back, or on several while in doubt."""
        path: Path | None
        if self.reverse.in_doubt():
            for path in self.reverse.redundant_paths():
                self.send(path, kind, frames.DSCP_CONTROL, opcode, flags, psn, header)
        elif (path := self.reverse.choose()) is not None:
            self.send(path, kind, frames.DSCP_CONTROL, opcode, flags, psn, header)

    def send_extension(self, opcode: int, extension: bytes) -> None:
        """A control packet from one half of a congestion plug-in to the other."""
        header = mrc.Extended()
        header.first, header.extension = None, extension
        self.reply(records.CONTROL, opcode, frames.HAS_EXTENSION, 0, header)

    def mirror(self, ev: int, kind: int, opcode: int, flags: int, psn: int, header: Header) -> None:
        """Send a copy of a reply back by the path with this EV. While in doubt, `reply` does so."""
        path = self.paths.find(ev)
        if path is not None and self.paths.may_use(path) and not self.reverse.in_doubt():
            self.send(path, kind, frames.DSCP_CONTROL, opcode, flags, psn, header)

    def send(
        self, path: Path, kind: int, dscp: int, opcode: int, flags: int, psn: int, header: Header
    ) -> None:
        """Send on a path of the caller's choice, ahead of any data."""
        qp = mrc.ENDPOINT_QP if is_endpoint_opcode(opcode) else self._remote_qp
        nic, peer = self._connection.nic, self._connection.peer
        nic.send_control(peer, path, kind, dscp, opcode, qp, flags, psn, header)
        self._connection.needs_transmit = True


def is_endpoint_opcode(opcode: int) -> bool:
    """Whether the packet is for the NIC as a whole, not for a queue pair (MRC 7.3)."""
    return opcode == mrc.ENDPOINT_REQUEST or opcode == mrc.ENDPOINT_RESPONSE
