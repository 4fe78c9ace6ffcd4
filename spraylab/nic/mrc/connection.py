"""All that MRC has between two NICs: the queue pairs, and what each knows of the other's ports."""

from collections.abc import Collection, Sequence

from spraylab.base import records
from spraylab.base.records import Event
from spraylab.base.time import NEVER, microseconds
from spraylab.nic.config import PeerSetup
from spraylab.nic.connection import Connection, Services
from spraylab.nic.mrc.control import is_endpoint_opcode
from spraylab.nic.mrc.endpoint import Endpoint
from spraylab.nic.mrc.queue_pair import QueuePair
from spraylab.nic.mrc.resources import ReceiveQueue
from spraylab.nic.paths import Paths
from spraylab.nic.verbs import Write
from spraylab.wire import frames, mrc
from spraylab.wire.frames import BadFrameError, Packet


class MrcConnection(Connection):
    """Has `nic.queue_pairs` queue pairs, and gives each message whole to one of them.

    Messages keep their order only within a queue pair. One that fails takes its own unfinished
    messages with it, and later ones go to the others.
    """

    def __init__(self, setup: PeerSetup, nic: Services) -> None:
        super().__init__(setup, nic)
        count: int = nic.config.queue_pairs
        self._endpoint = Endpoint(nic, self.parameters)
        self._receives = ReceiveQueue()
        self._pairs = [
            QueuePair(setup.queue_pair(index, count), self, self._endpoint, self._receives)
            for index in range(count)
        ]
        self._first_qp: int = setup.queue_pair(0, count).local_qp
        self._first_remote_qp: int = setup.queue_pair(0, count).remote_qp
        # The queue pair of the last WRITE, if that had no immediate.
        self._unannounced: QueuePair | None = None

    def path_sets(self) -> Sequence[Paths]:
        return [pair.paths for pair in self._pairs]

    def post_receive(self, count: int) -> None:
        self._receives.posted += count

    def post(self, write: Write, now: int) -> int:
        """An immediate vouches for the WRITEs without one before it, so they stay together."""
        pair = self._unannounced
        if pair is None:
            pair = self._least_loaded(write.size)
        self._unannounced = pair if write.immediate is None else None
        return pair.post(write, now)

    def _least_loaded(self, size: int) -> QueuePair:
        """Our own rule. The last is kept for short messages, so that long ones cannot fill all."""
        pair: QueuePair
        best: QueuePair = self._pairs[0]
        last: QueuePair = self._pairs[len(self._pairs) - 1]
        for pair in self._pairs:
            if pair is not last and pair.load() < best.load():
                best = pair
        if last.load() >= best.load():
            return best
        parameters = self.parameters
        packets = -(-size // parameters.mtu)
        per_rtt = parameters.planes * parameters.base_rtt // parameters.slot
        is_short = packets <= 1 or last.load() + packets <= per_rtt
        return last if is_short or best.load() == NEVER else best

    def receive(self, packet: Packet, now: int) -> int:
        if is_endpoint_opcode(packet.opcode):
            self.received_kind = self._on_endpoint(packet, now)
            self._schedule()
            self.needs_transmit = True
            return records.RECEIVED
        return self._pair(packet.qp - self._first_qp).receive(packet, now)

    def on_notice(self, packet: Packet, now: int) -> None:
        self._pair(packet.qp - self._first_remote_qp).on_notice(packet, now)

    def _pair(self, offset: int) -> QueuePair:
        index = offset & frames.QP_MASK
        if index >= len(self._pairs):
            raise BadFrameError("unknown queue pair")
        pair: QueuePair = self._pairs[index]
        return pair

    def _schedule(self) -> None:
        pair: QueuePair
        for pair in self._pairs:
            pair.schedule()

    def _on_endpoint(self, packet: Packet, now: int) -> int:
        if packet.qp != mrc.ENDPOINT_QP:
            raise BadFrameError("unknown queue pair")
        if packet.trimmed:
            raise BadFrameError("trimmed control packet")
        if packet.opcode == mrc.ENDPOINT_RESPONSE:
            response = mrc.EndpointResponse()
            response.read(packet)
            self._endpoint.on_response(packet.psn, response, now)
            return records.ENDPOINT_RESPONSE
        request = mrc.EndpointRequest()
        request.read(packet)
        if request.op == mrc.OP_PORT_STATUS:
            before = self._endpoint.peer_ports
            self._endpoint.on_status(packet.psn, request.ports)
            self._on_peer_ports(before, now)
        self._endpoint.answer(packet.psn, request)
        return records.PORT_STATUS if request.op == mrc.OP_PORT_STATUS else records.EV_PROBE

    def _on_peer_ports(self, before: int, now: int) -> None:
        ports = self._endpoint.peer_ports
        for plane in range(self.nic.parameters.planes):
            if (ports ^ before) >> plane & 1:
                kind = "peer_port_up" if ports >> plane & 1 else "peer_port_down"
                self.nic.log.events.append(Event(microseconds(now), kind, self.peer, plane))
        self._update_planes(now)

    def set_local_ports(self, ports: int, now: int) -> None:
        self._endpoint.local_ports = ports
        self._update_planes(now)
        if self.nic.config.port_status:
            self._endpoint.announce(now)
        self._schedule()

    def _update_planes(self, now: int) -> None:
        """A plane needs both ends' ports (MRC 7.4.8)."""
        planes = self._endpoint.local_ports & self._endpoint.peer_ports
        pair: QueuePair = self._pairs[0]
        if planes == pair.paths.planes_up:
            return
        for pair in self._pairs:
            pair.set_planes(planes, now)
        for port in self.nic.ports:
            if not planes >> port.plane & 1:
                port.drop_control(self.peer)

    def set_denied(self, evs: Collection[int], now: int) -> None:
        pair: QueuePair
        for pair in self._pairs:
            pair.set_denied(evs, now)

    def expire(self, now: int) -> None:
        pair: QueuePair
        self.timer_at = NEVER
        for pair in self._pairs:
            pair.expire(now)
        self._endpoint.expire(now)
        self._schedule()
