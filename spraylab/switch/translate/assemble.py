"""Puts the stages in v1model's order and makes functions of them, split at the queue."""

import ast
from typing import NamedTuple

from spraylab.switch.errors import UnsupportedFeatureError
from spraylab.switch.schema import BYTES_SHIFT, Schema
from spraylab.switch.translate.actions import DROP_PORT, Actions
from spraylab.switch.translate.calculations import Calculations
from spraylab.switch.translate.controls import Controls
from spraylab.switch.translate.folding import Folder
from spraylab.switch.translate.headers import Headers
from spraylab.switch.translate.optimiser import Body, Propagator, prune
from spraylab.switch.translate.parser import Parser
from spraylab.switch.translate.source import Code, Json, Names, block, ones, when

_UNSUPPORTED_SECTIONS = {
    "extern_instances": "extern instances",
    "header_unions": "header unions",
    "learn_lists": "digests",
    "meter_arrays": "meters",
    "parse_vsets": "parser value sets",
}

_UNCUT = ones(30)
_TO_QUEUE = "to_queue"  # stands for the packet that ingress returns, until egress's needs are known

# The variables that every stage may use, beside `frame`.
_PACKET_VARIABLES = {
    "size": "len(frame)",
    "offset": "0",  # how far the parser has read
    "length": "size",  # the size after adding and removing headers
    "cut": str(_UNCUT),  # the least that truncate() was given
    "tick": f"size << {BYTES_SHIFT} | 1",  # what a counter adds: always the size on arrival
}


class Translation(NamedTuple):
    """`source` defines `bind`, which takes one switch's state and gives its ingress."""

    source: str
    globals: dict[str, object]


def refuse_unsupported_sections(program: Json) -> None:
    for section, feature in _UNSUPPORTED_SECTIONS.items():
        if program.get(section):
            raise UnsupportedFeatureError(f"{feature} ({program[section][0]['name']})")
    if all(header["name"] != "standard_metadata" for header in program["headers"]):
        raise UnsupportedFeatureError("architectures other than v1model")


def translate(program: Json, schema: Schema) -> Translation:
    names = Names()
    names.ceilings["size"] = _UNCUT
    headers = Headers(program, names)
    calculations = Calculations(program, headers, names)
    actions = Actions(schema, headers, calculations, names)
    controls = Controls(program, schema, headers, actions, calculations, names)
    (deparser,) = program["deparsers"]
    if deparser.get("primitives"):
        raise UnsupportedFeatureError("statements other than emit in the deparser")

    after_parser = [
        *calculations.verify_checksums(),
        *controls.translate("ingress"),
        *when(f"{headers.standard('egress_spec').bits} == {DROP_PORT}", ["return None"]),
        f"return {_TO_QUEUE}",
    ]
    parser = Parser(program, headers, actions, names)
    ingress = [*_on_arrival(headers), *parser.translate(after_parser)]
    egress = [
        *_on_leaving_queue(headers),
        *controls.translate("egress"),
        *when(
            f"{headers.standard('egress_spec').bits} == {DROP_PORT}", ["return min(length, cut)"]
        ),
        *calculations.update_checksums(),
        *_deparse(deparser, headers),
    ]
    starts = [f"{name} = {value}" for name, value in _PACKET_VARIABLES.items()]
    starts += [f"{name} = {value!r}" for name, value in names.initial.items()]
    functions = _split_at_queue(starts + ingress, egress, headers, names)
    return Translation("\n".join(_bind(schema, functions)), names.globals)


def _on_arrival(headers: Headers) -> Code:
    return [
        *headers.standard("ingress_port").assign("port"),
        *headers.standard("packet_length").assign("size"),
        *headers.standard("ingress_global_timestamp").assign("int(now)"),
    ]


def _on_leaving_queue(headers: Headers) -> Code:
    values = {
        "egress_port": headers.standard("egress_spec").bits,
        "egress_spec": "0",
        "instance_type": "0",
        "packet_length": "length",
        "qid": headers.standard("priority").bits,
        "egress_global_timestamp": "int(start)",
        "enq_timestamp": "int(queued_at)",
        "deq_timedelta": "int(start) - int(queued_at)",
        "enq_qdepth": "ahead",
        "deq_qdepth": "behind",
    }
    present = headers.instances["standard_metadata"].fields
    return [line for n, v in values.items() if n in present for line in present[n].assign(v)]


def _deparse(deparser: Json, headers: Headers) -> Code:
    pieces = [headers.instances[name].emitted() for name in deparser["order"]]
    return [
        f"out = {' + '.join([*pieces, 'frame[offset:]'])}",
        f"return out if cut == {_UNCUT} else out[:cut]",
    ]


def _split_at_queue(ingress: Code, egress: Code, headers: Headers, names: Names) -> Code:
    """Each way into the queue gets an egress of its own, and packs only what that one needs."""
    propagator = Propagator(names.ceilings)
    before, _ = propagator.run(_parse(ingress), {})
    variables = {"frame", "port", "now", *_PACKET_VARIABLES, *names.initial}
    port, priority = (headers.standard(name).variable for name in ("egress_spec", "priority"))
    functions: Code = []
    for number, (end, facts) in enumerate(propagator.at_returns.items()):
        if not (isinstance(end.value, ast.Name) and end.value.id == _TO_QUEUE):
            continue
        after, _ = Propagator(names.ceilings).run(_parse(egress), facts)
        after, needed = prune(after, set(), set())
        carried = sorted(needed & variables - {port, priority})
        name = f"egress{number}"
        packet = ast.parse(", ".join([port, priority, name, *carried]), mode="eval").body
        end.value = Folder(names.ceilings, facts).visit(packet)
        functions += block(
            f"def {name}(packet, start, queued_at, ahead, behind)",
            [f"{', '.join([port, priority, '_', *carried])} = packet", *_unparse(after)],
        )
    before, _ = prune(before, set(), set())
    return [*block("def ingress(frame, port, now)", _unparse(before)), *functions]


def _bind(schema: Schema, functions: Code) -> Code:
    counts = {
        "table": len(schema.tables),
        "counter": len(schema.counters),
        "register": len(schema.registers),
    }
    unpack = [
        f"{kind}{number} = {kind}s[{number}]"
        for kind, count in counts.items()
        for number in range(count)
    ]
    body = [*unpack, *functions, "return ingress"]
    return block("def bind(tables, counters, registers, draw)", body)


def _parse(code: Code) -> Body:
    return ast.parse("\n".join(code)).body


def _unparse(body: Body) -> Code:
    return ast.unparse(ast.fix_missing_locations(ast.Module(body, []))).splitlines()
