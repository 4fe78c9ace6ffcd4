"""Hashes what a run read, to warn when its stored scenario would now read something else."""

import json
from collections.abc import Iterator
from pathlib import Path

from spraylab.base import bundle, run_files
from spraylab.base.errors import reported_as
from spraylab.base.grouping import grouped
from spraylab.base.hashes import sha256_of
from spraylab.captures.reading import capture_files
from spraylab.experiment import defaults, plugins
from spraylab.scenario.schema import Scenario
from spraylab.scenario.traffic.item import input_path
from spraylab.switch.build import find_build


def capture_hashes(scenario: Scenario) -> dict[str, str]:
    """By name, for every capture and table of flow sizes that the traffic reads."""
    files = grouped((str(own.file()), p) for own in scenario.traffic for p in own.files_read())
    return {name: sha256_of(*dict.fromkeys(read)) for name, read in files.items()}


def changed_inputs(scenario: Scenario, folder: Path) -> Iterator[str]:
    """A warning for each file that the scenario still names, but that is not what the run read."""
    path = folder / run_files.FACTS
    problem = f"{path} is damaged, so the run's inputs cannot be checked"
    with reported_as(problem, OSError, ValueError, KeyError, TypeError):
        then = json.loads(path.read_bytes())["sha256"]
        captures, own = dict(then["captures"]), dict(then["plugins"])
    changed = [n for n, now in capture_hashes(scenario).items() if captures.get(n, now) != now]
    # Older runs hashed every file in a capture's folder.
    changed = [n for n in changed if captures[n] != sha256_of(*capture_files(input_path(n)))]
    copies, filled = (folder / run_files.PLUGINS).absolute(), defaults.fill(scenario)
    for key in own.keys() & bundle.PLUGINS:
        file = plugins.plugin_path(key, getattr(filled, key)["name"])
        if file and file.parent == copies and sha256_of(file) != own[key]:
            changed.append(str(file))
    for index, item in enumerate(scenario.traffic):
        key, file = run_files.traffic_key(index, item.file() or ""), Path(item.file() or "")
        if key in own and file.parent.parent == copies.resolve() and sha256_of(file) != own[key]:
            changed.append(str(file))
    for name, file in plugins.imports(filled).items():
        if then.get("imports", {}).get(name) not in (None, sha256_of(file)):
            changed.append(str(file))
    program = find_build(scenario.p4).json
    if program.parent == copies and sha256_of(program) != then.get("p4_program"):
        changed.append(str(program))
    for name in sorted(changed):
        yield f"{name} has changed since {folder} was run, so this run does not repeat that one"
