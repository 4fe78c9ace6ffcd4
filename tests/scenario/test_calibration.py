import json
import subprocess
import sys

import pytest

from spraylab import api
from spraylab.formats.units import parse_time

SIZES = [2**power for power in range(3, 21)]
TRUE = {"launch": "25us", "step": "8us"}


def nccl_tests(path, times, gpus=4):
    lines = ["# nThread 1 nGpus 4 minBytes 8 maxBytes 8 step: 2(factor) warmup iters: 5 iters: 20"]
    lines += [f"#  Rank {r} Group 0 Pid 1 on node device {r} [0x00] GPU" for r in range(gpus)]
    lines += ["# size count type redop root time algbw busbw #wrong time algbw busbw #wrong"]
    for size, time in zip(SIZES, times, strict=False):
        figures = f"{time:.2f} {size / time / 1e3:.2f} {1.5 * size / time / 1e3:.2f} 0"
        lines.append(f"{size} {size // 4} float sum -1 {figures} {figures}")
    path.write_text("\n".join([*lines, "# Avg bus bandwidth : 1", ""]))
    return path


def spraylab(*arguments):
    command = [sys.executable, "-m", "spraylab", *map(str, arguments)]
    return subprocess.run(command, capture_output=True, text=True, check=False)


def test_calibrating_finds_the_costs_that_made_the_times(simulate, tmp_path):
    traffic = {"pattern": "all-reduce", "algorithm": "nccl", "sizes": SIZES, "align": "1ms"}
    made = simulate(topology={"hosts": 4, "gpus_per_node": 4}, traffic=traffic, costs=TRUE)
    times = [phase["replayed_us"] for phase in made.summary["phases"]]
    # Rows that are not fitted must not matter.
    times[0] *= 5
    log, out = nccl_tests(tmp_path / "node.log", times), tmp_path / "costs.yaml"
    found = json.loads(spraylab("calibrate", log, "--out", out, "--json").stdout)
    assert [row["fitted"] for row in found["rows"]] == [False, True] * 9
    assert found["median_error"]["others"] < 0.02
    assert found["rows"][0]["error"] == pytest.approx(-0.8, abs=0.01)
    assert parse_time(found["costs"]["launch"]) == pytest.approx(25, rel=0.2)
    # One node shows nothing of the network's costs.
    assert parse_time(found["costs"]["post"]) == pytest.approx(2.1, rel=0.1)
    run = api.simulate(api.load_scenario(log, [f"costs={out}"]), tmp_path / "run")
    out.unlink()
    assert api.load_scenario(run.path / "scenario.yaml").costs == run.scenario.costs
    last = run.summary["phases"][-1]
    assert last["replayed_us"] == pytest.approx(last["recorded_us"], rel=0.05)


def test_what_cannot_be_fitted_is_refused_and_no_file_is_lost(tmp_path):
    log = nccl_tests(tmp_path / "all_reduce.log", [10] * 4)
    with pytest.raises(api.SpraylabError, match="only 2 rows can be fitted"):
        api.calibrate([log])
    (tmp_path / "flows.csv").write_text("source,destination,size\n0,1,5\n")
    with pytest.raises(api.SpraylabError, match="not the output of nccl-tests"):
        api.calibrate([tmp_path / "flows.csv"])
    before, done = log.read_text(), spraylab("calibrate", log, "--out", log)
    assert (done.returncode, log.read_text()) == (2, before)
    assert "no earlier calibration" in done.stderr
