"""Finds a plug-in's slips: methods that would never be called, and unseeded draws."""

import ast
import inspect
import re
from difflib import get_close_matches
from functools import lru_cache

from spraylab.base.plugin_errors import own_methods, place
from spraylab.base.plugins import Plugin

# How like a hook's name a method's must be, to be taken for a slip.
_MISSPELT = 0.85
_UNSEEDED = re.compile(rb"(?m)^[^#\n]*(?<![\w.])random\.(choice|rand|sample|shuffle|uniform)\w*\(")


def check_hooks(plugin: Plugin, made: type, base: type) -> tuple[str, ...]:
    """Returns warnings. Raises ValueError for what can only be a mistake."""
    hooks = [name for name, own in vars(base).items() if callable(own) and name[0] != "_"]
    for name in hooks:
        if not callable(getattr(made, name)):
            raise ValueError(f"{plugin.path}: {name} is a hook, so it must be a method")
    methods, warnings = own_methods(made), list(unseeded_draws(plugin, "paths.rng"))
    for name in set(dir(made)) - set(dir(base)):
        close = name.startswith("on_") and get_close_matches(name, hooks, 1, _MISSPELT)
        is_helper = close and close[0] in methods and _is_used(name, plugin, made)
        if close and callable(getattr(made, name)) and not is_helper:
            where = place(methods[name]) if name in methods else plugin.path
            raise ValueError(f"{where}: {name} would never be called; did you mean {close[0]}?")
    for name, method in methods.items():
        where = f"{place(method)}: {name}"
        if name in hooks:
            is_lazy = inspect.iscoroutinefunction(method) or inspect.isgeneratorfunction(method)
            if is_lazy and inspect.signature(getattr(base, name)).return_annotation is None:
                raise ValueError(f"{where} would never run; write it without `async` or `yield`")
        elif name[0] != "_" and not _is_used(name, plugin, made):
            warnings.append(
                f"{where} is never called: the hooks of a {base.__name__} are {', '.join(hooks)}"
            )
    return tuple(warnings)


def unseeded_draws(plugin: Plugin, generator: str) -> tuple[str, ...]:
    """A warning, if the file draws from `random` and not from the generator that it is given."""
    if _UNSEEDED.search(plugin.source) and b"random.seed(" not in plugin.source:
        return (f"{plugin.path} draws from `random`, so runs will not repeat; use {generator}",)
    return ()


def _is_used(name: str, plugin: Plugin, made: type) -> bool:
    """By the plug-in's own file, or by a class from another of the user's files."""
    functions = (own for base in made.__mro__ for key, own in vars(base).items() if key != name)
    return name in _mentioned(plugin.source) or any(
        name in own.__code__.co_names for own in functions if inspect.isfunction(own)
    )


@lru_cache(maxsize=64)
def _mentioned(source: bytes) -> set[object]:
    return _names(ast.parse(source))


def _names(node: ast.AST) -> set[object]:
    """A function that mentions itself, as in `super().tick()`, is not thereby used."""
    inside: set[object] = set().union(*map(_names, ast.iter_child_nodes(node)))
    match node:
        case ast.FunctionDef(name=name):
            return inside - {name}
        case ast.Attribute(attr=word) | ast.Name(id=word) | ast.Constant(value=str(word)):
            return inside | {word}
    return inside
