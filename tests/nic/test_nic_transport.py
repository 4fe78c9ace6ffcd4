from collections import Counter

import pytest

from spraylab.nic.verbs import Failure
from spraylab.wire import frames, mrc
from tests.nic.pair import ONE_WAY_US, Pair, is_write, trim
from tests.wire import headers

TIMER = {"loss_detector": "timer"}


def writes(side):
    return [(time, plane, packet) for time, plane, packet in side.sent if is_write(packet)]


def resends(side):
    return [(t, p) for t, _, p in writes(side) if p.flags & frames.RETRANSMISSION]


def once(wanted, change):
    """A channel that changes the first frame that is wanted, and passes the rest."""
    hit = []

    def channel(sender, packet, frame, now):
        if not hit and wanted(packet):
            hit.append((now, packet))
            return change(frame)
        return [(ONE_WAY_US, frame)]

    return channel, hit


def test_a_message_is_cut_at_the_mtu_with_the_right_opcodes():
    pair = Pair()
    pair.write(2 * 4096 + 5)
    pair.write(4096, immediate=False)
    pair.write(0)
    packets = [packet for _, _, packet in writes(pair.run().a)]
    assert [p.opcode for p in packets] == [0xC6, 0xC7, 0xC9, 0xCA, 0xCB]
    bodies = [headers.read(mrc.WriteHeader, p) for p in packets]
    assert [len(p.body()) for p in packets] == [24 + 4096, 24 + 4096, 28 + 5, 24 + 4096, 28]
    assert [body.msn for body in bodies] == [0, 0, 0, 1, 2]
    assert [body.rqmsn for body in bodies] == [0, 0, 0, 1, 1]
    assert [body.address for body in bodies[:3]] == [0, 4096, 8192]
    assert packets[-1].flags & frames.ACK_REQUEST


def test_packets_are_sprayed_evenly_at_line_rate():
    pair = Pair()
    pair.write(320 * 4096)
    sent = writes(pair.run().a)
    assert sorted(Counter(packet.ev for _, _, packet in sent).values()) == [20] * 16
    assert sent[-1][0] == pytest.approx(79 * 4238 * 8 / 100e3, rel=0.005)


def test_psns_wrap():
    pair = Pair(start_psn=2**24 - 2)
    pair.write(4 * 4096)
    assert [p.psn for _, _, p in writes(pair.run().a)] == [2**24 - 2, 2**24 - 1, 0, 1]
    assert pair.a.done == [None]


@pytest.mark.parametrize(("last_hop", "reason"), [(False, 1), (True, 2)])
def test_a_trimmed_packet_is_nacked_and_resent_alone_on_another_path(last_hop, reason):
    channel, hit = once(is_write, lambda frame: [(ONE_WAY_US, trim(frame, last_hop))])
    pair = Pair(channel)
    pair.write(50 * 4096)
    pair.run()
    [nack] = [headers.read(mrc.Nack, p) for _, _, p in pair.b.sent if p.opcode == mrc.NACK]
    [(time, resent)] = resends(pair.a)
    assert (nack.reason, nack.psn, nack.ev) == (reason, hit[0][1].psn, hit[0][1].ev)
    assert (resent.psn, resent.dscp) == (nack.psn, frames.DSCP_TRIMMABLE_RETX)
    assert resent.ev != nack.ev
    assert time < 2 * ONE_WAY_US + 1
    assert not pair.a.events("path_bad")


def test_the_timer_finds_a_lone_loss_from_sacks_and_retires_no_path():
    channel, hit = once(is_write, lambda frame: [])
    pair = Pair(channel, keys=TIMER)
    pair.write(200 * 4096)
    [(time, resent)] = resends(pair.run().a)
    assert resent.psn == hit[0][1].psn
    assert time == pytest.approx(pair.config.loss_delay)
    assert time < pair.config.timeout
    assert not pair.a.events("path_bad")


def test_reordering_up_to_the_fabrics_worst_is_not_loss():
    # Each plane's queues differ, by more packets than one SACK's bitmap covers.
    def channel(sender, packet, frame, now):
        return [(ONE_WAY_US + 8 * (packet.ev >> 16) * (packet.dscp != frames.DSCP_CONTROL), frame)]

    pair = Pair(channel, mtu=1024)
    pair.write(2_000_000)
    assert not resends(pair.run().a)


def test_the_timer_backs_off_and_then_fails_every_message():
    pair = Pair(lambda *_: [], linear_retries=2, exponential_retries=2)
    pair.write(10)
    pair.run()
    times = [time / pair.config.timeout for time, _, _ in writes(pair.a)]
    assert times == pytest.approx([0, 1, 2, 3, 5], abs=0.01)
    assert pair.now / pair.config.timeout == pytest.approx(9, abs=0.01)
    pair.write(10)
    assert pair.run().a.done == [Failure.RETRIES_EXHAUSTED] * 2


def test_a_sack_alone_completes_nothing_and_a_lost_ack_is_asked_for_again():
    channel, _ = once(lambda packet: packet.opcode == mrc.TRANSPORT_ACK, lambda frame: [])
    pair = Pair(channel)
    pair.write(100)
    assert pair.run(until=3 * ONE_WAY_US).a.done == []
    assert pair.run().a.done == [None]
    assert pair.b.immediates == [100]
    assert pair.now < pair.config.timeout


def test_the_sender_stays_within_the_mpr_window():
    channel, _ = once(is_write, lambda frame: [])
    pair = Pair(channel, keys=TIMER, mpr=1, mtu=256)
    pair.write(1000 * 256)
    assert len(writes(pair.run(until=pair.config.loss_delay - 1).a)) == 128
    assert pair.run().a.done == [None]


@pytest.mark.parametrize(("messages", "mpr"), [(1, 6), (2, 3), (3, 2)])
def test_busy_queue_pairs_share_the_psn_range_and_each_keeps_to_its_share(messages, mpr):
    def channel(sender, packet, frame, now):
        return [] if is_write(packet) and packet.psn == 2000 else [(ONE_WAY_US, frame)]

    pair = Pair(channel, queue_pairs=4, mpr_pool=6, mtu=256, start_psn=0)
    for _ in range(messages):
        pair.write(5000 * 256)
    pair.checks = False
    pair.run(until=250)
    first = [packet.psn for _, _, packet in writes(pair.a) if packet.psn < 5000]
    assert max(first) == 1999 + 128 * mpr


def test_a_psn_beyond_the_window_is_nacked_and_not_placed():
    pair = Pair(mpr=1)
    setup = pair.a.setup
    body = headers.packed(headers.make(mrc.WriteHeader, key=7, message_bytes=4, immediate=-1))
    body += b"data"
    flags, psn = frames.HAS_TIMESTAMP, setup.send_psn + 128
    pair.inject(1, setup.routes[0].build(4, mrc.WRITE_ONLY, setup.remote_qp, flags, psn, body))
    [(_, _, nack)] = pair.run(until=0).b.sent
    assert headers.read(mrc.Nack, nack).reason == mrc.NackReason.PSN_OOR_WINDOW
    assert pair.b.ram.bytes_placed == 0


def test_immediates_in_flight_are_limited():
    pair = Pair(max_immediates=3)
    for _ in range(10):
        pair.write(8)
    assert len(writes(pair.run(until=ONE_WAY_US).a)) == 3
    assert pair.run().a.done == [None] * 10


@pytest.mark.parametrize(
    ("options", "failure"),
    [({"key": 8}, Failure.ACCESS_ERROR), ({"post_receive": False}, Failure.NO_RECEIVE_POSTED)],
)
def test_a_refusal_fails_the_connection_by_name(options, failure):
    pair = Pair()
    pair.write(100)
    pair.write(100, **options)
    assert pair.run().a.done == [None, failure]
    assert pair.b.immediates == [100]


def test_a_lost_tail_is_found_by_a_probe_before_the_timer():
    channel, _ = once(is_write, lambda frame: [])
    pair = Pair(channel, keys=TIMER)
    pair.write(100)
    [(time, _)] = resends(pair.run().a)
    assert time == pytest.approx(pair.config.loss_delay)
