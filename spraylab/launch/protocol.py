"""What a launched process and its driver say to each other, pickled over a socket."""

from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from spraylab.base import bundle
from spraylab.base.plugin_imports import is_users
from spraylab.host.live.calls import Collective, Contents, Group

# The process finds the socket at this descriptor, and these variables in its environment.
DESCRIPTOR = 9
PID = "SPRAYLAB_RANK_PID"
SEED = "SPRAYLAB_RANK_SEED"
STORES = "SPRAYLAB_STORES"
ERROR = "SPRAYLAB_ERROR_FILE"
# Set if the time that the process really takes matters.
IS_TIMED = "SPRAYLAB_IS_TIMED"


class Send(NamedTuple):
    """To a rank of the whole job."""

    peer: int
    tag: int
    contents: Contents


class Receive(NamedTuple):
    """From a rank of the whole job, or from any."""

    peer: int | None
    tag: int
    size: int


class Join(NamedTuple):
    """The rank has made a process group."""

    group: Group


class Start(NamedTuple):
    """Begin a call, whose number is how many came before it. There is no answer."""

    call: Collective | Send | Receive
    # The program's own file and line.
    where: str
    # The microseconds of CPU time since the process last asked for anything.
    cpu_us: float
    # Whether it was made together with the one before.
    is_batched: bool


class Wait(NamedTuple):
    """Answer with its `Outcome`, once this call has ended."""

    number: int
    cpu_us: float
    # If so, answer after one stretch of computing, with None if it has not.
    is_poll: bool


class Outcome(NamedTuple):
    """A call's result, with the rank that sent it if it is a receive."""

    contents: Sequence[Contents] = ()
    source: int | None = None


Request = Join | Start | Wait


def is_own_file(name: str) -> bool:
    """Whether a frame of the process's stack is the user's, and not a library's or ours."""
    path = Path(name)
    if path.is_relative_to(bundle.TRAFFIC):
        return True
    return is_users(path) and not path.is_relative_to(bundle.PACKAGE)
