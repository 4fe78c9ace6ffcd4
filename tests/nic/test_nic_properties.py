import random

from hypothesis import example, given, settings
from hypothesis import strategies as st

from spraylab.nic.verbs import Failure
from spraylab.wire import frames, mrc
from tests.nic.pair import ONE_WAY_US, Pair, mark, trim

SIZES = st.one_of(st.sampled_from([0, 1, 255, 256, 257, 512]), st.integers(0, 20_000))
MESSAGES = st.lists(st.tuples(st.integers(0, 1), SIZES, st.booleans()), min_size=1, max_size=10)
SHARES = st.sampled_from([0, 0.01, 0.1, 0.3, 0.7, 1])
SEEDED = settings(max_examples=250, derandomize=True, deadline=None, database=None)


def hostile(seed, loss, jitter, duplication, trimming):
    rng = random.Random(seed)

    def channel(sender, packet, frame, now):
        for _ in range(1 + (rng.random() < duplication)):
            if rng.random() < loss:
                continue
            copy = frame
            if packet.dscp != frames.DSCP_CONTROL:
                copy = mark(copy) if rng.random() < 0.1 else copy
                copy = trim(copy, rng.random() < 0.5) if rng.random() < trimming else copy
            yield ONE_WAY_US + rng.random() * jitter, copy

    return channel


def exchange(channel, seed, messages, **nic):
    pair = Pair(channel, seed, mtu=256, **nic)
    for sender, size, immediate in messages:
        pair.write(size, sender, immediate)
    return pair.run()


def assert_exactly_once(pair):
    """`Pair` has checked order and contents at each completion."""
    for side, peer in (pair.sides, pair.sides[::-1]):
        sent = [write.immediate for write, _ in side.posted if write.immediate is not None]
        assert peer.immediates == sent[: len(peer.immediates)]
        succeeded = side.done.count(None)
        assert side.done[succeeded:] == [Failure.RETRIES_EXHAUSTED] * (len(side.done) - succeeded)
        assert peer.ram.bytes_placed <= side.next_address
        if succeeded == len(side.posted):
            assert peer.immediates == sent
            assert peer.ram.bytes_placed == side.next_address


@SEEDED
@given(
    seed=st.integers(0, 2**16),
    messages=MESSAGES,
    loss=SHARES,
    jitter=st.sampled_from([0, 5, 50, 300]),
    duplication=SHARES,
    trimming=st.sampled_from([0, 0.01, 0.1, 0.3, 0.7]),
    start_psn=st.sampled_from([None, 0, 2**24 - 1, 2**24 - 30]),
    mpr=st.sampled_from([1, 32]),
    planes=st.sampled_from([1, 2, 4]),
)
@example(0, [(0, 300, True)], 0, 0, 0, 1, None, 32, 4)
def test_each_message_completes_once_or_fails_by_name(
    seed, messages, loss, jitter, duplication, trimming, start_psn, mpr, planes
):
    channel = hostile(seed, loss, jitter, duplication, trimming)
    pair = exchange(channel, seed, messages, start_psn=start_psn, mpr=mpr, planes=planes)
    assert_exactly_once(pair)
    failures = set(pair.a.done + pair.b.done)
    if loss == 1 or trimming == 1:
        assert failures == {Failure.RETRIES_EXHAUSTED}
    # A trim whose NACK comes after the timeout spends a retry, just as a loss does.
    elif loss + trimming * (jitter > pair.config.timeout) <= 0.01:
        assert failures == {None}
    assert not pair.a.log.counters.garbage
    assert not pair.b.log.counters.garbage


@settings(SEEDED, max_examples=120)
@given(
    seed=st.integers(0, 2**16),
    messages=MESSAGES,
    loss=st.sampled_from([0, 0.01, 0.1]),
    jitter=st.sampled_from([0, 5, 50]),
    memory_rate=st.sampled_from([None, "1Gbps", "50Gbps"]),
    mpr_pool=st.sampled_from([None, 1, 3]),
    detector=st.sampled_from(["path-order", "timer", "sleek"]),
)
def test_so_it_does_at_a_receiver_that_is_short_of_memory(
    seed, messages, loss, jitter, memory_rate, mpr_pool, detector
):
    nic = {"memory_rate": memory_rate, "mpr_pool": mpr_pool, "receive_buffer": 8192}
    channel, keys = hostile(seed, loss, jitter, 0.01, 0.01), {"loss_detector": detector}
    pair = exchange(channel, seed, messages, keys=keys, exponential_retries=25, **nic)
    assert_exactly_once(pair)
    assert set(pair.a.done + pair.b.done) == {None}


def damage(rng, frame):
    """Random bytes, a frame cut short, or one changed where the iCRC covers it."""
    choice = rng.randrange(3)
    if choice == 0:
        return rng.randbytes(rng.randrange(300))
    if choice == 1:
        return frame[: rng.randrange(len(frame))]
    at = rng.choice([*range(62, 100), *range(102, 106), *range(107, len(frame))])
    return frame[:at] + bytes([frame[at] ^ 1 << rng.randrange(8)]) + frame[at + 1 :]


@settings(SEEDED, max_examples=60)
@given(seed=st.integers(0, 2**16), messages=MESSAGES)
def test_garbage_is_counted_and_ignored(seed, messages):
    rng = random.Random(seed)
    injected = [0, 0]

    def channel(sender, packet, frame, now):
        injected[1 - sender] += 1
        return [(0, damage(rng, frame)), (ONE_WAY_US, frame)]

    pair = exchange(channel, seed, messages)
    pair.channel = lambda *_: []
    pair.run(until=pair.now)
    assert_exactly_once(pair)
    assert set(pair.a.done + pair.b.done) == {None}
    assert [sum(side.log.counters.garbage.values()) for side in pair.sides] == injected
    assert pair.a.log.counters.data_resent == pair.b.log.counters.data_resent == 0


@settings(SEEDED, max_examples=100)
@given(seed=st.integers(0, 2**16))
def test_well_sealed_nonsense_never_raises(seed):
    rng = random.Random(seed)
    pair = Pair(seed=seed, mtu=256)
    pair.write(5000)
    pair.run(until=3)
    setup = pair.b.setup
    for _ in range(40):
        opcode = rng.choice([*range(mrc.WRITE_FIRST, mrc.PROBE + 1), rng.randrange(256)])
        body = bytes(rng.choice([0, 0, rng.randrange(256)]) for _ in range(rng.randrange(48)))
        route = rng.choice(setup.routes)
        if opcode == mrc.SACK and len(body) > 8:
            body = body[:4] + route.ev.to_bytes(4, "big") + body[8:]
        frame = route.build(
            rng.choice([4, 12, 46]),
            opcode,
            rng.choice([setup.remote_qp, mrc.ENDPOINT_QP]),
            rng.randrange(256),
            rng.choice([setup.send_psn, setup.receive_psn, rng.randrange(2**24)]),
            body,
        )
        pair.inject(0, frame)
        pair.run(until=pair.now + 0.1)
    assert len(pair.run().a.done) == 1
