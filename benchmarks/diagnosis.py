"""How often `diagnose` is right, on random scenarios with and without a fault."""

import json
import tempfile
from collections.abc import Sequence
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from pathlib import Path
from typing import Any

from benchmarks import ccl_d
from benchmarks.diagnosis_cases import FAULTS, Fault, Keys, draw_fault, draw_scenario
from benchmarks.results import Options, Result, Table, progress
from spraylab import api

# The rules were tuned on seeds below this one, and on no others.
FIRST_SEED = 200_000
RUNS = 1000
# A fault counts if it hung the job, or made it this many times as long.
MATTERS = 1.2

Trial = dict[str, Any]


def simulate(scenario: Keys, out: Path) -> api.Run:
    """Into a new folder."""
    path = out.with_suffix(".yaml")
    path.write_text(json.dumps(scenario))
    return api.simulate(path, out, report=False)


def score(fault: Fault, verdict: str, hosts: Sequence[int], links: Sequence[str]) -> Trial:
    """A faulty link's own ends, and a faulty switch's or host's own links, are not innocent."""
    parts = {*fault.links, *(f"h{host}" for host in fault.hosts)}
    near = parts.union(*(link.split("-") for link in fault.links))
    named = [*links, *(f"h{host}" for host in hosts)]
    is_same = (list(hosts), list(links)) == (fault.hosts, fault.links)
    return {
        "verdict": verdict,
        "named": named,
        "exact": is_same and verdict in FAULTS[fault.name],
        "innocent": any(own not in near and parts.isdisjoint(own.split("-")) for own in named),
    }


def judge(seed: int, healthy: api.Run, faulty: api.Run) -> Trial:
    """What both sets of rules make of a scenario's two runs."""
    before, after = healthy.summary, faulty.summary
    fault = draw_fault(seed, healthy.settings.topology, before["completion_us"])
    calm, found = api.diagnose(healthy), api.diagnose(faulty)
    return {
        "seed": seed,
        "fault": fault.name,
        "knows_paths": healthy.settings.forwarding == "srv6",
        "matters": not after["completed"]
        or after["completion_us"] >= MATTERS * before["completion_us"],
        "healthy_verdict": calm["verdict"],
        "false_alarm": bool(calm["ranks"] or calm["links"]),
        "ccl_d_false_alarm": bool(ccl_d.diagnose(healthy, healthy)[1]),
        "ours": score(fault, found["verdict"], found["hosts"], found["links"]),
        "ccl_d": score(fault, *ccl_d.diagnose(faulty, healthy), []),
    }


def both_runs(seed: int, folder: Path) -> tuple[api.Run, api.Run]:
    """A seed's scenario without its fault, and with it."""
    scenario = draw_scenario(seed)
    healthy = simulate(scenario, folder / "healthy")
    time = healthy.summary["completion_us"]
    faults = draw_fault(seed, healthy.settings.topology, time).keys
    # A NIC tries a dead peer for far longer than any of these jobs takes.
    limit = f"{20 * time + 200 * healthy.settings.nic.base_rtt:.0f}us"
    return healthy, simulate(scenario | {"faults": faults, "time_limit": limit}, folder / "faulty")


def try_case(seed: int) -> Trial:
    """Simulates and judges one."""
    with tempfile.TemporaryDirectory() as folder:
        return judge(seed, *both_runs(seed, Path(folder)))


def tabulate(trials: Sequence[Trial]) -> Result:
    """A row for each class of fault, over the runs in which it mattered."""
    counted = [trial for trial in trials if trial["matters"]]
    classes = {name: [t for t in counted if t["fault"] == name] for name in FAULTS}
    classes |= {"All under SRv6": [t for t in counted if t["knows_paths"]], "All": counted}
    columns = [(rules, key) for rules in ("ours", "ccl_d") for key in ("exact", "innocent")]
    rows = [
        [name, str(len(own)), *(str(sum(t[rules][key] for t in own)) for rules, key in columns)]
        for name, own in classes.items()
    ]
    rest = [trial for trial in trials if not trial["matters"]]
    notes = [
        f"Seeds {trials[0]['seed']} to {trials[-1]['seed']}. Without a fault, "
        f"{sum(t['false_alarm'] for t in trials)} blamed someone, and "
        f"{sum(t['healthy_verdict'] == 'undetermined' for t in trials)} were undetermined. "
        f"CCL-D's rules blamed someone in {sum(t['ccl_d_false_alarm'] for t in trials)}.",
        f"Of {len(rest)} faults that did not matter, {sum(t['ours']['innocent'] for t in rest)} "
        "got an innocent blamed.",
    ]
    notes += [
        f"Seed {t['seed']} blamed an innocent: {'no fault' if t['false_alarm'] else t['fault']}"
        for t in trials
        if t["false_alarm"] or t["ours"]["innocent"]
    ]
    headings = ["Fault", "Runs", "Exact", "Innocent blamed", "CCL-D exact", "CCL-D innocent"]
    return Result(notes, [Table("Faults that mattered", headings, rows)], {"trials": trials})


def run(options: Options, first: int = FIRST_SEED) -> Result:
    """Over the seeds from `first` on."""
    seeds = range(first, first + (2 * len(FAULTS) if options.quick else RUNS))
    progress(f"{len(seeds)} scenarios")
    # Only verdicts are counted, so the runs may share the machine.
    with ProcessPoolExecutor(mp_context=get_context("spawn")) as pool:
        return tabulate(list(pool.map(try_case, seeds)))
