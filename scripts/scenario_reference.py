"""Writes the JSON Schema of scenario files, and from it the manual's page of scenario keys.

Run it after changing a key, a docstring or a registration that `spraylab/scenario/` reads.
"""

import json
from collections.abc import Iterator
from copy import deepcopy
from pathlib import Path
from typing import Any

from spraylab.base import bundle
from spraylab.scenario.schema import Scenario

Json = dict[str, Any]

PAGE = bundle.ROOT / "docs" / "reference" / "scenario-keys.md"
# The page's opening, above this heading, is kept as it is.
_TOP = "## The scenario"
_SHARED = ("nccl", "dispatch")
_TYPES = {"integer": "whole number", "boolean": "`true`, `false`", "string": "text"}
_UNITS = {"time": (1, " µs"), "size": (1, " B"), "rate": (1e9, " Gb/s")}
_LIMITS = {"minimum": "≥", "exclusiveMinimum": ">", "maximum": "≤", "exclusiveMaximum": "<"}


def _forms(value: Json) -> list[Json]:
    """The ways to write a value. One with a title, such as a time, counts as one way."""
    if "anyOf" in value and "title" not in value:
        return [form for choice in value["anyOf"] for form in _forms(choice)]
    return [value]


def _describe(value: Json) -> str:
    if choices := value.get("enum") or ("const" in value and [value["const"]]):
        return ", ".join(f"`{choice}`" for choice in choices)
    if "items" in value:
        return "list"
    if "$ref" in value or value.get("type") == "object":
        return "keys"
    scale, unit = _UNITS.get(value.get("title", ""), (1, ""))
    # Where a limit is given both ways, the exclusive one is the tighter.
    limits = {
        key[-6:]: f" {sign} {value[key] / scale:,.15g}{unit}"
        for key, sign in _LIMITS.items()
        if key in value
    }
    step = f", a multiple of {value['multipleOf']}" if "multipleOf" in value else ""
    name = value.get("title") or _TYPES.get(value["type"], value["type"])
    return f"{name}{' and'.join(limits.values())}{step}"


def _section(heading: str, section: Json, keys: Json, definitions: Json) -> Iterator[str]:
    """Its heading, its table of these keys, and then the sections inside them."""
    rows = ["| Key | Value | Default | Meaning |", "|---|---|---|---|"]
    required = section.get("required", ())
    for key, value in sorted(keys.items(), key=lambda item: item[0] not in required):
        default = f"`{json.dumps(value['default'])}`".replace('"', "") if "default" in value else ""
        default = "required" if key in required else default
        forms = " or ".join(map(_describe, _forms(value)))
        rows.append(f"| `{key}` | {forms} | {default} | {value['description']} |")
    yield from (heading, " ".join(section["description"].split()), "\n".join(rows) if keys else "")
    for key, value in keys.items():
        for inner in (_follow(form, definitions) for form in _forms(value) if "$ref" in form):
            if inner.get("is_listed"):
                continue
            # Several kinds share a section, which is listed under the first.
            inner["is_listed"] = key in _SHARED
            if "anyOf" in inner:
                kinds = [_follow(kind, definitions) for kind in inner["anyOf"]]
                yield from _family(key, kinds, definitions)
            else:
                level = "##" if heading == _TOP else heading.split()[0] + "#"
                yield from _section(f"{level} `{key}`", inner, inner["properties"], definitions)


def _follow(reference: Json, definitions: Json) -> Any:
    return definitions[reference["$ref"].rpartition("/")[2]]


def _family(name: str, kinds: list[Json], definitions: Json) -> Iterator[str]:
    """The keys that all its kinds have, and then each kind with the rest of its own."""
    first = kinds[0]["properties"]
    shared = {key: first[key] for key in first if all(key in kind["properties"] for kind in kinds)}
    shared = {key: value for key, value in shared.items() if "const" not in value}
    opening = {"description": "Each item is one of the kinds below. Every kind has these keys."}
    yield from _section(f"## `{name}`", kinds[0] | opening, shared, definitions)
    for kind in kinds:
        own = {key: value for key, value in kind["properties"].items() if shared.get(key) != value}
        heading = next(
            (f"{k}: {v['const']}" for k, v in own.items() if "const" in v), kind["title"]
        )
        own = {key: value for key, value in own.items() if "const" not in value}
        yield from _section(f"### `{heading}`", kind, own, definitions)


def files() -> dict[Path, str]:
    """What each generated file should hold."""
    schema = Scenario.model_json_schema()
    parts = _section(_TOP, schema, schema["properties"], deepcopy(schema["$defs"]))
    page = PAGE.read_text(encoding="utf-8").partition(_TOP)[0] + "\n\n".join(filter(None, parts))
    return {bundle.SCENARIO_SCHEMA: json.dumps(schema, indent=1) + "\n", PAGE: page + "\n"}


if __name__ == "__main__":
    for path, text in files().items():
        path.write_text(text, encoding="utf-8")
