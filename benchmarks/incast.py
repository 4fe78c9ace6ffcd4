"""Incasts under each congestion control, against htsim's; and queues in a shared buffer."""

import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from statistics import fmean
from typing import Any

import polars as pl
import yaml

from benchmarks import htsim
from benchmarks.cases import LINK_GBPS, Case
from benchmarks.results import Options, Result, Table, progress
from spraylab import api
from spraylab.formats.units import GBPS_PER_BYTE_US

_SIZE = 4_000_000
_EARLY_RTTS = 5
_LAST_HOP = "p0l0-h0"
_POLICIES: dict[str, dict[str, Any]] = {
    "NSCC": {},
    "`rccc`": {"congestion": "rccc"},
    "`rccc` with NSCC": {"congestion": {"name": "rccc", "nscc": True}},
    "`csig`": {"congestion": "csig"},
}
_HTSIM_MODES = {"NSCC": htsim.NSCC, "`rccc`": htsim.RCCC, "`rccc` with NSCC": htsim.BOTH}
_POOL = 1_000_000


def run(options: Options) -> Result:
    """All figures are in fabric time, so they do not depend on the machine."""
    size, seeds = (_SIZE // 8, 1) if options.quick else (_SIZE, 10)
    cases = [Case(128, 8, size, senders) for senders in (15, 64)]
    notes = [] if options.htsim else ["**htsim is left out:** name one with `--htsim PATH`."]
    tables = [_policies(cases, options.htsim), _lost_control(cases, seeds), _shared_buffer()]
    return Result(notes=notes, tables=tables)


@contextmanager
def _simulated(scenario: dict[str, Any]) -> Iterator[api.Run]:
    with tempfile.TemporaryDirectory(prefix="spraylab-bench-") as folder:
        path = Path(folder, "scenario.yaml")
        path.write_text(yaml.safe_dump(scenario | {"packet_log": False}))
        yield api.simulate(api.load_scenario(path), Path(folder, "run"), report=False)


def _policies(cases: list[Case], binary: Path | None) -> Table:
    rows = []
    for case in cases:
        for name, keys in _POLICIES.items():
            progress(f"{case}: {name}")
            with _simulated(case.scenario() | keys) as own:
                summary, ports = own.summary, own.table("ports")
            ours, theirs = summary["completion_us"], ["", ""]
            if binary and name in _HTSIM_MODES:
                time = htsim.run(binary, case, _HTSIM_MODES[name]).completion_us
                theirs = [f"{time:,.0f}", f"{ours / time - 1:+.1%}"]
            late = pl.col("time_us") > _EARLY_RTTS * summary["base_rtt_us"]
            trims, early = _trims(ports), _trims(ports.filter(~late))
            last_hop = ports.filter(port=_LAST_HOP)
            rate = last_hop["bytes"].to_list()[-1] * GBPS_PER_BYTE_US / ours
            figures = [
                f"{summary['phases'][0]['fairness']:.3f}",
                f"{trims:,}",
                f"{trims - early:,}",
            ]
            figures += [f"{fmean(last_hop['queue_bytes']) / 1e3:.1f}", f"{rate / LINK_GBPS:.1%}"]
            rows.append([f"{case.senders}:1", name, f"{ours:,.0f}", *theirs, *figures])
    columns = ["Incast", "Control", "Completion (µs)", "htsim's", "Difference", "Fairness", "Trims"]
    columns += [f"After {_EARLY_RTTS} base RTTs", "Mean queue (kB)", "Link in use"]
    return Table(f"Incasts of {cases[0].size / 1e6:g} MB a sender", columns, rows)


def _trims(ports: pl.DataFrame) -> int:
    return int(ports.group_by("port").agg(pl.col("trimmed").max())["trimmed"].sum())


def _lost_control(cases: list[Case], seeds: int) -> Table:
    rows = []
    for case in cases:
        # The receiver sends nothing but credit and feedback. Requests travel among the data.
        for name, one_way in (("From the receiver", True), ("Both ways, data too", False)):
            fault = {"kind": "link-loss", "target": "h0-p0l0", "rate": 0.01, "one_way": one_way}
            times = []
            for seed in range(1, seeds + 1):
                progress(f"{case}: 1% lost, seed {seed}")
                keys = {"congestion": "rccc", "faults": [fault], "seed": seed}
                with _simulated(case.scenario() | keys) as own:
                    times.append(own.summary["completion_us"])
            done = [time for time in times if time is not None]
            slowest = f"{max(done):,.0f}" if done else ""
            rows.append([f"{case.senders}:1", name, f"{len(done)} of {seeds}", slowest])
    columns = ["Incast", "Frames lost", "Runs that finished", "The slowest (µs)"]
    return Table("`rccc` with 1% of frames lost on the receiver's link", columns, rows)


def saturating(queues: int, alpha: float) -> dict[str, Any]:
    """Two senders without congestion control for each of so many ports of one leaf."""
    flows = [
        {"pattern": "send", "source": 8 + sender, "destination": sender // 2, "size": 4_000_000}
        for sender in range(2 * queues)
    ]
    return {
        "topology": {"planes": 1, "hosts": 24, "hosts_per_leaf": 24, "spines": 1},
        "switch": {"shared_buffer": _POOL, "alpha": alpha, "pfc": False},
        "transport": "roce",
        "congestion": "line-rate",
        "traffic": flows,
    }


def _shared_buffer() -> Table:
    rows = []
    for alpha in (0.5, 1, 4):
        for queues in (1, 2, 4, 8):
            with _simulated(saturating(queues, alpha)) as own:
                steady = own.table("ports").filter(pl.col("time_us").is_between(150, 250))
            full = steady.filter(pl.col("port").is_in([f"p0l0-h{n}" for n in range(queues)]))
            found, due = fmean(full["queue_bytes"]), alpha * _POOL / (1 + queues * alpha)
            rows.append([f"{alpha:g}", str(queues), f"{due / 1e3:.1f}", f"{found / 1e3:.1f}"])
    columns = ["alpha", "Queues", "By the formula (kB)", "Mean queue (kB)"]
    return Table(f"Saturated queues in a shared buffer of {_POOL / 1e6:g} MB", columns, rows)
