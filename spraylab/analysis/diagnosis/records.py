"""All that the analyser may read: never the faults, nor any switch's counters."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import polars as pl

from spraylab.analysis import tallies
from spraylab.analysis.diagnosis import spacing
from spraylab.base.summary import Laggard
from spraylab.experiment.defaults import Settings
from spraylab.formats.units import GBPS_PER_BYTE_US
from spraylab.runs.facts import StopCause
from spraylab.runs.folder import Run

ROUND = ["communicator", "counter"]
IS_SEND = pl.col("signature").str.starts_with("send")


@dataclass(frozen=True)
class Probes:
    """What ranks noted of their own calls: all that a real job's files give.

    Times are on each host's own clock. A row with counter 0 only says that its rank is in the
    group, and in `earlier` how many calls it had made there before its record begins.
    """

    probes: pl.DataFrame

    @property
    def open_calls(self) -> pl.DataFrame:
        """The calls that never returned."""
        return self.calls.filter(pl.col("duration_us").is_null())

    @property
    def calls(self) -> pl.DataFrame:
        """A row for each collective that a rank entered, without the rows of membership."""
        return self.probes.filter(pl.col("counter") > 0)


@dataclass(frozen=True)
class Records(Probes):
    """One run, as its hosts and its operator saw it. `ended_us` is when the job ended."""

    # For each path, the frames that its two NICs counted. It is empty without a packet log.
    routes: pl.DataFrame
    # For each path that was answered, its round-trip times.
    paths: pl.DataFrame
    # The `gbps` at which each port sent while it had a frame to send.
    ports: pl.DataFrame
    # For each host with writes that never ended, `since_us` when none has.
    writing: pl.DataFrame
    events: pl.DataFrame
    # What an operator knows of their own fabric.
    settings: Settings
    congestion: str
    is_mrc: bool
    # How the run ended, as its user saw it. The cause is None if it completed.
    stop_cause: StopCause | None
    ended_us: float

    @property
    def has_come_to_rest(self) -> bool:
        """Whether it ended because nothing at all could move."""
        return self.stop_cause in (StopCause.DEADLOCK, StopCause.RANK_FAILED)

    @property
    def knows_paths(self) -> bool:
        """Whether a packet's entropy value says which path it took."""
        return self.settings.forwarding == "srv6"


def read_records(run: Run) -> Records:
    """These are the same whether the run's packet log is full or partial."""
    cause, ended = run.facts["stop_cause"], run.facts["faults_frozen_us"]
    return Records(
        probes=_with_idle_times(run, ended),
        routes=tallies.routes(run),
        paths=run.table("paths") if run.has_counters else pl.DataFrame(),
        ports=_port_rates(run) if run.has_counters else spacing.port_rates(run),
        writing=_writing(run),
        events=run.table("events"),
        settings=run.settings,
        congestion=(run.scenario.congestion or {}).get("name", "nscc"),
        is_mrc=run.scenario.transport == "mrc",
        stop_cause=cause and StopCause(cause),
        ended_us=ended,
    )


def _with_idle_times(run: Run, ended: float) -> pl.DataFrame:
    """Each host reads its own clock when the run ends, and so knows how long it has waited."""
    probes, noise = run.table("probes"), run.scenario.noise.build()
    clocks = {h: ended + noise.clock_ahead(run.scenario.seed, h) for h in probes["host"].unique()}
    now = pl.col("host").replace_strict(clocks, default=ended, return_dtype=pl.Float64)
    return probes.with_columns(idle_us=now - pl.col("progress_us"), earlier=0)


def _port_rates(run: Run) -> pl.DataFrame:
    used = run.table("nic_ports").filter(pl.col("busy_us") > 0)
    rate = pl.col("bytes_sent") * GBPS_PER_BYTE_US / pl.col("busy_us")
    return used.select("host", "plane", gbps=rate)


def _writing(run: Run) -> pl.DataFrame:
    """These include the writes that a host relays for others."""
    is_open = pl.col("acknowledged_us").is_null()
    oldest = pl.col("posted_us").filter(is_open).min()
    return (
        run.scan("flows")
        .group_by(host="source")
        .agg(oldest=oldest, last=pl.max("acknowledged_us"))
        .drop_nulls("oldest")
        .select("host", since_us=pl.max_horizontal("oldest", "last"))
        .collect()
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
    # Whether the kind of trouble is certain, although its suspects cannot be told apart.
    is_certain: bool = False

    @property
    def blames(self) -> bool:
        """Whether it settles the verdict."""
        return bool(self.culprits or self.links or self.is_certain)


def ranks_on(records: Records, host: int) -> list[tuple[int, int]]:
    """Every rank of a host, as a finding's `culprits` has them."""
    return [(host, rank) for rank in records.probes.filter(host=host)["rank"].unique().sort()]
