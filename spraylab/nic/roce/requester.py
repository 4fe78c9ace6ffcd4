"""The sending half of a RoCE queue pair: a paced stream of PSNs that goes back after a gap."""

from collections.abc import Callable

from spraylab.base import records
from spraylab.base.primitives.ring import Ring
from spraylab.base.time import NEVER, microseconds, wire_time
from spraylab.nic.config import PeerSetup
from spraylab.nic.congestion import RateController
from spraylab.nic.connection import Services
from spraylab.nic.paths import Path, Paths
from spraylab.nic.roce.pacing import checked_rate
from spraylab.nic.selector import Selector
from spraylab.nic.verbs import Message, Write
from spraylab.wire import frames, mrc, roce
from spraylab.wire.buffer import Frame
from spraylab.wire.frames import BadFrameError


class Transmission:
    """One sending of one packet."""

    psn: int = 0
    path: Path
    time: int = 0
    size: int = 0
    is_resend: bool = False


class Requester:
    """Sends packets in order. After a loss it goes back, and sends all from there on again.

    PSNs count on past 2^24 here.
    """

    def __init__(
        self,
        setup: PeerSetup,
        nic: Services,
        paths: Paths,
        selector: Selector,
        congestion: RateController,
        on_done: Callable[[int], None],
    ) -> None:
        """`on_done` is given the message's number when one of its stripes is acknowledged."""
        self._nic = nic
        self._parameters = nic.parameters_for(setup)
        self._log = nic.log
        self._peer: int = setup.peer
        self._remote_qp: int = setup.remote_qp
        self._paths = paths
        self._selector = selector
        self._congestion = congestion
        self._line_rate: float = nic.ports[setup.routes[0].plane].rate
        self._on_done = on_done
        self._unacked: int = setup.send_psn
        self._next = self._never_sent = self._end = self._unacked
        self.posted: Ring[Message] = Ring()
        # The position in `posted` of the stripe that holds `_next`.
        self._cursor = 0
        # From `_unacked` up to `_next`, and those of them that asked for an acknowledgement.
        self._flight: Ring[Transmission] = Ring()
        self._asked: Ring[Transmission] = Ring()
        self._unasked_bytes = 0
        self._progress_at = 0
        self._rewinds = self.timeouts = 0
        self.send_at = 0
        self._newest_path: Path | None = None

    def post(self, stripe: Write, message: int, offset: int) -> None:
        """Send this queue pair's share of a message, from `offset` in it, as a WRITE of its own."""
        posted = Message(stripe, message, self._end, self._parameters.mtu)
        posted.offset = offset
        self._end = posted.last_psn + 1
        self.posted.push(posted)

    def has_unsent(self) -> bool:
        """Whether any packet is still to be sent, or to be sent again."""
        return self._next < self._end

    def send(self, path: Path, now: int) -> Frame:
        """The next frame. It moves `send_at` on by the frame's time at the controller's rate."""
        stripe: Message = self.posted.at(self._cursor)
        sent = Transmission()
        sent.psn, sent.path, sent.time = self._next, path, now
        sent.is_resend = sent.psn < self._never_sent
        tag = roce.copy_tag(self._rewinds) if sent.is_resend else 0
        frame = self._build(stripe, sent, tag)
        sent.size = frame.length
        self._next += 1
        self._cursor += sent.psn == stripe.last_psn
        self._never_sent = max(self._never_sent, self._next)
        self._newest_path = path
        self._flight.push(sent)
        self._congestion.on_packet_sent(size=sent.size, now=microseconds(now))
        rate = checked_rate(self._congestion)
        # A slot of credit, or waiting for a busy port would lower the rate further.
        self.send_at = max(self.send_at, now - self._parameters.slot) + wire_time(sent.size, rate)
        self._log.counters.data_resent += sent.is_resend
        self._log.counters.data_sent += not sent.is_resend
        self._log.frame(
            now, records.SENT, records.DATA, self._peer, path.plane, path.ev,
            sent.psn & frames.PSN_MASK, tag, sent.size, sent.is_resend, rate < self._line_rate,
            stripe.number,
        )  # fmt: skip
        return frame

    def _build(self, stripe: Message, sent: Transmission, flags: int) -> Frame:
        mtu, last = self._parameters.mtu, sent.psn == stripe.last_psn
        offset = (sent.psn - stripe.first_psn) * mtu
        size = stripe.size - offset if last else mtu
        header = roce.WriteHeader()
        header.is_first = not offset
        header.address, header.key, header.message_bytes = stripe.address, stripe.key, stripe.size
        header.immediate = stripe.immediate if last else mrc.NO_IMMEDIATE
        self._unasked_bytes += size
        # After a timeout the first packet asks, so that even one packet's progress is heard of.
        retrying = self.timeouts > 0 and sent.psn == self._unacked
        if last or retrying or self._unasked_bytes >= self._parameters.sack_bytes:
            self._unasked_bytes = 0
            self._asked.push(sent)
            flags |= frames.ACK_REQUEST
        route, opcode = sent.path.route, header.opcode(last)
        frame = route.begin(frames.DSCP_LOSSLESS, opcode, self._remote_qp, flags, sent.psn)
        header.write(frame)
        route.finish(frame, stripe.payload, stripe.offset + offset, size)
        if self._nic.payload:
            frame.fill()
        return frame

    def on_ack(self, psn: int, now: int) -> None:
        """Everything up to this PSN has arrived."""
        through = frames.unwrap_psn(psn, self._unacked)
        if through >= self._never_sent:
            raise BadFrameError("acknowledges an unsent packet")
        if through < self._unacked:
            return
        packets = min(through + 1, self._next) - self._unacked
        self._unacked = through + 1
        self._next = max(self._next, self._unacked)
        self._progress_at, self.timeouts = now, 0
        while self._asked.count:
            asked: Transmission = self._asked.at(0)
            if asked.psn > through:
                break
            self._asked.pop()
        if packets:
            self._report_delivery(packets, now)
        while self.posted.count:
            stripe: Message = self.posted.at(0)
            if stripe.last_psn > through:
                break
            self._cursor = max(0, self._cursor - 1)
            self._on_done(self.posted.pop().number)

    def _report_delivery(self, packets: int, now: int) -> None:
        now_us, size = microseconds(now), 0
        for _ in range(packets):
            sent: Transmission = self._flight.pop()
            size += sent.size
            self._selector.on_delivered(sent.path, now_us)
        rtt: float | None = None if sent.is_resend else microseconds(now - sent.time)
        if rtt is not None:
            self._paths.count_rtt(sent.path, rtt, False, now_us)
        self._selector.on_ack(sent.path, rtt, False, packets, now_us)
        self._congestion.on_packets_acked(size=size, rtt=rtt, now=now_us)

    def on_sequence_error(self, expected: int, now: int) -> None:
        """The responder has seen a gap: go back to the PSN that it expects (IBA 9.7.6.1.2)."""
        self.on_ack(expected - 1, now)
        if frames.unwrap_psn(expected, self._unacked) == self._unacked and self._flight.count:
            self._go_back(now, silent=False)

    def on_notified(self, now: int) -> None:
        """A congestion notification (IBA A17.9.3). It names no path, so the latest is blamed."""
        self._congestion.on_notified(now=microseconds(now))
        if self._newest_path is not None:
            self._selector.on_ack(self._newest_path, None, True, 0, microseconds(now))

    def timeout_at(self) -> int:
        """The timer runs only while an answer is owed, so a slowly paced sender never trips it."""
        if not self._asked.count:
            return NEVER
        asked: Transmission = self._asked.at(0)
        return max(asked.time, self._progress_at) + self._parameters.backoff(self.timeouts)

    def on_timeout(self, now: int) -> None:
        """No answer came: go back to the oldest unacknowledged packet (IBA 9.7.6.1.3).

        The timer then backs off as MRC's does, which is our own choice.
        """
        self.timeouts += 1
        self._go_back(now, silent=True)

    def _go_back(self, now: int, silent: bool) -> None:
        oldest: Transmission = self._flight.at(0)
        self._nic.log_loss(self._peer, oldest.path, oldest.time, now)
        self._flight.clear()
        self._asked.clear()
        self._next, self._cursor, self._unasked_bytes = self._unacked, 0, 0
        self._rewinds += 1
        self._selector.on_timeout(oldest.path, silent, microseconds(now))
