"""Flight-recorder dumps and profiler traces: reading them, and whom they blame."""

import gzip
import json
import os
import pickle
import subprocess
import sys

import pytest

from spraylab import api
from spraylab.formats import plain_pickle
from spraylab.formats.source import ContentError

GROUPS = {"0": [0, 1, 2, 3], "left": [0, 1], "right": [2, 3]}


def call(number, group="0", name="all_reduce", state="scheduled", size=256):
    is_p2p = name.startswith(("send", "recv"))
    return {
        "process_group": (group, ""),
        "pg_id": list(GROUPS).index(group),
        "profiling_name": f"nccl:{name}",
        "collective_seq_id": 0 if is_p2p else number,
        "p2p_seq_id": number if is_p2p else 0,
        "input_sizes": [[size]],
        "input_dtypes": ["Float"],
        "state": state,
    }


def done(*arguments, **keys):
    return call(*arguments, state="completed", **keys)


@pytest.fixture
def write(tmp_path):
    def dumps(*ranks, encode=pickle.dumps, status=None):
        (folder := tmp_path / "dumps").mkdir()
        config = {name: {"desc": "", "ranks": str(own)} for name, own in GROUPS.items()}
        for rank, entries in enumerate(ranks):
            dump = {"pg_config": config, "pg_status": status or {}, "entries": entries}
            if entries is not None:
                (folder / f"trace_{rank}").write_bytes(encode(dump))
        return folder

    return dumps


WAITING = [done(7), call(8)]
BATCH = [call(3, name="send 1->0"), call(3, name="coalesced") | {"is_p2p": True, "p2p_seq_id": 3}]
HANGS = {
    "finished": ([[done(7)]] * 4, "healthy", []),
    "absent": ([WAITING, WAITING, [done(7)], WAITING], "not-entered", [2]),
    "absent, with only active calls": ([[call(8)], [], [call(8)], [call(8)]], "not-entered", [1]),
    "across groups": (
        [WAITING, WAITING, [done(7), call(3, "right")], [done(7), done(2, "right")]],
        "not-entered",
        [3],
    ),
    "behind a receive": (
        [[call(1, "left")], [call(5, name="recv 1<-3")], [], []],
        "not-entered",
        [3],
    ),
    "a batch that ended": (
        [WAITING, [done(7), BATCH[0], BATCH[1] | {"state": "completed"}], WAITING, WAITING],
        "not-entered",
        [1],
    ),
    "no dump": ([WAITING, None, WAITING, WAITING], "not-entered", [1]),
    "one node's dumps": ([WAITING, WAITING, None, None], "undetermined", []),
    "forgotten": ([[done(7)], [done(7)], [done(9, "right")], [done(9, "right")]], "healthy", []),
    "sent and not received": (
        [[done(5, name="send 0->1")], [call(5, name="recv 1<-0")], [], []],
        "undetermined",
        [],
    ),
    "few dumps": ([WAITING, None, None, None], "undetermined", []),
    "another size": ([[call(8, size=64)], *[[call(8)]] * 3], "inconsistent", [0]),
    "another call": ([*[[call(8)]] * 3, [call(8, name="broadcast")]], "inconsistent", [3]),
    "uneven by design": (
        [[call(8, name="all_to_all", size=n + 1)] for n in range(4)],
        "undetermined",
        [],
    ),
    "another order": (
        [[call(8), call(1, "left")], [call(1, "left"), call(8)], [call(8)], [call(8)]],
        "inconsistent",
        [1],
    ),
    "left behind": ([[call(9)], [call(9)], [call(8)], [call(9)]], "hardware", [2]),
}


@pytest.mark.parametrize(("ranks", "verdict", "culprits"), HANGS.values(), ids=HANGS)
def test_the_waits_are_followed_to_their_root(write, ranks, verdict, culprits):
    found = api.diagnose(write(*ranks))
    assert (found["verdict"], found["ranks"], found["hosts"]) == (verdict, culprits, [])


@pytest.mark.parametrize(
    "encode",
    [
        lambda dump: pickle.dumps(dump, 2),
        lambda dump: gzip.compress(pickle.dumps(dump, 5)),
        lambda dump: json.dumps(dump).encode(),
        lambda dump: json.dumps(dump, indent=2).encode("utf-16"),
    ],
)
def test_every_form_reads_alike(write, encode):
    folder = write(*HANGS["absent"][0], encode=encode)
    assert api.diagnose(folder)["lagging"] == [{"rank": 2, "entered": 7, "others_entered": 8}]


def test_a_replay_matches_calls_by_their_numbers(write, tmp_path):
    windows = [[done(n, size=1000 * n) for n in range(first, first + 4)] for first in (1, 2, 3, 1)]
    summary = api.simulate(write(*windows), tmp_path / "run", report=False).summary
    assert [phase["size"] for phase in summary["phases"]] == [12_000, 16_000]


class Runs:
    def __reduce__(self):
        return os.mkdir, ("never",)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda dump: pickle.dumps(dump | {"version": Runs()}), "more than plain data"),
        (lambda dump: pickle.dumps(dump)[:-20], "damaged or cut short"),
        (lambda dump: json.dumps(dump).encode()[:-20], "damaged or cut short"),
        (lambda dump: pickle.dumps(dump | {"entries": [call(-1)]}), "`collective_seq_id` is -1"),
        (lambda dump: pickle.dumps(dump | {"entries": []}), "no dump has any call"),
        (lambda dump: pickle.dumps(dump | {"entries": [call(1, "right")]}), "has no such rank"),
        (
            lambda dump: pickle.dumps(
                dump | {"entries": [call(1) | {"input_sizes": [[1] * 5000]}] * 5000}
            ),
            "repeats its own contents",
        ),
    ],
)
def test_a_bad_dump_is_refused_by_name(write, tmp_path, monkeypatch, change, message):
    monkeypatch.chdir(tmp_path)
    with pytest.raises(api.SpraylabError, match=f"trace_0: .*{message}"):
        api.diagnose(write(WAITING, WAITING, encode=change))
    assert not (tmp_path / "never").exists()


def test_a_pickle_cannot_ask_for_memory_or_hashing():
    assert plain_pickle.load(b"\x80\x02]r\xff\xff\xff\x7f.") == []
    with pytest.raises(ContentError, match="keys are not text"):
        plain_pickle.load(pickle.dumps({(1, 2): 3}))


JOB = """
import os, sys, time, torch, torch.distributed as dist
from torch._C._distributed_c10d import _dump_fr_trace
from pickle import loads
rank = int(sys.argv[1])
dist.init_process_group("gloo", f"file://{os.getcwd()}/store", rank=rank, world_size=4)
pairs = [dist.new_group([0, 1]), dist.new_group([2, 3])]
tensor = torch.ones(8)
dist.all_reduce(tensor)
if rank != 2:
    last = dist.all_reduce(tensor, group=pairs[rank // 2], async_op=True)
if rank < 2:
    last.wait()
    last = dist.all_reduce(tensor, async_op=True)
while len(loads(_dump_fr_trace())["entries"]) < [3, 3, 1, 2][rank]:
    time.sleep(0.01)
with open(f"dumps/trace_{rank}", "wb") as file:
    file.write(_dump_fr_trace())
print(flush=True)
sys.stdin.read()
os._exit(0)
"""


def test_a_real_job_on_gloo_is_named_from_its_own_dumps(tmp_path):
    pytest.importorskip("torch")
    (tmp_path / "dumps").mkdir()
    settings = os.environ | {"TORCH_FR_BUFFER_SIZE": "100", "GLOO_SOCKET_IFNAME": "lo"}
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "cwd": tmp_path, "env": settings}
    ranks = [subprocess.Popen([sys.executable, "-c", JOB, str(n)], **pipes) for n in range(4)]
    try:
        for rank in ranks:
            while rank.stdout.readline().strip():
                pass
    finally:
        for rank in ranks:
            rank.kill()
            rank.communicate()
    found = api.diagnose(tmp_path / "dumps")
    assert (found["verdict"], found["ranks"]) == ("not-entered", [2])


def profiled(folder, slow):
    for rank in range(4):
        events = []
        for step in range(6):
            start = 1e6 * (rank + 1) + 1000 * step + (900 if rank == slow else 300 + rank)
            args = {"Input Dims": [[64]], "Input type": ["float"]}
            length = 1e6 * (rank + 1) + 1000 * (step + 1) - start
            event = {"ph": "X", "cat": "user_annotation", "name": "gloo:all_reduce", "args": args}
            events.append(event | {"pid": 1, "tid": 1, "ts": start, "dur": length})
        trace = {"distributedInfo": {"rank": rank, "world_size": 4}, "traceEvents": events}
        (folder / f"rank{rank}.json").write_text(json.dumps(trace))
    return folder


@pytest.mark.parametrize(("slow", "verdict"), [(2, "computation-slow"), (None, "healthy")])
def test_traces_name_a_straggler_whatever_their_clocks_say(tmp_path, slow, verdict):
    found = api.diagnose(profiled(tmp_path, slow))
    assert (found["verdict"], found["ranks"]) == (verdict, [slow] if slow else [])


def test_dlrm_has_rank_7_late_for_its_first_all_to_all(shared_captures):
    [late, _] = api.diagnose(shared_captures / "kineto" / "dlrm-8gpu")["evidence"]
    assert late.startswith("rank 7 was late for collective 1 of its group, all_to_all")


def test_other_captures_are_refused(tmp_path):
    (tmp_path / "flows.csv").write_text("source,destination,bytes\n0,1,100\n")
    with pytest.raises(api.SpraylabError, match="needs its flight-recorder dumps"):
        api.diagnose(tmp_path)
