"""What a NIC is told before it starts. Times are in microseconds, sizes in bytes."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

from spraylab.values.plugins import Plugin
from spraylab.values.time import NEVER, picoseconds
from spraylab.wire.frames import Envelope


@dataclass(frozen=True, slots=True)
class NsccConfig:
    target_delay: float
    max_window: float  # in bandwidth-delay products
    gamma: float
    max_decrease: float
    fair_increase: float  # in packets
    eta: float  # in packets
    fast_increase: float
    quick_adapt_gate: int
    quick_adapt_delay: float


@dataclass(frozen=True)
class NicConfig:
    port_rates: tuple[float, ...]  # bytes a microsecond, one for each plane
    slot: float  # the wire time of a full frame
    tick: float  # of timestamps
    base_rtt: float
    mtu: int
    udp_port: int
    mpr: int
    max_immediates: int
    sack_bytes: int
    sack_delay: float
    loss_delay: float
    tail_delay: float  # when to probe, so that the answer is back after `loss_delay`
    timeout: float
    linear_retries: int
    exponential_retries: int
    probe_interval: float
    queue_pairs: int  # RoCE's, on each port
    cnp_interval: float
    port_status: bool
    nscc: NsccConfig

    @cached_property
    def ps(self) -> "Timers":
        return Timers(self)

    @property
    def retries(self) -> int:
        return self.linear_retries + self.exponential_retries


class Timers:
    """A configuration's times, in picoseconds."""

    def __init__(self, config: NicConfig) -> None:
        self.slot = picoseconds(config.slot)
        self.tick = picoseconds(config.tick)
        self.base_rtt = picoseconds(config.base_rtt)
        self.sack_delay = picoseconds(config.sack_delay)
        self.loss_delay = picoseconds(config.loss_delay)
        self.tail_delay = picoseconds(config.tail_delay)
        self.timeout = picoseconds(config.timeout)
        self.probe_interval = picoseconds(config.probe_interval)
        self.cnp_interval = picoseconds(config.cnp_interval)
        self._linear_retries = config.linear_retries
        # How long all of a packet's retries take.
        self.patience = min(NEVER, sum(self.backoff(n) for n in range(config.retries + 1)))

    def backoff(self, timeouts: int) -> int:
        """How long to wait for a packet that has timed out so many times."""
        return min(NEVER, self.timeout << max(0, timeouts - self._linear_retries))


class Policies(NamedTuple):
    selector: Plugin
    # None for NSCC.
    congestion: Plugin | None


class Route(NamedTuple):
    ev: int
    plane: int
    envelope: Envelope


@dataclass(frozen=True, slots=True)
class PeerSetup:
    """What two NICs agree out of band when they connect."""

    peer: int
    addresses: bytes  # the peer's, then ours, as they stand in the frames that it sends
    local_qp: int
    remote_qp: int
    send_psn: int
    receive_psn: int
    routes: Sequence[Route]
