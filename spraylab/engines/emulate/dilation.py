"""How much slower than the fabric the emulation must run, measured with a small throw-away job."""

import math
import os
from collections.abc import Mapping, Sequence
from dataclasses import replace

from spraylab.host.plan import HostPlan
from spraylab.runs.facts import LAG_LIMITS, RATE_TOLERANCE
from spraylab.scenario.cost import LONG_SECONDS, SHORTER, estimate
from spraylab.scenario.experiment import Experiment
from spraylab.values.errors import SpraylabError
from spraylab.values.units import format_duration
from spraylab.workload import patterns
from spraylab.workload.job import Phase, Workload
from spraylab.workload.layout import Layout

_TRIAL_PACKETS = 640
_TRIAL_SECONDS = 0.8
_MAX_LOAD = 0.5
# A wake-up this late is nothing unusual, however idle the machine.
_SCHEDULER_NOISE_SECONDS = 0.008


def usable_dilation(experiment: Experiment, least: float) -> float:
    """Rounded up, so that each port's packet rate is whole: BMv2 takes no other."""
    most = experiment.frames_per_second(1)
    if not (math.isfinite(least) and 1 <= least <= most):
        raise SpraylabError(
            f"a dilation of {least:,.0f} is out of range; at this link rate it must be from 1 to "
            f"{most:,.0f}, where a port sends one frame a second"
        )
    # The nudge keeps a dilation that a run has printed, rounded, on the same rate.
    fastest = math.floor(most / least * (1 + 1e-4))
    options = [most / frames for frames in range(fastest, max(fastest // 2, fastest - 1000), -1)]
    return min(options, key=lambda option: max(experiment.rate_rounding(option), RATE_TOLERANCE))


def long_wait(experiment: Experiment, dilation: float) -> str | None:
    """A word of warning, if the job will take many minutes."""
    cost = estimate(experiment.job.workloads, experiment.settings)
    seconds = min(cost.fabric_us, experiment.scenario.time_limit or math.inf) * dilation / 1e6
    if seconds < LONG_SECONDS:
        return None
    return f"This will take over {format_duration(seconds)}; {SHORTER}"


def trial(
    experiment: Experiment, plans: Mapping[int, HostPlan]
) -> tuple[dict[int, HostPlan], float]:
    """A permutation with one SACK for every packet, and a gentle dilation to run it at."""
    topology, hosts = experiment.topology, list(plans)
    packets = topology.planes * math.ceil(_TRIAL_PACKETS / len(hosts) / topology.planes)
    nic = replace(experiment.settings.nic, sack_bytes=0)
    flows = patterns.permutation(len(hosts), packets * nic.mtu, len(hosts) // 2)
    # Every host is a node of its own here, so that all of the trial crosses the fabric.
    apart = replace(topology, gpus_per_node=1)
    shares = Layout([Workload(len(hosts), [Phase("trial", flows=flows)])], hosts, apart).programs
    seconds = _TRIAL_SECONDS * packets * len(hosts) / _TRIAL_PACKETS
    dilation = experiment.frames_per_second(1) * seconds / (packets / topology.planes)
    return {
        host: replace(plans[host], program=shares[host], nic=nic, denials=()) for host in hosts
    }, dilation


def calibrate(
    experiment: Experiment, cpu_seconds: Sequence[float], packets: int, sample_cpu: Sequence[float]
) -> float:
    """Given each process's CPU time for the trial's packets, and for one reading of the counters.

    At this dilation, every port sending flat out keeps each process, and the machine, half idle.
    """
    settings = experiment.settings
    peak = len(experiment.programs) * experiment.topology.planes * experiment.frames_per_second(1)
    demands = [
        peak * work / packets + sample * 1e6 / settings.sample_interval
        for work, sample in zip(cpu_seconds, sample_cpu, strict=True)
    ]
    load = max(sum(demands) / len(os.sched_getaffinity(0)), *demands) / _MAX_LOAD
    noise = _SCHEDULER_NOISE_SECONDS * 1e6 / (LAG_LIMITS["p99_us"] * settings.nic.base_rtt)
    return max(load, noise)
