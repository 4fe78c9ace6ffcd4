"""Pairs the receives of a GOAL schedule with its sends, before anything runs."""

from collections import Counter, defaultdict, deque
from collections.abc import Sequence

from spraylab.base.grouping import grouped
from spraylab.captures.flows.goal_statements import ANY, Task
from spraylab.formats.source import Source

# The receiver, the sender and the tag.
_Envelope = tuple[int, int, int]


def match_receives(source: Source, tasks: Sequence[Task]) -> dict[int, int]:
    """For the position of each receive, that of its send. Those alike pair in the file's order."""
    sends = grouped(((t.peer, t.rank, t.tag), at) for at, t in enumerate(tasks) if t.kind == "send")
    wanted = {at: (t.rank, t.peer, t.tag) for at, t in enumerate(tasks) if t.kind == "recv"}
    if any(ANY in envelope for envelope in wanted.values()):
        wanted |= _resolve_wildcards(sends, wanted)
    queues = {envelope: iter(positions) for envelope, positions in sends.items()}
    matches = {}
    for at, envelope in wanted.items():
        if (send := next(queues.get(envelope, iter(())), None)) is None:
            task = tasks[at]
            peer = "any rank" if task.peer == ANY else f"rank {task.peer}"
            tag = "any tag" if task.tag == ANY else f"tag {task.tag}"
            raise source.error(f"{task} has no send to match it, from {peer} with {tag}", task.line)
        matches[at] = send
    return matches


def _resolve_wildcards(
    sends: dict[_Envelope, list[int]], wanted: dict[int, _Envelope]
) -> dict[int, _Envelope]:
    """Each takes the first send that no more particular receive needs."""
    needed = Counter(envelope for envelope in wanted.values() if ANY not in envelope)
    spare = sorted((at, key) for key, own in sends.items() for at in own[needed[key] :])
    offers: defaultdict[_Envelope, deque[tuple[int, _Envelope]]] = defaultdict(deque)
    for offer in spare:
        receiver, sender, tag = offer[1]
        for key in (receiver, sender, ANY), (receiver, ANY, tag), (receiver, ANY, ANY):
            offers[key].append(offer)
    taken, resolved = set(), {}
    for at in sorted(wanted, key=lambda at: wanted[at].count(ANY)):
        queue = offers.get(wanted[at], deque())
        while queue and at not in resolved:
            send, envelope = queue.popleft()
            if send not in taken:
                taken.add(send)
                resolved[at] = envelope
    return resolved
