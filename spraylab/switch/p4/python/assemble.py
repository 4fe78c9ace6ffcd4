"""Makes Python functions of a program, split at the queue, and runs them for each switch."""

import ast
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

from spraylab.switch.p4.expressions import MAX_LENGTH
from spraylab.switch.p4.form import Form
from spraylab.switch.p4.instance import (
    Ingress,
    Instance,
    Instantiate,
    place_counters,
    zeroed_memory,
)
from spraylab.switch.p4.python.folding import ConstantFolder
from spraylab.switch.p4.python.headers import Variables
from spraylab.switch.p4.python.optimiser import Body, Propagator, prune
from spraylab.switch.p4.python.source import Code, Names, block
from spraylab.switch.p4.python.statements import PythonWriter
from spraylab.switch.p4.splitmix import SplitMix64
from spraylab.switch.schema import ArraySchema, Schema
from spraylab.switch.tables import Table

_TO_QUEUE = "to_queue"  # stands for the packet that ingress returns, until egress's needs are known


class PythonInstance(Instance):
    """One switch's state, bound to the generated functions."""

    def __init__(
        self, schema: Schema, bind: Callable[..., Ingress], tables: Sequence[Table], seed: int
    ) -> None:
        places, size = place_counters(schema, 0)
        memory = zeroed_memory(size)
        self.counters = [memory[place].cast("q") for place in places]
        self._registers: list[dict[int, int]] = [{} for _ in schema.registers]
        # Unsigned, so that a count which was set to the largest int64 can still grow, as in C.
        cells = [memory[place].cast("Q") for place in places]
        self.ingress = bind(tables, cells, self._registers, SplitMix64(seed).draw)

    def read(self, register: ArraySchema, index: int) -> int:
        return self._registers[register.number].get(index, 0)

    def write(self, register: ArraySchema, index: int, value: int) -> None:
        self._registers[register.number][index] = value


def translate(form: Form) -> tuple[str, Instantiate]:
    """The generated source, and what starts it for one switch."""
    names = Names()
    names.ceilings["size"] = MAX_LENGTH
    variables = Variables(form, names)
    writer = PythonWriter(form, variables, names)
    sequel = [*writer.body(form.ingress), f"return {_TO_QUEUE}"]
    ingress = writer.body(form.arrival) + writer.parser(sequel)
    writer.in_egress = True
    egress = writer.body(form.egress) + _deparse(form, variables)
    starts = ["size = len(frame)", "offset = 0"]  # how far the parser has read
    starts += [f"{name} = {value!r}" for name, value in names.initial.items()]
    queue = variables.name(form.egress_port), variables.name(form.priority)
    source = "\n".join(_bind(form.schema, _split_at_queue(starts + ingress, egress, queue, names)))
    scope: dict[str, Any] = dict(names.globals)
    exec(compile(source, "<P4 program>", "exec"), scope)
    return source, partial(PythonInstance, form.schema, scope["bind"])


def _deparse(form: Form, variables: Variables) -> Code:
    pieces, cut = map(variables.emitted, form.emitted), variables.read(form.cut)
    return [
        f"out = {' + '.join([*pieces, 'frame[offset:]'])}",
        f"return out if {cut} == {MAX_LENGTH} else out[:{cut}]",
    ]


def _split_at_queue(ingress: Code, egress: Code, queue: tuple[str, str], names: Names) -> Code:
    """Each way into the queue gets an egress of its own, and packs only what that one needs."""
    propagator = Propagator(names.ceilings)
    before, _ = propagator.run(_parse(ingress), {})
    variables = {"frame", "port", "size", "offset", *names.initial}
    functions: Code = []
    for number, (end, facts) in enumerate(propagator.at_returns.items()):
        if not (isinstance(end.value, ast.Name) and end.value.id == _TO_QUEUE):
            continue
        after, _ = Propagator(names.ceilings).run(_parse(egress), facts)
        after, needed = prune(after, set(), set())
        carried = sorted(needed & variables - set(queue))
        name = f"egress{number}"
        packet = ast.parse(", ".join([*queue, name, *carried]), mode="eval").body
        end.value = ConstantFolder(names.ceilings, facts).visit(packet)
        functions += block(
            f"def {name}(packet, now, queued_at, ahead, behind)",
            [f"{', '.join([*queue, '_', *carried])} = packet", *_unparse(after)],
        )
    before, _ = prune(before, set(), set())
    return [*block("def ingress(frame, port, now)", _unparse(before)), *functions]


def _bind(schema: Schema, functions: Code) -> Code:
    kinds = ("table", "counter", "register")
    unpack = [f"{k}{n} = {k}s[{n}]" for k in kinds for n in range(len(getattr(schema, f"{k}s")))]
    body = [*unpack, *functions, "return ingress"]
    return block("def bind(tables, counters, registers, draw)", body)


def _parse(code: Code) -> Body:
    return ast.parse("\n".join(code)).body


def _unparse(body: Body) -> Code:
    return ast.unparse(ast.fix_missing_locations(ast.Module(body, []))).splitlines()
