"""P4Runtime updates. Each is decoded first, so that forwarding stops only for the change itself."""

from collections.abc import Callable
from functools import partial

from finsy.proto import p4i, p4r

from spraylab.base.entries import Count
from spraylab.switch.errors import RequestError
from spraylab.switch.p4runtime.codec import Codec
from spraylab.switch.p4runtime.externs import decode_rates, decode_replication
from spraylab.switch.pipeline import Pipeline, check_metering
from spraylab.switch.profiles import Profile
from spraylab.switch.tables import ActionSet, Group, Member, Table, Target

Change = Callable[[], object]

_INSERT, _MODIFY, _DELETE = p4r.Update.INSERT, p4r.Update.MODIFY, p4r.Update.DELETE
_VERBS: dict[int, str] = {_INSERT: "insert", _MODIFY: "modify", _DELETE: "delete"}


class Writer:
    """Turns updates into changes to one pipeline."""

    def __init__(self, codec: Codec, pipeline: Pipeline, digests: set[str]) -> None:
        """`digests` has the names of those that the controller has asked for."""
        self._digests = digests
        self._codec = codec
        self._pipeline = pipeline

    def prepare(self, update: p4r.Update) -> Change:
        """Decode and check an update. Calling the result carries it out."""
        verb, entity = update.type, update.entity
        if verb not in (_INSERT, _MODIFY, _DELETE):
            raise RequestError("an update is an insert, a modify or a delete")
        match entity.WhichOneof("entity"):
            case "table_entry" if entity.table_entry.is_default_action:
                return self._default(verb, entity.table_entry)
            case "table_entry":
                return self._entry(verb, entity.table_entry)
            case "action_profile_member":
                return self._member(verb, entity.action_profile_member)
            case "action_profile_group":
                return self._group(verb, entity.action_profile_group)
            case "counter_entry" | "direct_counter_entry" if verb != _MODIFY:
                raise RequestError("a counter can only be modified")
            case "counter_entry":
                return self._counter(entity.counter_entry)
            case "direct_counter_entry":
                direct = entity.direct_counter_entry
                return self._direct_counter(direct.table_entry, direct.data)
            case None:
                raise RequestError("the update has no entity", "UNKNOWN")
        return self._extern(verb, entity)

    def _extern(self, verb: int, entity: p4r.Entity) -> Change:
        pipeline = self._pipeline
        match entity.WhichOneof("entity"):
            case "packet_replication_engine_entry":
                entry = entity.packet_replication_engine_entry
                if entry.clone_session_entry.packet_length_bytes:
                    raise RequestError("a clone session cannot truncate", "UNIMPLEMENTED")
                return partial(pipeline.set_replicas, _VERBS[verb], *decode_replication(entry))
            case "meter_entry" | "direct_meter_entry" if verb != _MODIFY:
                raise RequestError("a meter can only be modified")
            case "meter_entry":
                meter = entity.meter_entry
                name = self._codec.meters.name(meter.meter_id)
                if not meter.HasField("index"):
                    raise RequestError(f"a write to {name} needs an index", "UNIMPLEMENTED")
                rates = decode_rates(meter.config) if meter.HasField("config") else None
                return partial(pipeline.set_meter, name, meter.index.index, rates)
            case "direct_meter_entry":
                direct, key = entity.direct_meter_entry, entity.direct_meter_entry.table_entry
                table = self._table(key)
                match = self._codec.decode_match(table.schema, key.match)
                rates = decode_rates(direct.config) if direct.HasField("config") else None
                return partial(pipeline.set_direct_meter, table, match, key.priority, rates)
            case "digest_entry":
                name = self._codec.digests.name(entity.digest_entry.digest_id)
                return partial(
                    self._digests.discard if verb == _DELETE else self._digests.add, name
                )
            case kind:
                raise RequestError(f"the embedded switch cannot write a {kind}", "UNIMPLEMENTED")

    def _table(self, message: p4r.TableEntry) -> Table:
        return self._pipeline.tables[self._codec.table(message.table_id).name]

    def _target(self, table: Table, message: p4r.TableEntry) -> Target:
        target = self._codec.decode_target(table.schema, message)
        if table.schema.profile:
            profile = self._pipeline.profiles[table.schema.profile]
            profile.check_exists(target, "INVALID_ARGUMENT")
            if isinstance(target, ActionSet):
                profile.check_weights([weight for _, weight in target.calls])
        return target

    def _default(self, verb: int, message: p4r.TableEntry) -> Change:
        table = self._table(message)
        if verb != _MODIFY or message.match or message.priority:
            raise RequestError("a default entry can only be modified, and has no key or priority")
        target = self._target(table, message) if message.HasField("action") else None
        return partial(table.set_default, target)

    def _entry(self, verb: int, message: p4r.TableEntry) -> Change:
        table = self._table(message)
        match = self._codec.decode_match(table.schema, message.match)
        if verb == _DELETE:
            return partial(table.delete, match, message.priority)
        if message.idle_timeout_ns:
            raise RequestError(f"{table.schema.name} has no idle timeout")
        rates = decode_rates(message.meter_config) if message.HasField("meter_config") else None
        check_metering(table, rates)
        target = self._target(table, message)
        has_count = message.HasField("counter_data")
        recount = self._direct_counter(message, message.counter_data) if has_count else None

        def change() -> None:
            (table.insert if verb == _INSERT else table.modify)(match, message.priority, target)
            if table.schema.meter:
                self._pipeline.set_direct_meter(table, match, message.priority, rates)
            if recount:
                recount()

        return change

    def _profile(self, id_: int) -> Profile:
        return self._pipeline.profiles[self._codec.profiles.name(id_)]

    def _member(self, verb: int, message: p4r.ActionProfileMember) -> Change:
        profile = self._profile(message.action_profile_id)
        if verb == _DELETE:
            return partial(profile.delete, Member(message.member_id))
        # Tables that share a profile have the same actions.
        call = self._codec.decode_call(profile.tables[0].schema, message.action)
        return partial(profile.set_member, message.member_id, call, verb == _INSERT)

    def _group(self, verb: int, message: p4r.ActionProfileGroup) -> Change:
        profile = self._profile(message.action_profile_id)
        if verb == _DELETE:
            return partial(profile.delete, Group(message.group_id))
        weights = {member.member_id: member.weight for member in message.members}
        if len(weights) < len(message.members):
            raise RequestError("a group lists a member twice", "ALREADY_EXISTS")
        return partial(profile.set_group, message.group_id, weights, verb == _INSERT)

    def _counter(self, message: p4r.CounterEntry) -> Change:
        name, count = self._codec.counters.name(message.counter_id), _count(message.data)
        if not message.HasField("index"):
            raise RequestError(f"a write to {name} needs an index", "UNIMPLEMENTED")
        unit = self._codec.counter_units[name]
        count = Count(
            0 if unit == p4i.CounterSpec.BYTES else count.packets,
            0 if unit == p4i.CounterSpec.PACKETS else count.bytes,
        )
        return partial(self._pipeline.write_counter, name, message.index.index, count)

    def _direct_counter(self, key: p4r.TableEntry, data: p4r.CounterData) -> Change:
        table, count = self._table(key), _count(data)
        if not table.schema.counter:
            raise RequestError(f"{table.schema.name} has no direct counter")
        match = self._codec.decode_match(table.schema, key.match)

        def change() -> None:
            table.entries[table.locate(match, key.priority)].count = count

        return change


def _count(data: p4r.CounterData) -> Count:
    if data.packet_count < 0 or data.byte_count < 0:
        raise RequestError("a count cannot be negative")
    return Count(data.packet_count, data.byte_count)
