"""How many of the packages' annotations contain `Any`, or a name that stands for a type with `Any` in it."""

import ast
import contextlib
from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

EXEMPT = "compat"  # it stands in for upstream's internals, which take anything
_GENERATED = "_dialect.pyi"  # its thousands of annotations would drown the written ones
_TYPE_MAKERS = ("TypeVar", "NewType")


class Count(NamedTuple):
    with_any: Counter[str]  # by folder
    total: Counter[str]


def _names(annotation: ast.AST) -> Iterator[str]:
    """The names in a type, also within quotes. That of an attribute starts with a dot."""
    for node in ast.walk(annotation):
        if isinstance(node, ast.Name):
            yield node.id
        elif isinstance(node, ast.Attribute):
            yield f".{node.attr}"
        elif isinstance(node, ast.Constant) and isinstance(node.value, str):
            with contextlib.suppress(SyntaxError):  # the text of a `Literal`
                yield from _names(ast.parse(node.value, mode="eval"))


def _annotations(tree: ast.Module) -> Iterator[ast.expr]:
    for node in ast.walk(tree):
        annotation = getattr(node, "annotation", None) or getattr(node, "returns", None)
        if annotation and "TypeAlias" not in _names(annotation):
            yield annotation


def _aliases(tree: ast.Module) -> Iterator[tuple[str, set[str]]]:
    """Each name that may stand for a type, with the names that this type is made of."""
    for node in ast.walk(tree):
        if isinstance(node, ast.ImportFrom):
            yield from ((each.asname or each.name, {f".{each.name}"}) for each in node.names)
        elif isinstance(node, ast.AnnAssign) and node.value and "TypeAlias" in _names(node.annotation):
            yield ast.unparse(node.target), {*_names(node.value)}
        elif isinstance(node, ast.Assign):
            makes_type = isinstance(node.value, ast.Call) and ast.unparse(node.value.func).endswith(_TYPE_MAKERS)
            if makes_type or isinstance(node.value, (ast.Name, ast.Attribute, ast.Subscript, ast.BinOp)):
                yield from ((ast.unparse(target), {*_names(node.value)}) for target in node.targets)


def _meaning_any(trees: dict[Path, ast.Module]) -> dict[Path, set[str]]:
    """For each module, the names that contain `Any`. An imported name does if one of its spelling does anywhere."""
    aliases = [(path, name, parts) for path, tree in trees.items() for name, parts in _aliases(tree)]
    own, anywhere = {path: set[str]() for path in trees}, {".Any"}
    while found := [each for each in aliases if each[1] not in own[each[0]] and each[2] & (own[each[0]] | anywhere)]:
        for path, name, _ in found:
            own[path].add(name)
            anywhere.add(f".{name}")
    return {path: names | anywhere for path, names in own.items()}


def count(packages: Path) -> Count:
    """Count in the packages that a folder holds. Each parameter, result and declared variable is one annotation."""
    files = [path for pattern in ("*.py", "*.pyi") for path in packages.rglob(pattern) if path.name != _GENERATED]
    trees = {path.relative_to(packages): ast.parse(path.read_bytes()) for path in files}
    found = Count(Counter(), Counter())
    for path, names in _meaning_any(trees).items():
        if EXEMPT not in path.parts:
            folder = "/".join(path.parent.parts[:2])
            for annotation in _annotations(trees[path]):
                found.total[folder] += 1
                found.with_any[folder] += not names.isdisjoint(_names(annotation))
    return found
