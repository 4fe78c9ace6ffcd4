"""Small scenarios that between them use both transports, every forwarding mode and every fault.

`python -m tests.engines.traces` prints the digest of each one's trace, as `digests.json` has them.
"""

import hashlib
import json
import sys
import tempfile
from pathlib import Path

import polars as pl
import yaml

from spraylab import api

TWO_PLANES = {"planes": 2, "hosts": 8, "hosts_per_leaf": 4, "spines": 2}
ONE_PLANE = {"hosts": 8, "hosts_per_leaf": 4, "spines": 4}
INCAST = {"pattern": "incast", "senders": 7, "size": "400kB"}
ALL_REDUCE = {"pattern": "all-reduce", "size": "300kB", "compute": "10us", "repeat": 3}
ROCE = {"transport": "roce", "topology": ONE_PLANE}


def fault(kind, target, at="10us", **keys):
    return {"faults": [{"kind": kind, "target": target, "at": at, **keys}]}


SCENARIOS = {
    "permutation": {"nic": {"start_psn": 2**24 - 50}},
    # Enough nodes and packets for the scheduler to prefetch.
    "many-hosts": {
        "topology": {"hosts": 64, "hosts_per_leaf": 8},
        "traffic": {"pattern": "permutation", "size": "600kB"},
    },
    "application": {
        "traffic": {"app": {"name": "kv_cache.py", "requests": 12, "interval": "3us"}},
        **fault("switch-down", "p0s1"),
    },
    "trimmed-incast": {"traffic": INCAST},
    "dropped-incast": {"traffic": INCAST, "switch": {"trimming": False}, "congestion": "aimd"},
    "segment-lists": {"srv6": "srh", "selector": "reps", **fault("switch-down", "p0s1")},
    "link-down": fault("link-down", "h0-p1l0", until="40us"),
    "link-flap": fault("link-flap", "h1-p0l0", until="60us", down="6us", up="9us"),
    "link-loss": fault("link-loss", "all", "0us", rate="2%"),
    "one-way-loss": {"nic": {"mtu": 1024}, **fault("link-down", "p0l1-p0s0", one_way=True)},
    "timer": {"loss_detector": "timer", **fault("switch-down", "p0s1")},
    "sleek": {"loss_detector": "sleek", **fault("link-loss", "all", "0us", rate="0.5%")},
    "queue-pairs": {
        "traffic": ALL_REDUCE,
        "nic": {"queue_pairs": 3},
        **fault("switch-down", "p0s1"),
    },
    "short-of-memory": {
        "traffic": INCAST,
        "nic": {"memory_rate": "50Gbps", "receive_buffer": "200kB", "mpr_pool": 4, "mtu": 1024},
        **fault("link-loss", "all", rate="1%"),
    },
    "link-slow": fault("link-slow", "p0l0-p0s0", until="50us", factor=8),
    "switch-down": {
        "traffic": {"pattern": "permutation", "size": "3MB"},
        **fault("switch-down", "p1s0", until="60us"),
    },
    "switch-reboot": {
        "deny": [{"target": "p1s1", "at": "5us", "until": "30us"}],
        **fault("switch-reboot", "p0s0", until="45us"),
    },
    "plane-down": {"selector": "flowlet", **fault("plane-down", "p1", until="50us")},
    "rank-absent": {"traffic": ALL_REDUCE, **fault("rank-absent", "h5", until="200us")},
    "rank-mismatch": {"traffic": ALL_REDUCE, **fault("rank-mismatch", "h2", "50us")},
    "rank-slow": {"traffic": ALL_REDUCE, **fault("rank-slow", "h3", factor=5)},
    "nic-stall": fault("nic-stall", "h4", until="90us"),
    "nic-slow": {"selector": "oblivious", **fault("nic-slow", "h6", factor=3)},
    "cut-off": {"nic": {"exponential_retries": 0}, **fault("nic-stall", "h4")},
    "mrc-ecmp": {"forwarding": "ecmp", "traffic": {"pattern": "all-to-all", "size": "600kB"}},
    "mrc-spray": {"forwarding": "spray", **fault("link-loss", "p0l0-p0s0", rate="10%")},
    "adaptive": {"forwarding": "adaptive", "switch": {"staleness": "2us"}},
    "adaptive-flowlets": {
        **ROCE,
        "forwarding": "adaptive",
        "switch": {"adaptive": "flowlet", "shared_buffer": "600kB"},
        "traffic": INCAST,
    },
    "credit": {"traffic": INCAST, "congestion": "rccc", **fault("link-loss", "all", rate="1%")},
    "telemetry": {
        "traffic": INCAST,
        "congestion": "csig",
        "selector": "shorter-queue",
        "switch": {"shared_buffer": "300kB"},
    },
    "nccl": {
        "topology": "rails",
        "traffic": [
            {"pattern": "all-reduce", "algorithm": "nccl", "sizes": ["4kB", "2MB"]},
            {"pattern": "all-to-all", "algorithm": "nccl", "size": "64kB"},
        ],
    },
    "graph": {"topology": "two-sites", **fault("link-down", "east-west#2", "120us")},
    "roce-ecmp": {
        **ROCE,
        "controller": "reactive-ecmp",
        "convergence": "50us",
        "nic": {"queue_pairs": 2, "timeout": "66us"},
        **fault("switch-down", "p0s1"),
    },
    "roce-pfc-incast": {**ROCE, "traffic": {**INCAST, "size": "1MB"}},
    "roce-flowlet": {**ROCE, "forwarding": "flowlet", **fault("link-loss", "all", rate="0.5%")},
    "roce-reboot": {
        **ROCE,
        "traffic": INCAST,
        **fault("switch-reboot", "p0l0", "30us", until="50us"),
    },
    "roce-srv6": {
        "transport": "roce",
        "forwarding": "srv6",
        "switch": {"pfc": False},
        "traffic": INCAST,
    },
}
# These are bundled: a captured MoE step, receivers that poll memory, and GPUs that share a node.
BUNDLED = ("default", "dispatch", "rail-aligned")
NAMES = (*SCENARIOS, *BUNDLED)
TRACED = ("packets", "events", "flows", "copies", "collectives", "links", "pauses", "reordering")


def run(name, folder, settings=()):
    source = name
    if name in SCENARIOS:
        base = {"topology": TWO_PLANES, "traffic": {"pattern": "permutation", "size": "1MB"}}
        source = folder / "scenario.yaml"
        source.write_text(yaml.safe_dump(base | SCENARIOS[name]))
    scenario = api.load_scenario(source, ["packet_log=true", *settings])
    return api.simulate(scenario, folder / "run", report=False)


def digest(run):
    """Covers every frame that a NIC sent or received, to the picosecond, and what came of it."""
    hashed = hashlib.sha256()
    for name in TRACED:
        # No program here makes copies.
        table = run.table(name).drop("created", strict=False)
        table = table.with_columns((pl.col(pl.Float64) * 1e6).round().cast(pl.Int64))
        hashed.update("\n".join(sorted(map(repr, table.rows()))).encode())
    return hashed.hexdigest()[:16]


def digests(names):
    with tempfile.TemporaryDirectory() as parent:
        return {name: digest(run(name, Path(tempfile.mkdtemp(dir=parent)))) for name in names}


if __name__ == "__main__":
    print(json.dumps(digests(sys.argv[1:] or NAMES), indent=2))
