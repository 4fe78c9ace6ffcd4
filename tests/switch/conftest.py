"""Runs a test once on each P4 back end."""

import pytest
from switch_programs import needs_compiler

from spraylab.switch.program import bundled_program


@pytest.fixture(params=[pytest.param("c", marks=needs_compiler), "python"])
def backend(request, monkeypatch):
    """The back end that `load_program` picks during the test."""
    monkeypatch.delenv("SPRAYLAB_CORE", raising=False)
    if request.param == "python":
        monkeypatch.setenv("SPRAYLAB_CORE", "python")
    assert bundled_program().backend == request.param, bundled_program().fallback
    return request.param


@pytest.fixture
def own_cache(tmp_path_factory, monkeypatch):
    """Keeps the libraries of made-up programs out of the user's cache."""
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path_factory.getbasetemp() / "cache"))
    monkeypatch.delenv("SPRAYLAB_CORE", raising=False)
