"""The one way from a scenario's name to an experiment: read, validate, fill in, resolve."""

from collections.abc import Sequence
from pathlib import Path

from spraylab.control.app import ControllerApp
from spraylab.experiment import plugins
from spraylab.experiment.checks import check
from spraylab.experiment.experiment import Experiment
from spraylab.experiment.provenance import changed_inputs
from spraylab.scenario.fields import KeyedError, under
from spraylab.scenario.launching import read_launch
from spraylab.scenario.reading import Settings, Written, read_scenario
from spraylab.scenario.schema import Scenario
from spraylab.switch.build import find_build


def load_experiment(name: str | Path = "default", settings: Settings = ()) -> Experiment:
    """Ready for one run. An error names the file and line where the mistake was written."""
    return _resolved(read_scenario(name, settings))


def load_launch(
    command: Sequence[str],
    scenario: str | Path | None = None,
    settings: Settings = (),
    *,
    ranks: int | None = None,
) -> Scenario:
    """The scenario that `spraylab launch` runs: a PyTorch program, in place of the main job.

        run = api.simulate(api.load_launch(["train.py", "--steps", "3"], "link-down", ranks=8))

    Args:
        command: The script and its arguments.
        scenario: Gives the fabric and its faults. By default there are four healthy planes.
        settings: As for `load_scenario`.
        ranks: How many processes to start. By default there is one on each host.
    """
    return _resolved(read_launch(command, scenario, settings, ranks)).given


def _resolved(written: Written) -> Experiment:
    scenario, document, run = written
    try:
        with under():
            experiment = Experiment(_with_forwarding(_compiled(scenario)))
        check(experiment)
    except KeyedError as error:
        raise document.error(error.keys, str(error)) from None
    changes = changed_inputs(experiment.scenario, run) if run else ()
    experiment.given = experiment.given.with_warnings(*changes, *document.warnings)
    return experiment


def load_scenario(name: str | Path = "default", settings: Settings = ()) -> Scenario:
    """Read a scenario, change some of its keys, and check that it can be run.

        load_scenario("incast", ["traffic.size=1MB", "seed=2"])
        load_scenario("my-scenario.yaml", {"topology.planes": 8})

    Args:
        name: A YAML file, a bundled scenario's name, or a capture to replay.
        settings: Changes, each written as for `--set`, or as a dictionary of keys and values.

    Raises SpraylabError, which names the file and line of the mistake. The defaults that follow
    from the fabric, such as timers, are left open in the result.
    """
    return load_experiment(name, settings).given


def _compiled(scenario: Scenario) -> Scenario:
    """P4 source is compiled once, here, so that no other process of the run needs p4c."""
    if not scenario.p4:
        return scenario
    with under("p4"):
        return scenario.model_copy(update={"p4": str(find_build(scenario.p4).json)})


def _with_forwarding(scenario: Scenario) -> Scenario:
    """A controller app that is named decides the forwarding, unless that is given too."""
    if not (scenario.controller or {}).get("name"):
        return scenario
    with under("controller"):
        plugin = plugins.find_plugin(scenario, "controller")
        assert plugin
        served = plugin.load(ControllerApp).forwardings
        if scenario.forwarding not in (None, *served):
            raise ValueError(f"it serves {', '.join(served)}, not {scenario.forwarding} forwarding")
    return scenario.model_copy(update={"forwarding": scenario.forwarding or served[0]})
