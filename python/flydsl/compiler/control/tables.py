"""A list or a tuple that a run-time integer indexes."""

from __future__ import annotations

import operator
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import cast

from flydsl._mlir import ir
from flydsl.compiler.control import writes
from flydsl.compiler.control.branches import trace_branch
from flydsl.compiler.control.paths import current_paths
from flydsl.compiler.control.questions import whole
from flydsl.compiler.control.slots import variable
from flydsl.expr._layouts import IntTuple
from flydsl.expr.numeric import Boolean, Index, Int32, Numeric, as_numeric
from flydsl.expr.values.arith_value import ArithValue
from flydsl.expr.values.elementwise import select
from flydsl.expr.values.semantics import is_signed
from flydsl.expr.values.skeleton import Mismatch, Node, describe, summary, unify
from flydsl.expr.values.vector import Vector
from flydsl.trace.builder import emit
from flydsl.trace.state import current_function, current_trace

_PLAIN_INDEXING = (list.__getitem__, tuple.__getitem__)
_Subscripted = dict[object, object]


def _run_time_number(key: object) -> Numeric | None:
    if isinstance(key, IntTuple) and key.is_leaf:
        key = key.__scalar__()
    is_scalar = isinstance(key, (Numeric, ArithValue)) and not isinstance(key, Vector)
    return number if is_scalar and not (number := as_numeric(key)).is_static() else None


def _is_immutable(node: Node) -> bool:
    if node.children is None or hasattr(node.value, "__parts__"):
        return True
    return isinstance(node.value, tuple) and all(map(_is_immutable, node.children))


def _position(items: Sequence[object], number: Numeric) -> Numeric:
    """Counted from the start."""
    name, count = type(items).__name__, len(whole(items))
    if not type(number).is_integer:
        raise TypeError(f"a {name} is indexed by integers, not by {summary(number)}. Convert with fx.Int32(x).")
    if not count:
        raise IndexError(f"this {name} is empty, so no index is in range.")
    current_function("a run-time index").attempt.look_up()
    paths = current_paths()
    counter, steps = paths.counters.get(current_trace().nesting, (None, range(0)))
    strays = [at for at in (*steps[:1], *steps[-1:]) if not -count <= at < count]
    if strays and ir.Value.__eq__(number.value, counter):
        paths.warn_of_reading(f"this index reaches {strays[0]}, but the {name} has {count} elements. Check the range.")
    position = Int32(number)
    if not (is_signed(type(number)) or type(number) is Index):
        return position
    return position & count - 1 if count.bit_count() == 1 else (position < 0).select(position + count, position)


@contextmanager
def counting(counter: ir.Value, steps: range) -> Iterator[None]:
    """Trace the body of a run-time loop whose variable is known to take these values."""
    counters, depth = current_paths().counters, current_trace().nesting
    counters[depth] = counter, steps
    try:
        yield
    finally:
        del counters[depth]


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


def _choose(position: Numeric, items: Sequence[object], read: Callable[[object], object], bit: int = 1) -> object:
    """As `_select`, by branches, which know what a write to one of several objects means."""
    if len(items) == 1:
        return read(items[0])
    result = variable("$value")

    def arm(first: int) -> Callable[[], None]:
        return lambda: result.set(_choose(position, items[first::2], read, 2 * bit))

    trace_branch((position & bit != 0).ir_value(), (arm(1), arm(0)), (result,))
    return result.get()


def _write(position: Numeric, items: Sequence[object], store: Callable[[Sequence[object], int], None]) -> None:
    """A branch follows the changes to what its arm's closure holds, so that has to hold `items`."""
    for place in range(len(items)):

        def arm(place: int = place) -> None:
            store(items, place)

        trace_branch(Boolean(operator.eq(position, place)).ir_value(), (arm, None))


@dataclass
class _Chosen:
    """One of several containers, on the way to an element that is assigned. The write goes to the one itself."""

    position: Numeric
    items: Sequence[object]

    def __getitem__(self, key: object) -> object:
        return _choose(self.position, self.items, lambda item: cast("_Subscripted", table(item))[key])

    def __setitem__(self, key: object, value: object) -> None:
        def store(items: Sequence[object], place: int) -> None:
            cast("_Subscripted", into_table(items[place]))[key] = value

        _write(self.position, self.items, store)

    def parts(self, key: object) -> _Chosen:
        """One of the elements that `key` may pick from any of these."""
        position, items = as_numeric(0), list[object]()
        for place, item in enumerate(self.items):
            part = cast("_Subscripted", on_the_way(item))[key]
            chosen = part if isinstance(part, _Chosen) else _Chosen(Int32(0), [part])
            position = Int32(select(operator.eq(self.position, place), len(items) + chosen.position, position))
            items += chosen.items
        return _Chosen(position, items)


class _Way:
    """Stands for `a` in `a[i][j] = b`."""

    __slots__ = ("subject",)

    def __init__(self, subject: object) -> None:
        self.subject = subject

    def __getitem__(self, key: object) -> object:
        subject = self.subject
        if isinstance(subject, _Chosen):
            return subject.parts(key) if _are_plain_containers(subject.items) else subject[key]
        items = cast("Sequence[object]", subject)
        if (number := _run_time_number(key)) is None or not _are_plain_containers(items):
            return _Table(items, items)[key]
        return _Chosen(_position(items, number), tuple(items))


class _Table:
    """Stands for a sequence in one subscript. `plain` is what takes a key that is known."""

    __slots__ = ("items", "plain")

    def __init__(self, items: Sequence[object], plain: object) -> None:
        self.items, self.plain = items, cast("_Subscripted", plain)

    def __getitem__(self, key: object) -> object:
        if type(key) is int or (number := _run_time_number(key)) is None:
            return self.plain[key]
        position, nodes = _position(self.items, number), [describe(item) for item in self.items]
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
            return _choose(position, self.items, lambda item: item)
        return skeleton.rebuild(iter(_select(position, list(map(skeleton.flatten, nodes)))))

    def __setitem__(self, key: object, value: object) -> None:
        if type(key) is int or isinstance(self.items, tuple) or (number := _run_time_number(key)) is None:
            self.plain[key] = value
            return

        def store(items: Sequence[object], place: int) -> None:
            cast("_Subscripted", writes.into(items))[place] = value

        _write(_position(self.items, number), self.items, store)

    def __delitem__(self, key: object) -> None:
        del self.plain[key]


def _is_table(subject: object) -> bool:
    return isinstance(subject, (list, tuple)) and type(subject).__getitem__ in _PLAIN_INDEXING


def _are_plain_containers(items: Sequence[object]) -> bool:
    return all(_is_table(item) or type(item) is dict for item in items)


def table(subject: object) -> object:
    """`a[i]` is `table(a)[i]`."""
    return _Table(cast("Sequence[object]", subject), subject) if _is_table(subject) else subject


def on_the_way(subject: object) -> object:
    """`a[i][j] = b` is `into_table(on_the_way(a)[i])[j] = b`."""
    return _Way(subject) if type(subject) is _Chosen or _is_table(subject) else subject


def into_table(subject: object, is_augmented: bool = False) -> object:
    """As `writes.into`, for `a[i] = b`."""
    if type(subject) is _Chosen:
        return subject
    plain = writes.into(subject, is_augmented)
    return _Table(cast("Sequence[object]", subject), plain) if _is_table(subject) else plain
