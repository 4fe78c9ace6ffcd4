"""The Python face: load a scenario, run it, and read the results as Polars data frames.

from spraylab import api

run = api.simulate(api.load_scenario("default", ["topology.planes=8"]))
run.summary["completion_us"], run.table("flows")
"""

from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Literal

from spraylab.analysis.summary import analyse
from spraylab.engines.interrupts import catch_interrupts
from spraylab.engines.progress import OnProgress, Progress
from spraylab.engines.simulate import simulation
from spraylab.fabric.design import Design, describe
from spraylab.runs.facts import EngineFacts
from spraylab.runs.folder import Run, RunWriter
from spraylab.scenario.cost import LONG_SECONDS, SHORTER, estimate
from spraylab.scenario.experiment import Experiment
from spraylab.scenario.inspection import inspect_capture
from spraylab.scenario.loading import load_scenario, load_topology
from spraylab.scenario.schema import Scenario
from spraylab.values.errors import SpraylabError
from spraylab.values.plugins import blaming_plugins
from spraylab.values.units import format_duration

__all__ = [
    "Design", "Progress", "Run", "RunInterrupted", "Scenario", "SpraylabError",
    "describe_topology", "emulate", "inspect_capture", "load_scenario", "open_run", "simulate",
]  # fmt: skip


class RunInterrupted(KeyboardInterrupt):
    """Ctrl-C or SIGTERM ended a run. `run` holds the results so far."""

    def __init__(self, run: Run) -> None:
        super().__init__(f"the results so far are in {run.path}")
        self.run = run


def _ignore(progress: Progress) -> None:
    """The default listener."""


def simulate(
    scenario: Scenario, out: str | Path | None = None, *, on_progress: OnProgress = _ignore
) -> Run:
    """Run in virtual time. Results go to `out`, or to a new folder under `runs`."""
    experiment = Experiment(scenario)
    seconds = estimate(experiment.job.workloads, experiment.settings).simulate_s
    if seconds > LONG_SECONDS and not scenario.time_limit:
        note = f"This may take {format_duration(seconds)}; {SHORTER}"
        on_progress(Progress("starting", note=note))

    def engine(writer: RunWriter, interrupted: Callable[[], bool]) -> EngineFacts:
        return simulation.run(experiment, writer.spool, on_progress, interrupted)

    return _run(experiment, out, "simulate", engine)


def emulate(
    scenario: Scenario,
    out: str | Path | None = None,
    *,
    switch: Literal["auto", "bmv2", "embedded"] = "auto",
    dilation: float | None = None,
    on_progress: OnProgress = _ignore,
) -> Run:
    """Run over Mininet, `dilation` times slower than the fabric; by default, as calibrated."""
    # Imported here because the rest of this module also serves systems other than Linux.
    from spraylab.engines.emulate.launcher import Launcher

    experiment = Experiment(scenario)
    launcher = Launcher(experiment, switch, dilation, on_progress)
    return _run(experiment, out, launcher.engine, launcher.run)


def describe_topology(name: str | Path, settings: Iterable[str] = ()) -> Design:
    """The parts, paths and failure costs of a topology, without building it."""
    return describe(load_topology(name, settings))


def open_run(path: str | Path) -> Run:
    return Run(Path(path))


def _run(
    experiment: Experiment,
    out: str | Path | None,
    label: str,
    engine: Callable[[RunWriter, Callable[[], bool]], EngineFacts],
) -> Run:
    with catch_interrupts() as interrupted:
        writer = RunWriter(experiment, None if out is None else Path(out), label)
        try:
            with blaming_plugins([plugin.path for plugin in experiment.plugins]):
                facts = engine(writer, interrupted)
        except SpraylabError:
            writer.discard()
            raise
        run = writer.finish(facts)
        run.write_analysis(*analyse(run))
        if interrupted():
            raise RunInterrupted(run)
    return run
