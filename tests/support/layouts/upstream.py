"""The script that asks upstream: it reads a list of calls, and prints the text of each result, or null for a refusal.

A call is `[name, arguments]`. An argument is plain JSON, or `{"type": text}` for a value of that upstream type.
"""

import json
import os
import re
import signal
import sys


def text(result):
    if isinstance(result, (list, tuple)):
        return " ; ".join(map(text, result))
    if isinstance(result, (bool, int)):
        return str(int(result))
    printed = str(getattr(result, "type", result))
    if printed in ("i32", "i64"):
        return "?" if printed == "i32" else "?{i64}"
    if printed.startswith("!fly.coord_tensor"):
        offset, layout = printed[len("!fly.coord_tensor<") : -1].split(", ", 1)
        return f"{layout} ; {offset}"
    return re.sub(r"^!fly\.\w+<(.*)>$", r"\1", printed)


def lowered_offset(fx, partition, thread):
    """Partition for a run-time thread, compile that with the thread's value put in, and return the offset."""
    from flydsl._mlir import ir, passmanager
    from flydsl._mlir.dialects import arith, func

    module, i32 = ir.Module.create(), ir.IntegerType.get_signless(32)
    with ir.InsertionPoint(module.body):
        function = func.FuncOp("offset", ir.FunctionType.get([i32], [i32]))
    with ir.InsertionPoint(function.add_entry_block()):
        offset = fx.get_scalar(fx.get_iter(partition(fx.Int32(function.arguments[0]))))
        func.ReturnOp([fx.Int32(offset).ir_value()])
    passmanager.PassManager.parse("builtin.module(fly-canonicalize,fly-layout-lowering)").run(module.operation)
    body = function.entry_block
    with ir.InsertionPoint.at_block_begin(body):
        body.arguments[0].replace_all_uses_with(arith.constant(i32, thread))
    passmanager.PassManager.parse("builtin.module(canonicalize)").run(module.operation)
    (constant,) = re.findall(r"arith.constant (\d+) : i32", str(module))
    return int(constant)


def operations(fx):
    """Return the calls that are not just one function of `flydsl.expr`."""

    def tensor(layout, origin=0):
        return fx.make_view(fx.make_int_tuple(origin), layout)

    def mma_op(unit, shape, a, b, acc):
        if unit == "fma":
            return fx.UniversalFMA(getattr(fx, a))
        a, b, acc = (getattr(fx, name).ir_type for name in (a, b, acc))
        makers = {
            "mfma": fx.rocdl.MmaOpCDNA3_MFMAType.get,
            "mfma-scaled": fx.rocdl.cdna4.MFMA_Scale,
            "wmma-gfx11": fx.rocdl.MmaOpGFX11_WMMAType.get,
            "wmma-gfx12": fx.rocdl.MmaOpGFX120X_WMMAType.get,
            "wmma-gfx1250": fx.rocdl.MmaOpGFX1250_WMMAType.get,
            "wmma-gfx1250-scaled": fx.rocdl.WMMAScale,
        }
        return makers[unit](*shape, a, b, acc)

    def mma_atom(*op):
        atom = fx.make_mma_atom(mma_op(*op))
        return atom.thr_layout, atom.shape_mnk, atom.layout_A_tv, atom.layout_B_tv, atom.layout_C_tv

    def copy_op(kind, *sizes):
        makers = {
            "universal": fx.UniversalCopy,
            "buffer": fx.rocdl.BufferCopy,
            "transpose": fx.rocdl.cdna4.LDSReadTrans,
        }
        return makers[kind](*sizes)

    def copy_atom(op, val_bits):
        atom = fx.make_copy_atom(copy_op(*op), val_bits)
        return atom.thr_layout, atom.layout_src_tv, atom.layout_dst_tv, atom.layout_ref_tv

    def tiled_mma(op, atom_layout, permutation):
        return fx.make_tiled_mma(fx.make_mma_atom(mma_op(*op)), atom_layout, permutation)

    def tiled_copy(op, val_bits, how, *args):
        atom = fx.make_copy_atom(copy_op(*op), val_bits)
        if how == "tv":
            return fx.make_tiled_copy_tv(atom, *args)
        return getattr(fx, f"make_tiled_copy_{how}")(atom, tiled_mma(*args))

    def copy_layouts(copy):
        copy = tiled_copy(*copy)
        return copy.tile_mn, copy.layout_tv_tiled, copy.layout_src_tv_tiled, copy.layout_dst_tv_tiled

    def mma_layouts(mma):
        mma = tiled_mma(*mma)
        return mma.tile_size_mnk, mma.thr_layout_vmnk, *(getattr(mma, f"tv_layout_{x}_tiled") for x in "ABC")

    def make_layout_tv(threads, values):
        shape, layout = fx.make_layout_tv(threads, values)
        return fx.make_int_tuple(shape), layout

    def mma_partition(mma, name, view, thread):
        return getattr(tiled_mma(*mma).get_slice(thread), f"partition_{name}")(tensor(*view))

    def mma_offset(mma, name, layout, thread):
        def partition(index):
            op, *known = mma
            rebuilt = [op, *(None if value is None else fx.static(value.type) for value in known)]
            return mma_partition(rebuilt, name, [fx.static(layout.type)], index)

        return lowered_offset(fx, partition, thread)

    def operand(name):
        return getattr(fx.MmaOperand, name)

    def registers(layout):
        return fx.make_rmem_tensor(layout, fx.Float16)

    return {
        "mma_atom": mma_atom,
        "copy_atom": copy_atom,
        "copy_layouts": copy_layouts,
        "mma_layouts": mma_layouts,
        "partition_src": lambda copy, view, thread: tiled_copy(*copy).get_slice(thread).partition_S(tensor(*view)),
        "partition_dst": lambda copy, view, thread: tiled_copy(*copy).get_slice(thread).partition_D(tensor(*view)),
        "retile": lambda copy, layout: fx.get_layout(tiled_copy(*copy).get_slice(0).retile(registers(layout))),
        "mma_partition": mma_partition,
        "mma_offset": mma_offset,
        "mma_partition_shape": lambda mma, name, shape: fx.tiled_mma_partition_shape(
            operand(name), tiled_mma(*mma), shape
        ),
        "mma_fragment": lambda mma, name, layout, stages: fx.get_layout(
            fx.mma_make_fragment(operand(name), tiled_mma(*mma), registers(layout), stages=stages)
        ),
        "slice_and_offset": lambda layout, coord: fx.slice(tensor(layout), coord),
        "make_fragment_layout_like": lambda layout: fx.make_fragment_layout_like(registers(layout)),
        "make_layout_tv": make_layout_tv,
        "append": lambda base, elem, n: fx.append(base, elem, n=n),
        "prepend": lambda base, elem, n: fx.prepend(base, elem, n=n),
    }


def answer(calls, out):
    import flydsl.expr as fx
    from flydsl._mlir import ir

    def decode(argument):
        if isinstance(argument, dict):
            return ir.Operation.create("builtin.unrealized_conversion_cast", [ir.Type.parse(argument["type"])]).result
        return list(map(decode, argument)) if isinstance(argument, list) else argument

    special = operations(fx)
    for name, arguments in calls:
        signal.alarm(20)
        function, operands = special.get(name) or getattr(fx, name), decode(arguments)
        try:
            result = text(function(*operands))
        except (ValueError, TypeError, RuntimeError, AssertionError, ir.MLIRError):
            result = None
        print(json.dumps(result), file=out, flush=True)


def main():
    import resource

    import flydsl.expr  # noqa: F401 (loaded once, before the forks)
    from flydsl._mlir import ir

    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    for crash in (signal.SIGABRT, signal.SIGSEGV, signal.SIGFPE):
        signal.signal(crash, signal.SIG_DFL)  # LLVM's own handlers take long over a backtrace
    calls, results = json.load(sys.stdin), []
    context = ir.Context()
    context.enable_multithreading(False)
    with context, ir.Location.unknown(), ir.InsertionPoint((module := ir.Module.create()).body):  # noqa: F841
        # Upstream refuses many operands by aborting. A child answers until it dies, and the next one carries on.
        while len(results) < len(calls):
            reading, writing = os.pipe()
            if not (child := os.fork()):
                answer(calls[len(results) :], os.fdopen(writing, "w"))
                os._exit(0)
            os.close(writing)
            with os.fdopen(reading) as lines:
                results += map(json.loads, lines)
            status = os.waitpid(child, 0)[1]
            if os.WIFSIGNALED(status):
                results.append(None)
            elif status:
                sys.exit("the child raised an unexpected exception")
    json.dump(results, sys.stdout)


if __name__ == "__main__":
    main()
