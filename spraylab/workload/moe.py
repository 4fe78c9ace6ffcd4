"""Replays one layer of captured MoE routing as two uneven AllToAlls."""

from collections.abc import Sequence

from spraylab.workload.patterns import Steps, exchange


def layer_steps(
    choices: Sequence[Sequence[int]], *, experts: int, ranks: int, token_bytes: int
) -> tuple[Steps, Steps]:
    """Dispatch and combine, given each token's experts.

    Tokens and experts are dealt to ranks in contiguous blocks. A token is sent once for each of
    its experts on another rank, and comes back at the same size.
    """
    sizes = [[0] * ranks for _ in range(ranks)]
    for token, chosen in enumerate(choices):
        row = sizes[token * ranks // len(choices)]
        for expert in chosen:
            row[expert * ranks // experts] += token_bytes
    return exchange(sizes), exchange(list(zip(*sizes, strict=True)))
