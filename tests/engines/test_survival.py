"""Whenever one path lives in each direction, the job finishes.

Each seed draws a fabric, a job and a path each way between every two hosts that talk. Then it
breaks some or all of the rest. SURVIVAL_SEEDS=1000 runs a wider set than CI does.
"""

import os
import random
from itertools import pairwise

import pytest

from spraylab.fabric.topology import Role, link_name
from spraylab.scenario.schema import Scenario
from tests.engines.checks import assert_intact

SEEDS = range(int(os.environ.get("SURVIVAL_SEEDS", 40)))


def draw_topology(rng):
    """At most 128 paths join two hosts, so that a connection has them all."""
    planes = rng.choice([1, 1, 2, 3, 4, 8])
    if rng.random() < 0.3:
        spines = rng.choice([2, 4])
        shape = {"leaves_per_pod": 1, "spines": spines, "cores": spines * rng.choice([1, 2, 4])}
    else:
        shape = {"spines": rng.choice([2, 4, 8, 128 // planes])}
    return {"hosts": 4, "planes": planes, "hosts_per_leaf": 2, **shape}


def draw_traffic(rng):
    """With the pairs of hosts that talk across the leaves."""
    size = rng.choice([1, 1000, 20_000, 300_000, 2_000_000])
    traffic, pairs = rng.choice(
        [
            ({"pattern": "send", "source": 0, "destination": 2}, [(0, 2)]),
            ({"pattern": "permutation", "shift": 2}, [(0, 2), (1, 3)]),
            ({"pattern": "incast", "senders": 2}, [(0, 2), (0, 3)]),
        ]
    )
    return {**traffic, "size": size, "repeat": rng.choice([1, 3])}, pairs


def draw_spared_links(rng, topology, pairs):
    """One path out and one back, which need not be in the same plane."""
    spared = set()
    for ends in (pairs, [pair[::-1] for pair in pairs]):
        plane, choice = (
            rng.randrange(topology.planes),
            rng.randrange(topology.paths_per_plane(0, 2)),
        )
        for source, destination in ends:
            spared.update(pairwise(topology.path(source, destination, plane, choice)))
    return spared


def draw_faults(rng, topology, spared):
    share, latest = rng.choice([0.3, 0.7, 1, 1]), rng.choice([0, 0, 15, 60])
    is_sudden, one_way = rng.random() < 0.5, rng.choice([0, 0.5, 1])
    with_host_links = rng.random() < 0.5
    faults = []

    def add(kind, target, **keys):
        if rng.random() < share:
            at = latest if is_sudden else round(rng.uniform(0, latest), 2)
            faults.append({"kind": kind, "target": target, "at": f"{at}us", **keys})

    for link in topology.links():
        if link[0].role is Role.HOST and not with_host_links:
            continue
        doomed = [way for way in (link, link[::-1]) if way not in spared]
        if len(doomed) == 2 and rng.random() >= one_way:
            add("link-down", link_name(link))
        else:
            for way in doomed:
                add("link-down", link_name(way), one_way=True)
    return faults


def draw(seed):
    rng = random.Random(seed)
    shape, (traffic, pairs) = draw_topology(rng), draw_traffic(rng)
    keys = {"topology": shape, "traffic": [traffic], "seed": seed}
    topology = Scenario.model_validate(keys).topology.build()
    return keys | {"faults": draw_faults(rng, topology, draw_spared_links(rng, topology, pairs))}


@pytest.mark.parametrize("seed", SEEDS)
def test_the_job_finishes_if_one_path_lives_each_way(simulate, seed):
    assert_intact(simulate(**draw(seed), packet_log=False).summary)
