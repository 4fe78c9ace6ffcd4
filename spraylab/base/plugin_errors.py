"""Says where in a user's own file a plug-in went wrong."""

import dis
import inspect
import sys
import traceback
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from pathlib import Path
from types import CodeType, FunctionType

from spraylab.base import bundle
from spraylab.base.errors import SpraylabError

_HINTS = {
    "No module named": "if it is a file of your own, put its folder in PYTHONPATH",
    "has no attribute 'paths'": "call super().__init__(paths)",
}


class PluginError(SpraylabError):
    """A plug-in failed, or broke its side of the interface."""


def own_methods(made: type) -> dict[str, FunctionType]:
    """Those that a plug-in's class has from its user, and not from spraylab's base class."""
    methods = {}
    for name in dir(made):
        method = inspect.getattr_static(made, name, None)
        if isinstance(method, staticmethod | classmethod):
            method = method.__func__
        if isinstance(method, FunctionType) and not str(method.__module__).startswith("spraylab."):
            methods[name] = method
    return methods


def place(method: FunctionType, line: int | None = None) -> str:
    """As `file:line`; by default, the line of its `def`."""
    code = _code(method)
    return f"{code.co_filename}:{line or code.co_firstlineno}"


def _code(method: FunctionType) -> CodeType:
    # What a decorator wraps may be a built-in, which has no code.
    return getattr(inspect.unwrap(method), "__code__", method.__code__)


def hook_error(plugin: object, hook: str, problem: str) -> PluginError:
    """The error for a hook that returned, but did not do what it must."""
    method = own_methods(type(plugin)).get(hook)
    where = f"{place(method)}: " if method else ""
    return PluginError(f"{where}{type(plugin).__name__}.{hook} {problem}")


def bad_attribute(plugin: object, name: str, wanted: str) -> PluginError:
    """The error for an attribute that the NIC cannot use. It names the lines that set it."""
    owner, methods = type(plugin).__name__, own_methods(type(plugin))
    # A property that fails raises its own error below, at the user's line.
    if not hasattr(type(plugin), name) and not hasattr(plugin, name):
        return hook_error(plugin, "__init__", f"left `{name}` unset; call super().__init__ first")
    places = [where for method in methods.values() for where in _assignments(method, name)]
    problem = f"{owner} set `{name}` to {getattr(plugin, name)!r:.60}; keep it {wanted}"
    return PluginError(f"{' or '.join(dict.fromkeys(places))}: {problem}".removeprefix(": "))


def _assignments(method: FunctionType, attribute: str) -> Iterator[str]:
    code = _code(method)
    lines = {at: line for start, end, line in code.co_lines() for at in range(start, end)}
    for step in dis.get_instructions(code):
        if step.opname == "STORE_ATTR" and step.argval == attribute:
            yield place(method, lines[step.offset])


@contextmanager
def blaming_plugins(paths: Collection[str], who: str = "the plug-in") -> Iterator[None]:
    """Turns an exception that one of these files caused into a message about that file."""
    try:
        yield
    except PluginError:
        raise
    except (Exception, SystemExit) as error:
        if not (message := blamed(paths, error, who)):
            raise
        raise PluginError(message) from error


def blamed(paths: Collection[str], error: BaseException, who: str) -> str | None:
    """The message about an exception, if one of these files caused it."""
    return _raised_inside(paths, error, who) or _refused_call(paths, error)


def _raised_inside(paths: Collection[str], error: BaseException, who: str) -> str | None:
    # Compiled code names a bundled file by its place in the package.
    files = {
        f"spraylab/{Path(path).relative_to(bundle.ROOT)}": path
        for path in paths
        if Path(path).is_relative_to(bundle.ROOT)
    } | {path: path for path in paths}
    for frame in reversed(traceback.extract_tb(error.__traceback__)):
        if frame.filename in files:
            where = f"{files[frame.filename]}:{frame.lineno}"
            hint = "".join(f"; {hint}" for sign, hint in _HINTS.items() if sign in str(error))
            return f"{where}: {who} raised {type(error).__name__} in {frame.name}: {error}{hint}"
    return None


def _refused_call(paths: Collection[str], error: BaseException) -> str | None:
    """A hook with the wrong parameters fails before any of its lines has run."""
    modules = (m for m in list(sys.modules.values()) if vars(m).get("__file__") in paths)
    classes = (value for m in modules for value in vars(m).values() if isinstance(value, type))
    for made in classes if isinstance(error, TypeError) else ():
        bases = [base for base in made.__mro__ if base.__module__.startswith("spraylab.")]
        for name, method in own_methods(made).items():
            if bases and hasattr(bases[0], name) and f"{method.__qualname__}() " in str(error):
                return f"{place(method)}: {error}; write {name}{_bare(getattr(bases[0], name))}"
    return None


def _bare(hook: FunctionType) -> inspect.Signature:
    """Its signature without annotations."""
    parameters = inspect.signature(hook).parameters.values()
    return inspect.Signature([own.replace(annotation=own.empty) for own in parameters])
