import random
from collections import Counter

import pytest

from spraylab.fabric.addresses import make_ev
from spraylab.nic.verbs import Failure
from spraylab.wire import frames, mrc
from tests.nic.pair import ONE_WAY_US, Pair, is_write, mark, trim

DEAD = make_ev(1, 2)


def losing(lost):
    return lambda sender, packet, frame, now: (
        [] if lost(sender, packet, now) else [(ONE_WAY_US, frame)]
    )


def data_times(side, wanted):
    return [t for t, plane, packet in side.sent if is_write(packet) and wanted(plane, packet)]


def test_a_silent_path_is_retired_probed_and_restored():
    pair = Pair(losing(lambda sender, packet, now: packet.ev == DEAD and now < 100), planes=2)
    pair.write(4_000_000)
    pair.run().write(150_000)
    pair.run(until=400).write(40_000)
    pair.write(0)
    pair.run()
    [bad], [restored] = pair.a.events("path_bad"), pair.a.events("path_restored")
    assert bad.ev == restored.ev == DEAD
    used = data_times(pair.a, lambda plane, packet: packet.ev == DEAD)
    assert not [time for time in used if bad.time_us < time < restored.time_us]
    assert max(used) > restored.time_us
    probes = [(t, p) for t, _, p in pair.a.sent if p.opcode == mrc.PROBE and t >= bad.time_us]
    assert {(p.ev, p.dscp) for _, p in probes} == {(DEAD, frames.DSCP_TRIMMABLE)}
    assert len([time for time, _ in probes if time >= 100]) == 3
    assert probes[1][0] - probes[0][0] == pytest.approx(4 * pair.config.base_rtt, abs=0.4)


def test_a_lossy_path_is_retired_and_no_other():
    rng = random.Random(1)
    pair = Pair(losing(lambda sender, packet, now: packet.ev == DEAD and rng.random() < 0.2))
    pair.write(4_000_000)
    assert {(event.ev, event.detail) for event in pair.run().a.events("path_bad")} == {
        (DEAD, "lossy")
    }


@pytest.mark.parametrize(
    ("change", "avoided"),
    [(mark, True), (trim, True), (lambda frame: trim(frame, last_hop=True), False)],
)
def test_congestion_moves_traffic_unless_it_is_on_the_last_hop(change, avoided):
    def channel(sender, packet, frame, now):
        return [(ONE_WAY_US, change(frame) if is_write(packet) and packet.ev == DEAD else frame)]

    pair = Pair(channel)
    pair.write(4_000_000)
    uses = Counter(p.ev for _, _, p in pair.run().a.sent if is_write(p))
    assert (uses[DEAD] < 0.8 * uses[make_ev(1, 0)]) == avoided
    assert not pair.a.events("path_bad")


def test_feedback_finds_its_own_way_back():
    # No path works in both directions, so mirroring the data's path would never get through.
    def lost(sender, packet, now):
        return packet.ev % 2 == sender

    pair = Pair(losing(lost))
    pair.write(4_000_000)
    assert pair.run().a.done == [None]
    late = [p for t, _, p in pair.b.sent if p.opcode == mrc.SACK and t > pair.now * 0.8]
    assert sum(lost(1, packet, 0) for packet in late) < 0.1 * len(late)


@pytest.mark.parametrize(("planes", "spines"), [(1, 2), (2, 1), (2, 2)])
def test_one_living_path_is_enough_for_short_messages_both_ways(planes, spines):
    def outcomes(seed):
        rng = random.Random(seed)
        pair = Pair(seed=seed, planes=planes, spines=spines, mtu=1024)
        living, at = rng.choice(pair.a.setup.routes).ev, rng.uniform(0, 60)
        pair.channel = losing(lambda sender, packet, now: now >= at and packet.ev != living)
        for _ in range(rng.randint(2, 6)):
            pair.write(rng.choice([0, 300, 5000, 40_000]), rng.randrange(2))
            pair.run(until=pair.now + rng.choice([0, 5, 30, 100]))
        return set(pair.run().a.done + pair.b.done)

    assert [seed for seed in range(60) if outcomes(seed) != {None}] == []


@pytest.mark.parametrize(
    ("fate", "retired"), [("lost", True), ("trimmed", False), ("whole", False)]
)
def test_an_ack_request_retires_its_path_only_if_nothing_answers(fate, retired):
    def channel(sender, packet, frame, now):
        if now < 50 and packet.opcode == mrc.TRANSPORT_ACK:
            return []
        if now < 50 and is_write(packet) and packet.flags & frames.RETRANSMISSION:
            return {"lost": [], "trimmed": [(ONE_WAY_US, trim(frame))]}.get(fate, [(1, frame)])
        return [(ONE_WAY_US, frame)]

    pair = Pair(channel)
    pair.write(100)
    assert pair.run().a.done == [None]
    request = [packet for _, _, packet in pair.a.sent if is_write(packet)][1]
    assert [event.ev for event in pair.a.events("path_bad")] == [request.ev] * retired


def test_carrier_loss_stops_a_plane_at_both_ends_until_it_returns():
    down = []
    pair = Pair(losing(lambda sender, packet, now: packet.ev >> 16 in down))
    pair.write(3_500_000)
    pair.write(3_500_000, sender=1)
    pair.run(until=20)
    down.append(1)
    pair.a.nic.set_carrier(1, False, pair.ps)
    pair.run(until=50)
    down.clear()
    pair.a.nic.set_carrier(1, True, pair.ps)
    pair.run()
    [told], [relieved] = pair.b.events("peer_port_down"), pair.b.events("peer_port_up")
    assert told.time_us == pytest.approx(20 + ONE_WAY_US, abs=0.4)
    for side, start, end in ((pair.a, 20, 50), (pair.b, told.time_us, relieved.time_us)):
        times = [time for time, plane, _ in side.sent if plane == 1]
        assert not [time for time in times if start < time < end]
        assert max(times) > end + 10
        assert side.done == [None]
        assert not side.events("path_bad")


def test_port_status_is_repeated_until_answered_and_old_news_is_ignored():
    late = []

    def channel(sender, packet, frame, now):
        if now < 1:
            late.append(frame)
        return [] if now < 10 else [(ONE_WAY_US, frame)]

    pair = Pair(channel)
    pair.a.nic.set_carrier(0, False, 0)
    pair.run(until=100)
    assert len(pair.b.events("peer_port_down")) == 1
    assert len(pair.a.sent) == 2 * 3
    pair.a.nic.set_carrier(0, True, pair.ps)
    pair.run(until=200).inject(1, late[0])
    assert [event.kind for event in pair.b.log.events] == ["peer_port_down", "peer_port_up"]


@pytest.mark.parametrize(("returns_at", "outcome"), [(300, None), (9000, Failure.NO_USABLE_PATH)])
def test_losing_every_port_is_survived_only_for_a_while(returns_at, outcome):
    pair = Pair(planes=2)
    for plane in (0, 1):
        pair.a.nic.set_carrier(plane, False, 0)
    pair.write(10_000)
    pair.run(until=returns_at)
    pair.a.nic.set_carrier(1, True, pair.ps)
    assert pair.run().a.done == [outcome]


def test_probes_closer_together_than_an_rtt_still_restore_a_path():
    lost = losing(lambda sender, packet, now: packet.ev == DEAD and now < 60)
    pair = Pair(lost, probe_interval="2us")
    pair.write(1_000_000)
    assert [event.ev for event in pair.run(until=80).a.events("path_restored")] == [DEAD]


def test_a_denied_path_carries_nothing_until_it_is_allowed():
    pair = Pair()
    pair.a.nic.set_denied(1, {DEAD}, 0)
    pair.write(2_000_000)
    pair.write(2_000_000, sender=1)
    pair.run(until=20).a.nic.set_denied(1, set(), pair.ps)
    assert min(time for time, _, packet in pair.run().a.sent if packet.ev == DEAD) >= 20


def test_being_cut_off_while_idle_costs_no_patience():
    pair = Pair()
    pair.a.nic.set_denied(1, {route.ev for route in pair.a.setup.routes}, 0)
    pair.run(until=20_000).write(100)
    pair.run(until=20_001).a.nic.set_denied(1, set(), pair.ps)
    assert pair.run().a.done == [None]
