from itertools import pairwise

import pytest

from spraylab.values.records import HostLog
from spraylab.workload import moe, patterns, payload


def test_an_moe_layer_is_an_uneven_dispatch_and_its_transpose():
    choices = [(0, 2), (2, 3), (3, 2), (2, 1)]
    [dispatch], [combine] = moe.layer_steps(choices, experts=4, ranks=2, token_bytes=10)
    assert dispatch == [(0, 1, 30), (1, 0, 10)]
    assert combine == [(0, 1, 10), (1, 0, 30)]


@pytest.mark.parametrize("ranks", [2, 3, 8])
def test_a_ring_passes_on_the_chunk_that_it_last_received(ranks):
    steps = patterns.ring_all_reduce(ranks, 1001)
    assert len(steps) == 2 * (ranks - 1)
    assert all(sum(transfer.size for transfer in step) == 1001 for step in steps)
    for earlier, later in pairwise(steps):
        assert all(later[transfer.destination].size == transfer.size for transfer in earlier)


def test_the_payload_check_tells_intact_from_corrupt_misplaced_and_repeated():
    counters = HostLog(1).counters
    memory = payload.CheckedMemory(seed=1, host=2, counters=counters)
    memory.register(source=5, step=3)
    read, base = payload.reader(1, 5, 2, 3), payload.step_address(3)
    memory.place(5, base + 100, read(100, 100))
    assert (counters.bytes_delivered, memory.filled(5, 3)) == (100, 0)
    memory.place(5, base, read(0, 99) + bytes([read(99, 1)[0] ^ 1]))
    memory.place(5, base + 200, read(300, 100))
    memory.place(5, base + 300, payload.reader(1, 4, 2, 3)(300, 100))
    memory.place(5, base + 100, read(100, 100))
    assert (counters.bytes_corrupt, counters.bytes_placed_twice) == (300, 100)
    assert (counters.bytes_delivered, memory.filled(5, 3)) == (100, 400)
    assert not memory.place(6, base, b"x")
