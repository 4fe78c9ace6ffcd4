"""Cuts an experiment into the part that each host may know."""

from dataclasses import replace

from spraylab.experiment.experiment import Experiment
from spraylab.fabric.topology import Node, Role, Topology
from spraylab.formats.units import bytes_per_us
from spraylab.host.plan import HostPlan, Machine
from spraylab.workload.program import RankProgram


def host_plans(experiment: Experiment, machine: Machine | None = None) -> dict[int, HostPlan]:
    """One for each host that is wired. A host with no rank gets an empty program."""
    scenario = experiment.scenario
    tapped = {lower for lower, _ in experiment.captured_links}
    return {
        host: HostPlan(
            host=host,
            program=experiment.programs.get(host) or RankProgram(),
            topology=experiment.topology,
            nic=replace(experiment.settings.nic, port_rates=_port_rates(experiment.topology, host)),
            transport=scenario.transport,
            policies=experiment.policies,
            encoding=experiment.settings.framing.encoding,
            paths=experiment.path_count,
            start_psn=scenario.nic.start_psn,
            carrier_delay=scenario.nic.carrier_delay,
            denials=[own for own in experiment.denials if own.host in (None, host)],
            payload=experiment.has_payload,
            packet_log=bool(scenario.packet_log),
            snaps=[
                scenario.pcap_snap * (scenario.pcap or Node(Role.HOST, plane, host) in tapped)
                for plane in range(experiment.topology.planes)
            ],
            seed=scenario.seed,
            machine=machine or Machine(),
            noise=scenario.noise.build(),
            timings={
                peer: experiment.settings.nic_between(host, peer)
                for peer in (() if experiment.topology.is_even else experiment.peers_of(host))
            },
        )
        for host in experiment.wiring.hosts
    }


def _port_rates(topology: Topology, host: int) -> tuple[float, ...]:
    links = (topology.host_link(host, plane) for plane in range(topology.planes))
    return tuple(bytes_per_us(topology.rate(link)) for link in links)
