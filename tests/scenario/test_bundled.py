import pytest

from spraylab import api
from spraylab.base import bundle

# At full size these are benchmarks. Less traffic still crosses the same fabric.
SMALLER = {
    "production-all-to-all": ["ranks=8", "traffic.size=1MiB"],
    "paper-growing-incast": [f"traffic.{job}.size=1MB" for job in range(15)],
    "ntp-32": ["traffic.scale=0.1"],
    "training": ["traffic.training.microbatches=1", "traffic.scale=1e-4"],
}


@pytest.mark.parametrize("name", sorted(path.stem for path in bundle.SCENARIOS.glob("*.yaml")))
def test_a_bundled_scenario_meets_its_own_expectations(name, tmp_path):
    summary = api.simulate(api.load_scenario(name, SMALLER.get(name, ())), tmp_path).summary
    assert summary["completed"] == (name != "hung-rank")
    assert summary["expectations"]
    assert [check for check in summary["expectations"] if not check["passed"]] == []
