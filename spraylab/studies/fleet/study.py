"""Simulates one iteration under each policy for a lost GPU, and scales those times to a fleet."""

from collections.abc import Sequence
from dataclasses import dataclass
from math import inf

import polars as pl

from spraylab.base.errors import SpraylabError
from spraylab.engines.progress import OnProgress, Progress, ignore_progress
from spraylab.engines.running import simulated_summary
from spraylab.experiment.experiment import Experiment
from spraylab.scenario.schema import Scenario
from spraylab.scenario.traffic.ntp import IterationSpec, NtpJob
from spraylab.studies.fleet import defaults
from spraylab.workload.job import MAIN_JOB

_MOST_GPUS = 2**21


@dataclass(frozen=True)
class FleetStudy:
    """What `study_fleet` found: the iterations that it simulated, and the fleet's losses."""

    # A row for each policy and reduced degree; and for each policy and share of failed GPUs.
    iterations: pl.DataFrame
    fleet: pl.DataFrame


def study_fleet(
    scenario: Scenario,
    *,
    degrees: Sequence[int] = (),
    failed: Sequence[float] = defaults.FAILED,
    gpus: int = defaults.GPUS,
    domains_per_replica: int = defaults.DOMAINS_PER_REPLICA,
    spares: int = defaults.SPARES,
    restart_minutes: float = defaults.RESTART_MINUTES,
    reconfigure_minutes: float = defaults.RECONFIGURE_MINUTES,
    repair_days: float = defaults.REPAIR_DAYS,
    on_progress: OnProgress = ignore_progress,
) -> FleetStudy:
    """`degrees` are the reduced ones on offer; by default, the scenario's.

    A failure stops the whole job for `restart_minutes` under `drop` and `spares`, and otherwise for
    `reconfigure_minutes`. Its GPU is away for `repair_days`.
    """
    if not (0 <= restart_minutes < inf and 0 <= reconfigure_minutes < inf):
        raise SpraylabError("a restart or a reconfiguration must take 0 minutes or more")
    if not repair_days > 0:
        raise SpraylabError("a repair must take more than 0 days")
    if not isinstance(iteration := scenario.traffic[0], NtpJob):
        raise SpraylabError("the scenario's first traffic must be 'ntp', as in the scenario ntp-32")
    spec = iteration.ntp
    first, *others = (item.job or MAIN_JOB for item in scenario.traffic)
    if first in others:
        raise SpraylabError(
            "other traffic would be timed as part of the iteration; give it a 'job'"
        )
    degrees = list(dict.fromkeys(degrees)) or [spec.build().reduced]
    if not all(0 < degree < spec.degree for degree in degrees):
        raise SpraylabError(f"each reduced degree must be from 1 to {spec.degree - 1}")
    replica = spec.degree * domains_per_replica
    if replica < 1 or gpus % replica or not 0 < gpus <= _MOST_GPUS or not 0 <= spares <= gpus:
        raise SpraylabError(
            f"the fleet must be whole replicas of {spec.degree} × {domains_per_replica} GPUs, at "
            f"most {_MOST_GPUS:,} in all, and have no more spares than GPUs"
        )
    if spec.replicas < 3 or not all(0 <= share <= 1 for share in failed):
        raise SpraylabError("dropping a replica needs three, and a failed share is at most 100%")
    cases = [(policy, spec.reduced) for policy in ("healthy", "drop", "spares")]
    cases += [(policy, degree) for degree in degrees for policy in ("ntp", "boost")]
    specs = [spec.model_copy(update={"policy": policy, "reduced": n}) for policy, n in cases]
    rows: list[dict[str, object]] = []
    for own in specs:
        on_progress(Progress("simulating each policy", len(rows) / len(specs)))
        rows.append(_iterate(scenario, own))
    rate = pl.col("samples_per_gpu_s")
    iterations = pl.DataFrame(rows).with_columns(loss=(rate.first() - rate) / rate.first())
    # Imported here because it needs NumPy, which is slow to load.
    from spraylab.studies.fleet.losses import Fleet, Reduced, fleet_losses, with_restarts

    options: dict[str, dict[int, Reduced]] = {"ntp": {}, "boost": {}}
    for own, time in zip(specs, iterations["iteration_us"], strict=True):
        if (job := own.build()).is_nonuniform:
            slower = time / iterations["iteration_us"][0]
            options[job.policy][job.reduced] = Reduced(slower, job.damaged_batch / job.batch)
    fleet = Fleet(gpus // replica, domains_per_replica, spec.degree, spares)
    stops = dict.fromkeys(options, reconfigure_minutes) | {"drop": restart_minutes}
    stops["spares"] = restart_minutes
    losses = fleet_losses(fleet, options, failed, scenario.seed)
    return FleetStudy(iterations, with_restarts(losses, gpus, stops, repair_days))


def _iterate(scenario: Scenario, spec: IterationSpec) -> dict[str, object]:
    first, *others = scenario.traffic
    traffic = [first.model_copy(update={"ntp": spec}), *others]
    summary = simulated_summary(Experiment(scenario.model_copy(update={"traffic": traffic})))
    if not summary["completed"]:
        raise SpraylabError(f"the {spec.policy} iteration did not finish: {summary['stopped']}")
    job, own = spec.build(), summary["traffic"][0]
    return {
        "policy": spec.policy,
        "degree": len(job.members(0)),
        "samples": own["samples"] // first.repeat,
        "gpus": own["gpus"],
        "iteration_us": (summary["jobs"][0]["end_us"] - first.start) / first.repeat,
        "fabric_bytes": summary["bytes"]["delivered"],
        "scale_up_bytes": summary["bytes"]["scale_up"],
        "samples_per_gpu_s": own["samples_per_gpu_s"],
    }
