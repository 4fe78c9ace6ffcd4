"""The least time in which a fabric's links could carry some flows, whatever paths they took."""

from collections import Counter
from functools import lru_cache

import polars as pl

from spraylab.analysis.columns import CONNECTION
from spraylab.experiment.defaults import Settings
from spraylab.fabric.topology import Link, Topology, Trunk, hops
from spraylab.formats.units import bytes_per_us

# Beyond so many paths between leaves, the best split would take seconds to find.
_MOST_PATHS = 30_000

# For each pair of leaves: the bytes to carry, and the numbers of the links on each of its paths.
_Demands = tuple[tuple[int, tuple[tuple[int, ...], ...]], ...]


def wire_bound(flows: pl.DataFrame, settings: Settings) -> float:
    """The busiest link's wire time if each flow were spread over its paths as well as can be."""
    topology, framing = settings.topology, settings.framing
    sizes: Counter[tuple[int, int]] = Counter()
    alike = Counter(zip(*(flows[key].to_list() for key in (*CONNECTION, "bytes")), strict=True))
    for (source, destination, size), count in alike.items():
        links = topology.most_links(source, destination)
        sizes[source, destination] += count * framing.message(size, links)
    load: Counter[Trunk] = Counter()
    for pair, size in sizes.items():
        for trunk in topology.trunks(*pair):
            load[trunk] += size
    bound = max(size / bytes_per_us(topology.trunk_rate(trunk)) for trunk, size in load.items())
    if topology.is_clos and not topology.missing_links:
        return bound
    return max(bound, _between_leaves(topology, sizes))


def _between_leaves(topology: Topology, sizes: Counter[tuple[int, int]]) -> float:
    """Without symmetry, the narrowest place need not be a trunk."""
    planes = range(topology.planes)
    totals: Counter[tuple[int, int]] = Counter()
    firsts: dict[object, tuple[int, int]] = {}
    for pair, size in sizes.items():
        leaves = tuple(topology.leaf_of(host, plane) for host in pair for plane in planes)
        totals[firsts.setdefault(leaves, pair)] += size
    if sum(len(topology.choices(*pair, p)) for pair in totals for p in planes) > _MOST_PATHS:
        return 0.0
    numbers: dict[Link, int] = {}

    def numbered(link: Link) -> int:
        return numbers.setdefault(link, len(numbers))

    demands = tuple(
        (size, tuple(tuple(map(numbered, hops(path[1:-1]))) for path in topology.paths(*pair)))
        for pair, size in totals.items()
    )
    rates = tuple(bytes_per_us(topology.rate(link)) for link in numbers)
    return _best_split(demands, rates) if rates else 0.0


# The rounds of a job repeat the same flows.
@lru_cache(maxsize=16)
def _best_split(demands: _Demands, rates: tuple[float, ...]) -> float:
    """A linear program. Its variables are each path's share of its demand, and then the time."""
    # Imported here because it is slow to load.
    from scipy.optimize import linprog
    from scipy.sparse import coo_array

    paths = [(row, size, path) for row, (size, own) in enumerate(demands) for path in own]
    last = len(paths)
    busy = [(size / rates[k], k, n) for n, (_, size, path) in enumerate(paths) for k in path]
    # The solver's tolerances are absolute.
    unit = max(time for time, _, _ in busy)
    busy = [(time / unit, link, n) for time, link, n in busy]
    times, links, columns = zip(*busy, *((-1.0, k, last) for k in range(len(rates))), strict=True)
    shares = [1.0] * last, ([row for row, _, _ in paths], range(last))
    result = linprog(
        [0] * last + [1],
        A_ub=coo_array((times, (links, columns))),
        b_ub=[0] * len(rates),
        A_eq=coo_array(shares, (len(demands), last + 1)),
        b_eq=[1] * len(demands),
        method="highs-ipm",
    )
    return float(result.fun) * unit
