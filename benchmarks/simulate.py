"""`simulate` against htsim: completion time, speed, and how the cost grows with the job."""

import hashlib
import json
import subprocess
import sys
import tempfile
from collections.abc import Callable
from dataclasses import asdict, replace
from functools import partial
from pathlib import Path
from typing import Any

import yaml

from benchmarks import htsim
from benchmarks.cases import LINK_DELAY_NS, LINK_GBPS, Case, Outcome
from benchmarks.results import ROOT, Options, Result, Table, progress
from spraylab.values.errors import SpraylabError

PERMUTATION = Case(hosts=128, hosts_per_leaf=8, size=2_000_000)
INCAST = Case(hosts=16, hosts_per_leaf=4, size=2_000_000, senders=7)
FEW_HOSTS = replace(PERMUTATION, size=500_000)
MANY_HOSTS = replace(FEW_HOSTS, hosts=1024, hosts_per_leaf=32)
SHORT = Case(hosts=8, hosts_per_leaf=4, size=6_000_000)
LONG = replace(SHORT, size=10 * SHORT.size)

_REPEAT_BELOW_SECONDS = 10
_LOGGED, _UNLOGGED, _HTSIM = "spraylab", "spraylab, no packet log", "htsim"

# By simulator and case, the run whose CPU time is the median.
Medians = dict[str, dict[Case, Outcome]]


def run(options: Options) -> Result:
    repeats = 1 if options.quick else 3
    result = Result(notes=[_method(repeats)])
    compared = [PERMUTATION, INCAST, FEW_HOSTS, MANY_HOSTS]
    plan: dict[str, tuple[Callable[[Case], Outcome], list[Case]]] = {
        _LOGGED: (partial(_simulate, packet_log=True), [*compared, SHORT, LONG]),
        _UNLOGGED: (partial(_simulate, packet_log=False), [PERMUTATION]),
    }
    if options.htsim:
        plan[_HTSIM] = partial(htsim.run, options.htsim), compared
        digest = hashlib.sha256(options.htsim.read_bytes()).hexdigest()
        result.notes.append(
            f"htsim runs UEC with sender-based NSCC and its own defaults; its binary's SHA-256 "
            f"starts {digest[:12]}. Its time is that of the whole process."
        )
    else:
        result.notes.append("**htsim is left out:** name an `htsim_uec` with `--htsim PATH`.")

    runs: dict[str, dict[Case, list[Outcome]]] = {name: {} for name in plan}
    # In rounds, so that a slow spell of the machine does not fall on one case alone.
    for _ in range(repeats):
        for name, (measure, cases) in plan.items():
            for case in cases:
                done = runs[name].setdefault(case, [])
                if not done or done[0].cpu_seconds < _REPEAT_BELOW_SECONDS:
                    progress(f"{name}: {case}")
                    done.append(measure(case))
    medians: Medians = {}
    for name, by_case in runs.items():
        medians[name] = {case: _median(each) for case, each in by_case.items()}
        result.measurements[name] = {str(c): list(map(asdict, each)) for c, each in by_case.items()}
    result.tables = [table(medians) for table in (_completion, _speed, _more_hosts, _more_bytes)]
    return result


def _method(repeats: int) -> str:
    return (
        f"One non-blocking plane of {LINK_GBPS} Gb/s, {LINK_DELAY_NS / 1000:g} µs links, with ECN "
        f"on the last hop too. Each figure is from the median of {repeats} run(s) by CPU time, "
        f"each in a fresh process; a run of over {_REPEAT_BELOW_SECONDS} s is not repeated. "
        "spraylab's time is the whole `api.simulate` call, analysis included and imports not, "
        "with the packet log on unless stated. Packets are first transmissions of data."
    )


def _simulate(case: Case, packet_log: bool) -> Outcome:
    return simulate_apart(case.scenario() | {"packet_log": packet_log}, str(case))


def simulate_apart(scenario: dict[str, Any], label: str) -> Outcome:
    with tempfile.TemporaryDirectory(prefix="spraylab-bench-") as folder:
        file = Path(folder, "case.yaml")
        file.write_text(yaml.safe_dump(scenario))
        command = [sys.executable, "-m", "benchmarks.simulate_once", str(file)]
        done = subprocess.run(command, cwd=ROOT, capture_output=True, text=True)
    if done.returncode:
        last_words = done.stderr.strip().splitlines()[-1:]
        raise SpraylabError(": ".join([f"simulating the {label} failed", *last_words]))
    return Outcome(**json.loads(done.stdout))


def _median(outcomes: list[Outcome]) -> Outcome:
    return sorted(outcomes, key=lambda outcome: outcome.cpu_seconds)[len(outcomes) // 2]


def _completion(medians: Medians) -> Table:
    peer, rows = medians.get(_HTSIM), []
    for case in (PERMUTATION, INCAST):
        ours = medians[_LOGGED][case]
        rows.append([str(case), f"{ours.bound_us:,.1f}", f"{ours.completion_us:,.1f}"])
        if peer:
            theirs = peer[case].completion_us
            rows[-1] += [f"{theirs:,.1f}", f"{ours.completion_us / theirs - 1:+.1%}"]
    columns = ["Case", "`bound_us`", _LOGGED, *([_HTSIM, "Against htsim"] if peer else [])]
    return Table("Completion, µs", columns, rows)


def _speed(medians: Medians) -> Table:
    peer, rows = medians.get(_HTSIM), []
    for name, outcomes in medians.items():
        one = outcomes[PERMUTATION]
        rate = one.packets / one.cpu_seconds
        rows.append([name, f"{one.packets:,}", f"{one.cpu_seconds:.2f}", f"{rate:,.0f}"])
        if peer:
            rows[-1].append(f"{one.us_per_packet / peer[PERMUTATION].us_per_packet:.1f}")
    columns = ["Simulator", "Packets", "CPU s", "Packets a CPU second"]
    return Table(f"Speed: {PERMUTATION}", columns + (["Cost / htsim's"] if peer else []), rows)


def _more_hosts(medians: Medians) -> Table:
    rows = []
    for name, outcomes in medians.items():
        if MANY_HOSTS in outcomes:
            few, many = (outcomes[case].us_per_packet for case in (FEW_HOSTS, MANY_HOSTS))
            rows.append([name, f"{few:.1f}", f"{many:.1f}", f"{many / few:.2f}"])
    columns = ["Simulator", str(FEW_HOSTS), str(MANY_HOSTS), "Ratio"]
    return Table("More hosts: CPU µs a packet", columns, rows)


def _more_bytes(medians: Medians) -> Table:
    short, long = (medians[_LOGGED][case] for case in (SHORT, LONG))
    measures = [
        ("Packets", short.packets, long.packets, ",.0f"),
        ("CPU s", short.cpu_seconds, long.cpu_seconds, ".2f"),
        ("Wall s", short.wall_seconds, long.wall_seconds, ".2f"),
        ("Peak RSS, MB", short.peak_bytes / 1e6, long.peak_bytes / 1e6, ",.0f"),
    ]
    rows = [
        [name, f"{a:{style}}", f"{b:{style}}", f"{b / a:.2f}"] for name, a, b, style in measures
    ]
    return Table("More bytes: spraylab", ["Measure", str(SHORT), str(LONG), "Ratio"], rows)
