"""Ingress and egress: tables and conditions."""

from collections.abc import Hashable

from spraylab.switch.p4.document import Json
from spraylab.switch.p4.expressions import (
    ONE,
    ZERO,
    Argument,
    Expression,
    Outcome,
    binary,
    concatenate,
    constant,
    ones,
)
from spraylab.switch.p4.form import Block, Body, Lookup, SelectMember, assign, first_of, when
from spraylab.switch.p4.frontend.actions import Actions
from spraylab.switch.p4.frontend.flow import Branch, FlowNode, structure, then
from spraylab.switch.p4.frontend.headers import Headers
from spraylab.switch.p4.frontend.meters import meter_packet
from spraylab.switch.p4.frontend.operands import Operands
from spraylab.switch.schema import NO_ACTION, ActionSchema, Schema, TableSchema


class Controls:
    """Makes the statements for a program's two controls."""

    def __init__(self, program: Json, schema: Schema, headers: Headers, actions: Actions) -> None:
        self._pipelines = {spec["name"]: spec for spec in program["pipelines"]}
        self._primitives = {spec["id"]: spec["primitives"] for spec in program["actions"]}
        self._selectors = {
            profile["name"]: profile.get("selector")
            for pipeline in program["pipelines"]
            for profile in pipeline.get("action_profiles", [])
        }
        self._colours = {m["name"]: m.get("result_target") for m in program.get("meter_arrays", [])}
        self._schema = schema
        self._headers = headers
        self._actions = actions

    def read(self, name: str) -> Block:
        """The control called `ingress` or `egress`."""
        pipeline = self._pipelines[name]
        steps: dict[Hashable, FlowNode] = {}
        for spec in pipeline["tables"]:
            table = self._schema.tables.get(spec["name"])
            steps[spec["name"]] = self._apply(spec, table) if table else self._fixed_call(spec)
        for spec in pipeline["conditionals"]:
            test = Operands(self._headers).value(spec["expression"])
            branches = [Branch(test, [], spec["true_next"]), Branch(ONE, [], spec["false_next"])]
            steps[spec["name"]] = FlowNode([], branches)
        return Block(structure(steps, pipeline["init_table"]))

    def _fixed_call(self, spec: Json) -> FlowNode:
        default, following = spec["default_entry"], spec["next_tables"]
        arguments = [constant(int(digits, 16)) for digits in default["action_data"]]
        body = self._actions.inline(self._primitives[default["action_id"]], arguments)
        action = spec["actions"][spec["action_ids"].index(default["action_id"])]
        return then(body, following.get("__MISS__" if _asks_if_hit(spec) else action))

    def _apply(self, spec: Json, table: TableSchema) -> FlowNode:
        body, following = self._look_up(spec, table), spec["next_tables"]
        found = Outcome(0, NO_ACTION, table.number, "action")
        calls = [
            Branch(binary("==", found, a.position), self._call(table, a), following.get(a.name))
            for a in table.actions.values()
        ]
        if table.default is None or table.profile:  # a group may be empty
            calls.append(Branch(ONE, [], spec["base_default_next"]))
        if not _asks_if_hit(spec):
            return FlowNode(body, calls)
        body += first_of([(call.condition, call.body) for call in calls])
        hit = Branch(Outcome(0, 1, table.number, "hit"), [], following.get("__HIT__"))
        return FlowNode(body, [hit, Branch(ONE, [], following.get("__MISS__"))])

    def _call(self, table: TableSchema, action: ActionSchema) -> Body:
        widths = action.widths
        arguments = [self._headers.new_field(width) for width in widths]
        body: Body = []
        for position, field in enumerate(arguments):
            body += assign(field, Argument(0, ones(field.width), table.number, position, widths))
        if table.meter:
            marking, colour = meter_packet(self._schema, self._headers, table.meter, arguments[-1])
            marking += assign(self._headers.member(self._colours[table.meter]).bits, colour)
            body += when(Outcome(0, 1, table.number, "hit"), marking)
        return body + self._actions.inline(self._primitives[action.id], arguments)

    def _look_up(self, spec: Json, table: TableSchema) -> Body:
        parts: list[tuple[Expression, int]] = []
        for key in spec["key"]:
            field = self._headers.member(key["target"]).bits
            mask = int(key["mask"], 16) if key.get("mask") else -1
            parts.append((binary("&", field, mask), field.width))
        body: Body = [Lookup(concatenate(parts), table)]
        if not table.profile:
            return body
        if not (selector := self._selectors[table.profile]):
            return [*body, SelectMember(ZERO, table)]
        computed = self._actions.calculations.compute(selector)
        return [*body, computed, SelectMember(computed.target, table)]


def _asks_if_hit(spec: Json) -> bool:
    return "__HIT__" in spec["next_tables"] or "__MISS__" in spec["next_tables"]
