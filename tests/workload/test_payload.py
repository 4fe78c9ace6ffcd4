from spraylab.values.records import HostLog
from spraylab.workload import payload


def test_the_payload_check_tells_intact_from_corrupt_misplaced_and_repeated():
    counters = HostLog(1).counters
    memory = payload.CheckedMemory(seed=1, host=2, counters=counters)
    memory.register(source=5, message=3)
    read, base = payload.reader(1, 5, 2, 3), payload.buffer_address(3)
    memory.place(5, base + 100, read(100, 100))
    assert (counters.bytes_delivered, memory.filled(5, 3)) == (100, 0)
    memory.place(5, base, read(0, 99) + bytes([read(99, 1)[0] ^ 1]))
    memory.place(5, base + 200, read(300, 100))
    memory.place(5, base + 300, payload.reader(1, 4, 2, 3)(300, 100))
    memory.place(5, base + 100, read(100, 100))
    assert (counters.bytes_corrupt, counters.bytes_placed_twice) == (300, 100)
    assert (counters.bytes_delivered, memory.filled(5, 3)) == (100, 400)
    assert not memory.place(6, base, b"x")
