"""What each fault cost, and when the NICs noticed, told their peers and recovered."""

from collections import defaultdict
from collections.abc import Iterable
from typing import Any

import polars as pl

from spraylab.analysis.journeys import journeys
from spraylab.fabric.addresses import split_ev
from spraylab.fabric.topology import Node, Role
from spraylab.runs.folder import Run
from spraylab.scenario.experiment import Experiment
from spraylab.scenario.faults import Outage

Row = dict[str, Any]

_PACKET = ["source", "destination", "message", "psn"]


class Failovers:
    def __init__(self, run: Run, experiment: Experiment) -> None:
        self._experiment = experiment
        self._events = run.table("events")
        self._journeys = journeys(run)
        self._losses: dict[Outage, list[Row]] = defaultdict(list)
        placed = self._journeys.filter(fate="placed").select(*_PACKET, placed_us="arrived_us")
        lost = self._journeys.filter(fate="lost").join(placed, _PACKET, how="left")
        for row in lost.sort("sent_us", *_PACKET).collect().iter_rows(named=True):
            if outage := self._culprit(row):
                self._losses[outage].append(row)

    def _path(self, source: int, destination: int, ev: int) -> list[Node]:
        return self._experiment.topology.path(source, destination, *split_ev(ev))

    def _culprit(self, loss: Row) -> Outage | None:
        """The first outage along the path that was active when the packet could have met it."""
        path = self._path(loss["source"], loss["destination"], loss["ev"])
        sent = loss["sent_us"]
        hop_time = self._experiment.settings.longest_hop
        suspects = [
            (outage.loss < 1, hop, outage.start, index)
            for index, outage in enumerate(self._experiment.outages)
            if sent < outage.end
            and (hop := outage.first_hop(path)) is not None
            and outage.start <= sent + (hop + 2) * hop_time
        ]
        return self._experiment.outages[min(suspects)[-1]] if suspects else None

    def report(self, index: int) -> Row:
        fault = self._experiment.scenario.faults[index]
        timelines = [self._timeline(o) for o in self._experiment.outages if o.fault == index]

        def across(key: str) -> list[float]:
            return [timeline[key] for timeline in timelines if timeline[key] is not None]

        unrepaired = sum(across("packets_unrepaired"))
        has_failover = fault.kind != "link-loss" and not unrepaired
        return {
            "kind": fault.kind,
            "target": fault.target,
            "at_us": fault.at,
            "until_us": fault.until,
            "packets_lost": sum(across("packets_lost")),
            "packets_unrepaired": unrepaired,
            "first_loss_us": min(across("first_loss_us"), default=None),
            "detected_us": min(across("detected_us"), default=None),
            "peers_told_us": min(across("peers_told_us"), default=None),
            "last_loss_us": max(across("last_loss_us"), default=None),
            "repaired_us": None if unrepaired else max(across("repaired_us"), default=None),
            "restored_us": timelines[-1]["restored_us"],
            "failover_us": max(across("failover_us"), default=None) if has_failover else None,
        }

    def _timeline(self, outage: Outage) -> Row:
        losses = self._losses[outage]
        unrepaired = [row for row in losses if row["placed_us"] is None]
        # A lost copy of a packet that had arrived already needs no repair.
        repaired = [row for row in losses if (row["placed_us"] or 0) > row["sent_us"]]
        return {
            "packets_lost": len(losses),
            "packets_unrepaired": len(unrepaired),
            "first_loss_us": losses[0]["sent_us"] if losses else None,
            "detected_us": self._detected(outage),
            "peers_told_us": self._peers_told(outage),
            "last_loss_us": losses[-1]["sent_us"] if losses else None,
            "repaired_us": max((row["placed_us"] for row in repaired), default=None),
            "restored_us": self._restored(outage),
            "failover_us": max(_per_connection(repaired), default=None),
        }

    def _during(self, outage: Outage, kind: str) -> Iterable[Row]:
        """Events that this outage could have caused. News of it may come after it has ended."""
        latest = outage.end + self._experiment.settings.nic.base_rtt
        events = self._events.filter(pl.col("time_us").is_between(outage.start, latest), kind=kind)
        return events.iter_rows(named=True)

    def _detected(self, outage: Outage) -> float | None:
        """The first NIC to lose its carrier, or to give up on a packet that this outage took."""
        times = [
            event["time_us"]
            for event in self._during(outage, "port_down")
            if Node(Role.HOST, event["plane"], event["host"]) in outage.carriers
        ]
        taken = {
            (r["source"], r["destination"], r["ev"], r["sent_us"]) for r in self._losses[outage]
        }
        declared = self._events.filter(kind="loss").select(
            "time_us", "host", "peer", "ev", "sent_us"
        )
        times += [time for time, *packet in declared.iter_rows() if tuple(packet) in taken]
        return min(times, default=None)

    def _peers_told(self, outage: Outage) -> float | None:
        """When the last peer heard."""
        heard: dict[tuple[int, int], float] = {}
        for event in self._during(outage, "peer_port_down"):
            if Node(Role.HOST, event["plane"], event["peer"]) in outage.carriers:
                heard.setdefault((event["host"], event["peer"]), event["time_us"])
        return max(heard.values(), default=None)

    def _restored(self, outage: Outage) -> float | None:
        """When the first data packet was sent that crossed the repaired link or switch."""
        crossings = (
            self._journeys.filter(pl.col("sent_us") >= outage.end, pl.col("fate") != "lost")
            .group_by("source", "destination", "ev")
            .agg(pl.col("sent_us").min())
            .sort("sent_us")
            .collect()
        )
        for source, destination, ev, sent in crossings.iter_rows():
            if outage.first_hop(self._path(source, destination, ev)) is not None:
                return float(sent)
        return None


def _per_connection(losses: Iterable[Row]) -> list[float]:
    """From sending each connection's first lost packet until all its lost packets were placed."""
    by_connection: dict[tuple[int, int], list[Row]] = defaultdict(list)
    for row in losses:
        by_connection[row["source"], row["destination"]].append(row)
    return [
        max(row["placed_us"] for row in rows) - min(row["sent_us"] for row in rows)
        for rows in by_connection.values()
    ]
