"""The shape of `summary.json`. Analysis fills it in, and a scenario's `expect` names its keys.

docs/reference/results.md says what each field means. Times are microseconds of fabric time.
"""

from dataclasses import dataclass


@dataclass
class Bytes:
    """Payload only, each byte once. `scale_up` stayed inside nodes; the rest crossed the fabric."""

    offered: int
    delivered: int
    checked: int
    corrupt: int
    placed_twice: int
    scale_up: int
    # What NCCL and DeepEP added to the delivered payload.
    flags: int


@dataclass
class Packets:
    """What became of the run's packets. `unaccounted` is 0 when all the counters agree."""

    data: int
    retransmitted: int
    discarded: int
    trimmed: int
    marked: int
    through_spines: int
    lost: int
    garbage: int
    unaccounted: int


@dataclass
class Drops:
    """Frames of every kind that switches dropped, by reason."""

    fault_in: int
    fault_out: int
    malformed: int
    hop_limit: int
    bad_segment: int
    no_route: int
    queue_full: int
    reboot: int


@dataclass
class Pauses:
    """PFC's pauses: how many, on how many ports, and for how long in all."""

    count: int
    ports: int
    total_us: float


@dataclass
class Spread:
    """Nearest-rank percentiles, so each is a value that occurred."""

    count: int
    min: float | None = None
    p50: float | None = None
    p90: float | None = None
    p99: float | None = None
    max: float | None = None


@dataclass
class Proof:
    """Finds one row of the `packets` table, or for a lost carrier, of `events`."""

    host: int
    time_us: float
    kind: str
    peer: int | None
    plane: int
    ev: int | None
    psn: int | None


@dataclass
class Evidence:
    """The logged row behind each of a fault's times, where there is one."""

    first_loss: Proof | None = None
    detected: Proof | None = None
    peers_told: Proof | None = None
    last_loss: Proof | None = None
    repaired: Proof | None = None
    restored: Proof | None = None


@dataclass
class Goodput:
    """One connection's rate in Gb/s around a fault. None if a window is too short to tell."""

    before: float | None = None
    during: float | None = None
    after: float | None = None


@dataclass
class OutageReport:
    """One spell of a fault. Only a flap has several."""

    at_us: float
    until_us: float | None
    packets_lost: int
    failover_us: float | None


@dataclass
class FaultReport:
    """What one fault cost, and when it was detected and repaired. None if not known."""

    kind: str
    target: str
    at_us: float
    until_us: float | None
    connection_failover_us: Spread
    goodput_gbps: Goodput
    evidence: Evidence
    outages: list[OutageReport]
    packets_lost: int | None = None
    connections_hit: int | None = None
    packets_unrepaired: int | None = None
    first_loss_us: float | None = None
    detected_us: float | None = None
    peers_told_us: float | None = None
    last_loss_us: float | None = None
    repaired_us: float | None = None
    restored_us: float | None = None
    paths_restored_us: float | None = None
    slowest_repair_us: float | None = None
    failover_us: float | None = None


@dataclass
class PhaseReport:
    """One collective or set of flows: how long it took, against its bound, and why."""

    name: str
    job: str
    bytes: int
    scale_up_bytes: int
    control_bytes: int
    operation: str | None
    algorithm: str | None
    ranks: int | None
    size: int | None
    steps: int | None
    flow_completion_us: Spread
    messages: int | None = None
    algbw_gbytes_s: float | None = None
    busbw_gbytes_s: float | None = None
    fairness: float | None = None
    start_us: float | None = None
    end_us: float | None = None
    bound_us: float | None = None
    over_bound: float | None = None
    hot_port: str | None = None
    peak_queue: int = 0
    fan_in: int | None = None
    flag_bytes: int = 0
    nccl_algorithm: str | None = None
    protocol: str | None = None
    channels: int | None = None
    recorded_us: float | None = None
    replayed_us: float | None = None


@dataclass
class Slowdown(Spread):
    """Of the messages that are larger than the class before, and no larger than this."""

    mean: float | None = None
    up_to_bytes: int | None = None


@dataclass
class JobReport:
    """One job's span and messages. `failure` says why a connection of it failed, if one did."""

    name: str
    bytes: int
    start_us: float | None
    end_us: float | None
    goodput_gbps: float | None
    flow_completion_us: Spread
    slowdown: list[Slowdown]
    failure: str | None = None


@dataclass
class TrafficReport:
    """Where one item of `traffic` came from, and what was assumed or changed to replay it."""

    name: str
    format: str | None
    ranks: int
    assumed: list[str]
    changes: list[str]
    job: str
    samples: int | None
    gpus: int | None
    samples_per_gpu_s: float | None = None
    recorded_us: float | None = None
    step_us: float | None = None
    compute_us: float | None = None
    exposed_us: float | None = None
    rounds_a_token: float | None = None
    token_us: float | None = None
    is_live: bool = False


@dataclass
class ValueReport(Spread):
    """Of all that applications logged under one name."""

    mean: float | None = None
    last: float | None = None


@dataclass
class Crossover:
    """Above about this size one AllReduce algorithm becomes faster than another."""

    overtaker: str
    overtaken: str
    bytes: int


@dataclass
class DispatchReport:
    """Over every rank and dispatch. The instants are means, counted from the rank's entry."""

    latency_us: Spread
    issued_us: float | None
    counted_us: float | None
    offsets_us: float | None
    packed_us: float | None
    control_bytes: int
    combine_latency_us: Spread


@dataclass
class Laggard:
    """A rank that is in no collective, and has entered fewer than others of one of its groups."""

    rank: int
    entered: int
    others_entered: int


@dataclass
class Diagnosis:
    """What `spraylab diagnose` says: a verdict, what it blames, and why."""

    verdict: str
    ranks: list[int]
    hosts: list[int]
    links: list[str]
    evidence: list[str]
    # The first lines of `evidence` as records, if they are about ranks that lag.
    lagging: list[Laggard]
    # Whether any of the evidence counts frames, which are packets of every kind.
    counts_frames: bool


@dataclass
class Check:
    """One of the scenario's expectations, and the figure that was found for it."""

    key: str
    expected: str
    found: float | str | None
    passed: bool


@dataclass
class Summary:
    """The whole of `summary.json`."""

    format: int
    spraylab: str
    engine: str
    core: str
    switch: str
    switch_note: str | None
    seed: int
    dilation: float | None
    wall_s: float
    completed: bool
    completion_us: float | None
    stopped: str | None
    stop_cause: str | None
    unfinished: list[str]
    trusted: bool
    warnings: list[str]
    lag: dict[str, dict[str, float]]
    base_rtt_us: float
    packet_log: str
    sample_interval_us: float
    bytes: Bytes
    packets: Packets
    drops: Drops
    pauses: Pauses | None
    paths_marked_bad: int
    flow_completion_us: Spread
    reordering: Spread
    faults: list[FaultReport]
    traffic: list[TrafficReport]
    jobs: list[JobReport]
    phases: list[PhaseReport]
    values: dict[str, ValueReport]
    crossovers: list[Crossover]
    dispatch: DispatchReport | None
    diagnosis: Diagnosis
    expectations: list[Check]
