"""Runs a function of scalars as a kernel, one thread for each row of its inputs, and collects what it returns."""

import numpy as np

import flydsl.compiler as flyc
import flydsl.expr as fx

UNSIGNED = {8: fx.Uint8, 16: fx.Uint16, 32: fx.Uint32, 64: fx.Uint64}
DTYPES = {
    np.dtype(kind.numpy_dtype): kind
    for kind in (*UNSIGNED.values(), fx.Int8, fx.Int16, fx.Int32, fx.Int64, fx.Float16, fx.Float32, fx.Float64)
}


def _scalars(value):
    """What to store for a result, as types that NumPy has."""
    if isinstance(value, (fx.Vector, tuple, list)):
        return [scalar for part in value for scalar in _scalars(part)]
    value = fx.as_numeric(value)
    return [value.to({fx.BFloat16: fx.Float32, fx.Index: fx.Int64}.get(value.dtype, value.dtype))]


def _bits(value):
    return fx.Uint64(value.bitcast(UNSIGNED[value.width]) if value.dtype.is_float else value)


def _column(bits, dtype):
    return bits != 0 if dtype is fx.Boolean else bits.astype(f"u{dtype.width // 8}").view(dtype.numpy_dtype)


def evaluate(run, body, *columns, arch=None, block=None, capacity=1024):
    """`body` takes one number of each column and returns a dict. Each entry comes back as an array of its type.

    A vector or a tuple gives a row for each thread.
    """
    threads = len(columns[0])
    block = block or (threads, 1, 1)
    inputs = np.stack([each.view(f"u{each.itemsize}").astype(np.uint64) for each in columns])
    outputs = np.zeros((capacity, threads), np.uint64)
    forms = {}

    @flyc.kernel
    def kernel(source: fx.Tensor, target: fx.Tensor):
        x, y, z = fx.thread_idx
        thread = x + block[0] * (y + block[1] * z)
        kinds = [DTYPES[each.dtype] for each in columns]
        values = [UNSIGNED[kind.width](source[at, thread]).bitcast(kind) for at, kind in enumerate(kinds)]
        row = 0
        for name, result in body(*values).items():
            scalars = _scalars(result)
            forms[name] = (row, [each.dtype for each in scalars], isinstance(result, (fx.Vector, tuple, list)))
            for each in scalars:
                (fx.get_iter(target) + thread)[row * threads] = _bits(each)
                row += 1
        assert row <= capacity

    @flyc.jit
    def launch(source: fx.Tensor, target: fx.Tensor):
        kernel(source, target).launch(grid=1, block=block)

    run(launch, inputs, outputs, arch=arch)
    results = {}
    for name, (row, dtypes, is_sequence) in forms.items():
        parts = [_column(outputs[row + at], dtype) for at, dtype in enumerate(dtypes)]
        results[name] = np.stack(parts, axis=1) if is_sequence else parts[0]
    return results


def assert_same(got, expected):
    """Two dicts of arrays have the same names, types and values. NaN equals NaN, and 0.0 differs from -0.0."""
    assert got.keys() == expected.keys()
    for name, wanted in expected.items():
        wanted = np.broadcast_to(wanted, got[name].shape)
        np.testing.assert_array_equal(got[name], wanted, err_msg=str(name), strict=True)
        if wanted.dtype.kind == "f":
            assert (np.signbit(got[name]) == np.signbit(wanted))[wanted == 0].all(), name


def traced(body, arch="gfx942", hints=None):
    """Compile `body` as a kernel that takes an array of Int32."""
    kernel = flyc.kernel(body)

    @flyc.jit
    def launch(array: fx.Tensor):
        kernel(array).launch(grid=1, block=64)

    return flyc.compile[hints or {}](launch).build(np.zeros(64, np.int32), arch=arch)
