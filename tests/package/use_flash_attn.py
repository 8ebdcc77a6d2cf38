"""What a user does with an installed flash_attn. `pixi run test-package` copies this out of the checkout and runs it.

Each argument names a step, which is a function below.
"""

import importlib
import importlib.metadata
import importlib.util
import os
import sys
from pathlib import Path

BATCH, LENGTH, HEADS, HEAD_SIZE = 2, 77, 2, 64


def is_installed_here(package):
    return Path(importlib.util.find_spec(package).origin).is_relative_to(sys.prefix)


def absent():
    assert importlib.util.find_spec("flash_attn") is None
    assert not list(importlib.metadata.distributions(name="flash_attn"))


def metadata():
    """What transformers and diffusers ask before they import it."""
    assert is_installed_here("flash_attn")
    distribution = importlib.metadata.distribution("flash_attn")
    assert Path(distribution.locate_file("")).is_relative_to(sys.prefix)
    assert distribution.version == "2.8.3+flydsl"
    assert distribution.read_text("top_level.txt").split() == ["flash_attn"]
    assert Path(distribution.locate_file("flash_attn/py.typed")).is_file()
    assert not [name for name in distribution.requires or () if name.lower().startswith(("flydsl", "torch"))]


def without_flydsl():
    assert importlib.util.find_spec("flydsl") is None
    try:
        importlib.import_module("flash_attn")
    except ImportError as error:
        assert "Install the flydsl wheel" in str(error), error
    else:
        raise AssertionError("flash_attn was imported")


def causal_attention(q, k, v):
    import torch

    scores = torch.einsum("bqhd,bkhd->bhqk", q, k) / HEAD_SIZE**0.5
    later = torch.ones(LENGTH, LENGTH, dtype=torch.bool).triu(1)
    return torch.einsum("bhqk,bkhd->bqhd", scores.masked_fill(later, -torch.inf).softmax(-1), v)


def train():
    """Under `flydsl emulate`: a forward and a backward from the packs, against torch on the CPU in f64."""
    import torch

    from flash_attn import flash_attn_func

    assert is_installed_here("flydsl")
    arch = torch.cuda.get_device_properties(0).gcnArchName
    assert arch.partition(":")[0] == os.environ["FLYDSL_GPU_ARCH"]
    torch.manual_seed(0)
    *inputs, d_out = torch.randn(4, BATCH, LENGTH, HEADS, HEAD_SIZE).half()

    def results(function, **kind):
        leaves = [each.to(**kind, copy=True).requires_grad_() for each in inputs]
        out = function(*leaves)
        out.backward(d_out.to(**kind))
        return [each.detach().cpu().double() for each in (out, *(leaf.grad for leaf in leaves))]

    ours = results(lambda q, k, v: flash_attn_func(q, k, v, causal=True), device="cuda")
    exact = results(causal_attention, dtype=torch.float64)
    for name, found, expected in zip(("out", "dq", "dk", "dv"), ours, exact, strict=True):
        error = (found - expected).abs().max().item()
        print(f"{name} on {sys.platform}, emulated {arch}, torch {torch.__version__}: largest error {error:.1e}")
        torch.testing.assert_close(found, expected, atol=4e-3, rtol=2e-3)
    assert "iree.compiler" not in sys.modules, "a kernel was compiled"


if __name__ == "__main__":
    for step in sys.argv[1:]:
        globals()[step]()
        print(f"{step}: ok", flush=True)
