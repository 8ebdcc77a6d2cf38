"""Seeded operands for each operation of the layout algebra."""

import operator
import random
from math import prod

import flydsl.layout as fl
from flydsl.layout import ComposedLayout, CoordSwizzle, Dynamic, Layout, Swizzle, Tile
from flydsl.layout.integers import div, mod


class PlainArithmetic:
    """Computes "run-time" integers at once, so that a test can read what a kernel would get."""

    def apply(self, op, width, *operands):
        function = {
            "add": operator.add,
            "sub": operator.sub,
            "mul": operator.mul,
            "min": min,
            "and": operator.and_,
            "xor": operator.xor,
            "shl": operator.lshift,
            "shr": operator.rshift,
            "div": div,
            "mod": mod,
            "lt": operator.lt,
            "eq": operator.eq,
        }[op]
        result = int(function(*(x.value if isinstance(x, Dynamic) else x for x in operands)))
        assert -(2 ** (width - 1)) <= result < 2 ** (width - 1)
        return result


def run_time(value, width=32, divisor=1):
    return Dynamic(value, width, divisor, PlainArithmetic())


def map_integers(function, value):
    """Replace each integer inside any value of the algebra."""
    if isinstance(value, (tuple, list)):
        return type(value)(map_integers(function, part) for part in value)
    if isinstance(value, Layout):
        return Layout(*map_integers(function, (value.shape, value.stride)))
    if isinstance(value, ComposedLayout):
        return ComposedLayout(*map_integers(function, (value.inner, value.offset, value.outer)))
    if isinstance(value, Tile):
        return Tile(map_integers(function, value.modes))
    if isinstance(value, fl.Basis):
        return fl.Basis(function(value.value), value.modes)
    return function(value) if isinstance(value, (int, Dynamic)) else value


def known(value):
    """Replace each run-time integer with its value, which must be the multiple that it claims to be."""

    def read(x):
        if isinstance(x, Dynamic):
            assert x.value % x.divisor == 0, f"{x.value} is no multiple of {x.divisor}"
            return x.value
        return x

    return map_integers(read, value)


class Operands(random.Random):
    """Draws operands. With `dynamic`, some of the entries that may be run-time values are."""

    def __init__(self, seed, dynamic):
        super().__init__(seed)
        self.dynamic = dynamic

    def hide(self, value, share=0.3, keep=(0,)):
        """Turn some integers into run-time values. A run-time stride is never 0, so those in `keep` stay known."""

        def maybe(x):
            if not self.dynamic or x in keep or self.random() >= share:
                return x
            return run_time(x, self.choice((32, 32, 32, 64)), self.choice([d for d in (1, 1, 2, 4) if x % d == 0]))

        return map_integers(maybe, value)

    def shape(self, rank=None, extents=(1, 2, 2, 2, 3, 4, 4, 6, 8), limit=512):
        def mode(depth):
            if self.random() >= 0.3 / depth or depth > 2:
                return self.choice(extents)
            return tuple(mode(depth + 1) for _ in range(self.choice((1, 2, 2, 2, 3))))

        while True:
            count = rank or self.choice((0, 1, 2, 2, 2, 3, 3))
            shape = tuple(mode(1) for _ in range(count)) if count else self.choice(extents)
            if fl.size(shape) <= limit:
                return shape

    def strided(self, shape, gaps=(1,)):
        """Lay a shape out in a random order, with no overlap."""
        extents = fl.flatten(shape)
        strides, step = [0] * len(extents), 1
        order = list(range(len(extents)))
        if self.random() < 0.7:
            self.shuffle(order)
        for i in order:
            strides[i] = step * self.choice(gaps)
            step = strides[i] * extents[i]
        return Layout(shape, fl.unflatten(strides, shape))

    def compact(self, **shape):
        return self.strided(self.shape(**shape))

    def injective(self, **shape):
        return self.strided(self.shape(**shape), gaps=(1, 1, 1, 2, 3))

    def plain(self, **shape):
        layout = self.injective(**shape)
        if self.random() < 0.7:
            return layout
        strides = fl.map_leaves(lambda step: self.choice((step, step, 0, 1, 5, 7, 16)), layout.stride)
        return Layout(layout.shape, strides)

    def swizzle(self):
        mask = self.randint(0, 3)
        return Swizzle(mask, self.randint(0, 3), mask + self.randint(0, 2))

    def layout(self, **shape):
        """Draw a plain, a coordinate or a composed layout."""
        plain, kind = self.plain(**shape), self.random()
        if kind < 0.1:
            return fl.make_identity_layout(plain.shape)
        return ComposedLayout(self.swizzle(), self.choice((0, 0, 8)), plain) if kind > 0.88 else plain

    def profile(self, shape, leaf):
        """Nest as `shape` does, perhaps stopping early, with `leaf(part)` for each part."""
        if isinstance(shape, tuple) and self.random() < 0.8:
            return tuple(self.profile(mode, leaf) for mode in shape)
        return leaf(shape)

    def coord(self, shape, marks=0.0):
        return self.profile(shape, lambda part: None if self.random() < marks else self.randrange(fl.size(part)))

    def factors(self, shape):
        """Split the leaves of a shape into the (extent, step) of finer digits of its 1-D coordinate."""
        digits, step = [], 1
        for extent in fl.flatten(shape):
            low = self.choice([d for d in range(1, extent + 1) if extent % d == 0])
            for part in (low, extent // low):
                digits += [(part, step)] * (part > 1)
                step *= part
        return digits

    def sublayout(self, shape):
        """Draw a layout of 1-D coordinates of `shape`. Most divide it evenly."""
        digits = self.factors(shape)
        if not self.dynamic and self.random() < 0.1:  # with run-time entries, nothing can check that it divides
            return self.injective(limit=8)
        if not digits:
            return Layout(1, 1)
        if self.random() < 0.4:
            first, last = sorted(self.choices(range(len(digits)), k=2))
            return Layout(prod(extent for extent, _ in digits[first : last + 1]), digits[first][1])
        extents, steps = zip(*self.sample(digits, self.randint(1, min(4, len(digits)))), strict=True)
        if len(extents) > 2 and self.random() < 0.5:
            return Layout((extents[:2], *extents[2:]), (steps[:2], *steps[2:]))
        return Layout(extents, steps)

    def extent(self, shape):
        digits = self.factors(shape)
        return prod(extent for extent, _ in digits[: self.randint(0, len(digits))])

    def tiler(self, shape):
        def entry(mode):
            kind = self.random()
            if kind < 0.2 and isinstance(mode, tuple):
                return tuple(map(self.extent, mode))
            return self.extent(mode) if kind < 0.65 else self.sublayout(mode) if kind < 0.93 else None

        if not isinstance(shape, tuple) or self.random() < 0.4:
            return self.sublayout(shape)
        return Tile(tuple(map(entry, shape[: self.choice((len(shape), self.randint(1, len(shape))))])))

    def like(self, shape, low=1):
        return fl.map_leaves(lambda _: self.randint(low, 9), shape)

    def span(self, value):
        begin = self.randrange(fl.rank(value))
        return begin, self.randint(begin + 1, fl.rank(value))

    def modal(self):
        return self.layout(rank=self.randint(1, 4)) if self.random() < 0.6 else self.shape(rank=self.randint(1, 4))


def _one(draw):
    return lambda r: (r.hide(draw(r)),)


def _pair(r):
    shape = r.shape()
    return r.hide((r.like(shape, 0), r.like(shape)))


def _near(r):
    shape = r.shape()
    return r.hide((shape, fl.map_leaves(lambda n: n + r.choice((0, 0, 0, 1, 1)), shape)))


def _shape_and_divisor(r):
    shape = r.shape()
    return r.hide((shape, r.profile(shape, r.extent)))


def _shape_and_profile(r):
    shape = r.shape()
    return r.hide(shape), r.profile(shape, lambda _: 1)


def _ordered(r):
    shape = r.shape()
    return r.hide(shape), r.profile(shape, lambda _: r.randrange(5))


def _coord_and_layout(r):
    layout = r.layout()
    return r.hide((r.coord(layout.shape), layout))


def _coord_swizzled(r):
    layout = fl.make_identity_layout((8, 32))
    swizzle = CoordSwizzle(r.randint(1, 2), r.randint(0, 1), (0,), r.randint(0, 3), (1,))
    return r.hide(r.coord(layout.shape)), ComposedLayout(swizzle, (0, 0), layout)


def _index_and_layout(r):
    layout = r.compact()
    return r.hide((r.randrange(fl.size(layout)), layout))


def _sliced(draw):
    def operands(r):
        source = draw(r)
        return r.hide((source, r.coord(getattr(source, "shape", source), marks=0.5)))

    return operands


def _tiled(r):
    layout = r.layout()
    return r.hide(layout), r.hide(r.tiler(layout.shape), 0.1)


def _repeated(r):
    return r.hide(r.injective(limit=24), 0.1), r.hide(r.injective(limit=24), 0.2)


def _coalesced(r):
    layout = r.layout()
    return r.hide(layout), r.choice((None, r.profile(layout.shape, lambda _: 1)))


def _complemented(r):
    layout = r.injective(limit=64) if r.dynamic else r.plain(limit=64)
    return r.hide(layout, 0.15), r.hide(r.choice((None, fl.cosize(layout) * r.randint(1, 4), 96)))


def _tiled_to_shape(r):
    block = r.compact(rank=r.randint(1, 2), limit=32)
    shape = (*(n * r.randint(1, 3) for n in fl.int_tuple_product_each(block.shape)), *r.choice(((), (2,))))
    block = ComposedLayout(r.swizzle(), 0, block) if r.random() < 0.3 else block
    return block, r.hide(shape), tuple(r.sample(range(len(shape)), len(shape)))


def _recast(r):
    layout = r.strided(r.shape(extents=(4, 4, 8, 16), limit=1024), gaps=(1, 1, 1, 1, 2))
    layout = r.hide(layout, 0.2, keep=(1,))
    if r.random() < 0.2:
        layout = ComposedLayout(Swizzle(2, 3, 3), r.choice((0, 16)), layout)
    return layout, r.choice((8, 16, 32)), r.choice((8, 16, 32))


def _spanned(r):
    value = r.modal()
    return r.hide(value), *r.span(value)


def _selected(r):
    value = r.modal()
    return r.hide(value), r.choices(range(fl.rank(value)), k=r.randint(1, 3))


def _path(r):
    value = r.modal()
    part, path = getattr(value, "shape", value), []
    while isinstance(part, tuple) and (not path or r.random() < 0.7):
        path.append(r.randrange(len(part)))
        part = part[path[-1]]
    return r.hide(value), path


def _extended(r):
    base, elem = (r.layout(), r.plain(limit=8)) if r.random() < 0.6 else (r.shape(), r.shape())
    return *r.hide((base, elem)), r.choice((None, fl.rank(base) + r.randint(0, 2)))


def _composed(r):
    return r.choice((r.swizzle(), r.plain())), r.hide(r.randrange(9)), r.hide(r.layout())


def _each(names, operands):
    return dict.fromkeys(names.split(), operands)


# For each function of `flydsl.layout`, what draws its arguments.
OPERANDS = {
    **_each("int_tuple_add int_tuple_sub int_tuple_mul int_tuple_div int_tuple_mod", _pair),
    **_each("elem_less equal", _near),
    **_each("ceil_div shape_div", _shape_and_divisor),
    **_each("int_tuple_product int_tuple_product_each make_identity_layout get_leaves", _one(Operands.shape)),
    "int_tuple_product_like": _shape_and_profile,
    "has_none": _one(lambda r: r.coord(r.shape(), marks=0.3)),
    "get_scalar": _one(lambda r: r.randrange(99)),
    **_each("rank depth size", _one(Operands.modal)),
    **_each("get_shape coshape cosize coprofile", _one(Operands.layout)),
    **_each("get_stride make_layout_like", _one(Operands.plain)),
    "make_fragment_layout_like": lambda r: (r.plain(),),
    **_each("make_shape make_stride make_coord", lambda r: r.shape(rank=r.randint(1, 3))),
    "make_int_tuple": _one(Operands.shape),
    "make_tile": lambda r: tuple(r.choice((r.randint(1, 8), r.plain(), None)) for _ in range(r.randint(1, 3))),
    "make_layout": _pair,
    "make_ordered_layout": _ordered,
    "make_composed_layout": _composed,
    **_each("composed_get_inner composed_get_offset composed_get_outer", lambda r: (ComposedLayout(*_composed(r)),)),
    "crd2idx": lambda r: _coord_and_layout(r) if r.random() < 0.9 else _coord_swizzled(r),
    **_each("idx2crd get_flat_coord get_1d_coord", _index_and_layout),
    **_each("slice dice", _sliced(Operands.modal)),
    "slice_and_offset": _sliced(Operands.layout),
    **_each("take group", _spanned),
    "select": _selected,
    "get_": _path,
    **_each("append prepend", _extended),
    "coalesce": _coalesced,
    "complement": _complemented,
    **_each("right_inverse left_inverse", lambda r: (r.hide(r.plain(), 0.15),)),
    **_each("composition logical_divide zipped_divide tiled_divide flat_divide", _tiled),
    **_each("logical_product zipped_product tiled_product flat_product blocked_product raked_product", _repeated),
    "tile_to_shape": _tiled_to_shape,
    "recast_layout": _recast,
    "make_layout_tv": lambda r: (r.compact(rank=2, limit=64), r.compact(rank=2, limit=16)),
}


def call(name, operands):
    """Apply an operation, and return its results as a tuple, or `None` if it refuses."""
    try:
        if name in ("append", "prepend"):
            return (getattr(fl, name)(*operands[:2], n=operands[2]),)
        result = getattr(fl, name)(*operands)
    except fl.LayoutError:
        return None
    return result if name in ("slice_and_offset", "make_layout_tv", "get_leaves") else (result,)


def draw(name, count, dynamic):
    """Return `count` argument tuples for an operation, the same ones on every run."""
    source = Operands(f"{name} {dynamic}", dynamic)
    return [OPERANDS[name](source) for _ in range(count)]
