import itertools
import os
import shutil
from functools import cache
from importlib.util import find_spec
from pathlib import Path

import pytest
import yaml

from spraylab import api
from spraylab.engines.emulate.bmv2 import Bmv2Unusable, find_bmv2
from spraylab.switch.compiler import COMPILER


@cache
def why_no_bmv2():
    try:
        find_bmv2()
    except Bmv2Unusable as reason:
        return str(reason)
    return None


def pytest_runtest_setup(item):
    if item.get_closest_marker("bmv2") and why_no_bmv2():
        pytest.skip(why_no_bmv2())
    if item.get_closest_marker("compiled") and not shutil.which(os.environ.get("CC", "cc")):
        pytest.skip("there is no C compiler")
    if item.get_closest_marker("p4c") and not shutil.which(COMPILER):
        pytest.skip(f"{COMPILER} is not on PATH")
    # CI installs PyTorch, so there its absence is a failure.
    is_optional = not os.environ.get("SPRAYLAB_REQUIRE_RECORDERS")
    if item.get_closest_marker("torch") and is_optional and not find_spec("torch"):
        pytest.skip("needs the launch extra")


@pytest.fixture
def write_scenario(tmp_path):
    """Writes a scenario file: a 2 MB permutation on four planes, except for the keys given."""
    numbers = itertools.count()

    def write(**keys):
        base = {"topology": "four-planes", "traffic": {"pattern": "permutation", "size": "2MB"}}
        path = tmp_path / f"scenario-{next(numbers)}.yaml"
        path.write_text(yaml.safe_dump(base | keys))
        return path

    return write


@pytest.fixture
def simulate(write_scenario):
    def run(*settings, **keys):
        path = write_scenario(**keys)
        return api.simulate(api.load_scenario(path, settings), path.with_suffix(""), report=False)

    return run


@pytest.fixture(scope="session")
def default_simulation(tmp_path_factory):
    return api.simulate(api.load_scenario(), tmp_path_factory.mktemp("default"))


@pytest.fixture(scope="session")
def shared_captures():
    """Other people's captures, which may lie beside the checkout but are no part of it."""
    folder = Path(__file__).resolve().parents[2] / "shared" / "captures"
    if not folder.is_dir():
        pytest.skip("the folder of third-party captures is absent")
    return folder
