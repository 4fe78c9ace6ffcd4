"""Patterns that are one call of a collective library. `workload.collectives` carries them out."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Annotated, ClassVar

from pydantic import Field, model_validator
from typing_extensions import Self

from spraylab.scenario.fields import Buffer, Index, Word
from spraylab.scenario.traffic.item import Calling, Chunked, Reducing, Setting
from spraylab.scenario.traffic.pattern import Pattern
from spraylab.workload import work
from spraylab.workload.collectives import Algorithm
from spraylab.workload.job import Phase, Workload
from spraylab.workload.work import Call


class _AmongAll(Pattern):
    CALL: ClassVar[work.Kind]

    def phase(self, name: str, size: int, setting: Setting) -> Phase:
        return Phase(name, [Call(self.CALL, range(setting.ranks), size)])


class AllGather(Chunked, _AmongAll):
    """Every rank ends with every rank's buffer, which is passed round a ring."""

    NAME, CALL = "all-gather", "all_gather"


class ReduceScatter(Chunked, _AmongAll):
    """The ranks' buffers are summed round a ring, and each rank ends with its share of the sum."""

    NAME, CALL = "reduce-scatter", "reduce_scatter"


class AllReduce(Reducing, _AmongAll):
    """Every rank ends with the sum of all the ranks' buffers."""

    NAME, CALL = "all-reduce", "all_reduce"

    algorithms: Annotated[list[Annotated[Algorithm, Word]], Field(min_length=1)] | None = None
    """Several algorithms in place of `algorithm`. Each runs in turn, at each size."""

    @model_validator(mode="after")
    def _one_key_for_algorithms(self) -> Self:
        if self.algorithms and (self.algorithm or self.nccl):
            other = "algorithm" if self.algorithm else "nccl"
            raise ValueError(f"give only one of '{other}' and 'algorithms'")
        return self

    def _phases(self, size: int, suffix: str, setting: Setting) -> Iterator[Phase]:
        if not self.algorithms:
            yield from super()._phases(size, suffix, setting)
        for algorithm in self.algorithms or ():
            phase = self.phase(f"{self.NAME} {algorithm}{suffix}", size, setting)
            yield replace(phase, algorithm=algorithm)


class AllToAll(Calling, _AmongAll):
    """Every rank sends an equal share of its buffer to every rank."""

    NAME, CALL = "all-to-all", "all_to_all"
    SIZE_KEYS = (*Pattern.SIZE_KEYS, "matrix")

    matrix: Annotated[list[list[Buffer]], Field(min_length=2)] | None = None
    """Uneven shares in place of `size`. Row i has the bytes from rank i to each rank."""

    @model_validator(mode="after")
    def _is_square(self) -> Self:
        if self.matrix and any(len(row) != len(self.matrix) for row in self.matrix):
            raise ValueError(f"each of the matrix's {len(self.matrix)} rows needs as many sizes")
        return self

    def own_ranks(self) -> int | None:
        return len(self.matrix) if self.matrix else None

    def plan(self, setting: Setting) -> Workload:
        if not self.matrix:
            return super().plan(setting)
        call = Call(self.CALL, range(len(self.matrix)), 0, matrix=self.matrix)
        return Workload(len(self.matrix), [Phase(self.NAME, [call])])


class Broadcast(Chunked, Pattern):
    """One rank's buffer is passed along a chain of all the others."""

    NAME = "broadcast"

    source: Index | None = None
    """The rank that has the data, by default 0."""

    def phase(self, name: str, size: int, setting: Setting) -> Phase:
        if (source := self.source or 0) >= setting.ranks:
            raise ValueError(f"'source' must be from 0 to {setting.ranks - 1}")
        return Phase(name, [Call("broadcast", range(setting.ranks), size, source)])


class Send(Calling, Pattern):
    """One rank sends one message to another."""

    NAME = "send"

    source: Index | None = None
    """The rank that sends, by default 0."""
    destination: Index | None = None
    """The rank that receives. By default it is the one before the source, wrapping round."""

    def phase(self, name: str, size: int, setting: Setting) -> Phase:
        ranks, source = setting.ranks, self.source or 0
        destination = (source - 1) % ranks if self.destination is None else self.destination
        if source == destination or max(source, destination) >= ranks:
            raise ValueError(
                f"'source' and 'destination' must differ, and be from 0 to {ranks - 1}"
            )
        return Phase(name, [Call("send", (source, destination), size)])
