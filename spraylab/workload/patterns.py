"""Traffic patterns that are no collective."""

from spraylab.workload.work import Transfer


def permutation(ranks: int, size: int, shift: int) -> list[Transfer]:
    return [Transfer(rank, (rank + shift) % ranks, size) for rank in range(ranks)]


def incast(ranks: int, size: int, senders: int) -> list[Transfer]:
    return [Transfer(rank, 0, size) for rank in range(ranks - senders, ranks)]
