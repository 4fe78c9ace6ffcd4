"""One switch's entries for one table."""

from array import array
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

from spraylab.base.entries import Count
from spraylab.switch.errors import RequestError
from spraylab.switch.patterns import Pattern, pattern_of
from spraylab.switch.schema import NO_ACTION, ActionCall, Matches, TableSchema

# The action's position, whether an entry matched, that entry, then the action's arguments. In a
# table with an action profile, the decisions to choose among take the place of the arguments.
Decision = tuple[Any, ...]

_MAX_REMEMBERED = 4096


@dataclass(frozen=True)
class Member:
    """One member of an action profile."""

    id: int


@dataclass(frozen=True)
class Group:
    """A group of an action selector's members."""

    id: int


@dataclass(frozen=True)
class ActionSet:
    """A group written into the entry itself: calls and their weights."""

    calls: tuple[tuple[ActionCall, int], ...]


Target = ActionCall | Member | Group | ActionSet


@dataclass(slots=True)
class Entry:
    """What one entry matches and does."""

    match: Matches
    target: Target
    cell: "array[int] | None"  # its direct counter: packets, then bytes
    meter_cell: int = 0

    @property
    def count(self) -> Count:
        """What its direct counter holds."""
        return Count(*memoryview(self.cell).cast("B").cast("q")) if self.cell else Count(0, 0)

    @count.setter
    def count(self, count: Count) -> None:
        if self.cell:
            self.cell[0], self.cell[1] = count


class Table:
    """The entries, and the order in which they are tried: `ranked()`, or else by `masks`.

    The C back end searches a copy of them, and learns from `on_next_write` when that is stale.
    Generated Python masks a key with `relevant_bits`, tries `decisions`, then calls `decide`.
    Remembering decisions makes every kind of match cost one dictionary lookup. Masking first
    keeps them few: addresses that differ only beyond the longest prefix share one. While no bit
    matters, as in an empty table, `sole_decision` saves even the lookup.
    """

    def __init__(
        self, schema: TableSchema, expand: Callable[[Target], Sequence[ActionCall]] | None
    ) -> None:
        """`expand` lists the calls behind a target, for a table with an action profile."""
        self.schema = schema
        self.default: Target | None = schema.default
        self.entries: dict[Pattern, Entry] = {}
        self.decisions: dict[int, Decision] = {}
        self.sole_decision: Decision | None = None
        self.relevant_bits = 0
        self.on_next_write: Callable[[], None] | None = None
        self._expand = expand
        self.masks: list[int] = []  # longest prefix first
        self._ranked: list[Pattern] = []  # highest priority first; made on demand
        self._free_meter_cells: list[int] = []
        for match, priority, call in schema.constant_entries:
            self._add(pattern_of(schema, match, priority), match, call)

    def insert(self, match: Matches, priority: int, target: Target) -> None:
        """Add an entry that is not there yet."""
        self._check_writable()
        pattern = pattern_of(self.schema, match, priority)
        if pattern in self.entries:
            message = f"{self.schema.name} already has an entry for {dict(match)}"
            raise RequestError(message, "ALREADY_EXISTS")
        if len(self.entries) >= self.schema.size:
            message = f"{self.schema.name} is full at {self.schema.size} entries"
            raise RequestError(message, "UNKNOWN")
        self._add(pattern, dict(match), target)

    def modify(self, match: Matches, priority: int, target: Target) -> None:
        """Change what an entry does, and keep its direct counter."""
        self._check_writable()
        self.entries[self.locate(match, priority)].target = target
        self.forget_decisions()

    def delete(self, match: Matches, priority: int) -> None:
        """Remove an entry."""
        self._check_writable()
        entry = self.entries.pop(self.locate(match, priority))
        if self.schema.meter:
            self._free_meter_cells.append(entry.meter_cell)
        self.forget_decisions()

    def set_default(self, target: Target | None) -> None:
        """None restores the program's own default."""
        if self.schema.default_is_constant:
            message = f"the default action of {self.schema.name} is constant"
            raise RequestError(message, "PERMISSION_DENIED")
        self.default = target or self.schema.default
        self.forget_decisions()

    def locate(self, match: Matches, priority: int) -> Pattern:
        """The key in `entries` of an entry that must exist."""
        pattern = pattern_of(self.schema, match, priority)
        if pattern not in self.entries:
            raise RequestError(f"{self.schema.name} has no entry for {dict(match)}", "NOT_FOUND")
        return pattern

    def forget_decisions(self) -> None:
        """Make both back ends see a write."""
        self.decisions.clear()
        self.sole_decision = None
        self._ranked.clear()
        if self.on_next_write:
            self.on_next_write()
            self.on_next_write = None

    def ranked(self) -> list[Pattern]:
        """The highest priority first, and among equals the oldest."""
        self._ranked = self._ranked or sorted(self.entries, key=lambda p: -p.priority)
        return self._ranked

    def choices(self, target: Target | None) -> list[ActionCall | None]:
        """The calls that a hash chooses among, or only None if there are none."""
        return [*(self._expand(target) if self._expand and target else ())] or [None]

    def outcome(self, entry: Entry | None) -> Target | None:
        """What a hit on an entry does, or a miss, with all of `ActionSchema.widths`."""
        target = entry.target if entry else self.default
        if self.schema.meter and isinstance(target, ActionCall):
            return ActionCall(target.action, (*target.arguments, entry.meter_cell if entry else 0))
        return target

    def decide(self, bits: int) -> Decision:
        """Search for the joined keys, and remember the answer."""
        entry = self._search(bits)
        target = self.outcome(entry)
        decision: Decision
        if self._expand:
            choices = [self._decision(call, entry) for call in self.choices(target)]
            decision = (NO_ACTION, bool(entry), entry, *choices)
        else:
            decision = self._decision(target, entry)
        if len(self.decisions) >= _MAX_REMEMBERED:
            self.decisions.clear()
        self.decisions[bits] = decision
        if not (self.relevant_bits and self.entries):
            self.sole_decision = decision
        return decision

    def _decision(self, call: Target | None, entry: Entry | None) -> Decision:
        if not isinstance(call, ActionCall):
            return (NO_ACTION, bool(entry), entry)
        return (self.schema.actions[call.action].position, bool(entry), entry, *call.arguments)

    def _search(self, bits: int) -> Entry | None:
        if self.schema.has_priorities:
            return next((self.entries[p] for p in self.ranked() if p.accepts(bits)), None)
        for mask in self.masks:
            if entry := self.entries.get(Pattern(bits & mask, mask, (), 0)):
                return entry
        return None

    def _add(self, pattern: Pattern, match: Matches, target: Target) -> None:
        cell = array("Q", (0, 0)) if self.schema.counter else None
        free = self._free_meter_cells
        self.entries[pattern] = Entry(
            match, target, cell, free.pop() if free else len(self.entries)
        )
        self.relevant_bits |= pattern.mask
        for span in pattern.spans:
            self.relevant_bits |= span.mask
        if not self.schema.has_priorities and pattern.mask not in self.masks:
            self.masks = sorted([*self.masks, pattern.mask], reverse=True)
        self.forget_decisions()

    def _check_writable(self) -> None:
        if self.schema.constant_entries:
            raise RequestError(f"the entries of {self.schema.name} are constant", "UNKNOWN")
