"""Which host each rank runs on."""

from collections.abc import Sequence

from spraylab.fabric.names import find_host
from spraylab.fabric.topology import Topology
from spraylab.scenario.schema import Scenario


def place(scenario: Scenario, topology: Topology) -> Sequence[int]:
    """Rank i's host is at position i. Raises ValueError when the ranks do not fit."""
    if isinstance(scenario.placement, list):
        hosts = [find_host(topology, name) for name in scenario.placement]
        if len(set(hosts)) < max(2, len(hosts)):
            raise ValueError("name at least two hosts, each once")
        if scenario.ranks not in (None, len(hosts)):
            raise ValueError(f"{len(hosts)} hosts are named for {scenario.ranks} ranks")
        return hosts
    ranks = scenario.ranks or topology.hosts
    if ranks > topology.hosts:
        raise ValueError(f"{ranks} ranks do not fit on {topology.hosts} hosts")
    if scenario.placement == "spread":
        return [rank * topology.hosts // ranks for rank in range(ranks)]
    if scenario.placement != "packed":
        raise ValueError(f"{scenario.placement!r} is not packed, spread, or a list of hosts")
    return range(ranks)
