"""The files that a loaded scenario reads when it runs."""

from collections.abc import Callable, Iterator
from pathlib import Path

from spraylab.base import bundle
from spraylab.captures.reading import capture_files
from spraylab.experiment import defaults, plugins
from spraylab.scenario.schema import Scenario
from spraylab.scenario.traffic.item import input_path
from spraylab.switch.build import find_build


def input_files(scenario: Scenario) -> Iterator[Path]:
    """Bundled ones too. A folder's files come in the order in which they are read."""
    for item in scenario.traffic:
        if name := item.file():
            yield from capture_files(input_path(name))
    filled = defaults.fill(scenario)
    for key in bundle.PLUGINS:
        if path := plugins.plugin_path(key, getattr(filled, key)["name"]):
            yield path
    yield from find_build(scenario.p4)


def relocated(scenario: Scenario, move: Callable[[Path], Path]) -> Scenario:
    """The same scenario with the user's own files and folders elsewhere. Bundled ones stay.

    `move` must keep files that share a folder together, under their names.
    """

    def moved(name: str | None) -> str | None:
        return str(move(Path(name))) if name and Path(name).is_absolute() else name

    traffic = [
        item.with_file(moved(item.file()) or "") if item.FILE_KEY else item
        for item in scenario.traffic
    ]
    named = {
        key: given for key in bundle.PLUGINS if "name" in (given := getattr(scenario, key) or {})
    }
    changes = {key: given | {"name": moved(given["name"])} for key, given in named.items()}
    return scenario.model_copy(update={**changes, "traffic": traffic, "p4": moved(scenario.p4)})


def own_files(scenario: Scenario) -> list[Path]:
    """Those that `relocated` moves."""
    named: set[Path] = set()

    def note(path: Path) -> Path:
        named.add(path)
        return path

    relocated(scenario, note)
    files = [path for path in input_files(scenario) if path in named or path.parent in named]
    return [*files, find_build(scenario.p4).p4info] if scenario.p4 else files
