"""A NIC of any transport. Call `transmit` after giving it anything, and again at `deadline`."""

from collections.abc import Callable, Collection

from spraylab.base.primitives.int_map import IntMap
from spraylab.base.primitives.native import bit_length
from spraylab.base.records import Event
from spraylab.base.time import NEVER, microseconds
from spraylab.nic.config import PeerSetup
from spraylab.nic.connection import Connection, Services
from spraylab.nic.paths import PathState
from spraylab.nic.port import Port
from spraylab.nic.verbs import Write
from spraylab.wire import frames
from spraylab.wire.buffer import Frame, FrameQueue, recycle
from spraylab.wire.frames import BadFrameError, Packet
from spraylab.wire.pause import asks_to_pause, is_pause_frame


class Nic:
    """Hands each frame that arrives to its connection, and lets each free port send one.

    What it has finished is in `completions`, for the rank to take.
    """

    def __init__(
        self, transport: Callable[[PeerSetup, Services], Connection], services: Services
    ) -> None:
        self._transport = transport
        self._services = services
        self._log = services.log
        self._ports = services.ports
        self._all_ports = self.ports_up = (1 << len(self._ports)) - 1
        self._connections: dict[int, Connection] = {}
        self._by_source: IntMap[Connection] = IntMap()
        self.completions = services.completions
        # For the engine to take: each frame's `port`, and in `time` when its last bit leaves.
        self.outbox = FrameQueue()
        self.deadline = NEVER
        # Is told the end of the address of a sender that has no connection, and may make one.
        self.on_stranger: Callable[[int, int], None] | None = None

    def connect(self, setup: PeerSetup, now: int) -> None:
        """Open a connection to a peer. No packet is exchanged: `setup` has all that both need."""
        connection = self._transport(setup, self._services)
        self._connections[setup.peer] = connection
        self._by_source.put(frames.address_key(setup.addresses), connection)
        if self.ports_up != self._all_ports:
            connection.set_local_ports(self.ports_up, now)

    def path_states(self) -> list[PathState]:
        """Every path of every connection, as it stands now."""
        return [
            PathState(peer, path.plane, path.ev, paths.state(path), paths.queue_pair)
            for peer, connection in self._connections.items()
            for paths in connection.path_sets()
            for path in paths.by_ev.values()
        ]

    def post_write(self, peer: int, write: Write, now: int) -> int:
        """Queue a WRITE to a connected peer. Returns the message's number on its connection."""
        connection: Connection = self._connections[peer]
        return connection.post(write, now)

    def post_receive(self, peer: int, count: int = 1) -> None:
        """Make room for so many immediates from the peer."""
        connection: Connection = self._connections[peer]
        connection.post_receive(count)

    def receive(self, frame: Frame, plane: int, now: int) -> bool:
        """Use up a frame. Returns False if it changed nothing that `transmit` needs to see."""
        port: Port = self._ports[plane]
        if port.is_captured:
            self._log.capture(frame.to_bytes(), now, plane, False)
        if is_pause_frame(frame):
            self._set_paused(port, asks_to_pause(frame), now)
            return True
        port.counters.frames_received += 1
        self._services.bytes_received += frame.length
        try:
            changed = self._deliver(frame, plane, now)
        except BadFrameError as error:
            garbage = self._log.counters.garbage
            garbage[str(error)] = garbage.get(str(error), 0) + 1
            return False
        recycle(frame)
        return changed

    def _deliver(self, frame: Frame, plane: int, now: int) -> bool:
        packet = frames.parse(frame, self._services.parameters.udp_port)
        connection: Connection | None = self._by_source.get(packet.source_key())
        if packet.dscp == frames.DSCP_NOTICE:
            return self._on_notice(packet, connection, now)
        is_new = connection is None
        if is_new and self.on_stranger is not None:
            self.on_stranger(packet.source_key(), now)
            connection = self._by_source.get(packet.source_key())
        if connection is None or not packet.has_addresses(connection.addresses):
            raise BadFrameError("unknown peer")
        connection.received_stamp = 0
        fate = connection.receive(packet, now)
        self._log.frame(
            now, fate, connection.received_kind, connection.peer, plane, packet.ev, packet.psn,
            connection.received_stamp, packet.wire_bytes(),
            packet.flags & frames.RETRANSMISSION != 0, packet.congested, 0,
        )  # fmt: skip
        changed = connection.needs_transmit
        connection.needs_transmit = False
        return changed or is_new or self.completions.count > 0

    def _on_notice(self, packet: Packet, connection: Connection | None, now: int) -> bool:
        """Its inner header may still name the peer. No NIC sent it, so it is logged as an event."""
        if connection is None:
            connection = self._by_source.get(packet.destination_key())
        if connection is None:
            raise BadFrameError("unknown peer")
        event = Event(microseconds(now), "notice", connection.peer, packet.ev >> 16, packet.ev)
        self._log.events.append(event)
        connection.on_notice(packet, now)
        return True

    def _set_paused(self, port: Port, paused: bool, now: int) -> None:
        """No P4 counter sees a pause frame, so neither do the NIC's counts of frames."""
        port.paused = paused
        self._log.counters.pauses_received += paused
        kind = "paused" if paused else "resumed"
        self._log.events.append(Event(microseconds(now), kind, plane=port.plane))

    def set_carrier(self, plane: int, up: bool, now: int) -> None:
        """A port's link has gone down or come up. Control frames that wait there are dropped."""
        if bool(self.ports_up >> plane & 1) == up:
            return
        self.ports_up ^= 1 << plane
        self._services.ports_up = self.ports_up
        kind = "port_up" if up else "port_down"
        self._log.events.append(Event(microseconds(now), kind, plane=plane))
        self._ports[plane].control.clear()
        self._ports[plane].paused = False
        for connection in self._connections.values():
            connection.set_local_ports(self.ports_up, now)

    def set_rate(self, plane: int, rate: float) -> None:
        """The port's link has come up at another speed, in bytes a microsecond."""
        self._ports[plane].rate = rate

    def set_denied(self, peer: int, evs: Collection[int], now: int) -> None:
        """Send to a peer on none of these paths (MRC 9.3.2.1). Any others are allowed again."""
        self._connections[peer].set_denied(evs, now)

    def transmit(self, now: int) -> None:
        """Fire the timers that are due, and put in `outbox` each frame that starts now."""
        services = self._services
        if min(services.timers.time, services.probe_at, services.receiver_at) <= now:
            self._expire(now)
        port: Port
        free = 0
        for port in self._ports:
            if port.free_at <= now and port.has_work():
                free |= 1 << port.plane
        while free:
            port = (
                self._longest_idle(free) if free & free - 1 else self._ports[bit_length(free) - 1]
            )
            free ^= 1 << port.plane
            frame = port.take(now)
            if frame is not None:
                self.outbox.push(frame)

        deadline = min(services.probe_at, services.timers.time, services.receiver_at)
        for port in self._ports:
            if port.retry_at < deadline and port.has_work():
                deadline = port.retry_at
        self.deadline = deadline

    def _longest_idle(self, planes: int) -> Port:
        """When a window opens by less than a packet a port, the ports must still share the load."""
        port: Port
        chosen: Port | None = None
        for port in self._ports:
            if planes >> port.plane & 1 and (
                chosen is None or port.data_sent_at < chosen.data_sent_at
            ):
                chosen = port
        assert chosen is not None
        return chosen

    def _expire(self, now: int) -> None:
        services = self._services
        timers = services.timers
        if services.receiver_at <= now and services.receiver is not None:
            services.receiver.expire(now)
        while timers.time <= now:
            due = timers.time
            connection: Connection = timers.pop()
            if due == connection.timer_at:
                connection.expire(now)
        if services.probe_at <= now:
            for prober in services.probers:
                prober.expire(now)
            services.probe_at = min([prober.deadline() for prober in services.probers])
