"""What a reader should know before quoting a run whose timing is sound."""

from collections.abc import Iterator
from dataclasses import asdict

import polars as pl

from spraylab.analysis.failover import has_begun
from spraylab.base.summary import FaultReport, Goodput, Summary
from spraylab.experiment.defaults import fill
from spraylab.experiment.idle_keys import idle_keys
from spraylab.experiment.outages import LinkRates
from spraylab.fabric.names import find_host
from spraylab.formats.source import first_few
from spraylab.runs.facts import RATE_TOLERANCE
from spraylab.runs.folder import Run
from spraylab.scenario.expectations import unchecked
from spraylab.scenario.faults.fault import Fault
from spraylab.scenario.faults.hosts import RankSlow
from spraylab.scenario.traffic.live import App, Launch

_WASTED_SLOTS = 0.03
_PFC_LIMITS = {
    "embedded": "under Mininet, PFC's pauses arrive instantly",
    "bmv2": "BMv2 cannot pause, so there was no PFC and a full queue dropped",
}


def run_warnings(run: Run, summary: Summary, losses: pl.DataFrame) -> list[str]:
    """Each is a clause with no full stop. None of them clears `trusted`."""
    found = list(_about_faults(run, summary, losses)) if summary.faults else []
    found += run.facts["input_warnings"]
    found += idle_keys(fill(run.scenario, run.settings))
    if len(summary.jobs) > 1:
        found += [
            f"the job {job.name} failed: {job.failure}" for job in summary.jobs if job.failure
        ]
    if not summary.stopped:
        found += _about_live_traffic(run, summary)
    if summary.engine != "simulate" and run.scenario.payload is False:
        found.append("payload had no effect: it needs simulate")
    for key in unchecked(run.scenario.expect, asdict(summary)):
        found.append(f"there are no {key.partition('.*')[0]}, so {key} was not checked")
    if summary.crossovers and not all(spec.align for spec in run.scenario.traffic):
        found.append("without 'align' the AllReduces overlap, which shifts their crossover")
    if run.settings.pfc and not run.has_true_pfc:
        found.append(f"{_PFC_LIMITS[summary.engine]}; take PFC figures from simulate")
    if summary.engine == "bmv2" and summary.dilation:
        found += _about_bmv2(run, run.facts["dilation"])
    return found


def _about_live_traffic(run: Run, summary: Summary) -> Iterator[str]:
    called = {phase.job for phase in summary.phases if phase.operation}
    for spec, item in zip(run.scenario.traffic, summary.traffic, strict=True):
        if isinstance(spec, Launch) and item.job not in called:
            yield f"{item.name} made no torch.distributed call, so it sent nothing"
    for index, phase in enumerate(summary.phases):
        if phase.end_us is None and phase.operation:
            ranks = run.table("collectives").filter(phase=index)["rank"].sort().to_list()
            yield f"of its {phase.ranks} ranks, only {first_few(ranks)} ever called {phase.name}"
            return


def _about_faults(run: Run, summary: Summary, losses: pl.DataFrame) -> Iterator[str]:
    logged = run.packet_log != "off"
    for fault in summary.faults:
        if not has_begun(run, fault.at_us):
            yield f"{fault.kind} {fault.target} never happened: the run had ended"
        elif not Fault.KINDS[fault.kind].IN_FABRIC:
            # An application need make no call that a probe would see.
            if not any(isinstance(item, App) for item in run.scenario.traffic):
                yield from _about_rank_fault(run, fault, summary.completed)
        elif logged and fault.goodput_gbps == Goodput() and not fault.packets_lost:
            yield f"{fault.kind} {fault.target} tested nothing: no data was sent across it"
    if not logged:
        yield "the packet log was off, so the faults have no timeline"
    elif summary.drops.queue_full:
        yield "full queues also lost packets, so each fault's losses and failover are estimates"
    elif orphans := losses["fault"].null_count():
        yield f"{orphans} lost packets belong to no fault, so failover times may be too short"


def _about_rank_fault(run: Run, fault: FaultReport, completed: bool) -> Iterator[str]:
    host = find_host(run.settings.topology, fault.target)
    ahead = run.scenario.noise.build().clock_ahead(run.scenario.seed, host)
    later = run.table("probes").filter(
        pl.col("entered_us") >= fault.at_us + ahead, pl.col("counter") > 0, host=host
    )
    if completed and later.is_empty():
        yield f"{fault.kind} {fault.target} tested nothing: no rank there entered a later phase"
    elif completed and fault.kind == RankSlow.NAME and not later["gap_us"].sum():
        yield f"{fault.kind} {fault.target} changed no compute gap: the traffic has none"


def _about_bmv2(run: Run, dilation: float) -> Iterator[str]:
    packets, size = run.table("links").select("dequeued", "dequeued_bytes").sum().row(0)
    wasted = 1 - size / (packets * run.settings.full_frame) if packets else 0
    if wasted > _WASTED_SLOTS:
        yield (
            f"short packets wasted {wasted:.1%} of BMv2's slots, which are all the size of a full "
            "frame; a real switch would have been that much faster at its busy ports"
        )
    error = LinkRates(run.settings, run.outages).rounding_error(dilation)
    if error > RATE_TOLERANCE:
        yield f"BMv2 takes only whole packets a second, which put a link's rate out by {error:.0%}"
