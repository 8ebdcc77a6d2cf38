"""What only a module's source tells: the docstrings of constants and fields, overloads, and imports for checkers."""

import ast
import functools
import inspect
import sys
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path


@dataclass(frozen=True)
class Assignment:
    annotation: str = ""
    value: str = ""
    docstring: str = ""  # the string on the next line, which editors show
    comment: str = ""  # at the end of the line, unless it speaks to a tool


@dataclass
class Source:
    """The tables are by qualified name, such as `Stall.share`."""

    assignments: dict[str, Assignment] = field(default_factory=dict)
    classes: dict[str, str] = field(default_factory=dict)  # their docstrings
    functions: dict[str, ast.FunctionDef] = field(default_factory=dict)
    overloads: dict[str, list[ast.FunctionDef]] = field(default_factory=dict)
    imports: dict[str, tuple[str, str]] = field(default_factory=dict)  # from which module, and by what name there


def package_of(module: str) -> str:
    return module.partition(".")[0]


def _lines(module: str) -> list[bytes]:
    """The module need not be loaded, and may be only a stub. Its package must be loaded."""
    package = getattr(sys.modules.get(package_of(module)), "__file__", None) or ""
    if not package.endswith("__init__.py"):
        return []
    stem = Path(package).parents[1].joinpath(*module.split("."))
    files = (stem.with_suffix(".py"), stem / "__init__.py", stem.with_suffix(".pyi"))
    return next((each.read_bytes().splitlines() for each in files if each.is_file()), [])


def _statements(body: list[ast.stmt], prefix: str = "") -> Iterator[tuple[str, ast.stmt, ast.stmt | None]]:
    """Each statement outside functions, with the prefix of the names that it defines and the statement after it."""
    for statement, following in zip(body, [*body[1:], None], strict=False):
        yield prefix, statement, following
        if isinstance(statement, ast.ClassDef):
            yield from _statements(statement.body, f"{prefix}{statement.name}.")
        elif isinstance(statement, ast.If | ast.With):
            yield from _statements(statement.body, prefix)
            yield from _statements(getattr(statement, "orelse", []), prefix)


def _assignment(statement: ast.Assign | ast.AnnAssign, following: ast.stmt | None, lines: list[bytes]) -> Assignment:
    assert statement.end_lineno
    comment = lines[statement.end_lineno - 1][statement.end_col_offset :].decode().strip(" #")
    text = (
        following.value.value if isinstance(following, ast.Expr) and isinstance(following.value, ast.Constant) else ""
    )
    return Assignment(
        annotation=ast.unparse(statement.annotation) if isinstance(statement, ast.AnnAssign) else "",
        value=ast.unparse(statement.value) if statement.value else "",
        docstring=inspect.cleandoc(text) if isinstance(text, str) else "",
        comment="" if comment.startswith(("noqa", "fmt:", "type:", "pyright:")) else comment,
    )


@functools.cache
def source_of(module: str) -> Source:
    found, lines = Source(), _lines(module)
    for prefix, statement, following in _statements(ast.parse(b"\n".join(lines)).body):
        match statement:
            case ast.FunctionDef() if "overload" in map(ast.unparse, statement.decorator_list):
                found.overloads.setdefault(prefix + statement.name, []).append(statement)
            case ast.FunctionDef():
                found.functions[prefix + statement.name] = statement
            case ast.ClassDef():
                found.classes[prefix + statement.name] = ast.get_docstring(statement) or ""
            case ast.ImportFrom(module=str(origin)):
                if statement.level:
                    here = getattr(sys.modules.get(module), "__package__", None) or module.rpartition(".")[0]
                    origin = f"{here.rsplit('.', statement.level - 1)[0]}.{origin}"
                found.imports |= {each.asname or each.name: (origin, each.name) for each in statement.names}
            case ast.Assign() | ast.AnnAssign():
                for node in ast.walk(statement):
                    if isinstance(node, ast.Name) and isinstance(node.ctx, ast.Store):
                        found.assignments.setdefault(prefix + node.id, _assignment(statement, following, lines))
    return found


def definition_of(module: str, name: str) -> tuple[str, str] | None:
    """Follow a name through the imports within a package, to the module that defines it and its name there."""
    source = source_of(module)
    if name in source.classes or name in source.assignments:
        return module, name
    origin, original = source.imports.get(name, ("", ""))
    if package_of(origin) == package_of(module):
        return definition_of(origin, original)
    loaded = vars(sys.modules[module]).get(name) if module in sys.modules else None  # it came with a star
    is_ours = inspect.isclass(loaded) and package_of(loaded.__module__) == package_of(module)
    return (loaded.__module__, loaded.__name__) if loaded and is_ours else None


def home_of(cls: type) -> str:
    """The module that has a class's source. `__module__` may name one that only imports it."""
    home, _ = definition_of(cls.__module__, cls.__name__) or (cls.__module__, "")
    return home
