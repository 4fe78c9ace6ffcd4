"""Traffic patterns and collectives, each as a list of steps."""

from collections.abc import Sequence

from spraylab.workload.job import Transfer

Steps = list[list[Transfer]]


def permutation(ranks: int, size: int, shift: int) -> Steps:
    return [[Transfer(rank, (rank + shift) % ranks, size) for rank in range(ranks)]]


def incast(ranks: int, size: int, senders: int) -> Steps:
    return [[Transfer(rank, 0, size) for rank in range(ranks - senders, ranks)]]


def exchange(matrix: Sequence[Sequence[int]]) -> Steps:
    """An AllToAll of `matrix[source][destination]` bytes.

    An empty share is still a message: nothing else tells the receiver that it need not wait.
    """
    ranks = len(matrix)
    pairs = [(rank, (rank + turn) % ranks) for rank in range(ranks) for turn in range(1, ranks)]
    return [[Transfer(source, peer, matrix[source][peer]) for source, peer in pairs]]


def all_to_all(ranks: int, size: int) -> Steps:
    return exchange([_split(size, ranks)] * ranks)


def ring_all_reduce(ranks: int, size: int) -> Steps:
    """Each chunk goes round the ring once to be summed, and once more to be shared."""
    chunks = _split(size, ranks)
    return [
        [Transfer(rank, (rank + 1) % ranks, chunks[(rank - step) % ranks]) for rank in range(ranks)]
        for step in range(2 * (ranks - 1))
    ]


def _split(size: int, parts: int) -> list[int]:
    return [size // parts + (part < size % parts) for part in range(parts)]
