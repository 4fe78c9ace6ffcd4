"""Which P4 counters an engine reads, and the rows that it keeps from them."""

from collections.abc import Sequence

from spraylab.fabric.topology import Node, link_name
from spraylab.fabric.wiring import Wiring
from spraylab.runs.spool import Spool
from spraylab.values.entries import Count
from spraylab.values.records import PORT_COUNTERS

Cells = list[tuple[str, int]]

_SAMPLED = ("enqueued", "dequeued", "marked", "trimmed")


class SwitchTelemetry:
    def __init__(self, switch: Node, wiring: Wiring, spool: Spool) -> None:
        self._spool = spool
        ports = wiring.switches[switch]
        self._names = [link_name((switch, neighbour)) for neighbour in ports]
        self.sample_cells: Cells = [(name, port) for port in ports.values() for name in _SAMPLED]
        self.total_cells: Cells = [
            (name, port) for port in ports.values() for name in PORT_COUNTERS
        ]
        self._baseline: dict[tuple[str, int], Count] = {}
        self._last = [(0, 0, 0, 0, 0)] * len(ports)

    def set_baseline(self, counts: Sequence[Count]) -> None:
        """Count from these readings of `total_cells`, leaving out whatever came before the run."""
        self._baseline = dict(zip(self.total_cells, counts, strict=True))

    def _since_baseline(self, cells: Cells, counts: Sequence[Count]) -> Sequence[Count]:
        if not self._baseline:
            return counts
        starts = (self._baseline[cell] for cell in cells)
        return [
            Count(now.packets - start.packets, now.bytes - start.bytes)
            for now, start in zip(counts, starts, strict=True)
        ]

    def sample(self, now: float, counts: Sequence[Count]) -> None:
        """Keep a row for each port that has a queue or has changed."""
        readings = iter(self._since_baseline(self.sample_cells, counts))
        for index, name in enumerate(self._names):
            enqueued, dequeued, marked, trimmed = (next(readings) for _ in _SAMPLED)
            # A live switch's counters are not read at one instant, so a depth can come out below 0.
            row = (
                max(0, enqueued.bytes - dequeued.bytes),
                max(0, enqueued.packets - dequeued.packets),
                dequeued.bytes,
                marked.packets,
                trimmed.packets,
            )
            if row[0] or row != self._last[index]:
                self._last[index] = row
                self._spool.add_sample(now, name, row)

    def finish(self, counts: Sequence[Count]) -> None:
        readings = iter(self._since_baseline(self.total_cells, counts))
        totals = {}
        for name in self._names:
            port = {counter: next(readings) for counter in PORT_COUNTERS}
            totals[name] = {counter: count.packets for counter, count in port.items()}
            totals[name]["dequeued_bytes"] = port["dequeued"].bytes
        self._spool.add_totals(totals)
