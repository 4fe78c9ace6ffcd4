"""What a reader makes of a capture. Sizes are in bytes, and times in microseconds."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal, NamedTuple

from spraylab.workload.collectives import DEFAULT_CHUNK, Algorithm
from spraylab.workload.work import UNTUNED, Kind, PhaseEntry, Transfer, Tuning

MAX_RANKS = 2**17

# A send is one call, but each of its two ends records its own operation.
OperationKind = Kind | Literal["receive"]
POINT_TO_POINT = ("send", "receive")
# The kinds that name a rank: a root, or the other end.
ROOTED = ("broadcast", "reduce", "gather", "scatter", *POINT_TO_POINT)
# As NCCL and PyTorch name them, in lower case and without underscores. PyTorch adds endings, so
# a name comes before any that it starts with.
KINDS_BY_NAME: dict[str, OperationKind] = {
    "allreduce": "all_reduce", "allgather": "all_gather", "reducescatter": "reduce_scatter",
    "alltoall": "all_to_all", "broadcast": "broadcast", "reduce": "reduce", "gather": "gather",
    "scatter": "scatter", "send": "send", "recv": "receive",
}  # fmt: skip


@dataclass(frozen=True)
class Hints:
    """What a file may leave unsaid. Each is the scenario key `traffic.<name>`."""

    top_k: int | None = None
    experts: int | None = None
    # Microseconds and bytes in one unit of a bare number.
    time_unit: float | None = None
    size_unit: int | None = None


@dataclass(frozen=True, kw_only=True)
class Capture:
    """What all captures have. A reader returns one of the subclasses below."""

    # Its name in `formats.FORMATS`, which `read_capture` fills in.
    format: str = ""
    # What the file lacked and the reader assumed, or left out: one clause each, for the user.
    assumed: Sequence[str] = ()
    # Figures that only this format has, as JSON values, for `inspect`.
    details: Mapping[str, Any] = field(default_factory=dict)


@dataclass(frozen=True, slots=True)
class Operation:
    """One rank's record of one call."""

    kind: OperationKind
    # The input buffer; for `receive`, what arrives.
    size: int
    # Alike on every rank of one group, and different for any other group of the same ranks.
    group_name: str = ""
    # The group's global ranks, in its own order; None for all ranks.
    group: tuple[int, ...] | None = None
    # The global rank of the root, or of the other end of a send or receive.
    peer: int | None = None
    # An uneven `all_to_all`: bytes to, and from, each position in the group.
    send_splits: tuple[int, ...] | None = None
    receive_splits: tuple[int, ...] | None = None
    step: int | None = None
    # Positions of this rank's earlier operations that had ended first, and the time since then.
    after: tuple[int, ...] = ()
    compute: float = 0.0
    # As in `PhaseEntry`, for compute that ran beside some of those. `earliest` is a clock's time.
    lags: tuple[float, ...] = ()
    earliest: float = 0.0
    # When it began by the rank's clock, and how long it took, where the capture shows those.
    start: float | None = None
    duration: float | None = None
    tuning: Tuning = UNTUNED
    # The group's own number for a collective, where ranks recorded different stretches of the job.
    sequence: int | None = None


@dataclass(frozen=True)
class Timeline:
    """What one rank did around its calls. The step None is for what is in no step."""

    # What the end of each step waited for. `after` holds positions of the rank's operations.
    ends: Mapping[int | None, PhaseEntry] = field(default_factory=dict)
    # When each step began and ended, if the rank has a clock.
    steps: Mapping[int | None, tuple[float, float]] = field(default_factory=dict)
    # Times at which nothing was being recorded.
    pauses: Sequence[tuple[float, float]] = ()
    # The machine whose clock that is, if it is named.
    machine: str | None = None


class Recorded(NamedTuple):
    """A call in a flight recorder. `kind` may be one that cannot be replayed."""

    kind: str
    size: int
    group: str
    sequence: int
    peer: int | None
    has_finished: bool
    # Gloo shows a call that timed out just as it does one that ended.
    on_gloo: bool


@dataclass(frozen=True)
class Dumps:
    """Where each rank had got to when its flight recorder was read."""

    # For each rank that left a dump, in the order of issue.
    calls: Mapping[int, Sequence[Recorded]]
    members: Mapping[str, tuple[int, ...]]
    # The groups that may have members beyond those that called them.
    guessed: frozenset[str]
    # By rank and group, the number of its last collective, even if the dump no longer holds it.
    queued: Mapping[tuple[int, str], int]


@dataclass(frozen=True, kw_only=True)
class Trace(Capture):
    """The calls of a job. Some ranks' files may be missing, and `ranks` unknown."""

    ranks: int | None
    operations: Mapping[int, Sequence[Operation]] = field(repr=False)
    # How often it shows each kind of communication that is in no operation; `assumed` says why.
    left_out: Mapping[str, int] = field(default_factory=dict)
    # Why a replay would be wrong, although the operations can be counted.
    obstacle: str | None = None
    timelines: Mapping[int, Timeline] = field(default_factory=dict, repr=False)
    # Whether NCCL or RCCL carried out the calls, or is meant to.
    by_nccl: bool = False
    # Otherwise, how they were carried out.
    algorithm: Algorithm = "ring"
    chunk: int = DEFAULT_CHUNK
    # Whether calls are timed on the GPU, so that launching them is part of the gaps between them.
    timed_by_kernels: bool = False
    # Whether each call was measured alone, with all ranks starting together.
    is_benchmark: bool = False
    # How many consecutive ranks shared each machine, if the capture shows that.
    gpus_per_node: int | None = None
    dumps: Dumps | None = field(default=None, repr=False)


@dataclass(frozen=True, kw_only=True)
class Flows(Capture):
    """Messages that belong to no collective.

    Besides those of the file, `transfers` may hold empty ones that carry a trigger to another rank.
    """

    ranks: int
    transfers: Sequence[Transfer] = field(repr=False)
    # How many flows the file itself has.
    count: int
    # Each rank's name in the file, where that is not its number.
    names: Sequence[str] = ()
    # Whether ranks are the node numbers of a topology file, in which switches have some too.
    by_node_id: bool = False


@dataclass(frozen=True, kw_only=True)
class Routing(Capture):
    """For each MoE layer, by the model's number for it, the `top_k` experts of every token."""

    experts: int
    top_k: int
    # Elements in the vector that a token sends to an expert.
    hidden_size: int | None = None
    layers: Mapping[int, Sequence[tuple[int, ...]]] = field(repr=False)

    @property
    def tokens(self) -> int:
        """How many were routed, which is the same in every layer."""
        return len(next(iter(self.layers.values()), ()))


@dataclass(frozen=True, kw_only=True)
class ExpertLoad(Capture):
    """For each MoE layer, how much went to each expert. Nothing says where it came from."""

    experts: int
    layers: Mapping[int, Sequence[float]] = field(repr=False)
    # Whether the figures are copies of tokens; otherwise they are shares.
    counted: bool
