"""A program together with one switch's entries, counters and registers."""

import random
from collections.abc import Callable

from spraylab.base.entries import (
    CloneSession,
    Count,
    Digest,
    MeterEntry,
    MeterRates,
    TableEntry,
    Update,
)
from spraylab.switch.errors import RequestError, Status
from spraylab.switch.p4.requests import METER_CELLS, TOKEN, MeterCell, meter_register
from spraylab.switch.profiles import Profile
from spraylab.switch.program import Program
from spraylab.switch.schema import Matches, find
from spraylab.switch.tables import Table

# Each copy's port and `egress_rid`.
Replicas = list[tuple[int, int]]
_MOST_ID, _DROP_PORT, _MOST_METERED = 2**15 - 1, 511, 10**13


class Pipeline:
    """A `Datapath` runs frames through it: by the addresses in `native`, or else by `ingress`."""

    def __init__(self, program: Program, rng: random.Random) -> None:
        self.schema = schema = program.schema
        self.profiles = {name: Profile(name, size) for name, size in schema.profiles.items()}
        self.tables: dict[str, Table] = {}
        for name, table in schema.tables.items():
            profile = self.profiles[table.profile] if table.profile else None
            self.tables[name] = Table(table, profile.expand if profile else None)
            if profile:
                profile.tables.append(self.tables[name])
        self._instance = program.instantiate(list(self.tables.values()), rng.getrandbits(64))
        self._counters = dict(zip(schema.counters, self._instance.counters, strict=True))
        self.native = self._instance.native
        if not self.native:
            self.ingress = self._instance.ingress
        self.groups: dict[int, Replicas] = {}
        self.sessions: dict[int, Replicas] = {}
        self.meter_rates: dict[tuple[str, int], MeterRates] = {}
        # Is given each digest, and the time in picoseconds.
        self.on_digest: Callable[[Digest, int], None] = lambda digest, now: None

    def failure(self) -> BaseException:
        """What to raise when a native call has given P4_ERROR."""
        return self._instance.error or RuntimeError("a native P4 call was refused or interrupted")

    def apply(self, update: Update) -> None:
        """Insert, modify or delete an entry, or raise RequestError and change nothing."""
        verb, entry = update
        if verb not in ("insert", "modify", "delete"):
            raise RequestError(f"an update is an insert, a modify or a delete, not {verb!r}")
        if isinstance(entry, TableEntry):
            self._apply_to_table(verb, entry)
        elif isinstance(entry, MeterEntry):
            self.set_meter(entry.meter, entry.index, None if verb == "delete" else entry.rates)
        else:
            replicas = [(port, rid) for rid, port in enumerate(entry.ports)]
            self.set_replicas(verb, isinstance(entry, CloneSession), entry.id, replicas)

    def _apply_to_table(self, verb: str, entry: TableEntry) -> None:
        table = find(self.tables, entry.table, "a table", "NOT_FOUND")
        if verb == "delete":
            table.delete(entry.match, entry.priority)
            return
        check_metering(table, entry.meter)
        write = table.insert if verb == "insert" else table.modify
        write(entry.match, entry.priority, table.schema.call(entry.action, entry.params))
        if table.schema.meter:
            self.set_direct_meter(table, entry.match, entry.priority, entry.meter)

    def set_replicas(self, verb: str, is_session: bool, id_: int, replicas: Replicas) -> None:
        """Insert, modify or delete a clone session or a multicast group."""
        known, what = (self.sessions, "clone session") if is_session else (self.groups, "group")
        if not 0 < id_ <= _MOST_ID or not all(0 <= port < _DROP_PORT for port, _ in replicas):
            raise RequestError(f"a {what} has an id from 1 to {_MOST_ID}, and ports below 511")
        if verb == "insert" and id_ in known:
            raise RequestError(f"there is already a {what} {id_}", "ALREADY_EXISTS")
        if verb != "insert" and id_ not in known:
            raise RequestError(f"there is no {what} {id_}", "NOT_FOUND")
        if verb == "delete":
            del known[id_]
        else:
            known[id_] = replicas

    def set_meter(self, name: str, index: int, rates: MeterRates | None) -> None:
        """Its buckets start full. With None, every packet is green."""
        size = find(self.schema.meters, name, "a meter", "NOT_FOUND").size
        if not 0 <= index < size:
            raise RequestError(f"{name} has cells 0 to {size - 1}, not {index}")
        _check_rates(rates)
        self.meter_rates.pop((name, index), None)
        cells = {MeterCell.IS_SET.value: 0}
        if rates:
            self.meter_rates[name, index] = rates
            rate, burst, peak_rate, peak_burst = rates.in_full()
            cells = {MeterCell.IS_SET.value: 1}
            cells |= enumerate([rate, *[burst * TOKEN] * 2], MeterCell.RATE)
            cells |= enumerate([peak_rate, *[peak_burst * TOKEN] * 2], MeterCell.PEAK_RATE)
        for cell, value in cells.items():
            self.write_register(meter_register(name), METER_CELLS * index + cell, value)

    def set_direct_meter(
        self, table: Table, match: Matches, priority: int, rates: MeterRates | None
    ) -> None:
        """As `set_meter`, for the meter of an entry that exists."""
        if not table.schema.meter:
            raise RequestError(f"{table.schema.name} has no direct meter")
        entry = table.entries[table.locate(match, priority)]
        self.set_meter(table.schema.meter, entry.meter_cell, rates)

    def read_register(self, name: str, index: int) -> int:
        """One cell, which must exist."""
        return self._instance.read(self.schema.registers[name], index)

    def write_register(self, name: str, index: int, value: int) -> None:
        """Set one cell, which must exist."""
        self._instance.write(self.schema.registers[name], index, value)

    def counter_cells(self, name: str) -> memoryview:
        """A counter itself, not a copy: the packets and then the bytes of each cell in turn."""
        return find(self._counters, name, "a counter", "NOT_FOUND")

    def read_counter(self, name: str, index: int) -> Count:
        """One cell of a counter."""
        self.check_cell(name, index)
        cells = self._counters[name]
        return Count(cells[2 * index], cells[2 * index + 1])

    def copy_counters(self) -> dict[str, memoryview]:
        """Every counter as it is now, laid out as by `counter_cells`."""
        return {name: memoryview(bytes(cells)).cast("q") for name, cells in self._counters.items()}

    def write_counter(self, name: str, index: int, count: Count) -> None:
        """Set one cell of a counter."""
        self.check_cell(name, index)
        self._counters[name][2 * index], self._counters[name][2 * index + 1] = count

    def check_cell(self, name: str, index: int) -> None:
        """Raise RequestError unless there is such a counter with such a cell."""
        size = find(self.schema.counters, name, "a counter", "NOT_FOUND").size
        if not 0 <= index < size:
            status: Status = "INVALID_ARGUMENT" if index < 0 else "UNKNOWN"
            raise RequestError(f"{name} has cells 0 to {size - 1}, not {index}", status)


def check_metering(table: Table, rates: MeterRates | None) -> None:
    """Raise RequestError unless an entry of this table can have these rates."""
    if rates and not table.schema.meter:
        raise RequestError(f"{table.schema.name} has no direct meter")
    _check_rates(rates)


def _check_rates(rates: MeterRates | None) -> None:
    figures = rates.in_full() if rates else (0, 0, 0, 0)
    if not all(isinstance(own, int) and 0 <= own <= _MOST_METERED for own in figures):
        raise RequestError(f"a meter's figures are whole numbers from 0 to {_MOST_METERED:,}")
    if figures[2] < figures[0]:
        raise RequestError("a meter's peak rate cannot be below its rate")
