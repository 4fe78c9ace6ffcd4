"""The receiving half of a RoCE queue pair. It takes packets in order, and discards the rest."""

from collections import deque
from collections.abc import Callable

from spraylab.nic.nic import Services
from spraylab.values import records
from spraylab.values.time import NEVER
from spraylab.wire import frames, roce
from spraylab.wire.frames import Packet
from spraylab.wire.mrc import Ack, Syndrome

# Sends feedback: its kind in the log, then opcode, PSN and body, and the time.
Reply = Callable[[int, int, int, bytes, int], None]


class Responder:
    def __init__(self, nic: Services, psn: int, reply: Reply) -> None:
        self._config = nic.config
        self._memory = nic.memory
        self._counters = nic.log.counters
        self._reply = reply
        self._expected = psn
        # What is left of the WRITE under way, and its whole size.
        self._rest: roce.Target | None = None
        self._size = 0
        self._count = 0
        # The size and immediate of each finished WRITE, for the connection to take.
        self.finished: deque[tuple[int, int | None]] = deque()
        self._error: Syndrome | None = None
        self._nak_after = self._cnp_after = -NEVER

    def on_write(self, packet: Packet, now: int) -> int:
        """Returns what became of the packet, as the log names it."""
        write = roce.read_write(packet.opcode, packet.body)
        self._counters.data_received += 1
        if packet.congested and now >= self._cnp_after:
            self._cnp_after = now + self._config.ps.cnp_interval
            self._reply(records.CNP, roce.CNP, 0, roce.CNP_BODY, now)
        ahead = frames.unwrap_psn(packet.psn, self._expected) - self._expected
        if self._error is None and ahead > 0:
            self._discard(now)
            return records.DISCARDED
        if self._error is None and ahead == 0:
            self._error = self._place(*write, last=packet.opcode >= roce.WRITE_LAST)
        if self._error is not None:
            self._answer(records.NACK, self._error, self._expected, now)
            return records.RECEIVED
        if packet.flags & frames.ACK_REQUEST:
            self._answer(records.ACK, Syndrome.ACK, self._expected - 1, now)
        return records.DUPLICATE if ahead else records.PLACED

    def _discard(self, now: int) -> None:
        self._counters.data_discarded += 1
        if now >= self._nak_after:
            # InfiniBand sends one NAK for a gap. Repeating it spares a timeout if that is lost.
            self._nak_after = now + self._config.ps.loss_delay
            self._answer(records.NACK, roce.SEQUENCE_ERROR, self._expected, now)

    def _place(
        self, target: roce.Target | None, immediate: int | None, payload: bytes, last: bool
    ) -> Syndrome | None:
        rest = target or self._rest
        if rest is None or (target and self._rest):
            return Syndrome.INVALID_REQUEST
        size = len(payload)
        if size != min(rest.size, self._config.mtu) or last != (size == rest.size):
            return Syndrome.INVALID_REQUEST
        if size and not self._memory.place(rest.key, rest.address, payload):
            return Syndrome.ACCESS_ERROR
        self._size = target.size if target else self._size
        self._rest = None if last else roce.Target(rest.address + size, rest.key, rest.size - size)
        self._expected += 1
        self._nak_after = -NEVER
        self._counters.reordering[0] = self._counters.reordering.get(0, 0) + 1
        if last:
            self._count += 1
            self.finished.append((self._size, immediate))
        return None

    def _answer(self, kind: int, syndrome: int, psn: int, now: int) -> None:
        self._reply(kind, roce.ACKNOWLEDGE, psn, Ack(syndrome, self._count).pack(), now)
