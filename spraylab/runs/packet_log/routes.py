"""The condenser's state for each connection, each of its routes, and each packet on its way."""

from collections.abc import Callable


class Connection:
    """One direction between two hosts."""

    def __init__(self, source: int, destination: int, overhead: int) -> None:
        self.source = source
        self.destination = destination
        # The bytes of a data frame that are not payload.
        self.overhead = overhead
        # The payload placed from `since`, when a fault began or ended, until one next does.
        self.payload = 0
        self.since = self.until = 0.0
        self.resent_psns: set[int] = set()


class Packet:
    """A first transmission, and where its two rows are."""

    def __init__(
        self, route: "Route", identity: int, sent_us: float, rows: bytearray, at: int
    ) -> None:
        self.route = route
        self.identity = identity
        self.sent_us = sent_us
        self.sent_rows = rows
        self.sent_at = at
        # None unless it was placed, and may yet be dropped.
        self.placed_rows: bytearray | None = None
        self.placed_at = 0
        self.in_flight = True
        self.next: Packet | None = None


class Route:
    """One path of one connection, with its row of `routes`."""

    def __init__(self, connection: Connection, ev: int) -> None:
        self.connection = connection
        self.source: int = connection.source
        self.destination: int = connection.destination
        self.ev = ev
        self.sent = self.arrived = self.data_sent = self.data_arrived = self.trimmed_last_hop = 0
        self.sent_us = self.arrived_us = self.data_sent_us = self.placed_us = -1.0
        # When the latest packet was sent that is kept as proof that this route carried data.
        self.proved_us = -1.0
        # The next in its bucket of the table.
        self.next: Route | None = None
        # The ends of a list of the packets in flight.
        self._oldest: Packet | None = None
        self._newest: Packet | None = None

    def add(self, packet: Packet) -> None:
        """Note a packet as in flight."""
        if self._newest is None:
            self._oldest = packet
        else:
            self._newest.next = packet
        self._newest = packet

    def take(self, identity: int) -> Packet | None:
        """End a packet's flight. A path seldom reorders, so it is nearly always the oldest."""
        before: Packet | None = None
        packet = self._oldest
        while packet is not None and packet.identity != identity:
            before = packet
            packet = packet.next
        if packet is None:
            return None
        if before is None:
            self._oldest = packet.next
        else:
            before.next = packet.next
        if packet is self._newest:
            self._newest = before
        packet.next = None
        packet.in_flight = False
        return packet

    def tally(self) -> tuple[float, ...]:
        """Its row, in the order of `tallies.COLUMNS`."""
        return (
            self.source, self.destination, self.ev, self.sent, self.arrived, self.data_sent,
            self.data_arrived, self.trimmed_last_hop, self.sent_us, self.arrived_us,
            self.data_sent_us, self.placed_us,
        )  # fmt: skip


class RouteTable:
    """A hash table of its own, since a dict would need an object for each row's key."""

    def __init__(self, overhead: Callable[[int, int], int]) -> None:
        self.routes: list[Route] = []
        self.connections: dict[tuple[int, int], Connection] = {}
        self._overhead = overhead
        self._buckets: list[Route | None] = [None]

    def find(self, source: int, destination: int, ev: int) -> Route:
        """The route, which is added if it is new."""
        route: Route | None = self._buckets[self._bucket(source, destination, ev)]
        while route is not None:
            if route.ev == ev and route.source == source and route.destination == destination:
                return route
            route = route.next
        return self._add(source, destination, ev)

    def _add(self, source: int, destination: int, ev: int) -> Route:
        pair = source, destination
        if pair not in self.connections:
            self.connections[pair] = Connection(source, destination, self._overhead(*pair))
        route = Route(self.connections[pair], ev)
        self.routes.append(route)
        if len(self.routes) <= len(self._buckets):
            self._chain(route)
        else:
            self._buckets = [None] * (4 * len(self._buckets))
            for other in self.routes:
                self._chain(other)
        return route

    def _chain(self, route: Route) -> None:
        bucket = self._bucket(route.source, route.destination, route.ev)
        route.next = self._buckets[bucket]
        self._buckets[bucket] = route

    def _bucket(self, source: int, destination: int, ev: int) -> int:
        mixed = source * 40_503 + destination * 9_973 + (ev >> 16) * 613 + ev
        return mixed & len(self._buckets) - 1
