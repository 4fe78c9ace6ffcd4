"""How much slower than the fabric the emulation must run, measured with small throw-away jobs."""

import math
import os
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple

from spraylab.base.errors import SpraylabError
from spraylab.engines.emulate.messages import Pace
from spraylab.experiment.defaults import Settings
from spraylab.experiment.outages import LinkRates
from spraylab.host.plan import HostPlan
from spraylab.runs.facts import LAG_LIMITS, RATE_TOLERANCE
from spraylab.scenario.traffic.permutation import shifted
from spraylab.workload.job import Phase, Workload
from spraylab.workload.layout import Layout

_TRIAL_PACKETS_PER_SECOND = 800
_TRIAL_SECONDS = 0.8
_MAX_LOAD = 0.5
# A run may be this many times as late as its trial was.
_LAG_MARGIN = 2
# However quiet the trial, a wake-up may wait for the scheduler's next tick. BMv2 passes each frame
# through several threads.
_LEAST_LAG_SECONDS = {"embedded": 0.004, "bmv2": 0.008}
# A trial that was later than this was stalled, which says nothing about the run.
_MOST_LAG_SECONDS = 0.04
# A timer's grain is the lesser of these shares of the base RTT and of a frame's slot.
_GRAIN_RTTS = 0.002
_GRAIN_SLOTS = 0.0625
# So that no socket fills up while it is not watched.
_MOST_UNREAD_SLOTS = 2
_TRIAL_DELAY_SLOTS = 0.5


class Costs(NamedTuple):
    """What a trial measured, in seconds. Lists have an item for each process."""

    packet_cpu: Sequence[float]
    sample_cpu: Sequence[float]
    # How late the agents or the switches were, one time in a hundred.
    lag: float


def usable_dilation(rates: LinkRates, least: float) -> float:
    """Rounded up, so that each port's packet rate is whole: BMv2 takes no other."""
    most = rates.settings.frames_per_second()
    if not (math.isfinite(least) and 1 <= least <= most):
        raise SpraylabError(
            f"a dilation of {least:,.0f} is out of range; at this link rate it must be from 1 to "
            f"{most:,.0f}, where a port sends one frame a second"
        )
    # The nudge keeps a dilation that a run has printed, rounded, on the same rate.
    fastest = math.floor(most / least * (1 + 1e-4))
    options = [most / frames for frames in range(fastest, max(fastest // 2, fastest - 1000), -1)]
    return min(options, key=lambda option: max(rates.rounding_error(option), RATE_TOLERANCE))


def link_pace(settings: Settings, dilation: float, is_trial: bool) -> Pace:
    """A trial's links are short, so that it is soon over, and have no wire time."""
    nic, delay = settings.nic, settings.topology.delay_range[0]
    if is_trial:
        delay = min(delay, _TRIAL_DELAY_SLOTS * nic.slot)
    grain = min(_GRAIN_RTTS * nic.base_rtt, _GRAIN_SLOTS * nic.slot)
    spans = delay, grain, min(delay, _MOST_UNREAD_SLOTS * nic.slot)
    return Pace(0.0 if is_trial else dilation, *(round(us * dilation * 1e3) for us in spans))


def safe_for_trial(settings: Settings) -> float:
    """A dilation at which any machine can carry a trial."""
    ports = settings.topology.hosts * settings.topology.planes
    return ports * settings.frames_per_second() / _TRIAL_PACKETS_PER_SECOND


def trial(
    settings: Settings, plans: Mapping[int, HostPlan], dilation: float
) -> dict[int, HostPlan]:
    """A permutation with one SACK for every packet, which lasts under a second at this dilation."""
    topology, hosts = settings.topology, list(plans)
    packets = topology.planes * math.ceil(_TRIAL_SECONDS * settings.frames_per_second(dilation))
    nic = replace(settings.nic, sack_bytes=0)
    flows = shifted(len(hosts), packets * nic.mtu, len(hosts) // 2)
    # Every host is a node of its own here, so that all of the trial crosses the fabric.
    apart = replace(topology, gpus_per_node=1)
    shares = Layout([Workload(len(hosts), [Phase("trial", flows=flows)])], hosts, apart).programs
    return {
        host: replace(plans[host], program=shares[host], nic=nic, denials=(), timings={})
        for host in hosts
    }


def for_load(settings: Settings, ranks: int, costs: Costs) -> float:
    """Here every port sending flat out keeps each process, and the machine, half idle."""
    peak = ranks * settings.topology.planes * settings.frames_per_second()
    demands = [
        peak * packet + sample * 1e6 / settings.sample_interval
        for packet, sample in zip(costs.packet_cpu, costs.sample_cpu, strict=True)
    ]
    return max(sum(demands) / len(os.sched_getaffinity(0)), *demands) / _MAX_LOAD


def for_lag(settings: Settings, engine: str, trial_lag: float) -> float:
    """Here the lateness that the trial leads us to expect is just trusted."""
    lag = max(_LEAST_LAG_SECONDS[engine], _LAG_MARGIN * min(trial_lag, _MOST_LAG_SECONDS))
    return lag * 1e6 / (LAG_LIMITS["p99_us"] * settings.nic.base_rtt)
