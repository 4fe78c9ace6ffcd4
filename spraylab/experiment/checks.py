"""Finds what no single key shows: whether the plug-ins, faults and traffic fit the fabric."""

from spraylab.base import bundle
from spraylab.control.queues import CONFIGURE_IN_FULL
from spraylab.experiment.experiment import Experiment
from spraylab.fabric.names import find_link
from spraylab.fabric.topology import host_name
from spraylab.scenario import expectations
from spraylab.scenario.fields import under
from spraylab.switch.build import check_build, contents
from spraylab.wire.framing import MOST_SWITCHES


def check(experiment: Experiment) -> None:
    """Resolves each part that can be wrong, so that it fails now. Raises KeyedError."""
    scenario, topology = experiment.scenario, experiment.topology
    for key in bundle.PLUGINS:
        experiment.plugin(key)
    with under("p4"):
        check_build(experiment.build)
        _check_parts(experiment)
    for index, fault in enumerate(scenario.faults):
        with under("faults", index, "target"):
            fault.effect(topology)
        with under("faults", index):
            fault.spans()
    for index, denial in enumerate(scenario.deny):
        with under("deny", index):
            if not denial.build(topology).region.planes and scenario.forwarding != "srv6":
                raise ValueError(
                    f"with {scenario.forwarding} forwarding a NIC does not know its paths, so "
                    "only a whole plane can be denied"
                )
    for index, name in enumerate(scenario.pcap_links):
        with under("pcap_links", index):
            find_link(topology, name)
    workloads = experiment.job.workloads
    if not topology.is_clos:
        with under("topology"):
            _check_lengths(experiment)
    lengths = {
        "faults": len(scenario.faults),
        "traffic": len(workloads),
        "jobs": len({workload.job for workload in workloads}),
        "phases": sum(len(workload.phases) * workload.repeat for workload in workloads),
    }
    if any(report.is_live for report in experiment.job.reports):
        del lengths["phases"]
    with under("expect"):
        for key, condition in scenario.expect.items():
            expectations.parse(key, condition)
            expectations.check_index(key, lengths)


def _check_parts(experiment: Experiment) -> None:
    """A program that was compiled before a feature existed lacks its part."""
    scenario, own = experiment.scenario, contents(experiment.build)
    needs = {
        "telemetry": scenario.telemetry and "tag" not in own.headers,
        "switch.shared_buffer": scenario.switch.shared_buffer
        and CONFIGURE_IN_FULL not in own.actions,
        "forwarding: adaptive": scenario.forwarding == "adaptive"
        and "Ingress.routing.per_load" not in own.actions,
    }
    for feature in filter(needs.get, needs):
        raise ValueError(
            f"{experiment.build.json} lacks what {feature} needs; compile it with today's files "
            f"from {bundle.P4_SOURCE}"
        )


def _check_lengths(experiment: Experiment) -> None:
    """Of the paths that the traffic takes."""
    topology, encoding = experiment.topology, experiment.settings.framing.encoding
    header = {"usid": "an SRv6 header", "srh": "an SRH", "ip": "a hop limit"}[encoding]
    hint = "; srv6: usid allows longer ones" * (encoding == "srh")
    for host, program in experiment.programs.items():
        for peer in sorted(program.peers):
            if topology.most_links(host, peer) - 1 > MOST_SWITCHES[encoding]:
                _, *switches, _ = max(topology.paths(host, peer), key=len)
                raise ValueError(
                    f"a path from {host_name(host)} to {host_name(peer)} is too long: it has "
                    f"{len(switches)} switches from {switches[0]} to {switches[-1]}, and {header} "
                    f"has room for {MOST_SWITCHES[encoding]}{hint}"
                )
