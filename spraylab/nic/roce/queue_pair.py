"""One RoCE queue pair. It is bound to one port, and has its own selector and rate."""

from collections.abc import Callable

from spraylab.nic.config import PeerSetup
from spraylab.nic.congestion import Line, RateController, expire_if_due, rate_deadline
from spraylab.nic.nic import Services
from spraylab.nic.paths import Paths
from spraylab.nic.roce.requester import Requester
from spraylab.nic.roce.responder import Responder
from spraylab.nic.selector import Chooser, Selector
from spraylab.nic.verbs import NAK_FAILURES, Failure
from spraylab.values import records
from spraylab.values.time import NEVER, microseconds, wire_time
from spraylab.wire import frames, roce
from spraylab.wire.frames import BadFrameError, Packet
from spraylab.wire.mrc import Ack, Syndrome


class QueuePair:
    def __init__(
        self,
        setup: PeerSetup,
        nic: Services,
        arm: Callable[[int], None],
        on_done: Callable[[int], None],
    ) -> None:
        """All of `setup.routes` are in one plane. `arm` asks for `expire` at a time."""
        config = self._config = nic.config
        self._setup = setup
        self._arm = arm
        self.port = nic.ports[setup.routes[0].plane]
        # RoCE has no probe to send.
        self.paths = Paths(setup.peer, setup.routes, config, nic.log, nic.rng, lambda path: None)
        self._selector = nic.policies.selector.make(Selector, self.paths)
        self._chooser = Chooser(self._selector)
        line = Line(
            self.port.rate, config.base_rtt, frames.nominal_bytes(config.mtu), self.paths.log
        )
        assert nic.policies.congestion
        self._congestion = nic.policies.congestion.make(RateController, line)
        self.requester = Requester(
            nic,
            peer=setup.peer,
            remote_qp=setup.remote_qp,
            psn=setup.send_psn,
            selector=self._selector,
            congestion=self._congestion,
            on_done=on_done,
        )
        self.responder = Responder(nic, setup.receive_psn, self._reply)
        self.failure: Failure | None = None
        self.enlisted = 0
        self._ready = False

    def schedule(self, now: int) -> None:
        """After any change: join the port's rotation if a packet may go, and set the timer."""
        requester = self.requester
        wanted = requester.has_unsent and self.failure is None
        self._ready = wanted and requester.send_at <= max(now, self.port.free_at)
        if self._ready and not self.enlisted:
            self.enlisted = 1 << self.port.plane
            self.port.sources.append(self)
        if requester.posted and self.failure is None:
            paced_until = requester.send_at if wanted and not self._ready else NEVER
            self._arm(min(paced_until, requester.timeout_at(), rate_deadline(self._congestion)))

    def has_data(self, plane: int) -> bool:
        return self._ready and bool(self.paths.active[plane])

    def next_frame(self, plane: int, now: int) -> bytes | None:
        path = self._chooser.choose(plane, microseconds(now), None)
        if path is None:
            return None
        frame = self.requester.send(path, now)
        # The port is busy until then, so a sender at line rate needs no timer.
        self.schedule(now + wire_time(len(frame), self.port.rate))
        return frame

    def _reply(self, kind: int, opcode: int, psn: int, body: bytes, now: int) -> None:
        if active := self.paths.active[self.port.plane]:
            path = self._chooser.choose(self.port.plane, microseconds(now), None) or active[0]
            setup = self._setup
            frame = path.envelope.seal(frames.DSCP_CONTROL, opcode, setup.remote_qp, 0, psn, body)
            self.port.control.append((frame, kind, setup.peer, path.ev, psn & frames.PSN_MASK))

    def on_feedback(self, packet: Packet, now: int) -> int:
        """Returns its kind, for the log."""
        if packet.opcode == roce.CNP:
            self.requester.on_notified(now)
            return records.CNP
        if packet.opcode != roce.ACKNOWLEDGE:
            raise BadFrameError("unknown opcode")
        syndrome = Ack.unpack(packet.body).syndrome
        if syndrome == Syndrome.ACK:
            self.requester.on_ack(packet.psn, now)
            return records.ACK
        if syndrome == roce.SEQUENCE_ERROR:
            self.requester.on_sequence_error(packet.psn, now)
        elif syndrome in NAK_FAILURES:
            self.failure = self.failure or NAK_FAILURES[syndrome]
        else:
            raise BadFrameError("unknown syndrome")
        return records.NACK

    def expire(self, now: int) -> None:
        requester = self.requester
        if not requester.posted or self.failure is not None:
            return
        expire_if_due(self._congestion, now)
        if now >= requester.timeout_at():
            requester.on_timeout(now)
            if requester.timeouts > self._config.retries:
                self.failure = Failure.RETRIES_EXHAUSTED
        self.schedule(now)
