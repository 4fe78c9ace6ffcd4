"""Percentiles and fairness."""

import math
from bisect import bisect_left
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from itertools import accumulate

from spraylab.values.summary import Spread


def spread(values: Iterable[float]) -> Spread:
    return spread_of_counts(Counter(values))


def spread_of_counts(counts: Mapping[float, int]) -> Spread:
    values = sorted(counts)
    if not values:
        return Spread(0)
    ranks = list(accumulate(counts[value] for value in values))
    p50, p90, p99 = (
        values[bisect_left(ranks, math.ceil(p * ranks[-1] / 100))] for p in (50, 90, 99)
    )
    return Spread(ranks[-1], values[0], p50, p90, p99, values[-1])


def jain_fairness(rates: Sequence[float]) -> float | None:
    """1 when all rates are equal, and 1/n when one of n has everything."""
    squares = sum(rate * rate for rate in rates)
    return sum(rates) ** 2 / (len(rates) * squares) if squares else None
