import random
from collections import Counter

import pytest

from spraylab.workload import collectives
from spraylab.workload.work import Call

RANKS = [2, 3, 4, 5, 6, 7, 8, 11, 16, 21]
ALGORITHMS = ["ring", "tree", "halving-doubling"]


def play(transfers, buffers, seed):
    """Runs transfers in a random order that obeys only their dependencies.

    Each byte of a buffer counts the contributions that it holds. Returns how often each byte of
    each rank was overwritten.
    """
    rng, in_flight, delivered = random.Random(seed), {}, set()
    unsent, overwritten = set(range(len(transfers))), Counter()
    while unsent or in_flight:
        ready = [n for n in sorted(unsent) if delivered.issuperset(transfers[n].after)]
        number = rng.choice(ready + sorted(in_flight))
        source, destination, size, after, *_ = transfers[number]
        offset, reduces = transfers[number].offset, transfers[number].reduces
        if number in unsent:
            assert all(transfers[n].destination == source for n in after)
            unsent.remove(number)
            in_flight[number] = buffers[source][offset : offset + size]
            continue
        for place, value in enumerate(in_flight.pop(number), offset):
            buffers[destination][place] = buffers[destination][place] + value if reduces else value
            overwritten[destination, place] += not reduces
        delivered.add(number)
    return +overwritten


def contributions(group, size):
    return {rank: [Counter([(rank, place)]) for place in range(size)] for rank in group}


def total(group, places):
    return [Counter((rank, place) for rank in group) for place in places]


def checked(call, algorithm="ring", chunk=2):
    transfers = list(collectives.transfers(call, algorithm, chunk))
    assert len(transfers) == collectives.message_count(call, algorithm, chunk)
    assert sum(transfer.size for transfer in transfers) == collectives.moved_bytes(call)
    return transfers


def scattered_group(ranks):
    return random.Random(ranks).sample(range(100), ranks)


@pytest.mark.parametrize("algorithm", ALGORITHMS)
@pytest.mark.parametrize("size", [1, 29])
def test_all_reduce_sums_every_contribution_exactly_once(algorithm, size):
    for ranks in RANKS:
        group = scattered_group(ranks)
        buffers = contributions(group, size)
        play(checked(Call("all_reduce", group, size), algorithm, chunk=3), buffers, ranks)
        assert all(buffers[rank] == total(group, range(size)) for rank in group)


def test_reduce_scatter_leaves_each_rank_the_sum_of_its_own_block():
    for ranks in RANKS[:8]:
        group = scattered_group(ranks)
        buffers = contributions(group, 3 * ranks)
        play(checked(Call("reduce_scatter", group, 3 * ranks)), buffers, ranks)
        for position, rank in enumerate(group):
            own = range(3 * position, 3 * position + 3)
            assert [buffers[rank][place] for place in own] == total(group, own)


def test_all_gather_delivers_every_share_exactly_once():
    for ranks in RANKS[:8]:
        group = scattered_group(ranks)
        buffers = contributions(group, 3 * ranks)
        overwritten = play(checked(Call("all_gather", group, 3)), buffers, ranks)
        shares = [Counter([(group[place // 3], place)]) for place in range(3 * ranks)]
        assert all(buffers[rank] == shares for rank in group)
        assert list(overwritten.values()) == [1] * 3 * ranks * (ranks - 1)


def test_broadcast_and_reduce_work_from_any_root():
    for ranks in RANKS:
        group, root = scattered_group(ranks), ranks // 2
        buffers = contributions(group, 5)
        overwritten = play(checked(Call("broadcast", group, 5, root)), buffers, ranks)
        assert all(buffers[rank] == total([group[root]], range(5)) for rank in group)
        assert list(overwritten.values()) == [1] * 5 * (ranks - 1)
        buffers = contributions(group, 5)
        play(checked(Call("reduce", group, 5, root)), buffers, ranks)
        assert buffers[group[root]] == total(group, range(5))


@pytest.mark.parametrize(
    ("call", "expected"),
    [
        (
            Call("all_to_all", [7, 5, 9], 0, matrix=[[1, 2, 0], [4, 5, 6], [7, 8, 9]]),
            [(5, 7, 4), (5, 9, 6), (7, 5, 2), (7, 9, 0), (9, 5, 8), (9, 7, 7)],
        ),
        (Call("all_to_all", [7, 5], 9), [(5, 7, 5), (7, 5, 4)]),
        (Call("send", [7, 5], 9), [(7, 5, 9)]),
        (Call("gather", [7, 5, 9], 4, root=1), [(7, 5, 4), (9, 5, 4)]),
        (Call("scatter", [7, 5, 9], 10, root=1), [(5, 7, 4), (5, 9, 3)]),
    ],
)
def test_direct_collectives_deliver_each_share_once(call, expected):
    assert sorted(transfer[:3] for transfer in checked(call)) == expected


@pytest.mark.parametrize(
    ("algorithm", "steps", "busiest"),
    [("ring", 510, 2 * 255 / 256), ("tree", 16, 2), ("halving-doubling", 16, 2 * 255 / 256)],
)
def test_steps_and_bytes_for_256_ranks(algorithm, steps, busiest):
    call, sent = Call("all_reduce", range(256), 2**20), Counter()
    for transfer in collectives.transfers(call, algorithm):
        sent[transfer.source] += transfer.size
    assert collectives.steps(call, algorithm) == steps
    assert max(sent.values()) == busiest * 2**20


@pytest.mark.parametrize(
    ("pattern", "array", "factor", "steps"),
    [
        ("all-reduce", 1, 2 * 3 / 4, 6),
        ("all-gather", 4, 3 / 4, 3),
        ("reduce-scatter", 1, 3 / 4, 3),
        ("all-to-all", 1, 3 / 4, 1),
        ("broadcast", 1, 1, 3),
        ("send", 1, 1, 1),
    ],
)
def test_bandwidths_are_those_of_nccl_tests(simulate, pattern, array, factor, steps):
    summary = simulate(topology={"hosts": 4}, traffic={"pattern": pattern, "size": 80_000}).summary
    [phase] = summary["phases"]
    algbw = array * 80_000 / summary["completion_us"] / 1e3
    assert phase["steps"] == steps
    assert phase["algbw_gbytes_s"] == pytest.approx(algbw, abs=1e-3)
    assert phase["busbw_gbytes_s"] == pytest.approx(algbw * factor, abs=1e-3)
    assert phase["busbw_gbytes_s"] < 12.5


def test_chunks_let_a_broadcast_use_every_link_of_its_chain_at_once(simulate):
    def time(chunk):
        traffic = {"pattern": "broadcast", "size": "400kB", "chunk": chunk}
        return simulate(topology={"hosts": 5}, traffic=traffic).summary["completion_us"]

    wire_time = 400_000 / 12_500
    assert time("400kB") > 4 * wire_time
    assert time("16KiB") < 2 * wire_time
