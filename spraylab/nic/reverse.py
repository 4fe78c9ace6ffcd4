"""Which path feedback takes back to a sender.

A packet's arrival proves only its own direction, so feedback never relies on mirroring it. It
rotates over the paths last proven in this direction: by SACKs for our data, or else by EV probes.
"""

import random
from collections import deque
from typing import Final

from spraylab.nic.config import NicConfig
from spraylab.nic.paths import Path, Paths
from spraylab.wire.frames import Packet

_FEWEST_KEPT: Final = 4
# Bounds the cost of probing for a receiver with many slow senders.
_PACKETS_PER_PROBE: Final = 32


class ReversePaths:
    def __init__(self, paths: Paths, config: NicConfig, rng: random.Random) -> None:
        self._paths = paths
        self._rng = rng
        self._interval = config.ps.base_rtt
        self._proven: deque[Path] = deque(maxlen=max(_FEWEST_KEPT, len(config.port_rates)))
        self._turn = 0
        self._plane = rng.randrange(len(config.port_rates))
        self._probe_after = 0
        self._packets = 0
        # While in doubt: the path by which a packet came again.
        self._mirror: Path | None = None

    def choose(self) -> Path | None:
        """None when no plane is usable."""
        while self._proven:
            self._turn += 1
            path = self._proven[self._turn % len(self._proven)]
            if not path.retired and self._paths.may_use(path):
                return path
            self._proven.remove(path)
        return self._any()

    def for_feedback(self) -> list[Path]:
        """One path, or while in doubt two: most faults cut both directions, but not all do."""
        mirror = self._mirror
        if mirror is None:
            return [path] if (path := self.choose()) else []
        # Lost feedback retires healthy paths, so none is left out here.
        usable = [path for path in self._paths.by_ev.values() if self._paths.may_use(path)]
        others = [path for path in usable if path is not mirror]
        paths = [mirror] if mirror in usable else []
        return [*paths, self._rng.choice(others)] if others else paths

    def prove(self, path: Path, now: int) -> None:
        self._mirror = None
        if path not in self._proven:
            self._proven.append(path)
        self._probe_after = now + self._interval

    def doubt(self, packet: Packet) -> None:
        """The peer sent a packet again that we had acknowledged: feedback may be getting lost."""
        self._proven.clear()
        self._mirror = self._paths.by_ev.get(packet.ev)

    def on_data(self, now: int) -> Path | None:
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
