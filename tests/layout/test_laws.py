"""Each operation satisfies its law on generated operands, whether their entries are known or computed at run time."""

import pytest

import flydsl.layout as fl
from flydsl.layout import ComposedLayout, Layout, Swizzle
from support.layouts.generate import OPERANDS, Operands, call, draw, known, run_time
from support.layouts.laws import LAWS, at, holds, image, point, table

COUNT = 60


@pytest.mark.parametrize("dynamic", [False, True], ids=["known", "run-time"])
@pytest.mark.parametrize("name", LAWS)
def test_law(name, dynamic):
    accepted = 0
    for operands in draw(name, COUNT, dynamic):
        results, values = call(name, operands), known(operands)
        # Run-time entries cannot be checked, so the law is owed only where the same values are accepted when known.
        if results is not None and call(name, values) is not None:
            assert holds(name, known(results), values), f"{name}{operands} gave {results} for {values}"
            accepted += 1
    assert accepted >= COUNT // 2


@pytest.mark.parametrize("name", sorted(OPERANDS.keys() - LAWS.keys()))
def test_run_time_entries_give_what_known_ones_do(name):
    for operands in draw(name, COUNT, dynamic=True):
        results = call(name, operands)
        assert results is not None, f"{name}{operands}"
        assert known(results) == call(name, known(operands)), f"{name}{operands}"


def test_the_laws_reject_wrong_results():
    a, b = Layout((4, 8), (8, 1)), Layout((2, 4), (1, 2))
    for name, operands in {
        "coalesce": (a, None),
        "complement": (Layout(4, 2), 24),
        "composition": (a, b),
        "logical_divide": (a, b),
        "zipped_divide": (a, (2, 4)),
        "logical_product": (a, b),
        "raked_product": (a, b),
        "left_inverse": (a,),
        "right_inverse": (a,),
        "recast_layout": (a, 16, 32),
    }.items():
        (result,) = call(name, operands)
        first, *others = fl.flatten(result.stride)
        assert holds(name, (result,), operands)
        assert not holds(name, (Layout(result.shape, fl.unflatten([first + 1, *others], result.shape)),), operands), (
            name
        )


@pytest.mark.parametrize("kind", ["divide", "product"])
def test_the_arrangements_hold_the_same_modes(kind):
    for operands in draw(f"zipped_{kind}", COUNT, dynamic=False):
        if zipped := call(f"zipped_{kind}", operands):
            logical, tiled, flat = (call(f"{how}_{kind}", operands)[0] for how in ("logical", "tiled", "flat"))
            assert table(zipped[0]) == table(tiled) == table(flat)
            assert sorted(image(logical)) == sorted(image(flat))


def test_composition_is_associative():
    r, checked = Operands("associative", dynamic=False), 0
    for _ in range(COUNT):
        a = r.plain()
        b = r.sublayout(a.shape)
        c = r.sublayout(b.shape)
        ab, bc = call("composition", (a, b)), call("composition", (b, c))
        left, right = ab and call("composition", (*ab, c)), bc and call("composition", (a, *bc))
        if left and right and fl.cosize(c) <= fl.size(b) and fl.cosize(b) <= fl.size(a):
            assert image(*left) == image(*right)
            checked += 1
    assert checked >= COUNT // 2


def test_a_compact_layout_has_a_whole_inverse():
    r = Operands("inverse", dynamic=False)
    for _ in range(COUNT):
        layout = r.compact()
        assert image(fl.right_inverse(layout)) == image(fl.left_inverse(layout))
        assert [at(fl.right_inverse(layout), index) for index in image(layout)] == list(range(fl.size(layout)))


@pytest.mark.parametrize("invert", [fl.left_inverse, fl.right_inverse])
def test_a_swizzled_layout_has_an_inverse(invert):
    layout = ComposedLayout(Swizzle(2, 2, 3), 0, Layout((8, 32), (32, 1)))
    assert [at(invert(layout), index) for index in image(layout)] == list(range(256))


def test_a_swizzle_permutes_each_period_and_undoes_itself():
    r = Operands("swizzle", dynamic=False)
    for _ in range(20):
        swizzle = r.swizzle()
        swizzle = Swizzle(swizzle.mask, swizzle.base, swizzle.shift * r.choice((1, -1)))
        period = range(swizzle.period, 2 * swizzle.period)
        assert sorted(map(swizzle, period)) == list(period)
        for index in r.choices(period, k=20):
            assert swizzle(swizzle(index)) == index
            assert known(swizzle(run_time(5) + (index - 5))) == swizzle(index)


def test_every_value_reads_back_from_its_text():
    r = Operands("text", dynamic=True)
    for _ in range(COUNT):
        layout = r.layout()
        for value in (layout, layout.shape, r.tiler(layout.shape), r.coord(layout.shape, marks=0.3), r.swizzle()):
            assert fl.parse(fl.format_int_tuple(value)) == value
            text = fl.format_int_tuple(r.hide(value))
            assert fl.format_int_tuple(fl.parse(text, lambda *facts: run_time(None, *facts))) == text


def test_a_run_time_result_is_never_remembered():
    layout, index = Layout((4, 8), (8, 1)), run_time(14)
    first, second = fl.crd2idx(index, layout), fl.crd2idx(index, layout)
    assert first is not second
    assert point(known(first)) == point(19)
    assert fl.logical_divide(layout, (2, 4)) is fl.logical_divide(Layout((4, 8), (8, 1)), (2, 4))
