"""An MRC NIC. Call `transmit` after giving it anything, and again at `deadline`."""

import heapq
import math
import random
import struct
from collections import deque
from collections.abc import Collection
from operator import attrgetter

from spraylab.nic.config import NicConfig, PeerSetup
from spraylab.nic.connection import Connection
from spraylab.nic.health import Path
from spraylab.nic.port import Port
from spraylab.nic.prober import Prober, SendProbe
from spraylab.nic.verbs import Completion, Memory, Write
from spraylab.values.records import FRAME_RECORD, Event, HostLog
from spraylab.wire import frames
from spraylab.wire.frames import BadFrameError

_LONGEST_IDLE = attrgetter("data_sent_at")


class MrcNic:
    def __init__(self, config: NicConfig, memory: Memory, rng: random.Random, log: HostLog) -> None:
        self._config = config
        self._memory = memory
        self._rng = rng
        self._log = log
        self._ports = [
            Port(plane, rate, config.slot, log) for plane, rate in enumerate(config.port_rates)
        ]
        self._all_ports = self._ports_up = (1 << len(self._ports)) - 1
        self._probers = [Prober(config.probe_interval) for _ in self._ports]
        self._probe_at = math.inf
        self._connections: dict[int, Connection] = {}
        self._by_addresses: dict[bytes, Connection] = {}
        self._timers: list[tuple[float, int]] = []
        self.completions: deque[Completion] = deque()
        self.deadline = math.inf

    def connect(self, setup: PeerSetup, now: float) -> None:
        connection = Connection(
            setup,
            self._config,
            ports=self._ports,
            memory=self._memory,
            rng=self._rng,
            log=self._log,
            complete=self.completions.append,
            watch=self._watch,
            set_timer=lambda due: heapq.heappush(self._timers, (due, setup.peer)),
        )
        self._connections[setup.peer] = self._by_addresses[setup.addresses] = connection
        if self._ports_up != self._all_ports:
            connection.set_local_ports(self._ports_up, now)

    def post_write(self, peer: int, write: Write, now: float) -> int:
        """Returns the message's number on its connection."""
        return self._connections[peer].post(write, now)

    def post_receive(self, peer: int) -> None:
        """Make room for one immediate from the peer."""
        self._connections[peer].receiver.posted_receives += 1

    def receive(self, frame: bytes, port: int, now: float) -> bool:
        """Returns False if the frame changed nothing that `transmit` needs to see."""
        log = self._log
        log.counters.frames_received[port] += 1
        try:
            packet = frames.open_frame(frame, self._config.udp_port)
            connection = self._by_addresses.get(packet.addresses)
            if connection is None:
                raise BadFrameError("unknown peer")
            fate, kind, stamp = connection.receive(packet, now)
        except (BadFrameError, struct.error) as error:
            reason = str(error) if isinstance(error, BadFrameError) else "truncated"
            log.counters.garbage[reason] = log.counters.garbage.get(reason, 0) + 1
            return False
        if log.keeps_frames:
            log.frames += FRAME_RECORD.pack(
                now, fate, kind, connection.peer, port, packet.ev, packet.psn, stamp,
                min(len(frame), 0xFFFF), packet.flags & frames.RETRANSMISSION, packet.congested, 0,
            )  # fmt: skip
        stirred, connection.stirred = connection.stirred, False
        return stirred or bool(self.completions)

    def set_carrier(self, port: int, up: bool, now: float) -> None:
        if bool(self._ports_up >> port & 1) == up:
            return
        self._ports_up ^= 1 << port
        self._log.events.append(Event(now, "port_up" if up else "port_down", plane=port))
        self._ports[port].control.clear()
        for connection in self._connections.values():
            connection.set_local_ports(self._ports_up, now)

    def set_rate(self, port: int, rate: float) -> None:
        """The port's link has come up at another speed, in bytes a microsecond."""
        self._ports[port].rate = rate

    def set_denied(self, peer: int, evs: Collection[int], now: float) -> None:
        self._connections[peer].set_denied(evs, now)

    def transmit(self, now: float) -> list[tuple[int, bytes]]:
        """Fire the timers that are due, and return a frame for each port that starts one now."""
        if (self._timers and self._timers[0][0] <= now) or self._probe_at <= now:
            self._expire(now)
        free = []
        for port in self._ports:
            if port.free_at <= now and (port.control or port.sources):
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
            if port.retry_at < deadline and (port.control or port.sources):
                deadline = port.retry_at
        self.deadline = deadline
        return sent

    def _expire(self, now: float) -> None:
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
