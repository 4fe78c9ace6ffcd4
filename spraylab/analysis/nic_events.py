"""What the NICs logged about ports, losses and paths, indexed for questions about each fault."""

from bisect import bisect_right
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator
from functools import cached_property
from typing import Any, NamedTuple

import polars as pl

from spraylab.analysis.tallies import connections
from spraylab.base.grouping import grouped
from spraylab.fabric.topology import Node, Role
from spraylab.runs.folder import Run

Row = dict[str, Any]
# A source, a destination and an entropy value.
Route = tuple[int, int, int]


class Retirement(NamedTuple):
    """A path was retired because a packet on it was given up for lost."""

    route: Route
    sent_us: float
    time_us: float


class NicEvents:
    """Times are in microseconds, and lists are in time order."""

    def __init__(self, run: Run) -> None:
        self._run = run
        events = run.table("events").with_row_index("order")
        route = ["host", "peer", "ev"]
        losses = events.filter(kind="loss").select(*route, "sent_us", "time_us", "order")
        # For a packet's route and the time that it was sent: the time and the place in the log
        # of the first event that gave it up for lost.
        self.declared = {(row[:3], row[3]): row[4:] for row in losses.reverse().iter_rows()}
        bad = events.filter(kind="path_bad").select(*route, "time_us")
        # A detector may resend a path's packets first, and retire it once its probes have failed.
        causes = bad.join_asof(
            losses.select(*route, lost_us="time_us"),
            left_on="time_us",
            right_on="lost_us",
            by=route,
            tolerance=run.settings.nic.timeout,
            check_sortedness=False,
        ).join(losses, left_on=[*route, "lost_us"], right_on=[*route, "time_us"])
        rows = causes.select(*route, "sent_us", "time_us").sort("time_us").iter_rows()
        self.retirements = [Retirement(row[:3], *row[3:]) for row in rows]
        changes = events.filter(pl.col("kind").str.starts_with("path_"))
        self._restorations = grouped(_restorations(changes.select(*route, "time_us", "kind")))
        self._carrier = {
            kind: _by_port(events.filter(kind=kind).iter_rows(named=True), owner)
            for kind, owner in (("port_down", "host"), ("peer_port_down", "peer"))
        }

    def about_ports(self, kind: str, is_wanted: Callable[[Node], bool]) -> list[Row]:
        """The `port_down` or `peer_port_down` events that are about these ports."""
        ports = self._carrier[kind]
        events = (event for port in filter(is_wanted, ports) for event in ports[port])
        return sorted(events, key=lambda event: event["order"])

    def next_restoration(self, route: Route, after: float) -> float | None:
        """When a path first came back after this time."""
        times = self._restorations[route]
        later = bisect_right(times, after)
        return times[later] if later < len(times) else None

    @cached_property
    def peers(self) -> dict[int, set[int]]:
        """The hosts that each host exchanged messages with."""
        peers = defaultdict(set)
        for source, destination in connections(self._run):
            peers[source].add(destination)
            peers[destination].add(source)
        return peers

    @cached_property
    def port_statuses(self) -> dict[tuple[int, int, float], Row]:
        """The frame of that kind that each host received from each peer at each time."""
        frames = self._run.kept_packets().filter(kind="port_status", event="received").collect()
        return {(f["host"], f["peer"], f["time_us"]): f for f in frames.reverse().to_dicts()}


def _restorations(changes: pl.DataFrame) -> Iterator[tuple[Route, float]]:
    """Each queue pair retires a path for itself, so it is back when none has it retired."""
    retired: Counter[Route] = Counter()
    for host, peer, ev, time, kind in changes.iter_rows():
        route = host, peer, ev
        if kind == "path_bad":
            retired[route] += 1
            continue
        # A denial wipes out what every queue pair believed.
        retired[route] = retired[route] - 1 if kind == "path_restored" else 0
        if kind != "path_denied" and not retired[route]:
            yield route, time


def _by_port(events: Iterable[Row], owner: str) -> dict[Node, list[Row]]:
    return grouped((Node(Role.HOST, event["plane"], event[owner]), event) for event in events)
