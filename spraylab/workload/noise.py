"""How real hosts differ from one call to the next, and from each other."""

import random
from collections.abc import Iterator
from itertools import repeat
from typing import NamedTuple


class Noise(NamedTuple):
    """`jitter` is the mean share added to computing, and `clock_offset` is in microseconds."""

    jitter: float = 0.0
    tail: float = 3.0
    clock_offset: float = 0.0

    def stretches(self, seed: int, host: int) -> Iterator[float]:
        """The factors on a host's successive stretches of computing, with a Pareto tail."""
        if not self.jitter:
            return repeat(1.0)
        rng, scale = random.Random(f"{seed} jitter {host}"), self.jitter * (self.tail - 1)
        return (1 + scale * (rng.paretovariate(self.tail) - 1) for _ in repeat(None))

    def clock_ahead(self, seed: int, host: int) -> float:
        """How far the host's clock is ahead of the fabric's."""
        if not self.clock_offset:
            return 0.0
        return random.Random(f"{seed} clock {host}").uniform(-self.clock_offset, self.clock_offset)


QUIET = Noise()
