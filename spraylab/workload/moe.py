"""Replays one MoE layer as two uneven AllToAlls, or as DeepEP would send it."""

from collections import Counter
from collections.abc import Sequence
from itertools import accumulate, chain, pairwise

from spraylab.workload.collectives import split
from spraylab.workload.job import Phase
from spraylab.workload.work import Call, DeepEpMode

Choices = Sequence[Sequence[int]]
Matrix = list[list[int]]


def expert_loads(choices: Choices, experts: int) -> list[float]:
    """How many tokens chose each expert."""
    counts = Counter(chain.from_iterable(choices))
    return [counts[expert] for expert in range(experts)]


def deal(choices: Choices, ranks: int, in_blocks: bool) -> list[Choices]:
    """Each rank's tokens."""
    if not in_blocks:
        return [choices[rank::ranks] for rank in range(ranks)]
    starts = (-(-rank * len(choices) // ranks) for rank in range(ranks + 1))
    return [choices[start:end] for start, end in pairwise(starts)]


def routed_copies(batches: Sequence[Choices], owners: Sequence[int], once_a_rank: bool) -> Matrix:
    """How many copies of tokens each rank has for each, given the rank that owns each expert."""
    copies = [[0] * len(batches) for _ in batches]
    for row, batch in zip(copies, batches, strict=True):
        for chosen in batch:
            targets = [owners[expert] for expert in chosen]
            for rank in set(targets) if once_a_rank else targets:
                row[rank] += 1
    return copies


def spread_copies(loads: Sequence[float], total: int, owners: Sequence[int], ranks: int) -> Matrix:
    """The same from loads alone: `total` copies, of which every rank sends an equal part."""
    received = [0.0] * ranks
    for expert, load in enumerate(loads):
        received[owners[expert]] += load
    # Rounding the running sum keeps the total exact.
    marks = [round(total * running / sum(received)) for running in accumulate(received, initial=0)]
    columns = [split(high - low, ranks) for low, high in pairwise(marks)]
    return [[columns[to][(rank - to) % ranks] for to in range(ranks)] for rank in range(ranks)]


def layer_phases(layer: int, copies: Matrix, out: int, back: int) -> list[Phase]:
    """Every copy goes to its expert with `out` bytes, and comes back with `back`."""
    there = [[count * out for count in row] for row in copies]
    home = [[count * back for count in column] for column in zip(*copies, strict=True)]
    return _named(
        layer, [Call("all_to_all", range(len(there)), 0, matrix=m) for m in (there, home)]
    )


def deepep_phases(
    layer: int, mode: DeepEpMode, batches: Sequence[Choices], owners: Sequence[int], *sizes: int
) -> list[Phase]:
    """The same, from each rank's tokens, as DeepEP sends them."""
    # Imported here because it needs NumPy, which is slow to load.
    from spraylab.workload.deepep import deepep_calls

    return _named(layer, deepep_calls(mode, batches, owners, *sizes))


def _named(layer: int, calls: Sequence[Call]) -> list[Phase]:
    names = f"layer {layer} dispatch", f"layer {layer} combine"
    return [Phase(name, [call]) for name, call in zip(names, calls, strict=True)]
