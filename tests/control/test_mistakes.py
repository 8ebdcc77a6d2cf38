"""What control flow cannot do is an exception that names the user's line, the values and the cure."""

import gc
import inspect
import itertools
from collections import namedtuple

import numpy as np
import pytest

import flydsl.compiler as flyc
import flydsl.expr as fx
from flydsl.errors import CompileError
from support import lanes, programs

ESCAPED = None


def one_sided(i):
    if i > 3:
        value = 1
    return value  # here


def only_in_a_loop(i):
    for step in range(i):
        value = step
    return value  # here


def two_types(i):
    value = None
    if i > 3:
        value = i
    return value  # here


def changes_type_in_a_loop(i):
    value = fx.Int32(0)
    for _ in range(i):
        value = fx.Vector.filled(2, value, fx.Int32)  # here
    return 0


def returns_two_types(i):
    if i > 3:  # here
        return i
    return None


def growing_list(i):
    values = []
    for step in range(i):  # here
        values.append(step)


def vector_as_condition(i):
    return 1 if fx.Vector.filled(4, i, fx.Int32) > 2 else 0  # here


def run_time_constant(i):
    if fx.const_expr(i > 3):  # here
        return 1
    return 0


def run_time_index_of_unlike_values(i):
    return [1, 2, "three"][i]  # here


def run_time_index_of_nothing(i):
    return [][i]  # here


def run_time_index_that_is_a_float(i):
    return [1, 2][i * 0.5]  # here


def run_time_slice(i):
    return [1, 2, 3][i:]  # here


def through_a_global(i):
    global ESCAPED  # noqa: PLW0603
    if i > 3:
        ESCAPED = i * i // 3
    return ESCAPED + 1  # here


def wrong_state(i):
    for _, state in range(0, i, 1, init=[0, 1]):
        yield [state[0]]  # here


def bare_result(i):
    for _, state in range(0, i, 1, init=[0]):
        results = yield [state[0] + 1]
    return results[0]  # here


def caught_outside(i):
    try:
        if i > 3:
            raise KeyError(i)  # here
    except KeyError:
        return 1
    return 0


def literal_that_does_not_fit(i):
    return fx.Int8(i) if i > 3 else 200  # here


def zero_step(i):
    for _ in range(0, i, 0):  # here
        pass


def million_fold(i):
    for _ in fx.range_constexpr(1000):
        for _ in fx.range_constexpr(1000):  # here
            i = i * i


def endless(i):
    steps = 0
    while steps >= 0:  # here
        steps += 1


def recursion(i):
    return recursion(i - 1) if i > 0 else 0  # here


class Keep:
    def of(self, value):
        return value


class Double(Keep):
    def of(self, value):
        return 2 * value


def two_classes(i):
    rule = Double() if i & 1 else Keep()  # here
    return rule.of(i)


def two_named_tuples(i):
    size = namedtuple("Size", "rows columns")(1, 2)
    if i & 1:
        size = namedtuple("Turned", "columns rows")(1, 2)
    return size.rows  # here


def two_signs(i):
    value = -i
    if i & 1:
        value = fx.Uint32(i)
    return value  # here


def array_changed_in_a_branch(i):
    scratch = np.zeros(2)
    if i > 3:  # here
        scratch[0] = 1
    return int(scratch[0])


def iterator_advanced_in_a_loop(i):
    tickets, last = iter(range(99)), 0
    for _ in range(i):  # here
        last = next(tickets)
    return last


def key_on_one_path(i):
    table = {}
    if i > 3:
        table["size"] = i
    return table.get("size", 0) + 1  # here


def attribute_of_two_types(i):
    rule = Keep()
    rule.of = 0
    if i > 3:
        rule.of = [i]
    return rule.of + 1  # here


def write_to_one_of_two(i):
    left, right = [0], [0]
    chosen = left if i & 1 else right
    chosen[0] = 5
    return left[0] + 1  # here


def identity_of_a_choice(i):
    left = [0]
    chosen = left if i & 1 else [1]
    return 1 if chosen is left else 0  # here


def one_or_true(i):
    flag = 1 if i & 1 else i > 3
    return 1 if flag is True else 0  # here


def one_in_a_later_pass(i):
    flag, count = i > 3, 0
    for _ in range(i):
        count += flag is True  # here
        flag = 1
    return count


def true_in_a_later_pass(i):
    flag, count = i, 0
    for _ in range(i):
        count += flag is True  # here
        flag = True
    return count


def member_of_a_set(i):
    return len({i, 3})  # here


def key_of_a_dict(i):
    return {1: 2}[i]  # here


def endless_iterator(i):
    for root in itertools.count():  # here
        if root * root > i:
            break
    return root


MISTAKES = [
    (two_classes, TypeError, r"Double.* on one path .*Keep.* on another"),
    (two_named_tuples, TypeError, r"`size` is a Turned of 2 on one path .* a Size of 2 on another"),
    (two_signs, TypeError, r"`value` is Uint32 on one path .* Int32 on another"),
    (array_changed_in_a_branch, TypeError, r"changes `scratch`, a ndarray, which exists only at compile time"),
    (iterator_advanced_in_a_loop, TypeError, r"changes `tickets`, a range_iterator"),
    (key_on_one_path, NameError, r"`table\['size'\]` gets a value on only some paths"),
    (attribute_of_two_types, TypeError, r"`rule.of` is a list of 1 on one path"),
    (write_to_one_of_two, TypeError, r"has another name on only some paths"),
    (identity_of_a_choice, TypeError, r"whether these are one list depends on a run-time branch"),
    (one_or_true, TypeError, r"a Boolean or another number"),
    (one_in_a_later_pass, TypeError, r"a Boolean or another number"),
    (true_in_a_later_pass, TypeError, r"a Boolean or another number"),
    (member_of_a_set, TypeError, r"cannot be a member of a set"),
    (key_of_a_dict, TypeError, r"or the key of a dict"),
    (endless_iterator, CompileError, r"may never end"),
    (one_sided, NameError, r"`value` gets a value on only some paths through this run-time `if`"),
    (only_in_a_loop, NameError, r"Give it a value before the loop"),
    (two_types, TypeError, r"`value` is Int32 on one path .* and None on another"),
    (changes_type_in_a_loop, TypeError, r"holds one number|`value` is Int32 on one path"),
    (returns_two_types, TypeError, r"the returned value is Int32 on one path .* None"),
    (growing_list, TypeError, r"`values` has 0 elements before this run-time loop and 1 inside"),
    (vector_as_condition, TypeError, r"a truth in each lane"),
    (run_time_constant, RuntimeError, r"known only at run time"),
    (run_time_index_of_unlike_values, TypeError, r"must be alike, but one is 1 and another 'three'.*range_constexpr"),
    (run_time_index_of_nothing, IndexError, r"this list is empty"),
    (run_time_index_that_is_a_float, TypeError, r"indexed by integers, not by Float32"),
    (run_time_slice, RuntimeError, r"known only at run time"),
    (through_a_global, CompileError, r"computed inside a run-time `if` or loop"),
    (wrong_state, ValueError, r"carries 2 values.* yields 1"),
    (bare_result, TypeError, r"one value.* bare"),
    (caught_outside, CompileError, r"KeyError leaves a run-time branch"),
    (literal_that_does_not_fit, TypeError, r"Int8 on one path .* 200 on another"),
    (zero_step, ValueError, r"must not be zero"),
    (million_fold, CompileError, r"unroll its body 1000000 times"),
    (endless, CompileError, r"unroll its body"),
    (recursion, CompileError, r"nested more than 100 deep"),
]


@pytest.mark.filterwarnings("ignore:this writes to `ESCAPED`")
@pytest.mark.parametrize(("body", "kind", "message"), MISTAKES, ids=[body.__name__ for body, *_ in MISTAKES])
def test_a_mistake_is_explained_at_its_line(body, kind, message):
    lines, first = inspect.getsourcelines(body)
    line = first + next(index for index, text in enumerate(lines) if text.rstrip().endswith("# here"))
    with pytest.raises(kind, match=message) as caught:
        lanes.trace(body)
    assert f"test_mistakes.py:{line}:" in str(caught.value)


def test_the_next_compile_works_after_a_mistake(run):
    with pytest.raises(NameError):
        lanes.trace(one_sided)
    assert lanes.results(run, lambda i: i) == list(range(lanes.THREADS))


def test_a_function_without_source_says_what_is_missing():
    namespace = {}
    exec("def body(i):\n    return 1 if i > 3 else 0", namespace)
    with pytest.raises(RuntimeError, match="source"):
        lanes.trace(namespace["body"])


def test_the_deepest_nesting_that_is_allowed_works(run):
    chain = "".join(f"    if i == {n}:\n        return {n * n}\n" for n in range(98))
    body = programs.load(f"def body(i):\n{chain}    return -1\n")["body"]
    assert lanes.results(run, body) == [i * i for i in range(lanes.THREADS)]


def test_a_kernel_cannot_capture_a_value_of_its_launcher():
    @flyc.jit
    def launcher(n):
        @flyc.kernel
        def kernel():
            fx.printf("{}", n + 1)

        kernel().launch(grid=1, block=1)

    with pytest.raises(CompileError, match="Pass it to the kernel as an argument"):
        launcher.build(3)


def test_a_value_of_an_earlier_call_is_refused():
    kept = []

    def body(i):
        kept.append(i * i)
        return kept[0] + 1

    lanes.trace(body)
    gc.collect()
    with pytest.raises(CompileError, match="earlier call"):
        lanes.trace(body)
