"""Makes up tokens' choices of experts, for jobs larger than any capture."""

import random

import numpy as np
from numpy.typing import NDArray

# How many scores are in memory at once.
_SCORES = 2**22


def draw_choices(
    tokens: int,
    experts: int,
    top_k: int,
    rng: random.Random,
    groups: int = 1,
    groups_a_token: int = 1,
    skew: float = 0.0,
) -> NDArray[np.int32]:
    """A row of experts for each token: the best of random scores, within its best groups.

    Each expert's popularity is log-normal, and `skew` is the deviation of its logarithm.
    """
    if experts % groups:
        raise ValueError(f"{experts} experts do not fall into {groups} equal groups")
    if top_k > (usable := min(groups, groups_a_token) * experts // groups):
        where = f" in {groups_a_token} of the {groups} groups" * (usable < experts)
        raise ValueError(f"a token cannot choose {top_k} of the {usable} experts{where}")
    generator = np.random.default_rng(rng.getrandbits(64))
    popularity = skew * generator.standard_normal(experts)
    choices = np.empty((tokens, top_k), np.int32)
    for rows in np.array_split(choices, -(-tokens * experts // _SCORES)):
        scores = popularity + generator.gumbel(size=(len(rows), experts))
        by_group = scores.reshape(len(rows), groups, experts // groups)
        unused = np.argsort(-by_group.max(axis=2), axis=1)[:, groups_a_token:]
        np.put_along_axis(by_group, unused[:, :, None], -np.inf, axis=1)
        rows[:] = np.argpartition(-scores, top_k - 1, axis=1)[:, :top_k]
    return choices
