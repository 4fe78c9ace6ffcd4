"""How soon each loss detector repairs a fault, and how often it cries wolf where there is none."""

import tempfile
from collections.abc import Iterator
from typing import Any

from benchmarks.results import Options, Result, Table, progress
from spraylab import api
from spraylab.analysis.statistics import mean_and_interval
from spraylab.report.sweeps import format_estimate

DETECTORS = ("path-order", "timer", "sleek")
FAULTS = {"Silent spine": "silent-spine", "NIC link": "link-down"}
_FAULT_SEEDS, _CALM_SEEDS = 20, 5

_ONE_PLANE = "topology={hosts: 128, hosts_per_leaf: 8}"
_ALL_TO_ALL = "traffic={pattern: all-to-all, size: 16MB}"
_SLOW = "{kind: link-slow, target: p0l0-p0s0, factor: 4, at: 30us}"
# Runs in which no packet is lost: each is a bundled scenario, with settings.
CALM = {
    "7:1 incast": ("incast", []),
    "31:1 incast": ("incast", [_ONE_PLANE, "traffic.senders=31"]),
    "127:1 incast": ("incast", [_ONE_PLANE, "traffic.senders=127"]),
    "AllToAll, 8 ranks": ("permutation", [_ALL_TO_ALL]),
    "AllToAll, 64 ranks": ("paper-64-ranks", [_ALL_TO_ALL, "faults=[]"]),
    "AllToAll, oversubscribed 2:1": ("all-to-all-2-to-1", []),
    "MoE step": ("moe", []),
    "An uplink at a quarter rate": (
        "silent-spine",
        ["faults=[]", "topology.link_rates={p0l0-p0s0: 25Gbps}"],
    ),
    "A NIC link at a quarter rate": (
        "silent-spine",
        ["faults=[]", "topology.link_rates={h0-p0l0: 25Gbps}"],
    ),
    "An uplink that slows to a quarter": ("silent-spine", [f"faults=[{_SLOW}]"]),
}


def _runs(name: str, settings: list[str], seeds: int) -> Iterator[api.Run]:
    for seed in range(1, seeds + 1):
        scenario = api.load_scenario(name, [*settings, "expect={}", f"seed={seed}"])
        with tempfile.TemporaryDirectory(prefix="spraylab-bench-") as folder:
            yield api.simulate(scenario, folder, report=False)


def false_alarms(run: api.Run) -> tuple[int, float]:
    """How many paths were retired, and what share of packets was resent for no loss or trim."""
    packets = run.summary["packets"]
    needed = packets["lost"] + run.table("hosts")["trims_received"].sum()
    return run.summary["paths_marked_bad"], (packets["retransmitted"] - needed) / packets["data"]


def run(options: Options) -> Result:
    """Both tables are in virtual time, so they are the same on any machine."""
    seeds = (2, 1) if options.quick else (_FAULT_SEEDS, _CALM_SEEDS)
    result = Result([f"Failovers are over {seeds[0]} seeds, and false alarms over {seeds[1]}."])
    found: dict[str, Any] = result.measurements
    rows = []
    for label, name in FAULTS.items():
        progress(label)
        rows.append([label])
        for detector in DETECTORS:
            runs = _runs(name, [f"loss_detector={detector}"], seeds[0])
            times = [one.summary["faults"][0]["failover_us"] for one in runs]
            found[f"{label}, {detector}"] = times
            rows[-1].append(f"{format_estimate(*mean_and_interval(times))} ({max(times):.1f})")
    result.tables.append(Table("Failover, µs: mean (worst)", ["Fault", *DETECTORS], rows))
    rows = []
    for label, (name, settings) in CALM.items():
        progress(label)
        rows.append([label])
        for detector in DETECTORS:
            runs = _runs(name, [*settings, f"loss_detector={detector}"], seeds[1])
            alarms = found[f"{label}, {detector}"] = list(map(false_alarms, runs))
            retired, resent = (max(own) for own in zip(*alarms, strict=True))
            rows[-1].append(f"{retired}; {resent:.2%}")
    title = "Paths retired; packets resent needlessly: the worst seed"
    result.tables.append(Table(title, ["Run", *DETECTORS], rows))
    return result
