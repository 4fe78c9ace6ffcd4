"""Whether the machine, rather than the fabric, could have shaped a run's result."""

import math
from collections.abc import Mapping

from spraylab.runs.facts import LAG_LIMITS, RATE_TOLERANCE
from spraylab.runs.folder import Run
from spraylab.scenario.experiment import Experiment
from spraylab.values.summary import Drops

_WASTED_SLOTS = 0.03


def doubts(run: Run, experiment: Experiment, unexplained: Mapping[str, int]) -> list[str]:
    """Any one of these clears `trusted`."""
    facts = run.facts
    if facts["damaged"]:
        return [f"the records are incomplete: {facts['stopped']}"]
    found = []
    overrun = 0.0
    for part, lag in facts["lag"].items():
        for key, share in LAG_LIMITS.items():
            limit = share * experiment.settings.nic.base_rtt
            if lag.get(key, 0) > limit:
                overrun = max(overrun, lag[key] / limit)
                how = "at worst" if key == "max_us" else "or more, one time in a hundred"
                found.append(
                    f"{part} ran {lag[key]:.2f} µs late {how}; the limit is {limit:.2f} µs"
                )
                break
    if unexplained:
        worst = max(unexplained, key=unexplained.__getitem__)
        total = sum(unexplained.values())
        found.append(f"{total} frames were dropped outside the P4 program, most at {worst}")
    if found and facts["dilation"]:
        found.append(_advice(facts["dilation"], facts["calibrated_dilation"], overrun))
    return found


def _advice(dilation: float, calibrated: float, overrun: float) -> str:
    # Overload makes lag grow without bound, so there the calibration is the better guide.
    enough = calibrated if dilation < calibrated / 2 else dilation * min(max(2, 1.5 * overrun), 8)
    rounded = math.ceil(max(enough, calibrated) / 1000) * 1000
    return (
        f"this machine did not keep up at a dilation of {dilation:,.0f}; "
        f"stop other work, or use --dilation {rounded}"
    )


def cautions(run: Run, experiment: Experiment, drops: Drops, ended: float) -> list[str]:
    """Known limits that this run has touched."""
    found = [
        f"{fault.kind} {fault.target} never happened: the job had finished by {fault.at:g} µs"
        for fault in experiment.scenario.faults
        if fault.at > ended
    ]
    if experiment.scenario.faults and drops.queue_full:
        found.append(
            "full queues also lost packets, so each fault's losses and failover are estimates"
        )
    if experiment.scenario.faults and not experiment.scenario.packet_log:
        found.append("the packet log was off, so the faults have no timeline")
    if run.facts["engine"] != "bmv2" or not run.facts["dilation"]:
        return found
    packets, size = run.table("links").select("dequeued", "dequeued_bytes").sum().row(0)
    wasted = 1 - size / (packets * experiment.settings.full_frame) if packets else 0
    if wasted > _WASTED_SLOTS:
        found.append(
            f"short packets wasted {wasted:.1%} of BMv2's slots, which are all the size of a full "
            "frame; a real switch would have been that much faster at its busy ports"
        )
    error = experiment.rate_rounding(run.facts["dilation"])
    if error > RATE_TOLERANCE:
        found.append(
            f"BMv2 takes only whole packets a second, which put a link's rate out by {error:.0%}"
        )
    return found
