"""Run experiments from Python, and read their results as dictionaries and Polars data frames.

A scenario says what fabric to build, what traffic to send and what to break. Load one, run it, and
read the folder that it leaves:

    from spraylab import api

    scenario = api.load_scenario("link-down", ["topology.planes=8"])
    run = api.simulate(scenario)
    print(run.summary["faults"][0]["failover_us"])
    print(run.table("flows"))

`simulate` and `emulate` make one run, and `sweep` makes many. `open_run` and `open_sweep` read
stored results, and `diagnose` and `write_report` explain them. Bad input or a missing tool raises
`SpraylabError`, whose message names the cause. Later releases keep all that is in `__all__`.
"""

from collections.abc import Iterable, Sequence
from dataclasses import asdict
from pathlib import Path
from typing import Any

import polars as pl

from spraylab.analysis.diagnosis import captured, verdict
from spraylab.base.errors import SpraylabError
from spraylab.base.run_files import DEFAULT_PARENT, MANIFEST
from spraylab.engines.emulate.bmv2 import SwitchChoice
from spraylab.engines.interrupts import catch_interrupts
from spraylab.engines.output import with_output
from spraylab.engines.progress import OnProgress, Progress, ignore_progress
from spraylab.engines.running import Engine, run_experiment, simulator
from spraylab.experiment.cost import estimate, long_wait
from spraylab.experiment.experiment import Experiment
from spraylab.experiment.inspection import inspect_capture
from spraylab.experiment.loading import load_experiment, load_launch, load_scenario
from spraylab.fabric.design import Design, describe
from spraylab.report.html.run import write_run
from spraylab.runs.damage import reading
from spraylab.runs.folder import REPORT, Run
from spraylab.scenario.reading import read_topology
from spraylab.scenario.schema import Scenario
from spraylab.scenario.traffic.live import Launch
from spraylab.studies.calibration.study import Calibration, calibrate
from spraylab.studies.fleet.study import FleetStudy, study_fleet
from spraylab.studies.sweep.folder import Sweep
from spraylab.studies.sweep.grid import Grid, load_sweep

__all__ = [
    "Calibration", "Design", "FleetStudy", "Grid", "Progress", "Run", "RunInterrupted", "Scenario",
    "SpraylabError", "Sweep", "SweepInterrupted", "calibrate", "describe_topology", "diagnose",
    "emulate", "inspect_capture", "load_launch", "load_scenario", "load_sweep", "open_run",
    "open_sweep", "simulate", "study_fleet", "sweep", "sweep_ratios", "write_report",
]  # fmt: skip

# The commands pass the experiment that loading has already resolved.
_Runnable = Scenario | str | Path | Experiment
_Stored = Run | Sweep | str | Path


class RunInterrupted(KeyboardInterrupt):
    """Ctrl-C or SIGTERM ended a run. `run` holds the results so far."""

    def __init__(self, run: Run) -> None:
        super().__init__(f"the results so far are in {run.path}")
        self.run = run


class SweepInterrupted(KeyboardInterrupt):
    """Ctrl-C or SIGTERM ended a sweep. Running it again resumes it."""

    def __init__(self, sweep: Sweep) -> None:
        super().__init__(f"the results so far are in {sweep.path}")
        self.sweep = sweep


def simulate(
    scenario: _Runnable,
    out: str | Path | None = None,
    *,
    report: bool = True,
    on_progress: OnProgress = ignore_progress,
) -> Run:
    """Run a scenario in virtual time. The same scenario always gives the same result.

        run = api.simulate("incast", "runs/incast")
        print(run.summary["completion_us"])

    Args:
        scenario: What `load_scenario` returned, or a name or path for it to load.
        out: A new or empty folder for the results. By default, one is made under `runs/`.
        report: Whether to write `report.html` there too.
        on_progress: Is given a `Progress` now and then, and one for each warning.

    A job that fails or hangs raises nothing: the summary has `completed` false, and says why in
    `stopped`. Ctrl-C raises `RunInterrupted`, after the results so far have been written.
    """
    experiment = _experiment(scenario, on_progress)
    seconds = estimate(experiment.job.workloads, experiment.settings).simulate_s
    if not experiment.scenario.time_limit and (note := long_wait("This may take", seconds)):
        on_progress(Progress("starting", note=note))
    return _run(
        experiment, out, "simulate", simulator(experiment, on_progress), report, on_progress
    )


def emulate(
    scenario: _Runnable,
    out: str | Path | None = None,
    *,
    switch: SwitchChoice = "auto",
    dilation: float | None = None,
    report: bool = True,
    on_progress: OnProgress = ignore_progress,
) -> Run:
    """Run a scenario with real packets over Mininet, on a slowed clock. This needs Linux.

        run = api.emulate("link-down", switch="embedded")
        print(run.summary["trusted"], run.summary["warnings"])

    Args:
        switch: `bmv2` for the P4 reference switch, `embedded` for spraylab's own, or `auto` for
            BMv2 if a usable one is on PATH.
        dilation: How many times slower than the real fabric to run. By default, short trials find
            what this machine can keep up with.

    The other arguments are those of `simulate`. Check the summary's `trusted` before quoting a
    time: it is false if the machine was late enough to have shaped the result.
    """
    # Imported here because the rest of this module also serves systems other than Linux.
    from spraylab.engines.emulate.launcher import Launcher

    experiment = _experiment(scenario, on_progress)
    launcher = Launcher(experiment, switch, dilation, on_progress)
    return _run(experiment, out, launcher.facts.engine, launcher.run, report, on_progress)


def sweep(
    grid: Grid,
    out: str | Path | None = None,
    *,
    jobs: int | None = None,
    scheduler: str | None = None,
    keep_runs: bool = False,
    on_progress: OnProgress = ignore_progress,
) -> Sweep:
    """Simulate every combination of some settings over several seeds, and tabulate the results.

        grid = api.load_sweep("incast", vary={"topology.planes": [2, 4]}, seeds=3)
        print(api.sweep(grid).table("means"))

    Args:
        grid: What `load_sweep` returned.
        out: A new folder, or that of a sweep to resume, where only the missing runs are made. By
            default it is `runs/sweep-NAME`.
        jobs: How many processes to use. By default, one for each core.
        scheduler: The address of a Dask scheduler, to run on its workers instead.
        keep_runs: Whether to keep each run's whole folder, and not only its summary.
        on_progress: Is given a `Progress` as runs finish.

    Ctrl-C raises `SweepInterrupted`, after the tables so far have been written.
    """
    from spraylab.report.html.sweep import write_sweep
    from spraylab.studies.sweep.sweeping import run_sweep

    with catch_interrupts() as interrupted:
        result = run_sweep(
            grid,
            Path(DEFAULT_PARENT, f"sweep-{grid.name}") if out is None else Path(out),
            jobs=jobs,
            scheduler=scheduler,
            keep_runs=keep_runs,
            on_progress=on_progress,
            interrupted=interrupted,
        )
        write_sweep(result, result.path / REPORT)
        if interrupted():
            raise SweepInterrupted(result)
    return result


def describe_topology(name: str | Path, settings: Iterable[str] = ()) -> Design:
    """Count a topology's parts and paths, and what one failure costs, without building it.

    `name` is a file or a bundled topology, and `settings` change its keys, as in `["planes=8"]`.
    The result has what `spraylab topology --json` prints.
    """
    return describe(read_topology(name, settings))


def diagnose(run: Run | str | Path) -> dict[str, Any]:
    """Say why a job hung or was slow, from only what its ranks and NICs recorded.

        found = api.diagnose(api.simulate("hung-rank"))
        print(found["verdict"], found["ranks"])  # not-entered [5]

    `run` is open, or is a folder: a run's, or one of a real job's flight-recorder dumps or profiler
    traces. The `verdict` names the class of trouble, or is `healthy`. `ranks`, `hosts` and `links`
    name the culprits, and `evidence` gives the reasons in sentences.
    """
    if captured.is_real_job(_folder(run)):
        return asdict(captured.diagnose(_folder(run)))
    with reading(_folder(run)):
        return asdict(verdict.diagnose(Run(_folder(run))))


def open_run(path: str | Path) -> Run:
    """Open the folder of a finished run, from this release or an earlier one.

    Tables are read only when they are asked for. Raises SpraylabError if it is no finished run.
    """
    return Run(path)


def open_sweep(path: str | Path) -> Sweep:
    """Open a sweep's folder. Its `table("means")` has a row for each combination of settings."""
    return Sweep(path)


def sweep_ratios(sweep: Sweep | str | Path, baseline: str | None = None) -> pl.DataFrame:
    """Each metric's mean divided by a baseline's, with 95% limits that are paired by seed.

    `sweep` is open, or is a folder. `baseline` is a label of one of its axes, written `LABEL` or
    `AXIS=LABEL`. By default it is the sweep's own.
    """
    from spraylab.studies.sweep.ratios import SweepComparison

    return SweepComparison(Sweep(_folder(sweep)), baseline).ratios


def write_report(
    folders: _Stored | Sequence[_Stored],
    out: str | Path | None = None,
    *,
    baseline: str | None = None,
) -> Path:
    """Write a report, which is one HTML file that works offline, and return its path.

        api.write_report(["runs/mrc", "runs/roce"], "mrc-against-roce.html")

    Args:
        folders: One run, one sweep, or a list of runs to compare. Each is open, or is a folder.
        out: The file to write. By default it is `report.html` in the folder, or for several runs
            `comparison.html` in the current one.
        baseline: For a sweep, what to take ratios against, as for `sweep_ratios`.
    """
    from spraylab.report.html.comparison import write_runs
    from spraylab.report.html.sweep import write_sweep

    given = map(_folder, [folders] if isinstance(folders, _Stored) else folders)
    paths = list({path.resolve(): path for path in given}.values())
    sweeps = [path for path in paths if (path / MANIFEST).exists()]
    if not paths or (sweeps and len(paths) > 1):
        raise SpraylabError("name one sweep, or one or more runs")
    if baseline and not sweeps:
        raise SpraylabError("a baseline is for a sweep, not for runs")
    target = Path(out or (paths[0] / REPORT if len(paths) == 1 else "comparison.html"))
    if target.suffix.lower() not in (".html", ".htm"):
        raise SpraylabError(f"{target}: a report's name must end in .html")
    with reading(*paths):
        if sweeps:
            write_sweep(Sweep(sweeps[0]), target, baseline)
        elif len(paths) == 1:
            write_run(Run(paths[0]), target)
        else:
            write_runs([Run(path) for path in paths], target)
    return target


def _folder(stored: _Stored) -> Path:
    return stored.path if isinstance(stored, Run | Sweep) else Path(stored)


def _experiment(given: _Runnable, on_progress: OnProgress) -> Experiment:
    if isinstance(given, Scenario):
        given = Experiment(given)
    experiment = given if isinstance(given, Experiment) else load_experiment(given)
    for warning in experiment.warnings:
        on_progress(Progress("starting", note=f"Warning: {warning}."))
    return experiment


def _run(
    experiment: Experiment,
    out: str | Path | None,
    label: str,
    engine: Engine,
    report: bool,
    on_progress: OnProgress,
) -> Run:
    if any(isinstance(item, Launch) for item in experiment.scenario.traffic):
        engine = with_output(engine, on_progress)
    with catch_interrupts() as interrupted:
        folder = None if out is None else Path(out)
        run = run_experiment(experiment, folder, label, engine, interrupted)
        if report:
            write_run(run, run.path / REPORT)
        if interrupted():
            raise RunInterrupted(run)
    return run
