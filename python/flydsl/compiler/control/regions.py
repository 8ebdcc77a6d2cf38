"""In a region that a kernel opens with MLIR's own builders, `yield` means `scf.yield`, as it does upstream."""

from __future__ import annotations

import ast
import inspect
from types import CodeType

from flydsl._mlir import ir
from flydsl.compiler.control.source import nested_code
from flydsl.compiler.control.syntax import at, called_name, flow_call, literal
from flydsl.expr.values.conversion import as_ir_value
from flydsl.trace.builder import create

_LOOP = "for_"  # `scf.for_`, a generator that opens the loop's body


class _Closer(ast.NodeTransformer):
    def __init__(self, function: ast.FunctionDef) -> None:
        self.function, self.is_nested, self.is_raw = function, False, False

    def within(self, node: ast.AST, *, is_raw: bool, is_nested: bool | None = None) -> ast.AST:
        outer = self.is_raw, self.is_nested
        self.is_raw, self.is_nested = is_raw, is_nested or self.is_nested
        self.generic_visit(node)
        self.is_raw, self.is_nested = outer
        return node

    def visit_FunctionDef(self, node: ast.FunctionDef) -> ast.AST:
        return self.within(node, is_raw=False, is_nested=node is not self.function)

    def visit_For(self, node: ast.For) -> ast.AST:
        if is_raw := called_name(node.iter) == _LOOP:
            node.body.append(at(node, ast.Expr(flow_call(node, "close_loop"))))
        return self.within(node, is_raw=is_raw)

    def visit_With(self, node: ast.With) -> ast.AST:
        """A nested function that yields in such a block is a context manager."""
        opens = any("InsertionPoint" in ast.unparse(item.context_expr) for item in node.items)
        return self.within(node, is_raw=self.is_raw or (opens and not self.is_nested))

    def visit_Yield(self, node: ast.Yield) -> ast.AST:
        return flow_call(node, "yield_values", node.value or literal(node, None)) if self.is_raw else node


def close_regions(function: ast.FunctionDef, code: CodeType) -> None:
    """Rewrite the tree of a kernel or launcher in place."""
    if code.co_flags & inspect.CO_GENERATOR or any(_LOOP in each.co_names for each in nested_code(code)):
        _Closer(function).visit(function)


def yield_values(values: object) -> object:
    """End the region. Return the results of its operation: one bare, or several as a list."""
    given = values if isinstance(values, (list, tuple)) else [] if values is None else [values]
    results = list(create("scf.yield", list(map(as_ir_value, given))).parent.results)
    return results[0] if len(results) == 1 else results


def close_loop() -> None:
    """End a loop's body, unless the program has."""
    operations = ir.InsertionPoint.current.block.operations
    if not len(operations) or operations[len(operations) - 1].operation.name != "scf.yield":
        yield_values(None)
