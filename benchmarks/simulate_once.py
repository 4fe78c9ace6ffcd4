"""One timed `api.simulate`, in a process of its own so that no run inherits another's heap."""

import json
import re
import resource
import sys
import time
from dataclasses import asdict
from pathlib import Path

from benchmarks.cases import Outcome
from spraylab import api


def _peak_bytes() -> int:
    if sys.platform == "darwin":
        return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    # On Linux, ru_maxrss would start from the peak of the process that started this one.
    return 1024 * int(re.findall(r"VmHWM:\s*(\d+)", Path("/proc/self/status").read_text())[0])


def measure(file: Path) -> Outcome:
    scenario = api.load_scenario(str(file))
    cpu, wall = time.process_time(), time.perf_counter()
    summary = api.simulate(scenario, file.parent / "run", report=False).summary
    cpu, wall = time.process_time() - cpu, time.perf_counter() - wall
    if not summary["completed"]:
        raise api.SpraylabError("the job did not finish")
    return Outcome(
        completion_us=summary["completion_us"],
        packets=summary["packets"]["data"],
        cpu_seconds=cpu,
        bound_us=sum(phase["bound_us"] for phase in summary["phases"]),
        wall_seconds=wall,
        peak_bytes=_peak_bytes(),
        trimmed=summary["packets"]["trimmed"],
        lost=summary["packets"]["lost"],
        paths_marked_bad=summary["paths_marked_bad"],
    )


if __name__ == "__main__":
    print(json.dumps(asdict(measure(Path(sys.argv[1])))))
