"""The RoCE baseline, between two NICs."""

import random
from itertools import pairwise

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scapy.contrib.roce import AETH, BTH, CNPPadding
from scapy.layers.l2 import Ether

from spraylab.base import bundle
from spraylab.base.plugins import Plugin
from spraylab.nic.congestion import Line, RateController
from spraylab.nic.parameters import Parameters
from spraylab.nic.verbs import Failure
from spraylab.wire import roce
from tests.nic.pair import ONE_WAY_US, Pair, mark


def pair(channel=None, planes=1, seed=0, keys=(), **nic):
    keys = {"transport": "roce", "forwarding": "ecmp", **dict(keys)}
    return Pair(channel, seed, planes, keys=keys, **nic)


def data(side):
    return [(time, p) for time, _, p in side.sent if p.opcode <= roce.WRITE_ONLY_IMMEDIATE]


def losing(*numbers):
    """Loses the data frames with these positions in the sender's stream."""
    seen = []

    def channel(sender, packet, frame, now):
        if sender == 0:
            seen.append(packet)
        return [] if sender == 0 and len(seen) - 1 in numbers else [(ONE_WAY_US, frame)]

    return channel


@pytest.mark.parametrize("size", [0, 1, 4096, 4097, 100_001])
@pytest.mark.parametrize(("planes", "queue_pairs"), [(1, 1), (1, 16), (4, 2)])
def test_messages_arrive_whole_and_in_order(size, planes, queue_pairs):
    link = pair(planes=planes, queue_pairs=queue_pairs, start_psn=0xFFFFFE)
    for own in (size, 5, size):
        link.write(own)
    link.run()
    assert link.a.done == [None] * 3
    assert link.b.immediates == [100, 101, 102]
    assert link.b.ram.bytes_placed == 2 * size + 5
    assert link.a.log.counters.data_resent == 0


def test_each_queue_pair_keeps_to_one_path_and_takes_an_equal_share():
    link = pair(planes=2, queue_pairs=4)
    link.write(80 * 4096)
    link.run()
    paths = {}
    for _, packet in data(link.a):
        paths.setdefault(packet.qp, []).append(packet.ev)
    assert [len(evs) for evs in paths.values()] == [10] * 8
    assert len({ev for evs in paths.values() for ev in evs}) == 8


def test_without_striping_whole_messages_take_the_queue_pairs_in_turn():
    link = pair(losing(0), queue_pairs=2, striping=False)
    for packets in (8, 3, 2):
        link.write(packets * 4096)
    link.run()
    psns = {}
    for _, packet in data(link.a):
        psns.setdefault(packet.qp, set()).add(packet.psn)
    assert sorted(map(len, psns.values())) == [3, 8 + 2]
    # The second arrives first, and waits its turn.
    assert link.b.immediates == [100, 101, 102]


def test_one_loss_costs_a_round_trip_of_packets_and_one_nak():
    link = pair(losing(10), start_psn=0)
    link.write(100 * 4096)
    link.run()
    psns = [packet.psn for _, packet in data(link.a)]
    turn = psns.index(10, 11)
    assert psns == [*range(turn), *range(10, 100)]
    assert turn - 10 == pytest.approx(2 * ONE_WAY_US / link.config.slot, abs=2)
    assert link.b.log.counters.data_discarded == turn - 11
    assert sum(p.body()[0] == roce.SEQUENCE_ERROR for _, _, p in link.b.sent) == 1


def test_a_lost_tail_waits_for_the_timer():
    link = pair(losing(2), timeout="100us")
    link.write(3 * 4096)
    link.run()
    assert link.a.done == [None]
    assert 100 < link.now < 115


def test_a_dead_path_exhausts_the_retries():
    link = pair(lambda *_: [], timeout="100us")
    link.write(10)
    link.run()
    assert link.a.done == [Failure.RETRIES_EXHAUSTED]
    assert link.ps == Parameters(link.config).retry_span


def test_a_refused_access_fails_the_write():
    link = pair()
    link.write(10, key=99)
    assert link.run().a.done == [Failure.ACCESS_ERROR]


def test_losing_any_one_port_fails_the_connection():
    link = pair(planes=4)
    link.write(10**6)
    link.run(5)
    link.a.nic.set_carrier(2, False, link.ps)
    link.write(10)
    assert link.run().a.done == [Failure.LINK_DOWN] * 2


@settings(max_examples=40, deadline=None)
@given(st.integers(0, 10**6), st.sampled_from([1, 3]), st.lists(st.integers(0, 40_000), max_size=4))
def test_loss_reordering_and_copies_never_place_a_byte_twice(seed, queue_pairs, sizes):
    rng = random.Random(seed)

    def channel(sender, packet, frame, now):
        copies = rng.choices([0, 1, 2], [1, 18, 1])[0]
        return [(ONE_WAY_US + rng.random(), frame) for _ in range(copies)]

    link = pair(channel, 2, seed, queue_pairs=queue_pairs, timeout="50us", exponential_retries=12)
    for size in sizes:
        link.write(size)
        link.write(size, sender=1)
    link.run()
    assert link.a.done == link.b.done == [None] * len(sizes)
    assert link.a.ram.bytes_placed == link.b.ram.bytes_placed == sum(sizes)


def test_marks_bring_rationed_notifications_and_a_lower_rate_that_trips_no_timer():
    link = pair(lambda sender, p, frame, now: [(ONE_WAY_US, mark(frame))], timeout="20us")
    link.write(60 * 4096)
    link.run()
    times = [time for time, _, packet in link.b.sent if packet.opcode == roce.CNP]
    assert min(b - a for a, b in pairwise(times)) >= 4
    (before, _), (last, _) = data(link.a)[-2:]
    assert last - before > 4 * link.config.slot
    assert link.a.log.counters.data_resent == 0


def test_scapy_reads_the_frames_as_roce():
    frames = []

    def channel(sender, packet, frame, now):
        frames.append(Ether(frame))
        return [(ONE_WAY_US, mark(frame))]

    link = pair(channel, start_psn=7)
    link.write(9000)
    link.run()
    assert [(f[BTH].opcode, f[BTH].psn, f[BTH].ackreq) for f in frames[:3]] == [
        (0x06, 7, 0),
        (0x07, 8, 0),
        (0x09, 9, 1),
    ]
    assert CNPPadding in frames[3]
    assert (frames[4][BTH].psn, frames[4][AETH].msn) == (9, 1)


def dcqcn(**parameters):
    path = bundle.CONGESTION / "dcqcn.py"
    plugin = Plugin(str(path), path.read_bytes(), parameters)
    return plugin.make(RateController, Line(1000.0, 10.0, 4096, print))


def test_dcqcn_halves_then_recovers_fast_then_additively():
    control = dcqcn(increase_period=55, fast_steps=2, additive=80e6, keep_target=False)
    rates = []
    for now in (0, 20):
        control.on_notified(now=now)
        rates.append(control.rate)
    for now in (75, 130, 185):
        control.expire(now)
        rates.append(control.rate)
    cut = 500 * (1 - control.alpha / 2)
    fast = [(cut + 500) / 2, (cut + 1500) / 4]
    assert rates == pytest.approx([500, cut, *fast, (fast[1] + 510) / 2])


def test_dcqcn_cuts_less_after_a_calm():
    control = dcqcn(gain=0.5, alpha_period=100)
    control.on_notified(now=0)
    control.on_notified(now=450)
    assert control.alpha == 0.5**3


@pytest.mark.parametrize(("defer", "rate", "increase_at"), [(True, 250, 30), (False, 500, 20)])
def test_dcqcn_may_defer_a_cut_to_the_end_of_the_interval(defer, rate, increase_at):
    control = dcqcn(defer=defer, alpha_period=100)
    for now in (0, 3, 6):
        control.on_notified(now=now)
    assert (control.rate, control.deadline) == (500, 10 if defer else 20)
    control.expire(19)
    assert (control.rate, control.deadline) == (rate, increase_at)


def test_dcqcn_takes_zero_at_its_word():
    control = dcqcn(cut_interval=0)
    control.on_notified(now=1)
    control.on_notified(now=1)
    assert control.rate == control.line.rate / 4
    with pytest.raises(ValueError, match="above 0"):
        dcqcn(alpha_period=0)
