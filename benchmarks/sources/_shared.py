"""What several sources use."""

import flydsl.expr as fx
from flydsl.runtime.device import is_rdna_arch

RADEON = is_rdna_arch()
WAVE = 32 if RADEON else 64
THREADS = 256


def load(source, dtype):
    """The elements of a one-dimensional tensor of 128 bits, as a vector."""
    registers = fx.make_fragment_like(source)
    fx.copy(fx.make_copy_atom(fx.UniversalCopy128b(), dtype), source, registers)
    return registers.load()


def store(vector, target, dtype):
    registers = fx.make_fragment_like(target)
    registers.store(vector)
    fx.copy(fx.make_copy_atom(fx.UniversalCopy128b(), dtype), registers, target)


def chunk(row, width, index):
    return fx.logical_divide(row, fx.make_layout(width, 1))[None, index]


def across_wave(value, combine):
    for step in range(WAVE.bit_length() - 1):
        value = combine(value, value.shuffle_xor(fx.Int32(1 << step), fx.Int32(WAVE)))
    return value


@fx.struct
class Partials:
    first: fx.Array[fx.Float32, THREADS // WAVE, 16]
    second: fx.Array[fx.Float32, THREADS // WAVE, 16]


def across_block(value, combine, scratch):
    """Every lane of a wave holds the same value when it is stored, so they need not take turns."""
    slots = scratch.view(fx.make_layout(THREADS // WAVE, 1))
    slots[fx.thread_idx.x // WAVE] = across_wave(value, combine)
    fx.gpu.barrier()
    total = slots[0]
    for wave in range(1, THREADS // WAVE):
        total = combine(total, slots[wave])
    return total


def add(a, b):
    return a + b


def larger(a, b):
    return a.maximumf(b)


def matrix_atom():
    instruction = fx.rocdl.WMMA if RADEON else fx.rocdl.MFMA
    return fx.make_mma_atom(instruction(16, 16, 16, fx.Float16, fx.Float32))
