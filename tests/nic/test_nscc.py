"""On the reference network, 100 Gb/s and 12 µs, where the specification states its constants."""

import math
from dataclasses import replace

import pytest

from spraylab.nic.config import NsccConfig
from spraylab.nic.congestion import Line
from spraylab.nic.mrc.nscc import Nscc

MTU, RTT, TARGET = 4096, 12.0, 9.0
CONFIG = NsccConfig(TARGET, 1.5, 0.8, 0.5, 5, 0.15, 0.25, 3, math.inf)


@pytest.fixture
def nscc():
    return Nscc(Line(rate=12_500, base_rtt=RTT, packet=MTU, log=None), CONFIG)


def ack(nscc, delay, size=9 * MTU, marked=False, now=1.0):
    nscc.on_packets_acked(size, RTT + delay, marked, in_flight=50_000, now=now, hold=False)


def test_the_window_starts_at_its_limit_and_follows_a_shorter_rtt(nscc):
    assert nscc.window == 225_000
    ack(nscc, -6)
    assert nscc.window == 112_500


@pytest.mark.parametrize(
    ("delay", "marked", "increase"),
    [
        (4, False, 4 * (TARGET / 12) * MTU / TARGET * (TARGET - 4)),
        (10, False, 5 * MTU),
        (4, True, 0),
    ],
)
def test_growth_by_delay_and_mark(nscc, delay, marked, increase):
    nscc.window = 100_000
    ack(nscc, delay, marked=marked)
    assert nscc.window == pytest.approx(100_000 + increase * 9 * MTU / 100_000)


def test_fast_increase_begins_after_a_calm_window(nscc):
    nscc.window = 10_000
    ack(nscc, 0.1, size=12_000)
    assert nscc.window == 13_000


@pytest.mark.parametrize(
    ("latch", "delay", "marked", "goes_on"),
    [
        (True, 0.1, False, True),
        (True, 10, False, True),
        (True, 4, True, True),
        (True, 4, False, False),
        (True, 10, True, False),
        (False, 0.1, False, False),
    ],
)
def test_fast_increase_is_latched_until_some_queueing_or_a_decrease(latch, delay, marked, goes_on):
    nscc = Nscc(Line(12_500, RTT, MTU, None), replace(CONFIG, latch=latch))
    nscc.window = 10_000
    ack(nscc, 0.1, size=12_000)
    ack(nscc, delay, size=0, marked=marked)
    # The window, at 13,000, has outgrown the calm bytes.
    ack(nscc, 0.1, size=400)
    assert nscc.window == (13_100 if goes_on else 13_000)


def test_marks_with_a_long_delay_cut_the_window_once_an_rtt(nscc):
    for _ in range(200):
        ack(nscc, 30, size=0, marked=True)
    first = nscc.window
    assert 0.97 * 225_000 < first < 225_000
    ack(nscc, 30, size=0, marked=True, now=14)
    assert nscc.window == pytest.approx(first / 2 + 0.15 * MTU)


def test_a_starved_connection_adapts_at_once_to_what_got_through(nscc):
    nscc.on_packet_trimmed(size=MTU, in_flight=200_000, now=0)
    assert nscc.window == 225_000 - MTU
    ack(nscc, 8, size=3 * MTU, marked=True, now=5)
    nscc.on_packet_trimmed(size=MTU, in_flight=200_000, now=RTT + TARGET)
    assert nscc.window == 3 * MTU
    nscc.on_packet_trimmed(size=MTU, in_flight=196_000, now=RTT + TARGET + 1)
    assert nscc.window == 3 * MTU


def test_a_receivers_penalty_is_applied_and_undone(nscc):
    nscc.on_penalty(penalty=64, restore=False, size=10_000, in_flight=100_000, now=0)
    assert nscc.window == 95_000
    nscc.on_penalty(penalty=0, restore=True, size=0, in_flight=0, now=0)
    assert nscc.window == 225_000
