"""Traffic patterns that are no collective."""

import random

from spraylab.workload.flow_sizes import FlowSizes
from spraylab.workload.work import Transfer, check_messages


def permutation(ranks: int, size: int, shift: int) -> list[Transfer]:
    return [Transfer(rank, (rank + shift) % ranks, size) for rank in range(ranks)]


def incast(ranks: int, size: int, senders: int) -> list[Transfer]:
    return [Transfer(rank, 0, size) for rank in range(ranks - senders, ranks)]


def random_permutation(ranks: int, size: int, rng: random.Random) -> list[Transfer]:
    """No rank sends to itself."""
    targets = list(range(ranks))
    while any(rank == target for rank, target in enumerate(targets)):
        rng.shuffle(targets)
    return [Transfer(rank, target, size) for rank, target in enumerate(targets)]


def poisson(
    ranks: int, sizes: FlowSizes, bytes_per_us: float, duration: float, rng: random.Random
) -> list[Transfer]:
    """Each rank offers so many bytes a microsecond, to the others at random."""
    arrivals = ranks * bytes_per_us / sizes.mean
    check_messages(round(arrivals * duration))
    flows = []
    time = rng.expovariate(arrivals)
    while time < duration:
        source, destination = rng.sample(range(ranks), 2)
        flows.append(Transfer(source, destination, sizes.draw(rng), at=time))
        time += rng.expovariate(arrivals)
    if not flows:
        raise ValueError("no flow arrives in that time; raise 'duration' or 'load'")
    return flows
