"""What a setting changes about a run, and so whether two runs can fairly be ranked.

Runs can be ranked if they did the same work under the same faults. They may differ in policy,
which is how the work is done, and in the fabric that does it.
"""

from collections.abc import Iterator, Mapping
from fnmatch import fnmatchcase
from typing import Any, Literal

Aspect = Literal["work", "faults", "policy", "fabric", "seed", "engine", "records"]

# The first match counts. Keys are written without the numbers of a list's items.
_ASPECTS: dict[Aspect, tuple[str, ...]] = {
    "fabric": (
        "topology*", "switch.buffer", "traffic.dispatch.*_cost", "traffic.dispatch.cores",
        "costs*",
    ),
    "policy": (
        "traffic.algorithm", "traffic.chunk", "traffic.copies", "traffic.*_placement",
        "traffic.hosts", "traffic.dispatch.overlap", "traffic.dispatch.flag",
        "traffic.dispatch.even_loads", "traffic.dispatch.hop_aware",
        "traffic.dispatch.outstanding", "traffic.ntp.buckets", "traffic.nccl*", "traffic.deepep",
        "traffic.dispatch", "traffic.timeout_s", "traffic.any_torch",
    ),
    "work": ("traffic*", "ranks"),
    "faults": ("faults*",),
    "seed": ("seed",),
    "engine": ("engine*",),
    "records": (
        "description", "expect*", "time_limit", "sample_interval", "widen_samples", "packet_log",
        "payload", "pcap*",
    ),
}  # fmt: skip
UNLIKE: frozenset[Aspect] = frozenset({"work", "faults"})


def without_indexes(key: str) -> str:
    """`faults.0.rate` becomes `faults.rate`."""
    return ".".join(part for part in key.split(".") if not part.isdecimal())


def aspect_of(key: str) -> Aspect:
    """What this key of a scenario changes. A key that is not listed is policy."""
    name = without_indexes(key)
    for aspect, patterns in _ASPECTS.items():
        if any(fnmatchcase(name, pattern) for pattern in patterns):
            return aspect
    return "policy"


def flattened(value: object, key: str = "") -> Iterator[tuple[str, str]]:
    """Each value inside nested settings, as text, under its dotted key."""
    nests = isinstance(value, list) and any(isinstance(item, dict) for item in value)
    if value and (isinstance(value, dict) or nests):
        assert isinstance(value, dict | list)
        for name, item in value.items() if isinstance(value, dict) else enumerate(value):
            yield from flattened(item, f"{key}.{name}" if key else str(name))
    else:
        yield key, str(value).lower() if isinstance(value, bool) else str(value)


def derived_work(summary: Mapping[str, Any]) -> dict[str, str]:
    """The part of the work that can follow from the fabric, and so shows in no traffic key.

    A pattern has a rank on every host, and Poisson traffic offers a share of the NICs' rate.
    """
    work = {f"traffic.{n}.ranks": str(item["ranks"]) for n, item in enumerate(summary["traffic"])}
    drawn = [phase for phase in summary["phases"] if phase["name"].startswith("poisson")]
    if drawn:
        size = sum(phase["bytes"] + phase["scale_up_bytes"] for phase in drawn)
        work["traffic.poisson_bytes"] = str(size)
    return work
