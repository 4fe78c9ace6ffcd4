"""Which path the next data packet takes."""

import random

from spraylab.nic.health import Path, PathHealth, PathState


class Sprayer:
    """Takes each plane's paths in a shuffled rotation, passing once over a congested one."""

    def __init__(self, health: PathHealth, rng: random.Random, slot: float) -> None:
        self._health = health
        self._rng = rng
        self._slot = slot
        self._source = health.active
        self._rotations: list[list[Path]] = [[] for _ in health.active]
        self._resting_until = [0.0] * len(health.active)

    def choose(self, plane: int, now: float, avoid: Path | None) -> Path | None:
        """A path for a packet that this plane's port could take now, or None to pass.

        The plane has an active path. `avoid` is where the packet was last sent.
        """
        if now < self._resting_until[plane]:
            return None
        path = self._next(plane)
        if path.state is PathState.SKIP:
            path.state = PathState.GOOD
            path = self._next(plane)
            if path.state is PathState.SKIP:
                # The whole plane looks congested. Giving up a turn moves load to the others.
                path.state = PathState.GOOD
                self._resting_until[plane] = now + self._slot
                return None
        while path is avoid:
            if len(self._source[plane]) == 1:
                return path if sum(map(len, self._source)) == 1 else None
            path = self._next(plane)
        return path

    def _next(self, plane: int) -> Path:
        if self._source is not self._health.active:
            self._source = self._health.active
            self._rotations = [[] for _ in self._source]
        rotation = self._rotations[plane]
        if not rotation:
            rotation += self._source[plane]
            self._rng.shuffle(rotation)
        return rotation.pop()
