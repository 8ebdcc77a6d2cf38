"""The one value model: any value is a static skeleton plus MLIR values, and is rebuilt from them.

Branches, loops and kernel arguments all use it. `describe` photographs a value as a `Node`; `unify` finds the
skeleton that fits several of them; the skeleton then takes each apart and puts new ones together.
"""

from __future__ import annotations

import copy
import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import reduce
from types import SimpleNamespace
from typing import Any

from flydsl._mlir import ir
from flydsl.expr.values.arith_value import ArithValue
from flydsl.expr.values.counter import Counted
from flydsl.expr.values.entries import as_entry, dynamic, entry_value
from flydsl.expr.values.handles import behind
from flydsl.expr.values.lost import Lost
from flydsl.expr.values.numeric import (
    DTYPES,
    Boolean,
    Int64,
    Numeric,
    Uint64,
    as_numeric,
    common_type,
    dtype_of_value,
    literal_dtype,
)
from flydsl.expr.values.objects import Attributes, is_record
from flydsl.expr.values.vector import Vector
from flydsl.layout import Dynamic, integers
from flydsl.trace.builder import int_type
from flydsl.trace.protocol import construct_from_ir_values, extract_to_ir_values

_UNSIGNED = {kind.mlir_name: kind for kind in DTYPES if kind.signed is False}


class Mismatch(Exception):
    """Values that no one skeleton fits. The arguments describe two of them."""

    is_lazy_default = False  # one is None, and the other no number

    @classmethod
    def between(cls, a: object, b: object) -> Mismatch:
        mismatch = cls(summary(a), summary(b))
        is_number = any(isinstance(each, (int, float, Numeric, ir.Value)) for each in (a, b))
        mismatch.is_lazy_default = (a is None or b is None) and not is_number
        return mismatch


@dataclass(eq=False, repr=False)
class Node:
    """A value as it was at one moment, with its parts if it has any."""

    value: Any
    key: Any = None
    children: Sequence[Node] | None = None
    assemble: Callable[[list[Any]], Any] = list
    order: Sequence[object] = ()  # of a dict's keys

    @property
    def is_run_time(self) -> bool:
        if self.children is not None:
            return any(child.is_run_time for child in self.children)
        return isinstance(getattr(self.value, "value", self.value) if _is_number(self.value) else self.value, ir.Value)


def _is_number(value: object) -> bool:
    return isinstance(value, (Numeric, Dynamic))


def _with_attributes(example: object, names: Sequence[str], values: Sequence[object]) -> object:
    kind = type(example)
    built = SimpleNamespace.__new__(kind) if isinstance(example, SimpleNamespace) else object.__new__(kind)
    Attributes(built).update(zip(names, values, strict=True))
    return built


def _with_entries(example: dict[Any, object], order: Sequence[object], entries: Mapping[object, object]) -> object:
    built = copy.copy(example)
    built.clear()
    for key in order:
        built[key] = entries[key]
    return built


def _split(value: Any) -> tuple[Any, Sequence[Any], Callable[[list[Any]], Any]] | None:
    kind = type(value)
    if kind is int or isinstance(value, (ir.Value, Numeric, type, Lost)):
        return None
    if hasattr(kind, "__parts__"):
        return (*value.__parts__(), value.__assemble__)
    if isinstance(value, (tuple, list, dict)) and kind.__dictoffset__ and vars(value):
        return None
    if isinstance(value, (tuple, list)):
        return len(value), value, getattr(kind, "_make", kind)
    if isinstance(value, dict):
        order, keys = list(value), sorted(value, key=repr)
        shape = (keys, list(map(type, keys)), getattr(value, "default_factory", None))
        parts = [dict.__getitem__(value, key) for key in keys]
        return shape, parts, lambda new: _with_entries(value, order, dict(zip(keys, new, strict=True)))
    if hasattr(kind, "__extract_to_ir_values__") and hasattr(kind, "__construct_from_ir_values__"):
        parts = extract_to_ir_values(value)
        return len(parts), parts, lambda new: construct_from_ir_values(kind, value, extract_to_ir_values(new))
    if is_record(kind):
        held = Attributes(value).copy()
        names = sorted(held)
        return names, [held[name] for name in names], lambda parts: _with_attributes(value, names, parts)
    return None


def describe(value: object, enclosing: tuple[int, ...] = ()) -> Node:
    """A user's type may emit operations here, so call this where the value is in scope."""
    value = behind(value)
    split = None if id(value) in enclosing else _split(value)
    if split is None:
        return Node(value)
    key, parts, assemble = split
    inside = (*enclosing, id(value))
    order = list(value) if isinstance(value, dict) else ()
    return Node(value, key, [describe(part, inside) for part in parts], assemble, order)


class Skeleton:
    """The static part of a value, which takes it apart into MLIR values and puts it together again."""

    def types(self) -> list[ir.Type]:
        raise NotImplementedError

    def flatten(self, node: Node) -> list[ir.Value]:
        raise NotImplementedError

    def rebuild(self, values: Iterator[ir.Value]) -> Any:
        raise NotImplementedError

    def fits_like(self, other: Skeleton) -> bool:
        """Whether code that was traced for one of the two is right for the other."""
        return self == other


@dataclass(eq=False, repr=False)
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
        if isinstance(node.value, ir.Value) and node.value.type == self.type:
            return [node.value]
        return [self.dtype(as_numeric(node.value) if isinstance(node.value, ir.Value) else node.value).ir_value()]

    @property
    def dtype(self) -> type[Numeric]:
        if self.form is Numeric:
            return self.facts
        return Numeric.from_ir_type(self.type) if self.facts is not False else _UNSIGNED[str(self.type)]

    def rebuild(self, values: Iterator[ir.Value]) -> Any:
        value = next(values)
        if self.form is Numeric:
            return self.facts._holding(value)
        if self.form is Dynamic:
            return dynamic(value, self.facts)
        if self.form in (ArithValue, Counted):
            return self.form(value, self.facts)
        return value if self.form is ir.Value else self.form(value, *self.facts)


@dataclass(eq=False, repr=False)
class Composite(Skeleton):
    example: Node
    children: Sequence[Skeleton]
    classes: frozenset[type] = frozenset()  # of the lists and tuples that it stands for
    is_unordered: bool = False  # it stands for dicts that have their keys in different orders

    def types(self) -> list[ir.Type]:
        return [kind for child in self.children for kind in child.types()]

    def flatten(self, node: Node) -> list[ir.Value]:
        pairs = zip(self.children, node.children or (), strict=True)
        return [value for child, part in pairs for value in child.flatten(part)]

    def rebuild(self, values: Iterator[ir.Value]) -> Any:
        return self.example.assemble([child.rebuild(values) for child in self.children])

    def fits_like(self, other: Skeleton) -> bool:
        if not isinstance(other, Composite) or (self.classes, self.is_unordered) != (other.classes, other.is_unordered):
            return False
        return all(mine.fits_like(theirs) for mine, theirs in zip(self.children, other.children, strict=True))


def _equal(a: Any, b: Any) -> bool:
    if a is b:
        return True
    if type(a) is not type(b):
        return False
    if type(a) is Lost:
        return a.may_be_absent == b.may_be_absent
    if isinstance(a, ir.Value):
        return bool(ir.Value.__eq__(a, b)) and _leaf_of(a) == _leaf_of(b)
    if isinstance(a, Numeric):
        return _equal(a.value, b.value)
    if isinstance(a, float):
        return repr(a) == repr(b)
    is_mutable = type(a).__hash__ is None and not type(a).__module__.startswith("flydsl")
    return not is_mutable and not isinstance(a, Dynamic) and (a == b) is True


def _leaf_of(value: Any) -> Leaf | None:
    if isinstance(value, Numeric):
        return Leaf(type(value).ir_type, Numeric, type(value))
    if isinstance(value, Vector):
        return Leaf(value.type, Vector, (value.shape, value.dtype))
    if isinstance(value, ArithValue):
        return Leaf(value.type, Counted if isinstance(value, Counted) else ArithValue, value.signed)
    return Leaf(value.type, ir.Value) if isinstance(value, ir.Value) else None


def summary(value: Any) -> str:
    """A value's type, as a message names it."""
    if isinstance(value, (Numeric, ArithValue)) and not isinstance(value, Vector):
        return str(type(value) if isinstance(value, Numeric) else dtype_of_value(value))
    if isinstance(value, dict):
        return f"a {type(value).__name__} with the keys {list(value)}"
    if isinstance(value, (list, tuple)):
        return f"a {type(value).__name__} of {len(value)}"
    if is_record(type(value)):
        return f"a {type(value).__name__} with the attributes {sorted(Attributes(value))}"
    return str(value.type) if type(value) is ir.Value else repr(value)


def _entry_leaf(values: Sequence[Any]) -> Leaf:
    entries = [as_entry(value) for value in values]
    widths = (entry.width if isinstance(entry, Dynamic) else 32 if abs(entry) < 2**31 else 64 for entry in entries)
    return Leaf(int_type(max(widths)), Dynamic, math.gcd(*map(integers.known_factor, entries)) or 1)


def _is_signed(value: Any) -> bool | None:
    """None for a number that may take either sign: one that is known now, or a raw one that does not say."""
    if isinstance(value, Numeric):
        return None if value.is_static() else value.signed
    is_integer = isinstance(value, ArithValue) and dtype_of_value(value).is_integer
    return value.signed if is_integer else None


def _literal_leaf(values: Sequence[float]) -> Leaf:
    dtype = reduce(common_type, (literal_dtype(value) or Boolean for value in values))
    dtype = Uint64 if dtype.is_integer and max(values) >= 2**63 else dtype
    return Leaf(dtype.ir_type, Numeric, dtype)


def _typed_leaf(typed: Sequence[Any]) -> Leaf | None:
    """The form of the first, with the sign of one that has to keep its own."""
    leaf = _leaf_of(typed[0])
    decisive = next((value for value in typed if _is_signed(value) is not None), typed[0])
    other = _leaf_of(decisive)
    if leaf is None or other is None or other.type != leaf.type or decisive is typed[0]:
        return leaf
    if (decisive.signed is False) == (typed[0].signed is False) or isinstance(leaf.type, ir.IndexType):
        return leaf
    return replace(leaf, facts=other.dtype if leaf.form is Numeric else decisive.signed)


def _leaf(values: Sequence[Any], in_layout: bool) -> Leaf:
    """A number that is known takes the type of the other values, if it fits. Else they must all have one type."""
    if all(isinstance(value, (int, Dynamic)) for value in values) and in_layout:
        return _entry_leaf(values)
    typed = [value for value in values if not literal_dtype(value)]
    leaf = _typed_leaf(typed) if typed else _literal_leaf(values)
    misfits = [value for value in values if leaf is None or not _adapts(value, leaf)]
    is_word = leaf is not None and leaf.form in (Numeric, Counted) and leaf.type == int_type(32)
    if misfits and is_word and all(type(value) is int and -(2**31) <= value < 2**32 for value in misfits):
        return Leaf(Int64.ir_type, Numeric, Int64)  # a mask such as 0xFFFFFFFF, beside a number of the other sign
    if leaf is None or misfits:
        other = next(each for each in (*misfits, *values[1:]) if each is not values[0])
        raise Mismatch(summary(values[0]), summary(other))
    return leaf


def _adapts(value: Any, leaf: Leaf) -> bool:
    literal = literal_dtype(value)
    if literal is None:
        other = _leaf_of(value)
        if other is None or other.type != leaf.type:
            return False
        if leaf.form is Vector:
            return (value.signed is False) == (leaf.facts[1].signed is False) or not leaf.facts[1].is_integer
        if leaf.form is ir.Value or not isinstance(leaf.type, ir.IntegerType) or leaf.type.width == 1:
            return True
        if isinstance(value, Numeric) and value.is_static():
            return leaf.dtype(value).value == value.value
        return _is_signed(value) in (None, leaf.dtype.signed)
    if leaf.form not in (Numeric, ArithValue, Counted):
        return False
    dtype = leaf.dtype
    if dtype.is_float or not literal.is_integer:
        return dtype.is_float
    is_mask = leaf.form is ArithValue and dtype.width >= 32 and -(1 << dtype.width - 1) <= value < 1 << dtype.width
    return is_mask or dtype(value).value == value


def _are_alike(a: object, b: object) -> bool:
    """Whether an object of one's class can stand for the other."""
    if type(a) is type(b):
        return True
    if hasattr(a, "__parts__"):
        return isinstance(a, type(b)) or isinstance(b, type(a))
    is_plain = [type(each) in (tuple, list) for each in (a, b)]
    return any(is_plain) and all(plain or hasattr(each, "_make") for each, plain in zip((a, b), is_plain, strict=True))


def unify(nodes: Sequence[Node], *, varies: Callable[[Node], bool] | None = None, in_layout: bool = False) -> Skeleton:
    """The skeleton that fits all the nodes. What they agree on stays static, unless `varies` says otherwise."""
    first = nodes[0]
    values = [node.value for node in nodes]
    if Lost in map(type, values):
        return Same(max((value for value in values if type(value) is Lost), key=lambda lost: lost.may_be_absent))
    if not (varies and any(map(varies, nodes))):
        if all(value is first.value for value in values):
            return Same(first.value)
        if first.children is None and all(_equal(first.value, value) for value in values):
            return Same(first.value)
    if hasattr(first.value, "__meet__"):
        return Same(reduce(lambda a, b: a.__meet__(b), values))
    if all(node.children is None for node in nodes):
        return _leaf(values, in_layout)
    for node in nodes[1:]:
        related = _are_alike(first.value, node.value)
        if node.children is None or first.children is None or not related or node.key != first.key:
            raise Mismatch.between(first.value, node.value)
    if len({type(value) for value in values if hasattr(value, "_make")}) > 1:
        raise Mismatch.between(*[value for value in values if hasattr(value, "_make")][-2:])
    in_layout = hasattr(first.value, "__parts__")
    columns = zip(*(node.children or () for node in nodes), strict=True)
    classes = frozenset(type(value) for value in values if isinstance(value, (list, tuple)))
    children = [unify(column, varies=varies, in_layout=in_layout) for column in columns]
    return Composite(first, children, classes, any(node.order != first.order for node in nodes))


def is_run_time(node: Node) -> bool:
    return node.is_run_time
