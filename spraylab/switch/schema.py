"""What a control plane sees of a program: its tables, counters, meters and registers."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import lru_cache
from typing import NamedTuple, TypeVar

from spraylab.base.entries import Match, Prefix, Ternary
from spraylab.base.errors import suggest
from spraylab.switch.errors import RequestError, Status, UnsupportedFeatureError
from spraylab.switch.p4.document import MAX_WIDTH, Json, by_name, natural
from spraylab.switch.p4.requests import METER_CELLS, meter_register

# The position of the action that does nothing, where a table has no default.
NO_ACTION = (1 << 32) - 1

_T = TypeVar("_T")


def find(known: Mapping[str, _T], name: str, what: str, status: Status = "INVALID_ARGUMENT") -> _T:
    """What a name refers to, or a RequestError that suggests the nearest name."""
    if name not in known:
        hint = suggest(name, known) if known else "there is none"
        raise RequestError(f"{name!r} is not {what}; {hint}", status)
    return known[name]


class Range(NamedTuple):
    """A range match, with both ends included."""

    low: int
    high: int


Matches = Mapping[str, Match | Range]


class ActionCall(NamedTuple):
    """An action, and its arguments in the order of its parameters."""

    action: str
    arguments: tuple[int, ...]


# A large fabric repeats a few calls very often. Sharing them spares memory and the collector.
_shared_call = lru_cache(maxsize=4096)(ActionCall)


class Key(NamedTuple):
    """One of a table's keys: its match kind and its bits."""

    kind: str
    width: int


class ActionSchema(NamedTuple):
    """One action of one table."""

    name: str
    id: int
    position: int  # among its table's actions
    params: dict[str, int]  # widths
    is_metered: bool = False  # then it also gets its entry's cell of the table's direct meter

    @property
    def widths(self) -> tuple[int, ...]:
        """Of all its arguments."""
        return (*self.params.values(), *[32] * self.is_metered)


class ArraySchema(NamedTuple):
    """A counter or register. Only a register has a width."""

    number: int
    size: int
    width: int = 0


class MeterSchema(NamedTuple):
    """A meter. A direct one has a cell for each entry of its table."""

    size: int
    counts_bytes: bool
    is_direct: bool


class ConstantEntry(NamedTuple):
    """An entry written in the P4 source."""

    match: Matches
    priority: int
    call: ActionCall


@dataclass(frozen=True)
class TableSchema:
    """A table's keys, actions and limits."""

    name: str
    number: int
    size: int
    keys: dict[str, Key]
    key_width: int  # of all the keys together
    actions: dict[str, ActionSchema]
    default: ActionCall | None
    default_is_constant: bool
    constant_entries: list[ConstantEntry]
    profile: str | None
    counter: str | None
    has_priorities: bool
    meter: str | None = None

    def call(self, action: str, params: Mapping[str, int]) -> ActionCall:
        """A call of one of its actions, with checked arguments."""
        known = self.actions.get(action) or find(self.actions, action, f"an action of {self.name}")
        widths = known.params
        if params.keys() != widths.keys():
            for name in params:
                find(widths, name, f"a parameter of {action}")
            missing = [name for name in widths if name not in params]
            raise RequestError(f"{action} needs a value for {', '.join(missing)}")
        arguments = []
        for name, width in widths.items():
            value = params[name]
            if type(value) is not int or value >> width:  # spares most values a call
                check_width(value, width, name)
            arguments.append(value)
        return _shared_call(known.name, tuple(arguments))


def check_width(value: int, width: int, name: str) -> None:
    """Raise RequestError unless the value is unsigned and fits."""
    if not isinstance(value, int) or value < 0 or value >> width:
        raise RequestError(f"{value!r} does not fit the {width} bits of {name}")


class Schema:
    """A program's tables, profiles, counters and registers, by name."""

    def __init__(self, program: Json) -> None:
        self.tables: dict[str, TableSchema] = {}
        profiles = (spec for p in program["pipelines"] for spec in p.get("action_profiles", []))
        self.profiles = {spec["name"]: natural(spec["max_size"]) for spec in profiles}  # sizes
        for name, spec in by_name(t for p in program["pipelines"] for t in p["tables"]).items():
            if not _is_fixed_call(spec):
                self.tables[name] = _table(program, spec, len(self.tables))
        indexed = [spec for spec in program.get("counter_arrays", []) if not spec["is_direct"]]
        self.counters = {
            spec["name"]: ArraySchema(number, natural(spec["size"]))
            for number, spec in enumerate(by_name(indexed).values())
        }
        self.registers = {
            spec["name"]: ArraySchema(
                number, natural(spec["size"]), natural(spec["bitwidth"], MAX_WIDTH)
            )
            for number, spec in enumerate(by_name(program.get("register_arrays", [])).values())
        }
        self.meters = {
            name: MeterSchema(
                self.tables[spec["binding"]].size if spec["is_direct"] else natural(spec["size"]),
                spec["type"] == "bytes",
                bool(spec["is_direct"]),
            )
            for name, spec in by_name(program.get("meter_arrays", [])).items()
        }
        for name, meter in self.meters.items():
            self.add_register(meter_register(name), METER_CELLS * meter.size, 64)
        # Each one's name and how many values it has, by its number.
        self.digests: dict[int, tuple[str, int]] = {
            natural(spec["id"]): (spec["name"], len(spec["elements"]))
            for spec in program.get("learn_lists", [])
        }

    def add_register(self, name: str, size: int, width: int) -> ArraySchema:
        """One for the translator's own use."""
        if name in self.registers:
            raise ValueError(f"the name {name!r} is used twice")
        self.registers[name] = ArraySchema(len(self.registers), size, width)
        return self.registers[name]


def _is_fixed_call(table: Json) -> bool:
    """p4c wraps each run of statements in a table that has no key and cannot change."""
    return not table["key"] and bool(table.get("default_entry", {}).get("action_entry_const"))


def _table(program: Json, spec: Json, number: int) -> TableSchema:
    if spec.get("support_timeout"):
        raise UnsupportedFeatureError(f"idle timeouts ({spec['name']})")
    keys, meter = _keys(program, spec), spec.get("direct_meters")
    if meter and spec.get("action_profile"):
        raise UnsupportedFeatureError(f"a direct meter with an action profile ({spec['name']})")
    by_id = {action["id"]: action for action in program["actions"]}
    actions = {}
    for position, id_ in enumerate(spec["action_ids"]):
        name, data = by_id[id_]["name"], by_id[id_]["runtime_data"]
        params = {param["name"]: natural(param["bitwidth"], MAX_WIDTH) for param in data}
        actions[name] = ActionSchema(name, id_, position, params, bool(meter))

    def call(entry: Json) -> ActionCall:
        action = actions[by_id[entry["action_id"]]["name"]]
        values = zip(entry["action_data"], action.params.values(), strict=True)
        return ActionCall(
            action.name, tuple(int(digits, 16) % (1 << width) for digits, width in values)
        )

    has_priorities = any(key.kind in ("ternary", "optional", "range") for key in keys.values())
    # In the JSON the lowest priority wins; in P4Runtime, and here, the highest.
    ranked = sorted(spec.get("entries", []), key=lambda entry: entry.get("priority", 0))
    entries = [
        ConstantEntry(
            dict(zip(keys, map(_constant_match, entry["match_key"], keys.values()), strict=True)),
            len(ranked) - rank if has_priorities else 0,
            call(entry["action_entry"]),
        )
        for rank, entry in enumerate(ranked)
    ]
    default = spec.get("default_entry")
    counters = program.get("counter_arrays", [])
    return TableSchema(
        name=spec["name"],
        number=number,
        size=natural(spec["max_size"]),
        keys=keys,
        key_width=sum(key.width for key in keys.values()),
        actions=actions,
        default=call(default) if default else None,
        default_is_constant=bool(default and default.get("action_const")),
        constant_entries=entries,
        profile=spec.get("action_profile"),
        counter=next((c["name"] for c in counters if c.get("binding") == spec["name"]), None),
        has_priorities=has_priorities,
        meter=meter,
    )


def _keys(program: Json, table: Json) -> dict[str, Key]:
    types = {spec["name"]: spec["fields"] for spec in program["header_types"]}
    fields = {spec["name"]: types[spec["header_type"]] for spec in program["headers"]}
    keys = {}
    for spec in table["key"]:
        if spec["match_type"] not in ("exact", "lpm", "ternary", "optional", "range"):
            raise UnsupportedFeatureError(f"the match kind {spec['match_type']!r}")
        header, field = spec["target"]
        widths = {"$valid$": 1} | {name: width for name, width, *_ in fields[header]}
        if widths[field] == "*":
            raise UnsupportedFeatureError(f"varbit fields ({header}.{field})")
        name = spec.get("name", f"{header}.{field}")
        if name in keys:
            raise UnsupportedFeatureError(f"two keys named {name!r} in {table['name']}")
        keys[name] = Key(spec["match_type"], natural(widths[field], MAX_WIDTH))
    return keys


def _constant_match(spec: Json, key: Key) -> Match | Range:
    def number(name: str) -> int:
        return int(spec[name], 16) % (1 << key.width)

    if "start" in spec:
        return Range(number("start"), number("end"))
    if "mask" in spec:
        return Ternary(number("key") & number("mask"), number("mask"))
    if "prefix_length" in spec:
        ignored = key.width - natural(spec["prefix_length"], key.width)
        return Prefix(number("key") >> ignored << ignored, spec["prefix_length"])
    return number("key")
