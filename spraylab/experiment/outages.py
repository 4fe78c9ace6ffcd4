"""A scenario's faults as outages, and how slowly they can make its links run."""

from collections.abc import Iterable

from spraylab.experiment.defaults import Settings
from spraylab.fabric.topology import Topology
from spraylab.formats.units import bytes_per_us
from spraylab.scenario.faults.fault import Fault
from spraylab.scenario.faults.outage import Outage


def all_outages(faults: Iterable[Fault], topology: Topology) -> list[Outage]:
    """In the faults' order. An outage's `fault` is its fault's position among them."""
    return [outage for n, fault in enumerate(faults) for outage in fault.outages(n, topology)]


class LinkRates:
    """Every rate at which some link runs at some time, in bits a second."""

    def __init__(self, settings: Settings, outages: Iterable[Outage]) -> None:
        self.settings, topology = settings, settings.topology
        usual = {topology.link_rate, *topology.link_rates.values()}
        self._rates = usual | {
            rate / outage.slowdown
            for outage in outages
            for rate in set(map(topology.rate, outage.region.links)) or usual
        }
        self.slowest = min(self._rates)
        # The microseconds that a full frame takes through a full queue and over the slowest link.
        size = settings.queues.buffer + settings.full_frame
        self.longest_hop = size / bytes_per_us(self.slowest) + topology.delay_range[1]

    def rounding_error(self, dilation: float) -> float:
        """The largest relative error, should every port send a whole number of frames a second."""
        exact = [self.settings.frames_per_second(dilation, rate) for rate in self._rates]
        return max(abs(max(1, round(frames)) / frames - 1) for frames in exact)
