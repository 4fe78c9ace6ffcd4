"""Replays a capture. Which keys apply shows only once the file has been read."""

import math
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Annotated

from spraylab.captures.formats import FORMATS
from spraylab.captures.model import Capture, ExpertLoad, Flows, Hints, Routing, Trace
from spraylab.captures.reading import files_read, read_capture
from spraylab.fabric.graph import Graph
from spraylab.fabric.topology import Topology
from spraylab.scenario.fields import Degree, Numbers, SizeUnit, TimeUnit, Word, one_of
from spraylab.scenario.traffic.item import Foldable, Reducing, Setting, TrafficItem, input_path
from spraylab.scenario.traffic.moe import (
    MoeKeys,
    RoutingKeys,
    only_replayed,
    replay_experts,
)
from spraylab.workload.collectives import Algorithm
from spraylab.workload.job import Phase, Workload


class TraceKeys(Foldable, Reducing):
    """The keys of a trace, which records a job's collective calls."""

    steps: Numbers | None = None
    """For a trace, the profiler steps to replay, as `5`, `[5, 7]` or `5-7`. By default all are."""
    world_size: Degree | None = None
    """For a trace, the job's number of ranks, where a single file does not give it. By default it
    is the scenario's `ranks`."""


# The keys that each model of capture takes, beside those that name the file and its units.
KEYS_OF: dict[type[Capture], type[TrafficItem]] = {
    Trace: TraceKeys,
    Flows: Foldable,
    Routing: RoutingKeys,
    ExpertLoad: MoeKeys,
}


class Replay(RoutingKeys, TraceKeys):
    """Replays the traffic that another program recorded. Some keys are for one sort of capture
    only: a trace of collective calls, a list of flows, or a mixture-of-experts (MoE) capture, which
    has either each token's routing or each expert's load."""

    KEY = NAME = FILE_KEY = "capture"

    capture: str
    """A file, a folder with a file for each rank or layer, or the name of a bundled capture."""
    format: Annotated[str, one_of(FORMATS), Word] | None = None
    """The capture's format. By default it is recognised by its content."""
    time_unit: TimeUnit | None = None
    """What a bare number means as a time, such as `us`, in `flows-csv` and `htsim-cm`."""
    size_unit: SizeUnit | None = None
    """What a bare number means as a size, such as `MB`, in `flows-csv`."""

    _host_ids: Sequence[int] = ()

    def on(self, topology: Topology) -> "Replay":
        if not isinstance(topology, Graph):
            return self
        copy = self.model_copy()
        copy._host_ids = topology.host_ids
        return copy

    def _hints(self) -> Hints:
        return Hints(self.top_k, self.experts, self.time_unit, self.size_unit)

    def read(self) -> Capture:
        """The file's content. It is cached, so asking again costs little."""
        capture = read_capture(input_path(self.capture), self._hints(), self.format)
        if isinstance(capture, Flows) and capture.by_node_id and self._host_ids:
            return _on_hosts(capture, self._host_ids)
        return capture

    def files_read(self) -> list[Path]:
        return files_read(input_path(self.capture), self._hints(), self.format)

    def label(self) -> tuple[str, str]:
        return Path(self.capture).name, self.read().format

    def own_ranks(self) -> int | None:
        capture = self.read()
        return capture.ranks or self.world_size if isinstance(capture, Trace | Flows) else None

    def own_node_size(self) -> int | None:
        capture = self.read()
        return (
            capture.gpus_per_node if isinstance(capture, Trace) and capture.is_benchmark else None
        )

    def has_all_reduces(self) -> bool:
        return isinstance(self.read(), Trace)

    def has_own_shape(self) -> bool:
        return isinstance(self.read(), Trace | Flows)

    def plan(self, setting: Setting) -> Workload:
        capture = self.read()
        units = FORMATS[capture.format].units
        own = {"capture", "format", *units, *KEYS_OF[type(capture)].model_fields}
        allowed = {key: key in own for key in Replay.model_fields}
        self.only_with(allowed, f"a capture in the format {capture.format}")
        if isinstance(capture, Trace):
            plain = _replay_trace(self, capture, setting.ranks)
        elif isinstance(capture, Flows):
            plain = Workload(capture.ranks, [Phase("flows", flows=capture.transfers)])
        else:
            assert isinstance(capture, Routing | ExpertLoad)
            plain = replay_experts(self, capture, setting)
        return replace(plain, assumed=[*capture.assumed, *plain.assumed])


def _on_hosts(flows: Flows, ids: Sequence[int]) -> Flows:
    ranks = {own: rank for rank, own in enumerate(ids)}
    used = {end for transfer in flows.transfers for end in transfer[:2]}
    if strays := used - ranks.keys():
        raise ValueError(f"it has a flow of node {min(strays)}, which is no host of the topology")
    transfers = [
        own._replace(source=ranks[own.source], destination=ranks[own.destination])
        for own in flows.transfers
    ]
    note = f"the hosts h0 to h{len(ids) - 1} are the topology file's nodes {ids[0]} to {ids[-1]}"
    most = max(map(ranks.__getitem__, used))
    return replace(flows, ranks=most + 1, transfers=transfers, assumed=(*flows.assumed, note))


def _replay_trace(spec: TraceKeys, trace: Trace, available: int) -> Workload:
    # Imported here so that traffic which replays nothing does not load it.
    from spraylab.captures.matching.calls import match_calls

    if trace.obstacle:
        raise ValueError(trace.obstacle)
    if trace.ranks and spec.world_size not in (None, trace.ranks):
        raise ValueError(f"the capture says that it has {trace.ranks} ranks, not {spec.world_size}")
    ranks = trace.ranks or spec.world_size or max(available, max(trace.operations) + 1)
    calls, assumed, endings, recorded = match_calls(trace, ranks, spec.steps)
    if not calls:
        raise ValueError("nothing in it passes from one rank to another")
    if trace.ranks is None:
        assumed.insert(0, f"the job had {ranks} ranks, which 'world_size' can change")
    # NCCL has no use for these two keys.
    is_nccl = trace.by_nccl and not (spec.chunk or (spec.fold or ranks) < ranks)
    algorithm: Algorithm = "nccl" if is_nccl else trace.algorithm
    seen: Counter[tuple[str, int | None]] = Counter()
    phases = []
    for call in calls:
        seen[call.kind, call.step] += 1
        name = f"{call.kind.replace('_', '-')} {seen[call.kind, call.step]}"
        step = "" if call.step is None else f"step {call.step} "
        phases.append(Phase(step + name, [call], (), call.entries, algorithm, trace.chunk))
    changes = [only_replayed("step", spec.steps)] if spec.steps else []
    result = Workload(ranks, phases, assumed, changes, endings=endings, recorded=recorded)
    result = replace(result, is_step=not trace.is_benchmark, is_launched=trace.timed_by_kernels)
    if trace.is_benchmark:
        # So long that no row should end just as the next one begins.
        longest = max(call.recorded or 1.0 for call in calls)
        result = replace(result, align=10.0 ** math.ceil(math.log10(10 * longest)))
    result.idle_time()  # refuses ranks that would wait for each other for ever
    return result
