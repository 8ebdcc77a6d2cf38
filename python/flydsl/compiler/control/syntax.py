"""Questions about Python's syntax trees, and pieces of them."""

from __future__ import annotations

import ast
import functools
from collections import defaultdict
from collections.abc import Iterable, Sequence
from typing import TypeVar, cast

_N = TypeVar("_N", bound=ast.AST)
Literal = str | int | tuple["Literal", ...] | None

SCOPES = (ast.FunctionDef, ast.AsyncFunctionDef, ast.Lambda, ast.ClassDef)
_COMPREHENSIONS = (ast.ListComp, ast.SetComp, ast.DictComp, ast.GeneratorExp)
LOOPS = (ast.For, ast.While)
_NAMED = (ast.FunctionDef, ast.AsyncFunctionDef, ast.ClassDef, ast.ExceptHandler, ast.MatchAs, ast.MatchStar)
_BINDING_FIELDS: dict[type, str] = {**dict.fromkeys(_NAMED, "name"), ast.MatchMapping: "rest"}


@functools.cache
def child_fields(kind: type) -> tuple[str, ...]:
    """The fields that can hold a statement or an expression. A list in one may also hold None or a name."""
    leaves = ("ctx", "id", "attr", "op", "ops", "type_comment", "arg")
    if kind is ast.Constant or not issubclass(kind, ast.AST):
        return ()
    return tuple(name for name in kind._fields if name not in leaves)


def own_nodes(roots: Iterable[ast.AST], stop: tuple[type, ...] = SCOPES) -> list[object]:
    """The nodes below some roots, among plain values. Those of the `stop` kinds are given, but not entered."""
    found: list[object] = list(roots)
    for node in found:
        kind: type = node.__class__
        if (fields := child_fields(kind)) and kind not in stop:
            for name in fields:
                child = getattr(node, name, None)
                if type(child) is list:
                    found += child
                elif child is not None:
                    found.append(child)
    return found


class ByKind:
    """Some nodes, which their class looks up: `nodes[ast.For]`."""

    def __init__(self, nodes: Iterable[object]) -> None:
        groups: dict[type, list[object]] = defaultdict(list)
        for node in nodes:
            groups[type(node)].append(node)
        self._groups = groups

    def __getitem__(self, kind: type[_N]) -> list[_N]:
        return cast("list[_N]", self._groups[kind])


def bound_by(node: object) -> str | None:
    """The name that a node binds, if any."""
    if type(node) is ast.Name:
        return None if type(node.ctx) is ast.Load else node.id
    if type(node) is ast.alias:
        return node.asname or node.name.partition(".")[0]
    field = _BINDING_FIELDS.get(type(node))
    return getattr(node, field) if field else None


def assigned(roots: Iterable[ast.AST]) -> set[str]:
    names = set()
    for node in own_nodes(roots, (*SCOPES, *_COMPREHENSIONS)):
        if type(node) in _COMPREHENSIONS:
            parts = ast.walk(cast("ast.expr", node))
            names |= assigned(each.target for each in parts if isinstance(each, ast.NamedExpr))
        elif name := bound_by(node):
            names.add(name)
    return names


def read(roots: Iterable[ast.AST]) -> set[str]:
    """The names that may be read, in nested functions too."""
    names = set()
    for node in own_nodes(roots, ()):
        if isinstance(node, ast.Name) and not isinstance(node.ctx, ast.Store):
            names.add(node.id)
        elif isinstance(node, ast.AugAssign) and isinstance(node.target, ast.Name):
            names.add(node.target.id)
    return names


def read_first(block: Sequence[ast.stmt], known: set[str]) -> set[str]:
    """The names that a block may read before it assigns them. Adds those that it surely assigns to `known`."""
    exposed: set[str] = set()
    for node in block:
        if isinstance(node, ast.If):
            then, otherwise = set(known), set(known)
            exposed |= read([node.test]) - known | read_first(node.body, then) | read_first(node.orelse, otherwise)
            known |= then & otherwise
        elif isinstance(node, ast.For):
            exposed |= read([node.iter, node.target]) - known
            exposed |= read_first(node.body, known | assigned([node.target])) | read_first(node.orelse, set(known))
        else:
            exposed |= read([node]) - known
            if isinstance(node, ast.Assign):
                known |= assigned(node.targets)
            elif isinstance(node, ast.FunctionDef):
                known.add(node.name)
    return exposed


def stored_into(block: Sequence[ast.stmt]) -> set[str]:
    names = set()
    for node in own_nodes(block):
        if isinstance(node, ast.Subscript) and isinstance(node.ctx, ast.Store):
            while isinstance(node, ast.Subscript):
                node = node.value
            if isinstance(node, ast.Name):
                names.add(node.id)
    return names


def called_name(node: ast.AST) -> str | None:
    """The last name of what a call calls: `const_expr` for `fx.const_expr(x)`."""
    function = node.func if isinstance(node, ast.Call) else None
    return function.id if isinstance(function, ast.Name) else getattr(function, "attr", None)


def at(place: ast.AST, node: _N) -> _N:
    """Put a new node on the first line of another, so that errors point there."""
    line, column = place.lineno, place.col_offset  # type: ignore[attr-defined]
    node.lineno = node.end_lineno = line  # type: ignore[attr-defined]
    node.col_offset = node.end_col_offset = column  # type: ignore[attr-defined]
    return node


def name_at(place: ast.AST, name: str) -> ast.Name:
    return at(place, ast.Name(name, ast.Load()))


def literal(place: ast.AST, value: Literal) -> ast.Constant:
    return at(place, ast.Constant(value))  # type: ignore[arg-type]  # the compiler also takes a tuple


def assign(place: ast.AST, target: str | ast.expr, value: ast.expr | bool) -> ast.Assign:
    stored = at(place, ast.Name(target, ast.Store())) if isinstance(target, str) else target
    return at(place, ast.Assign([stored], literal(place, value) if isinstance(value, bool) else value))


def flow_call(place: ast.AST, method: str, *arguments: ast.expr) -> ast.Call:
    function = at(place, ast.Attribute(name_at(place, "$flow"), method, ast.Load()))
    return at(place, ast.Call(function, list(arguments), []))


def is_flow_call(node: ast.Call) -> bool:
    return isinstance(node.func, ast.Attribute) and getattr(node.func.value, "id", None) == "$flow"


def parameters(place: ast.AST, *names: str) -> ast.arguments:
    return ast.arguments([], [at(place, ast.arg(name)) for name in names], None, [], [], None, [])


def without_type_parameters(definition: _N) -> _N:
    """From Python 3.12 on, a function or a class must have a list of them."""
    vars(definition)["type_params"] = []
    return definition


def define(place: ast.AST, name: str, body: list[ast.stmt], *names: str) -> ast.FunctionDef:
    return without_type_parameters(at(place, ast.FunctionDef(name, parameters(place, *names), body, [], None)))
