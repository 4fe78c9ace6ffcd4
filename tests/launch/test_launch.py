"""Scripts that know nothing of spraylab get the right tensors, by the right packets."""

import json
import re
import subprocess
import sys

import pytest

from spraylab import api
from tests.engines.traces import digest
from tests.launch.launching import SCRIPTS, launch, printed, write_script

pytestmark = pytest.mark.torch

WAYS = [
    "ddp", "static_graph", "unused_parameters", "hook", "compiled",
    "fsdp2", "hybrid", "tensor_parallel",
    "pipeline", "subgroups", "moe",
]  # fmt: skip


def implied_bytes(run):
    """What the textbook algorithms send, for the calls that the ranks say that they made."""
    total = 0
    for path in (run.path / "calls").iterdir():
        header, *lines = map(json.loads, path.read_text().splitlines())
        for call in (line for line in lines if line["step"] == "call"):
            group = call.get("group") or list(range(header["ranks"]))
            n, size, place = len(group), call["size"], group.index(header["rank"])
            is_root = call.get("peer") == header["rank"]
            total += {
                "all_reduce": 2 * size * (n - 1) / n,
                "all_gather": size * (n - 1),
                "all_to_all": size - call.get("send_splits", [0] * n)[place],
                "send": size,
                **dict.fromkeys(("reduce_scatter", "scatter"), size * (n - 1) / n),
                **dict.fromkeys(("broadcast", "reduce", "gather"), size * (not is_root)),
            }.get(call["kind"], 0)
    return round(total)


def assert_replays(run, folder):
    replay = api.simulate(run.path, folder / "replay", report=False).summary
    assert replay["bytes"]["delivered"] == run.summary["bytes"]["delivered"]
    assert replay["completion_us"] == pytest.approx(run.summary["completion_us"], rel=0.02)


def test_each_kind_of_parallelism_matches_one_process(tmp_path):
    run = launch(tmp_path / "run", [SCRIPTS / "parallel.py", *WAYS], 4)
    assert run.summary["completed"], run.summary["stopped"]
    for rank in range(4):
        assert re.findall(r"(\w+) is within", printed(run, rank)) == WAYS
    assert run.summary["bytes"]["delivered"] == implied_bytes(run)
    # Three steps sum four layers' gradients, in each of the first three ways.
    summed = [phase for phase in run.summary["phases"] if phase["operation"] == "all_reduce"]
    assert sum(phase["bytes"] for phase in summed) > 3 * 3 * 4 * (65 * 64 * 4) * 2 * 3
    [tokens] = re.findall(r"left their ranks: (\d+)", printed(run))
    exchanges = [
        phase["bytes"] for phase in run.summary["phases"] if phase["operation"] == "all_to_all"
    ]
    assert exchanges[-4:] == [int(tokens) * 64 * 4] * 4
    assert run.summary["diagnosis"]["ranks"] == []
    assert_replays(run, tmp_path)


@pytest.mark.parametrize(("backend", "algorithm"), [(["gloo"], "tree"), ([], "nccl")])
def test_every_call_gives_the_right_tensors(backend, algorithm, tmp_path):
    command, settings = [SCRIPTS / "calls.py", *backend], [f"traffic.algorithm={algorithm}"]
    run = launch(tmp_path / "run", command, 3, settings)
    assert run.summary["completed"], run.summary["stopped"]
    assert [printed(run, rank) for rank in range(3)] == [f"rank {r} is right\n" for r in range(3)]
    assert run.summary["bytes"]["delivered"] == implied_bytes(run)
    assert run.summary["phases"][1]["algorithm"] == algorithm


def test_two_ranks_from_the_command_line_repeat_by_their_seed(tmp_path):
    script = write_script(
        tmp_path,
        """
        rows = torch.randint(1, 9000, [1])
        dist.broadcast(rows, 1)
        dist.all_reduce(torch.ones(rows))
        print(sys.argv[1:], os.environ["LOCAL_RANK"], os.getcwd())
        """,
    )

    def run(name, seed):
        options = [
            "--ranks",
            "2",
            "--seed",
            seed,
            "--out",
            name,
            "--",
            script.name,
            "--out",
            "$x y",
        ]
        command = [sys.executable, "-m", "spraylab", "launch", *options]
        done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, check=True)
        assert f"['--out', '$x y'] 1 {tmp_path}\n" in done.stdout
        return api.open_run(tmp_path / name)

    first, other = run("first", "1"), run("other", "2")
    again = api.simulate(first.path / "scenario.yaml", tmp_path / "again")
    assert digest(first) == digest(again)
    assert first.summary["bytes"]["delivered"] != other.summary["bytes"]["delivered"]
    assert [p["name"] for p in first.summary["phases"]] == [
        script.name,
        "broadcast 1",
        "all-reduce 1",
    ]


def test_calls_follow_those_that_fill_their_tensors_as_in_nccl(tmp_path):
    script = write_script(
        tmp_path,
        """
        share, whole, seen = torch.zeros(500), torch.zeros(1000), []
        dist.reduce_scatter_single(share, ones, async_op=True)
        dist.all_gather_single(whole, share, async_op=True)
        dist.all_reduce(whole[1:], async_op=True).get_future().then(seen.append)
        dist.barrier()
        print(whole[:2].tolist(), len(seen))
        large = torch.ones(1_000_000)
        dist.all_reduce(large, async_op=True)
        dist.broadcast(ones, 0)
        assert large.min() == 2
        # Nothing answers it, and the rank finishes all the same.
        dist.irecv(ones, 1 - rank)
        """,
    )
    run = launch(tmp_path / "run", [script], 2)
    assert printed(run) == "[2.0, 4.0] 1\n"
    assert run.summary["completed"]


def test_computing_is_a_constant_which_open_calls_overlap(tmp_path):
    script = write_script(
        tmp_path,
        """
        handle = dist.all_reduce(torch.ones(2_000_000), async_op=True)
        time.sleep(0.2 * rank)
        dist.all_reduce(ones, group=dist.new_group())
        handle.wait()
        """,
    )
    run = launch(tmp_path / "run", [script], 2, ["traffic.compute=25us"])
    whole, long, short = run.summary["phases"]
    assert (long["start_us"], short["start_us"]) == (25, 50)
    assert short["start_us"] < long["end_us"]
    assert whole["end_us"] == pytest.approx(max(long["end_us"], short["end_us"]) + 25, abs=0.01)
    assert_replays(run, tmp_path)


def test_measured_computing_is_cpu_time_and_not_sleep(tmp_path):
    script = write_script(
        tmp_path,
        """
        dist.barrier()
        began = time.process_time()
        while rank and time.process_time() < began + 0.5:
            pass
        time.sleep(0.5)
        dist.barrier()
        """,
    )
    run = launch(tmp_path / "run", [script], 2, ["traffic.cpu_factor=0.001"])
    idle, busy = run.table("probes").filter(counter=2).sort("rank")["gap_us"]
    assert idle < 250
    assert busy >= 500


def test_the_moe_script_learns_the_same_through_two_faults(tmp_path):
    def train(name, *settings):
        scenario = api.load_scenario("moe-training", ["traffic.arguments=[--steps, 4]", *settings])
        return api.simulate(scenario, tmp_path / name, report=False)

    healthy, broken = train("healthy", "faults=[]"), train("broken")
    assert printed(broken) == printed(healthy)
    for fault in broken.summary["faults"]:
        assert fault["packets_lost"] > 0
        assert fault["failover_us"] > 0
    busiest = re.findall(r"(\d+)% to expert (\d)", printed(broken))
    exchanges = [phase for phase in broken.summary["phases"] if phase["operation"] == "all_to_all"]
    # A step sends the counts, the tokens, their results, and the gradients of those.
    dispatches = zip(busiest, exchanges[1::4], strict=True)
    hot = [
        (f"h{expert}", own["hot_port"]) for (share, expert), own in dispatches if int(share) > 50
    ]
    assert all(port.endswith(host) for host, port in hot)
    assert len({host for host, _ in hot}) >= 3
