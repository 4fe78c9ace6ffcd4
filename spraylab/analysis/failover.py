"""What each fault cost, and when the NICs noticed, told their peers and recovered."""

import math
from bisect import bisect_right
from collections.abc import Iterable, Iterator
from dataclasses import fields
from itertools import chain, groupby, islice
from operator import itemgetter

import polars as pl

from spraylab.analysis.columns import ROUTE
from spraylab.analysis.crossings import Crossings
from spraylab.analysis.fault_goodput import WindowedGoodput
from spraylab.analysis.nic_events import NicEvents, Route, Row
from spraylab.analysis.statistics import spread
from spraylab.base.grouping import grouped
from spraylab.base.summary import Evidence, FaultReport, Goodput, OutageReport, Proof, Spread
from spraylab.fabric.topology import Node, Role
from spraylab.runs.folder import Run
from spraylab.scenario.faults.fault import Fault
from spraylab.scenario.faults.outage import Outage

_WAY_SENT = itemgetter("plane", "ev", "psn")
_WAY_PLACED = itemgetter("placed_plane", "placed_ev", "psn")


def fault_reports(run: Run, losses: pl.DataFrame) -> list[FaultReport]:
    """One for each fault, from the `lost_packets`. Without a packet log they have no figures."""
    reports = [
        FaultReport(
            fault.kind, fault.target, fault.at, fault.until, Spread(0), Goodput(), Evidence(), []
        )
        for fault in run.scenario.faults
    ]
    if not reports or run.packet_log == "off":
        return reports
    outages = list(grouped((outage.fault, outage) for outage in run.outages).values())
    lost = grouped((row["fault"], row) for row in losses.iter_rows(named=True))
    # Each log is read once, however many faults there are.
    events, crossings = NicEvents(run), Crossings(run)
    timelines = [_FaultTimeline(run, events, own, lost[n]) for n, own in enumerate(outages)]
    # A flap lasts until its `until`, even if its last outage is over by then.
    edges = [
        (0, own[0].start, max(own[-1].end, report.until_us or 0), math.inf)
        for own, report in zip(outages, reports, strict=True)
    ]
    goodput = WindowedGoodput(run, crossings, chain.from_iterable(edges))
    ended = []
    for report, timeline, own in zip(reports, timelines, edges, strict=True):
        report.goodput_gbps = Goodput(*goodput.rates(crossings.of(timeline.region), own))
        timeline.fill_in(report)
        if math.isfinite(timeline.harm_ended):
            ended.append((report, (timeline.region, timeline.harm_ended)))
    firsts = crossings.first_arrivals([question for _, question in ended])
    for (report, _), first in zip(ended, firsts, strict=True):
        if first:
            report.evidence.restored, report.restored_us = _sent(first), first["sent_us"]
    return reports


def has_begun(run: Run, start: float) -> bool:
    """A run whose testbed died does not know when it ended."""
    return bool(start <= run.facts["faults_frozen_us"] or run.facts["damaged"])


class _FaultTimeline:
    """Of one fault."""

    def __init__(
        self, run: Run, events: NicEvents, outages: list[Outage], losses: list[Row]
    ) -> None:
        self._run = run
        self._events = events
        self._losses = losses
        self._taken = {(tuple(row[key] for key in ROUTE), row["sent_us"]): row for row in losses}
        self._outages = outages
        self._first, self.region = outages[0], outages[0].region
        self._retired = self._retirements()
        # When the fault was over, and had made a NIC retire a path for the last time.
        self.harm_ended = max([outages[-1].end, *self._retired.values()])

    def fill_in(self, report: FaultReport) -> None:
        losses, evidence = self._losses, report.evidence
        report.packets_lost = len(losses)
        report.connections_hit = len({(row["source"], row["destination"]) for row in losses})
        report.packets_unrepaired = sum(not row["repaired"] for row in losses)
        if losses:
            evidence.first_loss, evidence.last_loss = _sent(losses[0]), _sent(losses[-1])
            report.first_loss_us, report.last_loss_us = losses[0]["sent_us"], losses[-1]["sent_us"]
        report.detected_us, evidence.detected = self._detected()
        if told := self._peers_told():
            evidence.peers_told, report.peers_told_us = told, told.time_us
        if (needed := _needing_repair(losses)) and not report.packets_unrepaired:
            evidence.repaired = _placed(max(needed, key=lambda row: row["placed_us"]))
            report.repaired_us = evidence.repaired.time_us
            report.slowest_repair_us = max(row["placed_us"] - row["sent_us"] for row in needed)
        back = [self._events.next_restoration(*item) for item in self._retired.items()]
        # When the last retired path came back, if all did.
        report.paths_restored_us = None if None in back else max(filter(None, back), default=None)
        self._add_failovers(report)

    def _add_failovers(self, report: FaultReport) -> None:
        by_outage = grouped((row["outage"], row) for row in self._losses)
        every_time = []
        settings = self._run.settings
        queue_pairs = settings.transport.separate_queue_pairs(settings.nic)
        for index, outage in enumerate(self._outages):
            losses = by_outage[index]
            if not (losses or has_begun(self._run, outage.start)):
                break
            repaired = all(row["repaired"] for row in losses)
            is_timed = repaired and Fault.KINDS[report.kind].HAS_FAILOVER
            times = _per_connection(losses, queue_pairs) if is_timed else []
            every_time += times
            until = outage.end if math.isfinite(outage.end) else None
            report.outages.append(
                OutageReport(outage.start, until, len(losses), max(times, default=None))
            )
        if not report.packets_unrepaired:
            report.connection_failover_us = spread(every_time)
            report.failover_us = report.connection_failover_us.max

    def _takes_carrier(self, port: Node) -> bool:
        return self._first.takes_carrier(port, self._run.settings.topology)

    def _carrier_events(self, kind: str) -> Iterator[tuple[Outage, Row]]:
        """Events about a port that this fault took down. News of it may come after it is back."""
        grace = self._run.settings.nic.base_rtt
        for event in self._events.about_ports(kind, self._takes_carrier):
            begun = bisect_right(self._outages, event["time_us"], key=lambda outage: outage.start)
            if begun and event["time_us"] <= self._outages[begun - 1].end + grace:
                yield self._outages[begun - 1], event

    def _detected(self) -> tuple[float | None, Proof | None]:
        """The first NIC to lose its carrier, or to give up on a packet that this fault took."""
        found = [
            (e["time_us"], Proof(e["host"], e["time_us"], e["kind"], None, e["plane"], None, None))
            for _, e in islice(self._carrier_events("port_down"), 1)
        ]
        declared = self._events.declared
        if packets := self._taken.keys() & declared.keys():
            (time, _), first = min((declared[packet], packet) for packet in packets)
            found.append((time, _sent(self._taken[first])))
        return min(found, key=lambda pair: pair[0]) if found else (None, None)

    def _peers_told(self) -> Proof | None:
        """The port status that reached the last peer to hear, in the first outage that all did."""
        planes = range(self._run.settings.topology.planes)
        for _, group in groupby(self._carrier_events("peer_port_down"), key=lambda pair: pair[0]):
            events = [event for _, event in group]
            listeners = {
                (peer, host)
                for host, peers in self._events.peers.items()
                if any(self._takes_carrier(Node(Role.HOST, plane, host)) for plane in planes)
                for peer in peers
            }
            if listeners <= {(event["host"], event["peer"]) for event in events}:
                last = events[-1]
                if row := self._events.port_statuses.get(
                    (last["host"], last["peer"], last["time_us"])
                ):
                    return Proof(**{field.name: row[field.name] for field in fields(Proof)})
        return None

    def _retirements(self) -> dict[Route, float]:
        """When each path was last retired because of this fault."""
        first, retirements = self._first, self._events.retirements
        if first.loss:
            return {r.route: r.time_us for r in retirements if r[:2] in self._taken}
        # A slow link takes nothing, but can hold packets until they are given up on.
        return {
            route: time
            for route, sent, time in retirements
            if first.start <= time and sent < first.end
            if self.region.first_hop_of_any(self._run.settings.paths_of(*route)) is not None
        }


def _sent(row: Row) -> Proof:
    return Proof(row["source"], row["sent_us"], "data", row["destination"], *_WAY_SENT(row))


def _placed(row: Row) -> Proof:
    return Proof(row["destination"], row["placed_us"], "data", row["source"], *_WAY_PLACED(row))


def _needing_repair(losses: Iterable[Row]) -> list[Row]:
    """A lost copy of a packet that had arrived already needs none."""
    return [row for row in losses if (row["placed_us"] or 0) > row["sent_us"]]


def _per_connection(losses: Iterable[Row], queue_pairs: int) -> list[float]:
    """From sending each connection's first lost packet until all its lost packets were placed.

    Queue pairs that each find a fault for themselves, perhaps much later, are timed apart.
    """
    by_connection = grouped(
        ((row["source"], row["destination"], row["message"] % queue_pairs), row)
        for row in _needing_repair(losses)
    )
    return [
        max(row["placed_us"] for row in rows) - min(row["sent_us"] for row in rows)
        for rows in by_connection.values()
    ]
