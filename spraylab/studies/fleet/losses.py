"""A whole fleet's goodput as GPUs fail, worked out from the times of single iterations."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import polars as pl

from spraylab.analysis.statistics import mean_and_interval

_TRIALS = 200


class Reduced(NamedTuple):
    """A job with damaged replicas, beside a healthy one."""

    # Its iteration's time, and a damaged replica's batch, each over the healthy one's.
    time: float
    batch: float


@dataclass(frozen=True)
class Fleet:
    """A domain is the GPUs of one tensor group."""

    replicas: int
    domains_per_replica: int
    degree: int
    spares: int

    @property
    def domains(self) -> int:
        """Those that the job needs, without the spares."""
        return self.replicas * self.domains_per_replica

    def failures(self, share: float, domains: int, rng: np.random.Generator) -> list[int]:
        """How many GPUs each domain has lost."""
        gpus = domains * self.degree
        failed = rng.choice(gpus, round(share * gpus), replace=False)
        return np.bincount(failed // self.degree, minlength=domains).tolist()  # type: ignore[no-any-return]

    def whole_replicas(self, failures: Sequence[int], most: int = 0) -> int:
        """After repacking, of the domains that have lost at most so many."""
        usable = sum(lost <= most for lost in failures)
        return min(self.replicas, usable // self.domains_per_replica)

    def nonuniform(self, failures: Sequence[int], options: Mapping[int, Reduced]) -> float:
        """In healthy replicas' worth. All damaged replicas share the one degree that does best."""
        healthy = self.whole_replicas(failures)
        rates = [
            (healthy + (self.whole_replicas(failures, self.degree - degree) - healthy) * batch)
            / time
            for degree, (time, batch) in options.items()
        ]
        return max([healthy, *rates])


def fleet_losses(
    fleet: Fleet, policies: Mapping[str, Mapping[int, Reduced]], shares: Sequence[float], seed: int
) -> pl.DataFrame:
    """For each share of failed GPUs and policy, the share of goodput per provisioned GPU lost."""
    rows = []
    for share in shares:
        rng = np.random.default_rng(seed)
        losses: dict[str, list[float]] = {name: [] for name in ("drop", "spares", *policies)}
        for _ in range(_TRIALS):
            failures = fleet.failures(share, fleet.domains, rng)
            losses["drop"].append(1 - fleet.whole_replicas(failures) / fleet.replicas)
            for name, options in policies.items():
                losses[name].append(1 - fleet.nonuniform(failures, options) / fleet.replicas)
            provisioned = fleet.domains + fleet.spares
            running = fleet.whole_replicas(fleet.failures(share, provisioned, rng))
            losses["spares"].append(1 - running * fleet.domains_per_replica / provisioned)
        rows += [(share, name, *mean_and_interval(own)) for name, own in losses.items()]
    return pl.DataFrame(rows, schema=["failed", "policy", "loss", "loss_ci95"], orient="row")


def with_restarts(
    losses: pl.DataFrame, gpus: int, stop_minutes: Mapping[str, float], repair_days: float
) -> pl.DataFrame:
    """Adds the loss when each failure also stops the whole job, for each policy's minutes."""
    # GPUs fail as fast as they come back. One that fails during a stop causes no other.
    failures_a_minute = pl.col("failed") * gpus / (repair_days * 24 * 60)
    running = 1 / (1 + failures_a_minute * pl.col("policy").replace_strict(dict(stop_minutes)))
    return losses.with_columns(
        loss_with_restarts=1 - (1 - pl.col("loss")) * running,
        loss_with_restarts_ci95=pl.col("loss_ci95") * running,
    )
