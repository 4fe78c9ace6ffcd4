"""From an experiment to a finished run folder, on any engine."""

import errno
import os
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import Any

from spraylab.analysis.summary import analyse
from spraylab.base.errors import SpraylabError
from spraylab.base.plugin_errors import blaming_plugins
from spraylab.engines.progress import OnProgress, ignore_progress
from spraylab.engines.simulate import simulation
from spraylab.experiment.experiment import Experiment
from spraylab.runs.damage import writing
from spraylab.runs.facts import EngineFacts
from spraylab.runs.folder import Run, RunWriter

# It is given a test for whether to stop early.
Engine = Callable[[RunWriter, Callable[[], bool]], EngineFacts]


def simulator(experiment: Experiment, on_progress: OnProgress) -> Engine:
    """The engine that runs this experiment in virtual time."""
    return lambda writer, stop: simulation.run(experiment, writer.spool, on_progress, stop)


def run_experiment(
    experiment: Experiment,
    out: Path | None,
    label: str,
    engine: Engine,
    interrupted: Callable[[], bool],
) -> Run:
    """Make the folder, run the engine and analyse. If the engine refuses, no folder is left."""
    writer = RunWriter(experiment, out, label)
    with writing(f"{writer.path} is left unfinished"):
        try:
            with blaming_plugins(experiment.plugin_files):
                facts = engine(writer, interrupted)
        except SpraylabError as error:
            writer.discard()
            if os.strerror(errno.ENOSPC) in str(error):
                raise SpraylabError(f"cannot write {writer.path}: {error}") from None
            raise
        return finish_run(writer, facts)


def simulated_summary(experiment: Experiment) -> dict[str, Any]:
    """Simulate, and keep nothing else of the run."""
    with tempfile.TemporaryDirectory(prefix="spraylab-") as folder:
        engine = simulator(experiment, ignore_progress)
        return run_experiment(experiment, Path(folder), "", engine, lambda: False).summary


def finish_run(writer: RunWriter, facts: EngineFacts) -> Run:
    """Turn what an engine recorded into tables, and analyse them."""
    run = writer.finish(facts)
    writer.write_analysis(*analyse(run))
    return run
