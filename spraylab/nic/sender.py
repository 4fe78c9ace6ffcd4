"""The requester of one connection: cuts messages into packets and sends again what was lost."""

import random
from collections import deque
from collections.abc import Callable
from typing import Final

from spraylab.nic.config import NicConfig, PeerSetup, Policies
from spraylab.nic.congestion import Line, WindowController
from spraylab.nic.flight import Flight, Message, Transmission
from spraylab.nic.nscc import Nscc
from spraylab.nic.paths import Path, Paths
from spraylab.nic.selector import Selector
from spraylab.nic.verbs import NAK_FAILURES, Completion, Failure, Write, WriteDone
from spraylab.values import records
from spraylab.values.records import Event, HostLog
from spraylab.values.time import NEVER, microseconds
from spraylab.wire import frames, mrc
from spraylab.wire.frames import BadFrameError
from spraylab.wire.mrc import Ack, Nack, NackReason, Sack, Syndrome

# A NACK proves that the path works, so it spends no retry. This only ends an endless refusal.
_MAX_REJECTIONS: Final = 1000
_LONGEST_PAUSE_RTTS: Final = 16


class Sender:
    def __init__(
        self,
        setup: PeerSetup,
        config: NicConfig,
        paths: Paths,
        policies: Policies,
        log: HostLog,
        complete: Callable[[Completion], None],
        rng: random.Random,
    ) -> None:
        self._setup = setup
        self._config = config
        self._log = log
        self._complete = complete
        self._full_size = frames.nominal_bytes(mrc.WRITE_HEADER_BYTES + config.mtu)
        self._stamp_format = mrc.timestamp_format(config.ps.tick)
        self.selector = policies.selector.make(Selector, paths)
        line = Line(sum(config.port_rates), config.base_rtt, self._full_size, paths.log)
        plugin = policies.congestion
        self.congestion = plugin.make(WindowController, line) if plugin else Nscc(line, config.nscc)
        self._flight = Flight(config, setup.send_psn)
        self.failure: Failure | None = None
        # Whether there is a packet to send, and room for it.
        self.ready = False

        self.unfinished: deque[Message] = deque()
        self._unsent: deque[Message] = deque()
        self.to_resend: deque[Transmission] = deque()
        self._next_psn = self._posted_psn = setup.send_psn
        self._posted = self._immediates_posted = self._immediates_finished = 0
        self._serial = 0
        self._rng = rng
        self._paused_until = NEVER
        self._paused = False
        self._received_units = 0

        # A message that has arrived whole still needs its transport ACK.
        self._ack_due = NEVER
        self._ack_requests = 0
        self._must_request_ack = False
        # The path of the last request for it, until feedback shows that the path works.
        self._requested_on: Path | None = None

    def post(self, write: Write) -> int:
        number = self._posted
        self._posted += 1
        if self.failure is not None:
            self._complete(WriteDone(self._setup.peer, number, self.failure))
            return number
        first = self._posted_psn
        self._posted_psn += max(1, -(-write.size // self._config.mtu))
        message = Message(write, number, self._immediates_posted, first, self._posted_psn - 1)
        self._immediates_posted += write.immediate is not None
        self.unfinished.append(message)
        self._unsent.append(message)
        return number

    def check_ready(self) -> bool:
        """Call after any change but `send`, so that `ready` is true to it."""
        self.ready = self._can_send()
        return self.ready

    def _can_send(self) -> bool:
        if self._must_request_ack:
            return True
        flight, resends = self._flight, self.to_resend
        full = flight.bytes + self._full_size > self.congestion.window
        if (full and flight.bytes) or self._paused:
            return False
        while resends and resends[0].psn not in flight.unacked:
            resends.popleft()
        if resends:
            return True
        if not self._unsent or self._next_psn > flight.cack + self._config.mpr * mrc.MPR_UNIT:
            return False
        message = self._unsent[0]
        immediates = message.rqmsn - self._immediates_finished
        return message.write.immediate is None or immediates < self._config.max_immediates

    def resend_of(self) -> Path | None:
        """The path on which the next frame was lost, if it was."""
        if self._must_request_ack:
            return self._requested_on
        return self.to_resend[0].path if self.to_resend else None

    def send(self, path: Path, now: int) -> bytes:
        """The next frame. Only when `ready`."""
        if self._must_request_ack:
            self._must_request_ack, self._requested_on = False, path
            self.check_ready()
            oldest = self.unfinished[0]
            flags = frames.ACK_REQUEST | frames.RETRANSMISSION
            return self._build(oldest, oldest.last_psn, path, flags, now)

        earlier = self.to_resend.popleft() if self.to_resend else None
        if earlier:
            psn, message = earlier.psn, earlier.message
        else:
            psn, message = self._next_psn, self._unsent[0]
            self._next_psn += 1
            if psn == message.last_psn:
                self._unsent.popleft()
        self._serial += 1
        size = self._last_size(message) if psn == message.last_psn else self._full_size
        sent = Transmission(psn, message, path, now, self._serial, size)
        flags = 0
        if earlier:
            sent.rejections, sent.losses = earlier.rejections, earlier.losses
            sent.ambiguous = earlier.ambiguous
            flags = frames.RETRANSMISSION
        self._flight.add(sent)
        self.ready = self._can_send()
        if not self.ready or self.congestion.window < self._config.sack_bytes:
            flags |= frames.ACK_REQUEST
        return self._build(message, psn, path, flags, now)

    def _last_size(self, message: Message) -> int:
        write = message.write
        payload = write.size - (message.last_psn - message.first_psn) * self._config.mtu
        immediate = 0 if write.immediate is None else mrc.IMMEDIATE_BYTES
        return frames.nominal_bytes(mrc.WRITE_HEADER_BYTES + immediate + payload)

    def _build(self, message: Message, psn: int, path: Path, flags: int, now: int) -> bytes:
        size, read, address, key, immediate = message.write
        config, log = self._config, self._log
        offset = (psn - message.first_psn) * config.mtu
        if psn != message.last_psn:
            opcode, length = mrc.WRITE_MIDDLE if offset else mrc.WRITE_FIRST, config.mtu
            immediate = None
        else:
            opcode, length = (
                mrc.last_opcode(only=not offset, immediate=immediate is not None),
                size - offset,
            )
        stamp = mrc.timestamp(now, config.ps.tick)
        header = mrc.write_header(
            message.rqmsn, message.number, stamp, self._stamp_format, address + offset, key, size,
            immediate,
        )  # fmt: skip
        resend = flags & frames.RETRANSMISSION
        if resend:
            log.counters.data_resent += 1
        else:
            log.counters.data_sent += 1
        frame = path.envelope.seal(
            frames.DSCP_TRIMMABLE_RETX if resend else frames.DSCP_TRIMMABLE, opcode,
            self._setup.remote_qp, flags | frames.HAS_TIMESTAMP, psn, header, read(offset, length),
        )  # fmt: skip
        if log.keeps_frames:
            log.frame(
                now, records.SENT, records.DATA, self._setup.peer, path.plane, path.ev,
                psn & frames.PSN_MASK, stamp, len(frame), resend, False, message.number,
            )  # fmt: skip
        return frame

    def on_sack(self, sack: Sack, path: Path, now: int) -> None:
        """`path` carried the packet that caused this SACK."""
        if self.failure is not None:
            return
        cack = frames.unwrap_psn(sack.cack_psn, self._flight.cack)
        psn = cack if sack.answers_probe else cack + sack.ack_offset
        base = cack + sack.sack_offset
        if max(cack, psn, base + sack.bitmap.bit_length() - 1) >= self._next_psn:
            raise BadFrameError("acknowledges an unsent packet")
        acked = self._flight.acknowledge(cack, base, sack.bitmap, psn)
        for sent in acked:
            if not sent.ambiguous or (sent.psn == psn and sent.path is path):
                self._heard(sent, now)
        self._await_ack(now)
        if path is self._requested_on:
            self._requested_on = None
        if sack.mark == mrc.MARK_ALWAYS_SKIP:
            self.selector.on_complaint(path, microseconds(now))
        rtt = microseconds(mrc.elapsed(sack.timestamp, now, self._config.ps.tick))
        self.selector.on_ack(path, rtt, sack.mark != mrc.MARK_NONE, len(acked), microseconds(now))
        if not sack.answers_probe:
            self._tell_congestion(sack, rtt, now)

    def _tell_congestion(self, sack: Sack, rtt: float, now: int) -> None:
        # The byte count wraps as PSNs do, and runs backwards in a SACK that was overtaken.
        units = max(
            self._received_units, frames.unwrap_psn(sack.received_units, self._received_units)
        )
        size = (units - self._received_units) * mrc.RECEIVED_BYTES_UNIT
        self._received_units = units
        in_flight = self._flight.bytes
        if sack.penalty or sack.restore_window:
            self.congestion.on_penalty(
                penalty=sack.penalty,
                restore=sack.restore_window,
                size=size,
                in_flight=in_flight,
                now=microseconds(now),
            )
        self.congestion.on_packets_acked(
            size=size,
            rtt=rtt,
            marked=sack.mark != mrc.MARK_NONE,
            in_flight=in_flight,
            now=microseconds(now),
            hold=sack.penalty > 0,
        )

    def _heard(self, sent: Transmission, now: int) -> None:
        if sent.serial > sent.path.newest_heard:
            sent.path.newest_heard = sent.serial
        self.selector.on_delivered(sent.path, microseconds(now))
        if sent.serial > self._flight.newest_delivered:
            self._flight.newest_delivered = sent.serial

    def on_nack(self, nack: Nack, now: int) -> None:
        if nack.reason == NackReason.UNEXP_EVENT:
            self.fail(Failure.UNEXPECTED_EVENT, now)
            return
        if self._requested_on and self._requested_on.ev == nack.ev:
            self._requested_on = None
        sent = self._flight.unacked.get(frames.unwrap_psn(nack.psn, self._flight.cack))
        if (
            sent is None
            or not sent.in_flight
            or (nack.ev, nack.timestamp)
            != (sent.path.ev, mrc.timestamp(sent.sent_at, self._config.ps.tick))
        ):
            return
        sent.path.newest_heard = max(sent.path.newest_heard, sent.serial)
        self.selector.on_delivered(sent.path, microseconds(now))
        self._flight.land(sent)
        self.to_resend.append(sent)
        sent.rejections += 1
        if nack.reason in (NackReason.TRIMMED, NackReason.TRIMMED_LASTHOP):
            self.selector.on_trim(
                sent.path, nack.reason == NackReason.TRIMMED_LASTHOP, microseconds(now)
            )
            self._on_trimmed(sent, now)
        if sent.rejections > _MAX_REJECTIONS:
            self.fail(Failure.RETRIES_EXHAUSTED, now)

    def _on_trimmed(self, sent: Transmission, now: int) -> None:
        self._flight.on_trimmed(sent, now)
        had_least = self.congestion.window <= self._full_size
        self.congestion.on_packet_trimmed(
            size=sent.size, in_flight=self._flight.bytes, now=microseconds(now)
        )
        if had_least and not self._flight.bytes:
            # More senders than the path holds packets. The window can shrink no further, so wait.
            rtts = min(1 << sent.rejections, _LONGEST_PAUSE_RTTS)
            self._paused = True
            self._paused_until = now + int(self._rng.random() * rtts * self._config.ps.base_rtt)

    def on_ack(self, ack: Ack, psn: int, now: int) -> None:
        if not self.unfinished:
            return
        cack = frames.unwrap_psn(psn, self._flight.cack)
        finished = frames.unwrap_psn(ack.msn, self.unfinished[0].number)
        if cack >= self._next_psn:
            raise BadFrameError("acknowledges an unsent packet")
        if ack.syndrome != Syndrome.ACK and ack.syndrome not in NAK_FAILURES:
            raise BadFrameError("unknown syndrome")
        for sent in self._flight.acknowledge(cack, cack, 0, cack):
            if not sent.ambiguous:
                self._heard(sent, now)
        unfinished = self.unfinished
        while unfinished and unfinished[0].number < finished and unfinished[0].last_psn <= cack:
            message = unfinished.popleft()
            self._immediates_finished += message.write.immediate is not None
            self._ack_due, self._ack_requests, self._must_request_ack = NEVER, 0, False
            self._requested_on = None
            self._complete(WriteDone(self._setup.peer, message.number))
        self._await_ack(now)
        if ack.syndrome != Syndrome.ACK:
            self.fail(NAK_FAILURES[ack.syndrome], now)

    def _await_ack(self, now: int) -> None:
        arrived = self.unfinished and self.unfinished[0].last_psn <= self._flight.cack
        if arrived and self._ack_due == NEVER:
            # The ACK left with the SACK that told us so, and cannot be far behind.
            self._ack_due = now + self._config.ps.base_rtt

    def deadline(self) -> int:
        return min(self._ack_due, self._paused_until, self._flight.deadline())

    def wants_tail_probe(self, now: int) -> bool:
        return self._flight.take_tail_probe(now, self._serial)

    def on_tail_probe_answered(self) -> None:
        self._flight.on_tail_probe_answered()

    def expire(self, now: int) -> None:
        if now >= self._paused_until:
            self._paused, self._paused_until = False, NEVER
        for sent in self._flight.overdue(now):
            sent.losses += 1
            if sent.losses > self._config.retries:
                self.fail(Failure.RETRIES_EXHAUSTED, now)
                return
            self._give_up(sent)
            self.congestion.on_packet_lost(size=sent.size, now=microseconds(now))
            path = sent.path
            loss = Event(
                microseconds(now),
                "loss",
                self._setup.peer,
                path.plane,
                path.ev,
                sent_us=microseconds(sent.sent_at),
            )
            self._log.events.append(loss)
            self._on_timeout(path, path.newest_heard < sent.serial, now)
        if now >= self._ack_due:
            if self._requested_on and not self._must_request_ack:
                self._on_timeout(self._requested_on, True, now)
            self._ack_due = now + self._config.ps.backoff(self._ack_requests)
            self._ack_requests += 1
            self._must_request_ack = True
            if self._ack_requests > self._config.retries + 1:
                self.fail(Failure.RETRIES_EXHAUSTED, now)

    def _on_timeout(self, path: Path, silent: bool, now: int) -> None:
        was_retired = path.retired
        self.selector.on_timeout(path, silent, microseconds(now))
        if silent and path.retired and not was_retired:
            self.abandon({path})

    def abandon(self, paths: set[Path]) -> None:
        """Send again everything in flight on paths that are dead. This is not congestion."""
        for sent in self._flight.unacked.values():
            if sent.in_flight and sent.path in paths:
                self._give_up(sent)

    def _give_up(self, sent: Transmission) -> None:
        sent.ambiguous = True
        self._flight.land(sent)
        self.to_resend.append(sent)

    def fail(self, failure: Failure, now: int) -> None:
        if self.failure is not None:
            return
        self.failure = failure
        self._log.events.append(
            Event(microseconds(now), "qp_failed", self._setup.peer, detail=failure.value)
        )
        self._flight = Flight(self._config, self._next_psn)
        self._unsent.clear()
        self.to_resend.clear()
        self._ack_due, self._must_request_ack = NEVER, False
        while self.unfinished:
            self._complete(WriteDone(self._setup.peer, self.unfinished.popleft().number, failure))
