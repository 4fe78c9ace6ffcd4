"""Turns outages into timed changes to the switches' fault tables and the hosts' carriers."""

import math
from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from spraylab.fabric.topology import Node, Role
from spraylab.fabric.wiring import Wiring
from spraylab.scenario.faults import Outage
from spraylab.values.entries import TableEntry, Ternary, Update

_CERTAIN = 1 << 24
_PORT_MASK = 0x1FF


class TableChange(NamedTuple):
    time: float
    switch: Node
    updates: list[Update]


class CarrierChange(NamedTuple):
    time: float
    port: Node
    up: bool


Change = TableChange | CarrierChange


class _Site(NamedTuple):
    """One entry of a fault table. Without a port, it matches them all."""

    switch: Node
    stage: str
    port: int | None

    def entry(self, share: int) -> TableEntry:
        match = {} if self.port is None else {"port": Ternary(self.port, _PORT_MASK)}
        table, action = f"{self.stage}.faults.ports", f"{self.stage}.faults.lose"
        return TableEntry(table, match, action, {"share": share}, priority=1 if match else 2)


def schedule(outages: Sequence[Outage], wiring: Wiring, carrier_delay: float) -> list[Change]:
    """In time order. While a carrier is down a table drops too, so every loss is counted."""
    changes: list[Change] = [
        *_carrier_changes(outages, wiring, carrier_delay),
        *_table_changes(outages, wiring),
    ]
    return sorted(changes, key=lambda change: change.time)


def _sites(outage: Outage, wiring: Wiring) -> Iterator[_Site]:
    for switch in sorted(outage.switches & wiring.switches.keys()):
        yield _Site(switch, "Ingress", None)
        yield _Site(switch, "Egress", None)
    for sender, receiver in sorted(outage.links):
        # At the far end of the link, unless that is a host, which has no table.
        if receiver.role is Role.HOST:
            switch, stage, neighbour = sender, "Egress", receiver
        else:
            switch, stage, neighbour = receiver, "Ingress", sender
        if neighbour in wiring.switches.get(switch, ()):
            yield _Site(switch, stage, wiring.port(switch, neighbour))


def _table_changes(outages: Sequence[Outage], wiring: Wiring) -> Iterator[TableChange]:
    by_site: dict[_Site, list[Outage]] = defaultdict(list)
    for outage in outages:
        for site in _sites(outage, wiring):
            by_site[site].append(outage)
    updates: dict[tuple[float, Node], list[Update]] = defaultdict(list)
    for site, own in by_site.items():
        share = 0
        for time, active in _sweep([(outage.start, outage.end) for outage in own]):
            survival = math.prod(1 - own[index].loss for index in active)
            before, share = share, round((1 - survival) * _CERTAIN)
            if share and share != before:
                update = Update("modify" if before else "insert", site.entry(share))
                updates[time, site.switch].append(update)
            elif before and not share:
                updates[time, site.switch].append(Update("delete", site.entry(before)))
    return (TableChange(time, switch, batch) for (time, switch), batch in updates.items())


def _carrier_changes(
    outages: Sequence[Outage], wiring: Wiring, delay: float
) -> Iterator[CarrierChange]:
    spans: dict[Node, list[tuple[float, float]]] = defaultdict(list)
    hosts = set(wiring.hosts)
    for outage in outages:
        # A NIC takes a moment to notice, and so misses an outage shorter than that.
        if outage.start + delay < outage.end:
            for port in sorted(port for port in outage.carriers if port.number in hosts):
                spans[port].append((outage.start + delay, outage.end))
    for port, own in spans.items():
        up = True
        for time, active in _sweep(own):
            if up == bool(active):
                up = not up
                yield CarrierChange(time, port, up)


def _sweep(spans: Sequence[tuple[float, float]]) -> Iterator[tuple[float, list[int]]]:
    """Each instant at which a span starts or ends, with the spans that are open just after it."""
    edges: dict[float, set[int]] = defaultdict(set)
    for index, span in enumerate(spans):
        for time in span:
            edges[time].add(index)
    active: set[int] = set()
    for time in sorted(edges.keys() - {math.inf}):
        active ^= edges[time]
        yield time, sorted(active)
