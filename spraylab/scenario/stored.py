"""Knows a run folder's own `scenario.yaml`, which should repeat that run."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import yaml

from spraylab.base import bundle, run_files
from spraylab.base.errors import SpraylabError
from spraylab.base.plugins import is_file_name
from spraylab.scenario.schema import Scenario

# Every format has written this key last.
_LAST_KEY = "pcap_snap"
# The file's first line, by which a copy is known wherever it lies.
HEADING = (
    f"# Every setting of one run, down to {_LAST_KEY}. Delete this line to shorten the file.\n"
)


def dump_scenario(scenario: Scenario) -> str:
    """As YAML that reads back as the same scenario."""
    return yaml.safe_dump(
        scenario.model_dump(exclude_none=True), sort_keys=False, allow_unicode=True
    )


def is_stored(path: Path) -> bool:
    """Whether a scenario's file is the one that a run folder keeps."""
    return path.name == run_files.SCENARIO and path.with_name(run_files.FACTS).is_file()


def check_whole(data: Mapping[str, Any], path: Path) -> None:
    """The first half of a run's scenario is valid too, with defaults in place of its settings."""
    if data.get(_LAST_KEY) is None and (is_stored(path) or _has_heading(path)):
        raise SpraylabError(
            f"{path} is cut short: a run's scenario ends with '{_LAST_KEY}'. If you shortened it "
            "yourself, keep it outside the run's folder, and without its first line"
        )


def _has_heading(path: Path) -> bool:
    return path.is_file() and HEADING.strip().encode() in path.read_bytes()[: 2 * len(HEADING)]


def upgrade(data: Any) -> None:
    """An older run lacks some keys, whose defaults now would not say how it was run."""
    if isinstance(data, dict) and "loss_detector" not in data:
        data["loss_detector"] = "timer"
        nic = data.get("nic")
        if data.get("transport") == "mrc" and isinstance(nic, dict):
            # MRC had one queue pair, whatever the key said.
            nic["queue_pairs"] = 1
            if data.get("congestion") == "nscc" and isinstance(nic.get("nscc"), dict):
                nic["nscc"]["latch"] = False


def use_copies(data: dict[str, Any], folder: Path) -> None:
    """Name the plug-ins that the run kept, since the originals may have changed."""
    for key in bundle.PLUGINS:
        _use_copy(data, key, None, folder)
    items = data.get("traffic")
    for index, item in enumerate(items if isinstance(items, list) else ()):
        if isinstance(item, dict) and "app" in item:
            _use_copy(item, "app", index, folder)
    if isinstance(data.get("p4"), str):
        program = Path(data["p4"])
        # Where source was named, what was compiled from it.
        name = f"{program.stem}.json" if program.suffix == ".p4" else program.name
        copy = f"{run_files.PLUGINS}/{name}"
        data["p4"] = copy if (folder / copy).is_file() else data["p4"]


def _use_copy(data: dict[str, Any], key: str, item: int | None, folder: Path) -> None:
    """`item` is the place in `traffic` of `data`, if it is not the scenario itself."""
    holder, slot = (data[key], "name") if isinstance(data.get(key), dict) else (data, key)
    if isinstance(name := holder.get(slot), str) and is_file_name(name):
        copy = run_files.plugin_copy(key if item is None else run_files.traffic_key(item, name))
        if (folder / copy).is_file():
            holder[slot] = copy
