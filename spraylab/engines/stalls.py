"""Says why a run with live ranks stopped: which rank failed, or who waits for whom."""

from collections.abc import Callable, Sequence

from spraylab.base.grouping import grouped
from spraylab.host.stalls import Stall
from spraylab.runs.facts import EngineFacts, Stop, StopCause

_MOST_NAMED = 8
_MOST_ERRORS = 3


def explain_stop(facts: EngineFacts, stalls: Sequence[Stall]) -> None:
    """Adds to the reason that the engine has given, if it has given one."""
    if not facts.stop_cause:
        return
    has_jobs = len({stall.job for stall in stalls}) > 1

    def sentence(stall: Stall) -> str:
        return f"rank {stall.rank}{f' of {stall.job}' * has_jobs} {stall.text}"

    # An error says more than a hang, which it may have caused.
    failed = sorted(
        (stall for stall in stalls if stall.failed),
        key=lambda stall: (stall.failed, stall.round, stall.rank),
    )
    errors = [sentence(own[0]) for own in grouped((s.text, s) for s in failed).values()]
    for stall in failed:
        facts.failed_jobs.setdefault(stall.job, sentence(stall))
    if facts.stop_cause is not StopCause.DEADLOCK:
        if failed:
            facts.stopped = f"{facts.stopped}, after {errors[0]}"
    elif failed:
        facts.stop(Stop(StopCause.RANK_FAILED, _few(errors, "; ", _MOST_ERRORS)))
    elif any(stall.is_waiting for stall in stalls):
        facts.stopped = f"the job hung: {_who_waits(stalls, sentence)}"


def _who_waits(stalls: Sequence[Stall], sentence: Callable[[Stall], str]) -> str:
    awaited = {(stall.round, rank) for stall in stalls for rank in stall.awaited}
    ordered = sorted(stalls, key=lambda stall: (stall.round, stall.rank))
    gone = [
        stall
        for stall in ordered
        if not stall.is_waiting and {(stall.round, stall.rank), (stall.round, None)} & awaited
    ]
    waiting = [stall for stall in ordered if stall.is_waiting]
    # A rank that is not doing as the rest are is the likeliest cause, so it comes first.
    alike = sorted(grouped((stall.call, stall) for stall in waiting).values(), key=len)
    clauses = [
        f"{f'in {own[0].call}, ' * bool(own[0].call)}{_few(list(map(sentence, own)), ', ')}"
        for own in [gone] * bool(gone) + alike
    ]
    return _few(clauses, "; ")


def _few(parts: list[str], separator: str, most: int = _MOST_NAMED) -> str:
    rest = len(parts) - most
    return separator.join(parts[:most] + [f"and so on for {rest} more"] * (rest > 0))
