"""Sweeps, on local processes and on a real Dask scheduler at a loopback address."""

import os
import signal
import socket
import subprocess
import sys
import time
from contextlib import ExitStack

import distributed
import pytest
from polars.testing import assert_frame_equal
from rich.console import Console

from spraylab import api
from spraylab.analysis.statistics import mean_and_interval
from spraylab.report.sweeps import format_estimate, print_sweep
from spraylab.studies.sweep.point import fingerprint

SCENARIO = """
topology: {hosts: 4, hosts_per_leaf: 2}
traffic: {pattern: poisson, load: 50%, duration: 20us, cdf: sizes.csv}
selector: mine.py
"""
# Each run adds its process's id to a file. Made once, the file `doom` kills the next to see it.
SELECTOR = """
import os, pathlib, signal
from spraylab.plugin import Selector

class Mine(Selector):
    def __init__(self, paths, folder: str, mode: str = "fine"):
        super().__init__(paths)
        if mode == "raise":
            raise KeyError("oops")
        with open(f"{folder}/calls", "a") as calls:
            print(os.getpid(), file=calls)
        try:
            if mode != "fatal":
                pathlib.Path(folder, "doom").unlink()
            os.kill(os.getpid(), signal.SIGKILL)
        except FileNotFoundError:
            pass

    def choose(self, plane, now, resend_of):
        return self.paths.rng.choice(self.paths.active[plane])
"""
SWEEP = """
scenario: base.yaml
set: {selector.folder: FOLDER}
vary:
  Transport:
    MRC:
    =RoCE, 2 QPs: {transport: roce, forwarding: ecmp, nic.queue_pairs: 2}
seeds: 3
metrics: [completion_us, bytes.offered]
"""


@pytest.fixture
def sweep_file(tmp_path):
    home = tmp_path / "home"
    home.mkdir()
    files = {"base.yaml": SCENARIO, "mine.py": SELECTOR, "sizes.csv": "1000,0\n40000,1\n"}
    for name, text in (files | {"grid.yaml": SWEEP.replace("FOLDER", str(tmp_path))}).items():
        (home / name).write_text(text)
    return home / "grid.yaml"


def sweep(path, out="out", vary=(), seeds=None, **options):
    grid = api.load_sweep(path, vary=vary, seeds=seeds)
    return api.sweep(grid, path.parent.parent / out, **options)


def test_confidence_intervals_follow_students_t():
    assert mean_and_interval([1, 3]) == pytest.approx((2, 12.7062), rel=1e-4)
    assert mean_and_interval([0, 6] * 5) == pytest.approx((3, 2.26216), rel=1e-4)
    assert mean_and_interval([4]) == (4, None)


def test_a_sweep_equals_its_single_runs_and_reruns_only_what_changed(sweep_file, tmp_path):
    first = sweep(sweep_file, keep_runs=True)
    points, means = first.table("points"), first.table()
    assert means["transport"].to_list() == ["MRC", "=RoCE, 2 QPs"]
    assert "'=RoCE" in (first.path / "means.csv").read_text()
    offered = points["bytes.offered"].to_list()
    assert offered[:3] == offered[3:]
    assert len(set(offered)) == 3
    assert means["completion_us"][0] == pytest.approx(points["completion_us"][:3].mean())
    again = api.simulate(first.run(points["key"][4]).scenario, tmp_path / "again")
    assert again.summary["completion_us"] == points["completion_us"][4]

    (tmp_path / "calls").unlink()
    assert_frame_equal(sweep(sweep_file).table(), means)
    assert not (tmp_path / "calls").exists()
    for name in ("mine.py", "sizes.csv"):
        before = set(sweep(sweep_file, seeds=1).table("points")["key"])
        with sweep_file.with_name(name).open("a") as file:
            file.write("# changed\n")
        after = sweep(sweep_file, seeds=1, jobs=1).table("points")
        assert before.isdisjoint(after["key"])
        assert set(after["status"]) == {"finished"}


def test_failed_points_keep_their_errors_and_a_lost_worker_costs_nothing(sweep_file, tmp_path):
    (tmp_path / "doom").touch()
    sweep_file.write_text(sweep_file.read_text().replace("    =RoCE", "    #"))
    result = sweep(sweep_file, vary=["selector.mode=fine,raise,fatal,[]"], seeds=1)
    points = result.table("points")
    assert points["status"].to_list() == ["finished", "failed", "failed", "failed"]
    _, raised, fatal, refused = points["reason"]
    assert "mine.py:9: the plug-in raised KeyError" in raised
    assert "every worker that ran it died" in fatal
    assert "mode: Input should be a valid string" in refused
    assert result.table()["completion_us"].is_null().to_list() == [False, True, True, True]


def test_an_interrupted_sweep_resumes(sweep_file, tmp_path):
    def interrupt(progress):
        if progress.share:
            os.kill(os.getpid(), signal.SIGINT)

    with pytest.raises(api.SweepInterrupted) as stop:
        sweep(sweep_file, jobs=1, on_progress=interrupt)
    assert stop.value.sweep.table()["pending"].sum() == 5
    notes = []
    result = sweep(sweep_file, on_progress=lambda progress: notes.append(progress.note))
    assert any("1 of 6 runs are already" in str(note) for note in notes)
    assert result.table()["finished"].to_list() == [3, 3]


def test_dask_with_a_killed_worker_and_no_shared_files_gives_the_same_table(sweep_file, tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    address = f"tcp://127.0.0.1:{port}"
    quiet = ["--host", "127.0.0.1", "--no-dashboard", "--dashboard-address", "127.0.0.1:0"]
    with ExitStack() as stack:

        def start(role, *arguments):
            command = [sys.executable, "-m", f"distributed.cli.dask_{role}", *arguments, *quiet]
            process = stack.enter_context(subprocess.Popen(command, cwd=tmp_path))
            stack.callback(process.kill)
            return process

        start("scheduler", "--port", str(port))
        workers = [start("worker", address, "--nthreads", "1", "--no-nanny") for _ in range(2)]
        local = sweep(sweep_file, "local", seeds=12)
        with distributed.Client(address, timeout=60) as client:
            client.wait_for_workers(2, timeout=60)

        def sabotage(progress):
            # By now the files have been sent, so no worker can be reading the originals.
            if progress.share and sweep_file.exists():
                sweep_file.parent.rename(tmp_path / "gone")
                (tmp_path / "doom").touch()

        remote = sweep(sweep_file, "dask", seeds=12, scheduler=address, on_progress=sabotage)
        deadline = time.monotonic() + 10
        while all(worker.poll() is None for worker in workers) and time.monotonic() < deadline:
            time.sleep(0.05)
        assert {worker.poll() for worker in workers} == {None, -signal.SIGKILL}
    assert remote.table()["finished"].to_list() == [12, 12]
    for name in ("points", "means"):
        assert_frame_equal(remote.table(name), local.table(name))


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("seeds:", "seed:", r"grid.yaml:8: seed: unknown key; did you mean 'seeds'"),
        ("seeds: 3", "seeds: 3-1", "runs backwards"),
        ("completion_us,", "completon_us,", "did you mean 'completion_us'"),
        ("completion_us,", "faults,", "name a single number"),
        ("selector.folder", "selectr.folder", r"grid.yaml:3: selectr: unknown key"),
        ("    MRC:", "    MRC: 4", r"grid.yaml:6: .* give settings"),
        ("seeds: 3", "seeds: 99999", "a sweep's limit"),
    ],
)
def test_a_mistake_is_refused_before_anything_is_written(sweep_file, tmp_path, old, new, message):
    sweep_file.write_text(sweep_file.read_text().replace(old, new))
    with pytest.raises(api.SpraylabError, match=message):
        sweep(sweep_file)
    assert not (tmp_path / "out").exists()


def test_a_folder_with_other_things_in_it_is_left_alone(sweep_file):
    with pytest.raises(api.SpraylabError, match="something other than a sweep"):
        sweep(sweep_file, "home")


def test_a_setting_survives_an_axis_that_sets_its_section():
    grid = api.load_sweep("compare-dead-spine", ["nic.mtu=1024", "selector.redraw=true"], seeds=1)
    roce = grid.load(list(grid.points())[-1])
    assert (roce.nic.mtu, roce.nic.queue_pairs, roce.selector) == (1024, 4, {"redraw": True})


TINY = ["topology={hosts: 4, hosts_per_leaf: 2}", "traffic.0.size=50kB"]


def test_an_axis_beats_a_setting_however_the_key_is_spelt():
    grid = api.load_sweep("permutation", TINY, vary="traffic.size=10kB,400kB")
    assert [grid.load(point).traffic[0].size for point in grid.points()] == [10_000, 400_000]


def test_expectations_and_descriptions_do_not_touch_a_sweep():
    def key(*settings):
        grid = api.load_sweep("roce", ["faults=[]", *settings])
        return fingerprint(grid.load(next(grid.points())))

    assert key() == key("description=new", "expect.packets.lost=7") != key("seed=2")


def test_a_sweep_names_twin_rows_and_its_runs_warnings(tmp_path):
    notes, console = [], Console(record=True, width=200)
    grid = api.load_sweep("permutation", [*TINY, "nic.striping=false"], vary="nic.mtu=4096,4KiB")
    sweep = api.sweep(grid, tmp_path / "s", jobs=1, on_progress=lambda p: notes.append(p.note))
    assert "These settings make the very same run: '4096' and '4KiB'" in notes
    print_sweep(sweep, console)
    assert "in 2 of 2 runs: nic.striping had no effect" in console.export_text()


def test_a_metric_that_no_run_could_have_is_refused(tmp_path):
    grid = api.load_sweep("link-down", metrics="faults.3.failover_us")
    with pytest.raises(api.SpraylabError, match="has 1 faults"):
        api.sweep(grid, tmp_path / "s")


def test_another_grid_in_the_folder_is_announced_and_loses_no_run(tmp_path):
    def notes(planes):
        said, grid = [], api.load_sweep("permutation", TINY, vary={"topology.planes": planes})
        api.sweep(grid, tmp_path / "s", jobs=1, on_progress=lambda p: said.append(p.note or ""))
        return " ".join(said)

    assert "another grid" not in notes([1])
    assert "another grid" in notes([2])
    assert "2 of 2 runs are already" in notes([1, 2])
    with pytest.raises(api.SpraylabError, match="is a sweep"):
        api.diagnose(tmp_path / "s")
    with pytest.raises(api.SpraylabError, match="keep_runs"):
        api.open_sweep(tmp_path / "s").run("0")


def test_an_interval_is_not_rounded_to_nothing():
    texts = [format_estimate(120.04, interval) for interval in (0.25, 0.04, 3.2, 0, None)]
    assert texts == ["120.0 ± 0.2", "120.04 ± 0.04", "120 ± 3", "120 ± 0", "120"]


@pytest.mark.parametrize("seeds", [10**9, "1000000000", "5-99999999999", range(10**9)])
def test_too_many_seeds_names_the_limit(seeds):
    with pytest.raises(api.SpraylabError, match=r"limit (is|of) 100,000"):
        api.load_sweep("incast", seeds=seeds)


def test_no_seeds_is_told_from_seed_zero():
    with pytest.raises(api.SpraylabError, match="is a count"):
        api.load_sweep("incast", seeds=0)
    assert len(list(api.load_sweep("incast", seeds="0-0").points())) == 1


def test_a_nested_setting_says_that_it_replaced_its_section(tmp_path):
    def load(setting):
        (tmp_path / "grid.yaml").write_text(f"scenario: permutation\nset:\n  {setting}\n")
        grid = api.load_sweep(tmp_path / "grid.yaml")
        return grid.load(next(grid.points()))

    with pytest.raises(api.SpraylabError, match=r"replaced that whole section.*'traffic\.size'"):
        load("traffic: {size: 40000}")
    [warning] = load("topology: {hosts: 8}").warnings
    assert (
        "grid.yaml:3: setting 'topology' replaced that whole section, and dropped its planes"
        in warning
    )
    assert load("topology.hosts: 8").warnings == ()
    assert load("traffic: {pattern: incast, size: 1kB}").warnings == ()
