"""What every item of a scenario's `traffic` has, and the keys that several kinds share."""

import random
from abc import abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Annotated, ClassVar

from pydantic import Field
from typing_extensions import Self

from spraylab.base import bundle
from spraylab.base.plugins import Plugin
from spraylab.fabric.topology import Node, Topology
from spraylab.scenario.fields import Buffer, Count, Factor, Int, Interval, Section, Time, Word
from spraylab.scenario.kind import Kind
from spraylab.workload.collectives import Algorithm
from spraylab.workload.job import MAIN_JOB, Phase, Workload
from spraylab.workload.kernels.tuning import MOST_CHANNELS
from spraylab.workload.work import Protocol, Shape, Tuning


@dataclass(frozen=True)
class Setting:
    """Where traffic is to run. Rank i is on `hosts[i]`."""

    topology: Topology
    hosts: Sequence[int]
    # How experts are placed, unless the item says.
    expert_placement: str
    seed: int
    # Which item of the traffic it is, so that two alike draw differently.
    index: int = 0
    # Its plug-in, if it is an `app`.
    application: Plugin | None = None

    @property
    def ranks(self) -> int:
        """How many there are, numbered from 0."""
        return len(self.hosts)

    @property
    def leaves(self) -> list[Node]:
        """The leaf that each rank is under, in plane 0."""
        return [self.topology.leaf_of(host, 0) for host in self.hosts]

    def hops(self, rank: int, other: int) -> int:
        """How many links lie between two ranks. Those in one node are one apart."""
        topology, ends = self.topology, (self.hosts[rank], self.hosts[other])
        return int(rank != other) if topology.share_node(*ends) else topology.path_links(*ends)

    def new_rng(self) -> random.Random:
        """Random numbers that follow from the scenario's seed, and are this item's alone."""
        return random.Random(f"{self.seed} traffic {self.index}")


def input_path(name: str) -> Path:
    """A loaded scenario names a bundled file by its name, and any other absolutely."""
    return bundle.TRAFFIC / name


class TrafficItem(Kind):
    """One item of `traffic`. A method raises ValueError for what the user must change."""

    KINDS: ClassVar[dict[str, type["TrafficItem"]]] = {}
    # The key that names a file to read, if the kind has one.
    FILE_KEY: ClassVar[str | None] = None

    scale: Annotated[Factor, Field(gt=0)] | None = None
    """Multiplies every size, as in `0.01` or `1%`. The default is 1, and nothing shrinks below one
    byte."""
    start: Time = 0.0
    """The earliest time for its first round."""
    repeat: Count = 1
    """How many rounds it runs."""
    compute: Time = 0.0
    """How long each rank computes before each round."""
    align: Interval | None = None
    """Ranks enter a phase only on a multiple of this time, so that they start it together."""
    job: Annotated[str, Field(min_length=1, max_length=200)] | None = None
    """The name of its job, by default `main`. Items of one job run in order, and different jobs
    run at the same time."""
    hosts: list[Annotated[str, Word]] | Annotated[str, Word] | None = None
    """The hosts of its ranks, as in `[h0, h4-h10]`. By default they are those last named in its
    job, or else those that the scenario's `placement` chooses."""

    @abstractmethod
    def plan(self, setting: Setting) -> Workload:
        """One round at full size. `workload` applies the keys that kinds share."""

    def on(self, topology: Topology) -> "TrafficItem":
        """The same item, for a kind whose ranks depend on how the fabric numbers its hosts."""
        return self

    def own_ranks(self) -> int | None:
        """How many ranks it has of itself; None if it takes as many as the scenario has."""
        return None

    def own_node_size(self) -> int | None:
        """How many GPUs a node must have for it to mean anything, if it says."""
        return None

    def hosts_needed(self) -> int | None:
        """How many hosts those ranks take."""
        return self.own_ranks()

    def has_own_shape(self) -> bool:
        """Whether who sends to whom is the same wherever it is placed."""
        return self.own_ranks() is not None

    def draws_from_seed(self) -> bool:
        """Whether another seed makes it other work, so that two runs cannot be ranked."""
        return False

    def check_mtu(self, mtu: int) -> None:
        """Refuses a packet size that it cannot run with."""

    def check_machine(self) -> list[str]:
        """Refuses a machine that cannot run it, and returns any warnings."""
        return []

    def label(self) -> tuple[str, str | None]:
        """Its name in the summary, and the format of its capture."""
        return self.NAME, None

    def file(self) -> str | None:
        """The file or folder that it reads, as `input_path` takes it."""
        return getattr(self, self.FILE_KEY) if self.FILE_KEY else None

    def with_file(self, name: str) -> Self:
        """The same item, reading another."""
        return self.model_copy(update={str(self.FILE_KEY): name})

    def files_read(self) -> list[Path]:
        """The files whose content decides it."""
        return [input_path(name)] if (name := self.file()) else []

    def _time_scale(self) -> float:
        return self.scale or 1.0

    def workload(self, setting: Setting) -> Workload:
        """All of its rounds, as they will run."""
        plain, scale, time_scale = self.plan(setting), self.scale or 1.0, self._time_scale()
        changes = list(plain.changes)
        if scale != 1:
            changes.append(f"bytes were scaled by {scale:g}")
        if time_scale != 1 and plain.idle_time():
            changes.append(f"compute gaps and start times were scaled by {time_scale:g}")
        return replace(
            plain,
            phases=[phase.scaled(scale, time_scale) for phase in plain.phases],
            endings={rank: own.scaled(time_scale) for rank, own in plain.endings.items()},
            changes=changes,
            start=self.start,
            repeat=self.repeat,
            compute=self.compute,
            align=self.align or plain.align,
            job=self.job or MAIN_JOB,
        )


class Timed(TrafficItem):
    """Traffic with compute gaps or start times of its own."""

    compute_scale: Factor | None = None
    """Multiplies the traffic's own compute gaps and start times, but not the keys `compute` and
    `start`. By default it equals `scale`, and 0 drops them."""

    def _time_scale(self) -> float:
        return super()._time_scale() if self.compute_scale is None else self.compute_scale


class Foldable(Timed):
    """Traffic that may have more ranks than the fabric has hosts."""

    fold: Annotated[Int, Field(ge=2)] | None = None
    """Puts consecutive ranks together on so many hosts. Ranks on one host exchange data in no time.
    An MoE capture cannot be folded."""

    def hosts_needed(self) -> int | None:
        ranks = self.own_ranks()
        return ranks and min(ranks, self.fold or ranks)

    def workload(self, setting: Setting) -> Workload:
        whole = super().workload(setting)
        if not self.fold or self.fold >= whole.ranks:
            return whole
        if any(phase.has_kernels for phase in whole.phases):
            raise ValueError("NCCL and DeepEP need a GPU for each rank, so they cannot be folded")
        change = (
            f"{whole.ranks} ranks were folded onto {self.fold} hosts; ranks that share one "
            "exchange data in no time"
        )
        return replace(whole, fold=self.fold, changes=[*whole.changes, change])


class NcclSpec(Section):
    """What NCCL's environment variables would force. By default it chooses by each call's size,
    unless its log shows what it chose."""

    algorithm: Annotated[Shape, Word] | None = None
    """How an AllReduce is carried out, as with `NCCL_ALGO`."""
    protocol: Annotated[Protocol, Word] | None = None
    """How a receiver learns that data is there, as with `NCCL_PROTO`."""
    channels: Annotated[Count, Field(le=MOST_CHANNELS)] | None = None
    """The most channels to use. By default there are enough to fill the group's NICs."""
    pxn: bool = True
    """Whether a send to another rail goes through the sender's neighbour on that rail."""


class Calling(TrafficItem):
    """Traffic that is calls of a collective library."""

    algorithm: Annotated[Algorithm, Word] | None = None
    """With `nccl`, every call runs as NCCL would run it. The others are for an AllReduce, and use
    one channel. The default is `nccl` for a capture that NCCL made, and otherwise `ring`."""
    nccl: NcclSpec | None = None
    """Overrides NCCL's choice of `algorithm`, `protocol`, `channels` or `pxn`. It implies
    `algorithm: nccl`."""

    def has_all_reduces(self) -> bool:
        """Whether any algorithm applies but `nccl`."""
        return False

    def workload(self, setting: Setting) -> Workload:
        if self.algorithm not in (None, "nccl"):
            self.only_with({"nccl": False}, f"the algorithm {self.algorithm}")
            if not self.has_all_reduces():
                raise ValueError(f"'algorithm' does not apply to {self.NAME}, unless it is nccl")
        whole = super().workload(setting)
        return replace(whole, phases=[self._with_algorithm(phase) for phase in whole.phases])

    def forced_tuning(self) -> Tuning:
        """What `nccl` does not leave to the library."""
        nccl = self.nccl or NcclSpec()
        return Tuning(nccl.algorithm, nccl.protocol, nccl.channels)

    def _with_algorithm(self, phase: Phase) -> Phase:
        if not self.nccl:
            return replace(phase, algorithm=self.algorithm or phase.algorithm)
        forced = self.forced_tuning()
        calls = [replace(call, tuning=forced.over(call.tuning)) for call in phase.calls]
        return replace(phase, calls=calls, algorithm="nccl", pxn=self.nccl.pxn)


class Chunked(Calling):
    """Traffic with collectives that pass data on, piece by piece."""

    chunk: Annotated[Buffer, Field(ge=1)] | None = None
    """The largest piece that a collective passes on as one message, by default `128KiB`. NCCL has
    its own sizes."""

    def workload(self, setting: Setting) -> Workload:
        self.only_with({"chunk": self.algorithm != "nccl" and not self.nccl}, "the algorithm nccl")
        whole = super().workload(setting)
        phases = [replace(phase, chunk=self.chunk or phase.chunk) for phase in whole.phases]
        return replace(whole, phases=phases)


class Reducing(Chunked):
    """Traffic with AllReduces."""

    def has_all_reduces(self) -> bool:
        return True
