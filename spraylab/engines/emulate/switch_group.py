"""All the switches of an emulation: programs them, sets their rates and reads their counters."""

import asyncio
import time
from collections.abc import Mapping, Sequence

from spraylab.base.entries import Count, Digest, Entry, Update
from spraylab.base.time import picoseconds
from spraylab.control.app import ControllerApp, checked_entries, digest_updates, hears_digests
from spraylab.control.p4runtime import SwitchClient
from spraylab.control.routes import changes
from spraylab.engines.emulate import messages, switches
from spraylab.engines.emulate.clock import FabricClock
from spraylab.engines.emulate.network import Network
from spraylab.engines.telemetry import SwitchTelemetry
from spraylab.experiment.experiment import Experiment
from spraylab.fabric.topology import Link, Node, link_to
from spraylab.runs.spool import Spool


class SwitchGroup:
    """Treats BMv2 and the embedded switch alike. `engine` says which of them to start."""

    def __init__(self, experiment: Experiment, engine: str, network: Network, spool: Spool) -> None:
        self._experiment = experiment
        wiring = experiment.wiring
        self.plans = switches.switch_plans(wiring, network)
        self.switches: switches.Switches
        if engine == "bmv2":
            self.switches = switches.Bmv2Switches(self.plans, network, spool.folder)
        else:
            settings, seed = experiment.settings, experiment.scenario.seed
            self.switches = switches.EmbeddedSwitches(
                self.plans, network, spool.folder, settings, seed
            )
        self._telemetry = {
            node: SwitchTelemetry(node, wiring, spool, experiment.build) for node in wiring.switches
        }
        # Done once the switch answers and has its program. A reboot starts a new one.
        self._clients: dict[Node, asyncio.Task[SwitchClient]] = {}
        # Held for whatever must not overlap a reboot.
        self._turns = {node: asyncio.Lock() for node in wiring.switches}
        self._entries: dict[Node, list[Entry]] = {}
        # The app, if it wants digests, and each one with its time on the monotonic clock.
        self._listener: ControllerApp | None = None
        self._digests: asyncio.Queue[tuple[float, Node, Digest]] = asyncio.Queue()
        self._listening: list[asyncio.Task[None]] = []
        self._dilation: float | None = None
        self._rates = {
            node: {port: wiring.topology.rate(link_to(node, far)) for far, port in ports.items()}
            for node, ports in wiring.switches.items()
        }

    async def start(self) -> None:
        """Until `slow_down`, ports have no limit."""
        await self.switches.start()
        self._clients = {node: asyncio.create_task(self._boot(node)) for node in self.plans}
        # Whatever the trial's app keeps in its class must not reach the run's.
        trial = Experiment(self._experiment.scenario, whole_fabric=True)
        await self.install(trial.new_controller())

    async def install(self, app: ControllerApp) -> None:
        """Replace the entries of any earlier app."""
        before = self._entries
        self._entries = {node: checked_entries(app, node) for node in self.plans}
        updates = {node: changes(before.get(node, []), own) for node, own in self._entries.items()}
        await asyncio.gather(*(self.write(node, own) for node, own in updates.items()))

    async def _boot(self, switch: Node) -> SwitchClient:
        plan = self.plans[switch]
        # Left open: the switches end with the sandbox.
        client = await SwitchClient(
            plan.name, plan.address, plan.device_id, self._experiment.build
        ).__aenter__()
        await self._send_rates(switch)
        if self._listener:
            await self._listen(switch, client)
        return client

    async def hear_digests(self, app: ControllerApp) -> None:
        """From now on, keep the switches' digests for `answer_digests`, if the app wants them."""
        if hears_digests(app):
            self._listener = app
            for node in self.plans:
                await self._listen(node, await self._client(node))

    async def _listen(self, switch: Node, client: SwitchClient) -> None:
        async def keep() -> None:
            async for digest in client.digests():
                self._digests.put_nowait((time.monotonic(), switch, digest))

        await client.ask_for_digests()
        self._listening.append(asyncio.create_task(keep()))

    async def answer_digests(self, clock: FabricClock) -> None:
        """Tell the app of each, a convergence delay late, until this is cancelled."""
        while self._listener:
            came, switch, digest = await self._digests.get()
            due = clock.at(came) + self._experiment.scenario.convergence
            await asyncio.sleep(clock.seconds_until(due))
            for node, update in digest_updates(self._listener, switch, digest):
                await self.write(node, [update])

    async def _boot_again(self, switch: Node) -> SwitchClient:
        await self.switches.revive(switch)
        return await self._boot(switch)

    async def _client(self, switch: Node) -> SwitchClient:
        return await asyncio.shield(self._clients[switch])

    async def write(self, switch: Node, updates: Sequence[Update]) -> None:
        """Change a switch's tables. If it is rebooting, this waits until it is back."""
        await (await self._client(switch)).write(updates)

    async def _send_rates(self, switch: Node) -> None:
        experiment, dilation = self._experiment, self._dilation
        rates = {
            port: experiment.settings.frames_per_second(dilation, rate) if dilation else 0
            for port, rate in self._rates[switch].items()
        }
        await self.switches.set_rates(switch, rates)

    async def slow_down(self, dilation: float) -> None:
        """Give every port its dilated rate, and count from here."""
        self._dilation = dilation
        await asyncio.gather(*map(self._send_rates, self.plans))
        for node, counts in (await self.totals()).items():
            self._telemetry[node].set_baseline(counts)

    async def set_rate(self, link: Link, rate: float) -> None:
        """Of a link and of any switch's port that sends on it, in bits a second of fabric time."""
        await self.switches.tell_links(messages.LinkRate(link, rate))
        if (switch := link[0].on_lane(0)) not in self._rates:
            return
        self._rates[switch][self._experiment.wiring.port(*link)] = rate
        async with self._turns[switch]:
            await self._client(switch)
            await self._send_rates(switch)

    async def reboot(self, switch: Node) -> None:
        """Returns once the switch has stopped forwarding. It comes back with empty tables."""
        # Half a reboot would leave the switch's counts taken twice.
        await asyncio.shield(self._reboot(switch))

    async def _reboot(self, switch: Node) -> None:
        async with self._turns[switch]:
            self._telemetry[switch].carry_over(await self._totals(switch))
            killed = await self._restart(switch)
        if not killed:
            await self._client(switch)

    async def _restart(self, switch: Node) -> bool:
        await (await self._client(switch)).__aexit__()
        killed = self.switches.kill(switch)
        self._clients[switch] = asyncio.create_task(self._boot_again(switch))
        return killed

    async def start_afresh(self) -> None:
        """Empty every table, register and meter, without counting that as a reboot."""
        for node in self.plans:
            await self._restart(node)
        await asyncio.gather(*map(self._client, self.plans))
        self._entries = {}

    async def sample(self, clock: FabricClock | None) -> None:
        """Without a clock the readings are not kept; that measures what sampling costs."""
        if isinstance(self.switches, switches.EmbeddedSwitches):
            self._keep(await self.switches.read_queues(), clock)
            return
        # Nothing else would notice a relay that has frozen.
        await self.switches.tell_links(messages.Ping())
        # One at a time: all at once would crowd the switches off the cores.
        for node, telemetry in self._telemetry.items():
            async with self._turns[node]:
                if self._clients[node].done():
                    cells = telemetry.sample_cells()
                    counts = await self._clients[node].result().read_counters(cells)
                    if clock:
                        telemetry.sampler.add_counts(picoseconds(clock.now()), counts)

    def _keep(self, counters: messages.QueueCounters, clock: FabricClock | None) -> None:
        for node, telemetry in self._telemetry.items():
            cells = counters.cells.get(self.plans[node].name)
            # A reboot ends with an order to the same process, so no older reading comes after it.
            is_rebooting = self._turns[node].locked() or not self._clients[node].done()
            if clock and cells and not is_rebooting:
                views = [memoryview(own).cast("q") for own in cells]
                telemetry.sampler.add_cells(picoseconds(clock.at(counters.time)), views)

    async def _totals(self, switch: Node) -> list[Count]:
        client = await self._client(switch)
        return await client.read_counters(self._telemetry[switch].total_cells())

    async def totals(self) -> Mapping[Node, list[Count]]:
        """Each switch's counters as they stand, in the order of `SwitchTelemetry.total_cells`."""
        readings = {}
        for node in self.plans:
            async with self._turns[node]:
                readings[node] = await self._totals(node)
        return readings

    async def keep_pauses(self, clock: FabricClock) -> None:
        """Give the spool the run's PFC pauses, of which BMv2 has none."""
        if not isinstance(self.switches, switches.EmbeddedSwitches):
            return
        lifted = (await self.switches.read_pauses()).lifted
        for node, telemetry in self._telemetry.items():
            telemetry.add_pauses(
                [
                    (port, picoseconds(clock.at(start)), picoseconds(clock.at(end)))
                    for port, start, end in lifted.get(self.plans[node].name, [])
                    if start >= clock.epoch
                ]
            )

    async def finish(self, switch: Node) -> None:
        """Give the spool a switch's final counters."""
        self._telemetry[switch].finish(await self._totals(switch))
