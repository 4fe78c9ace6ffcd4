"""Which host each rank runs on."""

import random
from collections.abc import Callable, Sequence

from spraylab.fabric.names import find_host
from spraylab.fabric.topology import Topology
from spraylab.scenario.schema import Scenario
from spraylab.values.errors import suggest
from spraylab.workload.job import Workload
from spraylab.workload.scheduler import schedule

# Each policy, and how it places an MoE capture's experts.
POLICIES = {
    "packed": "blocks",
    "spread": "blocks",
    "random": "random",
    "topology-aware": "balanced",
}


def place(
    scenario: Scenario, topology: Topology, ranks: int, foresee: Callable[[], Sequence[Workload]]
) -> Sequence[int]:
    """Rank i's host is at position i. Raises ValueError when the ranks do not fit."""
    policy = scenario.placement
    if isinstance(policy, list):
        hosts = [find_host(topology, name) for name in policy]
        if len(set(hosts)) < max(2, len(hosts)):
            raise ValueError("name at least two hosts, each once")
        if scenario.ranks not in (None, len(hosts)):
            raise ValueError(f"{len(hosts)} hosts are named for {scenario.ranks} ranks")
        return hosts
    if policy not in POLICIES:
        raise ValueError(f"{policy!r} is no policy or list of hosts; {suggest(policy, POLICIES)}")
    if ranks > topology.hosts:
        raise ValueError(f"{ranks} ranks do not fit on {topology.hosts} hosts")
    if policy == "spread":
        return [rank * topology.hosts // ranks for rank in range(ranks)]
    if policy == "random":
        return random.Random(f"{scenario.seed} placement").sample(range(topology.hosts), ranks)
    return range(ranks) if policy == "packed" else schedule(foresee(), ranks, topology)
