"""One RoCE queue pair. It is bound to one port, and has its own selector and rate."""

from collections.abc import Callable

from spraylab.base import records
from spraylab.base.time import NEVER, wire_time
from spraylab.nic.checked_selector import CheckedSelector
from spraylab.nic.config import PeerSetup
from spraylab.nic.congestion import Line, RateController
from spraylab.nic.connection import Connection
from spraylab.nic.paths import Paths
from spraylab.nic.port import DataSource, Port
from spraylab.nic.roce.pacing import expire_if_due, rate_deadline
from spraylab.nic.roce.requester import Requester
from spraylab.nic.roce.responder import Responder
from spraylab.nic.selector import Selector
from spraylab.nic.verbs import NAK_FAILURES, Failure
from spraylab.wire import frames, roce
from spraylab.wire.buffer import Frame
from spraylab.wire.frames import BadFrameError, Packet
from spraylab.wire.mrc import Ack, Syndrome


class QueuePair(DataSource):
    """Joins a requester and a responder to their port. `failure` is set once it has failed."""

    def __init__(
        self, setup: PeerSetup, connection: Connection, on_done: Callable[[int], None]
    ) -> None:
        """All of `setup.routes` are in one plane."""
        nic = connection.nic
        self._connection = connection
        self.port: Port = nic.ports[setup.routes[0].plane]
        # RoCE has no probe to send.
        config = nic.config_for(setup)
        self.paths = Paths(setup.peer, setup.routes, config, nic.log, nic.rng, lambda _: None)
        selector = nic.policies.selector.make(Selector, self.paths)
        self._selector = CheckedSelector(selector)
        packet = frames.nominal_bytes(nic.parameters.mtu)
        ends = connection.host, connection.peer
        line = Line(
            self.port.rate, config.base_rtt, packet, self.paths.log, *ends, None, nic.shared
        )
        assert nic.policies.congestion
        self._congestion: RateController = nic.policies.congestion.make(RateController, line)
        self.requester = Requester(setup, nic, self.paths, selector, self._congestion, on_done)
        self.responder = Responder(setup, nic, self.paths, self._selector)
        self.failure: Failure | None = None
        self._ready = False

    def schedule(self, now: int) -> None:
        """After any change: join the port's rotation if a packet may go, and set the timer."""
        requester = self.requester
        wanted = requester.has_unsent() and self.failure is None
        self._ready = wanted and requester.send_at <= max(now, self.port.free_at)
        if self._ready and not self.scheduled_on:
            self.scheduled_on = 1 << self.port.plane
            self.port.sources.push(self)
        if requester.posted.count and self.failure is None:
            paced_until = requester.send_at if wanted and not self._ready else NEVER
            deadline = min(paced_until, requester.timeout_at(), rate_deadline(self._congestion))
            self._connection.arm(deadline)

    def has_data(self, plane: int) -> bool:
        return self._ready and self.paths.has_active(plane)

    def next_frame(self, plane: int, now: int) -> Frame | None:
        path = self._selector.choose(plane, now, None)
        if path is None:
            return None
        frame = self.requester.send(path, now)
        # The port is busy until then, so a sender at line rate needs no timer.
        self.schedule(now + wire_time(frame.length, self.port.rate))
        return frame

    def on_feedback(self, packet: Packet, now: int) -> int:
        """Act on an ACK, a NAK or a congestion notification. Returns its kind, for the log."""
        if packet.opcode == roce.CNP:
            self.requester.on_notified(now)
            return records.CNP
        if packet.opcode != roce.ACKNOWLEDGE:
            raise BadFrameError("unknown opcode")
        ack = Ack()
        ack.read(packet)
        if ack.syndrome == Syndrome.ACK:
            self.requester.on_ack(packet.psn, now)
            return records.ACK
        if ack.syndrome == roce.SEQUENCE_ERROR:
            self.requester.on_sequence_error(packet.psn, now)
        elif ack.syndrome in NAK_FAILURES:
            self.failure = self.failure or NAK_FAILURES[ack.syndrome]
        else:
            raise BadFrameError("unknown syndrome")
        return records.NACK

    def expire(self, now: int) -> None:
        """Run the rate controller's timer and the retransmission timer, if they are due."""
        requester = self.requester
        if not requester.posted.count or self.failure is not None:
            return
        expire_if_due(self._congestion, now)
        if now >= requester.timeout_at():
            requester.on_timeout(now)
            if requester.timeouts > self._connection.nic.parameters.retries:
                self.failure = Failure.RETRIES_EXHAUSTED
        self.schedule(now)
