"""A GPU's link to the others of its node. This is a model of bandwidth and latency, not packets.

The link sends one copy at a time and receives one at a time, each at its full rate, first come
first served. The switch between the GPUs never blocks or loses anything.
"""

from typing import NamedTuple

from spraylab.base.time import picoseconds, wire_time
from spraylab.fabric.topology import Topology
from spraylab.formats.units import bytes_per_us


class Copy(NamedTuple):
    """A message between two GPUs of one node, which never touches the fabric."""

    source: int
    destination: int
    number: int
    size: int
    # When its first byte reaches the destination.
    arrival: int
    # How long it keeps a link busy.
    duration: int
    # Only a live rank's copy has these.
    label: int = 0
    data: bytes = b""


class ScaleUpLink:
    """One GPU's end of the scale-up network, such as NVLink. Times are picoseconds."""

    def __init__(self, host: int, topology: Topology) -> None:
        self._host = host
        self._rate = bytes_per_us(topology.scale_up_rate)
        self._latency = picoseconds(topology.scale_up_latency)
        self._sent_until = self._received_until = 0
        # For the engine to carry to their destinations.
        self.outbox: list[Copy] = []

    def send(
        self,
        peer: int,
        number: int,
        size: int,
        share: float,
        now: int,
        label: int = 0,
        data: bytes = b"",
    ) -> int:
        """Put a copy in `outbox`, at a share of the rate. Returns when it will have left."""
        start, duration = max(now, self._sent_until), wire_time(size, self._rate * share)
        arrival = start + self._latency
        self.outbox.append(Copy(self._host, peer, number, size, arrival, duration, label, data))
        self._sent_until = start + duration
        return self._sent_until

    def receive(self, copy: Copy) -> int:
        """Call in order of arrival. Returns when the last byte will be in."""
        self._received_until = max(copy.arrival, self._received_until) + copy.duration
        return self._received_until
