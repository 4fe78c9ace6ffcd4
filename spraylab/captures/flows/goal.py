"""GOAL schedules, of LogGOPSim and ATLAHS: each rank's sends, receives and compute, as a graph."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence

from spraylab.base.errors import counted
from spraylab.captures.flows.goal_matching import match_receives
from spraylab.captures.flows.goal_statements import ANY, Schedule, Task, declared_ranks, statements
from spraylab.captures.model import Flows, Hints
from spraylab.formats.source import Source, first_few, only_source
from spraylab.workload.order import topological_order
from spraylab.workload.work import LocalWork, Transfer

# Copying more waits than this to all that follow could take quadratic memory.
_MOST_TO_COPY = 4


def recognises(source: Source) -> bool:
    """Whether its first statement is `num_ranks N`."""
    if "num_ranks" not in source.text_head:
        return False
    _, first = next(statements(enumerate(source.text_head.splitlines())), (0, ""))
    return declared_ranks(first) is not None


def read(sources: Sequence[Source], hints: Hints) -> Flows:
    """The sends in the file's order, and then the empty transfers that compute, or join waits."""
    source = only_source(sources, "a GOAL schedule")
    schedule = Schedule(source)
    tasks = schedule.tasks
    if not (sends := [task for task in tasks if task.kind == "send"]):
        raise source.error("it has no send; is it truncated?")
    for send in sends:
        if send.peer not in schedule.blocks:
            raise source.error(
                f"{send} goes to rank {send.peer}, which has no block; is the file truncated?",
                send.line,
            )
    matches = match_receives(source, tasks)
    kinds = Counter(task.kind for task in tasks)
    return Flows(
        ranks=schedule.ranks,
        transfers=_Transfers(tasks, matches, _events_in_order(source, tasks, matches)).made,
        count=len(sends),
        assumed=tuple(_assumptions(schedule, kinds)),
        details={
            "sends": len(sends),
            "receives": kinds["recv"],
            "bytes": sum(send.amount for send in sends),
            "dependencies": schedule.dependencies,
            "calcs": kinds["calc"],
        },
    )


def _events_in_order(
    source: Source, tasks: Sequence[Task], matches: Mapping[int, int]
) -> list[int]:
    """Event 2n is the start of task n, and 2n + 1 its end."""
    parents: dict[int, list[int]] = {}
    for at, task in enumerate(tasks):
        parents[2 * at] = _awaited(task)
        parents[2 * at + 1] = [2 * at, 2 * matches[at]] if at in matches else [2 * at]
    order = topological_order(parents, lambda _: 0)
    if not (stuck := parents.keys() - order):
        return order
    # Going back from any event that is stuck leads into a cycle.
    event, path = min(stuck), dict[int, int]()
    while event not in path:
        path[event] = len(path)
        event = next(parent for parent in parents[event] if parent in stuck)
    cycle = [tasks[at] for at in dict.fromkeys(e // 2 for e in list(path)[path[event] :])]
    raise source.error(f"these wait for each other in a cycle: {first_few(cycle)}", cycle[0].line)


def _awaited(task: Task) -> list[int]:
    return [2 * at + 1 for at in task.requires] + [2 * at for at in task.irequires]


class _Transfers:
    """Most events are no transfer of their own: what waits for one takes over its waits."""

    def __init__(self, tasks: Sequence[Task], matches: Mapping[int, int], order: list[int]) -> None:
        sends = [at for at, task in enumerate(tasks) if task.kind == "send"]
        positions = {at: position for position, at in enumerate(sends)}
        self.made = [Transfer(tasks[at].rank, tasks[at].peer, tasks[at].amount) for at in sends]
        awaited = {event for task in tasks for event in _awaited(task)}
        waits: dict[int, tuple[int, ...]] = {}
        for event in order:
            at, is_end = divmod(event, 2)
            task = tasks[at]
            if not is_end:
                own = tuple(sorted({p for parent in _awaited(task) for p in waits[parent]}))
            elif task.kind == "send":
                size = 0 if task.peer == task.rank else task.amount
                self.made[positions[at]] = Transfer(task.rank, task.peer, size, waits[event - 1])
                own = (positions[at],)
            elif task.kind == "recv":
                own = (*waits[event - 1], positions[matches[at]])
            elif task.amount:
                work = LocalWork(task.amount / 1000, is_compute=True)
                own = self._local(task.rank, waits[event - 1], work)
            else:
                own = waits[event - 1]
            if len(own) > _MOST_TO_COPY and event in awaited:
                own = self._local(task.rank, own, None)
            waits[event] = own

    def _local(self, rank: int, after: tuple[int, ...], work: LocalWork | None) -> tuple[int]:
        self.made.append(Transfer(rank, rank, 0, after, step=work))
        return (len(self.made) - 1,)


def _assumptions(schedule: Schedule, kinds: Counter[str]) -> Iterator[str]:
    yield "a send does not wait for its receive to be posted, and ends when it is acknowledged"
    if any(task.kind == "recv" and ANY in (task.peer, task.tag) for task in schedule.tasks):
        yield "a receive from any rank or tag takes the file's first spare send, whichever arrives"
    if kinds["calc"]:
        yield "`calc` times are nanoseconds"
    if schedule.names_units:
        yield "`cpu` and `nic` are ignored"
    if spare := kinds["send"] - kinds["recv"]:
        yield f"what no rank receives is sent all the same ({counted(spare, 'send')})"
    if idle := schedule.ranks - len(schedule.blocks):
        yield f"ranks without a block do nothing ({counted(idle, 'rank')})"
    if any(task.kind == "send" and task.peer == task.rank for task in schedule.tasks):
        yield "a rank's sends to itself carry no bytes"
