"""One MRC queue pair: hands each packet from the peer to the part that it concerns."""

from collections.abc import Collection, Sequence
from functools import partial

from spraylab.base import records
from spraylab.base.time import NEVER, microseconds
from spraylab.nic.checked_selector import CheckedSelector
from spraylab.nic.config import PeerSetup
from spraylab.nic.congestion import Line, WindowController
from spraylab.nic.connection import Connection, Services
from spraylab.nic.flight import DETECTOR_PROBE_IDS
from spraylab.nic.halves import Inflow, ReceivingHalf, SendingHalf, as_fields, needs_half
from spraylab.nic.mrc.control import ControlSender
from spraylab.nic.mrc.endpoint import Endpoint
from spraylab.nic.mrc.nscc import Nscc
from spraylab.nic.mrc.requester import Requester
from spraylab.nic.mrc.resources import ReceiveQueue
from spraylab.nic.mrc.responder import Responder
from spraylab.nic.mrc.reverse import ReversePaths
from spraylab.nic.mrc.window import PluginWindow
from spraylab.nic.paths import PATH_PROBE_IDS, Path, Paths
from spraylab.nic.port import DataSource, Port
from spraylab.nic.receiver import Sender
from spraylab.nic.verbs import Failure, Write
from spraylab.wire import frames, mrc
from spraylab.wire.buffer import Frame
from spraylab.wire.extension import Extension
from spraylab.wire.frames import TAG_BYTES, BadFrameError, Packet
from spraylab.wire.mrc import NackReason
from spraylab.wire.tag import read_tag


class QueuePair(DataSource):
    """Has its own PSNs, window, paths and plug-ins, and sends on every plane's port (MRC 9.3.2).

    Our own rule: with data to send and no usable path, it fails once its retries would have run
    out.
    """

    def __init__(
        self, setup: PeerSetup, connection: Connection, endpoint: Endpoint, receives: ReceiveQueue
    ) -> None:
        nic = connection.nic
        self._nic: Services = nic
        self._connection = connection
        self._endpoint = endpoint
        self._parameters = connection.parameters
        self._local_qp: int = setup.local_qp
        self._remote_qp: int = setup.remote_qp
        watch = partial(nic.watch, self._send_probe)
        self.paths = Paths(setup.peer, setup.routes, nic.config_for(setup), nic.log, nic.rng, watch)
        self.paths.queue_pair = setup.index if nic.parameters.queue_pairs > 1 else None
        self.requester = Requester(setup, nic, self.paths, self._probe)
        self._selector = self.requester.selector
        self._checked_selector = CheckedSelector(self._selector)
        self._reverse = ReversePaths(self.paths, nic)
        self._control = ControlSender(connection, setup.remote_qp, self.paths, self._reverse)
        self.responder = Responder(setup, nic, self._control, receives)
        if not setup.index:
            endpoint.control = self._control
        self._tail_probe_id = PATH_PROBE_IDS
        # Since when no path has been usable.
        self._cut_off_at = NEVER
        self._all_ports = self.paths.planes_up
        self._half: SendingHalf | None = None
        self._start_congestion(setup)

    def _start_congestion(self, setup: PeerSetup) -> None:
        nic, requester, connection = self._nic, self.requester, self._connection
        config, policies = nic.config_for(setup), nic.policies
        line = Line(
            sum(nic.config.port_rates), config.base_rtt, requester.full_size, self.paths.log,
            connection.host, connection.peer, self.paths.queue_pair, nic.shared, config.nscc, self,
        )  # fmt: skip
        controller = (
            policies.congestion.make(WindowController, line) if policies.congestion else None
        )
        is_extended = bool(config.signals) or config.data_fields is not None
        if is_extended or (controller and needs_half(controller)):
            asked = config.signals, config.data_fields
            self._half = SendingHalf(controller, self._selector, self.paths, *asked, self.backlog)
        window = PluginWindow(controller) if controller else Nscc(line, config.nscc)
        requester.set_congestion(window, self._half)
        if policies.receiver and nic.receiver is None:
            known = connection.host, nic.shared, nic.config.base_rtt, line.packet, nic.log_series
            nic.receiver = ReceivingHalf(policies.receiver, nic, *known)
        if is_extended:
            frame = line.packet + setup.routes[0].outer_bytes() + TAG_BYTES * bool(config.signals)
            sender = Sender(line.peer, line.queue_pair, line.base_rtt, frame, self.send_to_sender)
            self.responder.inflow = Inflow(nic.receiver, sender)

    def backlog(self) -> int:
        """As `Line.backlog`."""
        return self.requester.backlog()

    def set_stopped(self, stopped: bool) -> None:
        """A plug-in may call this from any hook, even another queue pair's."""
        if stopped:
            self.requester.ready = False
        elif self.requester.is_stopped:
            # Whatever the NIC is in the middle of comes first.
            self._connection.arm(0)
        self.requester.is_stopped = stopped

    def send_fields(self, fields: Sequence[int]) -> None:
        """As `Line.send`."""
        extension = Extension(as_fields(fields), (), self.backlog())
        self._control.send_extension(mrc.TO_RECEIVER, extension.pack())

    def send_to_sender(self, *fields: int) -> None:
        """As `Sender.send`."""
        self._control.send_extension(mrc.TO_SENDER, Extension(as_fields(fields)).pack())

    def load(self) -> int:
        """How many packets must arrive before a new message could end. NEVER if it has failed."""
        requester = self.requester
        if requester.failure is not None:
            return NEVER
        return requester.queue.end_psn - requester.board.cack - 1

    def post(self, write: Write, now: int) -> int:
        """Queue a WRITE. Returns its number on the connection."""
        if self._cut_off_at != NEVER and not self.requester.is_busy():
            # Time spent cut off with nothing to send does not count.
            self._cut_off_at = now
        number = self.requester.post(write)
        self._check_backlog(now)
        self.schedule()
        return number

    def _check_backlog(self, now: int) -> None:
        if self._half is not None:
            self._half.check_backlog(now)

    def _half_deadline(self) -> int:
        if self._half is None or self.requester.failure is not None:
            return NEVER
        deadline: int = self._half.deadline()
        return deadline

    def schedule(self) -> None:
        """After any change: join the ports' rotations if there is data, and set the timer."""
        port: Port
        self.requester.check_ready()
        if self.requester.ready and self.scheduled_on != self._all_ports:
            for port in self._nic.ports:
                if not self.scheduled_on >> port.plane & 1:
                    port.sources.push(self)
            self.scheduled_on = self._all_ports
        deadline = min(self.requester.deadline(), self.responder.deadline, self._endpoint.deadline)
        self._connection.arm(min(deadline, self._give_up_at(), self._half_deadline()))

    def _give_up_at(self) -> int:
        if self._cut_off_at == NEVER or not self.requester.is_busy():
            return NEVER
        return self._cut_off_at + self._parameters.retry_span

    def has_data(self, plane: int) -> bool:
        return self.requester.ready and self.paths.has_active(plane)

    def next_frame(self, plane: int, now: int) -> Frame | None:
        """The path is chosen only now, when a port can take the packet (MRC 8.3)."""
        path = self._checked_selector.choose(plane, now, self.requester.resend_of())
        if path is None:
            return None
        frame = self.requester.send(path, now)
        probe_at = now + self._parameters.tail_delay
        self._connection.arm(
            min(probe_at, self.requester.detection.deadline, self._half_deadline())
        )
        return frame

    def receive(self, packet: Packet, now: int) -> int:
        """As `Connection.receive`, for a packet that bears this queue pair's number."""
        opcode, connection = packet.opcode, self._connection
        if mrc.WRITE_FIRST <= opcode <= mrc.WRITE_ONLY_IMMEDIATE:
            write = mrc.WriteHeader()
            write.read(packet)
            connection.received_kind, connection.received_stamp = records.DATA, write.timestamp
            if self.responder.inflow is not None:
                self._tell_inflow(packet, write.extension_at, now)
            if packet.trimmed:
                return self._on_trimmed(packet, write.timestamp)
            return self._on_write(packet, write, now)
        if opcode == mrc.PROBE:
            probe = mrc.Probe()
            probe.read(packet)
            self.responder.on_probe(packet, probe, now)
            self._search_reverse(now)
            connection.received_kind = records.PROBE
            return records.RECEIVED
        if packet.trimmed:
            raise BadFrameError("trimmed control packet")
        connection.received_kind = self._on_feedback(packet, now)
        self._check_backlog(now)
        self.schedule()
        connection.needs_transmit = True
        return records.RECEIVED

    def _tell_inflow(self, packet: Packet, at: int, now: int) -> None:
        inflow = self.responder.inflow
        assert inflow is not None
        if packet.trimmed:
            inflow.on_trim(packet, at, packet.dscp == frames.DSCP_TRIMMED_LASTHOP, now)
        else:
            inflow.on_data(packet, at, now)
        self._connection.needs_transmit = True

    def on_notice(self, packet: Packet, now: int) -> None:
        """As `Connection.on_notice`."""
        path = self.paths.find(packet.ev)
        if path is None:
            raise BadFrameError("unknown EV")
        tag = read_tag(packet.tag) if packet.is_tagged else None
        self._selector.on_notice(path, tag, microseconds(now))
        if self._half is not None:
            self._half.on_notice(path, tag, now)
        self.schedule()

    def _on_write(self, packet: Packet, write: mrc.WriteHeader, now: int) -> int:
        self._nic.log.counters.data_received += 1
        fate = self.responder.on_write(packet, write, now)
        self._connection.arm(self.responder.deadline)
        path = self._reverse.on_data(now)
        if path is not None:
            self._endpoint.probe(path, self._control, now)
        if self._reverse.in_doubt():
            self._search_reverse(now)
        return fate

    def _search_reverse(self, now: int) -> None:
        """The feedback has just gone on many paths. Probing them shows which of them work."""
        for path in self._reverse.take_searched():
            self._endpoint.probe(path, self._control, now)

    def _on_trimmed(self, packet: Packet, stamp: int) -> int:
        """A trimmed packet is never placed, and is answered with a NACK (MRC 7.5.3)."""
        self._nic.log.counters.trims_received += 1
        if packet.dscp == frames.DSCP_TRIMMED_LASTHOP:
            self.responder.reject(packet, NackReason.TRIMMED_LASTHOP, stamp)
            return records.TRIMMED_LAST_HOP
        self.responder.reject(packet, NackReason.TRIMMED, stamp)
        return records.TRIMMED

    def _on_feedback(self, packet: Packet, now: int) -> int:
        if packet.opcode == mrc.SACK:
            sack = mrc.Sack()
            sack.read(packet)
            path = self.paths.find(sack.ev)
            if path is None:
                raise BadFrameError("unknown EV")
            if packet.flags & frames.HAS_EXTENSION and self._half is not None:
                self._half.on_extension(packet, mrc.take_extension(packet), False, now)
            if sack.answers_probe:
                self._on_probe_answered(path, sack.ack_offset & 0xFFFF, now)
            self.requester.on_sack(sack, path, now)
            self._reverse.prove(path, now)
            self._endpoint.control = self._control
            return records.SACK
        if packet.opcode == mrc.NACK:
            nack = mrc.Nack()
            nack.read(packet)
            self.requester.on_nack(nack, now)
            return records.NACK
        if packet.opcode == mrc.TRANSPORT_ACK:
            ack = mrc.Ack()
            ack.read(packet)
            self.requester.on_ack(ack, packet.psn, now)
            return records.ACK
        return self._on_control(packet, now)

    def _on_control(self, packet: Packet, now: int) -> int:
        inflow = self.responder.inflow
        if packet.opcode == mrc.TO_SENDER and self._half is not None:
            self._half.on_extension(packet, mrc.take_extension(packet), True, now)
        elif packet.opcode == mrc.TO_RECEIVER and inflow is not None:
            inflow.on_control(packet, mrc.take_extension(packet), now)
        else:
            raise BadFrameError("unknown opcode")
        return records.CONTROL

    def _on_probe_answered(self, path: Path, probe_id: int, now: int) -> None:
        if probe_id < PATH_PROBE_IDS:
            if in_a_row := self.paths.count_answer(path, probe_id):
                self._selector.on_probe_answered(path, in_a_row, microseconds(now))
        elif probe_id == self._tail_probe_id:
            self.requester.board.on_tail_probe_answered()

    def set_denied(self, evs: Collection[int], now: int) -> None:
        """As `Connection.set_denied`."""
        self.paths.set_denied(evs, microseconds(now))
        self._note_cut_off(now)
        self.schedule()

    def _note_cut_off(self, now: int) -> None:
        self._cut_off_at = NEVER if any(self.paths.active) else min(self._cut_off_at, now)

    def set_planes(self, planes: int, now: int) -> None:
        """Use only the planes in this mask. Resending at once from the others is our own rule."""
        changed = planes ^ self.paths.planes_up
        self.paths.set_planes(planes)
        for plane in range(self.paths.planes):
            if changed >> plane & 1:
                self._selector.on_port(plane, bool(planes >> plane & 1), microseconds(now))
        self._note_cut_off(now)
        dead = {path for path in self.paths.by_ev.values() if not planes >> path.plane & 1}
        self.requester.abandon(dead)
        self._check_backlog(now)

    def expire(self, now: int) -> None:
        """Act on whichever of its timers are due. Call `schedule` afterwards."""
        self.requester.expire(now)
        if self.requester.board.take_tail_probe(now):
            self._send_tail_probe(now)
        self.responder.expire(now)
        if self._half is not None and self.requester.failure is None:
            self._half.check_backlog(now)
            self._half.expire(now)
        if now >= self._give_up_at():
            self.requester.fail(Failure.NO_USABLE_PATH, now)

    def _send_probe(self, path: Path, now: int) -> bool:
        if not self.paths.may_use(path) or self.requester.failure is not None:
            return False
        # It must meet what data would meet, so it travels in the data class (MRC Table 7-8).
        self._probe(path, self.paths.next_probe_id(path), frames.DSCP_TRIMMABLE, 0, now)
        return True

    def _send_tail_probe(self, now: int) -> None:
        """Our own use of a probe: in the control class, to learn of a lost last packet."""
        path = self._reverse.choose()
        if path is not None:
            self._tail_probe_id = (self._tail_probe_id + 1) % DETECTOR_PROBE_IDS | PATH_PROBE_IDS
            self._probe(path, self._tail_probe_id, frames.DSCP_CONTROL, 0, now)

    def _probe(self, path: Path, probe_id: int, dscp: int, flags: int, now: int) -> None:
        probe = mrc.Probe()
        probe.probe_id = probe_id
        probe.requester_qp, probe.responder_qp = self._local_qp, self._remote_qp
        probe.timestamp = mrc.timestamp(now, self._parameters.tick)
        probe.timestamp_format = mrc.timestamp_format(self._parameters.tick)
        self._control.send(path, records.PROBE, dscp, mrc.PROBE, flags, 0, probe)
