"""All that the analyser may read: never the faults, nor any switch's counters."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import polars as pl

from spraylab.analysis import tallies
from spraylab.base.summary import Laggard
from spraylab.experiment.defaults import Settings
from spraylab.runs.facts import StopCause
from spraylab.runs.folder import Run

ROUND = ["communicator", "counter"]


@dataclass(frozen=True)
class Records:
    """One run, as its hosts and its operator saw it. `ended_us` is when the job ended."""

    probes: pl.DataFrame
    # Totals over the NICs' packet logs, which are empty if the run kept none.
    routes: pl.DataFrame
    paces: pl.DataFrame
    events: pl.DataFrame
    # What an operator knows of their own fabric.
    settings: Settings
    congestion: str
    # How the run ended, as its user saw it. The cause is None if it completed.
    stop_cause: StopCause | None
    ended_us: float

    @property
    def knows_paths(self) -> bool:
        """Whether a packet's entropy value says which path it took."""
        return self.settings.forwarding == "srv6"

    @property
    def open_calls(self) -> pl.DataFrame:
        """The calls that never returned."""
        return self.calls.filter(pl.col("duration_us").is_null())

    @property
    def calls(self) -> pl.DataFrame:
        """A row for each collective that a rank entered, without the rows of membership."""
        return self.probes.filter(pl.col("counter") > 0)


def read_records(run: Run) -> Records:
    """These are the same whether the run's packet log is full or partial."""
    cause = run.facts["stop_cause"]
    return Records(
        probes=run.table("probes"),
        routes=tallies.routes(run),
        paces=tallies.paces(run),
        events=run.table("events"),
        settings=run.settings,
        congestion=(run.scenario.congestion or {}).get("name", "nscc"),
        stop_cause=cause and StopCause(cause),
        ended_us=run.facts["faults_frozen_us"],
    )


class FrameLoss(NamedTuple):
    """Evidence of frames that were sent and never arrived, at any of some `parts` or at none."""

    lost: int
    sent: int
    parts: Sequence[str] = ()
    others_lost: int = 0
    others_sent: int = 0


Evidence = str | Laggard | FrameLoss


@dataclass
class Finding:
    """What one rule found. It may have evidence and still blame nobody."""

    evidence: list[Evidence] = field(default_factory=list)
    # Each a host and its rank.
    culprits: list[tuple[int, int]] = field(default_factory=list)
    links: list[str] = field(default_factory=list)

    @property
    def blames(self) -> bool:
        """Whether it names any rank, link or switch."""
        return bool(self.culprits or self.links)


def ranks_on(records: Records, host: int) -> list[tuple[int, int]]:
    """Every rank of a host, as a finding's `culprits` has them."""
    return [(host, rank) for rank in records.probes.filter(host=host)["rank"].unique().sort()]
