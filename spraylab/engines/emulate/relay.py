"""Stands in the middle of every link of a BMv2 fabric, since BMv2 cannot hold a frame itself."""

from spraylab.base.time import NEVER
from spraylab.engines.emulate.lag_log import LagLog
from spraylab.engines.emulate.link_ends import LinkEnd, LinkEnds
from spraylab.engines.emulate.messages import RelayReport, StartRelay
from spraylab.engines.emulate.syscalls import monotonic_ns
from spraylab.fabric.topology import Role
from spraylab.wire.frames import control_key


class Relay:
    """Hands each frame to a switch when it is due there. A frame for a host goes on at once.

    The host's agent holds that one, so it still arrives if the carrier drops behind it.
    """

    def __init__(self, order: StartRelay, orders: int) -> None:
        self.links = LinkEnds()
        self.links.watch(orders)
        ends = {
            plan.link: self.links.add(plan, plan.link[1].role is not Role.HOST)
            for plan in order.links
        }
        # A frame leaves by the interface at which those of the other direction come in.
        self._exits: list[LinkEnd] = [ends[link[::-1]] for link in ends]
        self._lags = LagLog()
        self._held: list[tuple[bytes, float]] = []

    def forward(self) -> None:
        """Returns when the descriptor `orders` is readable."""
        links = self.links
        while True:
            links.wait(NEVER, NEVER)
            while (due := links.next_arrival()) <= links.read_until:
                frame = links.take()
                end: LinkEnd = links.ends[frame.port]
                out: LinkEnd = self._exits[frame.port]
                now = monotonic_ns()
                self._lags.add(1000 * (now - (due if end.is_timed else frame.time)))
                if key := control_key(frame):
                    self._held.append((key, (now - frame.time) / 1e9))
                out.raw.send_frame(frame)
            if links.readable:
                return

    def report(self) -> RelayReport:
        """Of the frames since the last report."""
        held, self._held = self._held, []
        return RelayReport(self._lags.take(1e12), held)
