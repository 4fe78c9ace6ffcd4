"""Finds the plug-ins that a scenario names, and reads their parameters. Each raises ValueError."""

import inspect
from collections.abc import Callable, Mapping
from copy import deepcopy
from dataclasses import replace
from pathlib import Path
from types import NoneType
from typing import Annotated, Any, Union, get_args, get_origin, get_type_hints

from pydantic import PydanticUserError, TypeAdapter, ValidationError

from spraylab.base import bundle
from spraylab.base.errors import reported_as, suggest
from spraylab.base.plugins import Modules, Plugin, is_file_name
from spraylab.control.app import ControllerApp
from spraylab.experiment.hooks import check_hooks
from spraylab.formats import units
from spraylab.formats.source import read_small
from spraylab.nic.loss_detector import LossDetector
from spraylab.nic.selector import Selector
from spraylab.nic.transports import TRANSPORTS
from spraylab.scenario.schema import Scenario

# NSCC is part of MRC, and is set under `nic.nscc`.
NSCC = "nscc"

_UNITS: dict[object, Callable[[object], float]] = {
    "time": units.parse_time,
    "size": units.parse_size,
    "rate": units.parse_rate,
}


def plugin_path(key: str, name: str) -> Path | None:
    """A loaded scenario names a bundled plug-in by a word, and any other absolutely."""
    if is_file_name(name):
        return Path(name)
    bundled = {path.stem.replace("_", "-"): path for path in bundle.PLUGINS[key].glob("*.py")}
    if key == "congestion" and name == NSCC:
        return None
    if name not in bundled:
        choices = [*bundled, *([NSCC] if key == "congestion" else [])]
        raise ValueError(
            f"{name!r} is no bundled {key}, nor a name that ends in .py; {suggest(name, choices)}"
        )
    return bundled[name]


def find_plugin(scenario: Scenario, key: str, modules: Modules | None = None) -> Plugin | None:
    """Of a scenario whose defaults are filled in. This runs the file, as one of `modules`."""
    # A plug-in may change a list that it is given.
    given = deepcopy(getattr(scenario, key))
    path = plugin_path(key, given.pop("name"))
    transport = TRANSPORTS[scenario.transport]
    if path is None:
        if given or transport.congestion != NSCC:
            raise ValueError("nscc works only with MRC, and its constants go under 'nic.nscc'")
        return None
    plugin = Plugin(str(path), read_small(path, "a plug-in"), modules=modules or Modules())
    bases: dict[str, type] = {
        "selector": Selector,
        "loss_detector": LossDetector,
        "controller": ControllerApp,
    }
    base = bases.get(key, transport.congestion_base)
    if key == "congestion" and not plugin.defines(base):
        for other in TRANSPORTS.values():
            if plugin.defines(other.congestion_base):
                raise ValueError(
                    f"{path.name} is for {other.name}, and the transport is {transport.name}"
                )
    made: type = plugin.load(base)
    warnings = check_hooks(plugin, made, base)
    with plugin.modules.imported():
        return replace(plugin, parameters=_parameters(made, given), warnings=warnings)


def imports(scenario: Scenario) -> dict[str, Path]:
    """The user's own modules that the plug-ins of a filled-in scenario import."""
    own = (key for key in bundle.PLUGINS if is_file_name(getattr(scenario, key)["name"]))
    found = filter(None, (find_plugin(scenario, key) for key in own))
    return {name: path for plugin in found for name, path in plugin.imports().items()}


def _parameters(made: type, given: Mapping[str, Any]) -> dict[str, Any]:
    # The first argument is the NIC's or the fabric's.
    known = {
        name: parameter
        for name, parameter in list(inspect.signature(made).parameters.items())[1:]
        if parameter.kind not in (parameter.VAR_POSITIONAL, parameter.VAR_KEYWORD)
    }
    for name in given.keys() - known.keys():
        hint = suggest(name, known) if known else "it takes none"
        raise ValueError(f"{made.__name__} has no parameter {name!r}; {hint}")
    for name, parameter in known.items():
        if parameter.default is parameter.empty and name not in given:
            raise ValueError(f"{made.__name__} needs the parameter {name!r}")
    with reported_as(f"an annotation of {made.__name__} is unknown: ", NameError):
        hints = get_type_hints(inspect.getattr_static(made, "__init__"), include_extras=True)
    return {
        name: _convert(name, value, hints.get(name) or _type_of(known[name].default))
        for name, value in given.items()
    }


def _type_of(default: object) -> object:
    """Without an annotation, a parameter is of its default's kind."""
    if isinstance(default, bool | str):
        return type(default)
    return Annotated[object, "guess"]


def _convert(name: str, value: object, hint: Any) -> Any:
    if get_origin(hint) is Union:
        options = [option for option in get_args(hint) if option is not NoneType]
        hint = options[0] if len(options) == 1 else hint
    note = get_args(hint)[1] if get_origin(hint) is Annotated else None
    try:
        if note == "guess":
            return TypeAdapter(int | float).validate_python(value)
        if note in _UNITS:
            return _UNITS[note](value)
        return TypeAdapter(hint).validate_python(value)
    except ValidationError as error:
        if note == "guess":
            return value
        raise ValueError(f"{name}: {error.errors()[0]['msg']}, not {value!r}") from None
    except (ValueError, PydanticUserError) as error:
        raise ValueError(f"{name}: {str(error).splitlines()[0]}") from None
