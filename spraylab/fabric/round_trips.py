"""How long frames take over an idle fabric whose links differ. Times are in microseconds."""

from collections.abc import Callable, Iterable
from itertools import combinations

from spraylab.base.grouping import grouped
from spraylab.fabric.graph import Graph
from spraylab.fabric.topology import Link, Node, Role, Topology, hops
from spraylab.formats.units import bytes_per_us


class PathTimes:
    """Adds up some time that each link takes, over the paths between two hosts."""

    def __init__(
        self,
        topology: Topology,
        time: Callable[[Link], float],
        pick: Callable[[Iterable[float]], float],
        with_spares: bool = True,
    ) -> None:
        """`pick` is `max` for the slowest path, or `min` for the quickest."""
        self._with_spares = with_spares
        self._topology = topology
        self._time = time
        self._pick = pick
        self._between_leaves: dict[tuple[Node, Node], float] = {}

    def between(self, source: int, destination: int) -> float:
        """Of the path that is picked, in any plane."""
        planes = range(self._topology.planes)
        return self._pick(self._in_plane(source, destination, plane) for plane in planes)

    def _in_plane(self, source: int, destination: int, plane: int) -> float:
        topology = self._topology
        first, last = (topology.host_link(host, plane) for host in (source, destination))
        if (leaves := (first[1], last[1])) not in self._between_leaves:
            choices = topology.choices(source, destination, plane)
            if not self._with_spares:
                choices = choices[: len(choices) - len(topology.spares(source, destination, plane))]
            ways = (topology.switches_on(source, destination, plane, n) for n in choices)
            self._between_leaves[leaves] = self._pick(sum(map(self._time, hops(w))) for w in ways)
        return self._time(first) + self._between_leaves[leaves] + self._time(last[::-1])


class RoundTrips(PathTimes):
    """Of a frame and its acknowledgement, `size` bytes together, over the slowest usual path."""

    def __init__(self, topology: Topology, size: int) -> None:
        def there_and_back(link: Link) -> float:
            delay = topology.delay(link) + topology.delay(link[::-1])
            return delay + size / bytes_per_us(topology.rate(link))

        super().__init__(topology, there_and_back, max, with_spares=False)
        self.slowest = PathTimes(topology, there_and_back, max)
        self.quickest = PathTimes(topology, there_and_back, min)

    def longest(self) -> float:
        """Between any two hosts. A graph's detours are left out."""
        topology = self._topology
        if isinstance(topology, Graph):
            return topology.costliest(self._time)[0]
        # Only the hosts below a link that differs can be slower than the first and the last.
        odd = sorted({*topology.link_delays, *topology.link_rates}, key=self._time, reverse=True)
        ports = grouped((upper, lower.number) for lower, upper in odd if lower.role is Role.HOST)
        hosts = {host for own in ports.values() for host in own[:2]} | {0, 1, topology.hosts - 1}
        hosts |= {topology.host_under(lower) for lower, _ in odd if lower.role is not Role.HOST}
        return max(self.between(*pair) for pair in combinations(sorted(hosts), 2))


def quickest(topology: Topology, size: int) -> PathTimes:
    """Of one frame of `size` bytes, one way, over the quickest path."""

    def one_way(link: Link) -> float:
        return topology.delay(link) + size / bytes_per_us(topology.rate(link))

    return PathTimes(topology, one_way, min)


def switch_time(clos: Topology, links: int) -> float:
    """The latency of the switches on a path of so many links, which goes up and then down."""
    tiers = clos.switch_latency[: links // 2]
    return 2 * sum(tiers) - tiers[-1]
