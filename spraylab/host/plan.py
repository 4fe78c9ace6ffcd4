"""What a host is told before it starts, and the connections that follow from that."""

import random
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from spraylab.fabric import addresses
from spraylab.fabric.region import Denial
from spraylab.fabric.topology import Topology
from spraylab.nic.config import NicConfig, PeerSetup, Policies
from spraylab.wire.frames import PSN_MASK
from spraylab.wire.framing import Encoding
from spraylab.workload.noise import QUIET, Noise
from spraylab.workload.program import RankProgram

_FIRST_QP = 0x100


@dataclass(frozen=True)
class Machine:
    """What a launched process needs of the computer that the run is on."""

    # For its output.
    folder: Path = Path()
    # Whether fabric time passes while it computes, as it does in an emulation.
    has_wall_clock: bool = False
    # Whether the user has asked to stop, where the engine cannot see to that itself.
    interrupted: Callable[[], bool] = bool
    # For each launch, a way to ask each of its processes here for its exit status.
    statuses: dict[int, list[Callable[[], int | None]]] = field(default_factory=dict)


@dataclass(frozen=True)
class HostPlan:
    """All that a host is told. It holds nothing about faults. Times are in microseconds."""

    host: int
    program: RankProgram
    topology: Topology
    nic: NicConfig
    transport: str
    policies: Policies
    encoding: Encoding
    paths: int
    start_psn: int | None
    carrier_delay: float
    denials: Sequence[Denial]
    # Whether data frames leave with their payload, or hollow.
    payload: bool
    packet_log: bool
    # For each port, how many bytes of each frame to capture.
    snaps: Sequence[int]
    seed: int
    # Where links differ: for each peer, `nic` with the times of the paths between the two.
    timings: Mapping[int, NicConfig] = field(default_factory=dict)
    noise: Noise = QUIET
    machine: Machine = field(default_factory=Machine)


def evs_to(plan: HostPlan, peer: int) -> list[int]:
    """The entropy values, one for each path, that the host uses towards a peer."""
    draw = addresses.draw_source_ports if plan.encoding == "ip" else addresses.draw_evs
    return draw(plan.topology, plan.host, peer, plan.paths, plan.seed)


def peer_setup(plan: HostPlan, peer: int) -> PeerSetup:
    """Connection set-up is out of band: both ends work out the same values from the seed."""
    host, topology = plan.host, plan.topology

    def first_psn(source: int, destination: int) -> int:
        drawn = random.Random(f"{plan.seed} psn {source} {destination}").randint(0, PSN_MASK)
        return drawn if plan.start_psn is None else plan.start_psn

    evs = evs_to(plan, peer)
    routes = addresses.routes(topology, host, peer, evs, plan.encoding, plan.nic.udp_port)
    return PeerSetup(
        peer=peer,
        addresses=addresses.host_address(peer) + addresses.host_address(host),
        local_qp=_FIRST_QP + peer,
        remote_qp=_FIRST_QP + host,
        send_psn=first_psn(host, peer),
        receive_psn=first_psn(peer, host),
        routes=routes,
        config=plan.timings.get(peer),
    )
