import pytest

from spraylab import api
from spraylab.scenario.expectations import evaluate

SUMMARY = {
    "completed": True,
    "completion_us": 1500.0,
    "bytes": {"delivered": 2_000_000},
    "flow_completion_us": {"max": 9.0},
    "faults": [{"failover_us": 20.0}, {"failover_us": None}],
    "phases": [{"hot_port": "p0l0-h3"}],
}


@pytest.mark.parametrize(
    ("expect", "verdicts"),
    [
        ({"completed": True}, [True]),
        ({"completed": False}, [False]),
        ({"completion_us": "<= 1.5ms"}, [True]),
        ({"completion_us": "< 1500"}, [False]),
        ({"completion_us": {"min": 1000, "max": 1400}}, [False]),
        ({"completion_us": "> 1000 and < 2000"}, [True]),
        ({"bytes": {"delivered": "2MB"}}, [True]),
        ({"flow_completion_us": {"max": "< 10"}}, [True]),
        ({"faults.*.failover_us": {"max": 40}}, [True, False]),
        ({"faults[1].failover_us": None}, [True]),
        ({"faults.0.failover_us": "!= null"}, [True]),
        ({"faults.1.failover_us": "!= 3"}, [False]),
        ({"phases.0.hot_port": "p0l0-h3"}, [True]),
    ],
)
def test_conditions(write_scenario, expect, verdicts):
    faults = [{"kind": "switch-down", "target": "p0s0"}] * 2
    scenario = api.load_scenario(write_scenario(expect=expect, faults=faults))
    assert [check.passed for check in evaluate(scenario.expect, SUMMARY)] == verdicts


@pytest.mark.parametrize(
    ("expect", "message"),
    [
        ({"packets.lots": 0}, "did you mean 'lost'?"),
        ({"faults.failover_us": 1}, "or * for every item"),
        ({"faults.0.failover_us": None}, "has 0 faults"),
        ({"phases.1.over_bound": 1}, "has 1 phases"),
        ({"packets.lost": {}}, "give a condition"),
        ({"packets": 0}, "single figure"),
        ({"packets.lost": "few"}, "not a number"),
        ({"completed": "> true"}, "no order"),
        ({"completed.really": True}, "no 'really'"),
    ],
)
def test_a_condition_that_could_never_be_checked_is_refused_at_load(
    write_scenario, expect, message
):
    with pytest.raises(api.SpraylabError) as caught:
        api.load_scenario(write_scenario(expect=expect))
    assert message in str(caught.value)


def test_a_setting_replaces_one_expectation():
    scenario = api.load_scenario("incast", ["expect.packets.lost=> 5"])
    assert scenario.expect["packets.lost"] == "> 5"
    assert scenario.expect["paths_marked_bad"] == "0"
