"""One host's share of a job: all that its rank runner is told."""

from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Final, NamedTuple

from spraylab.workload.kernels.kernel import Kernel
from spraylab.workload.live import LiveCall
from spraylab.workload.work import LocalWork

# A polling receiver watches the first bytes of each block, which it has filled with zeros.
BLOCK_BYTES: Final = 512
FLAG_BYTES: Final = 32
# Set in the number of a message that is made as the job goes. Its buffer lasts only while it comes.
ON_DEMAND: Final = 1 << 30
# Set as well in that of a kernel, which is unique only between its two hosts.
OF_KERNEL: Final = 1 << 29
# The same bit alone, with none above it, marks a live rank's message.
LIVE: Final = OF_KERNEL


class Send(NamedTuple):
    """A message to another host or, between folded ranks, to this one."""

    # Unique in the job. `after` holds such numbers, of which `needs` must be done.
    number: int
    peer: int
    size: int
    after: tuple[int, ...]
    needs: int
    at: float
    phase: int
    # Whether it takes the scale-up link, or else the NIC.
    inside_node: bool = False
    step: LocalWork | None = None
    # How much of the scale-up link's rate it gets.
    share: float = 1.0
    # How much of its size a kernel has added to the payload.
    flags: int = 0


class KernelCall(NamedTuple):
    """A rank's part in a kernel."""

    kernel: Kernel
    # Its position in the group, and the host at each position.
    rank: int
    hosts: Sequence[int]
    # Added to the kernel's own numbers for its messages.
    first_number: int


@dataclass(slots=True)
class Task:
    """One rank's part in a phase. `after` holds positions among the host's tasks."""

    phase: int
    rank: int
    after: list[int]
    compute: float
    align: float = 0.0
    not_before: float = 0.0
    # Names its group of ranks, and what it asks of them. Empty if it only computes.
    communicator: str = ""
    signature: str = ""
    sends: list[Send] = field(default_factory=list)
    receives: list[int] = field(default_factory=list)
    # In place of those two: what makes them when given the rank, or a kernel.
    messages: Callable[[int], tuple[list[Send], list[int]]] | None = None
    kernel: KernelCall | None = None
    # For each of `after`, how long after its end `compute` can begin. None at all means 0.
    lags: Sequence[float] = ()
    # Whether it is only the computing that follows the rank's last phase.
    is_ending: bool = False
    # In place of any messages: a program that decides on them as it goes.
    live: LiveCall | None = None


@dataclass
class RankProgram:
    """What one host does in a run. `Layout` makes it, and the host's rank runner follows it."""

    tasks: list[Task] = field(default_factory=list)
    # What it forwards for the other GPUs of its node, whatever its own rank is doing.
    relays: list[Send] = field(default_factory=list)
    # The sender and number of each message that will come over the fabric.
    incoming: list[tuple[int, int]] = field(default_factory=list)
    # How many more will, made on demand, by their sender and job.
    expected: Counter[tuple[int, str]] = field(default_factory=Counter)
    # The size of each incoming one that it polls for, by number.
    polled: dict[int, int] = field(default_factory=dict)
    # The hosts that its NIC talks to.
    peers: set[int] = field(default_factory=set)
    # Those of them that it connects to only when a live rank first needs that.
    late_peers: set[int] = field(default_factory=set)
    # The job of each phase in which it has a task or a relay.
    jobs: dict[int, str] = field(default_factory=dict)
