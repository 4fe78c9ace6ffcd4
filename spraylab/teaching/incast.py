"""Lab 6: incast, ECN and trimming."""

from spraylab.teaching.lab import Answer, Lab, Work, WrongError, over_bound

_MOST_BUFFER = 120_000
_TARGET = 1.1
_TRIM_SHARE = 0.7


def _tune(work: Work) -> None:
    keys = work.keys("tuned.yaml", "switch")
    trims = usual = 0
    for seed in work.seeds:
        run = work.simulate(f"seed={seed}", **keys)
        if (run.scenario.switch.buffer or 0) > _MOST_BUFFER:
            raise WrongError("a buffer over 120 kB hides the queue, and is not allowed")
        if run.summary["packets"]["lost"]:
            raise WrongError("packets were lost. Without trimming, a full queue tells nobody")
        if over_bound(run) > _TARGET:
            raise WrongError(
                f"it takes {over_bound(run):.3f} times the bound; senders back off too far"
            )
        trims += run.summary["packets"]["trimmed"]
        usual += work.simulate(f"seed={seed}").summary["packets"]["trimmed"]
    if trims > _TRIM_SHARE * usual:
        raise WrongError(
            f"it still has {trims / usual:.1%} of the trims, and the target is {_TRIM_SHARE:.0%}. "
            "Which port is full, and does anything warn the senders before it is?"
        )


def _answers(work: Work) -> dict[str, Answer]:
    usual, dropping = (work.simulate(f"switch.trimming={on}").summary for on in ("true", "false"))
    return {
        "trimmed": Answer(usual["packets"]["trimmed"], "It is in the line that starts Packets"),
        "peak_queue_kb": Answer(
            usual["phases"][0]["peak_queue"] / 1e3, "See the phase table", 0.01
        ),
        "lost_without_trimming": Answer(
            dropping["packets"]["lost"], "Use --set switch.trimming=false"
        ),
    }


LAB = Lab(
    "6-incast",
    "Incast, ECN and trimming",
    lambda rng: {"senders": rng.randrange(3, 6)},
    _answers,
    {"tuned": _tune},
)
