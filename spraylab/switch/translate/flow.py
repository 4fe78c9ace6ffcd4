"""Turns a graph of jumps back into nested `if` statements."""

from collections.abc import Hashable, Mapping
from graphlib import CycleError, TopologicalSorter
from typing import NamedTuple

from spraylab.switch.errors import UnsupportedFeatureError
from spraylab.switch.translate.source import Code, first_of

# A step that two branches share before they rejoin is written out in both.
_MAX_LINES = 200_000


class Branch(NamedTuple):
    condition: str  # not tested for a step's last branch
    code: Code
    target: Hashable  # None ends the graph


class Step(NamedTuple):
    code: Code
    branches: list[Branch]


def then(code: Code, target: Hashable) -> Step:
    return Step(code, [Branch("1", [], target)])


def structure(steps: Mapping[Hashable, Step], start: Hashable) -> Code:
    rejoins = _rejoin_points(steps)

    def between(here: Hashable, stop: Hashable) -> Code:
        code: Code = []
        while here != stop:
            step, here = steps[here], rejoins[here]
            code += step.code
            code += first_of(
                [(b.condition, b.code + between(b.target, here)) for b in step.branches]
            )
            if len(code) > _MAX_LINES:
                raise UnsupportedFeatureError("control flow this large")
        return code

    return between(start, None)


def _rejoin_points(steps: Mapping[Hashable, Step]) -> dict[Hashable, Hashable]:
    """For each step, the first one that every path from it reaches: its post-dominator."""
    targets = {name: [branch.target for branch in step.branches] for name, step in steps.items()}
    try:
        last_first = list(TopologicalSorter(targets).static_order())
    except CycleError:
        raise UnsupportedFeatureError("loops in a control or an action") from None
    rejoins: dict[Hashable, Hashable] = {}
    distance: dict[Hashable, int] = {None: 0}
    for name in last_first:
        if name is None:
            continue
        fronts = set(targets[name])
        while len(fronts) > 1:
            farthest = max(fronts, key=distance.__getitem__)
            fronts = fronts - {farthest} | {rejoins[farthest]}
        rejoins[name] = fronts.pop()
        distance[name] = distance[rejoins[name]] + 1
    return rejoins
