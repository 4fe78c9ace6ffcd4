"""Everything that follows from a scenario, worked out once for whichever engine runs it."""

from functools import cached_property

from spraylab.control.app import ControllerApp, load_app
from spraylab.fabric.wiring import Wiring
from spraylab.scenario import defaults, faults, traffic
from spraylab.scenario.faults import Outage
from spraylab.scenario.schema import Scenario
from spraylab.workload.job import Phase, Program, programs


class Experiment:
    def __init__(self, scenario: Scenario) -> None:
        self.scenario = defaults.resolve(scenario)
        self.settings = defaults.derive(self.scenario)
        self.topology = self.settings.topology

    @cached_property
    def phases(self) -> list[Phase]:
        specs = self.scenario.traffic
        return [phase for spec in specs for phase in traffic.phases(spec, self.topology)]

    @cached_property
    def programs(self) -> dict[int, Program]:
        return programs(self.phases, range(self.topology.hosts))

    @cached_property
    def phase_bytes(self) -> list[int]:
        return [sum(t.size for step in phase.steps for t in step) for phase in self.phases]

    @cached_property
    def outages(self) -> list[Outage]:
        return [
            outage
            for index, fault in enumerate(self.scenario.faults)
            for outage in faults.outages(index, fault, self.topology)
        ]

    @cached_property
    def wiring(self) -> Wiring:
        return Wiring(self.topology)

    @cached_property
    def controller(self) -> ControllerApp:
        return load_app(self.scenario.controller, self.wiring, self.settings.queues)
