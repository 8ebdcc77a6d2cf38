"""Generates expressions of numbers, raw values and vectors.

They stay clear of what is undefined, and of the rows of "Where values differ on purpose" in docs/conformance.md.
"""

import math

SIGNED, UNSIGNED = ("Int8", "Int16", "Int32", "Int64"), ("Uint8", "Uint16", "Uint32", "Uint64")
INTEGERS, FLOATS = SIGNED + UNSIGNED, ("Float16", "BFloat16", "Float32", "Float64")
RAW = SIGNED + FLOATS  # a raw unsigned value keeps its sign only here
SHAPES = ((4,), (4,), (2,), (8,), (3,), (1,), (4, 1), (1, 4), (2, 2), ((2, 2), 1), (2, 4))
OF_FOUR = ((4,), (4, 1), (1, 4), (2, 2), ((2, 2), 1), ((4, 1), 1, 1))
COMPARISONS = ("<", "<=", ">", ">=", "==", "!=")
FLAGS = ('"fast"', '"contract"', '"nnan,ninf"', '"none"', '"reassoc,nsz"', "fx.FastMathFlags.afn",
         "fx.FastMathFlags.arcp | fx.FastMathFlags.contract")  # fmt: skip
ROUNDING = ("absf", "ceil", "floor", "round", "roundeven", "trunc")
# By the domain of their operand. docs/contributing/upstream.md names those that upstream does not compile.
FUNCTIONS = {
    "tame": ("sin", "cos", "asinh", "exp", "exp2", "expm1", "cbrt", "erf", "erfc"),
    "small": ("atanh", "log", "log2", "log10", "log1p", "sqrt", "rsqrt"),
}  # fmt: skip
APPROXIMATE = "  # approximate"

# Templates whose result has the type and the shape of {a}. {a}, {b}: any value of those. {tame}, {small}: an input from
# that domain. {truth}: Booleans of that shape. {flag}: one Boolean. {T}: the type.
OF_ANY = (
    "({a} + {b})", "({a} - {b})", "({a} * {b})", "(-{a})", "(+{a})", "abs({a})", "({a} % {small})", "({a} // {small})",
    "fx.max({a}, {b})", "fx.min({a}, [{b}, {tame}])", "{truth}.select({a}, {b})", "{flag}.select({a}, {b})",
    "fx.shuffle_xor({a}, 3, 64)", "fx.shuffle_down({a}, 1, 16)", "fx.shuffle_up({a}, 0, 64)",
    "fx.shuffle_idx({a}, 5, 64)", "fx.as_dsl_value(fx.as_ir_value({a}), {b})",
)  # fmt: skip
OF_INTEGERS = (
    "({a} & {b})", "({a} | {b})", "({a} ^ {b})", "(~{a})", "({a} << {small})", "({a} >> {small})",
    "fx.ceildiv({tame}, {small})",
)  # fmt: skip
OF_SIGNED = (
    "({a} // ~{small})", "({a} % ~{small})", "fx.ceildiv({tame}, -{small})", "fx.shrui({a}, {small})",
    "fx.absi({tame})", "fx.ctlz({a})", "fx.cttz({a})", "fx.ctpop({a})",
)  # fmt: skip
OF_FLOATS = (
    "({a} / {b})", "fx.fma({a}, {b}, {tame})", "fx.maximumf({a}, {b})", "fx.minimumf({a}, {b})", "fx.maxnumf({a}, {b})",
    "fx.minnumf({a}, {b})", "fx.copysign({a}, {tame})", *(f"fx.{name}({{a}})" for name in ROUNDING),
)  # fmt: skip
# Whose operands {x} and {y} are raw values or vectors, and whose result may be of any kind.
RAW_INTEGERS = (
    *(f"arith.{name}({{x}}, {{y}})" for name in ("addi", "subi", "muli", "andi", "ori", "xori", "maxsi", "minui")),
    *(f"arith.{name}({{x}}, {{small}})" for name in ("divsi", "divui", "remsi", "remui", "floordivsi", "ceildivui")),
    *(f"arith.{name}({{x}}, {{small}})" for name in ("shli", "shrsi", "shrui")),
    *(f"arith.cmpi(arith.CmpIPredicate.{name}, {{x}}, {{y}})" for name in ("eq", "slt", "sge", "ult", "ugt")),
    "{x}.shrui({small})", "({x} >> {small})", "({x} + {y} >> 2)", "(arith.subi({x}, {y}) >> 3)", "(~{x})", "(-{x})",
    "(arith.muli({x}, {y}) // 3)", "(arith.xori({x}, {y}) % 5)", "(arith.addi({x}, {y}) < 7)", "abs({x})",
    "arith.addi({x}.with_signedness(False) // {small}, {y})", "({x}.with_signedness(True) >> 1)",
    "raw_arith.AddIOp({x}, {y}).result", "arith.mului_extended({x}, {y})[1]", "arith.int_to_fp({x}, True, T.f32)",
    "arith.int_to_fp({x}, False, T.f64)",
)  # fmt: skip
RAW_FLOATS = (
    *(f"arith.{name}({{x}}, {{y}}{{flags}})" for name in ("addf", "subf", "mulf", "divf", "maximumf", "minnumf")),
    *(f"arith.cmpf(arith.CmpFPredicate.{name}, {{x}}, {{y}}{{flags}})" for name in ("OEQ", "OLT", "UGE", "UNE", "ORD")),
    "arith.negf({x}{flags})", "{x}.addf({y}{flags})", "{x}.maximumf({y})", "{x}.minimumf({y})", "(-{x})", "abs({x})",
    "({x} * 2.5)", "(1 - {x})", "({x} > 0.5)", "({x} != {y})", "({x} == {y})", "raw_arith.MulFOp({x}, {y}).result",
    "raw_math.fma({x}, {y}, {x})", "fx.fma({x}, {y}, {x}{flags})", "fx.absf({x}{flags})", "fx.floor({x}{flags})",
)  # fmt: skip
RAW_ANY = (
    "arith.select({truth}, {x}, {y})", "{truth}.select({x}, {y})", "{x}.shuffle_xor(1, 64)", "arith.unwrap({x})",
    "fx.as_dsl_value({x})", "fx.max({x}, {y})", "fx.shuffle_xor({x}, 2, 64)",
)  # fmt: skip
# Of vectors of four lanes: {v} and {w} have any shapes, and {flat} has none.
OF_SHAPES = (
    "fx.Vector({v})", "(fx.Vector({v}) + {flat})", "({flat} * fx.Vector({v}))", "fx.Vector({v}, dtype={T})",
    "fx.Vector({v}, (2, 2))", "{v}.reshape(4)", "{v}.reshape((2, 2))[1, 0]", "fx.fma({v}, {w}, {flat})",
    "fx.fma({flat}, {v}, {w})", "fx.maximumf({v}, {w})", "fx.minnumf({v}, {w})", "fx.copysign({v}, {w})",
    "({v}.maximumf({w}) - {flat})", "({v}.addf({w}) + {flat})", "({v}.bitcast({T}) + {flat})", "{v}.bitcast(fx.Int8)",
    "({v}.shuffle_xor(1, 64) + {flat})", "{flag}.select({v}, {w})", "({flag}.ir_value().select({v}, {w}) + {flat})",
    "(arith.select({v} > 0, {w}, {flat}) + {flat})", "(arith.addf({v}, {w}) * {flat})",
    "arith.cmpf(arith.CmpFPredicate.OLT, {v}, {w}).select({flat}, {flat})", "({v} + arith.ArithValue({w}))",
    "(arith.ArithValue({v}) * {w})", "{v}.shuffle({w}, [7, 0, 2])", "fx.zeros_like({v})", "fx.ones_like({v}, fx.Int32)",
    "fx.full_like({v}, 3)", "fx.Vector.filled_like({v}, 2)", "fx.Vector.zeros_like({v})",
    "fx.full((2, 2), {v}[1], {T})", "{v}.to(fx.Float64)", "fx.isnan({v})", "(-{v})", "({v} * {flat}[2])",
    "fx.max({v}, {flat}[0])", "{v}[fx.thread_idx.x & 3]", "{v}[-1]", "{v}.numel", "{T}x4({v})",
    "({flat} + {v}.reshape((1, 4)))", "({v} > 0).select({flat}[0], {flat}[1])", "{v}.shuffle_xor(8, 64)",
)  # fmt: skip
# {i} and {j}: an Int32. {small}: a small one. {f} and {g}: a Float32. {flag} and {other}: a Boolean.
OF_WORDS = (
    "({flag} & {other})", "({flag} | {other})", "({flag} ^ {other})", "(~{flag})", "({flag} + {other})",
    "({flag} * {f})", "({flag} == {other})", "({i} - {flag})", "fx.Int32({flag})", "fx.Float32({flag})",
    "fx.Uint8({flag})", "fx.Boolean({i})", "fx.Boolean({f})", "{i}.select(1, 2.5)", "{flag}.select(3, 4)",
    "fx.max({flag}, {i})", "({flag}.ir_value() & {other}.ir_value())", "{flag}.ir_value().select({i}, 7)",
    "arith.select({flag}, {f}, {g})", "(fx.Index({i}) + 3)", "(fx.Index({small}) * fx.Index({j}))",
    "(fx.Index({small}) // 2)", "(fx.Index({small}) % 3)", "(fx.Index({i}) < fx.Index({j}))", "fx.Int32(fx.Index({i}))",
    "fx.Int64(fx.Index({i}))", "(fx.Index({i}) + {j})", "({j} * fx.Index({small}))", "arith.index_cast(T.index, {i})",
    "fx.index_cast(T.i32, fx.Index({i}).ir_value())", "(arith.index_cast(T.index, {i}) // 4)",
    "(arith.index_cast(T.index, {i}) < arith.index(5))",
    "(arith.index_cast(T.index, {i}) % arith.constant(6, index=True))", "arith.constant(7)", "arith.constant(0.1)",
    "arith.constant(-3, type=T.i64)", "arith.constant(0.3, type=T.f16)", "fx.constant_vector(1.5, T.f32x4)",
    "(fx.Int128({i}) * {j} << 40)", "fx.Int64(fx.Uint128({i}) >> 70)", "fx.Int32(fx.Int4({i}))",
    "(fx.Int4({i}) + fx.Int4({j}))", "{i}.ir_value().extsi(T.i64)", "{i}.ir_value().extui(T.i64)",
    "{i}.ir_value().trunci(T.i8)", "{i}.ir_value().index_cast(T.index)", "{f}.ir_value().bitcast(T.i32)",
    "{f}.ir_value().truncf(T.bf16)", "{f}.ir_value().extf(T.f64)", "arith.trunc_f(T.f16, {f})",
    "arith.sitofp(T.f32, {i}.ir_value())", "arith.fptosi(T.i32, {f}.ir_value())", "{i}.shrui({small})",
    "{f}.maximumf({g})", "{f}.addf({g})", "{f}.shuffle_xor(4, 64)", "divmod({small} + 9, {small})[1]",
    "fx.clampf({f}, fx.Float32(-1), fx.Float32(2))", "fx.lane_id()",
    "(fx.thread_idx.x + fx.block_dim.x * fx.grid_dim.y + fx.block_idx.z)", "fx.gpu.thread_id('x')",
    "fx.known_block_size()[0]", "fx.num_warp_threads()", "fx.as_numeric({i}.ir_value())",
    "rocdl.readfirstlane(T.i32, {i}.ir_value())", "rocdl.readlane(T.i32, {i}, 9)", "rocdl.ballot(T.i64, {flag})",
    "rocdl.rcp(T.f32, {f}.ir_value())", "rocdl.exp2(T.f32, {f}.ir_value())", "rocdl.perm_b32({i}, {j}, 0x05010400)",
    "rocdl.ds_bpermute(T.i32, ({small} * 4).ir_value(), {i}.ir_value())", "rocdl.cvt_off_f32_i4({i})",
    "rocdl.cvt_pk_fp8_f32(T.i32, {f}, {g}, {i}, True)", "rocdl.cvt_f32_fp8(T.f32, ({i} & 0x3F3F).ir_value(), 1)",
    "rocdl.mfma_f32_16x16x4f32(T.f32x4, *rocdl._split_mfma_operands([{f}, {g}, fx.Float32x4(1.0)])).result",
    "rocdl.mfma_i32_16x16x32_i8(T.i32x4, [fx.Int64({i}), fx.Int64({j}), fx.Int32x4(2), 0, 0, 0])",
    "fx.random.randint4x(fx.Uint32({i}), fx.Uint32({j}))[2]", "({f} ** 2)",
    "fx.crd2idx(({small}, {small}), fx.make_layout((8, 8), (3, 40))).unpack()",
    "(fx.get(fx.idx2crd({small} * 5, fx.make_layout((4, 16), (1, 4))), 1) - 3 < 0)",
    "fx.get_scalar(fx.ceil_div(fx.make_int_tuple({small} * 3), 4))",
)  # fmt: skip
# Raw values of either sign, whose origin decides how a later operator reads them.
RAW_WORDS = (
    "arith.index_cast(T.i32, fx.Index({i}))", "arith.index_cast(T.index, {i})",
    "(arith.index(3) - fx.Index({small}).ir_value())", "arith.select({flag}, {i}, {j})",
    "{flag}.ir_value().select({i}, {j})", "arith.unwrap({i})", "arith.constant(-70)", "({i}.ir_value() + 1)",
    "({i}.ir_value() ^ {j}.ir_value())", "(-{i}.ir_value())", "(~{i}.ir_value())", "arith.ArithValue({i}.ir_value())",
    "{i}.ir_value().extsi(T.i64)", "{i}.ir_value().trunci(T.i16)", "{f}.ir_value().bitcast(T.i32)",
    "{i}.ir_value().shuffle_xor(1, 64)", "fx.shuffle_xor({i}.ir_value(), 1, 64)", "fx.as_ir_value({i})",
    "fx.max({i}.ir_value(), {j}.ir_value())", "(1 - {i}.ir_value())", "arith.andi({i}.ir_value(), {j}.ir_value())",
    "rocdl.readlane(T.i32, {i}, 3)", "({i}.ir_value() << 1)", "({i}.ir_value() >> 1)", "arith.ArithValue({i})",
    "fx.absi({i}.ir_value() | 1)", "(fx.Index({small}).ir_value() - 4)", "(fx.gpu.thread_id('x') - 9)",
    "{i}.ir_value().with_signedness(True)", "{i}.ir_value().with_signedness(None)", "({i}.ir_value() // 2)",
    "({i}.ir_value() * {j})", "fx.shrui({i}.ir_value(), ({small} & 0).ir_value())",
)  # fmt: skip


def width(kind):
    return int(kind.lstrip("BFIUaeilnot"))


def lanes(shape):
    return math.prod(map(lanes, shape)) if isinstance(shape, tuple) else shape


class Holes(dict):
    """Fills each hole of a template with a fresh expression."""

    def __getitem__(self, name):
        made = super().__getitem__(name)
        return made() if callable(made) else made


class Values:
    """With `is_fast`, inputs are finite, and no result is cut to an integer, since LLVM may round otherwise."""

    def __init__(self, rng, is_fast=False):
        self.rng, self.choice, self.is_fast, self.taken = rng, rng.choice, is_fast, set()

    def input(self, kind, shape=None, domain="any"):
        domain = "tame" if domain == "any" and self.is_fast and kind in FLOATS else domain
        number = self.rng.randrange(100)
        while (
            self.is_fast and (kind, domain, number) in self.taken
        ):  # upstream folds `max(x, x)`, and its flags with it
            number += 1
        self.taken.add((kind, domain, number))
        return f'given(fx.{kind}, "{domain}", {number}{f", {shape}" if shape else ""})'

    def shape(self):
        return self.choice(SHAPES) if self.rng.random() < 0.5 else None

    def flags(self):
        return f", fastmath={self.choice(FLAGS)}" if self.is_fast and self.rng.random() < 0.3 else ""

    def truth(self, shape=None):
        kind = self.choice(INTEGERS + FLOATS)
        return f"({self.input(kind, shape)} {self.choice(COMPARISONS)} {self.input(kind, shape)})"

    def typed(self, kind, shape, depth):
        """A `Numeric` of that type, or a `Vector` of that type and shape."""
        if depth == 0:
            return self.input(kind, shape)
        if self.rng.random() < 0.25:
            return self.converted(kind, shape, depth - 1)
        templates = OF_ANY + (OF_FLOATS if kind in FLOATS else OF_INTEGERS + OF_SIGNED * (kind in SIGNED))
        if self.is_fast:
            templates = [each for each in templates if " % " not in each and " // " not in each]
        inner = lambda: self.typed(kind, shape, self.rng.randrange(1 if self.is_fast else depth))  # noqa: E731
        holes = Holes(a=inner, b=inner, truth=lambda: self.truth(shape), flag=self.truth)
        holes |= {domain: lambda domain=domain: self.input(kind, shape, domain) for domain in ("tame", "small")}
        return self.choice(templates).format_map(holes)

    def converted(self, kind, shape, depth):
        """Likewise, from a value of another type or shape."""
        way, source = self.rng.randrange(4), self.choice(INTEGERS + FLOATS)
        if way == 0:
            source = self.choice([each for each in INTEGERS + FLOATS if width(each) == width(kind)])
            bits = f"{self.input(source, shape, 'tame' if source in FLOATS else 'small')}.bitcast(fx.{kind})"
            if not self.is_fast:
                return f"{bits}.reshape({shape})" if shape else bits
        if way == 1 and shape:
            elements = ", ".join(self.input(kind) for _ in range(lanes(shape)))
            if self.rng.random() < 0.5:
                return f"fx.Vector.filled({shape}, {self.typed(kind, None, depth)}, fx.{kind})"
            return f"fx.Vector.from_elements([{elements}]{self.choice(['', f', fx.{kind}'])}).reshape({shape})"
        if way == 1:
            whole = self.choice(SHAPES)  # upstream emits nothing, and so no flag, to reduce one lane
            vector = self.input(kind, (2,) if whole == (1,) and self.is_fast else whole, "tame")
            how = self.choice(['"add"', '"max"', "fx.ReductionOp.MIN", "fx.ReductionOp.MUL"])
            start = self.choice(["", f", init_val={self.input(kind, None, 'tame')}"])
            return f"{vector}.reduce({how}{start}{self.flags() if kind in FLOATS else ''})"
        if source in FLOATS and kind in INTEGERS:
            value = self.input(source, shape, "tame")
            value = value if kind in SIGNED else f"abs({value})"
        else:
            value = self.input(source, shape, "tame") if self.is_fast else self.typed(source, shape, depth)
        return f"{value}.to(fx.{kind})" if shape or way == 2 else f"fx.{kind}({value})"

    def nested(self):
        return self.typed(self.choice(FLOATS if self.is_fast else INTEGERS + FLOATS), self.shape(), 3)

    def literal(self, kind, domain):
        if kind in FLOATS:
            return self.choice(["0.5", "0.3", "2.0"] if domain == "small" else ["0.1", "(-2.5)", "3.0", "0.0"])
        far = ["0x7FFFFFFF", "0xFFFFFFFF", "(1 << 40)", "True"] * (domain == "any" and not self.is_fast)
        return self.choice(["1", "3", "7"] if domain == "small" else ["0", "5", "(-9)", "100", *far])

    def mixed(self):
        """An operator between operands of two types and two forms."""
        symbol = self.choice(["+", "-", "*", "/", "&", "|", "^", "<<", ">>", "//", "%", *COMPARISONS])
        is_bitwise = symbol in ("&", "|", "^", "<<", ">>")
        kinds = [self.choice(INTEGERS if is_bitwise else INTEGERS + FLOATS) for _ in "ab"]
        if self.is_fast and symbol in ("//", "%"):
            symbol = "/"
        domains = ["any", "small" if symbol in ("<<", ">>", "//", "%", "/") else "any"]
        shape, forms = (
            self.choice(SHAPES),
            [self.choice(["number", "vector"]), self.choice(["number", "vector", "other"])],
        )
        self.rng.shuffle(forms)
        if symbol in ("/", "//", "%", ">>") and forms.count("vector") == 1 and set(kinds) & set(UNSIGNED):
            domains[0] = "small"  # upstream works these out as signed
        if symbol == "/" and kinds[0] in SIGNED and kinds[1] in UNSIGNED:
            domains[0] = "small"  # and this as unsigned
        operands = []
        for kind, domain, form, met in zip(kinds, domains, forms, kinds[::-1], strict=True):
            if form != "other":
                operands.append(self.input(kind, shape if form == "vector" else None, domain))
            elif (way := self.rng.randrange(3)) == 0:
                operands.append(self.literal(kind, domain))
            elif way == 1:
                operands.append(f"fx.{kind}({self.choice(['1', '3', '6'])})")
            else:
                operands.append(f"{self.input(met if met in RAW else 'Int8', None, domain)}.ir_value()")
        return f"{operands[0]} {symbol} {operands[1]}"

    def function(self):
        """One that need not be exact."""
        kind, shape, way = self.choice(("Float16", "Float32", "Float32", "Float64")), self.shape(), self.rng.random()
        tame, small, flags = self.input(kind, shape, "tame"), self.input(kind, shape, "small"), self.flags()
        if way < 0.7:
            domain = self.choice(list(FUNCTIONS))
            return f"fx.{self.choice(FUNCTIONS[domain])}({tame if domain == 'tame' else small}{flags})"
        return self.choice([
            f"fx.powf({small}, {tame}{flags})", f"({small} ** {tame})",
            f"fx.acosh({small} + fx.{kind}(1){flags})", f"fx.fpowi({self.input(kind, None, 'tame')}, fx.Int32(3))",
            f"{tame}.exp2({flags[2:]})", f"{small}.ir_value().rsqrt({flags[2:]})",
            f"fx.{self.choice(['isnan', 'isfinite'])}({self.input(kind, shape)}{flags})",
        ])  # fmt: skip

    def raw(self):
        kind, shape = self.choice(FLOATS if self.is_fast else RAW), self.shape()

        def operand(domain="any"):
            return f"{self.input(kind, shape, domain)}.ir_value()"

        holes = Holes(x=operand, y=operand, small=lambda: operand("small"), flags=self.flags)
        holes["truth"] = lambda: f"{self.truth(shape)}.ir_value()"
        return self.choice(RAW_ANY + (RAW_FLOATS if kind in FLOATS else RAW_INTEGERS)).format_map(holes)

    def shaped(self):
        kind = self.choice(("Float16", "Float32"))
        any_shape = lambda: self.input(kind, self.choice(OF_FOUR), "tame")  # noqa: E731
        holes = Holes(v=any_shape, w=any_shape, flat=lambda: self.input(kind, (4,), "tame"), flag=self.truth)
        holes["T"] = f"fx.{kind}"
        return self.choice(OF_SHAPES).format_map(holes)

    def word(self):
        whole, real = (lambda: self.input("Int32")), (lambda: self.input("Float32", None, "tame"))
        holes = Holes(i=whole, j=whole, f=real, g=real, flag=self.truth, other=self.truth)
        holes["small"] = lambda: self.input("Int32", None, "small")
        if self.rng.random() < 0.2:
            return f"({self.choice(RAW_WORDS).format_map(holes)} {self.choice(['>> 2', '// 3', '% 5', '< 1'])})"
        return self.choice(OF_WORDS).format_map(holes)

    def folded(self):
        """An operator between two known integers."""
        symbol = self.choice(["+", "-", "*", "&", "|", "^", "<<", ">>", "//", *COMPARISONS])
        right = self.literal("Int32", "small" if symbol in ("<<", ">>", "//") else "any")
        left = f"fx.{self.choice(INTEGERS)}({self.literal('Int32', 'any')})"
        return f"{left} {symbol} {self.choice([right, f'fx.{self.choice(INTEGERS)}({right})'])}"

    def statement(self):
        way = self.choice(
            [self.nested, self.mixed, self.raw] * 3 + [self.shaped, self.word, self.function] * 2 + [self.folded]
        )
        return f"keep(lambda: {way()}){APPROXIMATE * (way == self.function)}"


def of_values(rng):
    values = Values(rng)
    return [values.statement() for _ in range(4)]


def of_fast_math(rng):
    """Few statements, so that the flags of one do not hide those of another."""
    values, lines, depth = Values(rng, is_fast=True), [], 0
    for _ in range(rng.randint(1, 3)):
        depth = rng.randint(0, depth)
        if rng.random() < 0.4:
            lines.append(f"{'    ' * depth}with fx.fastmath({rng.choice(FLAGS)}):")
            depth += 1
        lines.append("    " * depth + values.statement())
    return lines
