import pytest

from spraylab import api
from spraylab.base import bundle

# At full size these are benchmarks. Less traffic still crosses the same fabric.
SMALLER = {
    "production-all-to-all": ["ranks=8", "traffic.size=1MiB"],
    "paper-growing-incast": [f"traffic.{job}.size=1MB" for job in range(15)],
    "ntp-32": ["traffic.scale=4e-5"],
    "moe-training": ["ranks=2", "traffic.arguments=[--steps, 1]"],
    "decode": ["ranks=16"],
    "deepseek-256": [
        "traffic.scale=1e-3",
        "traffic.training={preset: deepseek-v3, layers: 2, dense_layers: 0, data: 32, pipeline: 2,"
        " expert: 32, deepep: true, tokens: 64}",
    ],
    "training": ["traffic.training.microbatches=1", "traffic.scale=1e-4"],
}


NAMES = [
    pytest.param(path.stem, marks=[pytest.mark.torch] * ("launch:" in path.read_text()))
    for path in sorted(bundle.SCENARIOS.glob("*.yaml"))
]


@pytest.mark.parametrize("name", NAMES)
def test_a_bundled_scenario_meets_its_own_expectations(name, tmp_path):
    summary = api.simulate(api.load_scenario(name, SMALLER.get(name, ())), tmp_path).summary
    assert summary["completed"] == (name != "hung-rank")
    assert summary["expectations"]
    assert [check for check in summary["expectations"] if not check["passed"]] == []
