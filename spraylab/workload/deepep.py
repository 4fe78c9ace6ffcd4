"""One MoE layer as DeepEP's two calls. `kernels` has what each then sends."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from spraylab.workload.work import Call, DeepEpMode, Tokens

_ALIGNMENT = 16
# In the normal mode a token names its origin, and has an index and a weight for each expert.
_ORIGIN_BYTES = 8
_EXPERT_BYTES = 4


def deepep_calls(
    mode: DeepEpMode, batches: Sequence[Any], owners: Sequence[int], out: int, back: int
) -> tuple[Call, Call]:
    """The dispatch and combine, among ranks from 0. `batches` has each one's choices of experts.

    A token's data is `out` bytes on its way to an expert, and `back` on its return.
    """
    ranks, top_k = range(len(batches)), len(batches[0][0])
    if mode == "normal":
        out = _aligned(out + _ORIGIN_BYTES + 2 * _EXPERT_BYTES * top_k)
        back = _aligned(back + _ORIGIN_BYTES + _EXPERT_BYTES * top_k)
    else:
        out += _ALIGNMENT
    owned, owner_of = Counter(owners), np.asarray(owners, np.int32)
    targets: list[Any] = [owner_of[np.asarray(batch, np.int32)] for batch in batches]
    there = Tokens(mode, False, out, targets, [owned[rank] for rank in ranks])
    dispatch, combine = (
        Call("all_to_all", ranks, tokens.size * len(batches[0]), tokens=tokens)
        for tokens in (there, replace(there, is_combine=True, size=back))
    )
    return dispatch, combine


def _aligned(size: int) -> int:
    return size + -size % _ALIGNMENT
