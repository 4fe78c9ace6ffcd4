"""Whether the three engines tell the same story, and whether dilation changes it."""

import tempfile
from collections.abc import Sequence
from statistics import fmean
from typing import Any, Literal

from benchmarks.results import Options, Result, Table, progress
from spraylab import api
from spraylab.analysis.statistics import mean_and_interval
from spraylab.engines.emulate.bmv2 import Bmv2Unusable, find_bmv2
from spraylab.report.sweeps import format_estimate

SCENARIOS = ("permutation", "incast", "moe", "link-down", "silent-spine", "default")
DOUBLED = "link-down"
SEEDS = 5

Summary = dict[str, Any]
Switch = Literal["embedded", "bmv2"]


def _run(name: str, seed: int, switch: Switch | None, dilation: float | None = None) -> Summary:
    progress(f"{name}, seed {seed}, on {switch or 'simulate'}")
    scenario = api.load_scenario(name, [f"seed={seed}"])
    with tempfile.TemporaryDirectory(prefix="spraylab-bench-") as folder:
        if switch is None:
            return api.simulate(scenario, folder, report=False).summary
        return api.emulate(scenario, folder, switch=switch, dilation=dilation, report=False).summary


def _figures(summary: Summary) -> dict[str, float | None]:
    failovers = {f"failover, {fault['kind']}": fault["failover_us"] for fault in summary["faults"]}
    return {"completion": summary["completion_us"], **failovers}


def cell(figure: str, runs: Sequence[Summary], reference: Sequence[Summary] = ()) -> str:
    """A figure's mean, and how far that is from the reference's. No run is left out."""
    values, expected = (
        [value for run in own if (value := _figures(run)[figure]) is not None]
        for own in (runs, reference)
    )
    text = format_estimate(*mean_and_interval(values))
    if values and expected:
        text += f" ({fmean(values) / fmean(expected) - 1:+.1%})"
    if missing := len(runs) - len(values):
        text += f", {missing} without it"
    if untrusted := sum(not run["trusted"] for run in runs):
        text += f", {untrusted} untrusted"
    return text


def run(options: Options) -> Result:
    """Emulate each scenario on each switch at hand, and set its times against `simulate`'s."""
    seeds = range(1, 2 if options.quick else SEEDS + 1)
    result = Result([f"Means over {len(seeds)} seeds, each run at its calibrated dilation."])
    switches: list[Switch] = ["embedded", "bmv2"]
    try:
        find_bmv2()
    except Bmv2Unusable as reason:
        switches.remove("bmv2")
        result.notes.append(f"**BMv2 left out:** {reason}")
    rows, doubled_rows = [], []
    for name in [DOUBLED] if options.quick else SCENARIOS:
        reference = [_run(name, seed, None) for seed in seeds]
        runs = {switch: [_run(name, seed, switch) for seed in seeds] for switch in switches}
        result.measurements[name] = {"simulate": reference, **runs}
        for figure in _figures(reference[0]):
            cells = (cell(figure, own, reference) for own in runs.values())
            rows.append([f"`{name}`", figure, cell(figure, reference), *cells])
        for switch, (first, *_) in runs.items() if name == DOUBLED else ():
            second = _run(name, seeds[0], switch, 2 * first["dilation"])
            result.measurements[f"{name} doubled on {switch}"] = second
            before = f"{first['dilation']:,.0f}", cell("completion", [first])
            again = cell("completion", [second], [first])
            doubled_rows.append([switch, *before, f"{second['dilation']:,.0f}", again])
    columns = ["Switch", "Dilation", "Completion", "Doubled", "Completion"]
    result.tables = [
        Table("Against simulate, in µs", ["Scenario", "Figure", "simulate", *switches], rows),
        Table(f"`{DOUBLED}` at twice the dilation, in µs", columns, doubled_rows),
    ]
    return result
