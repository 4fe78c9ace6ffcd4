"""Keeps the `deadline` of a plug-in, and finds which hooks it has."""

import math
from typing import Any

from spraylab.base.plugin_errors import bad_attribute, hook_error
from spraylab.base.time import NEVER, PS_PER_US, microseconds


class PluginTimer:
    """`deadline` is the plug-in's own, in picoseconds."""

    def __init__(self, owner: Any) -> None:
        self._owner = owner
        self.deadline = NEVER
        self._deadline_us: float = math.inf
        self.read_deadline()

    def expire(self, now: int) -> None:
        """Calls the plug-in if its deadline has come."""
        self.read_deadline()
        if now >= self.deadline:
            # Rounding must not make its own deadline look as if it were yet to come.
            now_us = max(microseconds(now), self._deadline_us)
            self._owner.expire(now_us)
            self.read_deadline()
            if self._deadline_us <= now_us:
                raise hook_error(self._owner, "expire", "must move `deadline` past `now`")
            self.deadline = max(self.deadline, now + 1)

    def read_deadline(self) -> None:
        """Call after any hook."""
        try:
            deadline: float = self._owner.deadline
            if deadline != self._deadline_us:
                is_near = not deadline >= NEVER / PS_PER_US
                self.deadline = math.ceil(max(deadline, 0.0) * PS_PER_US) if is_near else NEVER
                self._deadline_us = deadline
        except (AttributeError, TypeError, ValueError):
            raise bad_attribute(self._owner, "deadline", "a time, or math.inf") from None


def overridden(plugin: Any, base: Any, name: str) -> Any:
    """The plug-in's hook, or None if it is only that of its `base`."""
    hook = getattr(plugin, name)
    return None if getattr(hook, "__func__", None) is getattr(base, name) else hook
