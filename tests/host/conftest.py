import pytest

from tests.host.apps import write_app


@pytest.fixture
def run_app(simulate, tmp_path):
    def run(body, *settings, item=None, **keys):
        return simulate(
            *settings, traffic={"app": write_app(tmp_path, body)} | (item or {}), **keys
        )

    return run
