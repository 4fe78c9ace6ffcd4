"""What a capture holds, and what replaying it would cost."""

from collections.abc import Iterable
from dataclasses import asdict
from pathlib import Path
from typing import Any

from spraylab.captures.model import Capture, ExpertLoad, Flows, Routing, Trace
from spraylab.experiment import defaults
from spraylab.experiment.cost import estimate
from spraylab.experiment.jobs import plan_traffic
from spraylab.scenario.overrides import Override, listed
from spraylab.scenario.reading import scenario_around
from spraylab.scenario.schema import Scenario
from spraylab.scenario.traffic.capture import Replay
from spraylab.workload import experts, moe

_ALWAYS_COUNTED = ("all_reduce", "all_to_all", "all_gather", "reduce_scatter", "broadcast", "send")


def inspect_capture(
    name: str | Path, settings: Iterable[str] = (), format: str | None = None
) -> dict[str, Any]:
    """JSON values. `settings` are a scenario's, as for replaying the capture directly.

    `format` names the capture's format, where its content does not show it.
    """
    named = [Override(f"traffic.format={format}", f"--format {format}", Path())] if format else []
    scenario, document, _ = scenario_around(str(name), [*listed(settings), *named])
    item, *others = scenario.traffic
    if others or not isinstance(item, Replay):
        raise document.error(("traffic",), "name one capture")
    try:
        derived = defaults.derive(scenario)
    except ValueError as error:
        raise document.error((), str(error)) from None
    capture = item.read()
    report: dict[str, Any] = {
        "format": capture.format,
        "ranks": capture.ranks if isinstance(capture, Trace | Flows) else None,
        "operations": _operations(capture),
    }
    if isinstance(capture, Trace):
        operations = [operation for own in capture.operations.values() for operation in own]
        report["recorded_ranks"] = sorted(capture.operations)
        report["steps"] = sorted({o.step for o in operations if o.step is not None})
        report["left_out"] = dict(capture.left_out)
    elif isinstance(capture, Flows) and capture.names:
        report["names"] = list(capture.names)
    elif isinstance(capture, Routing | ExpertLoad):
        report["moe"] = _moe(capture, scenario)
    report |= {"details": dict(capture.details), "assumed": list(capture.assumed), "changes": []}
    return report | _replay(scenario, derived)


def _operations(capture: Capture) -> dict[str, dict[str, int]]:
    totals = {kind: {"count": 0, "bytes": 0} for kind in _ALWAYS_COUNTED}
    if isinstance(capture, Flows):
        totals["send"] = {"count": capture.count, "bytes": sum(t.size for t in capture.transfers)}
    for operations in capture.operations.values() if isinstance(capture, Trace) else ():
        for operation in operations:
            total = totals.setdefault(operation.kind, {"count": 0, "bytes": 0})
            total["count"] += 1
            total["bytes"] += operation.size
    return totals


def _moe(capture: Routing | ExpertLoad, scenario: Scenario) -> dict[str, Any]:
    """Of the whole capture, with experts in consecutive blocks and tokens dealt in turn."""
    ranks = scenario.ranks or scenario.topology.build().hosts
    owners = experts.in_blocks(capture.experts, ranks)
    layers = []
    for layer in capture.layers:
        if isinstance(capture, Routing):
            loads = moe.expert_loads(capture.layers[layer], capture.experts)
        else:
            loads = list(capture.layers[layer])
        received: list[float] = [0] * ranks
        for expert, load in enumerate(loads):
            received[owners[expert]] += load
        layers.append(
            {
                "layer": layer,
                "hot_expert": loads.index(max(loads)),
                "hot_expert_load": max(loads),
                "expert_skew": max(loads) * len(loads) / sum(loads),
                "hot_rank": received.index(max(received)),
                "rank_skew": max(received) * ranks / sum(received),
                "rank_loads": [round(load, 9) for load in received],
            }
        )
    return {
        "layers": len(capture.layers),
        "experts": capture.experts,
        **{key: getattr(capture, key, None) for key in ("top_k", "tokens", "hidden_size")},
        "ranks": ranks,
        "by_layer": layers,
    }


def _replay(scenario: Scenario, settings: defaults.Settings) -> dict[str, Any]:
    """A sound capture is described even when it cannot be replayed as it stands."""
    found: dict[str, Any] = {"replay": None, "obstacle": None}
    try:
        job = plan_traffic(scenario, settings.topology, limited=False)
        cost = estimate(job.workloads, settings)
        report = job.reports[0]
        found |= {"replay": asdict(cost), "assumed": report.assumed, "changes": report.changes}
        job.workloads[0].check_size(scenario.rail_forwarding)
    except ValueError as error:
        found["obstacle"] = str(error)
    return found
