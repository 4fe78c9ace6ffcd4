"""RDMA over Converged Ethernet (RoCEv2): each queue pair keeps to one path, in order."""

from spraylab.nic.congestion import RateController
from spraylab.nic.roce.connection import RoceConnection
from spraylab.nic.transports.transport import Transport
from spraylab.wire import mrc, roce
from spraylab.wire.framing import HeaderSizes

ROCE = Transport(
    name="roce",
    story="RoCE, a transport that needs packets in order and resends all from a lost one onward",
    connection=RoceConnection,
    headers=HeaderSizes(0, roce.RETH_BYTES + mrc.IMMEDIATE_BYTES, mrc.ACK_BYTES),
    selector="single-path",
    congestion="dcqcn",
    # It finds a loss by the NAK that a gap draws, and asks no detector.
    loss_detector="timer",
    congestion_base=RateController,
    nic_keys=("striping", "cnp_interval"),
    lossless=True,
    takes_trims=False,
    ecn_range=(1.0, 10.0),
    ecn_probability=0.2,
    last_hop_ecn=True,
    # The tag in a timestamp's place repeats after 64 rewinds.
    has_timestamps=False,
    # So that two queue pairs never have to share a path.
    least_paths=lambda nic: nic.queue_pairs * len(nic.port_rates),
)
