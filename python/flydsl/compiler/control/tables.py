"""A list or a tuple that a run-time integer indexes."""

from __future__ import annotations

import operator
from collections.abc import MutableSequence, Sequence
from typing import cast

from flydsl._mlir import ir
from flydsl.compiler.control import writes
from flydsl.compiler.control.branches import trace_branch
from flydsl.compiler.control.questions import whole
from flydsl.compiler.control.slots import variable
from flydsl.expr._arith_value import ArithValue
from flydsl.expr._layouts import IntTuple
from flydsl.expr._semantics import is_signed
from flydsl.expr._skeleton import Mismatch, Node, describe, summary, unify
from flydsl.expr._vector import Vector
from flydsl.expr.numeric import Boolean, Index, Int32, Numeric, as_numeric
from flydsl.trace.builder import emit
from flydsl.trace.state import current_function

_PLAIN_INDEXING = (list.__getitem__, tuple.__getitem__)


def _run_time_number(key: object) -> Numeric | None:
    if isinstance(key, IntTuple) and key.is_leaf:
        key = key.__scalar__()
    is_scalar = isinstance(key, (Numeric, ArithValue)) and not isinstance(key, Vector)
    return number if is_scalar and not (number := as_numeric(key)).is_static() else None


def _is_immutable(node: Node) -> bool:
    if node.children is None or hasattr(node.value, "__parts__"):
        return True
    return isinstance(node.value, tuple) and all(map(_is_immutable, node.children))


def _first_mismatch(nodes: Sequence[Node], of_all: Mismatch) -> Mismatch:
    """Between the first element and one other, which tells more than that of them all."""
    try:
        for node in nodes:
            unify([nodes[0], node])
    except Mismatch as mismatch:
        return mismatch
    return of_all


def _select(position: Numeric, rows: list[list[ir.Value]]) -> list[ir.Value]:
    """Halve the rows by each bit of the position in turn."""
    bit = 1
    while len(rows) > 1:
        is_odd = (position & bit != 0).ir_value()
        chosen = [
            [emit("arith.select", (is_odd, b, a), a.type) for a, b in zip(even, odd, strict=True)]
            for even, odd in zip(rows[::2], rows[1::2], strict=False)
        ]
        rows, bit = chosen + rows[2 * len(chosen) :], 2 * bit
    return rows[0]


def _choose(position: Numeric, items: Sequence[object], bit: int) -> object:
    """As `_select`, by branches, which know what a write to one of several objects means."""
    if len(items) == 1:
        return items[0]
    result = variable("$value")
    odd, even = items[1::2], items[::2]
    arms = (lambda: result.set(_choose(position, odd, 2 * bit)), lambda: result.set(_choose(position, even, 2 * bit)))
    trace_branch((position & bit != 0).ir_value(), arms, (result,))
    return result.get()


class _Table:
    """Stands for a sequence in one subscript. `plain` is what takes a key that is known."""

    __slots__ = ("items", "plain")

    def __init__(self, items: Sequence[object], plain: object) -> None:
        self.items, self.plain = items, cast("dict[object, object]", plain)

    def _position(self, number: Numeric) -> Numeric:
        """Counted from the start."""
        name, count = type(self.items).__name__, len(whole(self.items))
        if not type(number).is_integer:
            raise TypeError(f"a {name} is indexed by integers, not by {summary(number)}. Convert with fx.Int32(x).")
        if not count:
            raise IndexError(f"this {name} is empty, so no index is in range.")
        current_function("a run-time index").attempt.look_up()
        position = Int32(number)
        if not (is_signed(type(number)) or type(number) is Index):
            return position
        return position & count - 1 if count.bit_count() == 1 else (position < 0).select(position + count, position)

    def __getitem__(self, key: object) -> object:
        if type(key) is int or (number := _run_time_number(key)) is None:
            return self.plain[key]
        position, nodes = self._position(number), [describe(item) for item in self.items]
        try:
            skeleton = unify(nodes)
        except Mismatch as error:
            one, other = _first_mismatch(nodes, error).args
            raise TypeError(
                f"this index is known only at run time, so the elements of the {type(self.items).__name__} must be "
                f"alike, but one is {one} and another {other}. Give them one type and shape, or "
                "use fx.range_constexpr for a loop whose variable is the index."
            ) from None
        if not all(map(_is_immutable, nodes)):
            return _choose(position, self.items, 1)
        return skeleton.rebuild(iter(_select(position, list(map(skeleton.flatten, nodes)))))

    def __setitem__(self, key: object, value: object) -> None:
        if type(key) is int or isinstance(self.items, tuple) or (number := _run_time_number(key)) is None:
            self.plain[key] = value
            return
        position, items = self._position(number), self.items
        for place in range(len(items)):

            def store(place: int = place) -> None:
                cast("MutableSequence[object]", writes.into(items))[place] = value

            trace_branch(Boolean(operator.eq(position, place)).ir_value(), (store, None))

    def __delitem__(self, key: object) -> None:
        del self.plain[key]


def _is_table(subject: object) -> bool:
    return isinstance(subject, (list, tuple)) and type(subject).__getitem__ in _PLAIN_INDEXING


def table(subject: object) -> object:
    """`a[i]` is `table(a)[i]`."""
    return _Table(cast("Sequence[object]", subject), subject) if _is_table(subject) else subject


def into_table(subject: object, is_augmented: bool = False) -> object:
    """As `writes.into`, for `a[i] = b`."""
    plain = writes.into(subject, is_augmented)
    return _Table(cast("Sequence[object]", subject), plain) if _is_table(subject) else plain
