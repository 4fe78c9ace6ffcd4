import random

import pytest

from spraylab.base.host_log import HostCounters
from spraylab.fabric import addresses
from spraylab.fabric.topology import Topology
from spraylab.host.memory import Buffer, CheckedMemory, SeededPayload, buffer_address
from spraylab.wire import frames
from spraylab.wire.buffer import BytesPayload

ROUTE = addresses.route(Topology(1, 8, 4, 4, 100e9, 1.0), 5, 2, addresses.make_ev(0, 0), "usid", 1)
SENT = SeededPayload(1, 5, 2, 3)
BASE = buffer_address(3)


def packet(payload, offset, size, filled=True):
    frame = ROUTE.begin(frames.DSCP_TRIMMABLE, 0, 0, 0, 0)
    ROUTE.finish(frame, payload, offset, size)
    if filled:
        frame.fill()
    return frames.parse(frame, 1)


def registered(polled_size=0):
    counters = HostCounters(1)
    memory = CheckedMemory(seed=1, host=2, counters=counters)
    memory.register(5, 3, polled_size)
    return memory, counters


def test_the_payload_check_tells_intact_from_corrupt_misplaced_and_repeated():
    memory, counters = registered()
    memory.place(5, BASE + 100, packet(SENT, 100, 100))
    assert (counters.bytes_delivered, memory.filled(0, 3)) == (100, 0)
    start = packet(SENT, 0, 100).body()
    memory.place(5, BASE, packet(BytesPayload(start[:99] + bytes([start[99] ^ 1])), 0, 100))
    memory.place(5, BASE + 200, packet(SENT, 300, 100))
    memory.place(5, BASE + 300, packet(SeededPayload(1, 4, 2, 3), 300, 100))
    memory.place(5, BASE + 100, packet(SENT, 100, 100))
    assert (counters.bytes_corrupt, counters.bytes_placed_twice) == (300, 100)
    assert (counters.bytes_delivered, counters.bytes_checked, memory.filled(0, 3)) == (
        100,
        400,
        400,
    )
    assert not memory.place(6, BASE, packet(SENT, 0, 1))


@pytest.mark.parametrize("seed", range(20))
def test_a_buffer_tracks_its_first_gap_and_repeats_in_any_order(seed):
    rng, buffer, seen = random.Random(seed), Buffer(0, 0), set()
    packets = [*range(60), *rng.choices(range(60), k=30)]
    packets.sort(key=lambda number: number + rng.randrange(1 + seed**2))
    for number in packets:
        assert buffer.add(10 * number, 10 * number + 10) == (number not in seen)
        seen.add(number)
        assert buffer.filled == 10 * min(set(range(61)) - seen)


def test_a_hollow_packet_is_delivered_but_not_counted_as_checked():
    memory, counters = registered()
    memory.place(5, BASE, packet(SENT, 0, 100, filled=False))
    assert (counters.bytes_delivered, counters.bytes_checked) == (100, 0)


@pytest.mark.parametrize("filled", [False, True])
def test_a_polled_buffer_is_ready_when_its_last_block_changes(filled):
    memory, _ = registered(polled_size=1100)
    memory.place(5, BASE + 600, packet(SENT, 600, 500, filled))
    assert not memory.ready
    memory.place(5, BASE, packet(SENT, 0, 600, filled))
    assert memory.ready.items() == [3]
