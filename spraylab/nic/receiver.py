"""The responder of one connection: places payload, finishes messages and reports what arrived."""

from collections.abc import Callable
from typing import Final

from spraylab.nic.config import NicConfig, PeerSetup
from spraylab.nic.verbs import Completion, ImmediateReceived, Memory
from spraylab.values import records
from spraylab.values.records import HostCounters
from spraylab.values.time import NEVER
from spraylab.wire import frames, mrc
from spraylab.wire.frames import Packet
from spraylab.wire.mrc import Ack, Nack, NackReason, Probe, Sack, Syndrome, WriteBody

# Sends feedback: its kind in the log, then opcode, BTH flags, PSN and body.
Reply = Callable[[int, int, int, int, bytes], None]

_SMALLEST_CREDIT: Final = 1024
_NEVER: Final = 1 << 60  # a PSN that no connection reaches
_ANSWER_AT_ONCE: Final = frames.ACK_REQUEST | frames.RETRANSMISSION
_BITMAP_MASK: Final = (1 << mrc.SACK_BITS) - 1


class Receiver:
    def __init__(
        self,
        setup: PeerSetup,
        config: NicConfig,
        memory: Memory,
        counters: HostCounters,
        reply: Reply,
        on_duplicate: Callable[[Packet], None],
        complete: Callable[[Completion], None],
    ) -> None:
        self._setup = setup
        self._config = config
        self._memory = memory
        self._reordering = counters.reordering
        self._reply = reply
        self._on_duplicate = on_duplicate
        self._complete = complete
        self._window = config.mpr * mrc.MPR_UNIT
        self.posted_receives = 0
        self.deadline = NEVER

        # PSNs count on past 2^24 here. Bit i of `_held` stands for `_cack` + 1 + i.
        self._cack = setup.receive_psn - 1
        self._held = 0
        self._received_bytes = 0
        # The last packet of each unfinished message: its immediate and the message's size.
        self._message_ends: dict[int, tuple[int | None, int]] = {}
        self._immediates_held = 0
        self._finished = 0
        self._error: Syndrome | None = None

        self._unreported: list[int] = []
        self._credit = 0
        self._awaited_psn = _NEVER
        self._latest: tuple[Packet, int, int, int] | None = None

    def on_write(self, packet: Packet, write: WriteBody, now: int) -> int:
        """Returns what became of the packet, as the log names it."""
        psn = frames.unwrap_psn(packet.psn, self._cack)
        position = psn - self._cack - 1
        if position >= self._window:
            self.reject(packet, NackReason.PSN_OOR_WINDOW, write.timestamp)
            return records.RECEIVED
        duplicate = position < 0 or bool(self._held >> position & 1)
        if self._error is None and not duplicate:
            self._error = self._place(packet, write, psn)
        if self._error is not None:
            self._acknowledge()
            return records.RECEIVED

        finished = self._finished
        if duplicate:
            self._on_duplicate(packet)
        else:
            self._received_bytes += packet.nominal
            self._held |= 1 << position
            depth = self._held.bit_length() - 1 - position
            self._reordering[depth] = self._reordering.get(depth, 0) + 1
            if position == 0:
                self._advance()
        self._note_arrival(packet, write, psn, now, urgent=duplicate)
        # A duplicate below the cumulative PSN may mean that the last ACK was lost.
        if self._finished != finished or position < 0 or self._error is not None:
            self._acknowledge()
        return records.DUPLICATE if duplicate else records.PLACED

    def reject(self, packet: Packet, reason: NackReason, stamp: int) -> None:
        setup = self._setup
        nack = Nack(reason, packet.ev, setup.remote_qp, setup.local_qp, packet.psn, stamp)
        flags = packet.flags & frames.RETRANSMISSION
        self._reply(records.NACK, mrc.NACK, flags, packet.psn, nack.pack())

    def on_probe(self, packet: Packet, probe: Probe) -> None:
        signed_id = (probe.probe_id ^ 0x8000) - 0x8000
        congested = packet.congested or packet.trimmed
        self._sack(packet, congested, True, signed_id, self._cack, probe.timestamp)

    def expire(self, now: int) -> None:
        if now >= self.deadline:
            self._report(now)

    def _place(self, packet: Packet, write: WriteBody, psn: int) -> Syndrome | None:
        last = packet.opcode >= mrc.WRITE_LAST
        size, mtu = len(write.payload), self._config.mtu
        if size > mtu or size > write.message_bytes or (size != mtu and not last):
            return Syndrome.INVALID_REQUEST
        if write.immediate is not None:
            if self._immediates_held >= self._config.max_immediates:
                return Syndrome.INVALID_REQUEST
            self._immediates_held += 1
        if size and not self._memory.place(write.key, write.address, write.payload):
            return Syndrome.ACCESS_ERROR
        if last:
            self._message_ends[psn] = write.immediate, write.message_bytes
        return None

    def _advance(self) -> None:
        """Move the cumulative PSN over the gap-free run, finishing the messages that end in it."""
        run = (~self._held & self._held + 1).bit_length() - 1
        self._held >>= run
        self._cack += run
        while self._message_ends and (end := min(self._message_ends)) <= self._cack:
            immediate, size = self._message_ends.pop(end)
            if immediate is not None:
                if not self.posted_receives:
                    self._error = Syndrome.OPERATIONAL_ERROR
                    return
                self.posted_receives -= 1
                self._immediates_held -= 1
                self._complete(ImmediateReceived(self._setup.peer, self._finished, immediate, size))
            self._finished += 1

    def _note_arrival(
        self, packet: Packet, write: WriteBody, psn: int, now: int, urgent: bool
    ) -> None:
        self._latest = packet, psn, write.timestamp, now
        self._unreported.append(psn)
        size = len(write.payload)
        self._credit += size if size > _SMALLEST_CREDIT else _SMALLEST_CREDIT
        if self._cack >= self._awaited_psn:
            self._awaited_psn = _NEVER
            urgent = True
        if packet.flags & frames.ACK_REQUEST and psn > self._cack:
            self._awaited_psn = psn
        if (
            urgent
            or packet.congested
            or packet.flags & _ANSWER_AT_ONCE
            or self._credit >= self._config.sack_bytes
        ):
            self._report(now)
        elif self.deadline == NEVER:
            self.deadline = now + self._config.ps.sack_delay

    def _report(self, now: int) -> None:
        """SACK every unreported packet. One that stayed unreported would be taken for lost."""
        assert self._latest is not None
        packet, psn, stamp, arrived = self._latest
        # Service time: the wait here must not read as queueing delay.
        stamp = stamp + (now - arrived) // self._config.ps.tick & 0xFFFF
        offset = max(psn - self._cack, -0x8000)
        newest_base = self._cack + max(0, self._held.bit_length() - mrc.SACK_BITS + 1)
        pending = [other for other in self._unreported if other > self._cack and other != psn]
        while True:
            base = min(newest_base, *pending) if pending else newest_base
            self._sack(packet, packet.congested, False, offset, base, stamp)
            pending = [other for other in pending if other >= base + mrc.SACK_BITS]
            if not pending:
                break
        self._unreported.clear()
        self._credit = 0
        self.deadline = NEVER

    def _sack(
        self, cause: Packet, congested: bool, probe: bool, offset: int, base: int, stamp: int
    ) -> None:
        cack, setup = self._cack, self._setup
        sack = Sack(
            mrc.MARK_SKIP_ONCE if congested else mrc.MARK_NONE,
            probe,
            offset,
            cause.ev,
            setup.remote_qp,
            setup.local_qp,
            cack,
            base - cack,
            (self._held << 1 | 1) >> base - cack & _BITMAP_MASK,
            stamp,
            self._held.bit_count(),
            -(-self._received_bytes // mrc.RECEIVED_BYTES_UNIT),
        )
        self._reply(records.SACK, mrc.SACK, cause.flags & frames.RETRANSMISSION, cack, sack.pack())

    def _acknowledge(self) -> None:
        ack = Ack(self._error or Syndrome.ACK, self._finished)
        self._reply(records.ACK, mrc.TRANSPORT_ACK, 0, self._cack, ack.pack())
