"""What each operation's result must satisfy. A law takes the result and then the operands, all known, and is a bool.

The laws evaluate layouts by themselves, so they do not rest on the code that they judge.
"""

import operator
from collections import Counter
from math import prod

from flydsl.layout import Basis, ComposedLayout, CoordSwizzle, Layout, Swizzle, Tile


def leaves(value):
    return [leaf for mode in value for leaf in leaves(mode)] if isinstance(value, tuple) else [value]


def modes(value):
    if isinstance(value, ComposedLayout):
        return modes(value.outer)
    if isinstance(value, Layout):
        return list(map(Layout, modes(value.shape), modes(value.stride)))
    return list(value) if isinstance(value, tuple) else [value]


def size(value):
    return prod(leaves(getattr(value, "shape", value)))


def point(value, path=()):
    """Write an index or a coordinate in one way: as its entries that are not 0, by the path to each."""
    if isinstance(value, tuple):
        return {key: n for axis, entry in enumerate(value) for key, n in point(entry, (*path, axis)).items()}
    if isinstance(value, Basis):
        return point(value.value, path + value.modes)
    return {path: value} if value else {}


def plus(*points):
    sums = Counter()
    for term in points:
        sums.update(term)
    return {path: n for path, n in sums.items() if n}


def locate(layout, coord):
    """Return the point to which a layout maps a coordinate. The last leaf of a mode has no bound."""
    if isinstance(layout, ComposedLayout):
        return _through(layout.inner, plus(point(layout.offset), locate(layout.outer, coord)))
    if isinstance(coord, tuple):
        return plus(*(locate(mode, entry) for mode, entry in zip(modes(layout), coord, strict=True)))
    rest, found, extents = coord or 0, {}, leaves(layout.shape)
    for i, stride in enumerate(leaves(layout.stride)):
        rest, digit = divmod(rest, extents[i]) if i + 1 < len(extents) else (0, rest)
        path, step = (stride.modes, stride.value) if isinstance(stride, Basis) else ((), stride)
        found[path] = found.get(path, 0) + digit * step
    return {path: n for path, n in found.items() if n}


def _through(inner, where):
    if isinstance(inner, Swizzle):
        index = where.get((), 0)
        return point(index ^ (index >> (inner.base + inner.shift)) % 2**inner.mask << inner.base)
    if isinstance(inner, CoordSwizzle):
        bits = (where.get(inner.mode_row, 0) >> inner.base_row) % 2**inner.mask
        return plus({**where, inner.mode_col: where.get(inner.mode_col, 0) ^ bits << inner.base_col})
    return locate(inner, where.get((), 0))


def at(layout, coord):
    return locate(layout, coord).get((), 0)


def table(layout):
    return [locate(layout, i) for i in range(size(layout))]


def image(layout):
    return [at(layout, i) for i in range(size(layout))]


def is_compact(layout):
    return sorted(image(layout)) == list(range(size(layout)))


def _on_outer(law):
    """Let a law of plain layouts judge a composed one, whose inner part and offset must stay."""

    def judge(result, layout, *others):
        if not isinstance(layout, ComposedLayout):
            return law(result, layout, *others)
        return (result.inner, result.offset) == (layout.inner, layout.offset) and law(
            result.outer, layout.outer, *others
        )

    return judge


def _by_mode(law):
    """Let a law for one tiling layout judge an extent, `None`, or a tile."""

    def judge(result, layout, tiler):
        tiler = tiler.modes if isinstance(tiler, Tile) else tiler
        if tiler is None:
            return table(result) == table(layout)
        if not isinstance(tiler, tuple):
            return law(result, layout, tiler if isinstance(tiler, Layout) else Layout(tiler, 1))
        parts = modes(layout)
        found = [result] if len(parts) == 1 and law is _composes else modes(result)
        return len(found) == len(parts) and all(map(judge, found, parts, tiler + (None,) * len(parts)))

    return _on_outer(judge)


def _composes(result, layout, tiler):
    indices, bound = image(tiler), size(layout)
    return size(result) == len(indices) and all(
        locate(result, i) == locate(layout, index) for i, index in enumerate(indices) if index < bound
    )


def _divides(result, layout, tiler):
    """The first mode is the tile. If the tiles fill the layout exactly, together they hold its elements."""
    if len(modes(result)) != 2 or not _composes(modes(result)[0], layout, tiler):
        return False
    return size(result) != size(layout) or not _fills(tiler, size(layout)) or _same_elements(result, layout)


def _fills(tile, count):
    reached = 1
    for stride, extent in sorted(zip(leaves(tile.stride), leaves(tile.shape), strict=True)):
        if extent > 1:
            if stride % reached:
                return False
            reached = stride * extent
    return count % reached == 0


def _same_elements(a, b):
    return Counter(frozenset(p.items()) for p in table(a)) == Counter(frozenset(p.items()) for p in table(b))


def _rearranged_divide(result, layout, tiler):
    """The tile comes first, and starts where the layout does."""
    tiler = tiler.modes if isinstance(tiler, Tile) else tiler

    def tile(part, entry):
        if isinstance(entry, tuple):
            found = [{}]
            for pair in zip(modes(part), entry, strict=False):
                inner = tile(*pair)
                found = [None if None in (a, b) else plus(a, b) for b in inner for a in found]
            return found
        if entry is None:  # a mode of two is taken as divided already
            return table(modes(part)[0])
        indices = image(entry) if isinstance(entry, Layout) else range(entry)
        return [locate(part, index) if index < size(part) else None for index in indices]

    expected = tile(layout, tiler)
    return size(result) >= size(layout) and all(p is None or p == locate(result, i) for i, p in enumerate(expected))


def _free_offsets(block, count):
    """Place copies of a block one after another, each at the lowest offset at which it touches none before it."""
    cells, taken, offsets, offset = set(image(block)), set(), [], 0
    while len(offsets) < count:
        if not any(offset + cell in taken for cell in cells):
            offsets.append(offset)
            taken.update(offset + cell for cell in cells)
        offset += 1
    return offsets


def _copies(block, pattern):
    places = _free_offsets(block, max(image(pattern)) + 1)
    return [places[i] for i in image(pattern)]


def _repeats(result, block, pattern):
    return image(result) == [place + cell for place in _copies(block, pattern) for cell in image(block)]


def _interleaves(block_side):
    def law(result, block, pattern):
        count = max(len(modes(block)), len(modes(pattern)))
        pairs = [modes(pair) for pair in (modes(result) if count > 1 else [result])]
        if len(pairs) != count or any(len(pair) != 2 for pair in pairs):
            return False
        inside, across = (
            Layout(tuple(pair[side].shape for pair in pairs), tuple(pair[side].stride for pair in pairs))
            for side in (block_side, 1 - block_side)
        )
        return image(inside) == image(block) and image(across) == _copies(block, pattern)

    return law


def _tiles_to_shape(result, block, shape, order):
    found = modes(result) if len(shape) > 1 else [result]
    starts_with_block = all(image(a)[: size(b)] == image(b) for a, b in zip(found, modes(block), strict=False))
    steps = [at(modes(found[axis])[1], 1) for axis in sorted(range(len(shape)), key=order.__getitem__)]
    steps = [step for step in steps if step]
    return tuple(map(size, found)) == shape and is_compact(result) and starts_with_block and steps == sorted(steps)


def _complements(result, layout, bound):
    cells, offsets = set(image(layout)), image(result)
    covered = {offset + cell for offset in offsets for cell in cells}
    spans = bound is None or (offsets and max(covered) + 1 >= bound) or not _fills(layout, 0)
    return bool(offsets) and offsets == sorted(set(offsets)) and len(covered) == len(cells) * len(offsets) and spans


def _left_inverts(result, layout):
    return all(at(result, index) < size(layout) and at(layout, at(result, index)) == index for index in image(layout))


def _in_order(result, keys):
    """Modes with a lower key have a lower stride."""
    moving = [
        (key, stride) for key, n, stride in zip(keys, *map(leaves, (result.shape, result.stride)), strict=True) if n > 1
    ]
    return all(s < t for a, s in moving for b, t in moving if a < b)


def _spread(profile, shape):
    if isinstance(profile, tuple):
        return [key for pair in zip(profile, shape, strict=True) for key in _spread(*pair)]
    return [profile] * len(leaves(shape))


def _is_like(result, layout):
    broadcast = [n > 1 and stride == 0 for n, stride in zip(*map(leaves, (layout.shape, layout.stride)), strict=True)]
    kept = [n > 1 and stride == 0 for n, stride in zip(*map(leaves, (result.shape, result.stride)), strict=True)]
    count = prod(n for n, same in zip(leaves(layout.shape), broadcast, strict=True) if not same)
    return result.shape == layout.shape and kept == broadcast and set(image(result)) == set(range(count))


def _is_fragment(result, layout):
    run = size(modes(layout)[0])
    return leaves(result.shape) == leaves(layout.shape) and is_compact(result) and image(result)[:run] == [*range(run)]


def _fill(coord, shape, index):
    """Spend an index on the marks of a coordinate, from left to right. Return the coordinate and what is left."""
    if coord is None:
        return divmod(index, size(shape))[::-1]
    if not isinstance(coord, tuple):
        return coord, index
    filled = []
    for entry, mode in zip(coord, shape, strict=True):
        entry, index = _fill(entry, mode, index)
        filled.append(entry)
    return tuple(filled), index


def _slices(result, layout, coord):
    part, offset = result
    count = prod(n for n, mark in zip(leaves(layout.shape), _spread(coord, layout.shape), strict=True) if mark is None)
    expected = [locate(layout, _fill(coord, layout.shape, i)[0]) for i in range(count)]
    return [plus(point(offset), where) for where in table(part)] == expected


def _filters(marked):
    def law(result, source, coord):
        shape = getattr(source, "shape", source)
        kept = [n for n, mark in zip(leaves(shape), _spread(coord, shape), strict=True) if (mark is None) == marked]
        return leaves(getattr(result, "shape", result)) == kept or (not kept and size(result) == 1)

    return law


def _recasts(result, layout, old, new):
    """Where the layout is made of whole new elements, both cover the same bytes."""

    def covered(part, bits):
        return {index * bits // 8 + byte for index in image(part) for byte in range(bits // 8)}

    before, after = covered(layout, old), covered(result, new)
    contiguous = 1 in leaves(getattr(layout, "outer", layout).stride)
    return before == after if contiguous else after <= before or before <= after


def _gives_blocks(result, threads, values):
    (rows, columns), layout_tv = result
    height, width = map(size, modes(values))
    return (rows, columns) == (size(modes(threads)[0]) * height, size(modes(threads)[1]) * width) and all(
        at(layout_tv, (at(threads, (m // height, n // width)), at(values, (m % height, n % width)))) == m + n * rows
        for m in range(rows)
        for n in range(columns)
    )


def _reaches(result, layout):
    points = table(getattr(layout, "outer", layout))
    return plus(
        *({path: max(p.get(path, 0) for p in points)} for path in {path for p in points for path in p})
    ) == plus(point(result), dict.fromkeys(point(result), -1))


def _natural(index, shape):
    if not isinstance(shape, tuple):
        return index
    return tuple(_natural(index // size(shape[:i]) % size(mode), mode) for i, mode in enumerate(shape))


def _is_identity(result, shape):
    return table(result) == [point(_natural(i, shape)) for i in range(size(shape))]


def _leafwise(function):
    return lambda result, a, b: leaves(result) == list(map(function, leaves(a), leaves(b)))


def _finds(result, index, layout):
    return at(layout, result) == index


def holds(name, results, operands):
    """Tell whether the results of an operation satisfy its law."""
    return bool(LAWS[name](results if len(results) > 1 else results[0], *operands))


LAWS = {
    "int_tuple_add": _leafwise(operator.add),
    "int_tuple_sub": _leafwise(operator.sub),
    "int_tuple_mul": _leafwise(operator.mul),
    "int_tuple_div": _leafwise(operator.floordiv),
    "int_tuple_mod": _leafwise(operator.mod),
    "elem_less": lambda result, a, b: result == all(map(operator.lt, leaves(a), leaves(b))),
    "equal": lambda result, a, b: result == (a == b),
    "shape_div": lambda result, shape, divisor: size(result) * size(divisor) == size(shape),
    "ceil_div": lambda result, shape, divisor: size(result) * size(divisor) >= size(shape),
    "size": lambda result, value: result == size(value),
    "coshape": _reaches,
    "make_identity_layout": _is_identity,
    "make_ordered_layout": lambda result, shape, order: is_compact(result) and _in_order(result, _spread(order, shape)),
    "make_layout_like": _is_like,
    "make_fragment_layout_like": _is_fragment,
    "crd2idx": lambda result, coord, layout: point(result) == locate(layout, coord),
    "idx2crd": _finds,
    "get_flat_coord": _finds,
    "get_1d_coord": _finds,
    "slice": _filters(marked=True),
    "dice": _filters(marked=False),
    "slice_and_offset": _slices,
    "coalesce": lambda result, layout, pattern: table(result) == table(layout),
    "complement": _complements,
    "right_inverse": lambda result, layout: [at(layout, i) for i in image(result)] == list(range(size(result))),
    "left_inverse": _left_inverts,
    "composition": _by_mode(_composes),
    "logical_divide": _by_mode(_divides),
    **dict.fromkeys(("zipped_divide", "tiled_divide", "flat_divide"), _on_outer(_rearranged_divide)),
    **dict.fromkeys(("logical_product", "zipped_product", "tiled_product", "flat_product"), _repeats),
    "blocked_product": _interleaves(0),
    "raked_product": _interleaves(1),
    "tile_to_shape": _on_outer(_tiles_to_shape),
    "recast_layout": _recasts,
    "make_layout_tv": _gives_blocks,
}
