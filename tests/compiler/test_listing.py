"""The assembly with its lines of Python."""

import re

import numpy as np
import pytest

import flydsl.compiler as flyc
import flydsl.expr as fx
from flydsl.compiler.listing import with_source
from support.blocks import build_block
from support.findings import place

COMMENT = re.compile(r"^; (?:\w+\.py:\d+: .*|no single line)\n", re.MULTILINE)


def reciprocal(x):
    return fx.Float32(fx.rocdl.rcp(x.dtype.ir_type, x))  # helper, with no v_fma


def body(i, x, out):
    value = x[i]  # load
    if (value := reciprocal(value)) > 0:
        out[i] = value  # store


@pytest.mark.parametrize("arch", ["gfx942", "gfx1201"])
def test_each_instruction_follows_its_line(arch):
    artifact = build_block(body, np.zeros(64, np.float32), np.zeros(64, np.float32), arch=arch)
    code_object, listing = artifact.code_object, artifact.listing
    for mnemonic, comment in {"global_load": "load", "_rcp_": "helper, with no v_fma", "global_store": "store"}.items():
        quoted = COMMENT.findall(listing[: listing.index(mnemonic)])[-1]
        assert quoted.startswith(f"; test_listing.py:{place(comment)[1]}: ")
        assert quoted.endswith(f"# {comment}\n")
    assert COMMENT.sub("", listing) == artifact.assembly
    assert "v_fma" not in artifact.assembly
    assert b".debug_line" not in code_object


def test_instructions_that_a_line_table_has_changed_get_no_line():
    plain = "k:\n\ts_load_b32 s0\n\ts_nop 0\n\tv_add_f32 v0\n\tv_mul_f32 v0\n.L1:\n\ts_endpgm\n"
    numbered = "k:\n\t.loc\t1 1 0\n\ts_load_b32 s0\n\t.loc\t1 2 0\n\tv_add_f32 v0\n\tv_mul_f32 v0\n\ts_endpgm\n"
    assert with_source(plain, numbered, [("", 0), ("gone.py", 7), ("two\nlines.py", 9)]).splitlines() == [
        *("k:", "; gone.py:7: ", "\ts_load_b32 s0", "; no single line", "\ts_nop 0"),
        *("; two lines.py:9: ", "\tv_add_f32 v0", "\tv_mul_f32 v0", ".L1:", "; two lines.py:9: ", "\ts_endpgm"),
    ]


def test_a_launcher_without_kernels_has_an_empty_listing():
    @flyc.jit
    def idle(n: fx.Int32):
        pass

    assert idle.build(1, arch="gfx942").listing == ""
