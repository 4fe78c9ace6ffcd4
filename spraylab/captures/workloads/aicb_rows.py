"""Parses AICB's CSV: a table of calls for all ranks, or one for each pipeline stage."""

import csv
import re
from dataclasses import dataclass, field
from typing import NamedTuple

from spraylab.captures.model import KINDS_BY_NAME, MAX_RANKS, OperationKind
from spraylab.captures.traces.fields import check_count, whole, wrong
from spraylab.formats.source import ContentError, Source

# Its one group is the delimiter.
HEADER = re.compile(
    r"(?=.*\bcomm_type\b)(?=.*\bcomm_group\b)[^,;\t|]*([,;\t|])", re.IGNORECASE | re.ASCII
)
_RANK = re.compile(r"\brank(\d{1,9})\b")
_KINDS: dict[str, OperationKind] = {
    **KINDS_BY_NAME, "isend": "send", "irecv": "receive", "barrier": "barrier",
    "allgatherintotensor": "all_gather", "reducescattertensor": "reduce_scatter",
}  # fmt: skip
_GROUPS = ("tp", "dp", "pp", "ep", "ep_dp", "ep_tp", "embedding", "all")
_STAGES_AWAY = {"send_next": 1, "recv_next": 1, "send_prev": -1, "recv_prev": -1}
_ROUNDED = re.compile(r"\d(?:[.,]\d{1,20})?[eE]\+?\d\d?")
_ABSENT = ("", "None", "-1", "nan")


class Row(NamedTuple):
    """One call."""

    line: int
    kind: OperationKind
    group: str
    # 0 where it is not given.
    group_size: int
    # The larger of a rank's two buffers.
    size: int
    # For a send or receive: 1 if its other end is in the next stage, and -1 for the one before.
    stages_away: int
    # How many `epoch_end` rows came before it.
    step: int


@dataclass
class Section:
    """A table, and the ranks that the line above it names."""

    line: int
    ranks: range | None = None
    rows: list[Row] = field(default_factory=list)
    steps: int = 0


class Tables:
    """The content of a file."""

    def __init__(self, source: Source) -> None:
        self.sections: list[Section] = []
        self.computations = 0
        self.has_rounded_sizes = False
        self._columns: list[str] = []
        self._delimiter = ","
        self._ranks: range | None = None
        self._count = 0
        for number, line in source.lines():
            try:
                self._add(number, line.rstrip("\n"))
            except (ContentError, csv.Error) as cause:
                raise source.error(str(cause), number) from None
        if self._ranks:
            raise source.error("no table follows its last line of ranks; is it truncated?")

    def _add(self, number: int, line: str) -> None:
        if header := HEADER.match(line):
            self._delimiter = header[1]
            self._columns = self._cells(line.lower().rstrip(f"{header[1]} \t"))
            if "msg_size" not in self._columns:
                raise ContentError("the table has no column `msg_size`")
            if self._ranks or not self.sections:
                self.sections.append(Section(number, self._ranks))
            self._ranks = None
        elif line.lstrip('" \t,;').startswith("[") and _RANK.search(line):
            self._ranks = _ranks_in(line)
        elif self._columns and any(cells := self._cells(line)):
            if self._ranks or len(cells) < len(self._columns):
                raise ContentError(
                    f"expected {'a heading' if self._ranks else f'{len(self._columns)} cells'}; "
                    "is the file truncated?"
                )
            self._add_row(number, dict(zip(self._columns, cells, strict=False)))

    def _cells(self, line: str) -> list[str]:
        cells = next(csv.reader([line], delimiter=self._delimiter, skipinitialspace=True), [])
        return [cell.strip() for cell in cells]

    def _add_row(self, number: int, cells: dict[str, str]) -> None:
        section, name = self.sections[-1], cells.get("comm_type", "").removeprefix("CommType.")
        if name in ("epoch_end", "computation"):
            section.steps += name == "epoch_end"
            self.computations += name == "computation"
            return
        kind = _KINDS.get(name.replace("_", ""))
        if kind is None or kind in ("gather", "scatter"):
            raise wrong(name, "`comm_type`", "one of AICB's calls")
        group = cells.get("comm_group", "").removeprefix("CommGroup.")
        group = group.removesuffix("_group").removesuffix("_nodes")
        if group not in _GROUPS:
            raise wrong(cells.get("comm_group"), "`comm_group`", "one of AICB's groups")
        members, away = cells.get("comm_group_size", ""), 0
        if kind in ("send", "receive"):
            # Their group's size is always given as 1.
            group, members, away = "pp", "", _STAGES_AWAY.get(cells.get("additional", ""), 0)
            if not away:
                raise wrong(cells.get("additional"), "`additional`", " or ".join(_STAGES_AWAY))
        stated = 0 if members in _ABSENT else whole(members, "`comm_group_size`", MAX_RANKS, 1)
        size = 0 if kind == "barrier" else self._size(cells["msg_size"])
        section.rows.append(Row(number, kind, group, stated, size, away, section.steps))
        self._count += 1
        check_count(self._count)

    def _size(self, cell: str) -> int:
        if _ROUNDED.fullmatch(cell):
            self.has_rounded_sizes = True
            return whole(round(float(cell.replace(",", "."))), "`msg_size`")
        # 16.384 could be a number with a thousands separator.
        if re.fullmatch(r"\d+[.,]\d{3}", cell):
            raise wrong(cell, "`msg_size`", "a whole number without separators")
        return whole(re.sub(r"(?<=\d),0+$", "", cell), "`msg_size`")


def _ranks_in(line: str) -> range:
    """Either `[rank0 ~ rank7]`, or a list of a stage's ranks."""
    named = [whole(number, "a rank", MAX_RANKS - 1) for number in _RANK.findall(line)]
    ranks = range(named[0], named[-1] + 1)
    if not ranks or ("~" not in line and named != list(ranks)):
        raise ContentError("a stage's ranks must be consecutive")
    return ranks
