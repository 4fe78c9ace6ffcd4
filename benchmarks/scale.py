"""`simulate` at its extremes: the deepest incast, and a job on the largest fabric."""

import yaml

from benchmarks.cases import Case
from benchmarks.results import Options, Result, Table, progress
from benchmarks.simulate import simulate_apart
from spraylab.values import bundle

SENDERS = (7, 31, 127)
PRODUCTION = "production-all-to-all"


def run(options: Options) -> Result:
    result = Result(["Incast is on one plane with 8 hosts a leaf, 2 MB a sender, at the defaults."])
    rows = []
    for senders in SENDERS[:1] if options.quick else SENDERS:
        case = Case(hosts=max(16, senders + 1), hosts_per_leaf=8, size=2_000_000, senders=senders)
        progress(str(case))
        one = simulate_apart(case.scenario() | {"switch": {}}, str(case))
        result.measurements[str(case)] = vars(one)
        times = [f"{one.bound_us:,.1f}", f"{one.completion_us:,.1f}"]
        counts = (f"{count:,}" for count in (one.trimmed, one.lost, one.paths_marked_bad))
        rows.append(
            [f"{senders}:1", *times, f"{one.completion_us / one.bound_us - 1:+.1%}", *counts]
        )
    columns = ["Incast", "`bound_us`", "Completion", "Over", "Trimmed", "Lost", "Paths marked bad"]
    result.tables.append(Table("Incast, µs", columns, rows))

    progress(PRODUCTION)
    scenario = yaml.safe_load((bundle.SCENARIOS / f"{PRODUCTION}.yaml").read_text())
    one = simulate_apart(scenario | ({"ranks": 8} if options.quick else {}), PRODUCTION)
    result.measurements[PRODUCTION] = vars(one)
    row = [f"{one.packets:,}", f"{one.wall_seconds:.0f}", f"{one.peak_bytes / 1e9:.2f}"]
    result.tables.append(Table(f"`{PRODUCTION}`", ["Packets", "Wall s", "Peak RSS, GB"], [row]))
    return result
