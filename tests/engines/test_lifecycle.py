"""However a run ends, it leaves nothing behind. These tests signal only processes they started."""

import contextlib
import json
import os
import signal
import socket
import subprocess
import sys
import time
from pathlib import Path

import pytest

from tests.engines.checks import assert_intact

SMALL = {"planes": 2, "hosts": 4, "hosts_per_leaf": 2}
# Among those that Mininet, left to itself, would change for the whole machine.
SETTINGS = [
    "fs/file-max", "kernel/pty/max", "net/core/rmem_max", "net/core/netdev_max_backlog",
    "net/ipv6/conf/default/disable_ipv6",
]  # fmt: skip


def machine_state():
    paths = (Path("/proc/sys", name) for name in SETTINGS)
    return socket.if_nameindex(), [path.read_text() for path in paths if path.exists()]


def processes():
    """Each live process's parent and command line."""
    found = {}
    for folder in Path("/proc").glob("[0-9]*"):
        with contextlib.suppress(OSError):
            state, parent = (folder / "stat").read_text().rpartition(")")[2].split()[:2]
            if state != "Z":
                found[int(folder.name)] = int(parent), (folder / "cmdline").read_text()
    return found


class Emulation:
    def __init__(self, scenario, switch):
        self.out = scenario.with_suffix("")
        command = ["-m", "spraylab", "emulate", scenario, "--out", self.out, "--switch", switch]
        self.process = subprocess.Popen(
            [sys.executable, *command],
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
            start_new_session=True,
        )
        self.family = {}
        self.output = ""

    def wait_for(self, text, times=1):
        while self.output.count(text) < times:
            line = self.process.stdout.readline()
            assert line, self.output
            self.output += line
        everyone = processes()
        parents = {self.process.pid}
        while parents:
            children = {pid: cmd for pid, (parent, cmd) in everyone.items() if parent in parents}
            self.family |= children
            parents = set(children)
        return self

    def signal_child(self, words, number):
        pid = min(pid for pid, command in self.family.items() if words in command)
        try:
            os.kill(pid, number)
        except PermissionError:
            pytest.skip("the sandbox runs under sudo here, so its processes cannot be signalled")

    def end(self):
        self.output += self.process.communicate(timeout=120)[0]
        deadline = time.monotonic() + 30
        while survivors := self.family.keys() & processes().keys():
            assert time.monotonic() < deadline, [self.family[pid] for pid in survivors]
            time.sleep(0.05)
        assert "Traceback" not in self.output
        return self.process.returncode

    def summary(self):
        return json.loads((self.out / "summary.json").read_text())


@pytest.fixture
def start(write_scenario):
    before = machine_state()
    started = []

    def launch(switch="auto", size="4MB"):
        traffic = {"pattern": "permutation", "size": size}
        started.append(Emulation(write_scenario(topology=SMALL, traffic=traffic), switch))
        return started[-1]

    yield launch
    for emulation in started:
        emulation.process.kill()
        emulation.process.wait()
    assert machine_state() == before


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGKILL], ids=lambda n: n.name)
@pytest.mark.parametrize("moment", ["building the network", "calibrating", "%"])
def test_a_signal_at_any_stage_leaves_nothing(start, moment, number):
    emulation = start().wait_for(moment)
    assert emulation.family
    os.killpg(emulation.process.pid, number)
    code = emulation.end()
    if number == signal.SIGKILL:
        assert not (emulation.out / "summary.json").exists()
        return
    summary = emulation.summary()
    assert (code, summary["stopped"], summary["packets"]["unaccounted"]) == (130, "interrupted", 0)
    assert (summary["bytes"]["delivered"] > 0) == (moment == "%")


@pytest.mark.parametrize(
    ("switch", "victim", "number", "message"),
    [
        ("embedded", "emulate.agent", signal.SIGKILL, "agent h0 was killed by SIGKILL"),
        ("embedded", "emulate.agent", signal.SIGSTOP, "agent h0 stopped responding"),
        ("embedded", "switch_process", signal.SIGKILL, "the embedded switch process was killed"),
        ("embedded", "unshare", signal.SIGKILL, "the sandbox ended unexpectedly"),
        pytest.param(
            "bmv2",
            "simple_switch",
            signal.SIGKILL,
            "switch p0l0 was killed",
            marks=pytest.mark.bmv2,
        ),
        pytest.param("bmv2", "simple_switch", signal.SIGSTOP, "p0l0", marks=pytest.mark.bmv2),
    ],
)
def test_a_dead_part_is_named_and_the_results_so_far_are_kept(
    start, switch, victim, number, message
):
    emulation = start(switch, "8MB").wait_for("%")
    emulation.signal_child(victim, number)
    assert emulation.end() == 1
    summary = emulation.summary()
    assert message in summary["stopped"]
    assert message in emulation.output
    assert not summary["completed"]
    assert not summary["trusted"]
    assert summary["bytes"]["delivered"] > 0


def test_two_runs_at_once_do_not_collide(start):
    for emulation in [start(size="1MB"), start(size="1MB")]:
        assert emulation.end() == 0
        assert_intact(emulation.summary())


@pytest.mark.bmv2
def test_a_reboot_replaces_the_switchs_process(write_scenario):
    fault = {"kind": "switch-reboot", "target": "p0s0", "at": "20us", "until": "50us"}
    emulation = Emulation(write_scenario(topology=SMALL, faults=[fault]), "bmv2")
    emulation.wait_for("calibrating").wait_for("%", times=3)
    pids = [pid for pid, command in emulation.family.items() if "p0s0-eth1" in command]
    assert len(pids) == 2
    assert emulation.end() == 0
