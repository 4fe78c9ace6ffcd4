"""The address plan, and how a path becomes an entropy value (EV) and a segment list.

Under SRv6 the sender lists a packet's switches. Each has a 16-bit micro-segment (uSID), and a whole
path fits in one IPv6 address, from which each switch shifts its own out (MRC 9.3.5, RFC 9800).
Plane 1's path from leaf 0 over spine 3 to leaf 1's downlink 2 is `fcbb:bb01:1000:2003:1001:e002::`.

A path of more than five switches goes on in further addresses, in a segment routing header (SRH).

The numbering is our own. So is the `srh` encoding, with an address for each hop, where MRC 9.3.5
would compress them.
"""

import random
from collections.abc import Iterable, Sequence
from functools import lru_cache

from spraylab.base.entries import Prefix
from spraylab.fabric.graph import Graph
from spraylab.fabric.topology import Node, Role, Switches, Topology
from spraylab.wire.frames import Route
from spraylab.wire.framing import USIDS_PER_ADDRESS, Encoding, srh_entries

MAX_PLANES = 32  # the width of MRC's port status mask
MAX_NUMBER = 0xFFF  # of a switch in its plane, or of a downlink on its leaf

_LOCATOR = 0xFCBBBB00
_HOST_PREFIX = bytes.fromhex("fd00") + bytes(10)
_ROLE_DIGITS = {Role.LEAF: 0x1000, Role.SPINE: 0x2000, Role.CORE: 0x3000, Role.HOST: 0xE000}
_FIRST_LANE_USID = 0x4000
_FIRST_SOURCE_PORT = 0xC000
_SID_BITS = 48

_Carriers = tuple[tuple[bytes, ...], int, int]

HOSTS_PREFIX = Prefix(int.from_bytes(_HOST_PREFIX, "big") << 32, 96)


def host_address(host: int) -> bytes:
    """The NIC's own IPv6 address, the same in every plane."""
    return _HOST_PREFIX + (host + 1).to_bytes(4, "big")


def host_prefix(host: int) -> Prefix:
    """Matches one host's address, for a conventional route."""
    return Prefix(int.from_bytes(host_address(host), "big"), 128)


def host_of(address: bytes) -> int:
    """The inverse of `host_address`. Any bytes after the first 16 are ignored."""
    return int.from_bytes(address[len(_HOST_PREFIX) : 16], "big") - 1


def mac_address(node: Node) -> bytes:
    """A locally administered address that spells out the node's role, plane and number."""
    return bytes([2, _ROLE_DIGITS[node.role] >> 8, node.plane]) + node.number.to_bytes(3, "big")


def usid(topology: Topology, node: Node) -> int:
    """A node's micro-segment. A switch has another for each further parallel link into it."""
    if node.lane:
        assert isinstance(topology, Graph)
        return _FIRST_LANE_USID + topology.lane_numbers[node]
    # The last uSID names a leaf's downlink: twelve bits could not name every host.
    number = topology.downlink(node.number) if node.role is Role.HOST else node.number
    return _ROLE_DIGITS[node.role] | number


def _carrier(plane: int, usids: Iterable[int]) -> int:
    address = (_LOCATOR | plane) << 96
    for position, own in enumerate(usids):
        address |= own << 80 - 16 * position
    return address


def _carriers(plane: int, usids: Sequence[int], encoding: Encoding) -> _Carriers:
    """The segments before a path's last, the last without its downlink, and where that goes."""
    each = USIDS_PER_ADDRESS if encoding == "usid" else 1
    *full, rest = (usids[start : start + each] for start in range(0, len(usids) + 1, each))
    segments = tuple(_carrier(plane, own).to_bytes(16, "big") for own in full)
    return segments, _carrier(plane, rest), 80 - 16 * len(rest)


@lru_cache(maxsize=1 << 14)
def _clos_carriers(switches: Switches, encoding: Encoding) -> _Carriers:
    usids = [_ROLE_DIGITS[role] | number for role, _, number in switches]
    return _carriers(switches[0].plane, usids, encoding)


def sid_prefix(topology: Topology, node: Node) -> Prefix:
    """Matches every address whose next uSID is this node's. A host's names its downlink."""
    return Prefix(_carrier(node.plane, [usid(topology, node)]), _SID_BITS)


def make_ev(plane: int, choice: int) -> int:
    """The plane travels in the flow label, and the choice of path in the UDP source port."""
    return plane << 16 | _FIRST_SOURCE_PORT + choice


def split_ev(ev: int) -> tuple[int, int]:
    """The plane and the choice of path that `make_ev` was given."""
    return ev >> 16, (ev & 0xFFFF) - _FIRST_SOURCE_PORT


def _sample(rng: random.Random, choices: Sequence[int], spares: range, most: int) -> list[int]:
    """Spare paths take no more than half of the places, unless there are no others to fill them."""
    usual = choices[: len(choices) - len(spares)]
    taken = rng.sample(usual, min(most - min(len(spares), most // 2), len(usual)))
    return sorted(taken + rng.sample(spares, min(most - len(taken), len(spares))))


def draw_evs(topology: Topology, source: int, destination: int, most: int, seed: int) -> list[int]:
    """One EV for each of a connection's paths: all of them, or an equal sample of each plane's."""
    share = max(1, most // topology.planes)
    each = [topology.choices(source, destination, plane) for plane in range(topology.planes)]
    if any(len(choices) > share for choices in each):
        rng = random.Random(f"{seed} paths {source} {destination}")
        spares = (topology.spares(source, destination, p) for p in range(topology.planes))
        each = [_sample(rng, *own, share) for own in zip(each, spares, strict=True)]
    firsts = [make_ev(plane, 0) for plane in range(topology.planes)]
    return [first + n for first, choices in zip(firsts, each, strict=True) for n in choices]


def draw_source_ports(
    topology: Topology, source: int, destination: int, most: int, seed: int
) -> list[int]:
    """EVs for switches that choose the path: random source ports, for them to hash."""
    rng = random.Random(f"{seed} ports {source} {destination}")
    ports = range(0x10000 - _FIRST_SOURCE_PORT)
    count = min(len(ports), max(1, most // topology.planes))
    return [
        make_ev(plane, port)
        for plane in range(topology.planes)
        for port in rng.sample(ports, count)
    ]


def known_path(
    topology: Topology, source: int, destination: int, ev: int, encoding: Encoding
) -> list[Node]:
    """The EV's path. Where the switches choose, only its plane, ends and length are right."""
    plane, choice = split_ev(ev)
    return topology.path(source, destination, plane, 0 if encoding == "ip" else choice)


def route(
    topology: Topology, source: int, destination: int, ev: int, encoding: Encoding, udp_port: int
) -> Route:
    """The outer headers of the frames that take an EV's path."""
    return routes(topology, source, destination, [ev], encoding, udp_port)[0]


def routes(
    topology: Topology,
    source: int,
    destination: int,
    evs: Iterable[int],
    encoding: Encoding,
    udp_port: int,
) -> list[Route]:
    """A `route` for each EV. What the paths of a connection share is worked out once."""
    near, far = host_address(source), host_address(destination)
    downlink = _ROLE_DIGITS[Role.HOST] | topology.downlink(destination)
    macs = [
        mac_address(topology.leaf_of(source, plane)) + mac_address(Node(Role.HOST, plane, source))
        for plane in range(topology.planes)
    ]
    is_clos, entries = (
        topology.is_clos,
        srh_entries(encoding, topology.most_links(source, destination)),
    )
    spares = [topology.spares(source, destination, plane) for plane in range(topology.planes)]
    found = []
    for ev in evs:
        plane, choice = split_ev(ev)
        segments = []
        if encoding != "ip":
            switches = topology.switches_on(source, destination, plane, choice)
            earlier, last, shift = (
                _clos_carriers(switches, encoding)
                if is_clos
                else _carriers(plane, [usid(topology, node) for node in switches], encoding)
            )
            segments = [*earlier, (last | downlink << shift).to_bytes(16, "big")]
            # All of a connection's headers are as long as those of its longest path.
            segments += [bytes(16)] * (entries - len(segments))
        found.append(
            Route(
                macs=macs[plane],
                source=near,
                destination=far,
                segments=segments,
                ev=ev,
                udp_port=udp_port,
                is_spare=choice in spares[plane],
            )
        )
    return found
