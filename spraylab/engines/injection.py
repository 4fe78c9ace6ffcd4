"""Turns outages into timed changes to tables, carriers, link rates and whole switches."""

import math
from collections import defaultdict
from collections.abc import Iterator, Mapping
from itertools import chain
from typing import NamedTuple

from spraylab.base.entries import TableEntry, Ternary, Update
from spraylab.base.grouping import grouped
from spraylab.control.app import ControllerApp, checked_entries
from spraylab.control.queues import telemetry_entry
from spraylab.engines.rerouting import Writes, controller_writes
from spraylab.experiment.experiment import Experiment
from spraylab.fabric.topology import Link, Node, Role
from spraylab.fabric.wiring import Wiring
from spraylab.host.rank import Condition
from spraylab.scenario.faults.outage import Outage, timeline, toggles

_CERTAIN = 1 << 24
_PORT_MASK = 0x1FF


class TableChange(NamedTuple):
    """Writes to one switch's tables, by a fault or the controller. Times are in microseconds."""

    time: float
    switch: Node
    updates: list[Update]


class CarrierChange(NamedTuple):
    """A NIC notices that one of its ports has lost or regained its link."""

    time: float
    port: Node
    up: bool


class RateChange(NamedTuple):
    """One direction of a link now runs at so many bits a second."""

    time: float
    link: Link
    rate: float


class HostChange(NamedTuple):
    """All the faults of one host from now on, taken together."""

    time: float
    host: int
    condition: Condition


class Reboot(NamedTuple):
    """The switch dies and starts again blank. A later table change brings it back into service."""

    time: float
    switch: Node


Change = TableChange | CarrierChange | RateChange | HostChange | Reboot


class _Site(NamedTuple):
    """One entry of a fault table. Without a port, it matches them all."""

    switch: Node
    stage: str
    port: int | None

    def entry(self, share: int) -> TableEntry:
        match = {} if self.port is None else {"port": Ternary(self.port, _PORT_MASK)}
        table, action = f"{self.stage}.faults.ports", f"{self.stage}.faults.lose"
        return TableEntry(table, match, action, {"share": share}, priority=1 if match else 2)


def schedule(experiment: Experiment, app: ControllerApp) -> list[Change]:
    """In time order. While a carrier is down a table drops too, so every loss is counted."""
    outages, wiring = experiment.outages, experiment.wiring
    reboots = grouped(
        (switch, outage)
        for outage in outages
        if outage.reboots
        for switch in outage.region.switches & wiring.switches.keys()
    )
    changes: list[Change] = [
        *_carrier_changes(outages, wiring, experiment.scenario.nic.carrier_delay)
    ]
    changes += [*_rate_changes(outages, wiring), *_host_changes(outages, wiring)]
    updates = _fault_updates(outages, wiring, reboots)
    for switch, own in reboots.items():
        changes += [Reboot(time, switch) for time, active in toggles(own) if active]
    writes = controller_writes(experiment, app, reboots), _rate_updates(outages, app, reboots)
    for time, switch, update in chain(*writes):
        updates[time, switch].append(update)
    changes += [TableChange(time, switch, batch) for (time, switch), batch in updates.items()]
    return sorted(changes, key=lambda change: change.time)


def _built_links(outage: Outage, wiring: Wiring) -> list[Link]:
    """The directions that lead into an outage's region, of the links that this run has built."""
    region = outage.region
    if not (region.planes or region.switches):
        return sorted(link for link in region.links if wiring.has(link))
    return list(filter(region.holds, [*wiring.links, *(link[::-1] for link in wiring.links)]))


def _sites(outage: Outage, wiring: Wiring) -> Iterator[_Site]:
    region = outage.region
    if outage.loss == 1 and not region.links:
        for switch in wiring.switches:
            if switch in region.switches or switch.plane in region.planes:
                yield from (_Site(switch, stage, None) for stage in ("Ingress", "Egress"))
        return
    for sender, receiver in _built_links(outage, wiring):
        # At the far end of the link, unless that is a host, which has no table.
        if receiver.role is Role.HOST:
            yield _Site(sender, "Egress", wiring.port(sender, receiver))
        else:
            yield _Site(receiver.on_lane(0), "Ingress", wiring.port(receiver, sender))


def _fault_updates(
    outages: list[Outage], wiring: Wiring, reboots: dict[Node, list[Outage]]
) -> dict[tuple[float, Node], list[Update]]:
    by_site = grouped(
        (site, outage)
        for outage in outages
        if outage.loss and not outage.reboots
        for site in _sites(outage, wiring)
    )
    updates: dict[tuple[float, Node], list[Update]] = defaultdict(list)
    for site, own in by_site.items():
        share = 0
        for time, active in timeline(own + reboots.get(site.switch, [])):
            if any(outage.reboots for outage in active):
                share = 0
                continue
            survival = math.prod(1 - outage.loss for outage in active)
            before, share = share, round((1 - survival) * _CERTAIN)
            if share and share != before:
                update = Update("modify" if before else "insert", site.entry(share))
                updates[time, site.switch].append(update)
            elif before and not share:
                updates[time, site.switch].append(Update("delete", site.entry(before)))
    return updates


def _carrier_changes(
    outages: list[Outage], wiring: Wiring, delay: float
) -> Iterator[CarrierChange]:
    by_port = grouped(
        (port, outage)
        for outage in outages
        # A NIC takes a moment to notice, and so misses an outage shorter than that.
        if outage.drops_carrier and outage.start + delay < outage.end
        for port, _ in _built_links(outage, wiring)
        if port.role is Role.HOST
    )
    for port, own in by_port.items():
        for time, active in toggles(own, delay):
            yield CarrierChange(time, port, not active)


def _slowed(outages: list[Outage], wiring: Wiring) -> Mapping[Link, list[Outage]]:
    return grouped(
        (link, outage)
        for outage in outages
        if outage.slowdown > 1
        for link in _built_links(outage, wiring)
    )


def _rate_updates(
    outages: list[Outage], app: ControllerApp, reboots: Mapping[Node, list[Outage]]
) -> Writes:
    """A port knows its own rate, and measures its load against that."""
    fabric = app.fabric
    for (end, far), own in _slowed(outages, fabric.wiring).items() if fabric.telemetry else ():
        switch = end.on_lane(0)
        if end.role is Role.HOST:
            continue
        if telemetry_entry(fabric, switch, far) not in checked_entries(app, switch):
            continue
        for time, active in timeline(own + reboots.get(switch, [])):
            if not any(outage.reboots for outage in active):
                slowdown = math.prod(outage.slowdown for outage in active)
                yield time, switch, Update("modify", telemetry_entry(fabric, switch, far, slowdown))


def _rate_changes(outages: list[Outage], wiring: Wiring) -> Iterator[RateChange]:
    for link, own in _slowed(outages, wiring).items():
        for time, active in timeline(own):
            slowdown = math.prod(outage.slowdown for outage in active)
            yield RateChange(time, link, wiring.topology.rate(link) / slowdown)


def _host_changes(outages: list[Outage], wiring: Wiring) -> Iterator[HostChange]:
    by_host = grouped((o.host, o) for o in outages if o.host is not None and o.host in wiring.hosts)
    for host, own in by_host.items():
        for time, active in timeline(own):
            each = [outage.condition for outage in active]
            condition = Condition(
                absent=any(one.absent for one in each),
                mismatched=any(one.mismatched for one in each),
                slowdown=math.prod(one.slowdown for one in each),
                nic_stalled=any(one.nic_stalled for one in each),
            )
            yield HostChange(time, host, condition)
