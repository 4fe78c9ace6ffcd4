"""Lays a job out on hosts: each one's tasks, what they wait for, and their messages or kernels."""

import hashlib
from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

from spraylab.base.errors import SpraylabError
from spraylab.fabric.topology import Topology
from spraylab.formats.units import bytes_per_us
from spraylab.workload import collectives
from spraylab.workload.costs import Costs
from spraylab.workload.job import MAIN_JOB, Phase, Workload
from spraylab.workload.kernels.choice import kernel_for
from spraylab.workload.kernels.kernel import Kernel, Site
from spraylab.workload.live import MOST_CONNECTED_RANKS, MOST_LIVE_ROUNDS, LiveCall
from spraylab.workload.messages import LaterMessages, Messages, PlacedPhase
from spraylab.workload.program import OF_KERNEL, ON_DEMAND, KernelCall, RankProgram, Task
from spraylab.workload.work import Call, PhaseEntry

# Once so many messages are laid out, those of later collectives are made as the job reaches them.
MADE_AHEAD = 500_000


@dataclass
class PhaseFacts:
    """What analysis needs to know of a phase. It is stored in `run.json`."""

    name: str
    members: int
    job: str = MAIN_JOB
    bytes: int = 0
    scale_up_bytes: int = 0
    control_bytes: int = 0
    operation: str | None = None
    algorithm: str | None = None
    ranks: int | None = None
    size: int | None = None
    steps: int | None = None
    messages: int = 0
    flag_bytes: int = 0
    nccl_algorithm: str | None = None
    protocol: str | None = None
    channels: int | None = None
    recorded_us: float | None = None
    # Whether hosts take time in it, so that it starts before its first write.
    has_costs: bool = False
    # Whether its messages were decided as the run went, and so are counted afterwards.
    is_live: bool = False


class Layout:
    """The job's rank i runs on `hosts[i]`. A host with nothing to do has no program."""

    def __init__(
        self,
        workloads: Sequence[Workload],
        hosts: Sequence[int],
        topology: Topology,
        rail_forwarding: bool = False,
    ) -> None:
        self.programs: dict[int, RankProgram] = defaultdict(RankProgram)
        self.phases: list[PhaseFacts] = []
        self.live_rounds = 0
        self._live_turns: Counter[str] = Counter()
        self._topology = topology
        self._rail_forwarding = rail_forwarding
        self._next_number = self._made = 0
        # For each job and host, the tasks that no later one waits for yet.
        self._last_tasks: dict[tuple[str, int], list[int]] = {}
        # Many calls are alike, and each is looked through only once.
        self._kernels: dict[object, Kernel] = {}
        self._totals: dict[object, tuple[int, int, int, Counter[tuple[int, int]]]] = {}
        for workload in workloads:
            own = workload.hosts or hosts
            rank_hosts = [own[workload.folded(rank)] for rank in range(workload.ranks)]
            for number in range(1, workload.repeat + 1):
                suffix = f" {number}/{workload.repeat}" if workload.repeat > 1 else ""
                self._add_round(workload, rank_hosts, suffix)
            self._totals.clear()
        self.programs = dict(sorted(self.programs.items()))

    def _add_round(self, workload: Workload, hosts: Sequence[int], suffix: str) -> None:
        entries = workload.entries()
        places: dict[tuple[int, int], int] = {}
        last_phases: dict[int, int] = {}
        for position, phase in enumerate(workload.phases):
            tasks = {}
            for rank, entry in entries[position].items():
                program = self.programs[hosts[rank]]
                places[position, rank], last_phases[rank] = len(program.tasks), len(self.phases)
                tasks[rank] = Task(len(self.phases), rank, [], entry.compute, workload.align)
                program.tasks.append(tasks[rank])
                program.jobs[len(self.phases)] = workload.job
            self.phases.append(_describe(phase, phase.name + suffix, len(tasks)))
            self.phases[-1].job = workload.job
            _set_signatures(phase, tasks, workload.job, hosts)
            if phase.live:
                self._add_live(workload, phase, tasks, hosts)
            elif phase.has_kernels:
                self._add_kernels(workload, phase, tasks, hosts)
            else:
                self._add_transfers(workload, phase, tasks, hosts)
            if self._next_number >= OF_KERNEL:
                raise SpraylabError("the run has more messages than can be numbered; shorten it")
        entries.append({rank: own for rank, own in workload.endings.items() if rank in last_phases})
        for rank, entry in entries[-1].items():
            program = self.programs[hosts[rank]]
            places[len(entries) - 1, rank] = len(program.tasks)
            program.tasks.append(Task(last_phases[rank], rank, [], entry.compute, is_ending=True))
        self._link(workload, hosts, entries, places)

    def _link(
        self,
        workload: Workload,
        hosts: Sequence[int],
        entries: Sequence[Mapping[int, PhaseEntry]],
        places: Mapping[tuple[int, int], int],
    ) -> None:
        awaited: set[tuple[int, int]] = set()
        for (position, rank), place in places.items():
            task, entry = self.programs[hosts[rank]].tasks[place], entries[position][rank]
            task.after = [places[earlier, rank] for earlier in entry.after]
            task.lags = entry.lags
            awaited.update((earlier, rank) for earlier in entry.after)
            before = self._last_tasks.get((workload.job, hosts[rank]), [])
            lead = workload.compute + entry.earliest
            if not entry.after:
                task.after, task.not_before = before, workload.start
                task.compute += lead
            elif entry.earliest:
                task.lags = (*(entry.lags or [0.0] * len(entry.after)), *[lead] * len(before))
                task.after += before
                task.not_before = workload.start + lead
        ends = defaultdict(list)
        for (position, rank), place in places.items():
            if (position, rank) not in awaited:
                ends[workload.job, hosts[rank]].append(place)
        self._last_tasks |= ends

    def _add_transfers(
        self, workload: Workload, phase: Phase, tasks: Mapping[int, Task], hosts: Sequence[int]
    ) -> None:
        facts, topology, relays = self.phases[-1], self._topology, self._rail_forwarding
        costs = workload.costs if workload.charges_all and not phase.flows else None
        facts.has_costs = bool(costs and phase.calls)
        index = len(self.phases) - 1
        placed = PlacedPhase(phase, index, hosts, topology, relays, costs, self._next_number)
        if self._made >= MADE_AHEAD and workload.can_wait(phase, relays):
            self._add_later(workload.job, placed, tasks)
            return
        made = Messages(placed)
        self._next_number += made.count
        self._made += made.count
        facts.bytes, facts.scale_up_bytes = made.fabric_bytes, made.scale_up_bytes
        for rank, task in tasks.items():
            task.sends, task.receives = made.sends[rank], made.receives[rank]
        for host, own in made.relays.items():
            self.programs[host].relays += own
            self.programs[host].jobs[index] = workload.job
        for host, polled in made.polled.items():
            self.programs[host].polled |= polled
        for host, incoming in made.incoming.items():
            self.programs[host].incoming += incoming
        self._connect(made.crossing())

    def _add_later(self, job: str, placed: PlacedPhase, tasks: Mapping[int, Task]) -> None:
        phase, facts = placed.phase, self.phases[-1]
        key = phase.algorithm, phase.chunk, *((_shape(c), tuple(c.group)) for c in phase.calls)
        if key not in self._totals:
            made = Messages(placed)
            self._totals[key] = made.count, made.fabric_bytes, made.scale_up_bytes, made.crossing()
        count, facts.bytes, facts.scale_up_bytes, crossing = self._totals[key]
        later = LaterMessages(replace(placed, first_number=self._next_number | ON_DEMAND))
        self._next_number += count
        for task in tasks.values():
            task.messages = later
        self._connect(crossing, job)

    def _add_kernels(
        self, workload: Workload, phase: Phase, tasks: Mapping[int, Task], hosts: Sequence[int]
    ) -> None:
        assert workload.costs
        facts, first, most = self.phases[-1], self._next_number | ON_DEMAND | OF_KERNEL, 0
        crossing: Counter[tuple[int, int]] = Counter()
        for call in reversed(phase.calls):
            own = tuple(hosts[rank] for rank in call.group)
            site = site_of(self._topology, own, workload.costs)
            key = _shape(call), site, phase.pxn
            if key not in self._kernels:
                self._kernels[key] = kernel_for(replace(call, entries={}), site, phase.pxn)
            kernel = self._kernels[key]
            for place, rank in enumerate(call.group):
                tasks[rank].kernel = KernelCall(kernel, place, own, first)
            volumes, numbers = kernel.survey
            most = max(most, numbers)
            for (source, destination), volume in volumes.items():
                if site.nodes[source] == site.nodes[destination]:
                    facts.scale_up_bytes += volume.payload
                else:
                    facts.bytes += volume.payload
                    facts.flag_bytes += volume.flags
                    crossing[own[source], own[destination]] += volume.messages
        # The first call stands for them all.
        facts.algorithm, facts.steps, facts.has_costs = kernel.name, kernel.steps, True
        facts.nccl_algorithm, facts.protocol, facts.channels = kernel.tuning
        self._next_number += most
        self._connect(crossing, workload.job)

    def _add_live(
        self, workload: Workload, phase: Phase, tasks: Mapping[int, Task], hosts: Sequence[int]
    ) -> None:
        assert phase.live
        assert workload.costs
        if self.live_rounds == MOST_LIVE_ROUNDS:
            raise SpraylabError(f"applications can run {MOST_LIVE_ROUNDS:,} times in one run")
        call = LiveCall(
            phase.live, self.live_rounds, workload.job, self._live_turns[workload.job], hosts,
            phase.algorithm, phase.chunk, workload.costs, workload.charges_all,
        )  # fmt: skip
        self.live_rounds += 1
        self._live_turns[workload.job] += 1
        self.phases[-1].has_costs = self.phases[-1].is_live = True
        for rank, task in tasks.items():
            task.live, host = call, hosts[rank]
            # Nothing says whom it will send to.
            remote = {peer for peer in hosts if not self._topology.share_node(host, peer)}
            program = self.programs[host]
            if len(hosts) > MOST_CONNECTED_RANKS:
                program.late_peers |= remote - program.peers
            else:
                program.late_peers -= remote
            program.peers |= remote

    def _connect(self, crossing: Counter[tuple[int, int]], job: str | None = None) -> None:
        """With a `job`, the receivers are told only how many messages to expect."""
        self.phases[-1].messages = crossing.total()
        for (source, destination), count in crossing.items():
            for host, peer in ((source, destination), (destination, source)):
                self.programs[host].peers.add(peer)
                self.programs[host].late_peers.discard(peer)
            if job:
                self.programs[destination].expected[source, job] += count


def site_of(topology: Topology, hosts: Sequence[int], costs: Costs) -> Site:
    """What a library finds out about a group on these hosts."""
    numbers = dict[int, int]()
    nodes, rails = zip(*(divmod(host, topology.gpus_per_node) for host in hosts), strict=True)
    links = (topology.host_link(hosts[0], plane) for plane in range(topology.planes))
    return Site(
        tuple(numbers.setdefault(node, len(numbers)) for node in nodes),
        rails,
        bytes_per_us(sum(map(topology.rate, links))),
        bytes_per_us(topology.scale_up_rate),
        costs,
    )


def _shape(call: Call) -> object:
    """Equal for calls whose groups do the same."""
    return call.kind, call.size, call.root, id(call.matrix), call.tuning, call.tokens


def _set_signatures(
    phase: Phase, tasks: Mapping[int, Task], job: str, hosts: Sequence[int]
) -> None:
    """Give each task what its rank would pass to a collective library."""
    groups = [(call.group, _signature(call, phase)) for call in phase.calls]
    for group, signature in groups or ([(list(tasks), "flows")] if phase.flows else []):
        members = repr([job, *((rank, hosts[rank]) for rank in sorted(group))])
        name = hashlib.sha256(members.encode()).hexdigest()[:12]
        for rank in group:
            tasks[rank].communicator, tasks[rank].signature = name, signature


def _signature(call: Call, phase: Phase) -> str:
    size = "uneven" if call.matrix is not None else f"{call.size} bytes"
    return f"{call.kind} ({size}, {collectives.algorithm_name(call, phase.algorithm)})"


def _describe(phase: Phase, name: str, members: int) -> PhaseFacts:
    if not phase.calls:
        return PhaseFacts(name, members, control_bytes=phase.control_bytes)
    call = phase.calls[0]
    return PhaseFacts(
        name,
        members,
        operation=call.kind,
        algorithm=collectives.algorithm_name(call, phase.algorithm),
        ranks=len(call.group),
        size=collectives.array_bytes(call),
        steps=None if phase.has_kernels else collectives.steps(call, phase.algorithm),
        recorded_us=call.recorded,
    )
