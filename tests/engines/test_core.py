"""However the core is run, it gives the traces that `test_digests` pins."""

import json
import os
import shlex
import shutil
import subprocess
import sys
import textwrap
from functools import partial
from pathlib import Path

import pytest

from spraylab.base import bundle, core
from spraylab.base.plugins import Plugin
from spraylab.engines.simulate import simulation
from spraylab.plugin import Line, RateController
from spraylab.switch.program import load_program
from tests.engines import traces
from tests.engines.checks import assert_intact
from tests.engines.test_digests import PINNED

ROOT = Path(__file__).resolve().parents[2]


def python(*arguments, cwd=ROOT, **variables):
    environment = os.environ | {"PYTHONPATH": str(cwd)} | variables
    done = subprocess.run(
        [sys.executable, *arguments], cwd=cwd, env=environment, capture_output=True, text=True
    )
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


@pytest.mark.compiled
def test_the_suite_runs_on_the_compiled_core_and_the_summary_says_so(default_simulation):
    assert core.WHY_NOT_COMPILED is None
    assert default_simulation.summary["core"] == "compiled"
    assert sys.modules["spraylab.nic.mrc.requester"].__file__.endswith(".so")


@pytest.mark.parametrize("part", range(4))
def test_the_uncompiled_core_gives_the_same_traces(part):
    names = traces.NAMES[part::4]
    digests = json.loads(python("-m", "tests.engines.traces", *names, SPRAYLAB_CORE="python"))
    assert digests == {name: PINNED[name] for name in names}


@pytest.mark.compiled
def test_the_uncompiled_core_can_call_p4_in_c():
    names = ["trimmed-incast", "segment-lists", "roce-reboot"]
    digests = json.loads(python("-m", "tests.engines.traces", *names, SPRAYLAB_CORE="/no/build"))
    assert digests == {name: PINNED[name] for name in names}


@pytest.mark.parametrize("name", traces.NAMES)
def test_p4_as_python_gives_the_same_trace(name, tmp_path, monkeypatch):
    monkeypatch.setattr(simulation, "load_program", partial(load_program, backend="python"))
    assert traces.digest(traces.run(name, tmp_path)) == PINNED[name]


@pytest.mark.parametrize("name", traces.NAMES)
def test_payload_changes_no_trace_and_every_byte_is_checked(name, tmp_path):
    run = traces.run(name, tmp_path, ["payload=true"])
    assert traces.digest(run) == PINNED[name]
    sizes = run.summary["bytes"]
    assert sizes["delivered"] > 0
    # Only an application knows what its own bytes should be.
    assert sizes["checked"] == (0 if name == "application" else sizes["delivered"])


@pytest.mark.compiled
@pytest.mark.parametrize(
    ("keys", "checked"), [({}, False), ({"pcap": True}, True), ({"pcap_links": "h0-p0l0"}, True)]
)
def test_frames_carry_payload_by_default_only_for_a_capture(simulate, keys, checked):
    summary = simulate(traffic={"pattern": "permutation", "size": "50kB"}, **keys).summary
    assert_intact(summary)
    assert summary["bytes"]["checked"] == summary["bytes"]["delivered"] * checked


@pytest.mark.parametrize(
    ("name", "key", "source"),
    [
        ("switch-down", "selector", bundle.SELECTORS / "health_aware.py"),
        ("roce-pfc-incast", "congestion", bundle.CONGESTION / "dcqcn.py"),
    ],
)
def test_a_users_copy_of_a_compiled_plug_in_gives_the_same_trace(name, key, source, tmp_path):
    copy = shutil.copy(source, tmp_path)
    assert traces.digest(traces.run(name, tmp_path, [f"{key}={copy}"])) == PINNED[name]


def test_a_selector_can_be_any_python_class_and_can_copy_its_state(simulate, tmp_path):
    (tmp_path / "odd.py").write_text(
        textwrap.dedent("""
            import copy, pickle
            from spraylab.plugin import Selector

            class Counted:
                __slots__ = ("count",)

            class Odd(Selector, Counted):
                def choose(self, plane, now, resend_of):
                    self.paths.note = self.count = 1
                    twin, active = copy.deepcopy(self), self.paths.active[plane]
                    kept = pickle.loads(pickle.dumps(copy.deepcopy(active)))
                    assert [path.ev for path in kept] == [path.ev for path in active]
                    return copy.copy(twin).paths.active[plane][0]
        """)
    )
    traffic = {"pattern": "permutation", "size": "10kB"}
    assert_intact(simulate(traffic=traffic, selector=str(tmp_path / "odd.py")).summary)


def test_a_bundled_plug_in_that_is_edited_meanwhile_runs_as_edited():
    path = bundle.CONGESTION / "dcqcn.py"
    edited = path.read_bytes().replace(b"self.alpha = 1.0", b"self.alpha = 0.25")
    line = Line(12_500, 10, 4096, print)
    assert Plugin(str(path), path.read_bytes()).make(RateController, line).alpha == 1
    assert Plugin(str(path), edited).make(RateController, line).alpha == 0.25


def test_a_command_warns_when_the_core_is_uncompiled_unasked(tmp_path):
    def errors(choice):
        command = [sys.executable, "-m", "spraylab", "simulate", "permutation"]
        command += ["--set", "traffic.size=10kB", "--out", tmp_path / str(len(choice))]
        environment = os.environ | {"SPRAYLAB_CORE": choice}
        return subprocess.run(command, cwd=ROOT, env=environment, capture_output=True).stderr

    assert b"plain Python" in errors("/no/build")
    assert b"plain Python" not in errors("python")


@pytest.mark.compiled
def test_damaged_frames_and_whole_runs_are_clean_under_the_sanitizers(tmp_path):
    compiler = shlex.split(os.environ.get("CC", "cc"))
    found = subprocess.run([*compiler, "-print-file-name=libasan.so"], capture_output=True)
    if not Path(runtime := found.stdout.decode().strip()).is_absolute():
        pytest.skip("the C compiler has no AddressSanitizer")
    flags = "-O0 -fsanitize=address,undefined -fno-sanitize-recover=all"
    python("scripts/compile.py", "--out", tmp_path, f"--flags={flags}")
    sanitized = partial(
        python,
        SPRAYLAB_CORE=str(tmp_path),
        SPRAYLAB_P4_CFLAGS=flags,
        XDG_CACHE_HOME=str(tmp_path),
        LD_PRELOAD=runtime,
        ASAN_OPTIONS="detect_leaks=0",
        PYTHONMALLOC="malloc",
    )
    library = sanitized("-c", "import spraylab.wire.frames as loaded; print(loaded.__file__)")
    assert b"__asan_report" in Path(library.strip()).read_bytes()

    outcomes = json.loads(sanitized("-m", "tests.nic.fuzzing", "80"))
    reached = {"forwarded", "read as data", "truncated", "bad iCRC", "bad length", "unknown EV"}
    assert reached | {"acknowledges an unsent packet"} <= outcomes.keys()
    names = ["many-hosts", "link-loss", "roce-reboot"]
    digests = json.loads(sanitized("-m", "tests.engines.traces", *names))
    assert digests == {name: PINNED[name] for name in names}


@pytest.mark.compiled
def test_an_edited_source_is_run_in_place_of_its_stale_compiled_form(tmp_path):
    for folder in ("spraylab", "plugins"):
        shutil.copytree(ROOT / folder, tmp_path / folder)
    program = (
        "from spraylab.base import core, time\n"
        "print(core.KIND, time.picoseconds(1), core.WHY_NOT_COMPILED)"
    )
    assert python("-c", program, cwd=tmp_path) == "compiled 1000000 None\n"
    source = tmp_path / "spraylab" / "base" / "time.py"
    source.write_text(source.read_text().replace("= 1_000_000", "= 2_000_000"))
    assert python("-c", program, cwd=tmp_path).startswith(
        "python 2000000 spraylab/base/time.py has changed"
    )
