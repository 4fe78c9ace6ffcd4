"""Loads a scenario with the files that it names, and says where any mistake was written."""

import json
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any, TypeVar

import yaml
from pydantic import ValidationError

from spraylab.fabric.topology import Topology
from spraylab.scenario import defaults, expectations, faults, placement, traffic
from spraylab.scenario.document import Document, KeyPath, normal_key
from spraylab.scenario.schema import Scenario, Section, TopologySpec, UnknownKeyError
from spraylab.values import bundle
from spraylab.values.errors import SpraylabError, suggest

_Model = TypeVar("_Model", bound=Section)
_SHELVES = {"topology": bundle.TOPOLOGIES, "traffic": bundle.TRAFFIC}


def load_scenario(name: str | Path = "default", settings: Iterable[str] = ()) -> Scenario:
    """Read a file or a bundled scenario, then apply settings such as `topology.planes=8`."""
    path = find(str(name), Path(), bundle.SCENARIOS, "scenario")
    document = Document()
    data = document.read_file(path)
    if not isinstance(data, dict):
        raise document.error((), "a scenario is a set of keys, such as 'topology' and 'traffic'")
    _expand(data, document, path.parent)
    for setting in settings:
        _apply(data, document, setting)
        _expand(data, document, Path())
    scenario = _validate(Scenario, data, document)
    _check(scenario, document)
    return scenario


def load_topology(name: str | Path, settings: Iterable[str] = ()) -> Topology:
    """Read a topology's file, a bundled topology, or the topology of a scenario's file."""
    path = find(str(name), Path(), bundle.TOPOLOGIES, "topology")
    document = Document()
    data = document.read_file(path)
    if isinstance(data, dict) and "topology" in data:
        return load_scenario(path, (f"topology.{setting}" for setting in settings)).topology.build()
    for setting in settings:
        _apply(data, document, setting)
    return _validate(TopologySpec, data, document).build()


def _validate(model: type[_Model], data: object, document: Document) -> _Model:
    try:
        return model.model_validate(data)
    except ValidationError as error:
        raise document.error(*_explain(error.errors()[0])) from None


def dump_scenario(scenario: Scenario) -> str:
    return yaml.safe_dump(
        scenario.model_dump(exclude_none=True), sort_keys=False, allow_unicode=True
    )


def find(name: str, folder: Path, shelf: Path, what: str) -> Path:
    """A path relative to `folder`, or else the name of a bundled file."""
    bundled = {path.stem: path for path in shelf.glob("*.yaml")}
    path = _within(folder, name)
    if _is_file(path):
        return path
    if name in bundled:
        return bundled[name]
    raise SpraylabError(f"no file or bundled {what} named {name!r}; {suggest(name, bundled)}")


def _within(folder: Path, name: str) -> Path:
    try:
        return folder / Path(name).expanduser()
    except RuntimeError:  # no such user
        return folder / name


def _is_file(path: Path) -> bool:
    try:
        return path.exists() and not path.is_dir()
    except (OSError, ValueError):
        return False


def _expand(data: dict[str, Any], document: Document, folder: Path) -> None:
    """Read in the files that are named, and make each capture's path independent of `folder`."""
    folders = dict.fromkeys(_SHELVES, folder)
    for key, shelf in _SHELVES.items():
        if isinstance(data.get(key), str):
            try:
                path = find(data[key], folder, shelf, key)
            except SpraylabError as error:
                raise document.error((key,), str(error)) from None
            data[key], folders[key] = document.read_file(path, (key,)), path.parent
    for key in ("traffic", "faults", "deny"):
        if isinstance(data.get(key), dict):
            data[key] = [data[key]]
            document.wrap((key,))
    items = data.get("traffic")
    for item in items if isinstance(items, list) else ():
        if isinstance(item, dict) and isinstance(item.get("capture"), str):
            item["capture"] = _anchor(item["capture"], folders["traffic"])


def _anchor(name: str, folder: Path) -> str:
    path = _within(folder, name)
    if not _is_file(path) and _is_file(bundle.TRAFFIC / name):
        path = bundle.TRAFFIC / name
    path = path.resolve() if _is_file(path) else path.absolute()
    return path.name if path.parent == bundle.TRAFFIC else str(path)


def _apply(data: dict[str, Any], document: Document, setting: str) -> None:
    source = f"--set {setting}"
    name, equals, text = setting.partition("=")
    if not equals or not name.strip():
        raise SpraylabError(f"{source}: write KEY=VALUE, such as topology.planes=8")
    parts = [normal_key(part) for part in name.replace("[", ".").replace("]", "").split(".")]
    if parts[0] == "expect" and parts[1:]:
        parts[1:] = [".".join(parts[1:])]
    keys: KeyPath = ()
    holder: Any = data
    while parts:
        key = _next_key(holder, parts, source)
        keys += (key,)
        if not parts:
            holder[key] = document.read_text(_quote_condition(text), source, keys)
        elif isinstance(holder, dict) and holder.get(key) is None:
            holder[key] = document.read_text("{}", source, keys)
        holder = holder[key]


def _quote_condition(text: str) -> str:
    """A condition such as `> 0` would otherwise be YAML syntax."""
    return json.dumps(text) if text.lstrip().startswith((">", "!=")) else text


def _next_key(holder: object, parts: list[str], source: str) -> str | int:
    if isinstance(holder, dict):
        return parts.pop(0)
    if not isinstance(holder, list):
        raise SpraylabError(f"{source}: there are no keys where {parts[0]!r} would go")
    if parts[0].isdecimal() and int(parts[0]) < len(holder):
        return int(parts.pop(0))
    # `traffic.size` means `traffic.0.size` when there is only one item.
    if len(holder) == 1 and not parts[0].isdecimal():
        return 0
    raise SpraylabError(
        f"{source}: that list has {len(holder)} items; name one by its number, counting from 0"
    )


def _explain(error: Mapping[str, Any]) -> tuple[KeyPath, str]:
    keys: KeyPath = error["loc"]
    cause = error.get("ctx", {}).get("error")
    if isinstance(cause, UnknownKeyError):
        return (*keys, cause.key), str(cause)
    if cause:
        return keys, str(cause)
    if error["type"] == "missing":
        return keys, "this key is required"
    if error["type"] == "literal_error":
        choices = error["ctx"]["expected"].split("'")[1::2]
        return keys, f"{error['input']!r} is unknown; {suggest(str(error['input']), choices)}"
    wanted = "should be a set of keys" if error["type"] == "model_type" else error["msg"]
    return keys, f"{wanted.removeprefix('Input ')}, not {repr(error['input'])[:60]}"


def _check(scenario: Scenario, document: Document) -> None:
    """What no single key shows: that the settings, the faults and the traffic fit the fabric."""
    keys: KeyPath = ()
    try:
        topology = defaults.derive(scenario).topology
        for index, fault in enumerate(scenario.faults):
            keys = ("faults", index)
            faults.outages(index, fault, topology)
        for index, denial in enumerate(scenario.deny):
            keys = ("deny", index)
            faults.denial(denial, topology)
        keys = ("placement",) if "placement" in scenario.model_fields_set else ("ranks",)
        hosts = placement.place(scenario, topology)
        phases = 0
        for index, spec in enumerate(scenario.traffic):
            keys = ("traffic", index)
            phases += len(traffic.phases(spec, topology, hosts))
        keys = ("expect",)
        for key, condition in scenario.expect.items():
            expectations.parse(key, condition)
            expectations.check_index(key, {"faults": len(scenario.faults), "phases": phases})
    except (ValueError, SpraylabError) as error:
        raise document.error(keys, str(error)) from None
