"""Order and timing on a port. Frames are 100 bytes and ports carry 10 a microsecond."""

import heapq
import random

import pytest
from switch_bench import Bench
from switch_programs import program

from spraylab.switch.device import Driver, Switch
from spraylab.switch.errors import RequestError
from spraylab.wire.buffer import frame_of


@pytest.fixture
def bench():
    return Bench(program("queueing"), bytes_per_us=10)


def frame(tag=0, port=1, priority=0, drop=0):
    return bytes([port, priority, drop]).ljust(99, b"\0") + bytes([tag])


def schedule(bench):
    return [(sent.frame[-1], sent.start, sent.end) for sent in bench.drain()]


def test_an_idle_port_sends_at_once_and_asks_for_no_wake(bench):
    bench.receive(frame(1), 0, 5.0)
    bench.receive(frame(2), 0, 15.0)
    bench.receive(frame(3, port=2), 0, 15.0)
    assert bench.wakes == []
    assert schedule(bench) == [(1, 5, 15), (2, 15, 25), (3, 15, 25)]


def test_waiting_frames_share_one_wake_and_leave_back_to_back(bench):
    for tag in range(3):
        bench.receive(frame(tag), 0, float(tag))
    assert bench.wakes == [(10_000_000, 1)]
    assert schedule(bench) == [(0, 0, 10), (1, 10, 20), (2, 20, 30)]


def test_higher_priorities_go_first_but_do_not_interrupt(bench):
    for tag, priority in enumerate([0, 0, 1, 7, 1]):
        bench.receive(frame(tag, priority=priority), 0, 0.0)
    assert [tag for tag, _, _ in schedule(bench)] == [0, 3, 2, 4, 1]


def test_a_frame_dropped_in_egress_still_uses_its_slot(bench):
    for tag, drop in enumerate([1, 0, 1, 0]):
        bench.receive(frame(tag, drop=drop), 0, 0.0)
    assert schedule(bench) == [(1, 10, 20), (3, 30, 40)]


def test_a_late_driver_gets_the_same_schedule(bench):
    for tag, priority, now in [(0, 0, 0.0), (1, 0, 1.0), (2, 1, 12.0), (3, 1, 50.0)]:
        bench.receive(frame(tag, priority=priority), 0, now)
    assert schedule(bench) == [(0, 0, 10), (1, 10, 20), (2, 20, 30), (3, 50, 60)]


def test_a_new_rate_applies_from_the_next_slot(bench):
    for tag in range(2):
        bench.receive(frame(tag), 0, 0.0)
    bench.switch.add_port(1, 2.5)
    assert schedule(bench) == [(0, 0, 10), (1, 10, 50)]
    with pytest.raises(RequestError, match="rate above zero"):
        bench.switch.add_port(1, 0)


def test_egress_runs_when_the_slot_starts_and_sees_the_queue(bench):
    for now in (0.0, 1.0, 2.0, 3.0):
        bench.receive(frame(), 0, now)
    bench.switch.release(*reversed(heapq.heappop(bench.wakes)))
    assert len(bench.sent) == 2
    ahead_behind_queued_waited = [tuple(sent.frame[3:7]) for sent in bench.drain()]
    assert ahead_behind_queued_waited == [(0, 0, 0, 0), (0, 2, 1, 9), (1, 1, 2, 18), (2, 0, 3, 27)]


def test_a_frame_for_an_unknown_port_is_dropped(bench):
    assert bench.send(frame(port=99)) is None


def test_a_new_program_starts_with_empty_queues(bench):
    for tag in range(2):
        bench.receive(frame(tag), 0, 0.0)
    bench.switch.set_program(program("queueing"))
    for tag in (2, 3):
        bench.receive(frame(tag), 0, 1.0)
    assert schedule(bench) == [(0, 0, 10), (2, 10, 20), (3, 20, 30)]


def test_a_switch_without_a_program_drops_frames_and_says_so_when_asked():
    switch = Switch(None, random.Random(), Driver())
    switch.add_port(1, 10)
    switch.receive(frame_of(frame()), 0, 0)
    with pytest.raises(RequestError, match="no P4 program"):
        switch.read_counter("rx", 0)


def test_random_covers_its_range_and_follows_the_seed():
    def rolls(seed):
        sent = Bench(program("queueing"), seed=seed).burst([frame()] * 100)
        return [one.frame[7] for one in sent]

    assert set(rolls(1)) == {1, 2, 3, 4, 5, 6}
    assert rolls(1) == rolls(1) != rolls(2)
