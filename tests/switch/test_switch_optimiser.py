"""The optimiser must never change what code computes."""

import ast

from hypothesis import given, settings
from hypothesis import strategies as st

from spraylab.switch.p4.python.optimiser import Propagator, prune
from spraylab.switch.p4.python.source import block, breakable, first_of

variables = st.sampled_from("abc")
constants = st.sampled_from("012")
operands = variables | constants | st.just("given")
values = operands | st.builds("{} + {}".format, operands, operands)
comparisons = st.builds("{} == {}".format, operands, constants)
conditions = st.lists(comparisons, min_size=1, max_size=3).map(" or ".join)
assignments = st.builds(lambda name, value: [f"{name} = {value}"], variables, values)
RETURN = "return a, b, c"


def loop(body):
    return block("while True", ["turns = turns + 1", *block("if turns > 3", ["break"]), *body])


def compound(bodies):
    return st.one_of(
        st.builds(list.__add__, bodies, bodies),
        st.builds(
            lambda test, yes, no: first_of([(test, yes), ("1", no)]), conditions, bodies, bodies
        ),
        st.builds(
            lambda test, body, end: block(f"if {test}", [*body, end]),
            conditions,
            bodies,
            st.sampled_from(["break", RETURN]),
        ),
        bodies.map(breakable),
        bodies.map(loop),
    )


def results(body):
    lines = ast.unparse(ast.fix_missing_locations(ast.Module(body, []))).splitlines()
    scope = {}
    exec("\n".join(block("def function(given)", lines)), scope)
    return [scope["function"](value) for value in range(3)]


@settings(max_examples=300, deadline=None, derandomize=True)
@given(st.lists(st.recursive(assignments, compound, max_leaves=8), max_size=4))
def test_optimised_code_gives_the_same_results(parts):
    starts = [f"{name} = 0" for name in ("a", "b", "c", "turns")]
    source = "\n".join([*starts, *breakable([line for part in parts for line in part]), RETURN])
    propagated, _ = Propagator({}).run(ast.parse(source).body, {})
    pruned, _ = prune(propagated, set(), set())
    assert results(pruned) == results(ast.parse(source).body)
