"""The two halves of a congestion plug-in, telemetry, and the bundled plug-ins that use them."""

import ast
import math

import polars as pl
import pytest

from spraylab import api
from spraylab.base import bundle
from tests.engines.checks import assert_intact

ONE_PLANE = {"hosts": 32, "hosts_per_leaf": 8}
SMALL = {"hosts": 4, "hosts_per_leaf": 2}
LINK = 12_500  # bytes a microsecond
SEND = {"pattern": "send", "source": 3, "destination": 0, "size": "100kB"}

TALKERS = """
import math
from spraylab.plugin import Receiver, WindowController

class Asker(WindowController):
    data_fields = 2

    def __init__(self, line):
        super().__init__(line)
        self.sent = 0
        line.stop()

    def on_backlog(self, *, now):
        if not self.sent:
            self.line.log("backlog", self.line.backlog, now)
            self.line.send(self.line.host, self.line.peer, 2**32 + 7)

    def on_control(self, *, fields, now):
        self.line.log("allowed", fields[0], now)
        self.deadline = now + 5

    def expire(self, now):
        self.deadline = math.inf
        self.line.resume()

    def on_packet_sent(self, *, size, now):
        self.sent += 1

    def write_fields(self, *, now):
        return [self.sent, 42]

    def on_sack_fields(self, *, fields, now):
        self.line.log("counted", fields[0], now)

class Allower(Receiver):
    highest = 0

    def on_control(self, *, sender, fields, now):
        assert fields == (sender.host, self.downlink.host, 7)
        self.sender, self.deadline = sender, now + 20

    def expire(self, now):
        self.deadline = math.inf
        self.sender.send(99)

    def on_data(self, *, sender, size, fields, marked, now):
        assert fields[1] == 42
        self.highest = max(self.highest, fields[0])

    def write_fields(self, *, sender, now):
        return [self.highest]
"""

LISTENER = """
from spraylab.plugin import WindowController

class Listener(WindowController):
    def on_tag(self, *, path, tag, now):
        self.line.log(tag.signal, tag.value, now)
        self.line.log(f"{tag.signal} at", tag.locator, now)

    def on_notice(self, *, path, tag, now):
        self.line.log("notice", path.ev, now)
"""


@pytest.fixture
def plugin(tmp_path):
    def write(text):
        (tmp_path / "mine.py").write_text(text)
        return "mine.py"

    return write


def incast(senders, size="1MB"):
    return {"pattern": "incast", "senders": senders, "size": size}


def logged(run, name):
    return run.table("series").filter(name=name)


def last_hop(run):
    return run.table("ports").filter(port="p0l0-h0")


def test_the_halves_talk_through_frames_and_keep_time(simulate, plugin):
    run = simulate(topology=SMALL, traffic=SEND, congestion=plugin(TALKERS))
    assert_intact(run.summary)
    packets, rtt = run.table("packets"), run.summary["base_rtt_us"]
    assert logged(run, "backlog")["value"].item() >= 100_000
    allowed = logged(run, "allowed").row(0, named=True)
    assert allowed["value"] == 99
    assert 28 < allowed["time_us"] < 20 + rtt
    first = packets.filter(kind="data", event="sent")["time_us"].min()
    assert first == pytest.approx(allowed["time_us"] + 5, abs=0.01)
    assert logged(run, "counted")["value"].max() == run.summary["packets"]["data"]
    assert packets.filter(kind="control", event="sent")["host"].to_list() == [0, 3]


def test_fields_cost_wire_time(simulate, plugin):
    runs = [
        simulate(topology=SMALL, traffic=SEND, **keys)
        for keys in ({}, {"congestion": plugin(TALKERS)}, {"telemetry": ["queue"]})
    ]
    plain, *others = (run.table("packets").filter(kind="data")["bytes"].max() for run in runs)
    assert [size - plain for size in others] == [12, 8]
    assert runs[1].summary["phases"][0]["bound_us"] > runs[0].summary["phases"][0]["bound_us"]


def test_senders_that_wait_for_ever_end_the_run(simulate, plugin):
    waiting = TALKERS.replace("math.inf\n        self.line.resume()", "now + 50")
    summary = simulate(topology=SMALL, traffic=SEND, congestion=plugin(waiting)).summary
    assert summary["stop_cause"] == "no-progress"
    assert "congestion plug-in" in summary["stopped"]
    assert "congestion plug-in" in str(summary["diagnosis"])


def test_a_hook_that_nothing_would_call_is_named(simulate, plugin):
    text = LISTENER + "\n    def on_control(self, fields, now):\n        pass\n"
    warnings = " ".join(simulate(traffic=SEND, congestion=plugin(text)).summary["warnings"])
    assert "on_tag is never called" in warnings
    assert "on_control is never called: the file has no Receiver" in warnings


def test_a_plugin_without_tags_keeps_its_own_telemetry_attribute(simulate, plugin):
    text = LISTENER.split("    def")[0] + "    telemetry = ['sent', 'queue']\n"
    assert simulate(traffic=SEND, congestion=plugin(text)).scenario.telemetry == []


def test_a_lost_control_packet_is_not_heard(simulate, plugin):
    cut = {"kind": "link-down", "target": "h0-p0l0", "one_way": True, "at": "20us", "until": "30us"}
    run = simulate(
        topology=SMALL, traffic=SEND, congestion=plugin(TALKERS), faults=[cut], time_limit="1ms"
    )
    assert not run.summary["completed"]
    assert logged(run, "allowed").is_empty()
    assert run.summary["packets"]["data"] == 0


@pytest.mark.parametrize(
    ("old", "new", "words"),
    [
        ("[self.sent, 42]", "[1]", "write_fields.*data_fields"),
        ("[self.highest]", "[0.5]", "write_fields.*whole numbers"),
        ("self.sender.send(99)", "self.sender.send(*range(9))", "at most 8 fields"),
        ("math.inf\n        self.sender", "now\n        self.sender", "deadline"),
        ("data_fields = 2", "data_fields = 9", "data_fields"),
    ],
)
def test_a_mistake_in_either_half_is_named(old, new, words, simulate, plugin):
    assert old in TALKERS
    with pytest.raises(api.SpraylabError, match=words):
        simulate(topology=SMALL, traffic=SEND, congestion=plugin(TALKERS.replace(old, new)))


@pytest.mark.parametrize(
    "path",
    [
        bundle.CONGESTION / "rccc.py",
        bundle.CONGESTION / "csig.py",
        bundle.SELECTORS / "shorter_queue.py",
    ],
    ids=lambda path: path.stem,
)
def test_the_bundled_ones_are_short_and_use_only_the_public_interface(path):
    text = path.read_text()
    modules = {node.module for node in ast.walk(ast.parse(text)) if hasattr(node, "module")}
    assert {name for name in modules if "spraylab" in name} == {"spraylab.plugin"}
    assert len(text.splitlines()) <= 150


@pytest.mark.parametrize("nscc", [False, True])
def test_credit_shares_an_incast_and_trims_only_at_first(nscc, simulate):
    run = simulate(
        topology=ONE_PLANE, traffic=incast(15), congestion={"name": "rccc", "nscc": nscc}
    )
    assert_intact(run.summary)
    phase = run.summary["phases"][0]
    assert phase["fairness"] >= 0.99
    assert phase["over_bound"] < 1.05
    trims = run.table("packets").filter(pl.col("event").cast(str).str.starts_with("trimmed"))
    assert trims["time_us"].max() < 5 * run.summary["base_rtt_us"]


@pytest.mark.parametrize("share", ["1%", "20%"])
@pytest.mark.parametrize("seed", [1, 2, 3])
def test_credit_goes_on_though_grants_are_lost(share, seed, simulate):
    loss = {"kind": "link-loss", "target": "h0-p0l0", "one_way": True, "rate": share}
    run = simulate(
        topology=ONE_PLANE, traffic=incast(15), congestion="rccc", faults=[loss], seed=seed
    )
    assert_intact(run.summary)
    assert run.summary["drops"]["fault_in"] > 0
    assert run.summary["phases"][0]["over_bound"] < (1.1 if share == "1%" else 1.6)


@pytest.mark.parametrize("name", ["rccc", "csig"])
def test_each_keeps_up_with_all_to_all_through_a_dead_spine(name, simulate):
    keys = {"traffic": {"pattern": "all-to-all", "size": "4MB"}}
    keys["faults"] = [{"kind": "switch-down", "target": "p0s0", "at": "20us"}]
    run = simulate(congestion=name, **keys)
    assert_intact(run.summary)
    assert run.summary["completion_us"] < 1.5 * simulate(**keys).summary["completion_us"]


def test_a_sender_without_credit_still_finds_its_peer_dead(simulate):
    run = simulate(
        topology=SMALL,
        traffic=SEND | {"size": "2MB"},
        congestion="rccc",
        faults=[{"kind": "switch-down", "target": "p0l0", "at": "40us"}],
        nic={"linear_retries": 1, "exponential_retries": 0},
    )
    assert run.summary["stop_cause"] == "job-failed"


def test_csig_halves_nsccs_queue_with_a_busy_link(simulate):
    keys = {"topology": ONE_PLANE, "traffic": incast(15, "2MB"), "switch": {"last_hop_ecn": True}}
    run, nscc = simulate(congestion="csig", **keys), simulate(**keys)
    assert_intact(run.summary)
    assert last_hop(run)["queue_bytes"].mean() < last_hop(nscc)["queue_bytes"].mean() / 2
    assert run.summary["phases"][0]["over_bound"] < 1 / 0.9


@pytest.mark.parametrize("by_fault", [False, True])
def test_each_signal_tells_of_the_bottleneck(by_fault, simulate, plugin):
    """A fixed window keeps a standing queue before a link of a quarter of the rate."""
    run = simulate(
        topology={
            "hosts": 4,
            "hosts_per_leaf": 2,
            "spines": 1,
            "link_rates": {} if by_fault else {"p0s0-p0l0": "25Gbps"},
        },
        faults=[{"kind": "link-slow", "target": "p0s0-p0l0", "factor": 4}] * by_fault,
        traffic=SEND | {"size": "2MB"},
        congestion=plugin(LISTENER),
        telemetry=["bandwidth", "delay", "queue", "load"],
    )
    steady = pl.col("time_us").is_between(200, 500)
    queue = run.table("ports").filter(steady, port="p0s0-p0l0")["queue_bytes"].mean()
    heard = dict(run.table("series").filter(steady).group_by("name").agg(pl.mean("value")).rows())
    assert queue > 50_000
    assert heard["queue"] == pytest.approx(queue, rel=0.1)
    assert heard["delay"] == pytest.approx(queue / (LINK / 4), rel=0.1)
    assert heard["bandwidth"] < 0.1 * LINK / 4
    bdp = LINK / 4 * run.summary["base_rtt_us"]
    assert heard["load"] == pytest.approx(1 + queue / bdp, rel=0.1)
    assert {heard[f"{name} at"] for name in ("bandwidth", "delay", "queue", "load")} == {0x2000}


def test_spare_bandwidth_is_what_a_slow_sender_leaves(simulate, plugin):
    run = simulate(
        topology=SMALL | {"link_rates": {"h3-p0l1": "25Gbps"}},
        traffic=SEND | {"size": "1MB"},
        congestion=plugin(LISTENER),
        telemetry=["bandwidth"],
    )
    steady = pl.col("time_us") > 100
    spare = logged(run, "bandwidth").filter(steady)["value"].mean()
    used = last_hop(run)["bytes"].max() / run.summary["completion_us"]
    assert LINK - spare == pytest.approx(used, rel=0.25)


def test_the_selector_steers_round_a_slow_link_by_its_tags(simulate):
    slow = {"topology": {"hosts": 16, "hosts_per_leaf": 4, "link_rates": {"p0l0-p0s0": "25Gbps"}}}
    told, blind = (simulate(selector=name, **slow) for name in ("shorter-queue", "oblivious"))
    assert_intact(told.summary)
    assert told.summary["completion_us"] < 0.8 * blind.summary["completion_us"]


@pytest.mark.parametrize("keys", [{}, {"srv6": "srh"}, {"forwarding": "ecmp"}], ids=str)
def test_a_switch_notifies_a_sender_before_the_receiver_could(keys, simulate, plugin):
    example = bundle.P4_EXAMPLES / "notify_sender"
    run = simulate(
        topology=ONE_PLANE,
        traffic=incast(4, "300kB"),
        switch={"last_hop_ecn": True},
        congestion=plugin(LISTENER),
        p4=f"{example}.json",
        controller=f"{example}.py",
        **keys,
    )
    assert_intact(run.summary)
    notices = logged(run, "notice")
    marked = run.table("packets").filter(event="placed", congested=True)
    # A SACK would need four links, and so more than 4 µs, to come back.
    assert notices["time_us"].min() < marked["time_us"].min() + 3
    assert 10 < notices.height == run.table("links")["created"].sum()
    # The meter allows one a microsecond, after a burst of four.
    at_the_last_hop = run.table("links").filter(pl.col("port").str.starts_with("p0l0-"))
    assert at_the_last_hop["created"].sum() <= 4 + math.ceil(run.summary["completion_us"])
