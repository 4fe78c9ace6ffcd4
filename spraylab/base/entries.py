"""What a control plane writes to a switch, as plain values in the P4 program's own names."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Literal, NamedTuple


class Prefix(NamedTuple):
    """A longest-prefix match on a key's first `length` bits. The value's other bits must be 0."""

    value: int
    length: int


class Ternary(NamedTuple):
    """Matches where `key & mask == value`. An entry with one needs a priority of at least 1."""

    value: int
    mask: int


Match = int | Prefix | Ternary


class MeterRates(NamedTuple):
    """A packet is green within `rate` and `burst`, yellow within the peak's, and otherwise red.

    Each counts packets or bytes, as the meter does, and a rate is for each second of the switch's
    clock. Without a peak, nothing is yellow.
    """

    rate: int
    burst: int
    peak_rate: int | None = None
    peak_burst: int | None = None

    def in_full(self) -> tuple[int, int, int, int]:
        """With the peak filled in."""
        return self.rate, self.burst, self.peak_rate or self.rate, self.peak_burst or self.burst


@dataclass(frozen=True)
class TableEntry:
    """One entry of a P4 table: when its keys match, the switch calls `action` with `params`.

    Names are the P4 program's own, in full. A match is a number, a `Prefix` or a `Ternary`. A key
    left out of `match` is a wildcard, unless it is an exact one. The higher priority wins.

        TableEntry(
            "Ingress.srv6.routes",
            {"destination": sid_prefix(topology, neighbour)},
            "Ingress.srv6.forward",
            {"port": 3},
        )
    """

    table: str
    match: Mapping[str, Match]
    action: str
    params: Mapping[str, int] = field(default_factory=dict)
    priority: int = 0
    # For a table with a direct meter.
    meter: MeterRates | None = None


@dataclass(frozen=True)
class MulticastGroup:
    """A packet whose `mcast_grp` is `id` is copied to each of `ports`.

    A copy's `egress_rid` is its place in that list, from 0. A port may be there twice.
    """

    id: int
    ports: Sequence[int]


@dataclass(frozen=True)
class CloneSession:
    """P4's `clone` with the session `id`, from 1, sends a copy to each of `ports`."""

    id: int
    ports: Sequence[int]


@dataclass(frozen=True)
class MeterEntry:
    """Sets one cell of a P4 meter. Its other fields are those of `MeterRates`."""

    meter: str
    index: int
    rate: int
    burst: int
    peak_rate: int | None = None
    peak_burst: int | None = None

    @property
    def rates(self) -> MeterRates:
        """The same figures, without the cell."""
        return MeterRates(self.rate, self.burst, self.peak_rate, self.peak_burst)


Entry = TableEntry | MulticastGroup | CloneSession | MeterEntry


def entry_key(entry: Entry) -> tuple[object, ...]:
    """Two entries with the same key cannot both be in a switch."""
    if isinstance(entry, TableEntry):
        return entry.table, tuple(sorted(entry.match.items())), entry.priority
    return (entry.meter, entry.index) if isinstance(entry, MeterEntry) else (type(entry), entry.id)


def describe_entry(entry: Entry) -> str:
    """For a message about it."""
    return f"{dict(entry.match)} in {entry.table}" if isinstance(entry, TableEntry) else repr(entry)


class Digest(NamedTuple):
    """What P4's `digest` sends to the controller: its struct's name, and its fields' values."""

    name: str
    values: tuple[int, ...]


class Update(NamedTuple):
    """A change to a switch. A table entry's match and priority say which to modify or delete."""

    verb: Literal["insert", "modify", "delete"]
    entry: Entry


class Count(NamedTuple):
    """One cell of a P4 counter."""

    packets: int
    bytes: int
