"""Real packets over Mininet. Timing is compared only in a run that vouches for it."""

import shutil

import pytest
from scapy.utils import rdpcap

from spraylab import api
from spraylab.base import bundle
from tests.engines.checks import assert_default_story, assert_intact
from tests.engines.test_plugins import ONE_SPINE, WITNESS
from tests.host.apps import write_app
from tests.launch.launching import printed

pytestmark = pytest.mark.alone

SWITCHES = ["embedded", pytest.param("bmv2", marks=pytest.mark.bmv2)]
SMALL = {"planes": 2, "hosts": 4, "hosts_per_leaf": 2}


def trusted_run(scenario, folder, switch, dilation=None):
    """A busy machine gets two more tries, each at least twice as slow as the one before."""
    for attempt in range(3):
        run = api.emulate(scenario, folder / f"try-{attempt}", switch=switch, dilation=dilation)
        if run.summary["trusted"]:
            return run
        dilation = 2 * max(run.summary["dilation"], run.facts["calibrated_dilation"])
    pytest.fail(f"untrusted at a dilation of {run.summary['dilation']}: {run.summary['warnings']}")


def assert_agrees(run, simulation, within):
    expected = simulation.summary["completion_us"]
    assert run.summary["completion_us"] == pytest.approx(expected, rel=within)


@pytest.mark.parametrize("switch", SWITCHES)
def test_the_default_scenario_agrees_with_simulation(switch, default_simulation, tmp_path):
    run = trusted_run(api.load_scenario(), tmp_path, switch)
    assert run.summary["engine"] == switch
    assert_default_story(run)
    assert_agrees(run, default_simulation, 0.1)


@pytest.mark.parametrize("switch", SWITCHES)
def test_a_healthy_all_to_all_with_segment_lists(switch, simulate, tmp_path):
    simulation = simulate(
        topology=SMALL, traffic={"pattern": "all-to-all", "size": "2MB"}, srv6="srh"
    )
    run = trusted_run(simulation.scenario, tmp_path, switch)
    assert_intact(run.summary)
    assert run.summary["packets"]["lost"] == 0
    assert_agrees(run, simulation, 0.1)
    assert run.summary["paths_marked_bad"] == 0


@pytest.mark.parametrize("switch", SWITCHES)
def test_rails_with_forwarding_inside_nodes(switch, simulate, tmp_path):
    simulation = simulate(
        topology={"hosts": 4, "gpus_per_node": 2, "cabling": "rail-aligned"},
        traffic={"pattern": "all-reduce", "algorithm": "tree", "size": "100kB", "chunk": "16KiB"},
        rail_forwarding=True,
        payload=True,
    )
    # BMv2's whole slots alone make this short chain 8% slower, which leaves no room for lateness.
    run = trusted_run(simulation.scenario, tmp_path, switch, dilation=100_000)
    assert_intact(run.summary)
    assert run.summary["bytes"] == simulation.summary["bytes"]
    assert run.summary["packets"]["through_spines"] == 0
    assert_agrees(run, simulation, 0.1)


@pytest.mark.parametrize("switch", SWITCHES)
def test_an_incast_is_trimmed_and_marked_as_in_simulation(switch, tmp_path):
    """On a BMv2 whose control queue was limited in place of its data queue, nothing would be."""
    scenario = api.load_scenario("incast", ["traffic.size=300kB", "switch.last_hop_ecn=true"])
    simulation = api.simulate(scenario, tmp_path / "simulated", report=False)
    run = trusted_run(scenario, tmp_path, switch)
    for count in ("trimmed", "marked"):
        expected = simulation.summary["packets"][count]
        assert 0 < run.summary["packets"][count] == pytest.approx(expected, rel=0.3)
    # Who is trimmed last sets the end, which simulated seeds alone spread from 52 to 59 us.
    assert_agrees(run, simulation, 0.25)


INCAST = {"pattern": "incast", "size": "1MB"}
NOTIFY = bundle.P4_EXAMPLES / "notify_sender"
SLOW = {"hosts": 4, "hosts_per_leaf": 2, "link_rates": {"p0l0-p0s0": "25Gbps"}}
ONE_WAY = {"pattern": "send", "source": 0, "destination": 2, "size": "2MB"}
RING = ["h0 a", "h1 a", "h2 c", "h3 c", "a b", "a b", "b c 50Gbps 3us", "a d", "d c"]
# Each one's keys, and the figure that shows it at work.
NODES = {"hosts": 4, "gpus_per_node": 2, "hosts_per_leaf": 2}
MECHANISMS = {
    "rccc": (
        {"congestion": "rccc"},
        lambda run: run.table("packets").filter(kind="control").height,
    ),
    "csig": (
        # With three senders, 2% more link delay moves even a simulation's end by a third.
        {"congestion": "csig", "traffic": INCAST | {"senders": 2}},
        lambda run: run.table("packets").filter(event="trimmed_last_hop").height,
    ),
    "shorter-queue": (
        {"selector": "shorter-queue", "topology": SLOW, "traffic": ONE_WAY},
        lambda run: run.table("links").filter(port="p0l0-p0s0")["dequeued_bytes"].item(),
    ),
    "adaptive": (
        {"forwarding": "adaptive", "topology": SLOW, "traffic": ONE_WAY},
        lambda run: run.table("links").filter(port="p0l0-p0s0")["dequeued_bytes"].item(),
    ),
    "shared buffer": (
        {"switch": {"shared_buffer": "300kB", "alpha": 0.25}, "congestion": "rccc"},
        lambda run: run.table("ports")["queue_bytes"].max(),
    ),
    "notices": (
        {"p4": f"{NOTIFY}.json", "controller": f"{NOTIFY}.py", "switch": {"last_hop_ecn": True}}
        | {"congestion": "rccc"},
        lambda run: run.table("events").filter(kind="notice").height,
    ),
    "nccl": (
        {"topology": NODES, "traffic": {"pattern": "all-to-all", "size": "800kB", "nccl": {}}},
        lambda run: run.summary["bytes"]["scale_up"],
    ),
    "deepep": (
        {"topology": NODES, "traffic": {"pattern": "moe", "batch": 12, "deepep": "normal"}},
        lambda run: run.summary["bytes"]["flags"],
    ),
    "graph": (
        {"topology": {"links": RING, "switch_latency": "400ns"}, "traffic": ONE_WAY},
        lambda run: run.table("links").filter(port="a-b#2")["dequeued_bytes"].item(),
    ),
}


@pytest.mark.parametrize("switch", SWITCHES)
@pytest.mark.parametrize("name", MECHANISMS)
def test_a_mechanism_works_as_in_simulation(name, switch, simulate, tmp_path):
    keys, figure = MECHANISMS[name]
    simulation = simulate(**{"topology": SMALL | {"planes": 1}, "traffic": INCAST} | keys)
    run = trusted_run(simulation.scenario, tmp_path, switch)
    assert_intact(run.summary)
    assert 0 < figure(run) == pytest.approx(figure(simulation), rel=0.3)
    assert_agrees(run, simulation, 0.1)


def test_every_byte_is_checked_even_if_the_scenario_wants_no_payload(simulate, tmp_path):
    simulation = simulate(
        topology=SMALL, traffic={"pattern": "permutation", "size": "100kB"}, payload=False
    )
    summary = api.emulate(simulation.scenario, tmp_path / "emulated").summary
    assert_intact(summary)
    assert summary["bytes"]["checked"] == summary["bytes"]["offered"]
    assert "payload had no effect: it needs simulate" in summary["warnings"]
    assert simulation.summary["warnings"] == []


def test_the_uncompiled_core_emulates_through_a_lost_carrier(simulate, monkeypatch, tmp_path):
    simulation = simulate(
        topology=SMALL,
        traffic={"pattern": "permutation", "size": "1MB"},
        faults=[{"kind": "link-down", "target": "h0-p0l0", "at": "10us", "until": "30us"}],
    )
    monkeypatch.setenv("SPRAYLAB_CORE", "python")
    run = trusted_run(simulation.scenario, tmp_path, "embedded")
    assert_intact(run.summary)
    assert {"port_down", "port_up"} <= set(run.table("events").filter(host=0)["kind"])
    assert_agrees(run, simulation, 0.1)


@pytest.mark.parametrize("switch", SWITCHES)
def test_queue_samples_count_from_the_start_and_across_a_reboot(switch, write_scenario, tmp_path):
    path = write_scenario(
        topology=SMALL,
        traffic={"pattern": "permutation", "size": "2MB"},
        faults=[{"kind": "switch-reboot", "target": "p0s0", "at": "20us", "until": "50us"}],
    )
    run = api.emulate(api.load_scenario(path), tmp_path / "out", switch=switch)
    assert_intact(run.summary)
    for port in ("p0s0-p0l0", "p0l0-h0"):
        sent = run.table("ports").filter(port=port).sort("time_us")["bytes"]
        total = run.table("links").filter(port=port)["dequeued_bytes"].item()
        assert sent.is_sorted()
        assert 0.8 * total < sent[-1] <= total


def test_a_job_that_cannot_finish_names_its_connection(write_scenario, tmp_path):
    path = write_scenario(
        topology={"hosts": 2, "hosts_per_leaf": 1},
        faults=[{"kind": "switch-down", "target": "p0s0", "at": "20us"}],
        nic={"linear_retries": 0, "exponential_retries": 0},
    )
    summary = api.emulate(api.load_scenario(path), tmp_path / "out").summary
    assert summary["stopped"].endswith("retries exhausted")
    assert summary["unfinished"] == ["h0>h1", "h1>h0"]
    assert summary["bytes"]["delivered"] > 0
    assert summary["packets"]["unaccounted"] == 0


def test_a_dilation_that_the_machine_cannot_keep_up_with_is_not_trusted(write_scenario, tmp_path):
    # Every port would have to send 300,000 frames a second.
    path = write_scenario(topology=SMALL, traffic={"pattern": "permutation", "size": "500kB"})
    run = api.emulate(api.load_scenario(path), tmp_path / "out", dilation=10)
    assert not run.summary["trusted"]
    assert "late" in run.summary["warnings"][0]
    advice = next(warning for warning in run.summary["warnings"] if "--dilation" in warning)
    assert float(advice.split()[-1]) >= run.facts["calibrated_dilation"]


@pytest.mark.parametrize("switch", SWITCHES)
def test_roce_over_ecmp_is_rerouted_round_a_dead_spine(switch, tmp_path):
    scenario = api.load_scenario(
        "roce", ["topology={hosts: 4, hosts_per_leaf: 2}", "faults.at=5us", "traffic.size=200kB"]
    )
    summary = api.emulate(scenario, tmp_path, switch=switch).summary
    assert_intact(summary)
    assert summary["faults"][0]["packets_lost"] == summary["packets"]["lost"] > 0
    assert summary["faults"][0]["repaired_us"] > 55
    is_warned = any("take PFC figures from simulate" in one for one in summary["warnings"])
    assert is_warned == (summary["pauses"] is None) == (switch == "bmv2")


def test_the_embedded_switch_pauses_as_in_simulation(simulate, tmp_path):
    simulation = simulate(
        topology={"hosts": 4, "hosts_per_leaf": 2},
        traffic={"pattern": "incast", "size": "1MB"},
        transport="roce",
        congestion="line-rate",
        switch={"pfc_pause": "100kB"},
    )
    run = trusted_run(simulation.scenario, tmp_path, "embedded")
    assert_intact(run.summary)
    assert run.summary["packets"]["lost"] == 0
    paused, expected = (own.summary["pauses"]["total_us"] for own in (run, simulation))
    assert 0 < paused == pytest.approx(expected, rel=0.15)


@pytest.mark.parametrize("switch", SWITCHES)
def test_plugins_of_every_kind_from_a_users_files(switch, write_scenario, tmp_path):
    (tmp_path / "witness.py").write_text(WITNESS + "print('{chatter')")
    (tmp_path / "app.py").write_text(ONE_SPINE + "print('{chatter')")
    shutil.copy(bundle.CONGESTION / "aimd.py", tmp_path)
    shutil.copy(bundle.LOSS_DETECTORS / "sleek.py", tmp_path)
    path = write_scenario(
        topology={"hosts": 4, "hosts_per_leaf": 2},
        traffic={"pattern": "permutation", "size": "300kB"},
        selector="witness.py",
        congestion="aimd.py",
        loss_detector="sleek.py",
        controller={"name": "app.py", "spine": 1},
        p4=str(bundle.P4_EXAMPLES / "arrival_marking.json"),
    )
    run = api.emulate(api.load_scenario(path), tmp_path / "out", switch=switch)
    assert_intact(run.summary)
    assert {"marked", "window"} <= set(run.table("series")["name"])
    assert run.table("links").filter(port="p0l0-p0s0")["tx"].item() == 0


@pytest.mark.parametrize("switch", SWITCHES)
def test_each_link_takes_its_own_time(switch, write_scenario, tmp_path):
    hops = ["p0l0-p0s0", "p0s0-p0l1"]
    topology = {"hosts": 2, "hosts_per_leaf": 1, "link_delay": "2us"}
    path = write_scenario(
        topology=topology | {"link_rates": {hops[0]: "25Gbps"}},
        traffic={"pattern": "send", "size": 4096},
        pcap_links=hops,
    )
    run = trusted_run(api.load_scenario(path), tmp_path, switch)
    [flow] = run.table("flows").to_dicts()
    left = [
        float(rdpcap(str(run.path / f"{name}.pcapng"))[0].time) * 1e6 - flow["posted_us"]
        for name in ("p0l0-p0s0", "p0l1-p0s0")
    ]
    slot = 4242 / 12_500
    expected = [2 + slot, 4 + 5 * slot, 8 + 7 * slot]
    assert [*left, flow["delivered_us"] - flow["posted_us"]] == pytest.approx(expected, abs=0.5)


@pytest.mark.parametrize("switch", SWITCHES)
def test_frames_on_a_link_when_it_dies_are_lost(switch, simulate, tmp_path):
    simulation = simulate(
        topology={"planes": 2, "hosts": 2, "hosts_per_leaf": 1, "link_delay": "4us"},
        traffic={"pattern": "send", "size": "2MB"},
        faults=[{"kind": "link-down", "target": "h1-p0l1", "at": "40us"}],
    )
    run = trusted_run(simulation.scenario, tmp_path, switch)
    [fault], [expected] = run.summary["faults"], simulation.summary["faults"]
    assert fault["first_loss_us"] == pytest.approx(expected["first_loss_us"], abs=2)
    assert fault["first_loss_us"] < 40 - 2.5 * 4
    assert fault["failover_us"] == pytest.approx(expected["failover_us"], rel=0.1)


def test_unlimited_retries_need_a_time_limit_if_a_fault_never_ends(write_scenario, tmp_path):
    fault = {"kind": "switch-down", "target": "p0s0"}
    path = write_scenario(nic={"exponential_retries": 25}, faults=[fault])
    with pytest.raises(api.SpraylabError, match="set time_limit"):
        api.emulate(api.load_scenario(path), tmp_path / "out")


@pytest.mark.parametrize("switch", SWITCHES)
def test_an_application_runs_beside_another_job_as_in_simulation(switch, simulate, tmp_path):
    app = {"name": "parameter_server.py", "steps": 2, "weights": 10_000, "compute": "5us"}
    other = {"pattern": "permutation", "size": "100kB", "job": "other"}
    simulation = simulate(topology=SMALL, traffic=[{"app": app}, other])
    run = trusted_run(simulation.path / "scenario.yaml", tmp_path, switch)
    assert_agrees(run, simulation, 0.1)
    assert run.summary["values"]["loss"] == pytest.approx(simulation.summary["values"]["loss"])
    assert run.summary["bytes"]["delivered"] == simulation.summary["bytes"]["delivered"]


def test_an_emulated_application_says_who_waits_and_what_raised(write_scenario, tmp_path):
    def emulate(name, body):
        path = write_scenario(topology=SMALL, traffic={"app": write_app(tmp_path, body)})
        return api.emulate(path, tmp_path / name, switch="embedded", report=False).summary

    assert "rank 3 waits for rank 0" in emulate("hung", "await rank.receive(0)")["stopped"]
    assert (
        "py:6: rank 2 raised ZeroDivisionError"
        in emulate("raised", "1 / (rank.number - 2)")["stopped"]
    )


@pytest.mark.torch
@pytest.mark.parametrize("switch", SWITCHES)
def test_a_launch_learns_what_it_does_in_simulation(switch, write_scenario, tmp_path):
    command = ["moe_training.py", "--steps", "1", "--tokens", "64", "--width", "32"]
    scenario = api.load_launch(
        command, write_scenario(topology=SMALL | {"hosts": 2, "hosts_per_leaf": 1})
    )
    simulation = api.simulate(scenario, tmp_path / "simulated", report=False)
    run = trusted_run(scenario, tmp_path, switch)
    assert_agrees(run, simulation, 0.1)
    assert printed(run) == printed(simulation) != ""
    assert "the launched ranks" in run.summary["lag"]
