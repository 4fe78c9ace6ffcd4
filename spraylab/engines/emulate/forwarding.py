"""Moves frames between the embedded switches and their veth pairs.

The switches run on the wall clock, in picoseconds from the forwarder's start. Dilation reaches
them as slow port rates.
"""

import math
import random
import threading
from typing import Final

from spraylab.base.primitives.heap import TimerHeap
from spraylab.base.primitives.int_map import IntMap
from spraylab.base.time import NEVER
from spraylab.engines.emulate.lag_log import LagLog
from spraylab.engines.emulate.link_ends import LinkEnd, LinkEnds
from spraylab.engines.emulate.messages import StartSwitches
from spraylab.engines.emulate.syscalls import monotonic_ns
from spraylab.switch.device import Driver, Switch
from spraylab.switch.lossless import make_switch
from spraylab.wire.buffer import Frame

_PS_PER_NS: Final = 1000


class _Attachment:
    """One port of a switch, with the end of the link that leads into it."""

    def __init__(self, switch: Switch, number: int, end: LinkEnd) -> None:
        self.switch = switch
        self.number = number
        self.end = end
        # The end of the link that leads out of it, if that is at a switch too.
        self.far: LinkEnd | None = None


class Forwarder:
    """Runs every switch on one thread. Any other thread must hold `lock` to touch a switch."""

    def __init__(self, order: StartSwitches, orders: int) -> None:
        self.lock = threading.Lock()
        self.switches: dict[str, Switch] = {}
        self.lags = LagLog()
        self._epoch: int = monotonic_ns()
        self.links = LinkEnds()
        # By their ends' numbers.
        self._attachments: list[_Attachment] = []
        # When each port with a queue is next free.
        self._releases = TimerHeap()
        self.links.watch(orders)
        self._attach(order)

    def _attach(self, order: StartSwitches) -> None:
        for plan in order.switches:
            driver = _VethDriver(self)
            rng = random.Random(f"{order.seed} switch {plan.name}")
            switch = self.switches[plan.name] = make_switch(None, rng, driver, order.pfc)
            for number, link in plan.links.items():
                switch.add_port(number, math.inf)
                port = _Attachment(switch, number, self.links.add(link, True))
                driver.attachments.put(number, port)
                self._attachments.append(port)
        ends = {end.link: end for end in self.links.ends}
        for port in self._attachments:
            port.far = ends.get(port.end.link[::-1])

    def switch_time(self) -> int:
        """The time now, on the switches' clock."""
        return (monotonic_ns() - self._epoch) * _PS_PER_NS

    def monotonic_ns_at(self, time: int) -> int:
        """A time of the switches' on the monotonic clock, rounded up. NEVER stays as it is."""
        return NEVER if time == NEVER else self._epoch + (time + _PS_PER_NS - 1) // _PS_PER_NS

    def forward(self) -> None:
        """Returns when the descriptor `orders` is readable."""
        acquire, release = self.lock.acquire, self.lock.release
        while True:
            self.links.wait(self.monotonic_ns_at(self._releases.time), NEVER)
            acquire()
            try:
                self._catch_up()
            finally:
                release()
            if self.links.readable:
                return

    def _catch_up(self) -> None:
        """Handle each event at the instant that it was due, and departures first."""
        links, releases = self.links, self._releases
        port: _Attachment
        while True:
            arrival, due = links.next_arrival(), releases.time
            if self.monotonic_ns_at(due) <= min(arrival, links.read_until):
                port = releases.pop()
                port.switch.release(port.number, due)
            elif arrival <= links.read_until:
                frame = links.take()
                port = self._attachments[frame.port]
                port.switch.receive(frame, port.number, (arrival - self._epoch) * _PS_PER_NS)
            else:
                return

    def put_on_wire(self, port: _Attachment, frame: Frame, due: int) -> None:
        """Send a frame whose slot began at `due`."""
        port.end.raw.send_frame(frame)
        self.lags.add(self.switch_time() - due)
        if port.far is not None:
            # A veth pair has usually delivered a frame when `send` returns. Read now, it reaches
            # the next switch on time however late it left.
            self.links.read_one(port.far, self.monotonic_ns_at(due))

    def release_at(self, port: _Attachment, due: int) -> None:
        """Start the port's next slot then."""
        self._releases.push_item(due, port.end.number, port)


class _VethDriver(Driver):
    def __init__(self, forwarder: Forwarder) -> None:
        self._forwarder = forwarder
        self.attachments: IntMap[_Attachment] = IntMap()

    def emit(self, port: int, frame: Frame, start: int, end: int) -> None:
        self._forwarder.put_on_wire(self._find(port), frame, start)

    def wake(self, time: int, port: int) -> None:
        self._forwarder.release_at(self._find(port), time)

    def _find(self, port: int) -> _Attachment:
        found: _Attachment | None = self.attachments.get(port)
        if found is None:
            raise KeyError(port)
        return found
