"""The one value model: any value is a static skeleton plus MLIR values, and is rebuilt from them.

Branches, loops and kernel arguments all use it. `describe` photographs a value as a `Node`; `unify` finds the
skeleton that fits several of them; the skeleton then takes each apart and puts new ones together.
"""

from __future__ import annotations

import copy
import math
import sys
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import cache, reduce
from types import SimpleNamespace
from typing import Any

from flydsl._mlir import ir
from flydsl.errors import is_user_file
from flydsl.expr._arith_value import ArithValue
from flydsl.expr._entries import as_entry, dynamic, entry_value
from flydsl.expr._handles import behind
from flydsl.expr._vector import Vector
from flydsl.expr.numeric import Boolean, Numeric, common_type, dtype_of_value, literal_dtype
from flydsl.layout import Dynamic, integers
from flydsl.trace.builder import int_type
from flydsl.trace.protocol import construct_from_ir_values, extract_to_ir_values


class Mismatch(Exception):
    """Values that no one skeleton fits. The arguments describe two of them."""

    is_lazy_default = False  # one is None, and the other no number

    @classmethod
    def between(cls, a: Any, b: Any) -> Mismatch:
        mismatch = cls(summary(a), summary(b))
        is_number = any(isinstance(each, (int, float, Numeric, ir.Value)) for each in (a, b))
        mismatch.is_lazy_default = (a is None or b is None) and not is_number
        return mismatch


@dataclass(frozen=True, eq=False)
class Node:
    """A value as it was at one moment, with its parts if it has any."""

    value: Any
    key: Any = None
    children: Sequence[Node] | None = None
    assemble: Callable[[list[Any]], Any] = list

    @property
    def is_run_time(self) -> bool:
        if self.children is not None:
            return any(child.is_run_time for child in self.children)
        return isinstance(getattr(self.value, "value", self.value) if _is_number(self.value) else self.value, ir.Value)


def _is_number(value: Any) -> bool:
    return isinstance(value, (Numeric, Dynamic))


def _is_user_class(kind: Any) -> bool:
    """Whether the attributes of its instances are part of a kernel's state."""
    if kind is SimpleNamespace:
        return True
    if issubclass(kind, (type, ir.Value, BaseException)) or kind.__module__ == "builtins":
        return False
    if kind.__module__ == "__main__":  # its file may be that of a notebook's or a test's runner
        return True
    filename = getattr(sys.modules.get(kind.__module__), "__file__", None)
    return is_kernel_file(filename, kind.__module__) if filename else kind.__module__ not in sys.builtin_module_names


is_user_class: Callable[[type], bool] = cache(_is_user_class)


def is_kernel_file(filename: str, module: str | None) -> bool:
    """Whether a file may hold kernel code: the user's own, or an installed module that builds on this package."""
    if not is_user_file(filename):
        return False
    if "site-packages" not in filename and "dist-packages" not in filename:
        return True
    names = getattr(sys.modules.get(module or ""), "__dict__", {}).values()
    origins = (each.__name__ if isinstance(each, type(sys)) else type(each).__module__ for each in list(names))
    return any(str(origin).startswith("flydsl") for origin in origins)


def _with_attributes(example: Any, names: Sequence[str], values: Sequence[Any]) -> Any:
    built = copy.copy(example)
    vars(built).update(zip(names, values, strict=True))
    return built


def _split(value: Any) -> tuple[Any, Sequence[Any], Callable[[list[Any]], Any]] | None:
    kind = type(value)
    if isinstance(value, (ir.Value, Numeric, type)):
        return None
    if hasattr(kind, "__parts__"):
        return (*value.__parts__(), value.__assemble__)
    if isinstance(value, (tuple, list)):
        return len(value), value, getattr(kind, "_make", kind)
    if isinstance(value, dict):
        keys = sorted(value, key=repr)
        return keys, [value[key] for key in keys], lambda parts: {**value, **dict(zip(keys, parts, strict=True))}
    if hasattr(kind, "__extract_to_ir_values__") and hasattr(kind, "__construct_from_ir_values__"):
        parts = extract_to_ir_values(value)
        return len(parts), parts, lambda new: construct_from_ir_values(kind, value, extract_to_ir_values(new))
    if is_user_class(kind) and hasattr(value, "__dict__"):
        names = sorted(vars(value))
        return names, [vars(value)[name] for name in names], lambda parts: _with_attributes(value, names, parts)
    return None


def describe(value: Any, enclosing: tuple[int, ...] = ()) -> Node:
    """A user's type may emit operations here, so call this where the value is in scope."""
    value = behind(value)
    split = None if id(value) in enclosing else _split(value)
    if split is None:
        return Node(value)
    key, parts, assemble = split
    inside = (*enclosing, id(value))
    return Node(value, key, [describe(part, inside) for part in parts], assemble)


@dataclass(frozen=True)
class Skeleton:
    def types(self) -> list[ir.Type]:
        raise NotImplementedError

    def flatten(self, node: Node) -> list[ir.Value]:
        raise NotImplementedError

    def rebuild(self, values: Iterator[ir.Value]) -> Any:
        raise NotImplementedError

    def fits_like(self, other: Skeleton) -> bool:
        """Whether code that was traced for one of the two is right for the other."""
        return self == other


@dataclass(frozen=True, eq=False)
class Same(Skeleton):
    """One value on every path."""

    value: Any

    def types(self) -> list[ir.Type]:
        return []

    def flatten(self, node: Node) -> list[ir.Value]:
        return []

    def rebuild(self, values: Iterator[ir.Value]) -> Any:
        return self.value

    def fits_like(self, other: Skeleton) -> bool:
        return isinstance(other, Same) and _equal(self.value, other.value)


@dataclass(frozen=True)
class Leaf(Skeleton):
    """One MLIR value, and the class and the facts that it is wrapped in."""

    type: ir.Type
    form: Any
    facts: Any = None

    def types(self) -> list[ir.Type]:
        return [self.type]

    def flatten(self, node: Node) -> list[ir.Value]:
        if self.form is Dynamic:
            return [entry_value(as_entry(node.value), self.type.width)]
        if isinstance(node.value, ir.Value):
            return [node.value]
        return [(self.facts if self.form is Numeric else Numeric.from_ir_type(self.type))(node.value).ir_value()]

    def rebuild(self, values: Iterator[ir.Value]) -> Any:
        value = next(values)
        if self.form is Numeric:
            return self.facts._holding(value)
        if self.form is Dynamic:
            return dynamic(value, self.facts)
        if self.form is ArithValue:
            return ArithValue(value, self.facts)
        return value if self.form is ir.Value else self.form(value, *self.facts)


@dataclass(frozen=True, eq=False)
class Composite(Skeleton):
    example: Node
    children: Sequence[Skeleton]

    def types(self) -> list[ir.Type]:
        return [kind for child in self.children for kind in child.types()]

    def flatten(self, node: Node) -> list[ir.Value]:
        pairs = zip(self.children, node.children or (), strict=True)
        return [value for child, part in pairs for value in child.flatten(part)]

    def rebuild(self, values: Iterator[ir.Value]) -> Any:
        return self.example.assemble([child.rebuild(values) for child in self.children])

    def fits_like(self, other: Skeleton) -> bool:
        return isinstance(other, Composite) and all(
            mine.fits_like(theirs) for mine, theirs in zip(self.children, other.children, strict=True)
        )


def _equal(a: Any, b: Any) -> bool:
    if a is b:
        return True
    if type(a) is not type(b):
        return False
    if isinstance(a, ir.Value):
        return bool(ir.Value.__eq__(a, b)) and _leaf_of(a) == _leaf_of(b)
    if isinstance(a, Numeric):
        return _equal(a.value, b.value)
    if isinstance(a, float):
        return repr(a) == repr(b)
    return not isinstance(a, Dynamic) and (a == b) is True


def _leaf_of(value: Any) -> Leaf | None:
    if isinstance(value, Numeric):
        return Leaf(type(value).ir_type, Numeric, type(value))
    if isinstance(value, Vector):
        return Leaf(value.type, Vector, (value.shape, value.dtype))
    if isinstance(value, ArithValue):
        return Leaf(value.type, ArithValue, value.signed)
    return Leaf(value.type, ir.Value) if isinstance(value, ir.Value) else None


def summary(value: Any) -> str:
    """A value's type, as a message names it."""
    if isinstance(value, (Numeric, ArithValue)) and not isinstance(value, Vector):
        return str(type(value) if isinstance(value, Numeric) else dtype_of_value(value))
    if isinstance(value, (list, tuple, dict)):
        return f"a {type(value).__name__} of {len(value)}"
    return str(value.type) if type(value) is ir.Value else repr(value)


def _entry_leaf(values: Sequence[Any]) -> Leaf:
    entries = [as_entry(value) for value in values]
    widths = (entry.width if isinstance(entry, Dynamic) else 32 if abs(entry) < 2**31 else 64 for entry in entries)
    return Leaf(int_type(max(widths)), Dynamic, math.gcd(*map(integers.known_factor, entries)) or 1)


def _leaf(values: Sequence[Any], in_layout: bool) -> Leaf:
    """A literal takes the type of the other values, if it fits. Else they must all have one MLIR type."""
    if all(isinstance(value, (int, Dynamic)) for value in values) and in_layout:
        return _entry_leaf(values)
    literals = [value for value in values if literal_dtype(value)]
    typed = [value for value in values if not literal_dtype(value)]
    if not typed:
        dtype = reduce(common_type, (literal_dtype(value) or Boolean for value in literals))
        return Leaf(dtype.ir_type, Numeric, dtype)
    leaf = _leaf_of(typed[0])
    for other in values:
        if leaf is None or not (other is typed[0] or _adapts(other, leaf)):
            raise Mismatch(
                summary(values[0]), summary(next(each for each in (other, *values[1:]) if each is not values[0]))
            )
    assert leaf is not None
    return leaf


def _adapts(value: Any, leaf: Leaf) -> bool:
    literal = literal_dtype(value)
    if literal is None:
        other = _leaf_of(value)
        return other is not None and other.type == leaf.type
    if leaf.form not in (Numeric, ArithValue):
        return False
    dtype = leaf.facts if leaf.form is Numeric else Numeric.from_ir_type(leaf.type)
    if dtype.is_float or not literal.is_integer:
        return dtype.is_float
    is_mask = dtype.width >= 32 and -(1 << dtype.width - 1) <= value < 1 << dtype.width
    return is_mask or dtype(value).value == value


def unify(nodes: Sequence[Node], *, varies: Callable[[Node], bool] | None = None, in_layout: bool = False) -> Skeleton:
    """The skeleton that fits all the nodes. What they agree on stays static, unless `varies` says otherwise."""
    first = nodes[0]
    values = [node.value for node in nodes]
    if not (varies and any(map(varies, nodes))):
        if all(value is first.value for value in values):
            return Same(first.value)
        if first.children is None and all(_equal(first.value, value) for value in values):
            return Same(first.value)
    if hasattr(first.value, "__meet__"):
        return Same(reduce(lambda a, b: a.__meet__(b), values))
    if all(node.children is None for node in nodes):
        return _leaf(values, in_layout)
    for node in nodes:
        related = isinstance(node.value, type(first.value)) or isinstance(first.value, type(node.value))
        related |= isinstance(node.value, (tuple, list)) and isinstance(first.value, (tuple, list))
        if node.children is None or first.children is None or not related or node.key != first.key:
            raise Mismatch.between(first.value, node.value)
    in_layout = hasattr(first.value, "__parts__")
    columns = zip(*(node.children or () for node in nodes), strict=True)
    return Composite(first, [unify(column, varies=varies, in_layout=in_layout) for column in columns])


def is_run_time(node: Node) -> bool:
    return node.is_run_time
