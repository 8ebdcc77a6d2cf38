"""Generates branches and each form of loop, over an integer `x`, a float `y`, a shaped vector `v` and a list `pair`."""

from support.oracle.values import Holes

START = (
    "t = fx.thread_idx.x", 'n = given(fx.Int32, "small", 0)', 'x = given(fx.Int32, "tame", 1)',
    'y = given(fx.Float32, "tame", 2)', 'v = given(fx.Float32, "tame", 3, (4, 1))', "pair = [t, n]",
)  # fmt: skip
END = ("keep(x)", "keep(y)", "keep(v)", "keep(pair[0])", "keep(pair[1])")
# {i}: the variable of an enclosing loop, or `n`.
UPDATES = (
    "x = x * 3 + {i}", "x += fx.Int32({i}) - t", "x = x ^ ({i} << 2)", "x = x + ({i} - 2) % 3",
    "x = x - ({i} - 3) // 2", "y = y * 0.5 + fx.Float32(fx.Int32({i}))", "y -= v[1]", "v = v + y", "v = v * 0.5",
    "x, y = x + 1, y + fx.Float32(x & 3)", "pair = [pair[1], pair[0] + {i}]", "pair[0] = pair[0] + x",
    "x = x + 1 if {test} else x - t", "memory(fx.Int32)[t * 32 + (fx.Int32({i}) & 31)] = x", "x = x + fx.Int32({test})",
)  # fmt: skip
TESTS = (
    "x > {i}", "t & 1 == 0", "y < 0.5 and t > 7", "t < 9 or x % 2 == 0", "not t > 30", "2 < t <= 40", "n != 3",
    "fx.Int32({i}) == 1",
)  # fmt: skip
RANGES = ("n", "3", "1, n", "t & 3, 7, 2", "0, 9, n", "fx.Int32(2), fx.Int32(5)", "n, 4", "fx.Index(n)", "n.ir_value()")
SEQUENCES = ("(1, 4)", "[2]", "reversed(range(2))", "(k + 1 for k in range(2))", "sorted({5, 3})")


class Loops:
    def __init__(self, rng):
        self.rng, self.count = rng, 0

    def fill(self, template, counters):
        holes = Holes(i=lambda: self.rng.choice(counters))
        holes["test"] = lambda: self.fill(self.rng.choice(TESTS), counters)
        return template.format_map(holes)

    def block(self, depth, counters, in_sequence):
        lines = [line for _ in range(self.rng.randint(1, 2)) for line in self.statement(depth, counters, in_sequence)]
        return ["    " + line for line in lines]

    def statement(self, depth, counters, in_sequence=False):
        """Inside a loop over a sequence, upstream takes only a `range` with known bounds."""
        rng, self.count = self.rng, self.count + 1
        name, way = f"i{self.count}", rng.choice(["update", "if", "range", "while", "constexpr", "sequence", "init"])
        if depth == 0 or way == "update":
            return [self.fill(rng.choice(UPDATES), counters)]

        def body(*more, in_sequence=in_sequence):
            return self.block(depth - 1, [*counters, *more, *more], in_sequence)

        if way == "if":
            lines = [self.fill("if {test}:", counters), *body()]
            if rng.random() < 0.3:
                lines += [self.fill("elif {test}:", counters), *body()]
            return lines + (["else:", *body()] if rng.random() < 0.5 else [])
        if way == "while":
            return [f"{name} = t & 3", f"while {name} < n:", *body(name), f"    {name} = {name} + 2"]
        if way == "constexpr":
            return [f"for {name} in fx.range_constexpr({rng.choice(['2', '3, 0, -2'])}):", *body(name)]
        if way == "sequence":
            return [f"for {name} in {rng.choice(SEQUENCES)}:", *body(name, in_sequence=True)]
        if in_sequence:
            return [f"for {name} in range({rng.choice(['2', '1, 3', '2, -1, -2'])}):", *body(name)]
        if way == "range":
            return [f"for {name} in range({rng.choice(RANGES)}):", *body(name)]
        return self.with_state(name, body)

    def with_state(self, name, body):
        rng, state, number = self.rng, f"{name}_state", f"{name}_number"
        bounds = rng.choice(["0, n, 1", "0, 6, 2", "fx.Index(0), fx.Index(n), fx.Index(1)", "t & 1, 9, n"])
        unpack = "x, y = fx.Int32({0}[0]), fx.Float32({0}[1])\n"
        unpack += "v, pair = {0}[2].reshape((4, 1)), [fx.Int32({0}[3]), fx.Int32({0}[4])]"
        lines = [f"for {name}, {state} in range({bounds}, init=[x, y, v, *pair]):"]
        lines += ["    " + line for line in [*unpack.format(state).splitlines(), f"{number} = fx.Int32({name})"]]
        lines += body(number)
        if rng.random() < 0.3:  # a Python number that has to stay known, as the stage of a pipeline does
            lines = [f"{name}_side = 0", *lines, f"    x = x + [3, 50][{name}_side]"]
            lines += [f"    {name}_side ^= 1", f"    y = y + (0.5, 2.0)[{name}_side]", f"    {name}_side ^= 1"]
        return [*lines, f"    {name}_end = yield [x, y, v, *pair]", *unpack.format(f"{name}_end").splitlines()]


def of_loops(rng):
    loops = Loops(rng)
    return [*START, *(line for _ in range(2) for line in loops.statement(2, ["n"])), *END]
