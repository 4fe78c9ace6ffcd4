"""Which path feedback takes back to a requester. MRC 7.5.2.1 asks only for one that works.

A packet's arrival proves only its own direction, so feedback never relies on mirroring it. It
rotates over the paths last proven in this direction: by SACKs for our data, or else by EV probes.
"""

from typing import Final

from spraylab.base.time import NEVER, picoseconds
from spraylab.nic.connection import Services
from spraylab.nic.paths import Path, Paths

_FEWEST_KEPT: Final = 4
# Bounds the cost of probing for a responder with many slow peers.
_PACKETS_PER_PROBE: Final = 32
# The most paths that one answer takes, and that only once in a base RTT.
_WIDEST: Final = 32


class ReversePaths:
    """The few paths to the peer that were last seen to work, and whether to doubt them."""

    def __init__(self, paths: Paths, nic: Services) -> None:
        self._paths = paths
        self._rng = nic.rng
        self._interval = picoseconds(paths.base_rtt)
        self._proven: list[Path] = []  # oldest first
        self._last_proven: Path | None = None
        self._turn = 0
        self._plane: int = nic.rng.randrange(paths.planes)
        self._probe_after = 0
        self._packets = 0
        # While in doubt: since when, and the path by which the last sign of trouble came.
        self._doubted_at = NEVER
        self._mirror: Path | None = None
        # The paths yet to be tried, so that answers in turn cover them all.
        self._untried: list[Path] = []
        self._widen_after = 0
        self._must_widen = False
        self._searched: list[Path] = []

    def choose(self) -> Path | None:
        """The next proven path in turn, or else any. None when no plane is usable."""
        while self._proven:
            self._turn += 1
            path: Path = self._proven[self._turn % len(self._proven)]
            if not (path.retired or path.suspected) and self._paths.may_use(path):
                return path
            self._proven.remove(path)
        return self._any()

    def in_doubt(self) -> bool:
        """Whether feedback should go on all of `redundant_paths`, until a path is proven."""
        return self._doubted_at != NEVER

    def redundant_paths(self) -> list[Path]:
        """The mirror, the path last proven, and others.

        Most faults cut both directions, which makes the mirror a good guess, but not all do.
        """
        if self._searched:
            return self._searched
        # Lost feedback retires healthy paths, so none is left out here.
        usable = self._paths.usable()
        paths = [path for path in usable if path is self._mirror or path is self._last_proven]
        wanted = min(len(usable), _WIDEST if self._must_widen else len(paths) + 1)
        while len(paths) < wanted:
            if not self._untried:
                self._untried = self._rng.sample(usable, len(usable))
            path: Path = self._untried.pop()
            if path not in paths and self._paths.may_use(path):
                paths.append(path)
        if self._must_widen:
            self._must_widen, self._searched = False, paths
        return paths

    def take_searched(self) -> list[Path]:
        """Call once a packet is answered. If the answers went wide, these were their paths."""
        paths, self._searched = self._searched, []
        return paths

    def prove(self, path: Path, now: int) -> None:
        """A packet that we sent on this path has been answered. It displaces the oldest."""
        self._mirror, self._doubted_at, self._must_widen = None, NEVER, False
        self._last_proven = path
        self._probe_after = now + self._interval
        if self._paths.waiting and not path.spare:
            self._proven = [own for own in self._proven if not own.spare]
        for proven in self._proven:
            if proven is path:
                return
        if len(self._proven) == max(_FEWEST_KEPT, self._paths.planes):
            del self._proven[0]
        self._proven.append(path)

    def doubt(self, ev: int, is_sure: bool, now: int) -> None:
        """The peer has sent again what we had answered, so feedback may be getting lost.

        One duplicate is often chance. Answers go wide if the peer is sure, or the doubt has lasted.
        """
        self._proven.clear()
        self._mirror = self._paths.find(ev)
        self._doubted_at = min(self._doubted_at, now)
        if (is_sure or now - self._doubted_at > 2 * self._interval) and now >= self._widen_after:
            self._must_widen, self._widen_after = True, now + self._interval

    def on_data(self, now: int) -> Path | None:
        """Returns a path to probe, when one is due."""
        self._packets += 1
        if self._packets < _PACKETS_PER_PROBE or now < self._probe_after:
            return None
        self._packets = 0
        self._probe_after = now + self._interval
        return self._any()

    def _any(self) -> Path | None:
        paths = self._paths
        for _ in range(paths.planes):
            self._plane = (self._plane + 1) % paths.planes
            if paths.has_active(self._plane):
                return self._rng.choice(paths.active[self._plane])
        return None
