"""The sending half of a RoCE queue pair: a paced stream of PSNs that goes back after a gap."""

from collections import deque
from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

from spraylab.nic.congestion import RateController, checked_rate
from spraylab.nic.nic import Services
from spraylab.nic.paths import Path
from spraylab.nic.selector import Selector
from spraylab.nic.verbs import Write
from spraylab.values import records
from spraylab.values.records import Event
from spraylab.values.time import NEVER, microseconds, wire_time
from spraylab.wire import frames, roce
from spraylab.wire.frames import BadFrameError


@dataclass(frozen=True, slots=True)
class Stripe:
    """One queue pair's share of a message, which it sends as a WRITE of its own."""

    write: Write
    message: int
    offset: int
    size: int
    is_last: bool


class _Posted(NamedTuple):
    stripe: Stripe
    first_psn: int
    last_psn: int


class _Sent(NamedTuple):
    path: Path
    time: int
    size: int
    is_resend: bool


class Requester:
    """PSNs count on past 2^24 here."""

    def __init__(
        self,
        nic: Services,
        *,
        peer: int,
        remote_qp: int,
        psn: int,
        selector: Selector,
        congestion: RateController,
        on_done: Callable[[int], None],
    ) -> None:
        self._config = nic.config
        self._log = nic.log
        self._peer = peer
        self._remote_qp = remote_qp
        self._selector = selector
        self._congestion = congestion
        self._on_done = on_done
        self._unacked = self._next = self._never_sent = self._end = psn
        self.posted: deque[_Posted] = deque()
        # The position in `posted` of the stripe that holds `_next`.
        self._cursor = 0
        # From `_unacked` up to `_next`.
        self._flight: deque[_Sent] = deque()
        # The PSNs that have asked for an acknowledgement, and when.
        self._asked: deque[tuple[int, int]] = deque()
        self._unasked_bytes = 0
        self._progress_at = 0
        self._rewinds = self.timeouts = 0
        self.send_at = 0
        self._newest_path: Path | None = None

    def post(self, stripe: Stripe) -> None:
        first = self._end
        self._end += max(1, -(-stripe.size // self._config.mtu))
        self.posted.append(_Posted(stripe, first, self._end - 1))

    @property
    def has_unsent(self) -> bool:
        return self._next < self._end

    def send(self, path: Path, now: int) -> bytes:
        config, psn = self._config, self._next
        stripe, first_psn, last_psn = self.posted[self._cursor]
        write, last = stripe.write, psn == last_psn
        offset = (psn - first_psn) * config.mtu
        length = stripe.size - offset if last else config.mtu
        target = roce.Target(write.address + stripe.offset, write.key, stripe.size)
        opcode, header = roce.write_header(
            None if offset else target, last, write.immediate if stripe.is_last else None
        )
        is_resend = psn < self._never_sent
        tag = roce.copy_tag(self._rewinds) if is_resend else 0
        ask = self._ask(psn, length, last, now)
        frame = path.envelope.seal(
            frames.DSCP_LOSSLESS, opcode, self._remote_qp, tag | ask, psn, header,
            write.read(stripe.offset + offset, length),
        )  # fmt: skip
        self._next += 1
        self._cursor += last
        self._never_sent = max(self._never_sent, self._next)
        self._newest_path = path
        self._flight.append(_Sent(path, now, len(frame), is_resend))
        self._congestion.on_packet_sent(size=len(frame), now=microseconds(now))
        # A slot of credit, or waiting for a busy port would lower the rate further.
        start = max(self.send_at, now - config.ps.slot)
        self.send_at = start + wire_time(len(frame), checked_rate(self._congestion))
        is_paced, log = self._congestion.rate < self._congestion.line.rate, self._log
        log.counters.data_resent += is_resend
        log.counters.data_sent += not is_resend
        if log.keeps_frames:
            log.frame(
                now, records.SENT, records.DATA, self._peer, path.plane, path.ev,
                psn & frames.PSN_MASK, tag, len(frame), is_resend, is_paced, stripe.message,
            )  # fmt: skip
        return frame

    def _ask(self, psn: int, length: int, last: bool, now: int) -> int:
        self._unasked_bytes += length
        # After a timeout the first packet asks, so that even one packet's progress is heard of.
        retrying = self.timeouts and psn == self._unacked
        if not (last or retrying or self._unasked_bytes >= self._config.sack_bytes):
            return 0
        self._unasked_bytes = 0
        self._asked.append((psn, now))
        return frames.ACK_REQUEST

    def on_ack(self, psn: int, now: int) -> None:
        """Everything up to this PSN has arrived."""
        through = frames.unwrap_psn(psn, self._unacked)
        if through >= self._never_sent:
            raise BadFrameError("acknowledges an unsent packet")
        if through < self._unacked:
            return
        acked = [self._flight.popleft() for _ in range(self._unacked, min(through + 1, self._next))]
        self._unacked = through + 1
        self._next = max(self._next, self._unacked)
        self._progress_at, self.timeouts = now, 0
        while self._asked and self._asked[0][0] <= through:
            self._asked.popleft()
        for sent in acked:
            self._selector.on_delivered(sent.path, microseconds(now))
        if acked:
            rtt = None if acked[-1].is_resend else microseconds(now - acked[-1].time)
            self._selector.on_ack(acked[-1].path, rtt, False, len(acked), microseconds(now))
            self._congestion.on_packets_acked(
                size=sum(s.size for s in acked), rtt=rtt, now=microseconds(now)
            )
        while self.posted and self.posted[0].last_psn <= through:
            self._cursor = max(0, self._cursor - 1)
            self._on_done(self.posted.popleft().stripe.message)

    def on_sequence_error(self, expected: int, now: int) -> None:
        self.on_ack(expected - 1, now)
        if frames.unwrap_psn(expected, self._unacked) == self._unacked and self._flight:
            self._go_back(now, silent=False)

    def on_notified(self, now: int) -> None:
        self._congestion.on_notified(now=microseconds(now))
        if self._newest_path:
            self._selector.on_ack(self._newest_path, None, True, 0, microseconds(now))

    def timeout_at(self) -> int:
        """The timer runs only while an answer is owed, so a slowly paced sender never trips it."""
        if not self._asked:
            return NEVER
        return max(self._asked[0][1], self._progress_at) + self._config.ps.backoff(self.timeouts)

    def on_timeout(self, now: int) -> None:
        self.timeouts += 1
        self._go_back(now, silent=True)

    def _go_back(self, now: int, silent: bool) -> None:
        path, sent_at, _, _ = self._flight[0]
        self._log.events.append(
            Event(
                microseconds(now),
                "loss",
                self._peer,
                path.plane,
                path.ev,
                sent_us=microseconds(sent_at),
            )
        )
        self._flight.clear()
        self._asked.clear()
        self._next, self._cursor, self._unasked_bytes = self._unacked, 0, 0
        self._rewinds += 1
        self._selector.on_timeout(path, silent, microseconds(now))
