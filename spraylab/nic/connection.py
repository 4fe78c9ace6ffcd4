"""The border between a NIC and its transports: what each connection is lent, and must do."""

import random
from collections.abc import Collection, Sequence
from typing import Any

from spraylab.base.host_log import HostLog
from spraylab.base.primitives.heap import TimerHeap
from spraylab.base.primitives.ring import Ring
from spraylab.base.records import Event
from spraylab.base.time import NEVER, microseconds
from spraylab.fabric.addresses import host_of
from spraylab.nic.config import NicConfig, PeerSetup, Policies
from spraylab.nic.halves import ReceivingHalf
from spraylab.nic.mrc.resources import BitmapPool, ReceiveBuffer
from spraylab.nic.parameters import Parameters
from spraylab.nic.paths import Path, Paths
from spraylab.nic.port import DataSource, Port
from spraylab.nic.prober import Prober, SendProbe
from spraylab.nic.verbs import Completion, Memory, Write
from spraylab.wire.frames import PSN_MASK, Header, Packet


class Services:
    """What a NIC shares among its connections: ports, timers, memory, randomness and the log."""

    def __init__(
        self,
        config: NicConfig,
        policies: Policies,
        memory: Memory,
        rng: random.Random,
        log: HostLog,
        *,
        payload: bool = True,
    ) -> None:
        """Without `payload`, data frames leave hollow."""
        self.config = config
        self.parameters = Parameters(config)
        self.policies = policies
        self.memory = memory
        self.rng = rng
        self.log = log
        self.payload = payload
        self.ports = [
            Port(plane, rate, self.parameters.slot, log)
            for plane, rate in enumerate(config.port_rates)
        ]
        self.completions: Ring[Completion] = Ring()
        # Each item is a connection whose `expire` is to be called.
        self.timers = TimerHeap()
        self.probers = [Prober(self.parameters.probe_interval) for _ in self.ports]
        self.probe_at = NEVER
        self.ports_up = (1 << len(self.ports)) - 1
        self.bytes_received = 0
        # For congestion plug-ins: their state for the whole NIC, and any receiving half.
        self.shared: dict[Any, Any] = {}
        self.receiver: ReceivingHalf | None = None
        self.receiver_at = NEVER
        self._timed: dict[NicConfig, Parameters] = {}
        # Each is None if the NIC never runs short of it.
        self.receive_buffer: ReceiveBuffer | None = None
        self.bitmap_pool: BitmapPool | None = None
        if config.memory_rate:
            self.receive_buffer = ReceiveBuffer(config.receive_buffer, config.memory_rate)
        if config.mpr_pool:
            self.bitmap_pool = BitmapPool(config.mpr_pool, config.mpr)

    def config_for(self, setup: PeerSetup) -> NicConfig:
        """With the base RTT and timers of one connection."""
        return setup.config or self.config

    def parameters_for(self, setup: PeerSetup) -> Parameters:
        """The same, as a packet's path reads it."""
        if setup.config is None:
            return self.parameters
        if setup.config not in self._timed:
            self._timed[setup.config] = Parameters(setup.config)
        return self._timed[setup.config]

    def live_rate(self) -> float:
        """Of all the ports that are up."""
        return sum([port.rate for port in self.ports if self.ports_up >> port.plane & 1])

    def log_series(self, name: str, value: float, now: float) -> None:
        """Add a row about the whole NIC to the run's `series` table."""
        self.log.events.append(Event(now, "series", detail=str(name), value=float(value)))

    def watch(self, send: SendProbe, path: Path) -> None:
        """Have a path probed, within its port's ration."""
        prober = self.probers[path.plane]
        prober.watch(path, send)
        self.probe_at = min(self.probe_at, prober.deadline())

    def send_control(
        self, peer: int, path: Path, kind: int, dscp: int, opcode: int, qp: int, flags: int,
        psn: int, header: Header,
    ) -> None:  # fmt: skip
        """Queue a control packet at its path's port, ahead of data. `kind` is for the log."""
        frame = path.route.begin(dscp, opcode, qp, flags, psn)
        header.write(frame)
        path.route.finish(frame, None, 0, 0)
        if header.udp_length:
            path.route.restate_udp_length(frame, header.udp_length)
        frame.kind, frame.peer, frame.ev, frame.psn = kind, peer, path.ev, psn & PSN_MASK
        port: Port = self.ports[path.plane]
        port.control.push(frame)

    def log_loss(self, peer: int, path: Path, sent_at: int, now: int) -> None:
        """Record that the packet which took a path at `sent_at` is given up for lost."""
        sent_us = microseconds(sent_at)
        loss = Event(microseconds(now), "loss", peer, path.plane, path.ev, sent_us=sent_us)
        self.log.events.append(loss)


class Connection(DataSource):
    """A transport: everything between this NIC and one peer. It gives its frames to the ports."""

    def __init__(self, setup: PeerSetup, nic: Services) -> None:
        self.peer: int = setup.peer
        self.host: int = host_of(setup.addresses[16:])
        self.addresses = bytearray(setup.addresses)
        self.nic = nic
        self.parameters: Parameters = nic.parameters_for(setup)
        # Set when there may be something new to send or to wait for. The NIC clears it.
        self.needs_transmit = False
        self.timer_at = NEVER
        # For the log: the kind and timestamp of the packet that `receive` took last.
        self.received_kind = self.received_stamp = 0

    def arm(self, deadline: int) -> None:
        """Have `expire` called at `deadline`, or sooner.

        A timer is never moved later. It fires for nothing and is set again, which is cheaper.
        """
        if deadline < self.timer_at:
            self.timer_at = deadline
            self.nic.timers.push_item(deadline, self.peer, self)
            self.needs_transmit = True

    def path_sets(self) -> Sequence[Paths]:
        """The paths of each of its queue pairs."""
        raise NotImplementedError

    def post(self, write: Write, now: int) -> int:
        """Queue a WRITE. Returns the message's number on this connection."""
        raise NotImplementedError

    def post_receive(self, count: int) -> None:
        """Make room for so many immediates from the peer."""
        raise NotImplementedError

    def receive(self, packet: Packet, now: int) -> int:
        """Act on a packet from the peer. Returns what became of it, as the log names it."""
        raise NotImplementedError

    def on_notice(self, packet: Packet, now: int) -> None:
        """A switch has sent back the headers of one of our packets. By default that is ignored."""

    def set_local_ports(self, ports: int, now: int) -> None:
        """Bit i of `ports` is set while our port i works."""
        raise NotImplementedError

    def set_denied(self, evs: Collection[int], now: int) -> None:
        """Send on none of these paths. What is already in flight on them is left to arrive."""
        raise NotImplementedError

    def expire(self, now: int) -> None:
        """`timer_at` has come."""
        raise NotImplementedError
