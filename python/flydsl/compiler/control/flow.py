"""What rewritten code calls in place of Python's statements. On values that are known, each does what Python does."""

from __future__ import annotations

import operator
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

from flydsl._mlir import ir
from flydsl.compiler.control.branches import Arm, trace_branch
from flydsl.compiler.control.limits import check_unrolled, unrolled
from flydsl.compiler.control.loops import Names, trace_for, trace_while
from flydsl.compiler.control.variables import Slot, variable, variables_of
from flydsl.expr._arith_value import ArithValue
from flydsl.expr._handles import Handled, behind
from flydsl.expr._layouts import IntTuple
from flydsl.expr._skeleton import summary
from flydsl.expr._vector import as_vector
from flydsl.expr.numeric import Boolean, Index, Int32, Int64, Numeric, as_numeric, common_type, scalar_dtype
from flydsl.trace.builder import is_building

Thunk = Callable[[], Any]

_COMPARISONS = {
    "Eq": operator.eq, "NotEq": operator.ne, "Lt": operator.lt, "LtE": operator.le, "Gt": operator.gt,
    "GtE": operator.ge, "Is": operator.is_, "IsNot": operator.is_not,
}  # fmt: skip


def truth(value: Any) -> Any:
    """A Python bool if the value is known, else a run-time `Boolean`."""
    if value is True or value is False:
        return value
    if isinstance(value, IntTuple) and value.is_leaf:
        value = value.__scalar__()
    if isinstance(value, ir.Value):
        if (vector := as_vector(value)) is not None:
            raise TypeError(f"{vector} has a truth in each lane. Use .select(a, b), `&` and `|`, or reduce it first.")
        return Boolean(value) if isinstance(value, ArithValue) else True
    return Boolean(value) if isinstance(value, Numeric) and not value.is_static() else bool(value)


def negate(value: Any) -> Any:
    condition = truth(value)
    return not condition if isinstance(condition, bool) else ~condition


def branch(test: Any, then: Arm, otherwise: Arm) -> None:
    condition = truth(test)
    if not isinstance(condition, bool):
        trace_branch(condition.value, (then, otherwise))
    elif arm := then if condition else otherwise:
        arm()


def choose(test: Any, then: Thunk, otherwise: Thunk) -> Any:
    condition = truth(test)
    if isinstance(condition, bool):
        return then() if condition else otherwise()
    result = variable("$value")
    trace_branch(condition.value, (lambda: result.set(then()), lambda: result.set(otherwise())), (result,))
    return result.get()


def _short_circuit(first: Any, rest: Thunk, goes_on_if: bool) -> Any:
    condition = truth(first)
    if isinstance(condition, bool):
        return rest() if condition is goes_on_if else first
    # Two numbers of different types meet in their common type, as they do in `first | rest`.
    kind = variable("$kind")
    kind.set(lambda value: value)

    def second() -> Any:
        value, own = rest(), scalar_dtype(first)
        if own and (other := scalar_dtype(value)):
            kind.set(common_type(own, other))
        return kind.get()(value)

    return choose(condition if goes_on_if else ~condition, second, lambda: kind.get()(first))


def both(first: Any, rest: Thunk) -> Any:
    return _short_circuit(first, rest, goes_on_if=True)


def either(first: Any, rest: Thunk) -> Any:
    return _short_circuit(first, rest, goes_on_if=False)


def contains(item: Any, collection: Any) -> Any:
    is_known = not isinstance(item, ArithValue) and not (isinstance(item, Numeric) and not item.is_static())
    if is_known or not is_building() or not isinstance(collection, (tuple, list, set, frozenset, range)):
        return item in collection
    found = Boolean(False)
    for member in collection:
        found = found | (item == member) if scalar_dtype(member) else found
    return found


def compare(left: Any, name: str, right: Any, *more: Any) -> Any:
    """`a < b <= c` is `compare(a, "Lt", b, "LtE", lambda: c)`."""
    outcome = _COMPARISONS.get(name, contains)(left, right)
    outcome = negate(outcome) if name == "NotIn" else outcome
    return both(outcome, lambda: compare(right, more[0], more[1](), *more[2:])) if more else outcome


def surely(flag: Any) -> bool:
    return truth(flag) is True


def _raw(value: Any) -> Any:
    return as_numeric(value).ir_value() if not isinstance(value, ir.Value) and scalar_dtype(value) else behind(value)


def initial_state(values: Any) -> list[Any]:
    return list(map(_raw, values if isinstance(values, (list, tuple)) else [values]))


def next_state(values: Any, state: Sequence[Any]) -> list[Any]:
    values = values if isinstance(values, (list, tuple)) else [] if values is None else [values]
    if len(values) != len(state):
        raise ValueError(f"this loop carries {len(state)} values, as its `init` says, but yields {len(values)}.")
    return list(map(behind, values))


def final_state(state: list[Any]) -> Any:
    """One value comes back bare, as existing kernels expect."""
    return state[0] if len(state) == 1 else state


def _bound(value: Any) -> Any:
    if isinstance(value, Handled) and not isinstance(value, IntTuple):
        raise TypeError(f"range() takes integers, not {value!r}.")
    number = as_numeric(value)
    if not type(number).is_integer:
        raise TypeError(f"range() takes integers, not {summary(number)}. Convert with fx.Int32(x).")
    return number


def _is_known(value: Any) -> bool:
    return not isinstance(value, ir.Value) and (not isinstance(value, (Numeric, IntTuple)) or _bound(value).is_static())


def _stop_flag(body: Any, name: str | None) -> Slot:
    if name is not None:
        return variables_of(body)[name]
    never = variable("$stop")
    never.set(False)
    return never


def _counter_type(bounds: Sequence[Any], given: Sequence[Any]) -> Any:
    """32 bits, unless a bound needs more. An `index` says nothing about its range, and counts as 32 bits."""
    for bound, original in zip(bounds, given, strict=True):
        if not -(2**31) <= bound.value < 2**31 if bound.is_static() else bound.width > 32 and type(bound) is not Index:
            return Int64
        if getattr(original, "signed", None) is False and bound.width == 32 and not bound.is_static():
            return Int64
    return Int32


@dataclass(frozen=True)
class Flow:
    """The object that rewritten code knows as `$flow`."""

    # In a kernel or a launcher every `range` and `while` is a run-time loop; in a plain function, only if it must be.
    eager: bool
    callee: Callable[[Any], Any]

    truth, negate, surely = staticmethod(truth), staticmethod(negate), staticmethod(surely)
    branch, choose, unrolled = staticmethod(branch), staticmethod(choose), staticmethod(unrolled)
    both, either, compare = staticmethod(both), staticmethod(either), staticmethod(compare)
    initial_state, next_state = staticmethod(initial_state), staticmethod(next_state)
    final_state = staticmethod(final_state)

    def repeat(self, test: Thunk, body: Any, names: Sequence[Any], stop: str | None, is_constant: bool) -> None:
        """A `while` loop."""
        stopped, going = _stop_flag(body, stop), variable("$go")

        def goes_on() -> Any:
            return both(negate(stopped.get()), lambda: truth(test()))

        condition, passes = truth(goes_on()), 0
        while condition is True and (is_constant or not self.eager):
            check_unrolled(passes := passes + 1)
            body()
            condition = truth(goes_on())
        if condition is False:
            return

        def run() -> None:
            if stop is not None:
                stopped.set(False)
            body()
            going.set(Boolean(goes_on()))

        going.set(Boolean(condition))
        trace_while(run, (body, test), Names(*names), (going,))

    def count(self, function: Any, given: Sequence[Any], body: Any, names: Any, stop: str | None, state: bool) -> None:
        """A `for` loop over `function(*given)`, which is `range` unless the user has another of that name."""
        stopped = _stop_flag(body, stop)
        if function is not range or not (self.eager or state or not all(map(_is_known, given))):
            for item in unrolled(function(*given)):
                branch(stopped.get(), None, lambda: body(item))
                if surely(stopped.get()):
                    break
            return
        if not 1 <= len(given) <= 3:
            raise TypeError(f"range() takes 1 to 3 bounds, not {len(given)}.")
        given = (0, given[0], 1) if len(given) == 1 else (*given, 1)[:3]
        bounds = list(map(_bound, given))
        kind = _counter_type(bounds, given)
        start, end, step = map(kind, bounds)
        if step.is_static() and step.value == 0:
            raise ValueError("the step of range() must not be zero.")

        def visit(counter: Any) -> None:
            body((Index if state else kind)(counter).ir_value().with_signedness(None if state else True))

        if stop is None and step.is_static() and step.value > 0:
            trace_for([each.ir_value() for each in (start, end, step)], visit, body, Names(*names))
            return
        going, counter = variable("$go"), variable("$counter")

        def advance(to: Any) -> None:
            counter.set(to)
            inside = (step > 0).select(to < end, (to > end) & (step < 0))
            going.set(inside & Boolean(negate(stopped.get())))

        def run() -> None:
            now = counter.get()
            stopped.set(False)
            visit(now)
            advance(now + step)

        advance(start)
        trace_while(run, (body,), Names(*names), (going, counter))
