"""The receiving half of a RoCE queue pair. It takes packets in order, and discards the rest."""

from spraylab.base import records
from spraylab.base.primitives.native import Uint64
from spraylab.base.primitives.ring import Ring
from spraylab.base.time import NEVER
from spraylab.nic.checked_selector import CheckedSelector
from spraylab.nic.config import PeerSetup
from spraylab.nic.connection import Services
from spraylab.nic.paths import Path, Paths
from spraylab.wire import frames, roce
from spraylab.wire.frames import Header, Packet
from spraylab.wire.mrc import Ack, Syndrome


class Responder:
    """Accepts only the next PSN, and answers a gap with a NAK (IBA 9.7.5.2.3).

    An ECN mark draws a congestion notification (IBA A17.9.3), at most one every `cnp_interval`.
    """

    def __init__(
        self, setup: PeerSetup, nic: Services, paths: Paths, selector: CheckedSelector
    ) -> None:
        self._nic = nic
        self._parameters = nic.parameters_for(setup)
        self._counters = nic.log.counters
        self._peer: int = setup.peer
        self._remote_qp: int = setup.remote_qp
        self._plane: int = setup.routes[0].plane
        self._paths = paths
        self._selector = selector
        self._expected: int = setup.receive_psn
        # Of the WRITE under way: where its next byte goes, how many are left, and its whole size.
        self._address: Uint64 = 0
        self._key = self._left = self._size = 0
        self._count = 0
        # The size and immediate of each finished WRITE, for the connection to take.
        self.finished: Ring[tuple[int, int]] = Ring()
        # Any other syndrome is for good.
        self._syndrome: int = Syndrome.ACK
        self._nak_after = self._cnp_after = -NEVER

    def on_write(self, packet: Packet, now: int) -> int:
        """Take a data packet. Returns what became of it, as the log names it."""
        write = roce.WriteHeader()
        write.read(packet)
        self._counters.data_received += 1
        if packet.congested and now >= self._cnp_after:
            self._cnp_after = now + self._parameters.cnp_interval
            self._reply(records.CNP, roce.CNP, 0, roce.Cnp(), now)
        ahead = frames.unwrap_psn(packet.psn, self._expected) - self._expected
        if self._syndrome == Syndrome.ACK and ahead > 0:
            self._discard(now)
            return records.DISCARDED
        if self._syndrome == Syndrome.ACK and ahead == 0:
            self._syndrome = self._place(packet, write)
        if self._syndrome != Syndrome.ACK:
            self._answer(records.NACK, self._syndrome, self._expected, now)
            return records.RECEIVED
        if packet.flags & frames.ACK_REQUEST:
            self._answer(records.ACK, Syndrome.ACK, self._expected - 1, now)
        return records.DUPLICATE if ahead else records.PLACED

    def _discard(self, now: int) -> None:
        self._counters.data_discarded += 1
        if now >= self._nak_after:
            # IBA 9.7.5.2.3 sends one NAK for a gap. Repeating it spares a timeout if that is lost.
            self._nak_after = now + self._parameters.loss_delay
            self._answer(records.NACK, roce.SEQUENCE_ERROR, self._expected, now)

    def _place(self, packet: Packet, write: roce.WriteHeader) -> int:
        """Returns a syndrome."""
        if write.is_first == (self._left > 0):
            return Syndrome.INVALID_REQUEST
        if write.is_first:
            self._address, self._key = write.address, write.key
            self._left = self._size = write.message_bytes
        size, last = packet.end - packet.start, packet.opcode >= roce.WRITE_LAST
        if size != min(self._left, self._parameters.mtu) or last != (size == self._left):
            return Syndrome.INVALID_REQUEST
        if size and not self._nic.memory.place(self._key, self._address, packet):
            return Syndrome.ACCESS_ERROR
        self._address += size
        self._left -= size
        self._expected += 1
        self._nak_after = -NEVER
        self._counters.count_placed(0)
        if last:
            self._count += 1
            self.finished.push((self._size, write.immediate))
        return Syndrome.ACK

    def _answer(self, kind: int, syndrome: int, psn: int, now: int) -> None:
        ack = Ack()
        ack.syndrome, ack.msn = syndrome, self._count
        self._reply(kind, roce.ACKNOWLEDGE, psn, ack, now)

    def _reply(self, kind: int, opcode: int, psn: int, header: Header, now: int) -> None:
        plane = self._plane
        if self._paths.has_active(plane):
            first: Path = self._paths.active[plane][0]
            path: Path = self._selector.choose(plane, now, None) or first
            self._nic.send_control(
                self._peer, path, kind, frames.DSCP_CONTROL, opcode, self._remote_qp, 0, psn, header
            )
