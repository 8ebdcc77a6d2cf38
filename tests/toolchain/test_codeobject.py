"""Reading code objects, judged by LLVM's own reader and on the output of another compiler."""

import random
import re
import shutil
import struct
import subprocess

import pytest

from flydsl.codeobject import CodeObjectError, KernelArg, read_kernels
from support.modules import PIPES, build, kernel, lds_kernel, module

OPENCL = """
kernel __attribute__((reqd_work_group_size(32, 2, 1))) void tile(global float *out, char c, long n) {
  local volatile float shared[100];
  volatile float stack[50];
  shared[n] = stack[c];
  *out = shared[c];
}
kernel void empty(void) {}
"""

# Each field, and its key in what `llvm-readelf --notes` prints.
KEYS = {
    "vgprs": "vgpr_count",
    "sgprs": "sgpr_count",
    "lds_bytes": "group_segment_fixed_size",
    "scratch_bytes": "private_segment_fixed_size",
    "max_block_size": "max_flat_workgroup_size",
    "wave_size": "wavefront_size",
    "kernarg_bytes": "kernarg_segment_size",
}


def tool(name, *arguments):
    if (program := shutil.which(name)) is None:
        pytest.skip(f"{name} is not installed")
    done = subprocess.run([program, *arguments], check=False, **PIPES)
    assert done.returncode == 0, done.stderr
    return done.stdout


@pytest.fixture(scope="module")
def image():
    return build(module(lds_kernel(48), kernel(name="other"))).code_object


@pytest.mark.parametrize("arch", ["gfx90a", "gfx1100"])
def test_clangs_object_reads_as_llvm_reads_it(arch, tmp_path):
    source, output = tmp_path / "kernels.cl", tmp_path / "kernels.o"
    source.write_text(OPENCL, encoding="utf-8")
    tool(
        "clang",
        "--no-default-config",
        "--target=amdgcn-amd-amdhsa",
        f"-mcpu={arch}",
        "-nogpulib",
        "-O2",
        "-c",
        source,
        "-o",
        output,
    )
    kernels, notes = read_kernels(output.read_bytes()), tool("llvm-readelf", "--notes", output)
    assert list(kernels) == ["tile", "empty"]
    for field, key in KEYS.items():
        assert [getattr(each, field) for each in kernels.values()] == [
            *map(int, re.findall(rf"\.{key}: +(\d+)", notes))
        ]
    tile = kernels["tile"]
    assert tile.args[:3] == (
        KernelArg(0, 8, "global_buffer"),
        KernelArg(8, 1, "by_value"),
        KernelArg(16, 8, "by_value"),
    )
    assert (tile.lds_bytes, tile.required_block, kernels["empty"].required_block) == (400, (32, 2, 1), ())
    assert tile.scratch_bytes >= 200


def test_any_buffer_is_read(image):
    assert read_kernels(memoryview(bytearray(image)))["k"].lds_bytes == 48


@pytest.mark.parametrize(
    ("damage", "words"),
    [
        (lambda image: b"", "not a code object"),
        (lambda image: b"MZ" + image[2:], "starts with b'MZ"),
        (lambda image: image[:18] + struct.pack("<H", 62) + image[20:], "for machine 62"),
        (lambda image: image.replace(b"AMDGPU\0", b"AMDGPV\0"), "no AMDGPU metadata note"),
        (lambda image: image.replace(b"\xaeamdhsa.kernels", b"\xc1amdhsa.kernels"), "not MessagePack"),
        (lambda image: image.replace(b".vgpr_count", b".vgpr_cound"), "no valid '.vgpr_count'"),
    ],
)
def test_damage_is_described(image, damage, words):
    with pytest.raises(CodeObjectError, match=words):
        read_kernels(damage(image))


def test_every_truncation_is_refused(image):
    for size in range(len(image)):
        with pytest.raises(CodeObjectError):
            read_kernels(image[:size])


def test_changed_bytes_raise_no_other_exception(image):
    draw, refused = random.Random(0), 0
    for _ in range(3000):
        changed = bytearray(image)
        for _ in range(3):
            changed[draw.randrange(len(image))] = draw.randrange(256)
        try:
            read_kernels(changed)
        except CodeObjectError:
            refused += 1
    assert 0 < refused < 3000
