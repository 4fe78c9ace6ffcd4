"""Each concurrent job's own figures, and how much slower than on an idle fabric its flows were."""

from collections.abc import Sequence
from itertools import pairwise
from statistics import fmean

import polars as pl

from spraylab.analysis.columns import COMPLETION_TIME, CONNECTION, as_carried
from spraylab.analysis.phases import completion_times
from spraylab.analysis.statistics import spread_of_column
from spraylab.base.records import FINISHED
from spraylab.base.summary import JobReport, PhaseReport, Slowdown
from spraylab.experiment.defaults import Settings
from spraylab.fabric.round_trips import quickest, switch_time
from spraylab.formats.units import GBPS_PER_BYTE_US, bytes_per_us
from spraylab.runs.folder import Run

# The largest message of each class but the last.
_SIZE_CLASSES = (10**4, 10**5, 10**6, 10**7)


def job_reports(run: Run, phases: Sequence[PhaseReport]) -> list[JobReport]:
    """In the order of their first phases. A job has an end only if all of its phases have."""
    flows, reports = as_carried(run.table("flows")), []
    finishes = run.table("milestones").filter(name=FINISHED)
    for name in dict.fromkeys(phase.job for phase in phases):
        own = {index: phase for index, phase in enumerate(phases) if phase.job == name}
        messages = flows.filter(pl.col("phase").is_in(list(own)))
        starts = [phase.start_us for phase in own.values() if phase.start_us is not None]
        ends = [phase.end_us for phase in own.values() if phase.end_us is not None]
        start, end = min(starts, default=None), max(ends) if len(ends) == len(own) else None
        if end is not None:
            end = max([end, *finishes.filter(pl.col("phase").is_in(list(own)))["time_us"]])
        size = sum(phase.bytes for phase in own.values())
        length = end - (start or 0.0) if end else 0.0
        reports.append(
            JobReport(
                name=name,
                bytes=size,
                start_us=start,
                end_us=end,
                goodput_gbps=size * GBPS_PER_BYTE_US / length if length and size else None,
                flow_completion_us=completion_times(messages),
                slowdown=_slowdowns(messages, run.settings),
                failure=run.facts["failed_jobs"].get(name),
            )
        )
    return reports


def _slowdowns(flows: pl.DataFrame, settings: Settings) -> list[Slowdown]:
    key = [*CONNECTION, "bytes"]
    kinds = flows.select(key).unique()
    ideals = pl.Series([ideal_time(settings, *row) for row in kinds.iter_rows()], dtype=pl.Float64)
    ratios = flows.join(kinds.with_columns(ideal=ideals), key, maintain_order="left").select(
        "bytes", ratio=COMPLETION_TIME / pl.col("ideal")
    )
    slowdowns = []
    for least, most in pairwise((-1, *_SIZE_CLASSES, None)):
        sizes = ratios["bytes"]
        own = ratios["ratio"].filter((sizes > least) & (most is None or sizes <= most)).drop_nulls()
        mean = fmean(own.to_list()) if len(own) else None
        slowdowns.append(Slowdown(**vars(spread_of_column(own)), mean=mean, up_to_bytes=most))
    return slowdowns


def ideal_time(settings: Settings, source: int, destination: int, size: int) -> float:
    """Alone on the fabric, spread over every plane, and stored and forwarded at each hop."""
    topology, framing = settings.topology, settings.framing
    links = topology.path_links(source, destination)
    whole, frame = framing.message(size, links), framing.full_frame(links)
    earlier = max(0, size - 1) // framing.mtu
    last = whole - earlier * frame
    if not topology.is_even:
        narrowest = min(map(topology.trunk_rate, topology.trunks(source, destination)))
        rest = max(0, whole - topology.planes * frame) / bytes_per_us(narrowest)
        return quickest(topology, last).between(source, destination) + rest
    if topology.planes * topology.paths_per_plane(source, destination) == 1:
        on_wire = whole + (links - 1) * (frame if earlier else last)
    else:
        # A short last packet can overtake the full ones on another path.
        full_ones = (-(-earlier // topology.planes) + links - 1) * frame if earlier else 0
        on_wire = max(full_ones, max(last, whole // topology.planes) + (links - 1) * last)
    delay = links * topology.link_delay + switch_time(topology, links)
    return delay + on_wire / bytes_per_us(topology.link_rate)
