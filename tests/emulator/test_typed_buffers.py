"""Typed buffer access against NumPy. LLVM's assembler gives each format its number."""

import numpy as np
import pytest

from flydsl.runtime.sanitizer import sanitize
from flydsl.targets import get_target
from support.disassembly import assert_decoder_agrees
from support.emulator import clang, hip

FORMATS = {
    "8_UNORM": "u1", "8_8_SNORM": "i1", "8_8_8_8_SSCALED": "i1", "8_8_8_8_UINT": "u1", "16_FLOAT": "f2",
    "16_16_SINT": "i2", "16_16_16_16_UNORM": "u2", "32_UINT": "u4", "32_32_FLOAT": "f4", "32_32_32_SINT": "i4",
    "32_32_32_32_FLOAT": "f4",
}  # fmt: skip
CHIPS = ["gfx900", "gfx942", "gfx1030", "gfx1100", "gfx1201"]
WAITS = {"gfx1201": "s_wait_loadcnt 0"}


def run(arch, lines, memory, registers, size=1 << 20, flags=None):
    """Give each line a row of `memory` as its buffer, and four words for each of 32 threads in v[20:23]."""
    body = "".join(
        f"""{{ Words data = registers[{row} * 32 + THREAD];
        u64 base = (u64)memory + {row * memory[0].nbytes};
        Words buffer = {{base, base >> 32, {size}, {flags or get_target(arch).family.buffer_flags}}};
        __asm__ volatile("{line} offen\\n {WAITS.get(arch, "s_waitcnt vmcnt(0)")}"
                         : "+{{v[20:23]}}"(data) : "v"(16 * THREAD), "s"(buffer), "s"(0) : "memory");
        registers[{row} * 32 + THREAD] = data; }}"""
        for row, line in enumerate(lines)
    )
    source = f"typedef VECTOR(u32, 4) Words; KERNEL k(GLOBAL void* memory, GLOBAL Words* registers) {{ {body} }}"
    image = clang.compile_c(source, arch)
    with sanitize():
        hip.run(image, arch, memory, registers, block=32)
    assert_decoder_agrees(image, arch)


def typed(verb, name, arch):
    data, _, number = name.rpartition("_")
    words = f"BUF_FMT_{name}" if get_target(arch).family.radeon else f"BUF_DATA_FORMAT_{data},BUF_NUM_FORMAT_{number}"
    return f"tbuffer_{verb}_format_xyzw %0, %1, %2, %3 format:[{words}]"


def random_memory():
    """No two bytes are a NaN, or the integer that is below -1 when it is normalised."""
    return np.random.default_rng(0).choice(np.uint8([0, 1, 37, 60, 123, 129, 201, 251]), (len(FORMATS), 32, 16))


@pytest.mark.parametrize("arch", CHIPS)
def test_loads_convert_and_stores_convert_back(arch):
    memory, registers = random_memory(), np.zeros((len(FORMATS), 32, 4), np.uint32)
    run(arch, [typed("load", name, arch) for name in FORMATS], memory, registers)
    for (name, kind), stored, loaded in zip(FORMATS.items(), memory, registers, strict=True):
        count, expected = name.count("_"), np.tile([0.0, 0, 0, 1], (32, 1))
        expected[:, :count] = stored.view(kind)[:, :count] / (np.iinfo(kind).max if "NORM" in name else 1.0)
        wide = np.dtype(f"{kind[0]}4" if "INT" in name else "f4")
        np.testing.assert_array_equal(loaded.view(wide), expected.astype(wide), err_msg=name)
    again = np.zeros_like(memory)
    run(arch, [typed("load" if "SCALED" in name else "store", name, arch) for name in FORMATS], again, registers)
    for (name, kind), stored, copy in zip(FORMATS.items(), memory, again, strict=True):
        size = 0 if "SCALED" in name else name.count("_") * np.dtype(kind).itemsize
        np.testing.assert_array_equal(copy, stored * (np.arange(16) < size), err_msg=name)


@pytest.mark.parametrize(
    ("arch", "bytes_unorm", "halves"),
    [
        ("gfx942", 10 << 15, "format_d16"),
        ("gfx1030", 56 << 12, "format_d16"),
        ("gfx1201", 42 << 12, "d16_format"),
    ],
)
def test_the_descriptor_gives_the_format_the_order_and_the_end(arch, bytes_unorm, halves):
    memory, registers = random_memory()[:2], np.zeros((2, 32, 4), np.uint32)
    blue_one_red_zero = 6 | 1 << 3 | 4 << 6
    flags = get_target(arch).family.buffer_flags & ~0x7F000 | bytes_unorm | blue_one_red_zero
    lines = ["buffer_load_format_xyzw %0, %1, %2, %3", f"buffer_load_{halves}_xyzw v[20:21], %1, %2, %3"]
    run(arch, lines, memory, registers, size=16 * 20 + 3, flags=flags)
    expected = np.dstack([memory[..., 2] / 255, np.ones((2, 32)), memory[..., 0] / 255, np.zeros((2, 32))])
    expected[:, 20:] = 0, 1, 0, 0
    np.testing.assert_array_equal(registers[0].view(np.float32), expected[0].astype(np.float32))
    np.testing.assert_array_equal(registers[1].view(np.float16)[:, :4], expected[1].astype(np.float16))


@pytest.mark.parametrize(
    ("line", "message"),
    [
        (typed("load", "10_11_11_FLOAT", "gfx1100"), "components of 10 or 11 bits"),
        (typed("store", "8_USCALED", "gfx1100"), "scaled buffer format cannot be stored"),
        ("tbuffer_store_format_x v20, %1, %2, %3 format:[BUF_FMT_8_8_UINT]", "gives all components"),
    ],
)
def test_the_rest_is_refused(line, message):
    with pytest.raises(hip.HipError, match=message):
        run("gfx1100", [line], random_memory(), np.zeros((32, 4), np.uint32))
