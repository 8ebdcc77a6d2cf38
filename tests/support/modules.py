"""Small MLIR modules for the toolchain's tests, and ways to read what they compile to."""

import os
import re
import subprocess
import sys
import textwrap

import numpy as np

from flydsl import codeobject, toolchain
from flydsl.targets import TARGETS

# One target of each family.
HERE = 'loc("user.py":7:0)'
PIPES = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "encoding": "utf-8"}


def kernel(body="", *, args="%p: !llvm.ptr<1>", attributes="", name="k"):
    attributes = attributes and f"attributes {{{attributes}}}"
    return f"gpu.func @{name}({args}) kernel {attributes} {{\n{body}\ngpu.return\n}}"


def module(*symbols):
    return "module { gpu.module @m {\n" + "\n".join(symbols) + "\n} }"


def build(text, arch="gfx942", **options):
    return toolchain.compile_module(text, TARGETS[arch], **{"listings": True, **options})


def info(compiled, name="k"):
    return codeobject.read_kernels(compiled.code_object)[name]


def mnemonics(compiled):
    """Return the instructions in order, without the suffixes that name an encoding."""
    names = re.findall(r"^\s+([a-z]+_\w+)", compiled.assembly.partition(".amdgpu_metadata")[0], re.MULTILINE)
    return [re.sub(r"_(e32|e64|sdwa)$", "", name) for name in names]


def as_integers(kind):
    """Return the integer type of the same shape and width."""
    return re.sub(r"(?<![a-w])b?f(\d+)(E\w+)?", r"i\1", kind)


def _load(name, pointer, kind):
    bits = as_integers(kind)
    return f"%{name}_bits = llvm.load {pointer} -> {bits}\n%{name} = arith.bitcast %{name}_bits : {bits} to {kind}\n"


def _store(name, pointer, kind):
    bits = as_integers(kind)
    return (
        f"%{name}_bits = arith.bitcast %{name} : {kind} to {bits}\n"
        f"llvm.store volatile %{name}_bits, {pointer} : {bits}, !llvm.ptr<1>\n"
    )


def per_thread(body, inputs, outputs, **options):
    """Return a kernel whose threads each load `inputs`, run `body` and store `outputs`: both map names to types."""
    text = "%thread = rocdl.workitem.id.x : i32\n"
    for name, kind in {**inputs, **outputs}.items():
        text += f"%{name}_at = llvm.getelementptr %{name}_ptr[%thread] : "
        text += f"(!llvm.ptr<1>, i32) -> !llvm.ptr<1>, {as_integers(kind)}\n"
    text += "".join(_load(name, f"%{name}_at : !llvm.ptr<1>", kind) for name, kind in inputs.items())
    text += body + "\n" + "".join(_store(name, f"%{name}_at", kind) for name, kind in outputs.items())
    return kernel(text, args=", ".join(f"%{name}_ptr: !llvm.ptr<1>" for name in [*inputs, *outputs]), **options)


def unsigned(values):
    values = np.asarray(values)
    return values.view(f"u{values.itemsize}")


def folded(body, inputs, outputs, arch="gfx1100"):
    """Have LLVM's optimiser evaluate `body`, and return the bits of each output.

    `inputs` maps names to (type, array). They come from constant memory, which MLIR does not look into, so LLVM folds
    just what the toolchain made of the operations. That needs neither a GPU nor our emulator.
    """
    symbols, text = [], ""
    for name, (kind, values) in inputs.items():
        bits, numbers = as_integers(kind), unsigned(values).tolist()
        value = f"dense<{numbers}>" if kind.startswith("vector") else numbers
        symbols.append(
            f"llvm.mlir.global internal constant @{name}({value} : {bits}) {{addr_space = 4 : i32}} : {bits}"
        )
        text += f"%{name}_at = llvm.mlir.addressof @{name} : !llvm.ptr<4>\n"
        text += _load(name, f"%{name}_at : !llvm.ptr<4>", kind)
    text += body + "\n"
    for name, kind in outputs.items():  # each to 64 bits, so that one pattern reads them all
        bits = as_integers(kind)
        wide = re.sub(r"i\d+", "i64", bits)
        text += f"%{name}_raw = arith.bitcast %{name} : {kind} to {bits}\n"
        text += f"%{name}_wide = {'arith.bitcast' if bits == wide else 'arith.extui'} %{name}_raw : {bits} to {wide}\n"
        text += f"llvm.store volatile %{name}_wide, %p : {wide}, !llvm.ptr<1>\n"
    listing = build(module(*symbols, kernel(text)), arch).llvm_ir
    stores = re.findall(r"store volatile (?:<(\d+) x i64>|i64) (.*), ptr addrspace\(1\)", listing)
    results = {}
    for name, (count, value) in zip(outputs, stores, strict=True):
        assert not re.search("%|poison|undef", value), f"{name} did not fold to numbers: {value[:200]}"
        numbers = [int(word) % 2**64 for word in re.findall(r"(?<![\w-])-?\d+", value)] or [0]
        results[name] = np.broadcast_to(np.array(numbers, np.uint64), int(count or 1))
    return results


def floats_of(bits, dtype):
    """Return the numbers, as f64, that an output of `folded` stands for."""
    with np.errstate(invalid="ignore"):
        return bits.astype(f"u{np.dtype(dtype).itemsize}").view(dtype).astype(np.float64)


def assert_same_floats(actual, expected):
    """Any NaN matches any other; the sign of a zero counts."""
    expected = np.asarray(expected).astype(np.float64)
    np.testing.assert_array_equal(actual, expected)
    np.testing.assert_array_equal(np.signbit(actual)[expected == 0], np.signbit(expected)[expected == 0])


def lds_global(name, size, alignment=16):
    attributes = f"addr_space = 3 : i32, alignment = {alignment} : i64"
    return f"llvm.mlir.global internal @{name}() {{{attributes}}} : !llvm.array<{size} x i8>"


def touch(name):
    """Return lines that keep the global `name` in LDS alive."""
    return f"""%{name} = llvm.mlir.addressof @{name} : !llvm.ptr<3>
        %{name}_at = llvm.ptrtoint %{name} : !llvm.ptr<3> to i32
        llvm.store volatile %{name}_at, %p : i32, !llvm.ptr<1>
        llvm.store volatile %{name}_at, %{name} : i32, !llvm.ptr<3>
    """


def lds_kernel(size, name="k"):
    return lds_global(f"{name}_lds", size) + "\n" + kernel(touch(f"{name}_lds"), name=name)


def run_python(script, folder, **environment):
    """Run a script from a file in `folder`, and return what it prints."""
    file = folder / "script.py"
    file.write_text(textwrap.dedent(script), encoding="utf-8")
    done = subprocess.run(
        [sys.executable, file], env={**os.environ, **environment}, cwd=folder, check=False, timeout=300, **PIPES
    )
    assert done.returncode == 0, done.stderr
    return done.stdout
