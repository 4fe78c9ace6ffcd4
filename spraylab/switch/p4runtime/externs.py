"""P4Runtime's messages for multicast groups, clone sessions, meters and digests."""

from collections.abc import Iterable

from finsy.proto import p4r

from spraylab.base.entries import CloneSession, Digest, MeterEntry, MeterRates, MulticastGroup
from spraylab.switch.p4runtime.codec import Codec, to_bytes, to_number
from spraylab.switch.pipeline import Replicas
from spraylab.switch.schema import find

_Entry = p4r.PacketReplicationEngineEntry


def replication_entity(is_session: bool, id_: int, replicas: Replicas) -> p4r.Entity:
    """A clone session or a multicast group."""
    own = [p4r.Replica(egress_port=port, instance=rid) for port, rid in replicas]
    if is_session:
        entry = _Entry(clone_session_entry=p4r.CloneSessionEntry(session_id=id_, replicas=own))
    else:
        group = p4r.MulticastGroupEntry(multicast_group_id=id_, replicas=own)
        entry = _Entry(multicast_group_entry=group)
    return p4r.Entity(packet_replication_engine_entry=entry)


def decode_replication(entry: _Entry) -> tuple[bool, int, Replicas]:
    """The arguments of `replication_entity`."""
    session, group = entry.clone_session_entry, entry.multicast_group_entry
    if entry.HasField("clone_session_entry"):
        return True, session.session_id, _replicas(session.replicas)
    return False, group.multicast_group_id, _replicas(group.replicas)


def _replicas(messages: Iterable[p4r.Replica]) -> Replicas:
    return [(to_number(own.port) or own.egress_port, own.instance) for own in messages]


def meter_config(rates: MeterRates | None) -> p4r.MeterConfig | None:
    """None leaves a meter unset, so that every packet is green."""
    if rates is None:
        return None
    rate, burst, peak_rate, peak_burst = rates.in_full()
    return p4r.MeterConfig(cir=rate, cburst=burst, pir=peak_rate, pburst=peak_burst)


def decode_rates(config: p4r.MeterConfig) -> MeterRates:
    """The inverse of `meter_config`."""
    return MeterRates(config.cir, config.cburst, config.pir, config.pburst)


def encode_update(
    codec: Codec, verb: p4r.Update.Type.ValueType, entry: MulticastGroup | CloneSession | MeterEntry
) -> p4r.Update:
    """A meter's cells are always there, so P4Runtime can only modify one."""
    if not isinstance(entry, MeterEntry):
        replicas = [(port, rid) for rid, port in enumerate(entry.ports)]
        entity = replication_entity(isinstance(entry, CloneSession), entry.id, replicas)
        return p4r.Update(type=verb, entity=entity)
    meter = p4r.MeterEntry(
        meter_id=find(codec.meters.of, entry.meter, "a meter"),
        index=p4r.Index(index=entry.index),
        config=meter_config(None if verb == p4r.Update.DELETE else entry.rates),
    )
    return p4r.Update(type=p4r.Update.MODIFY, entity=p4r.Entity(meter_entry=meter))


def digest_subscriptions(codec: Codec) -> list[p4r.Update]:
    """Asks for every digest, each as soon as it is made."""
    config = p4r.DigestEntry.Config(max_list_size=1)
    entries = (p4r.DigestEntry(digest_id=id_, config=config) for id_ in codec.digests.of.values())
    return [p4r.Update(type=p4r.Update.INSERT, entity=p4r.Entity(digest_entry=e)) for e in entries]


def encode_digest(codec: Codec, digest: Digest, list_id: int) -> p4r.DigestList:
    """A list that holds the one digest."""
    message = p4r.DigestList(digest_id=codec.digests.of[digest.name], list_id=list_id)
    members = message.data.add().struct.members
    for value in digest.values:
        members.add(bitstring=to_bytes(value))
    return message


def decode_digests(codec: Codec, message: p4r.DigestList) -> list[Digest]:
    """Those of a list."""
    name = codec.digests.name(message.digest_id)
    rows = (own.struct.members or own.tuple.members or [own] for own in message.data)
    return [Digest(name, tuple(to_number(m.bitstring) or int(m.bool) for m in row)) for row in rows]
