"""Which P4 counters an engine reads, and the rows that it keeps from them."""

from collections.abc import Collection, Sequence

from spraylab.fabric.topology import Node, link_name
from spraylab.fabric.wiring import Wiring
from spraylab.runs.spool import SAMPLE_RECORD, Spool
from spraylab.values.entries import Count
from spraylab.values.records import PORT_COUNTERS
from spraylab.values.time import microseconds, picoseconds

Cells = list[tuple[str, int]]

_SAMPLED = ("enqueued", "dequeued", "marked", "trimmed")
_IDLE = (0, 0, 0, 0, 0)


def sample_cells(ports: Collection[int]) -> Cells:
    return [(name, port) for port in ports for name in _SAMPLED]


class SwitchTelemetry:
    def __init__(self, switch: Node, wiring: Wiring, spool: Spool) -> None:
        self._spool = spool
        self._senders = {
            port: link_name((far, switch)) for far, port in wiring.switches[switch].items()
        }
        self.ports = {
            port: link_name((switch, far)) for far, port in wiring.switches[switch].items()
        }
        self._ids = {port: spool.port_id(name) for port, name in self.ports.items()}
        # What to add to each reading so that it counts from the start of the run.
        self._offsets: dict[tuple[str, int], Count] = {}
        self._last: dict[int, tuple[int, ...]] = {}
        self._rebooted = False

    def total_cells(self) -> Cells:
        return [(name, port) for port in self.ports for name in PORT_COUNTERS]

    def set_baseline(self, totals: Sequence[Count]) -> None:
        """Leave out whatever came before the run."""
        starts = (Count(-count.packets, -count.bytes) for count in totals)
        self._offsets = dict(zip(self.total_cells(), starts, strict=True))

    def carry_over(self, totals: Sequence[Count]) -> None:
        """The switch is about to lose its counters, and whatever is in its queues."""
        cells = self.total_cells()
        self._offsets = dict(zip(cells, self._corrected(cells, totals), strict=True))
        self._offsets |= {
            ("enqueued", port): self._offsets["dequeued", port] for port in self.ports
        }
        self._rebooted = True

    def _corrected(self, cells: Cells, counts: Sequence[Count]) -> Sequence[Count]:
        if not self._offsets:
            return counts
        offsets = (self._offsets[cell] for cell in cells)
        return [
            Count(count.packets + offset.packets, count.bytes + offset.bytes)
            for count, offset in zip(counts, offsets, strict=True)
        ]

    def sample(self, now: float, cells: Cells, counts: Sequence[Count]) -> list[int]:
        """Keep a row for each port that has a queue or has changed. Returns those with a queue."""
        readings = self._corrected(cells, counts)
        queued = []
        for first in range(0, len(cells), len(_SAMPLED)):
            port = cells[first][1]
            enqueued, dequeued, marked, trimmed = readings[first : first + len(_SAMPLED)]
            # A live switch's counters are not read at one instant, so a depth can come out below 0.
            depth = max(0, enqueued.bytes - dequeued.bytes)
            packets = max(0, enqueued.packets - dequeued.packets)
            row = (depth, packets, dequeued.bytes, marked.packets, trimmed.packets)
            if depth:
                queued.append(port)
            if depth or row != self._last.get(port, _IDLE):
                self._last[port] = row
                self._spool.add_samples(SAMPLE_RECORD.pack(picoseconds(now), self._ids[port], *row))
        return queued

    def finish(self, totals: Sequence[Count]) -> None:
        readings, width = self._corrected(self.total_cells(), totals), len(PORT_COUNTERS)
        dequeued = PORT_COUNTERS.index("dequeued")
        for index, name in enumerate(self.ports.values()):
            own = readings[index * width : (index + 1) * width]
            row = (*(count.packets for count in own), own[dequeued].bytes, int(self._rebooted))
            self._spool.add_totals(name, row)

    def add_pauses(self, pauses: Sequence[tuple[int, int, int]]) -> None:
        for port, start, end in pauses:
            self._spool.add_pause(self._senders[port], microseconds(start), microseconds(end))
