"""Keys that a scenario sets and nothing in it reads.

They get a warning, not a refusal, so that a sweep can share its settings between transports.
"""

from collections.abc import Iterator
from operator import attrgetter

from spraylab.experiment import defaults
from spraylab.experiment.plugins import NSCC
from spraylab.nic.transports import TRANSPORTS
from spraylab.scenario.schema import NsccSpec, Scenario


def idle_keys(filled: Scenario) -> Iterator[str]:
    """A warning for each. A key counts as set if it differs from its default."""
    for need, is_met, keys in _needs(filled):
        for key in () if is_met else keys:
            value = attrgetter(key)
            if value(filled) != value(defaults.fill(filled.without(key))):
                yield f"{key} had no effect: it needs {need}"


def _needs(scenario: Scenario) -> list[tuple[str, bool, list[str]]]:
    forwarding = scenario.forwarding
    is_adaptive = forwarding == "adaptive"
    has_flowlets = "flowlet" in (forwarding, is_adaptive and scenario.switch.adaptive)
    has_nscc = bool((scenario.congestion or {}).get(NSCC))
    congestion, app = ((own or {})["name"] for own in (scenario.congestion, scenario.controller))
    return [
        *(
            (f"transport: {name}", name == scenario.transport, [f"nic.{k}" for k in own.nic_keys])
            for name, own in TRANSPORTS.items()
        ),
        ("transport: mrc", scenario.transport == "mrc", ["loss_detector"]),
        (
            "congestion: nscc",
            congestion == NSCC or has_nscc,
            [f"nic.nscc.{k}" for k in NsccSpec.model_fields],
        ),
        ("nic.memory_rate", bool(scenario.nic.memory_rate), ["nic.receive_buffer"]),
        ("forwarding: srv6", forwarding == "srv6", ["srv6"]),
        ("forwarding: flowlet", has_flowlets, ["switch.flowlet_gap"]),
        ("forwarding: adaptive", is_adaptive, ["switch.adaptive", "switch.staleness"]),
        ("switch.shared_buffer", bool(scenario.switch.shared_buffer), ["switch.alpha"]),
        ("switch.pfc", bool(scenario.switch.pfc), ["switch.pfc_pause", "switch.pfc_resume"]),
        ("a controller that reacts", app not in defaults.STATIC_APPS, ["convergence"]),
        ("forwarding: srv6", forwarding == "srv6", ["topology.detour"]),
        ("topology.gpus_per_node", scenario.topology.gpus_per_node > 1, ["rail_forwarding"]),
    ]
