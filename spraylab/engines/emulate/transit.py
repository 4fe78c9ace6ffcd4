"""The time that a frame would have spent on real links.

A veth pair has no delay, and a port hands over a frame at the start of its slot. So the agent that
receives a frame holds it for the delay and wire time of every link that it crossed.
"""

from spraylab.engines.host import HostPlan
from spraylab.values.units import bytes_per_us
from spraylab.wire import frames


def transit_time(frame: bytes, plan: HostPlan) -> float:
    dscp, hop_limit = frames.peek_outer(frame)
    links = max(1, frames.HOP_LIMIT - hop_limit + 1)
    # A trimmed frame was whole until the last hop, or else at least on its first link.
    whole = {frames.DSCP_TRIMMED_LASTHOP: links - 1, frames.DSCP_TRIMMED: 1}.get(dscp, 0)
    wire_time = len(frame) / bytes_per_us(plan.topology.link_rate)
    return links * plan.topology.link_delay + whole * plan.nic.slot + (links - whole) * wire_time
