"""A kind of traffic or fault has its own keys, and needs only a class and a registration."""

import pickle

import pytest

from spraylab import api
from spraylab.base import bundle
from spraylab.experiment import defaults, jobs
from spraylab.experiment.experiment import Experiment
from spraylab.experiment.loading import load_experiment
from spraylab.report.story import story
from spraylab.scenario.faults.fault import Fault, switch_region
from spraylab.scenario.faults.outage import Outage
from spraylab.scenario.fields import Count, Share
from spraylab.scenario.traffic.item import TrafficItem
from spraylab.scenario.traffic.pattern import Pattern
from spraylab.studies.comparison import describe_fault
from spraylab.workload.job import Phase
from spraylab.workload.work import Transfer


@pytest.mark.parametrize(
    ("name", "setting", "message"),
    [
        ("ntp-8", "traffic.size=1MB", r"traffic\[0\].size: 'size' does not apply to ntp$"),
        ("ntp-8", "traffic.fold=2", "'fold' does not apply to ntp$"),
        ("incast", "traffic.shift=2", "'shift' does not apply to incast$"),
        ("incast", "traffic.sender=2", "unknown key; did you mean 'senders'"),
        ("incast", "traffic.pattern=incats", "'incats' is unknown; did you mean 'incast'"),
        ("incast", "traffic.pattern=[1]", "is unknown"),
        (
            "incast",
            "traffic.capture=x",
            "give one of 'pattern', 'capture', 'training', 'ntp', 'app' and 'launch'",
        ),
        ("incast", "traffic=[3]", "should be a set of keys"),
        ("incast", "traffic={pattern: poisson, size: 1kB}", "poisson needs 'load'. The share"),
        ("incast", "hidden_size=8", "did you mean 'traffic.hidden_size'"),
        ("incast", "faults={target: h0}", r"faults\[0\].kind: this key is required"),
        ("link-down", "faults.rate=1%", "'rate' does not apply to link-down$"),
        ("incast", "transport=tcp", "'tcp' is unknown"),
    ],
)
def test_a_mistake_names_the_kind_that_was_written(name, setting, message):
    with pytest.raises(api.SpraylabError, match=message):
        api.load_scenario(name, [setting])


def test_a_program_may_read_any_key_of_a_family_and_change_a_kind():
    scenario = api.load_scenario("link-down")
    [item], [fault] = scenario.traffic, scenario.faults
    assert (item.capture, item.senders, item.ntp, fault.rate) == (None,) * 4
    assert not hasattr(item, "sizze")
    incast = item.model_copy(update={"pattern": "incast", "senders": 2, "size": 100})
    lossy = fault.model_copy(update={"kind": "link-loss", "rate": 0.5})
    changed = scenario.model_copy(update={"traffic": [incast], "faults": [lossy]})
    experiment = Experiment(pickle.loads(pickle.dumps(changed)))
    assert (experiment.offered_bytes, experiment.outages[0].loss) == (200, 0.5)
    assert api.Scenario.model_validate(changed.model_dump()).model_dump() == changed.model_dump()


def test_new_kinds_run_and_are_stored_and_told(monkeypatch, tmp_path):
    class Outcast(Pattern):
        NAME = "outcast"
        receivers: Count = 1

        def phase(self, name, size, setting):
            return Phase(name, flows=[Transfer(0, n + 1, size) for n in range(self.receivers)])

    class SwitchLoss(Fault):
        NAME, TARGETS, STORY = "switch-loss", "switches", "{what} lost {fault.share:.0%}"
        share: Share

        def effect(self, topology):
            return Outage(switch_region(topology, self.target), loss=self.share)

    monkeypatch.setitem(TrafficItem.KINDS, Outcast.NAME, Outcast)
    monkeypatch.setitem(Fault.KINDS, SwitchLoss.NAME, SwitchLoss)
    settings = {
        "traffic": {"pattern": "outcast", "receivers": 6, "size": "400kB"},
        "faults": {"kind": "switch-loss", "target": "p0s1", "share": "50%"},
        "expect": {},
    }
    run = api.simulate(api.load_scenario("link-down", settings), tmp_path / "run", report=False)
    assert run.summary["bytes"]["delivered"] == 2_400_000
    assert run.summary["faults"][0]["packets_lost"] > 0
    assert any("switch p0s1 in plane 0 lost 50%" in passage.text for passage in story(run))
    assert describe_fault(run.scenario.faults[0]) == "switch-loss p0s1, from 0 µs, share 0.5"


@pytest.mark.parametrize("path", sorted(bundle.SCENARIOS.glob("*.yaml")), ids=lambda p: p.stem)
def test_a_scenario_with_its_defaults_filled_in_means_the_same(path):
    given = api.load_scenario(path)
    assert defaults.derive(defaults.fill(given)) == defaults.derive(given)


def test_a_command_plans_its_traffic_once(monkeypatch, tmp_path):
    plans = []
    monkeypatch.setattr(
        jobs, "TrafficPlan", lambda *a, real=jobs.TrafficPlan: plans.append(a) or real(*a)
    )
    api.simulate(load_experiment("incast", ["traffic.size=1kB"]), tmp_path / "run", report=False)
    assert len(plans) == 1
