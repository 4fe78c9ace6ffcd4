"""The files that a loaded scenario reads when it runs."""

from collections.abc import Callable, Iterator
from pathlib import Path

from spraylab.scenario import defaults, plugins
from spraylab.scenario.schema import Scenario
from spraylab.scenario.traffic import capture_path
from spraylab.switch.build import find_build
from spraylab.workload.captures.reading import capture_files

_TRAFFIC_FILES = ("capture", "cdf")


def input_files(scenario: Scenario) -> Iterator[Path]:
    """Bundled ones too. A folder's files come in the order in which they are read."""
    for spec in scenario.traffic:
        for name in filter(None, (getattr(spec, key) for key in _TRAFFIC_FILES)):
            yield from capture_files(capture_path(name))
    resolved = defaults.resolve(scenario)
    for key in plugins.SHELVES:
        if path := plugins.plugin_path(key, getattr(resolved, key)["name"]):
            yield path
    yield from find_build(scenario.p4)


def relocated(scenario: Scenario, move: Callable[[Path], Path]) -> Scenario:
    """The same scenario with the user's own files and folders elsewhere. Bundled ones stay.

    `move` must keep files that share a folder together, under their names.
    """

    def moved(name: str | None) -> str | None:
        return str(move(Path(name))) if name and Path(name).is_absolute() else name

    traffic = [
        spec.model_copy(update={key: moved(getattr(spec, key)) for key in _TRAFFIC_FILES})
        for spec in scenario.traffic
    ]
    named = {key: given for key in plugins.SHELVES if (given := getattr(scenario, key))}
    changes = {key: given | {"name": moved(given["name"])} for key, given in named.items()}
    return scenario.model_copy(update={**changes, "traffic": traffic, "p4": moved(scenario.p4)})
