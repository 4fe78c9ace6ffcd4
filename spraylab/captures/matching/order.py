"""Puts matched calls in an order in which they can run, or finds that there is none."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

from spraylab.captures.traces.dependencies import DependencyBudget
from spraylab.formats.source import first_few
from spraylab.workload.order import topological_order
from spraylab.workload.work import Call, PhaseEntry

# A call's position, and whether this is the receiving end of a send, which the sender does not
# wait for.
_Stage = tuple[int, bool]


def in_execution_order(
    calls: Sequence[Call], priorities: Sequence[int], endings: Mapping[int, PhaseEntry]
) -> tuple[list[Call], dict[int, PhaseEntry]]:
    """Among calls that are free to start, those of lower priority come first.

    The `endings` wait for calls too, and come back with their new positions.
    """
    needs = _needs(calls)
    stages = topological_order(needs, lambda stage: priorities[stage[0]])
    if len(stages) < len(needs):
        done = set(stages)
        raise _deadlock(calls, {stage: needs[stage] - done for stage in needs.keys() - done})
    order = [position for position, is_receiving in stages if not is_receiving]
    new_position = {old: new for new, old in enumerate(order)}
    # Many ranks share an entry, and many entries share their `after`.
    afters: dict[int, tuple[int, ...]] = {}
    moved: dict[int, PhaseEntry] = {}

    def move(entry: PhaseEntry) -> PhaseEntry:
        if id(entry) not in moved:
            if id(entry.after) not in afters:
                afters[id(entry.after)] = tuple(new_position[old] for old in entry.after)
            moved[id(entry)] = entry._replace(after=afters[id(entry.after)])
        return moved[id(entry)]

    return [
        replace(calls[old], entries={r: move(entry) for r, entry in calls[old].entries.items()})
        for old in order
    ], {rank: move(entry) for rank, entry in endings.items()}


def _needs(calls: Sequence[Call]) -> dict[_Stage, set[_Stage]]:
    budget = DependencyBudget()
    receivers = [call.group[1] if call.kind == "send" else None for call in calls]
    needs: dict[_Stage, set[_Stage]] = {}
    for position, call in enumerate(calls):
        needs[position, False] = set()
        if call.kind == "send":
            needs[position, True] = {(position, False)}
        for rank, entry in call.entries.items():
            budget.spend(len(entry.after))
            needs[position, receivers[position] == rank].update(
                [(earlier, receivers[earlier] == rank) for earlier in entry.after]
            )
    return needs


def _deadlock(calls: Sequence[Call], needs: dict[_Stage, set[_Stage]]) -> ValueError:
    stage, seen = min(needs), set()
    while stage not in seen:
        seen.add(stage)
        stage = min(needs[stage])
    other = min(needs[stage])
    if other[0] == stage[0]:
        other = min(needs[other])
    first, second = (
        f"the {call.kind} of {call.size} B on ranks {first_few(call.group)}"
        for call in (calls[stage[0]], calls[other[0]])
    )
    return ValueError(
        f"the ranks make their calls in conflicting orders: {first} and {second} wait for each "
        "other; a profiler trace, which has times, shows which calls overlap"
    )
