import random
from collections import Counter

import pytest

from spraylab.workload import experts, moe

CHOICES = [(0, 2), (2, 3), (3, 2), (2, 1)]
OWNERS = [0, 0, 1, 1]


@pytest.mark.parametrize(("once_a_rank", "row"), [(False, [1, 3]), (True, [1, 2])])
def test_a_token_goes_once_to_each_expert_or_to_each_rank(once_a_rank, row):
    copies = moe.routed_copies(moe.deal(CHOICES, 2, in_blocks=True), OWNERS, once_a_rank)
    assert copies == [row, row]


def test_tokens_are_dealt_in_blocks_or_in_turn():
    def copies(in_blocks):
        choices = [(0,), (0,), (3,), (3,)]
        return moe.routed_copies(moe.deal(choices, 2, in_blocks), OWNERS, once_a_rank=False)

    assert (copies(True), copies(False)) == ([[2, 0], [0, 2]], [[1, 1], [1, 1]])


def test_a_layer_is_an_uneven_dispatch_and_its_transpose():
    dispatch, combine = moe.layer_phases(1, [[1, 3], [1, 3]], out=10, back=20)
    assert [transfer[:3] for transfer in dispatch.transfers()] == [(0, 1, 30), (1, 0, 10)]
    assert [transfer[:3] for transfer in combine.transfers()] == [(0, 1, 20), (1, 0, 60)]


def test_a_load_table_is_shared_evenly_among_senders():
    copies = moe.spread_copies([0.5, 0.2, 0.2, 0.1], 101, OWNERS, 2)
    assert copies == [[36, 15], [35, 15]]


def rank_loads(loads, owners):
    totals = Counter()
    for load, owner in zip(loads, owners, strict=True):
        totals[owner] += load
    return totals


def test_balancing_parts_hot_experts_and_keeps_each_ranks_count():
    rng = random.Random(1)
    loads = sorted(rng.paretovariate(2) for _ in range(64))
    owners = experts.balanced(loads, [0] * 4 + [1] * 4)
    assert Counter(owners) == dict.fromkeys(range(8), 8)
    # Whoever has the hottest expert must have seven more.
    assert max(rank_loads(loads, owners).values()) == pytest.approx(loads[-1] + sum(loads[:7]))
    assert max(rank_loads(loads, experts.in_blocks(64, 8)).values()) > 2 * sum(loads) / 8


def test_the_two_hottest_experts_go_under_different_leaves():
    leaves = ["a", "a", "b", "b"]
    owners = experts.balanced([9, 8, 1, 1], leaves)
    assert leaves[owners[0]] != leaves[owners[1]]
