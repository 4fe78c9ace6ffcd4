"""The kinds of traffic. Each has its own keys, and turns them into a `Workload`.

A pattern subclasses `pattern.Pattern`, and anything else `item.TrafficItem`. It is then registered
below; nothing else in spraylab lists the kinds.
"""

from spraylab.scenario.traffic import (
    capture,
    collectives,
    incast,
    live,
    ntp,
    permutation,
    poisson,
    routed,
    training,
)
from spraylab.scenario.traffic.item import TrafficItem

TrafficItem.register(
    permutation.Permutation,
    permutation.RandomPermutation,
    incast.Incast,
    poisson.Poisson,
    collectives.Send,
    collectives.AllToAll,
    collectives.AllReduce,
    collectives.AllGather,
    collectives.ReduceScatter,
    collectives.Broadcast,
    routed.DrawnMoe,
    capture.Replay,
    training.TrainingJob,
    ntp.NtpJob,
    live.App,
    live.Launch,
)
