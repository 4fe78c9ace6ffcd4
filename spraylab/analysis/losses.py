"""Every lost data packet, with the fault that took it and the copy that replaced it."""

from bisect import bisect_right
from collections import defaultdict

import polars as pl

from spraylab.analysis.journeys import journeys
from spraylab.fabric.addresses import split_ev
from spraylab.runs.folder import Run
from spraylab.scenario.experiment import Experiment

_PACKET = ["source", "destination", "message", "psn"]


def lost_packets(run: Run, experiment: Experiment, any_lost: bool) -> pl.DataFrame:
    """`outage` counts through the outages of all faults; both it and `fault` may be null."""
    # Following every packet is the costliest part of analysis, and a healthy run can do without.
    everything = journeys(run) if any_lost else journeys(run).clear()
    placed = everything.filter(fate="placed").select(
        *_PACKET, placed_us="arrived_us", placed_plane="plane", placed_ev="ev"
    )
    lost = (
        everything.filter(fate="lost")
        .select(*_PACKET, "plane", "ev", "retransmission", "sent_us")
        .join(placed, _PACKET, how="left")
        .sort("sent_us", *_PACKET)
        .collect(engine="streaming")
    )
    blame = _Blame(experiment)
    rows = lost.select("source", "destination", "ev", "sent_us").iter_rows()
    outages = [blame.culprit(*row) for row in rows]
    faults = [None if index is None else experiment.outages[index].fault for index in outages]
    return lost.with_columns(
        pl.Series("fault", faults, pl.Int64), pl.Series("outage", outages, pl.Int64)
    )


class _Blame:
    def __init__(self, experiment: Experiment) -> None:
        self._experiment = experiment
        # For each fault that loses frames, its outages in time order.
        self._by_fault: dict[int, list[int]] = defaultdict(list)
        for index, outage in enumerate(experiment.outages):
            if outage.loss:
                self._by_fault[outage.fault].append(index)

    def culprit(self, source: int, destination: int, ev: int, sent: float) -> int | None:
        """The first outage along the path that was active when the packet could have met it."""
        outages, hop_time = self._experiment.outages, self._experiment.settings.longest_hop
        path = self._experiment.topology.path(source, destination, *split_ev(ev))
        suspects = []
        for own in self._by_fault.values():
            hop = outages[own[0]].region.first_hop(path)
            upcoming = bisect_right(own, sent, key=lambda index: outages[index].end)
            if hop is None or upcoming == len(own):
                continue
            outage = outages[own[upcoming]]
            if outage.start <= sent + (hop + 2) * hop_time:
                suspects.append((outage.loss < 1, hop, outage.start, own[upcoming]))
        return min(suspects)[-1] if suspects else None
