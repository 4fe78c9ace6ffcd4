"""Whether `diagnose` names a hung and a slow rank among thousands, and how long it takes."""

import tempfile
import time
from pathlib import Path

from benchmarks.diagnosis import simulate
from benchmarks.results import Options, Result, Table, progress
from spraylab import api

RANKS = (410, 4096)
_CULPRIT = 333
_FAULTS: dict[str, dict[str, object]] = {
    "hung": {"kind": "rank-absent", "at": "300us"},
    "slow rank": {"kind": "rank-slow", "factor": 3},
    "slow NIC": {"kind": "nic-slow", "factor": 4},
}


def _row(ranks: int, name: str) -> list[str]:
    progress(f"{name}, {ranks} ranks")
    traffic = {"pattern": "all-reduce", "algorithm": "tree", "size": "32kB"}
    scenario = {
        "topology": {"planes": 2, "hosts": 4096, "hosts_per_leaf": 32},
        "ranks": ranks,
        "traffic": traffic | {"compute": "100us", "repeat": 6},
        "noise": {"jitter": "5%", "clock_offset": "5ms"},
        "faults": _FAULTS[name] | {"target": f"h{_CULPRIT}"},
    }
    with tempfile.TemporaryDirectory() as folder:
        path = simulate(scenario, Path(folder, "run")).path
        start = time.perf_counter()
        found = api.diagnose(path)
        seconds = time.perf_counter() - start
    named = ", ".join(map(str, found["ranks"] + found["links"]))
    return [name, f"{ranks:,}", found["verdict"], named, f"{seconds:.2f}"]


def run(options: Options) -> Result:
    """With `--quick`, only on the fewer ranks."""
    rows = [_row(ranks, name) for name in _FAULTS for ranks in RANKS[: 2 - options.quick]]
    table = Table("Large jobs", ["Fault", "Ranks", "Verdict", "Blamed", "Seconds"], rows)
    return Result([f"The culprit is rank {_CULPRIT}."], [table], {"rows": rows})
