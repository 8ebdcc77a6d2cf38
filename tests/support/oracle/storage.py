"""Generates programs of pointers, tensors, swizzles, copies and atomics. Each thread writes only its own 128 bytes."""

from support.oracle.values import Holes, Values, width

KINDS = ("Int8", "Int16", "Int32", "Int64", "Float16", "BFloat16", "Float32")
# Of eight elements, within sixteen.
LAYOUTS = (
    "8, 1",
    "8, 2",
    "(4, 2), (1, 8)",
    "(2, 4), (4, 1)",
    "(4, 2), (2, 1)",
    "((2, 2), 2), ((1, 4), 8)",
    "(8, 1), (1, 0)",
)
COMPACT = ("8, 1", "(4, 2), (1, 4)", "(8, 1), (1, 0)", "((2, 2), 2), ((1, 2), 4)")  # upstream moves no others whole
OFFSETS = ("{n}", "fx.Int32({n})", "(t + {n} & 7)", "fx.Int64(t & 7)", "(t & 3).ir_value()", "fx.Uint32(t & 5)")

# `p` points to this thread's elements, and `t` is its number. {at}: an offset below 8. {value} and {four}: one element
# and four. {view}: eight elements at `p`. A line that starts with `?` is kept.
POINTERS = (
    "? p[{at}]", "? (p + {at}).load()", "? fx.ptr_load({at} + p)", "? fx.add_offset(p, {at}).load()",
    "? (p + 9 - {at})[1]", "? fx.ptr_load(p + 4, fx.Vector.make_type(4, {T}))", "? fx.generic_load(p + {at})",
    "? fx.generic_load(p + 4, count=4, nontemporal=True)", "? fx.recast_iter(fx.Int8, p)[{at}]",
    "? fx.recast_iter(fx.PointerType.get(T.i32, fx.AddressSpace.Global, 4), p)[{at}]",
    "? fx.ptrtoint(p + {at}) - fx.ptrtoint(memory({T}))", "? fx.inttoptr(p.type, fx.ptrtoint(p) + 16)[{at}]",
    "? (p + {n}).alignment", "? p.alignment", "p[{at}] = {value}", "fx.ptr_store({value}, p + {at})",
    "(p + 8).store({four})", "fx.generic_store(p + {at}, {value}, volatile=True)", "fx.ptr_store({n}, p + 3)",
    "? {view}[{at}]", "? {compact}.load()", "? fx.memref_load({view}, {at})", "? fx.memref_load_vec({compact})",
    "{view}[{at}] = {value}", "fx.memref_store({value}, {view}, {at})", "{view}.fill({value})",
    "{compact}.store({eight})",
    "? fx.logical_divide(p.view(fx.make_layout(8, 1)), fx.make_layout(2, 1))[None, t & 3].load()",
    "? p.view(fx.make_layout((4, 4), (4, 1)))[t & 3, 2]",
    "fx.slice(p.view(fx.make_layout((4, 4), (1, 4))), (None, t & 3)).store({four})",
    "? fx.zipped_divide(p.view(fx.make_layout((4, 4), (4, 1))), (2, 2))[t & 3, {n} & 3]",
    "? p.view(fx.make_composed_layout(fx.static(fx.SwizzleType.get(2, 0, 2)), fx.make_layout(16, 1)))[t & 15]",
    "r = fx.make_fragment_like({compact})\n"
    "r.store({eight})\n"
    "r[{n}] = {value}\n"
    "? r.load()",
    "r = fx.make_rmem_tensor(fx.make_layout({layout}), {T})\n"
    "r.fill({n})\n"
    "r[2] = {value}\n"
    "? r[{n}]\n"
    "? r.load()",
    "o = fx.make_rmem_tensor(fx.make_layout((2,), (1,)), fx.Int32)\n"
    "o[0], o[1] = t & 3, {n} | 4\n"
    "r = fx.make_rmem_tensor(fx.make_layout((1, 2), (0, 1)), {T})\n"
    "one = fx.make_copy_atom(fx.UniversalCopy({T}.width), {T})\n"
    "fx.gather(one, p, o, r)\n"
    "? r.load()\n"
    "fx.scatter(one, r, p + 8, o)",
    "b = rocdl.make_buffer_tensor({whole}, num_records_bytes=4096)\n"
    "? b[t * {each} + {at}]\n"
    "b[t * {each} + 1] = {value}",
    "b = rocdl.make_buffer_tensor(memory({T}).view(fx.make_layout(40, 1)), max_size=False)\n"
    "? b[t]",
)  # fmt: skip
ATOMICS = {
    "Int32": ("add", "sub", "max", "min", "and", "or", "xor", "xchg"), "Int64": ("add", "max", "xor", "xchg"),
    "Uint32": ("max", "min"), "Float32": ("add", "fmax", "fmin"),
}  # fmt: skip


def _lines(text):
    return [f"keep(lambda: {line[2:]})" if line.startswith("? ") else line for line in text.splitlines()]


def _start(kind):
    return ["t = fx.thread_idx.x", f"p = memory(fx.{kind}) + t * {1024 // width(kind)}"]


def _holes(rng, kind):
    values, number = Values(rng), lambda: rng.randrange(8)
    return Holes(
        T=f"fx.{kind}", n=number, at=lambda: rng.choice(OFFSETS).format(n=number()), each=1024 // width(kind),
        value=lambda: values.input(kind, None, "tame"), four=lambda: values.input(kind, (4,), "tame"),
        eight=lambda: values.input(kind, (8,), "tame"), layout=lambda: rng.choice(COMPACT),
        compact=lambda: f"p.view(fx.make_layout({rng.choice(COMPACT)}))",
        view=lambda: f"fx.make_view(p, fx.make_layout({rng.choice(LAYOUTS)}))",
        whole=f"memory(fx.{kind}).view(fx.make_layout({65536 // width(kind)}, 1))",
    )  # fmt: skip


def of_pointers(rng):
    holes = _holes(rng, kind := rng.choice(KINDS))
    return _start(kind) + [line for _ in range(4) for line in _lines(rng.choice(POINTERS).format_map(holes))]


def _shared(kind):
    """Makes `s`, which points to 8192 bytes of LDS."""
    count = 65536 // width(kind)
    return f"s = fx.SharedAllocator().allocate(fx.Array[fx.{kind}, {count}, 16]).peek().ptr"


def of_swizzles(rng):
    """A swizzle permutes all the bytes, so the threads' writes stay apart."""
    kind = rng.choice(KINDS)
    holes, size = _holes(rng, kind), width(kind) // 8
    base = rng.randint(size.bit_length() - 1, 4)
    mask = rng.randint(1, 3)
    swizzle = f"fx.static(fx.SwizzleType.get({mask}, {base}, {rng.randint(mask, 4)}))"
    run = holes["run"] = max((1 << base) // size, 1)
    where = rng.choice(["global", "global", "buffer", "shared"])
    lines = ["t = fx.thread_idx.x"]
    if where == "shared":
        lines += [_shared(kind), f"for k in fx.range_constexpr({holes['each']}):"]
        lines += [f"    s[t * {holes['each']} + k] = memory(fx.{kind})[t * {holes['each']} + k]", "fx.barrier()"]
    origin = {"global": f"memory(fx.{kind})", "buffer": f"fx.get_iter(rocdl.make_buffer_tensor({holes['whole']}))"}
    lines.append(f"p = fx.apply_swizzle({origin.get(where, 's')}, {swizzle}) + t * {holes['each']}")
    copy = f"{'rocdl.Buffer' if where == 'buffer' else 'fx.Universal'}Copy({run * size * 8})"
    templates = [
        "? p[{at}]", "? {view}[{at}]", "p[{at}] = {value}", "{view}[{at}] = {value}", "? fx.ptr_load(p + {n} + {at})",
        "? fx.recast_iter({T}, p)[{at}]", "? fx.recast_iter(p.type, p)[{at}]", "? p.type.swizzle.mask",
        "? fx.apply_swizzle(p, fx.static(fx.SwizzleType.get(1, 3, 1)))[{at}]",
        "q = p\nif t > 9:\n    q = p + {each} // 2\n? q[{at}]",
        "r = fx.make_rmem_tensor({run}, {T})\n"
        f"fx.copy(fx.make_copy_atom({copy}, {{T}}), (p + {{run}}).view(fx.make_layout({{run}}, 1)), r)\n? r.load()",
    ]  # fmt: skip
    for _ in range(3):
        lines += [*_lines(rng.choice(templates).format_map(holes)), "fx.barrier()"]
    return lines + [f"keep(s[t * {holes['each']} + (t & 7)])"] * (where == "shared")


def of_copies(rng):
    """From the thread's first 64 bytes, through registers and maybe LDS, to its last."""
    kind = rng.choice(KINDS)
    holes, bits = _holes(rng, kind), rng.choice([each for each in (8, 16, 32, 64, 128) if each >= width(kind)])
    run, repeats, half = bits // width(kind), rng.choice([1, 2, 4]), 512 // width(kind)
    step = rng.choice([run, half // repeats])
    layout = f"fx.make_layout(({run}, {repeats}), (1, {step}))"
    staged = rng.choice([each for each in KINDS if width(each) == width(kind)])
    is_buffer = rng.random() < 0.4
    lines = [*_start(kind), f"plain = fx.make_copy_atom(fx.UniversalCopy{bits}b(), fx.{kind})", "atom = plain"]
    if is_buffer:
        lines[1] = (
            f"p = fx.get_iter(rocdl.make_buffer_tensor({holes['whole']}, num_records_bytes=7168)) + t * {2 * half}"
        )
        lines[-1] = f"atom = fx.make_copy_atom(rocdl.BufferCopy{bits}b(), fx.{kind})"
    lines += [
        f"r = fx.make_rmem_tensor(fx.make_layout(({run}, {repeats}), ({int(run > 1)}, {run})), fx.{staged})",
        "r.fill(1)",
    ]
    pred = ""
    if rng.random() < 0.4:
        lines.append(f"pred = fx.make_rmem_tensor(fx.make_layout((1, {repeats}), (1, 1)), fx.Boolean)")
        lines += [f"pred[0, {at}] = (t + {at}) % 3 != 0" for at in range(repeats)]
        pred = ", pred=pred"
    lines += [f"fx.copy(atom, p.view({layout}), r{pred})", "keep(r.load())"]
    if rng.random() < 0.3:
        lines += [_shared(kind), f"fx.copy(plain, r, (s + t * {half}).view({layout}))", "fx.barrier()"]
        lines.append(f"fx.copy(plain, (s + (t ^ 1) * {half}).view({layout}), r)")
    if rng.random() < 0.3:
        return [*lines, f"fx.copy_atom_call(atom, r[None, 0], (p + {half}).view({layout})[None, {repeats - 1}])"]
    return [*lines, f"fx.copy(atom, r, (p + {half}).view({layout}){pred})"]


def of_tiled_copies(rng):
    """From the first half of the memory to the second, which may be transposed."""
    kind, run = rng.choice([("Float32", 1), ("Float32", 4), ("Float16", 2), ("Float16", 8), ("Int32", 2)])
    rows, tall = rng.choice([4, 8, 16]), rng.choice([1, 2])
    across = 64 // rows
    shape, half = (rows * tall, across * run), 32768 // width(kind)
    order = rng.choice([(across, 1), (1, rows)])
    strides = (1, shape[0]) if run == 1 and rng.random() < 0.5 else (shape[1], 1)
    return [
        f"atom = fx.make_copy_atom(fx.UniversalCopy({run * width(kind)}), fx.{kind})",
        f"threads, each = fx.make_layout({rows, across}, {order}), fx.make_layout({tall, run}, ({run}, 1))",
        "mine = fx.make_tiled_copy_tv(atom, threads, each).get_slice(fx.thread_idx.x)",
        f"source = mine.partition_S(memory(fx.{kind}).view(fx.make_layout({shape}, ({shape[1]}, 1))))",
        f"target = mine.partition_D((memory(fx.{kind}) + {half}).view(fx.make_layout({shape}, {strides})))",
        "r = fx.make_fragment_like(source)",
        "fx.copy(atom, source, r)",
        "keep(r.load())",
        "fx.copy(atom, r, target)",
    ]


def of_products(rng):
    """One wave's tiled product, whose fragments then meet flat vectors."""
    kind, k, each = rng.choice([("Float32", 4, 1), ("Float16", 16, 4), ("BFloat16", 16, 4)])
    values, depth = Values(rng), rng.choice([1, 2])
    return [
        f"mma = fx.make_tiled_mma(fx.make_mma_atom(rocdl.MFMA(16, 16, {k}, fx.{kind})), "
        "fx.make_layout((1, 1, 1), (0, 0, 0)))",
        "mine = mma.get_slice(fx.thread_idx.x)",
        f"factor = memory(fx.{kind}).view(fx.make_layout((16, {k * depth}), ({k * depth}, 1)))",
        "total = memory(fx.Float32).view(fx.make_layout((16, 16), (16, 1)))",
        "a, b, c = mine.make_fragment_A(factor), mine.make_fragment_B(factor), mine.make_fragment_C(total)",
        *(f"{name}.store({values.input(kind, (each * depth,), 'tame')})" for name in "ab"),
        f"c.fill({rng.randrange(3)})",
        "fx.gemm(mma, c, a, b, c)",
        "keep(c.load())",
        f"keep(fx.Vector(c.load()) + {values.input('Float32', (4,))})",
        f"keep(fx.fma(c.load(), {values.input('Float32', (4,))}, c.load()))",
    ]


def of_atomics(rng):
    kind = rng.choice(list(ATOMICS))
    holes, lines = _holes(rng, kind), _start(kind)
    for _ in range(3):
        scope = rng.choice(["", ", syncscope=rocdl.SyncScope.Agent", ", ordering=fx.AtomicOrdering.AcqRel"])
        templates = [f"? fx.atomic_{name}(p + {{at}}, {{value}}{scope})" for name in ATOMICS[kind]]
        if kind == "Int32":
            templates.append("? fx.atomic_cas(p + 1, p[t & 1], {value})[0]")
        if kind in ("Int32", "Float32"):
            operation = rng.choice(["Add", "Max", "Min"])
            templates.append(
                "r = fx.make_rmem_tensor(1, {T})\nr.fill({value})\n"
                f"fx.copy(fx.make_copy_atom(fx.UniversalAtomic{operation}({{T}}), {{T}}), r, "
                "p.view(fx.make_layout(1, 1)))"
            )
        lines += _lines(rng.choice(templates).format_map(holes))
    return lines
