from dataclasses import replace

import pytest
from trace_samples import fields, says

from spraylab.captures.matching.calls import match_calls
from spraylab.captures.model import Operation, Trace
from spraylab.captures.traces.dependencies import in_order
from spraylab.workload.work import PhaseEntry

REDUCE = Operation("all_reduce", 8)


def match(*of_ranks, ranks=None, steps=None):
    """Each rank makes its calls in order; None stands for a rank without a file."""
    operations = {rank: in_order(ops) for rank, ops in enumerate(of_ranks) if ops is not None}
    trace = Trace(format="test", ranks=ranks, operations=operations)
    return match_calls(trace, ranks or len(of_ranks), steps)[:2]


def send(peer, size=4):
    return Operation("send", size, peer=peer)


def receive(peer, size=4):
    return Operation("receive", size, peer=peer)


def exchange(sent, received=None):
    return Operation("all_to_all", sum(sent), send_splits=sent, receive_splits=received)


def test_calls_are_joined_by_group_and_order():
    pair = Operation("broadcast", 2, "pair", (2, 1), peer=1, compute=3)
    calls, assumed = match([REDUCE] * 2, [REDUCE, pair, REDUCE], [REDUCE, pair, REDUCE])
    assert fields(calls, "kind", "root") == [("all_reduce", 0), ("broadcast", 1), ("all_reduce", 0)]
    assert calls[1].entries == {2: PhaseEntry((0,), 3), 1: PhaseEntry((0,), 3)}
    assert calls[2].entries == {0: PhaseEntry((0,)), 1: PhaseEntry((1,)), 2: PhaseEntry((1,))}
    assert assumed == []


def test_sends_pair_with_receives():
    calls, _ = match([send(1), receive(1, 6), REDUCE], [send(0, 6), receive(0), REDUCE])
    assert fields(calls[:2], "group", "size") == [((0, 1), 4), ((1, 0), 6)]
    assert calls[2].entries == {0: PhaseEntry((0, 1)), 1: PhaseEntry((0, 1))}


def test_a_send_may_come_before_what_its_receiver_waits_for():
    calls, _ = match([send(1), REDUCE], [REDUCE, receive(0)])
    assert calls[0].entries == {0: PhaseEntry(), 1: PhaseEntry((1,))}


def test_sends_with_one_end_recorded():
    calls, assumed = match([send(1), receive(1), receive(2), send(None)], [], None)
    assert [call.group for call in calls] == [(0, 1), (2, 0)]
    assert all(says(assumed, words) for words in ("still happen", "their sender", "other end"))


def test_missing_ranks_imitate_but_skip_groups_that_they_are_not_in():
    pair = Operation("all_gather", 2, "pair", (0, 1), compute=5)
    calls, assumed = match([REDUCE, pair, replace(REDUCE, compute=2)], ranks=3)
    assert calls[2].entries == {
        0: PhaseEntry((1,), 2),
        1: PhaseEntry((1,), 2),
        2: PhaseEntry((0,), 7),
    }
    assert says(assumed, "ranks without records (1, 2)")


def test_calls_that_stay_on_a_rank_keep_dependencies_and_compute():
    def of_rank(rank):
        alone = Operation("all_reduce", 1, "own", (rank,), compute=2)
        return [REDUCE, alone, replace(send(rank), compute=3), replace(REDUCE, compute=4)]

    calls, _ = match(of_rank(0), of_rank(1))
    assert [call.entries[1] for call in calls] == [PhaseEntry(), PhaseEntry((0,), 9)]


def test_matrices():
    (call,), _ = match([exchange((1, 2, 3), (1, 4, 7))], [exchange((4, 5, 6), (2, 5, 8))], None)
    assert call.matrix == [(1, 2, 3), (4, 5, 6), (7, 8, 3)]
    (call,), _ = match([Operation("all_to_all", 5)], [Operation("all_to_all", 8)])
    assert call.matrix == [(3, 2), (4, 4)]
    (call,), _ = match([exchange((2, 2))], [exchange((2, 2))])
    assert (call.size, call.matrix) == (4, None)


def test_a_scatter_has_its_roots_size():
    (call,), _ = match([Operation("scatter", 0, peer=1)], [Operation("scatter", 8, peer=1)])
    assert (call.size, call.root) == (8, 1)


def test_logs_are_cut_to_their_common_part():
    calls, assumed = match([REDUCE] * 5, [REDUCE] * 3)
    assert len(calls) == 3
    assert says(assumed, "common part (2 calls)")


def in_steps(*steps):
    return [replace(REDUCE, step=step, compute=step) for step in steps]


def test_steps():
    calls, _ = match(in_steps(1, 2, 3, 4), ranks=2, steps=[2, 4])
    assert [(call.step, call.entries[1][:2]) for call in calls] == [(2, ((), 2)), (4, ((0,), 4))]
    with pytest.raises(ValueError, match="step 7; its steps are 1, 2"):
        match(in_steps(1, 2), ranks=2, steps=[7])
    with pytest.raises(ValueError, match="marks no steps"):
        match([REDUCE], ranks=2, steps=[1])
    calls, assumed = match(in_steps(1, 2, 3), in_steps(2, 3))
    assert [call.step for call in calls] == [2, 3]
    assert says(assumed, "steps before 2")


OTHER = Operation("all_gather", 8, "other")
BAD = {
    "call 2 .* rank 0 has all_reduce of 8 B, but rank 1 has barrier": (
        [REDUCE, REDUCE],
        [REDUCE, Operation("barrier", 0)],
    ),
    "rank 1 has all_reduce of 9 B": ([REDUCE], [replace(REDUCE, size=9)]),
    "has root 1": ([Operation("reduce", 1, peer=1)], [Operation("reduce", 1, peer=0)]),
    "4 B are sent, but 5 B": ([send(1)], [receive(0, 5)]),
    "sends 2 B to rank 1, which receives 9": ([exchange((1, 2))], [exchange((1, 2), (9, 2))]),
    "3 splits for 2 ranks": ([exchange((1, 2, 3))], None),
    "a rank 5": ([send(5)], None),
    "not in": ([replace(REDUCE, group=(1, 2))], None, None),
    "conflicting orders": ([REDUCE, OTHER], [OTHER, REDUCE]),
    "no step in common": (in_steps(1), in_steps(2)),
    "no call is left": ([REDUCE], []),
}


@pytest.mark.parametrize("message", BAD)
def test_records_that_disagree_are_refused(message):
    with pytest.raises(ValueError, match=message):
        match(*BAD[message])


@pytest.mark.parametrize(
    ("operations", "ranks"), [([REDUCE] * 100, 100_000), ([exchange((0, 1) * 2000)], 4000)]
)
def test_too_many_messages_are_refused(operations, ranks):
    with pytest.raises(ValueError, match="5,000,000 messages"):
        match(operations, ranks=ranks)
