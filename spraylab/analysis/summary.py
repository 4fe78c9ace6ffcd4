"""`summary.json`, worked out from the run folder alone."""

from typing import Any

import polars as pl

from spraylab.analysis import accounting, trust
from spraylab.analysis.failover import Failovers
from spraylab.analysis.incast import phase_reports
from spraylab.fabric.topology import host_name
from spraylab.runs.folder import Run
from spraylab.scenario.experiment import Experiment

_COPIED_FACTS = ("format", "spraylab", "engine", "switch", "switch_note", "dilation", "wall_s")


def summarise(run: Run) -> dict[str, Any]:
    experiment = Experiment(run.scenario)
    facts = run.facts
    hosts = run.table("hosts").sum().row(0, named=True)
    phases = phase_reports(run, experiment)
    completed = facts["stopped"] is None and all(phase["end_us"] is not None for phase in phases)
    unexplained = accounting.unexplained_frames(run)
    doubts = trust.doubts(run, experiment, unexplained)
    transmissions = hosts["data_sent"] + hosts["data_resent"]
    faults = range(len(run.scenario.faults))
    failovers = Failovers(run, experiment) if faults else None
    summary = {
        **{key: facts[key] for key in _COPIED_FACTS},
        "seed": run.scenario.seed,
        "completed": completed,
        "completion_us": max(phase["end_us"] for phase in phases) if completed else None,
        "stopped": facts["stopped"],
        "unfinished": _unfinished(run),
        "trusted": not doubts,
        "warnings": doubts + trust.cautions(run, experiment),
        "lag": facts["lag"],
        "base_rtt_us": experiment.settings.nic.base_rtt,
        "bytes": {
            "offered": sum(phase["bytes"] for phase in phases),
            "delivered": hosts["bytes_delivered"],
            "corrupt": hosts["bytes_corrupt"],
            "placed_twice": hosts["bytes_placed_twice"],
        },
        "packets": {
            "data": hosts["data_sent"],
            "retransmitted": hosts["data_resent"],
            "trimmed": hosts["trims_received"],
            "lost": max(0, transmissions - hosts["data_received"] - hosts["trims_received"]),
            "garbage": hosts["garbage"],
            "unaccounted": sum(unexplained.values()),
        },
        "drops": accounting.drops(run),
        "paths_marked_bad": run.table("events").filter(kind="path_bad").height,
        "faults": [failovers.report(index) for index in faults] if failovers else [],
        "phases": phases,
    }
    return {key: _rounded(value) for key, value in summary.items()}


def _unfinished(run: Run) -> list[str]:
    """The connections with a message that was posted and never acknowledged."""
    flows = run.table("flows").filter(pl.col("acknowledged_us").is_null())
    pairs = flows.select("source", "destination").unique().sort("source", "destination")
    return [f"{host_name(source)}>{host_name(peer)}" for source, peer in pairs.iter_rows()]


def _rounded(value: Any) -> Any:
    """To the nanosecond, where it is a time."""
    if isinstance(value, dict):
        return {key: _rounded(item) for key, item in value.items()}
    if isinstance(value, list):
        return [_rounded(item) for item in value]
    return round(value, 3) if isinstance(value, float) else value
