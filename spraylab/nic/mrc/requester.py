"""The sending half of an MRC queue pair: decides which packet goes next, and resends losses."""

from collections.abc import Collection
from typing import Final

from spraylab.base.primitives.native import bit_length, prefetch
from spraylab.base.primitives.ring import Ring
from spraylab.base.time import NEVER, microseconds
from spraylab.nic.config import PeerSetup
from spraylab.nic.connection import Services
from spraylab.nic.flight import Flight, SendProbe
from spraylab.nic.halves import SendingHalf
from spraylab.nic.loss_detector import LossDetector
from spraylab.nic.mrc.detection import Detection
from spraylab.nic.mrc.packetizer import Packetizer
from spraylab.nic.mrc.scoreboard import SackReport, Scoreboard, Transmission
from spraylab.nic.mrc.send_queue import SendQueue
from spraylab.nic.mrc.window import Window
from spraylab.nic.paths import Path, Paths
from spraylab.nic.selector import Selector
from spraylab.nic.verbs import NAK_FAILURES, Failure, Message, Write
from spraylab.wire import frames, mrc
from spraylab.wire.buffer import Frame
from spraylab.wire.frames import BadFrameError
from spraylab.wire.mrc import Ack, Nack, NackReason, Sack, Syndrome

# Unlike MRC 7.4.4, a NACK spends no retry: it proves the path. This only ends an endless refusal.
_MAX_REJECTIONS: Final = 1000
_LONGEST_PAUSE_RTTS: Final = 16


class Requester:
    """Sends WRITEs within the congestion window, and completes them in order (MRC 6.2.1).

    A packet that is lost or NACKed is sent again ahead of new ones, within the same window
    (MRC 7.4.4).
    """

    def __init__(self, setup: PeerSetup, nic: Services, paths: Paths, probe: SendProbe) -> None:
        """Call `set_congestion` next."""
        config = nic.config_for(setup)
        self._nic = nic
        self._parameters = nic.parameters_for(setup)
        self._paths = paths
        self.queue = SendQueue(setup, nic)
        self._packetizer = Packetizer(setup, nic, self.queue)
        self.full_size = self._packetizer.full_size
        self.selector: Selector = nic.policies.selector.make(Selector, paths)
        self._congestion = Window()
        self._half: SendingHalf | None = None
        # By the congestion plug-in.
        self.is_stopped = False
        self._unsent_bytes = 0
        self.board = Scoreboard(self._parameters, setup.send_psn)
        self.failure: Failure | None = None
        # Whether there is a packet to send, and room for it.
        self.ready = False

        self._to_resend: Ring[Transmission] = Ring()
        self._next_psn: int = setup.send_psn
        self._psn_range = self._parameters.psn_range
        # Resends that a smaller MPR has left beyond the range.
        self._out_of_range: Ring[Transmission] = Ring()
        self._paused_until = NEVER
        # As the controller was last told, and as any SACK has said.
        self._received_units = self._newest_units = 0
        # The controller's window, as `_can_send` last read it.
        self._window = 0.0

        # A message that has arrived whole still needs its transport ACK.
        self._ack_due = NEVER
        self._ack_requests = 0
        self._must_request_ack = False
        # The path of the last request for it, until feedback shows that the path works.
        self._requested_on: Path | None = None

        self.now = 0
        self._report = SackReport()
        self._flight = Flight(self, paths, config, self.full_size, probe)
        self.detection = Detection(nic.policies.loss_detector.make(LossDetector, self._flight))

    def set_congestion(self, window: Window, half: SendingHalf | None) -> None:
        """A plug-in's `__init__` may already use the requester, so it is made afterwards."""
        self._congestion, self._half = window, half
        self._flight.is_open = True

    def backlog(self) -> int:
        """The bytes that wait to be sent, for the first time or again."""
        size = self._unsent_bytes
        for index in range(self._to_resend.count):
            earlier: Transmission = self._to_resend.at(index)
            size += earlier.size * (self.board.unacked(earlier.psn) is not None)
        if self._must_request_ack:
            size += self._packetizer.last_size(self.queue.unfinished.at(0))
        return size

    def window(self) -> float:
        """The congestion window, in bytes."""
        return self._congestion.size()

    def is_busy(self) -> bool:
        """Whether any message is unfinished."""
        return self.queue.unfinished.count > 0

    def post(self, write: Write) -> int:
        """Queue a WRITE and return its number. After a failure it fails at once."""
        number = self.queue.post(write)
        if self.failure is not None:
            self.queue.flush(self.failure)
        else:
            message: Message = self.queue.unsent.at(self.queue.unsent.count - 1)
            self._unsent_bytes += (message.last_psn - message.first_psn) * self.full_size
            self._unsent_bytes += self._packetizer.last_size(message)
        return number

    def check_ready(self) -> bool:
        """Call after any change but `send`, so that `ready` is true to it.

        Returns what `ready` would be if the requester were not stopped.
        """
        is_able = self._must_request_ack or self._can_send()
        self.ready = is_able and not self.is_stopped
        return is_able

    def _can_send(self) -> bool:
        """A whole packet must fit in the window, where MRC 8.3.1 asks only for some room."""
        board, resends = self.board, self._to_resend
        if not (resends.count or self.queue.unsent.count) or self._paused_until != NEVER:
            return False
        self._window = self._congestion.size()
        if board.bytes and board.bytes + self.full_size > self._window:
            return False
        # MRC 7.4.4, 7.5.4: the responder tracks only so many PSNs beyond its cumulative one.
        highest = board.cack + self._psn_range
        while resends.count:
            earlier: Transmission = resends.at(0)
            if earlier.psn > highest:
                self._out_of_range.push(earlier)
            elif board.unacked(earlier.psn) is not None:
                return True
            resends.pop()
        return self._next_psn <= highest and self.queue.may_continue()

    def resend_of(self) -> Path | None:
        """The path on which the next frame was lost, if it was."""
        if self._must_request_ack:
            return self._requested_on
        if not self._to_resend.count:
            return None
        earlier: Transmission = self._to_resend.at(0)
        return earlier.path

    def send(self, path: Path, now: int) -> Frame:
        """The next frame. Only when `ready`."""
        message: Message
        prefetch(path.route)
        flags = frames.RETRANSMISSION
        if self._must_request_ack:
            self._must_request_ack, self._requested_on = False, path
            message = self.queue.unfinished.at(0)
            if self._half is not None:
                self._tell_half(self._packetizer.last_size(message), path, now)
            self.check_ready()
            flags |= frames.ACK_REQUEST
            return self._packetizer.build(message, message.last_psn, path, flags, now)

        sent = Transmission()
        if self._to_resend.count:
            earlier: Transmission = self._to_resend.pop()
            sent.psn, message = earlier.psn, earlier.message
            sent.rejections, sent.losses = earlier.rejections, earlier.losses
            sent.ambiguous = earlier.ambiguous
        else:
            sent.psn, message, flags = self._next_psn, self.queue.unsent.at(0), 0
            self._next_psn += 1
            if sent.psn == message.last_psn:
                self.queue.unsent.pop()
        sent.message, sent.path, sent.sent_at, sent.sent_us = message, path, now, microseconds(now)
        sent.ends_message = sent.psn == message.last_psn
        sent.size = self._packetizer.last_size(message) if sent.ends_message else self.full_size
        self.board.add(sent)
        self._unsent_bytes -= 0 if flags else sent.size
        if self._half is not None:
            self._tell_half(sent.size, path, now)
        # MRC 7.5.2: a requester asks for a SACK before it goes idle.
        if not self.check_ready() or self._window < self._parameters.sack_bytes:
            flags |= frames.ACK_REQUEST
        sent.asks_for_sack, self.now = flags != 0, now
        self.detection.on_sent(sent)
        return self._packetizer.build(message, sent.psn, path, flags, now)

    def _tell_half(self, size: int, path: Path, now: int) -> None:
        assert self._half is not None
        self._packetizer.extension = self._half.on_sent(size, now)
        if self._packetizer.is_tagged:
            self._packetizer.tag = self._half.next_tag(path.plane)

    def on_sack(self, sack: Sack, path: Path, now: int) -> None:
        """Take in a SACK (MRC 7.4.4, 8.4). `path` carried the packet that caused it."""
        if self.failure is not None:
            return
        board, now_us = self.board, microseconds(now)
        cack = frames.unwrap_psn(sack.cack_psn, board.cack)
        psn = cack if sack.answers_probe else cack + sack.ack_offset
        base = cack + sack.sack_offset
        if max(cack, psn, base + bit_length(sack.bitmap) - 1) >= self._next_psn:
            raise BadFrameError("acknowledges an unsent packet")
        self.now = now
        if cack > board.cack:
            self._on_advance(sack.mpr)
        board.acknowledge(cack, base, sack.bitmap, psn)
        packets = board.acked.count
        while board.acked.count:
            sent: Transmission = board.acked.pop()
            if not sent.ambiguous or (sent.psn == psn and sent.path is path):
                self._heard(sent, now_us)
        self._await_ack(now)
        if path is self._requested_on:
            self._requested_on = None
        if sack.mark == mrc.MARK_ALWAYS_SKIP:
            self.selector.on_complaint(path, now_us)
        rtt = microseconds(mrc.elapsed(sack.timestamp, now, self._parameters.tick))
        self.selector.on_ack(path, rtt, sack.mark != mrc.MARK_NONE, packets, now_us)
        # MRC 8.4: the byte count wraps as PSNs do, and runs backwards in an overtaken SACK.
        units = frames.unwrap_psn(sack.received_units, self._received_units)
        is_fresh = units >= max(self._received_units, self._newest_units) and cack == board.cack
        self._newest_units = max(self._newest_units, units)
        if sack.answers_probe:
            self._on_probe_answered(sack, path, now_us)
        else:
            # A SACK with no news may echo an old timestamp.
            if packets:
                self._paths.count_rtt(path, rtt, sack.mark != mrc.MARK_NONE, now_us)
            self._tell_congestion(sack, units, rtt, now_us)
        report = self._report
        report.path, report.rtt, report.newest_delivered = path, rtt, board.newest_delivered
        report.describe(sack, cack, is_fresh, sack.out_of_order == board.held)
        self.detection.on_sack(report, now_us)

    def _on_probe_answered(self, sack: Sack, path: Path, now_us: float) -> None:
        probe = self._flight.take_probe(sack.ack_offset & 0xFFFF)
        if probe is None or probe.path is not path:
            return
        serial: int = probe.serial
        path.newest_heard = max(path.newest_heard, serial)
        # A marked probe may have been trimmed, and so have jumped the queue.
        if not probe.urgent and sack.mark == mrc.MARK_NONE:
            path.newest_delivered = max(path.newest_delivered, serial + 1)
        if path.probing:
            self.selector.on_probe_answered(path, 1, now_us)
        self.detection.detector.on_probe_answered(probe, now_us)

    def _tell_congestion(self, sack: Sack, units: int, rtt: float, now_us: float) -> None:
        size = max(0, units - self._received_units) * mrc.RECEIVED_BYTES_UNIT
        self._received_units = max(self._received_units, units)
        in_flight = self.board.bytes
        if sack.penalty or sack.restore_window:
            self._congestion.on_penalty(sack.penalty, sack.restore_window, size, in_flight, now_us)
        marked = sack.mark != mrc.MARK_NONE
        self._congestion.on_packets_acked(size, rtt, marked, in_flight, now_us, sack.penalty > 0)

    def _heard(self, sent: Transmission, now_us: float) -> None:
        sent.path.newest_heard = max(sent.path.newest_heard, sent.serial)
        sent.path.newest_delivered = max(sent.path.newest_delivered, sent.serial)
        self.selector.on_delivered(sent.path, now_us)
        self.board.newest_delivered = max(self.board.newest_delivered, sent.serial)

    def on_nack(self, nack: Nack, now: int) -> None:
        """Every reason but one asks for the packet again (MRC Table 7-3).

        A NACK is ignored unless its EV and timestamp are those of the packet's latest transmission.
        """
        if nack.reason == NackReason.UNEXP_EVENT:
            self.fail(Failure.UNEXPECTED_EVENT, now)
            return
        if self._requested_on is not None and self._requested_on.ev == nack.ev:
            self._requested_on = None
        sent = self.board.unacked(frames.unwrap_psn(nack.psn, self.board.cack))
        if (
            sent is None
            or not sent.in_flight
            or nack.ev != sent.path.ev
            or nack.timestamp != mrc.timestamp(sent.sent_at, self._parameters.tick)
        ):
            return
        sent.path.newest_heard = max(sent.path.newest_heard, sent.serial)
        self.selector.on_delivered(sent.path, microseconds(now))
        self.board.remove(sent)
        self._to_resend.push(sent)
        sent.rejections += 1
        last_hop = nack.reason == NackReason.TRIMMED_LASTHOP
        if last_hop or nack.reason == NackReason.TRIMMED:
            self.selector.on_trim(sent.path, last_hop, microseconds(now))
            self._on_trimmed(sent, last_hop, now)
        elif nack.reason == NackReason.NO_PKT_BUFFER:
            self._pause(sent, self._congestion.size(), now)
        if sent.rejections > _MAX_REJECTIONS and self._parameters.retries != NEVER:
            self.fail(Failure.RETRIES_EXHAUSTED, now)

    def _on_trimmed(self, sent: Transmission, last_hop: bool, now: int) -> None:
        board = self.board
        board.on_trimmed(sent, now)
        self.now = now
        self.detection.detector.on_trim(sent, microseconds(now))
        self.detection.read_deadline()
        window = self._congestion.size()
        if last_hop:
            self._congestion.on_last_hop_trim(sent.size, board.bytes, microseconds(now))
        else:
            self._congestion.on_packet_trimmed(sent.size, board.bytes, microseconds(now))
        self._pause(sent, window, now)

    def _pause(self, sent: Transmission, window: float, now: int) -> None:
        """With more senders than there is room for packets, no window is small enough: our rule."""
        if window <= self.full_size and not self.board.bytes:
            rtts = min(1 << min(sent.rejections, 32), _LONGEST_PAUSE_RTTS)
            share: float = self._nic.rng.random()
            pause: int = int(share * rtts * self._parameters.base_rtt)
            self._paused_until = now + pause

    def on_ack(self, ack: Ack, psn: int, now: int) -> None:
        """Only a transport ACK finishes messages: a SACK proves arrival alone (MRC 7.2.1)."""
        if not self.queue.unfinished.count:
            return
        board = self.board
        message: Message = self.queue.unfinished.at(0)
        cack = frames.unwrap_psn(psn, board.cack)
        finished = frames.unwrap_psn(ack.msn, message.number)
        if cack >= self._next_psn:
            raise BadFrameError("acknowledges an unsent packet")
        if ack.syndrome != Syndrome.ACK and ack.syndrome not in NAK_FAILURES:
            raise BadFrameError("unknown syndrome")
        self._on_advance(0)
        board.acknowledge(cack, cack, 0, cack)
        while board.acked.count:
            sent: Transmission = board.acked.pop()
            if not sent.ambiguous:
                self._heard(sent, microseconds(now))
        while self.queue.unfinished.count:
            message = self.queue.unfinished.at(0)
            if message.number >= finished or message.last_psn > cack:
                break
            self.queue.finish()
            self._ack_due, self._ack_requests, self._must_request_ack = NEVER, 0, False
            self._requested_on = None
        self._await_ack(now)
        if ack.syndrome != Syndrome.ACK:
            self.fail(NAK_FAILURES[ack.syndrome], now)

    def _on_advance(self, mpr: int) -> None:
        """The cumulative PSN has moved. Only then does a new MPR count (MRC 7.5.4)."""
        parameters = self._parameters
        if parameters.has_dynamic_mpr and 0 < mpr * mrc.MPR_UNIT <= parameters.psn_range:
            self._psn_range = mpr * mrc.MPR_UNIT
        while self._out_of_range.count:
            self._to_resend.push(self._out_of_range.pop())

    def _await_ack(self, now: int) -> None:
        if self.queue.unfinished.count and self._ack_due == NEVER:
            oldest: Message = self.queue.unfinished.at(0)
            if oldest.last_psn <= self.board.cack:
                # The ACK left with the SACK that told us so, or will once memory has the payload.
                self._ack_due = now + self._parameters.ack_delay

    def deadline(self) -> int:
        """When to call `expire`, or NEVER."""
        if self.failure is not None:
            return NEVER
        return min(
            self._ack_due, self._paused_until, self.board.deadline(), self.detection.deadline
        )

    def expire(self, now: int) -> None:
        """Give up on overdue packets (MRC 7.4.1, 7.4.5), and ask again for an overdue ACK.

        Asking means sending the message's last packet again, since a duplicate draws an ACK
        (MRC 6.3.1).
        """
        self.now = now
        if now >= self._paused_until:
            self._paused_until = NEVER
        while (sent := self.board.first_loss(now)) is not None:
            self._on_overdue(sent, now)
        while (sent := self.board.repeated_loss(now)) is not None:
            self._on_overdue(sent, now)
        if now >= self._ack_due and self._must_request_ack and self.is_stopped:
            # It has not been allowed to ask yet, so no retry is spent.
            self._ack_due = now + self._parameters.timeout
        if now >= self._ack_due:
            if self._requested_on is not None and not self._must_request_ack:
                self.detection.detector.on_timeout(self._requested_on, True, microseconds(now))
                self.on_silence(self._requested_on, now)
            self._ack_due = now + self._parameters.backoff(self._ack_requests)
            self._ack_requests += 1
            self._must_request_ack = True
            if self._ack_requests > self._parameters.retries + 1:
                self.fail(Failure.RETRIES_EXHAUSTED, now)
        if self.failure is None:
            self.detection.expire(now)

    def _on_overdue(self, sent: Transmission, now: int) -> None:
        silent = sent.path.newest_heard < sent.serial
        self.on_loss(sent, silent, now)
        if now - sent.sent_at >= self._parameters.timeout:
            self.detection.detector.on_timeout(sent.path, silent, microseconds(now))

    def on_loss(self, sent: Transmission, silent: bool, now: int) -> None:
        """Give a packet up for lost, whether a timer or the detector says so."""
        sent.losses += 1
        # MRC 7.4.2: a packet that has spent its retries fails the queue pair.
        if sent.losses > self._parameters.retries:
            self.fail(Failure.RETRIES_EXHAUSTED, now)
            return
        self.resend(sent, now)
        self._congestion.on_packet_lost(sent.size, microseconds(now))
        self._on_timeout(sent.path, silent, now)

    def resend(self, sent: Transmission, now: int) -> None:
        """Queue a packet to be sent again, and log that it is given up."""
        self._give_up(sent)
        self._paths.note(sent.path, microseconds(now), "loss", None, sent.sent_us)

    def on_silence(self, path: Path, now: int) -> None:
        """Tell the selector that nothing gets through on a path."""
        sent: Transmission
        waiting = [sent for sent in self.board.all_unacked() if sent.in_flight]
        self._on_timeout(path, True, now)
        for sent in waiting:
            if not sent.in_flight:
                # One of the packets that went with the path shows in the log what it had lost.
                self._paths.note(path, microseconds(now), "loss", None, sent.sent_us)
                return

    def _on_timeout(self, path: Path, silent: bool, now: int) -> None:
        was_retired = path.retired
        self.selector.on_timeout(path, silent, microseconds(now))
        if silent and path.retired and not was_retired:
            self.abandon({path})

    def abandon(self, paths: Collection[Path]) -> None:
        """Send again everything in flight on paths that are dead. This is not congestion."""
        sent: Transmission
        for sent in self.board.all_unacked():
            if sent.in_flight and sent.path in paths:
                self._give_up(sent)

    def _give_up(self, sent: Transmission) -> None:
        sent.ambiguous = True
        self.board.remove(sent)
        self._to_resend.push(sent)

    def fail(self, failure: Failure, now: int) -> None:
        """Enter the error state for good, and complete every unfinished WRITE with the failure."""
        if self.failure is not None:
            return
        self.failure = failure
        self._paths.note(None, microseconds(now), "qp_failed", failure.value)
        for sent in self.board.all_unacked():
            self.board.remove(sent)
        self.board = Scoreboard(self._parameters, self._next_psn)
        self._out_of_range.clear()
        self._to_resend.clear()
        self._unsent_bytes = 0
        self._ack_due, self._must_request_ack, self.ready = NEVER, False, False
        self.queue.flush(failure)
