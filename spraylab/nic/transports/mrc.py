"""Multipath Reliable Connection (MRC): one connection sprays its packets over every plane."""

from spraylab.nic.congestion import WindowController
from spraylab.nic.mrc.connection import MrcConnection
from spraylab.nic.transports.transport import Transport
from spraylab.wire import mrc
from spraylab.wire.framing import HeaderSizes

MRC = Transport(
    name="mrc",
    story="MRC, a transport that spreads packets over many paths and resends any that are lost",
    connection=MrcConnection,
    headers=HeaderSizes(mrc.WRITE_HEADER_BYTES, mrc.IMMEDIATE_BYTES, mrc.SACK_BYTES),
    selector="health-aware",
    congestion="nscc",
    loss_detector="path-order",
    congestion_base=WindowController,
    nic_keys=(
        "mpr", "mpr_pool", "memory_rate", "max_immediates", "probe_interval", "port_status",
    ),
    lossless=False,
    takes_trims=True,
    takes_tags=True,
    ecn_range=(0.2, 0.8),
    ecn_probability=1.0,
    last_hop_ecn=False,
    has_timestamps=True,
    separate_queue_pairs=lambda nic: nic.queue_pairs,
)  # fmt: skip
