"""The C type of an annotation, and of the attributes that a class declares or assigns."""

import ast
from collections.abc import Iterator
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
_Binding = ast.Assign | ast.AnnAssign | ast.NamedExpr | ast.For


def annotated(module: Module, annotation: ast.expr | None) -> CType:
    """The C type that an annotation stands for, or "object" if there is no better one."""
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
            if target.rpartition(".")[0] == "self" and target not in inherited:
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


def local_types(
    module: Module, function: ast.FunctionDef, owner: Definition | None
) -> dict[str, CType]:
    """As for mypy, a local has the type of the first value that it is given."""
    arguments = [*function.args.args, *function.args.kwonlyargs]
    scope = {one.arg: annotated(module, one.annotation) for one in arguments}
    scope |= {"self": owner} if owner else {}
    found: dict[str, CType] = {}
    bindings = [n for n in ast.walk(function) if isinstance(n, _Binding)]
    for node in sorted(bindings, key=lambda node: node.lineno):
        for target, value in _pairs(node):
            if isinstance(target, ast.Name) and target.id not in scope:
                if isinstance(node, ast.AnnAssign):
                    scope[target.id] = annotated(module, node.annotation)
                elif (
                    kind := scope.setdefault(target.id, _inferred(module, value, scope))
                ) != "object":
                    found[target.id] = kind
    return found


def _pairs(node: _Binding) -> Iterator[tuple[ast.expr, ast.expr]]:
    """Each target with its value, or with a placeholder if it has none of its own."""
    unknown = ast.Constant(None)
    if isinstance(node, ast.For):
        counts = isinstance(node.iter, ast.Call) and ast.unparse(node.iter.func) == "range"
        yield node.target, ast.Constant(0) if counts else unknown
        return
    for target in node.targets if isinstance(node, ast.Assign) else [node.target]:
        if not isinstance(target, ast.Tuple):
            yield target, node.value or unknown
        elif isinstance(node.value, ast.Tuple):
            yield from zip(target.elts, node.value.elts, strict=True)
        else:
            yield from ((part, unknown) for part in target.elts)


def _inferred(module: Module, value: ast.expr, scope: dict[str, CType]) -> CType:
    """The obvious cases. Anything else is a Python object unless it is annotated."""
    if ast.unparse(value) in scope:
        return scope[ast.unparse(value)]
    if isinstance(constant := module.resolve(value), Constant) or isinstance(value, ast.Constant):
        number = constant.value if isinstance(constant, Constant) else ast.literal_eval(value)
        return NUMBERS.get(type(number).__name__, "object")
    if isinstance(value, ast.Attribute):
        owners = _lineage(_inferred(module, value.value, scope))
        return next(
            (attributes(o)[value.attr] for o in owners if value.attr in attributes(o)), "object"
        )
    if isinstance(value, ast.Call):
        return _returned(module, value, scope)
    if isinstance(value, ast.UnaryOp):
        return "bint" if isinstance(value.op, ast.Not) else _inferred(module, value.operand, scope)
    if isinstance(value, ast.BinOp):
        kind = _common(module, [value.left, value.right], scope)
        return "double" if kind == "long" and isinstance(value.op, ast.Div) else kind
    if isinstance(value, ast.IfExp):
        return _common(module, [value.body, value.orelse], scope)
    return _DISPLAYS.get(type(value), "object")


def _returned(module: Module, call: ast.Call, scope: dict[str, CType]) -> CType:
    called, name = module.resolve(call.func), ast.unparse(call.func)
    if isinstance(called, Definition) and isinstance(called.node, ast.FunctionDef):
        return annotated(called.module, called.node.returns)
    if called is None and isinstance(call.func, ast.Attribute):
        for owner in _lineage(_inferred(module, call.func.value, scope)):
            if call.func.attr in owner.methods:
                return annotated(owner.module, owner.methods[call.func.attr].returns)
    if name in ("min", "max") and len(call.args) > 1:
        return _common(module, call.args, scope)
    return "long" if name == "len" else annotated(module, call.func)


def _common(module: Module, operands: list[ast.expr], scope: dict[str, CType]) -> CType:
    kinds = {_inferred(module, operand, scope) for operand in operands}
    if not kinds <= {"long", "double"}:
        return "object"
    return "double" if "double" in kinds else "long"


def _lineage(kind: CType) -> list[Definition]:
    return kind.lineage if isinstance(kind, Definition) else []
