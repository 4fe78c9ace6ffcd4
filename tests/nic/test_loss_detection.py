"""The rules of the bundled loss detectors, between two NICs."""

import pytest

from spraylab.fabric.addresses import make_ev
from spraylab.wire import frames, mrc
from tests.nic.pair import ONE_WAY_US, Pair, is_write, trim
from tests.nic.test_nic_transport import once, resends, writes

RTT = 2 * ONE_WAY_US
PATH = make_ev(1, 2)


def probes(side):
    return [(time, packet) for time, _, packet in side.sent if packet.opcode == mrc.PROBE]


def losing_packets(*numbers, copies=1):
    """Loses so many transmissions of the packets with these PSNs."""
    left = dict.fromkeys(numbers, copies)

    def channel(sender, packet, frame, now):
        if is_write(packet) and left.get(packet.psn):
            left[packet.psn] -= 1
            return []
        return [(ONE_WAY_US, frame)]

    return channel


def test_a_later_packet_on_the_same_path_proves_a_loss_without_any_probe():
    pair = Pair(losing_packets(0), planes=1, spines=2, start_psn=0)
    pair.write(200 * 4096)
    [(time, resent)] = resends(pair.run().a)
    assert resent.psn == 0
    assert RTT < time < RTT + 2
    assert not probes(pair.a)
    assert not pair.a.events("path_bad")


def test_a_trimmed_packet_that_jumps_the_queue_proves_nothing():
    def channel(sender, packet, frame, now):
        if is_write(packet) and packet.psn and now < 2:
            return [(ONE_WAY_US, trim(frame))]
        return [(ONE_WAY_US + 2 * (packet.dscp != frames.DSCP_CONTROL), frame)]

    pair = Pair(channel, planes=1, spines=1, start_psn=0)
    pair.write(4 * 4096)
    assert sorted(packet.psn for _, packet in resends(pair.run().a)) == [1, 2, 3]


def test_the_last_packet_of_a_path_is_followed_by_a_probe_in_the_data_class():
    channel, hit = once(is_write, lambda frame: [])
    pair = Pair(channel)
    pair.write(100)
    [(time, _)] = resends(pair.run().a)
    asked, probe = probes(pair.a)[0]
    assert (probe.ev, probe.dscp) == (hit[0][1].ev, frames.DSCP_TRIMMABLE)
    assert RTT < asked < 2 * RTT
    assert time == pytest.approx(asked + RTT, abs=0.1)
    assert not pair.a.events("path_bad")


def test_a_lost_sack_costs_a_probe_and_no_resend():
    channel, _ = once(lambda packet: packet.opcode == mrc.SACK, lambda frame: [])
    pair = Pair(channel)
    pair.write(100 * 4096)
    assert not resends(pair.run().a)


@pytest.mark.parametrize("forwarding", ["spray", "flowlet"])
def test_where_switches_choose_the_way_the_timer_decides(forwarding):
    pair = Pair(losing_packets(0), keys={"forwarding": forwarding}, start_psn=0)
    pair.write(200 * 4096)
    [(time, _)] = resends(pair.run().a)
    assert time == pytest.approx(pair.config.loss_delay)


@pytest.mark.parametrize("again", [False, True])
def test_a_lost_resend_waits_for_the_timeout_unless_told_otherwise(again):
    keys = {"loss_detector": {"again": again}}
    pair = Pair(losing_packets(0, copies=2), keys=keys, start_psn=0)
    pair.write(1000 * 4096)
    (first, _), (second, _) = resends(pair.run().a)
    assert second - first == pytest.approx(RTT if again else pair.config.timeout, abs=4)


def test_once_a_calm_fabric_has_lost_a_packet_the_next_waits_for_no_probe():
    # A message is shorter than the rotation of 64 paths, so no later packet shares a lost one's.
    pair = Pair(losing_packets(0, 40), spines=16, start_psn=0)
    waits = []
    for _ in range(2):
        pair.run(until=pair.now + 100).write(40 * 4096)
        start = pair.now
        waits.append(resends(pair.run().a)[-1][0] - start)
    assert waits[0] > 2 * RTT
    assert waits[1] < waits[0] - 0.8 * RTT


def test_a_silent_path_gets_no_data_while_it_is_probed():
    pair = Pair(lambda sender, packet, frame, now: [(ONE_WAY_US, frame)] * (packet.ev != PATH))
    pair.write(4_000_000)
    [retired] = pair.run().a.events("path_bad")
    asked = min(time for time, packet in probes(pair.a) if packet.ev == PATH)
    used = max(time for time, _, packet in writes(pair.a) if packet.ev == PATH)
    assert used <= asked < 2 * RTT < retired.time_us < pair.config.loss_delay
    assert (retired.ev, retired.detail) == (PATH, "silent")


@pytest.mark.parametrize("queue", [5, 15, 27])
def test_a_path_whose_data_queue_is_long_is_neither_retired_nor_resent(queue):
    def channel(sender, packet, frame, now):
        is_queued = packet.ev == PATH and packet.dscp != frames.DSCP_CONTROL
        return [(ONE_WAY_US + queue * is_queued, frame)]

    pair = Pair(channel)
    pair.write(4_000_000)
    assert not resends(pair.run().a)
    assert not pair.a.events("path_bad")


def test_a_path_that_dies_behind_a_slow_packet_is_found_by_the_same_probes():
    taken = []

    def channel(sender, packet, frame, now):
        if packet.ev != PATH or sender:
            return [(ONE_WAY_US, frame)]
        taken.append(packet)
        return [(ONE_WAY_US + 8, frame)] * (len(taken) == 1)

    pair = Pair(channel)
    pair.write(4_000_000)
    [retired] = pair.run().a.events("path_bad")
    asked = min(time for time, packet in probes(pair.a) if packet.ev == PATH)
    assert retired.time_us < asked + 1.6 * RTT


def test_sleek_resends_a_gap_once_a_window_is_out_of_order_even_where_switches_spray():
    keys = {"loss_detector": "sleek", "forwarding": "spray"}
    pair = Pair(losing_packets(0), keys=keys, start_psn=0)
    pair.write(1000 * 4096)
    [(time, resent)] = resends(pair.run().a)
    before = sum(sent < time - RTT for sent, _, _ in writes(pair.a))
    assert resent.psn == 0
    assert before * 4096 == pytest.approx(1.5 * 50_000 * pair.config.base_rtt, rel=0.15)
