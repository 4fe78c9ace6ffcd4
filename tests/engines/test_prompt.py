"""`emulate --cli`, driven by a script on its standard input."""

import re
import subprocess
import sys

import pytest

from spraylab import api
from spraylab.engines.emulate import p4_shell
from tests.engines.checks import assert_intact

SWITCHES = ["embedded", pytest.param("bmv2", marks=pytest.mark.bmv2)]
SMALL = {"planes": 2, "hosts": 4, "hosts_per_leaf": 2}

SHELL_SCRIPT = """
import p4runtime_sh.shell as shell
from p4runtime_sh.p4runtime import P4RuntimeWriteException

def route(port="1"):
    entry = TableEntry("Ingress.srv6.routes")(action="Ingress.srv6.forward")
    entry.match["destination"], entry.action["port"] = "fcbb:bb00:2fff::/48", port
    return entry

def say(label, request):
    try:
        request()
        print("SAW", label, "OK")
    except P4RuntimeWriteException as error:
        print("SAW", label, [e.canonical_code for _, e in error.errors])
    except Exception as error:
        print("SAW", label, getattr(error, "grpc_error", error).code().name)

def malformed():
    update = shell.p4runtime_pb2.Update(type="INSERT", entity={"table_entry": route().msg()})
    update.entity.table_entry.match[0].lpm.prefix_len = 200
    shell.client.write_update(update)

def count():
    print("SAW routes", len(list(TableEntry("Ingress.srv6.routes").read())))

count()
print("SAW rx", sum(cell.packet_count for cell in CounterEntry("rx").read()) > 0)
say("insert", route().insert)
count()
say("duplicate", route().insert)
say("delete", route().delete)
say("missing", route().delete)
say("malformed", malformed)
shell.client.election_id = (0, 1)
say("not primary", route().insert)
count()
"""


@pytest.fixture
def converse(write_scenario, tmp_path):
    def run(switch, *lines):
        path = write_scenario(topology=SMALL, traffic={"pattern": "permutation", "size": "600kB"})
        command = [sys.executable, "-m", "spraylab", "emulate", path, "--cli", "--switch", switch]
        done = subprocess.run(
            [*command, "--out", "out"],
            input="\n".join(lines),
            capture_output=True,
            text=True,
            cwd=tmp_path,
        )
        assert "Traceback" not in done.stderr
        return done.returncode, done.stdout.split("spraylab> ")[1:]

    return run


@pytest.mark.alone
@pytest.mark.parametrize("switch", SWITCHES)
def test_a_session_is_steered_by_hand_and_its_scenario_replays_it(converse, switch, tmp_path):
    code, said = converse(
        switch,
        *(
            "pingall",
            "trace h0 h3 p1 1",
            "fail p1s1",
            "pingall",
            "trace h0 h3 p1 1",
            "restore p1s1",
        ),
        *("h0 ip -brief link", "start", "wait 10us", "link h0 p0l0 down", "paths h0", "wait"),
        *("restore h0-p0l0", "fail p1", "status", "restore p1", "start traffic.size=50kB", "wait"),
        'send h0 p1 to("h2", 1)/Mrc(opcode="probe", qp=0x100)/Probe(probe_id=0x8123)',
        "wait 20us",
    )
    assert code == 0
    assert "40 of 40 arrived" in said[0]
    addresses = re.findall(r"fcbb:bb01:(\S+)::", said[1])
    assert addresses == ["1000:2001:1001:e001", "2001:1001:e001", "1001:e001", "e001"]
    assert "32 of 40 arrived" in said[3]
    assert "Lost at p1s1" in said[4]
    assert "h0-eth1" in said[6]
    assert "to h2, plane 0, EV 0xc000: port down" in said[10]
    assert re.search(r"p1 .* 0/4", said[14])
    assert "Arrived at h2" in said[18]

    run = api.open_run(tmp_path / "out")
    assert_intact(run.summary)
    assert [job["bytes"] for job in run.summary["jobs"]] == [2_400_000, 200_000]
    assert [fault["kind"] for fault in run.summary["faults"]] == [
        "switch-down",
        "link-down",
        "plane-down",
    ]
    assert run.summary["faults"][1]["packets_lost"] == run.summary["packets"]["lost"] > 0
    assert run.table("packets").filter(host=2, kind="probe", event="received").height >= 1
    again = api.simulate(api.load_scenario(run.path / "scenario.yaml"), tmp_path / "again").summary
    assert again["jobs"][0]["start_us"] == run.summary["jobs"][0]["start_us"]


def test_mistakes_are_explained_and_the_prompt_goes_on(converse, tmp_path):
    mistakes = {
        "pingal": "did you mean 'pingall'",
        "iperf": "no command or node",
        "fail h9-p0l0": "no host 'h9'",
        "fail p0s0 rate=2": "rate",
        "restore p0": "has not failed",
        "trace h0": "write trace FROM TO",
        "trace h0 h3 p0 9": "from 0 to 1",
        "start topology.hosts=9": "can change now",
        "start traffic.size=lots": "is not a size",
        "send h0 p0 IPv6(": "no Scapy packet",
        "source nope": "No such file",
        "p4 p0s9": "no switch",
    }
    code, said = converse("embedded", *mistakes)
    assert code == 2
    for answer, words in zip(said, mistakes.values(), strict=False):
        assert words in answer
    assert "no results" in said[len(mistakes)]
    assert not (tmp_path / "out").exists()


@pytest.mark.parametrize("switch", SWITCHES)
def test_p4runtime_shell_gets_the_same_answers_from_both_switches(converse, switch, tmp_path):
    (tmp_path / "script.py").write_text(SHELL_SCRIPT)
    code, said = converse(switch, "p4 p0l0 script.py", "fail p0l0", "trace h0 h3")
    if not p4_shell.is_installed(p4_shell.environment()):
        pytest.skip("p4runtime-shell could not be installed")
    assert re.findall(r"SAW (.*)", said[0]) == [
        "routes 4", "rx True", "insert OK", "routes 5", "duplicate [6]", "delete OK", "missing [5]",
        "malformed [3]", "not primary PERMISSION_DENIED", "routes 4",
    ]  # fmt: skip
    # The run's own client has become primary again.
    assert "Lost at p0l0" in said[2]
    assert code == 0


def test_sigterm_closes_the_prompt_and_keeps_the_results(write_scenario, tmp_path):
    command = [sys.executable, "-m", "spraylab", "emulate", write_scenario(topology=SMALL), "--cli"]
    pipes = dict.fromkeys(("stdin", "stdout"), subprocess.PIPE)
    with subprocess.Popen([*command, "--out", "out"], cwd=tmp_path, text=True, **pipes) as process:
        print("start\nwait 20us", file=process.stdin, flush=True)
        next(line for line in process.stdout if line.startswith("At "))
        process.terminate()
        assert "the prompt was closed" in process.stdout.read()
    assert api.open_run(tmp_path / "out").summary["bytes"]["delivered"] > 0
