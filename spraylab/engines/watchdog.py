"""Keeps a run whose NICs or plug-ins never give up from going on for ever."""

import math
from collections.abc import Sequence

from spraylab.base.errors import SpraylabError
from spraylab.base.time import NEVER, microseconds, picoseconds
from spraylab.experiment.experiment import Experiment
from spraylab.host.host import Host
from spraylab.nic.config import UNLIMITED_RETRIES
from spraylab.runs.facts import Stop, StopCause

_PATIENCE_TIMEOUTS = 1024


def _is_unbounded(experiment: Experiment) -> bool:
    scenario = experiment.scenario
    return scenario.nic.exponential_retries == UNLIMITED_RETRIES and not scenario.time_limit


def require_time_limit(experiment: Experiment) -> None:
    """For an emulation, where waiting as a `Watchdog` does would take too long."""
    ends = [own.end for own in experiment.outages] + [own.end for own in experiment.denials]
    if _is_unbounded(experiment) and math.inf in ends:
        raise SpraylabError(
            f"nic.exponential_retries: {UNLIMITED_RETRIES} never gives up, and a fault or denial "
            "never ends, so this emulation could run for ever: set time_limit"
        )


class Watchdog:
    """Ends a simulation in which nothing has been delivered for long, and nothing will change.

    It acts only without a `time_limit`, and then if retries are unlimited or a congestion plug-in
    can stop a sender.
    """

    def __init__(self, experiment: Experiment, hosts: Sequence[Host]) -> None:
        self._hosts = hosts
        self._timeout = picoseconds(experiment.settings.nic.timeout)
        scenario = experiment.scenario
        self._may_stop = experiment.may_stop_senders and not scenario.time_limit
        self._check_at = 0 if _is_unbounded(experiment) or self._may_stop else NEVER
        self._progress = self._moved_at = 0
        # The last time that the fabric changes, as far as is known.
        edges = [time for denial in experiment.denials for time in (denial.start, denial.end)]
        self._changed_at = picoseconds(max(filter(math.isfinite, edges), default=0))

    def check(self, now: int, next_change: int, next_call: int) -> Stop | None:
        """Call now and then. Times are in picoseconds, and NEVER if nothing is to come."""
        if self._check_at == NEVER:
            return None
        if next_change != NEVER:
            self._changed_at = max(self._changed_at, next_change)
        if next_call < self._check_at:
            return None
        self._check_at = now + self._timeout
        hosts = self._hosts
        progress = sum(host.log.counters.bytes_delivered + host.rank.writes_ended for host in hosts)
        if progress != self._progress:
            self._progress, self._moved_at = progress, max(self._moved_at, now)
        # A rank that computes is not stuck.
        wakes = [host.rank.deadline for host in hosts if host.rank.deadline != NEVER]
        self._moved_at = max([self._moved_at, *wakes])
        # A sender that backed off during an outage may sleep for as long again after it.
        outage = max(0, self._changed_at - self._moved_at)
        limit = self._moved_at + 4 * outage + _PATIENCE_TIMEOUTS * self._timeout
        if now < limit and min(next_call, next_change) < NEVER:
            return None
        cause = "the NICs would retry for ever"
        if self._may_stop:
            cause = "the congestion plug-in may have stopped its senders for good"
        return Stop(
            StopCause.NO_PROGRESS,
            f"nothing was delivered after {microseconds(self._moved_at):,.0f} µs, and {cause}; set "
            "time_limit to wait longer",
        )
