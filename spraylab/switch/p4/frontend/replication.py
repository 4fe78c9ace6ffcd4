"""What a program needs beyond unicast: clones, multicast, further passes and digests.

Each is a request, as `p4.requests` describes. The values that a copy keeps wait in registers too,
since the switch runs the copy's pass before any other packet's. The rules are those of BMv2's
`simple_switch`.
"""

from collections.abc import Iterable

from spraylab.switch.p4.document import Json, natural
from spraylab.switch.p4.expressions import MAX_LENGTH, ONE, ZERO, Expression, Field, binary, fit
from spraylab.switch.p4.expressions import constant as number
from spraylab.switch.p4.form import (
    Advance,
    Body,
    Header,
    Parser,
    ReadRegister,
    Transition,
    WriteRegister,
    assign,
    first_of,
    when,
)
from spraylab.switch.p4.frontend.headers import Headers
from spraylab.switch.p4.frontend.operands import Operands
from spraylab.switch.p4.requests import REQUESTS, Cell, Pass, digest_register
from spraylab.switch.schema import ArraySchema, Schema

_EGRESS_CLONE = "clone_egress_pkt_to_egress"
CLONES = ("clone_ingress_pkt_to_egress", _EGRESS_CLONE)
PASSES = ("resubmit", "recirculate")
DIGEST = "generate_digest"
_GROUP = {"type": "field", "value": ["standard_metadata", "mcast_grp"]}
_SESSION_BITS = 15


def _calls(program: Json) -> list[Json]:
    return [call for action in program["actions"] for call in action["primitives"]]


def replicates(program: Json) -> bool:
    """Whether it makes any request."""
    return any(
        call["op"] in (*CLONES, *PASSES, DIGEST) or call["parameters"][:1] == [_GROUP]
        for call in _calls(program)
    )


class Replication:
    """Makes the statements that go before and after a program's own stages."""

    def __init__(self, program: Json, schema: Schema, headers: Headers) -> None:
        self._schema = schema
        self._headers = headers
        self._requests = schema.add_register(REQUESTS, len(Cell), 32)
        self._lists = {
            natural(spec["id"]): [
                headers.member(item["value"]).bits
                for item in spec["elements"]
                if item["type"] == "field"
            ]
            for spec in program.get("field_lists", [])
        }
        self._digests = program.get("learn_lists", [])
        self._clones_in_egress = any(call["op"] == _EGRESS_CLONE for call in _calls(program))
        self._stores: dict[Field, ArraySchema] = {}
        self._pass = headers.new_field(32)

    def request(self, cell: Cell, value: Expression) -> Body:
        """Leave a value for the switch."""
        return [WriteRegister(self._requests, number(cell.value), fit(value, 32))]

    def clone(self, session: Expression, field_list: Expression) -> Body:
        """Only the last such call of a control counts."""
        asked = self.request(Cell.SESSION, binary("+", fit(session, _SESSION_BITS), 1))
        return asked + self.request(Cell.CLONE_KEEPS, field_list)

    def told(self, cell: Cell, target: Field) -> Body:
        """Take a value from the switch."""
        value = self._headers.new_field(32)
        return [ReadRegister(value, number(cell.value), self._requests), *assign(target, value)]

    def arrival(self) -> Body:
        """A packet that comes round again has only the metadata that it kept."""
        standard = self._headers.standard
        again = [*assign(standard("ingress_global_timestamp"), ZERO), *self._restore_list()]
        again += assign(standard("instance_type"), self._pass)
        is_again = binary(">=", self._pass, Pass.RECIRCULATED.value)
        return self.told(Cell.PASS, self._pass) + when(is_again, again)

    def parser(self, own: Parser) -> Parser:
        """An egress clone has its original's headers, so it only steps over their bytes."""
        if not self._clones_in_egress:
            return own
        size = self._headers.new_field(MAX_LENGTH.bit_length())
        skip = [*self.told(Cell.HEADER_BYTES, size), Advance(size), Transition(None)]
        start = first_of([(self._is(Pass.EGRESS_CLONE), skip), (ONE, [Transition(own.start)])])
        return own._replace(start=len(own.states), states=[*own.states, start])

    def ingress(self, own: Body) -> Body:
        """A clone skips the program's ingress."""
        instances = self._headers.instances.values()
        metadata = [member.bits for i in instances if i.header is None for member in i.members]
        cloned = [step for field in metadata for step in assign(field, ZERO)]
        cloned += when(self._is(Pass.EGRESS_CLONE), self._restore(self._header_fields()))
        is_clone = binary("or", self._is(Pass.INGRESS_CLONE), self._is(Pass.EGRESS_CLONE))
        after = self._save_lists() + self._save_digests()
        after += self.request(Cell.GROUP, self._headers.standard("mcast_grp"))
        return first_of([(is_clone, cloned + self._restore_list()), (ONE, own + after)])

    def leaving_queue(self) -> Body:
        """The copies of a multicast differ only in these, and none is truncated."""
        standard, kind = self._headers.standard, self._headers.standard("instance_type")
        body = self.told(Cell.PASS, kind) + self.told(Cell.PORT, standard("egress_port"))
        whole = assign(self._headers.cut, number(MAX_LENGTH))
        is_copy = binary("==", kind, Pass.REPLICATED.value)
        return body + self.told(Cell.RID, standard("egress_rid")) + when(is_copy, whole)

    def after_egress(self, is_dropped: Expression, emitted: Iterable[Header]) -> Body:
        """The switch drops and truncates, since a copy is made of the whole frame."""
        size: Expression = ZERO
        for header in emitted:
            size = binary("+", size, binary("*", header.valid, header.size))
        cut = self._headers.cut
        return [
            *self._save_lists(),
            *self._save(self._header_fields()),
            *self.request(Cell.HEADER_BYTES, size),
            *self.request(Cell.DROPPED, is_dropped),
            *self.request(Cell.CUT, cut),
            *assign(cut, number(MAX_LENGTH)),
        ]

    def _is(self, kind: Pass) -> Expression:
        return binary("==", self._pass, kind.value)

    def _header_fields(self) -> list[Field]:
        if not self._clones_in_egress:
            return []
        own = [
            field for header in self._headers.on_wire for field in (header.valid, *header.fields)
        ]
        return own + [stack.next_index for stack in self._headers.stacks.values()]

    def _store(self, field: Field) -> ArraySchema:
        if field not in self._stores:
            self._stores[field] = self._schema.add_register(f"$kept {field.number}", 1, field.width)
        return self._stores[field]

    def _save(self, fields: Iterable[Field]) -> Body:
        return [WriteRegister(self._store(field), ZERO, field) for field in fields]

    def _restore(self, fields: Iterable[Field]) -> Body:
        return [ReadRegister(field, ZERO, self._store(field)) for field in fields]

    def _save_lists(self) -> Body:
        return self._save(dict.fromkeys(field for own in self._lists.values() for field in own))

    def _restore_list(self) -> Body:
        kept = self._headers.new_field(32)
        cases = [(binary("==", kept, id_), self._restore(own)) for id_, own in self._lists.items()]
        return self.told(Cell.KEPT, kept) + first_of([*cases, (ONE, [])])

    def _save_digests(self) -> Body:
        body: Body = []
        for spec in self._digests:
            for position, item in enumerate(spec["elements"]):
                is_field = item["type"] == "field"
                member = self._headers.member(item["value"]).bits if is_field else None
                value = member or Operands(self._headers).value(item)
                width = max(1, value.high.bit_length())
                store = self._schema.add_register(digest_register(spec["id"], position), 1, width)
                body.append(WriteRegister(store, ZERO, fit(value, width)))
        return body
