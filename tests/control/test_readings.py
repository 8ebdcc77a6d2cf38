"""A `range` inside a loop over a sequence, and a loop with `init=`: upstream's programs and Python's both compile."""

import itertools
from types import SimpleNamespace

import numpy as np
import pytest

import flydsl.compiler as flyc
import flydsl.expr as fx
from support import lanes

EACH = range(lanes.THREADS)


def grows_a_list(i):
    terms = []
    for place, base in enumerate((10, 20)):
        for _ in fx.range_constexpr(2):
            for k in range(place, 3):
                terms.append(i * base + {0: 1, 1: 2, 2: 4}[k])
    return sum(terms) + len(terms)


def counts_as_python_does(i):
    for base in [0]:

        def inner():
            total = base
            for k in range(3, -4, -2):
                total = total * 7 + k % 4
            return total

        result = inner()
    return result + i


def leaves_early(i):
    total = 0
    for base in (1, 2):
        for k in range(6):
            if k > i:
                break
            total += base * "abcdef".index("fedcba"[k])
    return total


def has_a_run_time_bound(i):
    total = 0
    for base in (1, 2):
        for k in range(i):
            total += base * k
    return total


@pytest.mark.parametrize("body", [grows_a_list, counts_as_python_does, leaves_early, has_a_run_time_bound])
def test_a_range_in_a_loop_over_a_sequence(run, body):
    lanes.assert_like_python(run, body)


def test_a_body_that_needs_a_number_of_the_language_gets_one(run):
    @flyc.jit
    def body(i):
        total = fx.Int32(0)
        for base in (1, 2):
            for k in range(3):
                total += (k < 2).select(base, i)
        return total

    assert lanes.results(run, body) == [6 + 2 * i for i in EACH]


def test_a_long_range_stays_on_the_device():
    @flyc.jit
    def body(i):
        for base in (1, 2):
            for k in range(1025):
                i = i * base + k
        return i

    assert lanes.trace(body).source_ir.count("scf.for") == 2


def test_a_known_index_that_is_out_of_range_is_an_error():
    @flyc.jit
    def body(i):
        for base in (1, 2):
            for k in range(3):
                i += base * [1, 2][k]
        return i

    with pytest.raises(IndexError):
        lanes.trace(body)


def test_the_error_is_that_of_the_reading_that_got_furthest():
    @flyc.jit
    def body(i):
        terms = []
        for base in (1, 2):
            for k in range(3):
                terms.append(base * k)
        return terms.total

    with pytest.raises(AttributeError, match="total"):
        lanes.trace(body)


def test_a_stage_stays_known(run):
    @flyc.jit
    def body(i):
        steps, stage, notes = [lambda x: x + 1, lambda x: 2 * x], 0, []
        for _, (total,) in range(0, i, 1, init=[fx.Int32(0)]):
            for _ in fx.range_constexpr(2):
                total = steps[stage](total)
                stage ^= 1
                notes.append(stage)
            result = yield [total]
        return steps[stage](result) + 1000 * len(notes)

    with pytest.warns(UserWarning, match="every pass starts with `notes` as it was, whatever"):
        assert lanes.results(run, body) == [2 ** (i + 1) - 1 + 2000 for i in EACH]


def test_a_number_that_indexes_a_list_starts_each_pass_as_it_was(run):
    @flyc.jit
    def body(i):
        gains, side = [1, 10], 0
        for _, (total,) in range(0, 20, i + 1, init=[fx.Int32(0)]):
            total += gains[side]
            side ^= 1
            result = yield [total]
        return result + 100 * gains[side]

    with pytest.warns(UserWarning, match="every pass starts with `side` = 0"):
        assert lanes.results(run, body) == [len(range(0, 20, i + 1)) + 1000 for i in EACH]


def test_a_stage_that_the_last_pass_leaves_toggled(run):
    @flyc.jit
    def body(i):
        gains, side = {0: 1, 1: 10}, 0
        for step, (total,) in range(0, i, 2, init=[fx.Int32(0)]):
            total += gains[side]
            side ^= 1
            if step + 1 < i:
                total = fx.Int32(total * gains[side]) // 10 + 10
                side ^= 1
            result = yield [total]
        return result

    with pytest.warns(UserWarning, match="every pass starts with `side` = 0"):
        assert lanes.results(run, body) == [11 * (i // 2) + i % 2 for i in EACH]


def test_a_number_that_becomes_data_warns_if_it_is_not_carried():
    @flyc.jit
    def body(i):
        place = 0
        for _, (total,) in range(0, i, 1, init=[i]):
            result = yield [total + (1, 10)[place]]
            place = total & 1
        return result

    with pytest.warns(UserWarning, match="every pass starts with `place` = 0"):
        lanes.trace(body)


def follows_a_condition(i):
    state = 0
    for k, (total,) in range(0, i, 1, init=[i]):
        result = yield [total + (1, 10)[state]]
        state = 1 if k % 3 == 0 else 0
    return result


def slips_in_type(i):
    x = fx.Int32(0)
    for _, (total,) in range(0, i, 1, init=[fx.Float32(0)]):
        result = yield [total + x]
        x += 0.5
    return result


def keeps_a_log(i):
    log, offset = [], i
    for _, (total,) in range(0, i, 1, init=[i]):
        offset += 2
        log.append(offset)
        result = yield [total + offset]
    return result


def takes_from_an_iterator(i):
    numbers = itertools.count()
    for _, (total,) in range(0, i, 1, init=[i]):
        result = yield [total + next(numbers)]
    return result


def swaps_functions(i):
    first, second = abs, fx.Int32
    for _, (total,) in range(0, i, 1, init=[i]):
        result = yield [first(total)]
        first, second = second, first
    return result


def toggles_in_a_helper(i):
    side = 0

    def gain():
        nonlocal side
        side ^= 1
        return {0: 1, 1: 10}[side]

    for _, (total,) in range(0, i, 1, init=[i]):
        result = yield [total + gain()]
    return result


@pytest.mark.parametrize(
    ("body", "words"),
    [
        (follows_a_condition, "`state` = 0, .* would index a list"),
        (slips_in_type, "`x` as it was, .* TypeError at line [1-9].*Int32.*Float32"),
        (keeps_a_log, "`offset` as it was, `log` as it was, .* the list `log` has 0 elements"),
        (takes_from_an_iterator, "`numbers` as it was"),
        (swaps_functions, "`first` as it was"),
        (toggles_in_a_helper, "`side` = 0"),
    ],
)
def test_no_change_is_dropped_in_silence(body, words):
    with pytest.warns(UserWarning, match=words):
        lanes.trace(flyc.jit(body))


def test_a_reading_that_is_given_up_does_not_warn(run):
    @flyc.jit
    def body(i):
        count = 0
        for _, (total,) in range(0, i, 1, init=[i]):
            count += 1
            result = yield [total + 1]
        return result + count + (3, 5)[i & 1]

    assert lanes.results(run, body) == [3 * i + (3, 5)[i & 1] for i in EACH]


def test_a_reading_that_is_given_up_hides_no_error():
    @flyc.jit
    def body(i):
        count = 0
        for _, (total,) in range(0, i, 1, init=[i]):
            count += 2
            result = yield [total + count]
        return result.misspelt

    with pytest.raises(AttributeError, match="misspelt"):
        lanes.trace(body)


@pytest.mark.parametrize("make", [list, fx.Int32x4])
def test_an_index_may_be_out_of_range_in_a_pass_that_never_runs(run, make):
    @flyc.jit
    def body(i):
        gains, total = make([1, 2, 3, 4]), 0
        for base in (1, 2):
            for k in range(8):
                if k < i & 3:
                    total += base * gains[k]
        return total

    with pytest.warns(UserWarning, match="runs on the device.*IndexError at line [1-9]"):
        assert lanes.results(run, body) == [3 * sum(range((i & 3) + 1)) for i in EACH]


def test_a_division_by_zero_does_not_move_to_the_device_in_silence():
    @flyc.jit
    def body(i):
        for base in (1, 2):
            for k in range(3):
                i += base // (k - 1)
        return i

    with pytest.warns(UserWarning, match="runs on the device.*ZeroDivisionError"):
        lanes.trace(body)


def test_each_kernel_has_its_own_reading(run):
    @flyc.kernel
    def staged(out: fx.Tensor, n: fx.Int32):
        pipeline = SimpleNamespace(stage=0)
        for _, (total,) in range(0, n, 1, init=[fx.Int32(0)]):
            result = yield [total + (1, 10)[pipeline.stage]]
            pipeline.stage ^= 1
        out[0] = result

    @flyc.kernel
    def counting(out: fx.Tensor, n: fx.Int32):
        count = 0
        for _, (total,) in range(0, n, 1, init=[fx.Int32(0)]):
            count = count + 1
            result = yield [total + count]
        out[1] = result

    @flyc.jit
    def launch(out: fx.Tensor, n: fx.Int32):
        counting(out, n).launch(grid=1, block=1)
        staged(out, n).launch(grid=1, block=1)

    with pytest.warns(UserWarning, match="every pass starts with `pipeline.stage` = 0"):
        run(launch, out := np.zeros(2, np.int32), 4)
    assert out.tolist() == [4, 10]


def test_other_variables_are_carried_where_that_compiles(run):
    @flyc.jit
    def body(i):
        count, offset = 0, i
        for k, (total,) in range(0, i, 1, init=[fx.Int32(0)]):
            count += 1
            offset += 2
            result = yield [total + count * offset + (3, 5)[k & 1]]
        return result + count

    expected = [i + sum((k + 1) * (i + 2 * k + 2) + (3, 5)[k & 1] for k in range(i)) for i in EACH]
    assert lanes.results(run, body) == expected


def test_what_a_loop_does_not_carry_cannot_be_read_after_it():
    @flyc.jit
    def body(i):
        names, side, last = {0: 1, 1: 2}, 0, i
        for _, (total,) in range(0, i, 1, init=[fx.Int32(0)]):
            last = total + names[int(side)]
            side = side ^ 1 ^ 1
            result = yield [last]
        return result + last

    with pytest.raises(NameError, match="`last` is computed in a loop whose `init` does not hold it"):
        lanes.trace(body)


def test_a_kernel_may_need_the_launchers_second_reading(run):
    @flyc.kernel
    def kernel(out: fx.Tensor, places, is_misspelt: fx.Constexpr):
        out[places[0]] = (places[0] < 2).select(10, 20)
        if is_misspelt:
            out.misspelt()

    @flyc.jit
    def launch(out: fx.Tensor, is_misspelt: fx.Constexpr):
        for start in (0, 2):
            for k in range(2):
                kernel(out, (start + k,), is_misspelt).launch(grid=1, block=1)

    run(launch, out := np.zeros(4, np.int32), False)
    assert out.tolist() == [10, 10, 20, 20]
    with pytest.raises(AttributeError, match="misspelt"):
        run(launch, out, True)


def test_a_launchers_loop(run):
    @flyc.kernel
    def kernel(out: fx.Tensor, place: fx.Constexpr):
        out[place] = place + 1

    @flyc.jit
    def launch(out: fx.Tensor):
        for start in (0, 2):
            for k in range(2):
                kernel(out, start + k).launch(grid=1, block=1)

    out = np.zeros(4, np.int32)
    run(launch, out)
    assert out.tolist() == [1, 2, 3, 4]
