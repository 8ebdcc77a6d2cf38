"""What Python would answer from a value's identity, class or hash: truth, `is`, `in`, `isinstance` and the like."""

from __future__ import annotations

import functools
import operator
from collections import UserDict, deque
from collections.abc import Callable, Container, Iterable, Iterator, MappingView
from types import MappingProxyType
from typing import NoReturn, TypeVar, cast

from flydsl._mlir import ir
from flydsl.compiler.control.kinds import with_sources
from flydsl.compiler.control.limits import check_unrolled
from flydsl.compiler.control.paths import PATHS
from flydsl.expr._layouts import IntTuple
from flydsl.expr.values.arith_value import ArithValue
from flydsl.expr.values.lost import Lost
from flydsl.expr.values.numeric import Boolean, Int64, Int128, Numeric, as_numeric, scalar_dtype
from flydsl.expr.values.objects import Attributes, is_record
from flydsl.expr.values.vector import Vector, as_vector
from flydsl.trace.hashing import UNHASHABLE
from flydsl.trace.state import refusal

Truth = bool | Boolean
_T = TypeVar("_T")

SPENT = (
    "how far this iterator has got depends on a run-time value, by which a loop or `in` has left it. Make a list of "
    "its items, and keep an index."
)
_PLAIN = frozenset((int, bool, str, tuple, range))
_CONSTANTS = frozenset((int, bool, str, type(None)))
_LONGEST_LISTED = 16  # a longer range is searched by arithmetic


def certain(value: _T) -> _T:
    """Refuse an iterator whose position, or a dict whose keys, are those of only some paths."""
    if (paths := PATHS.get()) and paths.doubtful:
        for each in with_sources(value):
            if id(each) in paths.doubtful:
                raise refusal(TypeError(paths.doubtful[id(each)][1]))
    return value


def whole(value: _T) -> _T:
    """Refuse a container whose size or keys differ between the paths that led here."""
    if type(value) not in _PLAIN and (paths := PATHS.get()) and (paths.damage or paths.doubtful):
        certain(value)
        holder = getattr(value, "mapping", None) if isinstance(value, MappingView) else value
        if isinstance(holder, (list, deque, dict, UserDict, MappingProxyType)):
            for part in holder if isinstance(holder, (list, deque)) else holder.values():
                present(part)
    return value


def in_order(value: _T) -> _T:
    """As `whole`, for what goes through a container."""
    if isinstance(value, dict) and (paths := PATHS.get()) and id(value) in paths.aliases.joined.unordered:
        message = "the order of this dict's keys depends on a run-time branch or loop. Go through `sorted(...)` of it."
        raise refusal(TypeError(message))
    return whole(value)


def present(value: _T) -> _T:
    """Refuse what was read from a place that only some paths have, where the program expects an exception."""
    if isinstance(value, Lost) and value.may_be_absent:
        value.refuse()
    return value


def _refuse_mixed(classes: Iterable[type]) -> NoReturn:
    names = " or a ".join(sorted(each.__name__ for each in classes))
    raise refusal(
        TypeError(f"whether this is a {names} depends on a run-time branch or loop. Give it one class on every path.")
    )


def classed(value: _T) -> _T:
    """Refuse a value whose class differs between the paths that led here."""
    if isinstance(value, Lost):
        value.refuse()
    if (paths := PATHS.get()) and (classes := paths.aliases.joined.mixed(value)):
        _refuse_mixed(classes)
    return value


def class_question(function: Callable[..., object], subject: object, asked: type | str, /, *more: object) -> object:
    """`isinstance`, `hasattr` or `getattr`."""
    paths = PATHS.get()
    classes = paths.aliases.joined.mixed(subject) if paths else frozenset()
    if len({hasattr(each, asked) if isinstance(asked, str) else issubclass(each, asked) for each in classes}) > 1:
        _refuse_mixed(classes)
    return function(subject, asked, *more)


def taken_apart(subject: _T, by_class: bool) -> _T:
    """Check the subject of a `match` whose patterns look at its structure, and maybe at classes."""
    paths, parts, seen = PATHS.get(), [cast("object", subject)], set()
    for part in parts if paths and (paths.damage or paths.aliases.joined.has_mixed) else ():
        if by_class or type(part) is Lost:
            classed(part)
        if id(part) not in seen:
            seen.add(id(part))
            if isinstance(part, (list, tuple, deque, dict)):
                parts += part.values() if isinstance(part, dict) else part
            elif by_class and is_record(type(part)):
                parts += Attributes(part).values()
    return subject


def _refuse_identity(value: object) -> NoReturn:
    raise refusal(
        TypeError(
            f"whether these are one {type(value).__name__} depends on a run-time branch or loop. Compare numbers with "
            "`==`; for objects, set a variable on each path, and test that."
        )
    )


def identified(value: _T) -> _T:
    """Refuse an object that may be another one, where Python is about to go by its identity."""
    if (paths := PATHS.get()) and value in paths.aliases:
        paths.aliases.uses += 1
        if paths.aliases.partners(value):
            _refuse_identity(value)
    return value


def hashed(value: _T) -> _T:
    """A member of a set that is written out."""
    if PATHS.get() and any(isinstance(each, ArithValue) for each in numbers_in(value)):
        raise refusal(TypeError(UNHASHABLE))
    return identified(value)


def truth(value: object) -> Truth:
    """A Python bool if the value is known, else a run-time `Boolean`."""
    if value is True or value is False:
        return value
    if isinstance(value, IntTuple) and value.is_leaf:
        value = value.__scalar__()
    if isinstance(value, ir.Value):
        if (vector := as_vector(value)) is not None:
            raise TypeError(f"{vector} has a truth in each lane. Use .select(a, b), `&` and `|`, or reduce it first.")
        return Boolean(value) if isinstance(value, ArithValue) else True
    return Boolean(value) if isinstance(value, Numeric) and not value.is_static() else bool(whole(value))


def negate(value: object) -> Truth:
    condition = truth(value)
    return not condition if isinstance(condition, bool) else ~condition


def _ask_if_boolean(a: object, b: object) -> None:
    for one, other in ((a, b), (b, a)):
        if _is_boolean(other) and (paths := PATHS.get()):
            paths.aliases.joined.ask_if_boolean(one)


def same_object(a: object, b: object) -> bool:
    """Python's `is`, where that has one answer on all paths."""
    for each in (a, b):
        if type(each) is Lost:
            each.refuse()
    if a is b or a is None or b is None or (paths := PATHS.get()) is None:
        return a is b
    _ask_if_boolean(a, b)
    aliases = paths.aliases
    aliases.uses += a in aliases or b in aliases
    if aliases.are_partners(a, b) or aliases.joined.may_be(a, b) or aliases.joined.may_be(b, a):
        _refuse_identity(a)
    return False


def same(a: object, b: object) -> Truth:
    """`is`. Python has only two Booleans, so their identity is their value."""
    if a is not b and all(_is_boolean(each) for each in (a, b)):
        _ask_if_boolean(a, b)
        known, other = (a, b) if type(a) is bool else (b, a)
        return (truth if known else negate)(other) if type(known) is bool else truth(a == b)
    return same_object(a, b)


def _is_boolean(value: object) -> bool:
    return isinstance(value, (bool, Boolean)) or (isinstance(value, ArithValue) and scalar_dtype(value) is Boolean)


def equals_by_identity(value: object) -> bool:
    method: object = type(value).__eq__
    return method is object.__eq__


def equals(a: object, b: object) -> object:
    """`==`, which is `is` for a class that does not define it."""
    return same_object(a, b) if equals_by_identity(a) and equals_by_identity(b) else whole(a) == whole(b)


def differs(a: object, b: object) -> object:
    return not same_object(a, b) if equals_by_identity(a) and equals_by_identity(b) else whole(a) != whole(b)


def numbers_in(value: object) -> list[Numeric | ArithValue]:
    """The numbers of the language in a key."""
    if isinstance(value, (tuple, list)):
        return [number for part in value for number in numbers_in(part)]
    if isinstance(value, IntTuple) and value.is_leaf and not value.is_static:
        return [as_numeric(value.__scalar__())]
    return [value] if isinstance(value, (Numeric, ArithValue)) else []


def _joined(answers: Iterable[Truth], decisive: bool) -> Truth:
    """`any` if `decisive` is True, else `all`."""
    unknown: list[Boolean] = []
    for answer in answers:
        if answer is decisive:
            return decisive
        if not isinstance(answer, bool):
            unknown.append(answer)
            check_unrolled(len(unknown))
    return functools.reduce(operator.or_ if decisive else operator.and_, unknown) if unknown else not decisive


def matches(item: object, member: object) -> Truth:
    """The comparison by which Python searches."""
    item, member = (
        each.__scalar__() if isinstance(each, IntTuple) and numbers_in(each) else each for each in (item, member)
    )
    if item is member:
        return True
    for kind in (tuple, list):
        if isinstance(item, kind) and isinstance(member, kind):
            return len(item) == len(member) and _joined(map(matches, item, member), decisive=False)
    return truth(equals(item, member))


def _in_range(item: object, steps: range) -> Truth:
    low, high = sorted((steps[0], steps[-1]))
    number = as_numeric(item)
    fits = number.width < 64 and low >= -(2**62) and high < 2**62
    wide = number if number.signed and number.width == 32 and low >= 0 and high < 2**31 else None
    wide = (Int64 if fits else Int128)(number) if wide is None else wide
    inside = (wide >= low) & (wide <= high)
    return truth(inside if abs(steps.step) == 1 else inside & ((wide - low) % abs(steps.step) == 0))


def is_searched(item: object, table: object) -> bool:
    """Whether a dict has to be searched key by key. One with run-time keys is a memo table, which means identity."""
    paths = PATHS.get()
    if paths is None or id(table) in paths.tables:
        return False
    if isinstance(item, ir.Value) and any(isinstance(key, ir.Value) for key in cast("Iterable[object]", table)):
        return False
    return bool(numbers_in(item)) or item in paths.aliases


def _are_constants(values: Iterable[object]) -> bool:
    """Whether they are Python's own integers and strings, or tuples of those."""
    return all(type(each) in _CONSTANTS or (isinstance(each, tuple) and _are_constants(each)) for each in values)


def contains(item: object, collection: object) -> Truth:
    paths = PATHS.get()
    is_constant = isinstance(collection, (tuple, list)) and _are_constants((item, *collection))
    if paths is None or is_constant or isinstance(item, Vector):
        return item in cast("Container[object]", collection)
    if type(item) is Lost:
        item.refuse()
    if isinstance(collection, dict) and not is_searched(item, collection):
        present(dict.get(collection, item) if paths.damage else None)
        return item in certain(collection)
    whole(collection)
    is_unknown = bool(numbers_in(item)) or item in paths.aliases
    if is_unknown and hasattr(collection, "__array_interface__") and scalar_dtype(item):
        collection = collection.ravel().tolist()  # type: ignore[attr-defined]
    if isinstance(collection, range) and collection[_LONGEST_LISTED:] and is_unknown:
        dtype = scalar_dtype(item)
        if dtype is not None and dtype.is_integer:
            return _in_range(item, collection)
        check_unrolled(len(collection))
    is_listed = isinstance(collection, (tuple, list, deque))
    has_own_way = isinstance(collection, str) or hasattr(getattr(collection, "__contains__", 0), "__func__")
    if has_own_way or not isinstance(collection, Iterable) or not (is_unknown or is_listed):
        return item in cast("Container[object]", collection)
    if isinstance(collection, Iterator):
        paths.doubtful |= {id(each): (each, SPENT) for each in with_sources(collection) if isinstance(each, Iterator)}
    return _joined((matches(item, member) for member in collection), decisive=True)
