"""htsim's `.topo` files: a fat tree of two or three tiers, in lines of a key and a number."""

import re
from typing import Any

from spraylab.base.errors import shown, suggest
from spraylab.formats.source import ContentError, Source

_HEADER = ("nodes", "tiers", "podsize")
_QUEUES = ("queue_down", "queue_up")
_NEEDED = ("downlink_speed_gbps", "radix_down", "downlink_latency_ns")
_OF_A_TIER = (*_NEEDED, "radix_up", "switch_latency_ns", "oversubscribed", "bundle", *_QUEUES)

_Numbers = dict[str, int]


def recognises(source: Source) -> bool:
    """Whether it starts with a line such as `Nodes 1024`, or else has a `.topo`'s name."""
    first = next(filter(None, map(_words, source.text_head.splitlines())), [""])
    return first[0] in _HEADER or source.name.lower().endswith(".topo")


def read(source: Source) -> tuple[dict[str, Any], list[str]]:
    """The keys of the fabric, and warnings."""
    header: _Numbers = {}
    tiers: list[_Numbers] = []
    for line, text in source.lines():
        if words := _words(text):
            with source.naming_errors(line):
                _add(words, header, tiers)
    with source.naming_errors():
        _check_whole(header, tiers)
        keys = _keys(header, tiers)
    has_queues = any(key in tier for tier in tiers for key in _QUEUES)
    return keys, ["its queue sizes are left out; set switch.buffer"] * has_queues


def _words(text: str) -> list[str]:
    return text.partition("#")[0].lower().split()


def _add(words: list[str], header: _Numbers, tiers: list[_Numbers]) -> None:
    key, value = words[0], " ".join(words[1:])
    known = ("tier", *(_OF_A_TIER if tiers else _HEADER))
    if key not in known:
        raise ContentError(f"unknown key {shown(key)}; {suggest(key[:40], known)}")
    if not re.fullmatch(r"[0-9]{1,12}", value):
        raise ContentError(f"{key} must be a whole number, not {shown(value)}")
    section = tiers[-1] if tiers else header
    if key == "tier" and int(value) != len(tiers):
        raise ContentError(f"expected Tier {len(tiers)}, since tiers go from the leaves up")
    if key in section:
        raise ContentError(f"{key} is given twice")
    if key == "tier":
        tiers.append({})
    elif int(value) or key.endswith("_ns"):
        section[key] = int(value)
    else:
        raise ContentError(f"{key} cannot be 0")


def _check_whole(header: _Numbers, tiers: list[_Numbers]) -> None:
    missing = [key for key in _HEADER if key not in header]
    for number, tier in enumerate(tiers):
        needed = [*_NEEDED, *["radix_up"] * (number + 1 < header.get("tiers", 0))]
        missing += [f"{key} in Tier {number}" for key in needed if key not in tier]
    if missing:
        raise ContentError(f"it lacks {missing[0]}; is it truncated?")
    if header["tiers"] not in (2, 3) or header["tiers"] != len(tiers):
        raise ContentError(
            f"it says Tiers {header['tiers']} and describes {len(tiers)}; both must be 2 or 3"
        )


def _whole(number: int, divisor: int, what: str) -> int:
    if number % divisor:
        raise ContentError(f"{what} must be a whole number, and it is {number}/{divisor}")
    return number // divisor


def _keys(header: _Numbers, tiers: list[_Numbers]) -> dict[str, Any]:
    leaf, spine, *cores = tiers
    hosts, bundles = header["nodes"], [tier.get("bundle", 1) for tier in tiers]
    pods = _whole(hosts, header["podsize"], "Nodes/Podsize")
    leaves = _whole(header["podsize"], leaf["radix_down"], "Podsize/Radix_Down")
    spines = _whole(leaf["radix_up"], bundles[1], "Radix_Up/Bundle")
    if bundles[0] > 1 or (pods > 1 and not cores):
        raise ContentError("a host has one link, and a fabric of two tiers is one pod")
    for number, below in enumerate([leaves, pods][: len(tiers) - 1], 1):
        if tiers[number]["radix_down"] != below * bundles[number]:
            raise ContentError(
                f"Tier {number} has Radix_Down {tiers[number]['radix_down']}, but the other "
                f"figures give it {below * bundles[number]} links down"
            )
    keys: dict[str, Any] = {"hosts": hosts, "hosts_per_leaf": leaf["radix_down"], "spines": spines}
    keys |= {f"link_{key}": value for key, value in _links(leaf).items() if key != "parallel"}
    if cores:
        each = _whole(spine["radix_up"], bundles[2], "Radix_Up/Bundle")
        keys |= {"leaves_per_pod": leaves, "cores": spines * each}
    for key, tier in zip(("uplinks", "core_links"), tiers[1:], strict=False):
        if _links(tier) != _links(leaf):
            keys[key] = _links(tier)
    if any(latencies := [tier.get("switch_latency_ns", 0) for tier in tiers]):
        keys["switch_latency"] = [f"{latency}ns" for latency in latencies]
    return keys


def _links(tier: _Numbers) -> dict[str, Any]:
    return {
        "rate": f"{tier['downlink_speed_gbps']}Gbps",
        "delay": f"{tier['downlink_latency_ns']}ns",
        "parallel": tier.get("bundle", 1),
    }
