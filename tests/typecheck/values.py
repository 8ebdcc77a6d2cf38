"""The types that checkers give to numbers and vectors. Nothing here runs."""

from typing import TYPE_CHECKING, TypeVar

import flydsl.expr as fx

if TYPE_CHECKING:
    from typing_extensions import assert_type

Floats = TypeVar("Floats", fx.Float32, fx.Vector)


def operators(i: fx.Int32, u: fx.Uint32, long: fx.Int64, x: fx.Float32, half: fx.Float16, element: fx.Numeric):
    assert_type(i * 2 + 1, fx.Int32)
    assert_type(32 - i, fx.Int32)
    assert_type(i * 0.5, fx.Float32)
    assert_type(i / 2, fx.Float32)
    assert_type(i + long, fx.Int64)
    assert_type((u ^ u >> 16) * u, fx.Uint32)
    assert_type(1 << i, fx.Int32)
    assert_type(1 / x - 2.0 * x**2, fx.Float32)
    assert_type(half * half, fx.Float16)
    assert_type(half * 2.0, fx.Float32)
    assert_type(x + element * element, fx.Float32)
    assert_type(element * x, fx.Numeric)
    assert_type((i < 3) & (x == 0) | ~(element != i), fx.Boolean)
    assert_type((i < 3) + (i < 4), fx.Int32)
    assert_type(abs(-x), fx.Float32)
    assert_type(divmod(i, 3), tuple[fx.Int32, fx.Int32])
    assert_type(element.to(fx.Float16), fx.Float16)
    assert_type(x.bitcast(fx.Uint32), fx.Uint32)
    assert_type(x.to(float), float)
    assert_type(x.dtype(0), fx.Float32)
    assert_type(fx.Float32.width, int)
    assert_type(x.ir_value() + 1, fx.ArithValue)


def vectors(v: fx.Vector, x: fx.Float32, i: fx.Int32, four: fx.Float32x4):
    assert_type(x * v + 1, fx.Vector)
    assert_type(x < v, fx.Vector)
    assert_type(v == 0, fx.Vector)
    assert_type((v > 0).select(v, 0.0), fx.Vector)
    assert_type(v[i], fx.Numeric)
    assert_type(v[0, i], fx.Numeric)
    assert_type(v[0, None], fx.Vector)
    assert_type(v[:2], fx.Vector)
    assert_type(list(v), list[fx.Numeric])
    assert_type(v.to(fx.Float16).exp2().reduce("add"), fx.Numeric)
    assert_type(four + fx.Vector[fx.Float32, 4](0.0) + fx.full((2, 2), x, fx.Float32), fx.Vector)


def functions(v: fx.Vector, x: fx.Float32, i: fx.Int32, element: fx.Numeric, either: fx.Int32 | int):
    assert_type(fx.exp(x), fx.Float32)
    assert_type(fx.exp(v, fastmath=fx.FastMathFlags.afn | fx.FastMathFlags.nnan), fx.Vector)
    assert_type(fx.exp(element), fx.Numeric)
    assert_type(fx.rsqrt(i), fx.Float32)
    assert_type(fx.isnan(x), fx.Boolean)
    assert_type(fx.ctlz(i), fx.Int32)
    assert_type(fx.fma(x, 2.0, element), fx.Float32)
    assert_type(fx.fma(2.0, x, v), fx.Vector)
    assert_type(fx.clampf(x, lo=0, hi=1), fx.Float32)
    assert_type(fx.max(x, element), fx.Float32)
    assert_type(fx.max(0.0, element), fx.Numeric)
    assert_type(fx.min(fx.max(either, 1), 8), fx.Int32)
    assert_type(fx.max([x, x]), fx.Float32)
    assert_type(fx.max(v, 0), fx.Vector)
    assert_type(fx.maxnumf(x, 0.0, fastmath="nnan"), fx.Float32)
    assert_type(fx.ceildiv(either, 256), fx.Int32)
    assert_type((i < 3).select(0, x), fx.Float32)
    assert_type((i < 3).select(1, either), fx.Int32)
    assert_type((i < 3).select(0.0, v), fx.Vector)
    assert_type(fx.where(i < 3, x, 0), fx.Float32)
    assert_type(fx.where(v > 0, 1, 0), fx.Vector)
    assert_type(fx.sigmoid(element), fx.Numeric)
    assert_type(fx.arith.addi(i, 1), fx.ArithValue)


def generic(a: Floats, level: fx.Float32 | fx.Vector) -> Floats:
    fx.exp(fx.fma(level, 2.0, -level)).to(fx.Float16)
    return fx.maxnumf(a * a, fx.exp2(a))


def with_aliases(index: fx.IntLike, scale: fx.ScalarLike, value: fx.ValueT, dtype: fx.DType) -> fx.ValueT:
    with_aliases(index * 2 + 1, scale * 0.5, fx.Int32(index) + dtype(scale), fx.Float16)
    return fx.exp(value)


def loops(n: fx.Int32, elements: list[fx.Numeric], tile: fx.Constexpr[int], anything: fx.Constexpr):
    assert_type(tile, int)
    total, best, count = fx.Float32(0), fx.Float32(-1e30), fx.Int32(0)
    for i in range(n):
        total = total + elements[i] * elements[n - 1]
        total += fx.exp(elements[i])
        best = fx.max(best, elements[i])
        if elements[i] < total and n != anything:
            count += 1
    for j in fx.range(0, elements[0], tile):
        count += (j < n).select(1, 0)
    for _, (a, b) in fx.range(n, init=[count, total]):
        total += a * b
    total += sum(elements) + sum([total, best])


def mistakes(v: fx.Vector, x: fx.Float32, i: fx.Int32):
    fx.expp(x)  # mistake: no such function
    fx.Flaot32(1)  # mistake: no such type
    fx.arith.addx(i, i)  # mistake: no such builder
    fx.arith.extf(fx.T.f33, x)  # mistake: no such type of MLIR
    fx.exp(x).too(fx.Float16)  # mistake: no such method of a number
    v.redcue("add")  # mistake: no such method of a vector
    x.ir_value().exp3()  # mistake: no such method of a raw value
    v.reduce("sum")  # mistake: the reduction is called "add"
    fx.exp(x, fastmth="afn")  # mistake: no such keyword
    fx.exp(x, fastmath=fx.FastMathFlags.fsat)  # mistake: no such flag
    fx.exp("1")  # mistake: text is no number
    fx.fma(x, x)  # mistake: too few operands
    (i < 3).select(x)  # mistake: one side is missing
    x.to("float16")  # mistake: a type is not given by its name
    fx.Float32(v)  # mistake: a vector converts with `to`
    print(x + "1")  # mistake: text is no operand
    print(x & 1)  # mistake: a float has no bitwise operators
    print(i << 0.5)  # mistake: nor is it a count
    print(v[0.5])  # mistake: nor an index
    print(x[0])  # mistake: a number has no lanes
    range(x)  # mistake: a float is no bound
    loops(i, [], i, None)  # mistake: a run-time value is no Constexpr
