"""Turns a call into transfers, and says what nccl-tests would count for it."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import lru_cache
from typing import Literal, NamedTuple

from spraylab.workload import algorithms
from spraylab.workload.algorithms import Move
from spraylab.workload.work import Call, Transfer

Algorithm = Literal["ring", "tree", "halving-doubling", "nccl"]
DEFAULT_CHUNK = 2**17
UNCHUNKED = 2**62


class _Method(NamedTuple):
    name: str
    moves: Callable[[int], Iterable[Move]]
    blocks: Callable[[int], int]
    # How many moves there are, without making them.
    count: Callable[[int], int]


def _halving_doubling_moves(ranks: int) -> int:
    core = algorithms.power_of_two(ranks)
    return 2 * (core * (core.bit_length() - 1) + ranks - core)


_ALL_REDUCES = {
    method.name: method
    for method in (
        _Method("ring", algorithms.ring_all_reduce, lambda n: n, lambda n: 2 * n * (n - 1)),
        _Method("tree", algorithms.double_tree_all_reduce, lambda _: 2, lambda n: 4 * (n - 1)),
        _Method(
            "halving-doubling",
            algorithms.halving_doubling_all_reduce,
            algorithms.power_of_two,
            _halving_doubling_moves,
        ),
    )
}
_RING = _Method("ring", algorithms.ring_all_gather, lambda n: n, lambda n: n * (n - 1))
_METHODS = {
    "all_gather": _RING,
    "reduce_scatter": _RING._replace(moves=algorithms.ring_reduce_scatter),
    "broadcast": _Method("chain", algorithms.chain_broadcast, lambda _: 1, lambda n: n - 1),
    "reduce": _Method("chain", algorithms.chain_reduce, lambda _: 1, lambda n: n - 1),
    "barrier": _ALL_REDUCES["halving-doubling"],
}


def _method(call: Call, algorithm: Algorithm) -> _Method | None:
    """None when the data goes straight to where it is wanted.

    NCCL has kernels instead. Until its ranks are placed, one ring stands for who talks to whom.
    """
    if call.kind == "all_reduce":
        return _ALL_REDUCES["ring" if algorithm == "nccl" else algorithm]
    return _METHODS.get(call.kind)


def algorithm_name(call: Call, algorithm: Algorithm) -> str:
    """How the call is carried out, as reports name it."""
    if call.tokens or algorithm == "nccl":
        return f"deepep-{call.tokens.mode}" if call.tokens else algorithm
    method = _method(call, algorithm)
    return method.name if method else "direct"


def array_bytes(call: Call) -> int:
    """The size that nccl-tests divides by the time. For an uneven AllToAll, the mean buffer."""
    if call.matrix is not None:
        return sum(map(sum, call.matrix)) // len(call.group)
    return call.size * (len(call.group) if call.kind in ("all_gather", "gather") else 1)


def bus_factor(operation: str, ranks: int) -> float:
    """What nccl-tests multiplies algbw by to get busbw."""
    if operation in ("broadcast", "reduce", "send"):
        return 1.0
    return (2 if operation == "all_reduce" else 1) * (ranks - 1) / ranks


def moved_bytes(call: Call) -> int:
    """The payload of all its transfers, which is the same for every algorithm."""
    if call.tokens:
        return call.tokens.copies * call.tokens.size
    if call.matrix is not None:
        return sum(sum(row) - row[own] for own, row in enumerate(call.matrix))
    ranks = len(call.group)
    if call.kind == "scatter":
        return call.size - split(call.size, ranks)[call.root]
    return {"all_reduce": 2, "all_gather": ranks}.get(call.kind, 1) * call.size * (ranks - 1)


def message_count(call: Call, algorithm: Algorithm, chunk: int) -> int:
    """How many `transfers` would make, without making them."""
    ranks, method = len(call.group), _method(call, algorithm)
    if method:
        return method.count(ranks) * _slices(call, method, chunk)
    return (ranks - 1) * (ranks if call.kind == "all_to_all" else 1)


def transfers(
    call: Call, algorithm: Algorithm = "ring", chunk: int = DEFAULT_CHUNK, first: int = 0
) -> Iterable[Transfer]:
    """`first` is the position in its phase of the first of them."""
    method = _method(call, algorithm)
    return _pipelined(call, method, chunk, first) if method else _direct(call)


def steps(call: Call, algorithm: Algorithm) -> int:
    """The longest chain of transfers, each waiting for the one before."""
    method = _method(call, algorithm)
    if method is None:
        return 1
    depths: list[int] = []
    for _, after in _schedule(method, len(call.group)):
        depths.append(1 + max((depths[earlier] for earlier in after), default=0))
    return max(depths, default=0)


def split(size: int, parts: int) -> list[int]:
    """Whole shares that add up to `size`, and differ by at most one. The larger come first."""
    return [size // parts + (part < size % parts) for part in range(parts)]


def pieces(size: int, most: int, offset: int = 0) -> Iterator[tuple[int, int]]:
    """The offset and size of each, when all but the last have `most`. There is at least one."""
    return ((offset + at, min(most, size - at)) for at in range(0, size or 1, most or 1))


def pair_bytes(call: Call, source: int, destination: int) -> int:
    """From one position in the group to another, in a call whose data goes straight there."""
    if call.matrix is not None:
        return call.matrix[source][destination]
    if call.kind in ("send", "gather"):
        return call.size * (destination == (1 if call.kind == "send" else call.root))
    share, extra = divmod(call.size, len(call.group))
    return (share + (destination < extra)) * (call.kind == "all_to_all" or source == call.root)


def _direct(call: Call) -> list[Transfer]:
    group, ranks, root = call.group, len(call.group), call.root
    others = [(root + turn) % ranks for turn in range(1, ranks)]
    pairs: Iterable[tuple[int, int]] = {
        "send": [(0, 1)],
        "gather": ((rank, root) for rank in others),
        "scatter": ((root, rank) for rank in others),
    }.get(call.kind, ((r, (r + turn) % ranks) for r in range(ranks) for turn in range(1, ranks)))
    # An empty share is still a message: nothing else tells the receiver that it need not wait.
    return [
        Transfer(group[rank], group[peer], pair_bytes(call, rank, peer)) for rank, peer in pairs
    ]


@lru_cache(maxsize=16)
def _schedule(method: _Method, ranks: int) -> Sequence[tuple[Move, tuple[int, ...]]]:
    """Each move, with the positions of those that it waits for."""
    moves = list(method.moves(ranks))
    # Either a rank receives seldom, or every move is of one block: both leave few to look through.
    by_block = all(len(move.blocks) == 1 for move in moves)
    received: dict[tuple[int, int], list[int]] = defaultdict(list)
    schedule = []
    for position, move in enumerate(moves):
        first, end = move.blocks.start, move.blocks.stop
        earlier = received[move.source, first * by_block]
        after = (n for n in earlier if moves[n].blocks.start < end and first < moves[n].blocks.stop)
        schedule.append((move, tuple(after)))
        received[move.destination, first * by_block].append(position)
    return schedule


def _slices(call: Call, method: _Method, chunk: int) -> int:
    return max(1, -(-array_bytes(call) // (method.blocks(len(call.group)) * chunk)))


def _pipelined(call: Call, method: _Method, chunk: int, first: int) -> Iterator[Transfer]:
    """The buffer is cut into slices whose blocks fit a chunk. No slice waits for another."""
    ranks, slices = len(call.group), _slices(call, method, chunk)
    group = [*call.group[call.root :], *call.group[: call.root]]
    blocks = method.blocks(ranks)
    sizes = [split(size, slices) for size in split(array_bytes(call), blocks)]
    places = [(block, part) for block in range(blocks) for part in range(slices)]
    # Where each rank owns a block, that must be in one piece; otherwise each slice must be.
    if call.kind not in ("all_gather", "reduce_scatter"):
        places.sort(key=lambda place: place[1])
    spans, end = {}, 0
    for block, part in places:
        spans[block, part] = end, (end := end + sizes[block][part])
    schedule = _schedule(method, ranks)
    for part in range(slices):
        for (source, destination, own, reduces), after in schedule:
            start, end = spans[own[0], part][0], spans[own[-1], part][1]
            waits = tuple([first + earlier for earlier in after])
            yield Transfer(
                group[source], group[destination], end - start, waits, None, 0.0, start, reduces
            )
        first += len(schedule)
