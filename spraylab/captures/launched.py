"""The calls of a program that `spraylab launch` ran: a file for each rank, a JSON object a line.

The first line says whose they are. Each later one is a stretch of computing, a call, the end of a
call, or the rank's wait for one. Calls are numbered from 0, in their order.
"""

import re
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Annotated, Literal

from pydantic import BaseModel, ConfigDict, Field, TypeAdapter, ValidationError

from spraylab.captures.model import MAX_RANKS, Hints, Operation, OperationKind, Timeline, Trace
from spraylab.captures.traces.waits import ORIGIN, Waits, as_entry, later, latest, with_waits
from spraylab.formats.source import Source
from spraylab.host.live.calls import ROOTED, Collective
from spraylab.workload.collectives import Algorithm
from spraylab.workload.live import LiveCall
from spraylab.workload.work import Tuning

FORMAT = "spraylab-calls"
_MARK = re.compile(rf'"format"\s*:\s*"{FORMAT}"')
_Count = Annotated[int, Field(ge=0, lt=2**48)]
_Time = Annotated[float, Field(ge=0, lt=1e12)]


class _Line(BaseModel):
    model_config = ConfigDict(extra="forbid")


class _Header(_Line):
    format: Literal["spraylab-calls"]
    version: Literal[1]
    rank: _Count
    ranks: Annotated[int, Field(ge=1, le=MAX_RANKS)]
    algorithm: Algorithm
    chunk: Annotated[int, Field(ge=1)]
    nccl: Tuning


class _Compute(_Line):
    step: Literal["compute"] = "compute"
    us: _Time


class _Call(_Line):
    step: Literal["call"] = "call"
    kind: OperationKind
    at_us: _Time
    size: _Count
    group_name: str
    group: tuple[_Count, ...] | None = None
    peer: _Count | None = None
    send_splits: tuple[_Count, ...] | None = None
    receive_splits: tuple[_Count, ...] | None = None


class _Ended(_Line):
    step: Literal["ended"] = "ended"
    call: _Count
    at_us: _Time
    peer: _Count | None = None


class _Waited(_Line):
    step: Literal["wait"] = "wait"
    call: _Count


class _Exit(_Line):
    step: Literal["exit"] = "exit"
    at_us: _Time


_Step = _Compute | _Call | _Ended | _Waited | _Exit
_STEP: TypeAdapter[_Step] = TypeAdapter(Annotated[_Step, Field(discriminator="step")])


class CallLog:
    """Writes one rank's file as it runs. It is given fabric times, in microseconds."""

    def __init__(self, path: Path, rank: int, call: LiveCall) -> None:
        self._path, self._ranks, self._began = path, len(call.hosts), 0.0
        header = _Header(
            format="spraylab-calls", version=1, rank=rank, ranks=self._ranks,
            algorithm=call.algorithm, chunk=call.chunk, nccl=call.live.tuning,
        )  # fmt: skip
        self._add(header)

    def begin(self, now: float) -> None:
        """The file's times count from here."""
        self._began = now

    def compute(self, length: float) -> None:
        """As the program asked, before any fault or noise."""
        self._add(_Compute(us=length))

    def collective(self, call: Collective, now: float) -> None:
        """The rank makes one."""
        ranks, is_all = call.group.ranks, call.kind == "all_to_all"
        line = _Call(
            kind=call.kind, at_us=self._since(now), size=call.size, group_name=call.group.name,
            group=None if ranks == tuple(range(self._ranks)) else ranks,
            peer=ranks[call.root] if call.kind in ROOTED else None,
            send_splits=tuple(own.size for own in call.inputs) if is_all else None,
            receive_splits=tuple(call.expected or ()) if is_all else None,
        )  # fmt: skip
        self._add(line)

    def message(
        self, kind: OperationKind, peer: int | None, tag: int, size: int, now: float
    ) -> None:
        """The rank sends or receives. Each tag's messages match in their order."""
        name = f"tag {tag}"
        self._add(_Call(kind=kind, at_us=self._since(now), size=size, group_name=name, peer=peer))

    def ended(self, number: int, now: float, source: int | None) -> None:
        """A call has ended, whether or not the rank knows."""
        self._add(_Ended(call=number, at_us=self._since(now), peer=source))

    def wait(self, number: int) -> None:
        """The rank goes on only after this call."""
        self._add(_Waited(call=number))

    def end(self, now: float) -> None:
        """The program has finished."""
        self._add(_Exit(at_us=self._since(now)))

    def _since(self, now: float) -> float:
        return round(now - self._began, 6)

    def _add(self, line: _Line) -> None:
        with self._path.open("a", encoding="utf-8") as file:
            print(line.model_dump_json(exclude_none=True), file=file)


def recognises(source: Source) -> bool:
    """Whether its first line names the format."""
    return bool(_MARK.search(source.text_head.lstrip().partition("\n")[0]))


def read(sources: Sequence[Source], hints: Hints) -> Trace:
    """One trace from the files of a launch's ranks."""
    files: dict[int, _RankFile] = {}
    for own in map(_RankFile, sources):
        first = next(iter(files.values()), own).header
        if own.header.rank in files:
            raise own.source.error(f"rank {own.header.rank} has another file too")
        if own.header.model_copy(update={"rank": first.rank}) != first:
            raise own.source.error(f"it is of another launch than the file of rank {first.rank}")
        files[own.header.rank] = own
    unfinished = [rank for rank, own in files.items() if own.exit_us is None]
    return Trace(
        ranks=first.ranks,
        operations={rank: own.operations for rank, own in files.items()},
        timelines={rank: own.timeline() for rank, own in files.items()},
        by_nccl=first.algorithm == "nccl",
        algorithm="ring" if first.algorithm == "nccl" else first.algorithm,
        chunk=first.chunk,
        assumed=[f"rank {min(unfinished)} had not finished"] if unfinished else [],
    )


class _RankFile:
    def __init__(self, source: Source) -> None:
        self.source = source
        self.operations: list[Operation] = []
        self.exit_us: float | None = None
        self._starts: list[Waits] = []
        self._now: Waits = {ORIGIN: 0.0}
        header = None
        for number, line in source.lines():
            try:
                if line.strip() and header:
                    self._take(_STEP.validate_json(line), header.nccl)
                elif line.strip():
                    header = _Header.model_validate_json(line)
            except ValidationError as error:
                own = error.errors()[0]
                raise source.error(": ".join(map(str, [*own["loc"], own["msg"]])), number) from None
            except IndexError:
                raise source.error("it names a call that has not been made", number) from None
        if not header:
            raise source.error("the file is empty")
        self.header = header

    def _take(self, step: _Step, tuning: Tuning) -> None:
        operations = self.operations
        if isinstance(step, _Compute):
            self._now = later(self._now, step.us)
        elif isinstance(step, _Call):
            keys = step.model_dump(exclude={"step", "at_us"})
            made = Operation(**keys, start=step.at_us, tuning=tuning)
            operations.append(with_waits(made, self._now))
            self._starts.append(self._now)
        elif isinstance(step, _Ended):
            own = operations[step.call]
            peer = own.peer if step.peer is None else step.peer
            length = max(0.0, step.at_us - (own.start or 0.0))
            operations[step.call] = replace(own, duration=length, peer=peer)
        elif isinstance(step, _Waited):
            self._now = latest([self._now, {step.call: 0.0}], self._starts.__getitem__)
        else:
            self.exit_us = step.at_us

    def timeline(self) -> Timeline:
        ends = [(own.start or 0.0) + (own.duration or 0.0) for own in self.operations]
        # All ranks read the fabric's one clock.
        period = 0.0, max([self.exit_us or 0.0, *ends])
        return Timeline({None: as_entry(self._now)}, {None: period}, machine="fabric")
