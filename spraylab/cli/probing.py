"""The packets that the prompt's `pingall`, `trace` and `send` send, and what they show."""

import itertools
from collections import defaultdict
from collections.abc import Sequence
from ipaddress import IPv6Address
from typing import Any

from scapy.layers import inet, inet6, l2
from scapy.packet import Packet, Raw

from spraylab import layers
from spraylab.base.errors import SpraylabError
from spraylab.engines.emulate.network import MTU
from spraylab.engines.emulate.session import LinkFrame
from spraylab.experiment.defaults import Settings
from spraylab.fabric import addresses
from spraylab.fabric.names import find_host
from spraylab.fabric.topology import Node, Role, Topology, host_name, link_name
from spraylab.report.text import Listing
from spraylab.wire.frames import DSCP_CONTROL

_DISCARD_PORT = 9
_MOST_PINGS = 4000

# Source, destination, plane and path.
Ping = tuple[int, int, int, int]


def ping_frame(settings: Settings, ping: Ping, udp_port: int = _DISCARD_PORT) -> bytes:
    """An empty control frame for one path. By default it is to a port that no NIC listens on."""
    source, destination, plane, path = ping
    paths = settings.topology.choices(source, destination, plane)
    if source == destination or not 0 <= path <= paths[-1]:
        raise SpraylabError(f"name two hosts, and one of their paths from 0 to {paths[-1]}")
    if path not in paths:
        raise SpraylabError(f"path {path} would cross one of topology.missing_links")
    ev, encoding = addresses.make_ev(plane, path), settings.framing.encoding
    route = addresses.route(settings.topology, source, destination, ev, encoding, udp_port)
    return route.build(DSCP_CONTROL, 0, 0, 0, 0, b"")


def every_ping(topology: Topology) -> list[Ping]:
    """Over every path, or on a large fabric over one of each plane's."""
    pairs = list(itertools.permutations(range(topology.hosts), 2))
    few = topology.planes * sum(topology.paths_per_plane(*pair) for pair in pairs) <= _MOST_PINGS
    pings = []
    for pair, plane in itertools.product(pairs, range(topology.planes)):
        paths = topology.choices(*pair, plane)
        pings += [(*pair, plane, n) for n in (paths if few else [paths[sum(pair) % len(paths)]])]
    return pings


def ping_listing(pings: Sequence[Ping], arrivals: Sequence[LinkFrame | None]) -> Listing:
    """For each sender and plane, how many of its pings reached the right host."""
    cells: dict[int, dict[int, list[bool]]] = defaultdict(lambda: defaultdict(list))
    for (source, destination, plane, _), arrival in zip(pings, arrivals, strict=True):
        cells[source][plane].append(bool(arrival and arrival.link[1].number == destination))
    rows = [[host_name(host), *map(_score, row.values())] for host, row in cells.items()]
    lost = sum(own.count(False) for row in cells.values() for own in row.values())
    title = f"{len(pings) - lost} of {len(pings)} arrived"
    return Listing(title, ["from", *(f"plane {plane}" for plane in cells[0])], rows)


def _score(arrived: list[bool]) -> str:
    return f"{sum(arrived)}/{len(arrived)}" + " LOST" * (not all(arrived))


def trace_listing(seen: Sequence[LinkFrame]) -> Listing:
    """A row for each link that one frame crossed, under a title that says where it ended."""
    rows = []
    for link, frame in seen:
        packet = l2.Ether(frame)
        ip, srh = packet.getlayer(inet6.IPv6), packet.getlayer(inet6.IPv6ExtHdrSegmentRouting)
        fields: list[Any] = [None] * 3 if ip is None else [ip.dst, ip.hlim, ip.tc >> 2]
        if srh:
            fields[0] += f" ({srh.segleft} left)"
        rows.append([link_name(link), *fields, len(frame)])
    if not seen:
        title = "Never left its host"
    else:
        last = seen[-1].link[1]
        title = f"Arrived at {last}" if last.role is Role.HOST else f"Lost at {last}"
    return Listing(title, ["link", "destination", "hop limit", "DSCP", "bytes"], rows)


def user_frame(settings: Settings, port: Node, expression: str) -> bytes:
    """Evaluates the user's own Python, as Mininet's `py` does."""

    def to(host: str, path: int = 0) -> Packet:
        """The headers down to UDP, for one path to a host."""
        ping = port.number, find_host(settings.topology, host), port.plane, path
        packet = l2.Ether(ping_frame(settings, ping, settings.nic.udp_port)).payload
        packet[inet.UDP].remove_payload()
        for layer in packet.iterpayloads():
            for name in {"plen", "len"} & layer.fields.keys():
                delattr(layer, name)
        return packet

    scope: dict[str, Any] = {**vars(inet), **vars(inet6), "Ether": l2.Ether, "Raw": Raw, "to": to}
    scope |= {name: getattr(layers, name) for name in layers.__all__}
    # Given in full, since Scapy would otherwise look for a neighbour.
    ethernet = l2.Ether(src="02:00:00:00:00:00", dst="02:00:00:00:00:00")
    try:
        packet = eval(expression, scope)
        for layer in packet.iterpayloads():
            if isinstance(layer, inet6.IPv6) and "src" not in layer.fields:
                layer.src = str(IPv6Address(addresses.host_address(port.number)))
        frame = bytes(ethernet / (packet.payload if isinstance(packet, l2.Ether) else packet))
    except Exception as error:
        raise SpraylabError(f"that is no Scapy packet: {type(error).__name__}: {error}") from None
    if len(frame) > MTU:
        raise SpraylabError(f"that is {len(frame)} bytes, and a link carries {MTU}")
    return frame
