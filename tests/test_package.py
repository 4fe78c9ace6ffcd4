import subprocess
import sys
import zipfile
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parents[1]
SHELVES = [
    "controller",
    "costs",
    "labs",
    "p4src",
    "plugins",
    "scenarios",
    "sweeps",
    "topologies",
    "traffic",
]


@pytest.mark.compiled
def test_the_wheel_carries_every_bundled_file_and_runs_outside_the_checkout(tmp_path):
    subprocess.run(
        [sys.executable, "-m", "hatchling", "build", "-t", "wheel", "-d", tmp_path],
        cwd=ROOT,
        check=True,
    )
    with zipfile.ZipFile(next(tmp_path.glob("*.whl"))) as wheel:
        wheel.extractall(tmp_path / "with spaces")
    package = tmp_path / "with spaces" / "spraylab"
    for base, folder in [(ROOT / "spraylab", "."), *((ROOT, shelf) for shelf in SHELVES)]:
        for path in (base / folder).glob("**/*.*"):
            assert {"__pycache__", "_compiled"} & set(path.parts) or (
                package / path.relative_to(base)
            ).exists()
    program = (
        "from spraylab.switch.program import bundled_program; "
        "from spraylab import api; from spraylab.base import bundle; print(bundle.ROOT); "
        "summary = api.simulate(api.load_scenario('roce', ['pcap=true'])).summary; "
        "print(summary['completed'], summary['core'], bundled_program().backend)"
    )
    # With no compiler and no cache, only what the wheel carries can be compiled code.
    bare = {"CC": "false", "XDG_CACHE_HOME": str(tmp_path / "cache")}
    done = subprocess.run(
        [sys.executable, "-c", program],
        cwd=package.parent,
        env=bare,
        capture_output=True,
        text=True,
    )
    assert done.stdout.splitlines() == [str(package), "True compiled c"], done.stderr
