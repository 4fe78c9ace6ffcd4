"""Lab 5: time a failover."""

import math

import polars as pl

from spraylab.teaching.lab import Answer, Lab, Work, WrongError

_SPINE = "faults.kind=switch-down", "faults.target=p0s1"
# Enough for a figure rounded as the failover table's is.
_TOLERANCE_US = 0.051


def _with_needless_resends(packets: pl.DataFrame) -> pl.DataFrame:
    """Each connection resends its first packet once that is placed, and the copy is lost."""
    first = packets.filter(kind="data", event="placed").unique(["host", "peer"], keep="first")
    copies = first.with_columns(
        event=pl.lit("sent", packets.schema["event"]),
        host="peer",
        peer="host",
        time_us=pl.col("time_us") + 1,
        timestamp=pl.col("timestamp") + 1,
    )
    return pl.concat([packets, copies]).sort("host", "time_us", maintain_order=True)


def _measure(work: Work) -> None:
    failover_us = work.function("failover.py", "failover_us")
    for seed, fault in zip(work.seeds, ((), _SPINE, _SPINE), strict=False):
        run = work.simulate(f"seed={seed}", *fault)
        got, expected = failover_us(run.table("packets")), run.summary["faults"][0]["failover_us"]
        if not (
            isinstance(got, int | float) and math.isclose(got, expected, abs_tol=_TOLERANCE_US)
        ):
            raise WrongError(
                f"you measure {got!r} where the summary has {expected}. Start each connection's "
                "clock when its first lost packet was sent, stop it when the last of them was "
                "placed, and take the worst connection"
            )
    if failover_us(_with_needless_resends(run.table("packets"))) != got:
        raise WrongError(
            "your figure changes when a needless resend is lost. A packet that had been placed "
            "already needs no repair"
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
