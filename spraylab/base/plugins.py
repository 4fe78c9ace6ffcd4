"""Loads a class from a user's own file, afresh for every run."""

import sys
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import cache, lru_cache
from hashlib import sha256
from importlib.util import module_from_spec
from pathlib import Path
from types import CodeType, ModuleType
from typing import Annotated, Any, TypeVar

from spraylab.base import bundle, core
from spraylab.base.plugin_errors import PluginError, blaming_plugins
from spraylab.base.plugin_imports import imported_files, is_users

# A parameter annotated with one of these is written with a unit in a scenario.
Microseconds = Annotated[float, "time"]
Bytes = Annotated[int, "size"]
BitsPerSecond = Annotated[float, "rate"]

_Base = TypeVar("_Base")


def is_file_name(name: str) -> bool:
    """Whether a scenario names a plug-in of the user's own, and not a bundled one."""
    return name.endswith(".py") or "/" in name


class Modules:
    """One run's plug-in files, and the user's modules that those import.

    Each run executes them anew, so whatever they keep in a class or a global reaches no other run.
    """

    def __init__(self) -> None:
        self._executed: dict[tuple[str, bytes], ModuleType] = {}
        self._imports: dict[str, ModuleType] = {}
        self.classes: dict[tuple[str, type], Any] = {}

    def __reduce__(self) -> tuple[type, tuple[()]]:
        """Another process starts afresh too."""
        return Modules, ()

    def execute(self, path: str, source: bytes) -> ModuleType:
        """Once for each file, so that the plug-ins of one file share its globals."""
        if (path, source) not in self._executed:
            name = f"spraylab_plugin_{sha256(path.encode() + source).hexdigest()[:16]}"
            # Dataclasses and annotations look their module up by name.
            module = sys.modules[name] = ModuleType(name)
            module.__file__ = path
            with self.imported(), blaming_plugins([path]):
                exec(_compile(path, source), vars(module))
            self._executed[path, source] = module
        return self._executed[path, source]

    @contextmanager
    def imported(self) -> Iterator[None]:
        """Only inside this does `import` find this run's copies of the user's modules."""
        before = set(sys.modules)
        sys.modules.update({n: m for n, m in self._imports.items() if n not in before})
        try:
            yield
        finally:
            new = {name: sys.modules[name] for name in sys.modules.keys() - before}
            shared = {name.partition(".")[0] for name in new if not _can_restart(new[name])}
            for name in new:
                if (package := name.partition(".")[0]) in new and package not in shared:
                    self._imports[name] = sys.modules.pop(name)


def _can_restart(module: ModuleType) -> bool:
    """An installed library is no part of a plug-in, and native code cannot be loaded twice."""
    if not (file := getattr(module, "__file__", None)):
        return type(getattr(module, "__path__", None)).__name__ == "_NamespacePath"
    return is_users(Path(file))


@lru_cache(maxsize=64)
def _compile(path: str, source: bytes) -> CodeType:
    try:
        return compile(source, path, "exec")
    except (SyntaxError, ValueError) as error:
        raise PluginError(f"{path}: not valid Python: {error}") from None


@dataclass(frozen=True)
class Plugin:
    """A plug-in's file, and the parameters that the scenario gives it.

    It carries its source, so that every process runs the same code, whatever becomes of the file.
    """

    path: str
    source: bytes = field(repr=False)
    parameters: Mapping[str, Any] = field(default_factory=dict)
    modules: Modules = field(default_factory=Modules, repr=False, compare=False)
    # What its author should know, though it can run.
    warnings: tuple[str, ...] = ()
    # A congestion plug-in's receiving half: the same file, with that half's parameters.
    receiver: "Plugin | None" = None

    def load(self, base: type[_Base]) -> type[_Base]:
        """The file's one subclass of `base`, leaving aside those that it only builds on."""
        own = self._subclasses(base)
        leaves = [one for one in own if not any(o is not one and issubclass(o, one) for o in own)]
        if len(leaves) != 1:
            raise PluginError(
                f"{self.path}: define one subclass of spraylab.plugin.{base.__name__}; "
                f"it has {len(leaves)}"
            )
        return leaves[0]

    def imports(self) -> dict[str, Path]:
        """The user's own files that it imports, each by its path from a folder in `sys.path`."""
        # Executing it may add to `sys.path`.
        self.modules.execute(self.path, self.source)
        return imported_files(self.source)

    def defines(self, base: type) -> bool:
        """Whether the file has any subclass of `base` of its own."""
        return bool(self._subclasses(base))

    def make(self, base: type[_Base], *arguments: object) -> _Base:
        """A new instance, given `arguments` and then the scenario's parameters by keyword.

        A bundled plug-in is made from its compiled form, if it has one.
        """
        classes, key = self.modules.classes, (self.path, base)
        if key not in classes:
            written = self.load(base)
            compiled = _compiled_form(self.path, self.source)
            classes[key] = getattr(compiled, written.__name__) if compiled else written
        made: _Base = classes[key](*arguments, **self.parameters)
        return made

    def _subclasses(self, base: type[_Base]) -> set[type[_Base]]:
        module = self.modules.execute(self.path, self.source)
        return {
            value
            for value in vars(module).values()
            if isinstance(value, type) and issubclass(value, base)
            if value.__module__ == module.__name__
        }


@cache
def _compiled_form(path: str, source: bytes) -> ModuleType | None:
    """Some bundled files have one. It serves every run, so they keep no state outside instances."""
    file = Path(path)
    if file.is_relative_to(bundle.ROOT):
        name = ".".join(("spraylab", *file.relative_to(bundle.ROOT).with_suffix("").parts))
        # The file may have been edited since this process began.
        is_unchanged = core.MODULES.get(name) == sha256(source).hexdigest()
        if is_unchanged and (spec := core.compiled_spec(name)) and spec.loader:
            module = module_from_spec(spec)
            spec.loader.exec_module(module)
            return module
    return None
