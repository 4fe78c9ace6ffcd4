"""Scenarios drawn from across the schema, and faults for them, on which to try `diagnose`."""

import random
from typing import Any, NamedTuple

from spraylab.fabric.topology import Role, Topology, link_name

Keys = dict[str, Any]

# Each class of fault, and the verdicts that are right for it if the job finishes and if it hangs.
FAULTS = {
    "rank-absent": ("not-entered",),
    "two absent": ("not-entered",),
    "rank-mismatch": ("inconsistent",),
    "nic-stall": ("hardware",),
    "rank-slow": ("computation-slow",),
    "two slow": ("computation-slow",),
    "nic-slow": ("communication-slow",),
    "rank and NIC slow": ("mixed-slow",),
    "link-slow": ("communication-slow",),
    "link-loss": ("communication-slow", "hardware"),
    "switch-down": ("communication-slow", "hardware"),
}
_OF_HOSTS = {
    "two absent": ("rank-absent", "rank-absent"),
    "two slow": ("rank-slow", "rank-slow"),
    "rank and NIC slow": ("rank-slow", "nic-slow"),
}


class Fault(NamedTuple):
    """A class from `FAULTS`, its scenario keys, and the `hosts` or `links` that are to blame."""

    name: str
    keys: list[Keys]
    hosts: list[int]
    links: list[str]


def _topology(rng: random.Random) -> Keys:
    hosts, per_leaf = rng.choice(
        [(2, 1), (4, 4), (6, 2), (8, 2), (8, 4), (12, 4), (16, 2), (16, 4)]
    )
    keys: Keys = {"planes": rng.choice([1, 2, 4]), "hosts": hosts, "hosts_per_leaf": per_leaf}
    keys |= {"link_rate": rng.choice(["25Gbps", "100Gbps", "100Gbps", "400Gbps"])}
    keys |= {"link_delay": rng.choice(["0us", "1us", "1us", "3us"])}
    shape = rng.random()
    if hosts in (8, 16) and per_leaf == 2 and shape < 0.2:
        keys["leaves_per_pod"] = 2
    elif hosts in (8, 16) and shape < 0.5:
        keys |= {"gpus_per_node": 2, "cabling": rng.choice(["rail-aligned", "top-of-rack"])}
    elif hosts > per_leaf > 1 and shape < 0.65:
        keys["oversubscription"] = 2
    elif hosts > per_leaf and shape < 0.8:
        keys["link_rates"] = {rng.choice(["h0-p0l0", "p0l0-p0s0"]): "10Gbps"}
    return keys


def _policies(rng: random.Random) -> Keys:
    keys: Keys = {"forwarding": rng.choice(["srv6"] * 4 + ["ecmp", "flowlet", "spray", "adaptive"])}
    if rng.random() < 0.25:
        keys["forwarding"] = rng.choice(["srv6", "ecmp", "ecmp", "flowlet"])
        return keys | {"transport": "roce", "congestion": rng.choice(["dcqcn", "line-rate"])}
    selectors = ["flowlet", "oblivious", "reps", "shorter-queue", "single-path"]
    keys["selector"] = rng.choice(["health-aware"] * 5 + selectors)
    keys["congestion"] = rng.choice(["nscc"] * 3 + ["aimd", "csig", "rccc"])
    keys["switch"] = rng.choice([{}, {}, {}, {"buffer": "4MB"}, {"trimming": False}])
    return keys | {"nic": {"mtu": rng.choice([1024, 4096, 4096])}}


def _item(rng: random.Random, ranks: int) -> Keys:
    rounds = {"compute": f"{rng.choice([0, 10, 40, 80, 200])}us", "repeat": rng.randint(1, 8)}
    # Half are spread over all sizes, and half are large enough to fill the links.
    size = round(10 ** rng.choice([rng.uniform(0, 5.8), rng.uniform(5, 5.8)]))
    algorithm = rng.choice(["ring", "tree", "halving-doubling", "nccl"])
    patterns = ["all-to-all", "all-gather", "reduce-scatter", "broadcast", "send", "incast"]
    items: list[Keys] = [
        *[{"pattern": "all-reduce", "algorithm": algorithm, "size": size}] * 4,
        *(
            {"pattern": name, "size": size // (1 + 7 * (name == "all-gather")) + 1}
            for name in patterns
        ),
        {"pattern": "random-permutation", "size": size},
        {"pattern": "all-to-all", "algorithm": "nccl", "size": size},
        # Real routing, whose hot experts draw an incast.
        {"capture": "granite-moe.json.gz", "layers": rng.randint(1, 20), "tokens": 10 * ranks},
    ]
    if ranks % 4 == 0 and rng.random() < 0.2:
        stages, tensor = rng.choice([(1, 2), (2, 1), (2, 2), (4, 1)])
        job = {"preset": "mixtral", "layers": rng.randint(4, 6), "layer_compute": "2ms"}
        job |= {"pipeline": stages, "tensor": tensor, "data": ranks // stages // tensor}
        job |= {"microbatches": rng.randint(1, 3)}
        return {"training": job, "scale": 2e-5, "compute_scale": 0.01, "repeat": rng.randint(1, 2)}
    return rng.choice(items) | rounds


def draw_scenario(seed: int) -> Keys:
    """One with no faults. The same seed always gives the same one."""
    rng = random.Random(seed)
    topology = _topology(rng)
    hosts = topology["hosts"]
    keys = {"topology": topology, "seed": seed, **_policies(rng)}
    if hosts >= 4 and rng.random() < 0.3:
        # Two jobs at once, or one job of two parts.
        keys["traffic"] = [_item(rng, hosts) | {"job": name} for name in rng.choice(["ab", "aa"])]
    else:
        keys["traffic"] = _item(rng, hosts)
        keys["placement"] = rng.choice(["packed", "random"])
    keys["rail_forwarding"] = topology.get("cabling") == "rail-aligned" and rng.random() < 0.5
    if rng.random() < 0.5:
        noise = {"jitter": rng.choice([0.01, 0.05, 0.1]), "tail": rng.choice([2, 3])}
        keys["noise"] = noise | {"clock_offset": rng.choice(["10us", "5ms"])}
    return keys


def draw_fault(seed: int, topology: Topology, healthy_us: float) -> Fault:
    """Successive seeds go through `FAULTS`. It begins at once, or in the first third of the job."""
    rng, name = random.Random(f"fault {seed}"), list(FAULTS)[seed % len(FAULTS)]
    start = {"at": f"{rng.choice([0, rng.uniform(0, healthy_us / 3)]):.3f}us"}

    def keys(kind: str, target: str) -> Keys:
        size: Keys = {"factor": round(rng.uniform(2, 8), 1)} if kind.endswith("slow") else {}
        size |= {"rate": 0.05} if kind == "link-loss" else {}
        return {"kind": kind, "target": target, **start, **size}

    if name.startswith(("link", "switch")):
        links = list(topology.links())
        inner = [link for link in links if link[0].role is not Role.HOST] or links
        link = rng.choice(links if name == "link-loss" else inner)
        target = str(link[1]) if name == "switch-down" else link_name(link)
        return Fault(name, [keys(name, target)], [], [target])
    kinds = _OF_HOSTS.get(name, (name,))
    hosts = rng.sample(range(topology.hosts), len(kinds))
    faults = [keys(kind, f"h{host}") for kind, host in zip(kinds, hosts, strict=True)]
    return Fault(name, faults, sorted(hosts), [])
