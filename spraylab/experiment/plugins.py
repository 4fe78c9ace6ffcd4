"""Finds the plug-ins that a scenario names, and reads their parameters. Each raises ValueError."""

import inspect
from collections.abc import Callable, Mapping, Sequence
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
from spraylab.experiment.hooks import check_hooks, unseeded_draws
from spraylab.formats import units
from spraylab.formats.source import read_small
from spraylab.host.live.application import Application
from spraylab.nic.congestion import WindowController
from spraylab.nic.loss_detector import LossDetector
from spraylab.nic.receiver import Receiver
from spraylab.nic.selector import Selector
from spraylab.nic.transports import TRANSPORTS
from spraylab.scenario.fields import KeyedError
from spraylab.scenario.schema import Scenario
from spraylab.scenario.traffic.item import input_path
from spraylab.scenario.traffic.live import App
from spraylab.wire.extension import MOST_FIELDS
from spraylab.wire.tag import SIGNALS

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
    halves: dict[type, type] = {base: plugin.load(base)}
    if key == "congestion" and plugin.defines(Receiver):
        if base is not WindowController:
            raise ValueError(f"{path.name} has a Receiver, which works only with MRC")
        halves[Receiver] = plugin.load(Receiver)
    warnings = tuple(w for own, made in halves.items() for w in check_hooks(plugin, made, own))
    with plugin.modules.imported():
        own, *others = _parameters(list(halves.values()), given)
    receiver = replace(plugin, parameters=others[0]) if others else None
    return replace(plugin, parameters=own, warnings=warnings, receiver=receiver)


def find_application(item: App, modules: Modules | None = None) -> Plugin:
    """The plug-in of an `app`. This runs the file, as one of `modules`."""
    given, path = deepcopy(item.app), input_path(item.file())
    del given["name"]
    if not path.is_file():
        bundled = sorted(
            p.name for p in bundle.TRAFFIC.glob("*.py") if b"(Application)" in p.read_bytes()
        )
        raise ValueError(f"there is no file {path}; the bundled ones are {' and '.join(bundled)}")
    plugin = Plugin(str(path), read_small(path, "a plug-in"), modules=modules or Modules())
    made = plugin.load(Application)
    if made.run is Application.run or not inspect.iscoroutinefunction(made.run):
        raise ValueError(f"{path}: {made.__name__} needs a method `async def run(self, rank)`")
    with plugin.modules.imported():
        [parameters] = _parameters([made], given, 0)
    return replace(plugin, parameters=parameters, warnings=unseeded_draws(plugin, "rank.rng"))


def with_demands(scenario: Scenario, selector: Plugin, congestion: Plugin | None) -> Scenario:
    """Writes in what these want of each data packet, since its size decides many defaults."""
    askers: dict[str, tuple[Plugin, Any]] = {"selector": (selector, Selector)}
    fields = None
    if congestion and congestion.defines(WindowController):
        askers["congestion"] = congestion, WindowController
        count = congestion.load(WindowController).data_fields
        if type(count) is not int or not 0 <= count <= MOST_FIELDS:
            raise KeyedError(("congestion",), f"data_fields must be from 0 to {MOST_FIELDS}")
        fields = count if count or congestion.receiver else None
    signals = list(scenario.telemetry)
    for key, (plugin, base) in askers.items():
        # A plug-in that hears no tags may have an attribute of this name for its own ends.
        hears = overrides(plugin, base, "on_tag") or overrides(plugin, base, "on_notice")
        wanted = plugin.load(base).telemetry if hears else ()
        for name in wanted if isinstance(wanted, list | tuple) else [wanted]:
            if not isinstance(name, str) or name not in SIGNALS:
                hint = suggest(str(name), SIGNALS)
                raise KeyedError((key,), f"telemetry is a list of signals, not {name!r}; {hint}")
            signals.append(name)
    nic = scenario.nic.model_copy(update={"data_fields": fields})
    return scenario.model_copy(update={"telemetry": list(dict.fromkeys(signals)), "nic": nic})


def overrides(plugin: Plugin, base: Any, hook: str) -> bool:
    """Whether the plug-in's class has that hook of its own."""
    return getattr(plugin.load(base), hook) is not getattr(base, hook)


def deaf_hooks(scenario: Scenario, selector: Plugin, congestion: Plugin | None) -> list[str]:
    """Warnings of hooks that nothing in this run would call."""
    no_tags = not scenario.telemetry and "name the signals in the class's `telemetry`"
    hooks: list[tuple[Plugin, type, str, str | bool]] = [(selector, Selector, "on_tag", no_tags)]
    if congestion and congestion.defines(WindowController):
        alone = not congestion.receiver and "the file has no Receiver"
        no_fields = scenario.nic.data_fields is None and "set the class's `data_fields`"
        own = {"on_tag": no_tags, "write_fields": no_fields}
        own |= {"on_control": alone, "on_sack_fields": alone}
        hooks += [(congestion, WindowController, *item) for item in own.items()]
    return [
        f"{plugin.path}: {hook} is never called: {reason}"
        for plugin, base, hook, reason in hooks
        if reason and overrides(plugin, base, hook)
    ]


def imports(scenario: Scenario) -> dict[str, Path]:
    """The user's own modules that the plug-ins of a filled-in scenario import."""
    own = (key for key in bundle.PLUGINS if is_file_name(getattr(scenario, key)["name"]))
    found = [*filter(None, (find_plugin(scenario, key) for key in own))]
    found += [find_application(item) for item in scenario.traffic if isinstance(item, App)]
    return {name: path for plugin in found for name, path in plugin.imports().items()}


def _parameters(
    halves: Sequence[type], given: Mapping[str, Any], first: int = 1
) -> list[dict[str, Any]]:
    """For each class, those that its `__init__` names. Any before `first` are ours to give."""
    signatures = (list(inspect.signature(made).parameters.items())[first:] for made in halves)
    each = [
        {n: p for n, p in own if p.kind not in (p.VAR_POSITIONAL, p.VAR_KEYWORD)}
        for own in signatures
    ]
    names = {name for known in each for name in known}
    for name in given.keys() - names:
        hint = suggest(name, names) if names else "it takes none"
        raise ValueError(f"{halves[0].__name__} has no parameter {name!r}; {hint}")
    return [_converted(made, known, given) for made, known in zip(halves, each, strict=True)]


def _converted(
    made: type, known: Mapping[str, inspect.Parameter], given: Mapping[str, Any]
) -> dict[str, Any]:
    for name, parameter in known.items():
        if parameter.default is parameter.empty and name not in given:
            raise ValueError(f"{made.__name__} needs the parameter {name!r}")
    with reported_as(f"an annotation of {made.__name__} is unknown: ", NameError):
        hints = get_type_hints(inspect.getattr_static(made, "__init__"), include_extras=True)
    return {
        name: _convert(name, value, hints.get(name) or _type_of(known[name].default))
        for name, value in given.items()
        if name in known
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
