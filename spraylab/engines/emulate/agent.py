"""The process that is one host: a NIC and a rank, on raw sockets in the host's namespace."""

import gc
import sys
import time
from collections import Counter
from multiprocessing.connection import Connection

from spraylab.base.plugin_errors import PluginError, blaming_plugins
from spraylab.base.time import PS_PER_US, microseconds
from spraylab.engines.emulate import messages
from spraylab.engines.emulate.clock import FabricClock
from spraylab.engines.emulate.host_driver import HostDriver
from spraylab.engines.emulate.sockets import LinkWatch
from spraylab.fabric.topology import Role
from spraylab.formats.units import bytes_per_us
from spraylab.runs.spool import Spool
from spraylab.wire.buffer import frame_of

_STATUS_NS = 250_000_000


class Agent:
    """Obeys the conductor and reports to it, while its driver runs the host."""

    def __init__(self, order: messages.Prepare, conductor: Connection) -> None:
        self._plan = order.plan
        self._spool = Spool(order.spool) if order.spool else None
        self._conductor = conductor
        self._driver = HostDriver(order)
        self._host = self._driver.host
        self._carriers = [True] * len(order.links)
        self._links = LinkWatch()
        for descriptor in (self._links.fileno(), conductor.fileno()):
            self._driver.links.watch(descriptor)
        self._status_at = 0
        self._paths: list[tuple[int, int]] = []
        self._jobs_ended = 0

    def run(self, clock: FabricClock) -> messages.AgentReport:
        """Until the conductor says to finish."""
        self._driver.set_clock(clock)
        while True:
            ready = self._driver.drive(self._status_at)
            for descriptor in ready:
                if descriptor == self._links.fileno():
                    self._check_carriers()
                elif isinstance(order := self._conductor.recv(), messages.Finish):
                    return self._finish()
                else:
                    self._handle_order(order, self._driver.read_until)
            self._report()

    def _handle_order(self, order: object, now: int) -> None:
        if isinstance(order, messages.LinkRate):
            self._set_rate(order)
        elif isinstance(order, messages.Copies):
            for copy in order.copies:
                self._host.expect(copy)
        elif isinstance(order, messages.SetCondition):
            if order.host == self._plan.host:
                self._host.set_condition(order.condition, now)
        elif isinstance(order, messages.Extend):
            self._host.take(order.program, now)
            self._answer(messages.Ready())
        elif isinstance(order, messages.ListPaths):
            self._answer(messages.PathList(self._host.nic.path_states()))
        elif isinstance(order, messages.Inject):
            self._host.log.counters.ports[order.plane].frames_sent += 1
            self._host.log.capture(order.frame, now, order.plane, True)
            self._driver.put_on_wire(order.plane, frame_of(order.frame))
        else:
            self._driver.silent = True

    def _answer(self, reply: object) -> None:
        self._conductor.send(reply)
        self._status_at, self._paths = 0, []

    def _set_rate(self, order: messages.LinkRate) -> None:
        self._driver.links.set_rate(order)
        sender = order.link[0]
        if sender.role is Role.HOST and sender.number == self._plan.host:
            self._host.nic.set_rate(sender.plane, bytes_per_us(order.rate))

    def _check_carriers(self) -> None:
        self._links.clear()
        for plane, end in enumerate(self._driver.links.ends):
            if (up := end.raw.is_up()) != self._carriers[plane]:
                self._carriers[plane] = up
                self._driver.change_carrier(plane, up)
                self._status_at = 0

    def _report(self) -> None:
        while self._driver.injected:
            self._conductor.send(self._driver.injected.pop(0))
        if copies := self._host.copies:
            self._conductor.send(messages.Copies(copies))
            copies.clear()
        wall = time.monotonic_ns()
        if wall < self._status_at and self._host.jobs_ended == self._jobs_ended:
            return
        self._status_at, self._jobs_ended = wall + _STATUS_NS, self._host.jobs_ended
        self._conductor.send(self._status())
        # So that an agent which is killed leaves most of its story behind.
        if self._spool:
            self._spool.add_host(self._plan.host, self._host.log)

    def _status(self) -> messages.Status:
        rank, log, nic = self._host.rank, self._host.log, self._host.nic
        if log.events or not self._paths:
            states = nic.path_states()
            good = Counter(path.plane for path in states if path.state == "good")
            total = Counter(path.plane for path in states)
            self._paths = [(good[plane], total[plane]) for plane in range(len(self._carriers))]
        events = [event for event in log.events if self._spool and event.plane is not None]
        return messages.Status(
            log.counters.bytes_delivered, rank.running, rank.outcomes, rank.is_waiting,
            microseconds(self._driver.read_until),
            [port.bytes_sent for port in log.counters.ports], nic.ports_up, self._paths, events,
        )  # fmt: skip

    def _finish(self) -> messages.AgentReport:
        driver, log = self._driver, self._host.log
        driver.flush_wire()
        if self._spool:
            self._spool.add_host(self._plan.host, log)
        data_frames = log.counters.data_sent + log.counters.data_resent
        lags = driver.lags.take(PS_PER_US)
        live, stalls = self._host.rank.live, self._host.stalls()
        self._host.close()
        late = live.station.lags if live else ()
        times = driver.departures, driver.arrivals
        return messages.AgentReport(data_frames, lags, *times, stalls, late)


def _serve(order: messages.Prepare, conductor: Connection) -> None:
    agent = Agent(order, conductor)
    # A full collection of all that has been made so far would stop the host for milliseconds.
    gc.freeze()
    conductor.send(messages.Ready())
    start: messages.Start = conductor.recv()
    conductor.send(agent.run(start.clock))


def main() -> None:
    """Orders come on standard input."""
    conductor = Connection(0)
    while True:
        order: messages.Prepare = conductor.recv()
        try:
            policies = order.plan.policies
            paths = [plugin.path for plugin in policies if plugin]
            with policies.selector.modules.imported(), blaming_plugins(paths):
                _serve(order, conductor)
        except PluginError as error:
            # The conductor quotes our last line.
            sys.stdout.flush()
            sys.exit(" ".join(str(error).splitlines()))


if __name__ == "__main__":
    main()
