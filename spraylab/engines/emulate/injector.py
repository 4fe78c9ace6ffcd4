"""Carries out timed changes on a running network, and records how late each was."""

import asyncio
from collections import deque
from collections.abc import Callable, Iterable

from spraylab.engines.emulate import messages
from spraylab.engines.emulate.clock import FabricClock
from spraylab.engines.emulate.network import Network
from spraylab.engines.emulate.switch_group import SwitchGroup
from spraylab.engines.injection import CarrierChange, Change, HostChange, Reboot, TableChange

# How long it may take to notice a new plan.
REPLAN_SECONDS = 0.05


class Injector:
    """`lags` has how late each instant's changes were complete, in microseconds of fabric time."""

    def __init__(
        self, network: Network, switch_group: SwitchGroup, tell_agents: Callable[[object], None]
    ) -> None:
        self._network = network
        self._switch_group = switch_group
        self._tell_agents = tell_agents
        self._pending: deque[Change] = deque()
        self.lags: list[float] = []

    @property
    def is_done(self) -> bool:
        """Whether every planned change has been begun."""
        return not self._pending

    def plan(self, changes: Iterable[Change], since: float = 0.0) -> None:
        """From that time on, follow these changes in place of any others."""
        earlier = [change for change in self._pending if change.time < since]
        self._pending = deque(earlier + [change for change in changes if change.time >= since])

    def tell_first_conditions(self) -> None:
        """A rank's fault from time 0 must reach its agent before its first step."""
        for change in self._pending:
            if isinstance(change, HostChange) and not change.time:
                self._tell_agents(messages.SetCondition(change.host, change.condition))

    async def run(self, clock: FabricClock) -> None:
        """Apply each change when it falls due, until this is cancelled."""
        while True:
            wait = clock.seconds_until(self._pending[0].time) if self._pending else REPLAN_SECONDS
            if wait:
                await asyncio.sleep(min(wait, REPLAN_SECONDS))
                continue
            due, batch = self._pending[0].time, []
            while self._pending and self._pending[0].time == due:
                batch.append(self._pending.popleft())
            try:
                # Carriers first, so that no switch sends to an interface that is still down.
                for carriers in (True, False):
                    now = (c for c in batch if isinstance(c, CarrierChange) == carriers)
                    await asyncio.gather(*map(self._apply, now))
            finally:
                # Also when the job ends while a change is still overdue.
                self.lags.append(clock.now() - due)

    async def _apply(self, change: Change) -> None:
        if isinstance(change, CarrierChange):
            await asyncio.to_thread(self._network.set_carrier, change.port, change.up)
        elif isinstance(change, TableChange):
            await self._switch_group.write(change.switch, change.updates)
        elif isinstance(change, HostChange):
            self._tell_agents(messages.SetCondition(change.host, change.condition))
        elif isinstance(change, Reboot):
            await self._switch_group.reboot(change.switch)
        else:
            self._tell_agents(messages.LinkRate(change.link, change.rate))
            await self._switch_group.set_rate(change.link, change.rate)
