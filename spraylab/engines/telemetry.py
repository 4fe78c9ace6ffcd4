"""Which P4 counters an engine reads, and the rows that it keeps from them."""

from collections.abc import Sequence

from spraylab.base.entries import Count
from spraylab.base.records import CREATED, PORT_COUNTERS
from spraylab.base.time import microseconds
from spraylab.engines.sampling import SAMPLED_COUNTERS, Sampler
from spraylab.fabric.topology import Node, link_name, link_to
from spraylab.fabric.wiring import Wiring
from spraylab.runs.spool import Spool
from spraylab.switch.build import Build, contents

Cells = list[tuple[str, int]]


class SwitchTelemetry:
    """One switch's counts from the start of the run, which carry on across its reboots."""

    def __init__(self, switch: Node, wiring: Wiring, spool: Spool, build: Build) -> None:
        self._counters = [*PORT_COUNTERS, *{CREATED} & contents(build).counters]
        self._spool = spool
        self._links = {port: link_to(switch, far) for far, port in wiring.switches[switch].items()}
        self.ports = {port: link_name(link) for port, link in self._links.items()}
        self.sampler = Sampler(self.ports, spool)
        # What to add to each reading so that it counts from the start of the run.
        self._offsets: dict[tuple[str, int], Count] = {}
        self._rebooted = False

    def sample_cells(self) -> Cells:
        """The counter and port of each value that `sampler.add_counts` takes, in order."""
        return [(name, port) for port in self.ports for name in SAMPLED_COUNTERS]

    def total_cells(self) -> Cells:
        """The counter and port of each value in the `totals` that the other methods take."""
        return [(name, port) for port in self.ports for name in self._counters]

    def set_baseline(self, totals: Sequence[Count]) -> None:
        """Leave out whatever came before the run."""
        starts = (Count(-count.packets, -count.bytes) for count in totals)
        self._offsets = dict(zip(self.total_cells(), starts, strict=True))
        self._offset_samples()

    def carry_over(self, totals: Sequence[Count]) -> None:
        """The switch is about to lose its counters, and whatever is in its queues."""
        cells = self.total_cells()
        self._offsets = dict(zip(cells, self._corrected(cells, totals), strict=True))
        self._offsets |= {
            ("enqueued", port): self._offsets["dequeued", port] for port in self.ports
        }
        self._offset_samples()
        self._rebooted = True

    def _offset_samples(self) -> None:
        for port in self.sampler.ports:
            port.offset.set_counts([self._offsets[name, port.number] for name in SAMPLED_COUNTERS])

    def _corrected(self, cells: Cells, counts: Sequence[Count]) -> Sequence[Count]:
        if not self._offsets:
            return counts
        offsets = (self._offsets[cell] for cell in cells)
        return [
            Count(count.packets + offset.packets, count.bytes + offset.bytes)
            for count, offset in zip(counts, offsets, strict=True)
        ]

    def finish(self, totals: Sequence[Count]) -> None:
        """Give the spool a row for each port, from the last reading."""
        readings, width = self._corrected(self.total_cells(), totals), len(self._counters)
        dequeued = PORT_COUNTERS.index("dequeued")
        for index, name in enumerate(self.ports.values()):
            own = readings[index * width : (index + 1) * width]
            packets, usual = [count.packets for count in own], len(PORT_COUNTERS)
            row = (*packets[:usual], own[dequeued].bytes, int(self._rebooted), sum(packets[usual:]))
            self._spool.add_totals(name, row)

    def add_pauses(self, pauses: Sequence[tuple[int, int, int]]) -> None:
        """Each is a port here, a start and an end in picoseconds. It paused the far port."""
        for port, start, end in pauses:
            sender = link_name(self._links[port][::-1])
            self._spool.add_pause(sender, microseconds(start), microseconds(end))
