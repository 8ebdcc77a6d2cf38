"""Finds the text that a function was compiled from."""

from __future__ import annotations

import ast
import inspect
import linecache
import time
from collections.abc import Iterator, Sequence
from pathlib import Path
from types import CodeType, FunctionType

_STARTED = time.time()


def nested_code(code: CodeType) -> Iterator[CodeType]:
    yield code
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from nested_code(constant)


def current_lines(function: FunctionType) -> list[str]:
    filename = function.__code__.co_filename
    linecache.checkcache(filename)
    return linecache.getlines(filename, function.__globals__)


def trusted_lines(function: FunctionType) -> list[str]:
    """The lines of a function's file, or none if the function was edited after Python loaded it."""
    code, lines = function.__code__, current_lines(function)
    try:
        if Path(code.co_filename).stat().st_mtime < _STARTED:
            return lines
    except (OSError, ValueError):  # a notebook's cell, which has no file and never changes
        return lines
    try:
        module = compile("".join(lines), code.co_filename, "exec", dont_inherit=True)
    except (SyntaxError, ValueError):
        return []
    is_instrumented = "@pytest_ar" in function.__globals__ and any(
        each.co_name == code.co_name for each in nested_code(module)
    )
    return lines if is_instrumented or code in nested_code(module) else []


def _indentation(line: str) -> int:
    return len(line) - len(line.lstrip())


def _parse_lines(lines: Sequence[str], first: int, last: int) -> ast.stmt | None:
    """Parse some lines alone, at their own numbers."""
    nested = _indentation(lines[first - 1]) > 0
    prefix = "\n" * (first - 2) + "if 1:\n" if nested else "\n" * (first - 1)
    try:
        node = ast.parse(prefix + "".join(lines[first - 1 : last])).body[0]
    except (SyntaxError, IndexError):
        return None
    return node.body[0] if nested and isinstance(node, ast.If) else node


def _first_line(node: ast.FunctionDef) -> int:
    return node.decorator_list[0].lineno if node.decorator_list else node.lineno


def parse_function(code: CodeType, lines: Sequence[str]) -> ast.FunctionDef | None:
    first = code.co_firstlineno
    if first > len(lines) or code.co_flags & (inspect.CO_COROUTINE | inspect.CO_ASYNC_GENERATOR):
        return None
    last = max(first, *(line or 0 for each in nested_code(code) for *_, line in each.co_lines()))
    depth = _indentation(lines[first - 1])
    while last < len(lines) and (_indentation(lines[last]) > depth or lines[last].lstrip()[:1] in ("", "#", ")")):
        last += 1
    found = _parse_lines(lines, first, last)
    if found is None:  # a bracket or a string reaches further than the indentation says
        try:
            nodes = (node for node in ast.walk(ast.parse("".join(lines))) if isinstance(node, ast.FunctionDef))
        except SyntaxError:
            return None
        found = next((node for node in nodes if _first_line(node) == first), None)
    return found if isinstance(found, ast.FunctionDef) and found.name == code.co_name else None
