"""How close the default costs come to times that were measured on real clusters.

The measurements are their publishers': those of the MI355X from prasad-nair-amd/alibaba, DeepSeek's
for DeepEP (deepseek-ai/DeepEP), and a user's for 1,024 H100s (NVIDIA/nccl-tests).
"""

from collections.abc import Iterable, Sequence
from statistics import median
from typing import Any

from benchmarks.results import Options, Result, Table, progress
from spraylab import api
from spraylab.engines.running import simulated_summary
from spraylab.experiment.experiment import Experiment
from spraylab.workload.models import PRESETS, fp8_bytes

KIB, MIB = 2**10, 2**20
SIZES = (KIB, 64 * KIB, MIB, 4 * MIB, 16 * MIB, 128 * MIB, 1024 * MIB)
# Microseconds at each of those sizes, on two nodes.
MI355X = {
    "all-reduce": (42.14, 49.99, 69.03, 88.58, 177.14, 860.65, 5302.0),
    "all-to-all": (37.45, 36.97, 54.99, 87.84, 223.32, 1449.19, 11253.5),
}
# By ranks, for a dispatch and a combine: microseconds, and for the normal mode GB/s.
LOW_LATENCY = {16: (118, 195), 32: (155, 273), 64: (173, 314), 128: (192, 369), 256: (194, 360)}
NORMAL = {16: (43, 43), 32: (58, 57), 64: (51, 50)}
H800_NVLINK = "1600Gbps"
# Microseconds for an AllReduce of so many GiB, by a ring with LL128 on 32 channels.
H100S = {1: 19355, 2: 20218, 4: 25377, 8: 47078}

# What it is, and the measured and simulated figures.
Row = tuple[str, float, float]


def _phases(hosts: int, traffic: dict[str, Any], **topology: object) -> list[dict[str, Any]]:
    progress(f"{traffic['pattern']} on {hosts} ranks")
    settings = {"topology.hosts": hosts, "traffic": traffic | {"align": "1s"}, "packet_log": False}
    settings |= {f"topology.{key}": value for key, value in topology.items()}
    scenario = api.load_scenario("nccl", settings | {"expect": {}})
    return list(simulated_summary(Experiment(scenario))["phases"])


def mi355x(count: int) -> list[Row]:
    """The first `count` sizes of each collective."""
    rows = []
    for pattern, times in MI355X.items():
        phases = _phases(
            16, {"pattern": pattern, "algorithm": "nccl", "sizes": list(SIZES[:count])}
        )
        rows += [
            (f"{pattern}, {size // KIB:,} KiB", time, phase["replayed_us"])
            for size, time, phase in zip(SIZES, times, phases, strict=False)
        ]
    return rows


def low_latency(sizes: Iterable[int]) -> list[Row]:
    """On each of these numbers of ranks."""
    traffic = {"pattern": "moe", "deepep": "low-latency"}
    return [
        (f"{phase['name'].split()[-1]}, {ranks} ranks", time, phase["replayed_us"])
        for ranks in sizes
        for time, phase in zip(
            LOW_LATENCY[ranks], _phases(ranks, traffic, scale_up_rate=H800_NVLINK), strict=True
        )
    ]


def normal(sizes: Iterable[int]) -> list[Row]:
    """As DeepEP counts: a token's data, once for each of its nodes, its own too."""
    model, rows = PRESETS["deepseek-v3"], list[Row]()
    for ranks in sizes:
        nodes = ranks // 8
        traffic = {"pattern": "moe", "deepep": "normal", "batch": 4096, "expert_groups": nodes}
        phases = _phases(ranks, traffic, scale_up_rate=H800_NVLINK)
        # A token is as likely to go to its own node as to any other.
        copies = phases[0]["bytes"] / (phases[0]["size"] / 4096) / ranks * nodes / (nodes - 1)
        data = fp8_bytes(model.hidden_size), model.combine_bytes
        rows += [
            (
                f"{own['name'].split()[-1]}, {ranks} ranks",
                rate,
                copies * size / own["replayed_us"] / 1e3,
            )
            for rate, size, own in zip(NORMAL[ranks], data, phases, strict=True)
        ]
    return rows


def h100s() -> list[Row]:
    """A step of a ring is the same on any number of nodes, so 64 ranks stand for the 1,024."""
    forced = {"algorithm": "ring", "protocol": "ll128", "channels": 32}
    sizes = [64 * MIB * size for size in H100S]
    phases = _phases(64, {"pattern": "all-reduce", "nccl": forced, "sizes": sizes})
    return [
        (f"{size} GiB", time / (2 * 1023), phase["replayed_us"] / phase["steps"])
        for (size, time), phase in zip(H100S.items(), phases, strict=True)
    ]


def median_error(rows: Sequence[Row]) -> float:
    """Of the simulated figures, as a share of the measured ones."""
    return median(abs(ours / theirs - 1) for _, theirs, ours in rows)


def run(options: Options) -> Result:
    """With `--quick`, only the smaller cases."""
    quick = options.quick
    found = {
        "Two MI355X nodes, µs": mi355x(4 if quick else len(SIZES)),
        "DeepEP's low-latency mode, µs": low_latency([16] if quick else LOW_LATENCY),
        "DeepEP's normal mode, GB/s": normal([16] if quick else NORMAL),
    } | ({} if quick else {"1,024 H100s, µs for a step of the ring": h100s()})
    tables = [
        Table(
            f"{title}: median error {median_error(rows):.1%}",
            ["", "Measured", "Simulated", "Error"],
            [[name, f"{a:,.1f}", f"{b:,.1f}", f"{b / a - 1:+.1%}"] for name, a, b in rows],
        )
        for title, rows in found.items()
    ]
    return Result(["Default costs, on the topology `nodes`."], tables, found)
