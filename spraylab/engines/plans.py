"""Cuts an experiment into the part that each host may know."""

from spraylab.engines.host import HostPlan
from spraylab.scenario.experiment import Experiment


def host_plans(experiment: Experiment) -> dict[int, HostPlan]:
    scenario = experiment.scenario
    return {
        host: HostPlan(
            host=host,
            program=experiment.programs.get(host, []),
            topology=experiment.topology,
            nic=experiment.settings.nic,
            encoding=scenario.srv6,
            paths=scenario.nic.paths,
            start_psn=scenario.nic.start_psn,
            carrier_delay=scenario.nic.carrier_delay,
            seed=scenario.seed,
        )
        for host in experiment.wiring.hosts
    }
