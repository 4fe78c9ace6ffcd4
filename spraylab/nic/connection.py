"""One MRC queue pair: hands each packet from the peer to the part that it concerns."""

from collections.abc import Collection
from typing import Final

from spraylab.nic.config import PeerSetup
from spraylab.nic.endpoint import Endpoint
from spraylab.nic.nic import Services
from spraylab.nic.paths import PATH_PROBE_IDS, Path, Paths
from spraylab.nic.receiver import Receiver
from spraylab.nic.reverse import ReversePaths
from spraylab.nic.selector import Chooser
from spraylab.nic.sender import Sender
from spraylab.nic.verbs import Failure, Write
from spraylab.values import records
from spraylab.values.records import Event
from spraylab.values.time import NEVER, microseconds
from spraylab.wire import frames, mrc
from spraylab.wire.frames import BadFrameError, Packet
from spraylab.wire.mrc import NackReason

_ENDPOINT_OPCODES: Final = (mrc.ENDPOINT_REQUEST, mrc.ENDPOINT_RESPONSE)


class MrcConnection:
    def __init__(self, setup: PeerSetup, nic: Services) -> None:
        config, log, rng = nic.config, nic.log, nic.rng
        self.peer = setup.peer
        self._setup = setup
        self._config = config
        self._ports = nic.ports
        self._log = log
        self.paths = Paths(
            setup.peer, setup.routes, config, log, rng, lambda p: nic.watch(p, self._send_probe)
        )
        self.sender = Sender(setup, config, self.paths, nic.policies, log, nic.complete, rng)
        self._selector = self.sender.selector
        self._chooser = Chooser(self._selector)
        self._reverse = ReversePaths(self.paths, config, rng)
        self.receiver = Receiver(
            setup, config, nic.memory, log.counters, self._reply, self._reverse.doubt, nic.complete
        )
        self._endpoint = Endpoint(self.paths, config, rng, self._request)
        self._tail_probe_id = PATH_PROBE_IDS
        self._cut_off_at = NEVER
        self.enlisted = 0
        self.stirred = False
        self._all_ports = self.paths.planes_up
        self._set_timer = nic.set_timer
        self._timer_at = NEVER

    def path_sets(self) -> list[Paths]:
        return [self.paths]

    def post_receive(self) -> None:
        self.receiver.posted_receives += 1

    def post(self, write: Write, now: int) -> int:
        if self._cut_off_at != NEVER and not self.sender.unfinished:
            # Time spent cut off with nothing to send costs no patience.
            self._cut_off_at = now
        number = self.sender.post(write)
        self.schedule()
        return number

    def schedule(self) -> None:
        """After any change: join the ports' rotations if there is data, and set the timer."""
        if self.sender.check_ready() and self.enlisted != self._all_ports:
            for port in self._ports:
                if not self.enlisted >> port.plane & 1:
                    port.sources.append(self)
            self.enlisted = self._all_ports
        self._arm(self._deadline())

    def _arm(self, deadline: int) -> None:
        # A timer is never moved later. It fires for nothing and is set again, which is cheaper.
        if deadline < self._timer_at:
            self._timer_at = deadline
            self._set_timer(deadline, self.peer)
            self.stirred = True

    def has_data(self, plane: int) -> bool:
        return self.sender.ready and bool(self.paths.active[plane])

    def next_frame(self, plane: int, now: int) -> bytes | None:
        path = self._chooser.choose(plane, microseconds(now), self.sender.resend_of())
        if path is None:
            return None
        if now + self._config.ps.tail_delay < self._timer_at:
            self._arm(now + self._config.ps.tail_delay)
        return self.sender.send(path, now)

    def receive(self, packet: Packet, now: int) -> tuple[int, int, int]:
        """Returns the packet's fate, kind and timestamp, for the log."""
        opcode = packet.opcode
        endpoint = opcode in _ENDPOINT_OPCODES
        if packet.qp != (mrc.ENDPOINT_QP if endpoint else self._setup.local_qp):
            raise BadFrameError("unknown queue pair")
        if mrc.WRITE_FIRST <= opcode <= mrc.WRITE_ONLY_IMMEDIATE:
            return self._on_trimmed(packet) if packet.trimmed else self._on_write(packet, now)
        if opcode == mrc.PROBE:
            self.receiver.on_probe(packet, mrc.Probe.unpack(packet.body, packet.trimmed))
            return records.RECEIVED, records.PROBE, 0
        if packet.trimmed:
            raise BadFrameError("trimmed control packet")
        kind = self._on_endpoint(packet, now) if endpoint else self._on_feedback(packet, now)
        self.schedule()
        self.stirred = True
        return records.RECEIVED, kind, 0

    def _on_write(self, packet: Packet, now: int) -> tuple[int, int, int]:
        timed = bool(packet.flags & frames.HAS_TIMESTAMP)
        write = mrc.WriteBody.unpack(packet.body, packet.opcode, timed)
        self._log.counters.data_received += 1
        fate = self.receiver.on_write(packet, write, now)
        if self.receiver.deadline < self._timer_at:
            self._arm(self.receiver.deadline)
        path = self._reverse.on_data(now)
        if path:
            self._endpoint.probe(path, now)
        return fate, records.DATA, write.timestamp

    def _on_trimmed(self, packet: Packet) -> tuple[int, int, int]:
        timed = packet.flags & frames.HAS_TIMESTAMP
        stamp = mrc.trimmed_write_timestamp(packet.body) if timed else 0
        last_hop = packet.dscp == frames.DSCP_TRIMMED_LASTHOP
        self._log.counters.trims_received += 1
        reason = NackReason.TRIMMED_LASTHOP if last_hop else NackReason.TRIMMED
        self.receiver.reject(packet, reason, stamp)
        return records.TRIMMED_LAST_HOP if last_hop else records.TRIMMED, records.DATA, stamp

    def _on_feedback(self, packet: Packet, now: int) -> int:
        if packet.opcode == mrc.SACK:
            sack = mrc.Sack.unpack(packet.body)
            path = self.paths.by_ev.get(sack.ev)
            if path is None:
                raise BadFrameError("unknown EV")
            if sack.answers_probe:
                self._on_probe_answered(path, sack.ack_offset & 0xFFFF, now)
            self.sender.on_sack(sack, path, now)
            self._reverse.prove(path, now)
            return records.SACK
        if packet.opcode == mrc.NACK:
            self.sender.on_nack(mrc.Nack.unpack(packet.body), now)
            return records.NACK
        if packet.opcode == mrc.TRANSPORT_ACK:
            self.sender.on_ack(mrc.Ack.unpack(packet.body), packet.psn, now)
            return records.ACK
        raise BadFrameError("unknown opcode")

    def _on_probe_answered(self, path: Path, probe_id: int, now: int) -> None:
        if probe_id < PATH_PROBE_IDS:
            if in_a_row := self.paths.count_answer(path, probe_id):
                self._selector.on_probe_answered(path, in_a_row, microseconds(now))
        elif probe_id == self._tail_probe_id:
            self.sender.on_tail_probe_answered()

    def _on_endpoint(self, packet: Packet, now: int) -> int:
        if packet.opcode == mrc.ENDPOINT_RESPONSE:
            path = self._endpoint.on_response(packet.psn, mrc.EndpointResponse.unpack(packet.body))
            if path:
                self._reverse.prove(path, now)
            return records.ENDPOINT_RESPONSE
        request = mrc.EndpointRequest.unpack(packet.body)
        if request.op == mrc.OP_PORT_STATUS:
            before = self._endpoint.peer_ports
            self._endpoint.on_status(packet.psn, request.ports)
            self._on_peer_ports(before, now)
        body = mrc.EndpointResponse(request.op, request.timestamp).pack()
        self._reply(records.ENDPOINT_RESPONSE, mrc.ENDPOINT_RESPONSE, 0, packet.psn, body)
        return records.PORT_STATUS if request.op == mrc.OP_PORT_STATUS else records.EV_PROBE

    def _on_peer_ports(self, before: int, now: int) -> None:
        ports = self._endpoint.peer_ports
        for plane in range(len(self._ports)):
            if (ports ^ before) >> plane & 1:
                kind = "peer_port_up" if ports >> plane & 1 else "peer_port_down"
                self._log.events.append(Event(microseconds(now), kind, self.peer, plane))
        self._update_planes(now)

    def set_local_ports(self, ports: int, now: int) -> None:
        self._endpoint.local_ports = ports
        self._update_planes(now)
        if self._config.port_status:
            self._endpoint.announce(now)
        self.schedule()

    def set_denied(self, evs: Collection[int], now: int) -> None:
        """What is already in flight on these paths is left to arrive."""
        self.paths.set_denied(evs, microseconds(now))
        self._note_cut_off(now)
        self.schedule()

    def _note_cut_off(self, now: int) -> None:
        self._cut_off_at = NEVER if any(self.paths.active) else min(self._cut_off_at, now)

    def _update_planes(self, now: int) -> None:
        planes = self._endpoint.local_ports & self._endpoint.peer_ports
        if planes == self.paths.planes_up:
            return
        changed = planes ^ self.paths.planes_up
        self.paths.set_planes(planes)
        for plane in range(len(self._ports)):
            if changed >> plane & 1:
                self._selector.on_port(plane, bool(planes >> plane & 1), microseconds(now))
        self._note_cut_off(now)
        dead = {path for path in self.paths.by_ev.values() if not planes >> path.plane & 1}
        self.sender.abandon(dead)
        for port in self._ports:
            if not planes >> port.plane & 1:
                port.forget(self.peer)

    def _deadline(self) -> int:
        deadline = min(self.sender.deadline(), self.receiver.deadline, self._endpoint.deadline)
        if self._cut_off_at != NEVER and self.sender.unfinished:
            return min(deadline, self._cut_off_at + self._config.ps.patience)
        return deadline

    def expire(self, due: int, now: int) -> None:
        """The timer that was set for `due` has fired."""
        if due != self._timer_at:
            return
        self._timer_at = NEVER
        self.sender.expire(now)
        if self.sender.wants_tail_probe(now):
            self._send_tail_probe(now)
        self.receiver.expire(now)
        self._endpoint.expire(now)
        cut_off = self._cut_off_at != NEVER and self.sender.unfinished
        if cut_off and now >= self._cut_off_at + self._config.ps.patience:
            self.sender.fail(Failure.NO_USABLE_PATH, now)
        self.schedule()

    def _send_probe(self, path: Path, now: int) -> bool:
        if not self.paths.may_use(path) or self.sender.failure is not None:
            return False
        # This probe must meet what data would meet, so it travels in the data class.
        self._probe(path, self.paths.next_probe_id(path), frames.DSCP_TRIMMABLE, now)
        return True

    def _send_tail_probe(self, now: int) -> None:
        if path := self._reverse.choose():
            self._tail_probe_id = self._tail_probe_id + 1 & 0xFFFF | PATH_PROBE_IDS
            self._probe(path, self._tail_probe_id, frames.DSCP_CONTROL, now)

    def _probe(self, path: Path, probe_id: int, dscp: int, now: int) -> None:
        setup, tick = self._setup, self._config.ps.tick
        probe = mrc.Probe(probe_id, setup.local_qp, setup.remote_qp, mrc.timestamp(now, tick))
        body = probe.pack(mrc.timestamp_format(tick))
        self._queue(path, records.PROBE, mrc.PROBE, 0, 0, body, dscp)

    def _request(self, path: Path, kind: int, request_id: int, body: bytes) -> None:
        self._queue(path, kind, mrc.ENDPOINT_REQUEST, 0, request_id, body)

    def _reply(self, kind: int, opcode: int, flags: int, psn: int, body: bytes) -> None:
        for path in self._reverse.for_feedback():
            self._queue(path, kind, opcode, flags, psn, body)

    def _queue(
        self,
        path: Path,
        kind: int,
        opcode: int,
        flags: int,
        psn: int,
        body: bytes,
        dscp: int = frames.DSCP_CONTROL,
    ) -> None:
        qp = mrc.ENDPOINT_QP if opcode in _ENDPOINT_OPCODES else self._setup.remote_qp
        frame = path.envelope.seal(dscp, opcode, qp, flags, psn, body)
        control = frame, kind, self.peer, path.ev, psn & frames.PSN_MASK
        self._ports[path.plane].control.append(control)
        self.stirred = True
