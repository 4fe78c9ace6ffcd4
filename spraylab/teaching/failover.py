"""Lab 5: time a failover."""

import math

from spraylab.teaching.lab import Answer, Lab, Work, WrongError

_SPINE = "faults.kind=switch-down", "faults.target=p0s1"


def _measure(work: Work) -> None:
    failover_us = work.function("failover.py", "failover_us")
    for seed, fault in zip(work.seeds, ((), _SPINE, _SPINE), strict=False):
        run = work.simulate(f"seed={seed}", *fault)
        got, expected = failover_us(run.table("packets")), run.summary["faults"][0]["failover_us"]
        if not (isinstance(got, int | float) and math.isclose(got, expected, abs_tol=0.002)):
            raise WrongError(
                f"you measure {got!r} where the summary has {expected}. Start each connection's "
                "clock when its first lost packet was sent, stop it when the last of them was "
                "placed, and take the worst connection"
            )


def _answers(work: Work) -> dict[str, Answer]:
    cases = {"link_us": (), "unannounced_us": ("nic.port_status=false",), "spine_us": _SPINE}
    return {
        key: Answer(
            work.simulate(*settings).summary["faults"][0]["failover_us"],
            "It is the failover table's last row"
            + "".join(f", with --set {setting}" for setting in settings),
            0.02,
        )
        for key, settings in cases.items()
    }


LAB = Lab(
    "5-failover",
    "Time a failover",
    lambda rng: {
        "host": rng.randrange(2),
        "at": rng.randrange(15, 30),
        "delay": rng.randrange(500, 1500),
    },
    _answers,
    {"failover_us": _measure},
)
