"""The keys of a scenario's `noise`."""

from typing import Annotated

from pydantic import Field

from spraylab.scenario.fields import Number, Section, Share, Time
from spraylab.workload.noise import Noise


class NoiseSpec(Section):
    """Real hosts are not exact. Each draws its noise from the seed."""

    jitter: Share = 0.0
    """The mean share that is added at random to each stretch of computing between calls."""
    tail: Annotated[Number, Field(gt=1, le=100)] = 3.0
    """How rare long delays are: one twice as long is 2 to this power times as rare. The
    distribution is Pareto's, shifted to begin at no delay."""
    clock_offset: Time = 0.0
    """The most that a host's clock is ahead or behind. It shifts the times in the `probes` table;
    all other tables keep fabric time."""

    def build(self) -> Noise:
        """As hosts use it."""
        return Noise(self.jitter, self.tail, self.clock_offset)
