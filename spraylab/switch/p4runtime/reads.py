"""P4Runtime reads. An id of 0, or an absent key or index, is a wildcard."""

from collections.abc import Iterator, Mapping

from finsy.proto import p4r

from spraylab.switch.errors import RequestError
from spraylab.switch.p4runtime.codec import Codec
from spraylab.switch.p4runtime.externs import decode_replication, meter_config, replication_entity
from spraylab.switch.patterns import pattern_of
from spraylab.switch.pipeline import Pipeline
from spraylab.switch.tables import Entry, Table


class Reader:
    """Builds one response. Its counters come from one copy, so that they agree with each other."""

    def __init__(self, codec: Codec, pipeline: Pipeline, counts: Mapping[str, memoryview]) -> None:
        self.response = p4r.ReadResponse()
        self._add = self.response.entities.add
        self._codec = codec
        self._pipeline = pipeline
        self._counts = counts

    def read(self, entity: p4r.Entity) -> None:
        """Add all that one query asks for to the response."""
        match entity.WhichOneof("entity"):
            case "counter_entry":
                self._counters(entity.counter_entry)
            case "table_entry" if entity.table_entry.is_default_action:
                self._defaults(entity.table_entry)
            case "table_entry":
                self._entries(entity.table_entry)
            case "direct_counter_entry":
                self._direct_counters(entity.direct_counter_entry.table_entry)
            case "action_profile_member":
                self._members(entity.action_profile_member)
            case "action_profile_group":
                self._groups(entity.action_profile_group)
            case None:
                raise RequestError("the read names no entity", "UNKNOWN")
            case _:
                self._extern(entity)

    def _extern(self, entity: p4r.Entity) -> None:
        pipeline = self._pipeline
        match entity.WhichOneof("entity"):
            case "packet_replication_engine_entry":
                is_session, wanted, _ = decode_replication(entity.packet_replication_engine_entry)
                for id_, replicas in (pipeline.sessions if is_session else pipeline.groups).items():
                    if wanted in (0, id_):
                        self.response.entities.append(replication_entity(is_session, id_, replicas))
            case "meter_entry":
                self._meters(entity.meter_entry)
            case kind:
                raise RequestError(f"the embedded switch cannot read a {kind}", "UNIMPLEMENTED")

    def _meters(self, query: p4r.MeterEntry) -> None:
        for name in self._codec.meters.select(query.meter_id):
            for index in range(self._codec.schema.meters[name].size):
                if not query.HasField("index") or index == query.index.index:
                    entry = p4r.MeterEntry(
                        meter_id=self._codec.meters.of[name],
                        index=p4r.Index(index=index),
                        config=meter_config(self._pipeline.meter_rates.get((name, index))),
                    )
                    self._add(meter_entry=entry)

    def _counters(self, query: p4r.CounterEntry) -> None:
        for name in self._codec.counters.select(query.counter_id):
            indices = range(self._codec.schema.counters[name].size)
            if query.HasField("index"):
                index = query.index.index
                self._pipeline.check_cell(name, index)
                indices = range(index, index + 1)
            id_, counts = self._codec.counters.of[name], self._counts[name]
            for index in indices:
                cell = self._add().counter_entry
                cell.counter_id, cell.index.index = id_, index
                cell.data.packet_count, cell.data.byte_count = counts[2 * index : 2 * index + 2]

    def _tables(self, query: p4r.TableEntry) -> list[Table]:
        names = self._codec.tables.select(query.table_id)
        return [self._pipeline.tables[name] for name in names if name in self._pipeline.tables]

    def _matching(self, query: p4r.TableEntry) -> Iterator[tuple[Table, Entry, p4r.TableEntry]]:
        for table in self._tables(query):
            patterns = list(table.entries)
            if query.match:
                match = self._codec.decode_match(table.schema, query.match)
                wanted = pattern_of(table.schema, match, query.priority)
                patterns = [wanted] if wanted in table.entries else []
            for pattern in patterns:
                if query.priority in (0, pattern.priority):
                    entry = table.entries[pattern]
                    key = self._codec.encode_key(table.schema, entry.match, pattern.priority)
                    yield table, entry, key

    def _entries(self, query: p4r.TableEntry) -> None:
        for table, entry, message in self._matching(query):
            message.action.CopyFrom(self._codec.encode_target(table.schema, entry.target))
            message.is_const = bool(table.schema.constant_entries)
            if table.schema.counter and query.HasField("counter_data"):
                message.counter_data.packet_count, message.counter_data.byte_count = entry.count
            self._add(table_entry=message)

    def _defaults(self, query: p4r.TableEntry) -> None:
        for table in self._tables(query):
            message = self._codec.encode_key(table.schema, {}, 0)
            message.is_default_action = True
            if table.default:
                message.action.CopyFrom(self._codec.encode_target(table.schema, table.default))
            self._add(table_entry=message)

    def _direct_counters(self, query: p4r.TableEntry) -> None:
        if query.table_id and not self._codec.table(query.table_id).counter:
            raise RequestError(f"{self._codec.tables.name(query.table_id)} has no direct counter")
        for table, entry, key in self._matching(query):
            if table.schema.counter:
                cell = self._add().direct_counter_entry
                cell.table_entry.CopyFrom(key)
                cell.data.packet_count, cell.data.byte_count = entry.count

    def _members(self, query: p4r.ActionProfileMember) -> None:
        for name in self._codec.profiles.select(query.action_profile_id):
            profile = self._pipeline.profiles[name]
            for id_, call in profile.members.items():
                if query.member_id in (0, id_):
                    member = self._add().action_profile_member
                    member.action_profile_id, member.member_id = self._codec.profiles.of[name], id_
                    member.action.CopyFrom(self._codec.encode_call(profile.tables[0].schema, call))

    def _groups(self, query: p4r.ActionProfileGroup) -> None:
        for name in self._codec.profiles.select(query.action_profile_id):
            for id_, weights in self._pipeline.profiles[name].groups.items():
                if query.group_id in (0, id_):
                    group = self._add().action_profile_group
                    group.action_profile_id, group.group_id = self._codec.profiles.of[name], id_
                    for member_id, weight in weights.items():
                        group.members.add(member_id=member_id, weight=weight)
