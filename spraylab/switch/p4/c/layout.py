"""Where the generated C and the Python around it agree that things lie in memory."""

from collections.abc import Iterable
from typing import NamedTuple

from spraylab.switch.p4.instance import place_counters
from spraylab.switch.schema import Schema, TableSchema

# The words at the start of a switch, as `p4_switch` in switch.h has them.
STALE, RANDOM, REFRESH, IMAGES = range(4)

_MAX_MEMORY = 1 << 30  # bytes of address space for one switch


class UnavailableError(Exception):
    """Why a program cannot run as C here. The Python back end takes over."""


def words_for(width: int) -> int:
    """How many 64-bit words hold so many bits. Even no bits take one."""
    return max(1, -(-width // 64))


def bytes_for(width: int) -> int:
    """The size of the narrowest C integer, or run of words, that holds so many bits."""
    return next((n for n in (1, 2, 4) if width <= 8 * n), 8 * words_for(width))


def pack_arguments(widths: Iterable[int]) -> tuple[list[int], int]:
    """The first bit of each argument, and the words for all. None straddles words needlessly."""
    starts, end = [], 0
    for width in widths:
        if end % 64 + width > 64:
            end += -end % 64
        starts.append(end)
        end += width if width <= 64 else 64 * words_for(width)
    return starts, words_for(end)


class RowLayout(NamedTuple):
    """The sizes of a table's rows, in words.

    A decision is its action and tag, the address of its direct counter if the table has one, and
    then its arguments.
    """

    key: int
    spans: int
    arguments_at: int
    decision: int


def row_layout(table: TableSchema) -> RowLayout:
    """How one table's entries are laid out."""
    sizes = [pack_arguments(action.widths)[1] for action in table.actions.values()]
    arguments_at = 2 if table.counter else 1
    return RowLayout(
        key=words_for(table.key_width),
        spans=sum(key.kind == "range" for key in table.keys.values()),
        arguments_at=arguments_at,
        decision=arguments_at + max([2 if table.profile else 0, *sizes]),
    )


class Memory(NamedTuple):
    """The bytes of one switch: its registers' starts and its counters, by number."""

    registers: dict[int, int]
    counters: list[slice]
    size: int


def memory_layout(schema: Schema) -> Memory:
    """Small registers come first, to share the page that every packet touches."""
    end, registers = 8 * (IMAGES + len(schema.tables)), {}
    for register in sorted(schema.registers.values(), key=lambda r: r.size * bytes_for(r.width)):
        registers[register.number] = end = end + -end % 64
        end += register.size * bytes_for(register.width)
    counters, size = place_counters(schema, end)
    if size > _MAX_MEMORY:
        raise UnavailableError("its registers and counters would take more than 1 GiB a switch")
    return Memory(registers, counters, size)
