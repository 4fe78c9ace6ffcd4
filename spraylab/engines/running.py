"""From an experiment to a finished run folder, on any engine."""

from collections.abc import Callable
from pathlib import Path

from spraylab.analysis.summary import analyse
from spraylab.engines.progress import OnProgress
from spraylab.engines.simulate import simulation
from spraylab.runs.facts import EngineFacts
from spraylab.runs.folder import Run, RunWriter
from spraylab.scenario.experiment import Experiment
from spraylab.values.errors import SpraylabError
from spraylab.values.plugins import blaming_plugins

# It is given a test for whether to stop early.
Engine = Callable[[RunWriter, Callable[[], bool]], EngineFacts]


def simulator(experiment: Experiment, on_progress: OnProgress) -> Engine:
    return lambda writer, stop: simulation.run(experiment, writer.spool, on_progress, stop)


def run_experiment(
    experiment: Experiment,
    out: Path | None,
    label: str,
    engine: Engine,
    interrupted: Callable[[], bool],
) -> Run:
    writer = RunWriter(experiment, out, label)
    try:
        with blaming_plugins([plugin.path for plugin in experiment.plugins.values()]):
            facts = engine(writer, interrupted)
    except SpraylabError:
        writer.discard()
        raise
    run = writer.finish(facts)
    run.write_analysis(*analyse(run))
    return run
