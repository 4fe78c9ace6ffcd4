"""Dumps of PyTorch's flight recorder: each rank's latest calls, and which of them had finished."""

import re
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence

from spraylab.captures.model import POINT_TO_POINT, Dumps, Hints, Operation, Recorded, Trace
from spraylab.captures.pytorch.events import omission_of
from spraylab.captures.pytorch.flight_entries import PICKLE, Dump, Entry, read_dump
from spraylab.captures.pytorch.groups import Groups
from spraylab.captures.traces.dependencies import in_order
from spraylab.captures.traces.fields import check_count
from spraylab.captures.traces.left_out import LeftOut
from spraylab.captures.traces.rank_files import rank_in_name
from spraylab.formats.source import Source

_KEY = rb"pg_config|pg_status|collective_seq_id"
# Profiler traces have a `pg_config` too.
_JSON = re.compile(r'\s*\{(?=.*?"(pg_status|collective_seq_id)"\s*:)', re.DOTALL)
_WORLD = "default_pg"

_Members = Mapping[str, tuple[int, ...]]


def recognises(source: Source) -> bool:
    """Whether it has the recorder's keys."""
    if PICKLE.match(source.head):
        return bool(re.search(_KEY, source.head))
    return bool(_JSON.match(source.text_head))


def read(sources: Sequence[Source], hints: Hints) -> Trace:
    """A rank is known only by its file's name."""
    dumps = _by_rank(sources)
    members, guessed = _members(dumps)
    left_out = LeftOut()
    operations = {
        rank: in_order(_operations(dump, members, left_out)) for rank, dump in dumps.items()
    }
    assumed = [
        "ranks are taken from the file names",
        "a dump has no compute, so each call follows the last at once",
        *["a group whose ranks are not listed has those that called it"] * bool(guessed),
    ]
    entries = [entry for dump in dumps.values() for entry in dump.entries]
    calls = {rank: [_recorded(e, members) for e in dump.entries] for rank, dump in dumps.items()}
    return Trace(
        ranks=max(map(max, [dumps, *members.values()])) + 1,
        operations=operations,
        by_nccl=any(entry.name.startswith(("nccl:", "rccl:")) for entry in entries),
        assumed=(*assumed, *left_out.clauses()),
        left_out=left_out.totals(),
        details={"entries": len(entries), "unfinished": sum(not e.has_finished for e in entries)},
        dumps=Dumps(calls, members, guessed, _queued(dumps, members)),
    )


def _by_rank(sources: Sequence[Source]) -> dict[int, Dump]:
    dumps: dict[int, Dump] = {}
    names, groups, count = dict[int, str](), Groups(), 0
    for source in sources:
        rank = rank_in_name(source)
        if rank is None:
            raise source.error("a dump does not record its rank; put rank<N> in the file's name")
        if names.setdefault(rank, source.path.name) != source.path.name:
            raise source.error(f"it and {names[rank]} are both of rank {rank}; remove one")
        dumps[rank] = dump = read_dump(source, groups)
        with source.naming_errors():
            check_count(count := count + len(dump.entries))
        for name in {entry.group for entry in dump.entries}:
            if (listed := dump.groups[name][1]) and rank not in listed:
                raise source.error(
                    f"its name makes it rank {rank}, but it calls the group {name!r}, which has "
                    "no such rank; put rank<N> in each file's name"
                )
    if not count:
        raise sources[0].error(
            "no dump has any call; set TORCH_FR_BUFFER_SIZE=2000 before the job starts"
        )
    return dict(sorted(dumps.items()))


def _members(dumps: Mapping[int, Dump]) -> tuple[_Members, frozenset[str]]:
    """Each group's ranks, and the groups for which those are only the ones that called it."""
    listed: dict[str, tuple[int, ...]] = {}
    callers, worlds = defaultdict[str, list[int]](list), set[str]()
    for rank, dump in dumps.items():
        for name, (description, ranks) in dump.groups.items():
            if ranks:
                listed.setdefault(name, ranks)
            if description == _WORLD:
                worlds.add(name)
        for name in {entry.group for entry in dump.entries}:
            callers[name].append(rank)
    everyone = tuple(range(max(map(max, [dumps, *listed.values()])) + 1))
    known = dict.fromkeys(worlds, everyone) | listed
    guessed = frozenset(callers.keys() - known.keys())
    return {name: known.get(name) or tuple(own) for name, own in sorted(callers.items())}, guessed


def _peer(entry: Entry, members: _Members) -> int | None:
    group = members[entry.group]
    return group[entry.peer] if entry.peer is not None and entry.peer < len(group) else None


def _operations(dump: Dump, members: _Members, left_out: LeftOut) -> Iterator[Operation]:
    for entry in dump.entries:
        if entry.kind:
            group, peer = members[entry.group], _peer(entry, members)
            yield Operation(
                entry.kind, entry.size, entry.group, group, peer, sequence=entry.sequence
            )
        elif omission := omission_of(entry.name):
            left_out.add(omission)


def _recorded(entry: Entry, members: _Members) -> Recorded:
    kind = entry.kind or entry.name.rpartition(":")[2]
    peer = _peer(entry, members)
    state = entry.has_finished, entry.name.startswith("gloo:")
    return Recorded(kind, entry.size, entry.group, entry.sequence, peer, *state)


def _queued(dumps: Mapping[int, Dump], members: _Members) -> dict[tuple[int, str], int]:
    """A rank's status has only its own numbers for groups, so they are learnt from its peers."""
    numbers, sending = defaultdict[str, set[str]](set), set[str]()
    meanings: dict[tuple[int, str], str] = {}
    for rank, dump in dumps.items():
        for entry in dump.entries:
            meanings[rank, entry.local_group] = entry.group
            numbers[entry.group].add(entry.local_group)
            if entry.kind in POINT_TO_POINT:
                sending.add(entry.group)
    return {
        (rank, name): dumps[rank].queued[number]
        for name, (number, *others) in numbers.items()
        if not others and name not in sending
        for rank in members[name]
        if rank in dumps and dumps[rank].queued.get(number, -1) >= 0
        if meanings.get((rank, number), name) == name
    }
