"""Between P4Runtime's messages, which use ids, and plain values, which use names."""

from collections.abc import Iterable
from typing import Any, TypeVar

from finsy.proto import p4i, p4r

from spraylab.base.entries import Match, Prefix, Ternary
from spraylab.switch.errors import ProgramError, RequestError
from spraylab.switch.patterns import value_and_mask
from spraylab.switch.schema import ActionCall, Key, Matches, Range, Schema, TableSchema
from spraylab.switch.tables import ActionSet, Group, Member, Target

_T = TypeVar("_T")


class Ids:
    """The ids of one kind of thing."""

    def __init__(self, what: str, items: Iterable[Any]) -> None:
        """Each item is a part of a P4Info that has an `id` and a `name`."""
        self._what = what
        self._names: dict[int, str] = {item.id: item.name for item in items}
        self.of = {name: id_ for id_, name in self._names.items()}

    def name(self, id_: int) -> str:
        """The name behind an id, or a RequestError."""
        if id_ not in self._names:
            raise RequestError(f"{id_} is not the id of {self._what}")
        return self._names[id_]

    def select(self, id_: int) -> list[str]:
        """In a read, 0 stands for all of them."""
        return [self.name(id_)] if id_ else list(self.of)


class Codec:
    """Converts between one program's P4Runtime messages and plain values."""

    def __init__(self, p4info: p4i.P4Info, schema: Schema) -> None:
        self.schema = schema
        self.tables = Ids("a table", (t.preamble for t in p4info.tables))
        self.counters = Ids("a counter", (c.preamble for c in p4info.counters))
        self.counter_units = {c.preamble.name: c.spec.unit for c in p4info.counters}
        self.meters = Ids("a meter", (m.preamble for m in p4info.meters))
        self.digests = Ids("a digest", (d.preamble for d in p4info.digests))
        self.profiles = Ids("a profile", (p.preamble for p in p4info.action_profiles))
        self._actions = Ids("an action", (a.preamble for a in p4info.actions))
        self._keys = {t.preamble.name: Ids("a key", t.match_fields) for t in p4info.tables}
        self._params = {a.preamble.name: Ids("a parameter", a.params) for a in p4info.actions}
        self._scopes = {
            (table.preamble.name, self._actions.name(ref.id)): ref.scope
            for table in p4info.tables
            for ref in table.action_refs
        }
        self._optional = {
            (table.preamble.name, key.name)
            for table in p4info.tables
            for key in table.match_fields
            if key.match_type == p4i.MatchField.OPTIONAL
        }
        self._check_agreement()

    def _key(self, table: TableSchema, name: str) -> Key:
        """The JSON calls an optional key ternary."""
        key = table.keys[name]
        return key._replace(kind="optional") if (table.name, name) in self._optional else key

    def _check_agreement(self) -> None:
        unknown = self.counters.of.keys() - self.schema.counters.keys()
        unknown |= self.profiles.of.keys() - self.schema.profiles.keys()
        for name, keys in self._keys.items():
            table = self.schema.tables.get(name)
            if (table.keys.keys() if table else set()) != keys.of.keys():
                unknown.add(name)
        if unknown:
            raise ProgramError(f"the P4Info and the JSON disagree on {', '.join(sorted(unknown))}")

    def table(self, id_: int) -> TableSchema:
        """The table with an id."""
        name = self.tables.name(id_)
        if name not in self.schema.tables:
            raise RequestError(f"{name} has no key and a constant action", "PERMISSION_DENIED")
        return self.schema.tables[name]

    def decode_match(self, table: TableSchema, fields: Iterable[p4r.FieldMatch]) -> Matches:
        """An entry's keys, by name."""
        names = self._keys[table.name]
        named = [(names.name(field.field_id), field) for field in fields]
        return _unique([(name, _decode_key(name, self._key(table, name), f)) for name, f in named])

    def encode_key(self, table: TableSchema, match: Matches, priority: int) -> p4r.TableEntry:
        """An entry with no action yet. P4Runtime writes a wildcard by leaving its key out."""
        entry = p4r.TableEntry(table_id=self.tables.of[table.name], priority=priority)
        for name in table.keys:
            key = self._key(table, name)
            if name in match and (field := _encode_key(name, key, match[name])) is not None:
                field.field_id = self._keys[table.name].of[name]
                entry.match.append(field)
        return entry

    def decode_call(self, table: TableSchema, action: p4r.Action) -> ActionCall:
        """An action and its checked arguments."""
        name = self._actions.name(action.action_id)
        params = [(self._params[name].name(p.param_id), to_number(p.value)) for p in action.params]
        return table.call(name, _unique(params))

    def encode_call(self, table: TableSchema, call: ActionCall) -> p4r.Action:
        """An action as a message."""
        action = p4r.Action(action_id=self._actions.of[call.action])
        for name, value in zip(table.actions[call.action].params, call.arguments, strict=True):
            action.params.add(param_id=self._params[call.action].of[name], value=to_bytes(value))
        return action

    def decode_target(self, table: TableSchema, entry: p4r.TableEntry) -> Target:
        """What an entry does: a call, or part of an action profile."""
        action, kind = entry.action, entry.action.WhichOneof("type")
        if kind is None:
            raise RequestError(f"an entry of {table.name} needs an action")
        if (kind == "action") == bool(table.profile):
            raise RequestError(f"an entry of {table.name} cannot hold an {kind}")
        if kind == "action_profile_member_id":
            return Member(action.action_profile_member_id)
        if kind == "action_profile_group_id":
            return Group(action.action_profile_group_id)
        if kind == "action_profile_action_set":
            items = action.action_profile_action_set.action_profile_actions
            return ActionSet(tuple((self.decode_call(table, i.action), i.weight) for i in items))
        call = self.decode_call(table, action.action)
        self._check_scope(table, call, entry.is_default_action)
        return call

    def _check_scope(self, table: TableSchema, call: ActionCall, is_default: bool) -> None:
        """Only the P4Info knows of @defaultonly and @tableonly."""
        barred = p4i.ActionRef.TABLE_ONLY if is_default else p4i.ActionRef.DEFAULT_ONLY
        if self._scopes.get((table.name, call.action)) == barred:
            role = "the default" if is_default else "in an entry"
            message = f"{call.action} may not be {role} of {table.name}"
            raise RequestError(message, "PERMISSION_DENIED")

    def encode_target(self, table: TableSchema, target: Target) -> p4r.TableAction:
        """What an entry does, as a message."""
        if isinstance(target, ActionCall):
            return p4r.TableAction(action=self.encode_call(table, target))
        if isinstance(target, Member):
            return p4r.TableAction(action_profile_member_id=target.id)
        if isinstance(target, Group):
            return p4r.TableAction(action_profile_group_id=target.id)
        action = p4r.TableAction()
        for call, weight in target.calls:
            action.action_profile_action_set.action_profile_actions.add(
                action=self.encode_call(table, call), weight=weight
            )
        return action


def _unique(pairs: list[tuple[str, _T]]) -> dict[str, _T]:
    if len(dict(pairs)) < len(pairs):
        raise RequestError(f"one of {', '.join(dict(pairs))} is given twice")
    return dict(pairs)


def to_number(data: bytes) -> int:
    """From one of P4Runtime's byte strings."""
    return int.from_bytes(data, "big")


def to_bytes(value: int) -> bytes:
    """As P4Runtime writes a number: with no leading zeros."""
    return value.to_bytes((value.bit_length() + 7) // 8 or 1, "big")


def _decode_key(name: str, key: Key, field: p4r.FieldMatch) -> Match | Range:
    kind = field.WhichOneof("field_match_type")
    given: Match | Range
    if kind != key.kind:
        raise RequestError(f"{name} is matched as {key.kind}, not as {kind}")
    if kind == "lpm":
        given = Prefix(to_number(field.lpm.value), field.lpm.prefix_len)
    elif kind == "ternary":
        given = Ternary(to_number(field.ternary.value), to_number(field.ternary.mask))
    elif kind == "range":
        given = Range(to_number(field.range.low), to_number(field.range.high))
    else:
        return to_number(field.exact.value if kind == "exact" else field.optional.value)
    if _is_wildcard(name, key, given):
        raise RequestError(f"to match any value of {name}, leave it out of the entry")
    return given


def _is_wildcard(name: str, key: Key, given: Match | Range) -> bool:
    if isinstance(given, Range):
        return given == (0, (1 << key.width) - 1)
    return value_and_mask(name, key, given)[1] == 0


def _encode_key(name: str, key: Key, given: Match | Range) -> p4r.FieldMatch | None:
    if _is_wildcard(name, key, given):
        return None
    field = p4r.FieldMatch()
    if key.kind == "range":
        low, high = (given, given) if isinstance(given, int) else given
        field.range.low, field.range.high = to_bytes(low), to_bytes(high)
        return field
    value, mask = value_and_mask(name, key, given)
    if key.kind == "lpm":
        field.lpm.value, field.lpm.prefix_len = to_bytes(value), mask.bit_count()
    elif key.kind == "ternary":
        field.ternary.value, field.ternary.mask = to_bytes(value), to_bytes(mask)
    else:
        (field.optional if key.kind == "optional" else field.exact).value = to_bytes(value)
    return field
