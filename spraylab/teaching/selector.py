"""Lab 4: write a path selector."""

import math
from collections.abc import Callable
from itertools import cycle
from statistics import fmean

from spraylab.teaching.lab import Answer, Lab, Work, WrongError, over_bound

_SLOW = "faults=[{{kind: link-slow, target: p0l0-p0s{spine}, factor: 10}}]"
_DEAD = "faults=[{{kind: switch-down, target: p0s{spine}, at: 20us}}]"


def _trial(faults: str, target: float, hint: str) -> Callable[[Work], None]:
    def check(work: Work) -> None:
        selector = work.keys("scenario.yaml", "selector")
        if not str(selector["selector"]["name"]).endswith(".py"):
            raise WrongError("scenario.yaml must name your own selector.py")
        # Each spine in turn, so that nothing is gained by knowing one.
        mean = fmean(
            over_bound(work.simulate(f"seed={seed}", faults.format(spine=spine), **selector))
            for spine, seed in zip(range(4), cycle(work.seeds))
        )
        if mean > target:
            took = "does not finish" if math.isinf(mean) else f"takes {mean:.3f} times the bound"
            raise WrongError(f"it {took}; the target is {target}. {hint}")

    return check


def _answers(work: Work) -> dict[str, Answer]:
    def completion(*settings: str) -> float:
        return float(work.simulate("selector=oblivious", *settings).summary["completion_us"])

    hint = "Use --set selector=oblivious"
    return {
        "oblivious_slow_us": Answer(completion(), hint, 0.01),
        "oblivious_healthy_us": Answer(completion("faults=[]"), f"{hint} --set 'faults=[]'", 0.01),
    }


LAB = Lab(
    "4-selector",
    "Write a path selector",
    lambda rng: {"spine": rng.randrange(4), "size": rng.randrange(1400, 2000)},
    _answers,
    {
        "healthy": _trial("faults=[]", 1.3, "Use every path, and each about equally"),
        "slow link": _trial(_SLOW, 2.0, "Marks and trims name the slow path; rest it"),
        "dead spine": _trial(_DEAD, 2.2, "A silent timeout names the dead path; retire it"),
    },
)
