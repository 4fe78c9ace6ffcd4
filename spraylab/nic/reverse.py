"""Which path feedback takes back to a sender.

A packet's arrival proves only its own direction, so feedback does not mirror it. It rotates over
the paths last proven in this direction: by SACKs for our own data, or else by EV probes.
"""

import random
from collections import deque
from typing import Final

from spraylab.nic.config import NicConfig
from spraylab.nic.paths import Path, Paths

_FEWEST_KEPT: Final = 4
# Bounds the cost of probing for a receiver with many slow senders.
_PACKETS_PER_PROBE: Final = 32


class ReversePaths:
    def __init__(self, paths: Paths, config: NicConfig, rng: random.Random) -> None:
        self._paths = paths
        self._rng = rng
        self._interval = config.base_rtt
        self._proven: deque[Path] = deque(maxlen=max(_FEWEST_KEPT, len(config.port_rates)))
        self._turn = 0
        self._plane = rng.randrange(len(config.port_rates))
        self._probe_after = 0.0
        self._packets = 0

    def choose(self) -> Path | None:
        """None when no plane is usable."""
        while self._proven:
            self._turn += 1
            path = self._proven[self._turn % len(self._proven)]
            if not path.retired and self._paths.may_use(path):
                return path
            self._proven.remove(path)
        return self._any()

    def prove(self, path: Path, now: float) -> None:
        if path not in self._proven:
            self._proven.append(path)
        self._probe_after = now + self._interval

    def doubt(self) -> None:
        """The peer sent a packet again that we had acknowledged: feedback may be getting lost."""
        self._proven.clear()

    def on_data(self, now: float) -> Path | None:
        """Returns a path to probe, when one is due."""
        self._packets += 1
        if self._packets < _PACKETS_PER_PROBE or now < self._probe_after:
            return None
        self._packets = 0
        self._probe_after = now + self._interval
        return self._any()

    def _any(self) -> Path | None:
        active = self._paths.active
        for _ in active:
            self._plane = (self._plane + 1) % len(active)
            if active[self._plane]:
                return self._rng.choice(active[self._plane])
        return None
