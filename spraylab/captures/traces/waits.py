"""What a moment in a rank's life waited for, in a form that holds whatever the calls take.

`Waits` maps some of the rank's operations, by position, to a lag. The moment is the latest of each
one's end plus its lag. So compute that ran beside a call hides that much of it.
"""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import replace
from heapq import nlargest

from spraylab.captures.model import Operation
from spraylab.workload.work import PhaseEntry

Waits = Mapping[int, float]
# Stands for an operation that ended at time 0.
ORIGIN = -1
# Times that differ by less are the same, but for rounding.
_SAME = 1e-3
# With more than this, looking for those that others imply would take quadratic time.
_MOST_TO_PRUNE = 64


def waits_of(entry: PhaseEntry | Operation) -> dict[int, float]:
    """Those that an entry, or an operation's start, stands for."""
    lags = entry.lags or [0.0] * len(entry.after)
    waits = {earlier: lag + entry.compute for earlier, lag in zip(entry.after, lags, strict=True)}
    if entry.earliest or not waits:
        waits[ORIGIN] = entry.earliest + entry.compute
    return waits


def as_entry(waits: Waits) -> PhaseEntry:
    """The reverse of `waits_of`. What all the lags have in common becomes `compute`."""
    after = tuple(sorted(waits.keys() - {ORIGIN}))
    compute = min(waits.values(), default=0.0)
    lags = tuple(waits[earlier] - compute for earlier in after)
    earliest = waits.get(ORIGIN, compute) - compute
    return PhaseEntry(after, compute, lags if any(lags) else (), earliest)


def with_waits(operation: Operation, waits: Waits) -> Operation:
    """The operation, starting at that moment."""
    after, compute, lags, earliest = as_entry(waits)
    return replace(operation, after=after, compute=compute, lags=lags, earliest=earliest)


def later(waits: Waits, by: float) -> Waits:
    """The moment that comes so long after another."""
    return {earlier: lag + by for earlier, lag in waits.items()} if by else waits


def latest(moments: Iterable[Waits], start_of: Callable[[int], Waits]) -> Waits:
    """The last of some moments. `start_of` gives what an operation's start waited for."""
    first, *others = list(moments) or [{ORIGIN: 0.0}]
    if not others:
        return first
    merged = dict(first)
    for waits in others:
        for earlier, lag in waits.items():
            merged[earlier] = max(lag, merged.get(earlier, lag))
    # The newest operations imply the most.
    for position in nlargest(_MOST_TO_PRUNE, merged.keys() - {ORIGIN}):
        if position in merged:
            own, lag = start_of(position), merged[position]
            for earlier in own.keys() & merged.keys():
                if own[earlier] + lag + _SAME >= merged[earlier]:
                    del merged[earlier]
    return merged
