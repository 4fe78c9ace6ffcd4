"""Which link or switch best explains the frames that NICs sent and their peers never logged."""

import math
from collections import Counter
from functools import cache
from typing import NamedTuple

from spraylab.analysis.diagnosis.records import Finding, FrameLoss, Records
from spraylab.fabric.addresses import split_ev
from spraylab.fabric.topology import Switches, hops, link_name, lower_first

# How much likelier, in nats, a suspect must make the losses than an even spread of them does.
_CONVINCING = 6.0
# Suspects this close cannot be told apart.
_TIED = 1.0
_MOST_CAUSES = 8
_ROUTES_UNDER_ECMP = 6
# Where switches choose paths, this and a plane stand for all that lies between its leaves.
_UNSEEN = "the spines of plane "


class _Route(NamedTuple):
    parts: frozenset[str]
    sent: int
    lost: int
    links: int


def lossy_parts(records: Records) -> Finding:
    """Takes the likeliest suspect, sets its routes aside, and looks again."""
    routes, finding = _routes(records), Finding()
    for _ in range(_MOST_CAUSES):
        sent, lost, crossings = Counter[str](), Counter[str](), Counter[str]()
        for route in routes:
            for part in route.parts:
                sent[part] += route.sent
                lost[part] += route.lost
                crossings[part] += route.sent * route.links
        all_sent, all_lost = sum(r.sent for r in routes), sum(r.lost for r in routes)
        # Were every link alike, a longer route would lose more.
        exposure = sum(route.sent * route.links for route in routes)
        gains = {p: _gain(crossings[p], lost[p], exposure, all_lost) for p in sent if lost[p]}
        best = max(sorted(gains), key=gains.__getitem__, default=None)
        if (
            best is None
            or gains[best] < _CONVINCING + math.log(len(sent))
            or not _is_sure(records, routes, best)
        ):
            if all_lost:
                finding.evidence.append(FrameLoss(all_lost, all_sent))
            break
        tied = sorted(part for part in gains if gains[part] > gains[best] - _TIED)
        # Several suspects would mean naming an innocent one.
        if len(named := _simplest(tied)) == 1 and not any(p.startswith(_UNSEEN) for p in tied):
            finding.links += named
        others = all_lost - lost[best], all_sent - sent[best]
        finding.evidence.append(FrameLoss(lost[best], sent[best], tied[:_MOST_CAUSES], *others))
        routes = [route for route in routes if best not in route.parts]
    return finding


def _is_sure(records: Records, routes: list[_Route], part: str) -> bool:
    """If switches choose paths, a fault between leaves falls on some host's link by chance."""
    losing = [route for route in routes if route.lost]
    return (
        records.knows_paths
        or part.startswith(_UNSEEN)
        or (len(losing) >= _ROUTES_UNDER_ECMP and all(part in route.parts for route in losing))
    )


def _simplest(tied: list[str]) -> list[str]:
    """A switch stands for its links, where several of them are as suspect as it is."""
    ends = Counter(end for part in tied if "-" in part for end in _ends(part))
    return [part for part in tied if ends[part] > 1] or [p for p in tied if "-" in p] or tied


def _ends(link: str) -> list[str]:
    return link.partition("#")[0].split("-")


def _routes(records: Records) -> list[_Route]:
    counts = records.routes.select("ev", "source", "destination", "sent", "arrived")
    if (counts["sent"] <= counts["arrived"]).all():
        return []
    topology, routes = records.settings.topology, []
    # Many routes share each of these.
    middle = cache(_parts_between)
    uplink = cache(lambda *port: link_name(topology.host_link(*port)))
    for ev, source, destination, sent, arrived in counts.iter_rows():
        plane, choice = split_ev(ev)
        way = topology.switches_on(source, destination, plane, choice if records.knows_paths else 0)
        parts = middle(way, records.knows_paths)
        parts |= {uplink(source, plane), uplink(destination, plane)}
        routes.append(_Route(parts, sent, max(0, sent - arrived), len(way) + 1))
    return routes


def _parts_between(switches: Switches, knows_paths: bool) -> frozenset[str]:
    """A path's switches and the links between them; or its leaves, if the rest is unknown."""
    if not knows_paths:
        unseen = [f"{_UNSEEN}{switches[0].plane}"] * (len(switches) > 1)
        return frozenset([*map(str, (switches[0], switches[-1])), *unseen])
    links = (link_name(lower_first(hop)) for hop in hops(switches))
    return frozenset([*map(str, switches), *links])


def _gain(sent: int, lost: int, all_sent: int, all_lost: int) -> float:
    if lost * all_sent <= all_lost * sent:
        return 0.0
    apart = _likelihood(sent, lost) + _likelihood(all_sent - sent, all_lost - lost)
    return apart - _likelihood(all_sent, all_lost)


def _likelihood(sent: int, lost: int) -> float:
    return sum(count * math.log(count / sent) for count in (lost, sent - lost) if count)
