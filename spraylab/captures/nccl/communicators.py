"""Works out the job's ranks and groups from the communicators in NCCL logs."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import groupby
from typing import NamedTuple

from spraylab.base.errors import SpraylabError
from spraylab.base.grouping import grouped
from spraylab.captures.model import MAX_RANKS
from spraylab.formats.source import Source

SETTINGS = "NCCL_DEBUG=INFO and NCCL_DEBUG_SUBSYS=INIT,COLL"


class Device(NamedTuple):
    """One GPU as one process uses it, which is what a rank is."""

    host: str
    gpu: int
    process: int


@dataclass(eq=False)
class Handle:
    """One rank's end of a communicator."""

    source: Source
    line: int
    device: Device
    address: str
    size: int
    position: int | None
    # Alike at all ends of the communicator; None if its `Init COMPLETE` line is missing.
    communicator: str | None
    # The lines of its calls, and how many of those are no send or receive.
    lines: int = 0
    collectives: int = 0
    # Launches that its opCount shows, but that have no line.
    unlogged: int = 0
    channels: int | None = None

    def error(self, message: str) -> SpraylabError:
        """An error that points to the line where this handle first appears."""
        return self.source.error(message, self.line)


class Membership(NamedTuple):
    """A handle's global rank, and its communicator's name and ranks; None for all ranks."""

    rank: int
    group_name: str
    group: tuple[int, ...] | None


class LoggedJob(NamedTuple):
    """The job that the logs show. `assumed` and `obstacle` are as in `Trace`."""

    ranks: int
    memberships: dict[Handle, Membership]
    assumed: list[str]
    obstacle: str | None = None


def place(handles: Sequence[Handle]) -> LoggedJob:
    """Gives every handle that was used its global rank and group."""
    if any(handle.communicator is None for handle in handles):
        return _place_without_init(handles)
    communicators = grouped((handle.communicator or "", handle) for handle in handles)
    _check_one_job(list(communicators.values()))
    ranks, rank_of, assumed = _number(handles, communicators)
    memberships: dict[Handle, Membership] = {}
    obstacle = None
    for number, ends in enumerate(communicators.values()):
        if not (used := [handle for handle in ends if handle.lines]):
            continue
        group = None
        if _is_one(ends):
            group = _group({handle.position: handle for handle in ends}, ranks, rank_of)
        else:
            obstacle = obstacle or (
                f"the communicator at {used[0].source.path.name}:{used[0].line} cannot be told "
                "from another, so its members are unknown: the logs are of different jobs, or of "
                "an NCCL too old to name each communicator; log with NCCL 2.24 or later"
            )
        memberships |= {h: Membership(rank_of[h.device], str(number), group) for h in used}
    return LoggedJob(ranks, memberships, assumed, obstacle)


def gpus_per_node(hosts: Sequence[str]) -> int | None:
    """How many ranks each host has, if all have as many, in a row. `hosts` has each rank's."""
    blocks = [len(list(block)) for _, block in groupby(hosts)]
    return blocks[0] if len(set(blocks)) == 1 and len(blocks) == len(set(hosts)) else None


def _is_one(ends: Sequence[Handle]) -> bool:
    """Whether handles that log alike can all be of one communicator."""
    return len({handle.position for handle in ends}) == len(ends)


def _number(
    handles: Sequence[Handle], communicators: dict[str, list[Handle]]
) -> tuple[int, dict[Device, int], list[str]]:
    devices = sorted({handle.device for handle in handles})
    largest = max(handles, key=lambda handle: handle.size)
    world = communicators[largest.communicator or ""]
    rank_of = {handle.device: handle.position or 0 for handle in world}
    if _is_one(world) and len(rank_of) == len(devices):
        return largest.size, rank_of, []
    if len(devices) > MAX_RANKS:
        raise largest.error(f"the job has over {MAX_RANKS} ranks")
    clause = "no communicator spans the job, so ranks are numbered by host and GPU"
    return len(devices), {device: rank for rank, device in enumerate(devices)}, [clause]


def _group(
    ends: dict[int | None, Handle], ranks: int, rank_of: dict[Device, int]
) -> tuple[int, ...] | None:
    first = next(iter(ends.values()))
    if first.size == ranks and all(rank_of[h.device] == at for at, h in ends.items()):
        return None
    if len(ends) < first.size:
        raise first.error(
            f"only {len(ends)} of this communicator's {first.size} ranks are in the logs, so its "
            "members are unknown; give the logs of all ranks"
        )
    group = tuple(rank_of[ends[position].device] for position in range(first.size))
    if len(set(group)) < len(group):
        raise first.error("this communicator has two ranks on one GPU of one process")
    return group


def _check_one_job(communicators: Sequence[Sequence[Handle]]) -> None:
    joined = grouped((h.device, number) for number, ends in enumerate(communicators) for h in ends)
    reached, pending = {0}, [0]
    while pending:
        for handle in communicators[pending.pop()]:
            new = set(joined.pop(handle.device, ())) - reached
            reached |= new
            pending += new
    for number, ends in enumerate(communicators):
        if number not in reached:
            first = communicators[0][0]
            raise ends[0].error(
                f"this process shares no communicator with the one at {first.source.path.name}:"
                f"{first.line}, so they are of different jobs; keep each job's log apart"
            )


def _place_without_init(handles: Sequence[Handle]) -> LoggedJob:
    """Possible only if there is one communicator."""
    ranks = handles[0].size
    stated = all(handle.position is not None for handle in handles)
    distinct = {h.position if stated else (h.device.host, h.device.process) for h in handles}
    if (
        len(distinct) < len(handles)
        or len(handles) > ranks
        or any(handle.size != ranks or handle.communicator is not None for handle in handles)
    ):
        unknown = next(handle for handle in handles if handle.communicator is None)
        raise unknown.error(
            f"no `Init COMPLETE` line says which rank comm {unknown.address} is; "
            f"log the job from its start with {SETTINGS}"
        )
    ordered = sorted(handles, key=lambda handle: handle.device)
    memberships = {
        handle: Membership((handle.position or 0) if stated else number, "0", None)
        for number, handle in enumerate(ordered)
    }
    clause = "with no `Init COMPLETE` lines, all calls are taken to be on one communicator"
    assumed = [clause] if stated else [clause, "ranks are numbered by host and GPU"]
    return LoggedJob(ranks, memberships, assumed)
