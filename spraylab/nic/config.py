"""What a NIC is told before it starts. Times are in microseconds, sizes in bytes."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Final, NamedTuple

from spraylab.base.plugins import Plugin
from spraylab.wire.frames import PSN_MASK, QP_MASK, Route

# The count of exponential retries that stands for no limit (MRC 7.4.2).
UNLIMITED_RETRIES: Final = 25


@dataclass(frozen=True, slots=True)
class NsccConfig:
    """NSCC's constants (UE 3.6.13), with every default filled in."""

    target_delay: float
    max_window: float  # in bandwidth-delay products
    gamma: float
    max_decrease: float
    fair_increase: float  # in packets
    eta: float  # in packets
    fast_increase: float
    quick_adapt_gate: int
    quick_adapt_delay: float
    latch: bool = True  # of fast increase


@dataclass(frozen=True, slots=True)
class NicConfig:
    """A scenario's `nic` keys with every default filled in, and what follows from the fabric."""

    port_rates: tuple[float, ...]  # bytes a microsecond, one for each plane
    slot: float  # the wire time of a full frame
    tick: float  # of timestamps
    base_rtt: float
    mtu: int
    udp_port: int
    mpr: int
    mpr_pool: int | None
    memory_rate: float | None  # bytes a microsecond
    receive_buffer: int
    max_immediates: int
    sack_bytes: int
    sack_delay: float
    loss_delay: float
    tail_delay: float  # when to probe, so that the answer is back after `loss_delay`
    timeout: float
    linear_retries: int
    exponential_retries: int
    probe_interval: float
    queue_pairs: int  # MRC's to each peer, or RoCE's on each port
    striping: bool
    cnp_interval: float
    port_status: bool
    ordered: bool  # whether the packets of one path keep their order
    nscc: NsccConfig
    signals: tuple[str, ...] = ()  # of telemetry, which data packets ask for in turn
    data_fields: int | None = None  # of a plug-in's, on each; None for no extension header
    rtt_spread: float = 0.0  # by how much the quickest path's idle RTT is below `base_rtt`


class Policies(NamedTuple):
    """The plug-ins of which each queue pair gets an instance."""

    selector: Plugin
    # None for NSCC.
    congestion: Plugin | None
    loss_detector: Plugin
    # The congestion plug-in's receiving half, of which the whole NIC gets one.
    receiver: Plugin | None = None


@dataclass(frozen=True, slots=True)
class PeerSetup:
    """What two NICs agree out of band when they connect (MRC 6.1, 7.5), and the paths to use."""

    peer: int
    addresses: bytes  # the peer's, then ours, as they stand in the frames that it sends
    local_qp: int
    remote_qp: int
    send_psn: int
    receive_psn: int
    routes: Sequence[Route]
    # Which of the connection's queue pairs this is for.
    index: int = 0
    # Where links differ: the NIC's configuration with the times of this connection's own paths.
    config: NicConfig | None = None

    def queue_pair(self, index: int, count: int) -> "PeerSetup":
        """The numbers of one of `count` queue pairs."""
        # Far apart, so that a PSN in the logs belongs to one queue pair.
        shift = index * (PSN_MASK // count)
        return replace(
            self,
            local_qp=self.local_qp * count + index & QP_MASK,
            remote_qp=self.remote_qp * count + index & QP_MASK,
            send_psn=self.send_psn + shift,
            receive_psn=self.receive_psn + shift,
            index=index,
        )
