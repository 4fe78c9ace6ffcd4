"""The keys of a scenario's `costs`."""

from typing import Annotated

from pydantic import Field

from spraylab.formats.units import bytes_per_us
from spraylab.scenario.fields import Count, Rate, Section, Share, Time
from spraylab.workload.costs import Costs


class CostsSpec(Section):
    """What a host adds to a call, beside its links. The defaults are for a current node of eight
    GPUs, and `spraylab calibrate` fits them to yours."""

    launch: Time = 10.0
    """The time from a rank's call until its GPU begins to work on it."""
    kernel_start: Time = 6.6
    """How much of `launch` is on the GPU. A trace that is timed by GPU kernels has the rest in its
    gaps already. The default is NCCL's own estimate."""
    step: Time = 3.2
    """A channel's time for each piece that it handles, whatever the size, under NCCL's Simple
    protocol. LL128 takes a third of it, and LL a tenth."""
    message: Time = 0.4
    """The latency that the two hosts add to each message that NCCL sends over the fabric."""
    post: Time = 2.1
    """The time that NCCL's proxy, a thread on the CPU, spends on each such message. A rank has one,
    so its messages take turns."""
    flush: Time = 2.7
    """How much longer such a message takes under Simple, whose receiver must make sure that it has
    reached the GPU's memory."""
    reduce_rate: Rate = 500e9
    """How fast one channel sums or copies data under Simple. LL128 reaches half of it, and LL a
    quarter."""
    ll_rate: Rate = 35e9
    """How fast the proxy checks a message under LL, which has a flag in every 8 bytes."""
    scale_up_share: Annotated[Share, Field(ge=0.01)] = 0.8
    """How much of `topology.scale_up_rate` is left for data, after that link's own headers."""
    ll128: bool = True
    """Whether NCCL may choose LL128, which it turns off on some hardware."""
    channel_factor: Annotated[Count, Field(le=8)] = 1
    """Multiplies the channels of a group that spans nodes. NCCL's search finds more, and slower,
    ones on some hardware."""

    def build(self, is_launched: bool) -> Costs:
        """`is_launched` is whether the traffic's own gaps have the host's part of each launch."""
        return Costs(
            min(self.launch, self.kernel_start) if is_launched else self.launch,
            self.step,
            self.message,
            self.post,
            self.flush,
            bytes_per_us(self.reduce_rate),
            bytes_per_us(self.ll_rate),
            self.scale_up_share,
            self.ll128,
            self.channel_factor,
        )
