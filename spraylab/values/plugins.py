"""Loads a class from a user's own file, and says where in that file anything went wrong."""

import sys
import traceback
from collections.abc import Collection, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import cache
from hashlib import sha256
from importlib.util import module_from_spec
from pathlib import Path
from types import ModuleType
from typing import Annotated, Any, TypeVar, cast

from spraylab.values import bundle, core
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
        made: _Base = _fastest(self.path, self.source, cast(Any, base))(
            *arguments, **self.parameters
        )
        return made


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


@cache
def _fastest(path: str, source: bytes, base: type) -> Any:
    """The class, or its compiled form if the file is one of the bundled ones that have one."""
    written: type = _load(path, source, base)
    file = Path(path)
    if file.is_relative_to(bundle.ROOT):
        name = ".".join(("spraylab", *file.relative_to(bundle.ROOT).with_suffix("").parts))
        # The file may have been edited since this process began.
        is_unchanged = core.MODULES.get(name) == sha256(source).hexdigest()
        if is_unchanged and (spec := core.compiled_spec(name)) and spec.loader:
            module = module_from_spec(spec)
            spec.loader.exec_module(module)
            return getattr(module, written.__name__)
    return written


@contextmanager
def blaming_plugins(paths: Collection[str], who: str = "the plug-in") -> Iterator[None]:
    """Turns an exception that passed through one of these files into a message about that file."""
    try:
        yield
    except PluginError:
        raise
    except (Exception, SystemExit) as error:
        # Compiled code names a bundled file by its place in the package.
        files = {
            f"spraylab/{Path(path).relative_to(bundle.ROOT)}": path
            for path in paths
            if Path(path).is_relative_to(bundle.ROOT)
        } | {path: path for path in paths}
        frames = [f for f in traceback.extract_tb(error.__traceback__) if f.filename in files]
        if not frames:
            raise
        where = f"{files[frames[-1].filename]}:{frames[-1].lineno}"
        raise PluginError(
            f"{where}: {who} raised {type(error).__name__} in {frames[-1].name}: {error}"
        ) from error
