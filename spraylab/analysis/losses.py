"""Every lost data packet, with the fault that took it and the copy that replaced it."""

from bisect import bisect_right
from functools import cache
from typing import NamedTuple

import polars as pl

from spraylab.analysis.columns import PACKET, ROUTE
from spraylab.analysis.transmissions import sender_groups, transmissions
from spraylab.base.grouping import grouped
from spraylab.base.summary import Drops
from spraylab.experiment.outages import LinkRates
from spraylab.runs.folder import Run
from spraylab.scenario.faults.outage import Outage


def lost_packets(run: Run, drops: Drops, any_lost: bool) -> pl.DataFrame:
    """The `losses` table, and whether each was `repaired`. `outage` counts within its `fault`."""
    # Following every packet is the costliest part of analysis, and a healthy run can do without.
    groups = sender_groups(run) if any_lost else [range(0)]
    copies = pl.concat(_copies_of_the_lost(run, sources) for sources in groups)
    placed = copies.filter(fate="placed").select(
        *PACKET, placed_us="arrived_us", placed_plane="plane", placed_ev="ev"
    )
    # A partial log drops a first transmission only once it has been placed.
    firsts = copies.group_by(PACKET).agg(dropped=pl.all("retransmission"))
    was_dropped = pl.col("dropped") & (run.packet_log == "partial")
    lost = (
        copies.filter(fate="lost")
        .select(*PACKET, "plane", "ev", "retransmission", "sent_us")
        .join(placed, PACKET, how="left")
        .join(firsts, PACKET)
        .with_columns(repaired=pl.col("placed_us").is_not_null() | was_dropped)
        .drop("dropped")
        .sort("sent_us", *PACKET, "plane")
    )
    attribution = _LossAttribution(run)
    rows = lost.select(*ROUTE, "sent_us").iter_rows()
    outages = attribution.attribute([attribution.suspects(*row) for row in rows], drops)
    numbers = pl.DataFrame({"fault": [o.fault for o in run.outages]}, {"fault": pl.Int64})
    numbers = numbers.with_columns(outage=pl.int_range(pl.len()).over("fault"))
    return lost.hstack(numbers.select(pl.all().gather(pl.Series(outages, dtype=pl.Int64))))


def _copies_of_the_lost(run: Run, sources: range) -> pl.DataFrame:
    """Every transmission of the packets of which some transmission was lost."""
    everything = transmissions(run, sources) if sources else transmissions(run, sources).clear()
    return everything.filter((pl.col("fate") == "lost").any().over(PACKET)).collect()


class _Suspect(NamedTuple):
    """An outage that a lost packet could have met. The least is the likeliest."""

    # How long the packet must have queued to meet it.
    wait: float
    is_random: bool
    hop: int
    outage: int


class _LossAttribution:
    """The logs say when a packet left, not when it reached a fault; queues leave that open."""

    def __init__(self, run: Run) -> None:
        self._lossy_ports = (
            run.scan("links")
            .select("port", "drop_fault_in", "drop_fault_out")
            .fill_null(0)
            .filter(pl.col("drop_fault_in") + pl.col("drop_fault_out") > 0)
            .collect()
            .rows()
        )
        self._settings, self._outages = run.settings, run.outages
        self._faults_on = cache(self._find_faults_on)
        self._port_link = cache(run.settings.topology.port_link)
        # For each fault that loses frames, its outages in time order.
        self._by_fault = grouped((o.fault, n) for n, o in enumerate(run.outages) if o.loss)
        least, most = run.settings.topology.delay_range
        link_time = least + run.settings.nic.slot
        self._link_time = link_time if run.facts["links_are_timed"] else 0
        rates = LinkRates(run.settings, run.outages)
        self._longest_hop = rates.longest_hop
        self._delay_spread = most - least
        self._longest_slot = 1e6 / run.settings.frames_per_second(1, rates.slowest)
        self._lag = sum(lag["max_us"] for lag in run.facts["lag"].values())

    def _find_faults_on(
        self, source: int, destination: int, ev: int
    ) -> list[tuple[list[int], int]]:
        """The outages of each fault on a route, and how far along the route it lies."""
        paths, outages = self._settings.paths_of(source, destination, ev), self._outages
        regions = {outages[own[0]].region for own in self._by_fault.values()}
        hops = {region: region.first_hop_of_any(paths) for region in regions}
        found = ((own, hops[outages[own[0]].region]) for own in self._by_fault.values())
        return [(own, hop) for own, hop in found if hop is not None]

    def suspects(self, source: int, destination: int, ev: int, sent: float) -> list[_Suspect]:
        outages, settings = self._outages, self._settings
        links = settings.topology.most_links(source, destination)
        found = []
        for own, hop in self._faults_on(source, destination, ev):
            region = outages[own[0]].region
            # Frames are lost on entering a switch, or on leaving the last one.
            unqueued = sent + min(hop + 1, links - 1) * self._link_time
            # A short frame is ahead of a full one by up to a slot on each link.
            slack = (hop + 1) * settings.nic.slot + self._lag
            queues = links - 1 if region.planes else hop + bool(region.switches)
            crawl = (hop + 1) * (self._longest_slot - settings.nic.slot + self._delay_spread)
            upcoming = bisect_right(own, unqueued - slack, key=lambda index: outages[index].end)
            for index in own[upcoming : upcoming + 2]:
                outage = outages[index]
                wait = max(0, outage.start - unqueued, unqueued - outage.end)
                if wait <= queues * self._longest_hop + slack + crawl:
                    found.append(_Suspect(wait, outage.loss < 1, hop, index))
        return sorted(found)

    def attribute(self, suspects: list[list[_Suspect]], drops: Drops) -> list[int | None]:
        """Surest cases first. No fault is given more packets than its own counters dropped."""
        outages = self._outages
        budgets = {
            fault: self._dropped(outages[own[0]], drops) for fault, own in self._by_fault.items()
        }
        culprits: list[int | None] = [None] * len(suspects)
        claims = sorted((suspect, loss) for loss, own in enumerate(suspects) for suspect in own)
        for suspect, loss in claims:
            fault = outages[suspect.outage].fault
            if culprits[loss] is None and budgets[fault]:
                budgets[fault] -= 1
                culprits[loss] = suspect.outage
        return culprits

    def _dropped(self, outage: Outage, drops: Drops) -> int:
        """Frames of any kind, and perhaps to other faults in the same place."""
        if outage.reboots:
            return drops.reboot + drops.no_route
        total = 0
        for port, arriving, leaving in self._lossy_ports:
            near, far = self._port_link(port)
            total += arriving * outage.region.holds((far, near))
            is_down = near.on_lane(0) in outage.region.switches
            total += leaving * (is_down or outage.region.holds((near, far)))
        return total
