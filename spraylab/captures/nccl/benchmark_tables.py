"""Parses what nccl-tests and rccl-tests print, amid the output of launchers, shells and NCCL."""

import re
from dataclasses import dataclass, field
from typing import NamedTuple

from spraylab.captures.model import MAX_RANKS
from spraylab.captures.nccl.tuning import channels_in, variables_in
from spraylab.captures.traces.fields import check_count, microseconds, whole
from spraylab.formats.source import ContentError, Source

SETTINGS = re.compile(r"nThread\s+\d+\s+nGpus\s+\d+\s+minBytes\s+\d+\s+maxBytes\s+(\d{1,20})")
HEADER = re.compile(
    r"type\s+(?P<first>op\s+|redop\s+)?(?P<root>root\s+)?(?P<measures>(?:cpu)?time\s+algbw\s+busbw)"
)
# The first versions head their sizes so, and give milliseconds.
_OLD_HEADER = re.compile(r"bytes\s+N\s+type")
_RANK = re.compile(
    r"\bRank\s+(\d{1,9})\s+(?:Group\s+(\d{1,9})\s+)?(?:Pid\s+\d+\s+)?on\s+(\S{1,255})\s+device\s"
)
_STARTING = re.compile(r"Collective\s+test\s+starting:\s+(?:\S*/)?(\w{1,40}?)_perf")
_COMMAND = re.compile(r"\b(\w{1,40}?)_perf(?:_mpi)?\b")
_MEAN = re.compile(r"Avg\s+bus\s+bandwidth\s*:\s*(\d{1,12}(?:\.\d{1,20})?(?:e[-+]\d\d)?)?")
_ELEMENT_BYTES = {
    "int8": 1, "uint8": 1, "char": 1, "int32": 4, "uint32": 4, "int64": 8, "uint64": 8, "int": 4,
    "half": 2, "bfloat16": 2, "float": 4, "double": 8,
    "f8e4m3": 1, "f8e5m2": 1, "fp8_e4m3": 1, "fp8_e5m2": 1,
}  # fmt: skip
_ROW = re.compile(rf"(?<![\w.])(\d{{1,20}})\s+(\d{{1,20}})\s+({'|'.join(_ELEMENT_BYTES)})\S*")
_NUMBER = re.compile(r"\d{1,18}(?:\.\d{0,9})?(?:e[-+]?\d\d?)?")
_ROOT = re.compile(r"-?\d{1,9}")
_NCCL_RECORD = re.compile(r":\d+:\d+ \[-?\d+\] .{0,200}?[NR]CCL (?:INFO|WARN)|[NR]CCL version")
_COLOUR = re.compile(r"\x1b\[[0-9;]*m")
# No row is nearly so long, and the patterns are slow on longer lines.
_LONGEST = 4096
# Time, two bandwidths and errors, out of place and then in place.
_MEASURES = 4


class Row(NamedTuple):
    """One size of one test, as measured out of place."""

    line: int
    # The larger of a rank's two buffers.
    size: int
    # The count of elements, in bytes.
    counted: int
    reduces: bool
    root: int | None
    time: float
    algorithm_bandwidth: float
    bus_bandwidth: float


class Place(NamedTuple):
    """Where a rank ran. Groups run the test side by side, under `NCCL_TESTS_SPLIT`."""

    host: str
    group: int


@dataclass
class Table:
    """One run of one test."""

    line: int = 0
    # The test's own word for itself, and the tests that command lines before it name.
    name: str | None = None
    commands: set[str] = field(default_factory=set)
    variables: dict[str, str] = field(default_factory=dict)
    channels: int | None = None
    places: dict[int, Place] = field(default_factory=dict)
    largest: int | None = None
    rows: list[Row] = field(default_factory=list)
    mean_bus_bandwidth: float | None = None
    is_closed: bool = False


def read_tables(source: Source) -> list[Table]:
    """Those that have rows, in the file's order."""
    parser, number = _Parser(), 0
    try:
        for number, line in source.lines():
            parser.add(number, _COLOUR.sub("", line[:_LONGEST]))
        parser.end_table()
    except ContentError as cause:
        raise source.error(str(cause), number) from None
    return parser.tables


class _Parser:
    def __init__(self) -> None:
        self.tables: list[Table] = []
        self._table = Table()
        self._exported: dict[str, str] = {}
        self._header: re.Match[str] | None = None
        self._hosts: set[str] = set()
        # A row is printed in pieces, between which other output can come.
        self._row: tuple[int, re.Match[str], list[str]] | None = None
        self._count = 0

    def add(self, number: int, line: str) -> None:
        if record := _NCCL_RECORD.search(line):
            self._table.variables |= variables_in(line)
            self._table.channels = channels_in(line) or self._table.channels
            line = self._without_host(line[: record.start()])
        if self._header and (start := _ROW.search(line)):
            self._check_no_open_row()
            self._row = number, start, []
            self._continue_row(line[start.end() :].split())
        elif self._row and (measures := _measures_in(line)):
            self._continue_row(measures)
        else:
            self._add_other(number, line)

    def _without_host(self, text: str) -> str:
        """NCCL's record starts with its host's name, which is glued to whatever came before."""
        starts = range(max(0, len(text) - 255), len(text))
        return text[: next((at for at in starts if text[at:] in self._hosts), len(text))]

    def _add_other(self, number: int, line: str) -> None:
        if starting := _STARTING.search(line):
            self._next_table().name = starting[1]
        elif settings := SETTINGS.search(line):
            self._next_table().largest = int(settings[1])
        elif rank := _RANK.search(line):
            places = self._next_table().places
            places[whole(rank[1], "the rank", MAX_RANKS - 1)] = Place(rank[3], int(rank[2] or 0))
            self._hosts.add(rank[3])
        elif header := HEADER.search(line):
            self._next_table().line = number
            self._header = header
        elif mean := _MEAN.search(line):
            self._table.mean_bus_bandwidth = float(mean[1]) if mean[1] else None
            self._table.is_closed = True
            self.end_table()
        elif "concluded" not in line and not re.match(r"\s*#\s*export", line):
            commands = _COMMAND.findall(line)
            self._table.commands.update(commands)
            is_command = commands or line.rstrip().endswith("\\")
            (self._table.variables if is_command else self._exported).update(variables_in(line))

    def _next_table(self) -> Table:
        """The table that a line from before the rows belongs to."""
        if self._header:
            self.end_table()
        return self._table

    def end_table(self) -> None:
        self._check_no_open_row()
        table, self._table, self._header = self._table, Table(), None
        if not table.rows:
            return
        last = table.rows[-1]
        if not table.is_closed and last.size <= (table.largest or 0) // 2:
            raise ContentError(
                f"the test stops at {last.size} of {table.largest} bytes, without its closing "
                "lines; did it fail, or is the file truncated?"
            )
        table.variables = self._exported | table.variables
        self.tables.append(table)

    def _check_no_open_row(self) -> None:
        if self._row:
            raise ContentError(f"the row at line {self._row[0]} is cut off; is the file truncated?")

    def _continue_row(self, more: list[str]) -> None:
        assert self._row
        assert self._header
        number, start, words = self._row
        words += more
        cells, heading = list(words), self._header.string
        # Some tests leave the reduction blank.
        reduction = cells.pop(0) if cells and cells[0][0].isalpha() else "none"
        root = _ROOT.match(cells.pop(0)) if cells and self._header["root"] else None
        if len(cells) < _MEASURES * min(2, heading.count("algbw")):
            return
        if not all(map(_NUMBER.fullmatch, cells[:3])) or (self._header["root"] and not root):
            raise ContentError("this row's cells are not those that the table's heading names")
        time, algorithm, bus = map(float, cells[:3])
        row = Row(
            number,
            whole(int(start[1]), "the size"),
            int(start[2]) * _ELEMENT_BYTES[start[3]],
            bool(self._header["first"]) and not reduction.startswith("none"),
            int(root[0]) if root and int(root[0]) >= 0 else None,
            microseconds(time * (1000 if _OLD_HEADER.search(heading) else 1), "the time"),
            algorithm,
            bus,
        )
        self._table.rows.append(row)
        self._row = None
        self._count += 1
        check_count(self._count)


def _measures_in(line: str) -> list[str]:
    """The rest of a row, after any launcher's prefix; nothing if the line is something else."""
    words = line.split()
    for at in range(min(len(words) - _MEASURES + 1, 6)):
        if all(map(_NUMBER.fullmatch, words[at : at + 3])):
            return words[at:]
    return []
