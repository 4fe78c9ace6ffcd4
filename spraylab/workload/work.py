"""What a job does, in terms of its own ranks: calls, and the transfers that carry them out."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Literal, NamedTuple

Kind = Literal[
    "all_reduce", "all_to_all", "all_gather", "reduce_scatter", "broadcast", "send",
    "reduce", "gather", "scatter", "barrier",
]  # fmt: skip

Shape = Literal["ring", "tree"]
Protocol = Literal["ll", "ll128", "simple"]
DeepEpMode = Literal["normal", "low-latency"]

# How many messages may be in memory at once, at about a kilobyte each.
MAX_MESSAGES = 5_000_000
# How many a job may make as it goes. Each is still a row of the run's tables.
MAX_JOB_MESSAGES = 100_000_000


def check_messages(count: int, limit: int = MAX_MESSAGES) -> None:
    """Raises ValueError if so many messages would not fit in memory."""
    if count > limit:
        raise ValueError(
            f"about {count:,} messages, and the limit is {limit:,}; use fewer ranks, steps "
            "or layers, or a smaller traffic.scale"
        )


class LocalWork(NamedTuple):
    """Work that a rank does before a transfer, which may be an empty one to itself."""

    cost: float = 0.0
    # A name under which to log when it was done.
    milestone: str | None = None
    # Whether the receiver finds the transfer by polling its memory.
    polled: bool = False
    # A transfer to this rank, whose bytes the work reads.
    consumes: int | None = None
    # Whether it is the job's own computing, which `compute_scale` multiplies.
    is_compute: bool = False


class Transfer(NamedTuple):
    """One message.

    `after` holds positions in the same phase. The source must be one end of each: it waits for
    those that it receives to arrive, and for those that it sent to be acknowledged.
    """

    source: int
    destination: int
    size: int
    after: tuple[int, ...] = ()
    # How many of `after` are enough, when not all are needed.
    needs: int | None = None
    # Not before this long after the source entered the phase.
    at: float = 0.0
    # Where the bytes lie in a collective's buffer, and whether the receiver adds them to its own.
    offset: int = 0
    reduces: bool = False
    step: LocalWork | None = None


class PhaseEntry(NamedTuple):
    """A rank enters a call once it has left those at the positions `after`, and then computed."""

    after: tuple[int, ...] = ()
    compute: float = 0.0
    # For each of `after`, how long after leaving it `compute` can begin. None at all means 0.
    lags: tuple[float, ...] = ()
    # Nor can it begin before this long after the round did.
    earliest: float = 0.0

    def scaled(self, factor: float) -> "PhaseEntry":
        """With each of its times multiplied."""
        lags = tuple(lag * factor for lag in self.lags)
        return PhaseEntry(self.after, self.compute * factor, lags, self.earliest * factor)


class Tuning(NamedTuple):
    """How NCCL runs a call. What is None is chosen by the call's size."""

    algorithm: Shape | None = None
    protocol: Protocol | None = None
    channels: int | None = None

    def over(self, other: "Tuning") -> "Tuning":
        """With the other's choices where this has none."""
        return Tuning._make(own or theirs for own, theirs in zip(self, other, strict=True))


UNTUNED = Tuning()


@dataclass(frozen=True, eq=False)
class Tokens:
    """What makes an `all_to_all` one of DeepEP's dispatches or combines."""

    mode: DeepEpMode
    is_combine: bool
    # The bytes in one copy of a token.
    size: int
    # For each position in the group, and each token there, the positions that have its experts.
    targets: Sequence[Sequence[Sequence[int]]]
    # How many experts each position has.
    experts: Sequence[int]

    @property
    def copies(self) -> int:
        """One for each token and expert."""
        return sum(len(own) * len(own[0]) for own in self.targets if len(own))


@dataclass(frozen=True)
class Call:
    """One collective, as all its ranks make it. A `send` goes from `group[0]` to `group[1]`."""

    kind: Kind
    group: Sequence[int]
    # One rank's input buffer; for `scatter`, the root's.
    size: int
    # A position in the group.
    root: int = 0
    # An uneven `all_to_all`: the bytes from each position in the group to each.
    matrix: Sequence[Sequence[int]] | None = None
    step: int | None = None
    entries: Mapping[int, PhaseEntry] = field(default_factory=dict)
    tuning: Tuning = UNTUNED
    # How long it took in its capture, from the first rank's entry to the last one's exit.
    recorded: float | None = None
    tokens: Tokens | None = None
