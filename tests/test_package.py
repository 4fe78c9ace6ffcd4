import subprocess
import sys
import zipfile
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
SHELVES = ["controller", "labs", "p4src", "plugins", "scenarios", "sweeps", "topologies", "traffic"]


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
            assert "__pycache__" in path.parts or (package / path.relative_to(base)).exists()
    program = (
        "from spraylab import api; from spraylab.values import bundle; print(bundle.ROOT); "
        "print(api.simulate(api.load_scenario('roce', ['pcap=true'])).summary['completed'])"
    )
    done = subprocess.run(
        [sys.executable, "-c", program], cwd=package.parent, env={}, capture_output=True, text=True
    )
    assert done.stdout.splitlines() == [str(package), "True"], done.stderr
