"""All the RoCE queue pairs to one peer. Each message is striped over them, or given whole to one.

Stripes go to the queue pairs in turn, and only a message's last has its immediate. So the receiver
finds each message whole by taking finished WRITEs in the same turn. A whole message is a single
stripe. NCCL has both ways, and chooses by NCCL_IB_SPLIT_DATA_ON_QPS.
"""

from collections.abc import Collection, Sequence
from dataclasses import replace

from spraylab.base import records
from spraylab.base.primitives.int_map import IntMap
from spraylab.base.records import Event
from spraylab.base.time import NEVER, microseconds
from spraylab.nic.config import PeerSetup
from spraylab.nic.connection import Connection, Services
from spraylab.nic.paths import Paths
from spraylab.nic.roce.queue_pair import QueuePair
from spraylab.nic.verbs import Failure, ImmediateReceived, ReceiveFailed, Write, WriteDone
from spraylab.wire import roce
from spraylab.wire.frames import BadFrameError, Packet
from spraylab.wire.mrc import NO_IMMEDIATE


class RoceConnection(Connection):
    """Has `nic.queue_pairs` queue pairs on each port. If one fails, they all do."""

    def __init__(self, setup: PeerSetup, nic: Services) -> None:
        super().__init__(setup, nic)
        setups = _split(setup, len(nic.ports), nic.config.queue_pairs)
        self._pairs = [QueuePair(own, self, self._on_stripe_done) for own in setups]
        self._by_number: IntMap[QueuePair] = IntMap()
        for own, pair in zip(setups, self._pairs, strict=True):
            self._by_number.put(own.local_qp, pair)
        self._most_stripes: int = len(self._pairs) if nic.config.striping else 1
        self._cut_off_at = NEVER
        self._failure: Failure | None = None

        self._send_turn = self._posted = self._finished = 0
        # For each unfinished message, how many of its stripes are unacknowledged.
        self._stripes_left: dict[int, int] = {}
        self._receive_turn = self._received = self._received_bytes = self._receives = 0

    def path_sets(self) -> Sequence[Paths]:
        return [pair.paths for pair in self._pairs]

    def post_receive(self, count: int) -> None:
        self._receives += count

    def post(self, write: Write, now: int) -> int:
        if write.immediate is None:
            raise ValueError("a striped message needs an immediate, to mark its end")
        number = self._posted
        self._posted += 1
        if self._failure is not None:
            self.nic.completions.push(WriteDone(self.peer, number, self._failure))
            return number
        mtu = self.nic.parameters.mtu
        packets = max(1, -(-write.size // mtu))
        count = self._stripes_left[number] = min(packets, self._most_stripes)
        for index in range(count):
            start: int = packets * index // count * mtu
            end: int = min(write.size, packets * (index + 1) // count * mtu)
            immediate = write.immediate if index == count - 1 else None
            stripe = Write(end - start, write.payload, write.address + start, write.key, immediate)
            pair: QueuePair = self._pairs[self._send_turn]
            self._send_turn = (self._send_turn + 1) % len(self._pairs)
            pair.requester.post(stripe, number, start)
            pair.schedule(now)
        self._watch_denials(now)
        return number

    def _on_stripe_done(self, message: int) -> None:
        if self._failure is None:
            self._stripes_left[message] -= 1
        while self._stripes_left.get(self._finished) == 0:
            del self._stripes_left[self._finished]
            self.nic.completions.push(WriteDone(self.peer, self._finished))
            self._finished += 1

    def receive(self, packet: Packet, now: int) -> int:
        pair: QueuePair | None = self._by_number.get(packet.qp)
        if pair is None:
            raise BadFrameError("unknown queue pair")
        if packet.trimmed:
            raise BadFrameError("trimmed RoCE packet")
        if roce.WRITE_FIRST <= packet.opcode <= roce.WRITE_ONLY_IMMEDIATE:
            fate = pair.responder.on_write(packet, now)
            self._collect(now)
            self.needs_transmit |= pair.port.control.count > 0
            self.received_kind, self.received_stamp = records.DATA, packet.flags & roce.COPY_TAG
            return fate
        self.received_kind = pair.on_feedback(packet, now)
        if pair.failure:
            self._fail(pair.failure, pair, now)
        pair.schedule(now)
        self.needs_transmit = True
        return records.RECEIVED

    def _collect(self, now: int) -> None:
        while True:
            pair: QueuePair = self._pairs[self._receive_turn]
            if not pair.responder.finished.count:
                return
            size, immediate = pair.responder.finished.pop()
            self._receive_turn = (self._receive_turn + 1) % len(self._pairs)
            self._received_bytes += size
            if immediate == NO_IMMEDIATE or self._failure:
                continue
            if not self._receives:
                self._fail(Failure.NO_RECEIVE_POSTED, pair, now)
                continue
            self._receives -= 1
            self.nic.completions.push(
                ImmediateReceived(self.peer, self._received, immediate, self._received_bytes)
            )
            self._received, self._received_bytes = self._received + 1, 0

    def set_local_ports(self, ports: int, now: int) -> None:
        for pair in self._pairs:
            pair.paths.set_planes(ports)
            if not ports >> pair.port.plane & 1:
                self._fail(Failure.LINK_DOWN, pair, now)

    def set_denied(self, evs: Collection[int], now: int) -> None:
        for pair in self._pairs:
            pair.paths.set_denied(evs, microseconds(now))
            pair.schedule(now)
        self._watch_denials(now)

    def _stranded(self) -> QueuePair | None:
        """A queue pair that has work and no path."""
        pair: QueuePair
        for pair in self._pairs:
            if pair.requester.posted.count and not any(pair.paths.active):
                return pair
        return None

    def _watch_denials(self, now: int) -> None:
        limit = now + self.parameters.retry_span
        self._cut_off_at = min(self._cut_off_at, limit) if self._stranded() else NEVER
        self.arm(self._cut_off_at)

    def expire(self, now: int) -> None:
        pair: QueuePair
        if self._failure:
            return
        self.timer_at = NEVER
        for pair in self._pairs:
            pair.expire(now)
            if pair.failure:
                self._fail(pair.failure, pair, now)
                return
        if now >= self._cut_off_at and (stranded := self._stranded()):
            self._fail(Failure.NO_USABLE_PATH, stranded, now)
        elif self._cut_off_at != NEVER:
            self._watch_denials(now)

    def _fail(self, failure: Failure, cause: QueuePair, now: int) -> None:
        """One queue pair's error ends them all, since every message needs each."""
        if self._failure is not None:
            return
        self._failure = failure
        event = Event(
            microseconds(now), "qp_failed", self.peer, cause.port.plane, detail=failure.value
        )
        self.nic.log.events.append(event)
        for pair in self._pairs:
            pair.failure = failure
            pair.schedule(now)
        for message in self._stripes_left:
            self.nic.completions.push(WriteDone(self.peer, message, failure))
        self._stripes_left.clear()
        if self._receives:
            self.nic.completions.push(ReceiveFailed(self.peer, failure))


def _split(setup: PeerSetup, planes: int, per_port: int) -> list[PeerSetup]:
    """Neighbouring queue pairs are on different ports. Those of one port share out its paths."""
    count = planes * per_port
    by_plane = [[route for route in setup.routes if route.plane == p] for p in range(planes)]
    setups = []
    for index in range(count):
        turn, plane = divmod(index, planes)
        routes = by_plane[plane]
        own = routes[turn::per_port] or [routes[turn % len(routes)]]
        setups.append(replace(setup.queue_pair(index, count), routes=own))
    return setups
