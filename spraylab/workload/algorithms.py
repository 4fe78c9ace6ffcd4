"""Who passes which blocks of a buffer to whom, in each collective algorithm.

Ranks are positions in a group. A move waits for every earlier move that brought its source one of
its blocks, and for nothing else.
"""

from collections.abc import Iterator
from typing import NamedTuple


class Move(NamedTuple):
    """One message. `reduces` is whether the receiver adds the blocks to its own, or stores them."""

    source: int
    destination: int
    blocks: range
    reduces: bool


def _block(number: int) -> range:
    return range(number, number + 1)


def _ring(ranks: int, lag: int, reduces: bool) -> Iterator[Move]:
    for step in range(ranks - 1):
        for rank in range(ranks):
            yield Move(rank, (rank + 1) % ranks, _block((rank - step - lag) % ranks), reduces)


def ring_reduce_scatter(ranks: int) -> Iterator[Move]:
    """Rank i ends with the sum of block i."""
    return _ring(ranks, 1, reduces=True)


def ring_all_gather(ranks: int) -> Iterator[Move]:
    """Rank i starts with block i, and each passes on what it has just received."""
    return _ring(ranks, 0, reduces=False)


def ring_all_reduce(ranks: int) -> Iterator[Move]:
    """A reduce-scatter and then an all-gather, in 2(n - 1) steps for n ranks."""
    yield from ring_reduce_scatter(ranks)
    yield from ring_all_gather(ranks)


def chain_broadcast(ranks: int) -> Iterator[Move]:
    """The buffer goes from rank 0 through each of the others in turn."""
    return (Move(rank, rank + 1, _block(0), False) for rank in range(ranks - 1))


def chain_reduce(ranks: int) -> Iterator[Move]:
    """The sum grows from rank 1 through each of the others, and ends at rank 0."""
    return (Move(rank, (rank + 1) % ranks, _block(0), True) for rank in range(1, ranks))


def double_tree(ranks: int) -> list[list[tuple[int, int]]]:
    """NCCL's two trees, as each child with its parent. Most ranks are a leaf in one of them."""
    second = [(rank + 1) % ranks if ranks % 2 else ranks - 1 - rank for rank in range(ranks)]
    # The lower a rank's lowest set bit, the nearer it is to the leaves.
    edges = [(rank, _parent(rank, ranks)) for rank in sorted(range(1, ranks), key=lambda r: r & -r)]
    return [edges, [(second[child], second[parent]) for child, parent in edges]]


def double_tree_all_reduce(ranks: int) -> Iterator[Move]:
    """Each of the two trees has half the data."""
    for tree, edges in enumerate(double_tree(ranks)):
        yield from (Move(child, parent, _block(tree), True) for child, parent in edges)
        yield from (Move(parent, child, _block(tree), False) for child, parent in reversed(edges))


def _parent(rank: int, ranks: int) -> int:
    bit = rank & -rank
    parent = rank ^ bit | bit << 1
    return parent if parent < ranks else rank ^ bit


def power_of_two(ranks: int) -> int:
    """The largest that is at most `ranks`."""
    return 1 << ranks.bit_length() - 1


def halving_doubling_all_reduce(ranks: int) -> Iterator[Move]:
    """Ranks beyond a power of two hand their buffer to a partner first, and get the sum last."""
    core = power_of_two(ranks)
    whole = range(core)
    halvings = []
    kept = [whole] * core
    for distance in (1 << bit for bit in range(core.bit_length() - 1)):
        half = len(kept[0]) // 2
        kept = [own[half:] if rank & distance else own[:half] for rank, own in enumerate(kept)]
        halvings += [Move(rank ^ distance, rank, kept[rank], True) for rank in whole]
    gathering = [Move(rank, rank - core, whole, True) for rank in range(core, ranks)] + halvings
    yield from gathering
    yield from (Move(m.destination, m.source, m.blocks, False) for m in reversed(gathering))
