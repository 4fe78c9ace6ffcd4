"""Places ranks so that those which send each other most are nearest."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from spraylab.fabric.topology import Topology
from spraylab.workload.job import Workload

_UNCHUNKED = 2**62

# The bytes between each two blocks of ranks, both ways together.
Traffic = dict[int, Counter[int]]
# For each slot, the numbers of its node, leaf and pod.
Tiers = NDArray[np.int64]


def schedule(workloads: Sequence[Workload], ranks: int, topology: Topology) -> list[int]:
    """Each rank's host. Raises ValueError when the tensor groups cannot be kept inside nodes.

    Ranks that belong to none of these workloads take the first hosts that are left.
    """
    leader = max(workloads, key=lambda workload: workload.fold or workload.ranks, default=None)
    if leader is None:
        return list(range(ranks))
    singles = [[rank] for rank in range(leader.fold or leader.ranks)]
    blocks = singles if leader.fold or not leader.blocks else leader.blocks
    slots = _slots(topology, len(blocks[0]), len(blocks))
    tiers = np.array([topology.position(slot) for slot in slots])
    traffic = _traffic(workloads, blocks)
    # The workload's own order keeps pipelines together. Rank order keeps replicas together, which
    # is better when gradients outweigh activations.
    by_rank = sorted(range(len(blocks)), key=lambda block: blocks[block][0])
    plans = [_greedy(order, traffic, tiers) for order in (range(len(blocks)), by_rank)]
    plans.append({block: slot for slot, block in enumerate(by_rank)})
    chosen = min(plans, key=lambda plan: _cost(plan, traffic, tiers))
    hosts = {
        rank: slots[slot] + index
        for block, slot in chosen.items()
        for index, rank in enumerate(blocks[block])
    }
    used = set(hosts.values())
    left = (host for host in range(topology.hosts) if host not in used)
    return [hosts[rank] if rank in hosts else next(left) for rank in range(ranks)]


def _greedy(order: Sequence[int], traffic: Traffic, tiers: Tiers) -> dict[int, int]:
    """Each block in turn takes the free slot nearest to the placed blocks that it talks to."""
    taken = np.zeros(len(tiers), bool)
    plan: dict[int, int] = {}
    for block in order:
        cost = np.where(taken, np.inf, 0.0)
        for other, size in traffic[block].items():
            if other in plan:
                cost += float(size) * _links(tiers, tiers[plan[other]])
        plan[block] = int(cost.argmin())
        taken[plan[block]] = True
    return plan


def _cost(plan: dict[int, int], traffic: Traffic, tiers: Tiers) -> float:
    """Bytes times the links that they cross."""
    return sum(
        float(
            np.array(list(sizes.values()), float)
            @ _links(tiers[[plan[other] for other in sizes]], tiers[plan[block]])
        )
        for block, sizes in traffic.items()
        if sizes
    )


def _slots(topology: Topology, width: int, needed: int) -> list[int]:
    """The first host of each run of `width` that splits no more nodes than it must."""
    node = topology.gpus_per_node
    span = -(-width // node) * node
    slots = [
        first + offset
        for first in range(0, topology.hosts - span + 1, span)
        for offset in range(0, span - width + 1, width)
    ]
    if len(slots) < needed:
        raise ValueError(
            f"with {node} GPUs a node there is room for {len(slots)} whole tensor groups of "
            f"{width}, and the job has {needed}; add hosts, or use packed placement"
        )
    # Room to choose, without weighing every host of a huge fabric.
    return slots[: 2 * needed + topology.hosts_per_leaf * node]


def _traffic(workloads: Sequence[Workload], blocks: Sequence[Sequence[int]]) -> Traffic:
    block_of = {rank: number for number, block in enumerate(blocks) for rank in block}
    traffic: Traffic = defaultdict(Counter)
    for workload in workloads:
        for phase in workload.phases:
            for source, destination, size, *_ in replace(phase, chunk=_UNCHUNKED).transfers():
                one, other = (block_of[workload.seat(rank)] for rank in (source, destination))
                traffic[one][other] += size * workload.repeat
                traffic[other][one] += size * workload.repeat
    return traffic


def _links(tiers: Tiers, place: Tiers) -> Tiers:
    """How many fabric links lie between one place and each of the others."""
    node, leaf, pod = (tiers == place).T
    return np.select([node, leaf, pod], [0, 2, 4], 6)
