"""Seeded random C programs with no undefined behaviour, which must give the same bits on the host and on a GPU.

A program has two phases with a barrier between them. Each thread folds its variables into its own results.
"""

import ctypes
import random
import tempfile
from pathlib import Path

import numpy as np

from flydsl.targets import get_target
from support.disassembly import assert_decoder_agrees
from support.emulator import clang, hip

THREADS, INPUTS, RESULTS, COUNTERS = 96, 256, 16, 8  # the last wave is never full in waves of 64
INTEGERS = ("u8", "i8", "u16", "i16", "u32", "i32", "u64", "i64")
FLOATS = ("f16", "f32", "f64")
VECTORS = ("u8x4", "u16x2", "i16x2", "f16x2", "f16x4", "f32x2", "u32x8", "f32x4")
LEVELS = ("-O2", "-O1", "-O3", "-Os", "-O2", "-O0")
ATOMICS = ("add", "min", "max", "and", "or", "xor", "sub")

HELPERS = "".join(f"typedef VECTOR({name.replace('x', ', ')}) {name};\n" for name in VECTORS) + "".join(
    f"""
    static inline {f} {f}_of({u} bits) {{ {f} x = BITS({f}, bits); return x != x ? 1 : x; }}
    static inline u64 bits_{f}({f} x) {{ return x != x ? 1 : BITS({u}, x); }}
    """
    for f, u in zip(FLOATS, ("u16", "u32", "u64"), strict=True)
)
HOST = """
#define GLOBAL
#define SHARED static
u16 brain(f32 x) { u32 bits = BITS(u32, x); return x != x ? 0x7fc0 : (bits + 0x7fff + (bits >> 16 & 1)) >> 16; }
"""
DEVICE = "static inline u16 brain(f32 x) { return x != x ? 0x7fc0 : BITS(u16, (bf16)x); }\n"
PARAMETERS = "GLOBAL const u64* in, GLOBAL u64* out, GLOBAL u32* counters, u64 seed"


def _width(kind):
    return int(kind[1:])


class _Writer:
    def __init__(self, seed):
        self.random = random.Random(seed)
        self.pick = self.random.choice
        self.variables = {}  # by name, the type. Names that start with `s` are the same in all threads.
        self.uniform = False
        self.atomic = self.pick(ATOMICS)  # one kind, so that the order does not matter
        self.loops = 0

    def constant(self, kind):
        if kind in FLOATS:
            return f"({kind}){self.pick((0.0, 0.5, 1.0, -2.0, 4.0, 3.25, -0.1, 1000.0, 2.0**-15, 255.0))}"
        value = self.pick((0, 1, 2, 7, 8, 16, 24, 63, 64, 255, 65535, -1, -16, 2**31, self.random.getrandbits(64)))
        return f"({kind}){value % 2**64:#x}ull"

    def leaf(self, kind):
        names = [name for name, each in self.variables.items() if each == kind and (name[0] == "s" or not self.uniform)]
        if names and self.random.random() < 0.8:
            return self.pick(names)
        return self.constant(kind) if self.random.random() < 0.6 else self.loaded(kind, "seed" if self.uniform else "t")

    def loaded(self, kind, index):
        size = _width(kind)
        raw = f"((GLOBAL const u{size}*)in)[({index} + {self.random.randrange(999)}) % {INPUTS * 64 // size}]"
        if kind not in FLOATS:
            return f"({kind}){raw}"
        return self.pick((f"{kind}_of({raw})", f"({kind})((f32)(i16){raw} / 64)"))

    def condition(self, depth):
        kind = self.pick(INTEGERS + FLOATS)
        a, b = self.value(kind, depth), self.value(kind, depth)
        if kind in FLOATS and self.random.random() < 0.2:
            return f"__builtin_isfpclass({a}, {self.random.randrange(256) << 2})"
        test = f"({a} {self.pick(('<', '<=', '==', '!=', '>', '>='))} {b})"
        return self.pick((test, test, f"!{test}", f"({test} {self.pick(('&&', '||', '^'))} {self.leaf('u8')} > 99)"))

    def integer(self, kind, a, b, c):
        size, unsigned = _width(kind), "u" + kind[1:]
        wide = f"{kind[0]}64"
        low_bits = 2**24 - 1 if size < 64 else 2**32 - 1  # clang 22 loses a mask of 24 bits in a 64-bit multiply-add
        divisor = f"({b} == 0 || {b} == ({kind})-1 ? 3 : {b})"
        forms = [f"{a} {operator} {b}" for operator in "++--**&|^"]
        forms += [f"{a} * {b} + {c}", f"{a} + {b} + {c}", f"({a} & {b}) | (~{a} & {c})", f"{a} ^ ~{b} ^ {c}"]
        forms += [f"({unsigned}){a} << ({b} & {size - 1})", f"{a} >> ({b} & {size - 1})", f"-{a}", f"~{a}"]
        forms += [f"{a} / {divisor}", f"{a} % {divisor}", f"{a} / {self.pick((3, 7, 10, 100))}"]
        forms += [f"({a} >> {self.random.randrange(size)}) & {2 ** self.random.randrange(1, 8) - 1}"]
        forms += [f"({wide}){a} * {b} >> {min(size, 32)}", f"({a} & {low_bits}) * ({b} & 0xfff) + {c}"]
        forms += [f"__builtin_elementwise_{name}({a}, {b})" for name in ("min", "max", "add_sat", "sub_sat")]
        forms += [f"__builtin_elementwise_min(__builtin_elementwise_max({a}, {b}), {c})"]
        forms += [f"__builtin_{name}g(({unsigned}){a}, {size})" for name in ("clz", "ctz")]
        forms += [f"__builtin_popcountg(({unsigned}){a})", f"__builtin_bitreverse{size}({a})"]
        forms += [f"__builtin_rotateleft{size}({a}, {b})", f"__builtin_bswap{max(size, 16)}({a})"]
        return self.pick(forms)

    def floating(self, kind, a, b, c):
        builtin = "__builtin_elementwise_"
        forms = [f"{a} {operator} {b}" for operator in "++--**/"]
        forms += [f"-{a}", f"{builtin}copysign({a}, {b} != {b} ? ({kind})1 : {b})"]
        forms += [f"{builtin}{name}({a})" for name in ("abs", "floor", "ceil", "trunc", "rint", "sqrt")]
        # The sign of the smaller of two zeros is open, and adding zero removes it.
        forms += [f"({kind})({builtin}{name}({a}, {b})) + ({kind})0" for name in ("min", "max")]
        forms += [f"{builtin}{name}({a}, {b})" for name in ("minimum", "maximum")]
        if kind == "f16":  # the host has no fused operation of this width
            return self.pick([*forms, f"__builtin_fmaf({a}, {b}, {c}) + 0.25f"])
        return self.pick(forms + 3 * [f"{builtin}fma({a}, {b}, {c})"])

    def converted(self, kind, source, a):
        if source in FLOATS and kind in INTEGERS:
            limit = min(2.0 ** (_width(kind) - 1) - 1, 2.0**62)
            return (
                f"(f64){a} > {-limit if kind[0] == 'i' else 0} && (f64){a} < {limit} ? ({kind}){a} : bits_{source}({a})"
            )
        if kind == "f16" and source in ("f64", "u64", "i64"):  # the host would call a library
            return f"({{ volatile f32 narrowed = {a}; narrowed; }})"
        return f"f32_of((u32)brain({a}) << 16)" if kind == source == "f32" else a

    def value(self, kind, depth):
        if depth == 0 or self.random.random() < 0.15:
            return self.leaf(kind)
        roll = self.random.random()
        source = self.pick(INTEGERS + FLOATS) if roll < 0.2 else kind
        names = [f"{letter}{depth}" for letter in "abc"]
        if roll < 0.2:
            form = self.converted(kind, source, names[0])
        elif roll < 0.3:
            form = f"{self.condition(depth - 1)} ? {names[0]} : {names[1]}"
        else:
            form = (self.floating if kind in FLOATS else self.integer)(kind, *names)
        bound = "".join(f"{source} {name} = {self.value(source, depth - 1)}; " for name in names if name in form)
        return f"({{ {bound}({kind})({form}); }})"

    def vector_statement(self):
        vector = self.pick(VECTORS)
        kind, count = vector.split("x")
        a, b = (f"({vector}){{{', '.join(self.leaf(kind) for _ in range(int(count)))}}}" for _ in range(2))
        if _width(kind) == 16:  # for RDNA 3, clang 22 can leave a uniform half of a packed register unset
            a, b = (each.replace(f"s{kind}", f"v{kind}") for each in (a, b))
        forms = ["x + y", "x * y", "x - y", "-x"]
        if kind in INTEGERS:
            forms += ["x >> (y & 7)", "x << (y & 7)", "x ^ y", "__builtin_elementwise_max(x, y)"]
            forms += ["__builtin_elementwise_add_sat(x, y)"]
        order = ", ".join(str(self.random.randrange(2 * int(count))) for _ in range(int(count)))
        index = [f"{self.pick(('(u32)seed', self.leaf('u32')))} % {count}" for _ in range(2)]
        return (
            f"{{ {vector} x = {a}, y = {b}; x = {self.pick(forms)}; y = __builtin_shufflevector(x, y, {order}); "
            f"x = {self.pick(forms)}; x[{index[0]}] = {self.leaf(kind)}; {self.target(kind)} = x[{index[1]}]; }}"
        )

    def target(self, kind):
        return self.pick([name for name, each in self.variables.items() if each == kind and name[0] == "v"])

    def statement(self, depth, phase):
        roll, kind = self.random.random(), self.pick(INTEGERS + FLOATS)
        if roll < 0.12 and depth > 0:
            self.uniform = self.random.random() < 0.3
            test, self.uniform = self.condition(1), False
            return f"if ({test}) {self.block(depth - 1, phase)} else {self.block(depth - 1, phase)}"
        if roll < 0.22 and depth > 0:
            self.loops += 1
            i, leave = f"i{self.loops}_", self.pick(("break", "continue"))
            head = f"for (u32 {i} = {self.leaf('u32')} % 6; {i} > 0; --{i})"
            return f"{head} {{ {self.block(depth - 1, phase)} if ({self.condition(1)}) {leave}; vu32 += {i}; }}"
        if roll < 0.34:
            return self.vector_statement()
        if roll < 0.44:
            array, integer = self.pick(("words", "shorts", "bytes")), self.pick(INTEGERS)
            store = f"{array}[{self.leaf('u32')} % 19] = {self.value(integer, 1)};"
            return f"{store} {self.target(integer)} += {array}[{self.leaf('u8')} % 19];"
        if roll < 0.50:
            place = self.pick(("counters", "totals") if phase == 0 else ("counters",))
            operands = f"&{place}[{self.leaf('u8')} % {COUNTERS}], {self.value('u32', 1)}"
            return f"__atomic_fetch_{self.atomic}({operands}, __ATOMIC_RELAXED);"
        if roll < 0.58:
            integer = self.pick(INTEGERS)
            if phase == 0:
                return f"(({integer}*)&tile[t])[{self.leaf('u8')} % {64 // _width(integer)}] ^= {self.leaf(integer)};"
            return f"{self.target(integer)} ^= (({integer}*)tile)[{self.leaf('u32')} % {THREADS}];"
        return f"{self.target(kind)} = {self.value(kind, 3)};"

    def block(self, depth, phase, count=2):
        return "{\n" + "\n".join(self.statement(depth, phase) for _ in range(count)) + "\n}"

    def phase(self, number):
        self.variables, lines = {}, []
        for prefix in "sv":
            self.uniform = prefix == "s"
            for kind in INTEGERS + FLOATS:
                start = self.value(kind, 2) if self.uniform and self.random.random() < 0.5 else None
                lines.append(f"{kind} {prefix}{kind} = {start or self.loaded(kind, 'seed' if self.uniform else 't')};")
                self.variables[prefix + kind] = kind
        lines.append("u32 words[19]; i16 shorts[19]; u8 bytes[19];")
        lines.append("for (u32 i = 0; i < 19; ++i) words[i] = shorts[i] = bytes[i] = in[i + t];")
        lines.append("tile[t] = vu64;" if number == 0 else f"vu32 += totals[t % {COUNTERS}];")
        lines.append(self.block(2, number, 7))
        for index, kind in enumerate(INTEGERS + FLOATS):
            bits = f"bits_{kind}(v{kind})" if kind in FLOATS else f"v{kind}"
            lines.append(f"out[t * {RESULTS} + {index}] += {bits};")
        inlining = self.pick(("always_inline", "always_inline", "noinline"))
        return (
            f"static __attribute__(({inlining})) void phase{number}(u32 t, {PARAMETERS}) {{\n" + "\n".join(lines) + "}"
        )


def sources(seed):
    """The program for the host, and for a GPU."""
    writer = _Writer(seed)
    shared = f"SHARED u64 tile[{THREADS}]; SHARED u32 totals[{COUNTERS}];\n"
    body = HELPERS + shared + writer.phase(0) + "\n" + writer.phase(1)
    steps = [f"if (t < {COUNTERS}) totals[t] = in[t];", *(f"phase{i}(t, in, out, counters, seed);" for i in range(2))]
    on_host = "".join(f"for (u32 t = 0; t < {THREADS}; ++t) {step}" for step in steps)
    return (
        f"{clang.PRELUDE}{HOST}{body}\nvoid k({PARAMETERS}) {{ {on_host} }}",
        f"{DEVICE}{body}\nKERNEL k({PARAMETERS}) {{ u32 t = THREAD; {' BARRIER(); '.join(steps)} }}",
    )


def _arguments(seed):
    rng = np.random.default_rng(seed)
    inputs = rng.integers(0, 2**64, INPUTS, dtype=np.uint64)
    pieces = inputs.view(np.uint16)
    edges = rng.choice(np.array([0, 0, 0, 1, 0xFFFF, 0x8000, 0x7FFF, 0x7C00, 0x7F80, 0x3F80], np.uint16), pieces.size)
    np.copyto(pieces, edges, where=rng.random(pieces.size) < 0.3)
    return inputs, np.zeros((THREADS, RESULTS), np.uint64), inputs.view(np.uint32)[:COUNTERS].copy(), inputs[0] >> 40


SEMANTICS = ("-fwrapv", "-fno-strict-aliasing", "-ffp-contract=off", "-fno-math-errno")


def on_host(seed):
    """The results and the counters that the host computes."""
    options = ("--target=x86_64-linux-gnu", "-march=x86-64-v3", "-O0", "-fPIC", "-fexcess-precision=16", *SEMANTICS)
    inputs, results, counters, scalar = _arguments(seed)
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, f"program{seed}.so")
        path.write_bytes(clang.build(sources(seed)[0], *options))
        pointers = (ctypes.c_void_p(array.ctypes.data) for array in (inputs, results, counters))
        ctypes.CDLL(str(path)).k(*pointers, ctypes.c_uint64(int(scalar)))
    return results, counters


def options_for(seed, arch):
    level, family = LEVELS[seed % len(LEVELS)], get_target(arch).family
    options = [level, *["-mwavefrontsize64"] * (family.radeon and seed % 5 == 4)]
    if level == "-O0" and family.features.half_registers:  # or clang 22 copies half a register in a 64-bit bswap
        options += ["-Xclang", "-target-feature", "-Xclang", "-real-true16"]
    return options


def check(seed, arch, expected):
    """Compare the emulator with the host, and its decoder with LLVM's. Return the mnemonics in the program."""
    image = clang.compile_c(sources(seed)[1], arch, *SEMANTICS, *options_for(seed, arch))
    _, results, counters, _ = arguments = _arguments(seed)
    hip.run(image, arch, *arguments, block=THREADS)
    wrong = [(INTEGERS + FLOATS)[column] for column in np.flatnonzero((results != expected[0]).any(axis=0))]
    assert not wrong, f"program {seed} on {arch} with {options_for(seed, arch)} differs from the host in {wrong}"
    np.testing.assert_array_equal(counters, expected[1])
    return assert_decoder_agrees(image, arch)
