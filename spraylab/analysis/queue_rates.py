"""Whether an emulated switch's data queues drained at their links' rates, going by its counters."""

import math

import polars as pl

from spraylab.experiment.outages import LinkRates
from spraylab.formats.units import bytes_per_us
from spraylab.runs.facts import LAG_LIMITS, RATE_TOLERANCE
from spraylab.runs.folder import Run

_SPARE_FRAMES = 2


def off_rate_ports(run: Run) -> dict[str, list[str]]:
    """The ports whose queues were `faster` than their links, and those that were `slower`."""
    found: dict[str, list[str]] = {"faster": [], "slower": []}
    if not run.facts["dilation"]:
        return found
    # The embedded switch's data queue also waits for control frames and for PFC.
    never_waits = run.facts["engine"] == "bmv2"
    rebooted = set(run.table("links").filter("rebooted")["port"])
    rounding = LinkRates(run.settings, run.outages).rounding_error(run.facts["dilation"])
    tolerance = RATE_TOLERANCE + rounding * never_waits
    for (port,), samples in run.table("ports").sort("time_us").group_by("port"):
        queue = _Queue(run, str(port), samples, tolerance)
        if queue.was_faster():
            found["faster"].append(str(port))
        if never_waits and port not in rebooted and queue.was_slower():
            found["slower"].append(str(port))
    return {how: sorted(ports) for how, ports in found.items()}


class _Queue:
    def __init__(self, run: Run, port: str, samples: pl.DataFrame, tolerance: float) -> None:
        link, settings = run.settings.topology.port_link(port), run.settings
        self._samples, self._settings, self._tolerance = samples, settings, tolerance
        self._rate = bytes_per_us(run.settings.topology.rate(link))
        self._slowdowns = [o for o in run.outages if o.slowdown > 1 and o.region.holds(link)]
        # A counter may be read, and a frame sent, as late as anything else in a trusted run.
        self._slack = LAG_LIMITS["max_us"] * settings.nic.base_rtt

    def was_faster(self) -> bool:
        """Whether it sent more between any two samples than the link could carry."""
        time = pl.col("time_us")
        # Where slowdowns overlap, only the greatest is counted.
        lost = (
            (time.clip(o.start, min(o.end, 1e18)) - o.start) * (1 - 1 / o.slowdown)
            for o in self._slowdowns
        )
        capacity = (time - pl.max_horizontal(pl.lit(0.0), *lost)) * self._rate
        surplus = pl.col("bytes") - capacity * (1 + self._tolerance)
        spare = self._slack * self._rate + _SPARE_FRAMES * self._settings.full_frame
        # What BMv2 has queued before a link slows down still leaves at the old rate.
        spare += self._settings.queues.buffer * len(self._slowdowns)
        return bool(self._samples.select((surplus - surplus.cum_min()).max()).item() > spare)

    def was_slower(self) -> bool:
        """Whether a frame was still queued after every frame up to it had had its slot."""
        slowdown = math.prod(outage.slowdown for outage in self._slowdowns)
        slot = self._settings.full_frame / self._rate * slowdown * (1 + self._tolerance)
        times, sent = self._samples["time_us"], self._samples["bytes"]
        due = times + (self._samples["queue_packets"] + _SPARE_FRAMES) * slot + self._slack
        later = times.search_sorted(due)
        is_seen = later < len(times)
        owed = (sent + self._samples["queue_bytes"]).filter(is_seen)
        return bool((sent.gather(later.filter(is_seen)) < owed).any())
