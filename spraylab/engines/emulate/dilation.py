"""How much slower than the fabric the emulation must run, measured with a small throw-away job."""

import math
import os
from collections.abc import Mapping, Sequence
from dataclasses import replace

from spraylab.engines.host import HostPlan
from spraylab.runs.facts import LAG_LIMITS
from spraylab.scenario.experiment import Experiment
from spraylab.values.errors import SpraylabError
from spraylab.workload import patterns
from spraylab.workload.job import Phase, programs

_TRIAL_PACKETS = 640
_TRIAL_SECONDS = 0.8
_MAX_LOAD = 0.5
# A wake-up this late is nothing unusual, however idle the machine.
_SCHEDULER_NOISE_SECONDS = 0.008


def frames_per_second(experiment: Experiment, dilation: float) -> float:
    """How many full frames a port sends in a second of wall time."""
    return 1e6 / experiment.settings.nic.slot / dilation


def usable_dilation(experiment: Experiment, least: float) -> float:
    """Rounded up, so that a port's packet rate is whole: BMv2 takes no other."""
    most = frames_per_second(experiment, 1)
    if not (math.isfinite(least) and 1 <= least <= most):
        raise SpraylabError(
            f"a dilation of {least:,.0f} is out of range; at this link rate it must be from 1 to "
            f"{most:,.0f}, where a port sends one frame a second"
        )
    # The nudge keeps a dilation that a run has printed, rounded, on the same rate.
    return most / math.floor(most / least * (1 + 1e-4))


def trial(
    experiment: Experiment, plans: Mapping[int, HostPlan]
) -> tuple[dict[int, HostPlan], float]:
    """A permutation with one SACK for every packet, and a gentle dilation to run it at."""
    topology, hosts = experiment.topology, list(plans)
    packets = topology.planes * math.ceil(_TRIAL_PACKETS / len(hosts) / topology.planes)
    nic = replace(experiment.settings.nic, sack_bytes=0)
    steps = patterns.permutation(len(hosts), packets * nic.mtu, len(hosts) // 2)
    shares = programs([Phase("calibration", steps)], hosts)
    seconds = _TRIAL_SECONDS * packets * len(hosts) / _TRIAL_PACKETS
    dilation = frames_per_second(experiment, 1) * seconds / (packets / topology.planes)
    return {host: replace(plans[host], program=shares[host], nic=nic) for host in hosts}, dilation


def calibrate(
    experiment: Experiment, cpu_seconds: Sequence[float], packets: int, sample_cpu: Sequence[float]
) -> float:
    """Given each process's CPU time for the trial's packets, and for one reading of the counters.

    At this dilation, every port sending flat out keeps each process, and the machine, half idle.
    """
    wiring, settings = experiment.wiring, experiment.settings
    peak = len(wiring.hosts) * wiring.topology.planes * frames_per_second(experiment, 1)
    demands = [
        peak * work / packets + sample * 1e6 / settings.sample_interval
        for work, sample in zip(cpu_seconds, sample_cpu, strict=True)
    ]
    load = max(sum(demands) / len(os.sched_getaffinity(0)), *demands) / _MAX_LOAD
    noise = _SCHEDULER_NOISE_SECONDS * 1e6 / (LAG_LIMITS["p99_us"] * settings.nic.base_rtt)
    return max(load, noise)
