"""One host: a rank on a NIC. Every engine drives this same class. Times are picoseconds."""

from spraylab.base.host_log import HostLog
from spraylab.base.primitives.randomness import Random
from spraylab.base.time import NEVER, picoseconds
from spraylab.fabric import addresses
from spraylab.fabric.region import Region
from spraylab.host.memory import CheckedMemory
from spraylab.host.plan import HostPlan, evs_to, peer_setup
from spraylab.host.rank import Condition, Rank
from spraylab.host.scale_up import Copy
from spraylab.host.stalls import Stall
from spraylab.nic.connection import Services
from spraylab.nic.nic import Nic
from spraylab.nic.transports import TRANSPORTS
from spraylab.wire.buffer import Frame
from spraylab.workload.program import RankProgram


class Host:
    """Give it frames and faults, call `advance`, and take what it sends from `nic.outbox`."""

    def __init__(self, plan: HostPlan) -> None:
        self._plan = plan
        self.log = HostLog(plan.topology.planes, plan.packet_log, plan.snaps)
        self._memory = CheckedMemory(plan.seed, plan.host, self.log.counters)
        rng = Random(f"{plan.seed} nic {plan.host}")
        services = Services(
            plan.nic, plan.policies, self._memory, rng, self.log, payload=plan.payload
        )
        self.nic = Nic(TRANSPORTS[plan.transport].connection, services)
        self._peers: set[int] = set()
        self.rank = Rank(plan, self.nic, self._memory, self.log, self._connect)
        # What the rank has sent to the other GPUs of its node, for the engine to take away.
        self.copies: list[Copy] = self.rank.link.outbox
        self._is_stalled = False
        self._ports_ready_at: dict[int, int] = {}
        self._denials = [(picoseconds(d.start), picoseconds(d.end), d.region) for d in plan.denials]
        self._denied: list[Region] = []
        edges = {time for denial in self._denials for time in denial[:2]}
        self._denial_changes: list[int] = sorted(edges, reverse=True)
        # When a port next becomes ready, or a denial begins or ends.
        self._next_change: int = min(edges, default=NEVER)
        self.deadline = 0
        # How many of the rank's jobs have finished or failed here.
        self.jobs_ended = 0
        self.take(plan.program, 0)

    def take(self, program: RankProgram, now: int) -> None:
        """Run a program, connecting to its new peers. It must begin with all of the last one."""
        for peer in sorted(program.peers - program.late_peers):
            self._connect(peer, now)
        self.rank.take(program, now)
        self.deadline = min(self.deadline, now)

    def _connect(self, peer: int, now: int) -> None:
        if peer not in self._peers:
            self._peers.add(peer)
            self.nic.connect(peer_setup(self._plan, peer), now)
            if self._denied:
                self._deny(peer, now)

    def stalls(self) -> list[Stall]:
        """Where each of its live programs stands."""
        return self.rank.live.stalls() if self.rank.live else []

    def close(self) -> None:
        """End its live programs, and any process of theirs. Take its log first."""
        if self.rank.live:
            self.rank.live.close()

    def set_carrier(self, port: int, up: bool, now: int) -> None:
        """A port that has regained carrier is used once it has held it for a moment."""
        if up:
            self._ports_ready_at[port] = now + picoseconds(self._plan.carrier_delay)
            self._next_change = now
        else:
            self._ports_ready_at.pop(port, None)
            self.nic.set_carrier(port, False, now)

    def set_condition(self, condition: Condition, now: int) -> None:
        """A fault has changed how the GPU, its software or its NIC behaves, from now on."""
        self._is_stalled = condition.nic_stalled
        self.rank.set_condition(condition, now)
        self.deadline = min(self.deadline, max(0, now))

    def receive(self, frame: Frame, port: int, now: int) -> bool:
        """Returns False if the frame changed nothing that `advance` needs to see."""
        return self.nic.receive(frame, port, now) or self._memory.ready.count > 0

    def expect(self, copy: Copy) -> None:
        """Another GPU of the node has sent a copy, which is yet to arrive."""
        self.rank.expect(copy)
        self.deadline = min(self.deadline, copy.arrival)

    def advance(self, now: int) -> None:
        """Call at `deadline` and after every input. Frames that start now are in `nic.outbox`."""
        nic, rank = self.nic, self.rank
        if now >= self._next_change:
            self._next_change = min(self._enable_ready_ports(now), self._apply_denials(now))
        if nic.completions.count or self._memory.ready.count or now >= rank.deadline:
            rank.advance(now)
            self.jobs_ended = len(rank.outcomes)
        if self._is_stalled:
            self.deadline = min(rank.deadline, self._next_change)
            return
        nic.transmit(now)
        deadline = min(nic.deadline, rank.deadline, self._next_change)
        self.deadline = now if deadline < now or nic.completions.count else deadline

    def _enable_ready_ports(self, now: int) -> int:
        for port, ready_at in list(self._ports_ready_at.items()):
            if now >= ready_at:
                del self._ports_ready_at[port]
                self.nic.set_carrier(port, True, now)
        return min(self._ports_ready_at.values(), default=NEVER)

    def _apply_denials(self, now: int) -> int:
        changes = self._denial_changes
        if changes and changes[-1] <= now:
            while changes and changes[-1] <= now:
                changes.pop()
            self._denied = [region for start, end, region in self._denials if start <= now < end]
            for peer in sorted(self._peers):
                self._deny(peer, now)
        return changes[-1] if changes else NEVER

    def _deny(self, peer: int, now: int) -> None:
        plan, denied = self._plan, set()
        for ev in evs_to(plan, peer):
            path = addresses.known_path(plan.topology, plan.host, peer, ev, plan.encoding)
            for region in self._denied:
                if region.first_hop(path) is not None:
                    denied.add(ev)
        self.nic.set_denied(peer, denied, now)
