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
from spraylab.fabric.topology import Node
from spraylab.fabric.wiring import Wiring

# The sandbox has a loopback of its own, so these never clash with another run's.
_FIRST_GRPC_PORT = 10000
_FIRST_THRIFT_PORT = 20000

# Full frames for each second of wall time, by switch and port; 0 is unlimited.
Rates = Mapping[Node, Mapping[int, int]]


def switch_plans(wiring: Wiring, network: Network) -> dict[Node, messages.SwitchPlan]:
    return {
        switch: messages.SwitchPlan(
            str(switch),
            device_id,
            f"127.0.0.1:{_FIRST_GRPC_PORT + device_id}",
            network.switch_interfaces(switch),
        )
        for device_id, switch in enumerate(wiring.switches, 1)
    }


class Switches(Protocol):
    @property
    def children(self) -> Sequence[Child]: ...

    async def start(self) -> None: ...

    async def set_rates(self, rates: Rates) -> None: ...

    async def lags(self, agents: Sequence[messages.AgentReport]) -> Sequence[float]:
        """How late frames were forwarded since the last call, in wall seconds."""


class EmbeddedSwitches:
    def __init__(
        self,
        plans: Mapping[Node, messages.SwitchPlan],
        network: Network,
        logs: Path,
        *,
        full_frame: int,
        seed: int,
    ) -> None:
        self._order = messages.HostSwitches(list(plans.values()), seed)
        self._full_frame = full_frame
        self._process = Worker("the embedded switch process", network, None, "switch_process", logs)
        self.children = [self._process]

    async def start(self) -> None:
        await self._process.ask(self._order, messages.Ready)

    async def set_rates(self, rates: Rates) -> None:
        byte_rates = {
            str(switch): {port: n * self._full_frame / 1e6 or math.inf for port, n in ports.items()}
            for switch, ports in rates.items()
        }
        await self._process.ask(messages.SetRates(byte_rates), messages.Ready)

    async def lags(self, agents: Sequence[messages.AgentReport]) -> Sequence[float]:
        return (await self._process.ask(messages.Finish(), messages.SwitchReport)).lags


class Bmv2Switches:
    def __init__(
        self, plans: Mapping[Node, messages.SwitchPlan], network: Network, logs: Path
    ) -> None:
        self._plans = plans
        self._network = network
        self._logs = logs
        self._binary = bmv2.find_bmv2()
        self._processes: dict[Node, Child] = {}

    @property
    def children(self) -> Sequence[Child]:
        return list(self._processes.values())

    async def start(self) -> None:
        for switch, plan in self._plans.items():
            ports = (first + plan.device_id for first in (_FIRST_GRPC_PORT, _FIRST_THRIFT_PORT))
            command = self._binary.command(plan.device_id, plan.interfaces, *ports)
            label = f"switch {switch}"
            self._processes[switch] = Child(label, self._network, None, command, self._logs)

    async def set_rates(self, rates: Rates) -> None:
        for switch, ports in rates.items():
            thrift_port = _FIRST_THRIFT_PORT + self._plans[switch].device_id
            await asyncio.to_thread(bmv2.set_queues, thrift_port, ports)

    async def lags(self, agents: Sequence[messages.AgentReport]) -> Sequence[float]:
        """BMv2 never makes a control frame wait, so all the time that one takes is lag."""
        departures = [entry for agent in agents for entry in agent.departures]
        uses = Counter(key for key, _ in departures)
        left_at = {key: at for key, at in departures if uses[key] == 1}
        return [
            at - left_at[key] for agent in agents for key, at in agent.arrivals if key in left_at
        ]
