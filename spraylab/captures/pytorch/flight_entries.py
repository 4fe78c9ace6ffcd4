"""One rank's dump from PyTorch's flight recorder, as a pickle or as JSON."""

import json
import re
from collections import defaultdict
from typing import Any, NamedTuple

from spraylab.captures.model import MAX_RANKS, POINT_TO_POINT, OperationKind
from spraylab.captures.pytorch.events import kind_of
from spraylab.captures.pytorch.groups import Groups
from spraylab.captures.pytorch.kineto_arguments import element_bytes, elements
from spraylab.captures.traces.fields import label, listed, mapping, present, text, whole
from spraylab.formats import plain_pickle
from spraylab.formats.source import ContentError, Source

PICKLE = re.compile(rb"\x80[\x02-\x05]")
_MAX_BYTES = 2**28
_MAX_NAME = 200
_PEER = re.compile(r" [0-9]+(?:->|<-)([0-9]{1,9})$")


class Entry(NamedTuple):
    """One call. `kind` is None if it is unknown, and `peer` is a position in the group."""

    name: str
    kind: OperationKind | None
    group: str
    sequence: int
    size: int
    peer: int | None
    has_finished: bool
    # The rank's own number for the group.
    local_group: str


class Dump(NamedTuple):
    """All that is used of one file."""

    entries: list[Entry]
    # By name: each group's description, and its ranks if they are listed.
    groups: dict[str, tuple[str, tuple[int, ...] | None]]
    # By the rank's own number for a group, the last call that it queued there.
    queued: dict[str, int]


def read_dump(source: Source, known: Groups) -> Dump:
    """Raises SpraylabError if it is damaged."""
    with source.naming_errors():
        content, length = _content(source)
        groups: dict[str, tuple[str, tuple[int, ...] | None]] = {}
        for name, own in mapping(content.get("pg_config", {}), "`pg_config`").items():
            config = mapping(own, "a process group")
            description = text(config.get("desc", ""), "a group's `desc`")
            groups[name] = description, known.written(config.get("ranks"), None)
        queued, completed = {}, {}
        for number, own in mapping(content.get("pg_status", {}), "`pg_status`").items():
            queued[number], completed[number] = (
                whole(mapping(own, "a status").get(f"last_{key}_collective", -1), key, least=-1)
                for key in ("enqueued", "completed")
            )
        entries = _Entries(groups, length).read(listed(content.get("entries", []), "`entries`"))
        return Dump(_settled(entries, queued, completed), groups, queued)


def _content(source: Source) -> tuple[dict[str, Any], int]:
    if PICKLE.match(source.head):
        with source.open() as stream:
            data = stream.read(_MAX_BYTES + 1)
        if len(data) > _MAX_BYTES:
            raise ContentError(f"larger than a dump's limit of {_MAX_BYTES // 2**20} MiB")
        return present(plain_pickle.load(data), "the dump"), len(data)
    written = source.text(_MAX_BYTES)
    try:
        content = json.loads(written)
    except (ValueError, RecursionError):
        raise ContentError(
            "its JSON is damaged or cut short; copy it again, or move it away"
        ) from None
    return present(content, "the dump"), len(written)


class _Entries:
    def __init__(self, groups: dict[str, tuple[str, tuple[int, ...] | None]], length: int) -> None:
        self._groups = groups
        # A pickle can name one list many times, so its size alone does not bound the work.
        self._budget = 8 * length

    def read(self, items: list[Any]) -> list[Entry]:
        entries: list[Entry] = []
        for item in items:
            entry = self._entry(mapping(item, "an entry"))
            if not entry.name.endswith(":coalesced"):
                entries.append(entry)
                continue
            # The calls of a batch come first, and only this entry follows their progress.
            at = len(entries)
            while at and entries[at - 1][2:4] == entry[2:4] and self._spend(1):
                at -= 1
                entries[at] = entries[at]._replace(has_finished=entry.has_finished)
            if at == len(entries):
                entries.append(entry)
        return entries

    def _spend(self, work: int) -> bool:
        self._budget -= work
        if self._budget < 0:
            raise ContentError("it repeats its own contents far more than any real dump")
        return True

    def _entry(self, item: dict[str, Any]) -> Entry:
        name = text(item.get("profiling_name"), "`profiling_name`")[:_MAX_NAME]
        group = listed(item.get("process_group"), "`process_group`")
        if len(group) != 2:
            raise ContentError("an entry's `process_group` is not a name and a description")
        group_name, kind = label(group[0], "a group's name"), kind_of(name)
        self._groups.setdefault(group_name, (text(group[1], "a group's description"), None))
        is_p2p = kind in POINT_TO_POINT or item.get("is_p2p") is True
        key = "p2p_seq_id" if is_p2p else "collective_seq_id"
        peer = _PEER.search(name)
        # Gloo has no events to follow, and retires a call when it ends.
        is_over = name.startswith("gloo:") and item.get("retired") is True
        return Entry(
            name,
            kind,
            group_name,
            whole(item.get(key, item.get("seq_id")), f"`{key}`"),
            0 if kind == "barrier" else self._input_bytes(item),
            peer and whole(peer[1], "a peer", MAX_RANKS - 1),
            is_over or item.get("state") == "completed",
            label(item.get("pg_id", ""), "`pg_id`"),
        )

    def _input_bytes(self, item: dict[str, Any]) -> int:
        shapes = listed(item.get("input_sizes", []), "`input_sizes`")
        types = listed(item.get("input_dtypes", []), "`input_dtypes`")
        if len(types) != len(shapes):
            raise ContentError("an entry lacks one of `input_dtypes` for each of `input_sizes`")
        size = 0
        for shape, name in zip(shapes, types, strict=True):
            self._spend(len(listed(shape, "a shape")) + len(text(name, "an element type")))
            size += elements(shape) * element_bytes(name)
        return whole(size, "a call's size")


def _settled(entries: list[Entry], queued: dict[str, int], done: dict[str, int]) -> list[Entry]:
    """A dump of only active calls keeps those of a finished batch, but the status shows its end."""
    series = defaultdict[str, set[bool]](set)
    for entry in entries:
        series[entry.group].add(entry.kind in POINT_TO_POINT)

    def has_finished(entry: Entry) -> bool:
        last, completed = queued.get(entry.local_group, -1), done.get(entry.local_group, -1)
        # Sends are numbered apart from collectives, and those to different peers end in any order.
        is_sure = completed == last or entry.kind not in POINT_TO_POINT
        is_one_series = len(series[entry.group]) == 1 and entry.name.startswith("nccl:")
        return is_sure and is_one_series and entry.sequence <= completed <= last

    return [own._replace(has_finished=own.has_finished or has_finished(own)) for own in entries]
