"""Parses GOAL, the language in which LogGOPSim and ATLAHS give each rank's schedule."""

import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field

from spraylab.captures.flows.limits import MAX_FLOW_BYTES, MAX_START_US
from spraylab.captures.model import MAX_RANKS
from spraylab.captures.traces.dependencies import DependencyBudget
from spraylab.captures.traces.fields import check_count, whole
from spraylab.formats.source import ContentError, Source

ANY = -1

_RANKS = re.compile(r"num_ranks (\d{1,18})", re.ASCII)
_BLOCK = re.compile(r"rank (\d{1,18})", re.ASCII)
_TASK = re.compile(
    r"(?:(?P<label>\w+) ?: ?)?"
    r"(?:(?P<kind>send|recv) (?P<size>\d{1,20}) ?b? (?P<way>to|from) (?P<peer>-1|\d{1,18})"
    r"(?: tag (?P<tag>-1|\d{1,20}))?|calc (?P<time>\d{1,20}))(?P<units>(?: (?:cpu|nic) \d+){0,2})",
    re.ASCII,
)
_DEPENDENCY = re.compile(r"(\w+) (i?)requires (\w+)", re.ASCII)
_PUNCTUATION = re.compile(r"(//|/\*|\*/|[{}])")


@dataclass(slots=True)
class Task:
    """A `send`, `recv` or `calc`. `amount` is in bytes, or for a `calc` in nanoseconds."""

    line: int
    rank: int
    label: str | None
    kind: str
    amount: int
    peer: int = ANY
    tag: int = 0
    # Positions of the tasks that must have ended, and of those that must have begun.
    requires: list[int] = field(default_factory=list)
    irequires: list[int] = field(default_factory=list)

    def __str__(self) -> str:
        return f"rank {self.rank}'s {self.kind} {(self.label or '')[:40]}".rstrip()


def statements(lines: Iterable[tuple[int, str]]) -> Iterator[tuple[int, str]]:
    """Each statement or brace and its line, without comments, and with single spaces."""
    in_comment = False
    for number, line in lines:
        text = ""
        for piece in _PUNCTUATION.split(line):
            if in_comment or piece == "/*":
                in_comment, text = piece != "*/", text + " "
            elif piece == "//":
                break
            elif piece in ("{", "}"):
                if text.strip():
                    yield number, " ".join(text.split())
                yield number, piece
                text = ""
            else:
                text += piece
        if text.strip():
            yield number, " ".join(text.split())


def declared_ranks(statement: str) -> int | None:
    """The number in `num_ranks N`; None for any other statement."""
    match = _RANKS.fullmatch(statement)
    return int(match[1]) if match else None


class Schedule:
    """The content of a file."""

    def __init__(self, source: Source) -> None:
        self.tasks: list[Task] = []
        self.blocks: set[int] = set()
        self.dependencies = 0
        self.names_units = False
        self._source = source
        self._budget = DependencyBudget()
        self._statements = statements(source.lines())
        self._line = 1
        try:
            if (ranks := declared_ranks(self._next())) is None:
                raise ContentError("expected `num_ranks N`")
            self.ranks = whole(ranks, "`num_ranks`", MAX_RANKS, 1)
            while text := self._next():
                self._read_block(text)
        except ContentError as cause:
            raise source.error(str(cause), self._line) from None

    def _next(self) -> str:
        self._line, text = next(self._statements, (self._line, ""))
        return text

    def _read_block(self, opening: str) -> None:
        if not (block := _BLOCK.fullmatch(opening)) or self._next() != "{":
            raise ContentError("expected `rank R {`")
        rank = whole(int(block[1]), "the rank", self.ranks - 1)
        if rank in self.blocks:
            raise ContentError(f"rank {rank} has a block already")
        self.blocks.add(rank)
        labels: dict[str, int] = {}
        # They may come before the tasks that they name.
        dependencies: list[tuple[int, str, str, str]] = []
        while (text := self._next()) != "}":
            if dependency := _DEPENDENCY.fullmatch(text):
                self._budget.spend(1)
                dependencies.append((self._line, dependency[1], dependency[2], dependency[3]))
            elif task := _TASK.fullmatch(text):
                self._add_task(rank, task, labels)
            elif text:
                raise ContentError(
                    "expected `}`, or a line such as `a: send 8b to 1 tag 0`, `b: calc 100` or "
                    "`b requires a`"
                )
            else:
                raise ContentError(f"rank {rank}'s block has no end; is the file truncated?")
        self.dependencies += len(dependencies)
        for line, label, on_start, other in dependencies:
            for name in label, other:
                if name not in labels:
                    raise self._source.error(f"rank {rank} has no label {name[:40]}", line)
            waiting = self.tasks[labels[label]]
            (waiting.irequires if on_start else waiting.requires).append(labels[other])

    def _add_task(self, rank: int, match: re.Match[str], labels: dict[str, int]) -> None:
        label, kind = match["label"], match["kind"]
        if label and labels.setdefault(label, len(self.tasks)) != len(self.tasks):
            raise ContentError(f"rank {rank} has the label {label[:40]} twice")
        self.names_units |= bool(match["units"])
        if not kind:
            time = whole(int(match["time"]), "the time", int(MAX_START_US * 1000))
            task = Task(self._line, rank, label, "calc", time)
        elif (kind == "send") != (match["way"] == "to"):
            raise ContentError("a send is `to` a rank, and a recv `from` one")
        else:
            size = whole(int(match["size"]), "the size", MAX_FLOW_BYTES)
            peer = whole(int(match["peer"]), "the peer", self.ranks - 1, -(kind == "recv"))
            task = Task(self._line, rank, label, kind, size, peer, int(match["tag"] or 0))
        self.tasks.append(task)
        check_count(len(self.tasks))
