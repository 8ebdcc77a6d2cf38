"""What rewritten code calls in place of Python's statements. On values that are known, each does what Python does."""

from __future__ import annotations

import operator
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from typing import cast

from flydsl._mlir import ir
from flydsl.compiler.control import tables, writes
from flydsl.compiler.control.advice import known_range
from flydsl.compiler.control.assertions import holds, holds_or_vanishes, interpolate
from flydsl.compiler.control.branches import Arm, trace_branch
from flydsl.compiler.control.carried import Names
from flydsl.compiler.control.iterators import guarded_items
from flydsl.compiler.control.limits import MOST_IN_SEQUENCE, check_unrolled, unrolled
from flydsl.compiler.control.loops import trace_for, trace_while
from flydsl.compiler.control.losses import before_handler
from flydsl.compiler.control.paths import current_paths
from flydsl.compiler.control.questions import (
    Truth,
    certain,
    classed,
    contains,
    differs,
    equals,
    hashed,
    in_order,
    is_searched,
    matches,
    negate,
    present,
    same,
    same_object,
    taken_apart,
    truth,
    whole,
)
from flydsl.compiler.control.ranges import Steps, is_known
from flydsl.compiler.control.regions import close_loop, yield_values
from flydsl.compiler.control.slots import Slot, variable, variables_of
from flydsl.expr.values.aliases import IntLike
from flydsl.expr.values.arith_value import ArithValue
from flydsl.expr.values.counter import Counted
from flydsl.expr.values.handles import behind
from flydsl.expr.values.numeric import (
    Boolean,
    Index,
    Int64,
    Numeric,
    as_numeric,
    common_type,
    known_integer,
    scalar_dtype,
)
from flydsl.expr.values.vector import Vector
from flydsl.trace.readings import ON_DEVICE, STATE_ONLY
from flydsl.trace.state import current_function, current_trace

Thunk = Callable[[], object]
Callee = Callable[..., object]
NameGroups = tuple[Sequence[str], Sequence[str], Sequence[str]]  # the first three fields of `Names`


def _opposite(question: Callable[[object, object], object]) -> Callable[[object, object], object]:
    return lambda a, b: negate(question(a, b))


_COMPARISONS: dict[str, Callee] = {
    "Eq": equals, "NotEq": differs, "Lt": operator.lt, "LtE": operator.le, "Gt": operator.gt, "GtE": operator.ge,
    "Is": same, "IsNot": _opposite(same), "In": contains, "NotIn": _opposite(contains),
    "IsNow": same_object, "IsNotNow": _opposite(same_object),  # inside `const_expr`
}  # fmt: skip


@dataclass(frozen=True, eq=False)
class _Singleton:
    """Equals what `is` True or False, if Python can know that."""

    value: bool

    def __eq__(self, other: object) -> bool:
        return bool(same(other, self.value))

    __hash__ = object.__hash__


def branch(test: object, then: Arm, otherwise: Arm) -> None:
    condition = truth(test)
    if not isinstance(condition, bool):
        trace_branch(condition.value, (then, otherwise))
    elif arm := then if condition else otherwise:
        arm()


def choose(test: object, then: Thunk, otherwise: Thunk) -> object:
    condition = truth(test)
    if isinstance(condition, bool):
        return then() if condition else otherwise()
    result = variable("$value")
    trace_branch(condition.value, (lambda: result.set(then()), lambda: result.set(otherwise())), (result,))
    return result.get()


def _may_be_negative(number: object) -> bool:
    known = known_integer(number)
    return known < 0 if known is not None else bool(getattr(number, "signed", False))


def _short_circuit(first: object, rest: Thunk, goes_on_if: bool) -> object:
    condition = truth(first)
    if isinstance(condition, bool):
        return rest() if condition is goes_on_if else first
    # Two numbers of different types meet in their common type, as in `first | rest`, if that keeps their signs.
    kind = variable("$kind")
    kind.set(None)

    def converted(value: object) -> object:
        return dtype(value) if callable(dtype := kind.get()) else value

    def second() -> object:
        value, own = rest(), scalar_dtype(first)
        if own and (other := scalar_dtype(value)):
            common = common_type(own, other)
            if not (common.signed is False and common is not Index and any(map(_may_be_negative, (first, value)))):
                kind.set(common)
            elif common.width < 64:
                kind.set(Int64)
        return converted(value)

    return choose(condition if goes_on_if else ~condition, second, lambda: converted(first))


def both(first: object, rest: Thunk) -> object:
    return _short_circuit(first, rest, goes_on_if=True)


def either(first: object, rest: Thunk) -> object:
    return _short_circuit(first, rest, goes_on_if=False)


def look_up(table: dict[object, object], key: object, default: object = None, /) -> object:
    """`dict.get`."""
    if not is_searched(key, table):
        return certain(table).get(key, default)
    found = default
    for known, value in whole(table).items():
        found = choose(matches(key, known), lambda: value, lambda: found)
    return found


def compare(left: object, name: str, right: object, *more: str | Thunk) -> object:
    """`a < b <= c` is `compare(a, "Lt", b, "LtE", lambda: c)`."""
    outcome = _COMPARISONS[name](left, right)
    if not more:
        return outcome
    next_name, next_operand = cast("tuple[str, Thunk]", more[:2])
    return both(outcome, lambda: compare(right, next_name, next_operand(), *more[2:]))


def _raw(value: object) -> object:
    if isinstance(value, Counted):
        return ArithValue(value, value.signed)
    if isinstance(value, Vector):
        return Vector(value)
    return as_numeric(value).ir_value() if not isinstance(value, ir.Value) and scalar_dtype(value) else behind(value)


def initial_state(values: object) -> list[object]:
    return list(map(_raw, values if isinstance(values, (list, tuple)) else [values]))


def next_state(yielded: object, state: Sequence[object]) -> list[object]:
    values = yielded if isinstance(yielded, (list, tuple)) else [] if yielded is None else [yielded]
    if len(values) != len(state):
        raise ValueError(f"this loop carries {len(state)} values, as its `init` says, but yields {len(values)}.")
    return [_with_sign_of(behind(value), old) for value, old in zip(values, state, strict=True)]


def _with_sign_of(value: object, old: object) -> object:
    """`init` declares the types of the state."""
    if not isinstance(old, ArithValue) or (getattr(value, "signed", None) is False) == (old.signed is False):
        return value
    raw = value if isinstance(value, ir.Value) or not isinstance(value, Numeric) else value.ir_value()
    if not isinstance(raw, ArithValue) or raw.type != old.type:
        return value
    return Vector(raw, old.shape, old.dtype) if isinstance(old, Vector) else ArithValue(raw, old.signed is not False)


def final_state(state: list[object]) -> object:
    """One value comes back bare, as existing kernels expect."""
    return state[0] if len(state) == 1 else state


def _with_state(names: Names) -> Names:
    """What to carry around a loop that has `init=`."""
    attempt = current_function("a run-time loop").attempt
    attempt.alternatives.add(STATE_ONLY)
    if attempt.reading.carries:
        return replace(names, has_state=True)
    users = [name for name in names.fresh if not name.startswith("$")]
    own, fresh = ([name for name in group if name.startswith("$")] for group in (names.carried, names.fresh))
    return Names(own, fresh, (), uncarried=users)


def _stop_flag(body: Callee, name: str | None) -> Slot:
    if name is not None:
        return variables_of(body)[name]
    never = variable("$stop")
    never.set(False)
    return never


@dataclass(frozen=True)
class Flow:
    """The object that rewritten code knows as `$flow`."""

    # In a kernel or a launcher every `range` and `while` is a run-time loop; in a plain function, only if it must be.
    eager: bool
    callee: Callable[[Callee], Callee]

    truth, negate, in_order = staticmethod(truth), staticmethod(negate), staticmethod(in_order)
    branch, choose, unrolled = staticmethod(branch), staticmethod(choose), staticmethod(unrolled)
    both, either, compare = staticmethod(both), staticmethod(either), staticmethod(compare)
    initial_state, next_state = staticmethod(initial_state), staticmethod(next_state)
    final_state, guarded_items = staticmethod(final_state), staticmethod(guarded_items)
    into, assigned, recall = staticmethod(writes.into), staticmethod(writes.assigned), staticmethod(writes.recall)
    present, classed, hashed = staticmethod(present), staticmethod(classed), staticmethod(hashed)
    taken_apart, into_special = staticmethod(taken_apart), staticmethod(writes.into_special)
    table, into_table = staticmethod(tables.table), staticmethod(tables.into_table)
    on_the_way, before_handler = staticmethod(tables.on_the_way), staticmethod(before_handler)
    yield_values, close_loop = staticmethod(yield_values), staticmethod(close_loop)
    holds, holds_or_vanishes = staticmethod(holds), staticmethod(holds_or_vanishes)
    interpolate, known_range = staticmethod(interpolate), staticmethod(known_range)
    known_true, known_false = _Singleton(True), _Singleton(False)

    def augment(self, target: object, name: str, value: object) -> object:
        return writes.augment(target, name, value, self.callee)

    def repeat(self, test: Thunk, body: Thunk, names: NameGroups, stop: str | None, is_constant: bool) -> None:
        """A `while` loop."""
        stopped, going = _stop_flag(body, stop), variable("$go")

        def goes_on() -> Truth:
            return truth(both(negate(stopped.get()), lambda: truth(test())))

        condition, passes = goes_on(), 0
        while condition is True and (is_constant or not self.eager):
            check_unrolled(passes := passes + 1)
            body()
            condition = goes_on()
        if condition is False:
            return

        def run() -> None:
            if stop is not None:
                stopped.set(False)
            body()
            going.set(Boolean(goes_on()))

        going.set(Boolean(condition))
        trace_while(run, (body, test), Names(*names), (going,))

    def _unrolls(self, given: Sequence[IntLike], in_sequence: bool) -> bool:
        """Whether a `range` with these bounds, and no `init`, runs at compile time."""
        if (self.eager and not in_sequence) or not all(map(is_known, given)):
            return False
        if not self.eager:
            return True
        attempt, steps = current_function("a loop").attempt, range(*given)
        if steps[MOST_IN_SEQUENCE // current_trace().unroll_factor :]:
            return False
        if not attempt.reading.unrolls:
            if isinstance(attempt.cause, (ArithmeticError, LookupError)):
                current_paths().warn_of_reading(
                    "this loop runs on the device, where nothing checks an index or a divisor. That is harmless if the "
                    f"failing pass never runs. With the loop unrolled: {attempt.why}"
                )
            return False
        attempt.alternatives.add(ON_DEVICE)
        return True

    def count(
        self,
        function: Callable[..., Iterable[object]],
        given: Sequence[IntLike],
        body: Callable[[object], object],
        groups: NameGroups,
        stop: str | None,
        state: bool,
        in_sequence: bool,
    ) -> None:
        """A `for` loop over `function(*given)`, which is `range` unless the user has another of that name."""
        stopped = _stop_flag(body, stop)
        if function is not range or (not state and self._unrolls(given, in_sequence)):
            for item in guarded_items(function(*given), stopped.get):
                branch(stopped.get(), None, lambda: body(item))
            return
        steps = Steps.of(given)
        names = _with_state(Names(*groups)) if state and stop is None else Names(*groups)
        is_foreseen = stop is None and all(type(each) is int for each in given) and all(given[2:])
        values = range(*given) if is_foreseen else range(0)

        def visit(counter: ir.Value | Numeric) -> None:
            number = steps.kind(counter)
            item = Index(number).ir_value().with_signedness(None) if state else Counted(number.value, number.signed)
            with tables.counting(item, values):
                body(item)

        if stop is None and (bounds := steps.for_bounds()):
            trace_for(*bounds, visit, body, names)
            return
        going, counter, (has_first, has_next) = variable("$go"), variable("$counter"), steps.tests()

        def run() -> None:
            now = steps.kind(cast("IntLike", counter.get()))
            stopped.set(False)
            visit(now)
            counter.set(then := now + steps.kind(steps.step))
            going.set(has_next(now, then) & Boolean(negate(stopped.get())))

        counter.set(steps.start)
        going.set(has_first & Boolean(negate(stopped.get())))
        trace_while(run, (body,), names, (going, counter))
