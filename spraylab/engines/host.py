"""One host: a rank on a NIC. Every engine drives this same class."""

import random
from collections.abc import Callable, Sequence
from dataclasses import dataclass

from spraylab.fabric import addresses
from spraylab.fabric.region import Denial
from spraylab.fabric.topology import Topology
from spraylab.nic.config import NicConfig, PeerSetup, Policies, Route
from spraylab.nic.connection import MrcConnection
from spraylab.nic.nic import Connection, Nic, Services
from spraylab.nic.roce.connection import RoceConnection
from spraylab.values.records import HostLog
from spraylab.values.time import NEVER, picoseconds
from spraylab.wire.frames import PSN_MASK
from spraylab.wire.framing import Encoding, Transport
from spraylab.workload.payload import CheckedMemory
from spraylab.workload.program import Program
from spraylab.workload.rank import Condition, Rank
from spraylab.workload.scale_up import Copy

_FIRST_QP = 0x100
TRANSPORTS: dict[Transport, Callable[[PeerSetup, Services], Connection]] = {
    "mrc": MrcConnection,
    "roce": RoceConnection,
}


@dataclass(frozen=True)
class HostPlan:
    """All that a host is told. It holds nothing about faults."""

    host: int
    program: Program
    topology: Topology
    nic: NicConfig
    transport: Transport
    policies: Policies
    encoding: Encoding
    paths: int
    start_psn: int | None
    carrier_delay: float
    denials: Sequence[Denial]
    packet_log: bool
    # For each port, how many bytes of each frame to capture.
    snaps: Sequence[int]
    seed: int


class Host:
    def __init__(self, plan: HostPlan) -> None:
        self._plan = plan
        self.log = HostLog(plan.topology.planes, plan.packet_log, plan.snaps)
        memory = self._memory = CheckedMemory(plan.seed, plan.host, self.log.counters)
        rng = random.Random(f"{plan.seed} nic {plan.host}")
        self.nic = Nic(plan.nic, TRANSPORTS[plan.transport], plan.policies, memory, rng, self.log)
        self._peers: set[int] = set()
        self.rank = Rank(
            plan.host,
            topology=plan.topology,
            seed=plan.seed,
            nic=self.nic,
            memory=memory,
            log=self.log,
        )
        # What the rank has sent to the other GPUs of its node, for the engine to take away.
        self.copies = self.rank.link.outbox
        self._ports_ready_at: dict[int, int] = {}
        edges = {
            picoseconds(time) for denial in plan.denials for time in (denial.start, denial.end)
        }
        self._denial_changes = sorted(edges, reverse=True)
        # When a port or a denial next needs attention.
        self._chores_at = min(edges, default=NEVER)
        self.deadline = 0
        self.take(plan.program, 0)

    def take(self, program: Program, now: int) -> None:
        """A later program must begin with all of the one before it."""
        for peer in sorted(program.peers - self._peers):
            self.nic.connect(peer_setup(self._plan, peer), now)
        self._peers = program.peers
        self.rank.take(program, now)
        self.deadline = min(self.deadline, now)
        self.ended = False

    def set_carrier(self, port: int, up: bool, now: int) -> None:
        """A port that has regained carrier is used once it has held it for a moment."""
        if up:
            self._ports_ready_at[port] = now + picoseconds(self._plan.carrier_delay)
            self._chores_at = now
        else:
            self._ports_ready_at.pop(port, None)
            self.nic.set_carrier(port, False, now)

    def set_condition(self, condition: Condition, now: int) -> None:
        self.rank.set_condition(condition, now)
        self.deadline = min(self.deadline, max(0, now))

    def receive(self, frame: bytes, port: int, now: int) -> bool:
        """Returns False if the frame changed nothing that `advance` needs to see."""
        return self.nic.receive(frame, port, now) or bool(self._memory.ready)

    def expect(self, copy: Copy) -> None:
        self.rank.expect(copy)
        self.deadline = min(self.deadline, copy.arrival)

    def advance(self, now: int) -> list[tuple[int, bytes]]:
        """Call at `deadline` and after every input. Returns the frames that start now."""
        nic, rank = self.nic, self.rank
        if now >= self._chores_at:
            self._chores_at = min(self._settle_ports(now), self._obey_denials(now))
        if nic.completions or self._memory.ready or now >= rank.deadline:
            rank.advance(now)
            self.ended = rank.finished or rank.failure is not None
        if rank.condition.nic_stalled:
            self.deadline = min(rank.deadline, self._chores_at)
            return []
        frames = nic.transmit(now)
        deadline = min(nic.deadline, rank.deadline, self._chores_at)
        self.deadline = now if deadline < now or nic.completions else deadline
        return frames

    def _settle_ports(self, now: int) -> int:
        for port, ready_at in list(self._ports_ready_at.items()):
            if now >= ready_at:
                del self._ports_ready_at[port]
                self.nic.set_carrier(port, True, now)
        return min(self._ports_ready_at.values(), default=NEVER)

    def _obey_denials(self, now: int) -> int:
        plan, changes = self._plan, self._denial_changes
        if changes and changes[-1] <= now:
            while changes and changes[-1] <= now:
                changes.pop()
            regions = [
                denial.region
                for denial in plan.denials
                if picoseconds(denial.start) <= now < picoseconds(denial.end)
            ]
            for peer in sorted(self._peers):
                evs = _evs(plan, peer)
                paths = {
                    ev: addresses.known_path(plan.topology, plan.host, peer, ev, plan.encoding)
                    for ev in evs
                }
                denied = {
                    ev for ev in evs if any(r.first_hop(paths[ev]) is not None for r in regions)
                }
                self.nic.set_denied(peer, denied, now)
        return changes[-1] if changes else NEVER


def _evs(plan: HostPlan, peer: int) -> list[int]:
    draw = addresses.draw_source_ports if plan.encoding == "ip" else addresses.draw_evs
    return draw(plan.topology, plan.host, peer, plan.paths, plan.seed)


def peer_setup(plan: HostPlan, peer: int) -> PeerSetup:
    """Connection set-up is out of band: both ends work out the same values from the seed."""
    host, topology = plan.host, plan.topology

    def first_psn(source: int, destination: int) -> int:
        drawn = random.Random(f"{plan.seed} psn {source} {destination}").randint(0, PSN_MASK)
        return drawn if plan.start_psn is None else plan.start_psn

    routes = [
        Route(
            ev,
            addresses.split_ev(ev)[0],
            addresses.envelope(topology, host, peer, ev, plan.encoding, plan.nic.udp_port),
        )
        for ev in _evs(plan, peer)
    ]
    return PeerSetup(
        peer=peer,
        addresses=addresses.host_address(peer) + addresses.host_address(host),
        local_qp=_FIRST_QP + peer,
        remote_qp=_FIRST_QP + host,
        send_psn=first_psn(host, peer),
        receive_psn=first_psn(peer, host),
        routes=routes,
    )
