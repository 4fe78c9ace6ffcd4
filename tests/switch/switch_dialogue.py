"""One P4Runtime conversation, good requests and bad, to hold with either kind of switch."""

import queue

import grpc
from finsy.proto import U128, p4r, p4r_grpc, rpc_code, rpc_status
from google.protobuf import text_format
from switch_bench import DEVICE_ID
from switch_programs import finsy_schema

_TIMEOUT_S = 20


class Peer:
    """A bare client, which sends whatever it is given."""

    def __init__(self, address, election_id):
        self.channel = grpc.insecure_channel(address, [("grpc.enable_http_proxy", 0)])
        self.stub = p4r_grpc.P4RuntimeStub(self.channel)
        self.id = U128.encode(election_id)
        self._outbox = queue.SimpleQueue()
        self._stream = self.stub.StreamChannel(
            iter(self._outbox.get, None), wait_for_ready=True, timeout=120
        )
        bid = p4r.MasterArbitrationUpdate(device_id=DEVICE_ID, election_id=self.id)
        self._outbox.put(p4r.StreamMessageRequest(arbitration=bid))

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self._outbox.put(None)
        self.channel.close()

    def hear(self):
        try:
            update = next(self._stream).arbitration
        except grpc.RpcError as error:
            return error.code().name
        return f"{rpc_code.Code.Name(update.status.code)}, primary {update.election_id.low}"

    def load(self, config):
        request = p4r.SetForwardingPipelineConfigRequest(
            device_id=DEVICE_ID, election_id=self.id, action="VERIFY_AND_COMMIT", config=config
        )
        return _outcome(self.stub.SetForwardingPipelineConfig, request)

    def write(self, updates):
        request = p4r.WriteRequest(device_id=DEVICE_ID, election_id=self.id, updates=updates)
        return _outcome(self.stub.Write, request)

    def read(self, entities):
        request = p4r.ReadRequest(device_id=DEVICE_ID, entities=entities)
        responses = self.stub.Read(request, timeout=_TIMEOUT_S)
        return [entity for response in responses for entity in response.entities]


def _outcome(call, request):
    try:
        call(request, timeout=_TIMEOUT_S)
    except grpc.RpcError as error:
        packed = dict(error.trailing_metadata()).get("grpc-status-details-bin", b"")
        details = [
            p4r.Error.FromString(d.value) for d in rpc_status.Status.FromString(packed).details
        ]
        return " ".join(
            [error.code().name, *(rpc_code.Code.Name(d.canonical_code) for d in details)]
        )
    return "OK"


# Requests are protobuf text, in which $name stands for the id of something in matching.p4.


def _call(value=r"\x05", action="$mark"):
    return f"action {{ action_id: {action} params {{ param_id: 1 value: '{value}' }} }}"


def _key(field, kind="exact", value=r"\x01", more=""):
    return f"match {{ field_id: {field} {kind} {{ value: '{value}' {more} }} }}"


def _entry(table, *parts, action=None):
    action = _call() if action is None else action
    tail = f"action {{ {action} }}" if action else ""
    return f"table_entry {{ table_id: {table} {' '.join(parts)} {tail} }}"


def _exact(a=r"\x01", *parts, action=None):
    return _entry("$by_exact", _key(1, value=a), _key(2), *parts, action=action)


def _prefix(value, length, **options):
    return _entry("$by_prefix", _key(1), _key(2, "lpm", value, f"prefix_len: {length}"), **options)


def _ternary(value, mask, priority=1):
    key = _key(1, "ternary", value, f"mask: '{mask}'")
    span = r"match { field_id: 3 range { low: '\x01' high: '\x02' } }"
    return _entry("$by_priority", key, span, f"priority: {priority}")


def _range(low, high):
    key = f"match {{ field_id: 3 range {{ low: '{low}' high: '{high}' }} }}"
    return _entry("$by_priority", key, _key(2, "optional"), "priority: 2")


def _member(id_, profile="$spread"):
    return f"action_profile_member {{ action_profile_id: {profile} member_id: {id_} {_call()} }}"


def _group(id_, *members, weight=1):
    listed = " ".join(f"members {{ member_id: {m} weight: {weight} }}" for m in members)
    return f"action_profile_group {{ action_profile_id: $spread group_id: {id_} {listed} }}"


def _cell(index, data=""):
    return f"counter_entry {{ counter_id: $rx index {{ index: {index} }} {data} }}"


_DEFAULT = "is_default_action: true"
_COUNT = "data { packet_count: 3 byte_count: 400 }"

_STEPS = {
    "insert": ("INSERT", _exact()),
    "duplicate among good updates": ("INSERT", _exact(r"\x02"), _exact(), _exact(r"\x03")),
    "duplicate with leading zeros": ("INSERT", _exact(r"\x00\x01")),
    "modify": ("MODIFY", _exact(action=_call(r"\x06"))),
    "modify a missing entry": ("MODIFY", _exact(r"\x09")),
    "delete a missing entry": ("DELETE", _exact(r"\x09")),
    "overfill": ("INSERT", _exact(r"\x04"), _exact(r"\x05")),
    "delete": ("DELETE", _exact(r"\x04", action=""), _exact(r"\x03")),
    "no verb": ("UNSPECIFIED", _exact(r"\x09")),
    "no entity": ("INSERT", ""),
    "unknown table": ("INSERT", _entry(0x02000001, _key(1))),
    "unknown action": ("INSERT", _exact(r"\x09", action=_call(action=0x01000001))),
    "another table's action": ("INSERT", _prefix(r"\x80", 1, action="action{action_id:$drop}")),
    "default-only action": (
        "INSERT",
        _prefix(r"\x80", 1, action="action{action_id:$NoAction}"),
    ),
    "no action": ("INSERT", _exact(r"\x09", action="")),
    "missing parameter": ("INSERT", _exact(r"\x09", action="action { action_id: $mark }")),
    "wide parameter": ("INSERT", _exact(r"\x09", action=_call(r"\x01\x00"))),
    "wide key": ("INSERT", _exact(r"\x01\x00")),
    "empty key": ("INSERT", _exact("")),
    "missing key": ("INSERT", _entry("$by_exact", _key(1))),
    "unknown key": ("INSERT", _exact(r"\x09", _key(3))),
    "wrong kind of key": ("INSERT", _entry("$by_prefix", _key(1), _key(2))),
    "needless priority": ("INSERT", _exact(r"\x09", "priority: 1")),
    "prefix": ("INSERT", _prefix(r"\x80", 1)),
    "bits beyond the prefix": ("INSERT", _prefix(r"\x81", 4)),
    "empty prefix": ("INSERT", _prefix(r"\x00", 0)),
    "long prefix": ("INSERT", _prefix(r"\x01", 9)),
    "ternary": ("INSERT", _ternary(r"\x01", r"\x03"), _ternary(r"\x01", r"\x03", priority=5)),
    "no priority": ("INSERT", _ternary(r"\x02", r"\x03", priority=0)),
    "bits beyond the mask": ("INSERT", _ternary(r"\x04", r"\x03")),
    "empty mask": ("INSERT", _ternary(r"\x00", r"\x00")),
    "range": ("INSERT", _range(r"\x01", r"\x01\x00")),
    "backward range": ("INSERT", _range(r"\x02", r"\x01")),
    "constant table": ("INSERT", _entry("$constant", "priority: 9")),
    "set a default": ("MODIFY", _entry("$by_exact", _DEFAULT)),
    "read a default": ("READ", _entry("$by_exact", _DEFAULT, action="")),
    "reset a default": ("MODIFY", _entry("$by_exact", _DEFAULT, action="")),
    "read the first default": ("READ", _entry("$by_exact", _DEFAULT, action="")),
    "insert a default": ("INSERT", _entry("$by_exact", _DEFAULT)),
    "constant default": ("MODIFY", _entry("$by_prefix", _DEFAULT)),
    "members": ("INSERT", _member(1), _member(2), _member(1), _member(1, "$profile")),
    "missing member": ("MODIFY", _member(9)),
    "groups": ("INSERT", _group(1, 1, 2), _group(1, 1), _group(2, 9), _group(3, 1, weight=0)),
    "use a group": ("INSERT", _entry("$by_group", _key(1), action="action_profile_group_id: 1")),
    "use a member": ("INSERT", _entry("$by_member", _key(1), action="action_profile_member_id: 1")),
    "use a missing group": (
        "INSERT",
        _entry("$by_group", _key(1, value=r"\x02"), action="action_profile_group_id: 9"),
    ),
    "action in place of a member": ("INSERT", _entry("$by_member", _key(1, value=r"\x02"))),
    "delete a member in use": ("DELETE", _member(1)),
    "delete a missing group": ("DELETE", _group(9)),
    "read members": ("READ", "action_profile_member { action_profile_id: $spread }"),
    "read a group": ("READ", _group(1)),
    "read a table": ("READ", _entry("$by_exact", action="")),
    "read priorities": ("READ", _entry("$by_priority", action="")),
    "read one entry": ("READ", _prefix(r"\x80", 1, action="")),
    "read a missing entry": ("READ", _exact(r"\x09", action="")),
    "read an unknown table": ("READ", _entry(0x02000001, action="")),
    "set a counter": ("MODIFY", _cell(2, _COUNT)),
    "insert a counter": ("INSERT", _cell(2, _COUNT)),
    "read cells": ("READ", _cell(2), _cell(0)),
    "read a negative cell": ("READ", _cell(-1)),
    "read beyond a counter": ("READ", _cell(8)),
    "read every counter": ("READ", "counter_entry {}"),
    "set a direct counter": ("MODIFY", f"direct_counter_entry {{ {_exact(action='')} {_COUNT} }}"),
    "read a direct counter": ("READ", f"direct_counter_entry {{ {_exact(action='')} }}"),
    "read a register": ("READ", "register_entry {}"),
}


def _entity(text, schema):
    for kind in (schema.tables, schema.actions, schema.action_profiles, schema.counters):
        for thing in kind:
            text = text.replace(f"${thing.alias}", str(thing.id))
    return text_format.Parse(text, p4r.Entity())


def _step(peer, schema, verb, *texts):
    entities = [_entity(text, schema) for text in texts]
    if verb != "READ":
        return peer.write([p4r.Update(type=verb, entity=entity) for entity in entities])
    try:
        found = peer.read(entities)
    except grpc.RpcError as error:
        return error.code().name
    return sorted(text_format.MessageToString(entity, as_one_line=True) for entity in found)


def converse(address):
    """What a switch that has no program yet answers at each step."""
    schema = finsy_schema("matching")
    with Peer(address, 5) as first:
        said = {"first bid": first.hear()}
        said["write without a program"] = _step(first, schema, "INSERT", _exact())
        said["read without a program"] = _step(first, schema, "READ", _cell(0))
        said["load"] = first.load(schema.get_pipeline_config())
        said |= {name: _step(first, schema, *step) for name, step in _STEPS.items()}
        with Peer(address, 5) as twin:
            said["equal bid"] = twin.hear()
        with Peer(address, 4) as backup:
            said["lower bid"] = backup.hear()
            said["backup writes"] = _step(backup, schema, "DELETE", _exact())
            said["backup loads"] = backup.load(schema.get_pipeline_config())
            said["backup reads"] = _step(backup, schema, "READ", _cell(2))
        with Peer(address, 6) as rival:
            said["higher bid"] = rival.hear()
            said["outbid"] = first.hear()
            said["outbid client writes"] = _step(first, schema, "DELETE", _exact())
        said["primary leaves"] = first.hear()
        said["load again"] = first.load(schema.get_pipeline_config())
        said["read after loading"] = _step(first, schema, "READ", _entry("$by_exact", action=""))
    return said
