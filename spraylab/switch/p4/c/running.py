"""Gives each switch the memory that a compiled program works on, and its tables' images."""

import ctypes
from collections.abc import Sequence
from functools import partial
from typing import Any

from spraylab.switch.p4.c.assemble import Translation
from spraylab.switch.p4.c.images import Image, ImageMaker, address
from spraylab.switch.p4.c.layout import IMAGES, RANDOM, REFRESH, STALE, bytes_for, memory_layout
from spraylab.switch.p4.instance import Instance, Native, zeroed_memory
from spraylab.switch.schema import ArraySchema, Schema
from spraylab.switch.tables import Table

_Refresh = ctypes.CFUNCTYPE(None)


def _address_of(function: Any) -> int:
    return ctypes.c_size_t.from_buffer(function).value


class CompiledProgram:
    """A loaded library, and what all of its switches share."""

    def __init__(self, library: ctypes.CDLL, translation: Translation, schema: Schema) -> None:
        pointer, number = ctypes.c_void_p, ctypes.c_int64
        fill_slots = library.p4_fill_slots
        fill_slots.argtypes, fill_slots.restype = [pointer, pointer, number, number, number], None
        self.makers = [ImageMaker(table, fill_slots) for table in schema.tables.values()]
        self.memory = memory_layout(schema)
        ingress, egress = map(_address_of, (library.p4_run_ingress, library.p4_run_egress))
        # Each switch puts in the address of its own memory.
        self.native = Native(ingress, egress, 0, translation.state_bytes, translation.growth)


class CompiledInstance(Instance):
    """One switch's memory, and the images of its tables."""

    def __init__(self, program: CompiledProgram, tables: Sequence[Table], seed: int) -> None:
        self._program = program
        self._tables = tables
        self._images: list[Image] = [[] for _ in tables]
        self._memory = memory = zeroed_memory(program.memory.size)
        self.counters = [memory[place].cast("q") for place in program.memory.counters]
        self._words = words = memory[: 8 * (IMAGES + len(tables))].cast("Q")
        self._callback = _Refresh(self._refresh)
        words[STALE], words[RANDOM], words[REFRESH] = 1, seed, _address_of(self._callback)
        self._mark_stale = partial(words.__setitem__, STALE, 1)
        switch = ctypes.addressof(ctypes.c_char.from_buffer(memory))
        self.native = program.native._replace(switch=switch)

    def read(self, register: ArraySchema, index: int) -> int:
        return int.from_bytes(self._cell(register, index), "little")

    def write(self, register: ArraySchema, index: int, value: int) -> None:
        cell = self._cell(register, index)
        cell[:] = value.to_bytes(len(cell), "little")

    def _cell(self, register: ArraySchema, index: int) -> memoryview:
        size = bytes_for(register.width)
        start = self._program.memory.registers[register.number] + size * index
        return self._memory[start : start + size]

    def _refresh(self) -> None:
        """C calls this before it touches a packet, and gives P4_ERROR if the switch stays stale."""
        try:
            for number, table in enumerate(self._tables):
                if table.on_next_write is None:
                    self._images[number] = image = self._program.makers[number].image(table)
                    self._words[IMAGES + number] = address(image[0])
                    table.on_next_write = self._mark_stale
            self._words[STALE], self.error = 0, None
        except BaseException as error:  # nothing can be raised through C, not even Ctrl-C
            self.error = error
