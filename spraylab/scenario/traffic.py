"""From a scenario's `traffic` to the phases of a job."""

from collections.abc import Sequence
from pathlib import Path

from spraylab.fabric.topology import Topology
from spraylab.scenario.schema import TrafficSpec
from spraylab.values import bundle
from spraylab.workload import moe, patterns
from spraylab.workload.captures.routing import read_routing
from spraylab.workload.job import Phase
from spraylab.workload.patterns import Steps

BF16_BYTES = 2
# Refuses at once what would take hours and all the memory.
MAX_MESSAGES = 5_000_000


def capture_path(name: str) -> Path:
    """A loaded scenario names a bundled capture by its file name, and any other absolutely."""
    return bundle.TRAFFIC / name


def phases(spec: TrafficSpec, topology: Topology, hosts: Sequence[int]) -> list[Phase]:
    """Raises ValueError when the traffic does not fit the fabric."""
    ranks = len(hosts)
    each_rank = 1 if spec.pattern in ("permutation", "incast") else 2 * ranks
    _check_size(ranks * each_rank * spec.repeat)
    parts = (
        _replay(spec, ranks)
        if spec.capture
        else [(str(spec.pattern), _pattern(spec, topology, hosts))]
    )
    result = []
    for round_number in range(1, spec.repeat + 1):
        suffix = f" {round_number}/{spec.repeat}" if spec.repeat > 1 else ""
        for position, (name, steps) in enumerate(parts):
            result.append(Phase(name + suffix, steps, 0.0 if position else spec.compute))
    return result


def _check_size(messages: int) -> None:
    if messages > MAX_MESSAGES:
        raise ValueError(f"about {messages:,} messages; the limit is {MAX_MESSAGES:,}")


def _pattern(spec: TrafficSpec, topology: Topology, hosts: Sequence[int]) -> Steps:
    ranks, size = len(hosts), spec.size or 0
    if spec.pattern == "permutation":
        leaves = [topology.leaf_of(host, 0) for host in hosts]
        # Under a single leaf, a shift of one leaf would send every rank to itself.
        return patterns.permutation(ranks, size, leaves.count(leaves[0]) % ranks or 1)
    if spec.pattern == "incast":
        senders = spec.senders or ranks - 1
        if senders >= ranks:
            raise ValueError(f"{ranks} ranks have room for {ranks - 1} senders, not {senders}")
        return patterns.incast(ranks, size, senders)
    if spec.pattern == "all-reduce":
        return patterns.ring_all_reduce(ranks, size)
    return patterns.all_to_all(ranks, size)


def _replay(spec: TrafficSpec, ranks: int) -> list[tuple[str, Steps]]:
    routing = read_routing(capture_path(str(spec.capture)))
    if spec.tokens and spec.tokens > routing.tokens:
        raise ValueError(f"the capture has {routing.tokens} tokens, not {spec.tokens}")
    layers = spec.layers or sorted(routing.layers)
    _check_size(2 * ranks * ranks * len(layers) * spec.repeat)
    parts = []
    for layer in layers:
        if layer not in routing.layers:
            known = f"{min(routing.layers)} to {max(routing.layers)}"
            raise ValueError(f"the capture has no layer {layer}; its layers run from {known}")
        dispatch, combine = moe.layer_steps(
            routing.layers[layer][: spec.tokens],
            experts=routing.experts,
            ranks=ranks,
            token_bytes=routing.hidden_size * (spec.element_bytes or BF16_BYTES),
        )
        parts += [(f"layer {layer} dispatch", dispatch), (f"layer {layer} combine", combine)]
    return parts
