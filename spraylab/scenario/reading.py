"""Reads a scenario with the files that it names, applies its settings, and validates its keys."""

import os
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any, NamedTuple, TypeVar

from pydantic import ValidationError

from spraylab.base import bundle
from spraylab.base.errors import SpraylabError, suggest
from spraylab.base.plugins import is_file_name
from spraylab.captures.reading import is_capture
from spraylab.fabric.topology import Topology
from spraylab.formats.yaml_document import Document, KeyPath
from spraylab.scenario import stored
from spraylab.scenario.fields import KeyedError, Section, normal_word
from spraylab.scenario.overrides import Override, apply, listed
from spraylab.scenario.schema import Scenario
from spraylab.scenario.topology import TopologySpec
from spraylab.scenario.topology_files.reading import read_foreign
from spraylab.scenario.traffic.item import TrafficItem, input_path
from spraylab.scenario.traffic.live import App, Launch

Settings = Iterable[str | Override]

_Model = TypeVar("_Model", bound=Section)
_FEWEST_HOSTS = 8
_SHELVES = {"topology": bundle.TOPOLOGIES, "traffic": bundle.TRAFFIC, "costs": bundle.COSTS}


class Written(NamedTuple):
    """A scenario as the user wrote it: valid key by key, but not yet checked as a whole."""

    scenario: Scenario
    # Where each key was written, for the messages of later checks.
    document: Document
    # The run folder, if it is a run's own scenario.
    run: Path | None = None


def read_scenario(name: str | Path, settings: Settings = ()) -> Written:
    """From a file, a bundled scenario or a capture, with settings such as `seed=2`."""
    settings = listed(settings)
    if _names_capture(str(name), settings):
        return scenario_around(str(name), settings)
    document = Document()
    data, path, run = read_file(name, document)
    change(data, document, path.parent, settings)
    return Written(validate(Scenario, data, document), document, run)


def read_file(name: str | Path, document: Document) -> tuple[dict[str, Any], Path, Path | None]:
    """A scenario's keys as they are written, its path, and the run folder if it is a run's own."""
    path = find(str(name), Path(), bundle.SCENARIOS, "scenario")
    data = document.read_file(path)
    if not isinstance(data, dict):
        raise document.error(
            (),
            "not a scenario, which is a set of keys such as 'topology' and 'traffic', nor a "
            "capture in a known format",
        )
    stored.check_whole(data, path)
    if is_stored := stored.is_stored(path):
        stored.upgrade(data)
        stored.use_copies(data, path.parent)
    return data, path, path.parent if is_stored else None


def _names_capture(name: str, settings: Settings) -> bool:
    path = _within(Path(), name)
    # A folder of results may well be named after the scenario that made it.
    if not _is_file(path) and name in (file.stem for file in bundle.SCENARIOS.glob("*.yaml")):
        return False
    path = input_path(_anchor(name, Path()))
    is_yaml = path.suffix.lower() in (".yaml", ".yml") and _is_file(path)
    overrides = (Override.typed(s) if isinstance(s, str) else s for s in settings)
    has_format = any(override.keys[-1] == "format" for override in overrides)
    return bool(name) and os.path.exists(path) and not is_yaml and (has_format or is_capture(path))


def scenario_around(name: str, settings: Settings) -> Written:
    """A capture on four non-blocking planes as large as it needs, unless the settings say more."""
    document = Document()
    fabric = document.read_text("planes: 4", name, ())
    data = {"topology": fabric, "traffic": [{"capture": name}]}
    change(data, document, Path(), settings)
    if data["topology"] is fabric:
        draft = validate(Scenario, data | {"topology": {"hosts": 2}}, document)
        item = draft.traffic[0]
        ranks = item.own_ranks() or 0
        if gpus := item.own_node_size():
            fabric.setdefault("gpus_per_node", gpus)
            fabric.setdefault("hosts", ranks)
        size_fabric(fabric, draft.ranks or item.hosts_needed() or 0, ranks)
    return Written(validate(Scenario, data, document), document)


def size_fabric(fabric: dict[str, Any], hosts: int, ranks: int) -> None:
    """Give a topology's keys room for so many hosts, where they do not say otherwise."""
    fabric.setdefault("hosts", max(_FEWEST_HOSTS, hosts))
    # About as many leaves as hosts under each.
    fabric.setdefault("hosts_per_leaf", max(4, 1 << ranks.bit_length() // 2))


def change(data: dict[str, Any], document: Document, folder: Path, settings: Settings) -> None:
    """Read in the files that the keys name, from `folder`, and then apply the settings."""
    _expand(data, document, folder)
    for setting in listed(settings):
        override = Override.typed(setting) if isinstance(setting, str) else setting
        apply(data, document, override)
        _expand(data, document, override.folder)


def read_topology(name: str | Path, settings: Iterable[str] = ()) -> Topology:
    """Read a topology's file, a bundled topology, or the topology of a scenario's file."""
    path = find(str(name), Path(), bundle.TOPOLOGIES, "topology")
    document = Document()
    data = read_foreign(path, document, ()) or document.read_file(path)
    settings = [setting.removeprefix("topology.") for setting in listed(settings)]
    if isinstance(data, dict) and "topology" in data:
        written = read_scenario(path, (f"topology.{setting}" for setting in settings))
        return written.scenario.topology.build()
    for setting in settings:
        apply(data, document, Override.typed(setting))
    return validate(TopologySpec, data, document).build()


def validate(model: type[_Model], data: object, document: Document) -> _Model:
    """Raises SpraylabError, in plain words, with the place of the first mistake."""
    try:
        return model.model_validate(data)
    except ValidationError as error:
        raise document.error(*_explain(error.errors()[0])) from None


def find(name: str, folder: Path, shelf: Path, what: str) -> Path:
    """A path relative to `folder`, or else the name of a bundled file."""
    bundled = {path.stem: path for path in shelf.glob("*.yaml")}
    path = _within(folder, name)
    if path.suffix == ".py":
        raise SpraylabError(
            f"{name} is a program, not a {what}; write `traffic: {{app: {name}}}` in a scenario, "
            f"or for PyTorch run `spraylab launch -- {name}`"
        )
    if _is_file(path):
        return path
    if name in bundled:
        return bundled[name]
    raise SpraylabError(f"no file or bundled {what} named {name!r}; {suggest(name, bundled)}")


def _within(folder: Path, name: str) -> Path:
    return folder / os.path.expanduser(Path(name))


def _is_file(path: Path) -> bool:
    return os.path.exists(path) and not path.is_dir()


def _expand(data: dict[str, Any], document: Document, folder: Path) -> None:
    """Read in the files that are named, and make each capture's path independent of `folder`."""
    folders = dict.fromkeys(_SHELVES, folder)
    for key, shelf in _SHELVES.items():
        if isinstance(data.get(key), str):
            try:
                path = find(data[key], folder, shelf, key)
            except SpraylabError as error:
                raise document.error((key,), str(error)) from None
            foreign = read_foreign(path, document, (key,)) if key == "topology" else None
            data[key], folders[key] = foreign or document.read_file(path, (key,)), path.parent
    for key in ("traffic", "faults", "deny"):
        if isinstance(data.get(key), dict):
            data[key] = [data[key]]
            document.wrap((key,))
    items = data.get("traffic")
    for item in items if isinstance(items, list) else ():
        if isinstance(item, dict):
            _anchor_traffic(item, folders["traffic"])
    _anchor_plugins(data, folder)


def _anchor_traffic(item: dict[str, Any], folder: Path) -> None:
    if isinstance(item.get(App.KEY), str):
        # As keys, so that a setting can add a parameter.
        item[App.KEY] = {"name": item[App.KEY]}
    for key in filter(None, {kind.FILE_KEY for kind in TrafficItem.KINDS.values()}):
        is_named = key == App.KEY and isinstance(item.get(key), dict)
        holder, slot = (item[key], "name") if is_named else (item, key)
        if isinstance(holder.get(slot), str) and holder[slot]:
            holder[slot] = _anchor(holder[slot], folder)
    if Launch.KEY in item and isinstance(directory := item.get("directory") or os.getcwd(), str):  # noqa: PTH109
        item["directory"] = str(_within(folder, directory).absolute())


def _anchor_plugins(data: dict[str, Any], folder: Path) -> None:
    for key in bundle.PLUGINS:
        # As keys, so that a setting can add a parameter.
        given = data[key] = {"name": data[key]} if isinstance(data.get(key), str) else data.get(key)
        if isinstance(given, dict) and isinstance(name := given.get("name"), str):
            own = is_file_name(name)
            given["name"] = str(_within(folder, name).absolute()) if own else normal_word(name)
    if isinstance(data.get("p4"), str):
        data["p4"] = str(_within(folder, data["p4"]).absolute())


def _anchor(name: str, folder: Path) -> str:
    path = _within(folder, name)
    if not os.path.exists(path) and os.path.exists(bundle.TRAFFIC / name):
        path = bundle.TRAFFIC / name
    path = path.resolve() if os.path.exists(path) else path.absolute()
    return path.name if path.parent == bundle.TRAFFIC else str(path)


def _explain(error: Mapping[str, Any]) -> tuple[KeyPath, str]:
    keys: KeyPath = error["loc"]
    cause = error.get("ctx", {}).get("error")
    if isinstance(cause, KeyedError):
        return (*keys, *cause.keys), str(cause)
    if cause:
        return keys, str(cause)
    if error["type"] == "missing":
        return keys, "this key is required"
    if error["type"] == "literal_error":
        choices = error["ctx"]["expected"].split("'")[1::2]
        return keys, f"{error['input']!r} is unknown; {suggest(str(error['input']), choices)}"
    wanted = "should be a set of keys" if error["type"] == "model_type" else error["msg"]
    return keys, f"{wanted.removeprefix('Input ')}, not {repr(error['input'])[:60]}"
