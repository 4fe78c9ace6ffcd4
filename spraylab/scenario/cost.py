"""What running some traffic would take, roughly, worked out without laying it out."""

from collections.abc import Sequence
from dataclasses import dataclass

from spraylab.scenario.defaults import Settings
from spraylab.workload.job import Workload

# Round figures for the machine of docs/measurements.md.
_SIMULATED_PACKETS_A_SECOND = 8000
_USUAL_DILATION = 100_000

LONG_SECONDS = 600
SHORTER = "traffic.scale, compute_scale, steps and layers can shorten it"


@dataclass(frozen=True)
class Cost:
    hosts: int
    phases: int
    messages: int
    # Between ranks, whether or not they share a node.
    bytes: int
    packets: int
    compute_us: float
    # The compute gaps, or the bytes with every NIC busy, whichever is longer.
    fabric_us: float
    simulate_s: float
    emulate_s: float


def estimate(workloads: Sequence[Workload], settings: Settings) -> Cost:
    rounds = [(phase, workload.repeat) for workload in workloads for phase in workload.phases]
    messages = sum(phase.messages * repeat for phase, repeat in rounds)
    size = sum(phase.size * repeat for phase, repeat in rounds)
    hosts = max(workload.fold or workload.ranks for workload in workloads)
    packets = max(messages, size // settings.nic.mtu)
    compute = sum(workload.idle_time() * workload.repeat for workload in workloads)
    fabric = max(compute, size / hosts / sum(settings.nic.port_rates))
    return Cost(
        hosts=hosts,
        phases=sum(repeat for _, repeat in rounds),
        messages=messages,
        bytes=size,
        packets=packets,
        compute_us=round(compute, 3),
        fabric_us=round(fabric, 3),
        simulate_s=round(packets / _SIMULATED_PACKETS_A_SECOND, 1),
        emulate_s=round(fabric * _USUAL_DILATION / 1e6, 1),
    )
