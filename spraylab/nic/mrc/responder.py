"""The receiving half of an MRC queue pair: places payload, finishes messages, and reports back."""

import heapq
from typing import Final

from spraylab.base import records
from spraylab.base.primitives.ring import Ring
from spraylab.base.time import NEVER
from spraylab.nic.config import PeerSetup
from spraylab.nic.connection import Services
from spraylab.nic.halves import Inflow
from spraylab.nic.mrc.arrivals import Arrivals
from spraylab.nic.mrc.control import ControlSender
from spraylab.nic.mrc.resources import BitmapShare, ReceiveBuffer, ReceiveQueue
from spraylab.nic.verbs import ImmediateReceived, message_number
from spraylab.wire import frames, mrc
from spraylab.wire.frames import Header, Packet
from spraylab.wire.mrc import Ack, Nack, NackReason, Probe, Sack, Syndrome, WriteHeader

_SMALLEST_CREDIT: Final = 1024  # MIN_ACK_PACKET_SIZE, in MRC 7.5.2
_NO_PSN: Final = 1 << 60  # one that no connection reaches


class Buffered:
    """A packet in the receive buffer, whose payload will be in memory at `due`."""

    packet: Packet
    write: WriteHeader
    psn: int = 0
    due: int = 0


class Responder:
    """Places packets in any order, finishes messages in order, and acknowledges both (MRC 6.3).

    A SACK reports packets, and a transport ACK messages. That ACK is sent when a message finishes
    or an old packet comes again, and not for every AckReq as MRC 6.3.1 has it, since the SACK has
    already answered.
    """

    def __init__(
        self, setup: PeerSetup, nic: Services, control: ControlSender, receives: ReceiveQueue
    ) -> None:
        self._nic = nic
        self._parameters = nic.parameters_for(setup)
        self._control = control
        self._reverse = control.reverse
        self._receives = receives
        # Only with telemetry or a congestion plug-in's receiving half.
        self.inflow: Inflow | None = None
        self._index: int = setup.index
        self._peer: int = setup.peer
        self._local_qp: int = setup.local_qp
        self._remote_qp: int = setup.remote_qp
        # When to call `expire`, and when a SACK is due.
        self.deadline = self._report_at = NEVER

        self._arrivals = Arrivals(setup.receive_psn)
        self._received_bytes = 0
        self._bitmap: BitmapShare | None = None
        if nic.bitmap_pool is not None:
            self._bitmap = BitmapShare(nic.bitmap_pool)
        self._buffer: ReceiveBuffer | None = nic.receive_buffer
        # Which packets are in memory. With a receive buffer, the rest of the arrivals wait there.
        self._stored = self._arrivals if self._buffer is None else Arrivals(setup.receive_psn)
        self._buffered: Ring[Buffered] = Ring()
        self._is_penalising = False
        # A heap of the last packet of each unfinished message: its PSN, immediate and size.
        self._message_ends: list[tuple[int, int, int]] = []
        self._immediates_held = 0
        self._finished = 0
        self._finished_psn: int = setup.receive_psn - 1
        # Any other syndrome is for good.
        self._syndrome: int = Syndrome.ACK

        self._unreported: list[int] = []
        self._credit = 0
        self._awaited_psn = _NO_PSN
        # Of the packet that came last.
        self._latest_psn = self._latest_ev = self._latest_flags = 0
        self._latest_stamp = self._latest_at = 0
        self._latest_congested = False

    def on_write(self, packet: Packet, write: WriteHeader, now: int) -> int:
        """Take an untrimmed data packet (MRC 6.3.1). Returns its fate, as the log names it."""
        arrivals = self._arrivals
        psn = frames.unwrap_psn(packet.psn, arrivals.cack)
        # MRC 6.3.1 drops such a packet silently, but Table 7-3 has this NACK for it.
        if psn > arrivals.cack + self._parameters.psn_range:
            self.reject(packet, NackReason.PSN_OOR_WINDOW, write.timestamp)
            return records.RECEIVED
        duplicate, was_acknowledged = arrivals.has(psn), psn <= arrivals.cack
        if self._syndrome == Syndrome.ACK and not duplicate:
            if shortage := self._shortage(packet, psn, now):
                self._nic.log.counters.data_discarded += 1
                self.reject(packet, shortage, write.timestamp)
                return records.DISCARDED
            self._accept(packet, write, psn, now)
        if self._syndrome != Syndrome.ACK:
            self._acknowledge()
            return records.RECEIVED

        finished = self._finished
        if duplicate:
            self._reverse.doubt(packet.ev, False, now)
        else:
            self._received_bytes += packet.nominal
            arrivals.add(psn)
            self._nic.log.counters.count_placed(arrivals.highest - psn)
            if self._message_ends:
                self._finish_messages()
            self._update_bitmap()
        self._note_arrival(packet, write, psn, now, duplicate)
        # A duplicate below the cumulative PSN may mean that the last ACK was lost.
        if self._finished != finished or was_acknowledged or self._syndrome != Syndrome.ACK:
            self._acknowledge()
        return records.DUPLICATE if duplicate else records.PLACED

    def _shortage(self, packet: Packet, psn: int, now: int) -> int:
        """The reason for a NACK if the NIC has no room for a new packet (MRC 7.5.3), or else 0."""
        if self._bitmap is not None and not self._bitmap.can_track(psn - self._arrivals.cack):
            return NackReason.NO_BITMAP
        if self._buffer is not None and not self._buffer.has_room(packet.end - packet.start, now):
            return NackReason.NO_PKT_BUFFER
        return 0

    def _accept(self, packet: Packet, write: WriteHeader, psn: int, now: int) -> None:
        if self._buffer is None:
            self._syndrome = self._place(packet, write, psn)
            return
        held = Buffered()
        held.packet, held.write, held.psn = packet.keep(), write, psn
        held.due = self._buffer.add(packet.end - packet.start, now)
        self._buffered.push(held)
        self.deadline = min(self.deadline, held.due)

    def _drain(self, now: int) -> int:
        """Place what memory has taken from the buffer by now. Returns when it next takes more."""
        finished, syndrome, due = self._finished, self._syndrome, NEVER
        while self._buffered.count:
            held: Buffered = self._buffered.at(0)
            if held.due > now:
                due = held.due
                break
            self._buffered.pop()
            if self._syndrome == Syndrome.ACK:
                self._syndrome = self._place(held.packet, held.write, held.psn)
            if self._syndrome == Syndrome.ACK:
                self._stored.add(held.psn)
                self._finish_messages()
        if self._finished != finished or self._syndrome != syndrome:
            self._update_bitmap()
            self._acknowledge()
        return due

    def _update_bitmap(self) -> None:
        if self._bitmap is not None:
            highest = self._arrivals.highest
            self._bitmap.update(highest - self._arrivals.cack, highest > self._finished_psn)

    def reject(self, packet: Packet, reason: int, stamp: int) -> None:
        """Send a NACK, which echoes the packet's EV, timestamp and `rtx` bit (MRC 7.5.3)."""
        nack = Nack()
        nack.reason, nack.ev, nack.psn, nack.timestamp = reason, packet.ev, packet.psn, stamp
        nack.requester_qp, nack.responder_qp = self._remote_qp, self._local_qp
        if packet.trimmed:
            nack.udp_length = packet.udp_length()
        flags = packet.flags & frames.RETRANSMISSION
        self._control.reply(records.NACK, mrc.NACK, flags, packet.psn, nack)

    def on_probe(self, packet: Packet, probe: Probe, now: int) -> None:
        """Answer a reliability probe with a SACK that echoes its id (MRC 7.4.6).

        Our own rules: the `rtx` bit on a probe says that the requester has heard no answers. One in
        the control class is answered by its own path too, since a fault may have cut our choice.
        """
        if packet.flags & frames.RETRANSMISSION:
            self._reverse.doubt(packet.ev, True, now)
        # The requester takes whatever it has not been told of by now for missing.
        if self._report_at != NEVER:
            self._report(now)
        sack = Sack()
        sack.answers_probe, sack.ack_offset = True, probe.probe_id
        sack.ev, sack.timestamp = packet.ev, probe.timestamp
        sack.mark = mrc.MARK_SKIP_ONCE if packet.congested or packet.trimmed else mrc.MARK_NONE
        self._send_sack(sack, self._arrivals.cack, packet.flags, now)
        if packet.dscp == frames.DSCP_CONTROL:
            flags = packet.flags & frames.RETRANSMISSION
            self._control.mirror(packet.ev, records.SACK, mrc.SACK, flags, sack.cack_psn, sack)

    def expire(self, now: int) -> None:
        """SACK what has waited `sack_delay` unreported. This timer is our own."""
        if now >= self._report_at:
            self._report(now)
        self.deadline = min(self._report_at, self._drain(now))

    def _place(self, packet: Packet, write: WriteHeader, psn: int) -> int:
        """Check the lengths and store the payload (MRC 6.3.5). Returns a syndrome."""
        last = packet.opcode >= mrc.WRITE_LAST
        size, mtu = packet.end - packet.start, self._parameters.mtu
        if size > mtu or size > write.message_bytes or (size != mtu and not last):
            return Syndrome.INVALID_REQUEST
        if write.immediate != mrc.NO_IMMEDIATE:
            if self._immediates_held >= self._parameters.max_immediates:
                return Syndrome.INVALID_REQUEST
            self._immediates_held += 1
        if size and not self._nic.memory.place(write.key, write.address, packet):
            return Syndrome.ACCESS_ERROR
        if last:
            heapq.heappush(self._message_ends, (psn, write.immediate, write.message_bytes))
        return Syndrome.ACK

    def _finish_messages(self) -> None:
        """An immediate is held until every earlier packet is placed (MRC 6.3.2, 6.3.3)."""
        while self._message_ends and self._message_ends[0][0] <= self._stored.cack:
            self._finished_psn, immediate, size = heapq.heappop(self._message_ends)
            if immediate != mrc.NO_IMMEDIATE:
                if not self._receives.posted:
                    self._syndrome = Syndrome.OPERATIONAL_ERROR
                    return
                self._receives.posted -= 1
                self._immediates_held -= 1
                number = message_number(self._finished, self._index, self._parameters.queue_pairs)
                self._nic.completions.push(ImmediateReceived(self._peer, number, immediate, size))
            self._finished += 1

    def _note_arrival(
        self, packet: Packet, write: WriteHeader, psn: int, now: int, urgent: bool
    ) -> None:
        """SACK at once for a mark, a resend, a request or enough bytes (MRC 7.5.2)."""
        cack = self._arrivals.cack
        if self._report_at != NEVER and self._latest_psn > cack:
            self._unreported.append(self._latest_psn)
        self._latest_psn, self._latest_ev, self._latest_flags = psn, packet.ev, packet.flags
        self._latest_stamp, self._latest_at = write.timestamp, now
        self._latest_congested = packet.congested
        self._credit += max(packet.end - packet.start, _SMALLEST_CREDIT)
        # MRC 7.5.2: the gaps below an earlier request have closed.
        if cack >= self._awaited_psn:
            self._awaited_psn = _NO_PSN
            urgent = True
        if packet.flags & frames.ACK_REQUEST and psn > cack:
            self._awaited_psn = psn
        if (
            urgent
            or packet.congested
            or packet.flags & (frames.ACK_REQUEST | frames.RETRANSMISSION)
            or self._credit >= self._parameters.sack_bytes
        ):
            self._report(now)
        elif self._report_at == NEVER:
            self._report_at = now + self._parameters.sack_delay
            self.deadline = min(self.deadline, self._report_at)

    def _report(self, now: int) -> None:
        """SACK every unreported packet. One that stayed unreported would be taken for lost.

        So a second SACK follows if one bitmap cannot cover them, where MRC 7.5.2.2 waits for the
        next.
        """
        cack, sack = self._arrivals.cack, Sack()
        sack.ev, sack.ack_offset = self._latest_ev, max(self._latest_psn - cack, -0x8000)
        sack.mark = mrc.MARK_SKIP_ONCE if self._latest_congested else mrc.MARK_NONE
        # Service time (MRC 7.5.5.8), even with a private tick: this wait is no queueing delay.
        sack.timestamp = self._latest_stamp + (now - self._latest_at) // self._parameters.tick
        newest_base = max(cack, self._arrivals.highest - mrc.SACK_BITS + 1)
        lowest = self._lowest_unreported(cack + 1)
        while True:
            base = min(newest_base, lowest)
            self._send_sack(sack, base, self._latest_flags, now)
            lowest = self._lowest_unreported(base + mrc.SACK_BITS)
            if lowest == _NO_PSN:
                break
        del self._unreported[:]
        self._credit = 0
        self._report_at = NEVER
        if not self._buffered.count:
            self.deadline = NEVER

    def _lowest_unreported(self, least: int) -> int:
        """The latest packet needs no bitmap: each SACK names it."""
        psn: int
        lowest = _NO_PSN
        for psn in self._unreported:
            if least <= psn < lowest and psn != self._latest_psn:
                lowest = psn
        return lowest

    def _send_sack(self, sack: Sack, base: int, cause_flags: int, now: int) -> None:
        arrivals = self._arrivals
        sack.requester_qp, sack.responder_qp = self._remote_qp, self._local_qp
        sack.cack_psn, sack.sack_offset = arrivals.cack, base - arrivals.cack
        sack.bitmap, sack.out_of_order = arrivals.bitmap(base), arrivals.held
        sack.received_units = -(-self._received_bytes // mrc.RECEIVED_BYTES_UNIT)
        if self._bitmap is not None:
            sack.mpr = self._bitmap.pool.mpr()
        if self._buffer is not None and not sack.answers_probe:
            self._add_penalty(sack, self._buffer, now)
        flags = cause_flags & frames.RETRANSMISSION
        header: Header = sack
        if self.inflow is not None and (extension := self.inflow.for_sack(now)):
            extended = mrc.Extended()
            extended.first, extended.extension = sack, extension
            header, flags = extended, flags | frames.HAS_EXTENSION
        self._control.reply(records.SACK, mrc.SACK, flags, arrivals.cack, header)

    def _add_penalty(self, sack: Sack, buffer: ReceiveBuffer, now: int) -> None:
        """Flow control (MRC 7.5.1). The first SACK with no penalty gives the window back."""
        sack.penalty = buffer.penalty(now)
        sack.restore_window = self._is_penalising and not sack.penalty
        self._is_penalising = sack.penalty > 0

    def _acknowledge(self) -> None:
        ack = Ack()
        ack.syndrome, ack.msn = self._syndrome, self._finished
        self._control.reply(records.ACK, mrc.TRANSPORT_ACK, 0, self._arrivals.cack, ack)
