"""One run of a sweep, on whichever machine: what identifies it, and carrying it out."""

import hashlib
import tempfile
import threading
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from functools import cache, lru_cache
from pathlib import Path

from spraylab.base import bundle, run_files
from spraylab.base.errors import SpraylabError
from spraylab.base.hashes import sha256_of
from spraylab.engines.progress import ignore_progress
from spraylab.engines.running import run_experiment, simulator
from spraylab.experiment import defaults, plugins
from spraylab.experiment.experiment import Experiment
from spraylab.experiment.inputs import input_files, relocated
from spraylab.scenario.schema import Scenario
from spraylab.scenario.stored import dump_scenario
from spraylab.studies.sweep.folder import Outcome

_KEY_DIGITS = 20
_NAMING_FILES = (run_files.SCENARIO, run_files.FACTS)
# A worker's threads would share the modules that plug-ins import, and gain no speed.
_ONE_AT_A_TIME = threading.Lock()


@dataclass(frozen=True)
class PointRequest:
    """All that a worker is sent. `key` is the scenario's `fingerprint`."""

    key: str
    scenario: Scenario
    keeps_run: bool


def fingerprint(scenario: Scenario) -> str:
    """A hash of all that could change the result, which is the same wherever its files lie."""
    resolved = defaults.fill(scenario)
    placeless = relocated(resolved, lambda path: Path("/", path.name))
    parts = [_code_hash(), dump_scenario(placeless.model_copy(update={"description": ""}))]
    for path in (*input_files(scenario), *plugins.imports(resolved).values()):
        status = path.stat()
        parts.append(_file_hash(path, status.st_size, status.st_ctime_ns))
    return hashlib.sha256("\0".join(parts).encode()).hexdigest()[:_KEY_DIGITS]


@cache
def _code_hash() -> str:
    # The version alone would miss edits to a checkout.
    files = sorted(p for end in ("py", "pxd", "h") for p in bundle.PACKAGE.glob(f"**/*.{end}"))
    plugin_folders = set(bundle.PLUGINS.values())
    return sha256_of(*(path for path in files if path.parent not in plugin_folders))


@lru_cache(maxsize=4096)
def _file_hash(path: Path, _size: int, _changed: int) -> str:
    return sha256_of(path)


def run_point(request: PointRequest, scratch: Path, interrupted: Callable[[], bool]) -> Outcome:
    """Never raises: whatever goes wrong is this point's error."""
    try:
        if fingerprint(request.scenario) != request.key:
            raise SpraylabError(
                "its files changed during the sweep, or the worker's spraylab is not the same"
            )
        experiment = Experiment(request.scenario)
        with tempfile.TemporaryDirectory(dir=scratch) as name:
            engine = simulator(experiment, ignore_progress)
            run = run_experiment(experiment, Path(name), "simulate", engine, interrupted)
            kept = (path for path in run.path.glob("**/*") if request.keeps_run and path.is_file())
            files = {path.relative_to(name).as_posix(): path.read_bytes() for path in kept}
            return Outcome(request.key, run.summary, files=files)
    except Exception as error:
        known = isinstance(error, SpraylabError | OSError)
        return Outcome(request.key, error=str(error) if known else repr(error))


def run_shipped(request: PointRequest, files: Mapping[str, bytes]) -> Outcome:
    """On a machine that lacks the user's files. `files` has each under its path at home."""
    with _ONE_AT_A_TIME, tempfile.TemporaryDirectory(prefix="spraylab-") as scratch:
        root = Path(scratch, "inputs")

        def move(path: Path) -> Path:
            return root.joinpath(*(part.replace("..", "__") for part in path.parts[1:]))

        for name, content in files.items():
            move(Path(name)).parent.mkdir(parents=True, exist_ok=True)
            move(Path(name)).write_bytes(content)
        moved = replace(request, scenario=relocated(request.scenario, move))
        outcome = run_point(moved, Path(scratch), lambda: False)
    kept = {
        name: content.replace(bytes(root), b"") if name in _NAMING_FILES else content
        for name, content in (outcome.files or {}).items()
    }
    return outcome._replace(
        error=outcome.error and outcome.error.replace(str(root), ""), files=kept
    )
