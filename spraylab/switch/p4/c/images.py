"""Lays a table's entries out as the words that switch.h searches.

An image is made again when the first packet after a write arrives, so a run of writes costs one
pass over the table, and a lookup never calls Python, however many different keys it sees.
"""

from array import array
from collections.abc import Callable, Sequence
from weakref import WeakValueDictionary

from spraylab.switch.p4.c.layout import pack_arguments, row_layout
from spraylab.switch.p4.expressions import ones
from spraylab.switch.patterns import Pattern
from spraylab.switch.schema import NO_ACTION, ActionCall, TableSchema
from spraylab.switch.tables import Entry, Table, Target

# The image, and then all else that holds memory which it points to.
Image = list["array[int]"]

# p4_fill_slots in switch.h.
FillSlots = Callable[[int, bytes, int, int, int], None]

_MAX_REMEMBERED = 4096


def address(words: "array[int]") -> int:
    """Where an array's first item is, until it is resized."""
    return words.buffer_info()[0]


class ImageMaker:
    """Makes the images of one table, for every switch that runs the program."""

    def __init__(self, schema: TableSchema, fill_slots: FillSlots) -> None:
        self._schema = schema
        self._row = row_layout(schema)
        self._fill_slots = fill_slots
        self._calls: dict[ActionCall, int] = {}
        # Many switches have the same entries, or none. One image for all stays in the CPU's cache.
        self._shared: WeakValueDictionary[tuple[bytes, bytes], array[int]] = WeakValueDictionary()

    def image(self, table: Table) -> Image:
        """The table as it is now."""
        row, kept = self._row, Image()
        members: dict[tuple[Target | None, bool], int] = {}

        def decision(entry: Entry | None, tag: int) -> int:
            target = table.outcome(entry)
            if self._schema.profile:
                if (key := (target, bool(tag))) not in members:
                    members[key] = self._members(table.choices(target), bool(tag), kept)
                words = members[key]
            else:
                words = self._call(target)
            if entry and entry.cell:
                kept.append(entry.cell)
                words |= address(entry.cell) << 64
            return words | tag

        default = _bytes(decision(None, 0), row.decision)
        if self._schema.has_priorities or not table.entries:
            rows = [
                self._pattern(pattern) + _bytes(decision(table.entries[pattern], 1), row.decision)
                for pattern in table.ranked()
            ]
            return [self._words(b"".join([_bytes(len(rows), 2), default, *rows])), *kept]
        tags = {mask: tag for tag, mask in enumerate(table.masks, 1)}
        stride, shift = 8 * (row.key + row.decision), 64 * row.key
        rows = [
            (key.value | decision(entry, tags[key.mask]) << shift).to_bytes(stride, "little")
            for key, entry in table.entries.items()
        ]
        bits = (2 * len(rows) - 1).bit_length()
        start = [_bytes(len(tags) | bits << 64, 2), default, *(_bytes(m, row.key) for m in tags)]
        return [self._words(b"".join(start), rows, stride << bits), *kept]

    def _words(self, start: bytes, rows: Sequence[bytes] = (), slot_bytes: int = 0) -> "array[int]":
        """An image's first words, and then any slots with the rows hashed into them."""
        packed = b"".join(rows)
        if (words := self._shared.get((start, packed))) is None:
            words = array("Q", start + bytes(slot_bytes))
            if rows:
                self._fill_slots(
                    address(words), packed, len(rows), self._row.key, self._row.decision
                )
            self._shared[start, packed] = words
        return words

    def _pattern(self, pattern: Pattern) -> bytes:
        spans = [*pattern.spans, *[(0, 0, 0)] * (self._row.spans - len(pattern.spans))]
        parts = [pattern.value, pattern.mask, *(part for span in spans for part in span)]
        return b"".join([_bytes(part, self._row.key) for part in parts])

    def _members(self, calls: list[ActionCall | None], is_hit: bool, kept: Image) -> int:
        choices = [_bytes(self._call(call) | is_hit, self._row.decision) for call in calls]
        kept.append(array("Q", b"".join(choices)))
        return (len(calls) | address(kept[-1]) << 64) << 64 * self._row.arguments_at

    def _call(self, call: Target | None) -> int:
        """A decision without its tag or counter."""
        if not isinstance(call, ActionCall):
            return NO_ACTION << 32
        if (words := self._calls.get(call)) is None:
            action = self._schema.actions[call.action]
            widths = action.widths
            places = zip(call.arguments, widths, pack_arguments(widths)[0], strict=True)
            arguments = sum((value & ones(width)) << start for value, width, start in places)
            if len(self._calls) >= _MAX_REMEMBERED:
                self._calls.clear()
            words = action.position << 32 | arguments << 64 * self._row.arguments_at
            self._calls[call] = words
        return words


def _bytes(value: int, words: int) -> bytes:
    return value.to_bytes(8 * words, "little")
