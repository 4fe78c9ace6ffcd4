"""Keeps a run's whole packet log until that grows large, and then condenses it."""

import math
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from itertools import starmap
from pathlib import Path

import polars as pl

from spraylab.base.records import FRAME_RECORD, Event
from spraylab.experiment.defaults import Settings
from spraylab.runs.packed import record_of, unpack
from spraylab.runs.packet_log import tallies
from spraylab.runs.packet_log.condenser import Condenser
from spraylab.runs.tables import write_table
from spraylab.scenario.faults.fault import Fault
from spraylab.scenario.faults.outage import Outage

# A data packet makes about 2.5 rows: it is sent, it arrives, and it shares a SACK with a few more.
MOST_ROWS = 500_000
_MEMORY_RTTS = 16


class AutoLog:
    """A spool's filter of frames. It holds rows back until it knows whether the run is large."""

    def __init__(
        self, settings: Settings, faults: Sequence[Fault], outages: Iterable[Outage]
    ) -> None:
        self.is_partial = False
        self._held: list[Mapping[int, bytearray]] = []
        self._rows = 0
        self._condenser = Condenser(_rules(settings, faults))
        self._base_rtt = settings.nic.base_rtt
        last_ends = {outage.fault: outage.end for outage in outages}
        self._ends = sorted(set(filter(math.isfinite, last_ends.values())))
        for end in self._ends:
            self._condenser.mark(end)

    def add(
        self, frames: Mapping[int, bytearray], events: Iterable[Event]
    ) -> Mapping[int, bytearray]:
        """Take what the hosts have logged, and return the rows to store now."""
        if self._ends:
            self._mark_retirements(events)
        self._held.append({host: rows for host, rows in frames.items() if rows})
        self._rows += sum(map(len, frames.values())) // FRAME_RECORD.size
        self.is_partial = self._rows > MOST_ROWS
        return _joined(map(self._condenser.add, self._release())) if self.is_partial else {}

    def finish(self) -> Mapping[int, bytearray]:
        """The last rows to store."""
        return self._condenser.finish() if self.is_partial else _joined(self._release())

    def write_tallies(self, folder: Path) -> None:
        """Write the tables that stand in for the dropped rows."""
        for name, rows in self._condenser.tallies().items():
            columns = tallies.COLUMNS[name]
            table = unpack(b"".join(starmap(record_of(columns).pack, rows)), columns)
            times = pl.col("^.*_us$")
            write_table(folder / f"{name}.parquet", table.with_columns(times.replace(-1, None)))

    def _release(self) -> list[Mapping[int, bytearray]]:
        held, self._held = self._held, []
        return held

    def _mark_retirements(self, events: Iterable[Event]) -> None:
        """A fault's path may be retired after the fault ends, and counts as restored only then."""
        own = [event for event in events if event.kind in ("loss", "path_bad")]
        retirements = {event.time_us for event in own if event.kind == "path_bad"}
        for loss in own:
            if loss.sent_us is not None and loss.time_us in retirements:
                earliest = loss.sent_us - self._base_rtt
                if any(earliest < end < loss.time_us for end in self._ends):
                    self._condenser.mark(loss.time_us)


def _rules(settings: Settings, faults: Sequence[Fault]) -> tallies.Rules:
    nic, framing, links = settings.nic, settings.framing, settings.topology.most_links
    edges = {time for fault in faults for time in (fault.at, fault.until) if time}
    # With no fault and no queue that drops, there is no lost copy to remember a packet for.
    expects_loss = faults or settings.drops_when_full
    memory = min(2 * nic.timeout, _MEMORY_RTTS * nic.base_rtt)
    return tallies.Rules(
        planes=settings.topology.planes,
        overhead=lambda source, destination: framing.overhead(links(source, destination)),
        edges=sorted(edges),
        least_bin=tallies.FRAMES_A_BIN * nic.slot,
        memory=memory if expects_loss else nic.base_rtt,
        patience=2 * nic.timeout,
    )


def _joined(batches: Iterable[Mapping[int, bytearray]]) -> Mapping[int, bytearray]:
    joined: dict[int, bytearray] = defaultdict(bytearray)
    for batch in batches:
        for host, rows in batch.items():
            joined[host] += rows
    return joined
