"""All that the rest of spraylab needs to know about a transport."""

from collections.abc import Callable
from dataclasses import dataclass

from spraylab.nic.config import NicConfig, PeerSetup
from spraylab.nic.connection import Connection, Services
from spraylab.wire.framing import HeaderSizes


@dataclass(frozen=True, kw_only=True)
class Transport:
    """A protocol, its sizes on the wire, and the defaults that suit it."""

    name: str
    # How the report introduces it to a newcomer.
    story: str
    connection: Callable[[PeerSetup, Services], Connection]
    headers: HeaderSizes
    # The bundled plug-ins that it uses by default, and the class of its congestion plug-ins.
    selector: str
    congestion: str
    loss_detector: str
    congestion_base: type
    # The keys of `nic` that no other transport reads.
    nic_keys: tuple[str, ...]
    # Whether switches run PFC by default, and whether it can use a trimmed packet.
    lossless: bool
    takes_trims: bool
    # Where ECN marking begins and ends, in one port's bandwidth-delay products, the chance of a
    # mark at the end, and whether a leaf marks on its way to a host.
    ecn_range: tuple[float, float]
    ecn_probability: float
    last_hop_ecn: bool
    # Whether a timestamp tells each transmission of a packet from the others.
    has_timestamps: bool
    # Whether its receiver echoes what switches write into a packet.
    takes_tags: bool = False
    # The fewest paths that a connection needs, whatever `nic.paths` says.
    least_paths: Callable[[NicConfig], int] = lambda _: 1
    # How many parts of a connection fail over apart. A message's is its number modulo this.
    separate_queue_pairs: Callable[[NicConfig], int] = lambda _: 1
