"""The one process that hosts every embedded switch, each behind its own P4Runtime server."""

import heapq
import math
import random
import sys
import threading
import time
from collections import deque
from collections.abc import Callable
from multiprocessing.connection import Connection
from operator import itemgetter

from spraylab.engines.emulate import messages
from spraylab.engines.emulate.clock import new_lag_log
from spraylab.engines.emulate.sockets import Poller, RawPort
from spraylab.switch.device import Driver, Switch
from spraylab.switch.lossless import make_switch
from spraylab.switch.server import serve
from spraylab.wire.buffer import Frame, frame_of, recycle

# Python's default of 5 ms would let one P4Runtime call hold up forwarding for that long.
_THREAD_SLICE_SECONDS = 0.0005


class _Driver(Driver):
    def __init__(
        self, send: Callable[[int, bytes, int], None], wake: Callable[[int, int], None]
    ) -> None:
        self._send, self._wake = send, wake

    def emit(self, port: int, frame: Frame, start: int, end: int) -> None:
        self._send(port, frame.to_bytes(), start)
        recycle(frame)

    def wake(self, time: int, port: int) -> None:
        self._wake(time, port)


class SwitchProcess:
    """The switches run on the wall clock. Dilation reaches them as slow port rates."""

    def __init__(self, order: messages.HostSwitches, conductor: Connection) -> None:
        self._conductor = conductor
        self._epoch = time.monotonic()
        self._lock = threading.Lock()
        self._poller = Poller()
        self._poller.watch(conductor.fileno())
        self._switches: dict[str, Switch] = {}
        self._inlets: dict[int, tuple[Switch, int, RawPort]] = {}
        self._by_interface: dict[str, tuple[Switch, int, RawPort]] = {}
        # The interfaces that we have just sent a frame to, and when.
        self._expected: deque[tuple[str, int]] = deque()
        self._releases: list[tuple[int, str, int]] = []
        self._lags = new_lag_log()
        self._servers = [
            serve(self._add(plan, order), plan.address, plan.device_id, self._lock)
            for plan in order.switches
        ]

    def _add(self, plan: messages.SwitchPlan, order: messages.HostSwitches) -> Switch:
        ports = {number: RawPort(interface) for number, interface in plan.interfaces.items()}

        def emit(port: int, frame: bytes, start: int) -> None:
            ports[port].send(frame)
            now = time.monotonic()
            self._lags.append(now - self._epoch - start / 1e12)
            if port in plan.far_interfaces:
                self._expected.append((plan.far_interfaces[port], self._time(now)))

        def wake(when: int, port: int) -> None:
            heapq.heappush(self._releases, (when, plan.name, port))

        rng = random.Random(f"{order.seed} switch {plan.name}")
        switch = make_switch(None, rng, _Driver(emit, wake), order.pfc)
        self._switches[plan.name] = switch
        for number, port in ports.items():
            switch.add_port(number, math.inf)
            inlet = self._by_interface[plan.interfaces[number]] = switch, number, port
            self._inlets[port.fileno()] = inlet
            self._poller.watch(port.fileno())
        return switch

    def _time(self, monotonic: float) -> int:
        return int((monotonic - self._epoch) * 1e12)

    def run(self) -> None:
        wait, inlets, releases = self._poller.wait, self._inlets, self._releases
        while True:
            ready = wait(
                self._epoch + releases[0][0] / 1e12 - time.monotonic() if releases else math.inf
            )
            if len(ready) == 1 and ready[0] in inlets:
                self._take_one(*inlets[ready[0]])
            else:
                self._take_all(ready)

    def _take_one(self, switch: Switch, number: int, port: RawPort) -> None:
        """With one port ready, its first frame is the oldest, and seldom has another behind it."""
        if arrival := port.read_one():
            frame, now = arrival[0], self._time(arrival[1])
            with self._lock:
                if self._releases:
                    self._release(now)
                switch.receive(frame_of(frame), number, now)
                self._follow()

    def _take_all(self, ready: list[int]) -> None:
        arrivals = []
        for descriptor in ready:
            if descriptor not in self._inlets:
                self._obey(self._conductor.recv())
                continue
            switch, number, port = self._inlets[descriptor]
            arrivals += [(self._time(at), switch, number, frame) for frame, at in port.read()]
        # In the order of arrival, or ports read first would win every race for a queue.
        arrivals.sort(key=itemgetter(0))
        with self._lock:
            for now, switch, number, frame in arrivals:
                self._release(now)
                switch.receive(frame_of(frame), number, now)
            self._release(self._time(time.monotonic()))
            self._follow()

    def _follow(self) -> None:
        """A veth pair has usually delivered a frame when `send` returns, so skip the poll."""
        while self._expected:
            interface, now = self._expected.popleft()
            switch, number, port = self._by_interface[interface]
            if frame := port.read_untimed():
                if self._releases:
                    self._release(now)
                switch.receive(frame_of(frame), number, now)

    def _release(self, now: int) -> None:
        while self._releases and self._releases[0][0] <= now:
            when, name, port = heapq.heappop(self._releases)
            self._switches[name].release(port, when)

    def _obey(self, order: messages.SetRates | messages.Finish) -> None:
        if isinstance(order, messages.Finish):
            self._conductor.send(messages.SwitchReport(self._lags))
            del self._lags[:]
            return
        for name, rates in order.rates.items():
            for port, rate in rates.items():
                self._switches[name].add_port(port, rate)
            # A switch gets its rates again after a reboot, which emptied its queues.
            with self._lock:
                self._switches[name].resume_drained(self._time(time.monotonic()))
        self._conductor.send(messages.Ready())


def main() -> None:
    sys.setswitchinterval(_THREAD_SLICE_SECONDS)
    conductor = Connection(0)
    process = SwitchProcess(conductor.recv(), conductor)
    conductor.send(messages.Ready())
    process.run()


if __name__ == "__main__":
    main()
