"""Tells the controller app of dead links, a convergence delay late, and collects what it writes.

An app does no I/O and hears of nothing else, so all its answers can be had before the run.
"""

import math
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence

from spraylab.base.entries import Update
from spraylab.control.app import ControllerApp, checked_entries, checked_updates
from spraylab.experiment.experiment import Experiment
from spraylab.fabric.topology import Link, Node, link_to
from spraylab.fabric.wiring import Wiring
from spraylab.scenario.faults.outage import Outage, toggles

Writes = Iterator[tuple[float, Node, Update]]


def controller_writes(
    experiment: Experiment, app: ControllerApp, reboots: Mapping[Node, Sequence[Outage]]
) -> Writes:
    """In time order. A switch that is rebooting takes none, and then gets all its entries."""
    news: list[tuple[float, Node, Node | None, bool]] = [
        (time, switch, None, not blank)
        for switch, own in reboots.items()
        for time, blank in toggles(own)
    ]
    delay = experiment.scenario.convergence
    for (switch, neighbour), own in _dead_ports(experiment.outages, experiment.wiring).items():
        news += [(time + delay, switch, neighbour, not down) for time, down in toggles(own)]
    limit = experiment.scenario.time_limit or math.inf
    blank_switches: set[Node] = set()
    for time, switch, far, up in sorted(news, key=lambda item: item[0]):
        writes: Iterable[tuple[Node, Update]] = ()
        if time > limit:
            return
        if far is not None:
            writes = checked_updates(app, switch, far, up)
        elif up:
            blank_switches.remove(switch)
            writes = [(switch, Update("insert", e)) for e in checked_entries(app, switch)]
        else:
            blank_switches.add(switch)
        yield from ((time, node, update) for node, update in writes if node not in blank_switches)


def _dead_ports(outages: Iterable[Outage], wiring: Wiring) -> dict[Link, list[Outage]]:
    """As keep-alives would find them: silent failures too, but not lossy or slow links."""
    ports: dict[Link, list[Outage]] = defaultdict(list)
    for outage in outages:
        if outage.loss < 1 or outage.host is not None:
            continue
        region = outage.region
        links = [link for link in region.links if wiring.has(link)]
        links += [link_to(s, far) for s in region.switches for far in wiring.switches.get(s, ())]
        for end, far in sorted({*links, *(link[::-1] for link in links)}):
            near = end.on_lane(0)
            if near in wiring.switches and near not in region.switches:
                ports[near, far].append(outage)
    return ports
