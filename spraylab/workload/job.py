"""A job is phases of steps of transfers. Each rank runs its own share, as a program."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import NamedTuple


class Transfer(NamedTuple):
    source: int
    destination: int
    size: int


@dataclass(frozen=True)
class Phase:
    """One collective. A step has at most one transfer from any rank to any other."""

    name: str
    steps: Sequence[Sequence[Transfer]]
    compute: float = 0.0


@dataclass
class Step:
    """One rank's part in a step: send to these hosts, then wait for a message from those."""

    number: int
    sends: list[tuple[int, int]] = field(default_factory=list)
    receives: list[int] = field(default_factory=list)


@dataclass
class RankPhase:
    number: int
    compute: float
    steps: list[Step]


Program = list[RankPhase]


def programs(phases: Sequence[Phase], hosts: Sequence[int]) -> dict[int, Program]:
    """Each host's program, with rank i on `hosts[i]`. A host with nothing to do has none."""
    result: dict[int, Program] = defaultdict(list)
    step_number = 0
    for phase_number, phase in enumerate(phases):
        shares: dict[int, list[Step]] = defaultdict(list)
        for transfers in phase.steps:
            steps: dict[int, Step] = {}
            for source, destination, size in transfers:
                sender, receiver = hosts[source], hosts[destination]
                steps.setdefault(sender, Step(step_number)).sends.append((receiver, size))
                steps.setdefault(receiver, Step(step_number)).receives.append(sender)
            for host, step in steps.items():
                shares[host].append(step)
            step_number += 1
        for host, share in shares.items():
            result[host].append(RankPhase(phase_number, phase.compute, share))
    return dict(sorted(result.items()))


def peers(program: Program) -> list[int]:
    steps = [step for phase in program for step in phase.steps]
    found = {peer for step in steps for peer, _ in step.sends}
    return sorted(found.union(*(step.receives for step in steps)))
