"""Drops the healthy rows of a packet log, and keeps `tallies` in their place.

A data packet is healthy if it was sent once and placed. Its two rows are dropped together or kept
together, so the rows that remain still pair up, and a sent row with no arrival is still a loss.
Of the other frames only port status is kept.
"""

import math
from bisect import bisect_right, insort
from collections import defaultdict, deque
from collections.abc import Mapping

from spraylab.runs.packet_log.rates import Pace, Timeline
from spraylab.runs.packet_log.routes import Connection, Packet, Route, RouteTable
from spraylab.runs.packet_log.row import Row
from spraylab.runs.packet_log.tallies import Rules
from spraylab.values.records import DATA, PLACED, PORT_STATUS, TRIMMED_LAST_HOP
from spraylab.values.time import picoseconds


class Condenser:
    """Give it the hosts' rows with `add`, and end with `finish`. Both return the rows to keep."""

    def __init__(self, rules: Rules) -> None:
        self._rules = rules
        self._row = Row()
        self._now = 0.0
        # Each call's packets, with the time that it had reached.
        self._batches: deque[tuple[float, list[Packet]]] = deque()
        self._kept: defaultdict[int, bytearray] = defaultdict(bytearray)
        self._marks: list[float] = []
        self._edges: list[float] = [0.0, *rules.edges, math.inf]
        self._table = RouteTable(rules.overhead)
        self._paces: dict[int, list[Pace]] = {}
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
        packets: list[Packet] = []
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
        return self._take_kept()

    def tallies(self) -> dict[str, list[tuple[float, ...]]]:
        """The rows of each table in `tallies.COLUMNS`, once it has finished."""
        for connection in self._table.connections.values():
            self._close_span(connection)
        paces: list[tuple[float, ...]] = []
        for host, ports in self._paces.items():
            for plane in range(len(ports)):
                pace: Pace = ports[plane]
                pace.close_window()
                for top, windows in pace.windows.items():
                    paces.append((host, plane, top / 10, windows))
        routes = []
        route: Route
        for route in self._table.routes:
            routes.append(route.tally())
        return {
            "routes": routes,
            "paces": paces,
            "placements": self._placements,
            "timeline": self._timeline.tally(),
        }

    def _read_sent(self, host: int, rows: bytearray, packets: list[Packet]) -> None:
        if host not in self._paces:
            self._paces[host] = []
            for _ in range(self._rules.planes):
                self._paces[host].append(Pace(self._rules.pace_window_ps))
        paces: list[Pace] = self._paces[host]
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
            is_data = row.kind == DATA
            # Feedback leaves when it is due, and a NIC knows when it is holding its own rate down.
            pace: Pace = paces[row.plane]
            pace.send(picoseconds(row.time_us), row.bytes if is_data and not row.congested else 0)
            if is_data:
                route.data_sent += 1
                route.data_sent_us = row.time_us
            if is_data and not row.retransmission:
                packet = Packet(route, row.identity(), row.time_us, rows, at)
                route.add(packet)
                packets.append(packet)
            elif is_data:
                route.connection.resent_psns.add(row.psn)
                self._keep(host, rows, at)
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
            if packet is None or row.event != PLACED or self._is_proof(packet):
                self._keep(host, rows, at)
            else:
                packet.placed_rows = rows
                packet.placed_at = at

    def _place(self, connection: Connection, row: Row) -> None:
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

    def _is_proof(self, packet: Packet) -> bool:
        """Whether it may be the first on its route to be sent after a mark, and arrive."""
        route = packet.route
        passed = len(self._marks)
        if passed and self._marks[passed - 1] > packet.sent_us:
            passed = bisect_right(self._marks, packet.sent_us)
        if not passed:
            return False
        mark: float = self._marks[passed - 1]
        if mark <= route.proved_us <= packet.sent_us:
            return False
        route.proved_us = max(route.proved_us, packet.sent_us)
        return True

    def _retire(self, packets: list[Packet], overdue: float) -> list[Packet]:
        """Keep or drop each. Returns those that may still arrive."""
        late = []
        packet: Packet
        for packet in packets:
            route = packet.route
            if packet.in_flight:
                if packet.sent_us > overdue:
                    late.append(packet)
                    continue
                route.take(packet.identity)
            resent, psn = route.connection.resent_psns, packet.identity & 0xFFFFFF
            if resent and psn in resent:
                resent.remove(psn)
                if packet.placed_rows is not None:
                    self._keep(route.destination, packet.placed_rows, packet.placed_at)
            elif packet.placed_rows is not None:
                continue
            self._keep(route.source, packet.sent_rows, packet.sent_at)
        return late

    def _keep(self, host: int, rows: bytearray, at: int) -> None:
        self._kept[host] += rows[at : at + self._row.size]

    def _take_kept(self) -> Mapping[int, bytearray]:
        kept = self._kept
        self._kept = defaultdict(bytearray)
        return kept
