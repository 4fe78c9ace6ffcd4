"""The time that a frame would have spent on real links.

A veth pair has no delay, and a port hands over a frame at the start of its slot. So the agent that
receives a frame holds it for the delay and wire time of every link that it crossed. This stands in
for the cables: the NIC learns nothing from it.
"""

from itertools import pairwise

from spraylab.fabric.addresses import host_of, known_path
from spraylab.fabric.topology import Link
from spraylab.host.plan import HostPlan
from spraylab.values.units import bytes_per_us
from spraylab.wire import frames
from spraylab.wire.buffer import frame_of
from spraylab.wire.pause import is_pause_frame


class Transit:
    def __init__(self, plan: HostPlan) -> None:
        self._plan = plan
        self._usual_rate = bytes_per_us(plan.topology.link_rate)
        self.slowed: dict[Link, float] = {}

    def time(self, frame: bytes) -> float:
        if is_pause_frame(frame_of(frame)):
            return 0.0
        dscp, hop_limit = frames.peek_outer(frame)
        rates = self._rates(frame) or [self._usual_rate] * max(1, frames.HOP_LIMIT - hop_limit + 1)
        # A trimmed frame was whole until the last hop, or else at least on its first link.
        whole = {frames.DSCP_TRIMMED_LASTHOP: len(rates) - 1, frames.DSCP_TRIMMED: 1}.get(dscp, 0)
        full_frame = self._plan.nic.slot * self._usual_rate
        return sum(
            self._plan.topology.link_delay + (full_frame if hop < whole else len(frame)) / rate
            for hop, rate in enumerate(rates)
        )

    def _rates(self, frame: bytes) -> list[float] | None:
        """Of each link on the frame's path, unless all links are alike."""
        plan, topology = self._plan, self._plan.topology
        if not self.slowed and not topology.link_rates:
            return None
        try:
            packet = frames.open_frame(frame, plan.nic.udp_port)
        except frames.BadFrameError:
            return None
        path = known_path(
            topology, host_of(packet.addresses()), plan.host, packet.ev, plan.encoding
        )
        rates = [bytes_per_us(self.slowed.get(hop) or topology.rate(hop)) for hop in pairwise(path)]
        if plan.encoding == "ip":
            # The frame does not say which way the switches sent it.
            rates[1:-1] = [self._usual_rate] * (len(rates) - 2)
        return rates
