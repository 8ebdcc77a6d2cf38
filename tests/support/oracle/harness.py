"""Runs generated kernels under whichever FlyDSL is installed. As a script, it serves upstream's side, a batch a line.

A program is the body of a kernel of 64 threads. It takes its inputs from `given` and `memory`, and hands its results to
`keep`. These use MLIR's own loads and stores, so that they add nothing of the language to what is compared.
"""

import base64
import ctypes
import functools
import importlib.util
import json
import math
import os
import random
import re
import sys
import tempfile
import textwrap
from pathlib import Path
from types import SimpleNamespace

import numpy as np

import flydsl.compiler as flyc
import flydsl.expr as fx
from flydsl._mlir import ir
from flydsl._mlir.dialects import arith, llvm

THREADS = 64
MEMORY = 8192  # bytes that a program may read and write. They start at a multiple of this, for the sake of swizzles
WIDEST, MOST_KEPT = 128, 15
ROOM = MEMORY + MOST_KEPT * THREADS * WIDEST  # for each program
TABLE = 8192  # bytes of inputs for each type and domain
KINDS = {
    "Int8": "i1", "Int16": "i2", "Int32": "i4", "Int64": "i8", "Uint8": "u1", "Uint16": "u2", "Uint32": "u4",
    "Uint64": "u8", "Float16": "f2", "BFloat16": "f4", "Float32": "f4", "Float64": "f8",
}  # fmt: skip
# "any" has the ends of a type's range, infinities and NaN. "tame" overflows nothing. "small" may divide, or shift.
DOMAINS = ("any", "tame", "small")
PREAMBLE = """\
import flydsl.compiler as flyc
import flydsl.expr as fx
from flydsl._mlir.dialects import arith as raw_arith, math as raw_math
from flydsl.expr import T, arith, rocdl
"""

now = SimpleNamespace(program=None, kept={}, data=None, out=None, thread=None, is_upstream=__name__ == "__main__")


def _number(rng, kind, domain):
    if kind.kind == "f":
        if domain == "any" and rng.random() < 0.3:
            return rng.choice([0.0, -0.0, 1.0, -1.0, 0.5, 2.5, math.inf, -math.inf, math.nan, 60000.0, 1e-6])
        return rng.uniform(0.1, 0.9) if domain == "small" else rng.choice([-1, 1]) * rng.uniform(0.25, 6)
    ends = np.iinfo(kind)
    if domain == "any":
        return rng.choice([ends.min, ends.max, 0, 1, ends.max // 2 + 1, *[rng.randint(ends.min, ends.max)] * 5])
    return rng.randint(1, 7) if domain == "small" else rng.randint(max(ends.min, -50), 50)


@functools.cache
def inputs():
    rng, tables = random.Random(0), []
    for name, code in KINDS.items():
        for domain in DOMAINS:
            numbers = np.array([_number(rng, np.dtype(code), domain) for _ in range(TABLE // 8)], code)
            bits = numbers.view("u2")[1::2] if name == "BFloat16" else numbers
            tables.append(bits.tobytes().ljust(TABLE, b"\0"))
    return b"".join(tables)


def first_memory():
    """No two of these are alike, and they are ordinary numbers in each type of 16 bits or more."""
    return (0x3000 + np.arange(MEMORY // 2, dtype="u2")).view("u1")


def _address(base, start, step):
    word = ir.IntegerType.get_signless(32)
    offset = arith.AddIOp(arith.MulIOp(now.thread, arith.constant(word, step)).result, arith.constant(word, start))
    return llvm.GEPOp(base.type, base, [offset.result], [-(2**31)], ir.IntegerType.get_signless(8), None).result


def begin(data, out, program):
    now.program, now.kept[program], now.thread = program, [], fx.thread_idx.x.ir_value()
    now.data, now.out = fx.to_llvm_ptr(fx.get_iter(data)), fx.get_iter(out)


def given(dtype, domain, number, shape=None):
    """An input that differs from thread to thread: a scalar, or a vector of that shape."""
    size, table = dtype.width // 8, list(KINDS).index(dtype.__name__) * len(DOMAINS) + DOMAINS.index(domain)
    kind = dtype.ir_type if shape is None else fx.Vector.make_type(shape, dtype)
    value = llvm.LoadOp(kind, _address(now.data, table * TABLE + number * size, 13 * size), alignment=size).result
    return dtype(value) if shape is None else fx.Vector(value, shape, dtype)


def memory(dtype):
    """A pointer to this program's own bytes, which are compared when it ends."""
    kind = fx.PointerType.get(dtype.ir_type, fx.AddressSpace.Global, 16)
    return fx.inttoptr(kind, fx.ptrtoint(now.out) + now.program * ROOM)


def _form(value):
    if isinstance(value, fx.Vector):
        return f"{value.dtype.__name__} vector {value.shape}"
    if isinstance(value, fx.Numeric):
        return type(value).__name__
    return "raw" if isinstance(value, ir.Value) else type(value).__name__


def _store(value, slot):
    raw = value if isinstance(value, ir.Value) else fx.as_numeric(value).ir_value()
    is_vector = isinstance(raw.type, ir.VectorType)
    lanes, lane = (raw.type.shape[0], str(raw.type.element_type)) if is_vector else (1, str(raw.type))
    width = 64 if lane == "index" else max(int(re.search(r"\d+", lane)[0]), 8)
    whole = ir.IntegerType.get_signless(width)
    whole = ir.VectorType.get([lanes], whole) if is_vector else whole
    if lane in ("index", "i1", "i4"):
        raw = (arith.IndexCastOp if lane == "index" else arith.ExtUIOp)(whole, raw).result
    elif lane.startswith("f8"):
        raw = arith.BitcastOp(whole, raw).result
    size = lanes * width // 8
    assert size <= WIDEST and slot < MOST_KEPT
    start = now.program * ROOM + MEMORY + slot * THREADS * WIDEST
    llvm.StoreOp(raw, _address(fx.to_llvm_ptr(now.out), start, size), alignment=1)
    return {"form": _form(value), "lane": lane, "start": start, "size": size * THREADS}


def _failure(error):
    return f"{type(error).__name__}: {error}"[:400]


def keep(value):
    """Store a result. If it is given as a function, an error in that costs the program only this result."""
    kept, operations = now.kept[now.program], ir.InsertionPoint.current.block.operations
    mark = len(operations)
    try:
        result = _store(value() if callable(value) else value, len(kept))
        for operation in list(operations)[mark:] if now.is_upstream else ():
            operation.verify()
    except Exception as error:  # noqa: BLE001 (each is an answer)
        result = {"error": _failure(error)}
        for operation in reversed(list(operations)[mark:]) if now.is_upstream else ():
            operation.erase()
    kept.append(result)


def _launcher(programs, hints, folder):
    lines = [PREAMBLE]
    for number, text in enumerate(programs):
        lines += ["@flyc.kernel", f"def program{number}(data: fx.Tensor, out: fx.Tensor):"]
        lines += [f"    begin(data, out, {number})", textwrap.indent(text, "    ")]
    lines += ["@flyc.jit", "def launch(data: fx.Tensor, out: fx.Tensor):"]
    shape = f"grid=(1, 1, 1), block=({THREADS}, 1, 1)"
    lines += [f"    program{number}(data, out).launch({shape})" for number in range(len(programs))]
    lines += ["    finish()"]
    file = Path(folder, "programs.py")
    file.write_text("\n".join(lines) + "\n", encoding="utf-8")
    spec = importlib.util.spec_from_file_location("programs", file)
    module = importlib.util.module_from_spec(spec)
    vars(module).update(begin=begin, given=given, memory=memory, keep=keep, finish=finish)
    spec.loader.exec_module(module)
    module.launch.compile_hints = dict(hints)
    return module.launch


def finish():
    now.program = None


_FLAGGED = re.compile(
    r"= (?:tail )?(fadd|fsub|fmul|fdiv|frem|fneg|fcmp|fpext|fptrunc|call)"
    r"((?: (?:fast|nnan|ninf|nsz|arcp|contract|afn|reassoc)\b)*)(?:[^@\n]*@(?:llvm\.|__ocml_)([\w.]+?)[._]v?\d*b?f\d+)?"
)


def flags_by_program(llvm_ir):
    """Each float instruction or function in a kernel, with the sets of flags that it has there."""
    found = {}
    for number, body in re.findall(r"^define [^\n]*@program(\d+)\w*\((.*?)^}", llvm_ir, re.MULTILINE | re.DOTALL):
        flags = found[int(number)] = {}
        for instruction, words, function in _FLAGGED.findall(body):
            if function or instruction != "call":
                flags[function or instruction] = sorted({*flags.get(function or instruction, ()), words.strip()})
    return found


def _text(array):
    return base64.b64encode(array.tobytes()).decode()


def run_batch(launch, programs, hints, with_flags):
    """Give each program's answer; or what went wrong, and in which program if that is known.

    `launch(launcher, data, out, with_flags, folder)` runs a launcher, and returns the IR that reached LLVM if asked to.
    """
    room = np.zeros((len(programs) + 1) * ROOM, "u1")
    out = room[-room.ctypes.data % MEMORY :][: len(programs) * ROOM]
    out.reshape(-1, ROOM)[:, :MEMORY] = first_memory()
    data = np.frombuffer(bytearray(inputs()), "i4")
    now.program, now.kept = None, {}
    with tempfile.TemporaryDirectory() as folder:
        try:
            llvm_ir = launch(_launcher(programs, hints, folder), data, out.view("i4"), with_flags, folder)
        except Exception as error:  # noqa: BLE001 (each is an answer)
            return {"error": _failure(error), "culprit": now.program}
    flags, answers = flags_by_program(llvm_ir or ""), []
    for number in range(len(programs)):
        for result in now.kept[number]:
            if "start" in result:
                result["bits"] = _text(out[result.pop("start") :][: result.pop("size")])
        own = out[number * ROOM :][:MEMORY]
        changed = None if (own == first_memory()).all() else _text(own)
        answers.append({"kept": now.kept[number], "memory": changed, "flags": flags[number] if with_flags else {}})
    return {"answers": answers}


def launch_here(launcher, data, out, with_flags, folder):
    from flydsl import toolchain

    artifact = flyc.compile(launcher, data, out).artifact
    if with_flags:
        return toolchain.compile_module(artifact.traced.kernels, artifact.target, listings=True).llvm_input
    return None


def launch_upstream(launcher, data, out, with_flags, folder):
    import torch

    hip, tensors = ctypes.CDLL("libamdhip64.so.7"), [torch.from_numpy(data), torch.from_numpy(out)]
    os.environ.update(FLYDSL_DUMP_IR=str(int(with_flags)), FLYDSL_DUMP_DIR=folder)
    start = os.lseek(2, 0, os.SEEK_END)
    compiled = flyc.compile(launcher, *tensors)
    if b"error" in (log := os.pread(2, 4000, start)):  # LLVM complains, and hands over an object all the same
        raise RuntimeError(log.decode(errors="replace"))
    for array in (data, out):
        assert hip.hipHostRegister(ctypes.c_void_p(array.ctypes.data), ctypes.c_size_t(array.nbytes), 0) == 0
    compiled(*tensors)
    if status := hip.hipDeviceSynchronize():
        sys.exit(f"the launch failed with status {status}")  # and so would every later one
    for array in (data, out):
        hip.hipHostUnregister(ctypes.c_void_p(array.ctypes.data))
    return next(Path(folder).glob("*/*.ll")).read_text(encoding="utf-8") if with_flags else None


if __name__ == "__main__":
    with os.fdopen(os.dup(1), "w", encoding="utf-8") as replies:
        os.dup2(os.open(os.devnull, os.O_WRONLY), 1)  # upstream tells of each dump
        for line in sys.stdin:
            print(json.dumps(run_batch(launch_upstream, *json.loads(line))), file=replies, flush=True)
