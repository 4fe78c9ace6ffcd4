"""How NCCL 2.23 chooses an algorithm, a protocol and channels, on Hopper GPUs.

It predicts each combination's time from fixed tables, and takes the least. The tables here are
those of its `graph/tuning.cc`. They only choose: no time in a run comes from them.
"""

import math
from itertools import product
from typing import NamedTuple

from spraylab.workload import collectives
from spraylab.workload.kernels.kernel import Site
from spraylab.workload.work import Call, Protocol, Shape, Tuning

MOST_CHANNELS = 64
NODE_CHANNELS = 16
PROTOCOLS: tuple[Protocol, ...] = ("ll", "ll128", "simple")
# Rates are bytes a microsecond, so this is 1 GB/s.
_GB = 1e3


class Choice(NamedTuple):
    """A `Tuning` with nothing left open."""

    algorithm: Shape
    protocol: Protocol
    channels: int


# Microseconds, for each protocol: once, for a hop in a node, and for one between nodes.
_BASE = {"tree": (6.8, 14, 8.4), "ring": (6.6, 14, 8.4)}
_LOCAL = {"tree": (0.6, 1.25, 4), "ring": (0.6, 1.9, 3.4)}
_NETWORK = {"tree": (5, 8.5, 14), "ring": (2.7, 4, 14)}
_POST = (1, 1, 3)
# GB/s on one node, two, and more: for LL in all, and for the others on each channel found.
_LL_LIMIT = (141, 39, 20.4)
_TREE_LIMIT = (38.7, 41.4, 36)
_TREE_LL128_LIMIT = (36.7, 36.7, 29)
_RING_LL128_LIMIT = 36.7
# Tenths of its bandwidth that a tree reaches at 64 bytes, 128, and so on.
_TREE_TENTHS = (
    (10, 10, 10, 10, 9, 8, 7, 7, 7, 7, 6, 5, 4, 4, 5, 6, 7, 8, 9, 10, 10, 10, 10),
    (10, 10, 10, 10, 10, 9, 8, 8, 8, 7, 6, 6, 6, 6, 6, 6, 8, 9, 9, 9, 9, 10, 10),
    (9, 9, 9, 9, 9, 9, 9, 8, 7, 6, 6, 5, 5, 5, 5, 6, 7, 8, 7, 7, 8, 9, 9),
)
# A channel is used only if it gets so many bytes.
_LEAST_SHARE = {"ll": 512 * 8, "ll128": 640 * 8, "simple": 512 * 64}


def channels_of(site: Site) -> int:
    """How many a group has: enough to fill its NICs, then doubled."""
    if len(site.members) == 1:
        return NODE_CHANNELS
    per_nic = math.ceil(site.nic_rate / (50 * _GB))
    found = min(map(len, site.members)) * per_nic
    is_split = found <= 4 and site.nic_rate / per_nic > 25 * _GB
    return min(MOST_CHANNELS, found * (4 if is_split else 2) * site.costs.channel_factor)


def choose(call: Call, site: Site, given: Tuning) -> Choice:
    """For any call but those of sends and receives. `given.channels` is the most to use."""
    is_all_reduce = call.kind in ("all_reduce", "barrier")
    shapes: list[Shape] = ["tree", "ring"]
    shapes = ([given.algorithm] if given.algorithm else shapes) if is_all_reduce else ["ring"]
    protocols = [own for own in PROTOCOLS if own != "ll128" or site.costs.ll128]
    size, most = collectives.array_bytes(call), given.channels or channels_of(site)
    shape, protocol = min(
        product(shapes, [given.protocol] if given.protocol else protocols),
        key=lambda pair: _predicted(call, site, Choice(pair[0], pair[1], most), is_all_reduce),
    )
    least = _LEAST_SHARE[protocol] * (len(site.nodes) if (shape, protocol) == ("ring", "ll") else 1)
    return Choice(shape, protocol, max(1, min(most, size // least)))


def _predicted(call: Call, site: Site, choice: Choice, is_all_reduce: bool) -> float:
    shape, protocol, channels = choice
    ranks, nodes, own = len(site.nodes), len(site.members), PROTOCOLS.index(protocol)
    size, rate = collectives.array_bytes(call), _bus_rate(site, choice)
    latency, local = _BASE[shape][own], _LOCAL[shape][own]
    network = _NETWORK["tree" if ranks == nodes else shape][own]
    if shape == "tree":
        latency += 2 * ((ranks // nodes - 1) * local + (nodes.bit_length() - 1) * network)
        tenths = dict(enumerate(_TREE_TENTHS[own], 1)).get((size >> 6).bit_length(), 10)
        return latency + 2 * size / (rate * tenths / 10)
    if call.kind in ("broadcast", "reduce"):
        return latency + (network if nodes > 1 else local) + size / rate
    rounds = 2 if is_all_reduce else 1
    local = max(local, _POST[own]) if nodes > 1 else local
    latency += rounds * ((ranks - nodes) * local + (nodes - 1) * network)
    if is_all_reduce and protocol == "simple" and nodes > 1 and size >= 64 * channels * ranks:
        latency *= 1.4
    return latency + size * rounds * (ranks - 1) / ranks / rate


def _bus_rate(site: Site, choice: Choice) -> float:
    shape, protocol, channels = choice
    nodes, found = len(site.members), max(1, channels // 2)
    scale = min(nodes, 3) - 1
    # The shares of the links' rates that NCCL's search counts on.
    rate = 0.8 * site.scale_up_rate
    if nodes > 1:
        # In a tree of two nodes, a NIC carries half of what it does in a larger one.
        spare = 2 if (shape, nodes) == ("tree", 2) else 1
        rate = min(rate, 0.96 * spare * site.nic_rate * min(map(len, site.members)))
    if shape == "tree":
        rate = min(0.92 * rate, found * _TREE_LIMIT[scale] * _GB)
    if protocol == "ll":
        return min(rate / (3.8 if shape == "tree" else 2), _LL_LIMIT[scale] * _GB)
    if protocol == "ll128" and shape == "tree":
        return min(rate * (120 / 128 if scale else 7 / 9), found * _TREE_LL128_LIMIT[scale] * _GB)
    return min(0.92 * rate, found * _RING_LL128_LIMIT * _GB) if protocol == "ll128" else rate
