"""A program together with one switch's entries, counters and registers."""

import mmap
import random
from typing import NamedTuple

from spraylab.switch.errors import RequestError, Status
from spraylab.switch.p4.splitmix import SplitMix64
from spraylab.switch.profiles import Profile
from spraylab.switch.program import Program
from spraylab.switch.schema import find
from spraylab.switch.tables import Table
from spraylab.values.entries import Count, Update


class Native(NamedTuple):
    """What compiled code needs to call a pipeline, as `p4/abi.h` describes."""

    ingress: int
    egress: int
    switch: int
    state_bytes: int
    growth: int


class Pipeline:
    def __init__(self, program: Program, rng: random.Random) -> None:
        self.schema = schema = program.schema
        self.profiles = {name: Profile(name, size) for name, size in schema.profiles.items()}
        self.tables: dict[str, Table] = {}
        for name, table in schema.tables.items():
            profile = self.profiles[table.profile] if table.profile else None
            self.tables[name] = Table(table, profile.expand if profile else None)
            if profile:
                profile.tables.append(self.tables[name])
        # A page takes memory only once it is written, so thousands of switches stay small.
        size = 16 * sum(counter.size for counter in schema.counters.values())
        cells = memoryview(mmap.mmap(-1, size + 8, mmap.MAP_PRIVATE)).cast("q")
        self._counters: dict[str, memoryview] = {}
        for name, counter in schema.counters.items():
            self._counters[name], cells = cells[: 2 * counter.size], cells[2 * counter.size :]
        registers: list[dict[int, int]] = [{} for _ in schema.registers]
        draw = SplitMix64(rng.getrandbits(64)).draw
        self.native: Native | None = None
        self.ingress = program.bind(
            list(self.tables.values()), list(self._counters.values()), registers, draw
        )

    def apply(self, update: Update) -> None:
        verb, entry = update
        table = find(self.tables, entry.table, "a table", "NOT_FOUND")
        if verb == "delete":
            table.delete(entry.match, entry.priority)
        elif verb in ("insert", "modify"):
            write = table.insert if verb == "insert" else table.modify
            write(entry.match, entry.priority, table.schema.call(entry.action, entry.params))
        else:
            raise RequestError(f"an update is an insert, a modify or a delete, not {verb!r}")

    def counter_cells(self, name: str) -> memoryview:
        """A counter itself, not a copy: the packets and then the bytes of each cell in turn."""
        return find(self._counters, name, "a counter", "NOT_FOUND")

    def read_counter(self, name: str, index: int) -> Count:
        self.check_cell(name, index)
        cells = self._counters[name]
        return Count(cells[2 * index], cells[2 * index + 1])

    def copy_counters(self) -> dict[str, memoryview]:
        """Every counter as it is now, laid out as by `counter_cells`."""
        return {name: memoryview(bytes(cells)).cast("q") for name, cells in self._counters.items()}

    def write_counter(self, name: str, index: int, count: Count) -> None:
        self.check_cell(name, index)
        self._counters[name][2 * index], self._counters[name][2 * index + 1] = count

    def check_cell(self, name: str, index: int) -> None:
        size = find(self.schema.counters, name, "a counter", "NOT_FOUND").size
        if not 0 <= index < size:
            status: Status = "INVALID_ARGUMENT" if index < 0 else "UNKNOWN"
            raise RequestError(f"{name} has cells 0 to {size - 1}, not {index}", status)
