"""The parts of the benchmarks that could be wrong without anyone noticing. Nothing is timed."""

import json
import re
from dataclasses import asdict, replace

import pytest
import yaml

from benchmarks import __main__ as command
from benchmarks import agreement, htsim, incast, switch
from benchmarks.cases import Case
from benchmarks.rate_search import PRECISION, Limit, Trial, highest_rate
from benchmarks.results import Options, Result, Table
from spraylab import api
from spraylab.experiment.experiment import Experiment

INCAST = Case(hosts=16, hosts_per_leaf=4, size=2000, senders=2)
PERMUTATION = Case(hosts=32, hosts_per_leaf=4, size=2000)

OUTPUT = """Starting simulation
Flow Uec_14_0 flowId 1 uecSrc 0 starting at 0
Flow Uec_15_0 flowId 2 uecSrc 1 finished at 1166.91 total messages 1 total packets 490 RTS 0
Flow Uec_14_0 flowId 1 uecSrc 0 finished at 987.5 total messages 1 total packets 490 RTS 0
Done
New: 980 Rtx: 77 RTS: 0 Bounced: 0 ACKs: 300 NACKs: 77 Pulls: 0 sleek_pkts: 0
"""


def test_htsim_gives_its_last_finish_and_its_first_transmissions():
    outcome = htsim.parse_output(OUTPUT, INCAST, 0.49)
    assert (outcome.completion_us, outcome.packets, outcome.us_per_packet) == (1166.91, 980, 500)


@pytest.mark.parametrize(
    ("output", "message"),
    [
        (re.sub(".*1166.*\n", "", OUTPUT), "finished 1 of 2"),
        (OUTPUT.replace("Uec_15_0", "Uec_14_0"), "finished 1 of 2"),
        (OUTPUT.replace("New", "Old"), "no packet totals"),
    ],
)
def test_an_incomplete_htsim_run_is_no_result(output, message):
    with pytest.raises(api.SpraylabError, match=message):
        htsim.parse_output(output, INCAST, 1)


@pytest.mark.parametrize("case", [INCAST, PERMUTATION], ids=str)
def test_both_simulators_get_the_same_fabric_and_flows(case, tmp_path):
    file = tmp_path / "case.yaml"
    file.write_text(yaml.safe_dump(case.scenario()))
    experiment = Experiment(api.load_scenario(str(file)))
    ours = [(t.source, t.destination, t.size) for t in experiment.job.workloads[0].phases[0].flows]
    matrix = htsim.matrix_file(case)
    theirs = re.findall(r"(\d+)->(\d+) id \d+ start 0 size (\d+)", matrix)
    assert [tuple(map(int, flow)) for flow in theirs] == ours
    assert matrix.startswith(f"Nodes {case.hosts}\nConnections {len(ours)}\n")

    topology = experiment.topology
    whole, leaf, spine = (
        {key: int(value) for key, value in map(str.split, part.splitlines())}
        for part in htsim.topology_file(case).split("\n\n")
    )
    assert (whole["Nodes"], whole["Podsize"]) == (topology.hosts, topology.hosts)
    assert (leaf["Radix_Down"], leaf["Radix_Up"]) == (topology.hosts_per_leaf, topology.spines)
    assert spine["Radix_Down"] == topology.leaves
    for tier in (leaf, spine):
        assert tier["Downlink_speed_Gbps"] * 1e9 == topology.link_rate
        assert tier["Downlink_Latency_ns"] / 1e3 == topology.link_delay


def test_agreement_compares_means_and_hides_no_run():
    def runs(*times):
        return [{"completion_us": time, "faults": [], "trusted": time != 130} for time in times]

    text = agreement.cell("completion", runs(110, 130, None), runs(90, 110))
    assert re.fullmatch(r"120 ± \d+ \(\+20.0%\), 1 without it, 1 untrusted", text)


def carried(rate, **changes):
    sent = round(2 * rate)
    return replace(Trial(rate, 2, rate, sent, sent, 1e-4, 0.3, 2.5), **changes)


@pytest.mark.parametrize("capacity", [150, 3000, 8000, 77_000])
@pytest.mark.parametrize(
    ("overloaded", "cause"),
    [
        (lambda rate, _: carried(rate, received=round(2 * rate) - 1), "loss"),
        (lambda rate, most: carried(rate, final_delay=2 * (rate / most - 1)), "a growing queue"),
        (lambda rate, most: carried(rate, offered_rate=most), "the generator"),
    ],
)
def test_the_search_finds_the_limit_and_its_cause(capacity, overloaded, cause):
    limit = highest_rate(lambda r: overloaded(r, capacity) if r > capacity else carried(r), 8000)
    assert capacity / (1 + PRECISION) <= limit.rate <= capacity * 1.011
    assert limit.cause == cause


def test_one_stall_does_not_end_the_search():
    tried = set()

    def measure(rate):
        stalls = rate not in tried
        tried.add(rate)
        return carried(rate, received=0) if stalls or rate > 16_000 else carried(rate)

    assert highest_rate(measure, 8000).rate == 16_000


def test_a_fabric_that_carries_nothing_has_no_rate():
    assert highest_rate(lambda rate: carried(rate, received=0), 8000) == Limit(0, "loss")


def test_cpu_is_shared_over_hops_and_counts_only_loss_free_trials():
    trials = [carried(1000), carried(1000, received=5, cpu_seconds=9), carried(4000, received=5)]
    findings = {"idle_cores": 0.012, "steady": [asdict(trial) for trial in trials]}
    assert switch.cpu_per_hop(findings, 1000, less_idle=False) == pytest.approx(50)
    assert switch.cpu_per_hop(findings, 1000, less_idle=True) == pytest.approx(45)
    assert switch.cpu_per_hop(findings, 4000, less_idle=False) is None


def test_a_benchmark_that_cannot_run_says_so_and_the_rest_go_on(monkeypatch, capsys, tmp_path):
    def broken(options):
        raise api.SpraylabError("no network")

    working = Result(tables=[Table("Speed", ["a", "b"], [["1", "2"]])], measurements={"a": 1.25})
    monkeypatch.setattr(command, "BENCHMARKS", {"broken": broken, "working": lambda _: working})
    assert command.main(["--json", str(tmp_path / "out.json")]) == 1
    printed = capsys.readouterr().out
    assert "**Not measured:** no network" in printed
    assert "| a | b |\n| --- | --- |\n| 1 | 2 |" in printed
    assert json.loads((tmp_path / "out.json").read_text())["working"]["measurements"] == {"a": 1.25}


@pytest.mark.parametrize("arguments", [["swich"], ["--htsim", "absent"], ["--json", "absent/file"]])
def test_bad_arguments_are_refused_before_anything_runs(arguments):
    with pytest.raises(SystemExit, match="2"):
        command.main(arguments)


def test_the_incast_benchmark_fills_its_tables():
    policies, losses, pool = incast.run(Options(quick=True)).tables
    assert [len(table.rows) for table in (policies, losses, pool)] == [8, 4, 12]
    assert {row[2] for row in losses.rows} == {"1 of 1"}
    assert all(float(found) == pytest.approx(float(due), abs=5) for *_, due, found in pool.rows)
