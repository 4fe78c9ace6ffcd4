"""A launch that goes wrong says why, and leaves nothing behind."""

import os
import re
import signal
import subprocess
import sys
import time
from importlib.metadata import PackageNotFoundError
from pathlib import Path

import pytest

from spraylab import api
from spraylab.api import SpraylabError
from spraylab.launch import driver, releases
from tests.launch.launching import launch, printed, write_script

pytestmark = pytest.mark.torch


@pytest.mark.parametrize(
    ("line", "said"),
    [
        ("1 / 0", "raised ZeroDivisionError at my script.py:6: division by zero"),
        ("sys.exit('no data')", "exited with status 1, after printing: no data"),
        ("os.kill(os.getpid(), 9)", "was killed by signal 9"),
        ("sys.exit()", "has finished; .* at my script.py:7, rank 0 waits for rank 1"),
    ],
)
def test_a_rank_that_ends_is_named(line, said, tmp_path):
    script = write_script(tmp_path, f"dist.barrier()\nif rank: {line}\ndist.all_reduce(ones)")
    summary = launch(tmp_path / "run", [script], 2).summary
    assert re.search(f"rank 1 {said}", summary["stopped"])
    assert summary["stop_cause"] == ("deadlock" if line == "sys.exit()" else "rank-failed")
    assert (summary["diagnosis"]["verdict"], summary["diagnosis"]["ranks"]) == ("not-entered", [1])


def test_a_rank_that_hangs_is_ended_at_its_line(tmp_path):
    script = tmp_path / "stuck.py"
    script.write_text("import os, time\nif os.environ['RANK'] == '1':\n    time.sleep(1000)\n")
    summary = launch(tmp_path / "run", [script], 2, ["traffic.timeout_s=3"]).summary
    assert summary["stopped"].startswith("rank 1 hung at stuck.py:3, making no call for 3 s")


def test_an_error_is_not_hidden_by_a_rank_that_is_busy(tmp_path, monkeypatch):
    monkeypatch.setattr(driver, "_GRACE_SECONDS", 0)
    script = tmp_path / "early.py"
    script.write_text(
        "import os, time\nassert os.environ['RANK'] != '1', '\\nwhy'\ntime.sleep(1000)"
    )
    summary = launch(tmp_path / "run", [script], 3).summary
    assert summary["stopped"] == "rank 1 raised AssertionError at early.py:2: why"
    assert (summary["diagnosis"]["verdict"], summary["diagnosis"]["ranks"]) == ("rank-failed", [1])


def test_what_is_not_carried_is_refused_by_name(tmp_path):
    script = write_script(
        tmp_path,
        """
        import subprocess
        from concurrent.futures import ThreadPoolExecutor
        for attempt in [
            ones.cuda, lambda: torch.cuda.set_device(0), lambda: dist.all_reduce(ones.to_sparse()),
            lambda: dist.ProcessGroupGloo(dist.HashStore(), 0, 1), lambda: dist.rpc.init_rpc("a"),
            lambda: dist.split_group(split_ranks=[[0], [1]]),
            lambda: dist.all_reduce(ones, dist._make_nccl_premul_sum(0.5)),
            lambda: ThreadPoolExecutor().submit(dist.barrier).result(),
        ]:
            try:
                attempt()
            except RuntimeError as error:
                print(error)
        if not rank:
            child = "import torch; torch.distributed.init_process_group('gloo')"
            os.environ["TORCH_DEVICE_BACKEND_AUTOLOAD"] = "0"
            subprocess.run([sys.executable, "-c", child])
        """,
    )
    run = launch(tmp_path / "run", [script], 2)
    refused = re.findall(r"does not support (?:a |the )?([\w.]+)", printed(run))
    assert refused == [
        "CUDA", "CUDA", "sparse", "ProcessGroupGloo", "torch.distributed.rpc", "split_group",
        "reduction", "calls", "torch.distributed",
    ]  # fmt: skip
    assert "made no torch.distributed call" in run.summary["warnings"][0]


def is_running(pid):
    try:
        return Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[0] != "Z"
    except (FileNotFoundError, ProcessLookupError):
        return False


def wait_until(condition):
    deadline = time.monotonic() + 120
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.05)


def internet_sockets(pid):
    own = {os.readlink(path) for path in Path(f"/proc/{pid}/fd").iterdir()}  # noqa: PTH115
    tables = (
        path
        for name in ("tcp", "tcp6", "udp", "udp6")
        if (path := Path(f"/proc/{pid}/net/{name}")).exists()
    )
    rows = (line.split() for table in tables for line in table.read_text().splitlines()[1:])
    return [row[1] for row in rows if f"socket:[{row[9]}]" in own]


@pytest.mark.skipif(sys.platform != "linux", reason="it reads /proc")
@pytest.mark.parametrize("number", [signal.SIGKILL, signal.SIGINT])
def test_nothing_listens_and_nothing_outlives_the_command(number, tmp_path):
    script = write_script(
        tmp_path,
        """
        import subprocess
        store = dist.TCPStore("127.0.0.1", 1, 2, rank == 0)
        child = subprocess.Popen(["sleep", "1000"])
        with open("draft" + str(rank), "w") as file:
            print(os.getpid(), child.pid, file=file)
        os.rename("draft" + str(rank), "pids" + str(rank))
        time.sleep(1000)
        """,
    )
    options = ["launch", "--ranks", "2", "--out", "run", "--", script.name]
    with subprocess.Popen([sys.executable, "-m", "spraylab", *options], cwd=tmp_path) as command:
        try:
            wait_until(lambda: len(list(tmp_path.glob("pids*"))) == 2)
            pids = [pid for path in tmp_path.glob("pids*") for pid in path.read_text().split()]
            assert all(map(is_running, pids))
            assert [internet_sockets(pid) for pid in (command.pid, *pids)] == [[]] * 5
        finally:
            command.send_signal(number)
    wait_until(lambda: not any(map(is_running, pids)))
    if number == signal.SIGINT:
        assert command.returncode == 130
        assert api.open_run(tmp_path / "run").summary["stop_cause"] == "interrupted"


def test_an_untested_or_missing_pytorch_is_refused_before_there_is_a_folder(tmp_path, monkeypatch):
    script = tmp_path / "empty.py"
    script.touch()
    monkeypatch.setattr(releases, "version", lambda _: "2.130.0")
    with pytest.raises(SpraylabError, match=r"PyTorch is 2\.130\.0.*any_torch=true"):
        launch(tmp_path / "run", [script], 2)
    assert not (tmp_path / "run").exists()
    run = launch(tmp_path / "run", [script], 2, ["traffic.any_torch=true"])
    assert "tested only with" in run.summary["warnings"][0]

    def missing(name):
        raise PackageNotFoundError(name)

    monkeypatch.setattr(releases, "version", missing)
    with pytest.raises(SpraylabError, match="install the `launch` extra"):
        launch(tmp_path / "other", [script], 2)
