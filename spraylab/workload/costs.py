"""What a host adds to the time of a call, beside its links."""

from typing import NamedTuple


class Costs(NamedTuple):
    """The scenario's `costs` explains each. Times are microseconds, and rates bytes in one."""

    launch: float
    step: float
    message: float
    post: float
    flush: float
    reduce_rate: float
    ll_rate: float
    scale_up_share: float
    ll128: bool
    channel_factor: int
