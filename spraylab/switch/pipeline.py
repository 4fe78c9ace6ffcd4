"""A program together with one switch's entries, counters and registers."""

import random

from spraylab.switch.errors import RequestError, Status
from spraylab.switch.profiles import Profile
from spraylab.switch.program import Program
from spraylab.switch.schema import find, to_count, to_tally
from spraylab.switch.tables import Table
from spraylab.values.entries import Count, Update

_UNUSED = Count(0, 0)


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
        # Only the cells in use exist, so that thousands of switches stay small.
        self._counters: dict[str, dict[int, int]] = {name: {} for name in schema.counters}
        registers: list[dict[int, int]] = [{} for _ in schema.registers]
        self.ingress = program.bind(
            list(self.tables.values()), list(self._counters.values()), registers, rng.randrange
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

    def read_counter(self, name: str, index: int) -> Count:
        cells = self._counters.get(name)
        if cells and index in cells:
            return to_count(cells[index])
        self.check_cell(name, index)
        return _UNUSED

    def copy_counters(self) -> dict[str, dict[int, int]]:
        """The tally of every cell in use."""
        return {name: dict(cells) for name, cells in self._counters.items()}

    def write_counter(self, name: str, index: int, count: Count) -> None:
        self.check_cell(name, index)
        self._counters[name][index] = to_tally(count)

    def check_cell(self, name: str, index: int) -> None:
        size = find(self.schema.counters, name, "a counter", "NOT_FOUND").size
        if not 0 <= index < size:
            status: Status = "INVALID_ARGUMENT" if index < 0 else "UNKNOWN"
            raise RequestError(f"{name} has cells 0 to {size - 1}, not {index}", status)
