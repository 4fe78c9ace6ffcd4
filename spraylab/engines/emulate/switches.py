"""The two kinds of switch, behind the one interface that the conductor uses."""

import asyncio
import math
from collections import Counter
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Protocol

from spraylab.engines.emulate import bmv2, messages
from spraylab.engines.emulate.children import Child, Worker
from spraylab.engines.emulate.network import Network
from spraylab.engines.emulate.queue_probe import find_data_queue
from spraylab.experiment.defaults import Settings
from spraylab.fabric.topology import Node, link_to
from spraylab.fabric.wiring import Wiring

# The sandbox has a loopback of its own, so these never clash with another run's.
_FIRST_GRPC_PORT = 10000
_FIRST_THRIFT_PORT = 20000

# Full frames for each second of wall time, by port; 0 is unlimited.
Rates = Mapping[int, float]
Plans = Mapping[Node, messages.SwitchPlan]
LinkOrder = messages.Pace | messages.LinkRate | messages.Ping
# How late frames were passed on, in wall seconds, by the part of the testbed that did so.
Lags = dict[str, Sequence[float]]


def switch_plans(wiring: Wiring, network: Network) -> Plans:
    """Device ids count from 1, and each switch's TCP ports follow from its id."""
    return {
        switch: messages.SwitchPlan(
            str(switch),
            device_id,
            f"127.0.0.1:{_FIRST_GRPC_PORT + device_id}",
            network.switch_interfaces(switch),
            {
                port: network.links[link_to(switch, far)[::-1]]
                for far, port in wiring.switches[switch].items()
            },
        )
        for device_id, switch in enumerate(wiring.switches, 1)
    }


class Switches(Protocol):
    """The processes that are a fabric's switches. `SwitchGroup` programs them over P4Runtime."""

    @property
    def children(self) -> Sequence[Child]:
        """The processes that should be alive now."""

    async def tell_links(self, order: LinkOrder) -> None:
        """Give an order to whatever holds the frames that are on their way to a switch."""

    async def start(self) -> None:
        """Start them, with no program. They may not answer at once."""

    async def detect_quirks(self) -> str | None:
        """Before any rate is limited. Returns what is unusual about these switches."""

    async def set_rates(self, switch: Node, rates: Rates) -> None:
        """Limit the data queue of each of a switch's ports."""

    def kill(self, switch: Node) -> bool:
        """False if the switch has no process of its own to kill."""

    async def revive(self, switch: Node) -> None:
        """Start a new process for a switch that was killed."""

    async def lags(self, agents: Sequence[messages.AgentReport]) -> Lags:
        """Of the frames since the last call."""


class EmbeddedSwitches:
    """spraylab's own switches, all in one process. Its methods are those of `Switches`."""

    def __init__(
        self, plans: Plans, network: Network, logs: Path, settings: Settings, seed: int
    ) -> None:
        self._order = messages.StartSwitches(list(plans.values()), seed, settings.pfc)
        self._full_frame = settings.full_frame
        self._process = Worker("the embedded switch process", network, None, "switch_process", logs)
        self.children = [self._process]

    async def start(self) -> None:
        await self._process.ask(self._order, messages.Ready)

    async def tell_links(self, order: LinkOrder) -> None:
        await self._process.ask(order, messages.Ready)

    async def detect_quirks(self) -> str | None:
        return None

    async def set_rates(self, switch: Node, rates: Rates) -> None:
        byte_rates = {port: n * self._full_frame / 1e6 or math.inf for port, n in rates.items()}
        await self._process.ask(messages.SetRates({str(switch): byte_rates}), messages.Ready)

    async def read_queues(self) -> messages.QueueCounters:
        """All at once. A P4Runtime read for each switch would cost more than their forwarding."""
        return await self._process.ask(messages.ReadQueues(), messages.QueueCounters)

    async def read_pauses(self) -> messages.Pauses:
        """Every PFC pause that has been lifted so far. No P4 counter sees them."""
        return await self._process.ask(messages.ReadPauses(), messages.Pauses)

    def kill(self, switch: Node) -> bool:
        return False

    async def revive(self, switch: Node) -> None:
        """Loading its program again is all that it takes to restart an embedded switch."""

    async def lags(self, agents: Sequence[messages.AgentReport]) -> Lags:
        report = await self._process.ask(messages.Finish(), messages.SwitchReport)
        return {"the switches": report.lags}


class Bmv2Switches:
    """A `simple_switch_grpc` process for each switch, and the relay if the network is relayed.

    Its methods are those of `Switches`.
    """

    def __init__(self, plans: Plans, network: Network, logs: Path) -> None:
        self._plans = plans
        self._network = network
        self._logs = logs
        self._binary = bmv2.find_bmv2()
        bmv2.load_thrift()
        self._processes: dict[Node, Child] = {}
        self._dying: dict[Node, Child] = {}
        # Thrift's number for it, which matters only once a rate is limited.
        self._data_queue = 0
        self._relay: Worker | None = None

    @property
    def children(self) -> Sequence[Child]:
        return [*self._processes.values(), *([self._relay] if self._relay else [])]

    async def start(self) -> None:
        for switch in self._plans:
            self._launch(switch)
        if self._network.is_relayed:
            self._relay = Worker("the relay", self._network, None, "relay_process", self._logs)
            links = list(self._network.links.values())
            await self._relay.ask(messages.StartRelay(links), messages.Ready)

    async def tell_links(self, order: LinkOrder) -> None:
        if self._relay:
            await self._relay.ask(order, messages.Ready)

    async def detect_quirks(self) -> str | None:
        self._data_queue = await find_data_queue(
            self._binary, self._network, self._logs, _FIRST_GRPC_PORT, _FIRST_THRIFT_PORT
        )
        return "a build that numbers its queues in reverse" if self._data_queue else None

    def _launch(self, switch: Node) -> None:
        plan = self._plans[switch]
        ports = _FIRST_GRPC_PORT + plan.device_id, _FIRST_THRIFT_PORT + plan.device_id
        command = self._binary.command(plan.device_id, plan.interfaces, *ports)
        self._processes[switch] = Child(
            f"switch {switch}", self._network, None, command, self._logs
        )

    async def set_rates(self, switch: Node, rates: Rates) -> None:
        whole = {port: max(1, round(rate)) if rate else 0 for port, rate in rates.items()}
        thrift_port = _FIRST_THRIFT_PORT + self._plans[switch].device_id
        await asyncio.to_thread(bmv2.set_queues, thrift_port, self._data_queue, whole)

    def kill(self, switch: Node) -> bool:
        self._dying[switch] = self._processes.pop(switch)
        self._dying[switch].kill()
        return True

    async def revive(self, switch: Node) -> None:
        # The old process holds the switch's TCP ports until it has quite gone.
        await self._dying.pop(switch).ended()
        self._launch(switch)

    async def lags(self, agents: Sequence[messages.AgentReport]) -> Lags:
        """BMv2 never makes a control frame wait, so all the time that one spends in it is lag."""
        assert self._relay
        relay = await self._relay.ask(messages.Finish(), messages.RelayReport)
        departures = [entry for agent in agents for entry in agent.departures]
        uses = Counter(key for key, _ in departures)
        due = {key: at for key, at in departures if uses[key] == 1}
        for key, seconds in relay.held:
            if key in due:
                due[key] += seconds
        arrivals = (entry for agent in agents for entry in agent.arrivals)
        lags = [at - due[key] for key, at in arrivals if key in due]
        return {"the switches": lags, "the links": relay.lags}
