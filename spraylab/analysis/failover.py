"""What each fault cost, and when the NICs noticed, told their peers and recovered."""

import math
from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import fields
from itertools import groupby, islice, pairwise
from typing import Any

import polars as pl

from spraylab.analysis import tallies
from spraylab.analysis.goodput import goodputs
from spraylab.analysis.journeys import journeys, sender_groups
from spraylab.analysis.statistics import spread
from spraylab.fabric.topology import Node, Role
from spraylab.runs.folder import Run
from spraylab.scenario.experiment import Experiment
from spraylab.scenario.faults import Outage
from spraylab.values.summary import Evidence, FaultReport, Goodput, OutageReport, Proof, Spread

Row = dict[str, Any]

_ROUTE = tallies.ROUTE


def fault_reports(run: Run, experiment: Experiment, losses: pl.DataFrame) -> list[FaultReport]:
    reports = [
        FaultReport(
            fault.kind, fault.target, fault.at, fault.until, Spread(0), Goodput(), Evidence(), []
        )
        for fault in experiment.scenario.faults
    ]
    if reports and run.packet_log != "off":
        routes = tallies.routes(run)
        for index, report in enumerate(reports):
            own = losses.filter(fault=index).to_dicts()
            _Story(run, experiment, routes, index, own).tell(report)
    return reports


def has_begun(run: Run, start: float) -> bool:
    """A run whose testbed died does not know when it ended."""
    return bool(start <= run.facts["faults_frozen_us"] or run.facts["damaged"])


class _Story:
    """Of one fault."""

    def __init__(
        self, run: Run, experiment: Experiment, routes: pl.DataFrame, fault: int, losses: list[Row]
    ) -> None:
        self._run = run
        self._experiment = experiment
        self._losses = losses
        self._outages = [outage for outage in experiment.outages if outage.fault == fault]
        self._first, self._last = self._outages[0], self._outages[-1]
        self._events = run.table("events")
        self._ended = routes.select(pl.max_horizontal("sent_us", "arrived_us").max()).item() or 0.0
        routes = routes.filter(pl.col("data_sent") > 0).select(_ROUTE)
        crosses = [self._crosses(*route) for route in routes.iter_rows()]
        self._crossing = routes.filter(pl.Series(crosses, dtype=pl.Boolean))

    def _crosses(self, source: int, destination: int, ev: int) -> bool:
        return self._experiment.first_hop(self._first.region, source, destination, ev) is not None

    def tell(self, report: FaultReport) -> None:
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
        retired = self._retired()
        report.paths_restored_us = self._paths_restored(retired)
        if restored := self._restored(max([self._last.end, *retired.values()])):
            evidence.restored, report.restored_us = restored, restored.time_us
        self._tell_failovers(report)
        # A flap lasts until its `until`, even if its last outage is over by then.
        edges = [0, self._first.start, max(self._last.end, report.until_us or 0), math.inf]
        pairs = self._crossing.select("source", "destination").unique()
        rates = goodputs(self._run, self._experiment, pairs, list(pairwise(edges)), self._ended)
        report.goodput_gbps = Goodput(*rates)

    def _tell_failovers(self, report: FaultReport) -> None:
        by_outage: dict[int, list[Row]] = defaultdict(list)
        for row in self._losses:
            by_outage[row["outage"]].append(row)
        every_time = []
        for index, outage in enumerate(self._outages):
            losses = by_outage[index]
            if not (losses or has_begun(self._run, outage.start)):
                break
            repaired = all(row["repaired"] for row in losses)
            times = _per_connection(losses) if repaired and report.kind != "link-loss" else []
            every_time += times
            until = outage.end if math.isfinite(outage.end) else None
            report.outages.append(
                OutageReport(outage.start, until, len(losses), max(times, default=None))
            )
        if not report.packets_unrepaired:
            report.connection_failover_us = spread(every_time)
            report.failover_us = report.connection_failover_us.max

    def _carrier_events(self, kind: str, owner: str) -> Iterator[tuple[Outage, Row]]:
        """Events about a port that this fault took down. News of it may come after it is back."""
        topology, grace = self._experiment.topology, self._experiment.settings.nic.base_rtt
        for event in self._events.filter(kind=kind).iter_rows(named=True):
            if self._first.takes_carrier(Node(Role.HOST, event["plane"], event[owner]), topology):
                begun = [o for o in self._outages if o.start <= event["time_us"]]
                if begun and event["time_us"] <= begun[-1].end + grace:
                    yield begun[-1], event

    def _detected(self) -> tuple[float | None, Proof | None]:
        """The first NIC to lose its carrier, or to give up on a packet that this fault took."""
        found = [
            (e["time_us"], Proof(e["host"], e["time_us"], e["kind"], None, e["plane"], None, None))
            for _, e in islice(self._carrier_events("port_down", "host"), 1)
        ]
        taken = {(*(row[key] for key in _ROUTE), row["sent_us"]): row for row in self._losses}
        declared = self._events.filter(kind="loss").select(
            "time_us", "host", "peer", "ev", "sent_us"
        )
        for time, *packet in declared.iter_rows():
            if row := taken.get(tuple(packet)):
                found.append((time, _sent(row)))
                break
        return min(found, key=lambda pair: pair[0]) if found else (None, None)

    def _peers_told(self) -> Proof | None:
        """The port status that reached the last peer to hear, in the first outage that all did."""
        news = self._carrier_events("peer_port_down", "peer")
        topology = self._experiment.topology
        pairs = self._run.scan("flows").select("source", "destination").unique().collect().rows()
        listeners = {
            (peer, host)
            for pair in pairs
            for peer, host in (pair, pair[::-1])
            for plane in range(topology.planes)
            if self._first.takes_carrier(Node(Role.HOST, plane, host), topology)
        }
        for _, group in groupby(news, key=lambda pair: pair[0]):
            events = [event for _, event in group]
            if not listeners <= {(event["host"], event["peer"]) for event in events}:
                continue
            last = events[-1]
            where = {key: last[key] for key in ("host", "peer", "time_us")}
            frames = self._run.kept_packets().filter(kind="port_status", event="received", **where)
            for row in frames.head(1).collect().iter_rows(named=True):
                return Proof(**{field.name: row[field.name] for field in fields(Proof)})
        return None

    def _retired(self) -> dict[tuple[int, int, int], float]:
        """When each path was last retired because of this fault."""
        taken = {(*(row[key] for key in _ROUTE), row["sent_us"]) for row in self._losses}
        route = ["host", "peer", "ev"]
        causes = self._events.filter(kind="loss").select(*route, "sent_us", "time_us")
        retirements = self._events.filter(kind="path_bad").select(*route, "time_us")
        rows = causes.join(retirements, [*route, "time_us"]).sort("time_us").iter_rows()
        if self._first.loss:
            return {row[:3]: row[4] for row in rows if row[:4] in taken}
        # A slow link takes nothing, but can hold packets until they are given up on.
        sent_during = (r for r in rows if self._first.start <= r[4] and r[3] < self._first.end)
        return {row[:3]: row[4] for row in sent_during if self._crosses(*row[:3])}

    def _paths_restored(self, retired: dict[tuple[int, int, int], float]) -> float | None:
        """When the last of those paths came back, if all did."""
        restorations = self._events.filter(
            pl.col("kind").is_in(["path_restored", "path_allowed"])
        ).select("host", "peer", "ev", "time_us")
        back: dict[tuple[int, int, int], float] = {}
        for row in restorations.iter_rows():
            if row[3] > retired.get(row[:3], math.inf):
                back.setdefault(row[:3], row[3])
        return max(back.values(), default=None) if len(back) == len(retired) else None

    def _restored(self, since: float) -> Proof | None:
        """The first data packet that was sent across the target since then, and arrived."""
        if not math.isfinite(since):
            return None
        firsts = pl.concat(
            journeys(self._run, sources)
            .filter(pl.col("sent_us") >= since, pl.col("fate") != "lost")
            .join(self._crossing.lazy(), _ROUTE)
            .sort("sent_us", *_ROUTE)
            .head(1)
            .collect(engine="streaming")
            for sources in sender_groups(self._run)
        )
        return next(map(_sent, firsts.sort("sent_us", *_ROUTE).to_dicts()), None)


def _sent(row: Row) -> Proof:
    return Proof(
        row["source"],
        row["sent_us"],
        "data",
        row["destination"],
        row["plane"],
        row["ev"],
        row["psn"],
    )


def _placed(row: Row) -> Proof:
    plane, ev = row["placed_plane"], row["placed_ev"]
    return Proof(row["destination"], row["placed_us"], "data", row["source"], plane, ev, row["psn"])


def _needing_repair(losses: Iterable[Row]) -> list[Row]:
    """A lost copy of a packet that had arrived already needs none."""
    return [row for row in losses if (row["placed_us"] or 0) > row["sent_us"]]


def _per_connection(losses: Iterable[Row]) -> list[float]:
    """From sending each connection's first lost packet until all its lost packets were placed."""
    by_connection: dict[tuple[int, int], list[Row]] = defaultdict(list)
    for row in _needing_repair(losses):
        by_connection[row["source"], row["destination"]].append(row)
    return [
        max(row["placed_us"] for row in rows) - min(row["sent_us"] for row in rows)
        for rows in by_connection.values()
    ]
