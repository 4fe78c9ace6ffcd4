"""Sends and receives the messages of a host's live ranks, with their bytes.

A receiver must know what a message is for. A header would make every message longer, so that is
said by a label, which is the address that its WRITE starts at. The key and the immediate both hold
its number among the live messages between the two hosts.
"""

from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cache
from typing import NamedTuple

from spraylab.base.host_log import HostLog
from spraylab.base.records import Event
from spraylab.base.time import microseconds
from spraylab.fabric import addresses
from spraylab.fabric.topology import Topology, host_name
from spraylab.host.live.calls import Contents
from spraylab.host.scale_up import Copy, ScaleUpLink
from spraylab.host.waiting import Action
from spraylab.nic.nic import Nic
from spraylab.nic.verbs import ImmediateReceived, Memory, Write, WriteDone
from spraylab.wire.buffer import Payload
from spraylab.wire.frames import Packet, address_key
from spraylab.workload.program import LIVE

# An empty WRITE touches no address, so an empty message is sent as one byte, with this bit set.
_IS_EMPTY = LIVE >> 1
# More than a run can use up, since a live rank takes whatever comes.
_RECEIVES = 1 << 60


class Letter(NamedTuple):
    """A message, as its sender hands it over."""

    peer: int
    label: int
    contents: Contents
    phase: int
    # Bytes that a kernel adds after the contents.
    flags: int = 0
    # How much of the scale-up link's rate it gets.
    share: float = 1.0


class IncompleteError(Exception):
    """The NIC has announced a message that is not all in memory."""


class _Source(Payload):
    def __init__(self, data: bytes) -> None:
        self._data = data

    def read(self, offset: int, size: int, target: bytearray, at: int) -> None:
        target[at : at + size] = self._data[offset : offset + size].ljust(size, b"\0")


@dataclass(slots=True)
class _Arriving:
    # By address. A packet of zeros is kept as an empty one.
    packets: dict[int, bytes] = field(default_factory=dict)
    size: int = 0

    def join(self) -> tuple[int, bytes]:
        """Its label, and its bytes up to the last packet that was not all zeros."""
        start, data = min(self.packets), bytearray()
        for address in sorted(self.packets):
            if packet := self.packets[address]:
                data += bytes(max(0, address - start - len(data))) + packet
        return start, bytes(data)


@cache
def _key_of(host: int) -> int:
    return address_key(addresses.host_address(host))


class Mailbox(Memory):
    """`deliver` is given each message that arrives: its sender's host, its label, and its bytes."""

    def __init__(
        self,
        host: int,
        topology: Topology,
        nic: Nic,
        connect: Callable[[int, int], None],
        link: ScaleUpLink,
        log: HostLog,
        deliver: Callable[[int, int, Contents], None],
    ) -> None:
        self._host = host
        self._topology = topology
        self._nic = nic
        self._connect = connect
        self._connected: set[int] = set()
        nic.on_stranger = self._accept
        self._link = link
        self._log = log
        self._deliver = deliver
        # By the end of each peer's address.
        self._peers: dict[int, int] = {}
        self._sent: Counter[int] = Counter()
        self._arriving: dict[tuple[int, int], _Arriving] = {}
        # By peer and the NIC's number: whom to tell when a WRITE ends, and of any failure.
        self.writes: dict[tuple[int, int], tuple[Action, Callable[[str], None]]] = {}

    def admit(self, peer: int, is_late: bool, now: int) -> None:
        """Let a host write here. If it `is_late`, the first message either way connects the two."""
        if not self._topology.share_node(self._host, peer):
            self._peers[_key_of(peer)] = peer
            if not is_late:
                self._open(peer, now)

    def _open(self, peer: int, now: int) -> None:
        if peer not in self._connected:
            self._connected.add(peer)
            self._connect(peer, now)
            self._nic.post_receive(peer, _RECEIVES)

    def _accept(self, key: int, now: int) -> None:
        if key in self._peers:
            self._open(self._peers[key], now)

    def send(
        self, letter: Letter, now: int, on_sent: Action, on_failure: Callable[[str], None]
    ) -> int | None:
        """Inside a node it calls neither action, and returns when the copy will have left."""
        peer, label, (size, data), _, flags, share = letter
        number = LIVE | self._sent[peer] % _IS_EMPTY
        self._sent[peer] += 1
        if self._topology.share_node(self._host, peer):
            self._note_posted("copy_posted", number, letter, flags, now)
            return self._link.send(peer, number, size + flags, share, now, label, data)
        self._open(peer, now)
        number |= 0 if size + flags else _IS_EMPTY
        write = Write(size + flags or 1, _Source(data), label, number, number)
        message = self._nic.post_write(peer, write, now)
        self.writes[peer, message] = on_sent, on_failure
        self._note_posted("write_posted", message, letter, flags, now)
        return None

    def place(self, key: int, address: int, packet: Packet) -> bool:
        if (source := self._peers.get(packet.source_key())) is None:
            return False
        if (arriving := self._arriving.get((source, key))) is None:
            arriving = self._arriving[source, key] = _Arriving()
        body, counters = packet.body(), self._log.counters
        if address in arriving.packets:
            counters.bytes_placed_twice += len(body)
            return True
        arriving.packets[address] = b"" if body == bytes(len(body)) else body
        arriving.size += len(body)
        counters.bytes_delivered += 0 if key & _IS_EMPTY else len(body)
        return True

    def on_immediate(self, received: ImmediateReceived, now: int) -> None:
        """Raises IncompleteError."""
        source, message, number, size = received
        arriving = self._arriving.pop((source, number), None)
        if arriving is None or arriving.size != size:
            raise IncompleteError(
                f"was told of a message from {host_name(source)} that had not all arrived"
            )
        self._note("write_received", source, message, now)
        label, data = arriving.join()
        self._deliver(source, label, Contents(0 if number & _IS_EMPTY else size, data))

    def on_copy(self, copy: Copy, now: int) -> None:
        """All of it has come over the scale-up link."""
        self._note("copy_received", copy.source, copy.number, now)
        self._deliver(copy.source, copy.label, Contents(copy.size, copy.data))

    def on_write_done(self, done: WriteDone, now: int) -> None:
        """One of `writes` has ended."""
        on_sent, on_failure = self.writes.pop((done.peer, done.message))
        if done.failure is None:
            self._note("write_acknowledged", done.peer, done.message, now)
            on_sent()
        else:
            on_failure(f"could not write to {host_name(done.peer)}: {done.failure.value}")

    def _note(self, kind: str, peer: int, message: int, now: int) -> None:
        self._log.events.append(Event(microseconds(now), kind, peer, message=message))

    def _note_posted(self, kind: str, message: int, letter: Letter, flags: int, now: int) -> None:
        event = Event(microseconds(now), kind, letter.peer, phase=letter.phase, message=message)
        self._log.events.append(event._replace(bytes=letter.contents.size, value=flags or None))
