"""The entries that set up a switch's data queues, as the scenario asks."""

from collections.abc import Iterator

from spraylab.base.entries import TableEntry
from spraylab.control.app import Fabric
from spraylab.fabric.addresses import usid
from spraylab.fabric.topology import Node, Role, link_to
from spraylab.formats.units import bytes_per_us
from spraylab.wire import tag

CONFIGURE_IN_FULL = "Ingress.admission.configure_in_full"
MEASURE = "Egress.telemetry.measure"

_NEVER = 2**32 - 1
# The P4 program takes fractions of these.
_ALPHA_ONE, _ONE = 2**16, 2**32


def queue_entries(fabric: Fabric, switch: Node) -> Iterator[TableEntry]:
    """One entry for each of a switch's ports, which applies `fabric.queues` to it.

    With `fabric.telemetry`, another has the port fill in tags. Add these to what
    `ControllerApp.entries` returns.
    """
    queues = fabric.queues
    ramp = queues.ecn_min + round((queues.ecn_max - queues.ecn_min) / queues.ecn_probability)
    marks = {"ecn_min": queues.ecn_min, "ecn_max": queues.ecn_max, "ecn_ramp": min(ramp, _NEVER)}
    action, further = "Ingress.admission.configure", {}
    if queues.shared_buffer or queues.extension:
        action, further = (
            CONFIGURE_IN_FULL,
            {
                "extension": queues.extension,
                "shared_buffer": queues.shared_buffer or 0,
                "alpha": round(min(queues.alpha * _ALPHA_ONE, _NEVER)),
            },
        )
    for neighbour, port in fabric.wiring.switches[switch].items():
        last_hop = neighbour.role is Role.HOST
        yield TableEntry(
            "Ingress.admission.queues",
            {"port": port},
            action,
            {
                "capacity": queues.buffer,
                **(marks if queues.last_hop_ecn or not last_hop else dict.fromkeys(marks, _NEVER)),
                "trimming": int(queues.trimming),
                "last_hop": int(last_hop),
                **further,
            },
        )
        if fabric.telemetry:
            yield telemetry_entry(fabric, switch, neighbour)


def telemetry_entry(
    fabric: Fabric, switch: Node, neighbour: Node, slowdown: float = 1
) -> TableEntry:
    """A port's rate is averaged over the base RTT, or the nearest that its clock can count."""
    topology, dilation = fabric.wiring.topology, fabric.dilation
    rate = topology.rate(link_to(switch, neighbour)) / slowdown
    window = min(max(1, round(fabric.base_rtt * dilation)), _NEVER)
    return TableEntry(
        "Egress.telemetry.ports",
        {"port": fabric.wiring.port(switch, neighbour)},
        MEASURE,
        {
            "locator": usid(topology, switch) | tag.LAST_HOP * (neighbour.role is Role.HOST),
            "rate": min(round(rate / tag.BANDWIDTH_UNIT), tag.MOST_VALUE),
            "window_us": window,
            "per_us": round(_ONE / window),
            "per_byte": min(round(_ONE / (bytes_per_us(rate) * window / dilation)), _NEVER),
            "delay_per_us": round(_ONE / tag.DELAY_UNIT / dilation),
        },
    )
