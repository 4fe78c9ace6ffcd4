"""Adaptive routing, shared buffers, and P4 programs given as source."""

import shutil

import polars as pl
import pytest

from benchmarks.incast import saturating
from spraylab import api
from spraylab.base import bundle
from tests.engines.checks import assert_intact
from tests.engines.test_congestion import LISTENER

FABRIC = {"hosts": 16, "hosts_per_leaf": 4}
SLOW = FABRIC | {"link_rates": {"p0l0-p0s0": "25Gbps"}}
ADAPTIVE = {"forwarding": "adaptive"}
POOL, FRAME = 1_000_000, 4250


def share(run, leaf="p0l0"):
    """Of a leaf's data that went up to the first spine."""
    up = run.table("links").filter(pl.col("port").str.starts_with(f"{leaf}-p0s"))
    return up.filter(port=f"{leaf}-p0s0")["dequeued_bytes"].item() / up["dequeued_bytes"].sum()


def test_adaptive_routing_gives_a_slow_link_its_due(simulate):
    adaptive, spray = (simulate(topology=SLOW, forwarding=way) for way in ("adaptive", "spray"))
    assert_intact(adaptive.summary)
    assert share(adaptive) == pytest.approx(25 / 325, abs=0.02)
    assert share(spray) > 0.12


def test_stale_grades_make_packets_herd(simulate):
    def deepest(staleness):
        run = simulate(topology=FABRIC, switch={"staleness": staleness}, **ADAPTIVE)
        return run.table("ports").filter(pl.col("port").str.contains("-p0s"))["queue_bytes"].max()

    assert deepest("8us") > 4 * deepest("0us")


def test_a_flowlet_keeps_its_port_and_so_its_order(simulate):
    def reordered(unit):
        run = simulate(
            topology=SLOW,
            traffic={"pattern": "send", "source": 0, "destination": 4, "size": "1MB"},
            transport="roce",
            switch={"adaptive": unit},
            **ADAPTIVE,
        )
        assert_intact(run.summary)
        return run.summary["packets"]["discarded"]

    assert reordered("flowlet") == 0 < reordered("packet")


def test_adaptive_routing_cannot_see_a_silent_failure(simulate):
    dead = [{"kind": "switch-down", "target": "p0s0", "at": "20us"}]
    adaptive, static = (simulate(topology=FABRIC, faults=dead, **keys) for keys in (ADAPTIVE, {}))
    assert_intact(adaptive.summary)
    assert adaptive.summary["packets"]["lost"] > 5 * static.summary["packets"]["lost"]


@pytest.mark.parametrize("topology", ["dragonfly", "two-sites"])
def test_adaptive_routing_follows_a_graph(topology, simulate):
    traffic = {"pattern": "permutation", "size": "200kB", "shift": 4}
    assert_intact(simulate(topology=topology, traffic=traffic, **ADAPTIVE).summary)


@pytest.mark.parametrize(("queues", "alpha"), [(1, 1), (2, 0.5), (4, 1), (8, 4)])
def test_saturated_queues_settle_at_their_dynamic_threshold(queues, alpha, simulate):
    steady = simulate(**saturating(queues, alpha)).table("ports")
    steady = steady.filter(pl.col("time_us").is_between(150, 250))
    depths = steady.group_by("port").agg(pl.mean("queue_bytes"))["queue_bytes"]
    due = alpha * POOL / (1 + queues * alpha)
    assert depths.mean() == pytest.approx(due, abs=FRAME)
    assert depths.to_list() == pytest.approx([due] * queues, abs=2 * FRAME)


def test_a_shared_buffer_trims_at_the_threshold(simulate):
    run = simulate(
        topology=FABRIC,
        traffic={"pattern": "incast", "size": "500kB"},
        switch={"shared_buffer": "600kB", "alpha": 0.5},
    )
    assert_intact(run.summary)
    assert run.summary["packets"]["trimmed"] > 0
    deepest = run.table("ports").filter(port="p0l0-h0")["queue_bytes"].max()
    assert deepest == pytest.approx(200_000, abs=6000)


@pytest.mark.parametrize("alpha", [0.125, 2])
def test_pfc_keeps_a_shared_buffer_from_overflowing(alpha, simulate):
    run = simulate(
        topology=FABRIC,
        traffic={"pattern": "incast", "size": "1MB"},
        transport="roce",
        forwarding="ecmp",
        congestion="line-rate",
        switch={"shared_buffer": "1MB", "alpha": alpha},
    )
    assert_intact(run.summary)
    assert run.summary["pauses"]["count"] > 0
    assert run.summary["drops"]["queue_full"] == 0
    assert run.table("ports")["queue_bytes"].max() <= POOL


@pytest.fixture
def own_program(tmp_path, monkeypatch):
    """A copy of the bundled program, in a folder whose name a shell would act on."""
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    folder = tmp_path / "my $(touch oops), p4"
    folder.mkdir()
    shutil.copy(bundle.P4_SOURCE / "marking.p4", folder)
    return shutil.copy(bundle.P4_SOURCE / "spraylab.p4", folder / "mine.p4")


@pytest.mark.p4c
def test_a_programs_own_signal_reaches_the_sender(own_program, simulate, tmp_path):
    marking = own_program.with_name("marking.p4")
    count_hops = "apply {\n hdr.tag.value = hdr.tag.value + 1;\n"
    marking.write_text(marking.read_text().replace("apply {", count_hops))
    (tmp_path / "listener.py").write_text(LISTENER)
    run = simulate(
        topology=FABRIC, p4=str(own_program), congestion="listener.py", telemetry="custom"
    )
    assert set(run.table("series").filter(name="custom")["value"]) == {3}
    # The run's folder is enough to repeat it.
    shutil.rmtree(own_program.parent)
    again = api.simulate(api.load_scenario(run.path / "scenario.yaml"), tmp_path / "again")
    assert again.summary["completion_us"] == run.summary["completion_us"]


@pytest.mark.p4c
@pytest.mark.parametrize("file", ["mine.p4", "marking.p4"])
def test_an_error_is_at_the_users_line(file, own_program, simulate):
    path = own_program.with_name(file)
    path.write_text("\n\nconst bit<8> WRONG = missing;\n" + path.read_text())
    with pytest.raises(api.SpraylabError) as raised:
        simulate(p4=str(own_program))
    assert f"{path}(3)" in str(raised.value)


def test_source_without_p4c_says_what_is_missing(own_program, simulate, monkeypatch):
    monkeypatch.setenv("PATH", "")
    with pytest.raises(api.SpraylabError, match="p4c-bm2-ss is not on PATH"):
        simulate(p4=str(own_program))


ALARM = """
    register<bit<1>>(1) told;
    apply {
        bit<1> before;
        told.read(before, 0);
        told.write(0, 1);
        if (before == 0) { digest<first_t>(1, {std.ingress_port, 77}); }
"""
LISTENING = """
from dataclasses import replace
from spraylab.plugin import ControllerApp, changes, queue_entries, srv6_entries

class MarkAll(ControllerApp):
    def entries(self, switch):
        return [*srv6_entries(self.fabric, switch), *queue_entries(self.fabric, switch)]

    def on_digest(self, switch, digest):
        assert digest.name == "first_t" and digest.values[1] == 77
        assert digest.values[0] in self.fabric.wiring.switches[switch].values()
        queues = replace(self.fabric.queues, ecn_min=0, ecn_max=0)
        eager = queue_entries(replace(self.fabric, queues=queues), switch)
        return [(switch, own) for own in changes(queue_entries(self.fabric, switch), eager)]
"""


@pytest.mark.p4c
@pytest.mark.parametrize(
    "switch",
    [
        None,
        pytest.param("embedded", marks=pytest.mark.alone),
        pytest.param("bmv2", marks=[pytest.mark.alone, pytest.mark.bmv2]),
    ],
)
def test_a_controller_hears_a_digest_and_answers(switch, own_program, simulate, tmp_path):
    source = (bundle.P4_SOURCE / "srv6.p4").read_text().replace("    apply {", ALARM)
    own_program.with_name("srv6.p4").write_text("struct first_t { port_t p; bit<8> n; }\n" + source)
    (tmp_path / "listening.py").write_text(LISTENING)
    run = simulate(
        topology={"hosts": 4, "hosts_per_leaf": 2},
        traffic={"pattern": "send", "source": 0, "destination": 2, "size": "1MB"},
        p4=str(own_program),
        controller="listening.py",
        convergence="30us",
    )
    if switch:
        run = api.emulate(run.scenario, tmp_path / "emulated", switch=switch)
    assert_intact(run.summary)
    assert 30 < run.table("packets").filter(kind="data", congested=True)["time_us"].min() < 45
