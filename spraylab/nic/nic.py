"""A NIC of any transport. Call `transmit` after giving it anything, and again at `deadline`."""

import heapq
import random
import struct
from collections import deque
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass
from operator import attrgetter
from typing import Protocol

from spraylab.nic.config import NicConfig, PeerSetup, Policies
from spraylab.nic.paths import Path, Paths, PathState
from spraylab.nic.port import Port
from spraylab.nic.prober import Prober, SendProbe
from spraylab.nic.verbs import Completion, Memory, Write
from spraylab.values.records import Event, HostLog
from spraylab.values.time import NEVER, microseconds
from spraylab.wire import frames
from spraylab.wire.frames import BadFrameError, Packet
from spraylab.wire.pause import read_pause

_LONGEST_IDLE = attrgetter("data_sent_at")


@dataclass(frozen=True)
class Services:
    """What a NIC lends each of its connections."""

    config: NicConfig
    policies: Policies
    ports: Sequence[Port]
    memory: Memory
    rng: random.Random
    log: HostLog
    complete: Callable[[Completion], None]
    # Has a path probed, within its port's ration.
    watch: Callable[[Path, SendProbe], None]
    # At that time, `expire` is called on the connection to that peer.
    set_timer: Callable[[int, int], None]


class Connection(Protocol):
    """A transport: everything between this NIC and one peer. It gives its frames to the ports."""

    peer: int
    # Set when there may be something new to send or to wait for. The NIC clears it.
    stirred: bool

    def path_sets(self) -> Sequence[Paths]:
        """One for each queue pair."""

    def post(self, write: Write, now: int) -> int: ...

    def post_receive(self) -> None: ...

    def receive(self, packet: Packet, now: int) -> tuple[int, int, int]:
        """Returns the packet's fate, kind and timestamp, for the log."""

    def set_local_ports(self, ports: int, now: int) -> None: ...

    def set_denied(self, evs: Collection[int], now: int) -> None: ...

    def expire(self, due: int, now: int) -> None: ...


class Nic:
    def __init__(
        self,
        config: NicConfig,
        transport: Callable[[PeerSetup, Services], Connection],
        policies: Policies,
        memory: Memory,
        rng: random.Random,
        log: HostLog,
    ) -> None:
        self._config = config
        self._transport = transport
        self._log = log
        self._ports = [
            Port(plane, rate, config.ps.slot, log) for plane, rate in enumerate(config.port_rates)
        ]
        self._all_ports = self.ports_up = (1 << len(self._ports)) - 1
        self._probers = [Prober(config.ps.probe_interval) for _ in self._ports]
        self._probe_at = NEVER
        self._connections: dict[int, Connection] = {}
        self._by_addresses: dict[bytes, Connection] = {}
        self._timers: list[tuple[int, int]] = []
        self.completions: deque[Completion] = deque()
        self.deadline = NEVER
        self._services = Services(
            config, policies, self._ports, memory, rng, log, self.completions.append, self._watch,
            lambda due, peer: heapq.heappush(self._timers, (due, peer)),
        )  # fmt: skip

    def connect(self, setup: PeerSetup, now: int) -> None:
        connection = self._transport(setup, self._services)
        self._connections[setup.peer] = self._by_addresses[setup.addresses] = connection
        if self.ports_up != self._all_ports:
            connection.set_local_ports(self.ports_up, now)

    def path_states(self) -> list[PathState]:
        return [
            PathState(peer, path.plane, path.ev, paths.state(path))
            for peer, connection in self._connections.items()
            for paths in connection.path_sets()
            for path in paths.by_ev.values()
        ]

    def post_write(self, peer: int, write: Write, now: int) -> int:
        """Returns the message's number on its connection."""
        return self._connections[peer].post(write, now)

    def post_receive(self, peer: int) -> None:
        """Make room for one immediate from the peer."""
        self._connections[peer].post_receive()

    def receive(self, frame: bytes, port: int, now: int) -> bool:
        """Returns False if the frame changed nothing that `transmit` needs to see."""
        log = self._log
        if log.snaps:
            log.capture(frame, microseconds(now), port, False)
        try:
            packet = frames.open_frame(frame, self._config.udp_port)
            connection = self._by_addresses.get(packet.addresses)
            if connection is None:
                raise BadFrameError("unknown peer")
            fate, kind, stamp = connection.receive(packet, now)
        except (BadFrameError, struct.error) as error:
            if (paused := read_pause(frame)) is not None:
                self._set_paused(port, paused, now)
                return True
            log.counters.frames_received[port] += 1
            reason = str(error) if isinstance(error, BadFrameError) else "truncated"
            log.counters.garbage[reason] = log.counters.garbage.get(reason, 0) + 1
            return False
        log.counters.frames_received[port] += 1
        if log.keeps_frames:
            log.frame(
                now, fate, kind, connection.peer, port, packet.ev, packet.psn, stamp,
                min(len(frame), 0xFFFF), packet.flags & frames.RETRANSMISSION, packet.congested, 0,
            )  # fmt: skip
        stirred, connection.stirred = connection.stirred, False
        return stirred or bool(self.completions)

    def _set_paused(self, port: int, paused: bool, now: int) -> None:
        """No P4 counter sees a pause frame, so neither do the NIC's counts of frames."""
        self._ports[port].paused = paused
        self._log.counters.pauses_received += paused
        self._log.events.append(
            Event(microseconds(now), "paused" if paused else "resumed", plane=port)
        )

    def set_carrier(self, port: int, up: bool, now: int) -> None:
        if bool(self.ports_up >> port & 1) == up:
            return
        self.ports_up ^= 1 << port
        self._log.events.append(
            Event(microseconds(now), "port_up" if up else "port_down", plane=port)
        )
        self._ports[port].control.clear()
        self._ports[port].paused = False
        for connection in self._connections.values():
            connection.set_local_ports(self.ports_up, now)

    def set_rate(self, port: int, rate: float) -> None:
        """The port's link has come up at another speed, in bytes a microsecond."""
        self._ports[port].rate = rate

    def set_denied(self, peer: int, evs: Collection[int], now: int) -> None:
        self._connections[peer].set_denied(evs, now)

    def transmit(self, now: int) -> list[tuple[int, bytes]]:
        """Fire the timers that are due, and return a frame for each port that starts one now."""
        if (self._timers and self._timers[0][0] <= now) or self._probe_at <= now:
            self._expire(now)
        free = []
        for port in self._ports:
            if port.free_at <= now and (port.control or (port.sources and not port.paused)):
                free.append(port)
        if len(free) > 1:
            # When a window opens by less than a packet a port, the ports must still share the load.
            free.sort(key=_LONGEST_IDLE)
        sent = []
        for port in free:
            frame = port.take(now)
            if frame is not None:
                sent.append((port.plane, frame))

        deadline = self._probe_at
        if self._timers and self._timers[0][0] < deadline:
            deadline = self._timers[0][0]
        for port in self._ports:
            if port.retry_at < deadline and (port.control or (port.sources and not port.paused)):
                deadline = port.retry_at
        self.deadline = deadline
        return sent

    def _expire(self, now: int) -> None:
        timers = self._timers
        while timers and timers[0][0] <= now:
            due, peer = heapq.heappop(timers)
            self._connections[peer].expire(due, now)
        if self._probe_at <= now:
            for prober in self._probers:
                prober.expire(now)
            self._probe_at = min(prober.deadline() for prober in self._probers)

    def _watch(self, path: Path, send: SendProbe) -> None:
        prober = self._probers[path.plane]
        prober.watch(path, send)
        self._probe_at = min(self._probe_at, prober.deadline())
