"""Ingress and egress: tables and conditions."""

from collections.abc import Hashable

from spraylab.switch.schema import NO_ACTION, Schema, TableSchema
from spraylab.switch.translate.actions import Actions
from spraylab.switch.translate.calculations import Calculations
from spraylab.switch.translate.expressions import Expressions
from spraylab.switch.translate.flow import Branch, Step, structure, then
from spraylab.switch.translate.headers import Headers
from spraylab.switch.translate.source import (
    Code,
    Json,
    Names,
    breakable,
    concatenate,
    first_of,
    when,
)


class Controls:
    """Generated code reads a table's answers in the form of `tables.Decision`."""

    def __init__(
        self,
        program: Json,
        schema: Schema,
        headers: Headers,
        actions: Actions,
        calculations: Calculations,
        names: Names,
    ) -> None:
        self._pipelines = {spec["name"]: spec for spec in program["pipelines"]}
        self._primitives = {spec["id"]: spec["primitives"] for spec in program["actions"]}
        self._selectors = {
            profile["name"]: profile.get("selector")
            for pipeline in program["pipelines"]
            for profile in pipeline.get("action_profiles", [])
        }
        self._schema = schema
        self._headers = headers
        self._actions = actions
        self._calculations = calculations
        self._names = names

    def translate(self, name: str) -> Code:
        pipeline = self._pipelines[name]
        steps: dict[Hashable, Step] = {}
        for spec in pipeline["tables"]:
            table = self._schema.tables.get(spec["name"])
            steps[spec["name"]] = self._lookup(spec, table) if table else self._fixed_call(spec)
        for spec in pipeline["conditionals"]:
            test = Expressions(self._headers).value(spec["expression"])
            branches = [Branch(test, [], spec["true_next"]), Branch("1", [], spec["false_next"])]
            steps[spec["name"]] = Step([], branches)
        return breakable(structure(steps, pipeline["init_table"]))  # `exit` is the break

    def _fixed_call(self, spec: Json) -> Step:
        default, following = spec["default_entry"], spec["next_tables"]
        arguments = [f"({int(digits, 16)})" for digits in default["action_data"]]
        code = self._actions.inline(self._primitives[default["action_id"]], arguments)
        action = spec["actions"][spec["action_ids"].index(default["action_id"])]
        return then(code, following.get("__MISS__" if _asks_if_hit(spec) else action))

    def _lookup(self, spec: Json, table: TableSchema) -> Step:
        decision = self._names.variable()
        code = self._decide(spec, table, decision)
        following, calls = spec["next_tables"], []
        for action in table.actions.values():
            arguments = [self._names.variable(width) for width in action.params.values()]
            body = [f"_, _, _, {', '.join(arguments)} = {decision}"] if arguments else []
            body += self._actions.inline(self._primitives[action.id], arguments)
            test = f"{decision}[0] == {action.position}"
            calls.append(Branch(test, body, following.get(action.name)))
        if table.default is None:
            calls.append(Branch(f"{decision}[0] == {NO_ACTION}", [], spec["base_default_next"]))
        if not _asks_if_hit(spec):
            return Step(code, calls)
        code += first_of([(call.condition, call.code) for call in calls])
        hit = Branch(f"{decision}[1]", [], following.get("__HIT__"))
        return Step(code, [hit, Branch("1", [], following.get("__MISS__"))])

    def _decide(self, spec: Json, table: TableSchema, decision: str) -> Code:
        parts = []
        for key in spec["key"]:
            field = self._headers.field(key["target"])
            mask = int(key["mask"], 16) if key.get("mask") else -1
            parts.append((f"({field.bits} & {mask})", field.width))
        name, bits = f"table{table.number}", self._names.variable()
        look_up = [
            f"{bits} = {concatenate(parts)} & {name}.relevant_bits",
            f"{decision} = {name}.decisions.get({bits}) or {name}.decide({bits})",
        ]
        code = [f"{decision} = {name}.sole_decision", *when(f"not {decision}", look_up)]
        if table.counter:
            code += when(f"{decision}[1]", [f"{decision}[2].tally += tick"])
        if table.profile:
            selector = self._selectors[table.profile]
            compute, choice = self._calculations.compute(selector) if selector else ([], "0")
            code += [*compute, f"{decision} = {decision}[3 + {choice} % (len({decision}) - 3)]"]
        return code


def _asks_if_hit(spec: Json) -> bool:
    return "__HIT__" in spec["next_tables"] or "__MISS__" in spec["next_tables"]
