"""Kernels, run with no fabric: every message arrives at once, and carries real values."""

import random
from collections import Counter, deque

import numpy as np
import pytest

from spraylab.scenario.costs import CostsSpec
from spraylab.workload import collectives
from spraylab.workload.deepep import deepep_calls
from spraylab.workload.experts import in_blocks
from spraylab.workload.kernels import tuning
from spraylab.workload.kernels.choice import kernel_for
from spraylab.workload.kernels.kernel import Fork, Site, Wait, Write
from spraylab.workload.kernels.pairs import node_order
from spraylab.workload.routing import draw_choices
from spraylab.workload.work import Call, Tuning

MIB = 2**20


def site(*sizes, rate=50e3, **costs):
    nodes = tuple(node for node, size in enumerate(sizes) for _ in range(size))
    rails = tuple(rail for size in sizes for rail in range(size))
    return Site(nodes, rails, rate, 450e3, CostsSpec(**costs).build(False))


def execute(kernel, buffers=None, absent=None):
    """Returns every write as (source, write), and how many threads never ended."""
    ready = deque((r, kernel.main(r)) for r in range(kernel.ranks) if r != absent)
    arrived, blocked, writes = {}, {}, []

    def take(rank, key):
        write, values = arrived.pop(key)
        if values is not None:
            place = buffers[rank][write.offset : write.offset + len(values)]
            place[:] = place + values if write.reduces else values

    while ready:
        rank, thread = ready.popleft()
        for step in thread:
            if isinstance(step, Fork):
                ready.extend((rank, other) for other in step.threads)
            elif isinstance(step, Wait):
                if (key := (step.peer, rank, step.number)) not in arrived:
                    assert key not in blocked
                    blocked[key] = thread
                    break
                take(rank, key)
            elif isinstance(step, Write):
                key, end = (rank, step.peer, step.number), step.offset + step.size - step.flags
                assert step.peer != rank
                writes.append((rank, step))
                arrived[key] = step, buffers and buffers[rank][step.offset : end].copy()
                if key in blocked:
                    take(step.peer, key)
                    ready.append((step.peer, blocked.pop(key)))
    assert len({(rank, own.peer, own.number) for rank, own in writes}) == len(writes)
    assert absent is not None or not (arrived or blocked)
    return writes


def payload(writes, keep=lambda rank, write: True):
    return sum(own.size - own.flags for rank, own in writes if keep(rank, own))


SHAPES = [(2,), (4,), (1, 1, 1), (2, 2, 2), (4, 4), (3, 3, 3, 3, 3), (3, 1, 2)]


@pytest.mark.parametrize("protocol", tuning.PROTOCOLS)
@pytest.mark.parametrize("algorithm", ["ring", "tree"])
@pytest.mark.parametrize("shape", SHAPES, ids=str)
def test_an_all_reduce_sums_every_element_once(shape, algorithm, protocol):
    where = site(*shape)
    ranks, rng = len(where.nodes), np.random.default_rng(1)
    for size in (0, 5, 1_300_003):
        call = Call("all_reduce", range(ranks), size, tuning=Tuning(algorithm, protocol, 3))
        buffers = [rng.integers(0, 255, size, np.uint8) for _ in range(ranks)]
        total = sum(buffers)
        writes = execute(kernel_for(call, where, True), buffers)
        assert all((own == total).all() for own in buffers)
        assert payload(writes) == collectives.moved_bytes(call)


@pytest.mark.parametrize("kind", ["all_gather", "reduce_scatter", "broadcast", "reduce"])
@pytest.mark.parametrize("shape", SHAPES, ids=str)
def test_the_other_rings_leave_each_rank_what_it_should_have(shape, kind):
    where = site(*shape)
    ranks, block = len(where.nodes), 70_001
    call = Call(kind, range(ranks), block * (1 if kind == "all_gather" else ranks), root=1)
    before = np.random.default_rng(1).integers(0, 255, (ranks, ranks, block), np.uint8)
    after, own, total = before.copy(), np.arange(ranks), before.sum(axis=0, dtype=np.uint8)
    execute(kernel_for(call, where, True), [row.reshape(-1) for row in after])
    found, wanted = {
        "all_gather": (after, before[own, own]),
        "reduce_scatter": (after[own, own], total),
        "broadcast": (after, before[1]),
        "reduce": (after[1], total),
    }[kind]
    assert (found == wanted).all()


@pytest.mark.parametrize("nodes", [2, 3, 4])
@pytest.mark.parametrize("algorithm", ["ring", "tree"])
def test_every_nic_carries_an_equal_share_on_its_own_rail(algorithm, nodes):
    where, size = site(*[8] * nodes), 64 * MIB
    call = Call("all_reduce", range(8 * nodes), size, tuning=Tuning(algorithm, "simple"))
    kernel = kernel_for(call, where, True)
    sent = Counter()
    for rank, write in execute(kernel):
        if where.nodes[rank] != where.nodes[write.peer]:
            assert where.rails[rank] == where.rails[write.peer]
            sent[rank] += write.size
    assert (kernel.tuning.channels, len(sent)) == (16, 8 * nodes)
    assert [sent[rank] for rank in range(8)] == pytest.approx([sent[0]] * 8, rel=1e-4)
    if algorithm == "ring":
        assert sent[0] == pytest.approx(2 * size * (1 - 1 / (8 * nodes)) / 8, rel=1e-4)


@pytest.mark.parametrize(("protocol", "ratio"), [("ll", 2), ("ll128", 128 / 120), ("simple", 1)])
def test_flags_add_to_the_bytes_on_the_wire(protocol, ratio):
    call = Call("all_reduce", range(4), 4 * MIB, tuning=Tuning("ring", protocol))
    writes = execute(kernel_for(call, site(2, 2), True))
    assert sum(own.size for _, own in writes) / payload(writes) == pytest.approx(ratio, rel=1e-3)


@pytest.mark.parametrize(
    ("protocol", "slot", "buffer"),
    [("ll", 2**16, 2**19), ("ll128", 614_400, 4_915_200), ("simple", 2**19, 4 * MIB)],
)
def test_a_sender_gets_no_further_than_one_buffer_ahead(protocol, slot, buffer):
    call = Call("broadcast", range(2), 64 * MIB, tuning=Tuning(None, protocol, 1))
    sizes = [own.size for _, own in execute(kernel_for(call, site(1, 1), True), absent=1)]
    assert (set(sizes), sum(sizes)) == ({slot}, buffer)


def test_the_choice_moves_from_latency_to_bandwidth_as_the_size_grows():
    def choice(size, **costs):
        return tuning.choose(Call("all_reduce", range(64), size), site(*[8] * 8, **costs), Tuning())

    assert choice(8) == ("tree", "ll", 1)
    assert choice(16_384) == ("tree", "ll", 4)
    assert choice(8 * MIB) == ("tree", "ll128", 16)
    assert choice(8 * MIB, ll128=False).protocol == "simple"
    assert choice(4096 * MIB) == ("ring", "simple", 16)


def test_channels_fill_the_nics():
    sites = site(8, 8), site(8, 8, rate=100e3), site(4, 4, rate=25e3), site(1, 1)
    assert list(map(tuning.channels_of, sites)) == [16, 32, 8, 4]


def test_nodes_are_visited_in_the_order_of_the_triangular_numbers():
    assert node_order(8) == [0, 1, 3, 6, 2, 7, 5, 4]
    assert node_order(5) == [0, 1, 3, 2, 4]


@pytest.mark.parametrize("pxn", [True, False])
@pytest.mark.parametrize("shape", [*SHAPES, (2,) * 19], ids=str)
def test_an_uneven_all_to_all_brings_each_rank_its_bytes(shape, pxn):
    where, rng = site(*shape), random.Random(1)
    ranks = range(len(where.nodes))
    matrix = [[rng.choice([0, 9, 70_000, 1_500_000]) for _ in ranks] for _ in ranks]
    writes = execute(kernel_for(Call("all_to_all", ranks, 0, matrix=matrix), where, pxn))
    gained, crossed = Counter(), Counter()
    for rank, write in writes:
        gained.update({write.peer: write.size - write.flags, rank: write.flags - write.size})
        if where.nodes[rank] != where.nodes[write.peer]:
            crossed[write.peer] += write.size
            assert where.rails[rank] == where.rails[write.peer] or not pxn or len(set(shape)) > 1
    for rank in ranks:
        column = [row[rank] for row in matrix]
        assert gained[rank] == sum(column) - sum(matrix[rank])
        assert crossed[rank] == sum(column[r] for r in ranks if where.nodes[r] != where.nodes[rank])


@pytest.mark.parametrize("kind", ["send", "gather", "scatter"])
def test_calls_with_one_sender_or_receiver(kind):
    where = site(1, 1) if kind == "send" else site(2, 2)
    call = Call(kind, range(len(where.nodes)), 3_000_001, root=int(kind != "send"))
    assert payload(execute(kernel_for(call, where, False))) == collectives.moved_bytes(call)


def routed(mode, where, tokens):
    ranks = len(where.nodes)
    choices = draw_choices(tokens * ranks, 48, 8, random.Random(1))
    owners = np.array(in_blocks(48, ranks))
    batches = [choices[rank::ranks] for rank in range(ranks)]
    calls = deepep_calls(mode, batches, list(owners), 7392, 14_336)
    return [owners[batch] for batch in batches], [
        execute(kernel_for(c, where, True)) for c in calls
    ]


@pytest.mark.parametrize("shape", [(4, 4, 4), (1, 1, 1), (4,), (3, 1, 2)], ids=str)
def test_the_normal_mode_sends_a_token_once_to_each_node_and_retraces_its_path(shape):
    where = site(*shape)
    targets, (there, back) = routed("normal", where, 1700)
    copies = sum(
        len({where.nodes[to] for to in token} - {where.nodes[rank]})
        for rank, batch in enumerate(targets)
        for token in batch
    )

    def is_remote(rank, write):
        return where.nodes[rank] != where.nodes[write.peer]

    assert (payload(there, is_remote), payload(back, is_remote)) == (copies * 7472, copies * 14_384)
    paths = [Counter(), Counter()]
    for rank, write in there:
        paths[0][rank, write.peer] += (write.size - write.flags) / 7472
    for rank, write in back:
        paths[1][write.peer, rank] += write.size / 14_384
    assert +paths[0] == +paths[1]
    if len(set(shape)) == 1:
        assert all(where.rails[r] == where.rails[w.peer] for r, w in there if is_remote(r, w))


def test_the_low_latency_mode_writes_each_copy_and_then_a_flag_for_each_expert():
    targets, (there, back) = routed("low-latency", site(4, 4, 4), 16)
    copies = int((targets[0] == 5).sum())
    assert [w.size for rank, w in there if (rank, w.peer) == (0, 5)] == [7408] * copies + [4] * 4
    assert [w.size for rank, w in back if (rank, w.peer) == (5, 0)] == [14_336] * copies + [4] * 4


def test_drawn_tokens_keep_to_their_groups_and_follow_the_skew():
    choices = draw_choices(4000, 64, 8, random.Random(1), groups=8, groups_a_token=4)
    assert {len(set(row)) for row in choices.tolist()} == {8}
    assert max(len(set(row)) for row in (choices // 8).tolist()) == 4
    skewed = draw_choices(4000, 64, 8, random.Random(1), skew=1.0)
    assert np.bincount(choices.ravel()).max() < 600 < 1500 < np.bincount(skewed.ravel()).max()
