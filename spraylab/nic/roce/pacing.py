"""Reads a rate controller, and refuses the mistakes on which the NIC would stall or spin."""

from spraylab.nic.congestion import RateController
from spraylab.values.plugins import PluginError
from spraylab.values.time import NEVER, microseconds, picoseconds


def checked_rate(controller: RateController) -> float:
    if not controller.rate > 0:
        name = type(controller).__name__
        raise PluginError(f"{name} set the rate {controller.rate!r}; keep it above 0")
    return controller.rate


def rate_deadline(controller: RateController) -> int:
    """In picoseconds, rounded up."""
    return min(NEVER, picoseconds(controller.deadline) + 1)


def expire_if_due(controller: RateController, now: int) -> None:
    if now >= rate_deadline(controller):
        now_us = max(microseconds(now), controller.deadline)
        controller.expire(now_us)
        if now_us >= controller.deadline:
            raise PluginError(f"{type(controller).__name__}.expire must move `deadline` past `now`")
