"""Settings such as `topology.planes=8`, which change a scenario after it is read."""

import json
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any, NamedTuple, TypeVar

from spraylab.scenario.document import Document, KeyPath, normal_key
from spraylab.values.errors import SpraylabError

_Item = TypeVar("_Item")


class Override(NamedTuple):
    text: str
    # Where it was written: for messages, and for the files that it names.
    source: str
    folder: Path

    @property
    def keys(self) -> list[str]:
        name = self.text.partition("=")[0]
        return [normal_key(part) for part in name.replace("[", ".").replace("]", "").split(".")]

    @property
    def depth(self) -> tuple[int, bool]:
        """Least for a whole section. `traffic.size` and `traffic.0.size` are as deep."""
        keys = self.keys
        return sum(not key.isdecimal() for key in keys), keys[-1].isdecimal()

    @staticmethod
    def typed(text: str) -> "Override":
        return Override(text, f"--set {text}", Path())


def listed(given: str | Iterable[_Item]) -> list[str | _Item]:
    """One text is a list of one, not of its letters. A mapping gives `KEY=VALUE` for each key."""
    if isinstance(given, Mapping):
        return [f"{key}={json.dumps(value, default=str)}" for key, value in given.items()]
    return [given] if isinstance(given, str) else list(given)


def apply(data: dict[str, Any], document: Document, override: Override) -> None:
    source = override.source
    name, equals, text = override.text.partition("=")
    if not equals or not name.strip():
        raise SpraylabError(f"{source}: write KEY=VALUE, such as topology.planes=8")
    parts = override.keys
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
