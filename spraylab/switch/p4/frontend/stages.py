"""Puts a program's stages in v1model's order."""

from spraylab.switch.errors import UnsupportedFeatureError
from spraylab.switch.p4.document import Json
from spraylab.switch.p4.expressions import MAX_LENGTH, ZERO, Expression, Input, binary
from spraylab.switch.p4.form import Body, Drop, Form, assign, when
from spraylab.switch.p4.frontend.actions import DROP_PORT, Actions
from spraylab.switch.p4.frontend.calculations import Calculations
from spraylab.switch.p4.frontend.controls import Controls
from spraylab.switch.p4.frontend.headers import Headers
from spraylab.switch.p4.frontend.parser import ParserReader
from spraylab.switch.p4.frontend.replication import Replication, replicates
from spraylab.switch.patterns import pattern_of
from spraylab.switch.schema import Schema

_UNSUPPORTED_SECTIONS = {
    "extern_instances": "extern instances",
    "header_unions": "header unions",
    "parse_vsets": "parser value sets",
}

_MAX_COUNTER_CELLS = 1 << 26
_INT64 = -(1 << 63), (1 << 63) - 1
_SIZE = Input(0, MAX_LENGTH, "size")
_NOW = Input(*_INT64, "now")


def read_form(program: Json) -> Form:
    """Raises UnsupportedFeatureError, or whatever Python raises at JSON of the wrong shape."""
    _refuse_unsupported_sections(program)
    schema = Schema(program)
    _check_schema(schema)
    headers = Headers(program)
    calculations = Calculations(program, headers)
    copies = Replication(program, schema, headers) if replicates(program) else None
    actions = Actions(schema, headers, calculations, copies)
    controls = Controls(program, schema, headers, actions)
    parser = ParserReader(program, headers, actions)
    (deparser,) = program["deparsers"]
    if deparser.get("primitives"):
        raise UnsupportedFeatureError("statements other than emit in the deparser")

    port, priority = headers.standard("egress_spec"), headers.standard("priority")
    # A switch indexes its ports and queues by these.
    if port.place or port.width > 9 or priority.width > 3:
        raise UnsupportedFeatureError("standard metadata other than v1model's")
    is_dropped = binary("==", port, DROP_PORT)
    length = binary("+", _SIZE, headers.added.value)
    emitted = [headers.instances[name].on_wire() for name in deparser["order"]]
    arrival, states = _on_arrival(headers) + parser.no_error(), parser.read()
    ingress = [*calculations.verify_checksums(), controls.read("ingress")]
    egress = _on_leaving_queue(headers, length)
    if copies:
        arrival, states = arrival + copies.arrival(), copies.parser(states)
        is_unicast = binary("==", headers.standard("mcast_grp"), 0)
        ingress = copies.ingress(ingress) + when(
            binary("and", is_dropped, is_unicast), [Drop(ZERO)]
        )
        egress += [*copies.leaving_queue(), controls.read("egress")]
        egress += copies.after_egress(is_dropped, emitted)
    else:
        ingress += when(is_dropped, [Drop(ZERO)])
        spent = binary("max", binary("min", length, headers.cut), 0)
        egress += [controls.read("egress"), *when(is_dropped, [Drop(spent)])]
    return Form(
        schema=schema,
        fields=headers.fields,
        headers=headers.on_wire,
        arrival=arrival,
        parser=states,
        ingress=ingress,
        egress=egress + calculations.update_checksums(),
        emitted=emitted,
        egress_port=port,
        priority=priority,
        cut=headers.cut,
    )


def _refuse_unsupported_sections(program: Json) -> None:
    for section, feature in _UNSUPPORTED_SECTIONS.items():
        if program.get(section):
            raise UnsupportedFeatureError(f"{feature} ({program[section][0]['name']})")
    if all(header["name"] != "standard_metadata" for header in program["headers"]):
        raise UnsupportedFeatureError("architectures other than v1model")


def _check_schema(schema: Schema) -> None:
    for table in schema.tables.values():
        if table.profile and table.profile not in schema.profiles:
            raise KeyError(table.profile)
        for entry in table.constant_entries:
            pattern_of(table, entry.match, entry.priority)
    if sum(counter.size for counter in schema.counters.values()) > _MAX_COUNTER_CELLS:
        raise UnsupportedFeatureError(f"more than {_MAX_COUNTER_CELLS:,} counter cells")


def _on_arrival(headers: Headers) -> Body:
    return [
        *assign(headers.standard("ingress_port"), Input(*_INT64, "port")),
        *assign(headers.standard("packet_length"), _SIZE),
        *assign(headers.standard("ingress_global_timestamp"), _NOW),
    ]


def _on_leaving_queue(headers: Headers, length: Expression) -> Body:
    queued_at = Input(*_INT64, "queued_at")
    values = {
        "egress_port": headers.standard("egress_spec"),
        "egress_spec": ZERO,
        "instance_type": ZERO,
        "packet_length": length,
        "qid": headers.standard("priority"),
        "egress_global_timestamp": _NOW,
        "enq_timestamp": queued_at,
        "deq_timedelta": binary("-", _NOW, queued_at),
        "enq_qdepth": Input(*_INT64, "ahead"),
        "deq_qdepth": Input(*_INT64, "behind"),
    }
    present = headers.instances["standard_metadata"].named
    return [step for n, v in values.items() if n in present for step in assign(present[n].bits, v)]
