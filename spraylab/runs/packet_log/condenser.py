"""Drops the rows of a packet log that analysis can do without, and keeps `tallies` instead.

The rows of a data packet that was placed, and of which no copy was lost, are dropped. The two rows
of a transmission go or stay together, so a sent row with no arrival is still a loss. Of the other
frames only port status is kept.
"""

import math
from bisect import bisect_right, insort
from collections import defaultdict, deque
from collections.abc import Mapping
from operator import attrgetter

from spraylab.base.records import DATA, DUPLICATE, PLACED, PORT_STATUS, TRIMMED_LAST_HOP
from spraylab.runs.packet_log.rates import Timeline
from spraylab.runs.packet_log.routes import (
    Connection,
    PacketCopies,
    RouteTable,
    Transmission,
)
from spraylab.runs.packet_log.row import PacketRow
from spraylab.runs.packet_log.tallies import COLUMNS, Rules
from spraylab.wire.frames import PSN_MASK


class Condenser:
    """Give it the hosts' rows with `add`, and end with `finish`. Both return the rows to keep."""

    def __init__(self, rules: Rules) -> None:
        self._rules = rules
        self._row = PacketRow()
        self._now = 0.0
        # Each call's packets, with the time that it had reached.
        self._batches: deque[tuple[float, list[Transmission]]] = deque()
        self._kept: defaultdict[int, bytearray] = defaultdict(bytearray)
        self._marks: list[float] = []
        self._edges: list[float] = [0.0, *rules.edges, math.inf]
        self._table = RouteTable(rules.overhead)
        self._placements: list[tuple[float, ...]] = []
        self._timeline = Timeline(rules.planes, rules.least_bin)

    def mark(self, time: float) -> None:
        """Keep, for each route, the first packet sent from then on that arrives."""
        insort(self._marks, time)

    def add(self, frames: Mapping[int, bytearray]) -> Mapping[int, bytearray]:
        """Each host's rows go on from where its last ones ended."""
        while self._batches and self._batches[0][0] < self._now - self._rules.memory:
            late = self._retire(self._batches.popleft()[1], self._now - self._rules.patience)
            if late:
                self._batches.append((self._now, late))
        packets: list[Transmission] = []
        for host, rows in frames.items():
            self._read_sent(host, rows, packets)
        for host, rows in frames.items():
            self._read_arrived(host, rows)
        self._batches.append((self._now, packets))
        return self._take_kept()

    def finish(self) -> Mapping[int, bytearray]:
        """What has not arrived by now never will."""
        while self._batches:
            self._retire(self._batches.popleft()[1], math.inf)
        # These were never delivered.
        for connection in self._table.connections.values():
            for copies in connection.unsettled.values():
                self._keep_copies(copies)
        return self._take_kept()

    def tallies(self) -> dict[str, list[tuple[float, ...]]]:
        """The rows of each table in `tallies.COLUMNS`, once it has finished."""
        for connection in self._table.connections.values():
            self._close_span(connection)
        return {
            "routes": list(map(attrgetter(*COLUMNS["routes"]), self._table.routes)),
            "placements": self._placements,
            "timeline": self._timeline.tally(),
        }

    def _read_sent(self, host: int, rows: bytearray, packets: list[Transmission]) -> None:
        row = self._row
        for number in range(len(rows) // row.size):
            at = number * row.size
            if not row.is_sent(rows, at):
                continue
            row.read(rows, at)
            self._now = max(self._now, row.time_us)
            route = self._table.find(host, row.peer, row.ev)
            route.sent += 1
            route.sent_us = row.time_us
            if row.kind == DATA:
                route.data_sent += 1
                route.data_sent_us = row.time_us
                packet: Transmission = Transmission()
                packet.identity, packet.sent_us = row.identity(), row.time_us
                packet.sent_rows, packet.sent_at = rows, at
                route.add(packet)
                packets.append(packet)
                if row.retransmission:
                    self._await(packet)
            elif row.kind == PORT_STATUS:
                self._keep(host, rows, at)

    def _read_arrived(self, host: int, rows: bytearray) -> None:
        row = self._row
        for number in range(len(rows) // row.size):
            at = number * row.size
            if row.is_sent(rows, at):
                continue
            row.read(rows, at)
            route = self._table.find(row.peer, host, row.ev)
            route.arrived += 1
            route.arrived_us = row.time_us
            if row.kind != DATA:
                if row.kind == PORT_STATUS:
                    self._keep(host, rows, at)
                continue
            route.data_arrived += 1
            if row.event == PLACED:
                route.placed_us = row.time_us
                self._place(route.connection, row)
            elif row.event == TRIMMED_LAST_HOP:
                route.trimmed_last_hop += 1
            packet = route.take(row.identity())
            if packet is None:
                self._keep(host, rows, at)
            else:
                packet.arrived_rows, packet.arrived_at = rows, at
                packet.delivered = row.event in (PLACED, DUPLICATE)
                packet.is_evidence = self._is_proof(packet)

    def _place(self, connection: Connection, row: PacketRow) -> None:
        if row.time_us >= connection.until:
            self._close_span(connection)
            passed = bisect_right(self._edges, row.time_us)
            connection.since = self._edges[passed - 1]
            connection.until = self._edges[passed]
        payload = row.bytes - connection.overhead
        connection.payload += payload
        self._timeline.add(row.plane, row.time_us, payload)

    def _close_span(self, own: Connection) -> None:
        if own.payload:
            self._placements.append((own.source, own.destination, own.since, own.payload))
            own.payload = 0

    def _is_proof(self, packet: Transmission) -> bool:
        """Whether it may be the first on its route to be sent after a mark, and arrive."""
        route = packet.route
        passed: int = len(self._marks)
        if passed and self._marks[passed - 1] > packet.sent_us:
            passed = bisect_right(self._marks, packet.sent_us)
        if not passed:
            return False
        mark: float = self._marks[passed - 1]
        if mark <= route.proved_us <= packet.sent_us:
            return False
        route.proved_us = max(route.proved_us, packet.sent_us)
        return True

    def _retire(self, packets: list[Transmission], overdue: float) -> list[Transmission]:
        """Keep or drop each. Returns those that may still arrive."""
        late = []
        packet: Transmission
        for packet in packets:
            if packet.arrived_rows is None:
                if packet.sent_us > overdue:
                    self._await(packet)
                    late.append(packet)
                    continue
                packet.route.take(packet.identity)
                packet.is_evidence = True
            unsettled: dict[int, PacketCopies] = packet.route.connection.unsettled
            is_healthy: bool = packet.delivered and not packet.is_evidence
            if not is_healthy or (unsettled and packet.identity & PSN_MASK in unsettled):
                self._settle(packet)
        return late

    def _await(self, packet: Transmission) -> PacketCopies:
        """Decide nothing about a packet's other copies until this one has been retired."""
        if packet.copies is None:
            unsettled, psn = packet.route.connection.unsettled, packet.identity & PSN_MASK
            if psn not in unsettled:
                unsettled[psn] = PacketCopies()
            packet.copies = unsettled[psn]
            packet.copies.awaited += 1
        return packet.copies

    def _settle(self, packet: Transmission) -> None:
        copies = self._await(packet)
        packet.copies = None
        copies.awaited -= 1
        copies.delivered |= packet.delivered
        copies.is_evidence |= packet.is_evidence
        copies.held.append(packet)
        if copies.is_evidence:
            self._keep_copies(copies)
        if copies.delivered and not copies.awaited:
            del packet.route.connection.unsettled[packet.identity & PSN_MASK]

    def _keep_copies(self, copies: PacketCopies) -> None:
        packet: Transmission
        for packet in copies.held:
            self._keep(packet.route.source, packet.sent_rows, packet.sent_at)
            if packet.arrived_rows is not None:
                self._keep(packet.route.destination, packet.arrived_rows, packet.arrived_at)
        copies.held.clear()

    def _keep(self, host: int, rows: bytearray, at: int) -> None:
        self._kept[host] += rows[at : at + self._row.size]

    def _take_kept(self) -> Mapping[int, bytearray]:
        kept = self._kept
        self._kept = defaultdict(bytearray)
        return kept
