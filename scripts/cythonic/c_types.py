"""The C type of an annotation, and of the attributes that a class declares or assigns."""

import ast
from functools import cache

from cythonic.symbols import Constant, Definition, Module

# A type of Cython's, by its name there, or an extension type of ours.
CType = str | Definition

NUMBERS = {"int": "long", "Uint64": "ulong", "float": "double", "bool": "bint"}
_CONTAINERS = {"list", "dict", "set", "bytes", "bytearray"}
_DISPLAYS: dict[type, str] = {
    ast.List: "list", ast.ListComp: "list", ast.Dict: "dict", ast.DictComp: "dict",
    ast.Compare: "bint",
}  # fmt: skip


def annotated(module: Module, annotation: ast.expr | None) -> CType:
    if isinstance(annotation, ast.Constant) and isinstance(annotation.value, str):
        return annotated(module, ast.parse(annotation.value, mode="eval").body)
    if isinstance(annotation, ast.BinOp) and ast.unparse(annotation.right) == "None":
        # A reference can be None, but a C number cannot.
        inner = annotated(module, annotation.left)
        return "object" if inner in NUMBERS.values() else inner
    if isinstance(annotation, ast.Subscript):
        is_final = ast.unparse(annotation.value) == "Final"
        return annotated(module, annotation.slice if is_final else annotation.value)
    if annotation is None:
        return "object"
    name, found = ast.unparse(annotation), module.resolve(annotation)
    if isinstance(found, Definition):
        return found if found.is_native else "object"
    return NUMBERS.get(name) or (name if name in _CONTAINERS else "object")


@cache
def attributes(owner: Definition) -> dict[str, CType]:
    """Those that the class adds to its base's, from its body and from its `__init__`."""
    found = {
        ast.unparse(node.target): annotated(owner.module, node.annotation)
        for node in owner.node.body
        if isinstance(node, ast.AnnAssign)
    }
    if "plugin_base" in owner.marks:
        return found
    initialiser = owner.methods.get("__init__")
    scope: dict[str, CType] = {}
    for argument in [*initialiser.args.args, *initialiser.args.kwonlyargs] if initialiser else []:
        scope[argument.arg] = annotated(owner.module, argument.annotation)
    inherited = _assigned(owner.base)
    for targets, node in _assignments(owner):
        if isinstance(node, ast.AnnAssign):
            kind = annotated(owner.module, node.annotation)
        else:
            kind = _inferred(owner.module, node.value, scope)
        for target in targets:
            scope.setdefault(target, kind)
            if target.startswith("self.") and target not in inherited:
                found.setdefault(target.removeprefix("self."), kind)
    return found


def _assignments(owner: Definition) -> list[tuple[list[str], ast.Assign | ast.AnnAssign]]:
    initialiser = owner.methods.get("__init__")
    return [
        (list(map(ast.unparse, n.targets if isinstance(n, ast.Assign) else [n.target])), n)
        for n in (initialiser.body if initialiser else [])
        if isinstance(n, ast.Assign | ast.AnnAssign)
    ]


def _assigned(owner: Definition | None) -> set[str]:
    if owner is None:
        return set()
    own = {target for targets, _ in _assignments(owner) for target in targets}
    return own | {f"self.{name}" for name in attributes(owner)} | _assigned(owner.base)


def _inferred(module: Module, value: ast.expr, scope: dict[str, CType]) -> CType:
    """The obvious cases. Anything else is a Python object unless it is annotated."""
    if ast.unparse(value) in scope:
        return scope[ast.unparse(value)]
    if isinstance(constant := module.resolve(value), Constant) or isinstance(value, ast.Constant):
        number = constant.value if isinstance(constant, Constant) else ast.literal_eval(value)
        return NUMBERS.get(type(number).__name__, "object")
    if isinstance(value, ast.Attribute):
        owner = _inferred(module, value.value, scope)
        return (
            attributes(owner).get(value.attr, "object") if not isinstance(owner, str) else "object"
        )
    if isinstance(value, ast.Call):
        called = module.resolve(value.func)
        if isinstance(called, Definition) and isinstance(called.node, ast.FunctionDef):
            return annotated(called.module, called.node.returns)
        return "long" if ast.unparse(value.func) == "len" else annotated(module, value.func)
    if isinstance(value, ast.UnaryOp) and isinstance(value.op, ast.USub):
        return _inferred(module, value.operand, scope)
    if isinstance(value, ast.BinOp):
        sides = {_inferred(module, side, scope) for side in (value.left, value.right)}
        if sides <= {"long", "double"}:
            return "double" if "double" in sides or isinstance(value.op, ast.Div) else "long"
    return _DISPLAYS.get(type(value), "object")
