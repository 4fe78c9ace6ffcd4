"""Loads a class from a user's own file, and says where in that file anything went wrong."""

import sys
import traceback
from collections.abc import Collection, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import cache
from hashlib import sha256
from types import ModuleType
from typing import Annotated, Any, TypeVar

from spraylab.values.errors import SpraylabError

# A parameter annotated with one of these is written with a unit in a scenario.
Microseconds = Annotated[float, "time"]
Bytes = Annotated[int, "size"]
BitsPerSecond = Annotated[float, "rate"]

_Base = TypeVar("_Base")


class PluginError(SpraylabError):
    """A plug-in failed, or broke its side of the interface."""


@dataclass(frozen=True)
class Plugin:
    """It carries its source, so that every process runs the same code, whatever the file does."""

    path: str
    source: bytes = field(repr=False)
    parameters: Mapping[str, Any] = field(default_factory=dict)

    def load(self, base: type[_Base]) -> type[_Base]:
        """The file's one subclass of `base`, leaving aside those that it only builds on."""
        return _load(self.path, self.source, base)

    def defines(self, base: type) -> bool:
        return bool(_subclasses(self.path, self.source, base))

    def make(self, base: type[_Base], *arguments: object) -> _Base:
        return self.load(base)(*arguments, **self.parameters)


@cache
def _module(path: str, source: bytes) -> ModuleType:
    module = ModuleType(f"spraylab_plugin_{sha256(path.encode() + source).hexdigest()[:16]}")
    module.__file__ = path
    # Dataclasses and annotations look their module up by name.
    sys.modules[module.__name__] = module
    with blaming_plugins([path]):
        try:
            code = compile(source, path, "exec")
        except (SyntaxError, ValueError) as error:
            raise PluginError(f"{path}: not valid Python: {error}") from None
        exec(code, vars(module))
    return module


def _subclasses(path: str, source: bytes, base: type[_Base]) -> set[type[_Base]]:
    module = _module(path, source)
    return {
        value
        for value in vars(module).values()
        if isinstance(value, type) and issubclass(value, base)
        if value.__module__ == module.__name__
    }


def _load(path: str, source: bytes, base: type[_Base]) -> type[_Base]:
    own = _subclasses(path, source, base)
    leaves = [one for one in own if not any(o is not one and issubclass(o, one) for o in own)]
    if len(leaves) != 1:
        raise PluginError(
            f"{path}: define one subclass of spraylab.plugin.{base.__name__}; it has {len(leaves)}"
        )
    return leaves[0]


@contextmanager
def blaming_plugins(paths: Collection[str], who: str = "the plug-in") -> Iterator[None]:
    """Turns an exception that passed through one of these files into a message about that file."""
    try:
        yield
    except PluginError:
        raise
    except (Exception, SystemExit) as error:
        frames = [f for f in traceback.extract_tb(error.__traceback__) if f.filename in paths]
        if not frames:
            raise
        where = f"{frames[-1].filename}:{frames[-1].lineno}"
        raise PluginError(
            f"{where}: {who} raised {type(error).__name__} in {frames[-1].name}: {error}"
        ) from error
