"""A scenario's whole job: its traffic, and the hosts that run it."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

from spraylab.base.plugins import Plugin
from spraylab.base.summary import TrafficReport
from spraylab.experiment import placement
from spraylab.fabric.topology import Topology
from spraylab.scenario.costs import CostsSpec
from spraylab.scenario.fields import under
from spraylab.scenario.schema import Scenario
from spraylab.scenario.traffic.item import Setting, TrafficItem
from spraylab.scenario.traffic.live import LiveItem
from spraylab.workload.job import MAIN_JOB, Workload


@dataclass(frozen=True)
class TrafficPlan:
    """Each item's workload and its entry in the summary. Rank i is on `hosts[i]`."""

    workloads: Sequence[Workload]
    hosts: Sequence[int]
    reports: Sequence[TrafficReport]


def plan_traffic(
    scenario: Scenario,
    topology: Topology,
    *,
    limited: bool = True,
    applications: Mapping[int, Plugin] | None = None,
) -> TrafficPlan:
    """Unless `limited`, the job may have more messages than could be run.

    `applications` has the plug-in of each `app`, by its place in `traffic`.
    """
    scenario = scenario.model_copy(update={"traffic": [t.on(topology) for t in scenario.traffic]})
    policy = scenario.placement
    room = scenario.ranks or topology.hosts
    if isinstance(policy, list):
        with under("placement"):
            room = len(placement.listed_hosts(topology, policy))
    pinned = _pinned_hosts(scenario, topology)
    with under("nic", "mtu"):
        for spec in scenario.traffic:
            spec.check_mtu(scenario.nic.mtu)
    shared = [(n, spec) for n, spec in enumerate(scenario.traffic) if not pinned[n]]
    needs = [_hosts_needed(index, spec, room) for index, spec in shared]
    ranks = scenario.ranks or max((need or room for need in needs), default=room)
    expert_placement = placement.POLICIES.get(str(policy), "blocks")

    def build(index: int, hosts: Sequence[int], limit: bool = limited) -> Workload:
        with under("traffic", index):
            own = (applications or {}).get(index)
            setting = Setting(topology, hosts, expert_placement, scenario.seed, index, own)
            workload = scenario.traffic[index].workload(setting)
            if workload.folded(workload.ranks - 1) >= len(hosts):
                raise _too_many(workload.fold or workload.ranks, len(hosts))
            if scenario.rail_forwarding and isinstance(scenario.traffic[index], LiveItem):
                raise ValueError("live traffic cannot use rail_forwarding")
            if limit:
                workload.check_size(scenario.rail_forwarding)
            costs = (scenario.costs or CostsSpec()).build(workload.is_launched)
            is_given = scenario.costs is not None
            return replace(workload, hosts=pinned[index], costs=costs, charges_all=is_given)

    def draft_workloads() -> list[Workload]:
        return [build(n, range(ranks), True) for n, spec in shared if spec.has_own_shape()]

    with under("placement" if policy != "packed" else "ranks"):
        hosts = placement.place(scenario, topology, ranks, draft_workloads)
    workloads = [build(index, own or hosts) for index, own in enumerate(pinned)]
    return TrafficPlan(workloads, hosts, list(map(_report, scenario.traffic, workloads)))


def _pinned_hosts(scenario: Scenario, topology: Topology) -> list[Sequence[int]]:
    """For each item, the hosts that it names, or else those of the one before it in its job."""
    latest: dict[str, Sequence[int]] = {}
    result = []
    for index, spec in enumerate(scenario.traffic):
        if spec.hosts is not None:
            with under("traffic", index, "hosts"):
                latest[spec.job or MAIN_JOB] = placement.listed_hosts(topology, spec.hosts)
        result.append(latest.get(spec.job or MAIN_JOB, ()))
    return result


def _hosts_needed(index: int, spec: TrafficItem, room: int) -> int | None:
    with under("traffic", index):
        if (ranks := spec.hosts_needed()) and ranks > room:
            raise _too_many(ranks, room)
        return ranks


def _too_many(ranks: int, room: int) -> ValueError:
    return ValueError(
        f"it needs {ranks} hosts, and the scenario has {room} for it; add hosts, or fold a "
        f"capture or training job onto them with --set traffic.fold={room}"
    )


def _report(spec: TrafficItem, workload: Workload) -> TrafficReport:
    name, capture_format = spec.label()
    return TrafficReport(
        name=name,
        format=capture_format,
        ranks=workload.ranks,
        assumed=list(workload.assumed),
        changes=list(workload.changes),
        job=workload.job,
        samples=workload.samples * workload.repeat or None,
        gpus=workload.gpus or None,
        recorded_us=workload.recorded,
        compute_us=workload.idle_time() if workload.is_step else None,
        rounds_a_token=workload.rounds_a_token,
        is_live=isinstance(spec, LiveItem),
    )
