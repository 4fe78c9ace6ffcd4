"""A replay keeps each rank's start, and delays only what waited for the network."""

import json

import pytest

from spraylab import api
from spraylab.report.html.replay import replay_chart

COMPUTE, NCCL = 7, 20
# A call of this size takes about 90 µs on one link of 100 Gb/s, with hosts that cost nothing.
ELEMENTS = 250_000


def event(name, start, end, cat="cuda_runtime", tid=1, **args):
    return {"ph": "X", "cat": cat, "name": name, "pid": 1, "tid": tid, "args": args} | {
        "ts": start,
        "dur": end - start,
    }


def kernel(launched, start, end, stream=COMPUTE):
    name = "ncclDevKernel_AllReduce" if stream == NCCL else "gemm"
    return [
        event("cudaLaunchKernel", launched, launched + 1, correlation=launched),
        event(name, start, end, "kernel", stream, correlation=launched, stream=stream, device=0),
    ]


def all_reduce(launched, start, end):
    args = {"Collective name": "allreduce", "In msg nelems": ELEMENTS, "dtype": "Float"}
    call = event("record_param_comms", launched - 1, launched + 2, "cpu_op", **args)
    return [call, *kernel(launched, start, end, NCCL)]


def step(number, start, end):
    return [event(f"ProfilerStep#{number}", start, end, "user_annotation")]


def wait(time):
    return [event("cudaStreamWaitEvent", time, time + 1)]


@pytest.fixture
def replay(simulate, tmp_path):
    def run(*ranks, rate="100Gbps", clocks=(0, 0), **keys):
        folder = tmp_path / "traces"
        folder.mkdir(exist_ok=True)
        for rank, (events, ahead) in enumerate(zip(ranks, clocks, strict=True)):
            shifted = [own | {"ts": own["ts"] + ahead + 1e6} for own in events]
            trace = {"distributedInfo": {"rank": rank, "world_size": 2}, "traceEvents": shifted}
            (folder / f"rank{rank}.json").write_text(json.dumps(trace))
        traffic = {
            "capture": str(folder),
            "nccl": {"protocol": "simple", "algorithm": "ring"},
        } | keys
        return simulate(topology={"hosts": 2, "link_rate": rate}, traffic=traffic, costs="none")

    return run


# The call runs beside 500 µs of kernels. Only the last kernel is told to wait for it.
BESIDE = [
    *step(1, 0, 100),
    *kernel(1, 10, 100),
    *all_reduce(10, 100, 190),
    *kernel(20, 100, 350),
    *kernel(30, 350, 600),
    *wait(40),
    *kernel(50, 600, 700),
]


@pytest.mark.parametrize(("rate", "is_exposed"), [("100Gbps", 0), ("25Gbps", 0), ("10Gbps", 1)])
def test_a_slower_network_delays_only_what_waited_for_it(replay, rate, is_exposed):
    summary = replay(BESIDE, BESIDE, rate=rate).summary
    [item], [phase] = summary["traffic"], summary["phases"]
    assert (phase["start_us"], phase["recorded_us"]) == (100, 90)
    assert (item["recorded_us"], item["compute_us"]) == (700, 700)
    assert item["exposed_us"] == pytest.approx(is_exposed * (phase["end_us"] - 600))
    assert item["step_us"] == summary["completion_us"] == max(700, phase["end_us"] + 100)


@pytest.mark.parametrize(
    "waiting",
    [
        [*wait(20), *kernel(30, 190, 300)],
        [event("cudaStreamSynchronize", 20, 190), *kernel(195, 200, 300)],
        kernel(30, 192, 300),
    ],
    ids=["told to wait", "the host waits", "starts as it ends"],
)
@pytest.mark.parametrize("rate", ["25Gbps", "800Gbps"])
def test_what_waited_for_a_call_moves_with_its_end(replay, waiting, rate):
    events = [*step(1, 0, 196), *kernel(1, 10, 100), *all_reduce(10, 100, 190), *waiting]
    summary = replay(events, events, rate=rate).summary
    assert summary["completion_us"] == pytest.approx(max(196, summary["phases"][0]["end_us"] + 110))


@pytest.mark.parametrize("ahead", [0, 250, -40_000, 9e8])
def test_a_late_rank_stays_late_whatever_its_clock_says(replay, ahead):
    early = [*step(1, 0, 1200), *all_reduce(10, 20, 1100)]
    late = [*step(1, 900, 1200), *all_reduce(1000, 1010, 1100)]
    run = replay(early, late, clocks=(0, ahead))
    assert run.table("collectives")["start_us"].to_list() == [20, 1010]
    [phase] = run.summary["phases"]
    assert phase["recorded_us"] == 1080
    assert phase["replayed_us"] == pytest.approx(1080, rel=0.05)
    assert run.summary["completion_us"] == phase["end_us"] + 100
    assert replay_chart(run).data.rows() == [
        ("step 1 all-reduce 1", "all_reduce", 1080, phase["replayed_us"])
    ]


@pytest.mark.parametrize(("steps", "starts"), [([2], [100]), ([1, 3], [100, 1100])])
def test_steps_that_are_left_out_take_no_time(replay, steps, starts):
    events = []
    for number, at in enumerate((0, 1000, 2000), 1):
        events += step(number, at, at + 1000) + kernel(at + 1, at + 10, at + 100)
        events += all_reduce(at + 10, at + 100, at + 190)
    summary = replay(events, events, steps=steps).summary
    assert [phase["start_us"] for phase in summary["phases"]] == starts
    assert summary["completion_us"] == summary["traffic"][0]["recorded_us"] == 1000 * len(steps)


def test_rounds_follow_each_other_and_times_can_be_scaled(replay):
    assert replay(BESIDE, BESIDE, repeat=2).summary["completion_us"] == 1400
    assert replay(BESIDE, BESIDE, compute_scale=2).summary["completion_us"] == 1400


def test_dlrm_agrees_with_its_recording(shared_captures, tmp_path):
    capture = shared_captures / "kineto" / "dlrm-8gpu"
    run = api.simulate(api.load_scenario(capture, ["topology.gpus_per_node=8"]), tmp_path)
    first, [item] = run.summary["phases"][0], run.summary["traffic"]
    assert (first["algorithm"], round(first["recorded_us"])) == ("nccl", 7635)
    assert first["replayed_us"] == pytest.approx(7635, rel=0.01)
    assert run.table("collectives").filter(phase=0).sort("start_us")["rank"][-1] == 7
    assert item["step_us"] == pytest.approx(item["recorded_us"], rel=0.01)
    assert "Recorded against replayed" in (tmp_path / "report.html").read_text()


def broadcast(launched, start, end):
    [call, *rest] = all_reduce(launched, start, end)
    args = call["args"] | {"Collective name": "broadcast", "In msg nelems": 100}
    return [call | {"args": args}, *rest]


ROOT = [*kernel(1, 5, 10), *broadcast(10, 10, 20), *wait(15), *kernel(20, 20, 1200)]
LATE = [*kernel(1, 5, 1000), *broadcast(10, 1000, 1010), *wait(15), *kernel(20, 1010, 1200)]


def test_a_root_that_leaves_early_neither_sets_the_clocks_nor_waits(replay):
    [item] = replay(step(1, 0, 1200) + ROOT, step(1, 0, 1200) + LATE).summary["traffic"]
    assert item["recorded_us"] == 1200
    assert item["compute_us"] == 1200
    assert item["step_us"] == pytest.approx(1200, abs=10)


@pytest.mark.parametrize(("steps", "starts"), [([3], [400]), ([1, 3], [400, 1400])])
def test_a_gpu_that_is_steps_behind_its_host_has_steps_of_its_own(replay, steps, starts):
    events = []
    for number, (host, gpu) in enumerate([(0, 0), (100, 1000), (200, 2000)], 1):
        events += step(number, host, host + 100) + kernel(host + 1, gpu + 10, gpu + 400)
        events += all_reduce(host + 10, gpu + 400, gpu + 490) + wait(host + 20)
        events += kernel(host + 30, gpu + 490, gpu + 1000)
    summary = replay(events, events, steps=steps).summary
    assert [phase["start_us"] for phase in summary["phases"]] == pytest.approx(starts, abs=5)
    assert summary["traffic"][0]["recorded_us"] == 1000 * len(steps)
    assert summary["completion_us"] == pytest.approx(1000 * len(steps), abs=10)
