"""Lab 2: ECMP's collisions against spraying."""

import random
from collections import Counter
from statistics import fmean

import polars as pl

from spraylab.teaching.lab import Answer, Lab, Work, WrongError, over_bound

_TARGET = 1.6


def _busiest(work: Work) -> None:
    busiest, rng = work.function("collisions.py", "busiest"), random.Random(work.seeds[0])
    for _ in range(200):
        flows = [(rng.randrange(3), rng.randrange(2), rng.randrange(3)) for _ in range(5)]
        crossing = [flow for flow in flows if flow[0] != flow[2]]
        loads = Counter(link for a, s, b in crossing for link in (("up", a, s), ("down", s, b)))
        if (got := busiest(list(flows))) != max(loads.values(), default=0):
            raise WrongError(
                f"busiest({flows}) gave {got!r}. Flows collide going up and coming down, but not "
                "with those that go the other way; one that stays under its leaf uses no spine"
            )


def _fix(work: Work) -> None:
    if work.keys("fixed.yaml", "transport") != {"transport": "roce"}:
        raise WrongError("the transport must stay roce")
    keys = work.keys("fixed.yaml", "forwarding", "controller", "selector", "congestion", "nic")
    runs = [work.simulate(f"seed={seed}", **keys) for seed in work.seeds]
    if (mean := fmean(map(over_bound, runs))) > _TARGET:
        reordered = any(run.summary["packets"]["discarded"] for run in runs)
        raise WrongError(
            f"RoCE takes {mean:.3f} times the bound on other seeds; the target is {_TARGET}. "
            + (
                "Its receivers are discarding packets: each queue pair must keep to one path"
                if reordered
                else "Many small flows collide more evenly than a few large ones"
            )
        )


def _answers(work: Work) -> dict[str, Answer]:
    run = work.simulate()
    between = run.table("links").filter(~pl.col("port").str.contains("h"))
    per_flow = run.summary["packets"]["data"] / run.table("flows").height
    ratio = "It is phases[0].over_bound in summary.json"
    return {
        "most_flows": Answer(
            round(max(between["enqueued"]) / per_flow),
            "Divide the busiest link's `enqueued` by the packets of one flow",
        ),
        "roce_over_bound": Answer(over_bound(run), ratio, 0.03),
        "mrc_over_bound": Answer(
            over_bound(work.simulate("transport=mrc", "forwarding=srv6", "congestion=nscc")),
            ratio,
            0.03,
        ),
    }


LAB = Lab(
    "2-ecmp",
    "ECMP collisions against spraying",
    lambda rng: {"size": rng.randrange(700, 900)},
    _answers,
    {"busiest": _busiest, "fixed": _fix},
)
