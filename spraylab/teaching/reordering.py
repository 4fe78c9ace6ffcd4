"""Lab 3: reordering, and go-back-N against SACK."""

from spraylab import api
from spraylab.teaching.lab import Answer, Lab, Work, WrongError


def _arrivals(run: api.Run) -> list[int]:
    packets = run.table("packets").filter(kind="data", host=1)
    return packets.filter(packets["event"].is_in(["placed", "duplicate", "discarded"]))[
        "psn"
    ].to_list()


def _go_back_n(work: Work) -> None:
    discarded = work.function("receivers.py", "discarded")
    # Under loss, lost ACKs bring copies of packets that have already arrived.
    lossy = "faults=[{kind: link-loss, target: p0l1-h1, rate: 2%}]", "nic.timeout=8us"
    for seed, faults in zip(work.seeds, ((), lossy, ()), strict=False):
        run = work.simulate(f"seed={seed}", *faults)
        got, counted = discarded(_arrivals(run)), run.summary["packets"]["discarded"]
        if got != counted:
            raise WrongError(
                f"you count {got!r} where the real NIC discarded {counted}. It keeps nothing that "
                "is early, so an early packet must come again; a copy of an old one is not early"
            )


def _sack(work: Work) -> None:
    sack = work.function("receivers.py", "sack")
    arrivals = _arrivals(work.simulate(f"seed={work.seeds[0]}", "transport=mrc"))
    for seen in ([], [1], [0, 0, 2], *(arrivals[:count] for count in range(len(arrivals)))):
        first_gap = min(set(range(len(seen) + 1)) - set(seen))
        bitmap = sum(1 << psn - first_gap for psn in set(seen) if psn > first_gap)
        if (got := sack(list(seen))) not in ((first_gap - 1, bitmap), [first_gap - 1, bitmap]):
            raise WrongError(
                f"after {len(seen)} arrivals, ending {seen[-6:]}, you gave {got!r}. The cumulative "
                "PSN stops before the first gap, so bit 0 of the bitmap is always clear"
            )


def _answers(work: Work) -> dict[str, Answer]:
    roce, mrc = (work.simulate(f"transport={name}").summary for name in ("roce", "mrc"))
    resent = "It is packets.retransmitted in summary.json"
    return {
        "roce_resent": Answer(roce["packets"]["retransmitted"], resent),
        "mrc_resent": Answer(mrc["packets"]["retransmitted"], f"Use --set transport=mrc. {resent}"),
        "mrc_deepest": Answer(mrc["reordering"]["max"], "Look under reordering in summary.json"),
    }


LAB = Lab(
    "3-reordering",
    "Reordering: go-back-N against SACK",
    lambda rng: {"spine": rng.randrange(4), "rate": rng.randrange(35, 55)},
    _answers,
    {"discarded": _go_back_n, "sack": _sack},
)
